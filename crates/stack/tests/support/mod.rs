//! Builds programs with real compilers, analyses them, and runs them in QEMU.

pub mod elf;

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use tsugi_stack::{Bound, FunctionId, Graph, Solution, analyse};

pub const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs");
pub const ANALYSABLE: &str = "-Wl,--emit-relocs,-Map,map -o out";

#[derive(Clone, Copy, Debug)]
pub struct Board {
    pub gcc: &'static str,
    pub clang: &'static str,
    pub qemu: &'static str,
}

pub const CORTEX_M0: Board = Board {
    gcc: "arm-none-eabi-gcc -mcpu=cortex-m0 -mthumb",
    clang: "clang-22 --target=thumbv6m-none-eabi -fshort-enums",
    qemu: "qemu-arm",
};
pub const CORTEX_M3: Board = Board {
    gcc: "arm-none-eabi-gcc -mcpu=cortex-m3 -mthumb",
    clang: "clang-22 --target=thumbv7m-none-eabi -fshort-enums",
    qemu: "qemu-arm",
};
pub const CORTEX_M4F: Board = Board {
    gcc: "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -mfloat-abi=hard",
    clang: "clang-22 --target=thumbv7em-none-eabihf -mcpu=cortex-m4 -fshort-enums",
    qemu: "qemu-arm",
};
pub const RV32: Board = Board {
    gcc: "riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32 -msave-restore",
    clang: "clang-22 --target=riscv32 -march=rv32imac -mabi=ilp32 -msave-restore",
    qemu: "qemu-riscv32",
};
pub const RV64: Board = Board {
    gcc: "riscv64-unknown-elf-gcc -march=rv64imafdc -mabi=lp64d -mcmodel=medany",
    clang: "clang-22 --target=riscv64 -march=rv64imafdc -mabi=lp64d -mcmodel=medany",
    qemu: "qemu-riscv64",
};
pub const AARCH64: Board = Board {
    gcc: "aarch64-linux-gnu-gcc -fno-pie -no-pie",
    clang: "clang-22 --target=aarch64-none-elf",
    qemu: "qemu-aarch64",
};
pub const BOARDS: [Board; 6] = [CORTEX_M0, CORTEX_M3, CORTEX_M4F, RV32, RV64, AARCH64];

pub fn attempt(folder: &Path, line: &str) -> std::process::Output {
    Command::new("sh").args(["-c", line]).env("PROGRAMS", PROGRAMS).current_dir(folder).output().unwrap()
}

pub fn shell(folder: &Path, line: &str) -> Vec<u8> {
    let output = attempt(folder, line);
    assert!(output.status.success(), "{line}: {}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    output.stdout
}

pub fn graph_in(folder: &Path) -> Graph {
    let (bytes, map) =
        (std::fs::read(folder.join("out")).unwrap(), std::fs::read_to_string(folder.join("map")).unwrap());
    let graph = analyse(&elf::program(&bytes, &map));
    assert!(graph.is_consistent());
    graph
}

pub fn named(graph: &Graph, name: &str) -> FunctionId {
    graph.functions_named(name).next().unwrap_or_else(|| panic!("there is no `{name}`"))
}

pub fn entry_bound(graph: &Graph) -> Bound {
    Solution::of(graph).bound(graph.roots[0].function)
}

/// The path and the obstacles, for a failure's message.
pub fn describe(graph: &Graph, bound: &Bound) -> String {
    let path: Vec<_> = bound.path.iter().map(|step| (&graph.function(step.function).name, step.bytes)).collect();
    let obstacles = bound.obstacles.iter().map(|it| format!("{} {:x?}", graph.function(it.function).name, it.cause));
    format!("{path:?} {:?}", obstacles.collect::<Vec<_>>())
}

/// A folder with `board.o`, for programs that have no library.
pub struct Bench {
    pub board: Board,
    folder: TempDir,
}

impl Bench {
    pub fn new(board: Board) -> Self {
        let bench = Self { board, folder: tempfile::tempdir().unwrap() };
        bench.shell(&format!("{} -O1 -ffreestanding -ffunction-sections -c \"$PROGRAMS/board.c\"", board.gcc));
        bench
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn shell(&self, line: &str) -> Vec<u8> {
        shell(self.folder(), line)
    }

    pub fn link(&self, arguments: &str) -> Graph {
        self.shell(&format!("{} -nostdlib -static board.o {arguments} -lgcc {ANALYSABLE}", self.board.gcc));
        graph_in(self.folder())
    }

    /// The most stack that a run used. `None` if it crashes, or does not end in a second of CPU time.
    pub fn measure(&self) -> Option<u64> {
        const BY_SIGNAL: i32 = 128;
        let output = attempt(self.folder(), &format!("ulimit -t 1; ulimit -c 0; {} out; exit $?", self.board.qemu));
        (output.status.code() < Some(BY_SIGNAL)).then(|| {
            assert!(output.status.success(), "{:?}: {}", self.board, output.status);
            u32::from_le_bytes(output.stdout.try_into().unwrap()).into()
        })
    }
}
