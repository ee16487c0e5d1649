//! Sending statements, with retries where those are safe.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::header::CONTENT_ENCODING;
use reqwest::{Body, RequestBuilder};
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use super::compress::{compress, content_encoding};
use super::fence::Fence;
use super::greet::greet;
use super::replica::Replica;
use super::request::HttpRequest;
use super::retry::RetryPolicy;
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

/// A handle on an address, or on one of the servers behind it. Clones serve any number of tasks at
/// once.
#[derive(Clone, Debug)]
pub(crate) struct Client {
    transport: Transport,
    retry: RetryPolicy,
    server: Arc<OnceCell<Server>>,
    /// What `Compression::Auto` has been measured to be, for a loopback address.
    measured_compression: Arc<OnceCell<Compression>>,
    replica: Option<Arc<Replica>>,
    fence: Option<Fence>,
    /// Settings that go with each statement, besides its own.
    settings: &'static [(&'static str, &'static str)],
    /// The id of the change that it works for, with which its query ids begin.
    change: Option<Arc<str>>,
    /// The database of the tables that the user's SQL names without one.
    database: Option<Arc<str>>,
}

/// The body of a successful reply.
type Reply = Vec<u8>;

/// The bytes that are sent to measure the speed of a link.
const LINK_SAMPLE: usize = 2 << 20;

/// The search for the servers behind an address ends after this many known ones in a row, for each
/// that is known.
const PROBES_PER_SERVER: usize = 8;

impl Client {
    pub fn new(connection: Connection) -> Result<Self> {
        Ok(Self {
            retry: RetryPolicy { retries: connection.retries, timeout: connection.timeout },
            transport: Transport::new(connection)?,
            server: Arc::default(),
            measured_compression: Arc::default(),
            replica: None,
            fence: None,
            settings: &[],
            change: None,
            database: None,
        })
    }

    /// A client for the same work at another address.
    pub fn at(&self, connection: Connection) -> Result<Self> {
        Ok(Self { change: self.change.clone(), ..Self::new(connection)? })
    }

    /// The same client for the write, delete or undo of this `id`.
    pub fn for_change(&self, id: &str) -> Self {
        Self { change: Some(id.into()), ..self.clone() }
    }

    /// The same client for statements that hold the user's SQL, whose tables are in the connection's
    /// database unless it names another.
    pub async fn for_user_sql(&self) -> Result<Self> {
        let database = self.connection().database.as_str();
        let mut client = self.clone();
        // The server refuses every statement in a database that is yet to be created.
        if database != "default"
            && !self.column::<String>(&sql::catalog::database_engine(database)).await?.is_empty()
        {
            client.database = Some(database.into());
        }
        Ok(client)
    }

    pub fn query_id(&self) -> Result<String> {
        match &self.change {
            Some(change) => Ok(format!("{change}-{}", random_id()?)),
            None => random_id(),
        }
    }

    pub fn connection(&self) -> &Connection {
        self.transport.connection()
    }

    /// The same client with few retries, for work that must not hold up a failure's report.
    pub fn impatient(&self) -> Self {
        self.with_retries(self.retry.retries.min(2))
    }

    pub fn with_retries(&self, retries: usize) -> Self {
        let mut client = self.clone();
        client.retry.retries = retries;
        client
    }

    pub fn with_settings(&self, settings: &'static [(&'static str, &'static str)]) -> Self {
        Self { settings, ..self.clone() }
    }

    /// A client whose statements all run on one server, whatever a load balancer does.
    pub async fn on_one_server(&self) -> Result<Self> {
        if self.replica.is_some() {
            return Ok(self.clone());
        }
        self.server().await?;
        let replica = self.find_replica(false).await?;
        let check = || replica.require_sessions(&self.transport);
        self.retry.repeat(Retry::Uncertain, check).await?;
        self.bound_to(replica).await
    }

    /// A client for each of the servers that the address is seen to lead to.
    pub async fn on_each_server(&self) -> Result<Vec<Self>> {
        self.server().await?;
        let mut clients: Vec<Self> = Vec::new();
        let mut known_in_a_row = 0;
        while known_in_a_row < PROBES_PER_SERVER * clients.len().max(1) {
            let replica = self.find_replica(true).await?;
            known_in_a_row += 1;
            if !clients.iter().any(|client| client.identity() == Some(&replica.identity)) {
                clients.push(self.bound_to(replica).await?);
                known_in_a_row = 0;
            }
        }
        Ok(clients)
    }

    async fn find_replica(&self, reconnects: bool) -> Result<Replica> {
        self.retry.repeat(Retry::Uncertain, || Replica::find(&self.transport, reconnects)).await
    }

    async fn bound_to(&self, replica: Replica) -> Result<Self> {
        let is_greeted = replica.version == self.server().await?.version;
        let mut client = Self { replica: Some(Arc::new(replica)), fence: None, ..self.clone() };
        if !is_greeted {
            // In a rolling upgrade, the replicas know different settings and statements.
            let statement = sql::catalog::greeting();
            let query_id = self.query_id()?;
            let request = HttpRequest::first(&self.transport, &statement, &query_id);
            let reply = client.fetch(request, Retry::Uncertain).await?;
            let greeting = rows::first(rows::parse(&reply, self.connection())?, self.connection())?;
            client.server = Arc::new(OnceCell::from(Server::new(greeting)?));
        }
        Ok(client)
    }

    /// Text that only its server gives, if the client stays on one.
    pub fn identity(&self) -> Option<&str> {
        self.replica.as_ref().map(|replica| replica.identity.as_str())
    }

    /// The same client on one server, with requests that must pass `fence`.
    pub fn fenced_by(&self, fence: &Fence) -> Self {
        Self { fence: Some(fence.clone()), ..self.clone() }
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
        let query_id = self.query_id()?;
        let request = self.request(statement, &query_id).await?;
        self.fetch(request, Retry::Uncertain).await
    }

    /// Runs such statements in order, until one fails.
    pub async fn run_all(&self, statements: &[Statement]) -> Result<()> {
        for statement in statements {
            self.run(statement).await?;
        }
        Ok(())
    }

    /// Runs a statement that must not run twice. If it fails with [`Retry::Uncertain`], it may
    /// have taken effect, but is no longer running.
    pub async fn run_once(&self, statement: &Statement) -> Result<Reply> {
        self.run_once_as(statement, &self.query_id()?).await
    }

    /// The same under a given id. Of the attempts that share one, the server runs one at a time.
    pub async fn run_once_as(&self, statement: &Statement, query_id: &str) -> Result<Reply> {
        let request = self.request(statement, query_id).await?;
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

    /// Starts a query whose result is read as it comes, on any server behind the address.
    pub async fn download(&self, statement: &Statement, tolerated: Retry) -> Result<Download> {
        let query_id = self.query_id()?;
        let mut request = self.request(statement, &query_id).await?;
        request.wait_for_end = false;
        let open = || self.transport.open(request.build());
        let opened = self.retry.repeat(tolerated, open).await;
        let mut body =
            opened.map_err(|error| error.reworded(|message| statement.redact(message)))?;
        if !self.server().await?.release.cuts_failed_replies() {
            body.distrust_end();
        }
        Ok(Download::new(body))
    }

    /// Runs an `INSERT` of about `size` bytes. It is sent again when its reply is lost, so it must
    /// carry a deduplication token, or rows that do no harm twice.
    pub async fn insert(&self, statement: &Statement, rows: Upload, size: usize) -> Result<Reply> {
        let query_id = self.query_id()?;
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
        let build = |request: HttpRequest<'_>| {
            let chunks = futures_util::stream::iter(body().map(Ok::<_, Infallible>));
            let mut request = request.with_body(Body::wrap_stream(chunks));
            if let Some(encoding) = encoding {
                request = request.header(CONTENT_ENCODING, encoding);
            }
            request
        };
        self.send(request, Retry::Uncertain, build).await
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

    /// The request for a statement. The first one greets the server.
    async fn request<'a>(
        &'a self,
        statement: &'a Statement,
        query_id: &'a str,
    ) -> Result<HttpRequest<'a>> {
        Ok(HttpRequest {
            transport: &self.transport,
            statement,
            settings: self.settings,
            database: self.database.as_deref(),
            query_id,
            server: Some(self.server().await?),
            routing: None,
            wait_for_end: true,
        })
    }

    async fn fetch(&self, request: HttpRequest<'_>, tolerated: Retry) -> Result<Reply> {
        self.send(request, tolerated, |request| request.build()).await
    }

    /// Sends what `build` makes of `request`, and repeats that by the retry policy.
    async fn send(
        &self,
        request: HttpRequest<'_>,
        tolerated: Retry,
        build: impl Fn(HttpRequest<'_>) -> RequestBuilder,
    ) -> Result<Reply> {
        let attempt = || async {
            match &self.replica {
                Some(replica) => replica.fetch(request, self.fence.as_ref(), &build).await,
                None => self.transport.fetch(build(request)).await,
            }
        };
        let reply = self.retry.repeat(tolerated, attempt).await;
        reply.map_err(|error| error.reworded(|message| request.statement.redact(message)))
    }
}
