//! Tables without nullable columns: empty cells, omitted keys, nulls, and columns that the input lacks.

use crate::rig::{Db, Engine, Fault, Proxy, Server, in_order, table};

#[test]
fn an_empty_cell_is_empty_text_where_the_column_holds_no_null() {
    let db = table(
        "id Int32, s String DEFAULT 'x', l LowCardinality(String), f FixedString(2), n Nullable(String)",
    );
    db.file("in.csv", "id,s,l,f,n\n1,,,,\n");
    assert_eq!(db.warnings("append t in.csv"), "");
    assert_eq!(in_order(&db), r"1   \0\0 \N");

    db.file("in.jsonl", "{\"id\": 1, \"s\": null, \"l\": \"\", \"f\": \"\", \"n\": null}\n");
    db.refuses("append t in.jsonl", &["`s`", "null does not fit", "--null-as-default"]);
}

#[test]
fn an_omitted_key_gets_the_default_and_a_null_stays_null() {
    let db = table(
        "id Int32, state Nullable(String) DEFAULT 'new', tags Array(String) DEFAULT ['a'], base Int32 DEFAULT id * 10,
         twice Int32 MATERIALIZED base * 2, more Int32 DEFAULT twice + 1, note Nullable(String)",
    );
    db.file(
        "in.jsonl",
        r#"{"id": 1, "state": "paid", "tags": [], "base": 5, "more": 0, "note": "n"}
           {"id": 2}
           {"id": 3, "state": null, "base": 7}"#,
    );
    let expected = r"1 paid [] 5 0 n | 2 new ['a'] 20 41 \N | 3 \N ['a'] 7 15 \N";
    assert_eq!(db.load("append t in.jsonl --dry-run")["values_defaulted"], 6);
    let columns = db.columns();
    for command in [
        "append t",
        "replace t --all --schema-evolution add",
        "upsert t --key id --duplicates last",
    ] {
        assert_eq!(db.load(&format!("{command} in.jsonl"))["values_defaulted"], 6);
        assert_eq!(db.rows(), expected);
    }
    assert_eq!(db.columns(), columns);
    db.refuses("upsert t in.jsonl --key id --partial", &["line 2", "the record lacks this key"]);
}

#[test]
fn an_omitted_key_without_a_default_needs_a_flag() {
    let db = table("id Int32, n Int32");
    db.file("in.jsonl", "{\"id\": 1, \"n\": 1}\n{\"id\": 2}\n");
    db.refuses("append t in.jsonl", &["line 2", "the record lacks this key", "--null-as-default"]);
    db.load("append t in.jsonl --null-as-default");
    assert_eq!(db.rows(), "1 1 | 2 0");
}

#[test]
fn a_default_decides_the_partition_and_the_scope() {
    let db = Db::new();
    db.sql(
        "CREATE TABLE t (id Int32, day Date DEFAULT toDate('2024-01-01') + id) ENGINE = MergeTree PARTITION BY day ORDER BY id;
         INSERT INTO t VALUES (0, '2024-01-02'), (0, '2024-01-03')",
    );
    db.file("in.jsonl", "{\"id\": 1}\n{\"id\": 2}\n{\"id\": 3, \"day\": \"2024-01-02\"}\n");
    for flags in ["--dry-run", ""] {
        let report = db.load(&format!("replace t in.jsonl --value 2024-01-02 {flags}"));
        assert_eq!([&report["rows_written"], &report["rows_outside"]], [2, 1]);
    }
    assert_eq!(db.rows(), "0 2024-01-03 | 1 2024-01-02 | 3 2024-01-02");
}

#[test]
fn defaults_need_no_more_grants_and_land_once_when_a_request_is_repeated() {
    // The engine of `--local` takes `input()` for a file.
    let of_local =
        if Engine::chosen() == Engine::Current { "<query>GRANT READ ON FILE</query>" } else { "" };
    let grants = &format!(
        "<grants><query>GRANT ALL ON shop.*</query><query>GRANT TABLE ENGINE ON MergeTree</query>{of_local}</grants>"
    );
    let mut db = Db::named(&Server::start("", &Server::user_xml("loader", grants)), "shop");
    db.sql("CREATE TABLE t (id Int32, tag UUID DEFAULT generateUUIDv4()) ENGINE = MergeTree PARTITION BY id ORDER BY id");
    let given = "{\"id\": 1, \"tag\": \"00000000-0000-0000-0000-000000000001\"}\n";
    db.file("in.jsonl", given.to_owned() + &"{\"id\": 2}\n{\"id\": 3}\n".repeat(70_000));
    let proxy = Proxy::once(&db.server, "FORMAT Native", || Fault::CutAfter);

    db.go_through(&proxy.url);
    db.load("append t in.jsonl --user loader");
    assert_eq!(db.sql("SELECT count(), uniqExact(tag) FROM t"), "140001 140001");
}

#[test]
fn defaults_reach_every_shard() {
    let servers = Server::two_shards();
    let db = Db::on_shards(&servers);
    db.file("in.jsonl", "{\"id\": 1, \"n\": 5}\n{\"id\": 2}\n{\"id\": 3}\n");
    db.load("append t in.jsonl --cluster two --shard-by id --default n=id*10");
    assert_eq!(db.rows(), "1 5 | 2 20 | 3 30");
}

#[test]
fn nulls_take_defaults_on_request() {
    let db = table(
        "id Int32, n Int32 DEFAULT id + 1, e Enum8('b' = 2, 'a' = 5), l Array(Int32), m Map(String, Int8), k Nullable(Int8) DEFAULT 9",
    );
    let expected = r"1 2 b [] {} \N | 2 7 a [0,3] {'a':0} 1";
    db.input(
        "SELECT * FROM values('id Int32, n Nullable(Int32), e Nullable(String), l Nullable(String), m Nullable(String), k Nullable(Int8)',
         (1, NULL, NULL, NULL, NULL, NULL), (2, 7, 'a', '[null,3]', '{\"a\":null}', 1))",
    );
    db.file("in.csv", "id,n,e,l,m,k\n1,NA,,,,\n2,7,a,\"[null,3]\",\"{\"\"a\"\":null}\",1\n");
    for input in ["in.parquet --cast", "in.csv"] {
        db.refuses(&format!("replace t {input} --all"), &["--null-as-default"]);
        let report =
            db.load(&format!("replace t {input} --all --null-as-default --schema-evolution add"));
        assert_eq!(report["values_defaulted"], 6);
        assert_eq!(db.rows(), expected);
    }

    db.file("in.csv", "id,n,e,l,m,k\n,1,a,[],{},1\n");
    db.refuses("upsert t in.csv --key id --null-as-default", &["a key cannot be null"]);
}

#[test]
fn a_missing_column_follows_the_policy_whatever_its_type() {
    let db = table("id Int32, p Point, s AggregateFunction(sum, Int32)");
    db.sql("INSERT INTO t SELECT 1, (1, 2), sumState(toInt32(5))");
    db.file("in.csv", "id\n1\n");
    for policy in ["none", "tolerate", "add"] {
        db.refuses(
            &format!("upsert t in.csv --key id --schema-evolution {policy}"),
            &["`p`: the input lacks it", "`s`", "--partial"],
        );
    }
    db.load("upsert t in.csv --key id --partial");
    assert_eq!(db.sql("SELECT p, finalizeAggregation(s) FROM t"), "(1,2) 5");
    db.load("upsert t in.csv --key id --schema-evolution tolerate --null-as-default");
    assert_eq!(db.sql("SELECT p, finalizeAggregation(s) FROM t"), "(0,0) 0");
}

#[test]
fn a_default_reads_the_values_that_its_row_ends_up_with() {
    let db = table(
        "id Int32, made UInt64 DEFAULT rand64(), seen UInt32 MATERIALIZED rand(), tag String DEFAULT toString((made, seen))",
    );
    db.file("in.jsonl", "{\"id\": 1, \"tag\": \"given\"}\n{\"id\": 2}\n");
    for command in ["append t", "replace t --all", "upsert t --key id"] {
        db.load(&format!("{command} in.jsonl --dry-run --assert id>0"));
        db.load(&format!("{command} in.jsonl"));
        assert_eq!(db.sql("SELECT id FROM t WHERE tag = toString((made, seen))"), "2");
    }
    db.refuses("upsert t in.jsonl --key id --duplicates last", &["`tag`", "another value"]);

    db.file("in.jsonl", "{\"id\": 2, \"tag\": null}\n");
    db.refuses("upsert t in.jsonl --key id --partial --null-as-default", &["`made`", "--partial"]);
}

#[test]
fn an_ephemeral_column_has_its_default_too() {
    let db = table("id Int32, raw String EPHEMERAL 'none', text String DEFAULT upper(raw)");
    db.file("in.jsonl", "{\"id\": 1, \"raw\": \"a\"}\n{\"id\": 2}\n");
    db.load("append t in.jsonl");
    assert_eq!(db.rows(), "1 A | 2 NONE");
}

#[test]
fn a_random_value_is_the_same_through_columns_that_are_not_stored() {
    let db = table(
        "id Int32, e UInt64 EPHEMERAL rand64(), m UInt64 DEFAULT e, tag String DEFAULT toString(m)",
    );
    db.file("in.jsonl", "{\"id\": 1, \"tag\": \"given\"}\n{\"id\": 2}\n");
    db.load("append t in.jsonl");
    assert_eq!(db.sql("SELECT id FROM t WHERE tag = toString(m)"), "2");
    db.refuses("upsert t in.jsonl --key id --duplicates last", &["`m`", "another value"]);
}

#[test]
fn a_partial_upsert_takes_a_default_that_reads_a_computed_column() {
    let db =
        table("id Int32, kept String, twice Int32 MATERIALIZED id * 2, n Int32 DEFAULT twice + 1");
    db.sql("INSERT INTO t VALUES (3, 'k', 0)");
    db.file("in.csv", "id,n\n3,\n");
    db.load("upsert t in.csv --key id --partial --null-as-default");
    assert_eq!(db.rows(), "3 k 7");
}
