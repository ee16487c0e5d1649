//! Running subscribers whenever their inputs have a new version.

use std::sync::Arc;
use std::time::Duration;

use super::follower::{Follower, WatchSettings};
use super::subscriber::Subscriber;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::monitor::Monitor;
use crate::base::report::Report;
use crate::destination::Destination;
use crate::pipeline::RejectsFiles;

/// Keeps subscribers running until it is cancelled. Each runs on its own, so one that fails or is
/// slow holds up no other. Every run and failure is logged through `tracing`.
#[derive(Clone)]
pub struct Watch {
    settings: WatchSettings,
}

impl Watch {
    /// A watch that ends when `monitor` is cancelled.
    pub fn new(monitor: Monitor) -> Self {
        let settings = WatchSettings {
            interval: Duration::from_secs(1),
            settle: Duration::from_secs(2),
            monitor,
            observer: Arc::new(|_| {}),
        };
        Self { settings }
    }

    /// How often the inputs are listed; every second by default, and less often where that is slow.
    #[must_use]
    pub fn interval(mut self, interval: Duration) -> Self {
        self.settings.interval = interval;
        self
    }

    /// How long the inputs must stay as they are before a run; two seconds by default. This waits
    /// for files that are still being written, and joins a burst of changes into one run.
    #[must_use]
    pub fn settle(mut self, settle: Duration) -> Self {
        self.settings.settle = settle;
        self
    }

    /// Calls `observer` with the outcome of each run. It must not block.
    #[must_use]
    pub fn on_run(
        mut self,
        observer: impl Fn(Result<&[Report], &Error>) + Send + Sync + 'static,
    ) -> Self {
        self.settings.observer = Arc::new(observer);
        self
    }

    /// Watches until cancelled. It fails only at the start: if a server refuses the user, or the
    /// location of an input or trigger cannot be reached.
    pub async fn run(&self, subscribers: &[(Destination, Subscriber)]) -> Result<()> {
        let rejects = RejectsFiles::default();
        let mut followers = Vec::new();
        for (destination, subscriber) in subscribers {
            let mut subscriber = subscriber.clone();
            subscriber.rejects = Some(rejects.clone());
            let starting = Follower::start(&self.settings, destination, subscriber);
            match self.settings.monitor.unless_cancelled(starting).await {
                Ok(follower) => followers.push(follower.follow()),
                Err(error) if error.kind() == ErrorKind::Cancelled => return Ok(()),
                Err(error) => return Err(error),
            }
        }
        futures_util::future::join_all(followers).await;
        Ok(())
    }
}

impl std::fmt::Debug for Watch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Watch")
            .field("interval", &self.settings.interval)
            .field("settle", &self.settings.settle)
            .finish_non_exhaustive()
    }
}
