//! A mangled name. Its spelling may be only so much longer.

#![no_main]

use tsugi_base::demangle::demangle;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert!(demangle(bytes).len() <= 256 * String::from_utf8_lossy(bytes).len());
});
