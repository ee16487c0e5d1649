//! Faults at the requests of a write to two replicas: each partition stays whole, the exit status tells
//! the truth, a rerun on the other replica converges, and `clean` leaves nothing behind.
//!
//! Each test takes a seeded sample. `CHLOAD_REPLICA_FAULTS` is its size, or `all`.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, mpsc};

use super::{create_table, input};
use crate::rig::{Cluster, Database, Db, Dice, Fault, Proxy, Run, await_signal};

const COMMANDS: [&str; 7] = [
    "append t in.csv",
    "append t in.csv --load-id a",
    "replace t in.csv --from 2024-01-15 --to 2024-03",
    "replace t wider.csv --from 2024-01-15 --to 2024-03 --schema-evolution add",
    "upsert t in.csv --key id",
    "upsert t in.csv --key id --in-place",
    "delete t --from 2024-01-15 --to 2024-02",
];

/// Only a `Replicated` database can exchange a replicated table.
const ATOMIC: &str = "replace t in.csv --from 2024-01-15 --to 2024-03 --atomic";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Trouble {
    /// The request runs, and its reply is lost.
    Cut,
    /// The same, and the client is killed.
    ClientKilled,
    /// The same, and the other replica fetches nothing from the start until the rerun asks it to.
    ClientKilledWithLag,
    /// The request runs, and its replica is killed. The rerun comes while that is down.
    OwnReplicaKilled,
    OtherReplicaKilled,
    /// Keeper logs the request's change, and the replica does not hear of that.
    KeeperReplyLost,
}

#[test]
fn a_cut() {
    sweep(Trouble::Cut);
}

#[test]
fn a_killed_client() {
    sweep(Trouble::ClientKilled);
}

#[test]
fn a_killed_client_and_a_replica_that_lags() {
    sweep(Trouble::ClientKilledWithLag);
}

#[test]
fn the_death_of_the_own_replica() {
    sweep(Trouble::OwnReplicaKilled);
}

#[test]
fn the_death_of_the_other_replica() {
    sweep(Trouble::OtherReplicaKilled);
}

#[test]
fn a_lost_reply_of_keeper() {
    sweep(Trouble::KeeperReplyLost);
}

fn sweep(trouble: Trouble) {
    let cluster = Cluster::start(1);
    let mut faults = Vec::new();
    for baseline in baselines() {
        for (change, statement) in baseline.changes.iter().enumerate() {
            if trouble != Trouble::KeeperReplyLost || baseline.logged_as(statement).is_some() {
                faults.push((baseline, change));
            }
        }
    }
    Dice::seeded(trouble as u64).shuffle(&mut faults);
    match std::env::var("CHLOAD_REPLICA_FAULTS").as_deref() {
        Ok("all") => {}
        count => faults.truncate(count.map_or(3, |count| count.parse().unwrap())),
    }
    for (baseline, change) in &faults {
        let db = baseline.suffer(&cluster, *change, trouble);
        baseline.converge(&db, &format!("{trouble:?} at {}", baseline.changes[*change]));
        println!("survived: {trouble:?} at change {change} of {baseline}");
    }
    println!("{} faults survived: {trouble:?}", faults.len());
}

/// The rows of each partition.
type Contents = BTreeMap<String, String>;

fn contents(db: &Db) -> Contents {
    let query = "SELECT _partition_id, toString(arraySort(groupArray((id, d, n)))) FROM t GROUP BY 1 ORDER BY 1";
    let rows = db.agreed(query);
    let partitions = rows.split(" | ").filter_map(|row| row.split_once(' '));
    partitions.map(|(id, rows)| (id.to_owned(), rows.to_owned())).collect()
}

/// A command, and how it goes without faults.
struct Baseline {
    command: &'static str,
    database: Database,
    old: Contents,
    new: Contents,
    /// Its statements that change something. A fault at a query leaves what one before it does.
    changes: Vec<String>,
}

fn baselines() -> &'static [Baseline] {
    static ALL: LazyLock<Vec<Baseline>> = LazyLock::new(|| {
        let mut all = vec![Baseline::of(ATOMIC, Database::Replicated)];
        for database in [Database::Ordinary, Database::Replicated] {
            all.extend(COMMANDS.map(|command| Baseline::of(command, database)));
        }
        all
    });
    &ALL
}

/// Whether `statement` changes something, and is sent however long the write takes.
fn is_change(statement: &str) -> bool {
    let is_query = ["SELECT", "SYSTEM", "CHECK", "--"].iter().any(|at| statement.starts_with(at));
    let renews_claim = statement.contains("_claims` SELECT") && !statement.ends_with(" 0, true");
    !is_query && !renews_claim && !statement.contains("_pulse")
}

fn set_up(cluster: &Cluster, database: Database) -> Db {
    let db = cluster.db(database);
    create_table(&db);
    input(&db, "in.csv", "2,2024-01-21,1 3,2024-03-02,1");
    db.file("wider.csv", "id,d,n,s\n2,2024-01-21,1,x\n3,2024-03-02,1,x\n");
    db
}

impl std::fmt::Display for Baseline {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "`{}` in a database that is {:?}", self.command, self.database)
    }
}

impl Baseline {
    fn of(command: &'static str, database: Database) -> Self {
        let db = set_up(Cluster::shared(), database);
        let proxy = Proxy::start(&db.server, |_, _| Fault::Pass);
        let old = contents(&db);
        db.load(&format!("{command} --url {}", proxy.url));
        let mut changes = proxy.seen();
        changes.retain(|statement| is_change(statement));
        Self { command, database, old, new: contents(&db), changes }
    }

    /// Text in the entry that `statement` adds to a log in Keeper, if it adds one.
    fn logged_as(&self, statement: &str) -> Option<&'static str> {
        let words = ["CREATE", "DROP", "RENAME", "EXCHANGE", "DETACH", "ATTACH"];
        let is_replicated = self.database == Database::Replicated;
        if words.iter().any(|word| statement.starts_with(word)) {
            return is_replicated.then_some("initiator: ");
        }
        let table = statement.split_whitespace().nth(2).unwrap_or_default();
        let is_staging = table.contains("_stage") || table.contains("_spare");
        (is_replicated || !is_staging).then_some("source replica: ")
    }

    /// Runs the command with `trouble` at the change of this number, and checks what it leaves.
    fn suffer(&self, cluster: &Cluster, change: usize, trouble: Trouble) -> Db {
        let mut db = set_up(cluster, self.database);
        let (proxy, struck) = self.proxy(cluster, change, trouble);
        let retries = if trouble == Trouble::OwnReplicaKilled { 1 } else { 12 };
        let mut child =
            db.spawn(&format!("{} --url {} --retries {retries}", self.command, proxy.url));
        await_signal(&struck);
        if matches!(trouble, Trouble::ClientKilled | Trouble::ClientKilledWithLag) {
            child.kill().unwrap();
        }
        let run = Run::of(child);
        let context = format!("{trouble:?} at {} of {self}: {}", self.changes[change], run.stderr);
        db.shorten_lease(5);

        let [own, other] = &cluster.servers[..] else { unreachable!() };
        let mut last_run = run;
        match trouble {
            Trouble::Cut => assert_eq!(last_run.status, Some(0), "{context}"),
            Trouble::ClientKilled => {}
            Trouble::ClientKilledWithLag => {
                let lagging = other.clone();
                let proxy = Proxy::once(other, "SYSTEM SYNC REPLICA", move || {
                    lagging.query("default", "SYSTEM START FETCHES").unwrap();
                    Fault::Pass
                });
                if self.is_repeatable() {
                    last_run = db.run(&format!("{} --url {}", self.command, proxy.url));
                }
                db.sql_on(other, "SYSTEM START FETCHES");
            }
            Trouble::OwnReplicaKilled => {
                // It may be refused, since the dead replica may have the only copy of some parts.
                if self.is_repeatable() {
                    let rerun =
                        db.run(&format!("{} --url {} --timeout 10s", self.command, other.url));
                    if rerun.status != Some(1) {
                        last_run = rerun;
                    }
                }
                own.revive();
            }
            Trouble::OtherReplicaKilled => {
                assert_eq!(last_run.status, Some(0), "{context}");
                other.revive();
            }
            Trouble::KeeperReplyLost => {
                assert!(cluster.keepers[0].has_lost_reply(), "Keeper was not asked: {context}");
            }
        }
        self.judge(&db, &last_run, &format!("{context}{}", last_run.stderr));
        db
    }

    /// A proxy that causes `trouble`, and says so once it has.
    fn proxy(
        &self,
        cluster: &Cluster,
        change: usize,
        trouble: Trouble,
    ) -> (Proxy, mpsc::Receiver<()>) {
        if trouble == Trouble::ClientKilledWithLag {
            cluster.servers[1].query("default", "SYSTEM STOP FETCHES").unwrap();
        }
        let (striking, struck) = mpsc::channel();
        let logged_as = self.logged_as(&self.changes[change]).unwrap_or_default();
        let changes_seen = AtomicUsize::new(0);
        let is_cut_off = Arc::new(AtomicBool::new(false));
        let Cluster { servers, keepers } = cluster.clone();
        let proxy = Proxy::start(&cluster.servers[0], move |_, statement| {
            if is_cut_off.load(Ordering::SeqCst) {
                return Fault::CutBefore;
            }
            if !is_change(statement) || changes_seen.fetch_add(1, Ordering::SeqCst) != change {
                return Fault::Pass;
            }
            let striking = striking.clone();
            let tell = move || striking.send(()).unwrap();
            match trouble {
                Trouble::Cut => Fault::CutAfterDoing(Box::new(tell)),
                Trouble::ClientKilled | Trouble::ClientKilledWithLag => {
                    is_cut_off.store(true, Ordering::SeqCst);
                    Fault::CutAfterDoing(Box::new(tell))
                }
                Trouble::OwnReplicaKilled => {
                    let own = servers[0].clone();
                    Fault::CutAfterDoing(Box::new(move || {
                        own.kill();
                        tell();
                    }))
                }
                Trouble::OtherReplicaKilled => {
                    servers[1].kill();
                    tell();
                    Fault::Pass
                }
                Trouble::KeeperReplyLost => {
                    keepers[0].lose_reply_to(logged_as);
                    tell();
                    Fault::Pass
                }
            }
        });
        (proxy, struck)
    }

    fn is_repeatable(&self) -> bool {
        self.command != COMMANDS[0]
    }

    fn judge(&self, db: &Db, run: &Run, context: &str) {
        let now = contents(db);
        let context = format!("{now:?} after {context}");
        for id in self.old.keys().chain(self.new.keys()).chain(now.keys()) {
            let is_whole = [self.old.get(id), self.new.get(id)].contains(&now.get(id));
            assert!(is_whole || self.command.contains("--in-place"), "torn: {context}");
        }
        assert!(self.command != ATOMIC || now == self.old || now == self.new, "mixed: {context}");
        match run.status {
            Some(0) => assert_eq!(now, self.new, "{context}"),
            Some(1) => assert_eq!(now, self.old, "{context}"),
            other => assert!(matches!(other, Some(3) | None), "{context}"),
        }
    }

    /// Runs the command again on the other replica, cleans both, and expects the outcome of one run.
    fn converge(&self, db: &Db, fault: &str) {
        let context = format!("{fault} of {self}");
        let run = |command: &str, url: &str| {
            let run = db.run(&format!("{command} --url {url}"));
            assert_eq!(run.status, Some(0), "{command} after {context}: {}", run.stderr);
        };
        let before = contents(db);
        let is_rerun = self.is_repeatable() || before == self.old;
        if is_rerun {
            run(self.command, &db.peers[0].url);
        }
        for server in db.servers() {
            run("clean --pin-database", &server.url);
        }
        assert_eq!(&contents(db), if is_rerun { &self.new } else { &before }, "{context}");
        assert_eq!(db.leftovers(), "", "{context}");
    }
}
