//! What release 0.1.0 promised. The expected values were taken from that release. An addition passes
//! these tests, and a removal or a change of meaning fails them, so they are extended but not edited.

mod api;
mod flags;
mod job_keys;
mod ledger;
mod reports;
