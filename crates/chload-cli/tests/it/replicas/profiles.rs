//! Users as administrators set them up.

use std::io::Read as _;
use std::time::Duration;

use super::{contents, create_table, input};
use crate::rig::{Cluster, Database, Db, Engine, Run, Server};

/// A user of every server, who is named as the database.
fn create_user(db: &Db, settings: &str) {
    for server in db.servers() {
        db.sql_on(server, &format!("CREATE USER {} IDENTIFIED BY 'secret' {settings}", db.name));
    }
}

fn on_all(db: &Db, statement: &str) {
    for server in db.servers() {
        db.sql_on(server, statement);
    }
}

fn assert_every_write_works(db: &Db) {
    input(db, "in.csv", "2,2024-01-21,1 4,2024-03-01,1");
    for command in [
        "append t in.csv",
        "append t in.csv --load-id a",
        "upsert t in.csv --key id",
        "replace t in.csv --from 2024-01-15 --to 2024-03",
        "delete t --from 2024-01-15 --to 2024-02",
        "clean --pin-database",
    ] {
        db.load(&format!("{command} --user {}", db.name));
    }
    assert_eq!(contents(db), "1:0 4:1");
    assert_eq!(db.leftovers(), "");
}

#[test]
fn writes_work_under_a_demanding_profile() {
    let settings = "SETTINGS insert_quorum = 2, select_sequential_consistency = 1, \
        force_index_by_date = 1, force_primary_key = 1, replace_running_query = 1, \
        allow_experimental_parallel_reading_from_replicas = 1, max_parallel_replicas = 2, \
        cluster_for_parallel_replicas = 'main', parallel_replicas_for_non_replicated_merge_tree = 1, \
        database_replicated_allow_only_replicated_engine = 1, \
        max_execution_time = 100 MIN 10 MAX 200, max_query_size = 300000 MAX 500000, \
        max_partitions_per_insert_block = 100 MIN 1 MAX 1000, \
        min_insert_block_size_rows = 1000000 MIN 1000 MAX 2000000";
    for database in [Database::Ordinary, Database::Replicated] {
        let db = Cluster::shared().db(database);
        create_table(&db);
        create_user(&db, settings);
        on_all(&db, &format!("GRANT CURRENT GRANTS ON *.* TO {}", db.name));
        assert_every_write_works(&db);
        db.load(&format!("append u in.csv --load-id a --user {}", db.name));
    }
}

#[test]
fn the_grants_that_check_names_suffice() {
    for database in [Database::Ordinary, Database::Replicated] {
        let db = Cluster::shared().db(database);
        create_table(&db);
        create_user(&db, "");
        on_all(&db, &format!("GRANT SELECT ON {0}.t TO {0}", db.name));
        let check = format!("check t --user {} --json", db.name);
        let found: serde_json::Value = serde_json::from_slice(&db.run(&check).stdout).unwrap();
        if found["grants_known"] == false {
            assert!(db.sql("SELECT version()").starts_with("24."));
            continue;
        }
        on_all(&db, found["missing_grants"].as_str().unwrap());
        assert_eq!(db.run(&check).json()["missing_grants"], serde_json::Value::Null);
        assert_every_write_works(&db);
    }
}

#[test]
fn a_read_into_a_slow_pipe_outlasts_the_send_timeout() {
    // Only the default profile can set this timeout.
    let impatient = Server::launch(Engine::chosen().min(Engine::V25_8), |launcher| {
        launcher.profile = "<http_send_timeout>1</http_send_timeout>";
    });
    let db = Db::on(&impatient);
    db.sql("CREATE TABLE t ENGINE = MergeTree ORDER BY n AS SELECT number AS n, hex(randomString(500)) AS s FROM numbers(40000)");
    let mut read = db.spawn("read t");
    let mut output = read.stdout.take().unwrap();
    output.read_exact(&mut [0; 4]).unwrap();
    std::thread::sleep(Duration::from_secs(4));
    let rows = std::io::read_to_string(output).unwrap();
    Run::of(read).ok();
    assert_eq!(rows.lines().count(), 40000);
}

#[test]
fn a_quorum_that_cannot_be_lifted_works_once_each_replica_has_been_written_to() {
    let db = Cluster::shared().db(Database::Ordinary);
    create_table(&db);
    create_user(&db, "SETTINGS insert_quorum = 2 CONST");
    on_all(&db, &format!("GRANT CURRENT GRANTS ON *.* TO {}", db.name));
    input(&db, "in.csv", "2,2024-01-21,1");
    let upsert = format!("upsert t in.csv --key id --user {}", db.name);
    db.run(&upsert).fails(1, &["fixes insert_quorum", "once on each replica"]);
    db.load(&format!("{upsert} --url {}", db.peers[0].url));
    assert_every_write_works(&db);
}
