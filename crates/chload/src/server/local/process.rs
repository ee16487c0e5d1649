//! Waiting for the engine's process to listen, and ending it.

use std::fs;
use std::path::Path;
use std::process::Child;
use std::time::{Duration, Instant};

use crate::base::error::{Error, ErrorKind, Result, shorten};

const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Waits until the engine has written the port that it listens on to the file `port` in `home`.
pub(super) fn await_port(child: &mut Child, home: &Path) -> Result<u16> {
    let deadline = Instant::now() + Duration::from_secs(300);
    loop {
        let written = fs::read_to_string(home.join("port")).unwrap_or_default();
        if let Some(port) = written.strip_suffix('\n').and_then(|port| port.parse().ok()) {
            return Ok(port);
        }
        if !is_running(child) || Instant::now() > deadline {
            return Err(did_not_start(&home.join("log")));
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn did_not_start(log: &Path) -> Error {
    let messages = fs::read_to_string(log).unwrap_or_default();
    let last = shorten(messages.trim().lines().last().unwrap_or("it gave no reason"), 400);
    Error::new(ErrorKind::Connection, format!("the local server did not start: {last}"))
        .with_hint(format!("its messages are in {}", log.display()))
}

/// Stops the engine cleanly, by closing its input. It is killed if it still runs after `grace`.
pub(super) fn stop(child: &mut Child, grace: Duration) {
    let deadline = Instant::now() + grace;
    drop(child.stdin.take());
    while is_running(child) && Instant::now() < deadline {
        std::thread::sleep(POLL_INTERVAL);
    }
    kill(child);
}

/// Kills the engine, and waits until it has ended. It gets no chance to begin a clean stop.
pub(super) fn kill(child: &mut Child) {
    while is_running(child) {
        let _ = child.kill();
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn is_running(child: &mut Child) -> bool {
    matches!(child.try_wait(), Ok(None))
}
