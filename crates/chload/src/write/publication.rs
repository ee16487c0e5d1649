//! The planning rules: from a shard's plan and its partitions to the steps that publish them.
//! Nothing here does I/O.

use super::deletion;
use super::partitions::{BuiltClone, Partitions};
use super::shard_plan::{ShardPlan, total};
use crate::coordinate::{Receipt, Role};
use crate::options::scope::Resolved;
use crate::plan::Route;
use crate::publish::{
    Alter, Attach, CommittedAppend, Create, Exchange, Guard, Insert, Move, Publication,
};
use crate::publish::{InPlace, RecordAttempt, RecordCreation, RecordReceipt, Removal, Step, Swap};
use crate::schema::table::Replication;
use crate::server::snapshot;
use crate::sql::feed::FeedSql;
use crate::sql::{self, Condition};

/// Counting so many rows takes long enough for the guards to be checked afterwards.
const MANY_ROWS: u64 = 100_000;

/// `clone` matters only on the route [`Route::Exchange`].
pub(super) fn publication(
    shard: &ShardPlan,
    partitions: &Partitions,
    clone: &BuiltClone,
    receipt: &Receipt,
) -> Publication {
    let plan = &shard.plan;
    let mut steps = Vec::new();
    if plan.before.is_none() {
        let may_join_replicas = shard.request.replication == Replication::ByTable;
        steps.push(Step::RecordCreation(RecordCreation { may_join_replicas }));
    }
    // A clone already has the new definition.
    if plan.route != Route::Exchange {
        if plan.before.is_none() {
            steps.push(Step::Create(Create { plan: plan.clone() }));
        } else if !plan.changes.is_empty() {
            steps.push(Step::Alter(Alter { plan: plan.clone() }));
        }
    }
    if shard.request.commits.is_some() {
        steps.push(Step::RecordAttempt(RecordAttempt { receipt: receipt.clone() }));
    }
    steps.push(step_for_rows(shard, partitions, clone, receipt));
    if !receipt.is_empty() && !shard.request.exactly_once {
        steps.push(Step::RecordReceipt(RecordReceipt { receipt: receipt.clone() }));
    }
    // A replica learns of another's inserts late, unless it asks.
    let may_lag = plan.table.engine.is_replicated() && plan.scope.is_some();
    let has_counted = plan.scope.as_ref().is_some_and(|scope| *scope != Resolved::All);
    Publication {
        guards: guards(shard, partitions, clone),
        steps,
        follows_slow_work: plan.route == Route::Exchange
            || plan.feed.is_some()
            || !partitions.carried.is_empty()
            || (has_counted && total(&partitions.before.rows) >= MANY_ROWS)
            || may_lag,
        partitions: snapshot::ids(&partitions.staged),
    }
}

fn step_for_rows(
    shard: &ShardPlan,
    partitions: &Partitions,
    clone: &BuiltClone,
    receipt: &Receipt,
) -> Step {
    let plan = &shard.plan;
    let source = shard.staging;
    let staged = partitions.staged.clone();
    let may_shrink = plan.table.engine.shrinks();
    let columns = plan.recognised_columns();
    let before = partitions.before.mark(&snapshot::ids(&staged));
    let mut attach = Attach {
        source,
        staged: staged.clone(),
        before: before.clone(),
        columns: columns.clone(),
        engine: plan.table.engine.clone(),
        dialect: shard.dialect,
    };
    let insert_from = |source| Insert {
        source,
        staged: partitions.staged.clone(),
        table: plan.table.clone(),
        before: if plan.table.shows_parts() { Some(before.clone()) } else { None },
        columns: plan.recognised_columns(),
    };
    if shard.request.exactly_once && plan.table.engine.is_replicated() {
        attach.source = Role::Moves;
        attach.staged.retain(|id, _| !partitions.earlier.landed.contains(id));
        return Step::CommittedAppend(CommittedAppend {
            source,
            staged,
            receipt: receipt.clone(),
            predecessors: partitions.earlier.loads.clone(),
            attach,
            insert: if plan.route == Route::Insert { Some(insert_from(Role::Moves)) } else { None },
        });
    }
    match plan.route {
        Route::Swap => Step::Swap(Swap {
            source,
            filled: partitions.filled.clone(),
            parts: partitions.parts.clone(),
            first: partitions.first.clone(),
            carries_rows: keeps_values(shard, partitions),
            cleared: partitions.cleared(),
            clears_from_source: shard.replaces_from_empty,
            columns,
            replaces_all: plan.scope == Some(Resolved::All),
            before: partitions.before.clone(),
            engine: plan.table.engine.clone(),
            dialect: shard.dialect,
        }),
        Route::InPlace => Step::InPlace(InPlace {
            table: plan.table.clone(),
            removal: removal(shard),
            privileges: deletion::privileges(Some(&plan.table), shard.request.release),
            attach,
            filled: snapshot::ids(&partitions.filled),
            cleared: partitions.cleared(),
        }),
        Route::Attach => Step::Attach(attach),
        Route::Move => Step::Move(Move { source, staged, receipt: receipt.clone(), insert: None }),
        Route::Insert if shard.request.exactly_once => {
            let insert = insert_from(Role::Moves);
            Step::Move(Move { source, staged, receipt: receipt.clone(), insert: Some(insert) })
        }
        Route::Insert => Step::Insert(insert_from(source)),
        Route::Exchange => Step::Exchange(Exchange {
            identity: clone.identity.clone(),
            old: if plan.before.is_some() { Some(clone.target.clone()) } else { None },
            staging: source,
            changes: plan.changes.clone(),
            filled: snapshot::ids(&partitions.filled),
            cleared: partitions.cleared(),
            is_append: shard.request.mode.is_append(),
            may_shrink,
            is_replicated: plan.table.engine.is_replicated(),
        }),
    }
}

/// Whether the staged partitions have values that were taken from the target, or rest on its versions.
fn keeps_values(shard: &ShardPlan, partitions: &Partitions) -> bool {
    !partitions.carried.is_empty() || shard.plan.feed.is_some()
}

/// The rows that a write in place deletes, once the target has its new columns.
fn removal(shard: &ShardPlan) -> Removal {
    let plan = &shard.plan;
    if let Some(feed) = FeedSql::of(plan)
        && let Some(version) = &feed.feed.version
    {
        let verdicts = shard.tables.get(Role::Verdicts).sql();
        let listing = feed.outdated_marks(&verdicts, version);
        return Removal::Marked { expressions: feed.marked_columns(), listing, within: None };
    }
    let in_scope =
        plan.scope.as_ref().and_then(|scope| Condition::against(scope, &shard.scope_values()));
    match (&plan.scope, in_scope) {
        (Some(Resolved::Matching { target, within, .. }), Some(in_scope)) => {
            let listing = sql::in_place::marks(&plan.table.id, target, &in_scope);
            let within = within.as_ref().map(Condition::of_filter);
            Removal::Marked { expressions: target.clone(), listing, within }
        }
        (_, in_scope) => Removal::Where(in_scope),
    }
}

fn guards(shard: &ShardPlan, partitions: &Partitions, clone: &BuiltClone) -> Vec<Guard> {
    let plan = &shard.plan;
    let mut guards = Vec::new();
    let Some(table) = &plan.before else {
        return guards;
    };
    guards.push(Guard::Unaltered { table: Box::new(table.clone()) });
    // Only a swap or an exchange can take other clients' rows, so otherwise they may write as they like.
    if plan.scope.is_none() || plan.route == Route::InPlace {
        return guards;
    }
    let may_shrink = plan.table.engine.shrinks();
    let hint = shard.request.hint_for_other_writers();
    // A swap of all rows keeps none, so it has none to lose: see `Swap::replaces_all`.
    if plan.scope != Some(Resolved::All) || plan.route == Route::Exchange {
        guards.push(Guard::Unwritten { since: partitions.before.clone(), may_shrink, hint });
    }
    if keeps_values(shard, partitions) {
        guards.push(Guard::Unmutated { since: partitions.before.clone() });
    }
    if plan.route == Route::Exchange {
        guards.push(Guard::Unwritten { since: clone.target.clone(), may_shrink, hint });
        if !clone.linked.is_empty() {
            guards.push(Guard::Unmutated { since: clone.target.clone() });
        }
    }
    guards
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::Arc;

    use arrow_schema::DataType;

    use super::*;
    use crate::coordinate::{LoadTables, Record};
    use crate::options::scope::Scope;
    use crate::options::{Mode, SchemaEvolution};
    use crate::plan::tests::{request, table};
    use crate::plan::{Request, plan_table};
    use crate::publish::grant::Grant;
    use crate::server::snapshot::Counts;

    fn shard(request: Request, exists: bool) -> ShardPlan {
        let before = table("MergeTree", &["id Int32"]);
        ShardPlan {
            plan: plan_table(&request, if exists { Some(&before) } else { None }).unwrap(),
            tables: LoadTables::for_dry_run(&request.target),
            request: Arc::new(request),
            staging: Role::Stage,
            creates_database: false,
            replaces_from_empty: true,
            dialect: crate::sql::PartitionDialect::PLAIN,
        }
    }

    fn of_ids(mode: Mode) -> Request {
        request(mode, &[("id", DataType::Int32)])
    }

    fn counts(rows: &[(&str, u64)]) -> Counts {
        rows.iter().map(|(id, rows)| (id.to_string(), *rows)).collect()
    }

    /// The input has rows for `a`. The scope takes one of its two old rows, and all of `b`.
    fn partitions() -> Partitions {
        let held = counts(&[("a", 2), ("b", 1), ("c", 1)]);
        Partitions::predicted(counts(&[("a", 5)]), &held, &counts(&[("a", 1), ("b", 1)]))
    }

    /// The names of the guards, and of the steps.
    fn outline(shard: &ShardPlan, partitions: &Partitions, receipt: &Receipt) -> String {
        let clone = BuiltClone { linked: counts(&[("c", 1)]), ..BuiltClone::default() };
        let publication = publication(shard, partitions, &clone, receipt);
        let guards = publication.guards.iter().map(|guard| format!("{guard:?}"));
        let steps = publication.steps.iter().map(|step| format!("{step:?}"));
        let name = |debug: String| debug.split([' ', '(']).next().unwrap().to_owned();
        guards.chain(steps).map(name).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_partition_is_filled_with_what_it_keeps_and_cleared_if_it_keeps_nothing() {
        let partitions = partitions();
        assert_eq!(partitions.carried, counts(&[("a", 1)]));
        assert_eq!(partitions.filled, counts(&[("a", 6)]));
        assert_eq!(partitions.cleared(), ["b"]);
    }

    #[test]
    fn only_what_replaces_some_rows_and_keeps_others_guards_its_partitions() {
        let added = Partitions::added(counts(&[("a", 5)]));
        let outline =
            |request, partitions| outline(&shard(request, true), partitions, &Receipt::new());
        let upsert = || of_ids(Mode::upsert(["id"]));
        let mut atomic = upsert();
        atomic.options.atomic = true;
        let carrying = partitions();

        assert_eq!(outline(of_ids(Mode::Append), &added), "Unaltered Attach");
        assert_eq!(outline(of_ids(Mode::Replace(Scope::all())), &added), "Unaltered Swap");
        assert_eq!(outline(upsert(), &added), "Unaltered Unwritten Swap");
        assert_eq!(outline(upsert(), &carrying), "Unaltered Unwritten Unmutated Swap");
        assert_eq!(outline(atomic, &added), "Unaltered Unwritten Unwritten Unmutated Exchange");
    }

    #[test]
    fn the_table_is_defined_before_its_rows_arrive_and_the_ledger_is_told_in_time() {
        let receipt = vec![Record::Version { run: "1".into() }];
        let added = Partitions::default();
        let once = || of_ids(Mode::AppendOnce("a".into()));
        assert_eq!(outline(&shard(once(), false), &added, &receipt), "RecordCreation Create Move");
        assert_eq!(outline(&shard(once(), true), &added, &receipt), "Unaltered Move");

        let mut wider = request(
            Mode::Replace(Scope::all()),
            &[("id", DataType::Int32), ("n", DataType::Int32)],
        );
        wider.options.schema_evolution = SchemaEvolution::Add;
        let wider = shard(wider, true);
        assert_eq!(outline(&wider, &added, &receipt), "Unaltered Alter Swap RecordReceipt");
        assert_eq!(
            publication(&wider, &added, &BuiltClone::default(), &receipt).grants(),
            [Grant::OnTarget("ALTER ADD COLUMN"), Grant::OnTarget("ALTER DELETE")]
        );
    }

    #[test]
    fn a_server_that_cannot_replace_from_an_empty_partition_drops_it() {
        let mut shard = shard(of_ids(Mode::upsert(["id"])), true);
        shard.replaces_from_empty = false;
        let publication =
            publication(&shard, &partitions(), &BuiltClone::default(), &Receipt::new());
        let sql = publication.sql(&shard.tables, &mut BTreeSet::new());
        assert_eq!(
            sql.iter().map(|statement| &statement.text).collect::<Vec<_>>(),
            [
                "ALTER TABLE `db`.`t` REPLACE PARTITION ID 'a' FROM `db`.`_chload_0000000000000000_stage`",
                "ALTER TABLE `db`.`t` DROP PARTITION ID 'b'",
            ]
        );
    }
}
