//! Reading back, counting, deleting, and plain SQL.

use crate::rig::{Db, Fault, Proxy, from_ipc, listed};

fn filled(extra: &str) -> Db {
    let db = Db::new();
    db.sql(&format!(
        "CREATE TABLE t (d Date, s Nullable(String) {extra}) ENGINE = MergeTree PARTITION BY toYYYYMM(d) ORDER BY d;
        INSERT INTO t VALUES ('2024-01-01', ''), ('2024-01-02', NULL), ('2024-01-03', 'a,\"b\"'), ('2024-02-01', 'x')"
    ));
    db
}

#[test]
fn text_formats_keep_null_apart_from_empty() {
    let db = filled("");
    assert_eq!(
        db.run("read t --value 2024-01").ok(),
        "d,s\n2024-01-01,\"\"\n2024-01-02,\n2024-01-03,\"a,\"\"b\"\"\"\n"
    );
    assert_eq!(
        db.run("read t --from 2024-01-01 --to 2024-01-02 --columns s --format jsonl").ok(),
        "{\"s\":\"\"}\n{\"s\":null}\n"
    );
    assert_eq!(db.run("read t --value 2030").ok(), "d,s\n");
    db.refuses("read t --columns x", &["`x`"]);
    db.refuses("read missing", &["there is no table"]);
}

#[test]
fn a_file_that_was_read_loads_back_the_same() {
    let db = filled("");
    for name in ["out.parquet", "out.arrow", "out.arrows"] {
        db.run(&format!("read t -o {name}")).ok();
        db.load(&format!("replace u {name} --all"));
        assert_eq!(db.sql("SELECT * FROM u ORDER BY d"), db.rows());
        db.sql("TRUNCATE TABLE u");
    }
}

#[test]
fn coded_types_read_as_their_values() {
    let db = Db::new();
    db.sql(
        "CREATE TABLE t (d Date, at DateTime('America/Chicago'), u UUID, e Enum8('on' = 1), ip IPv4, v Variant(Int8, String)) ENGINE = MergeTree ORDER BY d;
        INSERT INTO t VALUES ('2024-01-01', 1685638800, '00112233-4455-6677-8899-aabbccddeeff', 'on', '10.0.0.1', 5)",
    );
    assert_eq!(
        db.run("read t").ok(),
        "d,at,u,e,ip,v\n2024-01-01,2023-06-01T12:00:00-05:00,00112233-4455-6677-8899-aabbccddeeff,on,10.0.0.1,5\n"
    );
    let types: Vec<_> = from_ipc(&db.run("read t --format arrow").stdout)
        .columns()
        .iter()
        .map(|c| c.data_type().to_string())
        .collect();
    assert_eq!(
        types,
        [
            "Date32",
            "Timestamp(s, \"America/Chicago\")",
            "FixedSizeBinary(16)",
            "Utf8",
            "Utf8",
            "Utf8"
        ]
    );
}

#[test]
fn bytes_that_are_not_text_are_never_mangled() {
    let db = Db::new();
    db.sql("CREATE TABLE t (s String) ENGINE = MergeTree ORDER BY s;\nINSERT INTO t VALUES ('\\xff\\x00')");
    db.run("read t").fails(1, &["column `s`", "--binary s"]);
    assert_eq!(db.run("read t --binary s").stdout, b"s\n\xff\0\n");
    assert_eq!(db.run("read t --binary s --format jsonl").ok(), "{\"s\":\"/wA=\"}\n");
}

#[test]
fn a_read_that_breaks_off_is_an_error_and_leaves_no_file() {
    let db = Db::new();
    db.sql("CREATE VIEW late AS SELECT number AS n, throwIf(number = 900000) AS x FROM numbers(1000000);\nCREATE VIEW whole AS SELECT * FROM numbers(300000)");
    db.run("read late -o out.parquet").fails(1, &["server error 395"]);
    let run = db.run(r#"sql "SELECT * FROM late""#);
    run.fails(1, &["server error 395"]);
    assert!(!String::from_utf8_lossy(&run.stdout).contains("Exception"));
    let proxy = Proxy::once(&db.server, "ArrowStream", || Fault::Truncate(1_500_000));
    db.run(&format!("read whole -o out.csv --url {}", proxy.url)).fails(1, &["connection"]);
    assert_eq!(std::fs::read_dir(db.path("")).unwrap().count(), 0);
}

#[test]
fn counts_follow_the_scope_and_the_grouping() {
    let db = filled("");
    assert_eq!(db.run("count t --from 2024-01-02 --to 2024").ok(), "3\n");
    assert_eq!(
        db.run("count t --by s --from 2024-01-02 --until 2024-02").ok(),
        "a,\"b\"\t1\nNULL\t1\n"
    );
}

#[test]
fn a_delete_drops_whole_partitions_and_masks_the_rest() {
    for extra in ["", ", PROJECTION p (SELECT s, count() GROUP BY s)"] {
        let db = filled(extra);
        let before = db.state();
        let plan = db.load("delete t --from 2024-01-03 --to 2024 --dry-run");
        assert_eq!(db.state(), before);
        let report = db.load("delete t --from 2024-01-03 --to 2024");
        for done in [plan, report] {
            assert_eq!(
                (&done["rows_deleted"], listed(&done["partitions_cleared"])),
                (&2.into(), "202402".into())
            );
        }
        db.run(r#"delete t --on s --value """#).ok();
        assert_eq!(db.rows(), "2024-01-02 \\N");

        // What was deleted must not come back with the rows that are carried over.
        db.input("SELECT toDate32('2024-01-09') AS d, 'new' AS s");
        db.load("replace t in.parquet --value 2024-01-09");
        assert_eq!(db.rows(), "2024-01-02 \\N | 2024-01-09 new");
        db.load("delete t --all");
        assert_eq!((db.rows(), db.tables()), (String::new(), "t".into()));
    }
}

#[test]
fn an_output_that_is_a_link_or_a_device_stays_one() {
    let db = filled("");
    db.file("real.csv", "old");
    std::os::unix::fs::symlink("real.csv", db.path("link.csv")).unwrap();
    db.run("read t --value 2024-02 -o link.csv").ok();
    assert!(db.path("link.csv").is_symlink());

    let appended = std::fs::File::options().append(true).open(db.path("real.csv")).unwrap();
    let mut command = db.command("read t --value 2024-02 --format jsonl -o /dev/fd/1");
    assert!(command.stdout(appended).status().unwrap().success());
    assert_eq!(
        std::fs::read_to_string(db.path("real.csv")).unwrap(),
        "d,s\n2024-02-01,x\n{\"d\":\"2024-02-01\",\"s\":\"x\"}\n"
    );
}

#[test]
fn a_merge_during_a_delete_costs_no_row_outside_the_scope() {
    let db = Db::new();
    db.sql(
        "CREATE TABLE t (n Int8) ENGINE = ReplacingMergeTree ORDER BY n;\nSYSTEM STOP MERGES t;
        INSERT INTO t VALUES (1), (2);\nINSERT INTO t VALUES (1)",
    );
    // Two rows are in scope before the merge, and two rows are all that is left after it.
    let server = db.server.clone();
    let name = db.name.clone();
    let (merged, was_merged) = std::sync::mpsc::channel();
    let proxy = Proxy::once(&db.server, "_partition_id IN", move || {
        for statement in ["SYSTEM START MERGES t", "OPTIMIZE TABLE t FINAL"] {
            server.query(&name, statement).unwrap();
        }
        merged.send(()).unwrap();
        Fault::Pass
    });
    db.load(&format!("delete t --on n --value 1 --url {}", proxy.url));
    assert!(was_merged.try_recv().is_ok(), "no statement set off the merge: {:?}", proxy.seen());
    assert_eq!(db.rows(), "2");
}
