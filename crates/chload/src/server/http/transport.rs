//! One exchange with a server: connecting, logging in, and telling a success from a failure.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Certificate, RequestBuilder, Url};
use secrecy::{ExposeSecret, SecretString};
use tokio::time::timeout;

use super::body::ReplyBody;
use super::failure;
use crate::base::error::{Error, Result};
use crate::options::Connection;

/// A pool of connections to one server, with the user's credentials. It repeats nothing.
#[derive(Clone, Debug)]
pub(super) struct Transport {
    http: reqwest::Client,
    connection: Arc<Connection>,
    password: SecretString,
}

impl Transport {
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
        if !needs_certificates(&connection) {
            // The system may have none, and loading them takes longer than a small load does.
            builder = builder.tls_certs_only([]);
        } else if let Some(path) = &connection.ca_file {
            builder = builder.tls_certs_merge(read_certificates(path)?);
        }
        Ok(Self {
            http: builder.build().map_err(|cause| failure::transport(cause, &connection))?,
            password: connection.password.reveal()?.into(),
            connection: Arc::new(connection),
        })
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// A request to `url` with the credentials, and without a body yet.
    pub fn post(&self, url: Url) -> RequestBuilder {
        self.http.post(url).basic_auth(&self.connection.user, Some(self.password.expose_secret()))
    }

    /// Sends a request, and waits for a successful reply to begin.
    pub async fn open(&self, request: RequestBuilder) -> Result<ReplyBody> {
        let connection = self.connection();
        let response = timeout(connection.timeout, request.send())
            .await
            .map_err(|_| failure::timed_out(connection))?
            .map_err(|cause| failure::transport(cause, connection))?;
        // A failed insert can come with status 200, and only this header to say so.
        let code = response.headers().get("X-ClickHouse-Exception-Code");
        let code = code.and_then(|code| code.to_str().ok()?.parse().ok());
        let status = response.status();
        if status.is_success() && code.is_none() {
            return Ok(ReplyBody::new(response, self.connection.clone()));
        }
        let body = match timeout(connection.timeout, response.bytes()).await {
            Ok(Ok(body)) => String::from_utf8_lossy(&body).into_owned(),
            _ => String::new(),
        };
        Err(failure::reply(status, code, &body, connection))
    }

    /// Sends a request, and reads its whole reply.
    pub async fn fetch(&self, request: RequestBuilder) -> Result<Vec<u8>> {
        self.open(request).await?.collect().await
    }
}

/// Whether TLS is spoken to the server, or to the proxy that plain HTTP goes through.
fn needs_certificates(connection: &Connection) -> bool {
    let is_tls = |name: &&str| std::env::var(name).is_ok_and(|proxy| proxy.starts_with("https:"));
    let has_tls_proxy = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"].iter().any(is_tls);
    connection.url.scheme() == "https" || (has_tls_proxy && !connection.is_loopback())
}

fn read_certificates(path: &Path) -> Result<Vec<Certificate>> {
    let unusable = |why: &str| Error::config(format!("--ca-file {}: {why}", path.display()));
    let pem = std::fs::read(path).map_err(|cause| unusable(&cause.to_string()))?;
    match Certificate::from_pem_bundle(&pem) {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(unusable("no PEM certificate")),
    }
}
