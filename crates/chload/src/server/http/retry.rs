//! When a failed request is sent again, and after what pause.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};

use super::code;
use crate::base::error::{ErrorKind, Result, Retry};

/// How often and how long a request is tried again.
#[derive(Clone, Copy, Debug)]
pub(super) struct RetryPolicy {
    pub retries: usize,
    /// How long one attempt may take.
    pub timeout: Duration,
}

impl RetryPolicy {
    /// The pauses between the attempts at one request.
    pub fn delays(self) -> impl Iterator<Item = Duration> + Send + use<> {
        ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(75))
            .with_max_delay(Duration::from_secs(4))
            .with_max_times(self.retries)
            .with_jitter()
            .build()
    }

    /// Repeats `attempt` after failures that are [`Retry::Unsent`] or `tolerated`.
    pub async fn repeat<T, F>(self, tolerated: Retry, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let started = Instant::now();
        let attempts = u32::try_from(self.retries).unwrap_or(u32::MAX).saturating_add(1);
        let longest_wait = self.timeout.saturating_mul(attempts);
        let mut delays = self.delays();
        loop {
            let error = match attempt().await {
                // A lease that has lapsed does not come back.
                Err(error) if error.kind() == ErrorKind::Conflict => return Err(error),
                Err(error) if error.retry() == Retry::Unsent || error.retry() == tolerated => error,
                outcome => return outcome,
            };
            let delay = match error.code() {
                // An earlier attempt is still running. Waiting for it uses up no retry.
                Some(code::QUERY_IS_RUNNING | code::SESSION_IS_LOCKED)
                    if started.elapsed() < longest_wait =>
                {
                    Duration::from_millis(100)
                }
                _ => match delays.next() {
                    Some(delay) => delay,
                    None => return Err(error),
                },
            };
            tracing::debug!("trying again in {delay:.1?}: {}", error.message());
            tokio::time::sleep(delay).await;
        }
    }
}
