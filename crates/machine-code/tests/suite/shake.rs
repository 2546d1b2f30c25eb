//! Damages a section's description, and edits it at random. The fuzz target `code` uses this too.

use tsugi_machine_code::mapping::Mapping;
use tsugi_machine_code::{
    CaseHelper, Code, Edit, FunctionSymbol, Piece, Place, Pointer, Relocation, RelocationKind, Section, Target,
};

fn damage(section: &mut Section, bytes: &mut [u8], random: &mut fastrand::Rng) {
    use RelocationKind::*;
    let mut place = || match random.u32(..20) {
        0 => u64::MAX - random.u64(..4),
        1 => random.u64(..bytes.len() as u64 + 4),
        _ => random.u64(..bytes.len() as u64 + 4) & !1,
    };
    let (offset, other) = (place(), place());
    match random.u32(..8) {
        0 => section.functions.push(FunctionSymbol { offset, size: other }),
        1 => section
            .mappings
            .push((offset, [Mapping::Data, Mapping::Thumb, Mapping::Code { isa: None }][random.usize(..3)])),
        2 => section.entries.push(offset),
        3 => section.pointers.push(Pointer { from: Place { section: 1, offset: other }, to: offset }),
        4 => section.alignment = 1 << random.u32(..14) | other >> 8,
        5 => {
            let kinds = [Relative, CallPair, PcHigh, PcLow, Immediate, Data, Marker, Align { padding: other % 16 }];
            let targets = [Target::Here(other), Target::Other, Target::CaseHelper(CaseHelper::Word)];
            let (kind, target) = (random.choice(kinds).unwrap(), random.choice(targets).unwrap());
            section.relocations.push(Relocation { offset, kind, target });
        }
        _ => bytes.get_mut(offset as usize).into_iter().for_each(|byte| *byte = random.u8(..)),
    }
}

fn random_edit(code: &Code, random: &mut fastrand::Rng) -> Option<Edit> {
    let first = random.choice(&code.instructions)?;
    let mut new = Vec::new();
    for _ in 0..random.usize(..3) {
        let (other, target) = (random.choice(&code.instructions)?, random.choice(&code.instructions)?.offset);
        new.push(match random.u32(..6) {
            0 => Piece::Old(other.offset),
            1 => Piece::New(other.instruction),
            2 => Piece::Aimed { instruction: other.instruction, target },
            3 => Piece::Relocated { instruction: other.instruction, tag: 0 },
            _ => Piece::Old(first.offset),
        });
    }
    Some(Edit { old: first.offset..first.offset + 2 * random.u64(..5), new })
}

/// Gives the number of edits that were accepted.
pub fn shake(section: &Section, seed: u64) -> usize {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut section, mut bytes) = (section.clone(), section.bytes.to_vec());
    (0..random.u32(..4)).for_each(|_| damage(&mut section, &mut bytes, &mut random));
    let section = Section { bytes: &bytes, has_landing_pads: random.bool(), ..section };
    let code = Code::analyse(&section);
    for placed in code.instructions.iter().filter(|placed| !placed.instruction.is_unknown()) {
        let encoded = placed.instruction.encode();
        assert_eq!(encoded.as_deref(), Some(&bytes[placed.offset as usize..placed.end() as usize]));
    }
    assert_eq!(code.edit(&[]).unwrap().bytes, bytes);
    let mut results = vec![code.with_no_operations(seed).ok()];
    for _ in 0..8 {
        let mut edits: Vec<Edit> = (0..random.u32(1..3)).filter_map(|_| random_edit(&code, &mut random)).collect();
        edits.sort_by_key(|edit| edit.old.start);
        results.push(code.edit(&edits).ok());
    }
    for edited in results.iter().flatten() {
        assert_eq!(edited.map.start(bytes.len() as u64), edited.bytes.len() as u64);
        for function in code.functions.iter().filter(|function| function.opaque.is_some()) {
            let old = &bytes[function.range.start as usize..function.range.end as usize];
            assert!(edited.bytes[edited.map.start(function.range.start) as usize..].starts_with(old));
        }
    }
    results.iter().flatten().count()
}
