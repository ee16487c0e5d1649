//! Statements that need care when their reply is lost.

use crate::base::error::{Error, Result, Retry};
use crate::plan::TablePlan;
use crate::schema::name::TableId;
use crate::server::http::{Client, code};
use crate::sql::{self, Statement};

/// Runs a statement that must take effect exactly once. After a lost reply, `has_happened` looks at
/// the tables; where that cannot be told, `unknown` words the failure.
pub(super) async fn exactly_once<F>(
    client: &Client,
    statement: &Statement,
    has_happened: impl Fn() -> F,
    unknown: impl Fn(Error) -> Error,
) -> Result<()>
where
    F: Future<Output = Result<Option<bool>>>,
{
    let mut delays = client.delays();
    while let Err(error) = client.run_once(statement).await {
        match error.retry() {
            Retry::Uncertain => {}
            Retry::Lost => return Err(unknown(error)),
            Retry::Never | Retry::Unsent => return Err(error),
        }
        match has_happened().await.map_err(&unknown)? {
            Some(true) => break,
            Some(false) => tokio::time::sleep(delays.next().ok_or(error)?).await,
            None => return Err(unknown(error)),
        }
    }
    Ok(())
}

/// Makes the blueprint's changes to `table`.
pub(super) async fn alter(
    client: &Client,
    table: &TableId,
    blueprint: &TablePlan,
    has_rows: bool,
) -> Result<()> {
    for statement in sql::define::alter(table, blueprint, has_rows) {
        match client.run(&statement).await {
            // Removing a default has no IF EXISTS, so it fails when it is repeated after a lost reply.
            Err(error)
                if error.code() == Some(code::BAD_ARGUMENTS)
                    && statement.text.ends_with("REMOVE DEFAULT") => {}
            outcome => drop(outcome?),
        }
    }
    Ok(())
}

/// Runs an `INSERT … SELECT` into `table`, which holds `before` rows, and checks that it adds the
/// `expected` number if that is certain. After a lost reply it is sent again only if nothing landed.
pub(super) async fn copy(
    client: &Client,
    statement: &Statement,
    table: &TableId,
    before: u64,
    expected: Option<u64>,
) -> Result<()> {
    let mut delays = client.delays();
    loop {
        let lost = match client.run_once(statement).await {
            Err(error) if error.retry() != Retry::Uncertain => return Err(error),
            outcome => outcome.err(),
        };
        let added = client.value::<u64>(&sql::rows::count(table)).await?.saturating_sub(before);
        match (lost, expected) {
            (_, Some(expected)) if added == expected => return Ok(()),
            (None, None) => return Ok(()),
            (None, Some(expected)) => {
                return Err(Error::conflict(format!(
                    "{added} rows were copied in place of {expected}, so another writer has changed them"
                )));
            }
            (Some(error), _) => {
                tokio::time::sleep(delays.next().filter(|_| added == 0).ok_or(error)?).await
            }
        }
    }
}
