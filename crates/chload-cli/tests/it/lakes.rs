//! Folders of files: columns in their names, pruning, files that differ, and the files of versioned tables.

use arrow_array::{
    Decimal128Array, Float32Array, Float64Array, Int16Array, Int64Array, StringArray, UInt16Array,
};

use crate::rig::{Db, table};

#[test]
fn the_names_of_folders_are_columns() {
    let db = Db::new();
    db.file("lake/day=2026-03-01/site%20name=a%2Fb+c/hour=7/month=03/p.csv", "n\n1\n");
    db.file(
        "lake/day=2026-03-02/site%20name=__HIVE_DEFAULT_PARTITION__/hour=10/month=10/p=1.csv",
        "n\n2\n",
    );
    assert_eq!(db.warnings("append t lake --nullable data"), "");
    assert_eq!(
        db.columns(),
        "n Int64 | day Date32 | site name Nullable(String) | hour Int64 | month String"
    );
    let rows = r"1 2026-03-01 a/b+c 7 03 | 2 2026-03-02 \N 10 10";
    assert_eq!(db.rows(), rows);
    db.load("replace t lake/day=2026-03-0?/*/*/*/*.csv --all --schema-evolution iceberg");
    assert_eq!(db.rows(), rows);

    db.file("lake/day=soon/site%20name=a/hour=1/month=1/p.csv", "n\n3\n");
    db.refuses("append t lake", &["day=soon", "`day`", "does not fit"]);
}

#[test]
fn a_column_of_the_files_or_of_an_option_goes_before_that_of_a_folder() {
    let db = table("n Int64, day Date");
    db.file("a/day=2026-03-01/p.csv", "n,day\n1,2026-03-09\n");
    db.file("a/day=2026-03-09/p.csv", "n,day\n2,2026-03-09\n");
    db.load("replace t a --on day --value 2026-03-09");
    db.file("b/day=2026-03-01/dt=2026-03-05/p.csv", "3\n");
    db.load("replace t b --no-header --ignore dt --set day=2026-03-02 --on day --value 2026-03-02");
    db.load("replace t b --no-header --rename dt=day --on day --value 2026-03-05 --ignore day");
    assert_eq!(db.rows(), "1 2026-03-09 | 2 2026-03-09 | 3 2026-03-02 | 3 2026-03-05");
}

#[test]
fn a_scope_opens_only_its_folders() {
    let db = Db::new();
    for day in ["02", "03"] {
        db.file(&format!("lake/site=a/day=2026-03-{day}/p.csv"), "n\n1\n");
    }
    db.file("lake/site=a/day=2026-03-04/p.csv", b"PAR1\0 is no file");
    db.file("lake/site=b/day=2026-03-04/p.csv", b"PAR1\0 is no file");
    let scope = "--from 2026-03-01 --to 2026-03-03";
    for input in
        ["lake --partition-by day(day)", "lake/**/*.csv", "lake/site=a/day=2026-03-04 lake/site=a"]
    {
        assert_eq!(db.load(&format!("replace t {input} {scope}"))["rows_written"], 2);
    }
    db.file("job.toml", "[[table]]\nname = \"t\"\ninput = \"lake\"\nmode = \"replace\"\n");
    db.run(&format!("run job.toml {scope}")).ok();
    assert_eq!(db.rows(), "1 a 2026-03-02 | 1 a 2026-03-03");
    db.refuses(&format!("replace t lake {scope} --outside error"), &["2026-03-04"]);

    db.file("lake/site=a/day=2026-03-04/p.csv", "n\n4\n");
    assert_eq!(db.load("replace t lake --on site --value a")["rows_written"], 3);
    db.file("lake/site=b/day=2026-03-04/p.csv", "n\n5\n");
    db.refuses("replace t lake --value 2027", &["--allow-empty"]);
}

#[test]
fn files_may_differ_by_added_columns_and_by_width() {
    let decimals = |number, precision, scale| {
        Decimal128Array::from(vec![number]).with_precision_and_scale(precision, scale).unwrap()
    };
    let db = Db::new();
    db.save("in/1.parquet", &batch!["n" => Int16Array::from(vec![-1]), "f" => Float32Array::from(vec![0.5]), "d" => decimals(12345, 5, 1)]);
    db.save(
        "in/2.parquet",
        &batch!["tag" => StringArray::from(vec!["x"]), "d" => decimals(125, 3, 3), "f" => Float64Array::from(vec![0.1]), "n" => UInt16Array::from(vec![65535])],
    );
    db.load("append t in");
    assert_eq!(db.columns(), "n Int32 | f Float64 | d Decimal(7, 3) | tag Nullable(String)");
    assert_eq!(db.rows(), r"-1 0.5 1234.5 \N | 65535 0.1 0.125 x");

    db.sql("CREATE OR REPLACE TABLE t (n Int16, f Float64, d Decimal(9, 3)) ENGINE = MergeTree ORDER BY tuple()");
    db.refuses("append t in", &["`tag`"]);
    db.load("append t in --schema-evolution add");
    assert_eq!(db.columns(), "n Int32 | f Float64 | d Decimal(9, 3) | tag Nullable(String)");
}

#[test]
fn a_column_that_one_file_lacks_gets_its_default() {
    let db = table("n Int64, tag String DEFAULT 'old', s String");
    db.file("in/1.csv", "n,s\n1,a\n");
    db.file("in/2.csv", "n,s,tag\n2,b,\n");
    db.load("append t in");
    assert_eq!(db.rows(), "1 old a | 2  b");
    db.refuses("upsert t in --key n --partial", &["1.csv", "the file lacks this column"]);

    db.file("in/3.csv", "n,tag\n3,c\n");
    db.refuses("append t in", &["3.csv", "`s`", "the file lacks this column"]);
    db.file("in/3.csv", "n,S\n3,c\n");
    db.refuses("append t in --schema-evolution add", &["3.csv", "disagree"]);
    db.refuses("append t in/1.csv in/2.csv --no-header", &["another number of fields"]);
}

#[test]
fn empty_parts_and_manifests_are_passed_over() {
    let db = table("n Int64");
    db.file("in/part-0.csv", "");
    db.file("in/part-1.csv", "n\n1\n");
    db.file("in/part-2.csv", "\n");
    db.file("in/cargo_manifest.csv", "n\n2\n");
    db.file("in/manifest", "{\"entries\": []}");
    let warnings = db.warnings("append t in");
    assert!(warnings.ends_with("in/manifest, in/part-0.csv, in/part-2.csv"), "{warnings}");
    assert_eq!(db.rows(), "1 | 2");

    db.file("job.toml", "[[table]]\nname = \"u\"\ninput = \"in\"\nnew_files_only = true\n");
    db.run("run job.toml").ok();
    db.file("in/part-0.csv", "n\n3\n");
    db.run("run job.toml").ok();
    assert_eq!(db.sql("SELECT n FROM u ORDER BY n"), "1 | 2 | 3");
}

#[test]
fn a_load_id_stands_for_the_values_of_folders_too() {
    let db = table("n Int64, day Date");
    db.file("day=2026-03-01/p.csv", "n\n1\n");
    db.file("day=2026-03-02/p.csv", "n\n1\n");
    db.load("append t day=2026-03-01 --load-id a");
    assert_eq!(db.load("append t day=2026-03-01 --load-id a")["skipped"], true);
    db.refuses("append t day=2026-03-02 --load-id a", &["already used for other input"]);
}

#[test]
fn a_table_and_a_load_id_from_before_folders_were_columns_keep_working() {
    let db = table("n Int64");
    db.file("lake/day=2026-03-01/p.csv", "n\n1\n");
    db.file("flat/p.csv", "n\n1\n");
    // Format 1 has the fingerprint of the bare files.
    db.load("append t flat --load-id old");
    assert!(
        db.warnings("append t lake --load-id new")
            .contains("`day` stands in folder names, and is left out")
    );
    for flags in ["", "--schema-evolution add"] {
        assert_eq!(db.load(&format!("append t lake --load-id old {flags}"))["skipped"], true);
    }
    db.sql("ALTER TABLE t ADD COLUMN day Date MATERIALIZED '2026-01-01'");
    db.load("append t lake");
    assert_eq!(db.rows(), "1 | 1 | 1");
}

#[test]
fn the_files_of_a_versioned_table_are_refused_however_they_are_named() {
    let db = Db::new();
    let rows = batch!["n" => Int64Array::from(vec![1])];
    for (format, log, data, hint) in [
        ("Delta", "_delta_log/0.json", "day=1", "own folder"),
        ("Iceberg", "metadata/00001-a.metadata.json", "data", "to_arrow_batch_reader"),
        ("Hudi", ".hoodie/hoodie.properties", "x", "hudi()"),
    ] {
        db.file(&format!("{format}/t/{log}"), "{}");
        db.save(&format!("{format}/t/{data}/p.parquet"), &rows);
        std::os::unix::fs::symlink(
            db.path(&format!("{format}/t/{data}")),
            db.path(&format!("link{format}")),
        )
        .unwrap();
        for input in [
            format.to_owned(),
            format!("{format}/t/{data}/p.parquet"),
            format!("{format}/**/*.parquet"),
            format!("link{format}"),
        ] {
            db.refuses(&format!("append t {input}"), &[&format!("the {format} table"), hint]);
        }
    }
    db.save("Iceberg/t/exports/p.parquet", &rows);
    db.save("plain/data/p.parquet", &rows);
    db.file("plain/metadata/notes.json", "{}");
    db.load("append t Iceberg/t/exports plain/data");
}

#[test]
fn a_column_that_only_other_folders_have_is_not_dropped() {
    let db = table("id Int32, day Date, extra Nullable(String)");
    db.file("in/day=2026-03-01/a.csv", "id\n1\n");
    db.file("in/day=2026-03-02/a.csv", "id,extra\n2,x\n");
    db.load("append t in");
    db.load("replace t in --on day --value 2026-03-01 --schema-evolution iceberg");
    assert_eq!(db.rows(), r"1 2026-03-01 \N | 2 2026-03-02 x");
}

#[test]
fn a_column_of_the_files_goes_before_that_of_the_folders() {
    let db = table("id Int32, day Date DEFAULT '2000-01-01'");
    db.file("in/day=2026-03-01/a.csv", "id,day\n1,2026-03-01\n");
    db.file("in/day=2026-03-02/a.csv", "id\n2\n");
    db.refuses("append t in", &["`day`", "some of the rows"]);

    for (header, flag) in [("id,Day\n", "--match-names loose"), ("", "--no-header")] {
        db.file("in/day=2026-03-01/a.csv", format!("{header}1,2026-03-01\n"));
        db.file("in/day=2026-03-02/a.csv", format!("{header}2,2026-03-01\n"));
        db.load(&format!("replace t in --on day --value 2026-03-01 {flag}"));
        assert_eq!(db.rows(), "1 2026-03-01 | 2 2026-03-01", "{flag}");
    }
}

#[test]
fn folders_that_turn_out_to_be_text_are_not_pruned_as_numbers() {
    let db = Db::new();
    for key in ["1", "02", "10", "9"] {
        db.file(&format!("in/k={key}/a.csv"), "id\n1\n");
    }
    db.load("replace t in --partition-by k --from 1 --to 9");
    let first = db.rows();
    db.load("replace t in --partition-by k --from 1 --to 9");
    assert_eq!(db.rows(), first);
}

#[test]
fn links_neither_hide_rows_nor_revive_them() {
    let db = table("id Int32, k Nullable(Int32)");
    db.file("blob", "id\n1\n");
    for folder in ["in/k=1", "in/k=2", "delta"] {
        db.file(&format!("{folder}/_SUCCESS"), "");
    }
    for link in ["in/k=1/a.csv", "in/k=2/a.csv", "delta/a.parquet"] {
        std::os::unix::fs::symlink(db.path("blob"), db.path(link)).unwrap();
    }
    db.file("in/other/b.csv", "id\n2\n");
    db.load("append t blob in/k=? in/k=1/../other");
    assert_eq!(db.rows(), r"1 1 | 1 2 | 2 \N");

    db.file("delta/_delta_log/0.json", "{}");
    db.refuses("append t delta/a.parquet", &["the Delta table"]);
}

#[test]
fn data_that_is_named_like_a_manifest_is_loaded() {
    let db = Db::new();
    db.file("in/a.tsv", "n\n1\n");
    db.file("in/cargo_manifest.csv", "n\n2\n");
    db.file("in/ship_manifest", "n\n3\n");
    db.file("in/query-manifest.csv", "s3://lake/a.tsv\n");
    db.file("job.toml", "[[table]]\nname = \"t\"\ninput = \"in\"\nnew_files_only = true\n");
    db.run("run job.toml").ok();
    assert_eq!(db.rows(), "1 | 2 | 3");
}

#[test]
fn a_rename_is_noticed_across_a_file_that_has_neither_name() {
    let db = Db::new();
    for (name, text) in [("a", "id,name\n1,x\n"), ("b", "id\n2\n"), ("c", "id,title\n3,y\n")] {
        db.file(&format!("in/{name}.csv"), text);
    }
    db.refuses("append t in", &["c.csv", "`name`, `title`"]);
}
