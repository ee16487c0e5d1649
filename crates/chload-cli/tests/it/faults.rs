//! Single faults that need a scene of their own. `sweep.rs` has a fault at every request.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::rig::{Db, Fault, Proxy, Run, Server, listed};

const APPEND_ONCE: &str = "append t in.parquet --load-id a";

fn table(server: &Server) -> Db {
    crate::sweep::three_months(Db::on(server))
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
    db.run(&format!("{APPEND_ONCE} --url {}", proxy.url))
        .fails(3, &["restarted", "202401", "DROP TABLE"]);
    db.run(APPEND_ONCE).fails(3, &["202401"]);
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
    db.load(&format!("append t in.parquet --url {}", proxy.url));
    assert_eq!(db.sql("SELECT n, count() FROM t GROUP BY n ORDER BY n"), "0 4 | 1 2 | 8 2");
}

#[test]
fn a_load_id_lands_once_and_stands_for_one_input() {
    let db = table(Server::shared());
    let racing: Vec<_> = (0..3).map(|_| db.spawn(&format!("{APPEND_ONCE} --json"))).collect();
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
    assert_eq!(db.load(APPEND_ONCE)["rows_written"], 2);
    assert_eq!(db.load(APPEND_ONCE)["skipped"], true);
    db.sql("ALTER TABLE _chload_ledger MODIFY COMMENT '{\"chload\":3}'");
    db.refuses(APPEND_ONCE, &["upgrade chload"]);
}

#[test]
fn a_merge_during_the_search_for_an_append_doubles_nothing() {
    let db = table(Server::shared());
    let server = db.server.clone();
    let name = db.name.clone();
    let is_sent = AtomicBool::new(false);
    let proxy = Proxy::start(&db.server, move |_, statement| {
        if statement.contains("ATTACH PARTITION") && !is_sent.swap(true, Ordering::SeqCst) {
            return Fault::CutAfter;
        }
        if is_sent.load(Ordering::SeqCst) && statement.contains("_stage") {
            server.query(&name, "OPTIMIZE TABLE t FINAL").unwrap();
        }
        Fault::Pass
    });
    db.load(&format!("append t in.parquet --url {}", proxy.url));
    assert_eq!(db.sql("SELECT count(), sum(n) FROM t"), "6 2");
}
