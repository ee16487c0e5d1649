//! Finding the tables that a change must reach through materialized views.

use crate::base::error::Result;
use crate::options::Views;
use crate::plan::rollup::{Feeder, RollupPlan, unsupported};
use crate::schema::name::TableId;
use crate::schema::table::Table;
use crate::schema::view::MaterializedView;
use crate::server::catalog;
use crate::server::http::Client;

/// A plan for each table that views fill from `root`, directly or not. Each comes after those that it is
/// filled from.
pub(super) async fn plan(client: &Client, root: &Table, policy: Views) -> Result<Vec<RollupPlan>> {
    if root.views.is_empty() || !matches!(policy, Views::Refresh | Views::Rebuild) {
        return Ok(Vec::new());
    }
    let views = catalog::materialized_views(client).await?;
    let mut reached = vec![root.clone()];
    let mut known: Vec<Feeder> = Vec::new();
    let mut next = 0;
    while let Some(source) = reached.get(next).cloned() {
        for view in views_on(client, &source, &views).await? {
            if view.target == root.id {
                return Err(unsupported(&view.id, "it writes back into the table that it follows"));
            }
            if !reached.iter().any(|table| table.id == view.target) {
                reached.push(catalog::require(client, &view.target).await?);
            }
            known.push(Feeder { view, source: source.clone() });
        }
        next += 1;
    }

    let mut plans = Vec::new();
    for table in reached.into_iter().skip(1) {
        let mut feeders = Vec::new();
        for view in views.iter().filter(|view| view.target == table.id) {
            match known.iter().find(|feeder| feeder.view.id == view.id) {
                Some(feeder) => feeders.push(feeder.clone()),
                None => feeders.push(other_feeder(client, view, &views).await?),
            }
        }
        plans.push(RollupPlan::new(table, feeders, policy)?);
    }
    sources_first(plans)
}

/// Those of `views` that follow the inserts into `table`.
async fn views_on(
    client: &Client,
    table: &Table,
    views: &[MaterializedView],
) -> Result<Vec<MaterializedView>> {
    let mut dependents = table.views.clone();
    for writer in views.iter().filter(|view| view.target == table.id) {
        let on_writer = catalog::require(client, &writer.id).await?.views;
        if let Some(dependent) = on_writer.first()
            && !writer.has_inner_table
        {
            let why = format!("it reads the view {}, and not its table", writer.id);
            return Err(unsupported(&dependent.id, why));
        }
        dependents.extend(on_writer);
    }
    let find = |id: &TableId| {
        let view = views.iter().find(|view| view.id == *id && !view.query.is_empty());
        view.cloned().ok_or_else(|| unsupported(id, "this user cannot see its query"))
    };
    dependents.iter().map(|dependent| find(&dependent.id)).collect()
}

/// A `view` whose source the change does not reach, but which shares its table with one that it does.
async fn other_feeder(
    client: &Client,
    view: &MaterializedView,
    views: &[MaterializedView],
) -> Result<Feeder> {
    let Some(named) = view.source() else {
        return Err(unsupported(&view.id, "it reads no table"));
    };
    let owner = views.iter().find(|other| other.id == named.id && other.has_inner_table);
    let source = catalog::require(client, owner.map_or(&named.id, |owner| &owner.target)).await?;
    Ok(Feeder { view: view.clone(), source })
}

fn sources_first(mut plans: Vec<RollupPlan>) -> Result<Vec<RollupPlan>> {
    let mut ordered = Vec::new();
    while let Some(first) = plans.first() {
        let waits = |plan: &RollupPlan| {
            let mut sources = plan.feeders.iter().map(|feeder| &feeder.source.id);
            sources.any(|source| plans.iter().any(|other| other.table.id == *source))
        };
        let Some(ready) = plans.iter().position(|plan| !waits(plan)) else {
            return Err(unsupported(first.name(), "views fill it in a circle"));
        };
        ordered.push(plans.remove(ready));
    }
    Ok(ordered)
}
