//! The help of `-h`, which fits on one screen: an example, the scope, and the flags that most runs need.

use clap::builder::StyledStr;
use clap::{Arg, ArgAction, Command};

const SCOPE: [&str; 7] = ["all", "from", "to", "last", "value", "present", "on"];

/// `grammar` with a brief help for itself and for each command.
pub fn with_brief_help(grammar: Command) -> Command {
    let mut page = page(&grammar, "chload COMMAND [OPTIONS]")
        .after_help("`chload COMMAND -h` explains a command, and `--help` lists all its flags.");
    for command in grammar.get_subcommands() {
        let name = command.get_name().to_owned();
        page = page.subcommand(Command::new(name).about(about(command)));
    }
    grammar.override_help(page.render_help()).mut_subcommands(|command| {
        let help = help_of(&command);
        command.override_help(help)
    })
}

/// What follows the name of `command`, and its main flags besides the scope.
fn essentials(command: &str) -> (&'static str, &'static [&'static str]) {
    match command {
        "append" => (
            "TABLE INPUT...",
            &["load-id", "partition-by", "order-by", "schema-evolution", "url", "local", "dry-run"],
        ),
        "replace" => ("TABLE INPUT... SCOPE", &["views", "keep-old", "dry-run"]),
        "upsert" => (
            "TABLE INPUT... --key COL",
            &["key", "version-column", "delete-when", "partial", "url", "local", "dry-run"],
        ),
        "read" => ("TABLE [SCOPE]", &["output", "columns", "format"]),
        "count" => ("TABLE [SCOPE]", &["by", "url", "json"]),
        "delete" => ("TABLE SCOPE", &["views", "keep-old", "dry-run"]),
        "history" | "check" => ("[TABLE]", &["url", "local", "json"]),
        "undo" => ("TABLE", &["load", "url", "local", "dry-run"]),
        "run" => ("JOB [SCOPE]", &["only", "dry-run", "json"]),
        "watch" => ("JOB", &["interval", "settle", "json"]),
        "clean" => ("", &["older-than", "url", "local", "dry-run"]),
        "sql" => ("QUERY", &["format", "url", "local"]),
        "completions" => ("SHELL", &[]),
        _ => ("", &[]),
    }
}

fn help_of(command: &Command) -> StyledStr {
    let name = command.get_name();
    let (arguments, main_flags) = essentials(name);
    let mut footer = format!("`chload {name} --help` has the rest.");
    if flag_named(command, "url").is_some() && !main_flags.contains(&"url") {
        footer += " The server is --url or CLICKHOUSE_URL.";
    }
    let usage = format!("chload {name} {arguments}");
    let mut page = page(command, usage.trim_end()).after_help(footer);
    for (heading, names) in [("Scope", &SCOPE[..]), ("Main options", main_flags)] {
        for name in names {
            if let Some(flag) = flag_named(command, name) {
                page = page.arg(shortened(flag, name).help_heading(heading));
            }
        }
    }
    page.render_help()
}

fn flag_named<'a>(command: &'a Command, name: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|flag| flag.get_long() == Some(name))
}

/// A command that is only there to be shown. It starts with the first example of `command`.
fn page(command: &Command, usage: &str) -> Command {
    let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let example = examples.lines().map(str::trim).find(|line| line.starts_with("chload "));
    let template = format!(
        "{{about}}\n\nUsage:   {usage}\nExample: {}\n\n{{all-args}}{{after-help}}",
        example.unwrap_or_default()
    );
    Command::new("chload")
        .about(about(command))
        .help_template(template)
        .max_term_width(80)
        .disable_help_flag(true)
        .disable_help_subcommand(true)
}

fn about(command: &Command) -> StyledStr {
    command.get_about().cloned().unwrap_or_default()
}

/// `flag` with only the first clause of its help, and without its relations to other flags.
fn shortened(flag: &Arg, name: &'static str) -> Arg {
    let help = flag.get_help().map(ToString::to_string).unwrap_or_default();
    let ends = [". ", "; ", " [default"].iter().filter_map(|end| help.find(end));
    let clause = &help[..ends.min().unwrap_or(help.len())];
    let short = Arg::new(name).long(name).short(flag.get_short()).help(clause.to_owned());
    let needs_value = flag.get_action().takes_values() && !flag.is_require_equals_set();
    match flag.get_value_names() {
        Some(names) if needs_value => short.value_names(names),
        _ if needs_value => short.value_name(name.to_uppercase()),
        _ => short.action(ArgAction::SetTrue),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flag_that_a_page_names_exists() {
        for command in crate::args::grammar().get_subcommands() {
            let mut names = essentials(command.get_name()).1.to_vec();
            if command.get_name() == "replace" {
                names.extend(SCOPE);
            }
            for name in names {
                assert!(flag_named(command, name).is_some(), "{command} --{name}");
            }
        }
    }
}
