//! What stands between the command and its server: proxies, balancers, slow readers, bare images.

use std::time::Duration;

use crate::rig::{Balancer, Db, Fault, Picks, Proxy, Server};
use crate::sweep::three_months;

#[test]
fn a_proxy_that_drops_settings_or_changes_query_ids_is_refused_before_any_change() {
    fn drop_settings(parameter: &str) -> Option<String> {
        let kept = ["database=", "default_format=", "query_id=", "param_"];
        kept.iter().any(|name| parameter.starts_with(name)).then(|| parameter.to_owned())
    }
    #[expect(clippy::unnecessary_wraps, reason = "a rewrite may also drop")]
    fn change_query_id(parameter: &str) -> Option<String> {
        Some(parameter.replace("query_id=", "query_id=proxy-"))
    }

    let db = three_months(Db::new());
    for (rewrite, reason) in [
        (drop_settings as fn(&str) -> Option<String>, "drops the settings"),
        (change_query_id, "changes the query ids"),
    ] {
        let proxy = Proxy::start(&db.server, move |_, _| Fault::Rewrite(rewrite));
        for command in ["append t in.parquet", "delete t --all", "check t"] {
            db.refuses(&format!("{command} --url {}", proxy.url), &["a proxy", reason]);
        }
        assert_eq!(db.run(&format!("count t --url {}", proxy.url)).ok(), "4\n");
    }
}

#[test]
fn a_413_names_the_body_limit() {
    let db = three_months(Db::new());
    let proxy = Proxy::once(&db.server, "FORMAT Native", || Fault::Answer(413));
    let append = format!("append t in.parquet --url {}", proxy.url);
    db.refuses(&append, &["limits the size of request bodies", "client_max_body_size"]);
}

#[test]
fn an_idle_service_is_waited_for_and_the_user_is_told() {
    let db = three_months(Db::new());
    let waking = || {
        Proxy::once(&db.server, "version()", || {
            std::thread::sleep(Duration::from_secs(32));
            Fault::Pass
        })
    };
    let service = waking();
    let run = db.run(&format!("append t in.parquet --url {}", service.url));
    run.ok();
    assert!(run.stderr.contains("an idle service takes a while to wake"), "{}", run.stderr);

    let service = waking();
    db.refuses(&format!("append t in.parquet --timeout 1s --url {}", service.url), &["--timeout"]);
    assert_eq!(service.seen().len(), 1);
}

#[test]
fn plain_http_needs_no_certificate_authorities() {
    let mut db = three_months(Db::new());
    db.file("empty/none.pem", "");
    db.env.push(("SSL_CERT_FILE".into(), "empty/none.pem".into()));
    db.env.push(("SSL_CERT_DIR".into(), "empty".into()));
    assert_eq!(db.load("append t in.parquet")["rows_written"], 2);
}

#[test]
fn a_balancer_before_two_shards_is_not_taken_for_either() {
    let shards = Server::two_shards();
    let mut db = Db::on_shards(&shards);
    let balancer = Balancer::start(&shards, Picks::PerRequest);
    db.go_through(&balancer.url);
    db.file("in.csv", "id,d\n1,2024-01-01\n2,2024-01-01\n3,2024-01-02\n4,2024-02-01\n");
    for _ in 0..3 {
        db.load("replace t in.csv --all --cluster two --shard-by assumeNotNull(id) --partition-by month(d)");
        assert_eq!(db.load("delete t --value 2024-01-01")["rows_deleted"], 2);
        let ids = shards.each_ref().map(|shard| db.sql_on(shard, "SELECT id FROM t_local"));
        assert_eq!(ids, ["4", "3"]);
    }
    assert_eq!(db.leftovers(), "");
}
