//! The commands in the manual, the help and the examples.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::rig::{Db, Run, Server, comes_by_chance};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// It needs a cluster, so a test among those of replicas follows it.
pub const CLUSTER_GUIDE: &str = "docs/guides/cluster.md";

/// The README and all pages of the manual.
fn pages() -> Vec<PathBuf> {
    let mut pages = vec![root().join("README.md")];
    for folder in ["docs", "docs/guides"] {
        let entries = std::fs::read_dir(root().join(folder)).unwrap();
        pages.extend(entries.map(|entry| entry.unwrap().path()));
    }
    pages.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages
}

/// The blocks of `page` that are fenced as `language`.
fn blocks_of(page: &Path, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(root().join(page)).unwrap();
    let fence = format!("```{language}\n");
    text.split(&fence).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}

fn blocks(language: &str) -> Vec<String> {
    pages().iter().flat_map(|page| blocks_of(page, language)).collect()
}

/// Runs a line in a shell, with standard error in its output.
fn shell(db: &Db, line: &str) -> Run {
    let template = db.command("");
    let folder = Path::new(template.get_program()).parent().unwrap();
    let path = format!("{}:{}", folder.display(), root().join(".venv/bin").display());
    let mut command = Command::new("sh");
    command.args(["-c", &format!("PATH={path}:$PATH; exec 2>&1; {line}")]).current_dir(db.path(""));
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

/// A step's command, which goes on while a quote is open, and what it prints.
fn command_and_output(step: &str) -> (&str, &str) {
    let is_whole =
        |text: &str| ['\'', '"'].iter().all(|quote| text.matches(*quote).count() % 2 == 0);
    let mut line_ends = step.match_indices('\n').map(|(end, _)| end);
    match line_ends.find(|end| is_whole(&step[..*end])) {
        Some(end) => (&step[..end], &step[end + 1..]),
        None => (step, ""),
    }
}

/// Runs the transcripts of `page` from the first to the last, among copies of the examples.
pub fn follow(db: &Db, page: &Path) {
    shell(db, &format!("cp -R {}/. .", root().join("examples").display())).ok();
    let transcript = format!("\n{}", blocks_of(page, "console").concat());
    for step in transcript.split("\n$ ").skip(1) {
        let (command, expected) = command_and_output(step);
        let printed = String::from_utf8(shell(db, command).stdout).unwrap();
        let lines: Vec<&str> = printed.lines().filter(|line| !comes_by_chance(line)).collect();
        assert_eq!(
            without_times(lines.join("\n").trim_end()),
            without_times(expected.trim_end()),
            "{}: {command}",
            page.display()
        );
    }
}

#[test]
fn transcripts_and_guides_show_what_the_commands_print() {
    let server = Server::start("", "");
    for page in pages().iter().filter(|page| !page.ends_with(CLUSTER_GUIDE)) {
        let db = Db::on(&server);
        db.sql("DROP DATABASE IF EXISTS shop SYNC");
        follow(&db, page);
    }
}

const COMMANDS: &str = "append replace upsert read count delete history undo run watch check clean sql completions job-schema";

#[test]
fn the_brief_help_fits_on_one_screen_and_starts_with_an_example() {
    let db = Db::new();
    for command in COMMANDS.split(' ').chain([""]) {
        let help = db.run(&format!("{command} -h")).ok();
        let lines: Vec<&str> = help.lines().collect();
        assert!(lines.len() <= 24 && lines.iter().all(|line| line.len() <= 80), "{help}");
        assert!(lines[3].starts_with(&format!("Example: chload {command}")), "{help}");
        if ["replace", "delete", "read", "count", "run"].contains(&command) {
            assert_eq!(lines[5], "Scope:", "{help}");
            assert!(help.contains("--from <A>") && help.contains("--last <N>"), "{help}");
        }
    }
}

#[test]
fn commands_that_need_a_server_or_bucket_of_their_own_at_least_parse() {
    let db = Db::new();
    let helps: Vec<String> =
        COMMANDS.split(' ').map(|command| db.run(&format!("{command} --help")).ok()).collect();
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
