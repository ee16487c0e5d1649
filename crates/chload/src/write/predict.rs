//! Predicting a write's partitions without creating anything.
//!
//! All rows are read and checked. The columns that decide where a row goes are sent to the server in
//! batches, each as a table that lives for one query, so the answers are the server's own for any
//! partition key, sharding key and scope.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use super::feed::Totals;
use super::partitions::Partitions;
use super::planned::Planned;
use super::rollup::{self, Rollup};
use super::shard_plan::ShardPlan;
use super::{checks, masking, verify};
use crate::base::error::Result;
use crate::base::outcome::Outcome;
use crate::base::thread::lock;
use crate::input::Input;
use crate::options::Outside;
use crate::options::scope::Resolved;
use crate::pipeline::{self, Budget, Encoder, InsertBatch, Pass, Places};
use crate::plan::Route;
use crate::schema::name::quote_all;
use crate::schema::partition::key_elements;
use crate::server::http::Client;
use crate::server::snapshot::{self, Counts, Snapshot};
use crate::sql::feed::{FeedSql, WrittenRows};
use crate::sql::query::QuerySql;
use crate::sql::{self, Condition, Statement};

/// The name of the table that goes with each query.
const BATCH_TABLE: &str = "input";

/// What a write would find on one shard.
#[derive(Clone, Debug, Default)]
pub(super) struct Prediction {
    /// The rows that would be sent to it, before [`ShardPlan::filter`].
    pub rows_sent: u64,
    pub partitions: Partitions,
    /// The target's rows now.
    pub held: Counts,
    /// For an upsert. A plain one has only `updated`.
    pub totals: Totals,
}

/// What the server has said about one shard's rows so far.
#[derive(Clone, Default)]
struct Answers {
    rows_sent: u64,
    staged: Counts,
    /// The target's rows whose key the input has.
    matched: Counts,
    /// The same for `--present`, by partition and value, since a value recurs in many batches.
    matched_values: HashMap<(String, String), u64>,
    totals: Totals,
}

pub(super) struct Predictor<'a> {
    planned: &'a Planned,
    /// The first shard, whose columns and keys stand for all.
    first: &'a ShardPlan,
    client: &'a Client,
    /// The rows that the server gets by itself, in one part or several. Without any, they are sent.
    results: Vec<QuerySql<'a>>,
    /// The columns that are sent.
    wanted: BTreeSet<String>,
    encoder: Arc<Encoder>,
    /// A batch's rows as SQL, with those wanted columns that the server would compute.
    rows: String,
    /// A batch of a feed as SQL, as its staging table would have it.
    changes: String,
    /// The shard of each slot of [`sql::cluster::slot`].
    slots: Vec<usize>,
    answers: Mutex<Vec<Answers>>,
    /// A value outside the scope, where that is an error.
    example_outside: Mutex<Option<String>>,
    /// Set if a check needs all rows at once.
    whole: Option<Mutex<WholeInput>>,
}

/// The sent columns of all batches, as far as one request takes them.
#[derive(Default)]
struct WholeInput {
    structure: String,
    native: Vec<u8>,
    is_too_large: bool,
}

/// The most bytes of a [`WholeInput`].
const MOST_WHOLE_BYTES: usize = 128 << 20;

impl<'a> Predictor<'a> {
    pub fn new(planned: &'a Planned, rollups: &[Vec<Rollup>], results: Vec<QuerySql<'a>>) -> Self {
        let first = &planned.shards[0];
        let supplied: Vec<String> =
            first.plan.mappings.iter().map(|mapping| mapping.column.name.clone()).collect();
        let of_whole = columns_for_whole_checks(first, rollups);
        let (mut wanted, computed) = deciding_columns(first, &supplied, &of_whole);

        if first.plan.feed.is_some() {
            // Whole rows are compared, with each other and with the target's.
            wanted.extend(supplied);
        }
        let encoder =
            Arc::new(Encoder::new(&first.request, &first.plan).for_dry_run(&wanted, &first.plan));
        let batch = match &results[..] {
            [] => encoder.sent.completed(BATCH_TABLE),
            [only] => only.rows(),
            several => sql::rows::union(several.iter().map(QuerySql::rows)),
        };
        let version = first.plan.computed_version().map(sql::rows::computed);
        let mut slots = Vec::new();
        if let Some(distributed) = &planned.topology.distributed {
            for (shard, weight) in distributed.weights().iter().enumerate() {
                slots.extend(std::iter::repeat_n(shard, *weight));
            }
        }
        Self {
            planned,
            first,
            client: &planned.topology.shards[0].client,
            results,
            wanted,
            encoder,
            rows: sql::rows::extended(&batch, &computed),
            changes: sql::rows::extended(&batch, version.as_slice()),
            slots,
            answers: Mutex::new(vec![Answers::default(); planned.shards.len()]),
            example_outside: Mutex::default(),
            whole: if of_whole.is_empty() { None } else { Some(Mutex::default()) },
        }
    }

    /// Asks about the rows that the server gets by itself, and has checked.
    pub async fn ask_about_results(&self, places: &Places) -> Result<()> {
        self.ask_about(places, |statement| self.with_results(statement)).await
    }

    fn with_results(&self, statement: Statement) -> Statement {
        self.results.iter().fold(statement, |statement, result| result.complete(statement))
    }

    /// Reads all of `input`, and asks the server about each batch.
    pub async fn read(&self, input: &Arc<Input>) -> Result<Pass> {
        let request = &self.first.request;

        let mut budget = Budget::new(&request.options, false);
        if !request.mode.key().is_empty() {
            budget = budget.keeping_groups_whole();
        }
        let ask = |batch| self.ask(batch);
        let monitor = &self.planned.monitor;
        pipeline::run(input.clone(), self.encoder.clone(), budget, None, monitor, ask).await
    }

    /// All rows of one upsert key are in one batch, so each batch is judged alone. That holds for up
    /// to about 64 GiB of keys; see [`Budget::keeping_groups_whole`].
    async fn ask(&self, batch: InsertBatch) -> Result<()> {
        let sent = &self.encoder.sent;
        if self.wanted.is_empty()
            && self.whole.is_none()
            && self.slots.is_empty()
            && self.first.plan.table.partition_key.is_empty()
        {
            let answers = &mut lock(&self.answers)[0];
            answers.rows_sent += batch.rows;
            add(&mut answers.staged, "all".to_owned(), batch.rows);
            return Ok(());
        }
        let structure = sent.structure();
        let chunks: Vec<_> = sent.layout.clone().encode(batch.blocks.into()).collect();
        let native = bytes::Bytes::from(chunks.concat());
        drop(chunks);
        let with_rows = |query: Statement| {
            sent.with_settings(query).with_table(BATCH_TABLE, &structure, "Native", native.clone())
        };
        if let Some(whole) = &self.whole {
            let mut whole = lock(whole);
            whole.structure.clone_from(&structure);
            whole.is_too_large |= whole.native.len() + native.len() > MOST_WHOLE_BYTES;
            if !whole.is_too_large {
                whole.native.extend_from_slice(&native);
            }
        }
        self.ask_about(&self.encoder.places, with_rows).await
    }

    /// `with_rows` gives a query the rows of one batch.
    async fn ask_about(
        &self,
        places: &Places,
        with_rows: impl Fn(Statement) -> Statement,
    ) -> Result<()> {
        let is_feed = self.first.plan.feed.is_some();
        verify::require_distinct_keys(
            self.client,
            self.first,
            if is_feed { &self.changes } else { &self.rows },
            places,
            &with_rows,
        )
        .await?;
        if is_feed {
            return self.judge(with_rows).await;
        }
        self.place(&with_rows).await?;
        self.match_targets(with_rows).await
    }

    /// The SQL for a row's place in `slots`.
    fn slot(&self) -> String {
        match self.first.request.sharding_key() {
            Some(key) if !key.is_empty() && !self.slots.is_empty() => {
                sql::cluster::slot(key, self.slots.len())
            }
            _ => "0".to_owned(),
        }
    }

    /// Judges a batch of a feed on each shard, and finds the partitions that lose and get rows.
    async fn judge(&self, with_rows: impl Fn(Statement) -> Statement) -> Result<()> {
        for (index, shard) in self.planned.shards.iter().enumerate() {
            let Some(feed) = FeedSql::of(&shard.plan) else {
                continue;
            };
            let client = &self.planned.topology.shards[index].client;
            let verdicts = format!("({})", feed.judge(&self.changes, None));
            let judged: Totals = client.row(&with_rows(feed.totals(&verdicts))).await?;

            let whole = feed.whole_rows(&self.changes, &verdicts);
            let completed = feed.completed_rows(&self.changes, &verdicts);
            let whole = self.place_on(index, &whole, &with_rows).await?;
            let completed = match &completed {
                Some(rows) => self.place_on(index, rows, &with_rows).await?,
                None => 0,
            };
            let totals = Totals { written: whole + completed, completed, ..judged };
            lock(&self.answers)[index].totals.add(totals);
            self.match_keys(index, &feed.replaced_keys(&verdicts), &with_rows).await?;
        }
        Ok(())
    }

    /// Finds the partitions of those `rows` that go to the shard `index`, and gives their number.
    async fn place_on(
        &self,
        index: usize,
        rows: &WrittenRows,
        with_rows: impl Fn(Statement) -> Statement,
    ) -> Result<u64> {
        let (_, computed) = deciding_columns(self.first, &rows.columns, &[]);
        let rows = sql::rows::extended(&rows.sql, &computed);
        let key = key_elements(&self.first.plan.table.partition_key);
        let query = with_rows(sql::partitions::predicted_shares(&rows, &self.slot(), &key, None));
        let client = &self.planned.topology.shards[index].client;
        let mut placed = 0;
        for (slot, id, rows, _) in client.rows::<(usize, String, u64, u64)>(&query).await? {
            if self.slots.get(slot).copied().unwrap_or(0) == index {
                add(&mut lock(&self.answers)[index].staged, id, rows);
                placed += rows;
            }
        }
        Ok(placed)
    }

    /// Counts the rows of the shard `index` that have one of the `keys`.
    async fn match_keys(
        &self,
        index: usize,
        keys: &str,
        with_rows: impl Fn(Statement) -> Statement,
    ) -> Result<()> {
        let plan = &self.planned.shards[index].plan;
        let (Some(target), Some(scope)) = (&plan.before, plan.scope_before()) else {
            return Ok(());
        };
        let client = &self.planned.topology.shards[index].client;
        let query = sql::partitions::hits(&target.id, Condition::against(&scope, keys).as_ref());
        for (id, rows) in client.rows(&with_rows(query)).await? {
            add(&mut lock(&self.answers)[index].matched, id, rows);
        }
        Ok(())
    }

    /// Finds the shard and the partition of each row.
    async fn place(&self, with_rows: impl Fn(Statement) -> Statement) -> Result<()> {
        let ShardPlan { request, plan, .. } = self.first;
        let slot = self.slot();
        let filter = self.first.filter(&self.rows);
        let key = key_elements(&plan.table.partition_key);
        let query = sql::partitions::predicted_shares(&self.rows, &slot, &key, filter.as_ref());
        let shares: Vec<(usize, String, u64, u64)> = self.client.rows(&with_rows(query)).await?;

        let leaves_rows_out = shares.iter().any(|(_, _, rows, kept)| kept < rows);
        if let (Some(scope), Some(filter)) = (plan.filter(), &filter)
            && leaves_rows_out
            && request.options.outside == Outside::Error
        {
            let query = verify::example_outside(&self.rows, &scope.column, filter);
            let value = self.client.value(&with_rows(query)).await?;
            lock(&self.example_outside).get_or_insert(value);
        }
        let mut answers = lock(&self.answers);
        for (slot, partition, rows, kept) in shares {
            let answers = &mut answers[self.slots.get(slot).copied().unwrap_or(0)];
            answers.rows_sent += rows;
            add(&mut answers.staged, partition, kept);
        }
        Ok(())
    }

    /// Counts the targets' rows that the batch would replace, where the scope depends on the input.
    async fn match_targets(&self, with_rows: impl Fn(Statement) -> Statement) -> Result<()> {
        for (index, shard) in self.planned.shards.iter().enumerate() {
            let Some(scope) = shard.plan.scope_before() else {
                continue;
            };
            let Resolved::Matching { target: expressions, .. } = &scope else {
                continue;
            };
            let (Some(target), Some(matching)) =
                (&shard.plan.before, Condition::against(&scope, &self.rows))
            else {
                continue;
            };
            let client = &self.planned.topology.shards[index].client;
            if shard.request.mode.key().is_empty() {
                let query = sql::partitions::hits_by_value(&target.id, expressions, &matching);
                let hits: Vec<(String, String, u64)> = client.rows(&with_rows(query)).await?;
                let values = &mut lock(&self.answers)[index].matched_values;
                values.extend(hits.into_iter().map(|(id, value, rows)| ((id, value), rows)));
            } else {
                self.match_keys(index, &self.rows, &with_rows).await?;
                let query = sql::partitions::holding(&target.id, &matching, expressions);
                let (_, keys): (Counts, u64) = client.row(&with_rows(query)).await?;
                lock(&self.answers)[index].totals.updated += keys;
            }
        }
        Ok(())
    }

    /// Runs the checks that need all rows at once: assertions, wiped days and the slices of views.
    pub async fn check_whole(&self, rollups: &[Vec<Rollup>], outcome: &mut Outcome) -> Result<()> {
        let whole =
            self.whole.as_ref().map(|whole| std::mem::take(&mut *lock(whole))).unwrap_or_default();
        let has_rows = !self.results.is_empty() || !whole.native.is_empty();
        if whole.is_too_large {
            let warning =
                "the input is too large for a dry run to check its assertions, days and slices";
            outcome.warnings.push(warning.to_owned());
        }
        let native = bytes::Bytes::from(whole.native);
        let with_rows = |statement: Statement| {
            if native.is_empty() {
                return self.with_results(statement);
            }
            self.encoder.sent.with_settings(statement).with_table(
                BATCH_TABLE,
                &whole.structure,
                "Native",
                native.clone(),
            )
        };
        let is_at_hand = has_rows && !whole.is_too_large;
        if is_at_hand {
            checks::require_asserted(self.client, self.first, &self.rows, &self.rows, with_rows)
                .await?;
        }
        for (index, shard) in self.planned.shards.iter().enumerate() {
            let filter = shard.filter(&self.rows);
            let mut change = None;
            if is_at_hand {
                let client = &self.planned.topology.shards[index].client;
                outcome
                    .warnings
                    .extend(checks::wiped_days(client, shard, &self.rows, with_rows).await?);
                let added =
                    sql::checks::written(&self.rows, filter.as_ref(), shard.plan.feed.is_some());
                change = shard.changed_rows(added, &self.rows);
            }
            let of_shard = rollups.get(index).map_or(&[][..], Vec::as_slice);
            rollup::foresee(of_shard, change, with_rows, outcome).await?;
        }
        Ok(())
    }

    /// Holds the answers against the targets, once all rows are read.
    pub async fn finish(self) -> Result<Vec<Prediction>> {
        let all_answers = std::mem::take(&mut *lock(&self.answers));
        let example = lock(&self.example_outside).take();
        if let (Some(example), Some(scope)) = (example, self.first.plan.filter()) {
            let outside =
                |answers: &Answers| answers.rows_sent - answers.staged.values().sum::<u64>();
            return Err(verify::outside_scope(
                all_answers.iter().map(outside).sum(),
                &example,
                &scope.column,
            ));
        }
        let mut predictions = Vec::new();
        for (index, answers) in all_answers.into_iter().enumerate() {
            let client = &self.planned.topology.shards[index].client;
            predictions.push(predict(client, &self.planned.shards[index], answers).await?);
        }
        Ok(predictions)
    }
}

async fn predict(client: &Client, shard: &ShardPlan, answers: Answers) -> Result<Prediction> {
    let Answers { rows_sent, staged, mut matched, matched_values, totals } = answers;
    let (Some(target), Some(scope)) = (&shard.plan.before, shard.plan.scope_before()) else {
        return Ok(Prediction {
            rows_sent,
            partitions: Partitions::added(staged),
            held: Counts::new(),
            totals,
        });
    };
    let held = snapshot::counts(client, &target.id, None).await?;
    let in_scope = match scope {
        Resolved::All => held.clone(),
        Resolved::Filter(_) => {
            snapshot::hits(client, &target.id, Condition::of(&scope).as_ref()).await?
        }
        Resolved::Matching { .. } => {
            for ((id, _), rows) in matched_values {
                add(&mut matched, id, rows);
            }
            matched
        }
    };
    let mut partitions = Partitions::predicted(staged, &held, &in_scope);
    if !partitions.carried.is_empty() && shard.plan.route != Route::InPlace {
        let ids = snapshot::ids(&partitions.carried);
        partitions.before = Snapshot::take(client, &target.id, Some(&ids)).await?;
        partitions.masked = masking::choose(&shard.plan, &partitions);
    }
    Ok(Prediction { rows_sent, partitions, held, totals })
}

/// The SQL that names the columns which [`Predictor::check_whole`] reads.
fn columns_for_whole_checks(shard: &ShardPlan, rollups: &[Vec<Rollup>]) -> Vec<String> {
    let mut expressions = Vec::from_iter(shard.plan.day.clone());
    for assertion in &shard.request.options.asserts {
        expressions.push(quote_all(checks::shown_columns(shard, assertion)));
    }
    for slicing in rollups.iter().flatten().filter_map(|rollup| rollup.plan.slicing.as_ref()) {
        expressions.extend(slicing.source_keys.iter().map(|key| key.sql.clone()));
    }
    expressions
}

/// The columns that the partition key, the sharding key, the scope and `more` depend on, and as SQL those
/// among them that the server would compute for rows that have the columns `given`.
fn deciding_columns(
    shard: &ShardPlan,
    given: &[String],
    more: &[String],
) -> (BTreeSet<String>, Vec<String>) {
    let plan = &shard.plan;
    let mut expressions = vec![plan.table.partition_key.clone()];
    expressions.extend(shard.request.sharding_key().cloned());
    expressions.extend_from_slice(more);
    expressions.extend(plan.filter().map(|filter| quote_all(&filter.names)));
    if let Some(Resolved::Matching { input, .. }) = &plan.scope {
        expressions.extend_from_slice(input);
    }
    let mut wanted = BTreeSet::new();
    let mut computed = Vec::new();
    while let Some(expression) = expressions.pop() {
        for column in plan.table.columns_in(&expression) {
            if wanted.insert(column.name.clone()) && !given.contains(&column.name) {
                computed.push(sql::rows::computed(column));
                expressions.extend(column.computed.iter().map(|value| value.expression.clone()));
            }
        }
    }
    (wanted, computed)
}

fn add(counts: &mut Counts, id: String, rows: u64) {
    if rows > 0 {
        *counts.entry(id).or_default() += rows;
    }
}
