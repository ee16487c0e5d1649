//! What differs between servers: their versions, their disks and their limits.

use crate::rig::{Db, Engine, Fault, Proxy, Server};
use crate::sweep::three_months;

#[test]
fn an_append_says_whether_readers_saw_it_at_once() {
    let db = three_months(Db::new());
    let report = db.load("append t in.parquet");
    assert_eq!(report["atomic"], Engine::chosen() > Engine::V24_8);
    assert_eq!(db.sql("SELECT count(), sum(n) FROM t"), "6 2");
}

#[test]
fn a_query_that_fails_after_its_first_rows_fails_the_command() {
    let db = Db::new();
    let query = "SELECT number, throwIf(number = 3000000, 'Late') FROM numbers(4000000)";
    db.run(&format!("sql \"{query}\"")).fails(1, &["395", "Late"]);
}

#[test]
fn a_json_column_keeps_its_values_or_is_refused() {
    let db = Db::new();
    db.sql("CREATE TABLE t (id Int64, j JSON) ENGINE = MergeTree ORDER BY id");
    db.file("in.jsonl", "{\"id\":1,\"j\":{\"a\":\"x\"}}\n");
    if Engine::chosen() == Engine::V24_8 {
        db.run("append t in.jsonl").fails(1, &["`j`", "25.3"]);
        db.run("append u in.jsonl --type j=JSON").fails(1, &["`j`", "25.3"]);
        assert_eq!(db.sql("SELECT count() FROM t"), "0");
        assert_eq!(db.tables(), "t");
    } else {
        db.load("append t in.jsonl");
        assert_eq!(db.sql("SELECT j.a FROM t"), "x");
    }
}

#[test]
fn a_ttl_on_a_wide_date_keeps_the_rows_that_are_not_due() {
    for time in ["toDate32(day)", "toDateTime64(day, 3, 'UTC')"] {
        let db = Db::new();
        let days = "arrayJoin(['1950-01-01', '2000-01-01', '2100-01-01', '2200-01-01'])";
        db.input(&format!("SELECT {time} AS d FROM (SELECT {days} AS day)"));
        db.load("append t in.parquet --order-by d --ttl \"d + INTERVAL 30 DAY\"");
        db.sql("OPTIMIZE TABLE t FINAL");
        assert_eq!(db.sql("SELECT toYear(d) FROM t WHERE d > now() ORDER BY d"), "2100 | 2200");
        assert_eq!(db.sql("SELECT count() FROM t WHERE toYear(d) = 2000"), "0");
    }
}

#[test]
fn a_projection_does_not_hide_the_partitions_of_a_scope() {
    let db = three_months(Db::new());
    db.sql(
        "ALTER TABLE t ADD PROJECTION p (SELECT n, id, count() GROUP BY n, id);
        ALTER TABLE t MATERIALIZE PROJECTION p SETTINGS mutations_sync = 1",
    );
    db.load("upsert t in.parquet --key id");
    assert_eq!(db.sql("SELECT id, n FROM t ORDER BY id"), "1 0 | 2 1 | 3 1 | 4 0");
    db.input("SELECT toInt32(5) AS id, toDate32('2024-05-01') AS d, toInt32(1) AS n");
    db.load("replace t in.parquet --on n --value 1");
    assert_eq!(db.sql("SELECT id FROM t ORDER BY id"), "1 | 4 | 5");
}

#[test]
fn a_map_with_low_cardinality_keys_loads() {
    let db = Db::new();
    db.sql("CREATE TABLE t (id Int64, m Map(LowCardinality(String), String)) ENGINE = MergeTree ORDER BY id");
    db.file("in.jsonl", "{\"id\":1,\"m\":{\"host\":\"a\"}}\n");
    db.load("append t in.jsonl");
    assert_eq!(db.rows(), "1 {'host':'a'}");
}

#[test]
fn replaced_rows_stay_away_after_an_exchange_or_a_crash() {
    let db = three_months(Db::on(&Server::start("", "")));
    let ids = || db.sql("SELECT id, n FROM t ORDER BY ALL");
    db.load("replace t in.parquet --from 2024-01-15 --to 2024-03");
    db.server.kill();
    db.server.revive();
    assert_eq!(ids(), "1 0 | 2 1 | 3 1");

    // Another client's swap leaves its old parts on the disk.
    db.sql("CREATE TABLE copy AS t;\nALTER TABLE copy ATTACH PARTITION 202401 FROM t;\nALTER TABLE t REPLACE PARTITION 202401 FROM copy");
    db.load("upsert t in.parquet --key id");
    db.load("replace t in.parquet --from 2024-01-15 --to 2024-03 --atomic");
    assert_eq!(ids(), "1 0 | 2 1 | 3 1");
    assert_eq!(db.tables(), "copy | t");
}

#[test]
fn a_table_on_a_disk_of_its_own_loads() {
    let disks = tempfile::tempdir().unwrap();
    let path = disks.path().display();
    let config =
        format!("<custom_local_disks_base_directory>{path}/</custom_local_disks_base_directory>");
    let db = three_months(Db::on(&Server::start(&config, "")));
    db.sql(&format!(
        "RENAME TABLE t TO old;
        CREATE TABLE t AS old ENGINE = MergeTree PARTITION BY toYYYYMM(d) ORDER BY id SETTINGS disk = disk(type = local, path = '{path}/own/');
        INSERT INTO t SELECT * FROM old"
    ));
    for command in [
        "append t in.parquet",
        "append t in.parquet --load-id a",
        "upsert t in.parquet --key id",
        "replace t in.parquet --from 2024-01-15 --to 2024-03 --in-place",
        "replace t in.parquet --from 2024-01-15 --to 2024-03 --atomic",
        "delete t --value 2024-03",
    ] {
        db.load(command);
    }
    db.server.kill();
    db.server.revive();
    assert_eq!(db.rows(), "1 2024-01-01 0 | 2 2024-01-21 1");
    assert_eq!(db.leftovers(), "");

    // Such a staging table takes a block that is sent twice.
    let proxy = Proxy::once(&db.server, "FORMAT Native", || Fault::CutAfter);
    db.refuses(&format!("append t in.parquet --url {}", proxy.url), &["2 rows were sent"]);
    // The LTS versions cannot alter such a table at all.
    if Engine::chosen() > Engine::V25_8 {
        db.load("upsert t wider.parquet --key id --schema-evolution add");
        assert_eq!(db.sql("SELECT id, s FROM t ORDER BY id"), "1 \\N | 2 x | 3 x");
    }
}

#[test]
fn a_write_that_would_pass_the_limit_of_parts_is_refused() {
    let db = three_months(Db::new());
    db.sql("SYSTEM STOP MERGES t;\nALTER TABLE t MODIFY SETTING max_parts_in_total = 4");
    for id in ["", "--load-id a"] {
        let append = format!("append t in.parquet {id}");
        db.refuses(&append, &["would have 5 parts", "max_parts_in_total is 4"]);
    }
    db.load("replace t in.parquet --all");
    db.sql("ALTER TABLE t MODIFY SETTING parts_to_throw_insert = 1");
    db.refuses("append t in.parquet", &["partition 202401", "parts_to_throw_insert is 1"]);
}
