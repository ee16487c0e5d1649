//! Leaves Python's symbols for the interpreter to supply, so that no build needs libpython.

fn main() {
    pyo3_build_config::add_extension_module_link_args();
}
