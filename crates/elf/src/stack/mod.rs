//! Hands a placed link to the stack analysis, which sees the program as the core will: relocated, relaxed, and with its
//! veneers. The bytes are rendered in memory, so the output's format does not matter, nor whether it is ever written.

mod debug;
mod references;
mod sections;
mod symbols;

use tsugi_base::{Diagnostics, Result};
use tsugi_report::stack::{Analysis, HintsFile, StackRecord, Unanalysed};
use tsugi_stack::{Graph, Program};

use self::sections::Rendered;
use crate::cpu::StackFacts;
use crate::load::Goal;
use crate::options::Options;
use crate::write::Writer;

/// The file that `--stack-hints` names.
pub fn hints(options: &Options) -> Result<Option<HintsFile>> {
    options.guards.stack_hints.as_deref().map(HintsFile::read).transpose()
}

/// The call graph, without hints. Faults such as undefined symbols are left for the writing of the output to report.
pub fn graph(writer: &Writer<'_>, goal: &Goal) -> std::result::Result<Graph, Unanalysed> {
    let (facts, rendered) = render(writer)?;
    Ok(analyse(writer, goal, &facts, &rendered))
}

/// What a report keeps. A link that fails for another reason than its code, as on an overflow, has a graph too.
pub fn record(writer: &Writer<'_>, goal: &Goal, hints: Option<&HintsFile>) -> Result<StackRecord> {
    Ok(match render(writer) {
        Err(reason) => StackRecord::Unanalysed(reason),
        Ok((_, rendered)) if !rendered.is_complete => StackRecord::Unanalysed(Unanalysed::FailedLink),
        Ok((facts, rendered)) => {
            StackRecord::Analysed(Box::new(Analysis::new(analyse(writer, goal, &facts, &rendered), hints)?))
        }
    })
}

fn render<'w>(writer: &Writer<'w>) -> std::result::Result<(StackFacts<'w>, Rendered), Unanalysed> {
    let facts = writer.cpu.stack_facts(writer.inputs).ok_or(Unanalysed::Cpu)?;
    if writer.inputs.linkage.is_shared_library || !writer.inputs.symbols.shared.imports.is_empty() {
        return Err(Unanalysed::Dynamic);
    }
    Rendered::new(writer, &facts).map(|rendered| (facts, rendered))
}

fn analyse(writer: &Writer<'_>, goal: &Goal, facts: &StackFacts<'_>, rendered: &Rendered) -> Graph {
    let (names, references) = rayon::join(|| symbols::all(writer), || references::all(writer, rendered, facts));
    let debug_sections = debug::sections(writer);
    let (symbols, mappings) = symbols::divide(writer, &names);
    tsugi_stack::analyse(&Program {
        cpu: facts.cpu,
        entry: Some(writer.entry(goal.entry.as_ref(), &Diagnostics::default()) & !1),
        is_entry_a_default: goal.entry.is_none(),
        sections: rendered.sections(writer),
        input_sections: rendered.input_sections(writer),
        symbols,
        mappings,
        references,
        debug_sections: debug_sections.iter().map(|(name, bytes)| (*name, &bytes[..])).collect(),
    })
}
