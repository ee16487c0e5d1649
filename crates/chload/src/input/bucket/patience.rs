//! How long a request to a store is tried again.
//!
//! A store that answers with `SlowDown` or another error of its own is waited for, for minutes. One that
//! cannot be reached is reported in seconds, or in half a minute if it has answered before.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};

use crate::base::thread::lock;

const FOR_A_FIRST_ANSWER: Duration = Duration::from_secs(2);
const FOR_A_LATER_ANSWER: Duration = Duration::from_secs(30);
const FOR_A_BUSY_STORE: Duration = Duration::from_secs(180);

pub(super) fn retries() -> RetryConfig {
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(5), ..BackoffConfig::default() };
    RetryConfig { backoff, max_retries: 1000, retry_timeout: FOR_A_BUSY_STORE }
}

/// Makes clients that give up on a store which does not answer.
#[derive(Debug, Default)]
pub(super) struct Connector {
    /// The region that S3 has named in any reply.
    pub region: Arc<OnceLock<String>>,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let inner = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(WatchedClient {
            inner,
            region: self.region.clone(),
            contact: Mutex::default(),
        }))
    }
}

#[derive(Debug)]
struct WatchedClient {
    inner: HttpClient,
    region: Arc<OnceLock<String>>,
    contact: Mutex<Contact>,
}

#[derive(Debug, Default)]
struct Contact {
    has_answered: bool,
    silent_since: Option<Instant>,
}

impl WatchedClient {
    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let sent = Instant::now();
        let outcome = self.inner.execute(request).await;
        let mut contact = lock(&self.contact);
        let error = match outcome {
            Err(error) => error,
            Ok(reply) => {
                *contact = Contact { has_answered: true, silent_since: None };
                if let Some(Ok(region)) =
                    reply.headers().get("x-amz-bucket-region").map(|name| name.to_str())
                {
                    self.region.get_or_init(|| region.to_owned());
                }
                return Ok(reply);
            }
        };
        let patience = if contact.has_answered { FOR_A_LATER_ANSWER } else { FOR_A_FIRST_ANSWER };
        if contact.silent_since.get_or_insert(sent).elapsed() < patience {
            return Err(error);
        }
        contact.silent_since = None;
        // An error of this kind is not tried again.
        Err(HttpError::new(HttpErrorKind::Unknown, error))
    }
}

impl HttpService for WatchedClient {
    fn call<'a, 'future>(
        &'a self,
        request: HttpRequest,
    ) -> BoxFuture<'future, Result<HttpResponse, HttpError>>
    where
        'a: 'future,
    {
        Box::pin(self.send(request))
    }
}
