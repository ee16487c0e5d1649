//! Publishing a whole table at once: build it under another name, then give it the target's.

use super::retry;
use super::site::Site;
use super::swap::{self, Swap};
use super::workspace::Role;
use crate::base::error::{Error, ErrorKind, Result, brief};
use crate::schema::name::TableId;
use crate::server::http::code;
use crate::server::snapshot::{self, Snapshot};
use crate::sql;

/// A finished table that waits to take the target's name.
#[derive(Debug)]
pub(super) struct Shadow {
    identity: String,
    /// The whole target when its rows were copied; `None` if there is no target yet.
    copied: Option<Snapshot>,
}

impl Site {
    pub(super) async fn prepare_shadow(
        &self,
        swap: &Swap,
        warnings: &mut Vec<String>,
    ) -> Result<Shadow> {
        let (client, target, clone) =
            (self.client(), &self.work.target, self.work.table(Role::Clone));
        self.work.create(Role::Clone, &sql::define::create_target(&clone, &self.blueprint)).await?;
        let mut expected = swap.filled.clone();
        let mut copied = None;
        if self.blueprint.before.is_some() {
            let whole = Snapshot::take(client, target, None).await?;
            self.require_untouched(&swap.before, Some(&swap.ids())).await?;
            let mut others = whole.rows.clone();
            others.retain(|id, _| !swap.affects(id));
            if !others.is_empty() {
                warnings.extend(snapshot::require_no_mutation(client, target).await?);
            }
            // Parts are shared, not copied, and unlike a CLONE this is harmless to repeat.
            for statement in sql::partitions::replace(&clone, target, &snapshot::ids(&others)) {
                client.run(&statement).await?;
            }
            retry::alter(client, &clone, &self.blueprint, true).await?;
            expected.extend(others);
            copied = Some(whole);
        }
        for statement in swap::statements(
            client,
            &clone,
            &self.staging_table(),
            swap,
            &snapshot::ids(&swap.filled),
        )
        .await?
        {
            client.run(&statement).await?;
        }
        let (held, identity) =
            tokio::try_join!(snapshot::counts(client, &clone, None), self.identity(&clone))?;
        if let Some(whole) = &copied {
            match expected.len() > swap.filled.len() {
                true => self.require_copies_current(whole, None).await?,
                false => drop(self.require_untouched(whole, None).await?),
            }
        }
        if held != expected && !self.blueprint.table.engine.shrinks() {
            return Err(Error::conflict(
                "the new table does not hold the rows that were put into it",
            ));
        }
        Ok(Shadow { identity: identity.ok_or_else(super::lease::lost)?, copied })
    }

    async fn identity(&self, table: &TableId) -> Result<Option<String>> {
        Ok(self.client().column(&sql::catalog::identity(table)).await?.pop())
    }

    /// Repeating an exchange would undo it, so after a lost reply the target says which table it is.
    pub(super) async fn commit_shadow(
        &self,
        shadow: &Shadow,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let (client, target, clone) =
            (self.client(), &self.work.target, self.work.table(Role::Clone));
        let statement = match shadow.copied {
            Some(_) => sql::define::exchange(target, &clone),
            None => sql::define::rename(&clone, target),
        };
        let unknown = |error: Error| {
            let state = format!("it is unknown whether {target} is wholly old or wholly new");
            error.partial(state, snapshot::ids(&self.staged)).with_hint(self.rerun_hint())
        };
        let has_happened =
            || async { Ok(Some(self.identity(target).await?.as_ref() == Some(&shadow.identity))) };
        let published = retry::exactly_once(client, &statement, has_happened, unknown).await;
        published.map_err(|error| match error.code() {
            _ if error.kind() == ErrorKind::PartialWrite => error,
            Some(code::NOT_IMPLEMENTED) => Error::config(format!(
                "--atomic needs to exchange tables, and this server cannot: {}",
                error.message()
            )),
            Some(code::TABLE_ALREADY_EXISTS) => {
                Error::conflict("another client has just created the table")
            }
            _ => error,
        })?;
        match &shadow.copied {
            Some(copied) => self.release_old(copied, warnings).await,
            None => {
                self.work.forget(Role::Clone);
                Ok(())
            }
        }
    }

    /// Lets the old table be dropped, unless another client's rows reached it after they were copied.
    async fn release_old(&self, copied: &Snapshot, warnings: &mut Vec<String>) -> Result<()> {
        let (client, target, old) =
            (self.client(), &self.work.target, self.work.table(Role::Clone));
        let look = async {
            // An insert that began before the exchange still writes to the old table. Detaching waits for it.
            match client.run(&sql::define::detach(&old)).await {
                Err(error) if error.kind() == ErrorKind::Access => {
                    warnings.push(format!(
                        "inserts in flight at the exchange were not waited for: {}",
                        error.message()
                    ));
                }
                detached => drop(detached.and(client.run(&sql::define::attach(&old)).await)?),
            }
            Snapshot::take(client, &old, None).await
        };
        let (ids, cause) = match look
            .await
            .map(|now| now.written_since(copied, &self.blueprint.table))
        {
            Ok(ids) if ids.is_empty() => return Ok(()),
            Ok(ids) => (
                ids.clone(),
                Error::conflict(format!(
                    "another client wrote to the partitions {} of the old table during the exchange",
                    brief(&ids)
                )),
            ),
            Err(error) => (Vec::new(), error),
        };
        self.work.forget(Role::Clone);
        let kept = target.sibling(&format!("chload_kept_{}", self.work.load));
        let renamed = client.impatient().run(&sql::define::rename(&old, &kept)).await;
        if renamed.is_err() {
            // Only beside another table of its load is it known to `clean`.
            self.work.forget(self.staging);
        }
        let kept = if renamed.is_ok() { kept } else { old };
        Err(cause
            .partial(format!("{target} is published; the old table is kept as {kept}"), ids)
            .with_hint(format!("copy any rows that {target} lacks from there, then drop it")))
    }
}
