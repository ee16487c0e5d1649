//! Carrying out a plan: stage, verify, take the lease, alter, publish, clean up.

mod append;
mod delete;
mod grants;
mod lease;
mod ledger;
mod once;
mod preview;
mod publish;
mod relay;
mod retry;
mod shadow;
mod shards;
mod site;
mod stage;
mod swap;
mod sweep;
mod workspace;

pub use delete::Delete;
pub(crate) use grants::{grants_for_any_write, require_grants};
pub(crate) use ledger::{Entry, Ledger, Receipt};
pub(crate) use once::{LoadStatus, standing};
pub(crate) use preview::{outline, preview};
pub(crate) use publish::publish;
pub(crate) use relay::clean_bucket;
pub(crate) use site::Site;
pub(crate) use stage::stage;
pub use sweep::Cleaned;
pub(crate) use sweep::{clean, finish_appends};
pub(crate) use workspace::Workspace;
