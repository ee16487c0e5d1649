//! Job files: run once, and watched.

use std::process::Child;

use arrow_array::Int64Array;

use crate::rig::{Db, Fault, Proxy, Run, Store, eventually, listed, signal};

fn save(db: &Db, name: &str, n: i64) {
    db.save(name, &batch!("n" => Int64Array::from(vec![n])));
}

fn numbers(db: &Db, table: &str) -> String {
    let rows = db.server.query(&db.name, &format!("SELECT n FROM {table} ORDER BY n"));
    rows.unwrap_or_default().trim().replace('\n', " ")
}

/// A watcher that does not outlive a failing test.
struct Watcher(Option<Child>);

impl Watcher {
    fn start(db: &Db) -> Self {
        Self::start_job(db, "job.toml")
    }

    fn start_job(db: &Db, job: &str) -> Self {
        Self(Some(db.spawn(&format!("watch {job} --interval 50ms --settle 300ms --json"))))
    }

    fn stop(mut self) -> Run {
        let child = self.0.take().unwrap();
        signal(&child, "TERM");
        Run::of(child)
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

#[test]
fn a_job_loads_its_tables_in_order_with_paths_relative_to_its_file() {
    let mut db = Db::new();
    db.env.push(("JOB_PASSWORD".into(), db.server.password.clone()));
    db.env.push(("JOB_URL".into(), db.server.url.clone()));
    db.file(
        "jobs/job.toml",
        r#"
        [connection]
        url = { env = "JOB_URL" }
        password = { env = "JOB_PASSWORD" }
        [defaults]
        type = { n = "Int32" }
        [[table]]
        name = "t"
        input = "in/*.parquet"
        new_files_only = true
        [[table]]
        name = "absent"
        input = "absent.parquet"
        optional = true
        [[table]]
        name = "days"
        input = "days.parquet"
        mode = "replace"
        partition_by = "day(d)"
        from = 2024-01-01
        to = 2024-01-02
    "#,
    );
    save(&db, "jobs/in/a.parquet", 1);
    db.input_as(
        "jobs/days.parquet",
        "SELECT toDate32('2024-01-01') + number AS d, number AS n FROM numbers(5)",
    );
    assert_eq!(
        (&db.load("run jobs/job.toml --dry-run")[2]["rows_written"], db.tables()),
        (&2.into(), String::new())
    );
    let summary = |arguments: &str| {
        let reports = db.load(&format!("run {arguments}"));
        reports
            .as_array()
            .unwrap()
            .iter()
            .map(|report| format!("{} {}", report["rows_written"], report["skipped"]))
            .collect::<Vec<_>>()
    };
    assert_eq!(summary("jobs/job.toml"), ["1 false", "0 true", "2 false"]);
    assert_eq!((db.tables(), db.columns()), ("days | t".into(), "n Int32".into()));

    std::fs::rename(db.path("jobs"), db.path("moved")).unwrap();
    assert_eq!(
        summary("moved/job.toml --from 2024-01-05 --to 2024-01-09"),
        ["0 true", "0 true", "1 false"]
    );
    save(&db, "moved/in/a.parquet", 7);
    save(&db, "moved/in/b.parquet", 2);
    assert!(listed(&db.load("run moved/job.toml")[0]["warnings"]).contains("a.parquet"));
    assert_eq!((numbers(&db, "t"), numbers(&db, "days")), ("1 2".into(), "0 1 4".into()));
}

/// Names of folders that would match the folder `etlp` if they were patterns.
const WILD_FOLDERS: [&str; 3] = ["etl[prod]", "etl*", "etl?"];

#[test]
fn the_name_of_a_jobs_own_folder_is_no_pattern() {
    for folder in WILD_FOLDERS.into_iter().chain(["etl[", "etl**"]) {
        let db = Db::new();
        db.file(
            &format!("{folder}/job.toml"),
            "[[table]]\nname = 'new'\ninput = 'in/*.parquet'\nnew_files_only = true\n\
            [[table]]\nname = 'whole'\ninput = 'i[mn]/?.parquet'\nmode = 'replace'\nall = true\n\
            [[table]]\nname = 'absent'\ninput = 'absent.parquet'\noptional = true",
        );
        save(&db, &format!("{folder}/in/a.parquet"), 1);
        save(&db, "etlp/in/b.parquet", 8);
        save(&db, "etlp/absent.parquet", 9);
        db.load(&format!("run {folder}/job.toml"));
        assert_eq!(db.tables(), "new | whole", "{folder}");
        assert_eq!(numbers(&db, "new"), "1", "{folder}");
        assert_eq!(numbers(&db, "whole"), "1", "{folder}");

        // The ledger knows the file by the same key as in any other folder.
        std::fs::rename(db.path(folder), db.path("moved")).unwrap();
        assert_eq!(db.load("run moved/job.toml")[0]["skipped"], true, "{folder}");
    }
}

#[test]
fn an_absent_input_or_trigger_is_not_looked_for_in_a_folder_of_a_like_name() {
    let db = Db::new();
    save(&db, "etlp/a.parquet", 9);
    db.file("etlp/flags/_SUCCESS", "");
    for folder in WILD_FOLDERS {
        let job = format!("{folder}/job.toml");
        db.file(&job, "[[table]]\nname = 't'\ninput = 'a.parquet'\ntrigger_by = 'flags/_SUCCESS'");
        db.refuses(&format!("run {job}"), &[&format!("{folder}/a.parquet: no such file")]);
        db.run(&format!("watch {job}")).fails(1, &[&format!("{folder}/flags\n")]);
    }
}

#[test]
fn a_watch_follows_only_the_inputs_and_triggers_of_its_own_folder() {
    let db = Db::new();
    db.file(
        "etl[prod]/job.toml",
        "[defaults]\ninput = 'in/*.parquet'\n\
        [[table]]\nname = 'new'\nnew_files_only = true\n\
        [[table]]\nname = 'gated'\ntrigger_by = '_SUCCESS'\n\
        [[table]]\nname = 'gated_new'\ntrigger_by = '*.done'\nnew_files_only = true",
    );
    save(&db, "etl[prod]/in/a.parquet", 1);
    save(&db, "etlp/in/b.parquet", 9);
    db.file("etlp/_SUCCESS", "");
    db.file("etlp/a.done", "");
    let watcher = Watcher::start_job(&db, "etl[prod]/job.toml");
    eventually(|| numbers(&db, "new") == "1");
    save(&db, "etl[prod]/in/c.parquet", 2);
    eventually(|| numbers(&db, "new") == "1 2");
    assert!(!db.tables().contains("gated"));
    db.file("etl[prod]/_SUCCESS", "");
    db.file("etl[prod]/a.done", "");
    eventually(|| numbers(&db, "gated") == "1 2" && numbers(&db, "gated_new") == "1 2");
    watcher.stop().ok();
}

#[test]
fn a_file_that_a_table_names_twice_loads_once() {
    for keys in ["", "new_files_only = true"] {
        let with_job = |db: Db| {
            save(&db, "in/a.parquet", 1);
            let inputs = "['in/a.parquet', './in/a.parquet', 'in/*.parquet']";
            db.file("job.toml", format!("[[table]]\nname = 't'\ninput = {inputs}\n{keys}"));
            db
        };
        let db = with_job(Db::new());
        db.load("run job.toml");
        assert_eq!(numbers(&db, "t"), "1", "{keys}");

        let db = with_job(Db::new());
        let watcher = Watcher::start(&db);
        eventually(|| !numbers(&db, "t").is_empty());
        watcher.stop().ok();
        assert_eq!(numbers(&db, "t"), "1", "{keys}");
    }
}

#[test]
fn a_link_that_has_landed_does_not_hide_the_new_file_that_it_points_to() {
    let db = Db::new();
    db.file("job.toml", "[[table]]\nname = 't'\ninput = 'in/*.parquet'\nnew_files_only = true");
    let link = db.path("in/latest.parquet");
    for n in [1, 2] {
        save(&db, &format!("in/orders-{n}.parquet"), n);
        let _ = std::fs::remove_file(&link);
        std::os::unix::fs::symlink(format!("orders-{n}.parquet"), &link).unwrap();
        db.load("run job.toml");
    }
    assert_eq!(db.sql("SELECT count() FROM t WHERE n = 2"), "1");
}

#[test]
fn bad_data_for_one_table_changes_none() {
    let db = Db::new();
    db.file("job.toml", "[[table]]\nname = 't'\ninput = 'a.parquet'\n[[table]]\nname = 'u'\ninput = 'a.parquet'\ntype.n = 'Int8'");
    save(&db, "a.parquet", 300);
    db.refuses("run job.toml", &["300 does not fit Int8"]);
}

#[test]
fn an_upsert_needs_its_key_only_once_it_has_an_input() {
    let db = Db::new();
    db.file(
        "job.toml",
        "[[table]]\nname = 't'\ninput = 'a.parquet'\nmode = 'upsert'\noptional = true",
    );
    assert_eq!(db.load("run job.toml")[0]["skipped"], true);
    save(&db, "a.parquet", 1);
    db.refuses("run job.toml", &["an upsert needs", "key"]);
}

#[test]
fn a_mistake_in_a_job_file_is_shown_with_its_line() {
    let db = Db::new();
    for (lines, words) in [
        ("partiton_by = 'n'", &["line 4", "`partiton_by`", "did you mean `partition_by`"][..]),
        ("mode = 'merge'", &["line 4", "`mode`", "upsert"]),
        ("threads = 'many'", &["line 4", "`threads`"]),
        ("mode = 'replace'", &["line 2", "no scope"]),
        ("all = true", &["mode = \"replace\""]),
        ("[conection]", &["line 4", "did you mean `connection`"]),
        ("[staging]\nregoin = 'x'", &["line 5", "did you mean `region`"]),
        ("[connection]\npassword = 'hunter2'", &["line 5", "env ="]),
        ("[connection]\npassword = 'hunter2", &["line 5"]),
        ("[connection]\nport = 8123", &["`port`", "`host`"]),
        ("", &["a.parquet", "optional = true"]),
    ] {
        db.file("job.toml", format!("[[table]]\nname = 't'\ninput = 'a.parquet'\n{lines}"));
        let run = db.run("run job.toml");
        run.fails(1, words);
        assert!(!run.stderr.contains("hunter2"));
    }
    db.file(
        "job.toml",
        "[[table]]\nname = 't'\ninput = 'a.parquet'\ntrigger_by = 'nowhere/_SUCCESS'",
    );
    db.run("watch job.toml").fails(1, &["cannot be reached"]);
}

#[test]
fn a_watch_follows_versions_and_a_bad_one_holds_up_no_other_table() {
    let db = Db::new();
    db.file("job.toml", "[[table]]\nname = 'bad'\ninput = 'bad.parquet'\n\
        [[table]]\nname = 't'\ninput = 'a.parquet'\n\
        [[table]]\nname = 'gated'\ninput = 'set'\nmode = 'replace'\nall = true\ntrigger_by = '_SUCCESS'");
    db.file("bad.parquet", "junk");
    save(&db, "set/a.parquet", 5);
    save(&db, "a.parquet", 1);
    let watcher = Watcher::start(&db);
    eventually(|| numbers(&db, "t") == "1");
    save(&db, "a.parquet", 2);
    eventually(|| numbers(&db, "t") == "1 2");
    assert!(!db.tables().contains("gated"));
    db.file("_SUCCESS", "");
    save(&db, "bad.parquet", 9);
    eventually(|| {
        numbers(&db, "gated") == "5"
            && numbers(&db, "bad") == "9"
            && !db.tables().contains("_chload")
    });
    let run = watcher.stop();
    assert_eq!(
        (run.ok().lines().count(), run.stderr.matches("not a whole, valid Parquet").count()),
        (4, 1),
        "{}",
        run.stderr
    );

    // A restart repeats nothing, and finds what changed meanwhile.
    save(&db, "set/b.parquet", 6);
    db.file("_SUCCESS", "again");
    let watcher = Watcher::start(&db);
    eventually(|| numbers(&db, "gated") == "5 6");
    watcher.stop().ok();
    assert_eq!((numbers(&db, "t"), numbers(&db, "bad")), ("1 2".into(), "9".into()));
}

#[test]
fn two_watchers_and_kills_land_each_file_and_version_once() {
    let db = Db::new();
    db.file("job.toml", "[[table]]\nname = 'files'\ninput = 'in'\nnew_files_only = true\n[[table]]\nname = 'versions'\ninput = 'v.parquet'");
    let steady = Watcher::start(&db);
    for round in 0..4 {
        let doomed = Watcher::start(&db);
        (0..50).for_each(|at| save(&db, &format!("in/{round}-{at}.parquet"), round * 50 + at));
        save(&db, "v.parquet", round);
        // Each round kills at another point of the loads.
        std::thread::sleep(std::time::Duration::from_millis(400 + 130 * round as u64));
        drop(doomed);
        eventually(|| {
            numbers(&db, "versions").ends_with(&round.to_string())
                && numbers(&db, "files").ends_with(&(round * 50 + 49).to_string())
        });
    }
    steady.stop().ok();
    db.load("clean --pin-database");
    assert_eq!(
        (db.sql("SELECT count(), uniqExact(n) FROM files"), numbers(&db, "versions")),
        ("200 200".into(), "0 1 2 3".into())
    );
    assert_eq!(db.tables(), "files | versions");
}

#[test]
fn many_small_files_go_in_together_and_a_bad_one_stays_out() {
    let db = Db::new();
    db.file("job.toml", "[[table]]\nname = 't'\ninput = 'in'\nnew_files_only = true");
    (0..1000).for_each(|at| save(&db, &format!("in/{at:04}.parquet"), at));
    db.file("in/0500.parquet", "PAR1");
    let watcher = Watcher::start(&db);
    eventually(|| numbers(&db, "t").ends_with("999") && !db.tables().contains("_chload"));
    let run = watcher.stop();
    assert_eq!((run.ok().lines().count(), db.sql("SELECT count() FROM t")), (2, "999".into()));
    assert_eq!(run.stderr.matches("0500.parquet").count(), 1, "{}", run.stderr);
}

#[test]
fn a_job_follows_a_bucket_and_stages_through_it() {
    let (db, folder) = Store::s3().serving(Db::new());
    db.sql("CREATE VIEW one AS SELECT 1 AS n");
    db.file("job.toml", format!("[staging]\nurl = '{folder}/tmp'\nsecret_access_key = {{ env = 'AWS_SECRET_ACCESS_KEY' }}\n\
        [[table]]\nname = 't'\ninput = '{folder}/in/'\nnew_files_only = true"));
    let watcher = Watcher::start(&db);
    for (name, rows) in [("a", "1"), ("b", "1 1")] {
        db.load(&format!("read one -o {folder}/in/{name}.parquet"));
        eventually(|| numbers(&db, "t") == rows);
    }
    watcher.stop().ok();
}

#[test]
fn a_replace_is_never_made_from_a_part_of_its_input() {
    let db = Db::new();
    db.file("job.toml", "[defaults]\nmode = 'replace'\n\
        [[table]]\nname = 'u'\ninput = ['in/a.parquet', 'absent.parquet']\noptional = true\nall = true\n\
        [[table]]\nname = 't'\ninput = '*/*.parquet'\nnew_files_only = true\npresent = true\npartition_by = 'n'");
    save(&db, "in/a.parquet", 1);
    save(&db, "_temporary/b.parquet", 2);
    assert_eq!(db.load("run job.toml")[0]["skipped"], true);
    save(&db, "in/c.parquet", 3);
    db.load("run job.toml --from 0 --to 9");
    assert_eq!((db.rows(), db.tables()), ("1 | 3".into(), "t".into()));
}

#[test]
fn single_files_wait_for_their_trigger_also_after_a_restart() {
    let db = Db::new();
    db.file(
        "job.toml",
        "[[table]]\nname = 't'\ninput = 'in'\nnew_files_only = true\ntrigger_by = '_SUCCESS'\n\
        [[table]]\nname = 'witness'\ninput = 'in'\nnew_files_only = true",
    );
    save(&db, "in/a.parquet", 1);
    db.file("_SUCCESS", "");
    db.load("run job.toml");
    db.save("in/b.parquet", &batch!("other" => Int64Array::from(vec![2])));
    save(&db, "in/c.parquet", 3);
    let watcher = Watcher::start(&db);
    eventually(|| numbers(&db, "witness") == "1 3");
    assert_eq!(numbers(&db, "t"), "1");
    db.file("_SUCCESS", "again");
    eventually(|| numbers(&db, "t") == "1 3");
    watcher.stop().ok();
}

#[test]
fn a_table_overrides_a_default_in_either_spelling() {
    let db = Db::new();
    db.file("job.toml", "[defaults]\ntype.n = 'Int8'\n[[table]]\nname = 't'\ninput = 'a.parquet'\ntypes.n = 'Int16'");
    save(&db, "a.parquet", 300);
    db.load("run job.toml");
    assert_eq!(db.columns(), "n Int16");
}

#[test]
fn a_job_that_fails_after_a_plain_append_warns_against_running_it_again() {
    let db = Db::new();
    db.sql("CREATE TABLE u (n Int64) ENGINE = MergeTree ORDER BY n");
    db.file("job.toml", "[defaults]\ninput = 'a.parquet'\n[[table]]\nname = 't'\n[[table]]\nname = 'u'\nmode = 'replace'\nall = true");
    save(&db, "a.parquet", 1);
    let proxy = Proxy::start(&db.server, |_, statement| match statement.contains("`u` REPLACE") {
        true => Fault::Answer(400),
        false => Fault::Pass,
    });
    let words = ["published before", "load only the rest", ".t a second time"];
    db.run(&format!("run job.toml --url {}", proxy.url)).fails(3, &words);
}

#[test]
fn a_backlog_of_files_that_share_a_key_is_upserted_in_order() {
    let db = Db::new();
    db.file(
        "job.toml",
        "[[table]]\nname = 't'\ninput = 'in'\nnew_files_only = true\nmode = 'upsert'\nkey = 'n'",
    );
    for (name, rows) in [("a", "1,a\n2,a"), ("b", "3,b\n3,b"), ("c", "2,c")] {
        db.file(&format!("in/{name}.csv"), format!("n,s\n{rows}"));
    }
    let watcher = Watcher::start(&db);
    eventually(|| db.server.query(&db.name, "SELECT s FROM t WHERE n = 2") == Ok("c\n".into()));
    watcher.stop().ok();
    assert_eq!(db.rows(), "1 a | 2 c");
}

#[test]
fn a_file_with_several_names_loads_once() {
    for tracking in ["", "new_files_only = true"] {
        let db = Db::new();
        db.file("in/a.csv", "id\n1\n");
        std::os::unix::fs::symlink("a.csv", db.path("in/latest.csv")).unwrap();
        let input = r#"["in/*.csv", "in/../in/a.csv"]"#;
        db.file("job.toml", format!("[[table]]\nname = \"t\"\ninput = {input}\n{tracking}\n"));
        db.run("run job.toml").ok();
        if !tracking.is_empty() {
            db.run("run job.toml").ok();
        }
        assert_eq!(db.rows(), "1", "{tracking}");
    }
}
