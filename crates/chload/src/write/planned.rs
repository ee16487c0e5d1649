//! The first step of a write: opening the input, observing the table, and planning each shard.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use super::commit::Provenance;
use super::description::Write;
use super::fit_input::{fitted, pruning, pruning_scope};
use super::shard_plan::ShardPlan;
use super::{distributed, grants, keep, query, receipts};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::monitor::{Monitor, Phase};
use crate::base::outcome::Outcome;
use crate::base::report::LoadedFile;
use crate::base::thread::on_thread;
use crate::coordinate::{Ledger, LoadStatus, LoadTables, Receipt, Role};
use crate::input::bucket::Stores;
use crate::input::{Input, Source, Survey, Workers};
use crate::options::{Mode, Percent, Query, Views, WriteOptions, fragment};
use crate::pipeline::{Budget, RejectsFiles};
use crate::plan::{FileSchema, Request, Route, Sharding, match_names, plan_table};
use crate::schema::name::{TableId, quote_all, random_id};
use crate::schema::table::Replication;
use crate::server::catalog;
use crate::server::http::Client;
use crate::server::topology::Topology;
use crate::sql::{self, PartitionDialect};

/// The most files that the history names.
const NAMED_FILES: usize = 20;

pub(super) struct Planned {
    /// Its id in the report and the history. A write may take several loads.
    pub id: String,
    /// The table as the caller named it.
    pub target: TableId,
    pub topology: Topology,
    /// What is asked of `target`. Each shard has its own copy, for its own table.
    pub request: Request,
    /// Empty if the write is to be skipped.
    pub shards: Vec<ShardPlan>,
    pub work: Work,
    /// Empty if the ledger is not to know the input.
    pub receipt: Receipt,
    pub rejects: RejectsFiles,
    /// What was detected about the input.
    pub notes: Vec<String>,
    pub input_warnings: Vec<String>,
    files: Vec<LoadedFile>,
    /// Whether an earlier run had committed the receipt.
    is_repeat: bool,
    pub monitor: Monitor,
    pub started: Instant,
}

/// What is left for a write to do.
pub(super) enum Work {
    Load(Arc<Input>),
    /// Only to finish the append of the same input that this earlier load committed.
    Finish {
        load: String,
    },
    /// Nothing, since the input has landed or is an empty list of changes.
    Skip,
}

impl Planned {
    pub async fn new(write: Write, client: &Client, target: &TableId) -> Result<Self> {
        let Write { source, mode, mut options, monitor, mut receipt, rejects, commits, .. } = write;
        Budget::check(&options)?;
        let started = Instant::now();
        let id = random_id()?;
        let client = &client.for_change(&id);
        let query = source.query().map(Query::bound).transpose()?;
        let has_where = matches!(&mode, Mode::Replace(scope) if scope.has_sql());
        let has_user_sql = query.is_some() || has_where || !options.asserts.is_empty();
        let stores = Stores::of(&options);
        let mut workers = Workers::new(&options, &monitor);
        // With `--ignore`, the first records might leave no column.
        workers.may_presume_keys = options.ignore.is_empty();
        // An empty list of changes has no columns, and changes nothing.
        let is_upsert = matches!(mode, Mode::Upsert { .. });
        let open = if is_upsert { Input::open_even_if_blank } else { Input::open };

        let opening = |source: Source| {
            on_thread(move || match source.query() {
                Some(_) => Ok(None),
                None => open(source, &stores, &workers).map(Some),
            })
        };
        let observing = async {
            let rules = catalog::rules(client, options.timezone.as_deref(), options.cast).await?;
            let mut topology = Topology::of(client, target, &options).await?;
            topology.require_safe().await?;
            if has_user_sql {
                topology.take_user_sql().await?;
            }
            Ok((rules, topology))
        };
        let (opened, (rules, topology)) = match pruning_scope(&mode, &options) {
            Some(scope) if source.is_of_files() => {
                let (rules, topology) = observing.await?;
                let pruning = pruning(scope, topology.table(), &options, &rules);
                (opening(source.pruned(pruning)).await?, (rules, topology))
            }
            _ => tokio::try_join!(opening(source), observing)?,
        };
        let mut input = match (opened, &query) {
            (_, Some(query)) => query::open(&topology.shards[0].client, query).await?,
            (Some(input), None) => fitted(input, topology.table(), &options)?,
            (None, None) => return Err(Error::internal("the input was not opened")),
        };
        if mode.is_append() {
            options.keep_old = None;
            options.views = Views::Warn;
        }
        keep::check(options.keep_old, topology.table())?;
        normalise_defaults(client, &mut options).await?;
        if let Mode::AppendOnce(id) = &mode {
            let fingerprint;
            (fingerprint, input) = receipts::fingerprint(input, query.as_ref(), &options).await?;
            receipt = receipts::for_load_id(id, fingerprint, &topology).await?;
        }

        let request = Request {
            target: target.clone(),
            exactly_once: mode.is_append() && !receipt.is_empty(),
            mode,
            options,
            rules,
            release: client.server().await?.release,
            columns: input.columns.clone(),
            query,
            pulled: schemas_of(&input),
            commits,
            is_derived: false,
            matched_names: Default::default(),
            replication: Replication::None,
            sharding: topology.distributed.as_ref().map(|distributed| Sharding {
                cluster: distributed.cluster.name.clone(),
                key: distributed.key.clone().unwrap_or_default(),
                index: 0,
            }),
        };
        if let Some(distributed) = &topology.distributed {
            distributed::check(distributed, &request)?;
        }
        let status = receipts::status(&topology, &request, &receipt).await?;
        // An input that has landed is skipped, even if it no longer suits the table.
        let is_skipped = matches!(status, LoadStatus::Landed { .. }) || input.columns.is_empty();
        let mut planned = Self {
            id,
            files: input.loaded_files(),
            is_repeat: !matches!(status, LoadStatus::New),
            target: target.clone(),
            topology,
            request,
            shards: Vec::new(),
            work: Work::Skip,
            receipt,
            rejects: rejects.unwrap_or_default(),
            notes: Vec::new(),
            input_warnings: Vec::new(),
            monitor,
            started,
        };

        if is_skipped {
            return Ok(planned);
        }
        planned.plan_input(input).await?;
        if let LoadStatus::UnfinishedMove { load } = status {
            planned.work = Work::Finish { load };
        }
        Ok(planned)
    }

    /// Plans the load of a fitted `input`, after any pass over its rows that the plan depends on.
    async fn plan_input(&mut self, mut input: Input) -> Result<()> {
        if input.presumes_keys() && !self.suits_table_as_it_is(&input) {
            input = self.with_all_keys(input).await?;
        }
        self.request = self.request_with(&input)?;
        if self.needs_survey(&self.request, &input) {
            input = self.surveyed(input).await?;
        }
        self.plan_shards(input).await
    }

    /// The request with the columns of `input`.
    fn request_with(&self, input: &Input) -> Result<Request> {
        let mut request = self.request.clone();
        request.columns = input.columns.clone();
        request.matched_names.clear();
        if let Some(table) = self.topology.table() {
            request.matched_names = match_names(&request, table, input.nameless_columns())?;
        }
        Ok(request)
    }

    fn needs_survey(&self, request: &Request, input: &Input) -> bool {
        input.demands_survey()
            || request.needs_survey(self.topology.table(), input.is_provisional())
    }

    /// Whether `input` loads without a refusal or a change to the table. Neither may rest on presumed keys.
    fn suits_table_as_it_is(&self, input: &Input) -> bool {
        let Ok(request) = self.request_with(input) else {
            return false;
        };
        if self.needs_survey(&request, input) {
            return false;
        }
        (0..self.topology.shards.len()).all(|index| {
            let table = self.topology.shards[index].table.as_ref();
            plan_table(&self.for_shard(&request, index), table)
                .is_ok_and(|plan| plan.changes.is_empty())
        })
    }

    /// What `request` asks of the shard at `index`.
    fn for_shard(&self, request: &Request, index: usize) -> Request {
        let shard = &self.topology.shards[index];
        let mut request = request.clone();
        request.target = shard.id.clone();
        request.replication = shard.replication;
        if let Some(sharding) = &mut request.sharding {
            sharding.index = index;
        }
        request
    }

    async fn with_all_keys(&self, mut input: Input) -> Result<Input> {
        let workers = Workers::new(&self.request.options, &self.monitor);
        self.monitor.enter(Phase::Planning);
        let gathering = on_thread(move || {
            input.find_all_keys(workers)?;
            Ok(input)
        });
        let input = self.monitor.unless_cancelled(gathering).await?;
        fitted(input, self.topology.table(), &self.request.options)
    }

    /// Learns more about a text input that was misread, and plans again. Presumed keys are the first
    /// suspect. Only an input whose keys are known gets a survey.
    pub async fn read_again(&mut self) -> Result<()> {
        let input = self.take_input()?;
        if input.presumes_keys() {
            let input = self.with_all_keys(input).await?;
            return self.plan_input(input).await;
        }
        let input = self.surveyed(input).await?;
        self.plan_shards(input).await
    }

    /// Plans the same input again, so that it is staged in new tables.
    pub async fn start_over(&mut self) -> Result<()> {
        let input = self.take_input()?;
        self.plan_shards(input).await
    }

    fn take_input(&mut self) -> Result<Input> {
        let input = match std::mem::replace(&mut self.work, Work::Skip) {
            Work::Load(input) => Arc::into_inner(input),
            _ => None,
        };
        input.ok_or_else(|| Error::internal("the input is still being read"))
    }

    /// Does what a run needs before it stages, and a dry run must not do.
    pub async fn prepare_server(&mut self) -> Result<()> {
        if let Work::Skip = self.work {
            // The input may be known only to a ledger that the other replicas cannot read.
            for shard in &self.topology.shards {
                Ledger::join(shard).await?;
            }
        }
        let [shard] = &self.shards[..] else {
            return Ok(());
        };
        let client = self.topology.shards[0].client.clone();
        if !shard.creates_database
            || self.topology.distributed.is_some()
            || !client.server().await?.may_have_replicas
        {
            return Ok(());
        }
        // The new database may turn out to replicate, as it does on ClickHouse Cloud.
        catalog::ensure_database(&client, &self.target.database).await?;
        self.topology = Topology::of(&client, &self.target, &self.request.options).await?;
        self.topology.require_safe().await?;
        self.start_over().await
    }

    async fn surveyed(&self, mut input: Input) -> Result<Input> {
        let survey = Survey {
            targets: self.request.target_types(self.topology.table()),
            nested: self.request.options.nested,
            rules: self.request.rules.clone(),
            workers: Workers::new(&self.request.options, &self.monitor),
        };
        self.monitor.enter(Phase::Planning);
        let surveying = on_thread(move || {
            input.survey(&survey)?;
            Ok(input)
        });
        self.monitor.unless_cancelled(surveying).await
    }

    /// Plans the load of `input` on every shard, under a new load id, and checks the grants for it.
    async fn plan_shards(&mut self, input: Input) -> Result<()> {
        for note in &input.notes {
            tracing::debug!("{note}");
        }
        self.monitor.update(|progress| progress.rows_total = input.rows);
        self.request.columns = input.columns.clone();

        // The router sends to one table name, so all shards share the id.
        let load = random_id()?;
        let mut shards: Vec<ShardPlan> = Vec::new();
        for index in 0..self.topology.shards.len() {
            let mut request = self.for_shard(&self.request, index);
            let shard = &mut self.topology.shards[index];
            let server = shard.client.server().await?;
            request.release = server.release;
            let client = &shard.client;
            let plan = plan_table(&request, shard.table.as_ref())
                .map_err(|error| with_doubts(error, &input))?;
            if plan.route == Route::InPlace && !server.allows(sql::in_place::SUBQUERIES_AT_ONCE) {
                return Err(Error::config(format!(
                    "--in-place needs the setting {}, which this user may not change",
                    sql::in_place::SUBQUERIES_AT_ONCE
                )));
            }
            if shards.first().is_some_and(|first| !first.plan.takes_same_rows_as(&plan)) {
                let message = format!("the shards' tables {} differ in their columns", shard.id);
                return Err(Error::new(ErrorKind::Schema, message));
            }
            let creates_database = shard.table.is_none()
                && catalog::database_engine(client, &shard.id.database).await?.is_none();
            let shard_plan = ShardPlan {
                dialect: PartitionDialect::of(&plan.table.engine, server.release),
                request: Arc::new(request),
                plan,
                tables: LoadTables { target: shard.id.clone(), load: load.clone() },
                staging: Role::Stage,
                creates_database,
                replaces_from_empty: server.allows(sql::partitions::REPLACE_FROM_EMPTY),
            };
            grants::require(client, &shard_plan, &self.receipt).await?;
            shard.keeper = shard.keeper_of(&shard_plan.plan.table);
            shards.push(shard_plan);
        }
        self.shards = shards;
        self.notes = input.notes.clone();
        self.input_warnings = input.warnings.clone();
        self.work = Work::Load(Arc::new(input));
        Ok(())
    }

    /// The rows that the write replaces, in words.
    pub fn scope(&self) -> Option<String> {
        match &self.request.mode {
            Mode::Replace(scope) => Some(scope.to_string()),
            Mode::Upsert { key, .. } => Some(format!("the input's keys, by {}", quote_all(key))),
            Mode::Append | Mode::AppendOnce(_) => None,
        }
    }

    /// It is `None` if the write is to leave no record.
    pub fn provenance(&self) -> Option<Provenance> {
        if self.request.options.no_history {
            return None;
        }
        let mut inputs: Vec<String> =
            self.files.iter().take(NAMED_FILES).map(|file| file.name.clone()).collect();
        if self.files.len() > NAMED_FILES {
            inputs.push(format!("{} more files", self.files.len() - NAMED_FILES));
        }
        if let Some(query) = &self.request.query {
            inputs.push(query::outline(query));
        }
        Some(Provenance { scope: self.scope(), inputs })
    }

    /// The outcome before any row is read.
    pub fn outcome(&self) -> Outcome {
        let mut outcome = Outcome::new(&self.target, self.request.mode.name());
        outcome.id.clone_from(&self.id);
        outcome.inputs.clone_from(&self.files);
        outcome.max_shrink = self.request.options.max_shrink.map(|Percent(limit)| limit);
        outcome.warnings = self.input_warnings.clone();
        if self.is_repeat && self.request.options.trust_load_id {
            let warning = "an earlier run has this load id, and its rows stay; this input was not compared with them";
            outcome.warnings.push(warning.to_owned());
        }
        if let Some(view) = self.topology.distributed.iter().flat_map(|table| &table.views).next() {
            let mode = self.request.mode.name();
            outcome
                .warnings
                .push(format!("the {mode} bypasses the view {} on the Distributed table", view.id));
        }
        if self.topology.leaves_out_replicas {
            outcome.warnings.push(format!(
                "{} is created on only one of several replicas; create it on all with --cluster, or in a Replicated database",
                self.target
            ));
        }
        outcome
    }
}

/// Each schema of the files that the server is to read, once.
fn schemas_of(input: &Input) -> Vec<Arc<FileSchema>> {
    let mut seen = HashSet::new();
    let schemas = input.pulled.iter().map(|file| &file.schema);
    schemas.filter(|schema| seen.insert(Arc::as_ptr(schema))).cloned().collect()
}

/// An input that does not suit the table may have been misread, so its warnings join the error.
fn with_doubts(error: Error, input: &Input) -> Error {
    if error.kind() != ErrorKind::Schema {
        return error;
    }
    let notes: String =
        input.warnings.iter().take(3).map(|warning| format!("\n  note: {warning}")).collect();
    error.reworded(|message| format!("{message}{notes}"))
}

/// Spells declared defaults as the server does, so that they can be compared with a table's.
async fn normalise_defaults(client: &Client, options: &mut WriteOptions) -> Result<()> {
    if options.defaults.is_empty() {
        return Ok(());
    }
    for expression in options.defaults.values() {
        fragment(expression, "--default")?;
    }
    let statement = sql::catalog::normalised(options.defaults.values());
    let queries = match client.column::<String>(&statement).await {
        Err(error) if error.code().is_some() => {
            let message = format!("--default is not an SQL expression: {}", error.message());
            return Err(Error::config(message)
                .with_hint("text needs its quotes, as in --default \"country='DE'\""));
        }
        queries => queries?,
    };
    for (expression, query) in options.defaults.values_mut().zip(queries) {
        if let Some(normalised) = query.strip_prefix("SELECT ") {
            *expression = normalised.to_owned();
        }
    }
    Ok(())
}
