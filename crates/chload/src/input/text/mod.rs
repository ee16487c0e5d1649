//! What CSV and JSON share: bytes as UTF-8, lines, blocks of records, and columns of cells.
//!
//! No byte is replaced or dropped on the way. What is invalid in a file's encoding stays invalid,
//! so that its row is refused with its line. The entry point is [`open`], which hides compression
//! and encodings.

pub(super) mod block;
pub(super) mod cells;
mod encoding;
mod foreign;
pub(super) mod lines;
mod open;
mod origin;
mod packing;
pub(super) mod stream;

pub(crate) use cells::NullKind;
pub(super) use open::{PlainText, SAMPLE_BYTES, open};
pub(crate) use origin::{BadRow, Origin, Syntax, over_limit};
pub(super) use origin::{shown, undecodable};
pub(crate) use packing::Packing;
