//! The dynamic tables of firmware that relocates itself, byte for byte as GNU ld makes them.
//!
//! A boot loader or a kernel is linked `-pie` or `-shared` by its own script, needs no library, and is flashed with
//! whatever tables the script keeps. So their order, their sizes and even their padding are part of the image. The
//! usual planning finds what the tables must hold; this module puts that into GNU ld's form.

mod fixups;
mod sections;
mod symbols;
mod tags;

use tsugi_layout::{Dialect, Layout, SectionId, Switch};

pub use self::fixups::{adapt, add_discarded, advise_of_moved_constants, in_order, is_word_left, sort_slots};
pub use self::sections::{add_section, reserve_sections};
pub use self::symbols::{Listing, declared_in_private};
pub use self::tags::arrange_tags;
use super::Dynamic;
use crate::format::{Encoder, Relocation};
use crate::image::Image;
use crate::inputs::{Inputs, Table};
use crate::options::Options;
use crate::quirks::has_default_script;
use crate::select::Draft;

pub fn is_firmware(Draft { inputs, layout, .. }: &Draft, options: &Options) -> bool {
    inputs.linkage.is_position_independent
        && options.dialect == Dialect::GNU
        && !options.dynamic.packs_relocations
        && !options.lld.packs_for_android
        && !options.lld.relocates_calls_of_ifuncs
        && inputs.target.for_loader(options).addends == inputs.target.addends
        && !has_default_script(&layout.program)
        && inputs.symbols.shared.needed().next().is_none()
}

impl Dynamic {
    /// The sizes of firmware's tables depend on which output sections there are, so the layout settles them.
    pub fn fit_to_outputs(&self, inputs: &mut Inputs, layout: &Layout, options: &Options) {
        if let Some((listing, section)) = self.listing.as_ref().zip(self.tags_section) {
            listing.fit(inputs, layout);
            inputs.sections[section].size = tags::size(&self.tags, inputs, layout, options);
        } else if let Some(section) = self.tags_section.filter(|_| layout.program.dialect.has(Switch::DynamicTables)) {
            inputs.sections[section].size = self.tags.least_size(inputs, layout, options);
        }
    }

    /// Writes a table whose form is not the usual one, and says whether this is such a table.
    pub(super) fn write_for_firmware(
        &self,
        image: &Image<'_>,
        section: SectionId,
        table: Table,
        out: &mut [u8],
    ) -> bool {
        let Some(listing) = &self.listing else { return false };
        match table {
            Table::Relocations | Table::CallRelocations => {
                let shift = listing.locals(image.inputs, image.layout).len() as u32;
                let mut encoder = Encoder::new(out, image.inputs.target.variant);
                for own in self.fixups.for_firmware(image, &self.abi, &self.symbols, section) {
                    encoder.relocation(&Relocation {
                        symbol: if own.symbol == 0 { 0 } else { own.symbol + shift },
                        ..own
                    });
                }
            }
            Table::Symbols => self.symbols.write(image, listing.write_locals(image, out)),
            Table::Tags => {
                tags::kept(&self.tags, image.layout).write(image, out);
                tags::write_relative_count(self.fixups.relative_count(image), image.inputs, out);
            }
            Table::Calls | Table::IndirectCalls | Table::StubFrames | Table::PackedRelocations => return false,
        }
        true
    }
}
