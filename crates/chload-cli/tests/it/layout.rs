//! The tables that a first write creates, and how rows fall into their partitions.

use arrow_array::{StringArray, TimestampSecondArray};

use crate::rig::{Db, Engine, Run, Server, listed};

const TIMES: &str = "SELECT toDateTime64(s, 3, 'UTC') AS at, toDate32(at) AS d, s, toInt32(length(s)) AS n \
    FROM (SELECT arrayJoin(['1960-05-05 01:00:00', '2024-01-01 23:30:00', '2203-10-10 00:00:00']) AS s)";

fn keys(db: &Db) -> String {
    db.sql("SELECT partition_key, '/', sorting_key FROM system.tables WHERE database = currentDatabase() AND name = 't'")
}

#[test]
fn one_period_is_one_partition_in_any_century() {
    for (period, columns, ids) in [
        ("hour", &["at", "s"][..], "1960050501 2024010123 2203101000"),
        ("day", &["at", "d", "s"], "19600505 20240101 22031010"),
        ("month", &["at", "d", "s"], "196005 202401 220310"),
        ("year", &["at", "d", "s"], "1960 2024 2203"),
    ] {
        for column in columns {
            let db = Db::new();
            db.input(TIMES);
            let report =
                db.load(&format!("replace t in.parquet --all --partition-by {period}({column})"));
            assert_eq!(listed(&report["partitions_replaced"]), ids, "{period}({column})");
            assert!(keys(&db).ends_with(&format!("/ {column}")));
            let report = db.load(&format!(
                "replace t in.parquet --value 1960 --partition-by {period}({column})"
            ));
            assert_eq!(
                (&report["rows_written"], db.sql("SELECT count() FROM t")),
                (&1.into(), "3".into())
            );
        }
    }
}

#[test]
fn a_missing_database_is_created() {
    let db = Db::new();
    db.input(TIMES);
    let name = format!("{}_new", db.name);
    db.load(&format!("append {name}.t in.parquet --partition-by n"));
    assert_eq!(db.sql(&format!("SELECT DISTINCT _partition_id FROM {name}.t")), "19");
    db.sql(&format!("DROP DATABASE {name}"));
}

#[test]
fn the_default_database_works_too() {
    let db = Db::new();
    db.input(TIMES);
    let table = format!("default.{}", db.name);
    for command in [
        "append {} in.parquet --partition-by year(d)",
        "replace {} in.parquet --value 2024 --atomic",
    ] {
        db.load(&command.replace("{}", &table));
        assert_eq!(db.sql(&format!("SELECT count() FROM {table}")), "3");
    }
    let racing: Vec<_> = (0..6).map(|_| db.spawn(&format!("append {table} in.parquet"))).collect();
    for child in racing {
        Run::of(child).ok();
    }
    assert_eq!(db.sql(&format!("SELECT count() FROM {table}")), "21");
    db.sql(&format!("DROP TABLE {table}"));
}

#[test]
fn impossible_layouts_are_refused() {
    let db = Db::new();
    db.input(TIMES);
    db.refuses("append t in.parquet --partition-by hour(d)", &["has no hours", "day(d)"]);
    db.refuses("append t in.parquet --partition-by day(n)", &["not a date"]);
    db.refuses("append t in.parquet --partition-by day(when)", &["`when`", "not a column"]);
    db.refuses("append t in.parquet --order-by nn", &["did you mean `n`"]);
    db.refuses("append t in.parquet --type n=Integer", &["Integer"]);
    db.refuses(r#"append t in.parquet --ttl "d; DROP TABLE x""#, &["not one SQL expression"]);
    db.refuses("append _chload_ledger in.parquet", &["reserved"]);
    db.refuses("replace t in.parquet --value 2024", &["is not partitioned", "--on"]);
}

#[test]
fn a_partition_value_must_be_there_and_be_iso() {
    let db = Db::new();
    db.save("null.parquet", &batch!("s" => StringArray::from(vec![Some("2024-01-01"), None])));
    db.refuses(
        "append t null.parquet --partition-by day(s)",
        &["null.parquet, row 2, column `s`", "cannot be null"],
    );
    db.save("junk.parquet", &batch!("s" => StringArray::from(vec!["2024-01-01", "Jan 5"])));
    db.refuses(
        "append t junk.parquet --partition-by day(s)",
        &["row 2", "\"Jan 5\" is not an ISO date"],
    );
}

#[test]
fn the_keys_of_other_loaders_are_the_same_keys() {
    for (key, by) in [
        ("d", "day(d)"),
        ("toDate(at)", "day(at)"),
        ("toStartOfHour(at)", "hour(at)"),
        ("toStartOfMonth(d)", "month(d)"),
        ("toStartOfYear(d)", "year(d)"),
        ("toDate(parseDateTime64BestEffort(s, 6, 'UTC'))", "day(s)"),
    ] {
        let db = Db::new();
        db.input(TIMES);
        db.sql(&format!("CREATE TABLE t (at DateTime64(6, 'UTC'), d Date32, s String, n Int64) ENGINE = MergeTree PARTITION BY {key} ORDER BY tuple()"));
        for _ in 0..2 {
            db.load(&format!(
                "replace t in.parquet --partition-by {by} --from 2024-01-01 --to 2024-01-01"
            ));
        }
        assert_eq!(db.sql("SELECT s FROM t"), "2024-01-01 23:30:00", "{key}");
        db.refuses("append t in.parquet --partition-by n", &["is partitioned by", key]);
    }
}

#[test]
fn the_servers_zone_moves_no_row() {
    let db = Db::on(&Server::in_zone("Asia/Shanghai"));
    db.save("in.arrow", &batch!("at" => TimestampSecondArray::from(vec![1_704_151_800])));
    assert_eq!(
        listed(&db.load("append t in.arrow --partition-by day(at)")["partitions_appended"]),
        "20240101"
    );
    assert_eq!(db.run("read t").ok(), "at\n2024-01-01T23:30:00Z\n");

    db.sql("CREATE TABLE u (at DateTime) ENGINE = MergeTree PARTITION BY toDate(at) ORDER BY at");
    assert_eq!(
        listed(&db.load("replace u in.arrow --value 2024-01-01")["partitions_replaced"]),
        "20240101"
    );
    assert_eq!(db.run("read u").ok(), "at\n2024-01-01T23:30:00+08:00\n");
}

#[test]
fn timezone_cuts_the_days_and_reads_the_bounds() {
    let db = Db::new();
    db.input(TIMES);
    let report = db.load(
        "replace t in.parquet --partition-by day(at) --timezone Europe/Berlin --value 2024-01-02",
    );
    assert_eq!(listed(&report["partitions_replaced"]), "20240102");
    assert_eq!(db.run("count t --value 2024-01-02").ok(), "1\n");
    assert_eq!(db.run("count t --value 2024-01-02 --timezone UTC").ok(), "0\n");
}

#[test]
fn every_part_of_a_new_definition_can_be_chosen() {
    let db = Db::new();
    db.input("SELECT toInt64(1) AS id, toNullable(toDate32('2024-01-01')) AS d, 'x' AS s, toNullable(toInt32(1)) AS v, [toInt8(1)] AS l");
    db.load(
        r#"append t in.parquet --order-by "id, d" --engine ReplacingMergeTree(v) --ttl "toDate(d) + INTERVAL 100 YEAR" --nested native
        --codec "id=Delta, ZSTD(3)" --table-setting index_granularity=64 --type s=LowCardinality(String) --default s='none'"#,
    );
    let definition =
        db.sql("SELECT create_table_query FROM system.tables WHERE database = currentDatabase() AND name = 't'");
    let mut ttl = "toDate(d) + toIntervalYear(100)".to_owned();
    if Engine::chosen() == Engine::V24_8 {
        ttl =
            format!("toDateTime(least(greatest(toInt64(toDateTime64({ttl}, 0)), 1), 4294967295))");
    }
    for part in [
        "`id` Int64 CODEC(Delta(8), ZSTD(3)), `d` Date32, `s` LowCardinality(String) DEFAULT 'none', `v` Int32, `l` Array(Int8))",
        &format!(
            "ENGINE = ReplacingMergeTree(v) ORDER BY (id, d) TTL {ttl} SETTINGS index_granularity = 64"
        ),
    ] {
        assert!(definition.contains(part), "{definition}");
    }
    assert!(!definition.contains("chload") && !definition.contains("parts_to"), "{definition}");
}

#[test]
fn many_days_load_in_every_mode_as_one_part_each() {
    let db = Db::new();
    db.input("SELECT toDate32('2020-01-01') + number % 101 AS d, number AS id FROM numbers(200000) SETTINGS output_format_parquet_row_group_size = 30000");
    db.load("append t in.parquet --partition-by day(d)");
    db.load("upsert t in.parquet --key id");
    db.load("replace t in.parquet --present");
    assert_eq!(
        db.sql("SELECT count(), uniqExact(id), uniqExact(_part) FROM t"),
        "200000 200000 101"
    );
}

#[test]
fn rows_past_the_memory_budget_arrive_whole_by_way_of_the_disk() {
    let db = Db::new();
    let rows = "SELECT toInt32(number % 40) AS p, number AS id, repeat(toString(number), 12) AS s, range(number % 3) AS l FROM numbers(200000)";
    db.input(&format!("{rows} SETTINGS output_format_parquet_row_group_size = 10000"));
    let append = "append t in.parquet --partition-by p --memory 16MiB --nested native";
    // The load must need the disk, or the rest proves nothing.
    let without_disk = db.command(append).env("TMPDIR", db.path("absent")).spawn().unwrap();
    Run::of(without_disk).fails(1, &["temporary"]);
    db.load(append);
    let digest = "SELECT count(), sum(cityHash64(p, id, s, toString(l))) FROM";
    assert_eq!(db.sql(&format!("{digest} t")), db.sql(&format!("{digest} ({rows})")));
    assert_eq!(db.sql("SELECT uniqExact(_part) FROM t"), "40");
}

#[test]
fn a_large_partition_is_sent_early_when_memory_is_short() {
    let db = Db::new();
    db.sql(
        "CREATE TABLE t (k UInt8, s String) ENGINE = MergeTree PARTITION BY k ORDER BY k
        SETTINGS max_bytes_to_merge_at_max_space_in_pool = 0",
    );
    let rows = "SELECT toUInt8(number % 20) AS k, repeat('x', 100000) || toString(number) AS s FROM numbers(2600)";
    db.input(&format!(
        "{rows} SETTINGS output_format_parquet_row_group_size = 40, max_block_size = 40"
    ));
    // No partition fills a block of 23 MiB, and no temporary file can be made.
    let mut command = db.command("append t in.parquet --memory 470MiB --threads 1 --json");
    assert_eq!(
        Run::of(command.env("TMPDIR", db.path("absent")).spawn().unwrap()).json()["rows_written"],
        2600
    );
    let sum = "SELECT sum(cityHash64(k, s))";
    assert_eq!(db.sql(&format!("{sum} FROM t")), db.sql(&format!("{sum} FROM ({rows})")));
}

#[test]
fn passing_a_thousand_partitions_is_warned_of() {
    let db = Db::new();
    db.input("SELECT toDate32('2020-01-01') + number AS d FROM numbers(1001)");
    let warnings = listed(&db.load("append t in.parquet --partition-by day(d)")["warnings"]);
    assert!(warnings.contains("1001 partitions") && warnings.contains("month"), "{warnings}");
}
