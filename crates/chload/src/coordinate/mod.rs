//! How chload's own processes know of each other: by the tables that each load keeps beside its
//! target, and by the ledger. For a table that replicates by itself, in a database that does not, the
//! ledger and the claims to the lease are tables that share its replicas.
//!
//! All of this state is on the server, so any process can finish or clear away another's work. A
//! load's tables are never named like another's, and the ledger's rows are only ever added. Nothing
//! here changes a target. Start at [`Workspace`], and then [`lease::take`].

mod claims;
mod heartbeat;
pub(crate) mod history;
pub(crate) mod kept;
pub(crate) mod lease;
mod ledger;
mod record;
pub(crate) mod registry;
mod shared;
mod status;
mod tables;
mod workspace;

pub(crate) use ledger::Ledger;
pub(crate) use record::{Commit, Intent, Receipt, Record, RecordKind};
pub(crate) use shared::unused_claims;
pub(crate) use status::LoadStatus;
pub(crate) use tables::{LoadTables, Role};
pub(crate) use workspace::Workspace;
