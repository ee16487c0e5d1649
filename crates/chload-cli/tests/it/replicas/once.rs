//! Load ids and file marks count on every replica.

use std::sync::mpsc;
use std::time::Duration;

use super::{Setup, contents, create_table, input};
use crate::rig::{Cluster, Database, Db, Fault, Proxy, Run};

const APPEND: &str = "append t in.csv --load-id a";
const LANDED: &str = "1:0 2:0 3:0 4:1 5:1";

fn prepare(db: &Db) {
    create_table(db);
    input(db, "in.csv", "4,2024-01-04,1 5,2024-03-01,1");
}

in_every_setup!(a_load_id_lands_once);

fn a_load_id_lands_once(db: Setup) {
    prepare(&db);
    let racing = [0, 1].map(|client| db.spawn(&db.by(client, &format!("{APPEND} --json"))));
    let skipped = racing.map(|load| Run::of(load).json()["skipped"] == true);
    assert_ne!(skipped[0], skipped[1]);
    for client in 0..2 {
        assert_eq!(db.load(&db.by(client, APPEND))["skipped"], true);
    }
    input(&db, "other.csv", "6,2024-01-04,1");
    db.run(&db.by(1, "append t other.csv --load-id a")).fails(1, &["already used"]);
    assert_eq!(contents(&db), LANDED);
    assert_eq!(db.leftovers(), "");
}

#[test]
fn a_file_that_landed_on_one_replica_is_not_new_on_the_other() {
    let db = Setup::new(Cluster::shared(), Database::Ordinary, None);
    prepare(&db);
    db.file("job.toml", "[[table]]\nname = 't'\ninput = '*.csv'\nnew_files_only = true");
    db.load(&db.by(0, "run job.toml"));
    input(&db, "later.csv", "6,2024-01-04,2");
    db.load(&db.by(1, "run job.toml"));
    assert_eq!(contents(&db), format!("{LANDED} 6:2"));
}

#[test]
fn a_ledger_that_lags_is_waited_for() {
    for database in [Database::Ordinary, Database::Replicated] {
        let db = Setup::new(Cluster::shared(), database, None);
        prepare(&db);
        input(&db, "empty.csv", "");
        db.load("append t empty.csv --load-id earlier");
        let second = &db.peers[0];
        let ledger = db.sql_on(second, "SHOW TABLES LIKE '_chload_ledger%' LIMIT 1");
        db.sql_on(second, &format!("SYSTEM STOP FETCHES {ledger}"));
        db.load(APPEND);

        let rerun = db.spawn(&db.by(1, &format!("{APPEND} --json")));
        std::thread::sleep(Duration::from_secs(1));
        db.sql_on(second, &format!("SYSTEM START FETCHES {ledger}"));
        assert_eq!(Run::of(rerun).json()["skipped"], true);
        assert_eq!(contents(&db), LANDED);
    }
}

/// Kills an append on the first replica when it sends a statement that holds `text`.
fn kill_at(db: &Db, text: &'static str, lets_it_run: bool) {
    let (reached, arrival) = mpsc::channel();
    let (killed, death) = mpsc::channel::<()>();
    let proxy = Proxy::once(&db.server, text, move || {
        reached.send(()).unwrap();
        let _ = death.recv();
        if lets_it_run {
            Fault::CutAfterDoing(Box::new(|| drop(reached)))
        } else {
            Fault::CutBefore
        }
    });
    let mut load = db.spawn(&format!("{APPEND} --url {}", proxy.url));
    arrival.recv().unwrap();
    load.kill().unwrap();
    load.wait().unwrap();
    drop(killed);
    let _ = arrival.recv();
}

#[test]
fn an_append_that_died_on_one_replica_is_finished_once_by_a_rerun_on_the_other() {
    let cases = [false, true].map(|has_attached| {
        [Database::Ordinary, Database::Replicated].map(|database| (database, has_attached))
    });
    std::thread::scope(|scope| {
        for (database, has_attached) in cases.concat() {
            scope.spawn(move || {
                let mut db = Setup::new(Cluster::shared(), database, None);
                prepare(&db);
                kill_at(&db, "ATTACH PARTITION", has_attached);
                db.db.shorten_lease(6);
                db.load(&db.by(1, APPEND));
                assert_eq!(contents(&db), LANDED);
                assert_eq!(db.load(&db.by(0, APPEND))["skipped"], true);
                db.load("clean --pin-database");
                assert_eq!(contents(&db), LANDED);
                assert_eq!(db.leftovers(), "");
            });
        }
    });
}

#[test]
fn a_rerun_never_finishes_an_append_from_staged_parts_that_it_lacks() {
    let mut db = Setup::new(Cluster::shared(), Database::Replicated, None);
    prepare(&db);
    let second = db.peers[0].clone();
    let name = db.name.clone();
    let (reached, arrival) = mpsc::channel();
    let proxy = Proxy::start(&db.server, move |_, statement| {
        if statement.contains("FORMAT Native") {
            let staging = second.query(&name, "SHOW TABLES LIKE '%_stage'").unwrap();
            second.query(&name, &format!("SYSTEM STOP FETCHES {staging}")).unwrap();
        } else if statement.contains("ATTACH PARTITION") {
            let _ = reached.send(());
            return Fault::CutBefore;
        }
        Fault::Pass
    });
    let mut load = db.spawn(&format!("{APPEND} --url {}", proxy.url));
    arrival.recv().unwrap();
    load.kill().unwrap();
    load.wait().unwrap();

    db.db.shorten_lease(6);
    db.load(&db.by(1, &format!("{APPEND} --timeout 8s")));
    assert_eq!(contents(&db), LANDED);
    assert_eq!(db.load(&db.by(0, APPEND))["skipped"], true);
    assert_eq!(contents(&db), LANDED);
}

#[test]
fn load_ids_in_a_format_1_ledger_count_on_both_replicas() {
    // The release kept them on the replica that it reached. Any write or `clean` there shares them.
    for sharing in ["clean --pin-database", "append t first.csv --load-id first"] {
        let db = Setup::new(Cluster::shared(), Database::Ordinary, None);
        db.replicate("t", "part Int64, n Nullable(Int64)", "PARTITION BY part ORDER BY part");
        let (_, rows_and_ledger) =
            include_str!("../released/format_1.sql").split_once(";\n").unwrap();
        db.sql(rows_and_ledger);
        db.file("first.csv", "part,n\n1,10\n2,20\n");
        db.load(&db.by(0, sharing));
        for client in [1, 0] {
            let report = db.load(&db.by(client, "append t first.csv --load-id first"));
            assert_eq!(report["skipped"], true, "after {sharing}");
        }
        assert_eq!(db.agreed("SELECT count() FROM t"), "4");
    }
}
