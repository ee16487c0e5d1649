//! Programs from the folder of tools, which listen on loopback and end when the tests do.

use std::fs::File;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use super::eventually;

/// A path in `CHLOAD_TEST_TOOLS`, which `scripts/test` fills.
pub fn tool(path: &str) -> PathBuf {
    let default = || concat!(env!("CARGO_TARGET_TMPDIR"), "/../tools").into();
    std::env::var_os("CHLOAD_TEST_TOOLS").map_or_else(default, PathBuf::from).join(path)
}

/// The same for one that a test cannot do without.
#[track_caller]
pub fn installed(path: &str) -> PathBuf {
    assert!(tool(path).exists(), "{path} is missing; scripts/test installs it");
    tool(path)
}

/// A loopback port that nothing listens on. It is below those that the system hands out, so it stays
/// free while its server restarts.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    loop {
        let position =
            std::process::id().wrapping_mul(7919) + TAKEN.fetch_add(1, Ordering::Relaxed);
        let port = 10_000 + (position % 22_000) as u16;
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

/// A process that is killed when this is dropped. If it is not, it must end when its input closes.
pub struct Daemon(Child);

impl Daemon {
    /// Runs `command` in `folder`, where its messages go to the file `log`, and waits for its `port`.
    pub fn start(command: &mut Command, folder: &Path, port: u16) -> Self {
        let log = File::options().create(true).append(true).open(folder.join("log")).unwrap();
        command.current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log);
        let mut daemon = Self(command.spawn().unwrap());
        eventually(|| {
            if daemon.0.try_wait().unwrap().is_some() {
                panic!(
                    "it did not start: {}",
                    std::fs::read_to_string(folder.join("log")).unwrap()
                );
            }
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        daemon
    }

    /// Runs any `program` until the tests end, in a folder that is then removed. The shell expands
    /// `arguments`, in which `$PORT` is the port that this gives.
    pub fn for_good(program: &Path, arguments: &str, env: &[(&str, &str)]) -> u16 {
        let port = free_port();
        let folder = tempfile::tempdir().unwrap().keep();
        let script = format!(r#""$0" {arguments} & read _; kill $!; wait; rm -rf "$1""#);
        let mut command = Command::new("sh");
        command.args(["-c", &script]).arg(program).arg(&folder);
        command.env("PORT", port.to_string()).envs(env.iter().copied());
        std::mem::forget(Self::start(&mut command, &folder, port));
        port
    }

    pub fn signal(&self, name: &str) {
        super::signal(&self.0, name);
    }

    pub fn wait(mut self) {
        eventually(|| self.0.try_wait().unwrap().is_some());
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
