//! `docs/options.md` is made from the option tables. `TSUGI_UPDATE_DOCS=1` rewrites it.

use std::path::Path;

#[test]
fn the_reference_page_is_up_to_date() {
    let introduction = "# Options for ELF\n\n\
        A long name takes one dash or two, and may be shortened while it stays unique. A value follows `=` or is the next\n\
        argument. `@FILE` reads arguments from a file. This page is made from the table that parses the command line.\n";
    let expected = introduction.to_owned() + &tsugi_elf::option_reference();
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/options.md");
    if std::env::var_os("TSUGI_UPDATE_DOCS").is_some() {
        std::fs::write(&path, &expected).unwrap();
    }
    let is_current = std::fs::read_to_string(&path).unwrap() == expected;
    assert!(is_current, "run `TSUGI_UPDATE_DOCS=1 cargo test --test option_reference`");
}
