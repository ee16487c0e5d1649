//! Changing targets: the only code that does.
//!
//! A change to one table on one server is a [`Publication`], a list of [`Step`]s and the [`Guard`]s
//! that must hold before them. The run executes it, the dry run prints it, and the grant check asks
//! what it needs. Each step holds its statements and its answer to a lost reply.
//!
//! A target changes only under its lease, and only after every table of its round is
//! prepared. A step that may have changed it says so in its `Failure`, which is what tells exit 3
//! from exit 1. Start at [`transaction::commit`].

mod action;
mod arrival;
mod attach;
mod audit;
pub(crate) mod clean;
pub(crate) mod commit;
mod define;
mod delete;
mod exchange;
mod failure;
pub(crate) mod grant;
mod guard;
mod in_place;
mod insert;
mod moves;
mod publication;
mod record;
pub(crate) mod recover;
pub(crate) mod retry;
mod step;
mod surplus;
mod swap;
pub(crate) mod transaction;
mod unfinished;

pub(crate) use attach::Attach;
pub(crate) use commit::CommittedAppend;
pub(crate) use define::{Alter, Create, DefineDistributed};
pub(crate) use delete::{Clear, DeleteRows};
pub(crate) use exchange::Exchange;
pub(crate) use failure::Failure;
pub(crate) use guard::{Guard, require_all_visible, require_no_mutation, wait_for_mutations};
pub(crate) use in_place::{InPlace, Removal};
pub(crate) use insert::Insert;
pub(crate) use moves::Move;
pub(crate) use publication::Publication;
pub(crate) use record::{RecordAttempt, RecordCreation, RecordReceipt, RecordUndo};
pub(crate) use step::Step;
pub(crate) use swap::Swap;
