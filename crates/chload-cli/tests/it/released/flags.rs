//! The flags of every command, and which command lines parse.

use crate::rig::{Db, Run};

/// One flag as `--help` shows it.
#[derive(Debug)]
struct Flag {
    /// `-` if it has none.
    short: String,
    long: String,
    /// `none`, `optional` or `required`.
    value: &'static str,
    words: Vec<String>,
}

fn flags_in(help: &str) -> Vec<Flag> {
    let mut entries: Vec<String> = Vec::new();
    for line in help.lines() {
        if line.starts_with("  -") || line.starts_with("      --") {
            entries.push(line.trim().to_owned());
        } else if let Some(entry) = entries.last_mut() {
            entry.push_str(&format!(" {}", line.trim()));
        }
    }
    entries.iter().map(|entry| flag(entry)).collect()
}

fn flag(entry: &str) -> Flag {
    let (short, rest) = match entry.split_once(", ") {
        Some((short, rest)) if short.len() == 2 => (short, rest),
        _ => ("-", entry),
    };
    let end = rest.find([' ', '[', '.']).unwrap();
    let value = if rest[end..].starts_with(" <") {
        "required"
    } else if rest[end..].starts_with("[=<") {
        "optional"
    } else {
        "none"
    };
    let mut words = Vec::new();
    if let Some((_, listed)) = rest.split_once("[possible values: ") {
        words.extend(listed.split(']').next().unwrap().split(", ").map(str::to_owned));
    }
    Flag { short: short.to_owned(), long: rest[..end].to_owned(), value, words }
}

#[test]
fn every_flag_keeps_its_names_its_value_and_its_words() {
    let db = Db::new();
    for paragraph in include_str!("flags.txt").split("\n\n").skip(1) {
        let (commands, lines) = paragraph.split_once('\n').unwrap();
        for command in commands.split(' ') {
            let flags = flags_in(&db.run(&format!("{command} --help")).ok());
            for line in lines.lines() {
                let pinned: Vec<&str> = line.split(' ').collect();
                let found = flags.iter().find(|flag| flag.long == pinned[1]);
                let flag = found.unwrap_or_else(|| panic!("{command} has lost {line}"));
                assert!(pinned[0] == "-" || pinned[0] == flag.short, "{command}: {flag:?}");
                // A value that must follow `=` changes no command line that has none.
                let has_gained_one = (pinned[2], flag.value) == ("none", "optional");
                assert!(flag.value == pinned[2] || has_gained_one, "{command}: {flag:?}");
                for word in &pinned[3..] {
                    assert!(flag.words.iter().any(|own| own == word), "{command}: {flag:?}");
                }
            }
        }
    }
}

#[test]
fn the_version_and_completions_need_no_server() {
    let db = Db::new();
    for arguments in ["--version", "-V", "--help", "-h", "help", "help append"] {
        assert!(without_server(&db, arguments).ok().contains("chload"));
    }
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        assert!(without_server(&db, &format!("completions {shell}")).ok().contains("load-id"));
    }
}

/// Runs a command that can reach nothing, so that one which parses ends with status 1.
fn without_server(db: &Db, arguments: &str) -> Run {
    Run::of(db.command(arguments).env_remove("CLICKHOUSE_URL").spawn().unwrap())
}

#[test]
fn these_command_lines_parse() {
    let db = Db::new();
    for arguments in [
        "append t a.csv b.csv - --load-id x",
        "append t f --null -1 --null NA --decimal-comma --skip-rows 2 --no-header",
        "append t f --decimal-comma=false --delimiter tab --encoding x --date-format x",
        "append t f --max-errors 0 --rejects r",
        "append t f --order-by a,b --order-by c --engine x --ttl x --partition-by day(at)",
        "append t f --codec a=x --codec b=y --table-setting a=1 --table-setting a=2",
        "append t f --type `a=b`=String --default a=1=1 --no-default a --no-default b",
        "append t f --rename a=b --rename c=d --cast --timezone x --cluster c --shard-by x",
        "append t f --memory 256MiB --threads 0 --timeout 90 --retries 0 -vv",
        "append t f --memory 1000 --timeout 5m --setting a=1 --setting b= --shard-url 1=x",
        "append t f --staging-endpoint x",
        "append t f --staging x --staging-server-endpoint x --staging-region x \
         --staging-server-credentials --staging-collection x \
         --staging-secret access_key_id=env:A --staging-secret secret_access_key=file:a \
         --staging-secret session_token=env:A --staging-secret account_key=env:A \
         --staging-secret sas=env:A --staging-secret service_account_key=env:A",
        "replace t f --all --atomic --outside error --allow-empty",
        "replace t f --all --on a",
        "replace t f --present --on a",
        "replace t f --present --to 1",
        "replace t f --from -5 --to -1 --on a",
        "replace t f --from -5 --until -1",
        "replace t f --value -1 --value b",
        "upsert t f --key a,b --key c --duplicates last --atomic",
        "read t --columns a,b --columns c --binary a --binary b -o - --timezone x",
        "read t --all",
        "count t --by a --value 1 --on a --memory 1GB --threads 1",
        "delete t --all --dry-run --json -q",
        "run job.toml --from 1 --to 2 --on a",
        "run job.toml --all",
        "watch job.toml --interval 30s --settle 1",
        "check",
        "check t --user u --database d --pin-database --ca-file f --compression lz4",
        "check --url ftp://127.0.0.1",
        "clean --older-than 1h --staging x --staging-endpoint x",
        "sql x --format Anything",
    ] {
        let run = without_server(&db, arguments);
        assert_eq!(run.status, Some(1), "{arguments}: {}", run.stderr);
    }
}

#[test]
fn these_command_lines_exit_with_2() {
    let db = Db::new();
    for arguments in [
        "",
        "load t f",
        "append t",
        "append a.b.c f",
        "append t f --no-such-flag",
        // Flags of another command.
        "append t f --atomic",
        "append t f --outside error",
        "append t f --allow-empty",
        "append t f --duplicates last",
        "append t f --key a",
        "append t f --all",
        "append t f --present",
        "append t f --on a",
        "replace t f --all --key a",
        "replace t f --all --load-id a",
        "replace t f --all --duplicates last",
        "upsert t f --key a --all",
        "upsert t f --key a --load-id a",
        "upsert t f --key a --outside error",
        "upsert t f --key a --allow-empty",
        "read t --present",
        "count t --present",
        "delete t --present",
        "run job.toml --present",
        "watch job.toml --all",
        // No scope, half a window, or two scopes.
        "replace t f",
        "replace t f --on a",
        "replace t f --from 1",
        "replace t f --to 1",
        "replace t f --until 1",
        "replace t f --from 1 --to 2 --until 3",
        "replace t f --all --present",
        "replace t f --all --value 1",
        "replace t f --all --to 1",
        "replace t f --all --from 1 --to 2",
        "replace t f --present --value 1",
        "replace t f --present --from 1 --to 2",
        "replace t f --value 1 --until 2",
        "delete t",
        "delete t --on a",
        "delete t --from 1",
        "delete t --all --value 1",
        "read t --on a",
        "read t --to 1",
        "count t --on a",
        "count t --all --from 1 --to 2",
        "run job.toml --on a",
        "run job.toml --from 1",
        "upsert t f",
        // Flags that need another, or exclude it.
        "append t f --rejects r",
        "append t f --shard-by a",
        "append t f --staging-server-endpoint x",
        "append t f --staging-region x",
        "append t f --staging-secret sas=env:A",
        "append t f --staging-server-credentials",
        "append t f --staging-collection x",
        "clean --staging-region x",
        "check --local db --url x",
        "check --local db --user x",
        "check --local db --ca-file x",
        "check -q -v",
        "append t f --engine a --engine b",
        "append t f --cast --cast",
        // Values of the wrong form.
        "append t f --format xml",
        "append t f --nested deep",
        "append t f --nullable maybe",
        "append t f --schema-evolution all",
        "append t f --decimal-comma=maybe",
        "append t f --skip-rows x",
        "append t f --max-errors x",
        "append t f --threads x",
        "append t f --memory lots",
        "append t f --type a",
        "append t f --codec a",
        "append t f --default a",
        "append t f --rename a",
        "append t f --table-setting a",
        "append t f --staging x --staging-secret sas=literal",
        "append t f --staging x --staging-secret other=env:A",
        "replace t f --all --outside keep",
        "upsert t f --key a --duplicates first",
        "read t --format xml",
        "check --setting a",
        "check --shard-url a=b",
        "check --compression gzip",
        "check --timeout soon",
        "check --retries x",
        "watch job.toml --interval soon",
        "watch job.toml --settle soon",
        "clean --older-than old",
        "completions dos",
    ] {
        let run = without_server(&db, arguments);
        assert_eq!(run.status, Some(2), "{arguments}: {}", run.stderr);
    }
}

#[test]
fn options_that_parse_but_cannot_work_exit_with_1() {
    let db = Db::new();
    db.file("in.csv", "a\n1\n");
    for arguments in [
        "append t in.csv --max-errors 0 --rejects r",
        "append t in.csv --delimiter ab",
        "append t in.csv --encoding martian",
        "append t in.csv --timezone Mars/Olympus",
        "append t in.csv --load-id \"\"",
        "replace t in.csv --from \"\" --to 1 --on a",
        "upsert t in.csv --key b",
    ] {
        db.refuses(arguments, &[]);
    }
}
