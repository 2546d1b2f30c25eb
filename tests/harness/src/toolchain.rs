//! The compilers, reference linker and emulators of each target.

use std::path::Path;

use anyhow::{Context, Result, bail};

/// Distributions keep each LLVM release in its own folder. Without this one, the tools come from `PATH`.
const LLVM_FOLDER: &str = "/usr/lib/llvm-22/bin";

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Arch {
    pub name: &'static str,
    /// What the names of the GNU tools start with. WebAssembly has none.
    prefix: &'static str,
    flags: &'static str,
    clang_target: &'static str,
    pub(crate) emulation: &'static str,
    /// What the linker needs besides.
    pub link_flags: &'static [&'static str],
    /// The QEMU machine for `run: board`.
    pub(crate) board: Option<&'static str>,
}

impl Arch {
    pub const RISCV32: Arch = Arch {
        name: "riscv32",
        prefix: "riscv64-unknown-elf-",
        flags: "-march=rv32imac -mabi=ilp32 -mcmodel=medany",
        clang_target: "riscv32-unknown-elf",
        emulation: "elf32lriscv",
        link_flags: &[],
        board: Some("-M virt -bios none"),
    };
    pub const RISCV64: Arch = Arch {
        name: "riscv64",
        flags: "-march=rv64imac -mabi=lp64 -mcmodel=medany",
        clang_target: "riscv64-unknown-elf",
        emulation: "elf64lriscv",
        ..Arch::RISCV32
    };
    pub const ARM: Arch = Arch {
        name: "arm",
        prefix: "arm-none-eabi-",
        flags: "-mcpu=cortex-m4 -mthumb",
        clang_target: "arm-none-eabi",
        emulation: "armelf",
        link_flags: &[],
        board: Some("-M mps2-an385"),
    };
    pub const AARCH64: Arch = Arch {
        name: "aarch64",
        prefix: "aarch64-linux-gnu-",
        flags: "-fno-pie",
        clang_target: "aarch64-none-elf",
        emulation: "aarch64elf",
        link_flags: &[],
        board: Some("-M virt -cpu cortex-a53 -nic none"),
    };
    pub const X86_64: Arch = Arch {
        name: "x86_64",
        prefix: "x86_64-linux-gnu-",
        flags: "-fno-pie",
        clang_target: "x86_64-linux-gnu",
        emulation: "elf_x86_64",
        link_flags: &[],
        board: None,
    };
    pub const I386: Arch = Arch {
        name: "i386",
        prefix: "i686-linux-gnu-",
        clang_target: "i686-linux-gnu",
        emulation: "elf_i386",
        ..Arch::X86_64
    };
    /// BE32
    pub const ARMEB: Arch = Arch {
        name: "armeb",
        flags: "-mcpu=cortex-m4 -mthumb -mbig-endian -mbe32",
        link_flags: &["-EB"],
        board: None,
        ..Arch::ARM
    };
    pub const ARMEB8: Arch = Arch {
        name: "armeb8",
        flags: "-mcpu=cortex-m4 -mthumb -mbig-endian",
        link_flags: &["-EB", "--be8"],
        ..Arch::ARMEB
    };
    pub const AARCH64_BE: Arch = Arch {
        name: "aarch64_be",
        flags: "-fno-pie -mbig-endian",
        emulation: "aarch64elfb",
        link_flags: &["-EB"],
        board: None,
        ..Arch::AARCH64
    };
    pub const BIG_ENDIAN: [Arch; 3] = [Arch::ARMEB, Arch::ARMEB8, Arch::AARCH64_BE];
    pub const ELF: [Arch; 6] = [Arch::RISCV32, Arch::RISCV64, Arch::ARM, Arch::AARCH64, Arch::X86_64, Arch::I386];

    /// The Linux toolchains, with their own default flags.
    const LINUX: [Arch; 5] = [
        Arch::linux("i386-linux", "i686-linux-gnu-", "elf_i386"),
        Arch::linux("x86_64-linux", "x86_64-linux-gnu-", "elf_x86_64"),
        Arch::linux("aarch64-linux", "aarch64-linux-gnu-", "aarch64linux"),
        Arch::linux("riscv64-linux", "riscv64-linux-gnu-", "elf64lriscv"),
        Arch::linux("arm-linux", "arm-linux-gnueabihf-", "armelf_linux_eabi"),
    ];

    const fn linux(name: &'static str, prefix: &'static str, emulation: &'static str) -> Arch {
        Arch {
            name,
            prefix,
            flags: "",
            clang_target: prefix.split_at(prefix.len() - 1).0,
            emulation,
            link_flags: &[],
            board: None,
        }
    }

    const fn wasm(name: &'static str) -> Arch {
        Arch { name, prefix: "", flags: "", clang_target: name, emulation: name, link_flags: &[], board: None }
    }

    pub fn named(name: &str) -> Result<Arch> {
        let mut all = Arch::ELF
            .into_iter()
            .chain(Arch::BIG_ENDIAN)
            .chain(Arch::LINUX)
            .chain([Arch::wasm("wasm32"), Arch::wasm("wasm64")]);
        all.find(|arch| arch.name == name).with_context(|| format!("unknown arch `{name}`"))
    }

    /// The same CPU in its usual byte order.
    pub fn little_endian(self) -> Arch {
        match self {
            Arch::ARMEB | Arch::ARMEB8 => Arch::ARM,
            Arch::AARCH64_BE => Arch::AARCH64,
            _ => self,
        }
    }

    pub(crate) fn is_wasm(self) -> bool {
        self.prefix.is_empty()
    }

    /// The target's `ld`, `ar`, `objdump` and so on.
    pub(crate) fn tool(self, name: &str) -> String {
        match name {
            _ if !self.is_wasm() => format!("{}{name}", self.prefix),
            "ld" => llvm_tool("wasm-ld"),
            _ => llvm_tool(&format!("llvm-{name}")),
        }
    }

    pub fn compiler(self, name: &str) -> Result<Vec<String>> {
        let mut command = match name {
            _ if name == "clang" || self.is_wasm() => {
                vec![llvm_tool("clang"), format!("--target={}", self.clang_target)]
            }
            "gcc" | "g++" => vec![self.tool(name)],
            _ => bail!("unknown compiler `{name}`"),
        };
        command.extend(self.flags.split_whitespace().map(String::from));
        Ok(command)
    }
}

pub(crate) fn llvm_tool(name: &str) -> String {
    let path = format!("{LLVM_FOLDER}/{name}");
    if Path::new(&path).exists() { path } else { name.into() }
}
