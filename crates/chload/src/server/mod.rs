//! Reaching a ClickHouse server, and observing its tables, partitions and shards.
//!
//! Every request goes through [`http::Client`], which repeats only what is safe to repeat. Apart
//! from creating a missing database, the other files only read. Start at [`topology::Topology`].

pub(crate) mod catalog;
pub(crate) mod cluster;
pub(crate) mod http;
pub(crate) mod local;
pub(crate) mod parts;
pub(crate) mod replicas;
pub(crate) mod shard;
pub(crate) mod snapshot;
pub(crate) mod topology;
