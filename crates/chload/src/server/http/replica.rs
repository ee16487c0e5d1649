//! Keeping requests on one server, whatever a load balancer does.
//!
//! An HTTP session exists on one server only, and every other refuses a request that demands it. So
//! a session is opened by asking who answers, and is used only if that is the right server. A session
//! runs one statement at a time, so there are as many as there are requests at once.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::fence::{self, Fence};
use super::request::{HttpRequest, Routing, SessionUse};
use super::server::tampered;
use super::transport::Transport;
use super::{code, failure, rows};
use crate::base::error::{Result, Retry};
use crate::base::thread::lock;
use crate::schema::name::random_id;
use crate::sql;

/// How many requests in a row may reach other servers before the right one counts as unreachable.
const MOST_MISROUTES: usize = 24;

/// One server among those that an address leads to.
#[derive(Debug)]
pub(super) struct Replica {
    pub identity: String,
    pub version: String,
    /// Sent with every request, for a balancer that routes by it, as that of ClickHouse Cloud can.
    tag: String,
    idle: Mutex<Vec<Session>>,
}

#[derive(Debug)]
struct Session {
    id: String,
    last_used: Instant,
}

impl Replica {
    /// Whichever server answers next. With `reconnects`, the connection to it is closed afterwards.
    pub async fn find(transport: &Transport, reconnects: bool) -> Result<Self> {
        let tag = random_id()?;
        let (session, identity, version) = open_session(transport, &tag, reconnects).await?;
        Ok(Self { identity, version, tag, idle: Mutex::new(vec![session]) })
    }

    /// Fails if a request that demands an unknown session is run all the same.
    pub async fn require_sessions(&self, transport: &Transport) -> Result<()> {
        let id = random_id()?;
        let routing = routing(transport, &id, SessionUse::Demands, &self.tag);
        let statement = sql::catalog::identify_server();
        let request = HttpRequest::first(transport, &statement, &id).routed(Some(routing));
        match transport.fetch(request.build()).await {
            Ok(_) => Err(tampered("drops the parameter session_check")),
            Err(error) if error.code() == Some(code::SESSION_NOT_FOUND) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Has `request` run on this server, at most once.
    pub async fn fetch(
        &self,
        request: HttpRequest<'_>,
        fence: Option<&Fence>,
        build: impl Fn(HttpRequest<'_>) -> reqwest::RequestBuilder,
    ) -> Result<Vec<u8>> {
        let transport = request.transport;
        let mut session = None;
        for misroutes in 0..MOST_MISROUTES {
            // A balancer that picks per connection needs a new one. Only some requests close theirs,
            // so that the right one stays open.
            let reconnects = misroutes % 3 == 2;
            if let Some(fence) = fence {
                fence.pass().await?;
            }
            if session.is_none() {
                session = self.session(transport, reconnects).await?;
            }
            let Some(Session { id, .. }) = &session else {
                continue;
            };
            // The session was last used before this check, which is what bounds a late request.
            if fence.is_some_and(|fence| !fence.is_fresh()) {
                continue;
            }
            let routing =
                Routing { reconnects, ..routing(transport, id, SessionUse::Demands, &self.tag) };
            let reply = transport.fetch(build(request.routed(Some(routing)))).await;
            match &reply {
                Err(error) if error.code() == Some(code::SESSION_NOT_FOUND) => {
                    // The server may also have restarted, and then only a new session will do.
                    if misroutes % 8 == 7 {
                        session = None;
                    }
                    continue;
                }
                // The request may yet arrive, so its session is left to expire.
                Err(error) if error.retry() != Retry::Never => {}
                _ => lock(&self.idle).push(Session { id: id.clone(), last_used: Instant::now() }),
            }
            return reply;
        }
        Err(failure::replica_unreached())
    }

    /// An idle session, or a new one. It is `None` if another server has answered.
    async fn session(&self, transport: &Transport, reconnects: bool) -> Result<Option<Session>> {
        let usable = timeout(transport) * 4 / 5;
        let idle = lock(&self.idle).pop().filter(|session| session.last_used.elapsed() < usable);
        if idle.is_some() {
            return Ok(idle);
        }
        match open_session(transport, &self.tag, reconnects).await {
            Ok((session, identity, _)) if identity == self.identity => Ok(Some(session)),
            Ok(_) => Ok(None),
            // The caller's own request has not been sent.
            Err(error) if error.retry() == Retry::Uncertain => Err(error.with_retry(Retry::Unsent)),
            Err(error) => Err(error),
        }
    }
}

/// Opens a session, and gives it with the identity and the version of its server.
async fn open_session(
    transport: &Transport,
    tag: &str,
    reconnects: bool,
) -> Result<(Session, String, String)> {
    let id = random_id()?;
    let routing = Routing { reconnects, ..routing(transport, &id, SessionUse::Opens, tag) };
    let statement = sql::catalog::identify_server();
    let request = HttpRequest::first(transport, &statement, &id).routed(Some(routing));
    let reply = transport.fetch(request.build()).await?;
    let connection = transport.connection();
    let (identity, version) = rows::first(rows::parse(&reply, connection)?, connection)?;
    Ok((Session { id, last_used: Instant::now() }, identity, version))
}

fn routing<'a>(
    transport: &Transport,
    session: &'a str,
    usage: SessionUse,
    tag: &'a str,
) -> Routing<'a> {
    Routing { session, usage, timeout: timeout(transport), tag, reconnects: false }
}

fn timeout(transport: &Transport) -> Duration {
    fence::session_timeout(transport.connection().lease_expiry)
}
