//! The `chload` binary.

use std::process::ExitCode;

/// A load frees on one thread what it allocates on another, in large amounts. The system's
/// allocator hands such memory back and faults it in again each time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    ExitCode::from(chload_cli::run(std::env::args_os()))
}
