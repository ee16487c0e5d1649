//! Replicas that are down, clients that are paused, and replies of Keeper that are lost.

use std::sync::mpsc;

use super::{Setup, contents, create_table, input};
use crate::rig::{Cluster, Database, Fault, Picks, Proxy, Run, await_signal, signal};

#[test]
fn every_write_completes_while_a_replica_is_down() {
    let cluster = Cluster::start(1);
    let setups = [Database::Ordinary, Database::Replicated]
        .map(|database| Setup::new(&cluster, database, Some(Picks::PerConnection)));
    for db in &setups {
        create_table(db);
        input(db, "in.csv", "2,2024-01-21,1 4,2024-03-01,1");
        db.file("wider.csv", "id,d,n,s\n5,2024-03-02,2,x\n");
    }
    cluster.servers[1].stop();
    for db in &setups {
        let atomic = if db.is_replicated() { "--atomic" } else { "" };
        for command in [
            "append t in.csv",
            "append t in.csv --load-id a",
            "upsert t in.csv --key id",
            &format!("replace t in.csv --from 2024-01-15 --to 2024-03 {atomic}"),
            "append t wider.csv --schema-evolution add",
            "delete t --value 2024-03-01",
            "append u in.csv",
            "clean --pin-database",
        ] {
            // A statement that waited for the replica would run into this timeout.
            db.load(&format!("{command} --timeout 10s --retries 0"));
        }
    }
    cluster.servers[1].revive();
    for db in &setups {
        assert_eq!(contents(db), "1:0 2:1 5:2");
        let rerun = "append t in.csv --load-id a --schema-evolution tolerate";
        let report = db.load(&format!("{rerun} --url {}", cluster.servers[1].url));
        assert_eq!(report["skipped"], true);
        assert_eq!(db.leftovers(), "");
    }
    let replicated = &setups[1];
    replicated.catch_up(&cluster.servers[1], "u");
    assert_eq!(replicated.sql_on(&cluster.servers[1], "SELECT count() FROM u"), "2");
}

#[test]
fn a_lost_reply_of_keeper_doubles_and_loses_nothing() {
    let cluster = Cluster::start(1);
    for (command, rows) in [
        ("append t in.csv", "1:0 2:0 2:1 3:0 4:1"),
        ("append t in.csv --load-id a", "1:0 2:0 2:1 3:0 4:1"),
        ("upsert t in.csv --key id", "1:0 2:1 3:0 4:1"),
    ] {
        let db = cluster.db(Database::Ordinary);
        create_table(&db);
        input(&db, "in.csv", "2,2024-01-21,1 4,2024-03-01,1");
        cluster.keepers[0].lose_reply_to("REPLACE_RANGE");
        db.load(&format!("{command} --retries 12"));
        assert!(cluster.keepers[0].has_lost_reply());
        assert_eq!(contents(&db), rows, "{command}");
    }
}

#[test]
fn a_paused_holder_cannot_publish_after_a_load_on_the_other_replica_took_over() {
    let mut db = Setup::new(Cluster::shared(), Database::Ordinary, None);
    db.db.shorten_lease(6);
    create_table(&db);
    input(&db, "late.csv", "2,2024-01-21,1");
    input(&db, "next.csv", "7,2024-01-07,7");
    let (arrived, arrival) = mpsc::channel();
    let (release, released) = mpsc::channel();
    let proxy = Proxy::once(&db.server, "REPLACE PARTITION", move || {
        arrived.send(()).unwrap();
        released.recv().map(|()| Fault::Pass).unwrap()
    });
    let paused = db.spawn(&format!("upsert t late.csv --key id --url {}", proxy.url));
    await_signal(&arrival);
    signal(&paused, "STOP");

    db.load(&db.by(1, "upsert t next.csv --key id"));
    release.send(()).unwrap();
    signal(&paused, "CONT");
    Run::of(paused).fails(1, &["could not renew its lease"]);
    assert_eq!(contents(&db), "1:0 2:0 3:0 7:7");
}

#[test]
fn a_replica_that_died_with_the_only_copy_of_a_claim_holds_nobody_up() {
    let cluster = Cluster::start(1);
    let mut db = Setup::new(&cluster, Database::Ordinary, None);
    db.db.shorten_lease(6);
    create_table(&db);
    input(&db, "in.csv", "2,2024-01-21,1");
    for client in 0..2 {
        db.load(&db.by(client, "upsert t in.csv --key id"));
    }
    let claims = db.sql("SHOW TABLES LIKE '%_claims'");
    db.sql(&format!("SYSTEM STOP FETCHES {claims}"));
    db.sql_on(&db.peers[0], &format!("INSERT INTO {claims} VALUES ('dead', 'r2', 0, true)"));
    cluster.servers[1].kill();
    db.sql(&format!("SYSTEM START FETCHES {claims}"));

    input(&db, "in.csv", "2,2024-01-21,2");
    db.load("upsert t in.csv --key id");
    assert_eq!(db.sql("SELECT n FROM t ORDER BY id"), "0 | 2 | 0");
}
