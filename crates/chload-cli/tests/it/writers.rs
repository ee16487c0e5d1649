//! Other writers: chload's own, which take turns, and foreign ones, whose rows must not be lost.

use std::io::Write as _;
use std::process::Child;
use std::sync::mpsc;

use arrow_array::{Date32Array, Int32Array};

use crate::rig::{Db, Fault, Proxy, Run, Server, eventually, ipc_bytes, listed, signal};

fn table(db: Db) -> Db {
    db.sql(
        "CREATE TABLE t (d Date32, n Int32) ENGINE = MergeTree PARTITION BY toYYYYMM(d) ORDER BY d;
        INSERT INTO t VALUES ('2024-01-01', 1), ('2024-01-02', 2), ('2024-02-01', 3)",
    );
    db.input("SELECT toDate32('2024-01-02') AS d, toInt32(20) AS n");
    db
}

/// A replace of one day that has staged nothing yet, and ends when `finish` gives it the end marker.
fn held_open(db: &Db, day: i32, scope: &str) -> Child {
    let before = db.tables().matches("_stage").count();
    let mut child = db.spawn(&format!("replace t - --value {scope}"));
    let stream = ipc_bytes(&[
        batch!("d" => Date32Array::from(vec![day]), "n" => Int32Array::from(vec![99])),
    ]);
    child.stdin.as_mut().unwrap().write_all(&stream[..stream.len() - 8]).unwrap();
    eventually(|| db.tables().matches("_stage").count() > before);
    child
}

fn finish(mut child: Child) -> Run {
    child.stdin.take().unwrap().write_all(&[255, 255, 255, 255, 0, 0, 0, 0]).unwrap();
    Run::of(child)
}

#[test]
fn racing_upserts_lose_nothing() {
    let db = Db::new();
    for writer in 0..6 {
        let rows =
            format!("SELECT number + {writer} * 10 AS id, {writer} AS w{writer} FROM numbers(10)");
        db.input_as(&format!("{writer}.parquet"), &rows);
    }
    let upsert =
        |writer| db.spawn(&format!("upsert t {writer}.parquet --key id --schema-evolution add"));
    let children: Vec<_> = (0..6).map(upsert).collect();
    children.into_iter().for_each(|child| drop(Run::of(child).ok()));
    assert_eq!(db.sql("SELECT count(), uniqExact(id), sum(w5), count(w0) FROM t"), "60 60 50 10");
    assert_eq!(db.tables(), "t");
}

#[test]
fn overlapping_windows_never_end_mixed() {
    let db = Db::new();
    for writer in 0..4 {
        db.input_as(
            &format!("{writer}.parquet"),
            &format!("SELECT toDate32('2024-01-01') + number AS d, {writer} AS n FROM numbers(40)"),
        );
    }
    db.load("append t 0.parquet --partition-by day(d)");
    let children: Vec<_> = (0..4)
        .map(|writer| db.spawn(&format!("replace t {writer}.parquet --value 2024")))
        .collect();
    children.into_iter().for_each(|child| drop(Run::of(child).ok()));
    assert_eq!(db.sql("SELECT count(), uniqExact(n) FROM t"), "40 1");
}

#[test]
fn clean_removes_a_killed_load_and_spares_live_ones() {
    let mut db = table(Db::new());
    db.shorten_lease(6);
    db.sql("CREATE TABLE _chload_0123456789abcdef_stage (theirs Int8) ENGINE = Memory");
    let live = [held_open(&db, 19723, "2024-01-01"), held_open(&db, 19724, "2024-01-02")];
    let mut killed = held_open(&db, 19754, "2024-02-01");
    killed.kill().unwrap();
    killed.wait().unwrap();
    assert_eq!(db.load("clean --pin-database --older-than 1h")["spared"], 3);
    let cleaned = db.load("clean --pin-database");
    assert_eq!(
        (listed(&cleaned["removed"]).matches("_stage").count(), &cleaned["spared"]),
        (1, &2.into())
    );
    live.into_iter().for_each(|child| drop(finish(child).ok()));
    assert_eq!(db.rows(), "2024-01-01 99 | 2024-01-02 99 | 2024-02-01 3");
    assert_eq!(db.tables(), "_chload_0123456789abcdef_stage | t");
}

#[test]
fn a_paused_holder_is_taken_over_and_can_no_longer_publish() {
    let mut db = table(Db::new());
    db.shorten_lease(2);
    let ((arrived, arrival), (release, released)) = (mpsc::channel(), mpsc::channel());
    let proxy = Proxy::once(&db.server, "REPLACE PARTITION", move || {
        arrived.send(()).unwrap();
        released.recv().map(|()| Fault::Pass).unwrap()
    });
    let paused = db.spawn(&format!("replace t in.parquet --all --url {}", proxy.url));
    arrival.recv().unwrap();
    signal(&paused, "STOP");

    db.input_as("other.parquet", "SELECT toDate32('2024-01-02') AS d, toInt32(30) AS n");
    db.load("replace t other.parquet --value 2024-01-02");
    // Its statement was on its way, so it cannot know whose parts it now sees.
    release.send(()).unwrap();
    signal(&paused, "CONT");
    Run::of(paused).fails(3, &["silent for too long"]);
    assert_eq!(
        (db.rows(), db.tables()),
        ("2024-01-01 1 | 2024-01-02 30 | 2024-02-01 3".into(), "t".into())
    );
}

#[test]
fn a_foreign_insert_while_rows_are_carried_is_not_lost() {
    for (text, flags) in [(") SELECT ", ""), ("_clone` REPLACE", "--atomic")] {
        let db = table(Db::new());
        let proxy = Proxy::intruding(&db, text, "INSERT INTO t VALUES ('2024-01-09', 9)");
        db.run(&format!("replace t in.parquet --value 2024-01-02 {flags} --url {}", proxy.url))
            .fails(1, &["another", "again"]);
        assert_eq!(
            (db.rows(), db.tables()),
            ("2024-01-01 1 | 2024-01-02 2 | 2024-01-09 9 | 2024-02-01 3".into(), "t".into())
        );
    }
}

#[test]
fn a_foreign_insert_just_before_an_exchange_keeps_the_old_table() {
    let db = table(Db::new());
    let proxy = Proxy::intruding(&db, "EXCHANGE", "INSERT INTO t VALUES ('2024-05-05', 9)");
    db.run(&format!("replace t in.parquet --value 2024-01-02 --atomic --url {}", proxy.url))
        .fails(3, &["202405", "is kept as"]);
    db.load("clean --pin-database");
    let tables = db.tables();
    assert_eq!(
        db.sql(&format!(
            "SELECT n FROM {} WHERE d = '2024-05-05'",
            tables.split(' ').next().unwrap()
        )),
        "9"
    );
    assert_eq!(db.rows(), "2024-01-01 1 | 2024-01-02 20 | 2024-02-01 3");
}

#[test]
fn an_insert_in_flight_during_an_exchange_is_not_lost_unseen() {
    let db = table(Db::new());
    let (server, name) = (db.server.clone(), db.name.clone());
    let (sender, insert) = mpsc::channel();
    let proxy = Proxy::once(&db.server, "EXCHANGE", move || {
        let running = format!(
            "SELECT count() FROM system.processes WHERE current_database = '{name}' AND query LIKE 'INSERT%sleep%'"
        );
        let writer = server.clone();
        std::thread::spawn(move || {
            sender.send(writer.query(
                &name,
                "INSERT INTO t SELECT toDate32('2024-05-05'), 9 + sleep(2) FROM numbers(1)",
            ))
        });
        eventually(|| server.query("default", &running).unwrap() == "1\n");
        std::thread::sleep(std::time::Duration::from_millis(200));
        Fault::Pass
    });
    let run =
        db.run(&format!("replace t in.parquet --value 2024-01-02 --atomic --url {}", proxy.url));
    let acknowledged = insert.recv().unwrap().is_ok();
    assert_eq!(
        db.sql("SELECT count() FROM merge('^(t|chload_kept.*)$') WHERE n = 9") == "1",
        acknowledged,
        "{run:?}"
    );
}

#[test]
fn an_unfinished_mutation_stops_rows_from_being_copied() {
    let mut db = table(Db::new());
    db.shorten_lease(1);
    db.sql("SYSTEM STOP MERGES t;\nALTER TABLE t DELETE WHERE n IN (1, 3) SETTINGS mutations_sync = 0, alter_sync = 0");
    db.refuses("replace t in.parquet --value 2024-01-02", &["unfinished mutation"]);
    db.refuses("replace t in.parquet --value 2024-01 --atomic", &["unfinished mutation"]);
}

#[test]
fn rows_that_a_policy_hides_are_not_replaced_away() {
    let filter = "<databases><hidden><t><filter>n != 1</filter></t></hidden></databases>";
    let db = table(Db::on(&Server::start("", &Server::user_xml("filtered", filter))));
    db.sql("CREATE DATABASE hidden;\nRENAME TABLE t TO hidden.t");
    for command in [
        "replace hidden.t in.parquet --value 2024-01-02",
        "upsert hidden.t in.parquet --key d --atomic",
        "delete hidden.t --value 2024-01-02",
    ] {
        db.run(&format!("{command} --user filtered")).fails(1, &["row policy hides 1"]);
    }
    assert_eq!(db.sql("SELECT count() FROM hidden.t"), "3");
}

#[test]
fn a_database_that_cannot_exchange_refuses_atomic() {
    let db = Db::new();
    db.sql(&format!("DROP DATABASE {}", db.name));
    db.server.query("default", &format!("CREATE DATABASE {} ENGINE = Memory", db.name)).unwrap();
    table(db)
        .refuses("replace t in.parquet --all --atomic", &["--atomic needs to exchange tables"]);
}

#[test]
fn a_foreign_update_while_rows_are_copied_is_not_undone() {
    let db = table(Db::new());
    let proxy = Proxy::intruding(
        &db,
        "concat(toString(uuid)",
        "ALTER TABLE t UPDATE n = 7 WHERE n = 3 SETTINGS mutations_sync = 1",
    );
    db.run(&format!("replace t in.parquet --value 2024-01 --atomic --url {}", proxy.url))
        .fails(1, &["mutated"]);
    assert_eq!(db.rows(), "2024-01-01 1 | 2024-01-02 2 | 2024-02-01 7");
}
