//! The `chload` binary.

use std::process::ExitCode;

use chload_alloc as _;

fn main() -> ExitCode {
    ExitCode::from(chload_cli::run(std::env::args_os()))
}
