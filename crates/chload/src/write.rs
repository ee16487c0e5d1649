//! A write through its steps: described, prepared, staged, published.

use std::sync::Arc;
use std::time::Instant;

use crate::base::dry_run::Plan;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::monitor::{Monitor, Phase};
use crate::base::report::Report;
use crate::base::thread::on_thread;
use crate::execute::{self, LoadStatus, Receipt, Site, Workspace};
use crate::input::bucket::Stores;
use crate::input::{Input, Source, Survey, Workers};
use crate::options::fragment;
use crate::options::{Mode, WriteOptions};
use crate::pipeline::Budget;
use crate::plan::{Request, Sharding};
use crate::schema::name::{TableId, TableName, random_id};
use crate::server::catalog;
use crate::server::http::Client;
use crate::server::topology::Topology;
use crate::sql;

/// Rows, the table they go to, and how.
///
/// [`crate::Destination::write`] takes it through all its steps. They can also be taken one by one:
///
/// ```
/// use chload::{Mode, Source, Write};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// # let server = chload::Local::new("db").start()?;
/// # let destination = chload::Destination::new(server.connection())?;
/// std::fs::write("clicks.jsonl", r#"{"page": "/", "n": 3}"#)?;
/// let once = Write::new("raw.clicks".parse()?, Source::path("clicks.jsonl"))
///     .mode(Mode::AppendOnce("2026-03-07".into()));
///
/// let prepared = destination.prepare(once).await?; // changes nothing
/// assert!(prepared.plan().created);
/// let staged = prepared.stage().await?; // the rows are on the server, and checked
/// assert_eq!(staged.publish().await?.rows_written, 1);
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct Write {
    pub(crate) table: TableName,
    source: Source,
    mode: Mode,
    options: WriteOptions,
    monitor: Monitor,
    receipt: Option<Receipt>,
}

impl Write {
    /// An append of `source` to `table`, with the default options.
    pub fn new(table: TableName, source: impl Into<Source>) -> Self {
        Self {
            table,
            source: source.into(),
            mode: Mode::Append,
            options: WriteOptions::default(),
            monitor: Monitor::new(),
            receipt: None,
        }
    }

    /// What becomes of the rows that the table already holds.
    #[must_use]
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = mode;
        self
    }

    /// The layout of a new table, the schema policy, and the rest.
    #[must_use]
    pub fn options(mut self, options: WriteOptions) -> Self {
        self.options = options;
        self
    }

    /// Reports progress to `monitor`, and lets it cancel the write.
    #[must_use]
    pub fn monitor(mut self, monitor: Monitor) -> Self {
        self.monitor = monitor;
        self
    }

    pub(crate) async fn prepare(self, client: &Client, target: &TableId) -> Result<Prepared> {
        let monitor = self.monitor.clone();
        let prepared = monitor.unless_cancelled(self.plan(client, target)).await;
        prepared.map_err(|error| error.writing(target))
    }

    /// Enters `receipt` in the ledger with the rows, and skips the write if it is already there.
    pub(crate) fn receipt(mut self, receipt: Option<Receipt>) -> Self {
        self.receipt = receipt;
        self
    }

    async fn plan(self, client: &Client, target: &TableId) -> Result<Prepared> {
        let Self { source, mode, mut options, monitor, mut receipt, .. } = self;
        Budget::check(&options)?;
        let (started, stores, workers) =
            (Instant::now(), Stores::of(&options), Workers::new(&options, &monitor));
        let observing = async {
            let rules = catalog::rules(client, options.timezone.as_deref(), options.cast).await?;
            Ok((rules, Topology::of(client, target, &options).await?))
        };
        let opening = on_thread(move || Input::open(source, &stores, &workers));
        let (mut input, (rules, topology)) = tokio::try_join!(opening, observing)?;
        normalise_defaults(client, &mut options).await?;

        if let Mode::AppendOnce(id) = &mode {
            let fingerprint;
            (fingerprint, input) = on_thread(move || Ok((input.fingerprint()?, input))).await?;
            receipt = Some(Receipt { kind: "load", entries: vec![(id.clone(), fingerprint)] });
        }
        let once = receipt.is_some() && mode.is_append();
        if let Some(front) = &topology.front {
            front.admit(options.atomic && !mode.is_append(), once)?;
        }
        // The shards may all have the rows while the Distributed table still lacks their columns.
        let may_lag = topology.front.is_some() && options.schema_evolution.alters();
        let standing = standing(&topology, receipt.as_ref().filter(|_| !may_lag)).await?;
        let report = Report {
            table: target.to_string(),
            mode: mode.name().to_owned(),
            skipped: standing == LoadStatus::Landed,
            ..Report::default()
        };
        let columns = input.columns.clone();
        let request = Request {
            target: target.clone(),
            mode,
            options,
            rules,
            columns,
            exactly_once: once,
            replication: crate::schema::table::Replication::None,
            sharding: topology
                .front
                .as_ref()
                .map(|front| Sharding { key: front.key.clone().unwrap_or_default(), index: 0 }),
        };
        let needs_survey = input.demands_survey()
            || request.needs_survey(topology.table(), input.is_provisional());
        let mut prepared = Prepared {
            plan: Plan {
                table: report.table.clone(),
                mode: report.mode.clone(),
                skipped: true,
                ..Plan::default()
            },
            load: Load { sites: Vec::new(), topology, receipt, monitor, started, report },
            input: None,
            request,
        };
        // An input that has landed is skipped, even if the table has since changed away from it.
        if standing != LoadStatus::Landed {
            let input = prepared.settle(input, needs_survey).await?;
            prepared.input = (standing == LoadStatus::New).then_some(input);
        }
        Ok(prepared)
    }
}

/// How far `receipt` has come: on a cluster, as far as on the shard where it has come least.
async fn standing(topology: &Topology, receipt: Option<&Receipt>) -> Result<LoadStatus> {
    let Topology { places, front } = topology;
    let exists = places.iter().all(|place| place.table.is_some())
        && front.as_ref().is_none_or(|front| front.exists);
    let Some(receipt) = receipt.filter(|_| exists) else {
        return Ok(LoadStatus::New);
    };
    let mut least = LoadStatus::Landed;
    for place in places {
        match execute::standing(&place.client, &place.id, receipt).await? {
            LoadStatus::Landed => {}
            _ if front.is_some() => least = LoadStatus::New,
            own => least = own,
        }
    }
    Ok(least)
}

/// Spells declared defaults as the server does, so that they can be compared with a table's.
async fn normalise_defaults(client: &Client, options: &mut WriteOptions) -> Result<()> {
    if options.defaults.is_empty() {
        return Ok(());
    }
    options.defaults.values().try_for_each(|sql| fragment(sql, "--default").map(drop))?;
    let normalised =
        client.column::<String>(&sql::catalog::normalised(options.defaults.values())).await;
    let normalised = normalised.map_err(|error| match error.code() {
        Some(_) => {
            Error::config(format!("--default is not an SQL expression: {}", error.message()))
                .with_hint("text needs its quotes, as in --default \"country='DE'\"")
        }
        None => error,
    })?;
    for (sql, query) in options.defaults.values_mut().zip(normalised) {
        query.strip_prefix("SELECT ").unwrap_or(sql.clone().as_str()).clone_into(sql);
    }
    Ok(())
}

/// What a write keeps from its plan to its end.
struct Load {
    topology: Topology,
    sites: Vec<Site>,
    receipt: Option<Receipt>,
    monitor: Monitor,
    report: Report,
    started: Instant,
}

impl Load {
    async fn clean_up(&mut self, failed: bool) {
        for site in &self.sites {
            for warning in site.close().await {
                if failed {
                    tracing::warn!("warning: {warning}")
                } else {
                    self.report.warnings.push(warning)
                }
            }
        }
    }

    /// Drops the temporary tables, however the write has gone.
    async fn close(mut self, outcome: Result<()>) -> Result<Report> {
        self.clean_up(outcome.is_err()).await;
        outcome.map_err(|error| error.writing(&self.report.table))?;
        let mut seen = std::collections::HashSet::new();
        self.report.warnings.retain(|warning| seen.insert(warning.clone()));
        self.report.seconds = self.started.elapsed().as_secs_f64();
        Ok(self.report)
    }
}

/// A write that is planned, and has changed nothing.
pub struct Prepared {
    load: Load,
    /// `None` if an earlier run has already staged or landed it.
    input: Option<Arc<Input>>,
    plan: Plan,
    request: Request,
}

impl Prepared {
    /// Makes the plan for `input`, after a `survey` of its rows if that is asked for.
    async fn settle(&mut self, mut input: Input, survey: bool) -> Result<Arc<Input>> {
        let monitor = self.load.monitor.clone();
        if survey {
            let survey = Survey {
                targets: self.request.target_types(self.load.topology.table()),
                nested: self.request.options.nested,
                rules: self.request.rules.clone(),
                workers: Workers::new(&self.request.options, &monitor),
            };
            monitor.enter(Phase::Planning);
            input = monitor
                .unless_cancelled(on_thread(move || input.survey(&survey).map(|()| input)))
                .await?;
            self.request.columns = input.columns.clone();
        }
        input.notes.iter().for_each(|note| tracing::debug!("{note}"));
        monitor.update(|progress| progress.rows_total = input.rows);
        self.load.report.warnings = input.warnings.clone();

        let (load, mut sites) = (random_id()?, Vec::<Site>::new());
        for place in &self.load.topology.places {
            let mut request = self.request.clone();
            request.target = place.id.clone();
            request.replication = place.replication;
            if let Some(sharding) = &mut request.sharding {
                sharding.index = sites.len();
            }
            let blueprint = crate::plan::plan_table(&request, place.table.as_ref())?;
            execute::require_grants(&place.client, &request, &blueprint).await?;
            if sites.first().is_some_and(|first| !first.blueprint.takes_same_rows_as(&blueprint)) {
                return Err(Error::new(
                    ErrorKind::Schema,
                    format!("the shards' tables {} differ in their columns", place.id),
                ));
            }
            sites.push(Site::new(Workspace::at(place, &load), Arc::new(request), blueprint));
        }
        if let Some(first) = sites.first() {
            self.plan = execute::outline(first, &input).await?;
            self.plan.table = self.request.target.to_string();
        }
        self.load.sites = sites;
        Ok(Arc::new(input))
    }

    /// Plans again after a survey, if the input's columns are only provisional.
    async fn reconsider(&mut self, input: Arc<Input>) -> Result<Arc<Input>> {
        if !input.is_provisional() {
            return Ok(input);
        }
        let input = Arc::into_inner(input);
        self.settle(input.ok_or_else(|| Error::input("the input is still being read"))?, true).await
    }

    /// Text is first tried in one pass, as plain values of the table's types. Only if one does not
    /// fit is the whole of it surveyed, for another notation or a column that must change.
    async fn fill(&mut self, input: Arc<Input>) -> Result<()> {
        let Load { sites, topology, monitor, report, .. } = &mut self.load;
        match execute::stage(sites, topology.front.as_ref(), input.clone(), monitor, report).await {
            Err(error) if error.kind() == ErrorKind::Data && input.is_provisional() => {
                tracing::debug!("surveying the input, because of: {}", error.message());
                self.load.clean_up(true).await;
                let input = self.reconsider(input).await?;
                let Load { sites, topology, monitor, report, .. } = &mut self.load;
                execute::stage(sites, topology.front.as_ref(), input, monitor, report).await
            }
            outcome => outcome,
        }
    }

    /// The plan, as far as it is known before the rows are read.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Reads and checks every row, and gives the plan with the partitions that would change.
    /// Nothing is created or changed on the server.
    pub async fn dry_run(mut self) -> Result<Plan> {
        if let Some(input) = self.input.take() {
            let previewed = async {
                let input = self.reconsider(input).await?;
                execute::preview(&self.load.sites, input, &self.load.monitor, &mut self.plan).await
            };
            previewed.await.map_err(|error| error.writing(&self.request.target))?;
        }
        self.plan.dry_run = true;
        Ok(self.plan)
    }

    /// Loads the rows into a staging table and verifies them. The target is still unchanged.
    pub async fn stage(mut self) -> Result<Staged> {
        if let Some(input) = self.input.take()
            && let Err(error) = Box::pin(self.fill(input)).await
        {
            self.load.clean_up(true).await;
            return Err(error.writing(&self.request.target));
        }
        Ok(Staged(self.load))
    }

    /// Stages and publishes.
    pub async fn execute(self) -> Result<Report> {
        self.stage().await?.publish().await
    }
}

/// A write whose rows wait on the server. Dropping it abandons them.
pub struct Staged(Load);

impl Staged {
    /// Whether running the write a second time leaves the table as running it once does.
    pub(crate) fn is_repeatable(&self) -> bool {
        self.0.receipt.is_some() || !self.0.sites.iter().any(|site| site.request.mode.is_append())
    }

    /// Changes the target, and removes the staging table.
    pub async fn publish(self) -> Result<Report> {
        let Self(mut load) = self;
        let published = match load.report.skipped {
            true => Ok(()),
            false => {
                execute::publish(
                    &mut load.sites,
                    load.topology.front.as_ref(),
                    load.receipt.as_ref(),
                    &load.monitor,
                    &mut load.report,
                )
                .await
            }
        };
        load.close(published).await
    }

    /// Removes the staging table, and leaves the target as it is.
    pub async fn abandon(self) {
        let _ = self.0.close(Err(Error::cancelled())).await;
    }
}

impl std::fmt::Debug for Prepared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Prepared").field(&self.plan).finish()
    }
}

impl std::fmt::Debug for Staged {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Staged").field(&self.0.report.table).finish()
    }
}
