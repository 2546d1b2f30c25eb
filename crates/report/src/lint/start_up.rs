//! What start-up code and the CPU count on, and will not find.

use bstr::ByteSlice;
use hashbrown::HashSet;
use object::elf;
use tsugi_base::diagnostics::Provenance;
use tsugi_base::{Diagnostic, Id, IdVec};
use tsugi_layout::{FileId, InputFile, Layout, OutputId, RuleId, SectionId, Traits};
use tsugi_script::SectionKind;

use super::bounds::{is_start, likeness};
use super::images::copied;
use super::{Findings, Link};

/// A weak definition that won, although an archive member that was never linked has a strong one.
#[derive(Clone)]
pub struct HiddenHandler {
    pub name: &'static [u8],
    pub weak: FileId,
    pub strong: InputFile<'static>,
}

/// Names that start with an underscore belong to the toolchain's libraries, whose weak definitions are meant to win.
pub fn may_be_handler(name: &[u8]) -> bool {
    !name.starts_with(b"_")
}

/// Whether a name follows a convention for interrupt handlers and callbacks.
fn is_handler(name: &[u8]) -> bool {
    let suffixes = ["Handler", "_handler", "Callback", "_isr", "_ISR", "_irq", "_IRQ"];
    suffixes.iter().any(|suffix| name.ends_with_str(suffix)) || name.starts_with(b"isr_")
}

fn is_vector_table(name: &[u8]) -> bool {
    // Beyond the first part of a section's name comes that of a function or variable.
    let first = name.split_str(".").find(|part| !part.is_empty()).unwrap_or_default().to_ascii_lowercase();
    first.contains_str("vector") || first == b"intvec" || first == b"interrupts"
}

fn is_table(name: &[u8]) -> bool {
    [".init_array", ".preinit_array", ".ctors"].iter().any(|array| name.starts_with_str(array)) || is_vector_table(name)
}

/// A table works only in its own place, whichever section it happens to follow as an orphan.
fn table_remedy(name: &[u8]) -> String {
    let walked = "between the symbols that start-up code walks";
    if name.starts_with(b".init_array.") {
        format!("add `KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*)))` above the rule for `.init_array`, {walked}")
    } else if name.starts_with(b".ctors.") {
        // These are called from the last to the first.
        format!("add `KEEP(*(SORT(.ctors.*)))` below the rule for `.ctors`, {walked}")
    } else {
        let place = if is_vector_table(name) { "where the CPU looks for it" } else { walked };
        format!("add `KEEP(*({}))` {place}", name.as_bstr())
    }
}

pub fn orphan_outside_bounds(layout: &Layout, link: &Link<'_>) -> Findings {
    let (outputs, placed) = (&layout.program.outputs, &layout.state.outputs);
    let mut marks: Vec<_> = layout.state.script_symbols().filter(|(name, _)| link.uses(name)).collect();
    marks.sort_by_key(|(_, symbol)| symbol.assignment);
    let starts_from_rom = copied(layout).next().is_some();
    let finding = |(id, neighbour): (OutputId, OutputId)| {
        let (orphan, host, name) = (&placed[id], &placed[neighbour], &outputs[id].name);
        let is_loaded = orphan.traits.contains(Traits::LOADED);
        let consequence = if is_loaded != host.traits.contains(Traits::LOADED) || name.contains_str("noinit") {
            return None;
        } else if layout.program.init_table.is_some() && !is_table(name) {
            // The table lists it by itself.
            return None;
        } else if *name == ".got" || *name == ".got.plt" {
            // `uncopied-got` reports it.
            return None;
        } else if is_loaded && host.load_address != host.address {
            "copies"
        } else if !is_loaded && starts_from_rom && outputs[neighbour].name.contains_str("bss") {
            "clears"
        } else if name.starts_with(&outputs[neighbour].name) && is_table(name) {
            "walks"
        } else {
            return None;
        };
        let value = |symbol| layout.state.value_of(symbol);
        let own = || marks.iter().filter(|(_, symbol)| symbol.output().is_none_or(|output| output == neighbour));
        let starts = own().filter(|(_, symbol)| value(symbol) == host.address);
        // The start of the next area, such as the heap, lies there too.
        let ends =
            || own().filter(|(name, symbol)| (host.end()..=orphan.address).contains(&value(symbol)) && !is_start(name));
        let pairs = starts.flat_map(|start| ends().filter(move |end| end.0 != start.0).map(move |end| (start.0, end)));
        let (start, (end, symbol)) = pairs.max_by_key(|(start, (end, _))| likeness(start, end))?;
        let place = layout.program.assignments[symbol.assignment?].target.place.clone();
        let warning = Diagnostic::advice(format!("orphan section `{name}` lies just outside `{start}`..`{end}`")).at(
            place,
            format!("code that {consequence} up to here misses {}", link.describe_all(layout.inputs_of(id))?),
        );
        let host = &outputs[neighbour].name;
        let beside_host = || format!("add `*({name})` to the rules of `{host}`, between `{start}` and `{end}`");
        Some(warning.note(if is_table(name) { table_remedy(name) } else { beside_host() }))
    };
    let mut neighbour = None;
    let occupying = layout.present_outputs().filter(|&id| placed[id].traits.occupies_memory());
    let orphans = occupying.filter_map(|id| {
        if !outputs[id].is_orphan {
            neighbour = Some(id);
        }
        Some((id, neighbour?)).filter(|_| outputs[id].is_orphan && placed[id].size != 0)
    });
    orphans.filter_map(finding).collect()
}

pub fn unallocated_code(layout: &Layout, link: &Link<'_>) -> Findings {
    let finding = |id: OutputId| {
        let (output, traits) = (&layout.program.outputs[id], layout.state.outputs[id].traits);
        if traits.intersects(Traits::ALLOCATED | Traits::DEBUG) || output.syntax.kind == SectionKind::NotAllocated {
            return None;
        }
        let lost = link.describe_all(layout.inputs_of(id).filter(|&member| {
            let section = &link.sections[member];
            // A section with no flags may be code too. Its symbols and address tell it from a table for tools.
            let is_meant = output.is_orphan || output.syntax.address.is_some();
            let has_no_flags = section.flags == 0 && section.kind == elf::SHT_PROGBITS && !section.is_debug();
            section.size != 0
                && (section.has(elf::SHF_EXECINSTR)
                    || is_vector_table(section.name)
                    || (has_no_flags && (link.defines)(member, !is_meant)))
        }))?;
        let warning = Diagnostic::advice(format!("{lost} is not allocated, so it is not in the image"))
            .note("give the section its flags where it is defined: `.section NAME, \"a\"`, or `\"ax\"` for code");
        Some(if output.is_orphan { warning } else { warning.at(output.syntax.name.place.clone(), "") })
    };
    layout.present_outputs().filter_map(finding).collect()
}

pub fn collected_table(layout: &Layout, link: &Link<'_>) -> Findings {
    let program = &layout.program;
    let has_script = program
        .outputs
        .iter()
        .any(|each| !each.is_orphan && each.syntax.name.place.source.provenance != Provenance::BuiltIn);
    let Some(live) = link.live.filter(|_| has_script) else { return Vec::new() };
    // Going by the rules first spares a look at every collected section's name.
    let takes_tables: IdVec<RuleId, bool> = (program.rules.iter())
        .map(|rule| {
            let mut patterns = rule.syntax.iter().flat_map(|syntax| &syntax.sections);
            !program.outputs[rule.output].discards() && patterns.any(|pattern| is_table(pattern.name.text().as_bytes()))
        })
        .collect();
    let rule_of = |id: SectionId| link.matcher.rule_of(link.matches[id]);
    let tables = (0..live.len()).map(SectionId::new).filter(|&id| {
        rule_of(id).is_none_or(|rule| takes_tables[rule])
            && link.sections[id].size != 0
            && is_table(link.sections[id].name)
    });
    let (kept, collected): (Vec<_>, Vec<_>) = tables.partition(|id| live[id.index()]);
    // Where one vector table stays, the others are alternatives or unused handlers.
    let has_vectors = kept.iter().any(|&id| is_vector_table(link.sections[id].name));
    let mut seen = HashSet::new();
    let finding = |id: SectionId| {
        let name = link.sections[id].name;
        if (has_vectors && is_vector_table(name)) || !seen.insert(rule_of(id)) {
            return None;
        }
        let warning = Diagnostic::advice(format!("--gc-sections removed {}", link.describe(id)));
        Some(match rule_of(id).and_then(|rule| program.rules[rule].syntax.as_ref()) {
            Some(rule) => warning
                .at(rule.place.clone(), "nothing refers to such a table")
                .note(format!("write `KEEP({})`", rule.place.on_one_line())),
            None => warning.note(format!("no rule takes it; {}", table_remedy(name))),
        })
    };
    collected.into_iter().filter_map(finding).collect()
}

pub fn weak_hides_handler(_: &Layout, link: &Link<'_>) -> Findings {
    let finding = |HiddenHandler { name, weak, strong }: &HiddenHandler| {
        let (name, weak) = (name.as_bstr(), link.files[*weak]);
        let archive = strong.archive.unwrap_or(strong.name).as_bstr();
        Diagnostic::advice(format!("the weak `{name}` of {weak} is used, not the one in {strong}"))
            .note("a weak definition pulls no member out of an archive")
            .note(format!(
                "link that object itself, or name the archive as `--whole-archive {archive} --no-whole-archive`"
            ))
    };
    let is_real = |hidden: &&HiddenHandler| {
        is_handler(hidden.name) || (link.refers_to)(hidden.weak, is_vector_table, hidden.name)
    };
    link.hidden_handlers.iter().filter(is_real).map(finding).collect()
}
