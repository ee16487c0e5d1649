//! The commands in the manual, the help and the examples.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::rig::{Db, Run, Server, comes_by_chance};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The blocks of the README and the docs that are fenced as `language`.
fn blocks(language: &str) -> Vec<String> {
    let pages = std::fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages
        .chain([root().join("README.md")])
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let fenced = |page: PathBuf| {
        let text = std::fs::read_to_string(page).unwrap();
        text.split(&format!("```{language}\n"))
            .skip(1)
            .map(|rest| rest.split("```").next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    pages.flat_map(fenced).collect()
}

/// Runs a line in a shell, among copies of the examples, with standard error in its output.
fn shell(db: &Db, line: &str) -> Run {
    let template = db.command("");
    let folder = Path::new(template.get_program()).parent().unwrap();
    let mut command = Command::new("sh");
    command
        .args(["-c", &format!("PATH={}:$PATH; exec 2>&1; {line}", folder.display())])
        .current_dir(db.path(""));
    command.envs(template.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Run::of(command.stdout(std::process::Stdio::piped()).spawn().unwrap())
}

/// `text` without its times and ids.
fn without_times(text: &str) -> String {
    let is_time = |word: &str| word.len() == 4 && word.parse::<f32>().is_ok() && word.contains('.');
    let is_id = |word: &str| word.len() == 17 && u64::from_str_radix(&word[..16], 16).is_ok();
    let words = text.split(' ').map(|word| if is_time(word) || is_id(word) { "…" } else { word });
    words.collect::<Vec<_>>().join(" ")
}

#[test]
fn transcripts_show_what_the_commands_print() {
    let db = Db::on(&Server::start("", ""));
    let copying = format!("cp -R {}/. .", root().join("examples").display());
    shell(&db, &copying).ok();
    for block in blocks("console") {
        db.sql("DROP DATABASE IF EXISTS shop SYNC");
        for step in format!("\n{block}").split("\n$ ").skip(1) {
            let (line, expected) = step.split_once('\n').unwrap_or((step, ""));
            let printed = String::from_utf8(shell(&db, line).stdout).unwrap();
            let lines: Vec<&str> = printed.lines().filter(|line| !comes_by_chance(line)).collect();
            assert_eq!(
                without_times(lines.join("\n").trim_end()),
                without_times(expected.trim_end()),
                "{line}"
            );
        }
    }
}

#[test]
fn commands_that_need_a_server_or_bucket_of_their_own_at_least_parse() {
    let db = Db::new();
    let commands =
        "append replace upsert read count delete history undo run watch check clean sql completions job-schema".split(' ');
    let helps: Vec<String> =
        commands.map(|command| db.run(&format!("{command} --help")).ok()).collect();
    assert!(helps.iter().all(|help| help.contains("Examples:")));
    let read = helps[3].split("\n\n").find(|section| section.starts_with("Read:"));
    assert!(read.is_some_and(|section| section.contains("--columns")), "{}", helps[3]);
    let examples =
        helps.iter().filter_map(|help| help.split("Examples:").nth(1)).map(str::to_owned);
    for text in blocks("sh").into_iter().chain(examples) {
        for line in text
            .lines()
            .map(str::trim)
            .filter(|line| line.starts_with("chload ") && !line.contains('>'))
        {
            // An unknown flag ends the command before it does anything, and is found only if all before it parse.
            let line = line.split(" #").next().unwrap();
            let printed =
                String::from_utf8(shell(&db, &format!("{line} --no-such-flag")).stdout).unwrap();
            assert!(printed.contains("unexpected argument '--no-such-flag'"), "{line}: {printed}");
        }
    }
    assert!(db.run("completions bash").ok().contains("--partition-by"));
}

#[test]
fn job_files_in_the_docs_are_valid() {
    let db = Db::new();
    for job in blocks("toml").into_iter().filter(|block| block.contains("[[table]]")) {
        db.file("job.toml", job);
        assert!(!chload::Job::load(db.path("job.toml")).unwrap().subscribers().unwrap().is_empty());
    }
}

#[test]
fn the_quickstart_ends_with_the_corrected_week() {
    let output = Command::new(root().join("examples/quickstart.sh"))
        .env("CHLOAD", env!("CARGO_BIN_EXE_chload"))
        .output()
        .unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(
        output.status.success() && printed.contains("saucer") && !printed.contains("strainer"),
        "{printed}"
    );
}
