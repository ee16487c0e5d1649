//! Talking to ClickHouse over HTTP.
//!
//! A request is repeated only where that is safe, a failure after status 200 is never taken for
//! data, and no secret appears in a URL. Start at [`Client`].

mod body;
mod client;
mod compress;
mod download;
mod failure;
mod fence;
mod greet;
mod replica;
mod request;
mod retry;
mod rows;
mod server;
mod transport;

pub(crate) use client::{Client, Upload};
pub(crate) use download::Download;
pub(crate) use failure::code;
#[cfg(any(test, fuzzing))]
pub(crate) use failure::trailer;
pub(crate) use fence::{ClockReading, Fence};
pub(crate) use server::Server;
