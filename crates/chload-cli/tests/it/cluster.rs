//! `Distributed` tables on two real servers.

use crate::rig::{Db, Server, listed};

/// A database of the same name on each of two shards; commands go to the first.
fn cluster() -> (Db, Server) {
    let shards = Server::two_shards();
    (Db::on_shards(&shards), shards[1].clone())
}

fn rows(db: &Db, rows: &str) {
    db.input(&format!("SELECT * FROM values('id Int32, region UInt8, d Date32', {rows})"));
}

#[test]
fn every_command_works_on_all_shards() {
    let (db, second) = cluster();
    let on_second = |sql: &str| second.query(&db.name, sql).unwrap().replace('\n', " ");
    let ids = || {
        (
            db.sql("SELECT id FROM t_local ORDER BY id"),
            on_second("SELECT id FROM t_local ORDER BY id"),
        )
    };
    rows(&db, "(1, 0, '2024-01-01'), (2, 1, '2024-01-02'), (3, 1, '2024-02-01')");
    for _ in 0..2 {
        db.load("append t in.parquet --cluster two --shard-by region --partition-by month(d) --load-id a");
    }
    assert_eq!(
        (ids(), on_second("SELECT count() FROM t")),
        (("1".into(), "2 3 ".into()), "3 ".into())
    );

    // The shard that gets no row of February loses its February all the same.
    rows(&db, "(4, 0, '2024-02-09')");
    let (plan, report) = (
        db.load("replace t in.parquet --present --dry-run"),
        db.load("replace t in.parquet --present"),
    );
    assert_eq!(
        (listed(&plan["partitions_replaced"]), listed(&report["partitions_replaced"])),
        ("202402".into(), "202402".into())
    );
    assert_eq!(ids(), ("1 | 4".into(), "2 ".into()));

    rows(&db, "(1, 0, '2024-03-01'), (1, 1, '2024-03-02')");
    db.run("upsert t in.parquet --key id").fails(1, &["duplicate key"]);
    assert_eq!(db.load("upsert t in.parquet --key id --duplicates last")["rows_written"], 1);
    assert_eq!(ids(), ("4".into(), "1 2 ".into()));

    db.input("SELECT toInt64(5000000000) AS big, toInt32(5) AS id, toUInt8(1) AS region, toDate32('2024-01-02') AS d");
    db.load(&format!(
        "replace t in.parquet --value 2024-01-02 --schema-evolution add --shard-url 2={}",
        second.url
    ));
    assert_eq!(on_second("SELECT sum(big) FROM t"), "5000000000 ");
    assert_eq!(db.run("read t --value 2024-01 --columns id,big").ok(), "id,big\n5,5000000000\n");

    assert_eq!(db.load("delete t --from 2024-02 --to 2024-03")["rows_deleted"], 2);
    assert_eq!(db.run("count t").ok(), "1\n");
    db.run("replace t in.parquet --all --atomic").fails(1, &["all its shards"]);
    assert_eq!(
        (db.tables(), on_second("SHOW TABLES")),
        ("t | t_local".into(), "_chload_ledger t t_local ".into())
    );
}

#[test]
fn a_shard_that_is_down_leaves_every_shard_unchanged() {
    let (db, second) = cluster();
    rows(&db, "(1, 0, '2024-01-01'), (2, 1, '2024-01-02')");
    db.load("append t in.parquet --cluster two --shard-by region");
    let before = db.rows();
    rows(&db, "(3, 0, '2024-01-01'), (4, 1, '2024-01-02')");

    // It goes down after the rows are staged, when the first shard's lease is being taken.
    let dying = second.clone();
    let proxy = crate::rig::Proxy::once(&db.server, "_lease", move || {
        dying.kill();
        crate::rig::Fault::Pass
    });
    let replace = format!("replace t in.parquet --all --retries 1 --shard-url 2={}", second.url);
    db.run(&format!("{replace} --url {0} --shard-url 1={0}", proxy.url))
        .fails(1, &["nothing was changed"]);
    db.run(&replace).fails(1, &["shard 2 of two"]);
    second.revive();
    assert_eq!(db.rows(), before);
}
