//! What every step can say about itself before it runs.

use std::collections::BTreeSet;

use super::grant::Grant;
use crate::base::outcome::Outcome;
use crate::coordinate::{LoadTables, Role};
use crate::sql::Statement;

pub(super) trait Action {
    /// The statements that the step sends if nothing fails, without queries and without those for
    /// the lease and the ledger.
    fn sql(&self, tables: &LoadTables) -> Vec<Statement>;

    /// What the step needs beyond the grants of every load, whichever partitions it is for.
    fn grants(&self) -> Vec<Grant> {
        Vec::new()
    }

    /// Adds what the step does to the report or the plan.
    fn describe(&self, _outcome: &mut Outcome) {}

    /// Whether the lease must be confirmed first. A step that reads from one of the load's tables
    /// need not ask, since whoever takes the lease over drops those tables.
    fn needs_lease_check(&self) -> bool {
        false
    }

    /// Follows any renames in `owned`, the tables that the load drops at its end.
    fn follow_renames(&self, _owned: &mut BTreeSet<Role>) {}
}
