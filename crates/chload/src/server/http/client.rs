//! Sending statements, with retries where those are safe.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use futures_util::future::OptionFuture;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE};
use reqwest::{Body, Certificate, RequestBuilder, Response};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use super::{Compression, Connection, Download, Server, code, failure, server};
use crate::base::error::{Error, ErrorKind, Result, Retry, shorten};
use crate::schema::name::random_id;
use crate::sql::{self, Statement};

/// The body of an insert. It is produced anew for each attempt, and cannot fail part-way: a body
/// that ended early at a block's end would be committed as if it were whole.
pub(crate) type Upload = Arc<dyn Fn() -> Box<dyn Iterator<Item = Bytes> + Send> + Send + Sync>;

/// A handle on one server. Unless it is bound to one replica it keeps no session, so clones serve
/// any number of tasks at once.
#[derive(Clone, Debug)]
pub(crate) struct Client {
    http: reqwest::Client,
    connection: Arc<Connection>,
    password: SecretString,
    server: Arc<OnceCell<Server>>,
    compression: Arc<OnceCell<Compression>>,
    retries: usize,
    session: Option<Arc<Session>>,
}

/// A session exists on one server only, so a request that demands it runs there or not at all.
#[derive(Debug)]
struct Session {
    id: String,
    is_open: AtomicBool,
    /// A session runs one statement at a time.
    turn: tokio::sync::Mutex<()>,
}

/// The body of a successful reply.
type Reply = Vec<u8>;

impl Client {
    pub fn new(connection: Connection) -> Result<Self> {
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("chload/", env!("CARGO_PKG_VERSION")))
            // A redirect would carry the credentials to another host.
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(connection.timeout.min(Duration::from_secs(10)))
            .tcp_keepalive(Duration::from_secs(30))
            // Older servers close idle connections after 3 s.
            .pool_idle_timeout(Duration::from_secs(2));
        if connection.is_loopback() {
            builder = builder.no_proxy();
        }
        if connection.url.scheme() == "http" && connection.is_loopback() {
            // Loading the system's certificates takes longer than a small load does.
            builder = builder.tls_certs_only([]);
        } else if let Some(path) = &connection.ca_file {
            let unusable =
                |why: String| Error::config(format!("--ca-file {}: {why}", path.display()));
            let pem = std::fs::read(path).map_err(|cause| unusable(cause.to_string()))?;
            let roots = Certificate::from_pem_bundle(&pem).ok().filter(|roots| !roots.is_empty());
            builder = builder
                .tls_certs_merge(roots.ok_or_else(|| unusable("no PEM certificate".into()))?);
        }
        Ok(Self {
            http: builder.build().map_err(|cause| failure::transport(cause, &connection))?,
            password: connection.password.reveal()?.into(),
            retries: connection.retries,
            connection: Arc::new(connection),
            server: Arc::default(),
            compression: Arc::default(),
            session: None,
        })
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// The same client with few retries, for work that must not hold up a failure's report.
    pub fn impatient(&self) -> Self {
        Self { retries: self.retries.min(2), ..self.clone() }
    }

    /// A client whose statements all run on one replica, whatever a load balancer does.
    pub fn on_one_replica(&self) -> Result<Self> {
        let session = Session { id: random_id()?, is_open: false.into(), turn: Default::default() };
        Ok(Self { session: Some(Arc::new(session)), ..self.clone() })
    }

    /// The same client, for statements that must not wait for their turn on one replica.
    pub fn on_any_replica(&self) -> Self {
        Self { session: None, ..self.clone() }
    }

    /// Facts about the server, asked for once.
    pub async fn server(&self) -> Result<&Server> {
        self.server.get_or_try_init(|| self.greet()).await
    }

    async fn greet(&self) -> Result<Server> {
        let statement = sql::catalog::greeting();
        let patience = self.connection.timeout.min(Duration::from_secs(30));
        let mut delays = self.delays().enumerate();
        let reply = loop {
            let request = self.request(&statement, None, &random_id()?, true);
            let attempt = self.finish(request.body(statement.text.clone()));
            let outcome = tokio::time::timeout(patience, attempt).await;
            let silent = || failure::broken("no answer", &self.connection).with_retry(Retry::Never);
            match (outcome.unwrap_or_else(|_| Err(silent())), delays.next()) {
                // A server that was never there is reported soon.
                (Err(error), Some((tries, delay)))
                    if error.retry() == Retry::Uncertain
                        || (error.retry() == Retry::Unsent && tries < 3) =>
                {
                    tokio::time::sleep(delay).await;
                }
                (Err(error), _) if error.kind() == ErrorKind::Server => {
                    // A very old server cannot answer the greeting, but can say what it is.
                    let ask = sql::catalog::version();
                    let request = self.request(&ask, None, &random_id()?, true);
                    let reply = self.finish(request.body(ask.text)).await.unwrap_or_default();
                    server::require_recent(String::from_utf8_lossy(&reply).trim())?;
                    return Err(error);
                }
                (outcome, _) => break outcome?,
            }
        };
        Server::new(self.only(self.parse(&reply)?)?)
    }

    /// The pauses between the attempts at one request.
    pub fn delays(&self) -> impl Iterator<Item = Duration> + Send + use<> {
        ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(75))
            .with_max_delay(Duration::from_secs(4))
            .with_max_times(self.retries)
            .with_jitter()
            .build()
    }

    /// Runs a statement that is harmless to repeat.
    pub async fn run(&self, statement: &Statement) -> Result<Reply> {
        let (server, id) = (self.server().await?, random_id()?);
        let attempt = || self.finish(self.with_text(statement, server, &id));
        self.retrying(Retry::Uncertain, attempt).await
    }

    /// Runs a statement that must not run twice. If it fails with [`Retry::Uncertain`], it may
    /// have taken effect, but is no longer running.
    pub async fn run_once(&self, statement: &Statement) -> Result<Reply> {
        let (server, id) = (self.server().await?, random_id()?);
        let attempt = || self.finish(self.with_text(statement, server, &id));
        let outcome = self.retrying(Retry::Unsent, attempt).await;
        if outcome.as_ref().is_err_and(|error| error.retry() == Retry::Uncertain) {
            // The server refuses a query whose id is in use, so this ends when the statement has.
            let probe = sql::catalog::nothing();
            let attempt = || self.finish(self.with_text(&probe, server, &id));
            let ended = self.retrying(Retry::Uncertain, attempt).await;
            ended.map_err(|error| error.with_retry(Retry::Lost))?;
        }
        outcome
    }

    /// Runs a query, and reads each row as a tuple.
    pub async fn rows<T: DeserializeOwned>(&self, statement: &Statement) -> Result<Vec<T>> {
        self.parse(&self.run(statement).await?)
    }

    /// Runs a query that gives one row.
    pub async fn row<T: DeserializeOwned>(&self, statement: &Statement) -> Result<T> {
        self.only(self.rows(statement).await?)
    }

    /// Runs a query that gives one column.
    pub async fn column<T: DeserializeOwned>(&self, statement: &Statement) -> Result<Vec<T>> {
        let rows: Vec<(T,)> = self.rows(statement).await?;
        Ok(rows.into_iter().map(|(value,)| value).collect())
    }

    /// Runs a query that gives one value.
    pub async fn value<T: DeserializeOwned>(&self, statement: &Statement) -> Result<T> {
        self.only(self.column(statement).await?)
    }

    /// Starts a query whose result is read as it comes.
    pub async fn download(&self, statement: &Statement, retry: Retry) -> Result<Download> {
        let (server, id) = (self.server().await?, random_id()?);
        let attempt = || {
            let request = self.request(statement, Some(server), &id, false);
            self.start(request.body(statement.text.clone()))
        };
        Ok(Download::new(self.retrying(retry, attempt).await?, self.connection.clone()))
    }

    /// Runs an `INSERT` of about `size` bytes. It is sent again when its reply is lost, so it must
    /// carry a deduplication token, or rows that do no harm twice.
    pub async fn insert(&self, statement: &Statement, rows: Upload, size: usize) -> Result<Reply> {
        let (server, id) = (self.server().await?, random_id()?);
        let head = Bytes::from(format!("{}\n", statement.text));
        let mut body: Upload = Arc::new(move || Box::new([head.clone()].into_iter().chain(rows())));
        let compression = self.compression_for(size).await;
        if compression.encoding().is_some() {
            let compress =
                move || compression.apply(body()).map_err(|e| Error::disk("compress", e));
            let chunks = crate::base::thread::on_thread(compress).await?;
            body = Arc::new(move || Box::new(chunks.clone().into_iter()));
        }
        let attempt = || {
            let mut request = self.request(statement, Some(server), &id, true);
            if let Some(encoding) = compression.encoding() {
                request = request.header(CONTENT_ENCODING, encoding);
            }
            let chunks = body().map(Ok::<_, std::convert::Infallible>);
            self.finish(request.body(Body::wrap_stream(futures_util::stream::iter(chunks))))
        };
        self.retrying(Retry::Uncertain, attempt).await
    }

    /// A loopback address may be a tunnel to anywhere, so before a large upload to one, a sample
    /// is timed. The best of three counts, since a busy machine also makes one look slow.
    pub async fn compression_for(&self, size: usize) -> Compression {
        const SAMPLE: usize = 2 << 20;
        let measure = || async {
            let (sample, empty) = (sql::catalog::link_probe(SAMPLE), sql::catalog::nothing());
            let mut quickest = Duration::MAX;
            for _ in 0..3 {
                let start = Instant::now();
                let _ = self.run(&empty).await;
                let base = start.elapsed();
                let sent = self.run(&sample).await.is_ok();
                quickest = quickest.min(start.elapsed().saturating_sub(base * 2));
                if !sent || quickest < Duration::from_millis(40) {
                    return Compression::None;
                }
            }
            Compression::Zstd
        };
        match self.connection.compression {
            Compression::Auto if !self.connection.is_loopback() => Compression::Zstd,
            Compression::Auto if size >= 4 * SAMPLE => *self.compression.get_or_init(measure).await,
            chosen => chosen,
        }
    }

    /// Repeats `attempt` after failures that are at most as doubtful as `tolerated`.
    async fn retrying<T, F>(&self, tolerated: Retry, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        /// A balancer that leads elsewhere this often in a row has lost the replica.
        const DETOURS: usize = 200;
        let _turn =
            OptionFuture::from(self.session.as_ref().map(|session| session.turn.lock())).await;
        let (mut delays, started, mut detours) = (self.delays(), Instant::now(), 0);
        let attempts = u32::try_from(self.retries).unwrap_or(u32::MAX).saturating_add(1);
        let patience = self.connection.timeout.saturating_mul(attempts);
        loop {
            let error = match attempt().await {
                Err(error) if error.retry() == Retry::Unsent || error.retry() == tolerated => error,
                outcome => {
                    let opened = self.session.iter().filter(|_| outcome.is_ok());
                    opened.for_each(|session| session.is_open.store(true, Ordering::Relaxed));
                    return outcome;
                }
            };
            let delay = match error.code() {
                // An earlier attempt that is still running is waited for, and is no new failure.
                Some(code::QUERY_IS_RUNNING | code::SESSION_IS_LOCKED)
                    if started.elapsed() < patience =>
                {
                    Some(Duration::from_millis(100))
                }
                Some(code::SESSION_NOT_FOUND) => {
                    detours += 1;
                    (detours < DETOURS).then_some(Duration::from_millis(5))
                }
                _ => delays.next(),
            };
            let Some(delay) = delay else {
                return Err(error);
            };
            tracing::debug!("trying again in {delay:.1?}: {}", error.message());
            tokio::time::sleep(delay).await;
        }
    }

    fn request(
        &self,
        statement: &Statement,
        server: Option<&Server>,
        id: &str,
        buffered: bool,
    ) -> RequestBuilder {
        tracing::debug!("{}", shorten(statement.text.trim_end(), 2000));
        let mut pairs = self.connection.settings.clone();
        for (name, value) in statement.settings() {
            if pairs.contains_key(name) || server.is_some_and(|server| server.needs(name, &value)) {
                pairs.insert(name.to_owned(), value);
            }
        }
        let mut url = self.connection.url.clone();
        let mut query = url.query_pairs_mut();
        query.extend_pairs(&pairs).extend_pairs(&statement.options);
        query.append_pair("query_id", &format!("chload-{id}"));
        if let Some(session) = self.session.as_ref().filter(|_| server.is_some()) {
            let check = if session.is_open.load(Ordering::Relaxed) { "1" } else { "0" };
            query.extend_pairs([
                ("session_id", &*session.id),
                ("session_check", check),
                ("session_timeout", "3600"),
            ]);
        }
        if buffered {
            // The status then tells of any failure, however late.
            query.append_pair("wait_end_of_query", "1");
        }
        for (name, value) in statement.params.iter().filter(|_| !statement.is_form()) {
            query.append_pair(&format!("param_{name}"), value);
        }
        drop(query);
        let password = self.password.expose_secret();
        self.http.post(url).basic_auth(&self.connection.user, Some(password))
    }

    fn with_text(&self, statement: &Statement, server: &Server, id: &str) -> RequestBuilder {
        let request = self.request(statement, Some(server), id, true);
        if !statement.is_form() {
            return request.body(statement.text.clone());
        }
        let boundary = format!("chload-{id}");
        let mut form = Vec::new();
        let mut field = |disposition: String, value: &[u8]| {
            let head =
                format!("--{boundary}\r\nContent-Disposition: form-data; {disposition}\r\n\r\n");
            [head.as_bytes(), value, b"\r\n"].iter().for_each(|part| form.extend_from_slice(part));
        };
        field("name=\"query\"".to_owned(), statement.text.as_bytes());
        for (name, value) in &statement.params {
            field(format!("name=\"param_{name}\""), value.as_bytes());
        }
        if let Some((name, rows)) = &statement.table {
            field(format!("name=\"{name}\"; filename=\"{name}\""), rows);
        }
        form.extend_from_slice(format!("--{boundary}--\r\n").as_bytes());
        request.header(CONTENT_TYPE, format!("multipart/form-data; boundary={boundary}")).body(form)
    }

    /// Sends a request, and waits for a successful reply to begin.
    async fn start(&self, request: RequestBuilder) -> Result<Response> {
        let to = &*self.connection;
        let sent = tokio::time::timeout(to.timeout, request.send()).await;
        let response = sent.map_err(|_| failure::timed_out(to))?;
        let response = response.map_err(|cause| failure::transport(cause, to))?;
        // A failed insert can come with status 200, and only this header to say so.
        let code = response.headers().get("X-ClickHouse-Exception-Code");
        let code = code.and_then(|code| code.to_str().ok()?.parse().ok());
        let status = response.status();
        if status.is_success() && code.is_none() {
            return Ok(response);
        }
        let body = tokio::time::timeout(to.timeout, response.bytes()).await;
        let body = body.ok().and_then(|body| body.ok()).unwrap_or_default();
        Err(failure::reply(status, code, &String::from_utf8_lossy(&body), to))
    }

    /// Sends a request, and reads its whole reply.
    async fn finish(&self, request: RequestBuilder) -> Result<Reply> {
        let response = self.start(request).await?;
        Download::new(response, self.connection.clone()).collect().await
    }

    fn parse<T: DeserializeOwned>(&self, reply: &[u8]) -> Result<Vec<T>> {
        let text = String::from_utf8_lossy(reply);
        let rows = serde_json::Deserializer::from_str(&text).into_iter();
        rows.collect::<Result<_, _>>().map_err(|cause| self.unexpected(&cause.to_string()))
    }

    fn only<T>(&self, rows: Vec<T>) -> Result<T> {
        rows.into_iter().next().ok_or_else(|| self.unexpected("it is empty"))
    }

    fn unexpected(&self, why: &str) -> Error {
        let message =
            format!("the reply of {} is not one of ClickHouse: {why}", self.connection.url);
        Error::new(ErrorKind::Connection, message)
            .with_hint("check that the URL is that of ClickHouse's HTTP interface")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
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
