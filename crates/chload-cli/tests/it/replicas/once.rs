//! Load ids and file marks count on every replica.

use std::sync::mpsc;

use super::{Setup, contents, create_table, input, resuming_fetches};
use crate::rig::{Cluster, Database, Db, Fault, Proxy, Run, When, await_signal};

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

        let proxy = resuming_fetches(second, &db.name, &ledger);
        assert_eq!(db.load(&format!("{APPEND} --url {}", proxy.url))["skipped"], true);
        assert_eq!(contents(&db), LANDED);
    }
}

#[test]
fn an_append_that_died_on_one_replica_is_finished_once_by_a_rerun_on_the_other() {
    let cases = [When::Before, When::After]
        .map(|when| [Database::Ordinary, Database::Replicated].map(|database| (database, when)));
    std::thread::scope(|scope| {
        for (database, when) in cases.concat() {
            scope.spawn(move || {
                let mut db = Setup::new(Cluster::shared(), database, None);
                prepare(&db);
                db.kill_at(APPEND, "ATTACH PARTITION", when);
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
    await_signal(&arrival);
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

#[test]
fn a_replica_that_was_created_later_does_not_void_the_format_1_ids_of_another() {
    let db = Setup::new(Cluster::shared(), Database::Ordinary, None);
    db.replicate("t", "part Int64, n Nullable(Int64)", "PARTITION BY part ORDER BY part");
    let statements: Vec<_> = include_str!("../released/format_1.sql").split(";\n").collect();
    db.sql(&statements[1..].join(";\n"));
    db.sql_on(&db.peers[0], statements[2]);
    db.sql_on(&db.peers[0], "INSERT INTO _chload_ledger (target, kind) VALUES ('t', 'created')");
    db.file("first.csv", "part,n\n1,10\n2,20\n");
    for client in 0..2 {
        db.load(&db.by(client, "clean --pin-database"));
    }
    for client in 0..2 {
        assert_eq!(db.load(&db.by(client, "append t first.csv --load-id first"))["skipped"], true);
    }
}

/// Two replicas in an ordinary database, of which the first has had [`APPEND`] die.
fn after_death(when: When, prepare: impl FnOnce(&Db)) -> Setup {
    let mut db = Setup::new(Cluster::shared(), Database::Ordinary, None);
    prepare(&db);
    db.kill_at(APPEND, "ATTACH PARTITION", when);
    db.db.shorten_lease(6);
    db
}

#[test]
fn another_write_waits_for_an_append_that_may_have_landed() {
    let db = after_death(When::After, prepare);
    input(&db, "new.csv", "4,2024-01-04,2");
    let upsert = db.by(1, "upsert t new.csv --key id");
    for command in [&upsert, &db.by(1, "delete t --value 2024-03")] {
        db.run(command).fails(1, &["an earlier append", "run that append again"]);
    }
    db.load(&db.by(1, APPEND));
    db.load(&upsert);
    db.load("clean --pin-database");
    assert_eq!(contents(&db), "1:0 2:0 3:0 4:2 5:1");
}

#[test]
fn another_write_takes_back_an_append_of_which_nothing_has_landed() {
    let db = after_death(When::Before, prepare);
    db.load(&db.by(1, "append t in.csv --load-id b"));
    db.load("clean --pin-database");
    assert_eq!(contents(&db), LANDED);
    assert_eq!(db.load(APPEND)["rows_written"], 2);
    assert_eq!(contents(&db), "1:0 2:0 3:0 4:1 4:1 5:1 5:1");
}

#[test]
fn an_append_that_landed_in_part_is_completed_on_the_other_replica() {
    let db = Setup::new(Cluster::shared(), Database::Ordinary, None);
    create_table(&db);
    let rows: Vec<_> = (0..25).map(|year| format!("{year},{}-01-01,1", 2030 + year)).collect();
    input(&db, "in.csv", &rows.join(" "));
    db.kill_at(APPEND, "ATTACH PARTITION", When::After);
    assert_eq!(db.agreed("SELECT sum(n) FROM t"), "20");
    let mut db = db;
    db.db.shorten_lease(6);
    db.load(&db.by(1, APPEND));
    assert_eq!(db.agreed("SELECT sum(n), uniqExactIf(id, n = 1) FROM t"), "25 25");
}

#[test]
fn rows_whose_column_has_expired_are_still_recognised() {
    let db = after_death(When::After, |db| {
        db.replicate("t", "id Int32, d Date, n Int32 TTL d + INTERVAL 1 DAY", "ORDER BY id");
        db.sql("SYSTEM STOP TTL MERGES t");
        input(db, "in.csv", "4,2024-01-04,1");
    });
    db.sql("SYSTEM START TTL MERGES t;\nOPTIMIZE TABLE t FINAL");
    assert_eq!(contents(&db), "4:0");
    db.load(&db.by(1, APPEND));
    assert_eq!(contents(&db), "4:0");
}

#[test]
fn where_a_merge_hides_whether_rows_landed_a_person_is_told_what_to_do() {
    let db = after_death(When::Before, |db| {
        let engine = "ReplicatedSummingMergeTree('/tables/{database}/t', '{replica}')";
        db.define(&format!(
            "CREATE TABLE t (id Int32, d Date, n Int32) ENGINE = {engine} ORDER BY id"
        ));
        db.sql("INSERT INTO t VALUES (1, '2024-01-01', 5)");
        input(db, "in.csv", "1,2024-01-01,5");
    });
    db.sql("INSERT INTO t VALUES (2, '2024-01-01', 7);\nOPTIMIZE TABLE t FINAL");
    let rerun = db.run(&db.by(1, APPEND));
    rerun.fails(3, &["cannot be told how far", "load again: INSERT INTO"]);

    db.sql_on(&db.peers[0], rerun.stderr.split("load again: ").nth(1).unwrap().trim());
    db.load(&db.by(1, APPEND));
    db.load("clean --pin-database");
    assert_eq!(db.agreed("SELECT id, sum(n) FROM t GROUP BY id ORDER BY id"), "1 10 | 2 7");
}

#[test]
fn a_first_write_that_died_after_creating_its_table_is_not_skipped() {
    let mut db = Cluster::shared().db(Database::Ordinary);
    input(&db, "in.csv", "1,2024-01-01,1");
    let append =
        format!("{APPEND} --engine \"ReplicatedMergeTree('/tables/{{database}}/t', 'r')\"");
    db.load(&append);
    db.sql("DROP TABLE t SYNC");
    db.kill_at(&append, "`.`t` (", When::After);
    assert_eq!(db.sql("SELECT count() FROM t"), "0");
    db.shorten_lease(3);
    assert_eq!(db.load(&append)["rows_written"], 1);
    assert_eq!(db.load(&append)["skipped"], true);
}

#[test]
fn another_clients_row_in_a_table_that_was_made_anew_revives_no_load_id() {
    for has_second_replica in [false, true] {
        let mut db = Cluster::shared().db(Database::Ordinary);
        input(&db, "in.csv", "1,2024-01-01,1");
        let engine = "ReplicatedMergeTree('/tables/{database}/t', '{replica}')";
        let append = format!("{APPEND} --engine \"{engine}\"");
        db.load(&append);
        db.sql("DROP TABLE t SYNC");
        db.kill_at(&append, "`.`t` (", When::After);
        db.sql("INSERT INTO t VALUES (9, '2024-01-01', 9)");
        db.shorten_lease(3);
        if has_second_replica {
            db.sql_on(&db.peers[0], &db.sql("SHOW CREATE TABLE t").replace("\\n", " "));
            let rerun = db.run(&append);
            rerun.fails(1, &["cannot be told whether", "if it is a new replica"]);
            db.sql(rerun.stderr.split("made anew, run: ").nth(1).unwrap().trim());
        }
        assert_eq!(db.load(&append)["rows_written"], 1);
        assert_eq!(db.sql("SELECT id FROM t ORDER BY id"), "1 | 9");
    }
}

#[test]
fn an_append_that_cancelled_its_partition_is_not_repeated() {
    let db = after_death(When::After, |db| {
        let engine = "ReplicatedSummingMergeTree('/tables/{database}/t', '{replica}')";
        db.define(&format!(
            "CREATE TABLE t (id Int32, d Date, n Int32) ENGINE = {engine} ORDER BY id"
        ));
        db.sql("INSERT INTO t VALUES (1, '2024-01-01', 5)");
        input(db, "in.csv", "1,2024-01-01,-5");
    });
    db.sql("OPTIMIZE TABLE t FINAL");
    db.run(&db.by(1, APPEND)).fails(3, &["cannot be told how far"]);
    assert_eq!(db.agreed("SELECT sum(n) FROM t"), "0");
}
