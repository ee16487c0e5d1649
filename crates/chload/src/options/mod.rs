//! What a caller can ask for.

mod connection;
mod format;
mod input;
mod mode;
pub(crate) mod parse;
pub(crate) mod scope;
mod sql_fragment;
pub(crate) mod staging;
mod write;

pub use connection::{Compression, Connection};
pub use format::Format;
pub use input::InputOptions;
pub(crate) use input::can_delimit;
pub use mode::{Duplicates, Mode};
pub(crate) use sql_fragment::fragment;
pub use write::{Memory, Nullability, Outside, SchemaEvolution, WriteOptions};
