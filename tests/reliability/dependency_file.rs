//! `--dependency-file`, as Make reads it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::Bench;

/// Make must find `out` up to date, then out of date once `$input` changes.
const MAKE_FOLLOWS: &str = "
    status() { MAKEFLAGS= make --no-print-directory -rq out 2>/dev/null && echo 0 || echo $?; }
    status; touch -d '1 hour' \"./$input\"; status; touch -d '1 hour ago' \"./$input\"";

#[test]
fn make_finds_an_input_of_any_name() {
    let bench = Bench::new();
    bench.write("Makefile", "out:\n\t@true\ninclude out.d\n");
    bench.run("echo | $CC -c -x assembler - -o empty.o; touch -d '1 hour ago' start.o");
    let odd = b" \t#$%&'\"()*,:;<=>?@[\\]^`{|}~\xe9".iter().map(|&byte| [b"a", &[byte][..], b"b.o"].concat());
    let others = ["a\\ b.o", "a\\#b.o", "a\\\\:b.o", "$(x).o", "[a].o", "~", "end ", "end\\", "end&", "define", "é.o"];
    for name in odd.chain(others.map(Vec::from)) {
        bench.write("name", &name);
        for inputs in ["\"$input\" start.o", "start.o \"$input\""] {
            let statuses = bench.run(&format!(
                "input=$(cat name); cp empty.o \"./$input\"; touch -d '1 hour ago' \"./$input\"
                 $TSUGI {inputs} -o out --dependency-file=out.d; {MAKE_FOLLOWS}; rm \"./$input\""
            ));
            assert_eq!(statuses, "0\n1\n", "{:?} in {inputs}", OsStr::from_bytes(&name));
        }
    }
}

#[test]
fn make_follows_the_members_of_a_thin_archive() {
    let bench = Bench::new();
    bench.write("Makefile", "out:\n\t@true\ninclude out.d\n");
    let link = "$AR rcT thin.a start.o; input=start.o; $TSUGI -u _start thin.a -o out --dependency-file=out.d";
    assert_eq!(bench.run(&format!("{link}; {MAKE_FOLLOWS}")), "0\n1\n");
}

#[test]
fn a_name_that_make_cannot_read_is_refused() {
    let commands = "cp start.o 'a\nb.o'; $TSUGI 'a\nb.o' --dependency-file=out.d";
    Bench::new().expect_refusal(commands, &["the dependency file cannot name"]);
}
