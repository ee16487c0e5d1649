//! Taking back a write whose old rows were kept, on all its shards and with its views.

use std::collections::BTreeMap;
use std::time::Instant;

use super::commit::{self, Provenance};
use super::restore::Restoration;
use super::transcript::Transcript;
use crate::base::dry_run::Plan;
use crate::base::error::{Error, Result};
use crate::base::monitor::Monitor;
use crate::base::outcome::Outcome;
use crate::base::report::Report;
use crate::coordinate::history::History;
use crate::coordinate::kept::{self, Kept};
use crate::coordinate::{LoadTables, Workspace, registry};
use crate::options::WriteOptions;
use crate::publish::recover::Recovery;
use crate::publish::transaction::{Participant, TableChange};
use crate::publish::{Failure, Publication, RecordUndo, Step};
use crate::schema::name::{TableId, TableName, random_id};
use crate::server::http::Client;
use crate::server::shard::Shard;
use crate::server::topology::Topology;
use crate::server::{catalog, replicas};

const MODE: &str = "undo";

/// Which write to take back. It must have had a `keep_old`.
#[derive(Clone, Debug)]
pub struct Undo {
    pub(crate) table: TableName,
    load: Option<String>,
    monitor: Monitor,
}

impl Undo {
    /// The latest write to `table` that has not been undone.
    pub fn new(table: TableName) -> Self {
        Self { table, load: None, monitor: Monitor::new() }
    }

    /// The write with this id, from its report or the history. If it is undone already, nothing happens.
    #[must_use]
    pub fn load(mut self, id: Option<String>) -> Self {
        self.load = id;
        self
    }

    /// Lets `monitor` cancel the undo before it begins.
    #[must_use]
    pub fn monitor(mut self, monitor: Monitor) -> Self {
        self.monitor = monitor;
        self
    }

    pub(crate) async fn run(&self, client: &Client, target: &TableId) -> Result<Report> {
        let started = Instant::now();
        let mut outcome = Outcome { id: random_id()?, ..Outcome::new(target, MODE) };
        let client = client.for_change(&outcome.id);
        let planning = self.shards(&client, target, &mut outcome);
        let shards = self.monitor.unless_cancelled(planning).await?;
        let mut changes = [TableChange {
            table: target.clone(),
            shards,
            monitor: self.monitor.clone(),
            outcome,
            is_repeatable: true,
            feeds: Some(Vec::new()),
            has_changed: false,
        }];
        commit::commit(&mut changes, &[Some(Provenance::default())]).await?;
        let [change] = changes;
        Ok(change.outcome.into_report(started.elapsed()))
    }

    pub(crate) async fn dry_run(&self, client: &Client, target: &TableId) -> Result<Plan> {
        let mut outcome = Outcome::new(target, MODE);
        let mut sql = Vec::new();
        for shard in self.shards(client, target, &mut outcome).await? {
            outcome.is_published = true;
            for (member, mut restoration) in shard.restorations.into_iter().enumerate().rev() {
                restoration.shard.tables = LoadTables::for_dry_run(restoration.workspace.target());
                let outcome = outcome_of(member, &restoration, &mut outcome);
                let restorable = restoration.examine(outcome).await?;
                let publication = restoration.publication(&restorable.partitions);
                publication.describe(outcome);
                let mut transcript =
                    Transcript::new([restoration.shard.tables.clone()].into_iter());
                transcript.stage(0, restoration.staging_steps(&restorable));
                transcript.publish(0, &publication);
                sql.extend(transcript.finish());
            }
        }
        let scope = outcome.undoes.as_ref().map(|id| format!("the write {id}"));
        Ok(Plan { scope, sql, ..outcome.into_plan() })
    }

    /// Chooses the write, and gives the shards on which it is yet to be undone.
    async fn shards(
        &self,
        client: &Client,
        target: &TableId,
        outcome: &mut Outcome,
    ) -> Result<Vec<ShardUndo>> {
        let topology = Topology::of(client, target, &WriteOptions::default()).await?;
        if topology.table().is_none() {
            return Err(catalog::no_table(target));
        }
        topology.require_safe().await?;
        let mut pasts = Vec::new();
        for shard in &topology.shards {
            pasts.push(Past::of(shard).await?);
        }
        let Some(id) = self.load.clone().or_else(|| latest(&pasts)) else {
            return Err(Error::config(format!("{target} has no write to undo"))
                .with_hint("a replace, an upsert or a delete with --keep-old can be undone"));
        };
        let mut shards = Vec::new();
        for past in pasts.iter().filter(|past| !past.history.undone.contains(&id)) {
            shards.push(past.shard_undo(&id, &mut outcome.warnings).await?);
        }
        outcome.undoes = Some(id);
        Ok(shards)
    }
}

/// What one shard knows of the writes to its table.
struct Past {
    table: TableId,
    history: History,
    /// What is kept of any table, with the server that has it.
    kept: Vec<(Client, Kept)>,
}

/// The id of the latest write that some shard has not undone.
fn latest(pasts: &[Past]) -> Option<String> {
    let mut times = BTreeMap::new();
    for past in pasts {
        let recorded = past.history.entries.iter().filter(|(_, (_, entry))| entry.mode != MODE);
        let recorded = recorded.map(|(id, (at, _))| (id, *at));
        let kept = past.kept_of_table().map(|(_, kept)| (&kept.note.change, kept.note.at));
        // A write is kept under its lease, and recorded only afterwards, so the former time is the truer.
        for (id, at) in recorded.chain(kept).filter(|(id, _)| !past.history.undone.contains(*id)) {
            times.insert(id, at);
        }
    }
    times.into_iter().max_by_key(|(_, at)| *at).map(|(id, _)| id.clone())
}

impl Past {
    async fn of(shard: &Shard) -> Result<Self> {
        let mut servers = vec![shard.client.clone()];
        if shard.keeper.is_some() {
            // The old rows stay on the replica that the write reached.
            servers.extend(replicas::others(&shard.client).await?);
        }
        let mut all = Vec::new();
        for server in servers {
            for kept in kept::among(&registry::reserved_tables(&server, None).await?) {
                all.push((server.clone(), kept));
            }
        }
        Ok(Self { table: shard.id.clone(), history: History::of_table(shard).await?, kept: all })
    }

    fn kept_of_table(&self) -> impl Iterator<Item = &(Client, Kept)> {
        self.kept
            .iter()
            .filter(|(_, kept)| kept.note.position == 0 && kept.tables.target == self.table)
    }

    async fn shard_undo(&self, id: &str, warnings: &mut Vec<String>) -> Result<ShardUndo> {
        let Some((client, own)) = self.kept_of_table().find(|(_, kept)| kept.note.change == id)
        else {
            return Err(self.nothing_kept(id));
        };
        let on_server =
            self.kept.iter().filter(|(server, _)| server.identity() == client.identity());
        let mut all: Vec<Kept> = on_server.map(|(_, kept)| kept.clone()).collect();
        all.retain(|kept| kept.note.change == id);
        all.sort_by_key(|kept| kept.note.position);
        if all.len() < own.note.tables {
            return Err(Error::config(format!(
                "the old rows of a view that {id} refreshed are gone, or hidden from this user"
            )));
        }

        let mut restorations = Vec::new();
        for kept in all {
            let name = kept.note.name.clone();
            match Restoration::new(client, kept).await? {
                Some(restoration) => restorations.push(restoration),
                None if restorations.is_empty() => return Err(catalog::no_table(&self.table)),
                None => warnings.push(format!("{name} has been dropped, and is not brought back")),
            }
        }
        if let [only] = &restorations[..]
            && !only.shard.plan.table.views.is_empty()
        {
            warnings.push("the write refreshed no view, so all keep their rows".to_owned());
        }
        Ok(ShardUndo { id: id.to_owned(), restorations })
    }

    fn nothing_kept(&self, id: &str) -> Error {
        let Some((_, entry)) = self.history.entries.get(id) else {
            return Error::config(format!("{} has no write {id}", self.table))
                .with_hint("`chload history` lists the ids");
        };
        let write = format!("the {} {id} of {}", entry.mode, entry.time);
        match &entry.kept_until {
            Some(time) => Error::config(format!(
                "the old rows of {write} were kept until {time}; they have expired, or are on a replica that was not reached"
            )),
            None => Error::config(format!("{write} kept no old rows, so it cannot be undone"))
                .with_hint("--load ID names an earlier write that had --keep-old; `chload history` lists them"),
        }
    }
}

/// An undo on one shard.
struct ShardUndo {
    id: String,
    /// That of the target, and then those of its views. It is never empty.
    restorations: Vec<Restoration>,
}

fn outcome_of<'a>(
    member: usize,
    restoration: &Restoration,
    outcome: &'a mut Outcome,
) -> &'a mut Outcome {
    if member == 0 {
        return outcome;
    }
    let follower = outcome.follower(&restoration.kept.note.name);
    "the partitions that the write changed".clone_into(&mut follower.sliced_by);
    &mut follower.outcome
}

impl Participant for ShardUndo {
    fn workspace(&self) -> &Workspace {
        &self.restorations[0].workspace
    }

    fn followers(&self) -> Vec<(&str, &Workspace)> {
        let followers = self.restorations.iter().skip(1);
        followers.map(|view| (view.kept.note.name.as_str(), &view.workspace)).collect()
    }

    async fn prepare(
        &mut self,
        recoveries: &[Recovery],
        outcome: &mut Outcome,
    ) -> Result<Vec<Publication>, Failure> {
        let mut publications = Vec::new();
        for (member, (restoration, recovery)) in
            self.restorations.iter().zip(recoveries).enumerate()
        {
            let outcome = outcome_of(member, restoration, outcome);
            outcome.warnings.extend(recovery.clear_way(&restoration.workspace, &[])?);
            publications.push(restoration.prepare(outcome).await?);
        }
        publications[0].steps.push(Step::RecordUndo(RecordUndo { id: self.id.clone() }));
        Ok(publications)
    }
}
