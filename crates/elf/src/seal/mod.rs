//! Finishes the image: fills its gaps, and computes its checksums. No address changes.
//!
//! A checksum's value goes into data commands and symbols, and from symbols through relocations into any section. So
//! the sections are rendered in memory, all checksums are computed, and that is repeated until no value changes. Each
//! round settles those that cover the ones before; the last one shows that every value holds for the final bytes.

mod references;

use rayon::prelude::*;
use tsugi_base::{Diagnostic, Error, Result, bail, units};
use tsugi_image::{MAX_SIZE, Memory};
use tsugi_layout::{Checksum, LoadMap, MAX_CHECKSUM_DEPTH};

use crate::addresses::ScriptView;
use crate::job::Job;
use crate::options::Options;
use crate::place::{Placed, segment_options};
use crate::select::Draft;
use crate::synthesise::{GNU_NOTE_HEADER, Tables};
use crate::write::{Writer, sealed_build_id};

/// A link that has failed stays as it is. A failure here is only reported, so that the map is still written.
pub fn image(placed: &mut Placed, tables: &Tables, job: Job<'_>) {
    let state = &placed.draft.layout.state;
    if (state.fills.is_empty() && state.checksums.is_empty()) || job.diagnostics.check().is_err() {
        return;
    }
    let failures = job.timer.pass("seal", || seal(placed, tables, job));
    job.diagnostics.report_all(failures.unwrap_or_else(|error| error.0));
}

/// Returns the assertions about checksums that fail.
fn seal(placed: &mut Placed, tables: &Tables, Job { options, diagnostics, .. }: Job<'_>) -> Result<Vec<Diagnostic>> {
    let Draft { inputs, layout, .. } = &mut placed.draft;
    let map = layout.load_map(&placed.file, inputs.target.last_address());
    layout.check_coverage(&map)?;
    diagnostics.report_all(layout.differences_of_segments(&map, &placed.file, inputs.target.last_address()));
    layout.fill_gaps(&map);
    let gaps = layout.state.filled_gaps.iter().map(|gap| gap.range.clone());
    let size = map.ranges().chain(gaps).map(|range| range.end - range.start).fold(0, u64::saturating_add);
    if size > MAX_SIZE {
        let (size, limit) = (units::size(size), units::size(MAX_SIZE));
        bail!("the image would hold {size}; with FILL or a checksum the limit is {limit}");
    }
    if !layout.state.filled_gaps.is_empty() {
        placed.file = layout.file_with_gaps(&placed.file, &segment_options(inputs, layout, &tables.notes, options))?;
    }
    if layout.state.checksums.is_empty() {
        return Ok(Vec::new());
    }
    let mut holders = layout.checksum_holders(inputs.target.last_address());
    let image = placed.image(&tables.got, options);
    holders.extend(references::holders(&image)?);
    image.layout.state.checksums.check_order(&holders)?;
    fix_build_id(placed, &map, tables, options);
    settle(placed, &map, tables, options)
}

fn settle(placed: &mut Placed, map: &LoadMap, tables: &Tables, options: &Options) -> Result<Vec<Diagnostic>> {
    let mut failures = None;
    for round in 0.. {
        let (sections, state) = (render(placed, map, tables, options), &placed.draft.layout.state);
        let stored = map.ranges().zip(&sections).map(|(range, bytes)| (range.start, &bytes[..]));
        let memory = Memory::new(stored, &state.filled_gaps, &map.backgrounds)
            .map_err(|address| Error::new(format!("sections overlap at {address:#x}, so there can be no checksum")))?;
        let is_big_endian = placed.draft.inputs.target.order.is_big();
        let compute = |checksum: &Checksum| checksum.algorithm.compute(&memory, &checksum.ranges, is_big_endian);
        let values: Vec<_> = state.checksums.all.par_iter().map(compute).collect();
        let Some((changed, _)) = state.checksums.all.iter().zip(&values).find(|(old, new)| old.value != **new) else {
            break;
        };
        // Its value has come back to it on a way that the references do not show, such as through the GOT.
        if round > MAX_CHECKSUM_DEPTH {
            let error = Diagnostic::error("the checksum covers itself");
            return Err(error.at(changed.place.clone(), "its value changes the bytes that it is computed from").into());
        }
        let Draft { inputs, layout, .. } = &mut placed.draft;
        let objects = &mut ScriptView::new(&inputs.symbols, &inputs.definitions, &placed.edits);
        failures = Some(layout.set_checksums(values, objects)?);
        placed.value_symbols_again();
    }
    Ok(failures.unwrap_or_default())
}

/// The bytes of each stored section. Faults, such as undefined symbols, are left for the writing of the output to report.
fn render(placed: &Placed, map: &LoadMap, tables: &Tables, options: &Options) -> Vec<Vec<u8>> {
    let mut sections: Vec<_> = map.ranges().map(|range| vec![0; (range.end - range.start) as usize]).collect();
    let outputs = map.stored.iter().zip(&mut sections).map(|(stored, bytes)| (stored.output, &mut bytes[..]));
    let image = placed.image(&tables.got, options);
    Writer::new(&image, &placed.file, &placed.draft, tables).render(outputs.collect());
    sections
}

/// A build id is a hash of the finished file, checksums included. One that a checksum covers must come first, so it is
/// a hash of all that the image and its checksums are made from.
fn fix_build_id(placed: &mut Placed, map: &LoadMap, tables: &Tables, options: &Options) {
    let Some((note, length)) = sealed_build_id(&placed.image(&tables.got, options), &tables.notes) else { return };
    let (mut hasher, state) = (blake3::Hasher::new(), &placed.draft.layout.state);
    for (range, bytes) in map.ranges().zip(render(placed, map, tables, options)) {
        hasher.update(&range.start.to_le_bytes()).update(&range.end.to_le_bytes()).update(&bytes);
    }
    for gap in &state.filled_gaps {
        hasher.update(&gap.range.start.to_le_bytes()).update(&gap.range.end.to_le_bytes()).update(&[gap.byte]);
    }
    for checksum in state.checksums.in_use() {
        hasher.update(checksum.place.on_one_line().as_bytes());
        for range in &checksum.ranges {
            hasher.update(&range.start.to_le_bytes()).update(&range.end.to_le_bytes());
        }
    }
    let inputs = &mut placed.draft.inputs;
    let contents = [&inputs.bodies[note].data[..GNU_NOTE_HEADER], &hasher.finalize().as_bytes()[..length]].concat();
    inputs.replace_contents(note, contents);
}
