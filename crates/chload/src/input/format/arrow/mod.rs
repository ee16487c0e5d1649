//! Arrow data: IPC files and streams, and the caller's readers and batches.
//!
//! A stream counts as whole only if it ends with its end marker. The entry point is
//! [`ArrowDecoder`].

mod decoder;
mod ipc;
mod message;
mod size;

pub(in crate::input) use decoder::ArrowDecoder;
pub(in crate::input) use size::{bounded_slices, estimated_size};
