//! What other clients write is kept, or the exit status says that it is not.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;

use crate::rig::{Db, Engine, Fault, Proxy, Run, Server, await_signal, listed};

const REPLACE: &str = "replace t in.csv --value 2024-01-02";
const INSERT: &str = "INSERT INTO t VALUES ('2024-01-09', 9)";
const PLAIN: &str = "MergeTree";

/// The statement by which rows are carried.
const CARRY: &str = ") SELECT ";

fn table_in(db: Db, engine: &str, rest: &str) -> Db {
    db.sql(&format!(
        "CREATE TABLE t (d Date, n Int32) ENGINE = {engine} PARTITION BY toYYYYMM(d) ORDER BY d {rest};
        INSERT INTO t VALUES ('2024-01-01', 1), ('2024-01-02', 2), ('2024-02-01', 3)"
    ));
    db.file("in.csv", "d,n\n2024-01-02,20\n");
    db
}

fn table(engine: &str, rest: &str) -> Db {
    table_in(Db::new(), engine, rest)
}

fn numbers(db: &Db) -> String {
    db.sql("SELECT n FROM t ORDER BY n").replace(" | ", " ")
}

fn through(db: &Db, proxy: &Proxy, command: &str) -> Run {
    db.run(&format!("{command} {}", proxy.flags()))
}

#[test]
fn an_insert_that_a_swap_takes_out_is_exit_3_and_names_the_partition() {
    for engine in [PLAIN, "ReplacingMergeTree"] {
        for command in [REPLACE, "upsert t in.csv --key d", "replace t in.csv --value 2024-01"] {
            let db = table(engine, "");
            let proxy = Proxy::intruding(&db, "REPLACE PARTITION", INSERT);
            through(&db, &proxy, command).fails(3, &["202401", "another client", "--in-place"]);
            assert_eq!(db.sql("SELECT count() FROM t WHERE n = 20"), "1");
        }
    }
}

#[test]
fn an_insert_that_the_clearing_of_a_partition_takes_out_is_exit_3() {
    for command in ["replace t in.csv --from 2024-01 --to 2024-02", "delete t --value 2024-02-01"] {
        let db = table(PLAIN, "");
        let insert = "INSERT INTO t VALUES ('2024-02-09', 9)";
        let proxy = Proxy::intruding(&db, "REPLACE PARTITION", insert);
        through(&db, &proxy, command).fails(3, &["202402", "another client"]);
    }
}

#[test]
fn an_insert_elsewhere_or_after_the_swap_is_no_loss() {
    let db = table(PLAIN, "");
    let elsewhere = "INSERT INTO t VALUES ('2024-02-09', 8)";
    let proxy = Proxy::intruding(&db, "REPLACE PARTITION", elsewhere);
    assert_eq!(listed(&db.load(&format!("{REPLACE} {}", proxy.flags()))["warnings"]), "");

    let server = db.server.clone();
    let name = db.name.clone();
    let proxy = Proxy::once(&db.server, "REPLACE PARTITION", move || {
        Fault::CutAfterDoing(Box::new(move || drop(server.query(&name, INSERT).unwrap())))
    });
    assert_eq!(listed(&db.load(&format!("{REPLACE} {}", proxy.flags()))["warnings"]), "");
    assert_eq!(numbers(&db), "1 3 8 9 20");
}

#[test]
fn a_user_who_cannot_see_replaced_parts_is_warned_of_a_gap_in_the_numbers() {
    let grants = "<grants><query>GRANT ALL ON gaps.*</query>\
        <query>GRANT TABLE ENGINE ON MergeTree</query>\
        <query>GRANT SELECT ON system.mutations</query></grants>";
    let server = Server::start("", &Server::user_xml("blind", grants));
    let db = table_in(Db::named(&server, "gaps"), PLAIN, "");
    let replace = format!("{REPLACE} --user blind");
    assert_eq!(listed(&db.load(&replace)["warnings"]), "");

    let proxy = Proxy::intruding(&db, "REPLACE PARTITION", INSERT);
    through(&db, &proxy, &replace).fails(0, &["warning", "202401", "SELECT on system.parts"]);
}

#[test]
fn another_clients_rows_are_not_taken_for_a_swap_that_never_ran() {
    let as_many = "INSERT INTO t VALUES ('2024-03-09', 9)";
    for status in [502, 403] {
        let db = table(PLAIN, "");
        db.file("in.csv", "d,n\n2024-03-02,20\n");
        let proxy = Proxy::intruding_with(&db, "REPLACE PARTITION", as_many, Fault::Answer(status));
        through(&db, &proxy, "replace t in.csv --value 2024-03-02").fails(3, &["202403"]);
        assert_eq!(numbers(&db), "1 2 3 9");
    }
}

#[test]
fn a_refusal_because_of_other_writers_names_the_way_that_works() {
    let db = table(PLAIN, "");
    let proxy = Proxy::intruding(&db, CARRY, INSERT);
    through(&db, &proxy, REPLACE).fails(1, &["--in-place"]);
    assert_eq!(numbers(&db), "1 2 3 9");
}

#[test]
fn a_lightweight_update_is_not_undone() {
    if Engine::chosen() == Engine::V24_8 {
        return;
    }
    let settings = "SETTINGS enable_block_number_column = 1, enable_block_offset_column = 1";
    let update = "UPDATE t SET n = n + 100 WHERE n IN (1, 3) SETTINGS allow_experimental_lightweight_update = 1";
    for (moment, command) in [
        ("system.mutations", REPLACE),
        (CARRY, REPLACE),
        ("concat(toString(uuid)", "replace t in.csv --value 2024-01 --atomic"),
    ] {
        let db = table(PLAIN, settings);
        let proxy = Proxy::intruding(&db, moment, update);
        through(&db, &proxy, command).fails(1, &["mutated"]);
        assert_eq!(numbers(&db), "2 101 103");
        db.load(REPLACE);
        assert_eq!(numbers(&db), "20 101 103");
    }
    let db = table(PLAIN, settings);
    let proxy = Proxy::intruding(&db, "REPLACE PARTITION", update);
    through(&db, &proxy, REPLACE).fails(3, &["202401"]);
}

#[test]
fn rows_that_another_client_removes_from_a_shrinking_table_do_not_come_back() {
    let patches = "SETTINGS enable_block_number_column = 1, enable_block_offset_column = 1";
    let mut removals = vec!["TRUNCATE TABLE t", "ALTER TABLE t DROP PARTITION 202401"];
    if Engine::chosen() > Engine::V24_8 {
        removals.push(
            "DELETE FROM t WHERE n = 1 SETTINGS allow_experimental_lightweight_update = 1, \
            lightweight_delete_mode = 'lightweight_update_force'",
        );
    }
    for (engine, ttl) in [("ReplacingMergeTree", ""), (PLAIN, "TTL d + INTERVAL 50 YEAR")] {
        for removal in &removals {
            let db = table(engine, &format!("{ttl} {patches}"));
            let server = db.server.clone();
            let name = db.name.clone();
            let removal = *removal;
            let is_carried = AtomicBool::new(false);
            let proxy = Proxy::start(&db.server, move |_, statement| {
                if is_carried.swap(statement.contains(CARRY), Ordering::SeqCst) {
                    server.query(&name, removal).unwrap();
                }
                Fault::Pass
            });
            through(&db, &proxy, REPLACE).fails(1, &["another client", "202401"]);
            assert_eq!(db.sql("SELECT count() FROM t WHERE n IN (1, 20)"), "0");
        }
    }
}

#[test]
fn an_unfinished_mutation_is_waited_for() {
    let db = table(PLAIN, "");
    db.sql("SYSTEM STOP MERGES t;\nALTER TABLE t UPDATE n = 7 WHERE n = 1 SETTINGS mutations_sync = 0, alter_sync = 0");
    let (asked, asking) = mpsc::channel();
    let proxy = Proxy::start(&db.server, move |_, statement| {
        if statement.contains("system.mutations") {
            let _ = asked.send(());
        }
        Fault::Pass
    });
    let load = db.spawn(&format!("upsert t in.csv --key d {}", proxy.flags()));
    for _ in 0..3 {
        await_signal(&asking);
    }
    db.sql("SYSTEM START MERGES t");
    Run::of(load).ok();
    assert_eq!(numbers(&db), "3 7 20");
}

#[test]
fn a_first_write_that_was_overtaken_voids_no_load_id() {
    let mut db = Db::new();
    db.shorten_lease(2);
    db.file("in.csv", "n\n1\n");
    db.load("append other in.csv --load-id makes-the-ledger");
    let (reached, arrival) = mpsc::channel();
    let (release, released) = mpsc::channel::<()>();
    let proxy = Proxy::once(&db.server, "(target, kind, key, value, load) SELECT", move || {
        reached.send(()).unwrap();
        let _ = released.recv();
        Fault::Pass
    });
    let paused = db.spawn(&format!("append t in.csv {}", proxy.flags()));
    await_signal(&arrival);
    crate::rig::signal(&paused, "STOP");
    db.load("append t in.csv --load-id a");
    drop(release);
    crate::rig::signal(&paused, "CONT");
    Run::of(paused).fails(1, &[]);

    assert_eq!(db.load("append t in.csv --load-id a")["skipped"], true);
    assert_eq!(db.rows(), "1");
}

#[test]
fn a_column_that_hides_the_partition_id_costs_no_partition() {
    for name in ["_partition_id", "_part"] {
        let db = Db::new();
        db.sql(&format!(
            "CREATE TABLE t (p Int32, {name} String) ENGINE = MergeTree PARTITION BY p ORDER BY p;
            INSERT INTO t VALUES (1, '2'), (2, '1')"
        ));
        db.file("in.csv", format!("p,{name}\n1,2\n"));
        for command in [
            "delete t --value 1",
            "replace t in.csv --value 1",
            "upsert t in.csv --key p --in-place",
            "append t in.csv --load-id a",
            "replace new in.csv --all",
        ] {
            db.refuses(command, &[name, "--rename"]);
        }
        assert_eq!(listed(&db.load("append t in.csv")["partitions_appended"]), "1");
        assert_eq!(db.rows(), "1 2 | 1 2 | 2 1");
    }
}

#[test]
fn removing_a_day_of_versions_that_are_not_sorted_by_day_warns() {
    for (sorting_key, warns) in [("n", true), ("(d, n)", false)] {
        let db = table(PLAIN, "");
        db.sql(&format!(
            "CREATE TABLE r ENGINE = ReplacingMergeTree PARTITION BY toYYYYMM(d) ORDER BY {sorting_key} AS SELECT * FROM t"
        ));
        for command in ["replace r in.csv --value 2024-01-02", "delete r --value 2024-01-02"] {
            let warnings = listed(&db.load(command)["warnings"]);
            assert_eq!(warnings.contains("an older one may reappear"), warns, "{command}");
        }
    }
}
