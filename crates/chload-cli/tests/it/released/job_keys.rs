//! The keys of a job file, in every section and spelling.

use std::cell::RefCell;

use chload::{Job, Memory, Nested, Nullability, Outside, SchemaEvolution, WriteOptions};

use crate::rig::Db;

const TABLE: &str = "[[table]]\nname = 't'\ninput = 'in.csv'\n";

const CONNECTION: &[&str] = &[
    "url = 'http://127.0.0.1:1'",
    "url = { env = 'A' }",
    "url = { file = 'a' }",
    "host = '127.0.0.1'\nport = 1\nsecure = false",
    "user = 'u'",
    "username = 'u'",
    "password = { env = 'A' }",
    "password = { file = 'a' }",
    "database = 'd'",
    "pin_database = true",
    "ca_file = 'a.pem'",
    "local = 'db'",
    "local = 'db'\nurl = 'http://127.0.0.1:1'\nuser = 'u'\nca_file = 'a.pem'",
    "setting = { a = 1, b = 'x', c = true, d = 0.5 }",
    "settings = { a = 1 }",
    "shard_url = { 1 = 'http://127.0.0.1:1' }",
    "compression = 'lz4'",
    "timeout = 90",
    "timeout = '5m'",
    "retries = 0",
];

const STAGING: &[&str] = &[
    "url = 's3://b/p'",
    "endpoint = 'http://127.0.0.1:1'",
    "server_endpoint = 'http://127.0.0.1:1'",
    "region = 'r'",
    "access_key_id = 'id'",
    "access_key_id = { env = 'A' }",
    "secret_access_key = { env = 'A' }",
    "session_token = { file = 'a' }",
    "account = 'a'",
    "account_key = { env = 'A' }",
    "sas = { env = 'A' }",
    "service_account_key = { file = 'a' }",
    "server_credentials = true",
    "named_collection = 'c'",
];

/// Each may stand in a `[[table]]` or under `[defaults]`.
const TABLE_KEYS: &[&str] = &[
    "optional = true",
    "new_files_only = true",
    "trigger_by = '_SUCCESS'",
    "trigger_by = ['a', 'b']",
    "mode = 'append'\nload_id = 'x'",
    "mode = 'upsert'\nkey = 'a'\nduplicates = 'last'\natomic = true",
    "mode = 'upsert'\nkey = ['a', 'b']\nnew_files_only = true",
    "mode = 'upsert'",
    "mode = 'replace'",
    "mode = 'replace'\non = 'a'",
    "mode = 'replace'\nall = true\natomic = true\noutside = 'error'\nallow_empty = true",
    "mode = 'replace'\nall = true\non = 'a'",
    "mode = 'replace'\nall = false\npresent = true\non = 'a'\nnew_files_only = true",
    "mode = 'replace'\nfrom = 2026-03-01\nto = '2026-03'",
    "mode = 'replace'\nfrom = 1\nuntil = 2",
    "mode = 'replace'\nvalue = 1",
    "mode = 'replace'\nvalue = []\nall = true",
    "mode = 'replace'\nvalues = ['a', 2, true]",
    // These have no effect on an append.
    "atomic = true\noutside = 'error'\nallow_empty = true\nduplicates = 'last'\non = 'a'",
    "key = []",
    "format = 'csv'",
    "delimiter = 'tab'",
    "encoding = 'utf-8'",
    "null = 'NA'",
    "null = ['NA', -1]",
    "date_format = '%d/%m/%Y'",
    "decimal_comma = false",
    "skip_rows = 1",
    "no_header = true",
    "max_errors = 1\nrejects = 'bad.jsonl'",
    "partition_by = 'day(at)'",
    "order_by = 'a'",
    "order_by = ['a', 'b']",
    "engine = 'Log'",
    "ttl = 'at'",
    "codec = { a = 'ZSTD' }",
    "codecs = { a = 'ZSTD' }",
    "table_setting = { a = 1 }",
    "table_settings = { a = 'x' }",
    "cluster = 'c'\nshard_by = 'a'",
    "shard_by = 'a'",
    "type = { a = 'String' }",
    "types = { password = 'String' }",
    "default = { a = 1 }",
    "defaults = { a = 'now()' }",
    "no_default = 'a'",
    "no_default = ['a', 'b']",
    "rename = { a = 'b' }",
    "renames = { a = 'b' }",
    "nullable = 'data'",
    "nested = 'native'",
    "cast = true",
    "timezone = 'UTC'",
    "schema_evolution = 'iceberg'",
    "staging = 's3://b/p'",
    "staging = { url = 's3://b/p', sas = { env = 'A' } }",
    "staging_endpoint = 'http://127.0.0.1:1'",
    "memory = '256MiB'",
    "memory = 1000000",
    "threads = 1",
];

fn load(text: &str) -> chload::Result<Job> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("job.toml");
    std::fs::write(&path, text).unwrap();
    Job::load(path)
}

#[track_caller]
fn loads(text: &str) -> Job {
    load(text).unwrap_or_else(|error| panic!("{text}\n{error}"))
}

/// `lines` as they are, and with dashes in place of the underscores of their keys.
fn spellings(lines: &str) -> [String; 2] {
    let dashed = |line: &str| {
        let (key, value) = line.split_once('=').unwrap();
        format!("{}={value}\n", key.replace('_', "-"))
    };
    [format!("{lines}\n"), lines.lines().map(dashed).collect()]
}

#[test]
fn every_key_loads_in_each_spelling() {
    for (section, keys) in
        [("connection", CONNECTION), ("staging", STAGING), ("defaults", TABLE_KEYS)]
    {
        for lines in keys.iter().flat_map(|lines| spellings(lines)) {
            loads(&format!("[{section}]\n{lines}{TABLE}"));
        }
    }
    for lines in TABLE_KEYS.iter().flat_map(|lines| spellings(lines)) {
        loads(&format!("{TABLE}{lines}"));
    }
    loads("[[table]]\nname = 'a.b'\ninputs = ['a', 'b']");
    loads("[defaults]\nname = 't'\ninput = 'a'\n[[table]]");
    loads(&format!("[defaults]\ntype.a = 'Int8'\ntypes.b = 'Int8'\n{TABLE}type.c = 'Int8'"));
}

#[test]
fn defaults_may_hold_keys_of_any_mode() {
    let tables = format!("{TABLE}{TABLE}mode = 'upsert'\n{TABLE}mode = 'replace'\n");
    let job = loads(&format!("[defaults]\nkey = 'a'\nload_id = 'x'\nall = true\n{tables}"));
    assert_eq!(job.subscribers().unwrap().len(), 3);
    // A table's own scope takes the place of the whole default one.
    loads(&format!("[defaults]\nfrom = 1\nto = 2\n{TABLE}mode = 'replace'\npresent = true"));
}

#[test]
fn scopes_select_the_rows_that_they_did() {
    // The table holds the first row of each pair, and the input the second.
    const UNCHANGED: &str = "1 10 old | 2 20 old";
    const FIRST: &str = "1 10 new | 2 20 old";
    const SECOND: &str = "1 10 old | 2 20 new";
    const BOTH: &str = "1 10 new | 2 20 new";
    for (defaults, keys, flags, status, rows) in [
        ("all = true", "", "", 0, BOTH),
        ("all = true", "value = 1", "", 0, FIRST),
        ("all = true", "all = false", "", 1, UNCHANGED),
        ("all = true", "value = []", "", 1, UNCHANGED),
        ("all = true", "value = []", "--value 2", 0, SECOND),
        ("", "value = []", "", 1, UNCHANGED),
        ("", "on = 'b'", "", 1, UNCHANGED),
        ("value = 10", "on = 'b'", "", 0, FIRST),
        ("on = 'b'", "from = 10\nuntil = 20", "", 0, FIRST),
        ("on = 'b'", "value = 10", "--value 20", 0, SECOND),
        ("on = 'b'", "value = 10", "--on a --value 2", 0, SECOND),
        ("on = 'b'", "all = true", "--value 20", 0, BOTH),
    ] {
        let db = Db::new();
        db.sql(
            "CREATE TABLE t (a Int64, b Int64, s String) ENGINE = MergeTree PARTITION BY a ORDER BY a;
            INSERT INTO t VALUES (1, 10, 'old'), (2, 20, 'old')",
        );
        db.file("in.csv", "a,b,s\n1,10,new\n2,20,new\n");
        db.file("job.toml", format!("[defaults]\n{defaults}\n{TABLE}mode = 'replace'\n{keys}"));
        let run = db.run(format!("run job.toml {flags}").trim());
        let case = format!("{defaults} / {keys} / {flags}: {}", run.stderr);
        assert_eq!(run.status, Some(status), "{case}");
        assert_eq!(db.rows(), rows, "{case}");
    }
}

#[test]
fn a_job_may_pin_its_database() {
    let db = Db::new();
    let other = Db::new();
    db.file("in.csv", "a\n1\n");
    let table = format!("[[table]]\nname = '{}.t'\ninput = 'in.csv'", other.name);
    db.file("job.toml", format!("[connection]\npin_database = true\n{table}"));
    db.run("run job.toml").fails(1, &[&other.name]);
    assert_eq!(other.tables(), "");
}

#[test]
fn these_job_files_are_refused() {
    for lines in [
        "no_such_key = 1",
        "mode = 'merge'",
        "all = true",
        "all = false",
        "key = 'a'",
        "mode = 'upsert'\nkey = 'a'\nvalue = 1",
        "mode = 'upsert'\nkey = 'a'\nload_id = 'x'",
        "mode = 'replace'\nall = true\nkey = 'a'",
        "mode = 'replace'\nall = true\npresent = true",
        "mode = 'replace'\nfrom = 1",
        "mode = 'replace'\nfrom = 1\nto = 2\nuntil = 3",
        "mode = 'replace'\nall = true\nnew_files_only = true",
        "load_id = 'x'\nnew_files_only = true",
        "type = { a = 'String' }\ntypes = { b = 'String' }",
        "staging = { url = 's3://b', sas = 'literal' }",
        "[connection]\npassword = 'literal'",
        "[connection]\nurl = 'a'\nhost = 'b'",
        "[connection]\nport = 1",
        "[staging]\nsecret_access_key = 'literal'",
        "[other]",
    ] {
        let error = load(&format!("{TABLE}{lines}")).map(drop).expect_err(lines);
        assert_eq!(error.kind(), chload::ErrorKind::Config, "{lines}");
    }
    assert!(loads(&format!("{TABLE}mode = 'replace'")).subscribers().is_err());
}

#[test]
fn write_keys_fill_the_fields_of_their_names() {
    let job = loads(&format!(
        "[staging]\nurl = 's3://b/p'\nregion = 'r'\n\
         [defaults]\ntypes = {{ x = 'Int8' }}\nthreads = 3\nengine = 'Log'\n{TABLE}\
         mode = 'replace'\nall = true\npartition_by = 'day(at)'\norder_by = ['a', 'b']\n\
         engine = 'Memory'\nttl = 'at'\ncodec = {{ a = 'ZSTD' }}\ntable_setting = {{ s = 1 }}\n\
         cluster = 'c'\nshard_by = 'k'\ntype = {{ a = 'String' }}\ndefault = {{ a = 1 }}\n\
         no_default = 'b'\nrename = {{ a = 'b' }}\nnullable = 'data'\nnested = 'native'\n\
         cast = true\ntimezone = 'UTC'\nschema_evolution = 'add'\natomic = true\n\
         outside = 'error'\nallow_empty = true\nstaging_endpoint = 'e'\nmemory = '2MiB'"
    ));
    let seen = RefCell::new(WriteOptions::default());
    drop(job.options(|options| *seen.borrow_mut() = options.clone()));
    let options = seen.into_inner();
    let one = |key: &str, value: &str| [(key.to_owned(), value.to_owned())].into();
    assert_eq!(options.partition_by, Some("day(at)".parse().unwrap()));
    assert_eq!(options.order_by, ["a", "b"]);
    assert_eq!(options.engine.as_deref(), Some("Memory"));
    assert_eq!(options.ttl.as_deref(), Some("at"));
    assert_eq!(options.codecs, one("a", "ZSTD"));
    assert_eq!(options.table_settings, one("s", "1"));
    assert_eq!(options.cluster.as_deref(), Some("c"));
    assert_eq!(options.shard_by.as_deref(), Some("k"));
    assert_eq!(options.types, one("a", "String"));
    assert_eq!(options.defaults, one("a", "1"));
    assert_eq!(options.no_default, ["b"]);
    assert_eq!(options.renames, one("a", "b"));
    assert_eq!(options.nullable, Some(Nullability::Data));
    assert_eq!(options.nested, Nested::Native);
    assert_eq!(options.timezone.as_deref(), Some("UTC"));
    assert_eq!(options.schema_evolution, SchemaEvolution::Add);
    assert_eq!(options.outside, Outside::Error);
    assert!(options.cast && options.atomic && options.allow_empty);
    assert_eq!(options.staging.unwrap().region.as_deref(), Some("r"));
    assert_eq!(options.staging_endpoint.as_deref(), Some("e"));
    assert_eq!(options.memory, Memory(2 << 20));
    assert_eq!(options.threads, Some(3));
}

#[test]
fn flags_win_over_the_job_file_and_that_over_the_environment() {
    let db = Db::new();
    let other = Db::new();
    db.file("in.csv", "a\n1\n");
    db.file("job.toml", format!("[connection]\ndatabase = '{}'\n{TABLE}", other.name));
    assert_eq!(db.load("run job.toml")[0]["table"], format!("{}.t", other.name));
    let reports = db.load(&format!("run job.toml --database {}", db.name));
    assert_eq!(reports[0]["table"], format!("{}.t", db.name));

    db.file("job.toml", format!("[connection]\nhost = '127.0.0.1'\nport = 1\n{TABLE}"));
    db.load(&format!("run job.toml --url {}", db.server.url));
    db.file("job.toml", format!("[connection]\nlocal = 'never'\n{TABLE}"));
    db.load(&format!("run job.toml --url {}", db.server.url));
    assert!(!db.path("never").exists());
    assert_eq!(db.rows(), "1 | 1 | 1");
}
