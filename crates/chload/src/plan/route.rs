//! Choosing the statement by which staged rows reach the target.

use super::request::Request;
use crate::base::error::{Error, Result, brief};
use crate::options::scope::Resolved;
use crate::schema::table::{Replication, Table};

/// How staged rows reach the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// `REPLACE PARTITION`, for each affected partition.
    Swap,
    /// `DELETE` in the target itself, and then `ATTACH PARTITION`.
    InPlace,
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
    if table.shadowing_column().is_some() && request.is_plain_append() {
        return Ok(Route::Insert);
    }
    require_unshadowed(table)?;
    if is_new && engine.is_merge_tree() && !engine.is_replicated() && !request.exactly_once {
        return Ok(Route::Exchange);
    }
    if is_append {
        return Ok(for_append(request, table));
    }
    if !is_new && request.options.in_place {
        return Ok(Route::InPlace);
    }
    if !is_new && engine.is_replicated() && engine.has_own_disk() {
        let message = format!(
            "no partition of {} can be swapped, since no staging table can share its disk(…)",
            table.id
        );
        return Err(Error::config(message).with_hint("add --in-place"));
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
    if let Some(column) = table.shadowing_column() {
        let name = &column.name;
        return Some(format!("the append is not atomic, because {id} has a column named `{name}`"));
    }
    if table.views.is_empty() || !request.mode.is_append() {
        return None;
    }
    let views = brief(table.views.iter().map(|view| &view.id));
    Some(format!("the append is not atomic, because it must feed the materialized views {views}"))
}

/// Refuses a table in which chload cannot see which partition a row is in.
pub(crate) fn require_unshadowed(table: &Table) -> Result<()> {
    let Some(column) = table.shadowing_column() else {
        return Ok(());
    };
    let message = format!(
        "the column `{}` of {} hides ClickHouse's own of that name, so only an append without a load id is safe",
        column.name, table.id
    );
    Err(Error::config(message).with_hint(
        "give the column another name: in the table by ALTER TABLE, and in the input by --rename",
    ))
}

/// A `ReplacingMergeTree` keeps the old versions of a row until it merges them. If `scope` can tell
/// versions apart, it may remove the newest and leave an older one.
pub(crate) fn superseded_warning(table: &Table, scope: &Resolved) -> Option<String> {
    if !table.engine.is_replacing() {
        return None;
    }
    let sorted_by = table.columns_in(&table.sorting_key);
    let mut names = scope.names();
    names.retain(|name| table.column(name).is_some_and(|column| !sorted_by.contains(&column)));
    Some(format!(
        "`{}` is not in the sorting key of {}, so where the newest version of a row is removed, an older one may reappear",
        names.first()?,
        table.id
    ))
}
