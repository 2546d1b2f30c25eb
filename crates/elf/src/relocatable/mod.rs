//! `-r`: joins objects into one object. Sections are concatenated, and relocations are carried over, not applied.
//!
//! Nothing is merged, relaxed or made: that is left to the final link.

mod place;
mod relocations;
mod symbols;
mod write;

use tsugi_base::{Diagnostic, Result, bail};
use tsugi_layout::FileImage;
use tsugi_report::stack::{StackRecord, Unanalysed};

use crate::addresses::{Addresses, Edits, Placement};
use crate::explain::{causes, listings, report};
use crate::image::Image;
use crate::inputs::{Inputs, SymbolId};
use crate::job::Job;
use crate::load::Goal;
use crate::options::{Folding, Format, Options, OutputKind};
use crate::select::Draft;
use crate::synthesise::Tables;
use crate::write::{Writer, Written, check_required};

pub fn link(mut draft: Draft, tables: &Tables, goal: &Goal, job: Job<'_>) -> Result<()> {
    let (Job { options, diagnostics, .. }, Goal { matcher, requests, output, .. }) = (job, goal);
    let Draft { inputs, layout, live, kept, cpu, .. } = &mut draft;
    check_request(inputs, goal.format, kept, options)?;
    if let Some(checksum) = layout.state.checksums.all.first() {
        let error = Diagnostic::error("a checksum needs the final bytes, and under -r there are none");
        return Err(error.at(checksum.place.clone(), "compute it in the last link").into());
    }
    inputs.unify_relocations();
    let mut edits = Edits::default();
    let placement = Placement { inputs, edits: &mut edits, layout, options, diagnostics };
    let arrangement = place::arrange(placement, live, matcher, requests, &**cpu)?;
    let Draft { inputs, layout, live, .. } = &draft;
    let offsets = layout.program.outputs.iter().map(|_| 0).collect();
    let file = FileImage { gaps: Vec::new(), segments: Vec::new(), offsets, end: 0 };
    let image = Image::new(
        Addresses { inputs, edits: &edits, state: &layout.state, finals: &[] },
        layout,
        &tables.got,
        options,
    );
    let writer = Writer::new(&image, &file, &draft, tables);
    check_required(&writer, diagnostics);
    let written = write::object(&writer, &arrangement, output, diagnostics);
    listings::write(&image, live, requests, output)?;
    causes::write(&draft, requests, options)?;
    let failed = written.is_err() || diagnostics.check_before_output(options.fatal_warnings).is_err();
    let stack = Some(StackRecord::Unanalysed(Unanalysed::Relocatable));
    report::write(&image, &report::Reasons { draft: &draft, matcher }, output, failed, stack, diagnostics)?;
    let written = Written::new(written?, &writer, output)?;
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
        (format != Format::Elf, "a raw output format"),
        (!options.also.is_empty(), "--also"),
        (options.lld.has_gdb_index, "--gdb-index"),
        (options.lld.omits_section_table, "-z nosectionheader"),
    ];
    if let Some((_, option)) = conflicts.iter().find(|conflict| conflict.0) {
        bail!("-r cannot be combined with {option}");
    }
    if options.collects_garbage && kept.is_empty() && !options.keeps_exported {
        bail!("-r with --gc-sections needs a symbol to start from; name one with -e or -u");
    }
    Ok(())
}
