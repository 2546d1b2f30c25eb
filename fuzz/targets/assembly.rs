//! The text of a statement of inline assembly, through the whole back end.

#![no_main]

use tsugi_codegen::{Core, Options};
use tsugi_fuzz::{enter, expect_message};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| enter(|| {
    let core = Core::parse(["rv32i", "rv32ec", "rv32imac_zba_zbb_zbs"][bytes.len() % 3]);
    let options = Options { core, assembly: bytes.len().is_multiple_of(2), ..Options::default() };
    expect_message(|_| tsugi_codegen::compile_statement(&String::from_utf8_lossy(bytes), &options));
}));
