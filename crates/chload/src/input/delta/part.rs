//! Some rows of one data file of a Delta table.

use std::collections::HashMap;

use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use delta_kernel::scan::state::DvInfo;
use reqwest::Url;

use super::log::{Log, ROOT};
use crate::base::error::Result;

#[derive(Clone)]
pub(super) struct Part {
    /// The file, as the log names it.
    pub uri: String,
    /// By the physical names of the columns. A null has no entry.
    pub partition_values: HashMap<String, String>,
    /// The rows that are not among them.
    pub except: Option<Vector>,
    /// If set, no other rows are among them.
    pub only: Option<Vector>,
    /// Whether the rows leave the table.
    pub removes: bool,
    /// For a file of the change feed, which values of `_change_type` the rows have.
    pub change_types: Option<&'static [&'static str]>,
}

/// A deletion vector, which has not been read yet.
#[derive(Clone)]
pub(super) enum Vector {
    OfSnapshot(DvInfo),
    OfCommit(DeletionVectorDescriptor),
}

impl Vector {
    /// The positions of its rows in the file, in order.
    pub fn rows(&self, log: &Log) -> Result<Vec<u64>> {
        log.ask(|engine| {
            let root = Url::parse(ROOT)?;
            match self {
                Self::OfSnapshot(info) => {
                    Ok(info.get_row_indexes(engine, &root)?.unwrap_or_default())
                }
                Self::OfCommit(descriptor) => {
                    descriptor.row_indexes(engine.storage_handler(), &root)
                }
            }
        })
    }
}
