//! As much of a linker as it takes to read an object's descriptions.

use tsugi_base::offset_map::OffsetMap;
use tsugi_dwarf::{Error, Operation, Place, Reference, Width};

use crate::elf::Elf;

/// The object as a linker sees it once it has done what the crate's documentation asks.
pub fn rewritten(old: &Elf, mut moves: Vec<OffsetMap>) -> Result<Elf, Error> {
    let (mut new, mut adjustments) = (old.clone(), Vec::new());
    let more_moves: Vec<_> = old.follow(&moves, |rewritten| {
        for it in &rewritten {
            let section = &mut new.sections[it.section];
            section.bytes = it.bytes.to_vec();
            section.references.clear();
            for (index, reference) in it.references.iter().enumerate() {
                let target = old.sections[it.section].references[reference.origin].target;
                let (offset, width, operation) = (reference.offset, reference.width, reference.operation);
                section.references.push(Reference { offset, width, operation, target });
                adjustments.push((it.section, index, reference.adjustment));
            }
        }
        rewritten.into_iter().map(|it| (it.section, it.moves)).collect()
    })?;
    more_moves.into_iter().for_each(|(section, map)| moves[section] = map);
    let targets = new.sections.iter_mut().flat_map(|it| &mut it.references).filter_map(|it| it.target.as_mut());
    for place in targets.chain(new.symbols.iter_mut().map(|(_, place)| place)) {
        place.offset = moves[place.section].start(place.offset);
    }
    for (section, index, adjustment) in adjustments.into_iter().filter(|&(_, _, adjustment)| adjustment != 0) {
        let target = new.sections[section].references[index].target.as_mut().unwrap();
        target.offset = target.offset.strict_add_signed(adjustment);
    }
    Ok(new)
}

pub fn address(elf: &Elf, place: Place) -> u64 {
    let is_loaded = !elf.sections[place.section].name.starts_with(".debug");
    place.offset.wrapping_add(if is_loaded { (place.section as u64) << 20 } else { 0 })
}

/// Applies a section's references. Those of `.eh_frame` that stand alone are relative, and all others absolute.
pub fn relocated(elf: &Elf, index: usize) -> Vec<u8> {
    const UNDEFINED: u64 = 0x7654_3210;
    let section = &elf.sections[index];
    let mut bytes = section.bytes.clone();
    let references: Vec<_> = section.references.iter().filter(|it| it.operation != Operation::Mark).collect();
    for terms in references.chunk_by(|a, b| a.offset == b.offset) {
        let value_of = |term: &Reference| term.target.map_or(UNDEFINED, |target| address(elf, target));
        let own = Place { section: index, offset: terms[0].offset };
        let mut value = match terms {
            [only] if section.name == ".eh_frame" => value_of(only).wrapping_sub(address(elf, own)) & 0xffff_ffff,
            [only] => value_of(only),
            [plus, minus] if plus.width == minus.width && minus.operation == Operation::Subtract => {
                value_of(plus).strict_sub(value_of(minus))
            }
            _ => panic!("{terms:?}"),
        };
        let field = &mut bytes[own.offset as usize..];
        match terms[0].width {
            Width::Bits6 => (field[0], value) = (field[0] & 0xc0 | value as u8 & 0x3f, value >> 6),
            Width::Bytes(size) => {
                let field = &mut field[..size.into()];
                assert!(terms[0].operation != Operation::Add || field.iter().all(|&byte| byte == 0));
                field.iter_mut().for_each(|byte| (*byte, value) = (value as u8, value >> 8));
                if elf.machine.is_big_endian {
                    field.reverse();
                }
            }
            Width::Uleb128 => {
                let last = field.iter().position(|byte| byte & 0x80 == 0).unwrap();
                field[..=last]
                    .iter_mut()
                    .for_each(|byte| (*byte, value) = (*byte & 0x80 | value as u8 & 0x7f, value >> 7));
            }
        }
        assert_eq!(value, 0, "{terms:?} overflow in {}", section.name);
    }
    bytes
}
