//! Deletes beside other writers. A partition that held only rows in the scope may gain others.

use std::sync::mpsc;

use crate::rig::{Db, Engine, Fault, Proxy, Run, Server, eventually, listed, signal};

const DELETE: &str = "delete t --from 2024-01-15 --to 2024-02-01";

/// January has a row on each side of the scope's start, and February only one inside it.
fn table(db: Db) -> Db {
    db.sql(
        "CREATE TABLE t (d Date32) ENGINE = MergeTree PARTITION BY toYYYYMM(d) ORDER BY d;
        INSERT INTO t VALUES ('2024-01-01'), ('2024-01-20'), ('2024-02-01')",
    );
    db
}

#[test]
fn a_row_that_arrives_outside_the_scope_while_the_delete_runs_survives() {
    let db = table(Db::new());
    let proxy = Proxy::intruding(&db, "DELETE FROM", "INSERT INTO t VALUES ('2024-02-20')");
    let report = db.load(&format!("{DELETE} {}", proxy.flags()));
    assert_eq!(db.rows(), "2024-01-01 | 2024-02-20");
    assert_eq!(report["rows_deleted"], 2);
    assert_eq!(listed(&report["partitions_cleared"]), "");
}

#[test]
fn a_partition_that_gains_a_row_before_it_is_cleared_loses_only_those_in_the_scope() {
    let db = table(Db::new());
    let proxy = Proxy::intruding(&db, "_stage` AS", "INSERT INTO t VALUES ('2024-02-20')");
    db.load(&format!("delete t --value 2024-02-01 {}", proxy.flags()));
    assert_eq!(db.rows(), "2024-01-01 | 2024-01-20 | 2024-02-20");
}

#[test]
fn a_delete_that_was_paused_past_its_lease_clears_no_partition() {
    for statement in ["DELETE FROM", "PARTITION ID"] {
        let mut db = table(Db::new());
        db.shorten_lease(2);
        let (arrived, arrival) = mpsc::channel();
        let (release, released) = mpsc::channel();
        let proxy = Proxy::once(&db.server, statement, move || {
            arrived.send(()).unwrap();
            released.recv().unwrap();
            Fault::Pass
        });
        let paused = db.spawn(&format!("{DELETE} {}", proxy.flags()));
        arrival.recv().unwrap();
        signal(&paused, "STOP");

        db.input("SELECT toDate32('2024-02-20') AS d");
        db.load("append t in.parquet");
        release.send(()).unwrap();
        signal(&paused, "CONT");
        Run::of(paused).fails(3, &["silent for too long", "run the same command again"]);
        assert_eq!(db.rows(), "2024-01-01 | 2024-02-20", "{statement}");
        assert_eq!(db.tables(), "t");
    }
}

#[test]
fn a_user_who_may_not_insert_can_delete_and_one_who_may_not_delete_changes_nothing() {
    let user = |name, privileges| {
        let grants = format!(
            "<grants><query>GRANT SELECT, CREATE TABLE, DROP TABLE{privileges} ON shop.*</query>\
            <query>GRANT TABLE ENGINE ON MergeTree</query></grants>"
        );
        Server::user_xml(name, &grants)
    };
    let mut deleting = "ALTER DELETE".to_owned();
    if Engine::chosen() <= Engine::V25_8 {
        deleting += ", ALTER UPDATE";
    }
    let users = user("janitor", format!(", {deleting}")) + &user("visitor", String::new());
    let db = table(Db::named(&Server::start("", &users), "shop"));
    let missing = match Engine::chosen() {
        Engine::V24_8 => "ALTER DELETE",
        Engine::V25_8 => "GRANT ALTER DELETE, ALTER UPDATE(_row_exists) ON `shop`.`t`",
        _ => "GRANT ALTER DELETE ON",
    };
    db.refuses(&format!("{DELETE} --user visitor"), &[missing]);
    let report = db.load(&format!("{DELETE} --user janitor"));
    assert_eq!(listed(&report["partitions_cleared"]), "202402");
    assert_eq!((db.rows(), db.tables()), ("2024-01-01".into(), "t".into()));
}

#[test]
fn a_table_on_a_disk_of_its_own_can_be_deleted_from() {
    let disks = tempfile::tempdir().unwrap();
    let path = disks.path().display();
    let config =
        format!("<custom_local_disks_base_directory>{path}/</custom_local_disks_base_directory>");
    let db = Db::on(&Server::start(&config, ""));
    db.sql(&format!(
        "CREATE TABLE t (d Date32) ENGINE = MergeTree PARTITION BY toYYYYMM(d) ORDER BY d \
        SETTINGS disk = disk(type = local, path = '{path}/own/');
        INSERT INTO t VALUES ('2024-01-01'), ('2024-01-20'), ('2024-02-01')"
    ));
    let run = db.run(&format!("{DELETE} -v"));
    assert_eq!(run.status, Some(0), "{}", run.stderr);
    assert!(run.stderr.contains("DROP PARTITION ID '202402'"), "{}", run.stderr);
    assert_eq!((db.rows(), db.tables()), ("2024-01-01".into(), "t".into()));
}

#[test]
fn rows_that_were_cleared_can_be_inserted_again_where_inserts_are_deduplicated() {
    const WINDOW: &str = "non_replicated_deduplication_window";
    let by_default =
        Server::start(&format!("<merge_tree><{WINDOW}>100</{WINDOW}></merge_tree>"), "");
    for (db, settings) in
        [(Db::new(), format!("SETTINGS {WINDOW} = 100")), (Db::on(&by_default), String::new())]
    {
        db.sql(&format!(
            "CREATE TABLE t (d Date32) ENGINE = MergeTree PARTITION BY toYYYYMM(d) ORDER BY d {settings}"
        ));
        let insert = "INSERT INTO t VALUES ('2024-02-01')";
        db.sql(insert);
        db.load(DELETE);
        assert_eq!(db.rows(), "");
        db.sql(insert);
        assert_eq!(db.rows(), "2024-02-01", "{settings}");
    }
}

#[test]
fn a_row_that_arrives_before_a_lost_swap_is_sent_again_survives() {
    let replace = "replace t in.parquet --from 2024-02-01 --to 2024-02-01";
    for (command, rows) in [
        (DELETE, "2024-01-01 | 2024-02-20"),
        (replace, "2024-01-01 | 2024-01-20 | 2024-02-01 | 2024-02-20"),
    ] {
        let db = table(Db::new());
        db.input("SELECT toDate32('2024-02-01') AS d");
        // A server that has only just started may seem to have restarted during the swap.
        eventually(|| db.sql("SELECT uptime() >= 2") == "1");
        let server = db.server.clone();
        let database = db.name.clone();
        let proxy = Proxy::once(&db.server, "REPLACE PARTITION", move || {
            server.query(&database, "INSERT INTO t VALUES ('2024-02-20')").unwrap();
            Fault::CutBefore
        });
        let run = db.run(&format!("{command} {}", proxy.flags()));
        run.fails(3, &["the partitions 202402 changed", "again"]);
        db.load(command);
        assert_eq!(db.rows(), rows);
    }
}
