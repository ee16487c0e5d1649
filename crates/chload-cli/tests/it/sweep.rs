//! Faults at every request of a write: each partition stays whole, the exit status tells the truth,
//! a rerun converges, and `clean` leaves nothing behind.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::rig::{Db, Dice, Engine, Fault, Proxy, Run, Server};

/// A command, and the table that it meets.
#[derive(Clone, Copy, Debug)]
struct Case {
    command: &'static str,
    setting: Setting,
    /// Whether readers see all of the change or none.
    is_atomic: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Setting {
    ThreeMonths,
    NoTable,
    /// The three months, with a materialized view.
    View,
    /// The three months, with a rollup that has all their rows.
    Rollup,
    /// The same after a reload that kept its old rows.
    Reloaded,
    /// The three months, on two shards.
    Shards,
}

/// How the statements that change a target begin.
const PUBLISHING: [&str; 4] = ["ALTER", "EXCHANGE", "RENAME", "DELETE"];

/// Declares each case with its three sweeps, as tests of their own so that they run side by side.
macro_rules! cases {
    ($($name:ident: $command:literal, $setting:ident, atomic: $is_atomic:literal;)+) => {
        const CASES: &[Case] = &[$($name::CASE),+];

        $(mod $name {
            use super::*;

            pub const CASE: Case =
                Case { command: $command, setting: Setting::$setting, is_atomic: $is_atomic };

            #[test]
            fn one_cut_at_any_request_is_survived() {
                sweep_cuts(CASE);
            }

            #[test]
            fn an_outage_or_a_kill_at_any_request_is_told_truly_and_a_rerun_converges() {
                sweep_outages_and_kills(CASE);
            }

            #[test]
            fn a_server_restart_at_any_change_is_survived() {
                sweep_crashes(CASE);
            }
        })+
    };
}

// The replaces and the delete touch all three months, keep some rows of one, and clear another.
cases! {
    append: "append t in.parquet", ThreeMonths, atomic: true;
    append_once: "append t in.parquet --load-id a", ThreeMonths, atomic: false;
    append_through_views: "append t in.parquet", View, atomic: false;
    first_write: "replace t in.parquet --all --partition-by month(d)", NoTable, atomic: true;
    replace: "replace t in.parquet --from 2024-01-15 --to 2024-03", ThreeMonths, atomic: false;
    replace_and_alter:
        "replace t wider.parquet --from 2024-01-15 --to 2024-03 --schema-evolution add",
        ThreeMonths, atomic: false;
    replace_atomically:
        "replace t in.parquet --from 2024-01-15 --to 2024-03 --atomic", ThreeMonths, atomic: true;
    upsert: "upsert t in.parquet --key id", ThreeMonths, atomic: false;
    upsert_in_place: "upsert t in.parquet --key id --in-place", ThreeMonths, atomic: false;
    delete: "delete t --from 2024-01-15 --to 2024-02", ThreeMonths, atomic: false;
    reload_from_a_query:
        "replace t --query \"SELECT 2 AS id, toDate('2024-01-21') AS d, 1 AS n\" --from 2024-01-15 --to 2024-02 --views refresh --keep-old 1h",
        Rollup, atomic: false;
    undo: "undo t", Reloaded, atomic: false;
    two_shards: "replace t in.parquet --from 2024-01-15 --to 2024-03", Shards, atomic: false;
}

const COLUMNS: &str = "id Int32, d Date32, n Int32";
const ENGINE: &str = "MergeTree PARTITION BY toYYYYMM(d) ORDER BY id";
const OLD_ROWS: &str =
    "(1, '2024-01-01', 0), (2, '2024-01-20', 0), (3, '2024-02-01', 0), (4, '2024-03-01', 0)";

/// Gives `db` the table `t` with rows in three months, and the inputs for it.
pub fn three_months(db: Db) -> Db {
    db.sql(&format!(
        "CREATE TABLE t ({COLUMNS}) ENGINE = {ENGINE};\nINSERT INTO t VALUES {OLD_ROWS}"
    ));
    with_inputs(db)
}

fn with_inputs(db: Db) -> Db {
    let rows = "(2, '2024-01-21', 1), (3, '2024-03-02', 1)";
    db.input(&format!("SELECT * FROM values('{COLUMNS}', {rows})"));
    let wider = format!("SELECT *, 'x' AS s FROM values('id Int32, d Date32, n Int64', {rows})");
    db.input_as("wider.parquet", &wider);
    db
}

/// The rows of each partition of each shard, and those of the view's table.
type Contents = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Trouble {
    CutBefore,
    CutAfter,
    Answer(u16),
    /// The request runs, and nothing gets through from then on.
    Outage,
    /// The request runs, and the client is killed.
    Kill,
    /// The request runs, and the servers are killed and started again.
    Crash,
}

impl Case {
    /// Servers that no other test uses, or where that will do, the shared one.
    fn servers(self, will_crash: bool) -> Vec<Server> {
        match self.setting {
            Setting::Shards => Server::two_shards().into(),
            _ if will_crash => vec![Server::start("", "")],
            _ => vec![Server::shared().clone()],
        }
    }

    fn set_up(self, servers: &[Server]) -> Db {
        match self.setting {
            Setting::ThreeMonths => three_months(Db::on(&servers[0])),
            Setting::NoTable => with_inputs(Db::on(&servers[0])),
            Setting::View => {
                let db = three_months(Db::on(&servers[0]));
                db.sql(
                    "CREATE TABLE seen (id Int32) ENGINE = MergeTree ORDER BY id;
                    CREATE MATERIALIZED VIEW v TO seen AS SELECT id FROM t",
                );
                db
            }
            Setting::Rollup | Setting::Reloaded => {
                let db = three_months(Db::on(&servers[0]));
                db.sql(
                    "CREATE TABLE seen ENGINE = MergeTree ORDER BY d AS SELECT d, id FROM t;
                    CREATE MATERIALIZED VIEW v TO seen AS SELECT d, id FROM t",
                );
                if self.setting == Setting::Reloaded {
                    db.load(reload_from_a_query::CASE.command);
                }
                db
            }
            Setting::Shards => {
                let db = Db::on_shards(&[servers[0].clone(), servers[1].clone()]);
                servers[1].query("default", &format!("CREATE DATABASE {}", db.name)).unwrap();
                for (shard, server) in servers.iter().enumerate() {
                    let rows = format!(
                        "SELECT * FROM values('{COLUMNS}', {OLD_ROWS}) WHERE id % 2 = {shard}"
                    );
                    db.sql_on(
                        server,
                        &format!("CREATE TABLE t_local ({COLUMNS}) ENGINE = {ENGINE} AS {rows}"),
                    );
                }
                db.sql("CREATE TABLE t AS t_local ENGINE = Distributed(two, currentDatabase(), t_local, id)");
                with_inputs(db)
            }
        }
    }

    fn contents(self, db: &Db) -> Contents {
        let mut contents = Contents::new();
        if self.setting == Setting::NoTable && db.sql("EXISTS t") == "0" {
            return contents;
        }
        let table = if self.setting == Setting::Shards { "t_local" } else { "t" };
        let query = format!(
            "SELECT _partition_id, toString(arraySort(groupArray((id, d, n)))) FROM {table} GROUP BY 1"
        );
        for (shard, server) in db.servers().enumerate() {
            for (id, rows) in
                db.sql_on(server, &query).split(" | ").filter_map(|row| row.split_once(' '))
            {
                contents.insert(format!("{shard} {id}"), rows.to_owned());
            }
        }
        if matches!(self.setting, Setting::View | Setting::Rollup | Setting::Reloaded) {
            contents.insert("view".into(), db.sql("SELECT * FROM seen ORDER BY ALL"));
        }
        contents
    }
}

/// A case on its servers, and how it goes without faults.
struct Baseline {
    case: Case,
    servers: Vec<Server>,
    old: Contents,
    new: Contents,
    requests: Vec<String>,
}

impl Baseline {
    fn of(case: Case, servers: Vec<Server>) -> Self {
        let db = case.set_up(&servers);
        let proxy = Proxy::for_db(&db, |_, _| Fault::Pass);
        let old = case.contents(&db);
        db.load(&format!("{} {}", case.command, proxy.flags()));
        let new = case.contents(&db);
        assert_ne!(old, new);
        Self { case, servers, old, new, requests: proxy.seen() }
    }

    /// The numbers of the requests that start with one of `words`, or with `is_wanted` off, with none.
    fn requests_of(&self, words: &[&str], is_wanted: bool) -> Vec<usize> {
        let starts =
            |number: &usize| words.iter().any(|word| self.requests[*number].starts_with(word));
        (0..self.requests.len()).filter(|number| starts(number) == is_wanted).collect()
    }

    /// The numbers of the requests to meet with a fault: those that publish, and a sample of the others.
    fn chosen_requests(&self) -> Vec<usize> {
        let mut chosen = self.requests_of(&PUBLISHING, true);
        chosen.extend(sample(self.requests_of(&PUBLISHING, false), 4));
        chosen
    }

    /// Runs the command with `trouble` at the request of this number, and checks what it leaves.
    fn suffer(&self, request: usize, trouble: Trouble) -> Db {
        let db = self.case.set_up(&self.servers);
        let columns = db.columns();
        let (reached, arrival) = mpsc::channel();
        let is_cut_off = Arc::new(AtomicBool::new(false));
        let servers = self.servers.clone();
        let proxy = Proxy::for_db(&db, move |number, _| {
            let reached = reached.clone();
            let servers = servers.clone();
            match trouble {
                _ if is_cut_off.load(Ordering::SeqCst) => Fault::CutBefore,
                _ if number != request => Fault::Pass,
                Trouble::CutBefore => Fault::CutBefore,
                Trouble::CutAfter => Fault::CutAfter,
                Trouble::Answer(status) => Fault::Answer(status),
                Trouble::Outage | Trouble::Kill => {
                    is_cut_off.store(true, Ordering::SeqCst);
                    Fault::CutAfterDoing(Box::new(move || reached.send(()).unwrap_or_default()))
                }
                Trouble::Crash => Fault::CutAfterDoing(Box::new(move || {
                    servers.iter().for_each(Server::kill);
                    servers.iter().for_each(Server::revive);
                    reached.send(()).unwrap_or_default();
                })),
            }
        });
        let retries = if trouble == Trouble::Outage { 1 } else { 12 };
        let mut child =
            db.spawn(&format!("{} {} --retries {retries}", self.case.command, proxy.flags()));
        if trouble == Trouble::Kill && arrival.recv_timeout(Duration::from_secs(20)).is_ok() {
            child.kill().unwrap();
        }
        let run = Run::of(child);
        if trouble == Trouble::Crash {
            let _ = arrival.recv_timeout(Duration::from_secs(30));
        }

        let statement = proxy.seen().get(request).cloned().unwrap_or_default();
        let context = format!("{trouble:?} at {statement:?}: {}", run.stderr);
        self.judge(&db, &run, &columns, &context);
        if matches!(trouble, Trouble::CutBefore | Trouble::CutAfter | Trouble::Answer(_)) {
            // An insert that feeds views is sent once, so without its reply the outcome is unknown.
            let feeds_views = self.case.setting == Setting::View && statement.contains(") SELECT ");
            let is_unknown = feeds_views && trouble != Trouble::Answer(429);
            // Nothing tells whether a view's query ran to its end.
            let is_cut_short = trouble == Trouble::CutAfter
                && statement.starts_with("INSERT")
                && statement.contains("{slice0:")
                && statement.contains("UNION ALL");
            let expected = if is_unknown { 3 } else { i32::from(is_cut_short) };
            assert_eq!(run.status, Some(expected), "{context}");
            assert_eq!(db.leftovers(), "", "{context}");
        }
        db
    }

    fn judge(&self, db: &Db, run: &Run, old_columns: &str, context: &str) {
        let now = self.case.contents(db);
        let context = format!("{now:?} after {context}");
        for id in self.old.keys().chain(self.new.keys()).chain(now.keys()) {
            let is_whole = [self.old.get(id), self.new.get(id)].contains(&now.get(id));
            assert!(is_whole || self.case.command.contains("--in-place"), "torn: {context}");
        }
        // ClickHouse 24 attaches one partition at a time.
        let is_piecewise =
            self.case.command == append::CASE.command && Engine::chosen() == Engine::V24_8;
        let is_atomic = self.case.is_atomic && !is_piecewise;
        assert!(!is_atomic || now == self.old || now == self.new, "mixed: {context}");
        match run.status {
            Some(0) => assert_eq!(now, self.new, "{context}"),
            Some(1) => assert_eq!((&now, &*db.columns()), (&self.old, old_columns), "{context}"),
            other => assert!(matches!(other, Some(3) | None), "{context}"),
        }
    }

    /// Runs the command again, cleans, and expects the outcome of one run.
    fn converge(&self, mut db: Db) {
        // No other load is alive in this database.
        db.shorten_lease(1);
        let command = self.case.command;
        let is_plain_append = command.starts_with("append") && !command.contains("--load-id");
        // Without --load, a second undo would go further back.
        let is_repeatable = !is_plain_append && self.case.setting != Setting::Reloaded;
        if is_repeatable || self.case.contents(&db) != self.new {
            db.load(command);
        }
        for server in db.servers() {
            db.load(&format!("clean --pin-database --url {}", server.url));
        }
        assert_eq!(self.case.contents(&db), self.new, "{command}");
        assert_eq!(db.leftovers(), "", "{command}");
    }
}

/// At `most` so many of `requests`, unless `CHLOAD_SWEEP` is `all`.
fn sample(mut requests: Vec<usize>, most: usize) -> Vec<usize> {
    if !std::env::var("CHLOAD_SWEEP").is_ok_and(|extent| extent == "all") {
        Dice::seeded(requests.len() as u64).shuffle(&mut requests);
        requests.truncate(most);
    }
    requests
}

fn sweep_cuts(case: Case) {
    let baseline = Baseline::of(case, case.servers(false));
    for request in baseline.chosen_requests() {
        baseline.suffer(request, Trouble::CutBefore);
        baseline.suffer(request, Trouble::CutAfter);
    }
}

fn sweep_outages_and_kills(case: Case) {
    let baseline = Baseline::of(case, case.servers(false));
    let mut left = Vec::new();
    for request in baseline.chosen_requests() {
        left.push(baseline.suffer(request, Trouble::Outage));
        // A kill after a query leaves what a kill before it does.
        if !baseline.requests[request].starts_with("SELECT") {
            left.push(baseline.suffer(request, Trouble::Kill));
        }
    }
    // By now, the dead loads' leases have expired.
    for db in left {
        baseline.converge(db);
    }
}

fn sweep_crashes(case: Case) {
    let baseline = Baseline::of(case, case.servers(true));
    let mut chosen = sample(baseline.requests_of(&PUBLISHING, true), 2);
    chosen.extend(sample(baseline.requests_of(&["INSERT"], true), 1));
    for request in chosen {
        baseline.converge(baseline.suffer(request, Trouble::Crash));
    }
}

/// Random faults at random requests. `CHLOAD_SOAK` sets how many, and `CHLOAD_TEST_SEED` which.
#[test]
fn soak() {
    let count: usize = std::env::var("CHLOAD_SOAK").map_or(8, |count| count.parse().unwrap());
    let shards = Server::two_shards();
    let baseline = |case: &Case| {
        let servers = if case.setting == Setting::Shards { &shards[..] } else { &shards[..1] };
        Baseline::of(*case, servers.to_vec())
    };
    let baselines: Vec<_> = CASES.iter().map(baseline).collect();
    let mut dice = Dice::seeded(0);
    let mut troubles =
        [Trouble::CutBefore, Trouble::CutAfter, Trouble::Outage, Trouble::Kill].repeat(3);
    troubles.extend([429, 502, 503, 504].map(Trouble::Answer));
    troubles.push(Trouble::Crash);
    for _ in 0..count {
        let baseline = &baselines[dice.below(baselines.len())];
        let request = dice.below(baseline.requests.len());
        baseline.converge(baseline.suffer(request, troubles[dice.below(troubles.len())]));
    }
    println!("{count} faults survived");
}
