//! The commands, their arguments, and the flags that only the command line has.

use std::path::PathBuf;
use std::time::Duration;

use chload::support::duration;
use chload::{Format, TableName};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgAction, Args, Parser, Subcommand};

/// Writes tables into ClickHouse: exactly, atomically, and safe to run again.
#[derive(Debug, Parser)]
#[command(
    name = "chload",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  chload append raw.events events.parquet --local ./warehouse
  chload replace raw.events events.parquet --from 2026-03-01 --to 2026-03-07 --url ch.example.com

Exit status: 0 done; 1 failed, and the target is unchanged; 2 the command line does not parse;
3 the target was altered or partly published, or the outcome is unknown.

Run `chload COMMAND --help` for its options and examples."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Add rows to a table
    #[command(after_help = "\
Examples:
  chload append events 'landing/*.parquet' --partition-by 'month(at)'
  chload append raw.events today.csv --load-id events-2026-03-07 --schema-evolution add")]
    Append(WriteArgs),
    /// Replace a window, some values or the whole of a table
    #[command(
        override_usage = "chload replace [OPTIONS] <--all|--from <A>|--last <N>|--value <V>|--present|--where <SQL>> <TABLE> <INPUT>..."
    )]
    #[command(after_help = "\
Examples:
  chload replace events week.parquet --from 2026-03-01 --to 2026-03-07
  chload replace raw.events events.parquet --partition-by 'day(at)' --last 3d
  chload replace raw.events events.parquet --present=day --views refresh --keep-old 3d
  chload replace raw.vendors vendors.csv --all --atomic")]
    Replace(WriteArgs),
    /// Insert rows, or replace those that have the same key
    #[command(override_usage = "chload upsert [OPTIONS] --key <COL[,COL]> <TABLE> <INPUT>...")]
    #[command(after_help = "\
Examples:
  chload upsert crm.users users.jsonl --key id
  chload upsert shop.stock stock.csv --key store,sku --duplicates last
  chload upsert shop.stock changes.csv --key sku --version-column lsn --delete-when op=d")]
    Upsert(WriteArgs),
    /// Read rows into a file or onto the terminal
    #[command(after_help = "\
Examples:
  chload read raw.events --from 2026-03 --to 2026-03 -o march.parquet
  chload read crm.users --columns id,email --format jsonl")]
    Read(ReadArgs),
    /// Count rows
    #[command(after_help = "\
Examples:
  chload count raw.events
  chload count raw.events --from 2026-03-01 --to 2026-03-07 --by country")]
    Count {
        #[command(flatten)]
        rows: RowsArgs,
        /// Count for each value of this column
        #[arg(long, value_name = "COL", help_heading = "Count")]
        by: Option<String>,
    },
    /// Delete a window, some values or all rows of a table
    #[command(
        override_usage = "chload delete [OPTIONS] <--all|--from <A>|--last <N>|--value <V>|--where <SQL>> <TABLE>"
    )]
    #[command(after_help = "\
Examples:
  chload delete raw.events --from 2024 --to 2024 --dry-run
  chload delete crm.users --on id --value 17 --value 23")]
    Delete(RowsArgs),
    /// List the writes and deletes of the last 90 days, newest first
    #[command(after_help = "\
Examples:
  chload history raw.events
  chload history --json")]
    History {
        /// Only those of this table
        table: Option<TableName>,
    },
    /// Take back a write that had --keep-old
    #[command(after_help = "\
Without --load, it takes the latest write that has not been undone, so each run goes further back.

Examples:
  chload undo raw.events --dry-run
  chload undo raw.events --load 5f0c2e9a41b7d388")]
    Undo {
        /// TABLE or DATABASE.TABLE
        table: TableName,
        /// The id of the write, from its report or the history; this makes the command safe to run again
        #[arg(long, value_name = "ID", help_heading = "Undo")]
        load: Option<String>,
    },
    /// Load every table of a job file once
    #[command(after_help = "\
A job file is TOML. Each [[table]] has a name, an input, and flags as keys:

  [[table]]
  name = \"raw.events\"
  input = \"landing/*.parquet\"
  mode = \"replace\"
  present = true
  partition_by = \"day(at)\"

Examples:
  chload run nightly.toml
  chload run nightly.toml --from 2026-01 --to 2026-02 --dry-run")]
    Run {
        /// The job file
        job: PathBuf,
        /// Load only this table; may be repeated
        #[arg(long, value_name = "TABLE", help_heading = "Run")]
        only: Vec<TableName>,
    },
    /// Load the tables of a job file whenever their inputs change
    #[command(after_help = "\
The job file is that of `chload run`. With new_files_only = true a table takes each file once.

Examples:
  chload watch landing.toml
  chload watch landing.toml --interval 30s --settle 1m --json")]
    Watch {
        /// The job file
        job: PathBuf,
        /// How often the inputs are listed
        #[arg(long, value_name = "D", default_value = "1s", value_parser = duration)]
        interval: Duration,
        /// How long the inputs must stay as they are before a run
        #[arg(long, value_name = "D", default_value = "2s", value_parser = duration)]
        settle: Duration,
    },
    /// Check the connection, and the grants for writing to a table
    #[command(after_help = "\
Examples:
  chload check --url https://ch.example.com:8443 --user loader
  chload check raw.events")]
    Check {
        /// The table whose missing grants to list
        table: Option<TableName>,
    },
    /// Remove what dead loads left, and finish interrupted appends
    #[command(after_help = "\
It also drops the old rows of --keep-old once they have expired.

Examples:
  chload clean
  chload clean --older-than 1h --staging s3://loads/chload")]
    Clean {
        /// Leave alone the loads that began less long ago; live ones are always spared
        #[arg(long, value_name = "D", default_value = "0s", value_parser = duration)]
        older_than: Duration,
    },
    /// Run one statement and print its result
    #[command(after_help = "\
Examples:
  chload sql 'SELECT country, count() FROM events GROUP BY country'
  chload sql 'SHOW CREATE TABLE raw.events' --format TSVRaw")]
    Sql {
        /// The statement
        query: String,
        /// Any output format of ClickHouse [default: a table on a terminal, else TSV]
        #[arg(long)]
        format: Option<String>,
    },
    /// Print the JSON Schema of job files, for editors
    #[command(after_help = "\
Examples:
  chload job-schema > job.schema.json")]
    JobSchema,
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = "\
Examples:
  chload completions fish > ~/.config/fish/completions/chload.fish
  chload completions bash > ~/.local/share/bash-completion/completions/chload")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// A table and its input.
#[derive(Debug, Args)]
pub struct WriteArgs {
    /// TABLE or DATABASE.TABLE; both are created if they are missing
    pub table: TableName,
    /// Files, globs, folders, bucket URLs, or - for standard input
    #[arg(required_unless_present = "--query", conflicts_with = "--query", value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,
}

/// A table whose rows a scope selects.
#[derive(Debug, Args)]
pub struct RowsArgs {
    /// TABLE or DATABASE.TABLE
    pub table: TableName,
    /// The time zone of bounds that have no offset
    #[arg(long, value_name = "ZONE", help_heading = "Scope", display_order = 100)]
    pub timezone: Option<String>,
}

#[derive(Debug, Args)]
pub struct ReadArgs {
    #[command(flatten)]
    pub rows: RowsArgs,
    /// Only these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Read")]
    pub columns: Vec<String>,
    /// Read this String column as bytes, not as text
    #[arg(long, value_name = "COL", help_heading = "Read")]
    pub binary: Vec<String>,
    /// Write to this file or bucket URL, which appears only once it is whole
    #[arg(short, long, value_name = "FILE", help_heading = "Read")]
    pub output: Option<PathBuf>,
    /// The format [default: by the file's extension; a table on a terminal; else csv]
    #[arg(long, value_parser = format_parser(), help_heading = "Read")]
    pub format: Option<Format>,
}

// The flags of every command that talks to a server. A doc comment would replace the command's own.
#[derive(Debug, Default, Args)]
pub struct OutputArgs {
    /// Show what would be done, and change nothing
    #[arg(long, help_heading = "Output")]
    pub dry_run: bool,
    /// Print the result as JSON
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    /// Print only errors and results
    #[arg(short, long, conflicts_with = "verbose", help_heading = "Output")]
    pub quiet: bool,
    /// Also print what was detected, and each statement
    #[arg(short, long, action = ArgAction::Count, help_heading = "Output")]
    pub verbose: u8,
}

impl Command {
    /// The job file that the command names.
    pub fn job(&self) -> Option<&PathBuf> {
        match self {
            Self::Run { job, .. } | Self::Watch { job, .. } => Some(job),
            _ => None,
        }
    }
}

fn format_parser() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(Format::WORDS).try_map(|word| word.parse::<Format>())
}
