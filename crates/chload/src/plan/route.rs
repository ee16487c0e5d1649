//! Choosing the statement by which staged rows reach the target.

use super::request::Request;
use crate::base::error::{Error, Result, brief};
use crate::schema::table::{Replication, Table};

/// How staged rows reach the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// `REPLACE PARTITION`, for each affected partition.
    Swap,
    /// `ATTACH PARTITION`.
    Attach,
    /// `MOVE PARTITION`, which empties its source and so can be resumed. It is for tables that are
    /// not replicated.
    Move,
    /// `INSERT … SELECT`: the only way that feeds views, or fills an engine without partitions.
    Insert,
    /// A whole table is built under another name, and then takes the target's.
    Exchange,
}

/// The route into `table`, which `is_new` if the write creates it.
pub(super) fn choose(request: &Request, table: &Table, is_new: bool) -> Result<Route> {
    let engine = &table.engine;
    let is_append = request.mode.is_append();
    if engine.name.ends_with("View") || (!engine.is_merge_tree() && !is_append) {
        let mode = request.mode.name();
        let message = format!("cannot {mode} in {}, whose engine is {}", table.id, engine.name);
        return Err(Error::config(message).with_hint("name a table of the MergeTree family"));
    }
    if is_new && engine.is_merge_tree() && !engine.is_replicated() && !request.exactly_once {
        return Ok(Route::Exchange);
    }
    if is_append {
        return Ok(for_append(request, table));
    }
    if is_new || !request.options.atomic {
        return Ok(Route::Swap);
    }
    let id = &table.id;
    if engine.is_replicated() && request.replication != Replication::ByDatabase {
        let message =
            format!("--atomic cannot exchange {id}: its other replicas would keep the old table");
        return Err(Error::config(message));
    }
    let has_fixed_path = engine.arguments.first().is_some_and(|path| !path.contains("{uuid}"));
    if engine.is_replicated() && has_fixed_path {
        let message = format!("--atomic cannot copy {id}: its Keeper path has no {{uuid}}");
        return Err(Error::config(message));
    }
    Ok(Route::Exchange)
}

fn for_append(request: &Request, table: &Table) -> Route {
    if !table.engine.is_merge_tree() || !table.views.is_empty() {
        return Route::Insert;
    }
    // If Keeper's reply to a move is lost, the parts stay in both tables.
    if request.exactly_once && !table.engine.is_replicated() {
        return Route::Move;
    }
    Route::Attach
}

/// What the user must know about writing to `table`, whichever route that takes.
pub(super) fn warning(request: &Request, table: &Table) -> Option<String> {
    let Table { id, engine, .. } = table;
    if !engine.is_merge_tree() {
        let name = &engine.name;
        return Some(format!("the append is not atomic, because the engine of {id} is {name}"));
    }
    if table.views.is_empty() {
        return None;
    }
    let views = brief(table.views.iter().map(|view| &view.id));
    if request.mode.is_append() {
        return Some(format!(
            "the append is not atomic, because it must feed the materialized views {views}"
        ));
    }
    let mode = request.mode.name();
    Some(format!("a {mode} bypasses the materialized views {views}, which keep their rows"))
}
