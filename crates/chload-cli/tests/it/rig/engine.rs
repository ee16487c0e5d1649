//! The versions of ClickHouse that the tests run, and how each is started.

use std::path::{Path, PathBuf};
use std::process::Command;

use chload::{Local, LocalServer};

use super::daemon::{Daemon, free_port, installed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Engine {
    V24_8,
    V25_8,
    /// It cannot listen, so `front.py` speaks HTTP for it. It has no users and takes no configuration.
    V26_3,
    /// The one that `--local` runs.
    Current,
}

impl Engine {
    /// The one that `CHLOAD_TEST_ENGINE` names.
    pub fn chosen() -> Self {
        match std::env::var("CHLOAD_TEST_ENGINE").as_deref() {
            Ok("24.8") => Self::V24_8,
            Ok("25.8") => Self::V25_8,
            Ok("26.3") => Self::V26_3,
            Ok(other) => panic!("CHLOAD_TEST_ENGINE is {other}, and not 24.8, 25.8 or 26.3"),
            Err(_) => Self::Current,
        }
    }
}

/// Makes grants on engines and system tables count, as they do in a packaged server.
const STRICT_GRANTS: &str = "<access_control_improvements>\
    <table_engines_require_grant>true</table_engines_require_grant>\
    <select_from_system_db_requires_grant>true</select_from_system_db_requires_grant>\
    </access_control_improvements>";

/// What a whole server needs to run inside Python, on a small machine, and to speak to nobody else.
const WHOLE_SERVER: &str = "<listen_host>127.0.0.1</listen_host><path>./data/</path>\
    <logger><level>warning</level><console>1</console></logger>\
    <user_directories><users_xml><path>users.xml</path></users_xml>\
    <local_directory><path>./access/</path></local_directory></user_directories>\
    <skip_binary_checksum_checks>true</skip_binary_checksum_checks>\
    <mlock_executable>false</mlock_executable>\
    <send_crash_reports><enabled>false</enabled></send_crash_reports>\
    <background_schedule_pool_size>32</background_schedule_pool_size>\
    <asynchronous_metrics_update_period_s>600</asynchronous_metrics_update_period_s>\
    <shutdown_wait_unfinished>0</shutdown_wait_unfinished>";

/// How to start one server, again and again on the same port and data.
pub struct Launcher {
    pub engine: Engine,
    pub folder: PathBuf,
    pub port: u16,
    /// More elements for `config.xml`, and for the `<users>` of `users.xml`.
    pub config: String,
    pub users: String,
    /// The settings of a whole server's default profile.
    pub profile: &'static str,
    pub zone: &'static str,
}

pub enum Process {
    Local(Box<LocalServer>),
    Daemon(Daemon),
}

impl Launcher {
    pub fn new(engine: Engine, folder: &Path) -> Self {
        let powers = "<access_management>1</access_management>\
            <named_collection_control>1</named_collection_control>";
        Self {
            engine,
            folder: folder.to_owned(),
            port: free_port(),
            config: STRICT_GRANTS.to_owned(),
            users: super::Server::user_xml("admin", powers),
            profile: "",
            zone: "UTC",
        }
    }

    pub fn start(&self) -> Process {
        match self.engine {
            Engine::V24_8 => self.start_whole_server("24.8"),
            Engine::V25_8 => self.start_whole_server("25.8"),
            Engine::V26_3 => self.run(include_str!("front.py"), "26.3"),
            Engine::Current => {
                let local = Local::new(&self.folder).port(self.port).timezone(self.zone);
                let local = local.config_xml(&self.config).users_xml(&self.users);
                Process::Local(Box::new(local.start().unwrap()))
            }
        }
    }

    fn start_whole_server(&self, version: &str) -> Process {
        let Self { port, config, users, profile, .. } = self;
        let config =
            format!("<clickhouse>{WHOLE_SERVER}<http_port>{port}</http_port>{config}</clickhouse>");
        let users = format!(
            "<clickhouse><profiles><default>{profile}</default>\
             <readonly><readonly>1</readonly></readonly></profiles>\
             <users>{users}</users></clickhouse>"
        );
        std::fs::write(self.folder.join("config.xml"), config).unwrap();
        std::fs::write(self.folder.join("users.xml"), users).unwrap();
        self.run(include_str!("full_server.py"), version)
    }

    fn run(&self, script: &str, version: &str) -> Process {
        let mut command = Command::new("python3");
        command.args(["-c", script]).arg(installed(&format!("servers/{version}")));
        command.arg(self.port.to_string()).env("TZ", self.zone);
        command.env("CLICKHOUSE_WATCHDOG_ENABLE", "0").env("AWS_EC2_METADATA_DISABLED", "true");
        Process::Daemon(Daemon::start(&mut command, &self.folder, self.port))
    }
}

impl Process {
    /// Ends it as a crash would.
    pub fn kill(self) {
        match self {
            Self::Local(server) => server.kill(),
            Self::Daemon(daemon) => drop(daemon),
        }
    }

    /// Ends it as an administrator would.
    pub fn stop(self) {
        match self {
            Self::Local(server) => drop(server),
            Self::Daemon(daemon) => {
                daemon.signal("TERM");
                daemon.wait();
            }
        }
    }
}
