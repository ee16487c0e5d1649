//! What the unit tests share.

use proptest::test_runner::{Config, RngSeed};

/// Property tests run the same cases every time, so a failure needs no file to reproduce it.
pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(0x00c4_10ad),
        failure_persistence: None,
        ..Config::default()
    }
}
