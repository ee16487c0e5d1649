//! A dry run prints the statements that the run sends, and gives its counts.

use std::sync::Arc;

use arrow_array::{DictionaryArray, Int8Array, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use serde_json::Value;

use crate::rig::{Db, Fault, Proxy, Server, Store, listed};

const COLUMNS: &str = "id Int32, d Date32, n Int32";

/// Gives `db` its inputs. `twice.parquet` has the key 2 in January, and then again in April.
fn with_inputs(db: Db) -> Db {
    let rows = "(2, '2024-01-21', 1), (3, '2024-03-02', 1), (5, '2024-05-05', 1)";
    db.input(&format!("SELECT * FROM values('{COLUMNS}', {rows})"));
    db.input_as(
        "twice.parquet",
        &format!("SELECT * FROM values('{COLUMNS}', {rows}, (2, '2024-04-04', 2))"),
    );
    db.input_as(
        "wider.parquet",
        &format!("SELECT *, 'x' AS s FROM values('id Int32, d Date32, n Int64', {rows})"),
    );
    db.input_as("empty.parquet", &format!("SELECT * FROM values('{COLUMNS}', {rows}) WHERE 0"));
    db.file("in.csv", "id,d,n\n2,2024-01-21,1\n");
    db
}

const OLD_ROWS: &str = "INSERT INTO t VALUES \
    (1, '2024-01-01', 0), (2, '2024-01-20', 0), (3, '2024-02-01', 0), (4, '2024-03-01', 0), (6, '2024-06-01', 0)";

fn table(db: Db, engine: &str) -> Db {
    db.sql(&format!("CREATE TABLE t ({COLUMNS}) ENGINE = {engine};\n{OLD_ROWS}"));
    with_inputs(db)
}

fn monthly(db: Db) -> Db {
    table(db, "MergeTree PARTITION BY toYYYYMM(d) ORDER BY id")
}

/// `statement` without what differs from run to run: the load's id, the time, the bound values.
fn normalised(statement: &str, db: &Db) -> String {
    let lines: Vec<_> = statement.lines().filter(|line| !line.starts_with("-- ")).collect();
    let mut text = lines.join(" ").replace(&db.name, "db");
    if let Some((before, after)) = text.split_once(r#","at":"#) {
        text = before.to_owned() + after.trim_start_matches(|c: char| c.is_ascii_digit());
    }
    let without_id = |piece: &'_ str| {
        let is_id = piece.len() > 16 && piece[..16].bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_id { piece[17..].to_owned() } else { piece.to_owned() }
    };
    text.split("_chload_").map(without_id).collect::<Vec<_>>().join("_chload_")
}

/// `statement`, or for a `DROP` of several tables that of each, as a dry run shows them.
fn one_by_one(statement: &str) -> Vec<String> {
    let dropped = statement.strip_prefix("DROP TABLE IF EXISTS ");
    let Some((tables, rest)) = dropped.and_then(|text| text.split_once(" SYNC")) else {
        return vec![statement.to_owned()];
    };
    tables.split(", ").map(|table| format!("DROP TABLE IF EXISTS {table} SYNC{rest}")).collect()
}

/// The statements among `requests` that change something, but for those of the lease and the ledger.
fn changes(requests: Vec<String>, db: &Db) -> Vec<String> {
    let mut statements = Vec::new();
    for request in requests {
        // A form has the statement as its first field, and an insert has its rows after it.
        let mut statement = request.as_str();
        if let Some((_, field)) = request.split_once("name=\"query\"\r\n\r\n") {
            statement = field.split("\r\n--").next().unwrap();
        } else if let Some(end) = request.find("FORMAT Native\n") {
            statement = &request[..end + "FORMAT Native".len()];
        }
        let is_query = statement.starts_with("SELECT") || statement.starts_with("CHECK GRANT");
        for statement in one_by_one(statement) {
            let coordinates =
                ["_lease`", "_pulse`", "_ledger`"].iter().any(|name| statement.contains(name));
            if !is_query && !coordinates {
                statements.push(normalised(&statement, db));
            }
        }
    }
    // The dry run shows the insert once, however many batches there are.
    statements.dedup_by(|a, b| a == b && a.ends_with("FORMAT Native"));
    statements
}

/// Holds the dry run of `command` against its run, and gives the report and the statements.
#[track_caller]
fn compare(db: &Db, command: &str) -> (Value, Vec<String>) {
    let rehearsal = Proxy::for_db(db, |_, _| Fault::Pass);
    let plan = db.load(&format!("{command} --dry-run {}", rehearsal.flags()));
    let is_query = |request: &String| {
        ["SELECT", "CHECK GRANT", "--"].iter().any(|start| request.starts_with(start))
    };
    assert!(rehearsal.seen().iter().all(is_query), "{command}: {:?}", rehearsal.seen());
    assert_eq!(changes(rehearsal.seen(), db), [""; 0], "{command}");

    let proxy = Proxy::for_db(db, |_, _| Fault::Pass);
    let report = db.load(&format!("{command} {}", proxy.flags()));
    let printed =
        plan["sql"].as_array().unwrap().iter().map(|sql| normalised(sql.as_str().unwrap(), db));
    let sent = changes(proxy.seen(), db);
    assert_eq!(printed.collect::<Vec<_>>(), sent, "{command}");
    for (key, value) in report.as_object().unwrap() {
        if !["seconds", "atomic", "id", "inputs"].contains(&key.as_str()) {
            assert_eq!(&plan[key], value, "{key} of {command}");
        }
    }
    (report, sent)
}

/// Compares each of `commands` on a new database, and gives all statements for a snapshot.
fn transcript(set_up: impl Fn() -> Db, commands: &[&str]) -> String {
    let mut text = String::new();
    for command in commands {
        let (_, statements) = compare(&set_up(), command);
        text += &format!("$ {command}\n");
        for statement in statements {
            let statement = statement.split(" SETTINGS ").next().unwrap();
            text += &format!("{}\n", statement.replace("`db`.", "").replace("_chload_", ""));
        }
        text += "\n";
    }
    text
}

#[test]
fn appends() {
    pin_statements!(transcript(
        || monthly(Db::new()),
        &[
            "append t in.parquet",
            "append t in.csv",
            "append t empty.parquet",
            "append t in.parquet --load-id a",
            "append t wider.parquet --load-id a --schema-evolution add --default s='y'",
        ]
    ));
}

#[test]
fn appends_by_insert() {
    let with_view = || {
        let db = monthly(Db::new());
        db.sql("CREATE MATERIALIZED VIEW v ENGINE = Memory AS SELECT n FROM t");
        db
    };
    pin_statements!(transcript(
        with_view,
        &["append t in.parquet", "append t in.parquet --load-id a"]
    ));
    compare(&table(Db::new(), "Log"), "append t in.parquet");
}

#[test]
fn first_writes() {
    pin_statements!(transcript(
        || with_inputs(Db::new()),
        &[
            "append t in.parquet",
            "append t in.parquet --load-id a --partition-by month(d)",
            "upsert t twice.parquet --key id --duplicates last --partition-by month(d)",
        ]
    ));
    let db = with_inputs(Db::on(&Server::start("", "")));
    let (_, statements) = compare(&db, "replace missing.t in.csv --all");
    assert_eq!(statements[0], "CREATE DATABASE IF NOT EXISTS `missing`");
}

#[test]
fn replaces() {
    pin_statements!(transcript(
        || monthly(Db::new()),
        &[
            "replace t in.parquet --all",
            "replace t in.parquet --present",
            "replace t in.parquet --present --on id",
            "replace t empty.parquet --value 2024-02 --allow-empty",
            "replace t wider.parquet --from 2024-01-15 --to 2024-03 --schema-evolution add",
            "replace t wider.parquet --from 2024-01-15 --to 2024-03 --schema-evolution add --atomic",
        ]
    ));
}

#[test]
fn upserts() {
    pin_statements!(transcript(
        || monthly(Db::new()),
        &[
            "upsert t in.parquet --key id",
            "upsert t twice.parquet --key id --duplicates last",
            "upsert t twice.parquet --key id --duplicates last --atomic",
        ]
    ));
}

#[test]
fn writes_to_a_replacing_table() {
    pin_statements!(transcript(
        || table(Db::new(), "ReplacingMergeTree PARTITION BY toYYYYMM(d) ORDER BY id"),
        &[
            "replace t twice.parquet --from 2024-01-15 --to 2024-04",
            "upsert t twice.parquet --key id --duplicates last",
        ]
    ));
}

#[test]
fn a_scope_that_only_the_server_can_apply() {
    let computed = || {
        let db = with_inputs(Db::new());
        let month = "month UInt32 MATERIALIZED toYYYYMM(d)";
        db.sql(&format!("CREATE TABLE t ({COLUMNS}, {month}) ENGINE = MergeTree PARTITION BY month ORDER BY id;\n{OLD_ROWS}"));
        db
    };
    pin_statements!(transcript(computed, &["replace t in.parquet --from 202402 --to 202403"]));
    for dry_run in ["", "--dry-run"] {
        let command =
            format!("replace t in.parquet --from 202401 --to 202403 --outside error {dry_run}");
        computed().refuses(&command, &["1 row outside the scope, such as 202405"]);
    }
}

#[test]
fn deletes() {
    pin_statements!(transcript(
        || monthly(Db::new()),
        &[
            "delete t --all",
            "delete t --value 2024-02",
            "delete t --value 2024-01-01",
            "delete t --value 2025",
            "delete t --from 2024-01-15 --to 2024-02",
        ]
    ));
}

#[test]
fn writes_to_two_shards() {
    let shards = Server::two_shards();
    let db = with_inputs(Db::on_shards(&shards));
    shards[1].query("default", &format!("CREATE DATABASE {}", db.name)).unwrap();
    for command in [
        "append t twice.parquet --cluster two --shard-by id-4 --partition-by month(d)",
        "append t in.parquet --load-id a",
        "append t in.parquet --load-id a",
        "replace t in.parquet --present",
        "upsert t twice.parquet --key id --duplicates last",
        "replace t wider.parquet --from 2024-03-02 --to 2024-05 --schema-evolution add",
        "delete t --from 2024-01 --to 2024-03",
    ] {
        compare(&db, command);
    }
}

#[test]
fn a_write_through_a_bucket() {
    let (db, folder) = Store::s3().serving(monthly(Db::new()));
    let (_, statements) = compare(&db, &format!("upsert t in.parquet --key id --staging {folder}"));
    assert!(statements[1].contains("FROM s3("), "{statements:?}");
}

#[test]
fn a_load_id_that_was_interrupted_and_then_has_landed() {
    let mut db = monthly(Db::new());
    let append = "append t in.parquet --load-id a";
    let refusing = Proxy::once(&db.server, "MOVE PARTITION", || Fault::Answer(400));
    db.run(&format!("{append} {}", refusing.flags())).fails(3, &["unfinished"]);

    db.shorten_lease(1);
    let (report, statements) = compare(&db, append);
    assert_eq!((&report["rows_written"], statements.len()), (&3.into(), 2));
    let (report, statements) = compare(&db, append);
    assert_eq!((&report["skipped"], statements.len()), (&true.into(), 0));
}

#[test]
fn keys_and_values_that_recur_in_many_batches_count_once() {
    let db = Db::new();
    db.sql(
        "CREATE TABLE t (id UInt64, part UInt8, tag UInt8) ENGINE = MergeTree PARTITION BY part ORDER BY id;
        INSERT INTO t VALUES (1, 9, 1), (999999999, 9, 77)",
    );
    // The rows of the partition 0 all have a later row of their key.
    db.input(
        "SELECT toUInt64(number % 200000) AS id, toUInt8(intDiv(number, 200000)) AS part, toUInt8(1) AS tag \
        FROM numbers(400000) SETTINGS output_format_parquet_row_group_size = 50000",
    );
    db.refuses("upsert t in.parquet --key id --memory 16MiB --dry-run", &["duplicate key"]);
    let plan = db.load("replace t in.parquet --present --on tag --memory 16MiB --dry-run");
    assert_eq!(listed(&plan["partitions_replaced"]), "0 1 9");
    let (report, _) = compare(&db, "upsert t in.parquet --key id --duplicates last --memory 16MiB");
    assert_eq!(report["rows_written"], 200_000);
    assert_eq!(listed(&report["partitions_replaced"]), "1 9");
}

#[test]
fn a_column_of_more_text_than_a_form_holds_gets_a_plan() {
    // A server takes no form of more than 1 GiB. The file is small, and says nothing of its true size.
    let text = Arc::new(StringArray::from(vec!["x".repeat(20_000)]));
    let rows = batch!("text" => DictionaryArray::new(Int8Array::from(vec![0; 55_000]), text));
    let properties =
        WriterProperties::builder().set_statistics_enabled(EnabledStatistics::None).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties)).unwrap();
    writer.write(&rows).unwrap();
    let db = Db::new();
    db.file("in.parquet", writer.into_inner().unwrap());
    db.sql("CREATE TABLE t (text String) ENGINE = MergeTree ORDER BY tuple()");
    for command in ["append t in.parquet", "replace t in.parquet --present --on text"] {
        assert_eq!(db.load(&format!("{command} --dry-run"))["rows_written"], 55_000, "{command}");
    }
}

#[test]
fn a_row_outside_the_scope_does_not_replace_one_inside_it_in_a_replacing_table() {
    let db = Db::new();
    db.sql("CREATE TABLE t (k Int64, s String) ENGINE = ReplacingMergeTree ORDER BY k");
    db.file("in.csv", "k,s\n1,a\n1,b\n2,b\n2,b\n");
    let (report, _) = compare(&db, "replace t in.csv --on s --value a");
    assert_eq!(report["rows_written"], 1);
    assert_eq!(report["rows_outside"], 3);
    assert_eq!(db.rows(), "1 a");
}

#[test]
fn a_dry_run_warns_of_an_unfinished_mutation_that_the_run_refuses() {
    let db = monthly(Db::new());
    db.sql(
        "SYSTEM STOP MERGES t;
        ALTER TABLE t DELETE WHERE id = 1 SETTINGS mutations_sync = 0, alter_sync = 0",
    );
    let warnings = listed(&db.load("upsert t in.parquet --key id --dry-run")["warnings"]);
    assert!(warnings.contains("the run would fail now") && warnings.contains("mutation"));
    db.refuses("upsert t in.parquet --key id", &["unfinished mutation"]);
}
