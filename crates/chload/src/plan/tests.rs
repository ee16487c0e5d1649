//! The planner needs no server: each test gives it a table, an input's columns and options.

use std::sync::Arc;

use arrow_schema::{DataType, Field};

use super::{Request, Route, Sharding, TablePlan, plan_table};
use crate::base::error::{ErrorKind, Result};
use crate::base::time::Calendar;
use crate::convert::{InputColumn, Nulls, Rules};
use crate::options::scope::{Resolved, Scope};
use crate::options::{Mode, SchemaEvolution, WriteOptions};
use crate::schema::name::TableId;
use crate::schema::table::{Column, Engine, Replication, Table, View};
use crate::schema::types::ColumnType;
use crate::sql;

/// The table `db.t`, sorted by `id`, with an `engine` and columns written as `name Type`.
pub(crate) fn table(engine: &str, columns: &[&str]) -> Table {
    let column = |text: &&str| {
        let (name, ty) = text.split_once(' ').unwrap();
        Column { name: name.into(), ty: ColumnType::parse(ty), computed: None, note: None }
    };
    Table {
        id: TableId::new("db", "t"),
        engine: Engine::parse(&format!("{engine} ORDER BY id")),
        columns: columns.iter().map(column).collect(),
        keeper: None,
        partition_key: String::new(),
        sorting_key: "id".into(),
        extras: Vec::new(),
        expiring_columns: Default::default(),
        views: Vec::new(),
    }
}

/// A request for `db.t` whose input has these columns, without nulls.
pub(crate) fn request(mode: Mode, columns: &[(&str, DataType)]) -> Request {
    let column = |(name, ty): &(&str, DataType)| {
        InputColumn::typed(&Arc::new(Field::new(*name, ty.clone(), false)), Nulls::Absent)
    };
    Request {
        query: None,
        commits: None,
        pulled: Vec::new(),
        is_derived: false,
        matched_names: Default::default(),
        target: TableId::new("db", "t"),
        exactly_once: matches!(mode, Mode::AppendOnce(_)),
        mode,
        options: WriteOptions::default(),
        rules: Rules {
            now: Default::default(),
            cast: false,
            zone: None,
            server_zone: chrono_tz::UTC,
            calendar: Calendar::WIDE,
        },
        release: crate::base::release::Release(26, 11),
        columns: columns.iter().map(column).collect(),
        replication: Replication::None,
        sharding: None,
    }
}

const ID: (&str, DataType) = ("id", DataType::Int32);
const REPLICATED: &str = "ReplicatedMergeTree('/clickhouse/tables/{uuid}/{shard}', '{replica}')";

fn replace_all() -> Mode {
    Mode::Replace(Scope::all())
}

fn append_once() -> Mode {
    Mode::AppendOnce("a".into())
}

fn with_view(mut table: Table) -> Table {
    table.views.push(View { id: TableId::new("db", "v"), query: "SELECT n FROM db.t".into() });
    table
}

fn changes(plan: &TablePlan) -> Vec<String> {
    plan.changes.iter().map(ToString::to_string).collect()
}

#[test]
fn the_route_follows_from_the_mode_and_the_table() {
    let plain = || Some(table("MergeTree", &["id Int32"]));
    let replicated = || Some(table(REPLICATED, &["id Int32"]));
    let viewed = || plain().map(with_view);
    for (mode, before, route) in [
        (Mode::Append, None, Route::Exchange),
        (replace_all(), None, Route::Exchange),
        (append_once(), None, Route::Move),
        (Mode::Append, plain(), Route::Attach),
        (append_once(), plain(), Route::Move),
        (Mode::Append, replicated(), Route::Attach),
        (append_once(), replicated(), Route::Attach),
        (Mode::Append, viewed(), Route::Insert),
        (append_once(), viewed(), Route::Insert),
        (Mode::Append, Some(table("Log", &["id Int32"])), Route::Insert),
        (replace_all(), plain(), Route::Swap),
        (Mode::upsert(["id"]), viewed(), Route::Swap),
        (replace_all(), replicated(), Route::Swap),
    ] {
        let plan = plan_table(&request(mode.clone(), &[ID]), before.as_ref()).unwrap();
        assert_eq!(plan.route, route, "{mode:?} into {before:?}");
    }
}

#[test]
fn atomic_exchanges_a_plain_table_and_refuses_a_replicated_one() {
    let mut request = request(replace_all(), &[ID]);
    request.options.atomic = true;
    let plan = |engine| plan_table(&request, Some(&table(engine, &["id Int32"])));
    assert_eq!(plan("MergeTree").unwrap().route, Route::Exchange);
    assert!(plan(REPLICATED).unwrap_err().message().contains("other replicas"));
}

#[test]
fn only_a_merge_tree_can_have_rows_replaced() {
    for (mode, engine) in [(replace_all(), "Log"), (Mode::Append, "MaterializedView")] {
        let error =
            plan_table(&request(mode, &[ID]), Some(&table(engine, &["id Int32"]))).unwrap_err();
        assert!(error.message().ends_with(&format!("whose engine is {engine}")), "{error}");
    }
}

#[test]
fn a_replace_warns_of_the_views_that_it_bypasses() {
    let before = with_view(table("MergeTree", &["id Int32"]));
    let plan = plan_table(&request(replace_all(), &[ID]), Some(&before)).unwrap();
    assert_eq!(
        plan.warnings,
        [
            "the replace bypasses the materialized views db.v, which keep their rows; --views refresh brings them up to date"
        ]
    );
}

/// The table has `old`, the input has `new`, and the input's `n` is wider.
fn evolve(policy: SchemaEvolution, before: impl Fn(Table) -> Table) -> Result<TablePlan> {
    let mut request = request(Mode::Append, &[ID, ("n", DataType::Int64), ("new", DataType::Utf8)]);
    request.options.schema_evolution = policy;
    let table = table("MergeTree", &["id Int32", "n Int32", "old Nullable(String)"]);
    plan_table(&request, Some(&before(table)))
}

#[test]
fn each_policy_changes_the_table_as_far_as_it_may() {
    let refusal = evolve(SchemaEvolution::None, |table| table).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Schema);
    assert!(refusal.message().contains("`new`: the table has no such column"), "{refusal}");
    assert!(refusal.message().contains("`old`: the input lacks it"), "{refusal}");

    let tolerated = evolve(SchemaEvolution::Tolerate, |table| table).unwrap();
    assert_eq!(changes(&tolerated), [""; 0]);
    assert_eq!(tolerated.warnings, ["`new` is not a column of the table, and is left out"]);

    let widen = "widen `n` from Int32 to Int64";
    let add = "add `new` Nullable(String)";
    assert_eq!(changes(&evolve(SchemaEvolution::Add, |table| table).unwrap()), [widen, add]);
    let dropping = evolve(SchemaEvolution::Iceberg, |table| table).unwrap();
    assert_eq!(changes(&dropping), [widen, add, "drop `old`"]);
    assert!(dropping.table.column("old").is_none());
}

#[test]
fn a_column_that_a_view_reads_is_not_widened() {
    let error = evolve(SchemaEvolution::Add, with_view).unwrap_err();
    assert_eq!(
        error.message(),
        "it cannot be widened, because the materialized view db.v depends on it"
    );
}

#[test]
fn a_name_that_differs_only_in_case_is_neither_added_nor_dropped() {
    let mut request = request(Mode::Append, &[ID, ("User ID", DataType::Int32)]);
    request.options.schema_evolution = SchemaEvolution::Iceberg;
    let error = plan_table(&request, Some(&table("MergeTree", &["id Int32", "user_id Int32"])))
        .unwrap_err();
    assert_eq!(
        error.hint(),
        Some(
            "--rename 'User ID=user_id' loads the one into the other, and --match-names loose does so for all such names"
        )
    );
}

#[test]
fn carried_rows_and_the_scope_use_the_names_that_the_table_still_has() {
    let mode = Mode::Replace(Scope::values(["7"]).on("amount"));
    let mut request = request(mode, &[ID, ("n", DataType::Int32)]);
    request.options.schema_evolution = SchemaEvolution::Add;
    request.options.renames.insert("n".into(), "amount".into());
    let before = table("MergeTree", &["id Int32", "n Int32"]);
    let plan = plan_table(&request, Some(&before)).unwrap();

    assert_eq!(plan.columns_carried_from(&before)[1], ("amount".to_owned(), "n".to_owned()));
    let Some(Resolved::Filter(filter)) = plan.scope_before() else { panic!("{plan:?}") };
    assert!(filter.sql.contains("`n`") && !filter.sql.contains("amount"), "{}", filter.sql);
}

#[test]
fn staged_rows_suit_a_table_that_was_widened_meanwhile_and_none_that_was_narrowed() {
    let request = request(Mode::Append, &[ID, ("n", DataType::Int32)]);
    let plan = |n| plan_table(&request, Some(&table("MergeTree", &["id Int32", n]))).unwrap();
    let staged = plan("n Int32");
    assert!(plan("n Nullable(Int64)").takes_rows_staged_for(&staged));
    assert!(!plan("n Int16").takes_rows_staged_for(&staged));
    assert!(!staged.takes_rows_staged_for(&plan("n Nullable(Int32)")));
}

#[test]
fn a_distributed_table_gets_the_columns_that_its_shards_already_have() {
    let mut request =
        request(Mode::Append, &[ID, ("n", DataType::Int64), ("new", DataType::Int32)]);
    request.options.schema_evolution = SchemaEvolution::Add;
    let shard = table("MergeTree", &["id Int32", "n Int64", "new Int32"]);
    let plan = plan_table(&request, Some(&shard)).unwrap();
    assert_eq!(changes(&plan), [""; 0]);

    let distributed = table("Distributed", &["id Int32", "n Int32"]);
    let catch_up = plan.for_distributed(&distributed, &request);
    assert_eq!(changes(&catch_up), ["widen `n` from Int32 to Int64", "add `new` Int32"]);
}

/// The route, and the engine of the staging table, on the second shard of a replicated table.
fn staging(engine: Option<&str>, mode: Mode, replication: Replication) -> String {
    let mut request = request(mode, &[ID]);
    request.replication = replication;
    request.sharding = Some(Sharding { cluster: "main".into(), key: String::new(), index: 1 });
    let before = engine.map(|engine| table(engine, &["id Int32"]));
    let plan = plan_table(&request, before.as_ref()).unwrap();
    let create = sql::define::create_staging(&TableId::new("db", "_chload_1_stage"), &plan, "")
        .remove(0)
        .text;
    let engine = create.split("ENGINE = ").nth(1).unwrap().split(" ORDER BY").next().unwrap();
    format!("{:?} from {engine}", plan.route)
}

#[test]
fn staging_never_shares_a_keeper_path_and_is_replicated_only_by_a_database() {
    let named = Some("ReplicatedReplacingMergeTree('aux:/ch/{shard}/t', '{replica}', id)");
    let cloud = Some("SharedMergeTree('/clickhouse/tables/{uuid}/{shard}', '{replica}')");
    let plans = [
        staging(named, replace_all(), Replication::ByTable),
        staging(named, Mode::Append, Replication::ByTable),
        staging(Some(REPLICATED), Mode::Append, Replication::ByTable),
        staging(Some(REPLICATED), replace_all(), Replication::ByDatabase),
        staging(cloud, Mode::Append, Replication::ByDatabase),
        staging(None, Mode::Append, Replication::ByDatabase),
    ];
    insta::assert_snapshot!(plans.join("\n"), @r"
    Swap from ReplacingMergeTree(id)
    Attach from ReplacingMergeTree(id)
    Attach from MergeTree
    Swap from ReplicatedMergeTree
    Attach from SharedMergeTree
    Attach from ReplicatedMergeTree
    ");
}
