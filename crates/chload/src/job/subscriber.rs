//! One load that follows its inputs.

use std::path::PathBuf;
use std::sync::Arc;

use super::collect::{self, Rows};
use super::version::{self, Consumed, FILE, Listing};
use crate::bucket::Stores;
use crate::destination::Destination;
use crate::error::{Error, Result, brief, counted};
use crate::execute::Receipt;
use crate::monitor::{Monitor, on_thread};
use crate::name::{TableId, TableName};
use crate::options::{Mode, WriteOptions};
use crate::plan::Plan;
use crate::report::Report;
use crate::source::{InputFile, InputOptions, Source};
use crate::topology::Topology;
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

/// The warning of a run that had first to complete an earlier one.
pub(super) const RESUMED: &str =
    "this run completed one that had reached only some shards; newer files are left for the next";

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
}

/// The files of one run.
#[derive(Clone)]
pub(super) struct Snapshot {
    pub inputs: Listing,
    /// `None` while nothing that triggers a run exists.
    pub version: Option<String>,
}

/// One output's part in a run.
struct Step {
    /// `None` skips the table.
    write: Option<Write>,
    skipped: Report,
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
        Self { inputs, triggers, outputs, action, input_options, base, is_backfill: false }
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
        for Step { write, skipped } in self.steps(destination, inputs, None, monitor, true).await? {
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
        self.outputs
            .first()
            .map_or_else(|| Stores::new(None, None), |output| output.options.stores())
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
        Ok((destination.resolve(&first.table)?, version::digest(paths.chain(tables))))
    }

    pub(super) async fn snapshot(&self, stores: &Stores) -> Result<Snapshot> {
        // Triggers first: a writer touches them last, so the inputs are at least as new.
        let triggers = Listing::take(&self.triggers, stores).await?;
        let inputs = Listing::take(&self.inputs, stores).await?;
        let decisive = if self.triggers.is_empty() { &inputs } else { &triggers };
        let version = decisive.files().next().map(|_| decisive.version(&self.base));
        Ok(Snapshot { inputs, version })
    }

    /// Loads `inputs` for a watch. Under one `id`, each table is written once.
    pub(super) async fn load(
        &self,
        destination: &Destination,
        inputs: Listing,
        id: &str,
        monitor: &Monitor,
    ) -> Result<Vec<Report>> {
        execute(self.steps(destination, inputs, Some(id), monitor, false).await?, destination).await
    }

    async fn steps(
        &self,
        destination: &Destination,
        inputs: Listing,
        id: Option<&str>,
        monitor: &Monitor,
        looks: bool,
    ) -> Result<Vec<Step>> {
        let mut receipt =
            id.map(|id| Receipt { kind: "version", entries: vec![(id.to_owned(), String::new())] });
        let mut warnings = Vec::new();
        let single_files = self.takes_single_files();
        let sources = match &self.action {
            Action::Transform(transform) => {
                self.transformed(transform, inputs, destination, monitor).await?
            }
            Action::Load { optional, .. } => {
                let absent = self.inputs.iter().zip(&inputs.0).find(|(_, files)| files.is_empty());
                // A landing folder is often empty between deliveries.
                if let Some((path, _)) = absent.filter(|_| !optional && !single_files) {
                    let error = Error::input("no such file").in_file(&path.to_string_lossy());
                    return Err(
                        error.with_hint("optional = true skips a table whose input is absent")
                    );
                }
                let mut seen = std::collections::HashSet::new();
                let mut files: Vec<_> =
                    inputs.files().filter(|file| seen.insert(file.name.clone())).cloned().collect();
                if single_files {
                    let shards;
                    (files, shards) =
                        self.new_files(destination, files, &mut warnings, looks).await?;
                    let entry = |file| {
                        (
                            version::key(file, &self.base).to_owned(),
                            format!("{shards} {}", file.mark()),
                        )
                    };
                    receipt =
                        Some(Receipt { kind: FILE, entries: files.iter().map(entry).collect() });
                }
                vec![
                    (!files.is_empty() && (single_files || absent.is_none()))
                        .then(|| Source::files(files).options(self.input_options.clone())),
                ]
            }
        };
        let step = |(output, source): (&Output, Option<Source>)| {
            let write = |source| {
                Write::new(output.table.clone(), source)
                    .mode(output.mode.clone())
                    .options(output.options.clone())
            };
            let write = source
                .map(|source| write(source).monitor(monitor.clone()).receipt(receipt.clone()));
            let (table, mode) =
                (destination.resolve(&output.table)?.to_string(), output.mode.name().to_owned());
            Ok(Step {
                write,
                skipped: Report {
                    table,
                    mode,
                    skipped: true,
                    warnings: warnings.clone(),
                    ..Report::default()
                },
            })
        };
        self.outputs.iter().zip(sources).map(step).collect()
    }

    async fn transformed(
        &self,
        transform: &Arc<Transform>,
        inputs: Listing,
        destination: &Destination,
        monitor: &Monitor,
    ) -> Result<Vec<Option<Source>>> {
        let rules = destination.rules(None, false).await?;
        let (transform, options, observer) =
            (transform.clone(), self.input_options.clone(), monitor.clone());
        let work = on_thread(move || {
            let read = |files: Vec<InputFile>| {
                let source =
                    (!files.is_empty()).then(|| Source::files(files).options(options.clone()));
                source.map(|source| collect::rows(source, &rules, &observer)).transpose()
            };
            transform(inputs.0.into_iter().map(read).collect::<Result<_>>()?)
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

    /// Those of `files` that have not landed, and the number of shards that they go to.
    async fn new_files(
        &self,
        destination: &Destination,
        mut files: Vec<InputFile>,
        warnings: &mut Vec<String>,
        looks: bool,
    ) -> Result<(Vec<InputFile>, usize)> {
        let Some(output) = self.outputs.first().filter(|_| !files.is_empty()) else {
            return Ok((files, 1));
        };
        let topology = Topology::of(
            destination.client(),
            &destination.resolve(&output.table)?,
            &output.options,
        )
        .await?;
        let landed = version::landed_files(&topology, looks).await?;
        let entry = |file: &InputFile| landed.get(version::key(file, &self.base));
        let changed: Vec<_> = files
            .iter()
            .filter(|file| entry(file).is_some_and(|landed| landed.mark != file.mark()))
            .collect();
        if !changed.is_empty() {
            warnings.push(format!(
                "changed after they were loaded, and not loaded again: {}",
                brief(changed.iter().map(|file| &file.name))
            ));
        }
        // A load that reached only some shards is completed before another begins.
        let is_unfinished =
            |file: &InputFile| entry(file).is_some_and(|landed| landed.shards_missing > 0);
        let resumes = files.iter().any(is_unfinished);
        if resumes {
            warnings.push(RESUMED.to_owned());
        }
        files.retain(|file| if resumes { is_unfinished(file) } else { entry(file).is_none() });
        Ok((files, topology.places.len()))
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
    for Step { write, skipped } in steps {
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
