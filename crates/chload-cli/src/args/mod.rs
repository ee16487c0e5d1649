//! The command line.
//!
//! Only the commands, their arguments and the flags that no other front end has are written here.
//! All other flags are built from the library's declarations of its options. Start at [`parse`].

mod brief;
mod command;
mod flags;
mod grammar;
mod staging;

pub use command::{Command, OutputArgs, ReadArgs, RowsArgs, WriteArgs};
pub use flags::Flags;
pub use grammar::{Invocation, grammar, parse, usage_as_json};
