//! Bytes that a checksum of the whole program leaves out by accident.

use tsugi_base::{Diagnostic, units};
use tsugi_layout::{Checksum, Layout, OutputId, Stored, Traits};

use super::{Findings, Link};
use crate::placement::region_at;

/// A script shows where its own sections go. Orphans and load images land behind an end symbol without being seen.
pub fn outside(layout: &Layout, link: &Link<'_>) -> Findings {
    let checksums = &layout.state.checksums;
    if checksums.is_empty() {
        return Vec::new();
    }
    let placed = |id: OutputId| &layout.state.outputs[id];
    let stored = layout.stored_outputs(link.last_address);

    // The checksum of a vector table, or of a boot block, is not meant to cover the rest.
    let code = stored.iter().filter(|it| placed(it.output).traits.contains(Traits::CODE));
    let Some(main) = code.max_by_key(|it| placed(it.output).size).map(|it| &it.range) else { return Vec::new() };
    let covers_main = |checksum: &&Checksum| checksum.covers(&(main.end - 1..main.end));
    let Some(whole) = checksums.in_use().find(covers_main) else { return Vec::new() };
    let Some(region) = region_at(layout, main.start, None) else { return Vec::new() };

    let is_left_out = |&&Stored { output: id, ref range }: &&Stored| {
        (layout.program.outputs[id].is_orphan || placed(id).is_copied() || placed(id).banked.image_of.is_some())
            && region_at(layout, range.start, None) == Some(region)
            && !checksums.in_use().any(|checksum| checksum.covers(range))
    };
    let finding = |&Stored { output: id, ref range }: &Stored| {
        let output = &layout.program.outputs[id];
        let warning = Diagnostic::advice(format!("no checksum covers the stored bytes of `{}`", output.name))
            .at(whole.place.clone(), "")
            .at(output.syntax.name.place.clone(), format!("{} at {:#x}", units::bytes(placed(id).size), range.start));
        warning.note(match output.is_orphan {
            true => format!("add `*({})` to the rules of a section that the checksum covers", output.name),
            false => "move the end of the range, and the checksum, below this statement".to_owned(),
        })
    };
    stored.iter().filter(is_left_out).map(finding).collect()
}
