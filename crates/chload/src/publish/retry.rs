//! Statements that need care when their reply is lost.

use crate::base::error::{Error, Result, Retry};
use crate::server::http::{Client, code};
use crate::sql::Statement;

/// Why a statement that must take effect exactly once was given up.
pub(super) enum Unconfirmed {
    /// It has had no effect.
    NotRun(Error),
    /// Whether it has had its effect cannot be told.
    Unknown(Error),
}

/// How a statement that has taken effect was answered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Answer {
    AtOnce,
    /// An attempt got no reply, so a proxy may yet deliver it.
    AfterSilence,
}

/// Runs a statement that must take effect exactly once. After a lost reply, `has_happened` looks at
/// the tables, and gives `None` if they do not tell.
pub(super) async fn exactly_once<F>(
    client: &Client,
    statement: &Statement,
    has_happened: impl Fn() -> F,
) -> Result<Answer, Unconfirmed>
where
    F: Future<Output = Result<Option<bool>>>,
{
    let mut delays = client.delays();
    let mut answer = Answer::AtOnce;
    while let Err(error) = client.run_once(statement).await {
        match error.retry() {
            Retry::Uncertain => answer = Answer::AfterSilence,
            // A `Replicated` database has run it here, and has waited in vain for another replica.
            Retry::Never
                if matches!(error.code(), Some(code::TIMEOUT_EXCEEDED | code::UNFINISHED)) =>
            {
                return match has_happened().await.map_err(Unconfirmed::Unknown)? {
                    Some(false) => Err(Unconfirmed::NotRun(error)),
                    _ => Err(Unconfirmed::Unknown(error)),
                };
            }
            Retry::Lost => return Err(Unconfirmed::Unknown(error)),
            // A proxy may have sent it twice, and passed on the refusal of the second.
            Retry::Never if matches!(has_happened().await, Ok(Some(true))) => break,
            Retry::Never | Retry::Unsent => return Err(Unconfirmed::NotRun(error)),
        }
        match has_happened().await.map_err(Unconfirmed::Unknown)? {
            Some(true) => break,
            Some(false) => {
                let delay = delays.next().ok_or(Unconfirmed::NotRun(error))?;
                tokio::time::sleep(delay).await;
            }
            None => return Err(Unconfirmed::Unknown(error)),
        }
    }
    Ok(answer)
}

/// Runs a statement that is harmless to repeat, such as those of [`crate::sql::alter`].
pub(crate) async fn repeatable(client: &Client, statement: &Statement) -> Result<()> {
    let Err(error) = client.run(statement).await else {
        return Ok(());
    };
    // `REMOVE DEFAULT` has no `IF EXISTS`, so it fails when it is repeated after a lost reply.
    if error.code() == Some(code::BAD_ARGUMENTS) && statement.text.ends_with("REMOVE DEFAULT") {
        return Ok(());
    }
    // This is how a statement says that it has not waited for a replica that is down.
    if error.code() == Some(code::UNFINISHED) && statement.has("alter_sync", "2") {
        return Ok(());
    }
    Err(error)
}
