//! Staging through S3, Azure and GCS, and reading from and into them.

mod providers;

use std::sync::mpsc;

use crate::rig::{Db, Fault, Proxy, Run, Server, Store, eventually, free_port};

fn stores() -> [Store; 3] {
    [Store::s3(), Store::azure(), Store::gcs()]
}

/// Runs every mode by one route, and gives all that it can be told apart by.
fn suite(db: &Db, route: &str) -> Vec<String> {
    db.input("SELECT number AS id, toDate32('2024-01-01') + number % 101 AS d, if(number % 3 = 0, NULL, toString(number)) AS s FROM numbers(90000)");
    db.input_as("new.parquet", "SELECT toUInt64(number % 7) AS id, toDate32('2024-02-02') AS d, 'new' AS s, range(number) AS l FROM numbers(9)");
    let commands = [
        "append t in.parquet --partition-by month(d)",
        "append t in.parquet --load-id a",
        "append t in.parquet --load-id a",
        "replace t in.parquet --from 2024-01-05 --to 2024-03",
        "replace t new.parquet --value 2024-02 --schema-evolution tolerate --atomic",
        "upsert t new.parquet --key id --duplicates last --schema-evolution add",
    ];
    let outcome = |command| {
        let mut report = db.load(&format!("{command} {route}"));
        (report["id"], report["seconds"], report["table"]) = Default::default();
        format!(
            "{report} {} {}",
            db.columns(),
            db.sql("SELECT count(), sum(cityHash64(toString(tuple(*)))) FROM t")
        )
    };
    commands.map(outcome).into()
}

#[test]
fn every_route_gives_the_same_table_and_leaves_no_object() {
    let direct = suite(&Db::new(), "");
    for store in stores() {
        let (db, folder) = store.serving(Db::new());
        assert_eq!(
            suite(&db, &format!(r#"--staging "{folder}/a b%é/env=prod""#)),
            direct,
            "{folder}"
        );
        assert_eq!((store.keys(&folder), db.tables()), (vec![], "t".into()));
    }
}

#[test]
fn a_staged_load_stores_every_type_as_a_direct_one_does() {
    let (db, folder) = Store::s3().serving(Db::new());
    for (input, ty, flags, expected) in crate::types::into_existing() {
        let Ok(stored) = expected else { continue };
        db.sql(&format!("CREATE OR REPLACE TABLE t (c {ty}) ENGINE = MergeTree ORDER BY tuple()"));
        db.save("in.arrow", &batch!("c" => input));
        let run = db.run(&format!("append t in.arrow {flags} --staging {folder}"));
        assert_eq!(
            (run.status, db.sql("SELECT c FROM t")),
            (Some(0), stored.into()),
            "{ty}: {}",
            run.stderr
        );
    }
    let first = if db.server.holds_all_years() { "0001-01-01" } else { "1900-01-01" };
    db.input(&format!("SELECT toDate32('{first}') AS d, toDateTime64('1955-05-05 00:00:00.5', 6, 'UTC') AS at, [nan, -0.] AS f, toFixedString('abcd', 4) AS x"));
    db.load(&format!("append u in.parquet --nested native --staging {folder}"));
    assert_eq!(
        db.sql("SELECT * FROM u"),
        format!("{first} 1955-05-05 00:00:00.500000 [nan,-0] abcd")
    );
}

#[test]
fn a_repeated_pull_lands_once_as_one_part_per_partition() {
    let (db, folder) = Store::s3().serving(Db::new());
    db.input("SELECT number AS n, toInt32(number % 2) AS p FROM numbers(400000)");
    let proxy = Proxy::once(&db.server, "FROM s3(", || Fault::CutAfter);
    db.load(&format!(
        "append t in.parquet --partition-by p --staging {folder} --url {}",
        proxy.url
    ));
    assert_eq!(db.sql("SELECT count(), uniqExact(n), uniqExact(_part) FROM t"), "400000 400000 2");
}

#[test]
fn no_secret_reaches_the_output_or_the_query_log() {
    let server = Server::start(
        "<query_log><database>system</database><table>query_log</table></query_log>",
        "",
    );
    for store in
        [Store::s3(), Store::s3_session(), Store::azure(), Store::azure_sas(), Store::gcs()]
    {
        let (db, folder) = store.serving(Db::on(&server));
        db.input("SELECT 1 AS n");
        let secret = store.secret().rsplit("sig=").next().unwrap();
        let run =
            db.run(&format!("append t in.parquet --staging {folder} -v --setting log_queries=1"));
        assert!(!(run.ok() + &run.stderr).contains(secret));
        let logged = || {
            db.sql(&format!("SYSTEM FLUSH LOGS;\nSELECT query FROM system.query_log WHERE query LIKE '%{}%Parquet%' AND query_kind = 'Insert'", db.name))
        };
        eventually(|| !logged().is_empty());
        let token = store
            .env
            .iter()
            .find(|(name, _)| name == "AWS_SESSION_TOKEN")
            .map_or(secret, |(_, token)| token);
        assert!(!logged().contains(secret) && !logged().contains(token), "{}", logged());
    }
}

#[test]
fn a_failure_names_the_side_that_failed_and_changes_nothing() {
    for store in stores() {
        let (mut db, folder) = store.serving(Db::new());
        db.input("SELECT 1 AS n");
        let (append, closed) =
            ("append t in.parquet --staging", format!("http://127.0.0.1:{}/acct", free_port()));
        db.refuses(&format!("{append} {}-missing/x", store.bucket), &["chload cannot write"]);
        db.refuses(
            &format!("{append} {folder} --staging-endpoint {closed}"),
            &["chload cannot write"],
        );
        db.refuses(
            &format!("{append} {folder} --staging-server-endpoint {closed}"),
            &["the ClickHouse server cannot read"],
        );
        db.refuses(
            &format!("{append} {folder} --staging-server-endpoint {}/elsewhere", store.endpoint),
            &["the ClickHouse server cannot read"],
        );
        if store.checks_keys {
            db.env[0].1 = "d3Jvbmc=".into();
            db.refuses(
                &format!("{append} {folder}"),
                &[if folder.starts_with("gs") {
                    "server cannot read"
                } else {
                    "chload cannot write"
                }],
            );
        }
        assert_eq!(store.keys(&folder), [""; 0]);
    }
}

#[test]
fn secrets_may_be_named_or_left_to_the_server() {
    let store = Store::s3();
    let (mut db, folder) = store.serving(Db::on(&Server::start("", "")));
    db.input("SELECT 1 AS n");
    let (_, secret) = db.env.remove(0);
    db.file("secret", secret);
    let staged = format!(
        "append t in.parquet --staging {folder} --staging-secret secret_access_key=file:secret"
    );
    db.load(&staged);
    db.sql(&format!("CREATE NAMED COLLECTION stage AS url = '{}/stage/', access_key_id = 'loader', secret_access_key = '{}'", store.endpoint, store.secret()));
    db.load(&format!("{staged} --staging-collection stage"));

    let azure = Store::azure();
    let (other, folder) = azure.serving(Db::on(&db.server));
    let connection = format!(
        "DefaultEndpointsProtocol=http;AccountName=acct;AccountKey={};BlobEndpoint={};",
        azure.secret(),
        azure.endpoint
    );
    other.sql(&format!(
        "CREATE NAMED COLLECTION blobs AS connection_string = '{connection}', container = 'stage'"
    ));
    other.load(&format!(
        "append {}.t {} --staging {folder} --staging-collection blobs",
        db.name,
        db.path("in.parquet").display()
    ));
    assert_eq!(db.rows(), "1 | 1 | 1");

    let own = format!(
        "<s3><own><endpoint>{}/stage/</endpoint><access_key_id>loader</access_key_id><secret_access_key>{}</secret_access_key></own></s3>",
        store.endpoint,
        store.secret()
    );
    let (db, folder) = store.serving(Db::on(&Server::start(&own, "")));
    db.input("SELECT 1 AS n");
    let run =
        db.run(&format!("append t in.parquet --staging {folder} --staging-server-credentials -v"));
    assert!(
        run.ok().is_empty() && run.stderr.contains("s3({p0:String}, 'Parquet'"),
        "{}",
        run.stderr
    );
}

#[test]
fn a_dead_loads_object_is_never_loaded_and_clean_removes_it() {
    let store = Store::s3();
    let (db, folder) = store.serving(Db::new());
    db.input("SELECT 1 AS n");
    let (reached, arrival) = mpsc::channel();
    let proxy = Proxy::start(&db.server, move |_, sql| match sql.contains("FROM s3(") {
        true => reached.send(()).map_or(Fault::CutBefore, |()| Fault::CutBefore),
        false => Fault::Pass,
    });
    let mut killed =
        db.spawn(&format!("append t in.parquet --staging {folder} --url {}", proxy.url));
    arrival.recv().unwrap();
    killed.kill().unwrap();
    Run::of(killed);

    db.load(&format!("append t in.parquet --staging {folder}"));
    db.load(&format!("read t -o {folder}/theirs.parquet"));
    assert_eq!((db.rows(), store.keys(&folder).len()), ("1".into(), 2));
    db.load(&format!("clean --pin-database --staging {folder} --older-than 1h"));
    assert_eq!(store.keys(&folder).len(), 2);
    db.load(&format!("clean --pin-database --staging {folder}"));
    assert_eq!(
        (store.keys(&folder), db.tables()),
        (vec![format!("{}/theirs.parquet", db.name)], "t".into())
    );
}

#[test]
fn objects_prefixes_and_globs_are_inputs_and_an_object_is_an_output() {
    for store in stores() {
        let (db, folder) = store.serving(Db::new());
        db.sql("CREATE VIEW big AS SELECT rand64() AS n FROM numbers(600000);\nCREATE VIEW small AS SELECT toUInt64(1) AS n");
        for (view, key) in [
            ("big", "set/a.parquet"),
            ("small", "set/deep/b.arrow"),
            ("small", "set/_c.parquet"),
            ("small", "set2/d.parquet"),
            ("small", "e[1].parquet"),
        ] {
            db.load(&format!("read {view} -o {folder}/{key}"));
        }
        for (input, rows) in [
            ("set/a.parquet", 600_000),
            ("set", 600_001),
            ("set/deep/", 1),
            ("*/d.*", 1),
            ("e[1].parquet", 1),
            ("set/**/*.arrow", 1),
        ] {
            assert_eq!(
                db.load(&format!("replace t {folder}/{input} --all"))["rows_written"],
                rows,
                "{folder}/{input}"
            );
        }
        db.refuses(&format!("append t {folder}/none.parquet"), &["no such file"]);
    }
}
