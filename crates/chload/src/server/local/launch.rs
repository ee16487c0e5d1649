//! Configuring a local server, and starting it on its folder.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::install;
use super::process::{await_port, kill, stop};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::secret::Secret;
use crate::options::Connection;
use crate::schema::name::random_id;

/// The engine is reached through a private function of this package, so its version is pinned.
const ENGINE_VERSION: &str = "26.11.1";

/// The version of the folder's layout, kept in its file `format`.
const FORMAT: &str = "1";

/// How to run a local server.
///
/// ```no_run
/// let server = chload::Local::new("./db").start()?;
/// let destination = chload::Destination::new(server.connection())?;
/// # Ok::<(), chload::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Local {
    folder: PathBuf,
    python: PathBuf,
    version: String,
    installed: Option<PathBuf>,
    config: String,
    users: String,
    port: u16,
    timezone: Option<String>,
}

/// A running local server. It stops when this is dropped, or when the process ends in any way.
#[derive(Debug)]
pub struct LocalServer {
    child: Child,
    connection: Connection,
    _lock: File,
}

impl Local {
    /// A server whose data lives in `folder`. `CHLOAD_PYTHON` and `CHLOAD_ENGINE_VERSION` choose
    /// another interpreter than `python3` and another engine than the pinned one.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            python: std::env::var_os("CHLOAD_PYTHON")
                .map_or_else(|| "python3".into(), PathBuf::from),
            version: std::env::var("CHLOAD_ENGINE_VERSION")
                .unwrap_or_else(|_| ENGINE_VERSION.to_owned()),
            installed: std::env::var_os("CHLOAD_SITE_PACKAGES").map(PathBuf::from),
            config: String::new(),
            users: String::new(),
            port: 0,
            timezone: None,
        }
    }

    /// The Python that installs and runs the engine.
    #[must_use]
    pub fn python(mut self, python: impl Into<PathBuf>) -> Self {
        self.python = python.into();
        self
    }

    /// Uses the `chdb-core` in this `site-packages` folder if it is of the wanted version.
    /// `CHLOAD_SITE_PACKAGES` does the same.
    #[must_use]
    #[doc(hidden)]
    pub fn site_packages(mut self, folder: impl Into<PathBuf>) -> Self {
        self.installed = Some(folder.into());
        self
    }

    /// Adds elements to the server's `config.xml`.
    #[must_use]
    #[doc(hidden)]
    pub fn config_xml(mut self, elements: &str) -> Self {
        self.config += elements;
        self
    }

    /// Adds elements to the `<users>` of the server's `users.xml`.
    #[must_use]
    #[doc(hidden)]
    pub fn users_xml(mut self, elements: &str) -> Self {
        self.users += elements;
        self
    }

    /// Listens on this loopback port, in place of one that the system chooses.
    #[must_use]
    #[doc(hidden)]
    pub fn port(mut self, port: u16) -> Self {
        self.port = port;
        self
    }

    /// The server's time zone, in place of this machine's.
    #[must_use]
    #[doc(hidden)]
    pub fn timezone(mut self, zone: impl Into<String>) -> Self {
        self.timezone = Some(zone.into());
        self
    }

    /// Starts the server, and blocks until it listens. The first start installs the engine.
    pub fn start(&self) -> Result<LocalServer> {
        let unusable =
            |cause| Error::disk(format_args!("use the folder {}", self.folder.display()), cause);
        let home = std::path::absolute(self.folder.join("engine")).map_err(unusable)?;
        create_private(&home).map_err(unusable)?;
        let lock = self.lock_folder(&home)?;
        let has_engine =
            |site: &&PathBuf| site.join(format!("chdb_core-{}.dist-info", self.version)).is_dir();
        let engine = match self.installed.as_ref().filter(has_engine) {
            Some(site) => site.clone(),
            None => install::engine(&self.python, &self.version)?,
        };

        let password = format!("{}{}", random_id()?, random_id()?);
        let log = self.configure(&home, &password).map_err(unusable)?;
        let protocols = if self.config.contains("<tcp_port>") { "TCP HTTP" } else { "HTTP" };
        let mut command = Command::new(&self.python);
        command.args(["-I", "-c", include_str!("launch.py")]).arg(engine).arg(&home).arg(protocols);
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        if let Some(zone) = &self.timezone {
            command.env("TZ", zone);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log);
        // Ctrl-C must not reach the server, which is needed to clean up.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child =
            command.spawn().map_err(|cause| install::no_python(&self.python, &cause))?;

        let port = await_port(&mut child, &home).inspect_err(|_| kill(&mut child))?;
        let connection = Connection::new(&format!("http://127.0.0.1:{port}"))?;
        Ok(LocalServer {
            child,
            connection: connection.user("chload").password(Secret::literal(password)),
            _lock: lock,
        })
    }

    /// Locks the folder for this process, and checks that this version can read its layout.
    fn lock_folder(&self, home: &Path) -> Result<File> {
        let shown = self.folder.display();
        let unusable = |cause| Error::disk(format_args!("use the folder {shown}"), cause);
        let lock = File::create(home.join("lock")).map_err(unusable)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(cause)) => return Err(unusable(cause)),
            Err(TryLockError::WouldBlock) => {
                return Err(Error::new(
                    ErrorKind::Conflict,
                    format!("the folder {shown} is in use by another chload"),
                )
                .with_hint("wait for it to end; a local folder serves one process at a time"));
            }
        }
        match fs::read_to_string(home.join("format")).unwrap_or_default().trim() {
            FORMAT => {}
            "" => fs::write(home.join("format"), FORMAT).map_err(unusable)?,
            _ => {
                return Err(Error::config(format!(
                    "the folder {shown} was written by a newer chload"
                )));
            }
        }
        // The engine of a process that was killed takes a moment to stop.
        if let Ok(status) = File::open(home.join("data/status")) {
            let deadline = Instant::now() + Duration::from_secs(20);
            while status.try_lock().is_err() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(20));
            }
        }
        Ok(lock)
    }

    /// Writes the configuration, and returns the file for the engine's messages.
    fn configure(&self, home: &Path, password: &str) -> io::Result<File> {
        let users_file = home.join("users.xml");
        let escaped = users_file.to_string_lossy().replace('&', "&amp;").replace('<', "&lt;");
        let Self { config, users, port, .. } = self;
        let config = format!(
            "<clickhouse><listen_host>127.0.0.1</listen_host><http_port>{port}</http_port>\
             <users_config>{escaped}</users_config>{config}</clickhouse>"
        );
        // The engine logs itself in as `default`, which therefore has no password. Allowing that
        // user one session, the engine's own, keeps everyone else on this machine out.
        let loopback = "<networks><ip>127.0.0.1</ip></networks><quota>default</quota>";
        let users = format!(
            "<clickhouse><quotas><default/></quotas>\
             <profiles><default/><boot><max_sessions_for_user>1</max_sessions_for_user></boot>\
             <readonly><readonly>1</readonly></readonly></profiles><users>\
             <default><password/>{loopback}<profile>boot</profile></default>\
             <chload><password>{password}</password>{loopback}<profile>default</profile>\
             <access_management>1</access_management><named_collection_control>1</named_collection_control></chload>\
             {users}</users></clickhouse>"
        );
        fs::write(home.join("config.xml"), config)?;
        fs::write(users_file, users)?;
        fs::write(home.join("port"), "")?;
        File::create(home.join("log"))
    }
}

/// Creates a folder that only its owner can enter, since it holds the data and the password.
fn create_private(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    #[cfg(unix)]
    fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    Ok(())
}

impl LocalServer {
    /// The connection to this server, with a password made for this run.
    pub fn connection(&self) -> Connection {
        self.connection.clone()
    }

    /// The password of that connection's user, `chload`, for other clients.
    pub fn password(&self) -> Result<String> {
        self.connection.password.reveal()
    }

    /// Ends the server at once, as a crash would.
    #[doc(hidden)]
    pub fn kill(mut self) {
        kill(&mut self.child);
    }
}

impl Drop for LocalServer {
    fn drop(&mut self) {
        stop(&mut self.child, Duration::from_secs(20));
    }
}
