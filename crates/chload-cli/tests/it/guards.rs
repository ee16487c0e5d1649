//! `--max-shrink` and `--assert`, which stop a bad file before it is published.

use crate::rig::{Db, Server};

fn table() -> Db {
    let db = Db::new();
    db.sql(
        "CREATE TABLE t (id Int64, price Int64, twice Int64 MATERIALIZED price * 2) ENGINE = MergeTree ORDER BY id;
        INSERT INTO t SELECT number, 1 FROM numbers(10)",
    );
    db
}

#[test]
fn the_old_rows_that_give_way_are_told_and_may_be_limited() {
    let db = table();
    db.input("SELECT toInt64(number) AS id, toInt64(2) AS price FROM numbers(8)");
    assert!(db.run("replace t in.parquet --all --dry-run").ok().contains("remove   10 rows"));
    for flag in ["--dry-run", "", "--in-place", "--atomic"] {
        let words = ["from 10 rows to 8", "20.0% fewer", "19.5%"];
        db.refuses(&format!("replace t in.parquet --all --max-shrink 19.5% {flag}"), &words);
    }
    db.run("replace t in.parquet --all --max-shrink 20").fails(2, &["such as 20%"]);
    db.run("replace t in.parquet --all --max-shrink 20%")
        .fails(0, &["wrote 8 rows in place of 10"]);
    db.load("replace t in.parquet --all --max-shrink 0%");
}

#[test]
fn an_upsert_is_measured_against_the_whole_table() {
    let db = table();
    db.file("in.csv", "id,op\n1,d\n2,d\n");
    let feed = "upsert t in.csv --key id --delete-when op=d --max-shrink";
    for flag in ["--dry-run", ""] {
        db.refuses(&format!("{feed} 10% {flag}"), &["table would go from 10 rows to 8"]);
    }
    assert_eq!(db.load(&format!("{feed} 20%"))["rows_replaced"], 2);
}

#[test]
fn an_assertion_holds_for_every_row_or_for_their_aggregate() {
    let db = table();
    db.file("in.csv", "id,price\n1,5\n2,-1\n3,-2\n4,-3\n5,-4\n");
    for command in ["append t", "replace t --all", "upsert t --key id --duplicates last"] {
        for flag in ["--dry-run", ""] {
            let refuses = |assertion: &str, words: &[&str]| {
                db.refuses(
                    &format!(
                        "{command} in.csv --assert \"id > 0\" --assert \"{assertion}\" {flag}"
                    ),
                    words,
                );
            };
            refuses("price >= 0", &["4 of 5 rows", "{\"price\":-1,\"id\":2}"]);
            refuses("twice >= 0", &["4 of 5 rows"]);
            refuses("nullIf(id, 1) > 0", &["1 of 5 rows"]);
            refuses("count() > 1000", &["count() is 5"]);
            refuses("colour = 1", &["cannot be checked", "colour"]);
        }
    }
    db.load("replace t in.csv --on id --value 1 --assert \"price > 0\" --assert \"count() = 1\"");
}

#[test]
fn guards_count_all_shards_together_and_stop_a_whole_job() {
    let db = Db::on_shards(&Server::two_shards());
    let shards = format!("--shard-url 2={}", db.second_shard.as_ref().unwrap().url);
    db.file("old.csv", "id\n1\n2\n3\n4\n");
    db.load(&format!("append t old.csv --cluster two --shard-by id {shards}"));
    db.file("in.csv", "id\n2\n4\n6\n7\n");
    let tables = "[[table]]\nname = 'first'\ninput = 'in.csv'\n\
        [[table]]\nname = 't'\ninput = 'in.csv'\nmode = 'replace'\nall = true\nmax_shrink = '0%'\n";
    db.file("job.toml", format!("{tables}assert = ['count() = 5']"));
    db.refuses(&format!("run job.toml {shards}"), &["count() is 4"]);
    db.file("job.toml", format!("{tables}assert = 'count() = 4'"));
    db.load(&format!("run job.toml {shards}"));
    db.file("in.csv", "id\n2\n4\n6\n");
    db.file("job.toml", tables);
    db.refuses(&format!("run job.toml {shards}"), &["from 4 rows to 3"]);
    assert_eq!(db.sql("SELECT count() FROM first"), "4");
}
