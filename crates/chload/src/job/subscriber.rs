//! One load that follows its inputs.

use std::path::PathBuf;
use std::sync::Arc;

use super::changes::NextLoad;
use super::landed::NewFiles;
use super::rows::{LazyRows, Rows};
use super::table_run::{self, TableRun};
use super::typed::TypedInput;
use super::version::{self, Consumed, Listing, SubscriberId};
use crate::base::dry_run::Plan;
use crate::base::error::{Error, Result, counted};
use crate::base::monitor::Monitor;
use crate::base::report::Report;
use crate::base::thread::{catch_caller_panic, on_thread};
use crate::destination::Destination;
use crate::input::bucket::Stores;
use crate::input::{Dataset, Heads, Source, Workers, absent, digest};
use crate::options::{InputOptions, Mode, Query, WriteOptions};
use crate::pipeline::RejectsFiles;
use crate::schema::name::TableName;
use crate::server::catalog;
use crate::server::topology::Topology;
use crate::write::Write;

/// A table that a [`Subscriber`] writes, and how.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// The table.
    pub table: TableName,
    /// What becomes of its rows. Under a [`crate::Watch`], an append lands once for each version.
    pub mode: Mode,
    /// The options of each write.
    pub options: WriteOptions,
}

impl Output {
    /// Writes to `table` in this mode, with these options.
    pub fn new(table: TableName, mode: Mode, options: WriteOptions) -> Self {
        Self { table, mode, options }
    }
}

type Transform = dyn Fn(Vec<Option<LazyRows>>) -> Result<Vec<Option<Source>>> + Send + Sync;

/// What a subscriber does with its inputs.
#[derive(Clone)]
pub(super) enum SubscriberAction {
    /// All inputs go into the one output.
    Load {
        optional: bool,
        new_files_only: bool,
    },
    /// The one input is a Delta table, whose new commits go into the one output.
    Changes {
        optional: bool,
    },

    Transform(Arc<Transform>),
    /// There are no inputs, and the query's result goes into the one output.
    Query(Query),
}

/// Reads input tables and writes ClickHouse tables: once with [`Subscriber::run`], or for each new
/// version under a [`crate::Watch`].
///
/// An input is a file, a glob, a folder or a bucket prefix, and its version is its set of files
/// with their sizes and modification marks. That of a Delta table is its commit. A subscriber is known
/// to the ledger by its paths and its first table.
///
/// ```
/// use chload::{Mode, Monitor, Output, Scope, Subscriber, Watch};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// # let server = chload::Local::new("db").start()?;
/// # let destination = chload::Destination::new(server.connection())?;
/// std::fs::write("rates.csv", "currency,rate\nNOK,11.7\n")?;
/// let table = Output::new("fx.rates".parse()?, Mode::Replace(Scope::all()), Default::default());
/// let subscriber = Subscriber::new(["rates.csv"], vec![table], |inputs| {
///     Ok(inputs.into_iter().map(|rows| rows.map(Into::into)).collect())
/// });
///
/// let monitor = Monitor::new();
/// let watch = Watch::new(monitor.clone()).on_run(move |_| monitor.cancel());
/// watch.run(&[(destination.clone(), subscriber)]).await?;
/// assert_eq!(destination.sql("SELECT rate FROM fx.rates", "TSV").await?.text().await?, "11.7\n");
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Subscriber {
    pub(super) inputs: Vec<PathBuf>,
    pub(super) triggers: Vec<PathBuf>,
    pub(super) outputs: Vec<Output>,
    pub(super) action: SubscriberAction,
    pub(super) input_options: InputOptions,
    /// The folder of its job, or empty. The ledger's names of files are relative to it.
    pub(super) base: PathBuf,
    /// A backfill consumes no version.
    pub(super) is_backfill: bool,
    /// What is amiss in its job file. Every report and plan repeats it.
    pub(super) warnings: Vec<String>,
    /// Set under a watch, all of whose runs add to the same rejects files.
    pub(super) rejects: Option<RejectsFiles>,
}

/// The outcome of one run under a watch.
pub(super) struct WatchedRun {
    pub reports: Vec<Report>,
    /// Whether there are new files that it did not take.
    pub leaves_more: bool,
}

impl Subscriber {
    /// A subscriber that gives `transform` the rows of each of `inputs`, or `None` for one that
    /// does not exist yet, and writes its results to `outputs` in order. A result of `None` skips
    /// its table. `transform` runs on a thread of its own; if it fails, nothing is written.
    pub fn new(
        inputs: impl IntoIterator<Item = impl Into<PathBuf>>,
        outputs: Vec<Output>,
        transform: impl Fn(Vec<Option<Rows>>) -> Result<Vec<Option<Source>>> + Send + Sync + 'static,
    ) -> Self {
        Self::lazy(inputs, outputs, move |inputs| {
            let whole = inputs.iter().map(|rows| rows.as_ref().map(LazyRows::collect).transpose());
            transform(whole.collect::<Result<_>>()?)
        })
    }

    /// Like [`Subscriber::new`], for inputs that need not fit in memory. A result that is a
    /// [`Source::reader`] is loaded as it is read.
    pub fn lazy(
        inputs: impl IntoIterator<Item = impl Into<PathBuf>>,
        outputs: Vec<Output>,
        transform: impl Fn(Vec<Option<LazyRows>>) -> Result<Vec<Option<Source>>> + Send + Sync + 'static,
    ) -> Self {
        let inputs = inputs.into_iter().map(Into::into).collect();
        Self::of(inputs, outputs, SubscriberAction::Transform(Arc::new(transform)))
    }

    pub(super) fn of(inputs: Vec<PathBuf>, outputs: Vec<Output>, action: SubscriberAction) -> Self {
        Self {
            inputs,
            triggers: Vec::new(),
            outputs,
            action,
            input_options: InputOptions::default(),
            base: PathBuf::new(),
            is_backfill: false,
            warnings: Vec::new(),
            rejects: None,
        }
    }

    /// Runs only when one of `paths` has a new version, not when any input has.
    #[must_use]
    pub fn trigger_by(mut self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.triggers = paths.into_iter().map(Into::into).collect();
        self
    }

    /// Sets how the inputs' files are read.
    #[must_use]
    pub fn input_options(mut self, options: InputOptions) -> Self {
        self.input_options = options;
        self
    }

    /// Runs once, whether or not the inputs are new, and gives a report for each output. The
    /// version then counts as consumed.
    pub async fn run(&self, destination: &Destination, monitor: &Monitor) -> Result<Vec<Report>> {
        run_all(std::slice::from_ref(self), destination, monitor).await
    }

    pub(super) async fn dry_run(
        &self,
        destination: &Destination,
        monitor: &Monitor,
    ) -> Result<Vec<Plan>> {
        let inputs = self.list(&self.stores()).await?.inputs;
        let mut plans = Vec::new();
        for run in self.table_runs(destination, inputs, monitor, true).await? {
            plans.push(run.dry_run(destination).await?);
        }
        Ok(plans)
    }

    pub(super) fn stores(&self) -> Stores {
        self.outputs.first().map(|output| Stores::of(&output.options)).unwrap_or_default()
    }

    /// Whether the ledger records each file or commit that it loads, so that it loads only new ones.
    pub(super) fn tracks_files(&self) -> bool {
        // A backfill replaces its window, and needs every file for that.
        matches!(
            self.action,
            SubscriberAction::Load { new_files_only: true, .. } | SubscriberAction::Changes { .. }
        ) && !self.is_backfill
    }

    /// Whether the ledger records its versions. One that tracks files needs that only for a
    /// trigger.
    pub(super) fn tracks_versions(&self) -> bool {
        !self.tracks_files() || !self.triggers.is_empty()
    }

    /// The ledger stores the name, so what goes into it must never change.
    pub(super) fn id(&self, destination: &Destination) -> Result<SubscriberId> {
        let Some(first) = self.outputs.first() else {
            return Err(Error::config("a subscriber needs a table to write"));
        };
        let relative = |path: &PathBuf| {
            path.strip_prefix(&self.base).unwrap_or(path).to_string_lossy().into_owned()
        };
        let mut parts: Vec<String> = self.inputs.iter().map(relative).collect();
        // An empty part keeps the inputs apart from the triggers.
        parts.push(String::new());
        parts.extend(self.triggers.iter().map(relative));
        parts.extend(self.outputs.iter().map(|output| output.table.table().to_owned()));
        Ok(SubscriberId { table: destination.resolve(&first.table)?, name: digest(parts) })
    }

    pub(super) async fn list(&self, stores: &Stores) -> Result<Listing> {
        self.list_at(Heads::default(), stores).await
    }

    pub(super) async fn list_at(&self, heads: Heads, stores: &Stores) -> Result<Listing> {
        Listing::take(&self.base, &self.inputs, &self.triggers, stores, heads).await
    }

    /// Whether a watch runs it for each commit of a Delta table. Otherwise the newest stands for all.
    pub(super) fn takes_each_commit(&self) -> bool {
        let appends = self.outputs.iter().any(|output| output.mode.is_append());
        !self.tracks_files() && (appends || matches!(self.action, SubscriberAction::Transform(_)))
    }

    /// Loads one version of all `inputs` for a watch. Under one `run_id`, each output is written
    /// once.
    pub(super) async fn load_version(
        &self,
        destination: &Destination,
        inputs: Vec<Dataset>,
        run_id: &str,
        monitor: &Monitor,
    ) -> Result<Vec<Report>> {
        let mut runs = self.table_runs(destination, inputs, monitor, false).await?;
        let tables: Vec<_> = runs.iter().map(|run| run.table.clone()).collect();
        for (position, run) in runs.iter_mut().enumerate() {
            let earlier = tables[..position].iter().filter(|table| **table == run.table).count();
            if let Some(write) = &mut run.write {
                write.receipt = version::receipt(run_id, earlier);
            }
        }
        table_run::execute_all(runs, destination).await
    }

    /// Loads those of `files` that are new, for a watch of a subscriber that tracks files.
    pub(super) async fn load_new_files(
        &self,
        destination: &Destination,
        files: Dataset,
        monitor: &Monitor,
    ) -> Result<WatchedRun> {
        let runs = self.table_runs(destination, vec![files], monitor, false).await?;
        let leaves_more = runs.iter().any(|run| run.leaves_more);
        let reports = table_run::execute_all(runs, destination).await?;
        Ok(WatchedRun { reports, leaves_more })
    }

    /// What each output gets of `inputs`.
    async fn table_runs(
        &self,
        destination: &Destination,
        inputs: Vec<Dataset>,
        monitor: &Monitor,
        dry_run: bool,
    ) -> Result<Vec<TableRun>> {
        let sources = match &self.action {
            SubscriberAction::Transform(transform) => {
                self.transformed(transform, inputs, destination, monitor).await?
            }
            SubscriberAction::Query(query) => vec![Some(query.clone().into())],
            SubscriberAction::Changes { optional } => {
                let input = self.whole_input(&inputs, *optional)?;
                return self.new_files_runs(destination, input, monitor, dry_run).await;
            }
            SubscriberAction::Load { .. } if self.tracks_files() => {
                // No input has to exist, since a landing folder is often empty between deliveries.
                return self
                    .new_files_runs(destination, Dataset::union(&inputs), monitor, dry_run)
                    .await;
            }
            SubscriberAction::Load { optional, .. } => {
                vec![source_of(self.whole_input(&inputs, *optional)?, &self.input_options)]
            }
        };
        let mut runs = Vec::new();
        for (output, source) in self.outputs.iter().zip(sources) {
            runs.push(self.table_run(destination, output, source, monitor)?);
        }
        Ok(runs)
    }

    fn table_run(
        &self,
        destination: &Destination,
        output: &Output,
        source: Option<Source>,
        monitor: &Monitor,
    ) -> Result<TableRun> {
        let write = source.map(|source| {
            let mut write = Write::new(output.table.clone(), source)
                .mode(output.mode.clone())
                .options(output.options.clone())
                .monitor(monitor.clone());
            write.rejects = self.rejects.clone();
            write
        });
        Ok(TableRun {
            table: destination.resolve(&output.table)?.to_string(),
            mode: output.mode.name().to_owned(),
            write,
            warnings: self.warnings.clone(),
            leaves_more: false,
        })
    }

    /// The run that loads those of `files` that have not landed in the one output.
    async fn new_files_runs(
        &self,
        destination: &Destination,
        files: Dataset,
        monitor: &Monitor,
        dry_run: bool,
    ) -> Result<Vec<TableRun>> {
        let Some(mut output) = self.outputs.first().cloned() else {
            return Ok(Vec::new());
        };
        let mut new = NewFiles::default();
        let mut commits = None;
        if !files.is_empty() {
            let table = destination.resolve(&output.table)?;
            let topology = Topology::of(destination.client(), &table, &output.options).await?;
            if let SubscriberAction::Changes { .. } = self.action {
                let table = files.tables().next().ok_or_else(|| self.no_delta_table())?;
                if let Some(mut load) =
                    NextLoad::of(table, &output.mode, &topology, dry_run).await?
                {
                    commits = load.adapt(&mut output.mode, &mut output.options);
                    new = load.files;
                }
            } else {
                new = NewFiles::among(files, &topology, dry_run).await?;
            }
        }
        let source = source_of(new.dataset, &self.input_options);
        let mut run = self.table_run(destination, &output, source, monitor)?;
        if let Some(write) = &mut run.write {
            write.receipt = new.receipt;
            write.commits = commits;
        }
        run.warnings = [new.warnings, run.warnings].concat();
        run.leaves_more = new.leaves_more;
        Ok(vec![run])
    }

    fn no_delta_table(&self) -> Error {
        let path = self.inputs.first().cloned().unwrap_or_default();
        Error::input("changes needs a Delta table")
            .in_file(&path.to_string_lossy())
            .with_hint("new_files_only loads each file of a folder once")
    }

    /// The files of all `inputs`. If an `optional` one is absent there are none, since a replace
    /// must not be made from a part of its input.
    fn whole_input(&self, inputs: &[Dataset], optional: bool) -> Result<Dataset> {
        for (path, dataset) in self.inputs.iter().zip(inputs) {
            if !dataset.is_empty() {
                continue;
            }
            if optional {
                return Ok(Dataset::default());
            }
            return Err(
                absent(path).with_hint("optional = true skips a table whose input is absent")
            );
        }
        Ok(Dataset::concat(inputs).without_aliases())
    }

    /// Opens `inputs`, and gives what `transform` makes of them for each output.
    async fn transformed(
        &self,
        transform: &Arc<Transform>,
        inputs: Vec<Dataset>,
        destination: &Destination,
        monitor: &Monitor,
    ) -> Result<Vec<Option<Source>>> {
        let rules = catalog::rules(destination.client(), None, false).await?;
        let transform = transform.clone();
        let options = self.input_options.clone();
        let workers = Workers::new(&WriteOptions::default(), monitor);
        let work = on_thread(move || {
            let mut tables = Vec::new();
            let mut from_folders = Vec::new();
            for dataset in inputs {
                let Some(source) = source_of(dataset, &options) else {
                    tables.push(None);
                    continue;
                };
                let typed = TypedInput::open(source, &rules, &workers)?;
                from_folders.extend(typed.folder_columns());
                tables.push(Some(LazyRows::new(typed)));
            }
            let results = catch_caller_panic("the transform", || transform(tables))??;
            let marked =
                |result: Option<Source>| Some(result?.with_folder_columns(from_folders.clone()));
            Ok(results.into_iter().map(marked).collect::<Vec<_>>())
        });
        let results = monitor.unless_cancelled(work).await?;
        if results.len() != self.outputs.len() {
            let given = counted(results.len() as u64, "result");
            let wanted = counted(self.outputs.len() as u64, "table");
            return Err(Error::config(format!("the function gave {given} for {wanted}"))
                .with_hint("give one for each table, in order; None skips a table"));
        }
        Ok(results)
    }
}

impl std::fmt::Debug for Subscriber {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Subscriber")
            .field("inputs", &self.inputs)
            .field("outputs", &self.outputs)
            .finish_non_exhaustive()
    }
}

/// `None` if `dataset` has no files.
fn source_of(dataset: Dataset, options: &InputOptions) -> Option<Source> {
    if dataset.is_empty() {
        return None;
    }
    Some(Source::dataset(dataset).options(options.clone()))
}

/// Runs `subscribers` once, together, and records the versions that they loaded as consumed.
pub(super) async fn run_all(
    subscribers: &[Subscriber],
    destination: &Destination,
    monitor: &Monitor,
) -> Result<Vec<Report>> {
    let mut runs = Vec::new();
    let mut versions = Vec::new();
    for subscriber in subscribers {
        let Listing { inputs, version, .. } = subscriber.list(&subscriber.stores()).await?;
        runs.extend(subscriber.table_runs(destination, inputs, monitor, false).await?);
        let consumes = subscriber.tracks_versions() && !subscriber.is_backfill;
        versions.push(if consumes { version } else { None });
    }
    let mut reports = table_run::execute_all(runs, destination).await?;
    for (subscriber, version) in subscribers.iter().zip(versions) {
        let id = subscriber.id(destination)?;
        // The tables are written by now, so a failure to record that is only a warning.
        if let Some(version) = version
            && let Err(error) = record_consumed(destination, &id, &version).await
            && let Some(report) = reports.last_mut()
        {
            report.warnings.push(format!(
                "a watch would load this version into {} again: {}",
                id.table,
                error.message()
            ));
        }
    }
    Ok(reports)
}

async fn record_consumed(
    destination: &Destination,
    id: &SubscriberId,
    version: &str,
) -> Result<()> {
    let client = destination.client();
    Consumed::read(client, id).await?.record_next(client, id, version).await
}
