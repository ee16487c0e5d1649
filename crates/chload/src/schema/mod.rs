//! Tables as ClickHouse describes them: names, column types, engines and partition keys.
//!
//! Nothing here does I/O. A name reaches SQL only through [`name::quote`]. Start at
//! [`table::Table`].

pub(crate) mod keeper;
pub(crate) mod lex;
pub(crate) mod name;
pub(crate) mod partition;
pub(crate) mod table;
pub(crate) mod types;
pub(crate) mod user_sql;
pub(crate) mod view;
