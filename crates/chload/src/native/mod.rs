//! ClickHouse's Native format, which stores a block column by column as the server holds it.
//!
//! A column is one or more *streams*: a `Nullable` is its null map and then its values, an `Array`
//! its offsets and then its items. An [`EncodedRows`] holds every stream of some rows, and a block
//! joins several of them stream by stream. So each row is encoded once, whichever block it ends up
//! in. Start at [`EncodedRows::scatter`], which encodes rows, and [`Layout::encode`], which makes
//! blocks of them.

mod column;
mod encoded_rows;
mod layout;
mod row_assignment;
mod stream_writer;
mod varint;

pub(crate) use column::ColumnData;
pub(crate) use encoded_rows::EncodedRows;
pub(crate) use layout::Layout;
pub(crate) use row_assignment::RowAssignment;

#[cfg(target_endian = "big")]
compile_error!("column buffers are sent as they lie in memory, which must be little-endian");
