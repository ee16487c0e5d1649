//! What ClickHouse Cloud does, as far as real servers on loopback can stand in for it.

use super::{contents, input};
use crate::rig::{Balancer, Cluster, Db, Picks};

#[test]
fn writes_stay_on_one_replica_from_the_first_write_to_a_new_database_on() {
    let replicas = &Cluster::shared().servers;
    let balancer = Balancer::start(replicas, Picks::PerConnection);
    let mut db = Db::uncreated(&replicas[0]);
    db.peers = replicas[1..].to_vec();
    db.go_through(&balancer.url);
    // There, a plain `CREATE DATABASE` makes one that all replicas share.
    let create = format!("CREATE DATABASE {0} ENGINE = Replicated('/db/{0}')", db.name);
    balancer.before("CREATE DATABASE", move || {
        for replica in replicas {
            replica.query("default", &create).unwrap();
        }
    });
    input(&db, "in.csv", "1,2024-01-01,0 2,2024-02-01,0");
    db.load("replace t in.csv --all --partition-by month(d)");
    assert_eq!(contents(&db), "1:0 2:0");

    for round in 1..=6 {
        input(&db, "in.csv", &format!("1,2024-01-01,{round}"));
        db.load("replace t in.csv --value 2024-01 --retries 0");
        assert_eq!(contents(&db), format!("1:{round} 2:0"));
    }
    assert_eq!(db.leftovers(), "");
}
