#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| backturn_core::fuzz::reftable(bytes));
