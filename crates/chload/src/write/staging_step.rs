//! Statements on a load's own tables. They read the target at most.

use crate::base::error::{Error, Result, Retry};
use crate::coordinate::{LoadTables, Role, Workspace};
use crate::publish::retry;
use crate::sql::rows::ROWS_BEFORE;
use crate::sql::{self, Statement};

#[derive(Debug)]
pub(super) enum StagingStep {
    Create(Role, Statement),
    /// A statement that is harmless to repeat.
    Run(Statement),
    Copy(CountedCopy),
    Rename(Role, Role),
    Drop(Role),
}

/// An `INSERT … SELECT` or an `ATTACH PARTITION`, which counts the rows that it adds.
#[derive(Debug)]
pub(super) struct CountedCopy {
    pub statement: Statement,
    pub into: Role,
    /// The rows that `into` holds beforehand; `None` if they must be counted.
    pub rows_before: Option<u64>,
    /// The rows that it must add, if that is certain.
    pub rows: Option<u64>,
}

impl StagingStep {
    pub fn sql(&self, tables: &LoadTables) -> Statement {
        match self {
            Self::Create(_, statement) | Self::Run(statement) => statement.clone(),
            Self::Copy(copy) => copy.sql(copy.rows_before),
            Self::Rename(from, to) => sql::kept::rename(&tables.get(*from), &tables.get(*to)),
            Self::Drop(role) => sql::define::drop_table(&tables.get(*role)),
        }
    }
}

pub(super) async fn run_all(steps: Vec<StagingStep>, workspace: &Workspace) -> Result<()> {
    for step in steps {
        match step {
            StagingStep::Create(role, statement) => workspace.create(role, &statement).await?,
            StagingStep::Run(statement) => retry::repeatable(&workspace.client, &statement).await?,
            StagingStep::Copy(copy) => copy.run(workspace).await?,
            StagingStep::Rename(from, to) => {
                workspace.adopt(to);
                workspace.client.run(&step.sql(&workspace.tables)).await?;
                workspace.disown(from);
            }
            StagingStep::Drop(role) => workspace.drop_table(role).await?,
        }
    }
    Ok(())
}

impl CountedCopy {
    fn sql(&self, rows_before: Option<u64>) -> Statement {
        let statement = self.statement.clone();
        match rows_before {
            Some(rows) if statement.text.contains(ROWS_BEFORE) => {
                statement.bind(ROWS_BEFORE, &rows.to_string())
            }
            _ => statement,
        }
    }

    /// After a lost reply, the statement is sent again only if it added nothing.
    async fn run(&self, workspace: &Workspace) -> Result<()> {
        let client = &workspace.client;
        let count = sql::rows::count(&workspace.table(self.into));
        let before = match self.rows_before {
            Some(rows) => rows,
            None => client.value(&count).await?,
        };
        let statement = self.sql(Some(before));
        // An attempt that a proxy delivers late must not run beside another.
        let query_id = client.query_id()?;
        let mut delays = client.delays();
        loop {
            let lost_reply = match client.run_once_as(&statement, &query_id).await {
                Ok(_) => None,
                Err(error) if error.retry() == Retry::Uncertain => Some(error),
                Err(error) => return Err(error),
            };
            let added = client.value::<u64>(&count).await?.saturating_sub(before);
            if self.rows == Some(added) {
                return Ok(());
            }
            match (lost_reply, self.rows) {
                (None, None) => return Ok(()),
                (None, Some(expected)) => {
                    return Err(Error::conflict(format!(
                        "{added} rows were copied in place of {expected}, so another writer has changed them"
                    )));
                }
                (Some(error), _) if added > 0 => return Err(error),
                (Some(error), _) => tokio::time::sleep(delays.next().ok_or(error)?).await,
            }
        }
    }
}
