//! Which bytes of a section are Arm code, Thumb code or data, as its mapping symbols tell.

use std::collections::{BTreeMap, BTreeSet};

use object::elf;
use rayon::prelude::*;
use tsugi_layout::{FileId, SectionId, Traits};
use tsugi_machine_code::mapping::Mapping;

use crate::image::Image;
use crate::inputs::{Inputs, OwnSymbol, Place};

/// The mapping symbols of sections, each with its offset, in order.
pub type Marks = BTreeMap<SectionId, Vec<(u64, Mapping<'static>)>>;

/// Those of some files, and of the code that rewriting has added.
pub fn of_files(inputs: &Inputs, files: &BTreeSet<FileId>) -> Marks {
    let in_file = |&file: &FileId| {
        let object = &inputs.files[file].object;
        (0..object.first_global).map(|index| object.symbol(index)).filter_map(move |symbol| {
            let (mapping, definition) =
                (Mapping::parse(object.symbol_name(&symbol))?, inputs.definition_in(file, &symbol));
            if let Place::Section(section) = definition.place {
                Some((section, definition.value, mapping))
            } else {
                None
            }
        })
    };
    let added = inputs.own_symbols.iter().filter_map(|own| {
        let mapping =
            [Mapping::Arm, Mapping::Thumb, Mapping::Data].into_iter().find(|it| it.name().as_bytes() == own.name)?;
        Some((own.section, own.offset, mapping))
    });
    let mut marks = Marks::new();
    for (section, offset, mapping) in
        files.par_iter().flat_map_iter(in_file).collect::<Vec<_>>().into_iter().chain(added)
    {
        marks.entry(section).or_default().push((offset, mapping));
    }
    marks.values_mut().for_each(|list| list.sort_by_key(|mark| mark.0));
    marks
}

/// An assembler marks nothing in a section that is all data. Behind code, a disassembler would take it for more code.
pub fn for_unmarked_data(image: &Image<'_>) -> Vec<OwnSymbol> {
    let (inputs, layout) = (image.inputs, image.layout);
    let code = layout.present_outputs().filter(|&id| layout.state.outputs[id].traits.contains(Traits::CODE));
    let is_data = |&id: &SectionId| {
        let section = &inputs.sections[id];
        section.size != 0 && section.kind != elf::SHT_NOBITS && !section.has(elf::SHF_EXECINSTR)
    };
    let data: Vec<SectionId> = code.flat_map(|id| layout.inputs_of(id)).filter(is_data).collect();
    let marks = of_files(inputs, &data.iter().map(|&id| inputs.sections[id].file).collect());
    data.into_iter().filter(|id| !marks.contains_key(id)).map(|id| OwnSymbol::mapping(Mapping::Data, id, 0)).collect()
}
