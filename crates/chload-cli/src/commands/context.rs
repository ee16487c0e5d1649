//! What every command works with.

use chload::support::Spelling;
use chload::{Destination, Error, ErrorKind, Monitor, Result, Scope};

use crate::args::Flags;
use crate::console::Console;

pub struct Context {
    pub destination: Destination,
    pub flags: Flags,
    pub console: Console,
    /// Cancelled by Ctrl-C.
    pub monitor: Monitor,
    pub dry_run: bool,
}

impl Context {
    /// The scope that the flags give, if any.
    pub fn scope(&self) -> Result<Option<Scope>> {
        if self.flags.has_ignored_end()? {
            self.console.note("warning: --to and --until have no effect with --present");
        }
        self.flags.scope_options()?.resolve(Spelling::Flag)
    }

    /// Runs `work` until Ctrl-C. It must be safe to drop at any point.
    pub async fn interruptible(&self, work: impl Future<Output = Result<()>>) -> Result<()> {
        tokio::select! {
            outcome = work => outcome,
            () = self.monitor.cancelled() => Err(Error::new(ErrorKind::Cancelled, "cancelled")),
        }
    }
}
