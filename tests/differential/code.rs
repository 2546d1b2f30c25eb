//! Real instructions, for the features where the linker edits code or its unwinding tables.

use tsugi_harness::Arch;

use crate::plan::{Feature, Plan};

pub struct Function {
    pub name: String,
    pub text: String,
}

pub fn preamble(plan: &Plan) -> Vec<String> {
    match plan.cpu() {
        Arch::ARM => vec![".syntax unified".into()],
        _ if plan.sometimes(Feature::Relaxation, 15) => vec![".option norvc".into()],
        _ => vec![],
    }
}

pub fn thread_local_access(plan: &Plan, symbol: &str) -> String {
    match plan.cpu() {
        Arch::ARM => format!(".long {symbol}(tpoff)"),
        Arch::AARCH64 => format!("add x0, x0, :tprel_lo12_nc:{symbol}"),
        Arch::I386 => format!(".long {symbol}@ntpoff"),
        Arch::X86_64 => format!(".long {symbol}@tpoff"),
        _ => {
            format!("lui a0, %tprel_hi({symbol}); add a0, a0, tp, %tprel_add({symbol}); lb a0, %tprel_lo({symbol})(a0)")
        }
    }
}

pub fn functions(plan: &Plan, stem: &str) -> Vec<Function> {
    let mut functions = Vec::new();
    if plan.has(Feature::Relaxation) || plan.has(Feature::Unwinding) {
        for index in 0..2 {
            let body = if plan.has(Feature::Relaxation) { relaxable_code(plan) } else { "nop".into() };
            functions.push(function(plan, &format!(".text.f{index}"), format!("{stem}_f{index}"), body));
        }
    }
    if plan.has(Feature::Relaxation) {
        let name = format!("{stem}_datum");
        let (alignment, gap) = (plan.alignment(), plan.pick(&[4, 4, 1000, 2040]));
        let text = format!(".section .data.datum,\"aw\"; .balign {alignment}; .globl {name}; {name}: .space {gap}");
        functions.push(Function { name, text });
    }
    // One far target for each side: the order of several veneers comes from GNU ld's hash tables.
    if plan.has(Feature::FarCalls) {
        for (section, side, target) in [(".text.far", "slow", "b_fast"), (".ramfunc.far", "fast", "a_slow")] {
            let branch = match plan.cpu() {
                Arch::ARM => plan.pick(&["bl", "b.w"]),
                Arch::AARCH64 => plan.pick(&["bl", "b"]),
                _ => plan.pick(&["call", "tail"]),
            };
            let body = if plan.chance(60) { format!("{branch} {target}") } else { "nop".into() };
            functions.push(function(plan, section, format!("{stem}_{side}"), body));
        }
    }
    functions
}

fn function(plan: &Plan, section: &str, name: String, body: String) -> Function {
    let is_arm = plan.cpu() == Arch::ARM;
    let body = body + if is_arm { "; bx lr" } else { "; ret" };
    let body = match plan.sometimes(Feature::Unwinding, 80) {
        false => body,
        true if is_arm => {
            let table =
                plan.pick(&[".cantunwind", ".save {r4, lr}", ".save {r4, lr}", ".pad #8", ".personality _start"]);
            format!(".fnstart; {table}; {body}; .fnend")
        }
        true => {
            let kind = plan.pick(&["", "", "", ".cfi_signal_frame; ", ".cfi_personality 0x1b, _start; "]);
            let steps = "; .cfi_def_cfa_offset 32; nop".repeat(plan.index(4));
            format!(".cfi_startproc; {kind}{body}{steps}; .cfi_endproc")
        }
    };
    let text = format!(".section {section},\"ax\",%progbits; .globl {name}; .type {name}, %function\n{name}: {body}");
    Function { name, text }
}

fn relaxable_code(plan: &Plan) -> String {
    let instruction = |_| {
        let stem = plan.pick(&["a", "b", "c"]);
        let callee = format!("{stem}_f{}", plan.below(2));
        let datum = format!("{stem}_{}+{}", plan.pick(&["datum", "datum", "datum", "root"]), plan.pick(&[0, 0, 2, 64]));
        plan.pick(&[
            format!("call {callee}"),
            format!("tail {callee}"),
            format!("jal {callee}"),
            format!("lla a0, {datum}"),
            format!("sw a0, {datum}, t0"),
            format!("lui a1, %hi({datum}); lw a1, %lo({datum})(a1)"),
            format!("1: call {callee}; bnez a0, 1b"),
            format!(".balign {}", plan.pick(&[4, 8, 16])),
            format!(".space {}", plan.pick(&[4, 1000, 1900, 2032])),
        ])
    };
    (0..=plan.below(5)).map(instruction).collect::<Vec<_>>().join("\n  ")
}
