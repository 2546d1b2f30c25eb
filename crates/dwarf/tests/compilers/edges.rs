//! What no assembler can be asked: insertions, replacements that swallow labels, refusals and damage.

use std::collections::BTreeSet;
use std::ops::Range;

use tsugi_base::offset_map::{OffsetMap, Splice};
use tsugi_dwarf::{CallSite, Error, Object, Place, Problem, Section};

use crate::elf::Elf;
use crate::{Workshop, facts, link};

const THUMB: &str = "arm-none-eabi-gcc -mcpu=cortex-m3 -mthumb";
const RISCV: &str = "riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32";

/// A function of 16 bytes with an inner scope, a call that returns to 8, and a variable that the call destroys.
const FUNCTION: &str = r#"
    .file 1 "a.c"
    .cfi_sections .debug_frame
    .text
.Lstart:
    .cfi_startproc
    .loc 1 10
    NOP
    .cfi_def_cfa_offset 16
.Linner:
    .loc 1 11
    NOP
.Lreturn:
    .loc 1 12
    NOP
    NOP
    .cfi_endproc
.Lend:
    .section .debug_abbrev
.Labbreviations:
    .byte 1, 0x11, 1, 0x10, 0x17, 0x11, 1, 0x12, 6, 0, 0
    .byte 2, 0x0b, 0, 0x11, 1, 0x12, 0x0b, 0, 0
    .byte 3, 0x48, 0, 0x7d, 1, 0, 0
    .byte 4, 0x34, 0, 2, 0x17, 0, 0, 0
    .section .debug_info
    .4byte 2f - 1f
1:  .2byte 4
    .4byte .Labbreviations
    .byte 4, 1
    .4byte .Llines, .Lstart, .Lend - .Lstart
    .byte 2
    .4byte .Linner
    .byte .Lend - .Linner, 3
    .4byte .Lreturn
    .byte 4
    .4byte .Llocations
    .byte 0
2:  .section .debug_loc
.Llocations:
    .4byte 0, .Linner - .Lstart
    .2byte 1
    .byte 0x50
    .4byte .Linner - .Lstart, .Lreturn - 1 - .Lstart
    .2byte 1
    .byte 0x51
    .4byte 0, 0
    .section .debug_line
.Llines:
"#;

/// The same with constants, and with pairs of relocations.
fn functions() -> [Elf; 2] {
    let texts = [
        (THUMB, format!(".syntax unified\n{}", FUNCTION.replace("NOP", "nop.w"))),
        (RISCV, FUNCTION.replace("NOP", "lui a0, %hi(far)")),
    ];
    texts.map(|(assembler, text)| Workshop::new().assemble(assembler, &text))
}

fn spliced(elf: &Elf, old: Range<u64>, new_length: u64) -> Result<Elf, Error> {
    let splice = Splice { old, new_length };
    let moves = elf.sections.iter().map(|it| OffsetMap::new((it.name == ".text").then(|| splice.clone())));
    link::rewritten(elf, moves.collect())
}

/// Each expected line is the start of a fact. The code starts at 0x100000.
fn expect(old: Range<u64>, new_length: u64, expected: &[&str]) {
    for elf in functions() {
        let lines = facts::of(&spliced(&elf, old.clone(), new_length).unwrap()).unwrap().lines;
        for start in expected {
            assert!(lines.iter().any(|line| line.starts_with(start)), "no `{start}` in {lines:#?}");
        }
    }
}

#[test]
fn inserted_code_runs_in_the_frame_that_the_instruction_before_it_has_made() {
    expect(4..4, 2, &["frame 100000..100004", "frame 100004..100012", "row 100006 Some(11)"]);
}

#[test]
fn a_call_returns_to_what_is_inserted_behind_it() {
    expect(8..8, 2, &["address DW_TAG_call_site DW_AT_call_return_pc 100008", "location 100004..100007"]);
}

#[test]
fn a_shorter_call_still_destroys_a_variable_on_its_last_byte() {
    expect(4..8, 2, &["address DW_TAG_call_site DW_AT_call_return_pc 100006", "location 100004..100005"]);
}

#[test]
fn nothing_starts_in_the_middle_of_a_replacement() {
    let expected = ["row 100000 Some(11)", "scope DW_TAG_lexical_block 100000..10000e", "frame 100000..100006"];
    expect(0..8, 6, &expected);
}

#[test]
fn a_location_that_becomes_empty_does_not_end_its_list() {
    expect(0..4, 0, &["location 100000..100003 [51]"]);
}

#[test]
fn sections_that_do_not_change_are_left_out() {
    for elf in functions() {
        let behind_all = |is_code: bool| OffsetMap::new(is_code.then(|| Splice::insertion(20, 2)));
        let moves: Vec<_> = elf.sections.iter().map(|section| behind_all(section.is_code)).collect();
        assert_eq!(elf.follow(&moves, |rewritten| rewritten.len()), Ok(0));
    }
}

#[test]
fn what_cannot_be_followed_is_named() {
    let problem = |elf: &Elf, old, new_length| spliced(elf, old, new_length).err().map(|error| error.problem);
    for elf in functions() {
        assert_eq!(problem(&elf, 12..12, 300), Some(Problem::TooNarrow));
        assert_eq!(problem(&elf, 12..20, 4), Some(Problem::InsideReplacement));
    }
    assert_eq!(problem(&functions()[0], 2..2, 1), Some(Problem::Misaligned));
    let workshop = Workshop::new();
    let split = workshop.object(&format!("{THUMB} -g -gsplit-dwarf \"$PROGRAMS/handlers.cc\""));
    assert_eq!(problem(&split, 2..2, 2), Some(Problem::Unsupported("split DWARF")));
    let unknown = workshop.assemble(THUMB, "1: nop\n.section .debug_novelty\n.4byte 1b\n");
    assert_eq!(problem(&unknown, 2..2, 2), Some(Problem::Unsupported("an unknown format")));
}

#[test]
fn call_sites_lie_at_the_labels_that_gcc_gives_them() {
    for compiler in [THUMB, RISCV] {
        let elf = Workshop::new().object(&format!("{compiler} -O2 -Wa,--keep-locals \"$PROGRAMS/handlers.cc\""));
        let sections: Vec<_> = (elf.sections.iter())
            .map(|it| Section {
                name: it.name.as_bytes(),
                bytes: &it.bytes,
                references: &it.references,
                moves: None,
                frame_rows: &[],
            })
            .collect();
        let sites = tsugi_dwarf::call_sites(&Object { machine: elf.machine, sections: &sections }).unwrap();
        let labels = |prefix: &str| -> BTreeSet<Place> {
            let is_numbered = |name: &str| name.strip_prefix(prefix).is_some_and(|rest| rest.parse::<u32>().is_ok());
            elf.symbols.iter().filter(|(name, _)| is_numbered(name)).map(|&(_, place)| place).collect()
        };
        let places = |offset_of: fn(&CallSite) -> Option<u64>| -> BTreeSet<Place> {
            sites.iter().filter_map(|site| Some(Place { section: site.section, offset: offset_of(site)? })).collect()
        };
        assert_eq!(places(|site| Some(site.range.start)), labels(".LEHB"));
        assert_eq!(places(|site| Some(site.range.end)), labels(".LEHE"));
        let landing_pads = places(|site| site.landing_pad);
        assert!(landing_pads.len() > 3 && landing_pads.is_subset(&labels(".L")));

        let site =
            sites.iter().find(|site| site.range.start > 2 && elf.sections[site.section].name == ".text").unwrap();
        let swallowed = spliced(&elf, site.range.start - 2..site.range.start + 2, 2);
        assert_eq!(swallowed.err().map(|error| error.problem), Some(Problem::InsideReplacement));
    }
}

#[test]
fn damage_is_an_error_or_harmless() {
    let workshop = Workshop::new();
    for compiler in [THUMB, "$CLANG --target=riscv32-unknown-elf"] {
        let sound = workshop.object(&format!("{compiler} -g -O2 \"$PROGRAMS/handlers.cc\""));
        let victims = (0..sound.sections.len()).filter(|&index| !sound.sections[index].references.is_empty());
        let (victims, mut outcomes) = (Vec::from_iter(victims), [0; 2]);
        for seed in tsugi_harness::seeds(500) {
            let (mut elf, mut random) = (sound.clone(), fastrand::Rng::with_seed(seed));
            for _ in 0..random.u32(1..4) {
                let section = &mut elf.sections[*random.choice(&victims).unwrap()];
                let (byte, reference) = (random.usize(..section.bytes.len()), random.usize(..section.references.len()));
                match &mut section.references[reference].target {
                    Some(target) if random.u32(..4) == 0 => target.offset = random.i64(-9..400) as u64,
                    _ => section.bytes[byte] = random.u8(..),
                }
            }
            outcomes[usize::from(elf.follow_at_random(&mut random).is_ok())] += 1;
        }
        assert!(!outcomes.contains(&0), "{outcomes:?}");
    }
}
