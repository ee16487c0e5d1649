//! Backslash escapes, quotes, comments and `\N`, as databases and Spark write them.

use super::create;
use crate::rig::{Db, Run, in_order, table};

#[test]
fn the_text_of_databases_is_read_with_its_escapes() {
    let db = table("id Int32, s Nullable(String)");
    // ClickHouse, Postgres, and MySQL, which escapes the line break itself and leaves a return bare.
    db.file(
        "in.tsv",
        "id\ts\n1\tO\\'Neil\\nC:\\\\tmp\n2\t\\N\n3\t\n4\t\"a\\\nb\\\tc\rd\n5\t\\\\N\n6\tends\\\\\n",
    );
    assert_eq!(db.warnings("append t in.tsv --escape backslash"), "");
    assert_eq!(
        in_order(&db),
        r#"1 O'Neil\nC:\\tmp | 2 \N | 3  | 4 "a\nb\tc\rd | 5 \\N | 6 ends\\"#
    );
}

#[test]
fn escapes_in_a_tsv_get_a_warning_until_they_are_explained() {
    let db = Db::new();
    let text = format!("id\ts\n{}2\ta\\nb\n", "1\tplain\n".repeat(20_000));
    assert!(create(&db, &text, "").contains("--escape backslash"));
    assert_eq!(create(&db, &text, "--escape none"), "");
    assert_eq!(db.sql("SELECT s FROM t WHERE id = 2"), r"a\\nb");
    assert_eq!(create(&db, text.replace('\t', ","), ""), "");
}

#[test]
fn the_csv_of_spark_has_escapes_inside_quotes() {
    let db = table("id Int32, s String");
    db.file("in.csv", "id,s\n1,\"say \\\"hi\\\", C:\\\\\"\n2,\"\\\"\"\n3,C:\\tmp\n");
    db.refuses("append t in.csv", &["line 2", "--escape backslash"]);
    assert!(db.warnings("append t in.csv --escape backslash").contains("--quote none"));
    assert_eq!(in_order(&db), r#"1 say "hi", C:\\ | 2 " | 3 C:\\tmp"#);

    db.sql("TRUNCATE t");
    db.file("in.csv", "id,s\n1,a\\,b\\tc\n");
    assert_eq!(db.warnings("append t in.csv --escape backslash --quote none"), "");
    assert_eq!(in_order(&db), r"1 a,b\tc");
}

#[test]
fn a_bare_null_marker_is_null_and_reads_back_apart_from_its_text() {
    let db = table("id Int32, s Nullable(String)");
    db.file("in.csv", "id,s\n1,\\N\n2,\"\\N\"\n");
    db.load("append t in.csv");
    assert_eq!(in_order(&db), r"1 \N | 2 \\N");
    for name in ["out.csv", "out.tsv"] {
        db.run(&format!("read t -o {name}")).ok();
        db.load(&format!("replace t {name} --all"));
        assert_eq!(in_order(&db), r"1 \N | 2 \\N");
    }

    let db = table("id Int32, s String DEFAULT 'none'");
    db.file("in.csv", "id,s\n1,\\N\n");
    assert!(db.warnings("append t in.csv").contains("1 cell of \\N as text"));
    assert_eq!(db.warnings("append t in.csv --null-as-default"), "");
    assert_eq!(db.rows(), r"1 \\N | 1 none");
}

#[test]
fn a_quote_that_swallows_rows_of_a_tsv_is_refused() {
    let db = table("id Int32, title String");
    db.file("in.tsv", "id\ttitle\n1\t\"Open\n2\tMiddle\n3\tSingle 12\"\n");
    db.refuses("append t in.tsv --max-errors 9", &["line 2", "--quote none"]);
    db.load("append t in.tsv --quote none");
    assert_eq!(in_order(&db), r#"1 "Open | 2 Middle | 3 Single 12""#);

    let meant = db.command("replace t in.tsv --all --quote").arg("\"").spawn().unwrap();
    Run::of(meant).ok();
    assert_eq!(in_order(&db), r"1 Open\n2\tMiddle\n3\tSingle 12");

    db.file("in.tsv", "id\ttitle\n1\t\"two\nlines\"\n");
    assert_eq!(db.warnings("replace t in.tsv --all"), "");
    assert!(create(&db, "title\n\"Open\nMiddle\n12\"\n", "--format tsv").contains("--quote none"));
}

#[test]
fn another_character_can_be_the_quote() {
    let db = Db::new();
    create(&db, "id,s\n1,'a,''b'' \"c'\n", "--quote '");
    assert_eq!(in_order(&db), r#"1 a,'b' "c"#);
    db.refuses("append t in.txt --quote , --delimiter ,", &["only one of"]);
    db.refuses("append t in.txt --quote ab", &["--quote takes"]);
}

#[test]
fn comments_are_skipped_wherever_they_stand() {
    let db = Db::new();
    let text = "# made,\"today\nid,s\n1,\"a\n#kept\"\n#2,\"b\n3,c#d\n#end";
    assert_eq!(create(&db, text, "--comment #"), "");
    assert_eq!(in_order(&db), r"1 a\n#kept | 3 c#d");
}
