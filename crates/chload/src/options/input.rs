//! What the caller may say about how files are read.

use std::path::PathBuf;

use encoding_rs::Encoding;

use super::declare::{declare, heading};
use super::format::Format;
use super::parse::list;
use crate::base::error::{Error, Result};
use crate::convert::Dates;

declare! {
    #[options(heading = heading::INPUT)]
    /// How files are read. All but `format` apply to text files only.
    InputOptions {
        /// The format of every file; by default detected.
        format: Option<Format>,
        /// The character between the fields of CSV, or `tab`; by default detected.
        #[option(value_name = "CHAR")]
        delimiter: Option<String>,
        /// The encoding of text, such as `windows-1250` or `shift_jis`; by default detected.
        #[option(value_name = "NAME")]
        encoding: Option<String>,
        /// A word that stands for null in every column of text; may be repeated. The empty word
        /// keeps rows of only empty cells.
        #[serde(deserialize_with = "list")]
        #[option(value_name = "WORD", leading_dash = true)]
        null: Vec<String>,
        /// How dates are written, as a `strftime` pattern such as `%d/%m/%Y`; by default detected.
        #[option(value_name = "PATTERN")]
        date_format: Option<String>,
        /// Numbers are written as 1.234,5, or with `=false` as 1,234.5; by default detected.
        #[option(value_name = "BOOL")]
        decimal_comma: Option<bool>,
        /// How many lines precede the header; by default detected.
        #[option(value_name = "N")]
        skip_rows: Option<usize>,
        /// The first row of CSV is data, and the columns are `c1`, `c2` and so on.
        no_header: bool,
        /// How many bad rows of text may be left out before the load fails; by default none.
        #[option(value_name = "N")]
        max_errors: u64,
        /// The file that gets each row that is left out, with its reason, as JSON Lines.
        #[option(value_name = "FILE")]
        rejects: Option<PathBuf>,
    }
}

impl InputOptions {
    pub(crate) fn check(&self) -> Result<()> {
        if self.rejects.is_some() && self.max_errors == 0 {
            return Err(Error::config("--rejects needs --max-errors")
                .with_hint("say how many bad rows may be left out, as in --max-errors 100"));
        }
        self.delimiter()?;
        self.encoding()?;
        self.dates()?;
        Ok(())
    }

    pub(crate) fn delimiter(&self) -> Result<Option<u8>> {
        let Some(text) = &self.delimiter else {
            return Ok(None);
        };
        match text.as_bytes() {
            b"tab" | b"\\t" => Ok(Some(b'\t')),
            [byte] if can_delimit(*byte) => Ok(Some(*byte)),
            _ => Err(Error::config(format!("--delimiter cannot be {text:?}"))
                .with_hint("give one ASCII character other than a quote or a letter, or `tab`")),
        }
    }

    pub(crate) fn encoding(&self) -> Result<Option<&'static Encoding>> {
        let Some(label) = &self.encoding else {
            return Ok(None);
        };
        // Python's names, such as `latin-1` and `utf-8-sig`, are known once they are bare.
        let bare = label.trim_end_matches("-sig").replace(['-', '_'], "");
        for name in [label, &bare] {
            if let Some(encoding) = Encoding::for_label_no_replacement(name.as_bytes()) {
                return Ok(Some(encoding));
            }
        }
        Err(Error::config(format!("unknown encoding {label:?}"))
            .with_hint("use a name such as utf-8, utf-16le, windows-1252 or shift_jis"))
    }

    pub(crate) fn dates(&self) -> Result<Dates> {
        self.date_format.as_deref().map_or(Ok(Dates::Iso), Dates::pattern)
    }
}

pub(crate) fn can_delimit(byte: u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_alphanumeric() && !b"\"\r\n".contains(&byte)
}
