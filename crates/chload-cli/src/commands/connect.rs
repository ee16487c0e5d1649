//! Choosing the server. Flags win over a job file, and that over the environment.

use chload::support::{ConnectionOptions, Spelling};
use chload::{Connection, Job, Local, LocalServer, Result};

/// The connection, and the local server that it leads to if one was asked for.
pub fn connect(
    flags: &ConnectionOptions,
    job: Option<&Job>,
) -> Result<(Connection, Option<LocalServer>)> {
    let url = flags.server_url()?;
    let mut folder = flags.local.as_deref();
    if folder.is_none() && url.is_none() {
        folder = job.and_then(Job::local);
    }
    let server = folder.map(|folder| Local::new(folder).start()).transpose()?;
    let base = match (&server, job) {
        (Some(server), Some(job)) => Some(job.configure(server.connection())),
        (Some(server), None) => Some(server.connection()),
        (None, Some(job)) => Some(job.connection(url.as_deref())?),
        (None, None) => None,
    };
    Ok((flags.resolve(base, Spelling::Flag)?, server))
}
