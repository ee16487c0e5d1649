//! Talking to ClickHouse over HTTP.

mod client;
mod compress;
mod connection;
mod download;
mod failure;
mod server;

pub(crate) use client::{Client, Upload};
pub use compress::Compression;
pub use connection::Connection;
pub(crate) use download::Download;
pub(crate) use failure::code;
#[cfg(any(test, fuzzing))]
pub(crate) use failure::trailer;
pub(crate) use server::Server;
