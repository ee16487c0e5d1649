//! Object stores: S3, Azure Blob Storage and Google Cloud Storage.
//!
//! Buckets hold inputs, the files of `read -o`, and the rows that a write hands to the server. No
//! message from here holds a secret or a signature. [`Stores::open`] gives the [`Bucket`] at an
//! [`Address`].

mod access;
mod address;
mod connect;
mod encode;
mod listing;
mod object;
mod patience;
mod s3;
mod store;
mod stores;

pub(crate) use address::{Address, is_bucket_url};
pub(crate) use encode::to_parquet;
pub(crate) use listing::Listed;
pub(super) use object::OpenObject;
pub(crate) use object::StoredObject;
pub(crate) use store::Bucket;
pub(crate) use stores::{Stores, upload};
