//! Showing a write without doing it. The statements come from the functions that the run calls, in
//! the run's order, with predicted counts in place of observed ones.

use std::collections::BTreeSet;

use super::partitions::BuiltClone;
use super::planned::{Planned, Work};
use super::predict::{Prediction, Predictor};
use super::publication::publication;
use super::pull::Pull;
use super::rollup::Rollup;
use super::shard_plan::{ShardPlan, total};
use super::transcript::Transcript;
use super::verify;
use super::via_bucket::BucketRelay;
use super::{carry, distributed, keep, query};
use crate::base::dry_run::Plan;
use crate::base::error::Result;
use crate::base::monitor::Phase;
use crate::base::outcome::Outcome;
use crate::coordinate::{LoadStatus, LoadTables};
use crate::input::Input;
use crate::pipeline::{Encoder, Pass, Tally};
use crate::plan::Route;
use crate::publish::{Step, recover, require_all_visible, require_no_mutation};
use crate::server::http::Client;
use crate::sql::Statement;
use crate::sql::query::QuerySql;

/// What a dry run finds out with the server's help.
struct Forecast {
    /// One for each shard.
    predictions: Vec<Prediction>,
    /// For each shard, whether it already has the input, and so publishes nothing.
    has_landed: Vec<bool>,
    /// The statement that sends each batch of rows; `None` if there are no rows.
    insert: Option<Statement>,
    /// For each shard, the steps on other servers that end its publication.
    define_distributed: Vec<Vec<Step>>,
}

/// The plan as far as it is known without reading the rows.
pub(super) fn outline(planned: &Planned, rollups: &[Vec<Rollup>]) -> Plan {
    let mut outcome = planned.outcome();
    for rollup in rollups.iter().flatten() {
        rollup.describe(&BTreeSet::new(), &mut outcome);
    }
    let mut sql = Vec::new();
    let shards = shards_for_dry_run(planned);
    if let Some(first) = shards.first() {
        let mut prediction = Prediction::default();
        // These statements name no partition, but are sent only if there is a row.
        let attaches_all = first.plan.route == Route::Attach && first.dialect.attaches_at_once();
        if attaches_all || first.plan.route == Route::Insert {
            prediction.partitions.staged.insert(String::new(), 1);
        }
        let forecast = Forecast {
            predictions: vec![prediction; shards.len()],
            has_landed: vec![false; shards.len()],
            // The statement of a pull depends on credentials, which take a request.
            insert: if first.request.options.pull { None } else { Some(insert(first)) },
            define_distributed: Vec::new(),
        };
        sql = rehearse(planned, shards, forecast, &mut outcome);
        outcome.partitions_appended.clear();
    }
    Plan { dry_run: false, ..into_plan(planned, outcome, sql) }
}

pub(super) async fn dry_run(planned: &mut Planned, rollups: &[Vec<Rollup>]) -> Result<Plan> {
    loop {
        let input = match &planned.work {
            Work::Load(input) => input,
            Work::Finish { load } => return finishing(planned, load).await,
            Work::Skip => return Ok(into_plan(planned, planned.outcome(), Vec::new())),
        };
        planned.monitor.enter(Phase::Staging);
        let first = &shards_for_dry_run(planned)[0];
        let (results, checked) = checked_results(planned, input, first).await?;
        let pull = results.first().map(|result| result.insert(&first.entry_table()));
        let predictor = Predictor::new(planned, rollups, results);
        let pass = if pull.is_some() {
            predictor.ask_about_results(&checked.places).await?;
            Pass::Complete(checked)
        } else {
            predictor.read(input).await?
        };
        if let Pass::Complete(tally) = pass {
            let mut outcome = planned.outcome();
            predictor.check_whole(rollups, &mut outcome).await?;
            let predictions = predictor.finish().await?;
            return loading(planned, tally, predictions, pull, outcome).await;
        }
        drop(predictor);
        planned.read_again().await?;
    }
}

/// The rows that the server would get by itself, once it has checked their values. There may be none.
async fn checked_results<'a>(
    planned: &Planned,
    input: &'a Input,
    shard: &'a ShardPlan,
) -> Result<(Vec<QuerySql<'a>>, Tally)> {
    let client = &planned.topology.shards[0].client;
    if shard.request.options.pull {
        return Pull::new(planned, input, shard).await?.check(client).await;
    }
    let Some(result) = QuerySql::of(&shard.request, &shard.plan) else {
        return Ok(Default::default());
    };
    let sent = query::count_checked(client, shard, &result).await?;
    Ok((vec![result], Tally { sent, ..Tally::default() }))
}

/// The plan of a write that only finishes the append of the earlier `load`.
async fn finishing(planned: &Planned, load: &str) -> Result<Plan> {
    let shard = &planned.topology.shards[0];
    let tables = LoadTables { target: shard.id.clone(), load: load.to_owned() };
    let mut outcome = planned.outcome();
    let statements = recover::preview(shard, &tables, &mut outcome).await?;
    Ok(into_plan(planned, outcome, statements.iter().map(Statement::shown).collect()))
}

/// The plan of a write whose rows have all been read. If the server gets them by itself, `pull` is the
/// first statement that does.
async fn loading(
    planned: &Planned,
    tally: Tally,
    predictions: Vec<Prediction>,
    pull: Option<Statement>,
    mut outcome: Outcome,
) -> Result<Plan> {
    let has_rows = tally.sent > 0;
    outcome.kept_until = planned.request.options.keep_old.map(keep::end_from_now);
    verify::add_tally(&mut outcome, tally, &planned.shards[0]);
    for (prediction, shard) in predictions.iter().zip(&planned.shards) {
        outcome.rows_replaced += prediction.partitions.replaced;
        if shard.request.limits_shrinking_of_table() {
            *outcome.rows_held.get_or_insert(0) += total(&prediction.held);
        }
        if shard.plan.feed.is_some() {
            prediction.totals.describe(&shard.plan, &mut outcome);
            continue;
        }
        outcome.rows_updated += prediction.totals.updated;
        let left_out = prediction.rows_sent - total(&prediction.partitions.staged);
        outcome.rows_written -= left_out;
        if !shard.plan.numbers_rows {
            outcome.rows_outside += left_out;
        }
    }
    verify::check_totals(&planned.request, &mut outcome)?;
    outcome.check_row_counts()?;

    let shards = shards_for_dry_run(planned);
    let mut forecast = Forecast {
        predictions,
        has_landed: Vec::new(),
        insert: pull,
        define_distributed: Vec::new(),
    };
    for shard in &planned.topology.shards {
        let mut status = LoadStatus::New;
        if shard.table.is_some() {
            status = LoadStatus::of(shard, &planned.receipt).await?;
        }
        if let LoadStatus::UnfinishedAttach { .. } = status {
            let warning =
                "an earlier run is unfinished; the run leaves out what that has published";
            outcome.warnings.push(warning.to_owned());
        }
        forecast
            .has_landed
            .push(matches!(status, LoadStatus::Landed { .. } | LoadStatus::UnfinishedMove { .. }));
    }
    for (index, shard) in shards.iter().enumerate() {
        let client = &planned.topology.shards[index].client;
        match check_target(client, shard, &forecast.predictions[index]).await {
            Ok(warning) => outcome.warnings.extend(warning),
            Err(error) => {
                outcome.warnings.push(format!("the run would fail now: {}", error.message()));
            }
        }
    }
    if has_rows && forecast.insert.is_none() {
        forecast.insert = Some(insert_or_pull(planned, &shards[0]).await?);
    }
    if let Some(table) = &planned.topology.distributed {
        for (shard, server) in shards.iter().zip(&planned.topology.shards) {
            let steps = distributed::steps(table, shard, &server.client, &mut outcome.warnings);
            forecast.define_distributed.push(steps.await?);
        }
    }
    let sql = rehearse(planned, shards, forecast, &mut outcome);
    Ok(into_plan(planned, outcome, sql))
}

/// The checks that the run makes before it removes or copies rows of the target.
async fn check_target(
    client: &Client,
    shard: &ShardPlan,
    prediction: &Prediction,
) -> Result<Option<String>> {
    let (Some(target), Some(_)) = (&shard.plan.before, shard.plan.scope_before()) else {
        return Ok(None);
    };
    require_all_visible(client, &target.id).await?;
    let Prediction { partitions, held, .. } = prediction;
    let links = shard.plan.route == Route::Exchange && !partitions.unaffected(held).is_empty();
    let needs_settled_table = shard.plan.route == Route::InPlace || shard.plan.feed.is_some();
    if partitions.carried.is_empty() && !links && !needs_settled_table {
        return Ok(None);
    }
    require_no_mutation(client, &target.id).await
}

/// Goes through staging, verifying and publishing on paper.
fn rehearse(
    planned: &Planned,
    mut shards: Vec<ShardPlan>,
    forecast: Forecast,
    outcome: &mut Outcome,
) -> Vec<String> {
    let Forecast { predictions, has_landed, insert, define_distributed } = forecast;
    let mut transcript = Transcript::new(shards.iter().map(|shard| shard.tables.clone()));
    for (index, shard) in shards.iter().enumerate() {
        transcript.stage(index, shard.create_staging());
    }
    if let Some(distributed) = &planned.topology.distributed {
        for (index, shard) in shards.iter().enumerate() {
            transcript.stage(index, shard.create_router(distributed));
        }
    }
    if let Some(insert) = insert {
        transcript.send(insert);
    }

    for (index, shard) in shards.iter().enumerate() {
        transcript.stage(index, shard.gather_keys());
    }
    for (index, shard) in shards.iter_mut().enumerate() {
        let Prediction { rows_sent, partitions, .. } = &predictions[index];
        transcript.stage(index, shard.filter_staged(*rows_sent, total(&partitions.staged)));
    }

    let mut publications = Vec::new();
    for (index, shard) in shards.iter_mut().enumerate() {
        if has_landed[index] {
            publications.push(Default::default());
            continue;
        }
        let Prediction { partitions, held, totals, .. } = &predictions[index];
        outcome.warnings.extend(shard.plan.warnings.iter().cloned());
        transcript.stage(index, shard.judge());
        transcript.stage(index, shard.apply_verdicts(totals.written, totals.completed));
        if shard.plan.route == Route::InPlace {
            transcript.stage(index, shard.create_latch());
        } else {
            transcript.stage(index, carry::steps(shard, partitions));
        }
        if shard.plan.route == Route::Exchange {
            transcript
                .stage(index, shard.build_clone(&partitions.unaffected(held), &partitions.filled));
        }
        publications.push(publication(shard, partitions, &BuiltClone::default(), &planned.receipt));
    }
    for (publication, steps) in publications.iter_mut().zip(define_distributed) {
        publication.steps.extend(steps);
    }
    for (index, publication) in publications.iter().enumerate() {
        transcript.publish(index, publication);
        publication.describe(outcome);
    }
    transcript.finish()
}

fn shards_for_dry_run(planned: &Planned) -> Vec<ShardPlan> {
    let mut shards = planned.shards.clone();
    for shard in &mut shards {
        shard.tables = LoadTables::for_dry_run(&shard.tables.target);
    }
    shards
}

fn insert(shard: &ShardPlan) -> Statement {
    if let Some(query) = QuerySql::of(&shard.request, &shard.plan) {
        return query.insert(&shard.entry_table());
    }
    Encoder::new(&shard.request, &shard.plan).sent.insert(&shard.entry_table(), "")
}

async fn insert_or_pull(planned: &Planned, shard: &ShardPlan) -> Result<Statement> {
    let client = &planned.topology.shards[0].client;
    match BucketRelay::open(client, &shard.request.options, &shard.tables).await? {
        Some(relay) => {
            relay.pull(shard, &Encoder::new(&shard.request, &shard.plan).sent, "", 0).await
        }
        None => Ok(insert(shard)),
    }
}

fn into_plan(planned: &Planned, outcome: Outcome, sql: Vec<String>) -> Plan {
    let scope = if matches!(planned.work, Work::Skip) { None } else { planned.scope() };
    Plan { scope, input: planned.notes.clone(), sql, ..outcome.into_plan() }
}
