//! An HTTP session, which ties requests to one replica behind a load balancer.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::{Mutex, MutexGuard};

use crate::base::error::Result;
use crate::schema::name::random_id;

/// A session exists on one server only, so a request that demands it runs there or not at all.
#[derive(Debug)]
pub(super) struct Session {
    id: String,
    is_open: AtomicBool,
    in_use: Mutex<()>,
}

impl Session {
    pub fn new() -> Result<Self> {
        Ok(Self { id: random_id()?, is_open: AtomicBool::new(false), in_use: Mutex::new(()) })
    }

    /// Waits until no other task uses the session. The server runs one statement in it at a time.
    pub async fn lock(&self) -> MutexGuard<'_, ()> {
        self.in_use.lock().await
    }

    /// Records that a request has succeeded, and so has opened the session on its server.
    pub fn mark_open(&self) {
        self.is_open.store(true, Ordering::Relaxed);
    }

    /// The URL parameters of a request in this session. Once the session is open, `session_check`
    /// makes every other server refuse the request.
    pub fn parameters(&self) -> [(&'static str, &str); 3] {
        let check = if self.is_open.load(Ordering::Relaxed) { "1" } else { "0" };
        [("session_id", &self.id), ("session_check", check), ("session_timeout", "3600")]
    }
}
