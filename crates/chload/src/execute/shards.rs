//! What a write to a `Distributed` table adds to a write on each of its shards.

use super::retry;
use super::site::Site;
use super::workspace::Role;
use crate::base::error::Result;
use crate::options::scope::Resolved;
use crate::server::catalog;
use crate::server::topology::DistributedTable;
use crate::sql;
use crate::sql::define::ORDINAL;

impl Site {
    /// Creates a table that deals rows to all shards' staging tables by the target's own key.
    pub(super) async fn create_route(&self, front: &DistributedTable) -> Result<()> {
        let staging = self.work.table(Role::Stage);
        let engine = sql::cluster::distributed(&front.cluster, &staging, front.key.as_deref());
        let statement = sql::cluster::create_like(
            &self.work.table(Role::Route),
            &staging,
            &engine,
            &self.work.comment(),
        );
        self.work.create(Role::Route, &statement).await
    }

    /// Gives this shard the keys of the whole input: a row here gives way also when its successor
    /// goes to another shard.
    pub(super) async fn gather_keys(&mut self) -> Result<()> {
        let Some(Resolved::Matching { input, .. }) = &self.blueprint.scope else {
            return Ok(());
        };
        let named = self.blueprint.table.columns_in(&input.join(", "));
        let mut columns: Vec<_> =
            named.iter().map(|column| (column.name.clone(), column.ty.to_string())).collect();
        columns.extend(self.is_numbered().then(|| (ORDINAL.to_owned(), "UInt64".to_owned())));
        let keys = self.work.table(Role::Match);
        self.work
            .create(Role::Match, &sql::cluster::create_keys(&keys, &columns, &self.work.comment()))
            .await?;
        self.client()
            .run(&sql::cluster::gather_keys(&keys, &self.work.table(Role::Route), &columns))
            .await?;
        self.has_keys = true;
        Ok(())
    }

    /// Creates the `Distributed` table, or gives it the columns that the shards' tables now have.
    pub(super) async fn define_front(&self, front: &DistributedTable) -> Result<()> {
        for client in &front.servers {
            match catalog::observe(client, &front.id).await? {
                Some(table) => {
                    retry::alter(
                        client,
                        &front.id,
                        &self.blueprint.for_distributed(&table, &self.request),
                        false,
                    )
                    .await?
                }
                None if front.exists => {}
                None => {
                    catalog::ensure_database(client, &front.id.database).await?;
                    let mut blueprint = self.blueprint.clone();
                    blueprint.before = None;
                    blueprint.table.engine = sql::cluster::distributed(
                        &front.cluster,
                        &self.work.target,
                        front.key.as_deref(),
                    );
                    client.run(&sql::define::create_target(&front.id, &blueprint)).await?;
                }
            }
        }
        Ok(())
    }
}
