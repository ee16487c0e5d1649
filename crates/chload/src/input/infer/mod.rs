//! Inferring the types and notations of text columns from all of their cells.
//!
//! [`scan`] reads the input once, and counts for each column what its cells could be read as.
//! Counts add up in any order, so neither the order of the rows nor the number of threads changes
//! the outcome. [`decide`] turns the counts into types. What the cells leave open is never guessed
//! in silence: a new column stays text, with a warning, and a load into a column that exists fails.
//! Both messages name the flag that answers the question.

mod decide;
mod numbers;
mod profile;
mod shape;
mod survey;
mod times;
mod votes;

pub(super) use decide::{Remarks, decide};
pub(super) use profile::Goal;
pub(crate) use survey::Survey;
pub(super) use survey::{Profiles, scan};
