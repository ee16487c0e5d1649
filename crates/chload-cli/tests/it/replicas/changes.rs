//! Small changes and other clients' inserts, on replicas.

use super::{Setup, contents, create_table, input};
use crate::rig::{Cluster, Database, Fault, Proxy, listed};

fn both_databases() -> [Setup; 2] {
    [Database::Ordinary, Database::Replicated]
        .map(|database| Setup::new(Cluster::shared(), database, None))
}

#[test]
fn feeds_and_writes_in_place_reach_both_replicas() {
    for db in both_databases() {
        create_table(&db);
        input(&db, "in.csv", "2,2024-01-21,5");
        db.load("replace t in.csv --from 2024-01-15 --to 2024-01 --in-place");
        db.load(&db.by(1, "upsert t in.csv --key id --in-place"));
        assert_eq!(contents(&db), "1:0 2:5 3:0");

        let feed = "upsert t feed.csv --key id --version-column n --delete-when op=d";
        db.file("feed.csv", "id,d,n,op\n1,,1,d\n2,2024-01-21,4,u\n4,2024-03-01,1,c\n");
        db.load(&format!("{feed} --in-place"));
        db.file("feed.csv", "id,n,op\n3,7,u\n4,2,d\n");
        db.load(&db.by(1, &format!("{feed} --partial")));
        assert_eq!(contents(&db), "2:5 3:7");
        assert_eq!(db.leftovers(), "");
    }
}

#[test]
fn a_small_upsert_into_a_large_partition_reaches_both_replicas() {
    for db in both_databases() {
        create_table(&db);
        db.sql("INSERT INTO t SELECT number + 10, '2024-01-05', 0 FROM numbers(120000)");
        for round in 1..=2 {
            input(&db, "in.csv", &format!("2,2024-01-21,{round} 10,2024-01-05,{round}"));
            let report = db.load(&db.by(round, "upsert t in.csv --key id"));
            assert_eq!(listed(&report["warnings"]), "");
        }
        assert_eq!(db.agreed("SELECT count(), uniqExact(id), sum(n) FROM t"), "120003 120003 4");
    }
}

#[test]
fn an_insert_on_the_other_replica_just_before_a_swap_is_exit_3() {
    for db in both_databases() {
        create_table(&db);
        input(&db, "in.csv", "2,2024-01-21,5");
        let other = db.peers[0].clone();
        let name = db.name.clone();
        let proxy = Proxy::once(&db.server, "`t` REPLACE PARTITION", move || {
            other.query(&name, "INSERT INTO t VALUES (9, '2024-01-09', 9)").unwrap();
            Fault::Pass
        });
        db.run(&format!("upsert t in.csv --key id {}", proxy.flags())).fails(3, &["202401"]);
    }
}
