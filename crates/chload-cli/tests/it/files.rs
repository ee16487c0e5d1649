//! Spreadsheets, archives, URLs, compressed output, and files that would outgrow the memory.

use std::io::{BufRead, BufReader, Cursor, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{
    Array, DictionaryArray, FixedSizeListArray, Int32Array, Int64Array, StringArray,
};
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use arrow_schema::Field;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook, Worksheet};
use zip::write::SimpleFileOptions;

use crate::rig::{Db, Run, in_order, table};

fn zipped(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in members {
        zip.start_file(*name, SimpleFileOptions::default()).unwrap();
        zip.write_all(contents).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn a_sheet_loads_with_its_numbers_dates_and_text() {
    let mut workbook = Workbook::new();
    workbook.add_worksheet();
    let sheet = workbook.add_worksheet().set_name("Orders").unwrap();
    sheet.write(0, 1, "Sales in March").unwrap();
    sheet.write_row(2, 1, ["code", "price", "day", "opens", "ok", "note"]).unwrap();
    for (row, code, price) in [(3, "007", 1.234), (5, "\\N", 1e-7)] {
        sheet
            .write(row, 1, code)
            .unwrap()
            .write(row, 2, price)
            .unwrap()
            .write(row, 5, true)
            .unwrap();
        let day = ExcelDateTime::from_ymd(2024, 3, 1).unwrap();
        sheet.write_with_format(row, 3, &day, &Format::new().set_num_format("dd/mm/yyyy")).unwrap();
        let opens = ExcelDateTime::from_hms(8, 30, 0).unwrap();
        sheet.write_with_format(row, 4, &opens, &Format::new().set_num_format("hh:mm")).unwrap();
    }
    sheet.write(3, 6, Formula::new("=B4&\",\"").set_result("a \"b\",")).unwrap();

    let db = Db::new();
    db.file("in.xlsx", workbook.save_to_buffer().unwrap());
    assert!(db.warnings("append t in.xlsx").contains("above the header"));
    assert_eq!(
        in_order(&db),
        r#"007 1.234 2024-03-01 08:30:00 true a "b", | \\N 1e-7 2024-03-01 08:30:00 true \N"#
    );
    db.refuses("append t in.xlsx --decimal-comma", &["--decimal-comma does not apply"]);

    let other = workbook.add_worksheet().set_name("Totals").unwrap();
    other
        .write(0, 0, "total")
        .unwrap()
        .write(1, 0, Formula::new("=1/0").set_result("#DIV/0!"))
        .unwrap();
    db.file("in.xlsx", workbook.save_to_buffer().unwrap());
    db.refuses("append t in.xlsx", &["several sheets", "`Orders`, `Totals`", "--sheet"]);
    db.refuses("append t in.xlsx --sheet Order", &["the sheets are"]);
    db.refuses(
        "append new in.xlsx --sheet 3 --max-errors 5",
        &["the cell A2 of the sheet `Totals`", "#DIV/0!"],
    );
    assert_eq!(db.load("append t in.xlsx --sheet Orders")["rows_written"], 2);
}

#[test]
fn an_opendocument_sheet_loads() {
    let cell = |attributes: &str, text: &str| {
        format!("<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>")
    };
    let name = |text| cell(r#"office:value-type="string""#, text);
    let save = |db: &Db, last: &str| {
        let content = format!(
            r#"<office:document-content><office:body><office:spreadsheet><table:table table:name="S"><table:table-row>{}{}{}</table:table-row><table:table-row>{}{}{last}</table:table-row></table:table></office:spreadsheet></office:body></office:document-content>"#,
            name("day"),
            name("opens"),
            name("n"),
            cell(r#"office:value-type="date" office:date-value="2024-03-01""#, "1.3.24"),
            cell(r#"office:value-type="time" office:time-value="PT08H30M00S""#, "8:30"),
        );
        db.file(
            "in.ods",
            zipped(&[
                ("mimetype", b"application/vnd.oasis.opendocument.spreadsheet"),
                ("META-INF/manifest.xml", b"<manifest:manifest></manifest:manifest>"),
                ("content.xml", content.as_bytes()),
            ]),
        );
    };
    let db = Db::new();
    save(&db, &cell(r#"office:value-type="float" office:value="2.5""#, "2,50"));
    db.load("append t in.ods");
    assert_eq!(in_order(&db), "2024-03-01 08:30:00 2.5");
    save(
        &db,
        &cell(
            r#"office:value-type="string" office:string-value="" calcext:value-type="error""#,
            "#N/A",
        ),
    );
    db.refuses("append t in.ods", &["the cell C2", "#N/A"]);
}

#[test]
fn a_spreadsheet_is_written_without_formulas_and_loads_back() {
    let db = table(
        "s String, big UInt64, price Decimal(9, 2), day Date32, at DateTime64(6, 'UTC'), f Nullable(Float64)",
    );
    db.sql(r"INSERT INTO t VALUES ('=1+1', 18446744073709551615, 1.25, '2024-03-01', '2024-03-01 10:00:00.123456', NULL), (' a\r\n_x0041_', 1, 0, '1900-01-01', 0, inf)");
    let rows = db.rows();
    db.run("read t -o out.xlsx").ok();
    let mut sheet = String::new();
    let mut zip = zip::ZipArchive::new(std::fs::File::open(db.path("out.xlsx")).unwrap()).unwrap();
    zip.by_name("xl/worksheets/sheet1.xml").unwrap().read_to_string(&mut sheet).unwrap();
    assert!(sheet.contains("=1+1") && !sheet.contains("<f>"), "{sheet}");
    db.load("replace t out.xlsx --all");
    assert_eq!(db.rows(), rows);
    assert!(db.run("read t --format csv").ok().contains("\n=1+1,"));

    db.sql("INSERT INTO t (s) VALUES (repeat('x', 40000))");
    db.run("read t -o long.xlsx").fails(1, &["`s`", "cannot hold"]);
    assert!(!db.path("long.xlsx").exists());
}

#[test]
fn the_members_of_an_archive_load_like_a_folder() {
    let db = table("id Int32, file String");
    let archive =
        zipped(&[("d/b.csv", b"id\n2\n"), ("__MACOSX/d/._b.csv", b"\0\0"), ("a.csv", b"id\n1\n")]);
    db.file("in.zip", &archive);
    db.load("append t in.zip --file-column file");
    assert_eq!(db.rows(), "1 in.zip/a.csv | 2 in.zip/d/b.csv");
    db.pipe("append t - --set file=", &archive).ok();

    db.file("in.zip", &archive[..archive.len() - 30]);
    db.refuses("append t in.zip", &["in.zip", "copied to its end"]);
    db.file("in.zip", zipped(&[("inner.zip", &archive)]));
    db.refuses("append t in.zip", &["in.zip/inner.zip", "inside another archive"]);
}

#[test]
fn an_archive_bomb_is_refused_before_it_is_unpacked() {
    let db = table("id Int32");
    let mut archive = zipped(&[("a.csv", b"id\n1\n")]);
    let entry = archive.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
    for (stated, why) in [(2_000_000_000u32, "250 times its size"), (3, "size")] {
        archive[entry + 24..entry + 28].copy_from_slice(&stated.to_le_bytes());
        db.file("in.zip", &archive);
        db.refuses("append t in.zip", &[why]);
    }
}

#[test]
fn output_is_compressed_as_its_name_says_and_keeps_its_permissions() {
    let db = table("id Int32");
    db.sql("INSERT INTO t VALUES (1), (2)");
    for (extension, magic) in
        [("gz", &b"\x1f\x8b"[..]), ("zst", b"\x28\xb5"), ("bz2", b"BZh"), ("xz", b"\xfd7zXZ")]
    {
        let name = format!("out.jsonl.{extension}");
        db.file(&name, "");
        std::fs::set_permissions(db.path(&name), PermissionsExt::from_mode(0o600)).unwrap();
        db.run(&format!("read t -o {name}")).ok();
        let packed = std::fs::read(db.path(&name)).unwrap();
        assert!(packed.starts_with(magic), "{name}");
        assert_eq!(db.path(&name).metadata().unwrap().permissions().mode() & 0o777, 0o600);

        db.file(&name, packed.repeat(2));
        assert_eq!(db.load(&format!("append copy {name}"))["rows_written"], 4, "{name}");
        db.file(&name, &packed[..packed.len() - 5]);
        db.refuses(&format!("append t {name}"), &[&name]);
    }
    db.run("read t -o out.parquet.gz").ok();
    assert!(std::fs::read(db.path("out.parquet.gz")).unwrap().starts_with(b"PAR1"));
}

/// A web server on loopback, and its address. A path names what it answers.
fn web_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<String> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let is_known = head.iter().any(|line| line.ends_with("Basic YW5uOnNlY3JldA=="));
            let (status, length, body) = match head[0].split(' ').nth(1).unwrap() {
                "/in.csv?key=secret1" if is_known => ("200 OK", 5, "id\n1\n"),
                "/in.csv?key=secret2" => ("200 OK", 5, "id\n2\n"),
                "/moved" => ("302 Found\r\nLocation: /in.csv?key=secret2", 0, ""),
                "/cut.csv?key=secret" => ("200 OK", 50, "id\n3\n"),
                _ => ("404 Not Found", 5, "id\n4\n"),
            };
            write!(
                stream,
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
            )
            .unwrap();
        }
    });
    address
}

#[test]
fn a_url_is_loaded_whole_and_shown_without_its_secrets() {
    let db = table("id Int32, file String");
    let web = web_server();
    db.load(&format!("append t http://ann:secret@{web}/in.csv?key=secret1 http://{web}/in.csv?key=secret2 http://{web}/moved --file-column file"));
    assert_eq!(
        db.sql(
            "SELECT id, file LIKE 'http://127%' AND file NOT LIKE '%secret%' FROM t ORDER BY id"
        ),
        "1 1 | 2 1 | 2 1"
    );
    for (path, why) in [("cut.csv", "cannot download"), ("none.csv", "404")] {
        let run =
            db.run(&format!("append t HTTP://ann:secret@{web}/{path}?key=secret --set file= -v"));
        run.fails(1, &[path, why]);
        assert!(!run.stderr.contains("secret"), "{}", run.stderr);
    }

    db.file(
        "job.toml",
        format!(
            "[[table]]\nname = \"jobbed\"\nnew_files_only = true\ninput = \"http://{web}/moved\"\n"
        ),
    );
    db.run("run job.toml").ok();
    db.run("run job.toml").ok();
    assert_eq!(db.sql("SELECT * FROM jobbed"), "2");
}

#[test]
fn a_piece_that_would_outgrow_the_memory_is_refused() {
    let db = table("n Int64");
    let batch = batch!["n" => Int64Array::from(vec![0; 5 << 20])];
    let options =
        || IpcWriteOptions::default().try_with_compression(Some(CompressionType::ZSTD)).unwrap();
    let mut file =
        FileWriter::try_new_with_options(Vec::new(), batch.schema_ref(), options()).unwrap();
    file.write(&batch).unwrap();
    db.file("in.arrow", file.into_inner().unwrap());
    let mut stream =
        StreamWriter::try_new_with_options(Vec::new(), batch.schema_ref(), options()).unwrap();
    stream.write(&batch).unwrap();
    db.file("in.arrows", stream.into_inner().unwrap());
    let one_page = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_data_page_size_limit(usize::MAX)
        .set_data_page_row_count_limit(usize::MAX)
        .set_max_row_group_row_count(None);
    let mut parquet =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(one_page.build())).unwrap();
    parquet.write(&batch).unwrap();
    db.file("in.parquet", parquet.into_inner().unwrap());
    db.file("in.csv", format!("n\n{}\n", ",".repeat(5 << 20)));

    for name in ["in.arrow", "in.arrows", "in.parquet", "in.csv"] {
        db.refuses(&format!("append t {name} --memory 64MiB"), &[name, "raise --memory"]);
    }
    db.refuses("append t in.csv", &["line 2", "more than 65536 fields"]);
    assert_eq!(db.load("append t in.arrow --memory 128MiB")["rows_written"], 5 << 20);
}

#[test]
fn long_repeated_strings_keep_their_rows_when_they_are_cut_into_slices() {
    let db = Db::new();
    let values = StringArray::from(vec!["x".repeat(20_000), "short".to_owned()]);
    let keys: Int32Array = (0..3000).map(|row| i32::from(row == 2500)).collect();
    let strings = DictionaryArray::<Int32Type>::new(keys, Arc::new(values));
    let batch = batch!["id" => Int32Array::from_iter_values(0..3000), "s" => strings];
    for name in ["in.parquet", "in.arrow"] {
        db.save(name, &batch);
        db.refuses(
            &format!("append t {name} --type s=FixedString(20000) --dry-run"),
            &["row 2501", "short"],
        );
    }
}

#[test]
fn a_folder_for_temporary_files_that_takes_none_is_named() {
    let db = table("id Int32");
    db.file("in.zip", zipped(&[("a.csv", b"id\n1\n")]));
    for input in ["in.zip", "-"] {
        let child = db
            .command(&format!("append t {input}"))
            .env("TMPDIR", db.path("absent"))
            .spawn()
            .unwrap();
        Run::of(child).fails(1, &["temporary file in", "absent", "TMPDIR"]);
    }
}

/// A workbook with one column, `n`, that `fill` writes below its name.
fn one_column(fill: impl Fn(&mut Worksheet)) -> Vec<u8> {
    let mut workbook = Workbook::new();
    fill(workbook.add_worksheet().write(0, 0, "n").unwrap());
    workbook.save_to_buffer().unwrap()
}

#[test]
fn a_cell_never_loads_as_a_value_that_it_does_not_hold() {
    let db = table("n String");
    db.file("in.xlsx", one_column(|sheet| _ = sheet.write(1, 0, 2f64.powi(60)).unwrap()));
    db.load("append t in.xlsx");
    assert_eq!(db.rows(), "1152921504606846976");

    db.file("in.xlsx", one_column(|sheet| _ = sheet.write(1, 0, Formula::new("=1+1")).unwrap()));
    db.refuses("append t in.xlsx", &["A2", "a formula without a result"]);

    let date = Format::new().set_num_format("yyyy-mm-dd");
    db.file("in.xlsx", one_column(|sheet| _ = sheet.write_with_format(1, 0, 60, &date).unwrap()));
    db.refuses("append t in.xlsx", &["A2", "outside the calendar"]);
}

#[test]
fn a_sheet_does_not_decide_the_decimal_mark_of_another_file() {
    let db = table("n Float64, note Nullable(String)");
    db.file("in.xlsx", one_column(|sheet| _ = sheet.write(1, 0, 2.5).unwrap()));
    db.file("in.csv", "n;note\n1.234;a\n1.234,5;b\n");
    db.refuses("append t in.xlsx in.csv", &["`n`"]);
    db.file("in.csv", "n;note\n1,234.5;a\n");
    db.load("append t in.xlsx in.csv");
    assert_eq!(db.rows(), r"2.5 \N | 1234.5 a");
}

#[test]
fn a_small_sheet_that_would_fill_the_memory_is_refused() {
    let db = table("n String");
    let content = r#"<table:table table:name="S"><table:table-row table:number-rows-repeated="1000000">
        <table:table-cell table:number-columns-repeated="90" office:value-type="float" office:value="1"/>
        </table:table-row></table:table>"#;
    db.file("in.ods", zipped(&[("mimetype", b""), ("content.xml", content.as_bytes())]));
    db.refuses("append t in.ods", &["raise --memory"]);

    let sheet = format!("<t>{}</t>", "x".repeat(2 << 20));
    db.file(
        "in.xlsx",
        zipped(&[("xl/workbook.xml", b""), ("xl/worksheets/sheet1.xml", sheet.as_bytes())]),
    );
    db.refuses("append t in.xlsx", &["limit of 1 MiB"]);
}

#[test]
fn an_archive_that_would_lose_or_revive_rows_is_refused() {
    let db = table("id Int32");
    let mut archive = zipped(&[("a.csv", b"id\n1\n"), ("b.csv", b"id\n2\n")]);
    while let Some(start) = archive.windows(5).position(|bytes| bytes == b"b.csv") {
        archive[start] = b'a';
    }
    db.file("in.zip", archive);
    db.refuses("append t in.zip", &["several members of one name"]);

    db.file("in.zip", zipped(&[("t/_delta_log/0.json", b"{}"), ("t/old.parquet", b"")]));
    db.refuses("append t in.zip", &["the Delta table in.zip/t/"]);
    db.file("in.zip", zipped(&[("a.csv", b"id\n1\n")]));
    db.refuses("append t in.zip --sheet 1", &["no spreadsheet"]);
}

#[test]
fn pieces_that_outgrow_the_memory_together_are_refused() {
    let db = Db::new();
    let long = |filler: &str| {
        let values = Arc::new(StringArray::from(vec![filler.repeat(20 << 20)]));
        DictionaryArray::<Int32Type>::new(Int32Array::from(vec![0]), values)
    };
    let batch = batch!["a" => long("a"), "b" => long("b")];
    let mut stream = StreamWriter::try_new(Vec::new(), batch.schema_ref()).unwrap();
    stream.write(&batch).unwrap();
    db.file("in.arrows", stream.into_inner().unwrap());
    db.refuses("append t in.arrows --memory 64MiB", &["dictionaries", "raise --memory"]);
    db.save("in.parquet", &batch);
    db.refuses("append t in.parquet --memory 64MiB", &["one page of each column"]);
    assert_eq!(db.load("append t in.parquet --memory 128MiB")["rows_written"], 1);

    let items = DictionaryArray::<Int32Type>::new(
        Int32Array::from(vec![0; 100]),
        long("a").values().clone(),
    );
    let item = Arc::new(Field::new_list_field(items.data_type().clone(), false));
    let row = batch!["list" => FixedSizeListArray::new(item, 100, Arc::new(items), None)];
    let mut stream = StreamWriter::try_new(Vec::new(), row.schema_ref()).unwrap();
    stream.write(&row).unwrap();
    db.file("in.arrows", stream.into_inner().unwrap());
    db.refuses("append lists in.arrows", &["row 1", "raise --memory"]);
}

#[test]
fn a_load_id_stands_for_the_folders_above_an_archive() {
    let db = table("id Int32, k Int32");
    for folder in ["k=1", "k=2"] {
        db.file(&format!("{folder}/a.zip"), zipped(&[("a.csv", b"id\n1\n")]));
    }
    db.load("append t k=1 --load-id x");
    db.refuses("append t k=2 --load-id x", &["other input"]);
}

#[test]
fn many_small_parquet_files_load_in_order_and_a_damaged_one_is_named() {
    let db = Db::new();
    for number in 0..600 {
        let batch = batch!["k" => Int32Array::from(vec![number % 2]), "n" => Int32Array::from(vec![number])];
        db.save(&format!("in/{number:03}.parquet"), &batch);
    }
    db.load("append all in");
    assert_eq!(db.sql("SELECT count(), uniqExact(n) FROM all"), "600 600");
    db.load("upsert t in --key k --duplicates last");
    assert_eq!(db.rows(), "0 598 | 1 599");

    let whole = std::fs::read(db.path("in/300.parquet")).unwrap();
    db.file("in/300.parquet", &whole[..whole.len() - 9]);
    db.refuses("append t in", &["300.parquet"]);
}
