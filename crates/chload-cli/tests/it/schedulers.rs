//! What a scheduler relies on: failures as JSON, relative windows, variables, and narrow grants.

use serde_json::{Value, json};

use crate::rig::{Db, Engine, Fault, Proxy, Run, Server, free_port, listed, table};

fn error_of(run: &Run, status: i32) -> Value {
    assert_eq!(run.status, Some(status), "{}", run.stderr);
    serde_json::from_slice::<Value>(&run.stdout).unwrap()["error"].take()
}

#[test]
fn a_failure_is_one_json_document() {
    let db = table("n UInt8");
    db.save("in.parquet", &batch!("n" => arrow_array::Int32Array::from(vec![1, 300])));
    let mut error = error_of(&db.run("append t in.parquet --json"), 1);
    error["hint"].take();
    let expected = json!({
        "kind": "data", "message": "300 does not fit UInt8", "hint": null, "retryable": false,
        "table": format!("{}.t", db.name), "file": "in.parquet", "row": 2, "column": "n", "value": "300",
    });
    assert_eq!(error, expected);

    let down = format!("append t in.parquet --retries 0 --url http://127.0.0.1:{}", free_port());
    for (command, status, kind, retryable) in [
        (down.as_str(), 1, "connection", true),
        ("count absent", 1, "table_not_found", false),
        ("run absent.toml", 1, "config", false),
        ("replace t in.parquet", 2, "usage", false),
    ] {
        let error = error_of(&db.run(&format!("{command} --json")), status);
        assert_eq!((&error["kind"], &error["retryable"]), (&json!(kind), &json!(retryable)));
    }
    assert_eq!(db.run("count absent").stdout, b"");
}

#[test]
fn a_partial_write_is_retryable_only_if_a_rerun_doubles_nothing() {
    for (mode, statement, retryable) in
        [("replace --all", "REPLACE PARTITION", true), ("append", "ATTACH PARTITION", false)]
    {
        let db = table("n UInt8");
        db.file("in.csv", "n\n1\n");
        let is_down = std::sync::atomic::AtomicBool::new(false);
        let proxy = Proxy::start(&db.server, move |_, sent| {
            match is_down.fetch_or(sent.contains(statement), std::sync::atomic::Ordering::Relaxed) {
                true => Fault::CutBefore,
                false if sent.contains(statement) => Fault::CutAfter,
                false => Fault::Pass,
            }
        });
        let error = error_of(
            &db.run(&format!("{mode} t in.csv --json --retries 1 --url {}", proxy.url)),
            3,
        );
        assert_eq!(
            (&error["kind"], &error["retryable"]),
            (&json!("partial_write"), &json!(retryable)),
            "{error}"
        );
    }
}

#[test]
fn a_trusted_load_id_lands_once_whatever_its_input() {
    let db = Db::new();
    db.file("a.csv", "n\n1\n2\n");
    db.file("b.csv", "n\n2\n1\n");
    db.load("append t a.csv --load-id compared");
    db.load("append t a.csv --load-id trusted --trust-load-id");
    for id in ["compared", "trusted"] {
        let report = db.load(&format!("append t b.csv --load-id {id} --trust-load-id"));
        assert!(listed(&report["warnings"]).contains("its rows stay"), "{report}");
    }
    assert_eq!(db.sql("SELECT count() FROM t"), "4");
    db.refuses("append t a.csv --trust-load-id", &["needs --load-id"]);
}

#[test]
fn a_report_lists_the_inputs_and_their_bytes() {
    let db = Db::new();
    db.file("a.csv", "n\n1\n");
    let report = db.pipe("append t a.csv - --json", b"n\n2\n").json();
    assert_eq!(
        report["inputs"],
        json!([{"name": "a.csv", "bytes": 4}, {"name": "standard input", "bytes": null}])
    );
}

#[test]
fn the_last_days_end_with_today() {
    let db = Db::new();
    // Midnight must not come during the test.
    let zone = if db.sql("SELECT toHour(now('UTC')) < 12") == "1" { "UTC" } else { "Etc/GMT+12" };
    let days = |first: i32| {
        format!(
            "SELECT toDate32(now('{zone}')) + number - {first} AS d, {first} AS n FROM numbers(6)"
        )
    };
    db.input(&days(4));
    db.load("append t in.parquet --partition-by month(d)");
    db.input(&days(3));
    let report = db.load(&format!("replace t in.parquet --last 3d --timezone {zone}"));
    assert_eq!((&report["rows_written"], &report["rows_outside"]), (&json!(3), &json!(3)));
    assert_eq!(db.sql("SELECT groupArray(n) FROM (SELECT n FROM t ORDER BY d)"), "[4,4,3,3,3,4]");
    assert_eq!(db.run(&format!("count t --last 2d --timezone {zone}")).ok(), "2\n");
    db.refuses("delete t --last 1d --on n", &["--last cannot apply to `n`"]);
    db.run("delete t --last 3").fails(2, &["such as 3d"]);
}

#[test]
fn a_job_expands_variables_and_runs_in_part() {
    let mut db = Db::new();
    db.file("eu/in.csv", "n\n1\n");
    let job = r#"
        [defaults]
        input = "${SITE}/in.csv"
        threads = "${THREADS}"
        [[table]]
        name = "t_${SITE}"
        set = { site = "${SITE}", literal = "$${SITE}" }
        [[table]]
        name = "other"
    "#;
    db.file("job.toml", job);
    db.refuses("run job.toml", &["job.toml, line", "the variable SITE is not set"]);
    db.env.extend([("SITE".into(), "eu".into()), ("THREADS".into(), "2".into())]);
    db.refuses("run job.toml --only t", &["--only names t", "t_eu, other"]);
    db.load("run job.toml --only t_eu");
    db.file("slip.toml", format!("[connection]\npassword = {{ env = '${{SITE}}' }}\n{job}"));
    db.refuses("run slip.toml", &["{ env = \"SITE\" }"]);
    assert_eq!(
        (db.tables(), db.sql("SELECT n, site, literal FROM t_eu")),
        ("t_eu".into(), "1 eu ${SITE}".into())
    );
}

#[test]
fn a_backfill_warns_before_it_appends_again() {
    let db = Db::new();
    db.file("in.csv", "d\n2026-03-01\n");
    let tables = "[[table]]\nname = 'plain'\n[[table]]\nname = 'once'\nnew_files_only = true\n";
    db.file("job.toml", format!("[defaults]\ninput = 'in.csv'\n{tables}"));
    assert!(!db.run("run job.toml").stderr.contains("warning"));
    let run = db.run("run job.toml --value 2026-03 --json");
    assert!(
        run.stderr.starts_with("warning: the backfill appends all of the input of plain again")
    );
    assert_eq!(run.stderr.matches("warning").count(), 1);
    assert!(listed(&run.json()[0]["warnings"]).contains("backfill"));
}

#[test]
fn the_schema_of_job_files_in_the_manual_is_current() {
    let shipped = include_str!("../../../../docs/job.schema.json");
    assert!(
        Db::new().run("job-schema").ok() == shipped,
        "run: chload job-schema > docs/job.schema.json"
    );
}

#[test]
fn the_suggested_grants_suffice_and_let_no_other_table_be_dropped() {
    if Engine::chosen() != Engine::V25_8 {
        // The others cannot check grants, or take none by SQL.
        return;
    }
    let db = Db::on(Server::shared());
    let user = &db.name;
    db.sql("CREATE TABLE t (d Date32, id Int64) ENGINE = MergeTree PARTITION BY toYYYYMM(d) ORDER BY id;\n\
            CREATE MATERIALIZED VIEW v ENGINE = MergeTree ORDER BY id AS SELECT id FROM t");
    db.sql(&format!(
        "CREATE USER {user} IDENTIFIED BY 'secret';\nGRANT SELECT ON {user}.t TO {user}"
    ));
    db.file("in.csv", "d,id\n2026-03-01,1\n2026-03-02,2\n");
    for command in [
        "append t in.csv --load-id a",
        "replace t in.csv --value 2026-03-01 --keep-old 1h",
        "undo t",
        "upsert t in.csv --key id",
        "delete t --value 2026-03-02",
    ] {
        let command = format!("{command} --user {user} --json");
        let run = db.run(&command);
        if run.status != Some(0) {
            let hint = error_of(&run, 1)["hint"].take();
            db.sql(
                hint.as_str()
                    .unwrap()
                    .split_once("run: ")
                    .unwrap_or_else(|| panic!("{}", run.stderr))
                    .1,
            );
            db.run(&command).ok();
        }
    }
    assert_eq!((db.rows(), db.sql("SELECT count() FROM v")), ("2026-03-01 1".into(), "2".into()));
    db.run(&format!(r#"sql "DROP TABLE t" --user {user}"#)).fails(1, &["DROP TABLE"]);
}
