//! What instructions say of their registers, their memory and their other forms.

use tsugi_machine_code::riscv::{self, Isa};
use tsugi_machine_code::{Effect, Flow, Instruction, RegisterSet, StackRegister, thumb};

use crate::objects::code_sections;
use crate::tools::assemble;

const M33: &str = "--triple=thumbv8m.main --mcpu=cortex-m33";
const RV32: &str = "--triple=riscv32 --mattr=+a,+f,+zcmp --riscv-add-build-attributes";

fn instructions(cpu: &str, lines: &[&str]) -> Vec<Instruction> {
    let object = assemble(cpu, &lines.join("\n"));
    let section = &code_sections(&object)[0].section;
    let all: Vec<_> = section.set.decode(section.bytes, 0).map(|(_, instruction)| instruction).collect();
    assert_eq!(all.len(), lines.len());
    all
}

/// Integer registers by number, floats with an `f`, and flags by letter; `s` is the floating-point status.
fn names(set: RegisterSet) -> String {
    let names = set.iter().map(|register| match register.index() {
        ..32 => register.number().to_string(),
        32..64 => format!("f{}", register.number()),
        flag => "nzcvqgs"[flag - 64..][..1].into(),
    });
    names.collect::<Vec<_>>().join(" ")
}

fn expect(cpu: &str, cases: &[(&str, &str)], describe: impl Fn(&Instruction) -> String) {
    let lines: Vec<&str> = cases.iter().map(|case| case.0).collect();
    for (instruction, (line, expected)) in instructions(cpu, &lines).iter().zip(cases) {
        assert_eq!(describe(instruction), *expected, "{line}");
    }
}

#[test]
fn registers_read_and_written() {
    let describe =
        |instruction: &Instruction| format!("{} > {}", names(instruction.reads()), names(instruction.writes()));
    let thumb = [
        ("adcs r0, r1", "0 1 c > 0 n z c v"),
        ("movs r0, #1", " > 0 n z"),
        ("ands r0, r1, #0x80000000", "1 > 0 n z c"),
        ("lsls r0, r1", "0 1 c > 0 n z c"),
        ("it hi", " > "),
        ("addhi r0, r1, r2", "0 1 2 z c > 0"),
        ("movt r3, #1", "3 > 3"),
        ("ldrd r0, r1, [r2], #8", "2 > 0 1 2"),
        ("strex r0, r1, [r2]", "1 2 > 0"),
        ("pop {r4, pc}", "13 > 4 13"),
        ("umlal r0, r1, r2, r3", "0 1 2 3 > 0 1"),
        ("vmov r0, r1, d1", "f2 f3 > 0 1"),
        ("vmla.f32 s0, s1, s2", "f0 f1 f2 s > f0 s"),
        ("vmrs apsr_nzcv, fpscr", "s > n z c v"),
        ("uadd8 r0, r1, r2", "1 2 > 0 g"),
        ("blx r3", "3 > 14"),
    ];
    expect(M33, &thumb, describe);
    let risc_v = [
        ("li a0, 1", " > 10"),
        ("amoadd.w a0, a1, (a2)", "11 12 > 10"),
        ("fadd.s f1, f2, f3", "f2 f3 s > f1 s"),
        ("cm.popretz {ra, s0-s1}, 16", "2 > 1 2 8 9 10"),
        ("csrrwi a0, mstatus, 8", " > 10"),
    ];
    expect(RV32, &risc_v, describe);
}

#[test]
fn slots_and_writeback() {
    let describe = |instruction: &Instruction| {
        let Effect::Memory(access) = instruction.effect(0) else { return String::new() };
        let slots: Vec<_> = access.slots().map(|(register, at)| format!("{}@{at}", names(register.into()))).collect();
        format!("{:?} {} {:+}", access.direction, slots.join(" "), access.writeback.unwrap_or(0))
    };
    let thumb = [
        ("push {r4, lr}", "Store 4@-8 14@-4 -8"),
        ("vpop {d8}", "Load f16@0 f17@4 +8"),
        ("strd r3, r1, [sp, #-16]!", "Store 3@-16 1@-12 -16"),
        ("ldr pc, [sp], #4", "Load 15@0 +4"),
        ("ldm r0, {r0, r1}", "Load 0@0 1@4 +0"),
        ("ldmdb r0!, {r1, r2}", "Load 1@-8 2@-4 -8"),
    ];
    expect(M33, &thumb, describe);
    let risc_v = [
        ("cm.push {ra, s0}, -32", "Store 1@-8 8@-4 -32"),
        ("cm.pop {ra, s0}, 32", "Load 1@24 8@28 +32"),
        ("sw ra, 12(sp)", "Store 1@12 +0"),
    ];
    expect(RV32, &risc_v, describe);
}

#[test]
fn ways_to_leave_and_to_change_the_stack() {
    let returns = instructions(M33, &["bx lr", "pop {pc}", "ldr pc, [sp], #4", "mov pc, lr", "bxns lr"]);
    assert!(returns.iter().all(|instruction| instruction.flow(0) == Flow::Return));
    let computed = instructions(M33, &["ldr pc, [r0]", "add pc, r0", "ldm r0, {r1, pc}"]);
    assert!(computed.iter().all(|instruction| instruction.flow(0) == Flow::ComputedJump));
    let switch = instructions(M33, &["msr psp, lr"])[0];
    assert_eq!(switch.effect(0), Effect::SetStack { register: StackRegister::Process, from: thumb::LR });
}

#[test]
fn shorter_forms_are_the_assemblers() {
    let isa = Isa::parse("rv32imac").unwrap();
    let lines = ["addi sp, sp, -64", "mv a0, t3", "and a0, a1, a0", "lw a0, 64(s0)", "lw a0, 128(s0)", "ret", "nop"];
    let full = instructions("--triple=riscv32 --riscv-add-build-attributes", &lines);
    for (full, expected) in full.iter().zip(instructions(RV32, &lines)) {
        let Instruction::RiscV(full) = full else { unreachable!() };
        assert_eq!(Instruction::RiscV(full.compressed(isa).unwrap_or(*full)), expected);
    }
    assert_eq!(riscv::Instruction::named("addi", isa.xlen).unwrap().immediate(2048).encode(), None);

    let lines =
        ["adds.w r0, r0, #200", "add.w r0, r0, #200", "add.w r0, r0, r9", "ldr.w r0, [sp, #8]", "ands.w r0, r1, r2"];
    let narrow = lines.map(|line| line.replace(".w", ""));
    for (wide, expected) in
        instructions(M33, &lines).iter().zip(instructions(M33, &narrow.each_ref().map(String::as_str)))
    {
        let Instruction::Thumb(wide) = wide else { unreachable!() };
        assert_eq!(wide.forms().next().map(Instruction::Thumb), Some(expected));
    }
}
