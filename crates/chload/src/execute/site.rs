//! The state of a write on one server. Each step of the protocol adds its methods in its own file.

use std::sync::Arc;

use futures_util::future::OptionFuture;

use super::relay::Relay;
use super::workspace::{Role, Workspace};
use crate::base::error::RUN_AGAIN;
use crate::options::{Duplicates, Mode};
use crate::plan::{Request, TablePlan};
use crate::schema::name::TableId;
use crate::server::http::Client;
use crate::server::snapshot::Counts;

pub(super) const USE_LOAD_ID: &str =
    "count the rows before running it again; with --load-id a rerun is always safe";

/// A write's part on one server.
#[derive(Debug)]
pub(crate) struct Site {
    pub work: Workspace,
    pub request: Arc<Request>,
    pub blueprint: TablePlan,
    /// The table that holds the input's rows.
    pub(super) staging: Role,
    pub(super) staged: Counts,
    /// Whether nothing was staged, because an earlier run has only to be finished.
    pub(super) is_idle: bool,
    /// Whether the keys of the whole input are in a table of their own.
    pub(super) has_keys: bool,
    pub(super) relay: Option<Relay>,
}

impl Site {
    pub fn new(work: Workspace, request: Arc<Request>, blueprint: TablePlan) -> Self {
        Self {
            work,
            request,
            blueprint,
            staging: Role::Stage,
            staged: Counts::new(),
            is_idle: true,
            has_keys: false,
            relay: None,
        }
    }

    pub(super) fn client(&self) -> &Client {
        &self.work.client
    }

    pub(super) fn staging_table(&self) -> TableId {
        self.work.table(self.staging)
    }

    /// The table that has the keys of the whole input.
    pub(super) fn keys_table(&self) -> TableId {
        if self.has_keys { self.work.table(Role::Match) } else { self.staging_table() }
    }

    /// Removes the staged objects and the load's tables, and gives warnings about what is left.
    pub async fn close(&self) -> Vec<String> {
        let objects = OptionFuture::from(self.relay.as_ref().map(Relay::close)).await.flatten();
        objects.into_iter().chain(self.work.close().await).collect()
    }

    pub(super) fn is_numbered(&self) -> bool {
        matches!(self.request.mode, Mode::Upsert { duplicates: Duplicates::Last, .. })
    }

    pub(super) fn rerun_hint(&self) -> &'static str {
        if self.request.mode.is_append() && !self.request.exactly_once {
            USE_LOAD_ID
        } else {
            RUN_AGAIN
        }
    }
}
