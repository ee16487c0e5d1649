//! CSV and JSON input.
