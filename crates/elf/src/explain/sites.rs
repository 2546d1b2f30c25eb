//! Where references start and end within their sections.
//!
//! Garbage collection sees whole sections. Without `-ffunction-sections`, only these offsets let a report name the
//! functions along a chain.

use object::elf;
use rayon::prelude::*;
use tsugi_base::IdVec;
use tsugi_layout::SectionId;
use tsugi_report::record::{Input, Site, Symbol};

use crate::image::Image;
use crate::inputs::Place;
use crate::select::Graph;

/// Each section's index among the report's inputs.
pub type Indexes = IdVec<SectionId, Option<u32>>;

/// `listed` has the section of each of `described`.
pub fn add(
    described: &mut [Input],
    symbols: &[Symbol],
    listed: &[SectionId],
    indexes: &Indexes,
    image: &Image<'_>,
    graph: &Graph<'_>,
) {
    let (inputs, is_shared) = (image.inputs, shared_among_symbols(described, symbols));
    let offset_in = |id: SectionId, offset: u64| {
        u32::try_from(image.addresses.of_offset(id, offset)?.checked_sub(image.layout.state.address_of(id)?)?).ok()
    };
    // Behind a section's own symbol or an assembler's label, only the instruction knows what the addend means.
    let named_offset = |file, symbol, target| {
        let owner = &inputs.files[file];
        let is_named = owner.global(symbol).is_some()
            || matches!(owner.object.symbol(symbol).kind, elf::STT_FUNC | elf::STT_OBJECT);
        let definition = inputs.definition(file, symbol);
        offset_in(target, (is_named && definition.place == Place::Section(target)).then_some(definition.value)?)
    };
    described.par_iter_mut().zip(listed).zip(&is_shared).with_min_len(64).for_each(|((input, &id), &holds_several)| {
        let is_telling = holds_several || input.references.iter().any(|&target| is_shared[target as usize]);
        if input.address.is_none() || !is_telling {
            return;
        }
        let (file, mut sites) = (inputs.sections[id].file, vec![Site::default(); input.references.len()]);
        for relocation in inputs.relocations(id).iter() {
            graph.for_each_target(file, relocation.symbol, &mut |target| {
                let Some(place) = indexes[target].and_then(|index| input.references.binary_search(&index).ok()) else {
                    return;
                };
                if sites[place] == Site::default() {
                    let needs_name = is_shared[input.references[place] as usize];
                    sites[place] = Site {
                        from: holds_several.then(|| offset_in(id, relocation.offset)).flatten(),
                        to: needs_name.then(|| named_offset(file, relocation.symbol, target)).flatten(),
                    };
                }
            });
        }
        if sites.iter().any(|&site| site != Site::default()) {
            input.sites = sites.into();
        }
    });
}

/// For each input: whether it has symbols, none of which fills it.
fn shared_among_symbols(inputs: &[Input], symbols: &[Symbol]) -> Vec<bool> {
    let mut is_shared = vec![false; inputs.len()];
    let held = || symbols.iter().filter_map(|symbol| Some((symbol.input?, symbol.size)));
    held().for_each(|(input, _)| is_shared[input] = true);
    held().filter(|&(input, size)| size == inputs[input].size).for_each(|(input, _)| is_shared[input] = false);
    is_shared
}
