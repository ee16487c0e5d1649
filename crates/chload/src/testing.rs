//! What the unit tests share.

use proptest::test_runner::{Config, RngSeed};

use crate::{Delete, Destination, Job, Monitor, Read, Watch, Write};

/// Property tests run the same cases every time, so a failure needs no file to reproduce it.
pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(0x00c4_10ad),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Fails to compile if one of these futures can no longer be spawned on a multi-threaded runtime.
#[expect(dead_code, reason = "compiling it is the check")]
fn futures_are_send(d: &Destination, w: [Write; 2], job: &Job, delete: &Delete, read: &Read) {
    use std::time::Duration;

    fn send(_: impl Send) {}
    let ([first, second], monitor) = (w, Monitor::new());
    send(async { d.write_all(vec![first]).await });
    send(async { d.prepare(second).await?.dry_run().await });
    send(async { (d.delete(delete).await, d.read(read).await, d.clean(Duration::ZERO).await) });
    send(async { job.run(d, &monitor).await });
    send(async { Watch::new(monitor.clone()).run(&[]).await });
}
