//! The first request to a server, which asks for its version, time zone and settings.

use std::time::Duration;

use super::request::HttpRequest;
use super::retry::RetryPolicy;
use super::server::{Server, require_recent};
use super::transport::Transport;
use super::{code, rows};
use crate::base::error::{ErrorKind, Result, Retry};
use crate::schema::name::random_id;
use crate::sql::{self, Statement};

/// A server that has never answered gets at most this many retries, so that a wrong address is
/// reported soon.
const RETRIES_IF_UNREACHED: usize = 3;

/// The silence after which the user is told that the server is being waited for.
const NOTICE_AFTER: Duration = Duration::from_secs(5);

/// A setting that changes nothing, and is sent to see whether settings arrive.
const CANARY: &str = "log_comment";

pub(super) async fn greet(transport: &Transport, retry: RetryPolicy) -> Result<Server> {
    let mut delays = retry.delays();
    let mut retries = 0;
    let mut sends_canary = true;
    loop {
        let error = match patiently(transport, ask_for_greeting(transport, sends_canary)).await {
            Ok(server) => return Ok(server),
            Err(error) => error,
        };
        // The refusal shows that settings arrive.
        if sends_canary && matches!(error.code(), Some(code::READONLY | code::SETTING_CONSTRAINT)) {
            sends_canary = false;
            continue;
        }
        let may_retry = match error.retry() {
            Retry::Uncertain => true,
            Retry::Unsent => retries < RETRIES_IF_UNREACHED,
            Retry::Never | Retry::Lost => false,
        };
        if may_retry && let Some(delay) = delays.next() {
            retries += 1;
            tokio::time::sleep(delay).await;
            continue;
        }
        if error.kind() == ErrorKind::Server {
            // A very old server cannot answer the greeting, but can say its version.
            let reply = ask(transport, &sql::catalog::version()).await.unwrap_or_default();
            require_recent(String::from_utf8_lossy(&reply).trim())?;
        }
        return Err(error);
    }
}

/// Waits for `greeting` for the whole timeout, but only once: an idle service of ClickHouse Cloud
/// holds its first request until it is awake.
async fn patiently(
    transport: &Transport,
    greeting: impl Future<Output = Result<Server>>,
) -> Result<Server> {
    let connection = transport.connection();
    let started = tokio::time::Instant::now();
    let mut greeting = std::pin::pin!(greeting);
    let outcome = match tokio::time::timeout(NOTICE_AFTER, &mut greeting).await {
        Ok(outcome) => outcome,
        Err(_) => {
            tracing::info!(
                "waiting up to {:?} for {} to answer; an idle service takes a while to wake",
                connection.timeout,
                connection.url
            );
            greeting.await
        }
    };
    match outcome {
        Err(error) if started.elapsed() >= connection.timeout => {
            Err(error.with_retry(Retry::Never))
        }
        outcome => outcome,
    }
}

async fn ask_for_greeting(transport: &Transport, sends_canary: bool) -> Result<Server> {
    let connection = transport.connection();
    let mut statement = sql::catalog::greeting();
    let sends_canary = sends_canary && !connection.settings.contains_key(CANARY);
    if sends_canary {
        statement.options.push((CANARY.to_owned(), "chload".to_owned()));
    }
    let query_id = random_id()?;
    let request = HttpRequest::first(transport, &statement, &query_id);
    let body = transport.open(request.build()).await?;
    let has_other_id = body.query_id().is_some_and(|id| id != request.full_query_id());
    let greeting = rows::first(rows::parse(&body.collect().await?, connection)?, connection)?;

    let mut server = Server::new(greeting)?;
    if sends_canary && server.value(CANARY) != Some("chload") {
        server.tampering = Some("drops the settings of requests");
    } else if has_other_id {
        server.tampering = Some("changes the query ids of requests");
    }
    Ok(server)
}

/// Runs `statement` once.
async fn ask(transport: &Transport, statement: &Statement) -> Result<Vec<u8>> {
    transport.fetch(HttpRequest::first(transport, statement, &random_id()?).build()).await
}
