//! One load that follows its inputs.

use std::path::PathBuf;
use std::sync::Arc;

use super::collect::{self, Rows};
use super::landed::NewFiles;
use super::version::{self, Consumed, locate_each};
use crate::base::dry_run::Plan;
use crate::base::error::{Error, Result, counted};
use crate::base::monitor::Monitor;
use crate::base::report::Report;
use crate::base::thread::{catch_caller_panic, on_thread};
use crate::destination::Destination;
use crate::input::bucket::Stores;
use crate::input::{Dataset, Fragment, Source, Workers, digest};
use crate::options::InputOptions;
use crate::options::{Mode, WriteOptions};
use crate::pipeline::RejectsFiles;
use crate::schema::name::{TableId, TableName};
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

type Transform = dyn Fn(Vec<Option<Rows>>) -> Result<Vec<Option<Source>>> + Send + Sync;

#[derive(Clone)]
pub(super) enum Action {
    /// All inputs go into the one output.
    Load {
        optional: bool,
        new_files_only: bool,
    },
    Transform(Arc<Transform>),
}

/// Reads input tables and writes ClickHouse tables: once with [`Subscriber::run`], or for each new
/// version under a [`crate::Watch`].
///
/// An input is a file, a glob, a folder or a bucket prefix, and its version is its set of files with
/// their sizes and modification marks. A subscriber is known to the ledger by its paths and its first
/// table.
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
    pub(super) action: Action,
    pub(super) input_options: InputOptions,
    /// The folder that the ledger's names are relative to.
    pub(super) base: PathBuf,
    /// A backfill consumes no version.
    pub(super) is_backfill: bool,
    /// What is amiss in its job file. Every report and plan repeats it.
    pub(super) warnings: Vec<String>,
    /// Set under a watch, all of whose runs add to the same rejects files.
    pub(super) rejects: Option<RejectsFiles>,
}

/// The files of one run.
#[derive(Clone)]
pub(super) struct Snapshot {
    pub inputs: Vec<Dataset>,
    /// `None` while nothing that triggers a run exists.
    pub version: Option<String>,
}

/// One output's part in a run.
struct Step {
    /// `None` skips the table.
    write: Option<Write>,
    skipped: Report,
    /// Whether there are new files that this run does not take.
    leaves_more: bool,
}

impl Subscriber {
    /// A subscriber that gives `transform` the rows of each of `inputs`, or `None` for one that does
    /// not exist yet, and writes its results to `outputs` in order. A result of `None` skips its table.
    /// `transform` runs on a thread of its own; if it fails, nothing is written.
    pub fn new(
        inputs: impl IntoIterator<Item = impl Into<PathBuf>>,
        outputs: Vec<Output>,
        transform: impl Fn(Vec<Option<Rows>>) -> Result<Vec<Option<Source>>> + Send + Sync + 'static,
    ) -> Self {
        Self::of(
            inputs.into_iter().map(Into::into).collect(),
            outputs,
            Action::Transform(Arc::new(transform)),
        )
    }

    pub(super) fn of(inputs: Vec<PathBuf>, outputs: Vec<Output>, action: Action) -> Self {
        let (triggers, input_options, base) = Default::default();
        let warnings = Vec::new();
        Self {
            inputs,
            triggers,
            outputs,
            action,
            input_options,
            base,
            is_backfill: false,
            warnings,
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

    /// Runs once, whether or not the inputs are new, and gives a report for each output. The version
    /// then counts as consumed.
    pub async fn run(&self, destination: &Destination, monitor: &Monitor) -> Result<Vec<Report>> {
        run_all(std::slice::from_ref(self), destination, monitor).await
    }

    pub(super) async fn dry_run(
        &self,
        destination: &Destination,
        monitor: &Monitor,
    ) -> Result<Vec<Plan>> {
        let mut plans = Vec::new();
        let inputs = self.snapshot(&self.stores()).await?.inputs;
        for Step { write, skipped, .. } in
            self.steps(destination, inputs, None, monitor, true).await?
        {
            let mut plan = match write {
                Some(write) => destination.prepare(write).await?.dry_run().await?,
                None => Plan {
                    table: skipped.table,
                    mode: skipped.mode,
                    skipped: true,
                    dry_run: true,
                    ..Plan::default()
                },
            };
            plan.warnings.extend(skipped.warnings);
            plans.push(plan);
        }
        Ok(plans)
    }

    pub(super) fn stores(&self) -> Stores {
        self.outputs.first().map(|output| Stores::of(&output.options)).unwrap_or_default()
    }

    pub(super) fn takes_single_files(&self) -> bool {
        // A backfill replaces its window, and needs every file for that.
        matches!(self.action, Action::Load { new_files_only: true, .. }) && !self.is_backfill
    }

    /// Whether the ledger keeps its versions. Single files need that only to honour a trigger.
    pub(super) fn has_versions(&self) -> bool {
        !self.takes_single_files() || !self.triggers.is_empty()
    }

    /// The table beside which the ledger has the consumed versions, and this subscriber's name there.
    pub(super) fn identity(&self, destination: &Destination) -> Result<(TableId, String)> {
        let first = self
            .outputs
            .first()
            .ok_or_else(|| Error::config("a subscriber needs a table to write"))?;
        let relative = |path: &PathBuf| {
            path.strip_prefix(&self.base).unwrap_or(path).to_string_lossy().into_owned()
        };
        let paths = self
            .inputs
            .iter()
            .map(relative)
            .chain([String::new()])
            .chain(self.triggers.iter().map(relative));
        let tables = self.outputs.iter().map(|output| output.table.table().to_owned());
        Ok((destination.resolve(&first.table)?, digest(paths.chain(tables))))
    }

    pub(super) async fn snapshot(&self, stores: &Stores) -> Result<Snapshot> {
        // Triggers first: a writer touches them last, so the inputs are at least as new.
        let triggers = locate_each(&self.base, &self.triggers, stores).await?;
        let inputs = locate_each(&self.base, &self.inputs, stores).await?;
        let decisive = Dataset::concat(if self.triggers.is_empty() { &inputs } else { &triggers });
        let version = if decisive.is_empty() { None } else { Some(decisive.version()) };
        Ok(Snapshot { inputs, version })
    }

    /// Loads `inputs` for a watch. Under one `id`, each output is written once. Also says whether
    /// new files are left.
    pub(super) async fn load(
        &self,
        destination: &Destination,
        inputs: Vec<Dataset>,
        id: &str,
        monitor: &Monitor,
    ) -> Result<(Vec<Report>, bool)> {
        let steps = self.steps(destination, inputs, Some(id), monitor, false).await?;
        let leaves_more = steps.iter().any(|step| step.leaves_more);
        Ok((execute(steps, destination).await?, leaves_more))
    }

    async fn steps(
        &self,
        destination: &Destination,
        inputs: Vec<Dataset>,
        id: Option<&str>,
        monitor: &Monitor,
        dry_run: bool,
    ) -> Result<Vec<Step>> {
        let (sources, mut new) = match &self.action {
            Action::Transform(transform) => {
                (self.transformed(transform, inputs, destination, monitor).await?, None)
            }
            Action::Load { optional, .. } => {
                let mut files = self.files_to_load(&inputs, *optional)?;
                let mut new = None;
                if self.takes_single_files() {
                    new = Some(self.keep_new(destination, &mut files, dry_run).await?);
                }
                let source = |fragments| {
                    Source::dataset(Dataset { fragments }).options(self.input_options.clone())
                };
                (vec![Some(files).filter(|files| !files.is_empty()).map(source)], new)
            }
        };
        let mut steps: Vec<Step> = Vec::new();
        for (Output { table, mode, options }, source) in self.outputs.iter().zip(sources) {
            let name = destination.resolve(table)?.to_string();
            let earlier = steps.iter().filter(|step| step.skipped.table == name).count();
            let NewFiles { mut receipt, mut warnings, leaves_more } =
                new.take().unwrap_or_default();
            warnings.extend_from_slice(&self.warnings);
            if let Some(id) = id
                && !self.takes_single_files()
            {
                receipt = version::receipt(id, earlier);
            }
            let write = source.map(|source| {
                let write = Write::new(table.clone(), source).mode(mode.clone());
                let mut write = write.options(options.clone()).monitor(monitor.clone());
                write.receipt = receipt;
                write.rejects = self.rejects.clone();
                write
            });
            let mode = mode.name().to_owned();
            let skipped =
                Report { table: name, mode, skipped: true, warnings, ..Report::default() };
            steps.push(Step { write, skipped, leaves_more });
        }
        Ok(steps)
    }

    /// The files of all `inputs`, each once; none if an input that is `optional` is absent.
    fn files_to_load(&self, inputs: &[Dataset], optional: bool) -> Result<Vec<Fragment>> {
        let absent = self.inputs.iter().zip(inputs).find(|(_, files)| files.is_empty());
        // A landing folder is often empty between deliveries.
        match absent.filter(|_| !self.takes_single_files()) {
            Some(_) if optional => Ok(Vec::new()),
            Some((path, _)) => Err(Error::input("no such file")
                .in_file(&path.to_string_lossy())
                .with_hint("optional = true skips a table whose input is absent")),
            None => {
                let mut seen = std::collections::HashSet::new();
                Ok(inputs
                    .iter()
                    .flat_map(|input| &input.fragments)
                    .filter(|fragment| seen.insert(&fragment.file.name))
                    .cloned()
                    .collect())
            }
        }
    }

    async fn transformed(
        &self,
        transform: &Arc<Transform>,
        inputs: Vec<Dataset>,
        destination: &Destination,
        monitor: &Monitor,
    ) -> Result<Vec<Option<Source>>> {
        let rules = catalog::rules(destination.client(), None, false).await?;
        let (transform, options) = (transform.clone(), self.input_options.clone());
        let workers = Workers::new(&WriteOptions::default(), monitor);
        let work = on_thread(move || {
            let read = |files: Dataset| {
                let source =
                    (!files.is_empty()).then(|| Source::dataset(files).options(options.clone()));
                source.map(|source| collect::rows(source, &rules, &workers)).transpose()
            };
            let tables = inputs.into_iter().map(read).collect::<Result<_>>()?;
            catch_caller_panic("the transform", || transform(tables))?
        });
        let results = monitor.unless_cancelled(work).await?;
        if results.len() != self.outputs.len() {
            let (got, wanted) = (
                counted(results.len() as u64, "result"),
                counted(self.outputs.len() as u64, "table"),
            );
            return Err(Error::config(format!("the function gave {got} for {wanted}"))
                .with_hint("give one for each table, in order; None skips a table"));
        }
        Ok(results)
    }

    /// Keeps those of `files` that have not landed.
    async fn keep_new(
        &self,
        destination: &Destination,
        files: &mut Vec<Fragment>,
        dry_run: bool,
    ) -> Result<NewFiles> {
        let Some(Output { table, options, .. }) =
            self.outputs.first().filter(|_| !files.is_empty())
        else {
            return Ok(NewFiles::default());
        };
        let topology =
            Topology::of(destination.client(), &destination.resolve(table)?, options).await?;
        NewFiles::among(files, &topology, dry_run).await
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

async fn execute(steps: Vec<Step>, destination: &Destination) -> Result<Vec<Report>> {
    let (mut writes, mut slots) = (Vec::new(), Vec::new());
    for Step { write, skipped, .. } in steps {
        slots.push((write.is_some(), skipped));
        writes.extend(write);
    }
    let mut written = destination.write_all(writes).await?.into_iter();
    let report = |(ran, skipped): (bool, Report)| match ran.then(|| written.next()).flatten() {
        Some(mut report) => {
            report.warnings.extend(skipped.warnings);
            report
        }
        None => skipped,
    };
    Ok(slots.into_iter().map(report).collect())
}

/// Runs `subscribers` once, together.
pub(super) async fn run_all(
    subscribers: &[Subscriber],
    destination: &Destination,
    monitor: &Monitor,
) -> Result<Vec<Report>> {
    let (mut steps, mut versions) = (Vec::new(), Vec::new());
    for subscriber in subscribers {
        let Snapshot { inputs, version } = subscriber.snapshot(&subscriber.stores()).await?;
        steps.extend(subscriber.steps(destination, inputs, None, monitor, false).await?);
        versions.push(version.filter(|_| !subscriber.is_backfill && subscriber.has_versions()));
    }
    let mut reports = execute(steps, destination).await?;
    for (subscriber, version) in subscribers.iter().zip(versions) {
        let (Some(version), (anchor, name)) = (version, subscriber.identity(destination)?) else {
            continue;
        };
        let recorded = async {
            let client = destination.client();
            Consumed::read(client, &anchor, &name)
                .await?
                .record(&version, client, &anchor, &name)
                .await
        };
        if let (Err(error), Some(report)) = (recorded.await, reports.last_mut()) {
            report.warnings.push(format!(
                "a watch would load this version into {anchor} again: {}",
                error.message()
            ));
        }
    }
    Ok(reports)
}
