//! The flags that say how files are read.

use chload::{Format, InputOptions};
use clap::Args;

use super::word;

#[derive(Debug, Args)]
#[command(next_help_heading = "Input")]
pub struct InputArgs {
    /// The format of the input [default: detected]
    #[arg(long, value_parser = word::<Format>(Format::WORDS))]
    format: Option<Format>,
}

impl InputArgs {
    pub fn options(&self) -> InputOptions {
        let mut options = InputOptions::default();
        options.format = self.format;
        options
    }
}
