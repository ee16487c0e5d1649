//! What the tests share: a server, a database of one's own, the command, and a proxy for faults.

mod balancer;
mod cluster;
mod daemon;
mod data;
mod engine;
mod gate;
mod keeper;
mod proxy;
mod server;
mod stores;

use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
pub use balancer::{Balancer, Picks};
pub use cluster::{Cluster, Database};
pub use daemon::free_port;
pub use data::*;
pub use engine::Engine;
pub use gate::Gate;
pub use proxy::{Fault, Proxy};
pub use server::Server;
pub use stores::Store;

static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    RUNTIME.block_on(work)
}

/// Waits for `condition`, which must come true within a minute.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never came true");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Waits for a message, which must come within a minute.
#[track_caller]
pub fn await_signal<T>(receiver: &mpsc::Receiver<T>) -> T {
    receiver.recv_timeout(Duration::from_secs(60)).expect("the command never came that far")
}

/// Whether something happens before a statement reaches the server, or after it has run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    Before,
    After,
}

/// Builds a batch from `name => array` pairs. A column is nullable if it holds a null.
macro_rules! batch {
    ($($name:expr => $array:expr),+ $(,)?) => {
        arrow_array::RecordBatch::try_from_iter([
            $(($name, std::sync::Arc::new($array) as arrow_array::ArrayRef)),+
        ])
        .unwrap()
    };
}

/// Holds `text` against its snapshot. Older engines get other statements, which are not pinned.
macro_rules! pin_statements {
    ($text:expr) => {
        let text: String = $text;
        if crate::rig::Engine::chosen() == crate::rig::Engine::Current {
            insta::assert_snapshot!(text);
        }
    };
}

/// A database and a folder that belong to one test.
pub struct Db {
    pub name: String,
    pub server: Server,
    /// Set on a cluster. Commands and [`Db::sql`] go to the first shard, `server`.
    pub second_shard: Option<Server>,
    /// The other servers of a [`Cluster`].
    pub peers: Vec<Server>,
    /// More variables for the command.
    pub env: Vec<(String, String)>,
    folder: tempfile::TempDir,
}

impl Db {
    /// A new, empty database on the shared server.
    pub fn new() -> Self {
        Self::on(Server::shared())
    }

    pub fn on(server: &Server) -> Self {
        let db = Self::uncreated(server);
        server.query("default", &format!("CREATE DATABASE {}", db.name)).unwrap();
        db
    }

    /// For a server of the test's own, whose users have grants on this name.
    pub fn named(server: &Server, name: &str) -> Self {
        server.query("default", &format!("CREATE DATABASE {name}")).unwrap();
        let mut db = Self::uncreated(server);
        name.clone_into(&mut db.name);
        db
    }

    /// A name for a database that `server` does not have yet.
    pub fn uncreated(server: &Server) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("t{}_{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let folder = tempfile::tempdir().unwrap();
        Self {
            name,
            server: server.clone(),
            second_shard: None,
            peers: Vec::new(),
            env: Vec::new(),
            folder,
        }
    }

    /// A database on the first of [`Server::two_shards`]. A write creates it on the second.
    pub fn on_shards([first, second]: &[Server; 2]) -> Self {
        let mut db = Self::on(first);
        db.second_shard = Some(second.clone());
        db
    }

    /// From now on, commands go to `url`.
    pub fn go_through(&mut self, url: &str) {
        self.env.push(("CLICKHOUSE_URL".into(), url.into()));
    }

    /// From now on, commands take a load for dead after this many seconds without a heartbeat.
    pub fn shorten_lease(&mut self, seconds: u32) {
        self.env.push(("CHLOAD_TEST_LEASE_SECONDS".into(), seconds.to_string()));
    }

    /// Runs statements separated by `;\n` without going through chload, and gives the last result as
    /// TSV with ` | ` between rows and a space between values.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        self.sql_on(&self.server, statements)
    }

    #[track_caller]
    pub fn sql_on(&self, server: &Server, statements: &str) -> String {
        let mut last = String::new();
        for statement in statements.split(";\n") {
            last = server
                .query(&self.name, statement)
                .unwrap_or_else(|error| panic!("{statement}: {error}"));
        }
        last.trim_end_matches('\n').replace('\t', " ").replace('\n', " | ").replace("\\'", "'")
    }

    pub fn servers(&self) -> impl Iterator<Item = &Server> {
        [&self.server].into_iter().chain(&self.second_shard).chain(&self.peers)
    }

    /// All rows of the table `t`, in order.
    #[track_caller]
    pub fn rows(&self) -> String {
        self.sql("SELECT * FROM t ORDER BY ALL")
    }

    /// The names and types of the columns of `t`.
    pub fn columns(&self) -> String {
        self.sql("SELECT name, type FROM system.columns WHERE database = currentDatabase() AND table = 't' ORDER BY position")
    }

    /// The tables of the database, but for the ledger.
    pub fn tables(&self) -> String {
        self.sql("SELECT name FROM system.tables WHERE database = currentDatabase() AND name NOT LIKE '_chload_ledger%' ORDER BY name")
    }

    /// The tables that a load has left behind, on any server.
    pub fn leftovers(&self) -> String {
        let query = "SELECT name FROM system.tables WHERE database = currentDatabase() \
            AND startsWith(name, '_chload_') AND NOT match(name, '^_chload_(ledger|kept)')";
        self.servers().map(|server| self.sql_on(server, query)).collect()
    }

    /// The definitions of all tables and the rows of `t`: what a refused load must leave as it is.
    pub fn state(&self) -> String {
        let tables = self.sql("SELECT create_table_query FROM system.tables WHERE database = currentDatabase() AND name NOT LIKE '_chload_ledger%' ORDER BY name");
        let rows = self
            .server
            .query(&self.name, "SELECT count(), sum(cityHash64(toString(tuple(*)))) FROM t");
        format!("{tables} {:?}", rows.ok())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file into the folder that commands run in.
    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    /// Writes `batch` as Parquet or as Arrow, by the name's extension.
    pub fn save(&self, name: &str, batch: &RecordBatch) {
        let is_parquet =
            Path::new(name).extension().is_some_and(|extension| extension == "parquet");
        self.file(
            name,
            if is_parquet {
                parquet_bytes(batch, None)
            } else {
                ipc_bytes(std::slice::from_ref(batch))
            },
        );
    }

    /// Has the server write the result of `query` as `in.parquet`.
    pub fn input(&self, query: &str) {
        self.input_as("in.parquet", query);
    }

    pub fn input_as(&self, name: &str, query: &str) {
        self.file(name, self.server.bytes(&self.name, &format!("{query} FORMAT Parquet")).unwrap());
    }

    /// The command, with this database as its default. Arguments split at spaces outside `"…"`.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_chload"));
        for (at, part) in arguments.split('"').enumerate() {
            if at % 2 == 1 {
                command.arg(part)
            } else {
                command.args(part.split_whitespace())
            };
        }
        let foreign = ["CLICKHOUSE_", "AWS_", "AZURE_", "GOOGLE_", "GCS_"];
        for (name, _) in
            std::env::vars().filter(|(name, _)| foreign.iter().any(|start| name.starts_with(start)))
        {
            command.env_remove(name);
        }
        let Server { url, user, password, .. } = &self.server;
        command
            .env("CLICKHOUSE_URL", url)
            .env("CLICKHOUSE_USER", user)
            .env("CLICKHOUSE_PASSWORD", password);
        command.env("CLICKHOUSE_DATABASE", &self.name).current_dir(self.folder.path());
        command.envs(self.env.clone());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn spawn(&self, arguments: &str) -> Child {
        self.command(arguments).spawn().unwrap()
    }

    pub fn run(&self, arguments: &str) -> Run {
        self.pipe(arguments, b"")
    }

    pub fn pipe(&self, arguments: &str, input: &[u8]) -> Run {
        let mut child = self.spawn(arguments);
        let _ = child.stdin.take().unwrap().write_all(input);
        Run::of(child)
    }

    /// Runs a command, and kills it at its first statement that holds `text`.
    pub fn kill_at(&self, arguments: &str, text: &'static str, when: When) {
        let (reached, arrival) = mpsc::channel();
        let (killed, death) = mpsc::channel::<()>();
        let proxy = Proxy::once(&self.server, text, move || {
            reached.send(()).unwrap();
            let _ = death.recv();
            match when {
                When::Before => Fault::CutBefore,
                When::After => Fault::CutAfterDoing(Box::new(|| drop(reached))),
            }
        });
        let mut child = self.spawn(&format!("{arguments} --url {}", proxy.url));
        await_signal(&arrival);
        child.kill().unwrap();
        child.wait().unwrap();
        drop(killed);
        // The channel closes once the statement has been dealt with.
        let _ = arrival.recv();
    }

    /// Runs a command that must succeed, and gives its JSON report.
    #[track_caller]
    pub fn load(&self, arguments: &str) -> serde_json::Value {
        self.run(&format!("{arguments} --json")).json()
    }

    /// Runs a command that must succeed, and gives its warnings.
    #[track_caller]
    pub fn warnings(&self, arguments: &str) -> String {
        listed(&self.load(arguments)["warnings"])
    }

    /// Runs a command that must exit with 1, change nothing, and say all of `words`.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, words: &[&str]) {
        let before = self.state();
        self.run(arguments).fails(1, words);
        assert_eq!(self.state(), before, "{arguments}");
    }

    /// The library's handle on this database.
    pub fn destination(&self) -> chload::Destination {
        chload::Destination::new(self.server.connection().database(&self.name)).unwrap()
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        for server in self.servers() {
            let _ = server.query("default", &format!("DROP DATABASE {} SYNC", self.name));
        }
    }
}

/// A command that has ended.
#[derive(Debug)]
pub struct Run {
    pub status: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Run {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        Self {
            status: output.status.code(),
            stdout: output.stdout,
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    /// Its standard output, given that it succeeded.
    #[track_caller]
    pub fn ok(&self) -> String {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        let mut json: serde_json::Value = serde_json::from_str(&self.ok()).unwrap();
        if let Some(warnings) = json.get_mut("warnings").and_then(|list| list.as_array_mut()) {
            warnings.retain(|warning| !comes_by_chance(warning.as_str().unwrap()));
        }
        json
    }

    #[track_caller]
    pub fn fails(&self, status: i32, words: &[&str]) {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        for word in words {
            assert!(self.stderr.contains(word), "{word:?} is not in: {}", self.stderr);
        }
    }
}

/// Whether `warning` depends on when the server cleans up. The older versions remove replaced parts
/// within seconds, and then a partition that was cleared earlier looks like a lost insert.
pub fn comes_by_chance(warning: &str) -> bool {
    Engine::chosen() != Engine::Current && warning.ends_with("which the server has removed")
}

/// Sends a signal, such as `INT`, to a process that the test started.
pub fn signal(child: &Child, name: &str) {
    assert!(
        Command::new("kill")
            .arg(format!("-{name}"))
            .arg(child.id().to_string())
            .status()
            .unwrap()
            .success()
    );
}

/// A list of strings in a report, as text with spaces between.
pub fn listed(value: &serde_json::Value) -> String {
    value
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item.as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

/// A database with the empty table `t` of these columns.
pub fn table(columns: &str) -> Db {
    let db = Db::new();
    db.sql(&format!("CREATE TABLE t ({columns}) ENGINE = MergeTree ORDER BY tuple()"));
    db
}

/// The rows of `t` in the order of a small input.
pub fn in_order(db: &Db) -> String {
    db.sql("SELECT * FROM t")
}
