//! Taking turns with loads on other replicas, whose tables cannot be seen or dropped from here.
//!
//! A load adds a claim to a table that all replicas share, catches up with that table, and reads it.
//! If no other claim is there, the turn is its own. Of two that claim at once, at least one sees the
//! other. The holder repeats its claim as a heartbeat, and empties the table when it is done.
//!
//! A claim lapses when a waiting load has seen no new beat for the lease's expiry, so no clocks are
//! compared. By then its [`Fence`] has stopped the load that made it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::heartbeat;
use super::shared::SharedTable;
use super::tables::{LoadTables, Role};
use crate::base::error::{Error, Result};
use crate::base::monitor::{Monitor, Phase};
use crate::schema::keeper::KeeperPath;
use crate::schema::name::{TableId, random_id};
use crate::server::http::{Client, ClockReading, Fence, code};
use crate::server::replicas;
use crate::sql::{self, PartitionDialect};

/// How often one load has the table begin anew before it gives up.
const MOST_RESETS: usize = 2;

/// One load's rows in the table of claims.
#[derive(Clone, Debug)]
struct Claimant {
    client: Client,
    table: TableId,
    tables: LoadTables,
    /// The server and the target. Loads of one origin take turns by their lease tables.
    origin: String,
    beats: Arc<AtomicU64>,
}

/// A claim that has won. It is repeated until it is released or dropped.
#[derive(Debug)]
pub(super) struct Claim {
    claimant: Claimant,
    fence: Fence,
    running: DropGuard,
    task: JoinHandle<()>,
}

/// Each other claim's last beat, and when that was first seen.
type Rivals = HashMap<String, (u64, Instant)>;

impl Claim {
    /// Waits for the turn at the target of `tables`, and then keeps `fence` renewed. The load must
    /// hold the lease among those on its own server.
    pub async fn take(
        client: &Client,
        tables: &LoadTables,
        keeper: &KeeperPath,
        fence: &Fence,
        monitor: &Monitor,
    ) -> Result<Self> {
        let shared = SharedTable::claims(&tables.target, keeper);
        let create = sql::claims::create(&shared.id, Some(&shared.keeper), &shared.comment);
        shared.create(client, &create).await?;
        let claimant = Claimant {
            client: client.clone(),
            table: shared.id,
            tables: tables.clone(),
            origin: format!("{} {}", client.identity().unwrap_or_default(), tables.target),
            beats: Arc::default(),
        };
        let claimed_at = match claimant.wait_for_turn(monitor).await {
            Ok(claimed_at) => claimed_at,
            Err(error) => {
                claimant.withdraw().await;
                return Err(error);
            }
        };
        fence.renew(claimed_at);
        let stop = CancellationToken::new();
        let task = tokio::spawn(claimant.clone().keep_renewing(fence.clone(), stop.clone()));
        Ok(Self { claimant, fence: fence.clone(), running: stop.drop_guard(), task })
    }

    /// Passes the turn on. If that fails, the claim lapses.
    pub async fn release(self) {
        drop(self.running);
        let _ = self.task.await;
        // A replica that is created later then needs no part from one that may be down. This must not
        // run once the turn is another's, so it is fenced and not repeated.
        let client = self.claimant.client.impatient().fenced_by(&self.fence);
        for empty in
            sql::partitions::drop(&self.claimant.table, &whole_table(), PartitionDialect::PLAIN)
        {
            if client.run_once(&empty).await.is_err() {
                self.claimant.withdraw().await;
            }
        }
    }
}

impl Claimant {
    /// Gives the time at which the claim that won was sent.
    async fn wait_for_turn(&self, monitor: &Monitor) -> Result<ClockReading> {
        // Two that see each other both step back, and the jitter parts them.
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(20))
            .with_max_delay(Duration::from_millis(400))
            .without_max_times()
            .with_jitter()
            .build();
        let mut rivals = Rivals::new();
        let mut resets = 0;
        let mut looks_free = true;
        loop {
            let claimed_at = ClockReading::now();
            let has_claimed = looks_free;
            if has_claimed {
                self.add(&self.client, true).await?;
            }
            let asked_at = Instant::now();
            let mut is_standing = false;
            if self.catch_up().await? {
                is_standing = self.read(&mut rivals).await?;
                looks_free =
                    rivals.values().all(|(_, seen_at)| *seen_at + self.expiry() < asked_at);
            } else {
                resets += 1;
                self.reset(resets).await?;
                looks_free = false;
            }
            if has_claimed && is_standing && looks_free {
                return Ok(claimed_at);
            }
            if has_claimed && !looks_free {
                self.add(&self.client, false).await?;
            }

            monitor.enter(Phase::Waiting);
            let pause = pauses.next().unwrap_or_default();
            if tokio::time::timeout(pause, monitor.cancelled()).await.is_ok() {
                return Err(Error::cancelled());
            }
        }
    }

    fn expiry(&self) -> Duration {
        self.client.connection().lease_expiry
    }

    async fn add(&self, client: &Client, is_claimed: bool) -> Result<()> {
        let beat = self.beats.fetch_add(1, Ordering::Relaxed);
        let row = sql::claims::add(&self.table, &self.tables.load, &self.origin, beat, is_claimed);
        match client.run(&row).await {
            Ok(_) => Ok(()),
            Err(error) if error.code() == Some(code::TOO_FEW_LIVE_REPLICAS) => Err(error.with_hint(
                "the user's profile fixes insert_quorum; let chload set it to 0, or run it once on each replica to create this table there",
            )),
            Err(error) => Err(error),
        }
    }

    /// If this fails, others wait until the claim has lapsed.
    async fn withdraw(&self) {
        let _ = self.add(&self.client.impatient(), false).await;
    }

    async fn catch_up(&self) -> Result<bool> {
        replicas::sync_within(&self.client, &self.table, self.expiry() / 3).await
    }

    /// Brings `rivals` up to date, and says whether this load's own claim is there.
    async fn read(&self, rivals: &mut Rivals) -> Result<bool> {
        let rows: Vec<(String, String, u64)> =
            self.client.rows(&sql::claims::standing(&self.table)).await?;
        let is_standing = rows.iter().any(|(load, _, _)| *load == self.tables.load);
        let earlier = std::mem::take(rivals);
        for (load, origin, beat) in rows {
            if origin != self.origin {
                let unchanged = earlier.get(&load).filter(|(last, _)| *last == beat).copied();
                rivals.insert(load, unchanged.unwrap_or((beat, Instant::now())));
            }
        }
        Ok(is_standing)
    }

    /// Replaces all claims with one that belongs to nobody. A replica that has died with the only
    /// copy of a claim would otherwise hold up every load. If the load that made it is alive, it
    /// claims again before this one has lapsed.
    async fn reset(&self, attempt: usize) -> Result<()> {
        let Self { client, table, tables, .. } = self;
        if attempt > MOST_RESETS {
            let message = format!(
                "this replica does not get the parts of {table}, so it cannot tell whose turn it is"
            );
            return Err(Error::conflict(message).with_hint("run again once it has caught up"));
        }
        let source = tables.get(Role::Reset);
        let mut statements = vec![
            sql::claims::create(&source, None, &tables.comment()),
            sql::claims::add(&source, &random_id()?, "", 0, true),
        ];
        statements.extend(sql::partitions::replace(
            table,
            &source,
            &whole_table(),
            PartitionDialect::PLAIN,
        ));
        let outcome = client.run_all(&statements).await;
        client.impatient().run(&sql::define::drop_table(&source)).await?;
        outcome
    }

    async fn keep_renewing(self, fence: Fence, stop: CancellationToken) {
        let client = self.client.impatient();
        let interval = heartbeat::interval(&client);
        while stop.run_until_cancelled(tokio::time::sleep(interval)).await.is_some()
            && !fence.has_lapsed()
        {
            let begun = ClockReading::now();
            if let Ok(Ok(())) =
                tokio::time::timeout(heartbeat::TIMEOUT, self.add(&client, true)).await
            {
                fence.renew(begun);
            }
        }
    }
}

/// The id of the only partition of a table that has no partition key.
fn whole_table() -> [String; 1] {
    ["all".to_owned()]
}
