//! The machines that can be linked for, and the conventions of each emulation.

use object::elf;
use tsugi_base::{Result, bail};

use crate::options::Options;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    Arm,
    AArch64,
    RiscV,
    X86_64,
}

#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The names that `-m` takes.
    emulations: &'static [&'static str],
    /// The name that `OUTPUT_FORMAT` and `--oformat` take.
    pub format: &'static str,
    pub machine: Machine,
    pub is_64: bool,
    pub is_linux: bool,
}

/// How the output is loaded.
#[derive(Clone, Copy, Default)]
pub struct Linkage {
    /// It may be loaded at any address.
    pub is_position_independent: bool,
    pub is_shared_library: bool,
    /// It has a dynamic section.
    pub is_dynamic: bool,
}

/// Without `-m`, the first one that fits the objects is used.
const TARGETS: [Target; 7] = [
    Target { emulations: &["armelf"], format: "elf32-littlearm", machine: Machine::Arm, is_64: false, is_linux: false },
    Target {
        emulations: &["armelf_linux_eabi"],
        format: "elf32-littlearm",
        machine: Machine::Arm,
        is_64: false,
        is_linux: true,
    },
    Target {
        emulations: &["aarch64linux"],
        format: "elf64-littleaarch64",
        machine: Machine::AArch64,
        is_64: true,
        is_linux: true,
    },
    Target {
        emulations: &["aarch64elf"],
        format: "elf64-littleaarch64",
        machine: Machine::AArch64,
        is_64: true,
        is_linux: false,
    },
    Target {
        emulations: &["elf32lriscv", "elf32lriscv_ilp32", "elf32lriscv_ilp32f"],
        format: "elf32-littleriscv",
        machine: Machine::RiscV,
        is_64: false,
        is_linux: false,
    },
    Target {
        emulations: &["elf64lriscv", "elf64lriscv_lp64", "elf64lriscv_lp64f"],
        format: "elf64-littleriscv",
        machine: Machine::RiscV,
        is_64: true,
        is_linux: false,
    },
    Target {
        emulations: &["elf_x86_64"],
        format: "elf64-x86-64",
        machine: Machine::X86_64,
        is_64: true,
        is_linux: true,
    },
];

/// The formats and the emulations, each as one line.
pub fn supported() -> (String, String) {
    let mut formats: Vec<&str> = TARGETS.iter().map(|target| target.format).collect();
    formats.dedup();
    (formats.join(" ") + " binary ihex srec", TARGETS.map(|target| target.emulations.join(" ")).join(" "))
}

/// A machine and class as messages name them.
pub fn describe(machine: elf::Machine, is_64: bool) -> String {
    let bits = if is_64 { 64 } else { 32 };
    match Target::of_object(machine, is_64) {
        Some(target) => target.description().to_owned(),
        None => {
            format!("{bits}-bit {}", machine.name().map_or_else(|| format!("machine {}", machine.0), str::to_owned))
        }
    }
}

/// Whether the program's name or the dynamic loader's says that the link is for Linux.
pub fn names_linux(options: &Options) -> bool {
    let is_loader = |path: &String| path.contains("ld-linux") || path.contains("ld-musl");
    program_name().contains("-linux-") || (options.dynamic.interpreter.iter().any(is_loader) && !options.has_script())
}

fn program_name() -> String {
    let program = std::path::PathBuf::from(std::env::args_os().next().unwrap_or_default());
    program.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Target {
    pub fn of_emulation(name: &str) -> Result<Self> {
        match TARGETS.into_iter().find(|target| target.emulations.contains(&name)) {
            Some(target) => Ok(target),
            None => bail!("unknown emulation `{name}`; -m takes: {}", supported().1),
        }
    }

    pub fn of_object(machine: elf::Machine, is_64: bool) -> Option<Self> {
        TARGETS.into_iter().find(|target| target.elf_machine() == machine && target.is_64 == is_64)
    }

    /// The target where no object tells: the one in the program's name, as in `aarch64-linux-gnu-ld`, or the host's.
    pub fn assumed() -> Option<Self> {
        let emulations = [
            ("aarch64", "aarch64linux"),
            ("arm", "armelf"),
            ("riscv32", "elf32lriscv"),
            ("riscv64", "elf64lriscv"),
            ("x86_64", "elf_x86_64"),
        ];
        let of_name = |name: &str| emulations.iter().find(|(start, _)| name.starts_with(start));
        Self::of_emulation(of_name(&program_name()).or_else(|| of_name(std::env::consts::ARCH))?.1).ok()
    }

    /// Without `-m`, an Arm link is for bare metal unless something names Linux.
    pub fn for_system(self, options: &Options) -> Self {
        let is_open = options.emulation.is_none() && self.machine == Machine::Arm && names_linux(options);
        TARGETS.into_iter().find(|other| is_open && other.machine == self.machine && other.is_linux).unwrap_or(self)
    }

    pub fn of_format(name: &str) -> Option<Self> {
        TARGETS.into_iter().find(|target| target.format == name)
    }

    pub fn description(self) -> &'static str {
        match (self.machine, self.is_64) {
            (Machine::Arm, _) => "Arm",
            (Machine::AArch64, _) => "AArch64",
            (Machine::RiscV, false) => "32-bit RISC-V",
            (Machine::RiscV, true) => "64-bit RISC-V",
            (Machine::X86_64, _) => "x86-64",
        }
    }

    /// Whether `OUTPUT_ARCH` may name this.
    pub fn is_architecture(self, name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        match self.machine {
            Machine::Arm => name.starts_with("arm") || name.starts_with("cortex"),
            Machine::AArch64 => name.starts_with("aarch64"),
            Machine::RiscV => name.starts_with("riscv"),
            Machine::X86_64 => name.starts_with("i386") || name.starts_with("x86"),
        }
    }

    pub fn elf_machine(self) -> elf::Machine {
        match self.machine {
            Machine::Arm => elf::EM_ARM,
            Machine::AArch64 => elf::EM_AARCH64,
            Machine::RiscV => elf::EM_RISCV,
            Machine::X86_64 => elf::EM_X86_64,
        }
    }

    pub fn word_size(self) -> u64 {
        if self.is_64 { 8 } else { 4 }
    }

    pub fn last_address(self) -> u64 {
        if self.is_64 { u64::MAX } else { u32::MAX.into() }
    }

    /// A difference of addresses, which on a 32-bit machine wraps at 4 GiB.
    #[inline(always)]
    pub fn signed(self, value: u64) -> i64 {
        if self.is_64 { value as i64 } else { (value as i32).into() }
    }

    /// Arm keeps addends in the instructions; the others have them in the relocations.
    pub fn has_explicit_addends(self) -> bool {
        self.machine != Machine::Arm
    }

    pub fn max_page_size(self) -> u64 {
        if self.machine == Machine::AArch64 { 0x10000 } else { 0x1000 }
    }

    pub fn relocation_name(self, kind: elf::RelocationType) -> String {
        // The Arm ABI has renamed these since the C library's header, which the table follows, was written.
        let renamed = [
            (4, "LDR_PC_G0"),
            (10, "THM_CALL"),
            (24, "GOTOFF32"),
            (25, "BASE_PREL"),
            (26, "GOT_BREL"),
            (102, "THM_JUMP11"),
            (103, "THM_JUMP8"),
        ];
        if let Some((_, name)) = renamed.iter().find(|&&(number, _)| number == kind.0 && self.machine == Machine::Arm) {
            return format!("R_ARM_{name}");
        }
        elf::machine_names(self.elf_machine()).r.name(kind).map_or_else(|| format!("type {}", kind.0), str::to_owned)
    }
}
