//! Disks, folders, signals and terminals.

use std::io::Write;

use crate::Bench;

#[test]
fn an_output_that_does_not_fit_is_an_error() {
    let bench = Bench::new();
    bench.expect_refusal("$TSUGI start.o; ulimit -f 8; $TSUGI start.o", &["cannot write a.out"]);
    bench.expect_refusal("$TSUGI start.o -o /dev/full", &["cannot write /dev/full", "No space"]);
    bench.expect_refusal("$TSUGI start.o -Map=/dev/full", &["cannot write /dev/full"]);
    bench.expect_refusal("$TSUGI start.o --print-map >/dev/full", &["cannot write to standard output"]);
}

/// Makes every disk look full to a program that preloads it: no space can be reserved, and no mapped page written.
const FULL_DISK: &str = "
#define _GNU_SOURCE
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
int fallocate(int file, int mode, off_t start, off_t size) { errno = ENOSPC; return -1; }
void *mmap64(void *address, size_t size, int access, int flags, int file, off64_t start) {
    if ((flags & MAP_SHARED) && (access & PROT_WRITE) && ftruncate(file, 0)) return MAP_FAILED;
    return (void *)syscall(SYS_mmap, address, size, access, flags, file, start);
}";

/// Not every system lets a test mount a disk, so the same checks always run on an imitation too.
#[test]
fn a_full_disk_is_an_error_and_keeps_no_file() {
    let bench = Bench::new();
    bench.write("full.c", FULL_DISK);
    bench.write("mount", "mount -t tmpfs -o size=64k none disk\n");
    bench.write("sparse.c", "#include <errno.h>\nint fallocate(void) { errno = EOPNOTSUPP; return -1; }");
    bench.run("cc -shared -fPIC full.c -o full.so; cc -shared -fPIC sparse.c -o sparse.so; mkdir disk");
    let flags = bench.run("for flags in -m -rm; do unshare $flags sh -e mount && echo $flags && break; done; true");
    let imitated = ("sh".to_owned(), "export LD_PRELOAD=$PWD/full.so");
    let real = flags.lines().map(|flags| (format!("unshare {flags} sh"), ". ./mount"));
    if flags.is_empty() {
        // The test runner would hide `eprintln!`.
        writeln!(std::io::stderr(), "note: no disk can be mounted here, so a full one is only imitated").unwrap();
    }
    for (shell, fill_disk) in real.chain([imitated]) {
        // Without preallocation the disk fills while the mapped output is written.
        for (library, cause) in [("", "No space left"), ("./sparse.so", "the disk is full")] {
            let said = bench.run(&format!(
                "{shell} -ec '{fill_disk}; echo earlier >disk/a.out; touch -d yesterday disk/a.out
                 LD_PRELOAD={library}:$LD_PRELOAD $TSUGI start.o -o disk/a.out 2>&1 || echo status $?; find disk -type f -newer start.o'"
            ));
            let names_it = said.contains("cannot write disk/a.out") && said.contains(cause);
            assert!(names_it && said.ends_with("status 1\n"), "{shell}: {said}");
        }
    }
}

#[test]
fn a_folder_that_cannot_be_written_is_named() {
    let bench = Bench::new();
    // Permissions do not stop root, but nobody can make a file here.
    bench.expect_refusal("$TSUGI start.o -o /proc/a.out", &["cannot write /proc/a.out"]);
    bench.expect_refusal("$TSUGI start.o -o missing/a.out", &["cannot write missing/a.out"]);
    bench.expect_refusal("mkdir folder; $TSUGI start.o -o folder", &["cannot write folder"]);
}

#[test]
fn an_input_that_shrinks_is_named() {
    // The pipe opens once start.o has been mapped.
    let commands = "mkfifo gate; { exec 3>gate; truncate -s 100 start.o; } & $TSUGI start.o gate";
    Bench::new().expect_refusal(commands, &["start.o shrank during the link"]);
}

#[test]
fn a_signal_leaves_nothing_behind() {
    for (signal, number) in [("INT", 2), ("TERM", 15), ("SEGV", 11), ("KILL", 9)] {
        let bench = Bench::new();
        // The map is sent after the output is written and before it is renamed, and waits for a reader.
        let status = bench.run(&format!(
            "ulimit -c 0; mkfifo map; env --default-signal=INT $TSUGI start.o -Map=map 2>said &
             until ls .tsugi-*; do sleep 0.01; done >/dev/null 2>&1
             kill -{signal} $!; wait $! || echo $?"
        ));
        assert_eq!(status.trim(), (128 + number).to_string(), "{signal}");
        match signal {
            "SEGV" => drop(bench.run("grep '^internal error' said")),
            // Nothing can run then, so the temporary file stays.
            "KILL" => drop(bench.run("rm .tsugi-*")),
            _ => {}
        }
        bench.expect_no_output();
    }
}

#[test]
fn job_slots_go_back_after_a_signal() {
    let bench = Bench::new();
    bench.run("head -c 400000 /dev/zero >blob; mkfifo slots map");
    // A link on one core takes no slot.
    let taken = std::thread::available_parallelism().unwrap().get().min(5) - 1;
    for signal in ["INT", "TERM", "HUP", "BUS"] {
        let said = bench.run(&format!(
            "exec 3<>slots; printf ++++ >&3
             MAKEFLAGS='-j5 --jobserver-auth=fifo:slots' env --default-signal $TSUGI start.o -b binary blob -Map=map 2>said &
             until ls .tsugi-*; do sleep 0.01; done >/dev/null 2>&1
             drain() {{ printf . >&3; dd bs=64 count=1 status=none <&3; }}
             drain; kill -{signal} $!; wait $! || drain"
        ));
        assert_eq!(said, format!("{}.{}.", "+".repeat(4 - taken), "+".repeat(taken)), "{signal}");
        bench.expect_no_output();
    }
}

#[test]
fn a_stopped_link_leaves_its_earlier_outputs_whole() {
    // The map waits for a reader once the other four outputs have been started.
    Bench::new().run(
        "mkfifo map; for name in out out.tar out.d out.json; do echo earlier >$name; done
         $TSUGI start.o -o out --reproduce=out.tar --dependency-file=out.d --report=out.json -Map=map &
         until test $(ls .tsugi-* 2>/dev/null | wc -l) = 4; do sleep 0.01; done
         kill $!; wait $! || test $? = 143
         for name in out out.tar out.d out.json; do test \"$(cat $name)\" = earlier; done
         test -z \"$(find . -name '.tsugi-*')\"",
    );
}

#[test]
fn a_killed_link_leaves_no_files_of_the_compiler() {
    let bench = Bench::new();
    bench.write("a.c", "void _start(void) {}");
    // GCC runs this assembler during the link.
    bench.write("as", "#!/bin/sh\necho > reached\ncat gate\nexit 1\n");
    bench.run(
        "$CC -flto -c a.c; chmod +x as; mkfifo gate reached; mkdir bin temporary; mv as bin
         printf '#!/bin/sh\\necho $$ > id\\nexec \"$TSUGI\" \"$@\"\\n' > bin/ld; chmod +x bin/ld
         TMPDIR=$PWD/temporary $CC -Bbin/ -flto -nostdlib -static a.o 2>/dev/null &
         cat reached; ls temporary/tsugi-*/*; kill -KILL $(cat id)
         while ls temporary/tsugi-*; do sleep 0.01; done 2>&1; echo > gate; wait",
    );
    bench.expect_no_output();
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_running_output_is_replaced() {
    let bench = Bench::new();
    bench.write("waits.c", "#include <stdio.h>\nint main() { puts(\"\"); fflush(0); return getchar() != -1; }");
    bench.run(
        "$CC -no-pie waits.c; mkfifo in out; ./a.out <in >out & exec 3>in; head -n 1 out
         $TSUGI start.o; ./a.out; exec 3>&-; wait $!",
    );
}

#[test]
fn devices_and_pipes_are_written_and_not_replaced() {
    let bench = Bench::new();
    bench.run("ln -s /dev/null null; $TSUGI start.o -o null; test -c null");
    bench.expect_refusal("$TSUGI missing.o -o null", &["missing.o"]);
    bench.run(
        "test -c null; mkfifo pipe; cat pipe >copy & $TSUGI start.o -o pipe; wait; $TSUGI start.o; cmp a.out copy",
    );
}

#[test]
fn only_a_terminal_shows_progress() {
    let bench = Bench::new();
    // Both links wait for an input until the later one, on a terminal, has shown its line.
    bench.run(
        "mkfifo first second; $TSUGI start.o first -o plain 2>piped & exec 3>first; touch shown
         TERM=xterm script -qfec '$TSUGI start.o second' shown >/dev/null 3>&- &
         until grep -q 'tsugi: load, 2 s' shown; do sleep 0.05; done
         exec 3>&-; : >second; wait; test -f plain; test -f a.out; test ! -s piped",
    );
    let shown = bench.run("cat shown");
    let after = shown.rsplit_once(" s\r").unwrap().1;
    assert!(after.starts_with("\r\x1b[K"), "the line is not erased: {shown:?}");
}
