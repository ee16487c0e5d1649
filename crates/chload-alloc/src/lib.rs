//! Makes mimalloc the allocator of any program that has `use chload_alloc as _`.
//!
//! It is a crate of its own so that a release build optimizes it, which it does not do for the command.

/// A load frees on one thread what it allocates on another, in large blocks. The system's allocator
/// hands such memory back and faults it in again each time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
