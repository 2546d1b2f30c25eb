//! Where objects use the symbols that a script computes from checksums.

use bstr::ByteSlice;
use hashbrown::HashMap;
use tsugi_base::Result;
use tsugi_layout::{Holder, Traits};

use crate::image::Image;

/// Each stands for the first byte that its relocation changes.
pub fn holders(image: &Image<'_>) -> Result<Vec<Holder>> {
    let (inputs, layout) = (image.inputs, image.layout);
    let derived = layout.state.checksums.derived_symbols().filter_map(|(name, sources)| {
        let id = inputs.symbols.find(name).filter(|&id| image.addresses.script_symbol(id).is_some())?;
        Some((id, (name, sources)))
    });
    let (derived, mut holders): (HashMap<_, _>, _) = (derived.collect(), Vec::new());
    let is_in_image = |&id: &_| {
        let placed = &layout.state.outputs[id];
        !derived.is_empty() && placed.traits.contains(Traits::ALLOCATED) && placed.has_values()
    };
    for output in layout.present_outputs().filter(is_in_image) {
        for id in layout.inputs_of(output) {
            let section = &inputs.sections[id];
            for relocation in inputs.relocations(id).iter() {
                let global = inputs.files[section.file].global(relocation.symbol);
                let Some(&(name, sources)) = global.and_then(|global| derived.get(&global)) else { continue };
                let reference =
                    format!("`{}` of {} uses `{name}`", section.name.as_bstr(), inputs.origins[section.file]);
                let first = sources.first().copied().unwrap_or_default();
                layout.refuse_packed_checksum(&layout.program.outputs[output], first, &reference)?;
                let (home, offset) = image.addresses.edits.locate(id, relocation.offset);
                let Some(start) = layout.state.load_address_of(home) else { continue };
                let start = start.wrapping_add(offset) & inputs.target.last_address();
                let range = start..start.saturating_add(1);
                holders.push(Holder { range, sources: sources.clone(), reference: Some(reference) });
            }
        }
    }
    Ok(holders)
}
