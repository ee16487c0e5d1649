//! Real servers, started by the same launcher as `--local`.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex};

use chload::{Connection, Local, LocalServer, Secret};

use super::block_on;

/// Makes grants on engines and system tables count, as they do on a full server.
const CONFIG: &str = "<access_control_improvements>\
    <table_engines_require_grant>true</table_engines_require_grant>\
    <select_from_system_db_requires_grant>true</select_from_system_db_requires_grant>\
    </access_control_improvements>";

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
    process: Mutex<Option<LocalServer>>,
    local: Local,
    _folder: Option<tempfile::TempDir>,
}

impl Server {
    /// The server of most tests: the one in `CHLOAD_TEST_URL`, else one for this run.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Server> =
            LazyLock::new(|| match std::env::var("CHLOAD_TEST_URL") {
                Ok(url) => Server::remote(&url),
                Err(_) => {
                    // A static is never dropped, so each run clears away the folders of those that have ended.
                    let runs = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("servers");
                    for old in std::fs::read_dir(&runs).into_iter().flatten().flatten() {
                        if std::fs::File::open(old.path().join("engine/lock"))
                            .is_ok_and(|lock| lock.try_lock().is_ok())
                        {
                            let _ = std::fs::remove_dir_all(old.path());
                        }
                    }
                    Server::launch(Local::new(runs.join(std::process::id().to_string())), None)
                }
            });
        &SHARED
    }

    /// A server of the test's own, with more elements for `config.xml` and `users.xml`.
    pub fn start(config: &str, users: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self::launch(Local::new(folder.path()).config_xml(config).users_xml(users), Some(folder))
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

    pub fn in_zone(zone: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self::launch(Local::new(folder.path()).timezone(zone), Some(folder))
    }

    /// The XML for a user whose password is `secret`. `rest` holds its grants and profile.
    pub fn user_xml(name: &str, rest: &str) -> String {
        format!(
            "<{name}><password>secret</password><networks><ip>127.0.0.1</ip></networks>{rest}</{name}>"
        )
    }

    fn launch(local: Local, folder: Option<tempfile::TempDir>) -> Self {
        // A password of its own would change with every restart.
        let admin = Self::user_xml(
            "admin",
            "<access_management>1</access_management><named_collection_control>1</named_collection_control>",
        );
        let local = local.config_xml(CONFIG).users_xml(&admin);
        let process = local.start().unwrap();
        let url = reqwest::Url::parse(process.connection().url()).unwrap();
        let own = Own {
            process: Mutex::new(Some(process)),
            local: local.port(url.port().unwrap()),
            _folder: folder,
        };
        Self {
            own: Some(Arc::new(own)),
            ..Self::remote(url.as_str().replace("//", "//admin:secret@").as_str())
        }
    }

    fn remote(url: &str) -> Self {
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
        self.own.as_ref().unwrap().process.lock().unwrap().take().unwrap().kill();
    }

    /// Starts it again, on the same port and data.
    pub fn revive(&self) {
        let own = self.own.as_ref().unwrap();
        *own.process.lock().unwrap() = Some(own.local.start().unwrap());
    }

    pub fn query(&self, database: &str, sql: &str) -> Result<String, String> {
        self.bytes(database, sql).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn bytes(&self, database: &str, sql: &str) -> Result<Vec<u8>, String> {
        let settings = "default_format=TSV&wait_end_of_query=1&async_insert=0&max_query_size=100000000&max_partitions_per_insert_block=0";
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
