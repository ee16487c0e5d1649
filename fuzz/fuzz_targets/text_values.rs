#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| chload::fuzz::text_values(bytes));
