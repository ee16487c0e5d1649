//! Plans for replicated tables. The test server cannot replicate, so their statements are pinned here.

use super::*;
use crate::base::error::Result;
use crate::base::time::Calendar;
use crate::convert::{InputColumn, Nulls, Rules};
use crate::options::scope::Scope;
use crate::options::{Mode, WriteOptions};
use crate::schema::name::TableId;
use crate::schema::table::Engine;
use crate::schema::table::{Column, Replication, Table};
use crate::schema::types::ColumnType;
use crate::sql;

/// The route, and the statement that creates the staging table.
fn staging(engine: Option<&str>, mode: Mode, database_replicates: bool) -> Result<String> {
    let (target, rows) =
        (TableId::new("db", "t"), arrow_array::record_batch!(("n", Int32, [1])).unwrap());
    let table = engine.map(|engine| Table {
        id: target.clone(),
        engine: Engine::parse(&format!("{engine} ORDER BY n")),
        columns: vec![Column {
            name: "n".into(),
            ty: ColumnType::int(32),
            computed: None,
            note: None,
        }],
        partition_key: String::new(),
        sorting_key: "n".into(),
        extras: Vec::new(),
        views: Vec::new(),
    });
    let request = Request {
        options: WriteOptions {
            atomic: matches!(mode, Mode::Upsert { .. }),
            ..WriteOptions::default()
        },
        rules: Rules {
            cast: false,
            zone: None,
            server_zone: chrono_tz::UTC,
            calendar: Calendar::WIDE,
        },
        columns: vec![InputColumn::typed(&rows.schema().fields()[0], Nulls::Unknown)],
        exactly_once: false,
        target,
        mode,
        replication: if database_replicates {
            Replication::ByDatabase
        } else {
            Replication::ByTable
        },
        sharding: Some(Sharding { key: String::new(), index: 1 }),
    };
    let plan = crate::plan::plan_table(&request, table.as_ref())?;
    let create =
        sql::define::create_staging(&TableId::new("db", "_chload_1_stage"), &plan, "").text;
    let engine = create.split("ENGINE = ").nth(1).unwrap().split(" ORDER BY").next().unwrap();
    Ok(format!("{:?} from {engine}", plan.route))
}

#[test]
fn staging_never_shares_a_keeper_path_and_appends_are_moved() {
    let named = Some("ReplicatedReplacingMergeTree('aux:/ch/{shard}/t', '{replica}', n)");
    let by_uuid = Some("ReplicatedMergeTree('/clickhouse/tables/{uuid}/{shard}', '{replica}')");
    let cloud = Some("SharedMergeTree('/clickhouse/tables/{uuid}/{shard}', '{replica}')");
    let replace = || Mode::Replace(Scope::all());
    let plans = [
        staging(named, replace(), false),
        staging(named, Mode::Append, false),
        staging(by_uuid, Mode::Append, false),
        staging(by_uuid, replace(), true),
        staging(cloud, Mode::Append, true),
        staging(None, Mode::Append, true),
    ];
    insta::assert_snapshot!(plans.map(Result::unwrap).join("\n"), @r"
    Swap from ReplacingMergeTree(n)
    Move from ReplicatedReplacingMergeTree('aux:/clickhouse/chload/_chload_1_stage_1', 'staging', n)
    Move from ReplicatedMergeTree('/clickhouse/chload/_chload_1_stage_1', 'staging')
    Swap from ReplicatedMergeTree
    Move from SharedMergeTree
    Move from ReplicatedMergeTree
    ");
    assert!(
        staging(named, Mode::upsert(["n"]), false)
            .unwrap_err()
            .message()
            .contains("other replicas")
    );
}
