//! Running subscribers whenever their inputs have a new version.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};

use super::subscriber::{Snapshot, Subscriber};
use super::version::Consumed;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::monitor::Monitor;
use crate::base::report::Report;
use crate::destination::Destination;
use crate::input::bucket::Stores;
use crate::input::{Dataset, missing_folder};
use crate::pipeline::RejectsFiles;

type Observer = dyn Fn(Result<&[Report], &Error>) + Send + Sync;

/// Keeps subscribers running until it is cancelled. Each runs on its own, so one that fails or is slow
/// holds up no other. Every run and failure is logged through `tracing`.
#[derive(Clone)]
pub struct Watch {
    interval: Duration,
    settle: Duration,
    monitor: Monitor,
    observer: Arc<Observer>,
}

impl Watch {
    /// A watch that ends when `monitor` is cancelled.
    pub fn new(monitor: Monitor) -> Self {
        Self {
            interval: Duration::from_secs(1),
            settle: Duration::from_secs(2),
            monitor,
            observer: Arc::new(|_| {}),
        }
    }

    /// How often the inputs are listed; every second by default, and less often where that is slow.
    #[must_use]
    pub fn interval(mut self, interval: Duration) -> Self {
        self.interval = interval;
        self
    }

    /// How long the inputs must stay as they are before a run; two seconds by default. This waits
    /// for files that are still being written, and joins a burst of changes into one run.
    #[must_use]
    pub fn settle(mut self, settle: Duration) -> Self {
        self.settle = settle;
        self
    }

    /// Calls `observer` with the outcome of each run. It must not block.
    #[must_use]
    pub fn on_run(
        mut self,
        observer: impl Fn(Result<&[Report], &Error>) + Send + Sync + 'static,
    ) -> Self {
        self.observer = Arc::new(observer);
        self
    }

    /// Watches until cancelled. It fails only at the start: if a server refuses the user, or the
    /// location of an input or trigger cannot be reached.
    pub async fn run(&self, subscribers: &[(Destination, Subscriber)]) -> Result<()> {
        let rejects = RejectsFiles::default();
        let mut subscribers = subscribers.to_vec();
        for (_, subscriber) in &mut subscribers {
            subscriber.rejects = Some(rejects.clone());
        }
        let mut followers = Vec::new();
        for (destination, subscriber) in &subscribers {
            let stores = subscriber.stores();
            let check = async {
                subscriber.identity(destination)?;
                subscriber
                    .triggers
                    .iter()
                    .try_for_each(|path| require_parent(&subscriber.base, path))?;
                destination.client().server().await?;
                subscriber.snapshot(&stores).await
            };
            match self.monitor.unless_cancelled(check).await {
                Err(error) if error.kind() == ErrorKind::Cancelled => return Ok(()),
                checked => drop(checked?),
            }
            let follower =
                Follower { watch: self, destination, subscriber, stores, seen: HashMap::new() };
            followers.push(follower.follow());
        }
        futures_util::future::join_all(followers).await;
        Ok(())
    }
}

impl std::fmt::Debug for Watch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Watch")
            .field("interval", &self.interval)
            .field("settle", &self.settle)
            .finish_non_exhaustive()
    }
}

/// A trigger need not exist yet, but one in a folder that does not would never fire.
fn require_parent(base: &Path, trigger: &Path) -> Result<()> {
    let Some(folder) = missing_folder(base, trigger) else {
        return Ok(());
    };
    Err(Error::config(format!(
        "the trigger {} cannot be reached: there is no folder {}",
        trigger.display(),
        folder.display()
    )))
}

/// Whether the same version would fail the same way again.
fn is_final(error: &Error) -> bool {
    !error.is_transient()
}

struct Follower<'a> {
    watch: &'a Watch,
    destination: &'a Destination,
    subscriber: &'a Subscriber,
    stores: Stores,
    /// Each input file's mark, and since when it has had it.
    seen: HashMap<Arc<str>, (String, Instant)>,
}

impl Follower<'_> {
    async fn follow(mut self) {
        let backoff = || {
            ExponentialBuilder::new()
                .with_jitter()
                .with_max_delay(Duration::from_secs(120))
                .without_max_times()
                .build()
        };
        let (mut delays, mut handled) = (backoff(), None);
        let monitor = &self.watch.monitor;
        while !monitor.is_cancelled() {
            let (error, is_final) =
                match monitor.unless_cancelled(self.next(handled.as_deref())).await {
                    Ok(snapshot) => {
                        let Snapshot { inputs, version } = snapshot.clone();
                        let outcome = self.consume(snapshot).await;
                        let outcome =
                            outcome.map_err(|error| Dataset::concat(&inputs).true_cause(error));
                        if outcome.as_ref().map_or_else(is_final, |complete| *complete) {
                            handled = version;
                        }
                        let Err(error) = outcome else {
                            delays = backoff();
                            continue;
                        };
                        (error.clone(), is_final(&error))
                    }
                    Err(error) => (error, false),
                };
            if error.kind() == ErrorKind::Cancelled {
                continue;
            }
            (self.watch.observer)(Err(&error));
            if is_final {
                tracing::error!("error: {error}\n  waiting for the next version");
            } else {
                let delay = delays.next().unwrap_or_default();
                tracing::error!("error: {error}\n  trying again in {delay:.0?}");
                let _ = tokio::time::timeout(delay, monitor.cancelled()).await;
            }
        }
    }

    /// Waits for a version other than `handled`, and for the inputs to come to rest.
    async fn next(&mut self, handled: Option<&str>) -> Result<Snapshot> {
        /// Single files that keep arriving are loaded after this many times the settling time.
        const PATIENCE: u32 = 15;
        let settle = self.watch.settle;
        let mut state = None;
        let (mut since, mut due) = (Instant::now(), None);
        loop {
            let start = Instant::now();
            let mut snapshot = self.subscriber.snapshot(&self.stores).await?;
            // An idle watcher spends a fiftieth of its time listing at most.
            let pace = self.watch.interval.max(start.elapsed() * 50);
            if snapshot.version.is_none() || snapshot.version.as_deref() == handled {
                (state, due) = (None, None);
                tokio::time::sleep(pace).await;
                continue;
            }
            let now = Some((snapshot.version.clone(), Dataset::concat(&snapshot.inputs).version()));
            if now != state {
                (state, since) = (now, Instant::now());
            }
            if start.saturating_duration_since(since) >= settle && since <= start {
                self.seen.clear();
                return Ok(snapshot);
            }
            if !self.subscriber.has_versions() {
                self.keep_resting(&mut snapshot.inputs);
                if due.get_or_insert(start).elapsed() >= settle.saturating_mul(PATIENCE) {
                    return Ok(Snapshot { version: None, ..snapshot });
                }
            }
            tokio::time::sleep(pace.min(settle)).await;
        }
    }

    /// Leaves out the files that have changed within the settling time.
    fn keep_resting(&mut self, inputs: &mut [Dataset]) {
        for input in inputs {
            input.fragments.retain(|fragment| {
                let file = &fragment.file;
                let (mark, now) = (file.mark(), Instant::now());
                let seen =
                    self.seen.entry(file.name.clone()).or_insert_with(|| (mark.clone(), now));
                if seen.0 != mark {
                    *seen = (mark, now);
                }
                seen.1.elapsed() >= self.watch.settle
            });
        }
    }

    /// Loads `snapshot` unless the ledger has it, and says whether it is dealt with.
    async fn consume(&self, snapshot: Snapshot) -> Result<bool> {
        let Self { destination, subscriber, watch, .. } = self;
        if !subscriber.has_versions() {
            return self.consume_files(&snapshot.inputs).await;
        }
        let (client, (anchor, name)) = (destination.client(), subscriber.identity(destination)?);
        let last = Consumed::read(client, &anchor, &name).await?;
        // Another watcher may have gone on to a later version while this one was waiting.
        let is_current = subscriber.snapshot(&self.stores).await?.version == snapshot.version;
        // A replace that a rival's older version has undone is loaded again; an append never is.
        let only_appends = subscriber.outputs.iter().all(|output| output.mode.is_append());
        let is_new = |version: &String| {
            *version != last.version && !(only_appends && last.rivals.contains(version))
        };
        let Some(version) = snapshot.version.filter(|version| is_current && is_new(version)) else {
            return Ok(is_current);
        };
        if !subscriber.takes_single_files() {
            let id = format!("{name} {} {version}", last.number + 1);
            self.log(&subscriber.load(destination, snapshot.inputs, &id, &watch.monitor).await?.0);
        } else if !self.consume_files(&snapshot.inputs).await? {
            return Ok(false);
        }
        last.record(&version, client, &anchor, &name).await.map(|()| true)
    }

    /// Loads all new files together. Where one stands in the way, by its columns or its data, those
    /// before it and those after it are loaded apart from it.
    async fn consume_files(&self, inputs: &[Dataset]) -> Result<bool> {
        let inputs = Dataset::concat(inputs);
        let mut groups = vec![inputs.fragments.clone()];
        let (mut failure, mut complete) = (None, true);
        let upserts = self.subscriber.outputs.iter().all(|output| !output.mode.key().is_empty());
        let mut set_aside = |error: Error| {
            failure.replace(error).inspect(|earlier| tracing::error!("error: {earlier}"));
        };
        while let Some(mut files) = groups.pop() {
            let loaded = self
                .subscriber
                .load(
                    self.destination,
                    vec![Dataset { fragments: files.clone() }],
                    "",
                    &self.watch.monitor,
                )
                .await;
            let error = match loaded {
                Ok((reports, leaves_more)) => {
                    complete &= !leaves_more;
                    self.log(&reports);
                    continue;
                }
                Err(error) => inputs.true_cause(error),
            };
            let is_files_fault = matches!(error.kind(), ErrorKind::Input | ErrorKind::Data);
            match files.iter().position(|file| {
                is_files_fault && error.location().file.as_deref() == Some(&file.file.name)
            }) {
                // Files that share a key are upserted one after another, as if they had come apart.
                None if error.kind() == ErrorKind::Data && upserts && files.len() > 1 => {
                    groups.extend([files.split_off(files.len() / 2), files]);
                }
                // They all share what the table refuses.
                None if matches!(error.kind(), ErrorKind::Schema | ErrorKind::Data) => {
                    set_aside(error)
                }
                None => return Err(error),
                Some(0) => {
                    groups.push(files.split_off(1));
                    set_aside(error);
                }
                Some(at) => groups.extend([files.split_off(at), files]),
            }
        }
        failure.map_or(Ok(complete), Err)
    }

    fn log(&self, reports: &[Report]) {
        for report in reports {
            report.warnings.iter().for_each(|warning| tracing::warn!("warning: {warning}"));
        }
        if reports.iter().any(|report| !report.skipped) {
            reports.iter().for_each(|report| tracing::info!("{report}"));
            (self.watch.observer)(Ok(reports));
        }
    }
}
