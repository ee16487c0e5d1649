//! Deciding what a write will do: the table's columns, the scope, and the route by which the rows
//! are published.
//!
//! Nothing here does I/O. The plan is a function of the table as observed, the input's columns and
//! the options, so it can be made again when the table has changed. Start at [`plan_table`].

mod checks;
mod create;
mod declared_types;
mod evolve;
mod feed;
mod fit;
mod names;
mod planner;
mod pull;
mod request;
pub(crate) mod rollup;
mod route;
mod shape;
mod spread;
mod table_plan;
mod ttl;

pub use declared_types::declare_types;
pub(crate) use feed::Feed;
pub(crate) use fit::Fit;
pub(crate) use names::match_names;
pub(crate) use planner::plan_table;
pub(crate) use pull::{FileColumn, FileSchema, Reading, WITHOUT_PULL};
pub(crate) use request::{Following, Request, Sharding};
pub(crate) use route::{Route, require_unshadowed, superseded_warning};
pub(crate) use shape::{ColumnMapping, Supply};
pub(crate) use spread::csv_columns;
pub(crate) use table_plan::TablePlan;

#[cfg(test)]
pub(crate) mod tests;
