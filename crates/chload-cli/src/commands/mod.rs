//! Each command as calls of the library.
//!
//! Nothing here decides what happens to a table; a command only passes on its options and prints
//! the result. Start at [`run`].

mod connect;
mod context;
mod dispatch;
mod inspect;
mod job;
mod read;
mod write;

pub use connect::connect;
pub use context::Context;
pub use dispatch::run;
