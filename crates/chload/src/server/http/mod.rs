//! Talking to ClickHouse over HTTP.

mod client;
mod compress;
mod download;
mod failure;
mod server;

use crate::options::{Compression, Connection};
pub(crate) use client::{Client, Upload};
pub(crate) use download::Download;
pub(crate) use failure::code;
#[cfg(any(test, fuzzing))]
pub(crate) use failure::trailer;
pub(crate) use server::Server;
