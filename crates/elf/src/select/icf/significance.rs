//! Which sections have an address that the program may compare with another.

use object::elf;
use rayon::prelude::*;
use tsugi_base::{Id, IdVec, leb128};
use tsugi_layout::{FileId, SectionId};

use super::Flags;
use crate::format::Object;
use crate::inputs::{Inputs, Live, Place, Role, SymbolId};

/// LLVM lists here the symbols whose addresses matter.
const ADDRESS_SIGNIFICANCE: elf::SectionType = elf::SectionType(0x6fff_4c03);

pub fn addresses_in_use(inputs: &Inputs, live: &Live, kept: &[SymbolId]) -> Flags {
    let in_file = |file: FileId| match listed_symbols(&inputs.files[file].object) {
        Some(symbols) => symbols.into_iter().map(|symbol| inputs.definition(file, symbol).place).collect(),
        None => inputs.tables[file].sections().filter(|&id| live[id]).flat_map(|id| taken_by(inputs, id)).collect(),
    };
    let places: Vec<Vec<Place>> = (0..inputs.files.len()).into_par_iter().map(FileId::new).map(in_file).collect();
    let mut is_used = IdVec::filled(false, inputs.sections.len());
    for place in places.into_iter().flatten().chain(kept.iter().map(|&id| inputs.definitions[id].place)) {
        if let Place::Section(section) = place {
            is_used[section] = true;
        }
    }
    is_used
}

/// A tool that renumbers the symbols clears the table's link, and the table is then worthless.
fn listed_symbols(object: &Object) -> Option<Vec<u32>> {
    let header = object.sections().find(|header| header.kind == ADDRESS_SIGNIFICANCE && header.link != 0)?;
    let mut numbers = object.contents(&header).ok()?;
    let symbols = std::iter::from_fn(|| leb128::take_unsigned(&mut numbers)).map(|number| number as u32).collect();
    numbers.is_empty().then_some(symbols)
}

/// Without that table: every reference counts, but for calls and for the labels within a function.
fn taken_by(inputs: &Inputs, id: SectionId) -> Vec<Place> {
    let (section, body) = (&inputs.sections[id], &inputs.bodies[id]);
    if !section.has(elf::SHF_ALLOC) || section.has(elf::SHF_LINK_ORDER) || body.role == Role::EhFrame {
        return Vec::new();
    }
    let is_code = section.has(elf::SHF_EXECINSTR);
    let taken = inputs
        .relocations(id)
        .iter()
        .filter(|relocation| !(is_code && inputs.target.use_in_code(relocation, body.data).is_branch()));
    let targets = taken.map(|relocation| inputs.definition(section.file, relocation.symbol));
    let places = targets.filter(|target| target.place != Place::Section(id) || target.kind != elf::STT_NOTYPE);
    let names_itself = (inputs.target.cpu.relocations.takes_own_address)(body.data);
    let own = (names_itself || !is_code).then_some(Place::Section(id));
    places.map(|target| target.place).chain(own).collect()
}
