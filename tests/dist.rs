//! The archive of `make dist` works wherever it is unpacked.

use tsugi_harness::process::succeed;

#[test]
fn the_archive_links_the_example_and_its_manuals_work() {
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let shell = |line: &str| {
        let words = ["bash", "-ec", line, "bash", env!("CARGO_MANIFEST_DIR"), env!("CARGO_BIN_EXE_tsugi")];
        succeed(&words, scratch.path()).unwrap()
    };
    // Debug data is most of the program, and slow to compress.
    shell(r#"strip "$2" -o built && "$1/scripts/dist" ./built . && tar -xf tsugi-*.tar.gz && mv tsugi-*/ root"#);
    let expectations = [
        (r#"cp -R "$1/examples/firmware" . && make -C firmware TSUGI="$PWD/root/libexec/tsugi/ld""#, "all work"),
        ("root/bin/ld.tsugi --version", "tsugi-v"),
        ("root/libexec/tsugi/ld.bfd --version", "tsugi-v"),
        ("root/libexec/tsugi/wasm-ld --version", "wasm-ld"),
        ("man -l root/share/man/man1/tsugi.1", "--gc-sections"),
        ("man -l root/share/man/man1/tsugi-wasm.1", "--export-all"),
        ("man -l root/share/man/man1/tsugi-diff.1", "--max-growth"),
        (
            r#". root/share/bash-completion/completions/tsugi; COMP_WORDS=(tsugi --orph) COMP_CWORD=1
            _tsugi tsugi --orph tsugi; echo "$COMPREPLY""#,
            "--orphan-handling",
        ),
        ("fish -Nc 'source root/share/fish/*/tsugi.fish; complete -C \"tsugi size --by \"'", "archive"),
        ("zsh -n root/share/zsh/site-functions/_tsugi && cat root/share/zsh/site-functions/_tsugi", "--report="),
    ];
    for (line, expected) in expectations {
        let said = shell(line);
        assert!(said.contains(expected), "`{line}` printed:\n{said}");
    }
}
