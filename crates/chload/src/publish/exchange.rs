//! `EXCHANGE TABLES` and `RENAME TABLE`, which publish a whole table that was built as the load's
//! `_clone`: for `--atomic`, and for a first write.
//!
//! Repeating an exchange would undo it, so the target's identity says which table it is: after a lost
//! reply, and again at the end, since a proxy or Keeper may have had the statement run twice.

use std::collections::BTreeSet;

use super::action::Action;
use super::failure::{Failure, StepResult};
use super::grant::Grant;
use super::retry::{self, Answer, Unconfirmed};
use crate::base::error::{Error, ErrorKind, RUN_AGAIN, Result, brief};
use crate::base::outcome::Outcome;
use crate::base::report::SchemaChange;
use crate::coordinate::{LoadTables, Role, Workspace};
use crate::server::http::code;
use crate::server::snapshot::Snapshot;
use crate::server::{catalog, replicas};
use crate::sql::{self, Statement};

#[derive(Debug)]
pub(crate) struct Exchange {
    /// What [`catalog::identity`] says of the clone.
    pub identity: String,
    /// The whole target when its partitions were linked into the clone; `None` if there is no target.
    pub old: Option<Snapshot>,
    /// The staging table, which stays if it is needed to show `clean` whose the old table is.
    pub staging: Role,
    /// How the clone differs from the target.
    pub changes: Vec<SchemaChange>,
    pub filled: Vec<String>,
    pub cleared: Vec<String>,
    /// Only a first write can be an append.
    pub is_append: bool,
    /// Whether merges alone may lessen the table's rows.
    pub may_shrink: bool,
    /// Whether the database exchanges the tables on all its replicas.
    pub is_replicated: bool,
}

impl Action for Exchange {
    fn sql(&self, tables: &LoadTables) -> Vec<Statement> {
        let mut statements = vec![self.statement(tables)];
        if self.old.is_some() {
            let old = tables.get(Role::Clone);
            statements
                .extend([sql::define::detach(&old, self.is_replicated), sql::define::attach(&old)]);
        }
        statements
    }

    fn grants(&self) -> Vec<Grant> {
        let mut grants = vec![Grant::OnTarget("CREATE TABLE"), Grant::OnLoadTables("ALTER DELETE")];
        if self.old.is_some() {
            grants.push(Grant::OnTarget("DROP TABLE"));
        }
        grants
    }

    fn describe(&self, outcome: &mut Outcome) {
        outcome.is_published = true;
        outcome.atomic = true;
        outcome.created |= self.old.is_none();
        if !self.changes.is_empty() {
            outcome.schema_changes.clone_from(&self.changes);
        }
        if self.is_append {
            outcome.partitions_appended.extend(self.filled.iter().cloned());
        } else {
            outcome.partitions_replaced.extend(self.filled.iter().cloned());
            outcome.partitions_cleared.extend(self.cleared.iter().cloned());
        }
    }

    fn follow_renames(&self, owned: &mut BTreeSet<Role>) {
        if self.old.is_none() {
            owned.remove(&Role::Clone);
        }
    }
}

impl Exchange {
    fn statement(&self, tables: &LoadTables) -> Statement {
        let clone = tables.get(Role::Clone);
        match self.old {
            Some(_) => sql::define::exchange(&tables.target, &clone),
            None => sql::define::rename(&clone, &tables.target),
        }
    }

    pub(super) async fn run(&self, workspace: &Workspace, outcome: &mut Outcome) -> StepResult {
        let target = workspace.target();
        let has_happened = || async { Ok(Some(self.is_in_place(workspace).await?)) };
        let statement = self.statement(&workspace.tables);
        let answer = match retry::exactly_once(&workspace.client, &statement, has_happened).await {
            Ok(answer) => answer,
            Err(Unconfirmed::NotRun(error)) => return Err(explain_refusal(error).into()),
            Err(Unconfirmed::Unknown(error)) => return Err(self.unknown(workspace, error)),
        };
        let Some(linked) = &self.old else {
            workspace.disown(Role::Clone);
            return Ok(());
        };

        let published = format!("{target} is published; the old table");
        let written = self.written_in_old_table(workspace, linked, outcome).await;
        let written = match (self.is_in_place(workspace).await, written) {
            (Ok(true), Ok(written)) => written,
            (Ok(false), _) => {
                let state = format!("{target} is the old table again; the new one");
                return Err(self.keep_other_table(workspace, undone(), &state).await);
            }
            (_, Err(error)) | (Err(error), _) => {
                return Err(self.keep_other_table(workspace, error, &published).await);
            }
        };
        if !written.is_empty() {
            let cause = Error::conflict(format!(
                "another client wrote to the partitions {} of the old table during the exchange",
                brief(&written)
            ));
            let failure = self.keep_other_table(workspace, cause, &published).await;
            return Err(failure.in_partitions(written));
        }
        if answer == Answer::AfterSilence {
            self.stop_late_exchange(workspace).await?;
        }
        Ok(())
    }

    async fn is_in_place(&self, workspace: &Workspace) -> Result<bool> {
        let identity = catalog::identity(&workspace.client, workspace.target()).await?;
        Ok(identity.as_ref() == Some(&self.identity))
    }

    fn unknown(&self, workspace: &Workspace, cause: Error) -> Failure {
        let target = workspace.target();
        let state = format!("it is unknown whether {target} is wholly old or wholly new");
        let failure = Failure::after(cause, state).in_partitions(self.filled.clone());
        failure.with_rerun_hint(!self.is_append)
    }

    /// Drops the old table, which stops an exchange that a proxy still holds, and fails if one has
    /// been delivered meanwhile.
    async fn stop_late_exchange(&self, workspace: &Workspace) -> StepResult {
        let unknown = |error| self.unknown(workspace, error);
        workspace.drop_table(Role::Clone).await.map_err(unknown)?;
        if self.is_in_place(workspace).await.map_err(unknown)? {
            return Ok(());
        }
        let state = format!("{} is the old table again", workspace.target());
        Err(Failure::after(undone(), state).with_hint(RUN_AGAIN))
    }

    /// The partitions of the old table that another client has changed since they were `linked`.
    async fn written_in_old_table(
        &self,
        workspace: &Workspace,
        linked: &Snapshot,
        outcome: &mut Outcome,
    ) -> Result<Vec<String>> {
        let client = &workspace.client;
        let old = workspace.table(Role::Clone);
        let changes = |now: &Snapshot| -> BTreeSet<String> {
            let written = now.written_since(linked, self.may_shrink);
            written.into_iter().chain(now.mutated_since(linked)).collect()
        };
        if self.is_replicated || !client.server().await?.release.revives_replaced_parts() {
            self.wait_for_inserts(workspace, outcome).await?;
            return Ok(Vec::from_iter(changes(&Snapshot::take(client, &old, None).await?)));
        }
        // Attaching the table again brings back parts that were replaced earlier, so afterwards only
        // newer ones count.
        let mut written = changes(&Snapshot::take(client, &old, None).await?);
        self.wait_for_inserts(workspace, outcome).await?;
        written.extend(Snapshot::take(client, &old, None).await?.with_parts_after(linked));
        Ok(Vec::from_iter(written))
    }

    /// An insert that began before the exchange still writes to the old table. Detaching that table
    /// waits for such inserts.
    async fn wait_for_inserts(&self, workspace: &Workspace, outcome: &mut Outcome) -> Result<()> {
        let client = &workspace.client;
        let old = workspace.table(Role::Clone);
        match client.run(&sql::define::detach(&old, self.is_replicated)).await {
            Err(error) if error.kind() == ErrorKind::Access => {
                let cause = error.message();
                let warning =
                    format!("inserts in flight at the exchange were not waited for: {cause}");
                outcome.warnings.push(warning);
            }
            detached => {
                // A `DETACH` that failed may still have taken effect.
                let attached = client.run(&sql::define::attach(&old)).await;
                detached?;
                attached?;
            }
        }
        if self.is_replicated {
            replicas::sync(client, &old).await?;
        }
        Ok(())
    }

    /// Saves the table that is not the target from being dropped, since it may hold rows that the target
    /// lacks. `state` ends by naming that table.
    async fn keep_other_table(&self, workspace: &Workspace, cause: Error, state: &str) -> Failure {
        let target = workspace.target();
        let old = workspace.table(Role::Clone);
        let mut kept = target.sibling(&format!("chload_kept_{}", workspace.load()));
        workspace.disown(Role::Clone);
        if workspace.client.impatient().run(&sql::define::rename(&old, &kept)).await.is_err() {
            // `clean` knows a `_clone` only by the load's other tables.
            workspace.disown(self.staging);
            kept = old;
        }
        Failure::after(cause, format!("{state} is kept as {kept}"))
            .with_hint(format!("copy any rows that {target} lacks from there, then drop it"))
    }
}

fn undone() -> Error {
    Error::conflict("the exchange was delivered twice, and so undone")
}

fn explain_refusal(error: Error) -> Error {
    match error.code() {
        Some(code::NOT_IMPLEMENTED) => Error::config(format!(
            "--atomic needs to exchange tables, and this server cannot: {}",
            error.message()
        )),
        Some(code::TABLE_ALREADY_EXISTS) => {
            Error::conflict("another client has just created the table")
        }
        _ => error,
    }
}
