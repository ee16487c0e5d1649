//! One subscriber under a watch: waiting for its inputs to change, and loading them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use super::subscriber::Subscriber;
use super::version::{Consumed, Listing, SubscriberId, heads_in};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::monitor::Monitor;
use crate::base::report::Report;
use crate::destination::Destination;
use crate::input::bucket::Stores;
use crate::input::{Dataset, Heads, missing_folder};

/// The pause between two listings is at least this many times as long as a listing took.
const PAUSE_PER_LISTING: u32 = 50;

/// If new files keep arriving, those that are at rest are loaded after this many settling times.
const MAX_SETTLING_TIMES: u32 = 15;

type Observer = dyn Fn(Result<&[Report], &Error>) + Send + Sync;

/// What the caller has set on a [`crate::Watch`].
#[derive(Clone)]
pub(super) struct WatchSettings {
    pub interval: Duration,
    pub settle: Duration,
    pub monitor: Monitor,
    pub observer: Arc<Observer>,
}

pub(super) struct Follower<'a> {
    settings: &'a WatchSettings,
    destination: &'a Destination,
    subscriber: Subscriber,
    id: SubscriberId,
    stores: Stores,
    /// The last version that needs no further run: it was loaded, or would fail the same way again.
    handled: Option<String>,
    /// The mark of each input file, by the file's name, while the inputs keep changing.
    marks: HashMap<Arc<str>, Observed<String>>,
}

/// A value, and since when it has been seen unchanged.
struct Observed<T> {
    value: T,
    since: Instant,
}

impl<T: PartialEq> Observed<T> {
    fn new(value: T) -> Self {
        Self { value, since: Instant::now() }
    }

    fn update(&mut self, value: T) {
        if self.value != value {
            *self = Self::new(value);
        }
    }
}

/// Why a run failed, and what follows from that.
enum RunFailure {
    /// The same version may load later.
    Transient(Error),
    /// The same version would fail the same way again.
    Final(Error),
}

impl<'a> Follower<'a> {
    /// Checks what no later retry would cure: the credentials, and the places of the inputs.
    pub async fn start(
        settings: &'a WatchSettings,
        destination: &'a Destination,
        subscriber: Subscriber,
    ) -> Result<Self> {
        let id = subscriber.id(destination)?;
        // A trigger need not exist yet, but one in a folder that does not exist would never fire.
        for trigger in &subscriber.triggers {
            if let Some(folder) = missing_folder(&subscriber.base, trigger) {
                return Err(Error::config(format!(
                    "the trigger {} cannot be reached: there is no folder {}",
                    trigger.display(),
                    folder.display()
                )));
            }
        }
        destination.client().server().await?;
        let stores = subscriber.stores();
        subscriber.list(&stores).await?;
        let marks = HashMap::new();
        Ok(Self { settings, destination, subscriber, id, stores, handled: None, marks })
    }

    /// Runs the subscriber for each new version, until the watch is cancelled.
    pub async fn follow(mut self) {
        let WatchSettings { monitor, observer, .. } = self.settings;
        let mut delays = retry_delays();
        while !monitor.is_cancelled() {
            match self.run_next_version().await {
                Ok(()) => delays = retry_delays(),
                Err(RunFailure::Transient(error)) if error.kind() == ErrorKind::Cancelled => {}
                Err(RunFailure::Transient(error)) => {
                    observer(Err(&error));
                    let delay = delays.next().unwrap_or_default();
                    tracing::error!("error: {error}\n  trying again in {delay:.0?}");
                    let _ = tokio::time::timeout(delay, monitor.cancelled()).await;
                }
                Err(RunFailure::Final(error)) => {
                    observer(Err(&error));
                    tracing::error!("error: {error}\n  waiting for the next version");
                }
            }
        }
    }

    async fn run_next_version(&mut self) -> Result<(), RunFailure> {
        let monitor = &self.settings.monitor;
        let waited = monitor.unless_cancelled(self.wait_for_new_version()).await;
        let listing = waited.map_err(RunFailure::Transient)?;
        let version = listing.version.clone();
        let files = Dataset::concat(&listing.inputs);
        match self.consume(listing).await.map_err(|error| files.true_cause(error)) {
            Ok(is_handled) => {
                if is_handled {
                    self.handled = version;
                }
                Ok(())
            }
            Err(error) if error.is_transient() => Err(RunFailure::Transient(error)),
            Err(error) => {
                self.handled = version;
                Err(RunFailure::Final(error))
            }
        }
    }

    /// Waits for a version that has not been handled, and for the inputs to come to rest. If they
    /// never do and files are loaded singly, it gives those that are at rest, without a version.
    async fn wait_for_new_version(&mut self) -> Result<Listing> {
        let WatchSettings { interval, settle, .. } = *self.settings;
        // The version of the files, while there is a new one to load.
        let mut files = Observed::new(None);
        let mut first_change = None;
        loop {
            let started = Instant::now();
            let mut listing = self.subscriber.list(&self.stores).await?;
            let pause = interval.max(started.elapsed() * PAUSE_PER_LISTING);
            if listing.version.is_none() || listing.version == self.handled {
                files.update(None);
                first_change = None;
                tokio::time::sleep(pause).await;
                continue;
            }
            if listing.files_version.is_none() {
                return Ok(listing);
            }
            files.update(listing.files_version.clone());
            // Only a listing that started after the last change can show that nothing followed it.
            let at_rest_for = started.checked_duration_since(files.since);
            if at_rest_for.is_some_and(|time| time >= settle) {
                self.marks.clear();
                return Ok(listing);
            }
            if !self.subscriber.tracks_versions() {
                self.keep_files_at_rest(&mut listing.inputs);
                let waited = first_change.get_or_insert(started).elapsed();
                if waited >= settle.saturating_mul(MAX_SETTLING_TIMES) {
                    return Ok(Listing { version: None, ..listing });
                }
            }
            tokio::time::sleep(pause.min(settle)).await;
        }
    }

    /// Leaves out the files that have changed within the settling time.
    fn keep_files_at_rest(&mut self, inputs: &mut [Dataset]) {
        for input in inputs {
            input.fragments.retain(|fragment| {
                let file = &fragment.file;
                let mark = self
                    .marks
                    .entry(file.name.clone())
                    .or_insert_with(|| Observed::new(file.mark()));
                mark.update(file.mark());
                mark.since.elapsed() >= self.settings.settle
            });
        }
    }

    /// Loads `listing` unless the ledger has its version, and says whether that version is handled.
    async fn consume(&self, listing: Listing) -> Result<bool> {
        let subscriber = &self.subscriber;
        if !subscriber.tracks_versions() {
            return self.load_new_files(&listing.inputs).await;
        }
        let client = self.destination.client();
        let last = Consumed::read(client, &self.id).await?;
        // Another watcher may have gone on to a later version while this one was waiting.
        let Listing { version: newest, files_version: files_at_rest, .. } = listing;
        let has_commits = !heads_in(newest.as_deref().unwrap_or_default()).is_empty();
        let heads =
            if subscriber.takes_each_commit() { last.next_heads() } else { Heads::default() };
        let listing = subscriber.list_at(heads, &self.stores).await?;
        // A table may get commits all the time, and none of those has to come to rest.
        let is_at_rest = if has_commits {
            listing.files_version == files_at_rest
        } else {
            listing.version == newest
        };
        if !is_at_rest {
            return Ok(false);
        }
        let is_newest = listing.version == newest;
        let version = match listing.version {
            Some(version) if self.is_new(&version, &last) => version,
            _ => return Ok(true),
        };
        if subscriber.tracks_files() {
            let took_all = self.load_new_files(&listing.inputs).await?;
            if !took_all {
                return Ok(false);
            }
        } else {
            let run_id = last.next_run_id(&self.id, &version);
            let monitor = &self.settings.monitor;
            let loading =
                subscriber.load_version(self.destination, listing.inputs, &run_id, monitor);
            self.announce(&loading.await?);
        }
        last.record_next(client, &self.id, &version).await?;
        Ok(is_newest)
    }

    /// Two watchers may load different versions at once, and the older may land last. A replace
    /// that was undone in this way is loaded again. An append is not, since its rows are still
    /// there.
    fn is_new(&self, version: &String, last: &Consumed) -> bool {
        let only_appends = self.subscriber.outputs.iter().all(|output| output.mode.is_append());
        let was_appended = only_appends && last.concurrent.contains(version);
        *version != last.version && !was_appended
    }

    /// Loads all new files together, and says whether none is left for a later run. If one is
    /// refused, for its columns or its data, the files before it and after it are loaded without
    /// it.
    async fn load_new_files(&self, inputs: &[Dataset]) -> Result<bool> {
        let all = Dataset::union(inputs);
        let upserts = self.subscriber.outputs.iter().all(|output| !output.mode.key().is_empty());
        // A stack, so the earlier of two groups is pushed last.
        let mut groups = vec![all.fragments.clone()];
        let mut last_refusal = None;
        let mut took_all = true;
        while let Some(mut group) = groups.pop() {
            let files = Dataset { fragments: group.clone() };
            let loading =
                self.subscriber.load_new_files(self.destination, files, &self.settings.monitor);
            let error = match loading.await {
                Ok(run) => {
                    took_all &= !run.leaves_more;
                    self.announce(&run.reports);
                    continue;
                }
                Err(error) => all.true_cause(error),
            };
            let blamed = group.iter().position(|fragment| blames(&error, &fragment.file.name));
            match blamed {
                Some(0) => {
                    groups.push(group.split_off(1));
                    keep_last(&mut last_refusal, error);
                }
                // The file may only disagree with those before it, so it is tried again as the
                // first.
                Some(position) => {
                    groups.push(group.split_off(position));
                    groups.push(group);
                }
                // Files that share a key are upserted one after another, as if they had come
                // singly.
                None if error.kind() == ErrorKind::Data && upserts && group.len() > 1 => {
                    groups.push(group.split_off(group.len() / 2));
                    groups.push(group);
                }
                // The table refuses something that all files of the group have.
                None if matches!(error.kind(), ErrorKind::Schema | ErrorKind::Data) => {
                    keep_last(&mut last_refusal, error);
                }
                None => return Err(error),
            }
        }
        match last_refusal {
            Some(error) => Err(error),
            None => Ok(took_all),
        }
    }

    /// Logs the warnings of a run. If it wrote anything, also logs its reports and tells the
    /// observer.
    fn announce(&self, reports: &[Report]) {
        for warning in reports.iter().flat_map(|report| &report.warnings) {
            tracing::warn!("warning: {warning}");
        }
        if reports.iter().all(|report| report.skipped) {
            return;
        }
        for report in reports {
            tracing::info!("{report}");
        }
        (self.settings.observer)(Ok(reports));
    }
}

/// Whether `error` is the fault of the file called `name`.
fn blames(error: &Error, name: &str) -> bool {
    matches!(error.kind(), ErrorKind::Input | ErrorKind::Data)
        && error.location().file.as_deref() == Some(name)
}

/// A run returns only its last refusal, so an earlier one is logged when `error` takes its place.
fn keep_last(last: &mut Option<Error>, error: Error) {
    if let Some(earlier) = last.replace(error) {
        tracing::error!("error: {earlier}");
    }
}

fn retry_delays() -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_jitter()
        .with_max_delay(Duration::from_secs(120))
        .without_max_times()
        .build()
}
