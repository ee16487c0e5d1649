//! A real server, and asking it without going through chload.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use chload::{Connection, Secret};

use super::block_on;
use super::engine::{Engine, Launcher, Process};

#[derive(Clone)]
pub struct Server {
    pub url: String,
    pub user: String,
    pub password: String,
    http: reqwest::Client,
    own: Option<Arc<Own>>,
}

/// The fields drop in this order, so the folder outlives the process.
struct Own {
    process: Mutex<Option<Process>>,
    launcher: Launcher,
    _folder: tempfile::TempDir,
}

/// The folder for this run's servers. Those in statics are never dropped, so each run clears away
/// the folders of the runs that have ended.
fn folder_of_run() -> &'static Path {
    static FOLDER: LazyLock<(PathBuf, File)> = LazyLock::new(|| {
        let runs = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("servers");
        for run in std::fs::read_dir(&runs).into_iter().flatten().flatten() {
            if File::open(run.path().join("lock")).is_ok_and(|lock| lock.try_lock().is_ok()) {
                let _ = std::fs::remove_dir_all(run.path());
            }
        }
        let folder = runs.join(std::process::id().to_string());
        std::fs::create_dir_all(&folder).unwrap();
        let lock = File::create(folder.join("lock")).unwrap();
        lock.lock().unwrap();
        (folder, lock)
    });
    &FOLDER.0
}

impl Server {
    /// The server of most tests: the one in `CHLOAD_TEST_URL`, else one for this run.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Server> =
            LazyLock::new(|| match std::env::var("CHLOAD_TEST_URL") {
                Ok(url) => Server::at(&url),
                Err(_) => Server::start("", ""),
            });
        &SHARED
    }

    /// A server of the test's own, with more elements for `config.xml` and `users.xml`.
    pub fn start(config: &str, users: &str) -> Self {
        let mut engine = Engine::chosen();
        if engine == Engine::V26_3 && !(config.is_empty() && users.is_empty()) {
            engine = Engine::Current;
        }
        Self::launch(engine, |launcher| {
            launcher.config += config;
            launcher.users += users;
        })
    }

    /// Two servers that know each other as the cluster `two`.
    pub fn two_shards() -> [Self; 2] {
        let ports = [super::free_port(), super::free_port()];
        let login = "<user>admin</user><password>secret</password>";
        let shard = |port| {
            format!(
                "<shard><replica><host>127.0.0.1</host><port>{port}</port>{login}</replica></shard>"
            )
        };
        let remote =
            format!("<remote_servers><two>{}</two></remote_servers>", ports.map(shard).concat());
        ports.map(|port| Self::start(&format!("<tcp_port>{port}</tcp_port>{remote}"), ""))
    }

    pub fn in_zone(zone: &'static str) -> Self {
        Self::launch(Engine::chosen(), |launcher| launcher.zone = zone)
    }

    /// The XML for a user whose password is `secret`. `rest` holds its grants and profile.
    pub fn user_xml(name: &str, rest: &str) -> String {
        format!(
            "<{name}><password>secret</password><networks><ip>127.0.0.1</ip></networks>{rest}</{name}>"
        )
    }

    pub fn launch(engine: Engine, configure: impl FnOnce(&mut Launcher)) -> Self {
        let folder = tempfile::tempdir_in(folder_of_run()).unwrap();
        let mut launcher = Launcher::new(engine, folder.path());
        configure(&mut launcher);
        let url = format!("http://admin:secret@127.0.0.1:{}", launcher.port);
        let own = Own { process: Mutex::new(Some(launcher.start())), launcher, _folder: folder };
        Self { own: Some(Arc::new(own)), ..Self::at(&url) }
    }

    /// One that is not the rig's to restart.
    pub fn at(url: &str) -> Self {
        let mut url = reqwest::Url::parse(url).unwrap();
        let user =
            Some(url.username()).filter(|user| !user.is_empty()).unwrap_or("default").to_owned();
        let password = url.password().unwrap_or_default().to_owned();
        url.set_username("").and(url.set_password(None)).unwrap();
        let http = reqwest::Client::builder().pool_max_idle_per_host(0).build().unwrap();
        Self { url: url.into(), user, password, http, own: None }
    }

    pub fn holds_all_years(&self) -> bool {
        self.query("default", "SELECT toDate32OrZero('0001-01-01')").unwrap().starts_with("0001")
    }

    /// Its host and port.
    pub fn address(&self) -> String {
        let url = reqwest::Url::parse(&self.url).unwrap();
        format!("{}:{}", url.host_str().unwrap(), url.port_or_known_default().unwrap())
    }

    pub fn connection(&self) -> Connection {
        Connection::new(&self.url)
            .unwrap()
            .user(&self.user)
            .password(Secret::literal(&self.password))
    }

    pub fn kill(&self) {
        self.take_process().kill();
    }

    pub fn stop(&self) {
        self.take_process().stop();
    }

    fn take_process(&self) -> Process {
        self.own.as_ref().unwrap().process.lock().unwrap().take().unwrap()
    }

    /// Starts it again, on the same port and data.
    pub fn revive(&self) {
        let own = self.own.as_ref().unwrap();
        *own.process.lock().unwrap() = Some(own.launcher.start());
    }

    pub fn query(&self, database: &str, sql: &str) -> Result<String, String> {
        self.bytes(database, sql).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn bytes(&self, database: &str, sql: &str) -> Result<Vec<u8>, String> {
        let settings = "default_format=TSV&wait_end_of_query=1&async_insert=0&max_query_size=100000000&max_partitions_per_insert_block=0\
            &allow_experimental_variant_type=1&allow_experimental_dynamic_type=1&allow_experimental_json_type=1";
        let request = self.http.post(format!("{}?database={database}&{settings}", self.url));
        let request = request.basic_auth(&self.user, Some(&self.password)).body(sql.to_owned());
        // A thread of its own, since a proxy's rule may ask from inside the runtime.
        let ask = async {
            let response = request.send().await.map_err(|cause| cause.to_string())?;
            match response.status().is_success() {
                true => Ok(response.bytes().await.map_err(|cause| cause.to_string())?.to_vec()),
                false => Err(response.text().await.unwrap_or_default()),
            }
        };
        std::thread::scope(|scope| scope.spawn(|| block_on(ask)).join().unwrap())
    }
}
