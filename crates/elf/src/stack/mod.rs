//! Hands a placed link to the stack analysis, which sees the program as the core will: relocated, relaxed, and with its
//! veneers. The bytes are rendered in memory, so the output's format does not matter, nor whether it is ever written.

mod debug;
mod references;
mod sections;
mod symbols;

use tsugi_base::{Diagnostics, Result};
use tsugi_report::stack::{HintsFile, Unanalysed};
use tsugi_stack::{Graph, Program};

use self::sections::Rendered;
use crate::load::Goal;
use crate::options::Options;
use crate::write::Writer;

/// The file that `--stack-hints` names.
pub fn hints(options: &Options) -> Result<Option<HintsFile>> {
    options.guards.stack_hints.as_deref().map(HintsFile::read).transpose()
}

/// The call graph, without hints. Faults such as undefined symbols are left for the writing of the output to report.
pub fn graph(writer: &Writer<'_>, goal: &Goal) -> std::result::Result<Graph, Unanalysed> {
    let facts = writer.cpu.stack_facts(writer.inputs).ok_or(Unanalysed::Cpu)?;
    if writer.inputs.linkage.is_shared_library || !writer.inputs.symbols.shared.imports.is_empty() {
        return Err(Unanalysed::Dynamic);
    }
    let rendered = Rendered::new(writer)?;
    let (names, references) = rayon::join(|| symbols::all(writer), || references::all(writer, &rendered, &facts));
    let debug_sections = debug::sections(writer);
    let (symbols, mappings) = symbols::divide(writer, &names);
    Ok(tsugi_stack::analyse(&Program {
        cpu: facts.cpu,
        entry: Some(writer.entry(goal.entry.as_ref(), &Diagnostics::default()) & !1),
        sections: rendered.sections(writer),
        input_sections: rendered.input_sections(writer),
        symbols,
        mappings,
        references,
        debug_sections: debug_sections.iter().map(|(name, bytes)| (*name, &bytes[..])).collect(),
    }))
}
