//! The planning rules: from a shard's plan and its partitions to the steps that publish them.
//! Nothing here does I/O.

use super::partitions::{BuiltClone, Partitions};
use super::shard_plan::ShardPlan;
use crate::coordinate::{Receipt, Role};
use crate::options::scope::Resolved;
use crate::plan::Route;
use crate::publish::{Alter, Attach, Create, Exchange, Guard, Insert, Move, Publication};
use crate::publish::{RecordCreation, RecordReceipt, Step, Swap};
use crate::server::snapshot;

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
        steps.push(Step::RecordCreation(RecordCreation));
    }
    // A clone already has the new definition.
    if plan.route != Route::Exchange {
        if plan.before.is_none() {
            steps.push(Step::Create(Create { plan: plan.clone() }));
        } else if !plan.changes.is_empty() {
            steps.push(Step::Alter(Alter { plan: plan.clone() }));
        }
    }
    steps.push(step_for_rows(shard, partitions, clone, receipt));
    if !receipt.is_empty() && !shard.request.exactly_once {
        steps.push(Step::RecordReceipt(RecordReceipt { receipt: receipt.clone() }));
    }
    Publication {
        guards: guards(shard, partitions, clone),
        steps,
        follows_slow_work: plan.route == Route::Exchange || !partitions.carried.is_empty(),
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
    match plan.route {
        Route::Swap => Step::Swap(Swap {
            source,
            filled: partitions.filled.clone(),
            cleared: partitions.cleared(),
            clears_from_source: shard.replaces_from_empty,
            before: partitions.before.clone(),
            may_shrink,
        }),
        Route::Attach => {
            let supplied = plan.mappings.iter().map(|mapping| &mapping.column);
            let stored = supplied.filter(|column| column.is_stored());
            let columns = stored.map(|column| column.name.clone()).collect();
            Step::Attach(Attach {
                source,
                staged,
                before: partitions.before.clone(),
                columns,
                may_shrink,
            })
        }
        Route::Move => Step::Move(Move { source, staged, receipt: receipt.clone(), insert: None }),
        Route::Insert if shard.request.exactly_once => {
            let insert =
                Insert { source: Role::Moves, staged: staged.clone(), table: plan.table.clone() };
            Step::Move(Move { source, staged, receipt: receipt.clone(), insert: Some(insert) })
        }
        Route::Insert => Step::Insert(Insert { source, staged, table: plan.table.clone() }),
        Route::Exchange => Step::Exchange(Exchange {
            identity: clone.identity.clone(),
            old: if plan.before.is_some() { Some(clone.target.clone()) } else { None },
            staging: source,
            changes: plan.changes.clone(),
            filled: snapshot::ids(&partitions.filled),
            cleared: partitions.cleared(),
            is_append: shard.request.mode.is_append(),
            may_shrink,
        }),
    }
}

/// An append and a first write replace nothing, and so have no guards.
fn guards(shard: &ShardPlan, partitions: &Partitions, clone: &BuiltClone) -> Vec<Guard> {
    let plan = &shard.plan;
    let mut guards = Vec::new();
    if plan.before.is_none() || plan.scope.is_none() {
        return guards;
    }
    let may_shrink = plan.table.engine.shrinks();
    // A swap of all rows may take another client's with them, as if they had come a moment earlier.
    if plan.scope != Some(Resolved::All) || plan.route == Route::Exchange {
        guards.push(Guard::Unwritten { since: partitions.before.clone(), may_shrink });
    }
    if !partitions.carried.is_empty() {
        guards.push(Guard::Unmutated { since: partitions.before.clone() });
    }
    if plan.route == Route::Exchange {
        guards.push(Guard::Unwritten { since: clone.target.clone(), may_shrink });
        if !clone.linked.is_empty() {
            guards.push(Guard::Unmutated { since: clone.target.clone() });
        }
    }
    guards
}
