//! Tables with two replicas, on whole servers that share a ZooKeeper.

use std::ops::Deref;

use crate::rig::{Balancer, Cluster, Database, Db, Fault, Picks, Proxy, Server};

/// Runs each `fn(Setup)` in both kinds of database: directly, and behind each kind of balancer.
macro_rules! in_every_setup {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use crate::rig::{Cluster, Database::*, Picks::*};

            in_every_setup!(@$test ordinary, Ordinary, None);
            in_every_setup!(@$test ordinary_per_request, Ordinary, Some(PerRequest));
            in_every_setup!(@$test ordinary_per_connection, Ordinary, Some(PerConnection));
            in_every_setup!(@$test replicated, Replicated, None);
            in_every_setup!(@$test replicated_per_request, Replicated, Some(PerRequest));
            in_every_setup!(@$test replicated_per_connection, Replicated, Some(PerConnection));
        }
    )+};
    (@$test:ident $name:ident, $database:expr, $picks:expr) => {
        #[test]
        fn $name() {
            super::$test(crate::replicas::Setup::new(Cluster::shared(), $database, $picks));
        }
    };
}

mod changes;
mod cloud;
mod layouts;
mod once;
mod outages;
mod profiles;
mod reloads;
mod shards;
mod sweep;
mod writes;

const COLUMNS: &str = "id Int32, d Date32, n Int32";
const LAYOUT: &str = "PARTITION BY toYYYYMM(d) ORDER BY id";
const OLD_ROWS: &str = "(1, '2024-01-01', 0), (2, '2024-01-20', 0), (3, '2024-02-01', 0)";

/// A database on two replicas, and the way to them.
struct Setup {
    db: Db,
    /// Where two clients send their commands: each to its replica, or both to the balancer.
    urls: [String; 2],
    _balancer: Option<Balancer>,
}

impl Setup {
    fn new(cluster: &Cluster, database: Database, picks: Option<Picks>) -> Self {
        let mut db = cluster.db(database);
        let balancer = picks.map(|picks| Balancer::start(&cluster.servers, picks));
        let urls = [0, 1].map(|replica| match &balancer {
            Some(balancer) => balancer.url.clone(),
            None => cluster.servers[replica].url.clone(),
        });
        db.go_through(&urls[0]);
        Self { db, urls, _balancer: balancer }
    }

    /// `command`, as the first or the second client runs it.
    fn by(&self, client: usize, command: &str) -> String {
        format!("{command} --url {}", self.urls[client % 2])
    }
}

impl Deref for Setup {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.db
    }
}

/// Gives all replicas the table `t`, with rows in two months.
fn create_table(db: &Db) {
    db.replicate("t", COLUMNS, LAYOUT);
    db.sql(&format!("INSERT INTO t VALUES {OLD_ROWS}"));
    assert_eq!(contents(db), "1:0 2:0 3:0");
}

/// Writes a CSV file of rows for `t`, which are given with spaces between.
fn input(db: &Db, name: &str, rows: &str) {
    db.file(name, format!("id,d,n\n{}\n", rows.replace(' ', "\n")));
}

/// A proxy before a `server` that lags, which lets it fetch the parts of `table` only once a command
/// asks it to catch up on them.
fn resuming_fetches(server: &Server, database: &str, table: &str) -> Proxy {
    let table = format!("`{database}`.`{table}`");
    let lagging = server.clone();
    Proxy::start(server, move |_, statement| {
        if statement.starts_with(&format!("SYSTEM SYNC REPLICA {table}")) {
            lagging.query("default", &format!("SYSTEM START FETCHES {table}")).unwrap();
        }
        Fault::Pass
    })
}

/// Each row of `t` as `id:n`, on which all replicas must agree.
#[track_caller]
fn contents(db: &Db) -> String {
    db.agreed("SELECT concat(toString(id), ':', toString(n)) FROM t ORDER BY id, n")
        .replace(" | ", " ")
}
