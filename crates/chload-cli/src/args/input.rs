//! The flags that say how files are read.

use std::path::PathBuf;

use chload::{Format, InputOptions};
use clap::Args;

use super::word;

#[derive(Debug, Args)]
#[command(next_help_heading = "Input")]
pub struct InputArgs {
    /// The format of the input [default: detected]
    #[arg(long, value_parser = word::<Format>(Format::WORDS))]
    format: Option<Format>,
    /// The character between the fields of CSV, or `tab` [default: detected]
    #[arg(long, value_name = "CHAR")]
    delimiter: Option<String>,
    /// The encoding of text, such as windows-1250 or shift_jis [default: detected]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// A word that stands for null in every column of text (repeatable)
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    null: Vec<String>,
    /// How dates are written, such as '%d/%m/%Y' [default: detected]
    #[arg(long, value_name = "PATTERN")]
    date_format: Option<String>,
    /// Read 1.234,5 as a number; with =false, 1,234.5 [default: detected]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    decimal_comma: Option<bool>,
    /// How many lines precede the header [default: detected]
    #[arg(long, value_name = "N")]
    skip_rows: Option<usize>,
    /// The first row of CSV is data, and the columns are c1, c2, …
    #[arg(long)]
    no_header: bool,
    /// Leave out up to N bad rows of text, and load the rest
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_errors: u64,
    /// Write each row that is left out, with its reason, to FILE as JSON Lines
    #[arg(long, value_name = "FILE", requires = "max_errors")]
    rejects: Option<PathBuf>,
}

impl InputArgs {
    pub fn options(&self) -> InputOptions {
        let mut options = InputOptions::default();
        options.format = self.format;
        options.delimiter.clone_from(&self.delimiter);
        options.encoding.clone_from(&self.encoding);
        options.null.clone_from(&self.null);
        options.date_format.clone_from(&self.date_format);
        options.decimal_comma = self.decimal_comma;
        options.skip_rows = self.skip_rows;
        options.no_header = self.no_header;
        options.max_errors = self.max_errors;
        options.rejects.clone_from(&self.rejects);
        options
    }
}
