//! Appends that land exactly once.
//!
//! Under the lease, the load enters its intent in the ledger and renames its staging table. That
//! rename is the commit: before it, the load can be dropped without trace; after it, whoever next
//! takes the lease moves the rest of the partitions, and enters the load as done.

use serde::{Deserialize, Serialize};

use super::append;
use super::ledger::{Ledger, Receipt};
use super::retry;
use super::site::Site;
use super::sweep;
use super::workspace::Role;
use crate::base::error::{Error, ErrorKind, Result, brief};
use crate::plan::Route;
use crate::schema::name::TableId;
use crate::server::catalog;
use crate::server::http::Client;
use crate::server::snapshot::{self, Counts};
use crate::sql;

const FINISH_BY_RERUN: &str = "run the same command again to finish it";
const FINISH_BY_CLEAN: &str = "run `chload clean` to finish it";

/// What another process needs to finish an append. It is stored in the ledger as JSON.
#[derive(Debug, Serialize, Deserialize)]
struct Intent {
    /// Whether the rows go by `INSERT … SELECT`, which cannot be resumed.
    feeds: bool,
    /// When the server had started.
    boot: i64,
    before: Counts,
    staged: Counts,
}

/// How far an input has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum LoadStatus {
    New,
    /// This load has committed to it, and staged these rows, but is not done.
    Interrupted {
        load: String,
        staged: Counts,
    },
    Landed,
}

/// Looks `receipt` up in the ledger of `target`, which exists.
pub(crate) async fn standing(
    client: &Client,
    target: &TableId,
    receipt: &Receipt,
) -> Result<LoadStatus> {
    let Some(ledger) = Ledger::find(client, target).await? else {
        return Ok(LoadStatus::New);
    };
    // The tables are listed first: a load is entered as done before its table goes.
    let loads = sweep::loads(client, Some(&target.database)).await?;
    let is_committed = |id: &str| loads.iter().any(|load| load.id == id && load.has(Role::Moves));
    let keys: Vec<&str> = receipt.entries.iter().map(|(key, _)| key.as_str()).collect();
    let mut entries = ledger
        .entries(receipt.kind, Some(&keys).filter(|keys| keys.len() == 1).map(Vec::as_slice))
        .await?;
    let wanted: std::collections::HashMap<_, _> = receipt.entries.iter().cloned().collect();
    entries.retain(|entry| {
        wanted.contains_key(&entry.key) && (entry.done || is_committed(&entry.load))
    });
    let Some(last) = entries.last() else {
        return Ok(LoadStatus::New);
    };
    if let Some(other) = entries.iter().find(|entry| wanted.get(&entry.key) != Some(&entry.value)) {
        return Err(match receipt.kind {
            "load" => Error::config(format!(
                "the load id {:?} was already used for other input",
                other.key
            ))
            .with_hint("give each input its own id"),
            _ => Error::conflict(format!(
                "another process has loaded {} as it was before",
                other.key
            )),
        });
    }
    if entries.iter().map(|entry| &entry.key).collect::<std::collections::HashSet<_>>().len()
        < wanted.len()
    {
        return Err(Error::conflict("another process has loaded a part of this input"));
    }
    if last.done {
        return Ok(LoadStatus::Landed);
    }
    let staged =
        intent(&ledger, &last.load).await?.map(|(intent, _)| intent.staged).unwrap_or_default();
    Ok(LoadStatus::Interrupted { load: last.load.clone(), staged })
}

/// The intent of `load`, and whether it is done.
async fn intent(ledger: &Ledger<'_>, load: &str) -> Result<Option<(Intent, bool)>> {
    let entry = ledger.entries("intent", Some(&[load])).await?.pop();
    let parsed =
        entry.map(|entry| serde_json::from_str(&entry.value).map(|intent| (intent, entry.done)));
    parsed.transpose().map_err(|cause| {
        Error::config(format!("the ledger's entry for the load {load} is damaged: {cause}"))
    })
}

impl Site {
    /// Publishes an append that can be resumed, and enters `receipt` with it.
    pub(super) async fn commit_once(&self, receipt: Option<&Receipt>) -> Result<()> {
        let (client, target, load) = (self.client(), &self.work.target, &self.work.load);
        let feeds = self.blueprint.route == Route::Insert;
        let ids = snapshot::ids(&self.staged);
        let before = if feeds {
            Counts::new()
        } else {
            snapshot::counts(client, target, Some(&ids)).await?
        };
        let intent = Intent {
            feeds,
            boot: client.value(&sql::catalog::boot_time()).await?,
            before,
            staged: self.staged.clone(),
        };
        let ledger = Ledger::open(client, target).await?;
        let text = serde_json::to_string(&intent).unwrap_or_default();
        let mut rows = receipt.map(Receipt::rows).unwrap_or_default();
        rows.push(["intent", load, &text]);
        ledger.add(load, &rows).await?;

        let moves = self.work.table(Role::Moves);
        let finish_hint = if receipt.is_some() { FINISH_BY_RERUN } else { FINISH_BY_CLEAN };
        let unknown = |error: Error| {
            let state =
                format!("no row has reached {target} yet, but the append may be bound to land");
            error.partial(state, ids.clone()).with_hint(finish_hint)
        };
        let rename = sql::define::rename(&self.staging_table(), &moves);
        let is_renamed = || async { Ok(Some(catalog::observe(client, &moves).await?.is_some())) };
        if let Err(error) = retry::exactly_once(client, &rename, is_renamed, unknown).await {
            // A rename whose reply was lost may since have been finished by another writer.
            let is_done = error.kind() == ErrorKind::TableNotFound
                && matches!(self::intent(&ledger, load).await.map_err(unknown)?, Some((_, true)));
            return if is_done { Ok(()) } else { Err(error) };
        }
        self.work.forget(self.staging);

        if !feeds {
            move_rest(client, target, &moves, &intent, finish_hint).await?;
        } else if !ids.is_empty() {
            append::feed(client, &self.blueprint.table, &moves).await.map_err(|error| {
                if error.kind() == ErrorKind::PartialWrite {
                    return torn(error, target, &moves, &[]);
                }
                // Nothing was sent, so dropping the table takes the promise back.
                self.work.adopt(Role::Moves);
                error
            })?;
        }
        ledger.mark_done(load).await.map_err(|error| {
            let state = format!("the rows are in {target}, but the ledger does not say so yet");
            error.partial(state, Vec::new()).with_hint(finish_hint)
        })?;
        self.work.adopt(Role::Moves);
        Ok(())
    }
}

/// Finishes the append of another `load`. The caller holds the lease.
pub(super) async fn resume(client: &Client, target: &TableId, load: &str) -> Result<()> {
    let moves = Role::Moves.table(&target.database, load);
    let ledger = Ledger::open(client, target).await?;
    // With no intent or no target, the table that the rows were promised to has been dropped.
    if let Some((intent, false)) = intent(&ledger, load).await?
        && catalog::observe(client, target).await?.is_some()
    {
        if intent.feeds && !intent.staged.is_empty() {
            return Err(torn(
                Error::conflict("an append that feeds views was interrupted"),
                target,
                &moves,
                &[],
            ));
        }
        tracing::info!("finishing an interrupted append to {target}");
        move_rest(client, target, &moves, &intent, FINISH_BY_CLEAN).await?;
        ledger.mark_done(load).await?;
    }
    client.run(&sql::define::drop_table(&moves)).await.map(drop)
}

async fn move_rest(
    client: &Client,
    target: &TableId,
    moves: &TableId,
    intent: &Intent,
    finish_hint: &str,
) -> Result<()> {
    // A server that is killed in a move may keep the parts in both tables.
    let untorn = |left: Vec<String>| async move {
        let boot: i64 = client.value(&sql::catalog::boot_time()).await?;
        if boot.abs_diff(intent.boot) <= 1 {
            return Ok(());
        }
        let now = snapshot::counts(client, target, Some(&left)).await?;
        let doubtful: Vec<String> =
            left.into_iter().filter(|id| now.get(id) != intent.before.get(id)).collect();
        match doubtful.is_empty() {
            true => Ok(()),
            false => Err(torn(
                Error::conflict("the server restarted during the append"),
                target,
                moves,
                &doubtful,
            )),
        }
    };
    append::move_all(client, target, moves, untorn, finish_hint).await
}

/// The error for an append that only a person can finish.
fn torn(cause: Error, target: &TableId, moves: &TableId, ids: &[String]) -> Error {
    let hint = format!(
        "remove the load's rows from the target, run `chload sql 'DROP TABLE {moves}'`, and load again"
    );
    let place = if ids.is_empty() {
        "and its views".to_owned()
    } else {
        format!("in the partitions {}", brief(ids))
    };
    let state =
        format!("{target} may hold only some of the load's rows, {place}; the rest are in {moves}");
    cause.partial(state, ids.to_vec()).with_hint(hint)
}
