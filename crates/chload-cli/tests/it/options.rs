//! Options that a job file or a command line has in the wrong place.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::rig::{Db, Run, signal};

const TABLE: &str = "[[table]]\nname = 't'\ninput = 'in.csv'\n";

fn warnings(outputs: &Value) -> Vec<Value> {
    outputs.as_array().unwrap().iter().map(|output| output["warnings"].clone()).collect()
}

#[test]
fn a_job_key_of_another_mode_is_a_warning_of_its_table() {
    let db = Db::new();
    db.file("in.csv", "n\n1\n");
    let others = "atomic = true\noutside = 'error'\nallow-empty = true\nduplicates = 'last'\n";
    let replace = "[[table]]\nname = 'u'\ninput = 'in.csv'\nmode = 'replace'\nall = true\n";
    db.file("job.toml", format!("{TABLE}{others}{replace}atomic = true"));
    let expected = json!([
        "job.toml, line 6: `allow_empty` has no effect without mode = \"replace\"",
        "job.toml, line 4: `atomic` has no effect without mode = \"replace\" or \"upsert\"",
        "job.toml, line 7: `duplicates` has no effect without mode = \"upsert\"",
        "job.toml, line 5: `outside` has no effect without mode = \"replace\"",
    ]);

    let mut watch = db.spawn("watch job.toml --interval 50ms --settle 0 --json");
    let lines = BufReader::new(watch.stdout.as_mut().unwrap()).lines().take(2);
    let mut reports: Vec<Value> =
        lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
    signal(&watch, "TERM");
    assert!(Run::of(watch).stderr.contains("warning: job.toml, line 4: `atomic`"));
    reports.sort_by_key(|report| report["table"].to_string());

    for outputs in [reports.into(), db.load("run job.toml --dry-run"), db.load("run job.toml")] {
        assert_eq!(warnings(&outputs), [expected.clone(), json!([])]);
    }
    assert_eq!(db.rows(), "1 | 1");
}

#[test]
fn a_default_warns_only_if_no_table_takes_it() {
    let db = Db::new();
    db.file("in.csv", "n\n1\n");
    let defaults = "[defaults]\nkey = 'n'\natomic = true\n";
    let upsert = "[[table]]\nname = 'u'\ninput = 'in.csv'\nmode = 'upsert'\n";
    db.file("job.toml", format!("{defaults}{TABLE}{upsert}"));
    assert_eq!(warnings(&db.load("run job.toml")), [json!([]), json!([])]);

    db.file("job.toml", format!("{defaults}outside = 'error'\n{TABLE}{upsert}"));
    let warning = json!(["job.toml, line 4: `outside` has no effect without mode = \"replace\""]);
    assert_eq!(warnings(&db.load("run job.toml")), [warning.clone(), warning]);
}

#[test]
fn a_bad_value_is_named_by_its_key_and_line_but_no_secret_is_shown() {
    let db = Db::new();
    for (text, words) in [
        ("[defaults]\nthreads = 'many'\n", ["line 2", "`threads`"]),
        ("[connection]\nshard_url = 'http://u:hunter2@127.0.0.1'\n", ["line 2", "`shard_url`"]),
        ("[connection]\npassword = { text = 'hunter2' }\n", ["line 2", "`password`"]),
        ("[connection]\nsetting = { a = ['hunter2'] }\n", ["line 2", "`setting`"]),
        ("connection = 'http://u:hunter2@127.0.0.1'\n", ["line 1", "expected a map"]),
        ("[defaults]\nstaging = { sas = 'hunter2' }\n", ["line 2", "`sas`"]),
        ("[defaults]\nstaging = { server_credentials = 'hunter2' }\n", ["line 2", "`server_cre"]),
    ] {
        db.file("job.toml", format!("{text}{TABLE}threads = 1"));
        let run = db.run("run job.toml");
        run.fails(1, &words);
        assert!(!run.stderr.contains("hunter2"), "{}", run.stderr);
    }
}

#[test]
fn a_usage_error_shows_no_secret() {
    let db = Db::new();
    for flag in [
        "--shard-url http://u:hunter2@127.0.0.1",
        "--shard-url http://u:hunter2=@127.0.0.1",
        "--setting hunter2",
    ] {
        let run = db.run(&format!("count t {flag}"));
        run.fails(2, &["invalid value for '--s"]);
        assert!(!run.stderr.contains("hunter2"), "{}", run.stderr);
    }
}

#[test]
fn two_spellings_of_one_key_are_named() {
    let db = Db::new();
    db.file("job.toml", format!("{TABLE}type.a = 'Int8'\ntypes.b = 'Int8'"));
    db.run("run job.toml").fails(1, &["job.toml", "`type` and `types` are one option"]);
}

#[test]
fn an_end_beside_present_is_a_warning() {
    let db = Db::new();
    db.file("in.csv", "n\n1\n2\n");
    let run = db.run("replace t in.csv --partition-by n --present --to 1");
    run.fails(0, &["warning: --to and --until have no effect with --present"]);
    assert_eq!(db.rows(), "1 | 2");
}

#[test]
fn a_usage_error_names_flags() {
    let db = Db::new();
    db.run("replace t in.csv")
        .fails(2, &["no scope", "--from", "--present", "Usage: chload replace"]);
    db.run("read t --all --value 1").fails(2, &["--all and --value are two scopes"]);
    db.run("upsert t in.csv").fails(2, &["needs --key"]);
    db.run("append t in.csv --threads many").fails(2, &["'many'", "--threads"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_path_in_a_flag_need_not_be_utf_8() {
    use std::os::unix::ffi::OsStrExt;

    let db = Db::new();
    db.file("in.csv", "a,b\n1,2\n3,4\n5,6,7\n");
    let name = std::ffi::OsStr::from_bytes(b"bad\xff.jsonl");
    let mut command = db.command("append t in.csv --max-errors 1 --rejects");
    Run::of(command.arg(name).spawn().unwrap()).ok();
    assert!(db.path("").join(name).exists());
}
