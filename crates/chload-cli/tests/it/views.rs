//! `--views`: rollups that follow a replace, an upsert or a delete.

use crate::rig::{Db, Fault, Proxy, Server, When, listed};

const RELOAD: &str = "replace t in.csv --from 2024-01-30 --to 2024-02-01";

const EVENTS: &str = "CREATE TABLE t (id Int32, at DateTime('UTC'), user Int32, n Int32) ENGINE = MergeTree PARTITION BY toYYYYMMDD(at) ORDER BY id";

const DAILY: &str = "CREATE TABLE daily (day Date, total Int64) ENGINE = SummingMergeTree PARTITION BY toYYYYMM(day) ORDER BY day;
    CREATE MATERIALIZED VIEW to_daily TO daily AS SELECT toDate(at) AS day, sum(n) AS total FROM t GROUP BY day";

/// Defines `views` on the table `t`, and then gives it two rows a day from January 28 to February 2.
fn events(views: &str) -> Db {
    let db = Db::new();
    db.sql(&format!("{EVENTS};\n{views}"));
    db.sql("INSERT INTO t SELECT number, toDateTime('2024-01-28 00:00:00', 'UTC') + number * 43200, number % 3, 1 FROM numbers(12)");
    // The 31st has no rows any more.
    db.file("in.csv", "id,at,user,n\n4,2024-01-30T05:00:00Z,7,10\n20,2024-02-01T05:00:00Z,7,20\n");
    db
}

/// Asserts that the query `stored`, on a view's table, gives what `computed` does on the source.
#[track_caller]
fn assert_right(db: &Db, stored: &str, computed: &str) {
    let result = |query: &str| db.sql(&format!("{query} GROUP BY 1 ORDER BY 1"));
    assert_eq!(result(stored), result(computed));
}

#[track_caller]
fn assert_daily_right(db: &Db) {
    assert_right(db, "SELECT day, sum(total) FROM daily", "SELECT toDate(at), sum(n) FROM t");
}

#[test]
fn views_are_left_with_a_warning_or_refused() {
    for command in [RELOAD, "upsert t in.csv --key id", "delete t --value 2024-01-30"] {
        let db = events(DAILY);
        db.refuses(&format!("{command} --views error"), &["to_daily", "--views refresh"]);
        assert!(listed(&db.load(command)["warnings"]).contains("--views refresh"));
        assert_eq!(db.sql("SELECT sum(total) FROM daily"), "12");
    }
}

#[test]
fn every_change_refreshes_every_kind_of_view() {
    let views = format!(
        "{DAILY};
        CREATE MATERIALIZED VIEW hourly ENGINE = AggregatingMergeTree ORDER BY (hour, user) AS \
            SELECT toStartOfHour(e.at) AS hour, user, uniqState(id) AS ids FROM t AS e WHERE n > 0 GROUP BY hour, user;
        CREATE MATERIALIZED VIEW monthly ENGINE = SummingMergeTree ORDER BY month AS \
            SELECT toYYYYMM(day) AS month, sum(total) AS total FROM daily GROUP BY month;
        CREATE MATERIALIZED VIEW yearly ENGINE = AggregatingMergeTree ORDER BY year AS \
            SELECT toStartOfYear(hour) AS year, uniqMergeState(ids) AS ids FROM hourly GROUP BY year;
        CREATE MATERIALIZED VIEW copy ENGINE = MergeTree ORDER BY id AS SELECT * FROM t"
    );
    for command in [
        RELOAD,
        &format!("{RELOAD} --in-place"),
        &format!("{RELOAD} --atomic"),
        "replace t in.csv --all",
        "replace t in.csv --where \"user = 7 OR user = 1\"",
        "upsert t in.csv --key id",
        "upsert t in.csv --key id --delete-when n=10",
        "delete t --on user --value 1",
        "delete t --all",
    ] {
        let db = events(&views);
        let command = format!("{command} --views refresh");
        let plan = db.load(&format!("{command} --dry-run"));
        let report = db.load(&command);
        assert_eq!(listed(&report["warnings"]), "");
        assert_eq!(
            [&plan, &report].map(|result| result["views"].as_array().unwrap().len()),
            [5, 5]
        );
        assert_daily_right(&db);
        assert_right(
            &db,
            "SELECT (hour, user), uniqMerge(ids) FROM hourly",
            "SELECT (toStartOfHour(at), user), uniq(id) FROM t",
        );
        assert_right(
            &db,
            "SELECT month, sum(total) FROM monthly",
            "SELECT toYYYYMM(at), sum(n) FROM t",
        );
        assert_right(
            &db,
            "SELECT year, uniqMerge(ids) FROM yearly",
            "SELECT toStartOfYear(at), uniq(id) FROM t",
        );
        assert_eq!(db.sql("SELECT * FROM copy ORDER BY ALL"), db.rows());
        assert_eq!(db.leftovers(), "");
    }
}

#[test]
fn only_the_slice_is_read_and_older_history_stays() {
    let db = events(DAILY);
    db.sql("INSERT INTO t SELECT 100 + number, toDateTime('2021-01-01 00:00:00', 'UTC') + intDiv(number, 10) * 86400, 1, 1 FROM numbers(2000);
        ALTER TABLE t DROP PARTITION 20240128");
    let command = format!("{RELOAD} --views refresh");
    assert!(
        db.run(&format!("{command} --dry-run"))
            .ok()
            .contains("daily: toYYYYMMDD(`day`) in 20240130, 20240131, 20240201")
    );
    // The table has 206 partitions.
    let proxy =
        Proxy::start(&db.server, |_, statement| match statement.contains("sum(n) AS total") {
            true => Fault::Rewrite(|parameter| {
                Some(parameter.replace("wait_end", "max_partitions_to_read=3&wait_end"))
            }),
            false => Fault::Pass,
        });
    db.run(&format!("{command} {}", proxy.flags()))
        .fails(0, &[&format!("views: {}.daily", db.name)]);
    assert_eq!(
        db.sql("SELECT toDayOfMonth(day), sum(total) FROM daily WHERE toYear(day) = 2024 GROUP BY day ORDER BY day"),
        "28 2 | 29 2 | 30 10 | 1 20 | 2 2"
    );
}

#[test]
fn all_views_into_one_table_are_computed() {
    let db = events(&format!(
        "{DAILY};
        CREATE MATERIALIZED VIEW doubled TO daily AS SELECT toDate(at) AS day, 2 * n AS total FROM t;
        CREATE TABLE other (d Date, m Int32) ENGINE = MergeTree ORDER BY d;
        CREATE MATERIALIZED VIEW from_other TO daily AS SELECT d AS day, m AS total FROM other;
        INSERT INTO other VALUES ('2024-01-31', 1000), ('2024-01-28', 1000)"
    ));
    let report = db.load(&format!("{RELOAD} --views refresh"));
    assert_eq!(report["views"][0]["views"].as_array().unwrap().len(), 3);
    assert_right(
        &db,
        "SELECT day, sum(total) FROM daily",
        "SELECT day, sum(n) FROM (SELECT toDate(at) AS day, 3 * n AS n FROM t UNION ALL SELECT d, m FROM other)",
    );
}

#[test]
fn a_view_without_a_slice_is_refused_and_can_be_rebuilt() {
    for (key, query) in [
        ("user", "SELECT user, sum(n) AS n FROM t GROUP BY user"),
        ("user", "SELECT user, toDate(at) AS day, n FROM t"),
        ("day", "SELECT toDate(max(at)) AS day, sum(n) AS n FROM t"),
        ("day", "SELECT toDate(at) AS day, n FROM (SELECT * FROM t)"),
        ("day", "SELECT toDate(at) AS day, n FROM t LIMIT 100"),
    ] {
        let db = events(&format!(
            "CREATE MATERIALIZED VIEW totals ENGINE = SummingMergeTree(n) ORDER BY {key} AS {query}"
        ));
        for flag in ["", "--dry-run"] {
            db.refuses(
                &format!("{RELOAD} --views refresh {flag}"),
                &[".totals", "--views rebuild"],
            );
        }
        db.load(&format!("{RELOAD} --views rebuild"));
        assert_eq!(db.sql("SELECT sum(n) FROM totals"), "36", "{query}");
    }
}

#[test]
fn a_view_whose_rows_are_stored_elsewhere_is_refused() {
    let db = events("CREATE MATERIALIZED VIEW v ENGINE = Memory AS SELECT * FROM t");
    for policy in ["refresh", "rebuild"] {
        db.refuses(&format!("{RELOAD} --views {policy}"), &[".v", "Memory", "--views warn"]);
    }
}

#[test]
fn a_slice_whose_source_rows_have_expired_is_refused() {
    let monthly = "CREATE MATERIALIZED VIEW monthly ENGINE = SummingMergeTree ORDER BY month AS \
        SELECT toStartOfMonth(at) AS month, sum(n) AS n FROM t GROUP BY month";
    let db = events(monthly);
    let days: i64 =
        db.sql("SELECT dateDiff('day', toDate('2024-01-15'), today())").parse().unwrap();
    db.sql(&format!(
        "ALTER TABLE t MODIFY TTL at + INTERVAL {days} DAY SETTINGS mutations_sync = 1"
    ));
    for flag in ["", "--dry-run"] {
        db.refuses(
            &format!("{RELOAD} --views refresh {flag}"),
            &["monthly", "TTL", "2024-01-01", "rebuild"],
        );
    }
    db.load("replace t in.csv --value 2024-02-01 --views refresh");
    db.load("replace t in.csv --value 2024-01 --views refresh");
    assert_eq!(db.sql("SELECT sum(n) FROM monthly"), "32");
    assert!(listed(&db.load(&format!("{RELOAD} --views rebuild"))["warnings"]).contains("expired"));
}

#[test]
fn a_join_sees_todays_values_with_a_warning() {
    let db = events(
        "CREATE TABLE rates ENGINE = MergeTree ORDER BY user AS SELECT toInt32(7) AS user, 3 AS rate;
        CREATE MATERIALIZED VIEW v ENGINE = SummingMergeTree ORDER BY day AS \
            SELECT toDate(at) AS day, sum(n * rate) AS total FROM t INNER JOIN rates USING (user) GROUP BY day",
    );
    assert!(
        listed(&db.load(&format!("{RELOAD} --views refresh"))["warnings"])
            .contains("today's values")
    );
    assert_eq!(db.sql("SELECT total FROM v ORDER BY day"), "30 | 60");
}

#[test]
fn a_rerun_converges_after_a_death_between_the_tables() {
    for statement in ["`daily` REPLACE PARTITION", "`t` REPLACE PARTITION"] {
        let mut db = events(DAILY);
        let command = format!("{RELOAD} --views refresh");
        db.kill_at(&command, statement, When::After);
        db.shorten_lease(1);
        db.load(&command);
        assert_daily_right(&db);
    }
}

#[test]
fn an_insert_during_a_refresh_is_not_lost_from_the_view() {
    let db = events(DAILY);
    let insert = "INSERT INTO t VALUES (99, '2024-01-29 00:00:00', 1, 500)";
    let proxy = Proxy::intruding(&db, "sum(n) AS total", insert);
    db.run(&format!("{RELOAD} --views refresh {}", proxy.flags())).fails(1, &["daily", "another"]);
    assert_daily_right(&db);
}

#[test]
fn each_shard_refreshes_its_own_views_and_undoes_that() {
    let servers = Server::two_shards();
    let db = Db::on_shards(&servers);
    servers[1].query("default", &format!("CREATE DATABASE {}", db.name)).unwrap();
    for server in &servers {
        db.sql_on(
            server,
            &format!("{EVENTS};\n{DAILY};\nINSERT INTO t VALUES (1, '2024-01-31 00:00:00', 1, 1)"),
        );
    }
    db.sql("CREATE TABLE events AS t ENGINE = Distributed(two, currentDatabase(), t, id)");
    db.file("in.csv", "id,at,user,n\n1,2024-01-30T05:00:00Z,7,10\n2,2024-01-30T05:00:00Z,7,20\n");
    let shards = format!("--shard-url 2={}", servers[1].url);
    let daily = || servers.each_ref().map(|server| db.sql_on(server, "SELECT * FROM daily"));
    db.load(&format!(
        "replace events in.csv --value 2024-01 --views refresh --keep-old 1h {shards}"
    ));
    assert_eq!(daily(), ["2024-01-30 20", "2024-01-30 10"]);
    db.load(&format!("undo events {shards}"));
    assert_eq!(daily(), ["2024-01-31 1", "2024-01-31 1"]);
    assert_eq!(db.load(&format!("history events {shards}")).as_array().unwrap().len(), 2);

    db.sql(
        "CREATE MATERIALIZED VIEW on_all ENGINE = MergeTree ORDER BY id AS SELECT * FROM events",
    );
    db.refuses(&format!("delete events --all --views refresh {shards}"), &["on_all"]);
}

#[test]
fn a_condition_that_reads_a_rollup_is_refused() {
    let db = events(DAILY);
    let scope = "--where \"toDate(at) in (select day from daily where total > 1)\" --views refresh";
    for command in ["delete t", "replace t in.csv --in-place"] {
        db.refuses(&format!("{command} {scope}"), &["--where reads", "daily"]);
    }
    assert_daily_right(&db);
}

#[test]
fn a_view_may_name_its_columns_by_with_or_by_database() {
    for query in [
        "WITH toDate(at) AS day SELECT day, sum(n) AS total FROM t GROUP BY day",
        "SELECT toDate(DB.t.at) AS day, sum(DB.t.n) AS total FROM DB.t GROUP BY day",
    ] {
        let db = events("SELECT 1");
        let query = query.replace("DB", &db.name);
        db.sql(&format!(
            "CREATE MATERIALIZED VIEW daily ENGINE = SummingMergeTree ORDER BY day POPULATE AS {query}"
        ));
        db.load(&format!("{RELOAD} --views refresh"));
        assert_daily_right(&db);
    }
}

#[test]
fn a_row_without_a_time_is_in_no_slice() {
    let db = Db::new();
    db.sql(&format!(
        "CREATE TABLE t (id Int32, at Nullable(DateTime('UTC')), n Int32) ENGINE = MergeTree ORDER BY id;
        {};
        INSERT INTO t VALUES (1, NULL, 1), (2, '2024-01-01 00:00:00', 2), (3, '2024-01-02 00:00:00', 4)",
        DAILY.replace("FROM t", "FROM t WHERE at IS NOT NULL")
    ));
    db.file("in.csv", "id,at,n\n1,2024-01-02T00:00:00Z,8\n2,,16\n");
    db.load("upsert t in.csv --key id --views refresh");
    assert_eq!(db.sql("SELECT day, sum(total) FROM daily GROUP BY day"), "2024-01-02 12");
}
