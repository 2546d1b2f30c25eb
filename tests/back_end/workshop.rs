//! A scratch folder, and the tools that work in it. Commands are split at spaces, so files have plain names.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Output;

use tsugi_harness::process;

/// With every extension that the back end uses.
pub const RICHEST: &str = "rv32imac_zba_zbb_zbs";
pub const MARCHES: [&str; 4] = ["rv32i", "rv32imac", "rv32ec", RICHEST];
pub const PICOLIBC: &str = "/usr/lib/picolibc/riscv64-unknown-elf";
/// Every extension that the tests' custom instructions come from.
pub const QEMU: &str = "qemu-riscv32 -cpu rv32,zba=true,zbb=true,zbs=true";

pub const BOARD: &str =
    "qemu-system-riscv32 -M virt -bios none -display none -monitor none -nic none -icount shift=0,sleep=off";

pub struct Workshop {
    pub folder: PathBuf,
}

pub fn project_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().map(|word| if word == "tsugi" { env!("CARGO_BIN_EXE_tsugi") } else { word }).collect()
}

fn abi(march: &str) -> &'static str {
    if march.starts_with("rv32e") { "ilp32e" } else { "ilp32" }
}

/// The nearest core that there are libraries for.
fn library_march(march: &str) -> &str {
    if march == "rv32ec" { "rv32e" } else { march.split('_').next().unwrap() }
}

impl Workshop {
    pub fn new(name: &str) -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();
        Self { folder }
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.folder.join(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.folder.join(name)).unwrap()
    }

    pub fn has(&self, name: &str) -> bool {
        self.folder.join(name).exists()
    }

    pub fn copy(&self, project_path: &str, name: &str) {
        self.write(name, fs::read(project_file(project_path)).unwrap());
    }

    /// The command must succeed. Gives what it printed.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        process::succeed(&words(line), &self.folder).unwrap_or_else(|error| panic!("{error}"))
    }

    pub fn attempt(&self, line: &str) -> Output {
        process::run(&words(line), &self.folder).unwrap()
    }

    /// The command must fail cleanly, with a message that holds each of `parts`.
    #[track_caller]
    pub fn refuses(&self, line: &str, parts: &[&str]) {
        let output = self.attempt(line);
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "`{line}` said: {message}");
        parts.iter().for_each(|part| assert!(message.contains(part), "`{line}` should mention {part:?}: {message}"));
    }

    pub fn clang(&self, march: &str, arguments: &str) {
        let target =
            format!("--target=riscv32-unknown-elf -march={march} -mabi={} -isystem {PICOLIBC}/include", abi(march));
        self.run(&format!("clang-22 {target} -w -c -emit-llvm {arguments}"));
    }

    pub fn gcc(&self, march: &str, arguments: &str) {
        self.run(&format!(
            "riscv64-unknown-elf-gcc -march={march} -mabi={} -isystem {PICOLIBC}/include -w {arguments}",
            abi(march)
        ));
    }

    /// Links a program named `out` with picolibc.
    pub fn link(&self, march: &str, inputs: &str) {
        let (nearest, abi) = (library_march(march), abi(march));
        if !self.has(&format!("{abi}.o")) {
            self.write("runtime.c", include_str!("runtime.c"));
            self.gcc(&march[..5], &format!("-O1 -c runtime.c -o {abi}.o"));
        }
        let libraries =
            format!("-L{PICOLIBC}/lib/{nearest}/{abi} -Wl,--gc-sections,--start-group -lc -lm -lgcc -Wl,--end-group");
        self.gcc(nearest, &format!("-nostdlib {abi}.o {inputs} {libraries} -o out"));
    }

    /// The bytes that a program loads.
    pub fn image(&self, program: &str) -> Vec<u8> {
        self.run(&format!("riscv64-unknown-elf-objcopy -O binary {program} image"));
        self.read("image")
    }

    /// Compiles a file of `firmware/` and its start-up code to bitcode, and gives the arguments that link them with nothing else.
    pub fn firmware(&self, march: &str, options: &str, name: &str) -> String {
        for file in ["board.h", "board.ld", "start.c", &format!("{name}.c")] {
            self.copy(&format!("tests/back_end/firmware/{file}"), file);
        }
        self.clang(march, &format!("-ffreestanding {options} start.c {name}.c"));
        format!("--lto-backend=builtin --gc-sections -T board.ld start.bc {name}.bc")
    }

    /// Links and runs a program, and gives what it printed.
    #[track_caller]
    pub fn execute(&self, march: &str, inputs: &str) -> String {
        self.link(march, inputs);
        let printed = self.run(&format!("{QEMU} out"));
        assert!(!printed.is_empty(), "the program printed nothing");
        printed
    }

    /// Compiles C by way of Clang and our back end, and runs it.
    #[track_caller]
    pub fn execute_ours(&self, march: &str, clang_arguments: &str) -> String {
        self.clang(march, &format!("{clang_arguments} -o ours.bc"));
        self.run("tsugi compile ours.bc -o ours.o");
        self.execute(march, "ours.o")
    }
}

#[track_caller]
pub fn assert_same_lines(actual: &str, expected: &str, context: &str) {
    for (actual, expected) in actual.lines().zip(expected.lines()) {
        assert_eq!(actual, expected, "{context}");
    }
    assert_eq!(actual.lines().count(), expected.lines().count(), "{context}");
}
