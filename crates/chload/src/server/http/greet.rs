//! The first request to a server, which asks for its version, time zone and settings.

use std::time::Duration;

use super::request::HttpRequest;
use super::retry::RetryPolicy;
use super::server::{Server, require_recent};
use super::transport::Transport;
use super::{failure, rows};
use crate::base::error::{ErrorKind, Result, Retry};
use crate::schema::name::random_id;
use crate::sql::{self, Statement};

/// A server that has never answered gets at most this many retries, so that a wrong address is
/// reported soon.
const RETRIES_IF_UNREACHED: usize = 3;

pub(super) async fn greet(transport: &Transport, retry: RetryPolicy) -> Result<Server> {
    let connection = transport.connection();
    let mut delays = retry.delays();
    let mut retries = 0;
    loop {
        let error = match ask_for_greeting(transport).await {
            Ok(reply) => {
                let greeting = rows::first(rows::parse(&reply, connection)?, connection)?;
                return Server::new(greeting);
            }
            Err(error) => error,
        };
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

async fn ask_for_greeting(transport: &Transport) -> Result<Vec<u8>> {
    let connection = transport.connection();
    let limit = connection.timeout.min(Duration::from_secs(30));
    match tokio::time::timeout(limit, ask(transport, &sql::catalog::greeting())).await {
        Ok(outcome) => outcome,
        Err(_) => Err(failure::broken("no answer", connection).with_retry(Retry::Never)),
    }
}

/// Runs `statement` once, outside any session.
async fn ask(transport: &Transport, statement: &Statement) -> Result<Vec<u8>> {
    let request = HttpRequest {
        transport,
        statement,
        query_id: &random_id()?,
        server: None,
        session: None,
        wait_for_end: true,
    };
    transport.fetch(request.build()).await
}
