//! Right rewritings pass, and each small change to them is caught.

use object::elf::{R_ARM_ABS32, R_ARM_THM_JUMP24, R_ARM_THM_PC22, R_RISCV_JAL, RelocationType};
use tsugi_base::offset_map::{OffsetMap, Splice};
use tsugi_equivalence::{Code, Fault, Mismatch, Original, Place, Relocation, Rewriting, Section, Target};
use tsugi_machine_code::mapping::Mapping;
use tsugi_machine_code::riscv::{self, Isa, Xlen};
use tsugi_machine_code::{InstructionSet, Register, RelocationKind, thumb};

const FUNCTION: usize = 0;
const PIECE: usize = 1;
const CALLEE: usize = 2;
const CALLER: usize = 3;

fn bytes(halfwords: &[u16]) -> &'static [u8] {
    halfwords.iter().flat_map(|halfword| halfword.to_le_bytes()).collect::<Vec<_>>().leak()
}

fn at(section: usize, offset: u64) -> Target {
    Place { section: section as u32, offset }.into()
}

fn branch(offset: u64, kind: RelocationType, to: usize) -> Relocation {
    Relocation { offset, number: kind.0, kind: RelocationKind::Relative, target: at(to, 0), case_helper: None }
}

fn section(set: InstructionSet, halfwords: &[u16], relocations: &[Relocation]) -> Section<'static> {
    let code = Code { set, mappings: Vec::new(), functions: vec![0], labels: Vec::new(), has_exception_table: false };
    Section { bytes: bytes(halfwords), relocations: relocations.to_vec(), code: Some(code) }
}

fn rewriting(
    old: Vec<Section<'static>>,
    [function, piece]: [Section<'static>; 2],
    splices: &[Splice],
) -> Rewriting<'static> {
    let new = [function, piece].into_iter().chain(old[CALLEE..].iter().cloned()).collect();
    let moves = [(FUNCTION as u32, OffsetMap::new(splices.iter().cloned())), (PIECE as u32, OffsetMap::default())];
    Rewriting { old, new, moves: moves.into_iter().collect() }
}

fn check(rewriting: &Rewriting<'_>) -> Result<(), Mismatch> {
    Original::read(&rewriting.old).check(rewriting)
}

fn fault(rewriting: &Rewriting<'_>) -> Fault {
    check(rewriting).expect_err("it is wrong").fault
}

fn clobbered(rewriting: &Rewriting<'_>) -> Vec<Register> {
    let Fault::Clobber { registers, .. } = fault(rewriting) else { panic!("{:?}", fault(rewriting)) };
    registers.iter().collect()
}

const C_NOP: u16 = 0x0001;
const RET: u16 = 0x8082;
const JR_T0: u16 = 0x8282;
const MV_A0_T0: u16 = 0x8516;
const LI_T0_1: u16 = 0x4285;
const ADDI_A0_1: u16 = 0x0505;

/// A leaf whose first three instructions are shared through `t0`. Its caller and its own end each have a free slot.
fn risc_v(in_function: u16, behind_call: u16) -> Rewriting<'static> {
    let set = InstructionSet::RiscV(Isa::general(Xlen::Rv32));
    // addi a0, a0, 1; add a0, a0, a1; xor a0, a0, a2
    let run = [ADDI_A0_1, 0x952e, 0x8d31];
    // beqz a0, over the slot
    let rest = [0xc111, in_function, RET];
    let old = vec![
        section(set, &[&run[..], &rest].concat(), &[]),
        Section::default(),
        section(set, &[RET], &[]),
        section(set, &[LI_T0_1, 0x00ef, 0, behind_call, 0xa001], &[branch(2, R_RISCV_JAL, FUNCTION)]),
    ];
    let function = section(set, &[&[0x02ef, 0][..], &rest].concat(), &[branch(0, R_RISCV_JAL, PIECE)]);
    let piece = section(set, &[&run[..], &[JR_T0]].concat(), &[]);
    rewriting(old, [function, piece], &[Splice { old: 0..6, new_length: 4 }])
}

/// A run that ends in a call, then a switch, and a literal.
fn thumb(prologue: u16) -> Rewriting<'static> {
    let set = InstructionSet::Thumb;
    // adds r0, r0, r1; eors r0, r2; lsls r0, r0, #2
    let (run, call) = ([0x1840, 0x4050, 0x0080], [0xf7ff, 0xfffe]);
    // tbb [pc, r0], with its table; ldr r1, literal; adds r0, r0, r1; pop {r4, pc}
    let (rest, literal) = ([0xe8df, 0xf000, 0x0301, 0x4901, 0x1840, 0xbd10], [0x5678, 0x1234]);
    let mut function =
        section(set, &[&[prologue][..], &run, &call, &rest, &literal].concat(), &[branch(8, R_ARM_THM_PC22, CALLEE)]);
    function.code.as_mut().unwrap().mappings =
        vec![(0x10, Mapping::Data), (0x12, Mapping::Thumb), (0x18, Mapping::Data)];
    let old = vec![function, Section::default(), section(set, &[0x4770], &[])];
    let function =
        section(set, &[&[prologue][..], &call, &rest, &[0], &literal].concat(), &[branch(2, R_ARM_THM_PC22, PIECE)]);
    let piece = section(set, &[&run[..], &[0xf000, 0xb800]].concat(), &[branch(6, R_ARM_THM_JUMP24, CALLEE)]);
    rewriting(old, [function, piece], &[Splice { old: 2..0xc, new_length: 4 }, Splice::insertion(0x18, 2)])
}

const PUSH_R4_LR: u16 = 0xb510;

/// `unread` has the bits of a halfword that a relocation replaces, or that are padding.
fn every_flipped_bit_is_caught(right: &Rewriting<'static>, unread: impl Fn(usize, usize) -> u16) {
    assert_eq!(check(right), Ok(()));
    for section in [FUNCTION, PIECE] {
        for bit in
            (0..right.new[section].bytes.len() * 8).filter(|bit| unread(section, bit / 16) >> (bit % 16) & 1 == 0)
        {
            let (mut wrong, mut bytes) = (right.clone(), right.new[section].bytes.to_vec());
            bytes[bit / 8] ^= 1 << (bit % 8);
            wrong.new[section].bytes = bytes.leak();
            assert!(check(&wrong).is_err(), "bit {} of halfword {} in section {section}", bit % 16, bit / 16);
        }
    }
}

#[test]
fn any_flipped_bit_of_risc_v_is_caught() {
    every_flipped_bit_is_caught(&risc_v(ADDI_A0_1, C_NOP), |section, halfword| match (section, halfword) {
        (FUNCTION, 0) => 0xf000,
        (FUNCTION, 1) => 0xffff,
        _ => 0,
    });
}

#[test]
fn any_flipped_bit_of_thumb_is_caught() {
    every_flipped_bit_is_caught(&thumb(PUSH_R4_LR), |section, halfword| match (section, halfword) {
        (FUNCTION, 1) | (PIECE, 3) => 0x07ff,
        (FUNCTION, 2) | (PIECE, 4) => 0x2fff,
        (FUNCTION, 9) => 0xffff,
        _ => 0,
    });
}

#[test]
fn a_link_register_that_the_function_reads_later_is_caught() {
    assert_eq!(clobbered(&risc_v(MV_A0_T0, C_NOP)), [riscv::T0]);
}

#[test]
fn a_link_register_that_a_caller_keeps_across_the_call_is_caught() {
    assert_eq!(clobbered(&risc_v(ADDI_A0_1, MV_A0_T0)), [riscv::T0]);
    assert_eq!(check(&risc_v(ADDI_A0_1, LI_T0_1)), Ok(()));
}

#[test]
fn a_leaf_cannot_give_up_its_return_address() {
    let mut wrong = risc_v(ADDI_A0_1, C_NOP);
    wrong.new[FUNCTION].bytes = bytes(&[0x00ef, 0, 0xc111, ADDI_A0_1, RET]);
    wrong.new[PIECE].bytes = bytes(&[ADDI_A0_1, 0x952e, 0x8d31, RET]);
    assert_eq!(clobbered(&wrong), [riscv::RA]);
}

#[test]
fn an_interrupt_handler_cannot_give_up_any_register() {
    let mut wrong = risc_v(ADDI_A0_1, C_NOP);
    let mret = bytes(&[0x0073, 0x3020]);
    for program in [&mut wrong.old, &mut wrong.new] {
        let function = &mut program[FUNCTION].bytes;
        *function = [&function[..function.len() - 2], mret].concat().leak();
    }
    assert_eq!(clobbered(&wrong), [riscv::T0]);
}

#[test]
fn a_callee_that_reads_the_link_register_is_caught() {
    let mut wrong = risc_v(C_NOP, C_NOP);
    // The slot and the return become a jump to the callee.
    wrong.old[FUNCTION].bytes = bytes(&[ADDI_A0_1, 0x952e, 0x8d31, 0x006f, 0]);
    wrong.new[FUNCTION].bytes = bytes(&[0x02ef, 0, 0x006f, 0]);
    wrong.old[FUNCTION].relocations.push(branch(6, R_RISCV_JAL, CALLEE));
    wrong.new[FUNCTION].relocations.push(branch(4, R_RISCV_JAL, CALLEE));
    assert_eq!(check(&wrong), Ok(()));
    wrong.old[CALLEE].bytes = bytes(&[MV_A0_T0, RET]);
    wrong.new[CALLEE].bytes = wrong.old[CALLEE].bytes;
    assert_eq!(clobbered(&wrong), [riscv::T0]);
}

#[test]
fn a_piece_that_returns_must_not_hold_the_saving_of_its_link_register() {
    let mut wrong = thumb(PUSH_R4_LR);
    wrong.new[FUNCTION].bytes = [bytes(&[0xf7ff, 0xfffe, 0xbf00]), &wrong.new[FUNCTION].bytes[6..]].concat().leak();
    wrong.new[FUNCTION].relocations[0].offset = 0;
    wrong.new[PIECE].bytes = [bytes(&[PUSH_R4_LR]), wrong.new[PIECE].bytes].concat().leak();
    wrong.new[PIECE].relocations[0].offset += 2;
    assert_eq!(clobbered(&wrong), [thumb::LR]);
}

#[test]
fn a_narrow_form_may_set_only_flags_that_nothing_tests() {
    let narrowed = |next: u16| {
        let set = InstructionSet::Thumb;
        // add.w r0, r0, r1 becomes adds r0, r0, r1.
        let old = vec![section(set, &[0xeb00, 0x0001, next, 0x4770, 0x4770], &[]), Section::default()];
        let new = [section(set, &[0x1840, next, 0x4770, 0x4770], &[]), Section::default()];
        rewriting(old, new, &[Splice { old: 0..4, new_length: 2 }])
    };
    let (compare, branch_if_equal) = (0x2800, 0xd000);
    assert_eq!(check(&narrowed(compare)), Ok(()));
    assert_eq!(clobbered(&narrowed(branch_if_equal)), [Register::ZERO_FLAG]);
}

#[test]
fn relocations_that_lead_elsewhere_are_caught() {
    let mut wrong = thumb(PUSH_R4_LR);
    wrong.new[PIECE].relocations[0].target = at(FUNCTION, 0);
    assert_eq!(fault(&wrong), Fault::Destination);

    let mut wrong = risc_v(ADDI_A0_1, C_NOP);
    wrong.new[CALLER].relocations[0].target = at(FUNCTION, 4);
    assert_eq!(fault(&wrong), Fault::Relocation);

    let mut wrong = thumb(PUSH_R4_LR);
    let word = |offset, to| Relocation { kind: RelocationKind::Data, ..branch(offset, R_ARM_ABS32, to) };
    wrong.old[FUNCTION].relocations.push(word(0x18, CALLEE));
    wrong.new[FUNCTION].relocations.push(word(0x14, FUNCTION));
    assert_eq!(clobbered(&wrong), [0, 1].map(Register::integer));
}

#[test]
fn a_label_inside_a_shared_run_is_caught() {
    let mut wrong = risc_v(ADDI_A0_1, C_NOP);
    wrong.old[FUNCTION].code.as_mut().unwrap().labels.push(4);
    assert_eq!(clobbered(&wrong), [riscv::A0]);
}

#[test]
fn a_piece_that_only_goes_round_is_caught() {
    let mut wrong = risc_v(ADDI_A0_1, C_NOP);
    wrong.new[PIECE].bytes = bytes(&[0xa001]);
    assert_eq!(fault(&wrong), Fault::LosesItsWay);
}

/// Whether one straight function may become another.
fn may_become(set: InstructionSet, old: &[u16], new: &[u16]) -> bool {
    let splice = Splice { old: 0..2 * old.len() as u64, new_length: 2 * new.len() as u64 };
    let old = vec![section(set, old, &[]), Section::default()];
    check(&rewriting(old, [section(set, new, &[]), Section::default()], &[splice])).is_ok()
}

#[test]
fn memory_keeps_its_order_but_for_slots_that_no_pointer_can_reach() {
    let may_become = |old: &[u16], new: &[u16]| may_become(InstructionSet::RiscV(Isa::general(Xlen::Rv32)), old, new);
    // lw a0, 0(a2); lw a1, 0(a3); sw a4, 0(a2)
    let (load, other_load, store) = (0x4208, 0x428c, 0xc218);
    // addi sp, sp, -16; the same with 16, -32 and 32; sw s0, 8(sp); lw s0, 8(sp); lw a1, 8(sp); addi a2, sp, 8
    let (down, up, down_twice, up_twice) = (0x1141, 0x0141, 0x1101, 0x6105);
    let (save, restore, reload, expose) = (0xc422, 0x4422, 0x45a2, 0x0030);
    assert!(!may_become(&[load, other_load, RET], &[other_load, load, RET]));
    assert!(!may_become(&[load, store, RET], &[store, load, RET]));
    assert!(!may_become(&[store, store, RET], &[store, RET]));

    assert!(may_become(&[down, load, save, up, RET], &[down, save, load, up, RET]));
    assert!(!may_become(&[load, save, RET], &[save, load, RET]));
    assert!(!may_become(&[down, expose, load, save, up, RET], &[down, expose, save, load, up, RET]));

    assert!(may_become(&[restore, store, up, RET], &[store, restore, up, RET]));
    assert!(!may_become(&[reload, store, up, RET], &[store, reload, up, RET]));
    assert!(!may_become(&[restore, up, RET], &[up, restore, RET]));

    // sw s0, 24(sp)
    assert!(may_become(&[down_twice, 0xcc22, up_twice, RET], &[down, save, down, up_twice, RET]));
    assert!(!may_become(&[down_twice, save, up_twice, RET], &[down, save, down, up_twice, RET]));
    assert!(!may_become(&[down_twice, 0xcc22, up_twice, RET], &[down, save, up_twice, RET]));
}

#[test]
fn writers_of_flags_change_places_only_if_nothing_tests_them() {
    // movs r0, #0; movs r1, #1; beq to the second return; bx lr
    let (zero, one, branch, back) = (0x2000, 0x2101, 0xd000, 0x4770);
    assert!(may_become(InstructionSet::Thumb, &[zero, one, back], &[one, zero, back]));
    assert!(!may_become(InstructionSet::Thumb, &[zero, one, branch, back, back], &[one, zero, branch, back, back]));
}
