//! Every output option against every kind of input and against every other output, with a failure at each stage.

use std::fs;
use std::process::Command;

use tsugi_harness::Arch;

use crate::Bench;

/// A sound link that has many kinds of input. Options are split at blanks.
struct Link {
    bench: Bench,
    arguments: &'static str,
    /// What must stand first, before any failure.
    start: &'static str,
    inputs: &'static str,
    /// The first is the program's.
    outputs: &'static [&'static str],
    /// Arguments that go before the others, and a part of the message that they cause.
    failures: &'static [(&'static str, &'static str)],
}

impl Link {
    /// Gives the status and the messages.
    fn run(&self, failure: &str, outputs: &str) -> (Option<i32>, String) {
        let line = format!("{} {failure} {} -o out {outputs}", self.start, self.arguments);
        let mut command = Command::new(env!("CARGO_BIN_EXE_tsugi"));
        let done = command.args(line.split_whitespace()).current_dir(self.bench.0.path()).output().unwrap();
        (done.status.code(), format!("{line}\n{}", String::from_utf8_lossy(&done.stderr)))
    }

    fn read(&self, name: &str) -> Option<Vec<u8>> {
        fs::read(self.bench.path(name)).ok()
    }

    fn remove(&self, name: &str) -> bool {
        fs::remove_file(self.bench.path(name)).is_ok()
    }

    fn check(&self) {
        self.check_that_each_option_and_failure_works();
        self.check_outputs_against_each_other();
        self.check_outputs_against_inputs();
        self.bench.expect_no_output();
    }

    fn check_that_each_option_and_failure_works(&self) {
        for output in self.outputs {
            let name = format!("new.{}", extension(output).unwrap_or("any"));
            let (status, said) = self.run("", &format!("{output}{name}"));
            assert!(status == Some(0) && self.remove(&name), "{said}");
            self.remove("out");
        }
        for (failure, message) in self.failures {
            let (status, said) = self.run(failure, "");
            let is_told = said.split_once('\n').unwrap().1.contains(message);
            assert!(status == Some(1) && is_told && !self.remove("out"), "{said}");
        }
    }

    fn check_outputs_against_each_other(&self) {
        for (index, first) in self.outputs.iter().enumerate() {
            for second in &self.outputs[index + 1..] {
                let shared = format!("shared.{}", extension(first).or(extension(second)).unwrap_or("any"));
                let link = format!("link.{}", extension(second).unwrap_or("any"));
                self.bench.run(&format!("ln -sf {shared} {link}"));
                let names = [shared.clone(), format!("./{shared}"), link];
                for name in names.iter().filter(|name| extension(second).is_none_or(|end| name.ends_with(end))) {
                    let (status, said) = self.run("", &format!("{first}{shared} {second}{name}"));
                    assert!(status == Some(1) && said.contains("would both write"), "{said}");
                    assert!(!self.remove(&shared) && !self.remove("out"), "{said}");
                }
            }
        }
    }

    fn check_outputs_against_inputs(&self) {
        let inputs: Vec<_> = self.inputs.split_whitespace().map(|name| (name, self.read(name).unwrap())).collect();
        let stages = [("", "also an input")].iter().chain(self.failures);
        for (stage, (failure, message)) in stages.enumerate() {
            for (row, (input, contents)) in inputs.iter().enumerate() {
                for (column, output) in self.outputs.iter().enumerate() {
                    // The ways to name a file take turns.
                    let name = self.other_name(input, stage + row + column, extension(output));
                    let (status, said) = self.run(failure, &format!("{output}{name}"));
                    assert!(status == Some(1) && (stage > 0 || said.contains(message)), "{said}");
                    assert!(self.read(&name).as_ref() == Some(contents), "{name}, for {input}, is lost: {said}");
                    for (input, contents) in &inputs {
                        assert!(self.read(input).as_ref() == Some(contents), "{input} is lost: {said}");
                    }
                    assert!(!self.remove("out"), "a program came with status 1: {said}");
                }
            }
        }
    }

    fn other_name(&self, input: &str, turn: usize, extension: Option<&str>) -> String {
        let name = format!("alias.{}", extension.unwrap_or("any"));
        self.remove(&name);
        let (file, alias) = (self.bench.path(input), self.bench.path(&name));
        match turn % if extension.is_some() { 2 } else { 4 } {
            0 => std::os::unix::fs::symlink(file, alias).unwrap(),
            1 => fs::hard_link(file, alias).unwrap(),
            2 => return input.into(),
            _ => return format!("./{input}"),
        }
        name
    }
}

/// How the name must end, if the option minds.
fn extension(option: &str) -> Option<&'static str> {
    [("--report=", "json"), ("--also=", "hex")].into_iter().find(|known| known.0 == option).map(|known| known.1)
}

const ELF_FAILURES: &[(&str, &str)] = &[
    ("@missing.rsp", "missing.rsp"),
    ("--no-such-option", "no-such-option"),
    ("-T missing.ld", "missing.ld"),
    ("-T broken.ld", "broken.ld"),
    ("-lmissing", "-lmissing"),
    ("damaged.o", "damaged.o"),
    ("a.o", "_start"),
    ("--require-defined=absent", "absent"),
    ("assert.ld", "on purpose"),
    ("--fatal-warnings -e absent", "--fatal-warnings"),
    ("--report=nowhere/out.json", "cannot write nowhere/out.json"),
    ("--also=nowhere/out.srec", "cannot write nowhere/out.srec"),
];

/// Has `a.o`, the inputs of the failures, and an object `NAME.o` that defines each name.
fn elf_bench(arch: Arch, program: &str, names: &str) -> Bench {
    let bench = Bench::new();
    bench.write("a.s", program);
    bench.write("broken.ld", "SECTIONS {");
    bench.write("assert.ld", "ASSERT(0, \"on purpose\");");
    bench.run_for(
        arch,
        &format!(
            "$CC -c a.s; head -c 70 a.o >damaged.o; mkdir lib
             for name in {names}; do printf \".data\\n.globl $name\\n$name: .long 1\\n\" | $CC -c -x assembler - -o $name.o; done"
        ),
    );
    bench
}

#[test]
fn firmware_loses_no_file() {
    let arm = Arch::named("arm").unwrap();
    let program = ".syntax unified\n.arch armv8-m.main\n.thumb\n.globl _start, door, __acle_se_door
        .type _start, %function\n.type door, %function\n.type __acle_se_door, %function
        _start: nop\ndoor:\n__acle_se_door: bxns lr\n.size door, 2\n.size __acle_se_door, 2\n";
    let bench = elf_bench(arm, program, "one used unused listed grouped first ruled deep behind symbols");
    bench.write("link.ld", "SEARCH_DIR(lib) STARTUP(first.o) INPUT(listed.o) INCLUDE sections.ld");
    bench.write(
        "lib/sections.ld",
        "GROUP(grouped.o -ldeep)
         SECTIONS { .text 0x1000 : { *(.text) } .gnu.sgstubs 0x2000 : { *(.gnu.sgstubs*) } .data : { ruled.o *(.data) } }",
    );
    bench.write("input.ld", "INPUT(behind.o)");
    bench.write("default.ld", "SECTIONS { }");
    bench.write("stack.hints", "frame _start = 8");
    bench.write("outer.rsp", "@inner.rsp");
    bench.write("inner.rsp", "-T link.ld");
    bench.write("old.ld", "SECTIONS { .text 0x1000 : { *(.text) } .gnu.sgstubs 0x2000 : { *(.gnu.sgstubs*) } }");
    bench.run_for(
        arm,
        "$AR rc libone.a one.o; $AR rc lib/libdeep.a deep.o; $AR rcT thin.a used.o unused.o
         for name in order.txt retained.txt blob.bin plugin.so; do echo _start >$name; done
         $TSUGI -T old.ld a.o --cmse-implib --out-implib=gateways.o -o /dev/null",
    );
    let link = Link {
        bench,
        start: "",
        arguments: "@outer.rsp a.o -L. -lone -u used thin.a input.ld --dT default.ld -R symbols.o -plugin plugin.so
            --symbol-ordering-file order.txt --retain-symbols-file retained.txt --cmse-implib --in-implib gateways.o
            --stack-hints stack.hints -b binary blob.bin",
        inputs: "a.o libone.a thin.a used.o unused.o link.ld lib/sections.ld first.o listed.o grouped.o lib/libdeep.a
            ruled.o input.ld behind.o default.ld symbols.o outer.rsp inner.rsp order.txt retained.txt gateways.o
            plugin.so blob.bin stack.hints",
        outputs: &["--output=", "--also=", "-Map=", "--report=", "--dependency-file=", "--out-implib=", "--reproduce="],
        failures: ELF_FAILURES,
    };
    link.check();
}

#[test]
fn a_dynamic_link_loses_no_file() {
    let bench = elf_bench(Arch::X86_64, ".globl _start\n_start: nop\n", "direct indirect");
    bench.run(
        "$LD -shared indirect.o -o lib/libindirect.so -soname libindirect.so
         $LD -shared direct.o -o lib/libdirect.so lib/libindirect.so
         echo 'V1 { global: *; };' >versions; echo '{ _start; };' | tee dynamic >exported",
    );
    let link = Link {
        bench,
        start: "",
        arguments: "a.o -Llib -ldirect --version-script versions --dynamic-list dynamic
            --export-dynamic-symbol-list exported",
        inputs: "lib/libdirect.so lib/libindirect.so versions dynamic exported",
        outputs: &[
            "--output=",
            "-Map=",
            "--report=",
            "--dependency-file=",
            "--reproduce=",
            "--why-extract=",
            "--time-trace=",
        ],
        failures: ELF_FAILURES,
    };
    link.check();
}

#[test]
fn a_webassembly_link_loses_no_file() {
    let bench = Bench::new();
    bench.write("a.c", "void _start(void) {}");
    bench.write("undefined.c", "void absent(void);\n__attribute__((export_name(\"f\"))) void f(void) { absent(); }");
    bench
        .write("mismatch.c", "int _start(int);\n__attribute__((export_name(\"g\"))) int g(void) { return _start(1); }");
    bench.write("stubs.so", "#STUB\nhosted\n");
    bench.write("list.rsp", "a.o");
    bench.run_for(
        Arch::named("wasm32").unwrap(),
        "for name in one member gone; do echo \"int $name;\" >$name.c; done
         $CLANG -c a.c undefined.c mismatch.c one.c member.c gone.c; head -c 20 a.o >damaged.o
         $AR rc libone.a one.o; $AR rcT thin.a member.o; $AR rcT gap.a gone.o member.o; rm gone.o
         echo name | tee libone.imports >allowed.txt",
    );
    let link = Link {
        bench,
        start: "-flavor wasm",
        arguments: "@list.rsp -L. -lone thin.a stubs.so --allow-undefined-file=allowed.txt",
        inputs: "list.rsp a.o libone.a libone.imports thin.a member.o stubs.so allowed.txt",
        outputs: &["-o ", "-Map=", "--report=", "--why-extract=", "--reproduce="],
        failures: &[
            ("--no-such-option", "no-such-option"),
            ("-r -shared", "-shared"),
            ("-lmissing", "-lmissing"),
            ("gap.a", "gone.o"),
            ("damaged.o", "damaged.o"),
            ("undefined.o", "absent"),
            ("--initial-memory=65536 -z stack-size=131072", "memory"),
            ("--fatal-warnings mismatch.o", "--fatal-warnings"),
            ("--report=nowhere/out.json", "cannot write nowhere/out.json"),
        ],
    };
    link.check();
}

#[test]
fn link_time_optimisation_loses_no_file() {
    let bench = Bench::new();
    bench.write("a.c", "void _start(void) {}");
    bench.write("profile", "_start:1:1\n 1: 1\n");
    bench.run("$CLANG -flto -c a.c");
    let link = Link {
        bench,
        start: "",
        arguments: "a.o --lto-sample-profile=profile",
        inputs: "a.o profile",
        outputs: &["--output=", "--lto-obj-path=", "-plugin-opt=stats-file="],
        failures: &[("-lmissing", "-lmissing"), ("--require-defined=absent", "absent")],
    };
    link.check();
}
