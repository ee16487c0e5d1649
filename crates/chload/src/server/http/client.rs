//! Sending statements, with retries where those are safe.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::Body;
use reqwest::header::CONTENT_ENCODING;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use super::compress::{compress, content_encoding};
use super::greet::greet;
use super::request::HttpRequest;
use super::retry::RetryPolicy;
use super::session::Session;
use super::transport::Transport;
use super::{Download, Server, rows};
use crate::base::error::{Error, Result, Retry};
use crate::base::thread::on_thread;
use crate::options::{Compression, Connection};
use crate::schema::name::random_id;
use crate::sql::{self, Statement};

/// The body of an insert. It is produced anew for each attempt, and cannot fail part-way: a body
/// that ended early at a block's end would be committed as if it were whole.
pub(crate) type Upload = Arc<dyn Fn() -> Box<dyn Iterator<Item = Bytes> + Send> + Send + Sync>;

/// A handle on one server. Unless it is bound to one replica it keeps no session, so clones serve
/// any number of tasks at once.
#[derive(Clone, Debug)]
pub(crate) struct Client {
    transport: Transport,
    retry: RetryPolicy,
    server: Arc<OnceCell<Server>>,
    /// What `Compression::Auto` has been measured to be, for a loopback address.
    measured_compression: Arc<OnceCell<Compression>>,
    session: Option<Arc<Session>>,
}

/// The body of a successful reply.
type Reply = Vec<u8>;

/// The bytes that are sent to measure the speed of a link.
const LINK_SAMPLE: usize = 2 << 20;

impl Client {
    pub fn new(connection: Connection) -> Result<Self> {
        Ok(Self {
            retry: RetryPolicy { retries: connection.retries, timeout: connection.timeout },
            transport: Transport::new(connection)?,
            server: Arc::default(),
            measured_compression: Arc::default(),
            session: None,
        })
    }

    pub fn connection(&self) -> &Connection {
        self.transport.connection()
    }

    /// The same client with few retries, for work that must not hold up a failure's report.
    pub fn impatient(&self) -> Self {
        let mut client = self.clone();
        client.retry.retries = self.retry.retries.min(2);
        client
    }

    /// A client whose statements all run on one replica, whatever a load balancer does.
    pub fn on_one_replica(&self) -> Result<Self> {
        Ok(Self { session: Some(Arc::new(Session::new()?)), ..self.clone() })
    }

    /// The same client outside its session, for statements that must not queue behind others.
    pub fn on_any_replica(&self) -> Self {
        Self { session: None, ..self.clone() }
    }

    /// Facts about the server, asked for once.
    pub async fn server(&self) -> Result<&Server> {
        self.server.get_or_try_init(|| greet(&self.transport, self.retry)).await
    }

    /// The pauses between the attempts at one request.
    pub fn delays(&self) -> impl Iterator<Item = Duration> + Send + use<> {
        self.retry.delays()
    }

    /// Runs a statement that is harmless to repeat.
    pub async fn run(&self, statement: &Statement) -> Result<Reply> {
        let query_id = random_id()?;
        let request = self.request(statement, &query_id).await?;
        self.fetch(request, Retry::Uncertain).await
    }

    /// Runs a statement that must not run twice. If it fails with [`Retry::Uncertain`], it may
    /// have taken effect, but is no longer running.
    pub async fn run_once(&self, statement: &Statement) -> Result<Reply> {
        let query_id = random_id()?;
        let request = self.request(statement, &query_id).await?;
        let outcome = self.fetch(request, Retry::Unsent).await;
        if outcome.as_ref().is_err_and(|error| error.retry() == Retry::Uncertain) {
            // The server refuses a query whose id is in use, so this ends when the statement has.
            let probe = HttpRequest { statement: &sql::catalog::nothing(), ..request };
            let ended = self.fetch(probe, Retry::Uncertain).await;
            ended.map_err(|error| error.with_retry(Retry::Lost))?;
        }
        outcome
    }

    /// Runs a query, and reads each row as a tuple.
    pub async fn rows<T: DeserializeOwned>(&self, statement: &Statement) -> Result<Vec<T>> {
        rows::parse(&self.run(statement).await?, self.connection())
    }

    /// Runs a query that gives one row.
    pub async fn row<T: DeserializeOwned>(&self, statement: &Statement) -> Result<T> {
        rows::first(self.rows(statement).await?, self.connection())
    }

    /// Runs a query that gives one column.
    pub async fn column<T: DeserializeOwned>(&self, statement: &Statement) -> Result<Vec<T>> {
        let rows: Vec<(T,)> = self.rows(statement).await?;
        Ok(rows.into_iter().map(|(value,)| value).collect())
    }

    /// Runs a query that gives one value.
    pub async fn value<T: DeserializeOwned>(&self, statement: &Statement) -> Result<T> {
        rows::first(self.column(statement).await?, self.connection())
    }

    /// Starts a query whose result is read as it comes.
    pub async fn download(&self, statement: &Statement, tolerated: Retry) -> Result<Download> {
        let query_id = random_id()?;
        let mut request = self.request(statement, &query_id).await?;
        request.wait_for_end = false;
        self.repeat(tolerated, || self.transport.open(request.build())).await
    }

    /// Runs an `INSERT` of about `size` bytes. It is sent again when its reply is lost, so it must
    /// carry a deduplication token, or rows that do no harm twice.
    pub async fn insert(&self, statement: &Statement, rows: Upload, size: usize) -> Result<Reply> {
        let query_id = random_id()?;
        let request = self.request(statement, &query_id).await?;
        let head = Bytes::from(format!("{}\n", statement.text));
        let mut body: Upload = Arc::new(move || Box::new([head.clone()].into_iter().chain(rows())));
        let compression = self.compression_for(size).await;
        let encoding = content_encoding(compression);
        if encoding.is_some() {
            let chunks = on_thread(move || {
                compress(compression, body()).map_err(|cause| Error::disk("compress", cause))
            })
            .await?;
            body = Arc::new(move || Box::new(chunks.clone().into_iter()));
        }
        let attempt = || {
            let chunks = futures_util::stream::iter(body().map(Ok::<_, Infallible>));
            let mut request = request.with_body(Body::wrap_stream(chunks));
            if let Some(encoding) = encoding {
                request = request.header(CONTENT_ENCODING, encoding);
            }
            self.transport.fetch(request)
        };
        self.repeat(Retry::Uncertain, attempt).await
    }

    /// The compression for an upload of `size` bytes. A loopback address may be a tunnel to
    /// anywhere, so before the first large upload to one, the link is measured.
    pub async fn compression_for(&self, size: usize) -> Compression {
        match self.connection().compression {
            Compression::Auto if !self.connection().is_loopback() => Compression::Zstd,
            Compression::Auto if size >= 4 * LINK_SAMPLE => {
                *self.measured_compression.get_or_init(|| self.measure_link()).await
            }
            chosen => chosen,
        }
    }

    /// Chooses compression if a sample is slow to send three times in a row. Once is not enough,
    /// because a busy machine also makes it slow.
    async fn measure_link(&self) -> Compression {
        let sample = sql::catalog::link_probe(LINK_SAMPLE);
        let empty = sql::catalog::nothing();
        for _ in 0..3 {
            let start = Instant::now();
            let _ = self.run(&empty).await;
            let round_trip = start.elapsed();
            let sent = self.run(&sample).await;
            let upload_time = start.elapsed().saturating_sub(round_trip * 2);
            if sent.is_err() || upload_time < Duration::from_millis(40) {
                return Compression::None;
            }
        }
        Compression::Zstd
    }

    /// The request for a statement in this client's session. The first one greets the server.
    async fn request<'a>(
        &'a self,
        statement: &'a Statement,
        query_id: &'a str,
    ) -> Result<HttpRequest<'a>> {
        Ok(HttpRequest {
            transport: &self.transport,
            statement,
            query_id,
            server: Some(self.server().await?),
            session: self.session.as_deref(),
            wait_for_end: true,
        })
    }

    async fn fetch(&self, request: HttpRequest<'_>, tolerated: Retry) -> Result<Reply> {
        self.repeat(tolerated, || self.transport.fetch(request.build())).await
    }

    /// Repeats `attempt` by the retry policy, and holds the session, if there is one, meanwhile.
    async fn repeat<T, F>(&self, tolerated: Retry, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let Some(session) = &self.session else {
            return self.retry.repeat(tolerated, attempt).await;
        };
        let _in_use = session.lock().await;
        let reply = self.retry.repeat(tolerated, attempt).await?;
        session.mark_open();
        Ok(reply)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::server::http::code;
    use crate::server::local::Local;

    #[tokio::test]
    async fn a_client_on_one_replica_runs_on_no_other() {
        let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [first, second] =
            folders.each_ref().map(|folder| Local::new(folder.path()).start().unwrap());
        let pinned = Client::new(first.connection()).unwrap().on_one_replica().unwrap();
        let ask = Statement::new("SELECT 1 + sleep(0.05)");
        assert_eq!(
            tokio::try_join!(pinned.value::<u8>(&ask), pinned.value::<u8>(&ask)).unwrap(),
            (1, 1)
        );

        // What a load balancer does: the same request reaches another server.
        let diverted =
            Client { session: pinned.session.clone(), ..Client::new(second.connection()).unwrap() };
        assert_eq!(diverted.run(&ask).await.unwrap_err().code(), Some(code::SESSION_NOT_FOUND));
        assert_eq!(diverted.on_any_replica().value::<u8>(&ask).await.unwrap(), 1);
    }
}
