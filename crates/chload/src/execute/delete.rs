//! Deleting the rows of a scope.

use super::workspace::Workspace;
use super::{lease, marks};
use crate::catalog;
use crate::conform::Rules;
use crate::error::{Error, ErrorKind, Result, Retry};
use crate::http::Client;
use crate::monitor::Monitor;
use crate::name::TableId;
use crate::plan::Plan;
use crate::scope::Scope;
use crate::sql::rows::Condition;
use crate::sql::{self, Statement};

/// What a delete would do to `target` now, and the statements for it. Partitions that lie wholly in
/// the scope are dropped, which is quick and atomic; the others get a lightweight delete.
pub(crate) async fn plan_delete(
    client: &Client,
    target: &TableId,
    scope: &Scope,
    rules: &Rules,
) -> Result<(Plan, Vec<Statement>)> {
    let table = catalog::require(client, target).await?;
    if !table.engine.is_merge_tree() {
        return Err(Error::config(format!(
            "cannot delete from {target}, whose engine is {}",
            table.engine.name
        )));
    }
    let inside = Condition::of(&scope.resolve_stored(&table, rules)?, "");
    marks::require_all_visible(client, target).await?;
    let hits: Vec<(String, u64, u64)> =
        client.rows(&sql::partitions::hits(target, inside.as_ref())).await?;
    let ids: Vec<String> = hits.iter().map(|(id, ..)| id.clone()).collect();
    let held = marks::counts(client, target, Some(&ids)).await?;
    let whole = hits.iter().filter(|(id, rows, _)| held.get(id) == Some(rows));
    let mut whole: Vec<String> = whole.map(|(id, ..)| id.clone()).collect();
    whole.sort();
    let statements = match &inside {
        None => vec![sql::define::truncate(target)],
        Some(inside) => {
            // The statement that a server may refuse goes first, while nothing has changed.
            let partial = (whole.len() < hits.len()).then(|| sql::rows::delete(&table, inside));
            partial.into_iter().chain(sql::partitions::drop(target, &whole)).collect()
        }
    };
    let plan = Plan {
        table: target.to_string(),
        mode: "delete".to_owned(),
        scope: Some(scope.to_string()),
        dry_run: true,
        rows_deleted: hits.iter().map(|(_, rows, _)| rows).sum(),
        partitions_cleared: whole,
        sql: statements.iter().map(Statement::shown).collect(),
        ..Plan::default()
    };
    Ok((plan, statements))
}

/// Deletes the rows of `scope` from each workspace's target, and says what was done to each.
pub(crate) async fn delete(
    works: &[Workspace],
    scope: &Scope,
    rules: &Rules,
    monitor: &Monitor,
) -> Result<Vec<Plan>> {
    let mut planned = Vec::new();
    for work in works {
        lease::take(work, monitor).await?;
        planned.push(
            monitor.unless_cancelled(plan_delete(&work.client, &work.target, scope, rules)).await?,
        );
    }
    let mut began = false;
    for (work, (plan, statements)) in works.iter().zip(&planned) {
        let deleted = async {
            lease::confirm(work).await?;
            for statement in statements {
                let outcome = work.client.run(statement).await;
                began |= !outcome.as_ref().is_err_and(|error| {
                    error.kind() == ErrorKind::Access && error.retry() == Retry::Never
                });
                outcome?;
            }
            Ok(())
        };
        let outcome: Result<()> = deleted.await;
        outcome.map_err(|error| match began {
            true => error
                .partial(
                    format!("some of the rows may have been deleted from {}", work.target),
                    plan.partitions_cleared.clone(),
                )
                .with_hint("run the same command again"),
            false => error,
        })?;
    }
    Ok(planned.into_iter().map(|(plan, _)| plan).collect())
}
