//! What the caller may say about how files are read.

use std::path::PathBuf;

use encoding_rs::Encoding;

use super::declare::{declare, heading};
use super::format::Format;
use super::parse::{list, optional_scalar};
use crate::base::choice::choice;
use crate::base::error::{Error, Result};
use crate::convert::Dates;

choice! {
    /// What a backslash does in delimited text.
    Escape {
        /// It is an ordinary character.
        None = "none",
        /// It escapes the character after it, as in `\t`, `\n` and `\\`.
        Backslash = "backslash",
    }
}

declare! {
    #[options(heading = heading::INPUT)]
    /// How files are read. All but `format` apply only to text files and spreadsheets.
    InputOptions {
        /// The format of every file; by default detected.
        format: Option<Format>,
        /// The character between the fields of CSV, or `tab`; by default detected.
        #[option(value_name = "CHAR")]
        delimiter: Option<String>,
        /// The character around CSV cells that hold a delimiter, or `none`; by default `"`.
        #[option(value_name = "CHAR")]
        quote: Option<String>,
        /// `backslash` reads the text of ClickHouse, Postgres and MySQL, and the CSV of Spark.
        escape: Option<Escape>,
        /// Lines of CSV that start with this character are skipped.
        #[option(value_name = "CHAR")]
        comment: Option<String>,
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
        /// The first row of CSV is data. The columns are in the table's order, or else `c1`, `c2` and
        /// so on.
        no_header: bool,
        /// The key of a JSON object under which the array of records stands, such as `data`.
        #[option(value_name = "KEY")]
        records: Option<String>,
        /// The sheet of a spreadsheet, by its name or its position from 1.
        #[serde(deserialize_with = "optional_scalar")]
#[option(value_name = "NAME")]
        sheet: Option<String>,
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
        let marks = [self.delimiter()?, self.quote()?, self.comment()?];
        if let Some(twice) = marks
            .iter()
            .flatten()
            .find(|mark| marks.iter().flatten().filter(|other| other == mark).count() > 1)
        {
            let twice = char::from(*twice);
            return Err(Error::config(format!(
                "only one of --delimiter, --quote and --comment can be {twice:?}"
            )));
        }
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

    /// The quote of delimited text, unless that has none.
    pub(crate) fn quote(&self) -> Result<Option<u8>> {
        match self.quote.as_deref().map(str::as_bytes) {
            None => Ok(Some(b'"')),
            Some(b"none") => Ok(None),
            Some([byte]) if byte.is_ascii_punctuation() && *byte != b'\\' => Ok(Some(*byte)),
            Some(_) => Err(Error::config(
                "--quote takes one punctuation mark other than a backslash, or `none`",
            )),
        }
    }

    pub(crate) fn comment(&self) -> Result<Option<u8>> {
        match self.comment.as_deref().map(str::as_bytes) {
            None => Ok(None),
            Some([byte]) if byte.is_ascii_punctuation() => Ok(Some(*byte)),
            Some(_) => Err(Error::config("--comment takes one punctuation mark, such as '#'")),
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
