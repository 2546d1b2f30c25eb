//! A description of custom instructions, and a program that is compiled with it.

#![no_main]

use std::sync::LazyLock;

use tsugi_base::diagnostics::Source;
use tsugi_codegen::Options;
use tsugi_fuzz::{enter, expect_message};

static PROGRAM: LazyLock<Vec<u8>> = LazyLock::new(|| {
    std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/digest.bc")).expect("fuzz/run has made the corpus")
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| enter(|| {
    let mut options = Options { assembly: bytes.len().is_multiple_of(2), ..Options::default() };
    let source = Source::of_file("a.isa".as_ref(), String::from_utf8_lossy(bytes).into());
    if expect_message(|_| options.isa.extend(source)).is_some() {
        expect_message(|_| tsugi_codegen::compile("digest.bc", &PROGRAM, &options));
    }
}));
