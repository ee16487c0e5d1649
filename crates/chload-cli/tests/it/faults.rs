//! Faults at every request of a write: each partition stays whole, the exit status tells the truth,
//! a rerun converges, and `clean` leaves nothing behind.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::rig::{Db, Fault, Proxy, Run, Server, listed, seed};

/// Each write, on a table of three months. It touches all of them, carries rows, and clears one.
const WRITES: [&str; 6] = [
    "append t in.parquet",
    "append t in.parquet --load-id a",
    "replace t in.parquet --from 2024-01-15 --to 2024-03",
    "replace t wider.parquet --from 2024-01-15 --to 2024-03 --schema-evolution add",
    "replace t in.parquet --from 2024-01-15 --to 2024-03 --atomic",
    "upsert t in.parquet --key id",
];

fn table(server: &Server) -> Db {
    let db = Db::on(server);
    db.sql(
        "CREATE TABLE t (id Int32, d Date32, n Int32) ENGINE = MergeTree PARTITION BY toYYYYMM(d) ORDER BY id;
        INSERT INTO t VALUES (1, '2024-01-01', 0), (2, '2024-01-20', 0), (3, '2024-02-01', 0), (4, '2024-03-01', 0)",
    );
    let rows = "(2, '2024-01-21', 1), (3, '2024-03-02', 1)";
    db.input(&format!("SELECT * FROM values('id Int32, d Date32, n Int32', {rows})"));
    db.input_as(
        "wider.parquet",
        &format!("SELECT *, 'x' AS s FROM values('id Int32, d Date32, n Int64', {rows})"),
    );
    db
}

type Partitions = BTreeMap<String, String>;

fn partitions(db: &Db) -> Partitions {
    let rows = db
        .sql("SELECT _partition_id, toString(arraySort(groupArray((id, d, n)))) FROM t GROUP BY 1");
    rows.split(" | ")
        .filter_map(|row| row.split_once(' '))
        .map(|(id, rows)| (id.into(), rows.into()))
        .collect()
}

/// A write as it goes without faults.
struct Course {
    command: &'static str,
    old: Partitions,
    new: Partitions,
    requests: Vec<String>,
}

impl Course {
    fn of(server: &Server, command: &'static str) -> Self {
        let (db, proxy) = (table(server), Proxy::start(server, |_, _| Fault::Pass));
        let old = partitions(&db);
        db.load(&format!("{command} --url {}", proxy.url));
        Self { command, old, new: partitions(&db), requests: proxy.seen() }
    }

    /// Checks what a run left behind.
    fn judge(&self, db: &Db, run: &Run, columns: &str, context: &str) {
        let now = partitions(db);
        let context = format!("{} with {context}: {now:?} after {}", self.command, run.stderr);
        for id in self.old.keys().chain(self.new.keys()) {
            assert!([self.old.get(id), self.new.get(id)].contains(&now.get(id)), "torn: {context}");
        }
        let at_once = self.command.ends_with("--atomic") || self.command == WRITES[0];
        assert!(!at_once || now == self.old || now == self.new, "mixed: {context}");
        match run.status {
            Some(0) => assert_eq!(now, self.new, "{context}"),
            Some(1) => assert_eq!((&now, &*db.columns()), (&self.old, columns), "{context}"),
            other => assert!(matches!(other, Some(3) | None), "{context}"),
        }
    }

    /// Runs the write again, cleans, and expects the outcome of one run.
    fn converge(&self, db: &Db) {
        // A plain append is the one write that is not safe to repeat.
        if self.command != WRITES[0] || partitions(db) == self.old {
            db.load(self.command);
        }
        db.load("clean --pin-database");
        let tables = db.tables();
        let tables: Vec<_> =
            tables.split(" | ").filter(|name| !name.starts_with("chload_kept_")).collect();
        assert_eq!((&partitions(db), tables), (&self.new, vec!["t"]), "{}", self.command);
    }

    /// Runs the write with `trouble` at request `at`.
    fn suffer(&self, server: &Server, at: usize, trouble: Trouble) -> Db {
        let db = table(server);
        let columns = db.columns();
        let (reached, arrival) = mpsc::channel();
        let (fatal, crashing) = (Arc::new(AtomicBool::new(false)), server.clone());
        let proxy = Proxy::start(server, move |number, _| {
            let (reached, crashing) = (reached.clone(), crashing.clone());
            match trouble {
                _ if fatal.load(Ordering::SeqCst) => Fault::CutBefore,
                _ if number != at => Fault::Pass,
                Trouble::CutBefore => Fault::CutBefore,
                Trouble::CutAfter => Fault::CutAfter,
                Trouble::Answer(status) => Fault::Answer(status),
                Trouble::Outage | Trouble::Kill => {
                    fatal.store(true, Ordering::SeqCst);
                    Fault::CutAfterDoing(Box::new(move || reached.send(()).unwrap_or_default()))
                }
                Trouble::Crash => Fault::CutAfterDoing(Box::new(move || {
                    crashing.kill();
                    crashing.revive();
                    reached.send(()).unwrap_or_default();
                })),
            }
        });
        let retries = if trouble == Trouble::Outage { 1 } else { 12 };
        let mut child =
            db.spawn(&format!("{} --url {} --retries {retries}", self.command, proxy.url));
        if trouble == Trouble::Kill && arrival.recv_timeout(Duration::from_secs(20)).is_ok() {
            child.kill().unwrap();
        }
        let run = Run::of(child);
        if trouble == Trouble::Crash {
            let _ = arrival.recv_timeout(Duration::from_secs(20));
        }
        let context = format!("{trouble:?} at {:?}", proxy.seen().get(at));
        self.judge(&db, &run, &columns, &context);
        if matches!(trouble, Trouble::CutBefore | Trouble::CutAfter | Trouble::Answer(_)) {
            assert_eq!(
                (run.status, db.tables()),
                (Some(0), "t".into()),
                "{} with {context}: {}",
                self.command,
                run.stderr
            );
        }
        db
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Trouble {
    CutBefore,
    CutAfter,
    Answer(u16),
    /// The request runs, and nothing gets through from then on.
    Outage,
    /// The request runs, and the client is killed.
    Kill,
    /// The request runs, and the server is killed and started again.
    Crash,
}

#[test]
fn one_cut_at_any_request_is_survived() {
    for command in WRITES {
        let course = Course::of(Server::shared(), command);
        for at in 0..course.requests.len() {
            course.suffer(Server::shared(), at, Trouble::CutBefore);
            course.suffer(Server::shared(), at, Trouble::CutAfter);
        }
    }
}

#[test]
fn an_outage_or_a_kill_at_any_request_is_told_truly_and_a_rerun_converges() {
    let mut left = Vec::new();
    let courses = WRITES.map(|command| Course::of(Server::shared(), command));
    for course in &courses {
        for (at, request) in course.requests.iter().enumerate() {
            left.push((course, course.suffer(Server::shared(), at, Trouble::Outage)));
            // A kill after a question leaves what a kill before it does.
            if !request.starts_with("SELECT") {
                left.push((course, course.suffer(Server::shared(), at, Trouble::Kill)));
            }
        }
    }
    // All at the end, so that the dead loads' leases expire together.
    left.iter().for_each(|(course, db)| course.converge(db));
}

#[test]
fn a_server_restart_at_any_change_is_survived() {
    let server = Server::start("", "");
    for command in WRITES {
        let course = Course::of(&server, command);
        let changes = ["INSERT", "ALTER", "EXCHANGE", "RENAME"];
        let changing = course
            .requests
            .iter()
            .enumerate()
            .filter(|(_, sql)| changes.iter().any(|word| sql.starts_with(word)));
        changing.for_each(|(at, _)| course.converge(&course.suffer(&server, at, Trouble::Crash)));
    }
}

/// Random faults at random requests. `CHLOAD_SOAK` sets how many, and `CHLOAD_TEST_SEED` which.
#[test]
fn soak() {
    let count: usize = std::env::var("CHLOAD_SOAK").map_or(8, |count| count.parse().unwrap());
    let server = Server::start("", "");
    let courses = WRITES.map(|command| Course::of(&server, command));
    let mut state = seed();
    let mut pick = |choices: usize| {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % choices
    };
    let answers = [429, 502, 503, 504].map(Trouble::Answer);
    let troubles = [
        &answers[..],
        &[Trouble::CutBefore, Trouble::CutAfter, Trouble::Outage, Trouble::Kill].repeat(3),
        &[Trouble::Crash],
    ]
    .concat();
    for round in (0..count).step_by(60) {
        let fault = |_| {
            let course = &courses[pick(courses.len())];
            (
                course,
                course.suffer(&server, pick(course.requests.len()), troubles[pick(troubles.len())]),
            )
        };
        let left: Vec<_> = (round..count.min(round + 60)).map(fault).collect();
        left.iter().for_each(|(course, db)| course.converge(db));
    }
    println!("{count} faults survived");
}

#[test]
fn a_swap_that_a_crash_tore_is_repaired() {
    let db = table(Server::shared());
    let (server, name) = (db.server.clone(), db.name.clone());
    let torn = AtomicBool::new(false);
    // What a crash leaves: the old parts, and some of the new ones beside them.
    let proxy = Proxy::start(&db.server, move |_, sql| {
        match sql.contains("REPLACE PARTITION") && !torn.swap(true, Ordering::SeqCst) {
            true => server
                .query(&name, &sql.split(", ").next().unwrap().replace("REPLACE", "ATTACH"))
                .map(|_| Fault::CutBefore)
                .unwrap(),
            false => Fault::Pass,
        }
    });
    db.load(&format!("replace t in.parquet --all --url {}", proxy.url));
    assert_eq!(db.rows(), "2 2024-01-21 1 | 3 2024-03-02 1");
}

#[test]
fn a_move_that_a_crash_tore_is_never_repeated() {
    let db = table(&Server::start("", ""));
    let server = db.server.clone();
    let name = db.name.clone();
    let proxy = Proxy::once(&db.server, "MOVE PARTITION", move || {
        server.query(&name, "INSERT INTO t VALUES (2, '2024-01-21', 1)").unwrap();
        server.kill();
        std::thread::sleep(Duration::from_secs(3));
        server.revive();
        Fault::CutBefore
    });
    db.run(&format!("{} --url {}", WRITES[1], proxy.url))
        .fails(3, &["restarted", "202401", "DROP TABLE"]);
    db.run(WRITES[1]).fails(3, &["202401"]);
    assert_eq!(db.sql("SELECT count() FROM t WHERE n = 1"), "1");
}

#[test]
fn a_gateway_error_in_a_large_append_doubles_nothing() {
    let db = Db::new();
    db.sql("CREATE TABLE t (n UInt64) ENGINE = MergeTree ORDER BY tuple()");
    db.input("SELECT number AS n FROM numbers(3000000)");
    for forever in [true, false] {
        let inserts = std::sync::atomic::AtomicUsize::new(0);
        let proxy = Proxy::start(&db.server, move |_, sql| {
            match inserts.fetch_add(usize::from(sql.contains("FORMAT Native")), Ordering::SeqCst) {
                2.. if forever => Fault::Answer(504),
                2 if sql.contains("FORMAT Native") => Fault::Answer(504),
                4 if sql.contains("FORMAT Native") => Fault::CutAfter,
                _ => Fault::Pass,
            }
        });
        let run =
            db.run(&format!("append t in.parquet --memory 64MiB --retries 2 --url {}", proxy.url));
        let expected = if forever { (Some(1), "0 0") } else { (Some(0), "3000000 3000000") };
        assert_eq!(
            (run.status, &*db.sql("SELECT count(), uniqExact(n) FROM t")),
            expected,
            "{}",
            run.stderr
        );
    }
}

#[test]
fn a_foreign_insert_is_not_taken_for_a_lost_append() {
    let db = table(Server::shared());
    let (server, name) = (db.server.clone(), db.name.clone());
    let proxy = Proxy::once(&db.server, "ATTACH", move || {
        server
            .query(&name, "INSERT INTO t VALUES (8, '2024-01-01', 8), (9, '2024-03-01', 8)")
            .map(|_| Fault::CutBefore)
            .unwrap()
    });
    db.load(&format!("{} --url {}", WRITES[0], proxy.url));
    assert_eq!(db.sql("SELECT n, count() FROM t GROUP BY n ORDER BY n"), "0 4 | 1 2 | 8 2");
}

#[test]
fn a_load_id_lands_once_and_stands_for_one_input() {
    let db = table(Server::shared());
    let racing: Vec<_> = (0..3).map(|_| db.spawn(&format!("{} --json", WRITES[1]))).collect();
    let reports: Vec<_> = racing.into_iter().map(|child| Run::of(child).json()).collect();
    let landed: Vec<_> = reports.iter().filter(|report| report["skipped"] == false).collect();
    assert_eq!(
        (landed.len(), listed(&landed[0]["partitions_appended"])),
        (1, "202401 202403".into())
    );
    let again = db
        .pipe("append t - --load-id a --json", &std::fs::read(db.path("in.parquet")).unwrap())
        .json();
    assert_eq!(
        (&again["skipped"], &again["rows_written"], db.sql("SELECT count() FROM t")),
        (&true.into(), &0.into(), "6".into())
    );
    db.refuses("append t wider.parquet --load-id a", &["already used for other input"]);

    // The id belongs to the table, and goes with it.
    db.sql("DROP TABLE t");
    assert_eq!(db.load(WRITES[1])["rows_written"], 2);
    assert_eq!(db.load(WRITES[1])["skipped"], true);
    db.sql("ALTER TABLE _chload_ledger MODIFY COMMENT '{\"chload\":2}'");
    db.refuses(WRITES[1], &["upgrade chload"]);
}
