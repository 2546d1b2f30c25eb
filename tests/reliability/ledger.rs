//! No output replaces or removes an input or another output, and status 1 never comes with a new program.

mod matrix;

use crate::Bench;

/// `$TSUGI` with these arguments must fail, and leave the file as it was.
fn expect_spared(bench: &Bench, file: &str, arguments: &str) {
    bench.run(&format!(
        "cp {file} saved; status=0; $TSUGI {arguments} || status=$?; test $status = 1; cmp {file} saved"
    ));
}

#[test]
fn a_command_without_inputs_touches_nothing() {
    let bench = Bench::new();
    bench.run("echo precious | tee a.out a.json >a.tar; echo 'SECTIONS { }' >link.ld");
    for start in ["", "-flavor wasm", "-T link.ld", "-T missing.ld", "-shared -L."] {
        expect_spared(&bench, "a.out", start);
        expect_spared(&bench, "start.s", &format!("{start} -o start.s"));
        expect_spared(&bench, "a.json", &format!("{start} --report=a.json"));
        expect_spared(&bench, "a.tar", &format!("{start} --reproduce=a.tar"));
    }
}

#[test]
fn what_a_broken_script_names_is_spared() {
    let bench = Bench::new();
    bench.run("mkdir lib; cp start.o named.o; $AR rc lib/libnamed.a named.o; echo 'INPUT(named.o)' >inner.ld");
    for (file, rest) in [
        ("named.o", "INPUT(named.o)"),
        ("named.o", "GROUP(\"named.o\")"),
        ("inner.ld", "INCLUDE inner.ld"),
        ("named.o", "INCLUDE inner.ld"),
        ("lib/libnamed.a", "SEARCH_DIR(lib) INPUT(-lnamed)"),
    ] {
        for mistake in ["SECTIONS { ) }", "INCLUDE missing.ld", "INPUT(missing.o)"] {
            bench.write("broken.ld", format!("{mistake}\n{rest}"));
            expect_spared(&bench, file, &format!("-T broken.ld start.o -o {file}"));
            expect_spared(&bench, file, &format!("broken.ld start.o -o {file}"));
        }
    }
}

#[test]
fn a_script_cannot_write_over_an_input() {
    let bench = Bench::new();
    for command in ["OUTPUT(start.o)", "MAP(start.o)"] {
        bench.write("link.ld", command);
        expect_spared(&bench, "start.o", "link.ld start.o");
        expect_spared(&bench, "start.o", "link.ld -lmissing start.o");
    }
}

#[test]
fn a_failed_link_still_removes_its_stale_program() {
    let bench = Bench::new();
    bench.write("broken.ld", "SECTIONS {");
    for failure in ["-T broken.ld", "-lmissing", "missing.o", "--require-defined=absent"] {
        bench.expect_refusal(&format!("$TSUGI start.o --report=a.json; $TSUGI start.o {failure}"), &["error"]);
    }
}

#[test]
fn a_late_failure_leaves_no_program() {
    let bench = Bench::new();
    for failure in [
        "--reproduce=missing/a.tar",
        "--reproduce=/dev/full",
        "--dependency-file=/dev/full",
        "--report=missing/a.json",
        "--time >/dev/full",
    ] {
        bench.expect_refusal(&format!("$TSUGI start.o {failure}"), &["cannot write"]);
        bench.expect_refusal(&format!("$TSUGI -r start.o {failure}"), &["cannot write"]);
    }
}

#[test]
fn symbolic_links_to_standard_output_and_to_maps_are_written_through() {
    let bench = Bench::new();
    bench.run(
        "ln -s /proc/self/fd/1 stdout; mkdir maps; ln -s maps/real.map link.map
         $TSUGI start.o -Map=plain.map
         $TSUGI start.o -o stdout >program; cmp program a.out
         echo earlier >log; $TSUGI start.o -Map=stdout >>log; { echo earlier; cat plain.map; } | cmp - log
         for time in new again; do $TSUGI start.o -Map=link.map; cmp maps/real.map plain.map; done
         test -L stdout; test -L link.map; rm a.out",
    );
    bench.expect_refusal("$TSUGI start.o -o stdout -Map=stdout >both", &["would both write"]);
    bench.expect_refusal("$TSUGI start.o -o both --print-map >both", &["would both write"]);
}

#[test]
fn libraries_that_need_each_other_can_be_linked_again() {
    Bench::new().run(
        "$TSUGI -shared start.o -o liba.so; $TSUGI -shared start.o -L. -la -o libb.so
         $TSUGI -shared start.o -L. -lb --no-allow-shlib-undefined -o liba.so",
    );
}

#[test]
fn the_names_that_a_plugin_makes_up_spare_the_inputs() {
    let bench = Bench::new();
    bench.write("a.c", "int a;");
    bench.run("$CLANG -flto -c a.c -o full.o; $CLANG -flto=thin -c a.c -o thin.o");
    for (file, arguments) in [
        ("out.0.4.opt.bc", "full.o --save-temps"),
        ("thin.o.thinlto.bc", "thin.o --thinlto-index-only"),
        ("thin.o.imports", "thin.o --thinlto-index-only --thinlto-emit-imports-files"),
    ] {
        bench.run(&format!("$TSUGI start.o {arguments} -o out; test -f {file}; cp start.o {file}"));
        expect_spared(&bench, file, &format!("{file} {arguments} -o out"));
    }
}
