//! Layouts that are refused, and what is particular to each kind of database.

use super::{COLUMNS, LAYOUT, OLD_ROWS, Setup, contents, create_table, input};
use crate::rig::{Cluster, Database, Db, Fault, Picks, Proxy, listed};

const WRITES: [&str; 4] = [
    "append t in.csv --load-id a",
    "upsert t in.csv --key id",
    "replace t in.csv --all",
    "delete t --value 2024-01",
];

/// Gives each server rows of its own in `t`, and expects every write to leave them.
fn assert_refused(db: &Db, words: &[&str]) {
    for server in db.servers() {
        db.sql_on(server, &format!("INSERT INTO t VALUES {OLD_ROWS}"));
    }
    input(db, "in.csv", "2,2024-01-21,1");
    for command in WRITES.into_iter().chain(["check t"]) {
        db.refuses(command, words);
    }
    for server in db.servers() {
        assert_eq!(db.sql_on(server, "SELECT count(), sum(n) FROM t"), "3 0");
    }
    assert_eq!(db.run("count t").ok(), "3\n");
}

#[test]
fn a_replicated_database_with_two_shards_is_refused() {
    let each_a_shard = |name: &str| format!("Replicated('/db/{name}', '{{replica}}', 'only')");
    let db = Cluster::shared().db_of(each_a_shard);
    db.replicate("t", COLUMNS, LAYOUT);
    assert_refused(&db, &["has 2 shards", "ordinary database"]);
}

#[test]
fn a_plain_table_in_a_database_with_two_replicas_is_refused() {
    let db = Cluster::shared().db(Database::Replicated);
    db.define(&format!("CREATE TABLE t ({COLUMNS}) ENGINE = MergeTree {LAYOUT}"));
    assert_refused(&db, &["is not replicated, but its database is"]);
}

#[test]
fn atomic_works_where_the_database_replicates_the_exchange() {
    let replace = "replace t in.csv --from 2024-01-15 --to 2024-03 --atomic";
    let db = Setup::new(Cluster::shared(), Database::Replicated, Some(Picks::PerConnection));
    create_table(&db);
    input(&db, "in.csv", "2,2024-01-21,1 4,2024-03-01,1");
    for _ in 0..2 {
        assert_eq!(db.load(replace)["atomic"], true);
        assert_eq!(contents(&db), "1:0 2:1 4:1");
    }
    assert_eq!(db.leftovers(), "");

    let db = Cluster::shared().db(Database::Ordinary);
    create_table(&db);
    input(&db, "in.csv", "2,2024-01-21,1");
    db.refuses(replace, &["other replicas would keep the old table"]);
}

#[test]
fn a_new_replica_of_a_table_with_rows_is_not_taken_for_a_new_table() {
    let db = Setup::new(Cluster::shared(), Database::Ordinary, None);
    let engine = "--engine \"ReplicatedMergeTree('/tables/{database}/t', '{replica}')\"";
    input(&db, "first.csv", "1,2024-01-01,1");
    input(&db, "second.csv", "2,2024-01-01,2");
    db.load(&db.by(0, &format!("upsert t first.csv --key id {engine}")));
    let second = db.by(1, &format!("upsert t second.csv --key id {engine}"));
    db.run(&second).fails(3, &["other replicas of the new table already hold rows"]);
    db.load(&second);
    assert_eq!(contents(&db), "1:1 2:2");
}

#[test]
fn an_append_feeds_a_view_once() {
    for database in [Database::Ordinary, Database::Replicated] {
        let db = Setup::new(Cluster::shared(), database, None);
        create_table(&db);
        db.replicate("seen", "id Int32", "ORDER BY id");
        db.define("CREATE MATERIALIZED VIEW v TO seen AS SELECT id FROM t");
        input(&db, "in.csv", "4,2024-03-01,1");
        for (client, id) in ["--load-id a", "--load-id a", "", ""].into_iter().enumerate() {
            db.load(&db.by(client, &format!("append t in.csv {id}")));
        }
        assert_eq!(contents(&db), "1:0 2:0 3:0 4:1 4:1 4:1");
        db.catch_up(&db.server, "seen");
        assert_eq!(db.sql("SELECT count() FROM seen"), "3");
    }
}

#[test]
fn a_table_that_is_made_anew_forgets_its_load_ids_and_clean_drops_its_claims() {
    let db = Cluster::shared().db(Database::Ordinary);
    input(&db, "in.csv", "1,2024-01-01,1");
    let append = "append t in.csv --load-id a \
        --engine \"ReplicatedMergeTree('/tables/{database}/t', '{replica}')\"";
    for _ in 0..2 {
        assert_eq!(db.load(append)["rows_written"], 1);
        assert_eq!(db.load(append)["skipped"], true);
        assert_eq!(listed(&db.load("clean --pin-database")["removed"]), "");
        db.sql("DROP TABLE t SYNC");
    }
    assert!(listed(&db.load("clean --pin-database")["removed"]).ends_with("_claims"));
}

#[test]
fn a_shard_whose_replicas_have_plain_tables_is_refused() {
    let db = Cluster::shared().db(Database::Ordinary);
    db.define(&format!("CREATE TABLE t_local ({COLUMNS}) ENGINE = MergeTree {LAYOUT}"));
    db.define(
        "CREATE TABLE t AS t_local ENGINE = Distributed(main, currentDatabase(), t_local, id)",
    );
    input(&db, "in.csv", "2,2024-01-21,1");
    for command in WRITES {
        db.refuses(command, &["several replicas", "is no replicated table"]);
    }
}

#[test]
fn a_proxy_that_does_not_let_a_load_stay_on_its_replica_is_refused() {
    fn drop_check(parameter: &str) -> Option<String> {
        (!parameter.starts_with("session_check=")).then(|| parameter.to_owned())
    }
    let db = Cluster::shared().db(Database::Ordinary);
    create_table(&db);
    input(&db, "in.csv", "2,2024-01-21,1");
    let proxy = Proxy::start(&db.server, |_, _| Fault::Rewrite(drop_check));
    db.refuses(
        &format!("append t in.csv --url {}", proxy.url),
        &["drops the parameter session_check"],
    );
}

#[test]
fn a_table_that_was_moved_to_another_database_names_what_must_follow_it() {
    let db = Cluster::shared().db(Database::Ordinary);
    let other = Cluster::shared().db(Database::Ordinary);
    let engine = format!("ReplicatedMergeTree('/tables/{}', '{{replica}}')", db.name);
    db.sql(&format!("CREATE TABLE t ({COLUMNS}) ENGINE = {engine} {LAYOUT}"));
    input(&db, "in.csv", "2,2024-01-21,1");
    db.load("append t in.csv --load-id a");
    let append = format!("append {}.t in.csv --load-id a", other.name);
    db.sql(&format!("RENAME TABLE t TO {}.t", other.name));
    db.run(&append).fails(1, &["moved from another database"]);
    for table in db.sql("SHOW TABLES").split(" | ") {
        db.sql(&format!("RENAME TABLE {table} TO {}.{table}", other.name));
    }
    assert_eq!(db.load(&append)["skipped"], true);
}

#[test]
fn a_replicated_table_on_a_disk_of_its_own_is_written_in_place() {
    let disk = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let db = Cluster::shared().db(Database::Ordinary);
    db.sql(&format!(
        "CREATE TABLE t ({COLUMNS}) ENGINE = ReplicatedMergeTree('/tables/{{database}}/t', 'r') {LAYOUT} \
        SETTINGS disk = disk(type = local, path = '{}/');
        INSERT INTO t VALUES {OLD_ROWS}",
        disk.path().display()
    ));
    input(&db, "in.csv", "2,2024-01-21,1");
    db.refuses("upsert t in.csv --key id", &["disk(…)", "--in-place"]);
    db.load("append t in.csv --load-id a");
    db.load("upsert t in.csv --key id --in-place");
    db.load("delete t --value 2024-02");
    assert_eq!(db.rows(), "1 2024-01-01 0 | 2 2024-01-21 1");
}
