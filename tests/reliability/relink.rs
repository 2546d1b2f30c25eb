//! A link over an earlier output may take over its pages, unless anyone else could notice.

use crate::Bench;

/// Links `old` and `new`, which are large enough to be taken over, and leaves a copy of `old` as `a.out`. The old one
/// says so when it runs, waits for a byte, and exits with the last byte of its data.
fn bench() -> Bench {
    let bench = Bench::new();
    let program = |byte: u8, gap: u32| {
        format!(
            ".globl _start\n_start: mov $1, %eax; mov $1, %edi; mov $word, %esi; mov $1, %edx; syscall
             xor %eax, %eax; xor %edi, %edi; syscall
             mov $60, %eax; movzbl last, %edi; syscall
             .data\nword: .byte 10\n.fill 2000000, 1, {byte}\nlast: .byte {byte}
             .section .more, \"a\"\n.byte 1\n.section .more, \"a\", @progbits, unique, 1\n.balign {gap}\n.byte 2\n"
        )
    };
    bench.write("old.s", program(7, 1));
    bench.write("new.s", program(9, 4096));
    bench.run("$CC -c old.s new.s; $TSUGI old.o -o old; $TSUGI new.o -o new; $TSUGI old.o");
    bench
}

#[test]
fn an_idle_output_is_taken_over_and_keeps_nothing_of_its_own() {
    let said = bench().run(
        "touch -d '1 hour ago' a.out new.o; before=$(stat -c %i a.out); $TSUGI new.o; cmp a.out new; test a.out -nt new.o
         case $(stat -f -c %T .) in ext2/ext3|xfs|tmpfs) test $(stat -c %i a.out) = $before; esac; ls -A",
    );
    assert!(!said.contains(".tsugi-"), "{said}");
}

#[test]
fn another_name_keeps_its_bytes() {
    bench().run(
        "ln a.out hard; $TSUGI new.o; cmp hard old; cmp a.out new
         ln -s hard soft; $TSUGI new.o -o soft; cmp hard old; cmp soft new",
    );
}

#[test]
fn a_reader_keeps_its_bytes() {
    bench().run("exec 3< a.out; $TSUGI new.o 3<&-; cmp - old <&3; cmp a.out new");
}

#[test]
fn a_running_program_keeps_its_bytes() {
    let said = bench().run(
        "mkfifo to from; ./a.out < to > from & exec 3> to; read line < from
         $TSUGI new.o; cmp a.out new; exec 3>&-; wait $! || echo $?",
    );
    assert_eq!(said, "7\n");
}

#[test]
fn a_mapping_keeps_its_bytes_after_its_file_is_closed() {
    let bench = bench();
    bench.write(
        "maps.c",
        "#include <fcntl.h>\n#include <stdlib.h>\n#include <sys/mman.h>\n#include <unistd.h>
         int main(int count, char **arguments) {
             int file = open(\"a.out\", O_RDONLY);
             char *bytes = mmap(0, 2000000, PROT_READ, MAP_PRIVATE, file, 0);
             return close(file) || system(arguments[1]) || bytes[1000000] != 7;
         }",
    );
    bench.run("$CC -no-pie maps.c -o maps; ./maps \"$TSUGI new.o\"; cmp a.out new");
}

#[test]
fn the_new_output_has_the_mode_of_a_new_file() {
    let said = bench().run("umask 022; chmod 4700 a.out; $TSUGI new.o; cmp a.out new; stat -c %a a.out");
    assert_eq!(said, "755\n");
}

#[test]
fn an_output_that_is_also_an_input_or_the_map_is_left_alone() {
    let bench = bench();
    for clash in ["--just-symbols=a.out", "-Map=a.out"] {
        assert_eq!(bench.run(&format!("$TSUGI new.o {clash} 2>/dev/null || echo $?; cmp a.out old")), "1\n");
    }
}

#[test]
fn a_link_that_fails_while_writing_leaves_nothing() {
    let bench = bench();
    bench.expect_refusal("echo 'call absent' | $CC -c -x assembler - -o call.o; $TSUGI new.o call.o", &["absent"]);
}
