//! Runs `page.test.mjs`, which tries the HTML report in Chromium and in Firefox. `make test-packages` installs what it needs.

use std::process::Command;

#[test]
fn the_page_works_in_a_browser() {
    let output = Command::new("node")
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/page/page.test.mjs"))
        .env("TSUGI", env!("CARGO_BIN_EXE_tsugi"))
        .env("SCRATCH", concat!(env!("CARGO_TARGET_TMPDIR"), "/page"))
        .output()
        .expect("Node.js starts");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}
