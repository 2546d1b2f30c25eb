//! Fills output sections: copies each input, relocates it while it is in the cache, and pads the gaps.

use rayon::prelude::*;
use tsugi_base::{Diagnostic, Diagnostics};
use tsugi_layout::{Content, OutputId, SectionId, Stretch, Traits};

use super::Writer;
use crate::addresses::Edit;
use crate::faults;
use crate::image::{Fault, Relocator, is_array_of_calls};
use crate::inputs::{Made, Role};

/// Roughly how many bytes one task writes.
const TASK_BYTES: u64 = 128 << 10;

/// A thread finishes this much of the file before it starts elsewhere, unless others come to help.
const PART_BYTES: u64 = 8 << 20;

/// How many inputs before its turn a section is fetched into the cache.
const FETCHED_AHEAD: usize = 3;

/// Each slice is as large as its section, and holds zeros if `is_blank`. `finish` gets each large part as soon as it is complete.
pub fn write(
    writer: &Writer<'_>,
    outputs: Vec<(OutputId, &mut [u8])>,
    is_blank: bool,
    finish: &(dyn Fn(&[u8]) + Sync),
    diagnostics: &Diagnostics,
) {
    writer.dynamic.check_layout(writer, diagnostics);
    let found = outputs.into_par_iter().with_max_len(1).flat_map_iter(|(id, out)| {
        let stretches = writer.layout.stretches(id, &writer.inputs.sections, TASK_BYTES);
        let write_part = |(part, out): (&[Stretch<'_>], &mut [u8])| {
            let tasks = divide(part, 0, TASK_BYTES, out).into_par_iter().with_max_len(1);
            let faults: Vec<_> =
                tasks.flat_map_iter(|(run, out)| write_run(writer, id, run, out, is_blank, diagnostics)).collect();
            if out.len() as u64 >= TASK_BYTES {
                finish(out);
            }
            faults
        };
        let covered = stretches.iter().fold(0u64, |size, stretch| size.saturating_add(stretch.size));
        out.get_mut(covered as usize..).filter(|_| !is_blank).unwrap_or_default().fill(0);
        let parts = divide(&stretches, writer.file.offsets[id], PART_BYTES, out);
        parts.into_par_iter().with_max_len(1).flat_map_iter(write_part).collect::<Vec<_>>()
    });
    faults::report(found.collect(), writer, diagnostics);
}

/// Cuts where `base` plus the offset has passed a multiple of `size`, and gives each run its bytes.
fn divide<'s, 'l, 'o>(
    stretches: &'s [Stretch<'l>],
    base: u64,
    size: u64,
    mut rest: &'o mut [u8],
) -> Vec<(&'s [Stretch<'l>], &'o mut [u8])> {
    let runs = stretches.chunk_by(|a, b| base.wrapping_add(a.offset) / size == base.wrapping_add(b.offset) / size);
    let with_bytes = |run: &'s [Stretch<'l>]| {
        let size = run.iter().fold(0u64, |size, stretch| size.saturating_add(stretch.size));
        (run, rest.split_off_mut(..size as usize).unwrap_or_default())
    };
    runs.map(with_bytes).collect()
}

fn write_run(
    writer: &Writer<'_>,
    output: OutputId,
    run: &[Stretch<'_>],
    mut rest: &mut [u8],
    is_blank: bool,
    diagnostics: &Diagnostics,
) -> Vec<Fault> {
    let (layout, inputs) = (writer.layout, writer.inputs);
    let (name, is_code) =
        (&layout.program.outputs[output].name, layout.state.outputs[output].traits.contains(Traits::CODE));
    let (may_reverse, is_big_endian) = (is_array_of_calls(name), inputs.target.order.is_big());
    let (mut faults, mut wraps) = (Vec::new(), false);
    for stretch in run {
        let mut ahead = stretch.candidates().iter().skip(FETCHED_AHEAD);
        layout.for_each_piece(stretch, &inputs.sections, |piece| {
            let Some(out) = rest.split_off_mut(..piece.size as usize) else { return wraps = true };
            if !is_blank && !matches!(piece.content, Content::Input(id) if is_copied_whole(writer, id, out)) {
                out.fill(0);
            }
            match piece.content {
                Content::Input(id) => {
                    if let Some(&later) = ahead.next() {
                        tsugi_sys::prefetch(inputs.bodies[later].data);
                        inputs.relocations(later).prefetch();
                    }
                    write_input(writer, id, out, &mut faults, diagnostics);
                    if is_big_endian {
                        writer.cpu.finish_big_endian(writer, id, out);
                    }
                    if may_reverse && writer.is_reversed(id) {
                        out.reverse();
                        out.chunks_exact_mut(inputs.target.word_size() as usize).for_each(<[u8]>::reverse);
                    }
                }
                Content::Data(bytes) => out.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from),
                Content::Gap(Some(pattern)) => {
                    out.iter_mut().zip(pattern.iter().cycle()).for_each(|(to, from)| *to = *from)
                }
                Content::Gap(None) if is_code => writer.cpu.fill_code_gap(out),
                Content::Gap(None) => {}
            }
        });
    }
    if !is_blank {
        rest.fill(0);
    }
    if wraps {
        diagnostics.report(Diagnostic::error(format!("the contents of section `{name}` wrap round the address space")));
    }
    faults
}

#[inline]
fn is_copied_whole(writer: &Writer<'_>, id: SectionId, out: &[u8]) -> bool {
    let body = &writer.inputs.bodies[id];
    body.role == Role::Plain && body.data.len() == out.len() && writer.addresses.edits.get(id).is_none()
}

fn write_input(writer: &Writer<'_>, id: SectionId, out: &mut [u8], faults: &mut Vec<Fault>, diagnostics: &Diagnostics) {
    let (section, body) = (&writer.inputs.sections[id], &writer.inputs.bodies[id]);
    let address = writer.layout.state.address_of(id).unwrap_or(0);
    match writer.addresses.edits.get(id) {
        _ if let Role::Made(what) = body.role => return write_made(writer, id, what, out, diagnostics),
        None => out[..body.data.len()].copy_from_slice(body.data),
        Some(Edit::Merged(merged)) => merged.copy(out),
        Some(Edit::Cut(cuts)) => cuts.copy_surviving(body.data, out),
    }
    if body.role == Role::EhFrame {
        writer.frames.patch(id, &writer.addresses, out);
    }
    if body.has_relocations() || section.has(object::elf::SHF_EXECINSTR) {
        writer.cpu.relocate(&mut Relocator { image: writer, section: id, file: section.file, address, faults }, out);
        writer.dynamic.clear_unapplied(writer, id, out);
    }
}

fn write_made(writer: &Writer<'_>, id: SectionId, what: Made, out: &mut [u8], diagnostics: &Diagnostics) {
    let outcome = match what {
        _ if out.is_empty() => Ok(()),
        Made::Got => {
            writer.got.write(writer, out);
            Ok(())
        }
        Made::IndirectSlots => Ok(()),
        Made::Dynamic(table) => writer.dynamic.write(writer, id, table, out),
        Made::GotPlt | Made::ByCpu => writer.cpu.write_own(writer, id, out),
        Made::StackFrames => {
            writer.notes.stack_frames.write(writer.layout.state.address_of(id).unwrap_or(0), &writer.addresses, out)
        }
        Made::EhFrameHeader => {
            let first = writer.frames.first.and_then(|first| writer.layout.state.address_of(first));
            let frames = first.or(writer.layout.address_of_output_named(".eh_frame")).unwrap_or(0);
            writer
                .frames
                .write_header(writer.layout.state.address_of(id).unwrap_or(0), frames, writer, out)
                .map_err(str::to_owned)
        }
    };
    if matches!(what, Made::Got | Made::GotPlt | Made::IndirectSlots) && !out.is_empty() {
        writer.dynamic.write_slots(writer, id, out);
    }
    diagnostics.report_all(outcome.err().map(Diagnostic::error));
}
