//! Which rows of a table a command is about.
//!
//! A [`Scope`] knows no table. Resolving it against one gives a condition for the server, and where
//! it can also a test for the client, which select exactly the same rows.
//! Start at [`Scope::resolve`].

mod column;
mod last;
mod options;
mod present;
mod resolved;
mod rows;
mod window;

pub use options::{ScopeOptions, missing_scope};
pub(crate) use resolved::{Filter, Resolved, RowTest};
pub use rows::Scope;
