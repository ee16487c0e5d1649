//! Loads that run whenever their inputs have a new version: job files, and subscribers with a
//! transform.
//!
//! What has been consumed is kept in the ledger, so no client keeps any state. Start at [`Job`],
//! which makes a [`Subscriber`] of each of its tables.

mod changes;
mod definition;
mod file;
mod follower;
mod landed;
mod rows;
mod schema;
mod subscriber;
mod table;
mod table_run;
mod typed;
mod variables;
mod version;
mod watch;

pub use definition::Job;
pub use rows::{LazyRows, Rows};
pub use schema::job_schema;
pub use subscriber::{Output, Subscriber};
pub use watch::Watch;
