//! What every other folder uses: the error type, reports, progress, threads, time and secrets.
//!
//! Nothing here knows about tables or talks to a server. Start at [`error::Error`].

pub(crate) mod choice;
pub(crate) mod dry_run;
pub(crate) mod error;
pub(crate) mod history;
pub(crate) mod monitor;
pub(crate) mod outcome;
pub(crate) mod release;
pub(crate) mod report;
pub(crate) mod secret;
pub(crate) mod thread;
pub(crate) mod time;
