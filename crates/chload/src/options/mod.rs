//! What a caller can ask for.
//!
//! An option is declared once, as a field in a [`declare!`](declare::declare) block. The command
//! builds its flags from the declarations, and job files and Python read their keys by them, so all
//! three fill in the same structs. A check belongs with its struct, where all three get it. A front
//! end only decides how to answer an option that its call does not take. Start at [`WriteOptions`].

mod connection;
mod connection_options;
pub(crate) mod declare;
mod delete_when;
mod format;
mod input;
pub(crate) mod keys;
mod mode;
mod mode_options;
pub(crate) mod parse;
mod percent;
mod query;
pub(crate) mod scope;
pub(crate) mod spelling;
mod sql_fragment;
pub(crate) mod staging;
pub(crate) mod value;
mod write;

pub use connection::{Compression, Connection};
pub use connection_options::ConnectionOptions;
pub use delete_when::DeleteWhen;
pub use format::Format;
pub(crate) use input::can_delimit;
pub use input::{Escape, InputOptions};
pub use mode::{Duplicates, Mode, ModeName};
pub use mode_options::ModeOptions;
pub use percent::Percent;
pub use query::{Query, QueryOptions};
pub(crate) use sql_fragment::{BoundSql, fragment};
pub use write::{MatchNames, Memory, Nullability, Outside, SchemaEvolution, Views, WriteOptions};
