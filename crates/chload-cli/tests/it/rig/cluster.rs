//! Whole servers that replicate through ZooKeeper.

use std::sync::LazyLock;

use super::engine::Engine;
use super::keeper::KeeperRelay;
use super::{Db, Server, eventually, free_port};

/// The cluster `main`, whose shards have two replicas each.
#[derive(Clone)]
pub struct Cluster {
    /// In the order of their shards. They are named `r1`, `r2` and so on.
    pub servers: Vec<Server>,
    /// Each server's way to ZooKeeper.
    pub keepers: Vec<KeeperRelay>,
}

/// The engine of a database on a cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Database {
    Ordinary,
    Replicated,
}

impl Cluster {
    /// One shard, for the tests that leave its servers running.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Cluster> = LazyLock::new(|| Cluster::start(1));
        &SHARED
    }

    pub fn start(shards: usize) -> Self {
        let engine = Engine::chosen().min(Engine::V25_8);
        let ports: Vec<u16> = (0..2 * shards).map(|_| free_port()).collect();
        let keepers: Vec<_> = ports.iter().map(|_| KeeperRelay::start()).collect();
        let servers =
            std::thread::scope(|scope| {
                let mut starting = Vec::new();
                for (position, keeper) in keepers.iter().enumerate() {
                    let config = config(&ports, position, keeper.port);
                    starting.push(scope.spawn(move || {
                        Server::launch(engine, |launcher| launcher.config += &config)
                    }));
                }
                starting.into_iter().map(|server| server.join().unwrap()).collect()
            });
        Self { servers, keepers }
    }

    /// A new database on all servers. Commands go to the first.
    pub fn db(&self, database: Database) -> Db {
        self.db_of(|name| match database {
            Database::Ordinary => "Atomic".to_owned(),
            Database::Replicated => format!("Replicated('/db/{name}', '{{shard}}', '{{replica}}')"),
        })
    }

    /// The same with the `engine` for a database of a given name.
    pub fn db_of(&self, engine: impl Fn(&str) -> String) -> Db {
        let mut db = Db::uncreated(&self.servers[0]);
        db.peers = self.servers[1..].to_vec();
        for server in &self.servers {
            let create = format!("CREATE DATABASE {} ENGINE = {}", db.name, engine(&db.name));
            server.query("default", &create).unwrap();
        }
        db
    }
}

/// The elements for the server at `position` among those with these native `ports`.
fn config(ports: &[u16], position: usize, keeper: u16) -> String {
    let mut shards = String::new();
    for replicas in ports.chunks(2) {
        shards += "<shard><internal_replication>true</internal_replication>";
        for port in replicas {
            shards += &format!(
                "<replica><host>127.0.0.1</host><port>{port}</port>\
                 <user>admin</user><password>secret</password></replica>"
            );
        }
        shards += "</shard>";
    }
    format!(
        "<tcp_port>{tcp}</tcp_port><interserver_http_port>{interserver}</interserver_http_port>\
         <interserver_http_host>127.0.0.1</interserver_http_host>\
         <interserver_listen_host>127.0.0.1</interserver_listen_host>\
         <zookeeper><node><host>127.0.0.1</host><port>{keeper}</port></node>\
         <session_timeout_ms>8000</session_timeout_ms></zookeeper>\
         <custom_local_disks_base_directory>{disks}/</custom_local_disks_base_directory>\
         <distributed_ddl><path>/ddl/{first}</path></distributed_ddl>\
         <macros><shard>{shard}</shard><replica>r{replica}</replica><cluster>main</cluster></macros>\
         <remote_servers><main>{shards}</main></remote_servers>",
        disks = env!("CARGO_TARGET_TMPDIR"),
        tcp = ports[position],
        interserver = free_port(),
        first = ports[0],
        shard = position / 2 + 1,
        replica = position + 1,
    )
}

impl Db {
    pub fn is_replicated(&self) -> bool {
        self.sql("SELECT engine FROM system.databases WHERE name = currentDatabase()")
            == "Replicated"
    }

    /// Runs a `statement` that defines something, so that all servers have it.
    #[track_caller]
    pub fn define(&self, statement: &str) {
        self.sql(statement);
        if !self.is_replicated() {
            for peer in &self.peers {
                self.sql_on(peer, statement);
            }
        }
    }

    /// Creates a replicated `table` on all servers. `layout` is its clauses after the engine.
    #[track_caller]
    pub fn replicate(&self, table: &str, columns: &str, layout: &str) {
        let mut engine = "ReplicatedMergeTree".to_owned();
        if !self.is_replicated() {
            engine += "('/tables/{shard}/{database}/{table}', '{replica}')";
        }
        self.define(&format!("CREATE TABLE {table} ({columns}) ENGINE = {engine} {layout}"));
    }

    /// Waits until `server` has caught up with the others on `table`.
    pub fn catch_up(&self, server: &Server, table: &str) {
        let mut statements = vec![format!("SYSTEM SYNC REPLICA {table} LIGHTWEIGHT")];
        if self.is_replicated() {
            statements.insert(0, format!("SYSTEM SYNC DATABASE REPLICA {}", self.name));
        }
        for statement in statements {
            // After a restart, a table is read-only for a while.
            eventually(|| server.query(&self.name, &statement).is_ok());
        }
    }

    /// Whether all servers have finished the same mutations of `t`. Catching up does not wait for those.
    fn agrees_on_mutations(&self) -> bool {
        let finished = "SELECT mutation_id FROM system.mutations \
                        WHERE database = currentDatabase() AND table = 't' AND is_done ORDER BY 1";
        let own = self.sql(finished);
        self.peers.iter().all(|peer| self.sql_on(peer, finished) == own)
    }

    /// The result of `query`, which must be the same on all servers once they have caught up on `t`.
    #[track_caller]
    pub fn agreed(&self, query: &str) -> String {
        for server in self.servers() {
            self.catch_up(server, "t");
        }
        eventually(|| self.agrees_on_mutations());
        let result = self.sql(query);
        for peer in &self.peers {
            assert_eq!(self.sql_on(peer, query), result, "the replicas differ");
        }
        result
    }
}
