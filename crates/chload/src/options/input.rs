//! What the caller may say about how files are read.

use std::path::PathBuf;

use encoding_rs::Encoding;

use crate::base::error::{Error, Result};
use crate::convert::Dates;
use crate::options::Format;

/// How files are read. Whatever is not set is detected. All but `format` apply to text files only.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct InputOptions {
    /// The format of every file.
    pub format: Option<Format>,
    /// The character between fields, or `tab`.
    pub delimiter: Option<String>,
    /// The text encoding, such as `utf-8`, `utf-16le`, `windows-1250` or `shift_jis`.
    pub encoding: Option<String>,
    /// Words that stand for null in every column. The empty word keeps rows of only empty cells.
    #[serde(deserialize_with = "crate::options::parse::list")]
    pub null: Vec<String>,
    /// How dates are written, as a `strftime` pattern such as `%d/%m/%Y`.
    pub date_format: Option<String>,
    /// Whether `1,5` is one and a half, and `1.500` fifteen hundred.
    pub decimal_comma: Option<bool>,
    /// How many lines precede the header.
    pub skip_rows: Option<usize>,
    /// The first row is data, and the columns are `c1`, `c2` and so on.
    pub no_header: bool,
    /// How many bad rows may be left out before the load fails.
    pub max_errors: u64,
    /// The file that gets each bad row with its reason, as JSON Lines.
    pub rejects: Option<PathBuf>,
}

impl InputOptions {
    pub(crate) fn check(&self) -> Result<()> {
        if self.rejects.is_some() && self.max_errors == 0 {
            return Err(Error::config("--rejects needs --max-errors")
                .with_hint("say how many bad rows may be left out, as in --max-errors 100"));
        }
        self.delimiter().and(self.encoding()).and(self.dates()).map(drop)
    }

    pub(crate) fn delimiter(&self) -> Result<Option<u8>> {
        let byte = |text: &str| match text.as_bytes() {
            b"tab" | b"\\t" => Ok(b'\t'),
            [byte] if can_delimit(*byte) => Ok(*byte),
            _ => Err(Error::config(format!("--delimiter cannot be {text:?}"))
                .with_hint("give one ASCII character other than a quote or a letter, or `tab`")),
        };
        self.delimiter.as_deref().map(byte).transpose()
    }

    pub(crate) fn encoding(&self) -> Result<Option<&'static Encoding>> {
        let known = |label: &str| {
            let named = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
            // Python spells them `latin-1` and `utf-8-sig`.
            let bare = label.trim_end_matches("-sig").replace(['-', '_'], "");
            named(label).or_else(|| named(&bare)).ok_or_else(|| {
                Error::config(format!("unknown encoding {label:?}"))
                    .with_hint("use a name such as utf-8, utf-16le, windows-1252 or shift_jis")
            })
        };
        self.encoding.as_deref().map(known).transpose()
    }

    pub(crate) fn dates(&self) -> Result<Dates> {
        self.date_format.as_deref().map_or(Ok(Dates::Iso), Dates::pattern)
    }
}

pub(crate) fn can_delimit(byte: u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_alphanumeric() && !b"\"\r\n".contains(&byte)
}
