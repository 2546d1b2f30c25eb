//! `--reproduce`: the archive repeats the link after the original files are gone.

use tsugi_harness::Arch;

use crate::Bench;

#[test]
fn an_elf_link_is_repeated_elsewhere() {
    let bench = Bench::new();
    bench.write("used.s", ".globl used\n.data\nused: .long 1\n");
    bench.write("main.c", "int puts(const char *);\nint main(void) { return puts(\"\") < 0; }");
    bench.run(
        "mkdir -p 'my project/build' 'my project/lib' bin; ln -s $TSUGI bin/ld
         cd 'my project'; mv ../start.o ../main.c .
         $CC -c ../used.s -o lib/used.o; $AR rcT lib/libthin.a lib/used.o
         echo 'INCLUDE more.ld' > lib/link.ld; echo 'SECTIONS { .first : { ../start.o(.data) } }' > lib/more.ld
         cd build; echo '-u used -lthin' > arguments
         $TSUGI --reproduce=../../own.tar -L \"$PWD/../lib\" -T link.ld ../start.o \
           @arguments -o \"$PWD/../../own.elf\" -Map ../map
         $CC -B../../bin -no-pie ../main.c -Wl,--reproduce,../../driven.tar -o ../../driven.elf
         cd ../..; rm -r 'my project'
         for name in own driven; do tar xf $name.tar; (cd $name; $TSUGI @response.txt; cmp $name.elf ../$name.elf); done
         test -s own/map; find driven/files -name 'libc.so*' | grep .",
    );
}

#[test]
fn a_failed_link_is_packed_too() {
    let bench = Bench::new();
    bench.expect_refusal("$TSUGI --reproduce=link.tar start.o --require-defined=absent", &["absent"]);
    bench.expect_refusal("rm start.o; tar xf link.tar; cd link; $TSUGI @response.txt", &["absent"]);
}

#[test]
fn a_webassembly_link_from_clang_is_repeated_elsewhere() {
    let bench = Bench::new();
    bench.write("a.c", "int one(void) { return 1; }");
    bench.run_for(
        Arch::named("wasm32").unwrap(),
        "$CLANG -flto -c a.c; $AR rc liba.a a.o; ln -s $TSUGI wasm-ld
         ./wasm-ld --no-entry --export=one -L. -la --reproduce=link.tar -o a.wasm
         rm liba.a; tar xf link.tar; cd link; $TSUGI @response.txt; cmp a.wasm ../a.wasm",
    );
}
