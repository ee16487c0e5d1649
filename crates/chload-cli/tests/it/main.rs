//! chload against a real ClickHouse, mostly through the real command. Each test has its own database.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]

#[macro_use]
mod rig;

mod replace;
mod text;
