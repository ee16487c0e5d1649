//! The one interface behind which every format is read.
//!
//! [`open`] gives the decoders of a dataset. All of them have the same columns, though perhaps in
//! another order, and their tasks in turn are the rows of the input.

mod dispatch;
mod open;
#[cfg(test)]
mod tests;
mod text;

pub(super) use dispatch::Decoder;
pub(super) use open::open;
pub(super) use text::TextDecoder;
