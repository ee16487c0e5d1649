//! Showing a write without doing it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::site::Site;
use super::stage;
use super::swap::{self, Swap};
use super::workspace::{Label, Role};
use crate::base::dry_run::Plan;
use crate::base::error::Result;
use crate::base::monitor::{Monitor, Phase};
use crate::base::thread::lock;
use crate::input::Input;
use crate::native::Layout;
use crate::options::scope::Resolved;
use crate::options::{Mode, Outside};
use crate::pipeline::{self, Budget, Encoder, InsertBatch};
use crate::plan::Route;
use crate::schema::name::{quote, quote_all};
use crate::schema::partition::key_elements;
use crate::server::snapshot::{self, Counts, Share};
use crate::sql::rows::Condition;
use crate::sql::{self, Statement};

/// The plan as far as it is known without reading the rows.
pub(crate) async fn outline(site: &Site, input: &Input) -> Result<Plan> {
    let Site { request, blueprint, .. } = site;
    Ok(Plan {
        table: request.target.to_string(),
        mode: request.mode.name().to_owned(),
        scope: match &request.mode {
            Mode::Replace(scope) => Some(scope.to_string()),
            Mode::Upsert { key, .. } => Some(format!("the input's keys, by {}", quote_all(key))),
            _ => None,
        },
        input: input.notes.clone(),
        created: blueprint.before.is_none(),
        schema_changes: blueprint.changes.clone(),
        warnings: [&input.warnings[..], &blueprint.warnings].concat(),
        sql: site.statements(&Swap::default(), &[]).await?,
        ..Plan::default()
    })
}

/// What the server has said about the parcels so far.
#[derive(Default)]
struct Findings {
    staged: Counts,
    outside: u64,
    /// For each partition of the target, its rows in scope.
    hit: Counts,
}

/// Reads and checks all rows, and fills in which partitions they would change. The key's columns go
/// to the server as a table that lives for one query, so the ids are its own, for any key.
pub(crate) async fn preview(
    sites: &[Site],
    input: Arc<Input>,
    monitor: &Monitor,
    plan: &mut Plan,
) -> Result<()> {
    let Some(site) = sites.first() else {
        return Ok(());
    };
    monitor.enter(Phase::Staging);
    let (wanted, computed) = site.key_columns();
    let encoder =
        Arc::new(Encoder::new(&site.request, &site.blueprint).only(|name| wanted.contains(name)));
    let findings = Mutex::new(Findings::default());
    let ask = |parcel| site.ask(sites, parcel, &encoder.layout, &computed, &findings);
    let tally = pipeline::run(
        input,
        encoder.clone(),
        Budget::new(&site.request.options, false),
        monitor,
        ask,
    )
    .await?;
    let Findings { staged, outside, mut hit } = std::mem::take(&mut *lock(&findings));

    (plan.dry_run, plan.rows_written, plan.rows_outside) =
        (true, tally.sent - outside, tally.outside + outside);
    plan.rows_rejected = tally.rejected;
    plan.warnings.extend(tally.warnings);
    if let Some(Resolved::Filter(filter)) = &site.blueprint.scope
        && outside > 0
        && site.request.options.outside == Outside::Error
    {
        return Err(stage::strays(outside, None, &filter.column));
    }
    stage::conclude(&site.request, plan.rows_written, plan.rows_outside, &mut plan.warnings)?;

    let mut held = Counts::new();
    for site in sites.iter().filter(|site| site.blueprint.before.is_some()) {
        let (client, target) = (site.client(), &site.work.target);
        let Some(scope) = site.blueprint.scope_before() else { continue };
        add(&mut held, snapshot::counts(client, target, None).await?);
        if !matches!(scope, Resolved::Matching { .. }) {
            add(&mut hit, snapshot::hits(client, target, Condition::of(&scope).as_ref()).await?);
        }
    }
    let (swap, carried) = predict(staged, &held, &hit);
    match site.request.mode.is_append() {
        true => plan.partitions_appended = snapshot::ids(&swap.filled),
        false => {
            (plan.partitions_replaced, plan.partitions_cleared) =
                (snapshot::ids(&swap.filled), swap.cleared.clone())
        }
    }
    plan.sql = site.statements(&swap, &carried).await?;
    Ok(())
}

/// The swap that `staged` rows lead to in a table that holds `held` rows, `hit` of them in scope, and
/// the partitions from which rows are carried.
fn predict(staged: Counts, held: &Counts, hit: &Counts) -> (Swap, Vec<String>) {
    let is_partly_hit =
        |id: &&String| held.get(*id).is_some_and(|rows| hit.get(*id).unwrap_or(&0) < rows);
    let carried: BTreeSet<String> =
        staged.keys().chain(hit.keys()).filter(is_partly_hit).cloned().collect();
    let mut swap = Swap { filled: staged, ..Swap::default() };
    add(&mut swap.filled, carried.iter().map(|id| (id.clone(), 0)));
    swap.cleared = hit.keys().filter(|id| !swap.filled.contains_key(*id)).cloned().collect();
    (swap, carried.into_iter().collect())
}

fn add(total: &mut Counts, more: impl IntoIterator<Item = (String, u64)>) {
    more.into_iter().for_each(|(id, rows)| *total.entry(id).or_default() += rows);
}

impl Site {
    /// The columns that the partition key and the scope depend on, and as SQL those among them that
    /// the server would fill in.
    fn key_columns(&self) -> (BTreeSet<String>, Vec<String>) {
        let table = &self.blueprint.table;
        let mut pending = vec![table.partition_key.clone()];
        match &self.blueprint.scope {
            Some(Resolved::Filter(filter)) => pending.push(quote(&filter.column)),
            Some(Resolved::Matching { input, .. }) => pending.extend_from_slice(input),
            _ => {}
        }
        let (mut wanted, mut computed) = (BTreeSet::new(), Vec::new());
        while let Some(expression) = pending.pop() {
            for column in table.columns_in(&expression) {
                let is_supplied =
                    self.blueprint.mappings.iter().any(|b| b.column.name == column.name);
                if wanted.insert(column.name.clone()) && !is_supplied {
                    let value =
                        column.computed.as_ref().map_or("NULL", |computed| &computed.expression);
                    computed.push(sql::rows::computed(column, value));
                    pending.push(value.to_owned());
                }
            }
        }
        (wanted, computed)
    }

    async fn ask(
        &self,
        sites: &[Site],
        parcel: InsertBatch,
        layout: &Arc<Layout>,
        computed: &[String],
        findings: &Mutex<Findings>,
    ) -> Result<()> {
        let structure: Vec<_> =
            layout.columns().iter().map(|(name, ty)| format!("{} {ty}", quote(name))).collect();
        let chunks: Vec<_> = layout.clone().encode(parcel.blocks.into()).collect();
        let rows = bytes::Bytes::from(chunks.concat());
        let with_rows = |statement: Statement| {
            statement.with_table("input", &structure.join(", "), "Native", rows.clone())
        };
        let input = sql::rows::extended("input", computed);

        let filter =
            self.blueprint.scope.as_ref().filter(|scope| matches!(scope, Resolved::Filter(_)));
        let inside = filter.and_then(Condition::of);
        let placing = sql::partitions::placed(
            &input,
            &key_elements(&self.blueprint.table.partition_key),
            inside.as_ref(),
        );
        for Share { id, rows, meeting } in self.client().rows(&with_rows(placing)).await? {
            let mut findings = lock(findings);
            findings.outside += rows - meeting;
            add(&mut findings.staged, (meeting > 0).then_some((id, meeting)));
        }
        for site in sites.iter().filter(|site| site.blueprint.before.is_some()) {
            if let Some(scope @ Resolved::Matching { .. }) = site.blueprint.scope_before() {
                let hits = sql::partitions::hits(
                    &site.work.target,
                    Condition::against(&scope, &input).as_ref(),
                );
                let rows = site.client().rows(&with_rows(hits)).await?;
                add(&mut lock(findings).hit, rows);
            }
        }
        Ok(())
    }

    /// The statements of the write, for a load whose id is all zeros.
    async fn statements(&self, swap: &Swap, carried: &[String]) -> Result<Vec<String>> {
        let Self { blueprint, work, .. } = self;
        let target = &work.target;
        let [entry, spare, clone] = [Role::Stage, Role::Spare, Role::Clone]
            .map(|role| role.table(&target.database, &"0".repeat(16)));
        let comment = Label::text(&target.table, None);
        let insert = sql::rows::insert(&entry, &Encoder::new(&self.request, blueprint).layout, "");
        let staging = if self.is_numbered() { spare } else { entry.clone() };
        let mut all = vec![sql::define::create_staging(&staging, blueprint, &comment)];
        all.extend(sql::define::alter(&staging, blueprint, false));
        if self.is_numbered() {
            let last = sql::rows::is_last(&entry, self.request.mode.key());
            let (from, columns) = ((&entry, &blueprint.table), blueprint.supplied_columns());
            all.splice(..0, [sql::define::create_numbered(&entry, blueprint, &comment), insert]);
            all.push(sql::rows::copy_where(&staging, from, &columns, None, Some(&last)));
            all.push(sql::define::drop_table(&entry));
        } else {
            all.push(insert);
        }
        if let Some((table, scope)) =
            blueprint.before.as_ref().zip(blueprint.scope_before()).filter(|_| !carried.is_empty())
        {
            let outside = Condition::against(&scope, &staging.sql()).map(|inside| inside.negated());
            all.push(sql::rows::copy_where(
                &staging,
                (target, table),
                &blueprint.columns_carried_from(table),
                Some(carried),
                outside.as_ref(),
            ));
        }
        let defined = if blueprint.route == Route::Exchange { &clone } else { target };
        if blueprint.before.is_none() || blueprint.route == Route::Exchange {
            all.push(sql::define::create_target(defined, blueprint));
        }
        if blueprint.before.is_some() && blueprint.route == Route::Exchange {
            let mut others = snapshot::counts(self.client(), target, None).await?;
            others.retain(|id, _| !swap.affects(id));
            all.extend(sql::partitions::replace(&clone, target, &snapshot::ids(&others)));
        }
        all.extend(sql::define::alter(defined, blueprint, true));
        all.extend(match blueprint.route {
            Route::Swap => {
                swap::statements(self.client(), target, &staging, swap, &swap.ids()).await?
            }
            Route::Attach => vec![sql::partitions::attach_all(target, &staging)],
            Route::Move => sql::partitions::move_to(target, &staging, &swap.ids()),
            Route::Insert => vec![sql::rows::feed(&blueprint.table, &staging)],
            Route::Exchange => [
                sql::partitions::replace(&clone, &staging, &snapshot::ids(&swap.filled)),
                match blueprint.before {
                    Some(_) => {
                        vec![sql::define::exchange(target, &clone), sql::define::drop_table(&clone)]
                    }
                    None => vec![sql::define::rename(&clone, target)],
                },
            ]
            .concat(),
        });
        all.push(sql::define::drop_table(&staging));
        Ok(all.iter().map(Statement::shown).collect())
    }
}
