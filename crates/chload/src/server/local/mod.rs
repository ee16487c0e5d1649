//! A real ClickHouse engine on a folder, as a child process.
//!
//! One process at a time holds a folder, and the engine stops when that process ends. Start at
//! [`Local::start`].

mod install;
mod launch;
mod process;

pub use launch::{Local, LocalServer};
