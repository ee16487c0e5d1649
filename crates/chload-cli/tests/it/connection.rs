//! Reaching a server: variables, TLS, proxies, grants, and `--local`.

use std::io::Write as _;
use std::sync::Arc;

use arrow_array::Int64Array;
use chload::Write;
use tokio_rustls::rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivateKeyDer};

use crate::rig::{Db, Engine, Fault, Proxy, Run, Server, block_on, eventually, ipc_bytes, listed};

/// A TLS front for the server, and the PEM of the authority that signed its certificate.
fn tls_front(server: &Server) -> (u16, String) {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "test authority");
    let authority =
        rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap())
            .unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = rcgen::CertificateParams::new(["127.0.0.1".to_owned()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], key)
        .unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let upstream = server.address();
    let port = block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let acceptor = acceptor.clone();
                let upstream = upstream.clone();
                tokio::spawn(async move {
                    let mut server = tokio::net::TcpStream::connect(upstream).await?;
                    tokio::io::copy_bidirectional(&mut acceptor.accept(client).await?, &mut server)
                        .await
                });
            }
        });
        port
    });
    (port, authority.pem())
}

#[test]
fn tls_is_the_default_and_trusts_a_named_authority() {
    let db = Db::new();
    let (port, authority) = tls_front(&db.server);
    db.file("ca.pem", authority);
    db.input("SELECT 1 AS n");
    db.refuses(
        &format!("append t in.parquet --url 127.0.0.1:{port}"),
        &["certificate", "--ca-file"],
    );
    db.load(&format!("append t in.parquet --url 127.0.0.1:{port} --ca-file ca.pem"));
    assert_eq!(db.rows(), "1");
    db.refuses(&format!("check --url {}", db.server.address()), &["does not speak TLS", "http://"]);
}

#[test]
fn the_connection_may_come_in_parts_with_the_password_in_a_file() {
    let db = Db::new();
    db.file("password", format!("{}\n", db.server.password));
    let address = db.server.address();
    let (host, port) = address.split_once(':').unwrap();
    let mut command = db.command("check --json");
    command
        .env_remove("CLICKHOUSE_URL")
        .env_remove("CLICKHOUSE_PASSWORD")
        .env("CLICKHOUSE_PASSWORD_FILE", "password");
    command
        .env("CLICKHOUSE_HOST", host)
        .env("CLICKHOUSE_PORT", port)
        .env("CLICKHOUSE_SECURE", "false");
    assert!(listed(&Run::of(command.spawn().unwrap()).json()["databases"]).contains(&db.name));
}

#[test]
fn failing_to_connect_says_why_and_shows_no_secret() {
    let db = Db::on(&Server::start("", &Server::user_xml("other", "")));
    let run =
        Run::of(db.command("check -v").env("CLICKHOUSE_PASSWORD", "hunter2").spawn().unwrap());
    run.fails(1, &["refused the user or password"]);
    assert!(!run.stderr.contains("hunter2"));

    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let run = db.run(&format!("check --url http://u:hunter2@{closed}"));
    run.fails(1, &["cannot connect", "server is running"]);
    assert!(!run.stderr.contains("hunter2"));

    Run::of(db.command("check").env_remove("CLICKHOUSE_URL").spawn().unwrap())
        .fails(1, &["--url", "--local"]);
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    db.run(&format!(
        "check --timeout 200ms --retries 0 --url http://{}",
        silent.local_addr().unwrap()
    ))
    .fails(1, &["no answer"]);
}

#[test]
fn a_proxy_from_the_environment_carries_compressed_rows() {
    let db = Db::new();
    let proxy = Proxy::start(&db.server, |_, _| Fault::Pass);
    db.input("SELECT number AS n FROM numbers(1000)");
    for compression in ["auto", "lz4"] {
        // The name is never looked up: the request goes to the proxy.
        let mut command = db.command(&format!(
            "append t in.parquet --url http://clickhouse.invalid --compression {compression}"
        ));
        Run::of(
            command.env("http_proxy", &proxy.url).env("HTTP_PROXY", &proxy.url).spawn().unwrap(),
        )
        .ok();
    }
    assert_eq!(db.sql("SELECT count(), sum(n) FROM t"), "2000 999000");
    assert!(
        !proxy.seen().iter().any(|body| body.starts_with("INSERT INTO") && body.contains("Native"))
    );
}

#[test]
fn settings_are_sent_but_cannot_undo_a_guarantee() {
    let db = Db::new();
    assert_eq!(
        db.run(r#"sql "SELECT getSetting('max_threads')" --setting max_threads=7"#).ok(),
        "7\n"
    );
    db.refuses("check --setting no_such_setting=1", &["115"]);
    db.input("SELECT number AS n FROM numbers(5)");
    db.load("append t in.parquet --partition-by n --setting limit=1 --setting async_insert=1");
    assert_eq!(db.run("read t --setting limit=1").ok().lines().count(), 6);
}

#[test]
fn a_pinned_database_is_the_only_one() {
    let db = Db::new();
    db.input("SELECT 1 AS n");
    db.refuses("append elsewhere.t in.parquet --pin-database", &["outside the pinned database"]);
    db.load(&format!("append {}.t in.parquet --pin-database", db.name));
}

#[test]
fn one_destination_serves_concurrent_writes() {
    let db = Db::new();
    let destination = db.destination();
    let written = block_on(async {
        let mut writes = tokio::task::JoinSet::new();
        for n in 0..6 {
            let destination = destination.clone();
            let rows = batch!("n" => Int64Array::from(vec![n]));
            writes.spawn(async move { destination.write(Write::new("t".parse()?, rows)).await });
        }
        writes.join_all().await
    });
    assert_eq!(written.into_iter().filter(|report| report.as_ref().unwrap().created).count(), 1);
    assert_eq!(db.rows(), "0 | 1 | 2 | 3 | 4 | 5");
    assert_eq!(db.tables(), "t");
}

#[test]
fn the_plain_grants_suffice_and_missing_ones_are_listed_at_once() {
    let grants = |list: &str| {
        format!(
            "<grants>{}</grants>",
            list.split(';')
                .map(|grant| format!("<query>GRANT {grant}</query>"))
                .collect::<String>()
        )
    };
    let mut writing =
        "CREATE DATABASE, CREATE TABLE, DROP TABLE, INSERT, SELECT, ALTER DELETE, TRUNCATE"
            .to_owned();
    if Engine::chosen() <= Engine::V25_8 {
        writing += ", ALTER UPDATE";
    }
    let plain = format!("{writing} ON shop.*; {writing} ON tnew.*; TABLE ENGINE ON MergeTree");
    let users = [
        Server::user_xml("plain", &grants(&plain)),
        Server::user_xml("reader", &(grants("SELECT ON shop.*") + "<profile>readonly</profile>")),
        Server::user_xml("poor", &grants("SELECT, INSERT ON shop.*")),
    ];
    let db = Db::named(&Server::start("", &users.concat()), "shop");
    db.input("SELECT toDate32('2024-01-30') + number AS d, number AS id FROM numbers(4)");
    for command in [
        "append tnew.t in.parquet",
        "append t in.parquet --partition-by month(d) --load-id a",
        "append t in.parquet",
        "replace t in.parquet --value 2024-01-30 --dry-run",
        "replace t in.parquet --value 2024-01-30",
        "replace t in.parquet --value 2024-01-31 --atomic",
        "upsert t in.parquet --key id --duplicates last",
        "delete t --value 2024-01-30",
        "check t",
        "clean",
    ] {
        db.load(&format!("{command} --user plain"));
    }
    assert_eq!(db.run("read t --user reader --value 2024-01").ok(), "d,id\n2024-01-31,1\n");
    assert_eq!(db.run("count t --user reader").ok(), "3\n");

    if Engine::chosen() == Engine::V24_8 {
        // It cannot be asked about grants.
        assert!(db.run("check t --user poor").ok().contains("unknown"));
        assert_eq!(db.load("check t --user poor")["grants_known"], false);
        db.refuses("replace t in.parquet --all --user poor", &["CREATE TABLE"]);
        return;
    }
    let missing = format!(
        "GRANT ALTER DELETE ON `{0}`.`t`, CREATE TABLE, DROP TABLE ON `{0}`._chload_*, TABLE ENGINE ON MergeTree TO `poor`",
        db.name
    );
    db.refuses("replace t in.parquet --all --user poor", &[&missing]);
    db.sql(&format!("SELECT formatQuery($${missing}$$)"));
    let check = db.run("check t --user poor");
    let all = "CREATE TABLE, DROP TABLE, ALTER DELETE ON `shop`._chload_*";
    assert!(String::from_utf8_lossy(&check.stdout).contains(all), "{check:?}");
    db.input("SELECT toDate32('2024-01-30') AS d, toUInt64(1) AS id, 1 AS more");
    db.refuses(
        "append t in.parquet --user plain --schema-evolution add",
        &["GRANT ALTER ADD COLUMN ON"],
    );
    db.load("delete t --all --user plain");
    assert_eq!(db.tables(), "t");
}

#[test]
fn a_local_folder_keeps_its_tables_and_serves_one_process() {
    let db = Db::new();
    let stream = ipc_bytes(&[batch!("n" => Int64Array::from(vec![1]))]);
    db.pipe("append raw.t - --local db", &stream).ok();

    let tables = std::fs::read_dir(db.path("db/engine/data/metadata/raw")).unwrap().count();
    let mut holder = db.spawn("append raw.t - --local db");
    holder.stdin.as_mut().unwrap().write_all(&stream[..stream.len() - 8]).unwrap();
    let staging =
        || std::fs::read_dir(db.path("db/engine/data/metadata/raw")).unwrap().count() > tables;
    eventually(staging);
    db.run("count raw.t --local db").fails(1, &["in use"]);
    let port = std::fs::read_to_string(db.path("db/engine/port")).unwrap();
    let address = format!("127.0.0.1:{}", port.trim().parse::<u16>().unwrap());
    Run::of(
        db.command(&format!("check --url http://{address} --user default"))
            .env_remove("CLICKHOUSE_PASSWORD")
            .spawn()
            .unwrap(),
    )
    .fails(1, &["700"]);

    holder.kill().unwrap();
    holder.wait().unwrap();
    eventually(|| std::net::TcpStream::connect(&address).is_err());
    assert_eq!(db.run("count raw.t --local db").ok(), "1\n");
    // These are also the names of files of the engine.
    for table in ["log", "port"] {
        db.pipe(&format!("append default.{table} - --local db"), &stream).ok();
    }

    db.file("db/engine/format", "2");
    db.run("count raw.t --local db").fails(1, &["newer chload"]);
}

#[test]
fn a_local_engine_that_cannot_be_had_is_explained() {
    let db = Db::new();
    let start = |variable: &str, value: &str| {
        Run::of(
            db.command("check --local db")
                .env("CHLOAD_CACHE_DIR", db.path("cache"))
                .env(variable, value)
                .spawn()
                .unwrap(),
        )
    };
    start("CHLOAD_PYTHON", "no-such-python").fails(1, &["needs Python", "CHLOAD_PYTHON"]);
    start("PIP_NO_INDEX", "1").fails(1, &["cannot install chdb-core"]);
}
