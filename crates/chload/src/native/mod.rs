//! ClickHouse's Native format, which stores a block column by column as the server holds it.
//!
//! A column is one or more *streams*: a `Nullable` is its null map and then its values, an `Array`
//! its offsets and then its items. A [`EncodedRows`] holds every stream of some rows, and a block is made
//! by joining pieces stream by stream, so rows are encoded once, whichever block they end up in.

mod column;
mod encoded_rows;
mod layout;
mod row_assignment;

pub(crate) use column::ColumnData;
pub(crate) use encoded_rows::EncodedRows;
pub(crate) use layout::Layout;
pub(crate) use row_assignment::RowAssignment;

fn put_varint(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn varint_length(number: usize) -> usize {
    if number < 0x80 { 1 } else { number.ilog2() as usize / 7 + 1 }
}

fn put_string(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len());
    out.extend_from_slice(bytes);
}

#[cfg(target_endian = "big")]
compile_error!("column buffers are sent as they lie in memory, which must be little-endian");
