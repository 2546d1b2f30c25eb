//! `-r`: joins objects into one object. Sections are concatenated, and relocations are carried over, not applied.
//!
//! Nothing is merged, relaxed or made: that is left to the final link.

mod place;
mod relocations;
mod symbols;
mod write;

use std::path::Path;

use tsugi_base::{Diagnostics, Result, bail};
use tsugi_layout::{FileImage, Layout, Matcher, OrphanHandling};

use crate::arch::Cpu;
use crate::dynamic::Dynamic;
use crate::edits::{Edits, Frames};
use crate::gc::Live;
use crate::got::Got;
use crate::input::Requests;
use crate::lay_out::Placement;
use crate::notes::Notes;
use crate::options::{Folding, Format, Options, OutputKind};
use crate::resolve::SymbolId;
use crate::sections::Inputs;
use crate::write::{Image, Written};
use crate::{listings, report};

/// What the passes up to garbage collection have found.
pub struct Partial<'p> {
    pub inputs: Inputs,
    pub layout: Layout,
    pub live: Live,
    pub matcher: &'p Matcher,
    pub frames: &'p Frames,
    pub notes: &'p Notes,
    pub cpu: &'p dyn Cpu,
    pub kept: &'p [SymbolId],
}

pub fn link(
    Partial { mut inputs, mut layout, mut live, matcher, frames, notes, cpu, kept }: Partial<'_>,
    (format, requests, output): (Format, &Requests, &Path),
    options: &Options,
    diagnostics: &Diagnostics,
) -> Result<()> {
    check_request(&inputs, format, kept, options)?;
    let mut edits = Edits::default();
    let placement = Placement { inputs: &mut inputs, edits: &mut edits, layout: &mut layout, options, diagnostics };
    let arrangement = place::arrange(placement, &mut live, matcher, requests, cpu)?;
    let offsets = layout.program.outputs.iter().map(|_| 0).collect();
    let file = FileImage { segments: Vec::new(), offsets, end: 0 };
    let (got, dynamic) = (Got::default(), Dynamic::none(inputs.target));
    let image = Image::new(options, (&inputs, &edits, &[]), &layout, &file, (frames, &got, notes, &dynamic), cpu);
    crate::link::check_required(&image, diagnostics);
    let written = write::object(&image, &arrangement, output, diagnostics);
    listings::write(&image, &live, requests, output)?;
    let failed = written.is_err() || diagnostics.check_before_output(options.fatal_warnings).is_err();
    report::write(&image, &report::Reasons { live: &live, matcher, kept, entry: None }, output, failed, diagnostics)?;
    let written = Written::new(written?, &image, output)?;
    diagnostics.check_before_output(options.fatal_warnings)?;
    written.commit();
    Ok(())
}

fn check_request(inputs: &Inputs, format: Format, kept: &[SymbolId], options: &Options) -> Result<()> {
    if let Some(library) = inputs.symbols.shared.libraries.first() {
        return Err(library.object.error("it is a shared library, which -r cannot join with objects"));
    }
    let conflicts = [
        (options.dynamic.kind == OutputKind::SharedLibrary, "-shared"),
        (options.dynamic.kind == OutputKind::MovableExecutable, "-pie"),
        (options.sections.folding != Folding::Nothing, "--icf"),
        (options.orphans != OrphanHandling::Place, "--orphan-handling"),
        (format != Format::Elf, "a raw output format"),
    ];
    if let Some((_, option)) = conflicts.iter().find(|conflict| conflict.0) {
        bail!("-r cannot be combined with {option}");
    }
    if options.collects_garbage && kept.is_empty() && !options.keeps_exported {
        bail!("-r with --gc-sections needs a symbol to start from; name one with -e or -u");
    }
    Ok(())
}
