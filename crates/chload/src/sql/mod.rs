//! The text of every statement that chload sends.
//!
//! Nothing here does I/O. Names go through `quote`, and users' values through bound parameters.
//! Each function gives a [`Statement`], which carries the settings that it relies on.

pub(crate) mod alter;
pub(crate) mod catalog;
pub(crate) mod checks;
pub(crate) mod claims;
pub(crate) mod cluster;
mod condition;
pub(crate) mod define;
pub(crate) mod feed;
pub(crate) mod in_place;
pub(crate) mod kept;
pub(crate) mod ledger;
pub(crate) mod objects;
pub(crate) mod partitions;
pub(crate) mod pull;
pub(crate) mod query;
pub(crate) mod remote;
mod result;
pub(crate) mod rows;
mod sent;
mod statement;
pub(crate) mod views;

pub(crate) use condition::{Condition, ORDINAL};
pub(crate) use feed::{DELETES, POSITION};
pub(crate) use partitions::PartitionDialect;

pub(crate) use sent::{SentColumn, SentRows};
pub(crate) use statement::Statement;
