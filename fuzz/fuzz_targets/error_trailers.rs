#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| chload::fuzz::error_trailers(bytes));
