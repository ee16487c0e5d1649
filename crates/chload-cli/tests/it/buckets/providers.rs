//! Buckets as their providers document them: ranges, listings, regions, endpoints and credentials.

use std::time::Duration;

use crate::rig::{Db, Gate, Store};

fn behind_a_gate(store: &Store) -> (Db, String, Gate) {
    let (mut db, folder) = store.serving(Db::new());
    let gate = Gate::to(&store.endpoint);
    db.env.push(("AWS_ENDPOINT_URL".into(), gate.url.clone()));
    (db, folder, gate)
}

#[test]
fn a_wide_file_is_downloaded_once() {
    let store = Store::s3();
    let (db, folder, gate) = behind_a_gate(&store);
    let columns: Vec<_> =
        (0..40).map(|column| format!("cityHash64(number, {column}) AS c{column}")).collect();
    let query = format!("SELECT {}, 1 AS small FROM numbers(70000)", columns.join(", "));
    db.input(&query);
    store.put(&format!("{folder}/in.parquet"), &db.path("in.parquet"));
    db.load(&format!("append t {folder}/in.parquet"));
    let sum = |rows: &str| db.sql(&format!("SELECT sum(cityHash64(c0, c20, c39)) FROM {rows}"));
    assert_eq!(sum("t"), sum(&format!("({query})")));
    let size = db.path("in.parquet").metadata().unwrap().len() as usize;
    let (_, bytes) = gate.take_traffic();
    assert!(bytes <= size / 100 * 102, "{bytes} of {size}");
}

#[test]
fn a_scope_lists_and_opens_only_its_folders() {
    let store = Store::s3();
    let (db, folder, gate) = behind_a_gate(&store);
    db.sql("CREATE TABLE t (site String, day Date, n Int64) ENGINE = MergeTree PARTITION BY day ORDER BY n");
    db.input("SELECT toInt64(1) AS n");
    for site in ["a", "b"] {
        for day in 11..20 {
            store.put(
                &format!("{folder}/site%3D{site}/day%3D2026-03-{day}/p.parquet"),
                &db.path("in.parquet"),
            );
        }
    }
    for input in [folder.clone(), format!("{folder}/*/*/*.parquet")] {
        db.load(&format!("replace t {input} --from 2026-03-12 --to 2026-03-13"));
        assert_eq!(db.rows(), "a 2026-03-12 1 | a 2026-03-13 1 | b 2026-03-12 1 | b 2026-03-13 1");
        let (requests, _) = gate.take_traffic();
        let is_flat_listing = |line: &&String| {
            line.contains("list-type") && line.contains("prefix") && !line.contains("delimiter")
        };
        let is_for_a_log =
            |line: &&String| ["_delta_log", "hoodie"].iter().any(|log| line.contains(log));
        for line in requests
            .iter()
            .filter(|line| line.contains("p.parquet") || is_flat_listing(line))
            .filter(|line| !is_for_a_log(line))
        {
            assert!(line.contains("03-12") || line.contains("03-13"), "{line}");
        }
    }
}

#[test]
fn a_pattern_is_listed_by_its_literal_start_and_past_an_odd_key() {
    let store = Store::s3();
    let (db, folder, gate) = behind_a_gate(&store);
    db.file("in.csv", "n\n1\n");
    for key in ["2025-1.csv", "2026-1.csv", "2026-2%09notes", "2026-3.csv"] {
        store.put(&format!("{folder}/{key}"), &db.path("in.csv"));
    }
    assert_eq!(db.load(&format!("append t {folder}/2026-*.csv"))["rows_written"], 2);
    assert!(
        gate.take_traffic()
            .0
            .iter()
            .any(|line| line.contains("%2F2026-&") || line.contains("%2F2026- "))
    );
    assert_eq!(db.load(&format!("append t {folder}"))["rows_written"], 3);

    store.put(&format!("{folder}/2026-2%09rows.csv"), &db.path("in.csv"));
    db.refuses(&format!("append t {folder}/2026-*.csv"), &["rows.csv", "cannot be read"]);
}

#[test]
fn the_files_of_a_table_in_a_bucket_are_refused() {
    let store = Store::s3();
    let (db, folder) = store.serving(Db::new());
    db.input("SELECT 1 AS n");
    // These fill the first page of a listing.
    store.put_many(&format!("{folder}/Iceberg/t/metadata/snap-"), 1001, &db.path("in.parquet"));
    for (format, log, data) in [
        ("Delta", "_delta_log/0.json", "day=1"),
        ("Iceberg", "metadata/v1.metadata.json", "data"),
        ("Hudi", ".hoodie/hoodie.properties", "x"),
    ] {
        for key in [log, &format!("{}/p.parquet", data.replace('=', "%3D"))] {
            store.put(&format!("{folder}/{format}/t/{key}"), &db.path("in.parquet"));
        }
        for input in [
            String::new(),
            format!("/t/{data}"),
            format!("/t/{data}/p.parquet"),
            "/*/*/*.parquet".to_owned(),
        ] {
            db.refuses(
                &format!("append t {folder}/{format}{input}"),
                &[&format!("the {format} table {folder}/{format}/t,")],
            );
        }
    }
}

#[test]
fn a_store_that_says_slow_down_is_waited_for() {
    let store = Store::s3();
    let (db, folder, gate) = behind_a_gate(&store);
    db.file("in.csv", "n\n1\n");
    store.put(&format!("{folder}/in.csv"), &db.path("in.csv"));
    gate.slow_down_for(Duration::from_secs(9));
    db.load(&format!("append t {folder}/in.csv"));
    assert_eq!(db.rows(), "1");
}

#[test]
fn the_region_is_found_also_at_a_virtual_host() {
    let Some(store) = Store::s3_in_a_region() else { return };
    let (mut db, folder) = store.serving(Db::new());
    db.sql("CREATE VIEW one AS SELECT 1 AS n");
    db.load(&format!("read one -o {folder}/in.csv"));

    // The name resolves nowhere, so this works only if the proxy's setting counts beside named keys.
    db.env
        .push(("AWS_ENDPOINT_URL".into(), store.endpoint.replace("127.0.0.1", "stage.localhost")));
    db.env.push(("AWS_PROXY_URL".into(), store.endpoint.clone()));
    db.env.push(("AWS_SESSION_TOKEN".into(), "of another role".into()));
    let keys = "--staging-secret access_key_id=env:AWS_ACCESS_KEY_ID";
    let plan = db.load(&format!("append t {folder}/in.csv --staging {folder} {keys} --dry-run"));
    assert_eq!(plan["rows_written"], 1);
}

#[test]
fn without_keys_the_metadata_address_is_not_asked_against_the_environment() {
    let store = Store::s3();
    for (name, value, hint) in [
        ("AWS_PROFILE", "dev", "export-credentials"),
        ("AWS_EC2_METADATA_DISABLED", "true", "AWS_ACCESS_KEY_ID"),
    ] {
        let (mut db, folder, gate) = behind_a_gate(&store);
        db.env.retain(|(name, _)| name == "AWS_ENDPOINT_URL");
        db.env.extend([
            (name.into(), value.into()),
            ("AWS_METADATA_ENDPOINT".into(), gate.url.clone()),
        ]);
        db.refuses(&format!("append t {folder}/in.csv"), &[name, hint]);
        assert_eq!(gate.take_traffic().0, [""; 0]);
    }
}

#[test]
fn an_azure_url_may_name_its_account() {
    let (mut db, folder) = Store::azure().serving(Db::new());
    db.sql("CREATE VIEW one AS SELECT 1 AS n");
    db.load(&format!("read one -o {folder}/in.csv"));
    let url = |account| {
        folder.replace("az://stage", &format!("abfss://stage@{account}.dfs.core.windows.net"))
    };
    db.refuses(&format!("append t {}/in.csv", url("other")), &["account other", "are for acct"]);
    db.env.retain(|(name, _)| name != "AZURE_STORAGE_ACCOUNT_NAME");
    db.load(&format!("append t {}/*.csv", url("acct")));
    assert_eq!(db.rows(), "1");
}

#[test]
fn an_azure_connection_string_may_give_the_suffix_of_its_host() {
    let store = Store::azure();
    let mut db = Db::new();
    // The gate stands in for a proxy, so the name is never looked up.
    let gate = Gate::to(&store.endpoint.replace("/acct", ""));
    let connection = format!(
        "DefaultEndpointsProtocol=http;AccountName=acct;AccountKey={};EndpointSuffix=localhost",
        store.secret()
    );
    db.env = vec![
        ("AZURE_STORAGE_CONNECTION_STRING".into(), connection),
        ("HTTP_PROXY".into(), gate.url.clone()),
    ];
    db.run("append t az://stage/absent.csv").fails(1, &[]);
    assert!(gate.take_traffic().0.concat().contains("http://acct.blob.localhost/stage/absent.csv"));
}

#[test]
fn a_role_takes_the_place_of_keys_for_the_server() {
    let (db, folder) = Store::s3().serving(Db::new());
    db.input("SELECT 1 AS n");
    let plan = db.run(&format!("append t in.parquet --staging {folder} --staging-server-role arn:aws:iam::1:role/r --dry-run")).ok();
    assert!(
        plan.contains(
            "s3({p0:String}, 'Parquet', 'c0 Int8', extra_credentials(role_arn = {p1:String}))"
        ),
        "{plan}"
    );
}
