//! Format 1 on the server: what the release left there must be read, and the same must be written.
//!
//! The SQL files hold the tables and ledger rows that the release made of the files in [`inputs`],
//! with earlier clock times. The interrupted append was killed after its rename.

use std::time::{Duration, UNIX_EPOCH};

use arrow_array::{Float64Array, Int64Array, StringArray};
use chload::{Mode, Write};

use crate::rig::{Db, Run, block_on, eventually, signal};

const LANDED: &str = "1 10 | 1 12 | 2 20 | 2 22";
const FINISHED: &str = "1 10 | 1 11 | 1 12 | 2 20 | 2 21 | 2 22 | 3 31";

/// A database whose folder has the files that the ledger rows are about.
fn inputs() -> Db {
    let mut db = Db::new();
    db.env.push(("CHLOAD_TEST_LEASE_SECONDS".to_owned(), "3".to_owned()));
    for (name, contents) in [
        ("first.csv", "part,n\n1,10\n2,20\n"),
        ("second.csv", "part,n\n1,11\n2,21\n3,31\n"),
        ("landing/a.csv", "part,n\n1,12\n"),
        ("whole.csv", "part,n\n2,22\n"),
        ("files.toml", "[[table]]\nname = 't'\ninput = 'landing/*.csv'\nnew_files_only = true"),
        ("versions.toml", "[[table]]\nname = 't'\ninput = 'whole.csv'"),
    ] {
        db.file(name, contents);
        let file = std::fs::File::options().write(true).open(db.path(name)).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_secs(1_772_323_200)).unwrap();
    }
    db
}

fn landed() -> Db {
    let db = inputs();
    db.sql(include_str!("format_1.sql"));
    db
}

fn interrupted() -> Db {
    let db = landed();
    db.sql(include_str!("format_1_interrupted.sql"));
    db
}

/// Watches `job` until the ledger has `count` consumed versions.
fn watch_until_consumed(db: &Db, job: &str, count: usize) {
    let child = db.spawn(&format!("watch {job} --interval 50ms --settle 0"));
    let consumed = "SELECT count() FROM _chload_ledger WHERE kind = 'consumed'";
    eventually(|| db.sql(consumed) == count.to_string());
    signal(&child, "TERM");
    Run::of(child).ok();
}

/// The interrupted append is done, and nothing that could finish it does so again.
#[track_caller]
fn assert_finished_once(db: &Db, rows: &str) {
    assert_eq!(db.rows(), rows);
    let done = "SELECT key FROM _chload_ledger WHERE kind = 'done' AND load = '0f67e26598301ae6'";
    assert_eq!(db.sql(done), "0f67e26598301ae6");
    assert_eq!(db.load("append t second.csv --load-id second")["skipped"], true);
    assert_eq!(db.load("clean --pin-database")["finished"], serde_json::json!([]));
    assert_eq!(db.rows(), rows);
    assert_eq!(db.tables(), "t");
}

#[test]
fn the_rerun_finishes_an_interrupted_append() {
    let db = interrupted();
    db.load("append t second.csv --load-id second");
    assert_finished_once(&db, FINISHED);
}

#[test]
fn clean_finishes_an_interrupted_append() {
    let db = interrupted();
    let cleaned = db.load("clean --pin-database");
    assert_eq!(cleaned["finished"], serde_json::json!([format!("{}.t", db.name)]));
    assert_eq!(cleaned["removed"][0], format!("{}._chload_0f67e26598301ae6_lease", db.name));
    assert_finished_once(&db, FINISHED);
}

#[test]
fn the_next_write_finishes_an_interrupted_append() {
    let db = interrupted();
    db.file("next.csv", "part,n\n4,40\n");
    db.load("replace t next.csv --value 4");
    assert_finished_once(&db, &format!("{FINISHED} | 4 40"));
}

#[test]
fn a_landed_load_id_is_skipped_unless_the_table_was_created_since() {
    let db = landed();
    assert_eq!(db.load("append t first.csv --load-id first")["skipped"], true);
    db.refuses("append t second.csv --load-id first", &["already used"]);
    assert_eq!(db.rows(), LANDED);
    assert_eq!(db.load("append t first.csv --load-id voided")["rows_written"], 2);
}

#[test]
fn a_landed_file_is_skipped() {
    let db = landed();
    let report = &db.load("run files.toml")[0];
    assert_eq!(report["skipped"], true);
    // A file whose mark differs is skipped too, but with a warning.
    assert_eq!(report["warnings"], serde_json::json!([]));
    assert_eq!(db.rows(), LANDED);
}

#[test]
fn a_consumed_version_is_skipped() {
    let db = landed();
    let child = db.spawn("watch versions.toml --interval 50ms --settle 0");
    // Nothing shows that a watch has looked and found nothing new, so it is given time to load.
    std::thread::sleep(Duration::from_secs(3));
    assert_eq!(db.rows(), LANDED);
    db.file("next.tmp", "part,n\n5,50\n");
    std::fs::rename(db.path("next.tmp"), db.path("whole.csv")).unwrap();
    let numbers = "SELECT key, left(value, 1) FROM _chload_ledger WHERE kind = 'consumed' \
                   AND value != '1 de306bd00599916b3b2fc75d68cfd841'";
    eventually(|| !db.sql(numbers).is_empty());
    signal(&child, "TERM");
    Run::of(child).ok();
    assert_eq!(db.sql(numbers), "9462c856bef2da0004b58de5f94c4fdc 2");
    assert_eq!(db.rows(), format!("{LANDED} | 5 50"));
}

#[test]
fn a_version_that_landed_but_was_not_yet_consumed_is_skipped() {
    let db = landed();
    db.sql("ALTER TABLE _chload_ledger DELETE WHERE kind = 'consumed' SETTINGS mutations_sync = 2");
    watch_until_consumed(&db, "versions.toml", 1);
    assert_eq!(db.rows(), LANDED);
}

/// The ledger's rows about `target`, with `LOAD` for a load's random id and 0 for the server's start.
fn ledger_rows(db: &Db, target: &str) -> Vec<String> {
    let rows = db.sql(&format!(
        "SELECT kind, if(key = load AND key != '', 'LOAD', key), \
         replaceRegexpOne(value, '\"boot\":[0-9]+', '\"boot\":0'), \
         replaceRegexpOne(load, '^[0-9a-f]{{16}}$', 'LOAD') \
         FROM _chload_ledger WHERE target = '{target}' AND kind != 'history' ORDER BY at, kind"
    ));
    rows.split(" | ").map(str::to_owned).collect()
}

#[test]
fn the_same_ledger_rows_are_written() {
    let db = inputs();
    db.load("append t first.csv --partition-by part --load-id first");
    db.load("run files.toml");
    watch_until_consumed(&db, "versions.toml", 1);
    assert_eq!(
        ledger_rows(&db, "t"),
        [
            r#"intent LOAD {"feeds":false,"boot":0,"before":{},"staged":{"1":1,"2":1}} LOAD"#,
            "load first files:475e49c0383fd5303fa471a5476b3264 LOAD",
            "done LOAD  LOAD",
            "file landing/a.csv 1 12 1772323200000000000 LOAD",
            r#"intent LOAD {"feeds":false,"boot":0,"before":{"1":1},"staged":{"1":1}} LOAD"#,
            "done LOAD  LOAD",
            r#"intent LOAD {"feeds":false,"boot":0,"before":{"2":1},"staged":{"2":1}} LOAD"#,
            "version 9462c856bef2da0004b58de5f94c4fdc 1 de306bd00599916b3b2fc75d68cfd841  LOAD",
            "done LOAD  LOAD",
            "consumed 9462c856bef2da0004b58de5f94c4fdc 1 de306bd00599916b3b2fc75d68cfd841 ",
        ]
    );

    let replace = "name = 'v'\ninput = 'whole.csv'\nmode = 'replace'\nall = true";
    db.file("replace.toml", format!("[[table]]\n{replace}\ntrigger_by = 'first.csv'"));
    watch_until_consumed(&db, "replace.toml", 2);
    assert_eq!(
        ledger_rows(&db, "v"),
        [
            "created   LOAD",
            "done LOAD  LOAD",
            "version c49437c337301b9c5352baf07757bca8 1 b3d2f4abd2a104784a455016e9d2ebdc  LOAD",
            "consumed c49437c337301b9c5352baf07757bca8 1 b3d2f4abd2a104784a455016e9d2ebdc ",
        ]
    );

    let of_ledger = "database = currentDatabase() AND table = '_chload_ledger'";
    assert_eq!(
        db.sql(&format!(
            "SELECT engine, sorting_key, comment FROM system.tables WHERE {of_ledger}"
        )),
        r#"MergeTree target, kind, key {"chload":1}"#
    );
    assert_eq!(
        db.sql(&format!("SELECT name, type FROM system.columns WHERE {of_ledger}")),
        "target String | kind LowCardinality(String) | key String | value String | load String \
         | at DateTime64(6, 'UTC')"
    );
}

#[test]
fn rows_in_memory_keep_their_fingerprint() {
    let db = Db::new();
    let rows = batch! {
        "id" => Int64Array::from(vec![1, 2]),
        "name" => StringArray::from(vec![Some("Ada"), None]),
        "score" => Float64Array::from(vec![None, Some(1.5)]),
    };
    let write = Write::new("t".parse().unwrap(), rows).mode(Mode::AppendOnce("x".to_owned()));
    block_on(db.destination().write(write)).unwrap();
    assert_eq!(
        db.sql("SELECT value FROM _chload_ledger WHERE kind = 'load'"),
        "rows:d203c9581d731f102498a99d7dd15aaf"
    );
}
