//! The reference pages are made from the option tables. `TSUGI_UPDATE_DOCS=1` rewrites them.

use std::path::Path;

fn check_page(name: &str, format: &str, pointers: &str, tables: &str) {
    let expected = format!(
        "# Options for {format}\n\n\
        A long name takes one dash or two, and may be shortened while it stays unique. A value follows `=` or is the next\n\
        argument. `@FILE` reads arguments from a file. This page is made from the table that parses the command line.\n\
        {pointers}\n\
        {tables}"
    );
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(name);
    if std::env::var_os("TSUGI_UPDATE_DOCS").is_some() {
        std::fs::write(&path, &expected).unwrap();
    }
    let is_current = std::fs::read_to_string(&path).unwrap() == expected;
    assert!(is_current, "run `TSUGI_UPDATE_DOCS=1 cargo test --test option_reference`");
}

#[test]
fn the_elf_page_is_up_to_date() {
    check_page(
        "options.md",
        "ELF",
        "[The index](index.md#options) leads to examples. The [keywords of `-z`](#keywords-of--z) are at the end.",
        &tsugi_elf::option_reference(),
    );
}

#[test]
fn the_webassembly_page_is_up_to_date() {
    check_page(
        "webassembly-options.md",
        "WebAssembly",
        "[webassembly.md](webassembly.md) has examples.",
        &tsugi_wasm::option_reference(),
    );
}
