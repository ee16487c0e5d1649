//! Each kind of write, and writers that meet, whichever replica they reach.

use std::io::Write as _;

use arrow_array::{Date32Array, Int32Array};

use super::{Setup, contents, create_table, input, resuming_fetches};
use crate::rig::{Cluster, Database, Fault, Picks, Proxy, Run, Server, eventually, ipc_bytes};

in_every_setup!(
    every_mode_reaches_both_replicas,
    racing_upserts_lose_nothing,
    a_missing_table_is_created_once,
);

fn every_mode_reaches_both_replicas(db: Setup) {
    create_table(&db);
    input(&db, "in.csv", "2,2024-01-21,1 4,2024-03-01,1");
    db.file("wider.csv", "id,d,n,s\n5,2024-03-02,2,x\n");
    let steps = [
        ("append t in.csv", "1:0 2:0 2:1 3:0 4:1"),
        // Equal parts are not taken for a repeat.
        ("append t in.csv", "1:0 2:0 2:1 2:1 3:0 4:1 4:1"),
        ("upsert t in.csv --key id", "1:0 2:1 3:0 4:1"),
        ("replace t in.csv --from 2024-01-15 --to 2024-03 --dry-run", "1:0 2:1 3:0 4:1"),
        ("replace t in.csv --from 2024-01-15 --to 2024-03", "1:0 2:1 4:1"),
        ("append t wider.csv --schema-evolution add", "1:0 2:1 4:1 5:2"),
        ("delete t --from 2024-01-15 --to 2024-03-01", "1:0 5:2"),
        ("delete t --value 2024-03", "1:0"),
        ("replace t wider.csv --all", "5:2"),
        ("delete t --all", ""),
    ];
    for (client, (command, rows)) in steps.into_iter().enumerate() {
        let report = db.load(&db.by(client, command));
        assert_eq!(report["warnings"], serde_json::json!([]), "{command}");
        assert_eq!(contents(&db), rows, "{command}");
    }
    assert_eq!(db.leftovers(), "");
}

fn racing_upserts_lose_nothing(db: Setup) {
    create_table(&db);
    let mut writers = Vec::new();
    for writer in 0..4 {
        input(&db, &format!("{writer}.csv"), &format!("1{writer},2024-01-05,{writer}"));
        writers.push(db.spawn(&db.by(writer, &format!("upsert t {writer}.csv --key id"))));
    }
    for writer in writers {
        Run::of(writer).ok();
    }
    assert_eq!(contents(&db), "1:0 2:0 3:0 10:0 11:1 12:2 13:3");
    assert_eq!(db.leftovers(), "");
}

fn a_missing_table_is_created_once(db: Setup) {
    input(&db, "in.csv", "1,2024-01-01,1");
    let first = db.load("append t in.csv --partition-by month(d)");
    for _ in 0..3 {
        assert_eq!(db.load("append t in.csv")["created"], false);
    }
    if db.is_replicated() {
        assert_eq!(first["warnings"], serde_json::json!([]));
        assert_eq!(contents(&db), "1:1 1:1 1:1 1:1");
    } else {
        assert!(first["warnings"].to_string().contains("only one"), "{first}");
        let counts = db.servers().filter_map(|at| at.query(&db.name, "SELECT count() FROM t").ok());
        assert_eq!(counts.collect::<Vec<_>>(), ["4\n"]);
    }
    assert_eq!(db.leftovers(), "");
}

#[test]
fn a_row_that_the_other_replica_took_during_an_upsert_stays() {
    for database in [Database::Ordinary, Database::Replicated] {
        let db = Setup::new(Cluster::shared(), database, None);
        create_table(&db);
        input(&db, "in.csv", "2,2024-01-21,1");
        let replicas = Cluster::shared().servers.clone();
        let name = db.name.clone();
        // The row comes while the old rows are carried, and this replica fetches it only if asked to.
        let lagging = resuming_fetches(&db.server, &name, "t");
        let proxy = Proxy::once(&Server::at(&lagging.url), ") SELECT `id`", move || {
            replicas[0].query(&name, "SYSTEM STOP FETCHES t").unwrap();
            replicas[1].query(&name, "INSERT INTO t VALUES (9, '2024-01-09', 9)").unwrap();
            Fault::Pass
        });
        db.run(&format!("upsert t in.csv --key id --url {}", proxy.url))
            .fails(1, &["another client wrote to the partitions 202401"]);
        assert_eq!(contents(&db), "1:0 2:0 3:0 9:9");
        db.load("upsert t in.csv --key id");
        assert_eq!(contents(&db), "1:0 2:1 3:0 9:9");
    }
}

#[test]
fn a_replica_that_does_not_catch_up_is_not_written_to() {
    let mut db = Cluster::shared().db(Database::Ordinary);
    create_table(&db);
    db.sql("SYSTEM STOP FETCHES t");
    db.sql_on(&db.peers[0], "INSERT INTO t VALUES (9, '2024-01-09', 9)");
    input(&db, "in.csv", "2,2024-01-21,1");
    db.shorten_lease(6);
    db.run("upsert t in.csv --key id --timeout 6s").fails(1, &["this replica lacks parts"]);
    db.sql("SYSTEM START FETCHES t");
    assert_eq!(contents(&db), "1:0 2:0 3:0 9:9");
}

#[test]
fn clean_behind_a_balancer_spares_a_live_load_and_removes_a_dead_one() {
    for database in [Database::Ordinary, Database::Replicated] {
        let mut db = Setup::new(Cluster::shared(), database, Some(Picks::PerRequest));
        db.db.shorten_lease(6);
        create_table(&db);
        let stream = ipc_bytes(&[batch!(
            "id" => Int32Array::from(vec![7]),
            "d" => Date32Array::from(vec![19723]),
            "n" => Int32Array::from(vec![7]),
        )]);
        let (rows, end) = stream.split_at(stream.len() - 8);
        let [mut live, mut dead] = [(); 2].map(|()| db.spawn("append t -"));
        for load in [&mut live, &mut dead] {
            load.stdin.as_mut().unwrap().write_all(rows).unwrap();
        }
        let copies = if db.is_replicated() { 2 } else { 1 };
        eventually(|| db.leftovers().matches("_pulse").count() == 2 * copies);
        dead.kill().unwrap();
        dead.wait().unwrap();

        assert_eq!(db.load("clean --pin-database")["spared"], 1);
        live.stdin.take().unwrap().write_all(end).unwrap();
        Run::of(live).ok();
        assert_eq!(contents(&db), "1:0 2:0 3:0 7:7");
        assert_eq!(db.leftovers(), "");
    }
}

#[test]
fn a_job_creates_a_replicated_table_that_it_replaces() {
    let db = Cluster::shared().db(Database::Ordinary);
    create_table(&db);
    input(&db, "in.csv", "4,2024-03-01,1");
    let job = "[[table]]\nname = 't'\ninput = 'in.csv'\n\
        [[table]]\nname = 'u'\ninput = 'in.csv'\nmode = 'replace'\nall = true\n\
        engine = \"ReplicatedMergeTree('/tables/{database}/u', '{replica}')\"";
    db.file("job.toml", job);
    db.load("run job.toml");
    assert_eq!(contents(&db), "1:0 2:0 3:0 4:1");
    assert_eq!(db.sql("SELECT id FROM u"), "4");
}
