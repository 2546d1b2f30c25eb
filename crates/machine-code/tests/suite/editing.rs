//! An edit gives the bytes that an assembler makes of the edited text.

use tsugi_machine_code::{BranchForm, Code, Edit, Edited, Opaque, Origin, Piece, Reason, Refusal};

use crate::objects::{code_sections, widened_forms};
use crate::tools::assemble;

const M0: &str = "--triple=thumbv6m --mcpu=cortex-m0 --arm-add-build-attributes";
const M4: &str = "--triple=thumbv7em --mcpu=cortex-m4";
const RV32: &str = "--triple=riscv32 --mattr=+c --riscv-add-build-attributes";
const RV32_RELAXED: &str = "--triple=riscv32 --mattr=+c,+relax --riscv-add-build-attributes";

fn with_code<T>(cpu: &str, body: &str, work: impl FnOnce(&Code) -> T) -> T {
    let object = assemble(cpu, &format!(".p2align 2; .type f, %function; f: {body}"));
    work(&Code::analyse(&code_sections(&object)[0].section))
}

/// Puts no-operations in front of the instruction with this number.
fn pushed_apart(cpu: &str, body: &str, number: usize, count: usize) -> Result<Edited, Refusal> {
    with_code(cpu, body, |code| {
        code.edit(&[Edit::before(&code.instructions[number], vec![Piece::New(code.section.set.no_operation()); count])])
    })
}

/// `GAP` in the expected text stands for the no-operations.
fn expect(cpu: &str, body: &str, number: usize, count: usize, expected: &str) {
    let filler = if cpu.contains("thumb") { "mov r8, r8" } else { "c.nop" };
    let expected = expected.replace("GAP", &format!(".rept {count}; {filler}; .endr"));
    let expected = with_code(cpu, &expected, |code| code.section.bytes.to_vec());
    assert_eq!(pushed_apart(cpu, body, number, count).unwrap().bytes, expected, "{body}");
}

#[test]
fn thumb_branches_and_loads_grow() {
    expect(M4, "beq 1f; wfi; 1: bx lr", 1, 200, "beq.w 1f; GAP; wfi; 1: bx lr");
    expect(M0, "beq 1f; wfi; 1: bx lr", 1, 200, "bne 2f; b 1f; 2: GAP; wfi; 1: bx lr");
    expect(M4, "cbz r1, 1f; wfi; 1: bx lr", 1, 70, "cbnz r1, 2f; b 1f; 2: GAP; wfi; 1: bx lr");
    expect(M4, "cbz r1, 1f; wfi; 1: bx lr", 1, 2000, "cbnz r1, 2f; b.w 1f; 2: GAP; wfi; 1: bx lr");
    let pool = ".p2align 2; 1: .word 7";
    let (narrow, wide) = ("ldr r0, 1f; adr r1, 1f; wfi; bx lr", "ldr.w r0, 1f; adr.w r1, 1f; GAP; wfi; bx lr");
    expect(M4, &format!("{narrow}; {pool}"), 2, 600, &format!("{wide}; {pool}"));
    assert_eq!(
        pushed_apart(M0, &format!("{narrow}; {pool}"), 2, 600).unwrap_err(),
        Refusal::OutOfReach { at: 0, target: 8 }
    );
}

#[test]
fn a_pool_keeps_its_alignment_with_the_least_padding() {
    expect(M0, "ldr r0, 1f; bx lr; 1: .word 7", 1, 1, "ldr r0, 1f; GAP; bx lr; mov r8, r8; 1: .word 7");
    expect(M0, "ldr r0, 1f; wfi; bx lr; nop; 1: .word 7", 1, 1, "ldr r0, 1f; GAP; wfi; bx lr; 1: .word 7");
}

#[test]
fn a_table_of_bytes_becomes_one_of_halfwords() {
    let entries = "(2f-1b)/2, (3f-1b)/2, (2f-1b)/2";
    let body = format!("tbb [pc, r0]; 1: .byte {entries}, 0; 2: wfi; 3: bx lr");
    expect(M4, &body, 1, 10, &body.replace("2: ", "2: GAP; "));
    expect(M4, &body, 1, 300, &format!("tbh [pc, r0, lsl #1]; 1: .short {entries}; 2: GAP; wfi; 3: bx lr"));
}

#[test]
fn risc_v_branches_grow() {
    let body = "beqz a0, 1f; wfi; 1: ret";
    expect(RV32, body, 1, 200, "beq a0, zero, 1f; GAP; wfi; 1: ret");
    expect(RV32, body, 1, 3000, ".insn 4, 0x00051463; .option norvc; j 1f; .option rvc; GAP; wfi; 1: ret");
    expect(
        RV32,
        "call .Lend; lla a0, f; wfi; .Lend: tail f",
        4,
        3000,
        "call .Lend; lla a0, f; GAP; wfi; .Lend: tail f",
    );
    let relaxed = "beqz a0, 1f; wfi; call g; 1: ret";
    assert_eq!(widened_forms(&pushed_apart(RV32_RELAXED, relaxed, 1, 10).unwrap()), []);
    assert_eq!(widened_forms(&pushed_apart(RV32_RELAXED, relaxed, 1, 200).unwrap()), [BranchForm::RiscVBranch]);
    assert_eq!(widened_forms(&pushed_apart(RV32_RELAXED, relaxed, 1, 3000).unwrap()), [BranchForm::RiscVJal]);
}

#[test]
fn deleted_and_new_instructions_take_their_relocations_along() {
    let edited = with_code(M4, "1: bl g; bl h; wfi; bne 1b; bx lr", |code| {
        let [call, _, _, branch, _] = [0, 1, 2, 3, 4].map(|number| code.instructions[number].instruction);
        let new =
            vec![Piece::Relocated { instruction: call, tag: 9 }, Piece::Aimed { instruction: branch, target: 12 }];
        code.edit(&[Edit::delete(0..4), Edit { old: 8..10, new }]).unwrap()
    });
    assert_eq!(
        edited.bytes,
        with_code(M4, "1: bl h; bl g; bne 2f; bne 1b; 2: bx lr", |code| code.section.bytes.to_vec())
    );
    let relocations: Vec<_> = edited.relocations.iter().map(|moved| (moved.offset, moved.origin)).collect();
    assert_eq!(relocations, [(0, Origin::Old(1)), (4, Origin::Tagged(9))]);
}

#[test]
fn what_belongs_together_is_not_parted() {
    let splits = |at| Some(Refusal::SplitsSequence { at });
    let block = "ite eq; moveq r0, #1; movne r0, #2; bx lr";
    assert_eq!([0, 1, 2, 3].map(|number| pushed_apart(M4, block, number, 1).err()), [None, splits(2), splits(4), None]);
    assert_eq!(with_code(M4, block, |code| code.edit(&[Edit::delete(0..4)]).err()), splits(0));
    assert_eq!(pushed_apart(RV32_RELAXED, "call g; ret", 1, 1).err(), splits(4));
    assert_eq!(pushed_apart(RV32_RELAXED, "lla a0, g; ret", 0, 1).err(), splits(0));
    let over_label = with_code(M4, "wfi; 1: wfi; b 1b", |code| code.edit(&[Edit::delete(0..4)]).err());
    assert_eq!(over_label, Some(Refusal::Misplaced { at: 0 }));
}

#[test]
fn what_is_not_understood_is_not_edited() {
    for (cpu, body, at, reason) in [
        (M4, "wfi; mov r0, pc; bx lr", 2, Reason::UsesOwnAddress),
        (M4, "wfi; .inst.w 0xffffffff; bx lr", 2, Reason::UnknownInstruction),
        (M4, "wfi; .short 0xbf00; bx lr", 0, Reason::RunsIntoData),
        (M4, "wfi; tbb [r1, r0]", 2, Reason::UnknownTable),
        (M4, "adr.w r0, 1f; add r0, r1; bx r0; 1: wfi; bx lr", 0, Reason::LabelAddressTaken),
        (M4, "adr r0, 1f; ldr r1, [r0, r1]; add r0, r1; bx r0; 1: .word 2f-1b; 2: bx lr", 0, Reason::UnknownTable),
        (RV32, "j g; j h", 4, Reason::Unreached),
        (RV32, "auipc a0, 0; ret", 0, Reason::UsesOwnAddress),
        (RV32, ".option norvc; slli zero, zero, 31; ebreak; srai zero, zero, 7; ret", 0, Reason::Semihosting),
    ] {
        assert_eq!(pushed_apart(cpu, body, 0, 1).err(), Some(Refusal::Opaque(Opaque { at, reason })), "{body}");
    }
}

#[test]
fn blocks_end_at_branches_and_labels() {
    let blocks = with_code(M4, "cbz r0, 2f; bl g; 1: subs r0, #1; bne 1b; bx r1; 2: bx lr", |code| {
        let blocks = code.functions[0].blocks.iter();
        blocks.map(|block| (block.range.clone(), block.successors.clone(), block.jumps_indirectly)).collect::<Vec<_>>()
    });
    let expected = [(0..2, vec![2, 12]), (2..6, vec![6]), (6..10, vec![6, 10]), (10..12, vec![]), (12..14, vec![])];
    assert_eq!(blocks, expected.map(|(range, successors)| (range.clone(), successors, range.start == 10)));
}
