//! The statements that a run would send, gathered in their order. Nothing here does I/O.

use std::collections::BTreeSet;

use super::staging_step::StagingStep;
use crate::coordinate::{LoadTables, Role};
use crate::publish::Publication;
use crate::sql::{self, Statement};

pub(super) struct Transcript {
    statements: Vec<Statement>,
    /// For each shard, the names of the load's tables and those that exist.
    shards: Vec<(LoadTables, BTreeSet<Role>)>,
}

impl Transcript {
    pub fn new(shards: impl Iterator<Item = LoadTables>) -> Self {
        Self {
            statements: Vec::new(),
            shards: shards.map(|tables| (tables, BTreeSet::new())).collect(),
        }
    }

    pub fn send(&mut self, statement: Statement) {
        self.statements.push(statement);
    }

    pub fn stage(&mut self, shard: usize, steps: Vec<StagingStep>) {
        let (tables, owned) = &mut self.shards[shard];
        for step in steps {
            self.statements.push(step.sql(tables));
            if let StagingStep::Create(role, _) = step {
                owned.insert(role);
            } else if let StagingStep::Drop(role) = step {
                owned.remove(&role);
            }
        }
    }

    pub fn publish(&mut self, shard: usize, publication: &Publication) {
        let (tables, owned) = &mut self.shards[shard];
        self.statements.extend(publication.sql(tables, owned));
    }

    /// The statements for a person, ending with those that drop the load's tables.
    pub fn finish(mut self) -> Vec<String> {
        for (tables, owned) in &self.shards {
            let drops = owned.iter().map(|role| sql::define::drop_table(&tables.get(*role)));
            self.statements.extend(drops);
        }
        self.statements.iter().map(Statement::shown).collect()
    }
}
