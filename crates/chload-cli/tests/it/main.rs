//! chload against a real ClickHouse, mostly through the real command. Each test has its own database.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]

#[macro_use]
mod rig;

mod buckets;
mod cluster;
mod connection;
mod defaults;
mod delete;
mod docs;
mod dry_run;
mod evolution;
mod exports;
mod faults;
mod feeds;
mod files;
mod fitting;
mod guards;
mod history;
mod in_place;
mod input;
mod jobs;
mod lakes;
mod layout;
mod masks;
mod model;
mod options;
mod other_clients;
mod proxies;
mod pull;
mod query;
mod read;
mod released;
mod replace;
mod replays;
mod replicas;
mod roundtrip;
mod schedulers;
mod scopes;
mod servers;
mod sweep;
mod text;
mod transaction;
mod types;
mod undo;
mod upsert;
mod views;
mod writers;
