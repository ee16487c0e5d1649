//! Which command takes which flags, and what is refused before anything runs.

use std::ffi::OsString;

use chload::support::{
    ConnectionOptions, ModeName, ModeOptions, QueryOptions, ScopeOptions, Spelling,
};
use chload::support::{heading, missing_scope};
use chload::{InputOptions, Staging, WriteOptions};
use clap::error::ErrorKind;
use clap::{Arg, ArgGroup, Args, CommandFactory, FromArgMatches};

use super::brief::with_brief_help;
use super::command::{Cli, Command, OutputArgs};
use super::flags::{Flags, flags_of};
use super::staging::secret_flag;

/// A command line that has parsed.
pub struct Invocation {
    pub command: Command,
    pub output: OutputArgs,
    pub flags: Flags,
}

/// All commands with all their flags.
pub fn grammar() -> clap::Command {
    Cli::command().mut_subcommands(with_flags)
}

pub fn parse(arguments: &[OsString]) -> Result<Invocation, clap::Error> {
    let mut grammar = grammar();
    if arguments.iter().any(|argument| argument == "-h") {
        grammar = with_brief_help(grammar);
    }
    let mut matches = grammar.try_get_matches_from_mut(arguments)?;
    let command = Cli::from_arg_matches(&matches)?.command;
    let (name, matches) = matches.remove_subcommand().unwrap_or_default();
    let output = match command {
        Command::Completions { .. } | Command::JobSchema => OutputArgs::default(),
        _ => OutputArgs::from_arg_matches(&matches)?,
    };
    let flags = Flags(matches);
    if let Err(error) = check_combinations(&command, &flags) {
        let mut usage = grammar.find_subcommand(&name).unwrap_or(&grammar).clone();
        return Err(usage.error(ErrorKind::ArgumentConflict, error));
    }
    Ok(Invocation { command, output, flags })
}

/// A command line that does not parse, in the form of any other failure.
pub fn usage_as_json(error: &clap::Error) -> serde_json::Value {
    let text = error.to_string();
    let cause = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    let message = cause.split_whitespace().collect::<Vec<_>>().join(" ");
    serde_json::json!({"kind": "usage", "message": message, "hint": "--help lists the options", "retryable": false})
}

/// Runs the library's checks of which options go together, and which a command needs. A scope's
/// bounds are read only when the command runs.
fn check_combinations(command: &Command, flags: &Flags) -> chload::Result<()> {
    flags.read::<ConnectionOptions>()?.check(Spelling::Flag)?;
    let scope = flags.scope_options()?;
    scope.check(Spelling::Flag)?;
    match command {
        Command::Replace(_) if !scope.is_given() => Err(missing_scope("replace", Spelling::Flag)),
        Command::Delete(_) if !scope.is_given() => Err(missing_scope("delete", Spelling::Flag)),
        Command::Upsert(_) => flags.read::<ModeOptions>()?.require_key(Spelling::Flag),
        _ => Ok(()),
    }
}

/// Stands for [`OutputArgs`] among the headings of declared options.
const OUTPUT: &str = "Output";

/// The flags that have the server read from a bucket. Those that say how need one of them.
const BUCKET_USE: &str = "bucket use";

/// The headings whose flags `command` takes, in the order of its help.
fn headings(command: &str) -> &'static [&'static str] {
    use heading::{COLUMNS, CONNECTION, INPUT, LAYOUT, MODE, RESOURCES, SAFETY, SCOPE, STAGING};
    match command {
        "append" | "replace" | "upsert" => {
            &[INPUT, LAYOUT, COLUMNS, STAGING, CONNECTION, RESOURCES, OUTPUT, SCOPE, MODE, SAFETY]
        }
        "delete" | "run" => &[SCOPE, SAFETY, CONNECTION, RESOURCES, OUTPUT],
        "read" | "count" => &[SCOPE, CONNECTION, RESOURCES, OUTPUT],
        "clean" => &[STAGING, CONNECTION, RESOURCES, OUTPUT],
        "completions" | "job-schema" => &[],
        _ => &[CONNECTION, RESOURCES, OUTPUT],
    }
}

fn with_flags(mut command: clap::Command) -> clap::Command {
    let name = command.get_name().to_owned();
    let flags = declared_flags(name.parse().ok());
    for &heading in headings(&name) {
        if heading == OUTPUT {
            command = OutputArgs::augment_args(command);
        }
        let title = match heading {
            heading::MODE => name[..1].to_uppercase() + &name[1..],
            _ => heading.to_owned(),
        };
        for (_, flag) in flags.iter().filter(|(under, _)| *under == heading) {
            command = command.arg(with_relations(flag.clone()).help_heading(&title));
        }
    }
    let uses = ["--staging", "--pull"].map(clap::Id::from).into_iter();
    let uses: Vec<_> =
        uses.filter(|id| command.get_arguments().any(|flag| flag.get_id() == id)).collect();
    if !uses.is_empty() {
        command = command.group(ArgGroup::new(BUCKET_USE).args(uses));
    }
    if name == "clean" {
        let help = "Also delete the objects that dead loads left under this URL";
        command = command.mut_arg("--staging", |flag| flag.help(help).display_order(0));
    }
    command
}

/// Each flag that a write in `mode` may take, with its heading. Without a mode, these are the flags
/// that other commands may take.
fn declared_flags(mode: Option<ModeName>) -> Vec<(&'static str, Arg)> {
    let mut declared = flags_of::<InputOptions>();
    declared.extend(flags_of::<QueryOptions>());
    declared.extend(flags_of::<ModeOptions>());
    declared.extend(flags_of::<WriteOptions>());
    declared.extend(flags_of::<ScopeOptions>());
    declared.extend(flags_of::<ConnectionOptions>());
    for (option, flag) in flags_of::<Staging>() {
        declared.push((option, flag.requires(BUCKET_USE)));
    }
    let mut flags = Vec::new();
    for (option, flag) in declared {
        let is_taken = match mode {
            Some(mode) => option.modes.contains(&mode),
            None => !option.needs_input,
        };
        if is_taken {
            flags.push((option.heading, flag));
        }
    }
    flags.push((heading::STAGING, secret_flag().requires(BUCKET_USE)));
    flags
}

/// These combinations are usage errors of the command, although job files and Python pass them on.
/// A check for a new option belongs in the library, where all three get it.
fn with_relations(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "--rejects" => flag.requires("--max-errors"),
        "--shard-by" => flag.requires("--cluster"),
        "--local" => flag.conflicts_with_all(["--user", "--ca-file"]),
        _ => flag,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_grammar_is_consistent() {
        super::grammar().debug_assert();
    }
}
