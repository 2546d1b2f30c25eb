//! Fills output sections: copies each input, relocates it while it is in the cache, and pads the gaps.

use rayon::prelude::*;
use tsugi_base::{Diagnostic, Diagnostics};
use tsugi_layout::{Content, OutputId, Piece, SectionId, Traits};

use super::Image;
use crate::edits::Edit;
use crate::faults::{self, Fault};
use crate::relocate::Relocator;
use crate::sections::{Made, Role};

/// Roughly how many bytes one task writes.
const TASK_BYTES: u64 = 128 << 10;

/// Each slice is zeroed, and as large as its section.
pub fn write(image: &Image<'_>, outputs: Vec<(OutputId, &mut [u8])>, diagnostics: &Diagnostics) {
    let found = outputs.into_par_iter().with_max_len(1).flat_map(|(id, mut rest)| {
        let pieces = image.layout.pieces(id, &image.inputs.sections);
        let tasks = pieces.chunk_by(|a, b| a.offset / TASK_BYTES == b.offset / TASK_BYTES).map(|run| {
            let size = run.iter().fold(0u64, |size, piece| size.saturating_add(piece.size));
            (run, rest.split_off_mut(..size as usize).unwrap_or_default())
        });
        let tasks: Vec<_> = tasks.collect();
        tasks
            .into_par_iter()
            .with_max_len(1)
            .flat_map_iter(|(run, out)| write_run(image, id, run, out, diagnostics))
            .collect::<Vec<_>>()
    });
    faults::report(found.collect(), image, diagnostics);
}

fn write_run(
    image: &Image<'_>,
    output: OutputId,
    run: &[Piece<'_>],
    mut rest: &mut [u8],
    diagnostics: &Diagnostics,
) -> Vec<Fault> {
    let mut faults = Vec::new();
    for piece in run {
        let Some(out) = rest.split_off_mut(..piece.size as usize) else {
            let name = &image.layout.program.outputs[output].name;
            diagnostics
                .report(Diagnostic::error(format!("the contents of section `{name}` wrap round the address space")));
            break;
        };
        match piece.content {
            Content::Input(id) => write_input(image, id, out, &mut faults, diagnostics),
            Content::Data(bytes) => out.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from),
            Content::Gap(Some(pattern)) => {
                out.iter_mut().zip(pattern.iter().cycle()).for_each(|(to, from)| *to = *from)
            }
            Content::Gap(None) if image.layout.state.outputs[output].traits.contains(Traits::CODE) => {
                image.cpu.fill_code_gap(out)
            }
            Content::Gap(None) => {}
        }
    }
    faults
}

fn write_input(image: &Image<'_>, id: SectionId, out: &mut [u8], faults: &mut Vec<Fault>, diagnostics: &Diagnostics) {
    let (section, body) = (&image.inputs.sections[id], &image.inputs.bodies[id]);
    let address = image.layout.state.address_of(id).unwrap_or(0);
    match image.addresses.edits.get(id) {
        _ if let Role::Made(what) = body.role => return write_made(image, id, what, out, diagnostics),
        None => out[..body.data.len()].copy_from_slice(body.data),
        Some(Edit::Merged(merged)) => merged.copy(body.data, out),
        Some(Edit::Cut(cuts)) => cuts.copy(body.data, out),
    }
    if body.role == Role::EhFrame {
        image.frames.patch(id, &image.addresses, out);
    }
    if body.has_relocations() || section.has(object::elf::SHF_EXECINSTR) {
        image.cpu.relocate(&mut Relocator { image, section: id, file: section.file, address, faults }, out);
    }
    if image.is_reversed(id) {
        out.reverse();
        out.chunks_exact_mut(image.inputs.target.word_size() as usize).for_each(<[u8]>::reverse);
    }
}

fn write_made(image: &Image<'_>, id: SectionId, what: Made, out: &mut [u8], diagnostics: &Diagnostics) {
    let outcome = match what {
        _ if out.is_empty() => Ok(()),
        Made::Got => {
            image.got.write(image, out);
            Ok(())
        }
        Made::IndirectSlots => Ok(()),
        Made::Dynamic(table) => image.dynamic.write(image, table, out),
        Made::GotPlt | Made::ByCpu => image.cpu.write_own(image, id, out),
        Made::EhFrameHeader => {
            let frames = image
                .layout
                .present_output_named(".eh_frame")
                .map_or(0, |frames| image.layout.state.outputs[frames].address);
            image
                .frames
                .write_header(image.layout.state.address_of(id).unwrap_or(0), frames, &image.addresses, out)
                .map_err(str::to_owned)
        }
    };
    if matches!(what, Made::Got | Made::GotPlt | Made::IndirectSlots) && !out.is_empty() {
        image.dynamic.write_slots(image, id, out);
    }
    diagnostics.report_all(outcome.err().map(Diagnostic::error));
}
