//! The layout that applies without `-T`: a script like any other, filled in for the target.

use crate::options::{Options, OutputKind, Paging};
use crate::target::{Machine, Target};

const TEMPLATE: &str = include_str!("default.ld");

/// A line that starts with `?condition` counts only if the condition holds, and one with `?!condition` if it does not.
pub fn text(target: Target, options: &Options) -> String {
    let is_riscv = target.machine == Machine::RiscV;
    let is_paged = options.paging == Paging::Paged;
    let is_movable = options.dynamic.kind != OutputKind::Executable;
    let holds = |condition: &str| match condition {
        "arm" => target.machine == Machine::Arm,
        "arm-family" => matches!(target.machine, Machine::Arm | Machine::AArch64),
        "riscv" => is_riscv,
        "x86" => target.machine == Machine::X86_64,
        "linux" => target.is_linux,
        "hosted" => target.is_linux || is_riscv || is_movable,
        "separate-code" => is_paged && options.separates_code.unwrap_or(target.machine == Machine::X86_64),
        "own-data-page" => options.paging != Paging::WritableText,
        "now" => options.binds_now && options.has_relro.unwrap_or(target.is_linux),
        "movable" => is_movable,
        "library" => options.dynamic.kind == OutputKind::SharedLibrary,
        "rela" => target.has_explicit_addends(),
        _ => false,
    };
    let base: u64 = match target.machine {
        _ if is_movable => 0,
        Machine::Arm if !target.is_linux => 0x8000,
        Machine::Arm | Machine::RiscV => 0x1_0000,
        Machine::AArch64 | Machine::X86_64 => 0x40_0000,
    };
    let word = target.word_size();
    let line = |mut line: &'static str| {
        while let Some((condition, rest)) = line.strip_prefix('?').and_then(|marked| marked.split_once(' ')) {
            (holds(condition.trim_start_matches('!')) != condition.starts_with('!')).then_some(())?;
            line = rest;
        }
        Some(line)
    };
    let lines: Vec<&str> = TEMPLATE.lines().filter_map(line).collect();
    let (relocations, reserved) = (&target.relocation_section().1[1..], 3 * word);
    lines
        .join("\n")
        .replace("@BASE", &format!("{base:#x}"))
        .replace("@WORD", &word.to_string())
        .replace("@REL", relocations)
        .replace("@RESERVED", &reserved.to_string())
}
