//! A `Distributed` table on two shards of two replicas.

use super::{contents, create_table, input};
use crate::docs;
use crate::rig::{Balancer, Cluster, Database, Db, Picks, Store, listed};

/// The ids in the table of each server.
fn ids(db: &Db) -> Vec<String> {
    let mut ids = Vec::new();
    for server in db.servers() {
        db.catch_up(server, "t_local");
        ids.push(db.sql_on(server, "SELECT arraySort(groupArray(id)) FROM t_local"));
    }
    ids
}

#[test]
fn every_command_works_behind_a_balancer_and_with_a_first_replica_down() {
    let cluster = Cluster::start(2);
    let balancer = Balancer::start(&cluster.servers, Picks::PerRequest);
    let mut db = cluster.db(Database::Ordinary);
    db.go_through(&balancer.url);
    input(&db, "in.csv", "1,2024-01-01,0 2,2024-01-02,0 3,2024-02-01,0 4,2024-02-02,0");
    let create = "append t in.csv --cluster main --shard-by assumeNotNull(id) --partition-by month(d) --load-id a";
    for _ in 0..2 {
        db.load(create);
    }
    assert_eq!(ids(&db), ["[2,4]", "[2,4]", "[1,3]", "[1,3]"]);
    for server in db.servers() {
        assert_eq!(db.sql_on(server, "SELECT count() FROM t"), "4");
    }
    db.load("delete t --value 2024-02-01");
    assert_eq!(ids(&db), ["[2,4]", "[2,4]", "[1]", "[1]"]);

    let shared =
        cluster.db_of(|name| format!("Replicated('/db/{name}/{{shard}}', '1', '{{replica}}')"));
    input(&shared, "in.csv", "1,2024-01-01,0");
    shared.refuses(create, &["are in Replicated databases"]);
    drop(shared);

    cluster.servers[2].stop();
    let directly = format!("--url {} --timeout 20s", cluster.servers[0].url);
    input(&db, "new.csv", "5,2024-01-01,0 6,2024-03-01,0");
    db.load(&format!("upsert t new.csv --key d {directly}"));
    db.load("replace t new.csv --from 2024-01-01 --to 2024-03 --timeout 20s");
    assert_eq!(db.load(&format!("{create} {directly}"))["skipped"], true);
    db.run("append u in.csv --cluster main --shard-by assumeNotNull(id)")
        .fails(1, &["a replica of shard 2 was not reached"]);
    let store = Store::s3();
    db.env.extend(store.env.clone());
    for (id, day) in [(5, "2024-01-01"), (6, "2024-03-01")] {
        db.input(&format!("SELECT {id} AS id, toDate32('{day}') AS d, 1 AS n"));
        store.put(&format!("stage/{}/{id}.parquet", db.name), &db.path("in.parquet"));
    }
    db.load(&format!("replace t s3://stage/{} --all --pull {directly}", db.name));
    cluster.servers[2].revive();
    assert_eq!(ids(&db), ["[6]", "[6]", "[5]", "[5]"]);
    assert_eq!(db.sql("SELECT sum(n) FROM t"), "2");
    assert_eq!(db.leftovers(), "");
}

#[test]
fn replicas_share_the_files_of_a_pull() {
    for database in [Database::Ordinary, Database::Replicated] {
        let store = Store::s3();
        let (db, url) = store.serving(Cluster::shared().db(database));
        create_table(&db);
        for id in [7, 8] {
            db.input(&format!("SELECT {id} AS id, toDate32('2024-01-01') AS d, 1 AS n"));
            store.put(&format!("{url}/{id}.parquet"), &db.path("in.parquet"));
        }
        let replace = format!("replace t {url} --pull --value 2024-01-01");
        assert!(listed(&db.load(&format!("{replace} --dry-run"))["sql"]).contains("s3Cluster("));
        db.load(&replace);
        assert_eq!(contents(&db), "2:0 3:0 7:1 8:1");
    }
}

#[test]
fn the_guide_for_clusters_shows_what_the_commands_print() {
    let cluster = Cluster::start(2);
    docs::follow(&cluster.db(Database::Ordinary), docs::CLUSTER_GUIDE.as_ref());
}
