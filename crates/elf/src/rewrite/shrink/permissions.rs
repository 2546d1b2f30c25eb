//! What only the linker knows about code that is to be shrunk: which rule takes it, who wrote it, and what it is called.

use bstr::ByteSlice;
use hashbrown::{HashMap, HashSet};
use object::elf;
use rayon::prelude::*;
use tsugi_base::{Diagnostic, Id};
use tsugi_layout::{FileId, Matcher, SectionId};
use tsugi_machine_code::{RelocationKind, Target};

use tsugi_script::glob::Glob;
use tsugi_shrink::{Identity, Input, Value, Why};

use super::{groups, id_of};
use crate::format::Relocation;
use crate::inputs::{Inputs, Place, Routine, SymbolKey};
use crate::job::Job;
use crate::rewrite::machine_code::{self, CodeSection};
use crate::select::Draft;

/// Without their leading underscores.
const RETURN_TWICE: [&str; 6] = ["setjmp", "sigsetjmp", "savectx", "vfork", "getcontext", "swapcontext"];

/// A call of a symbol that the script assigns, or of an indirect function, does not go where the object says.
pub fn forget_late_targets(inputs: &Inputs, code: &mut CodeSection) {
    let file = inputs.sections[code.id].file;
    for (neutral, relocation) in code.section.relocations.iter_mut().zip(&code.relocations) {
        if matches!(neutral.kind, RelocationKind::Relative | RelocationKind::CallPair) {
            let value = inputs.prospect(inputs.key(file, relocation.symbol));
            if value.is_scripted || value.kind == elf::STT_GNU_IFUNC {
                neutral.target = Target::Other;
            }
        }
    }
}

/// For all of `code`, group by group.
pub fn requests<'a>(
    draft: &Draft,
    code: &'a [CodeSection],
    matcher: &Matcher,
    reached: &[SectionId],
    job: Job<'_>,
) -> Vec<Input<'a>> {
    let inputs = &draft.inputs;
    let mut exemptions = Exemptions::new(&job.options.sections.unshrunk);
    let mut named = exemptions.functions(inputs);
    let may_leave = groups::within_reach_of_rules(inputs, &draft.layout.program, reached);
    let entry = draft.entry.map(|entry| inputs.definitions[entry].place);
    let routines = Routine::ALL.iter().filter(|_| draft.layout.program.init_table.is_some());
    let routines: Vec<SectionId> = routines.filter_map(|routine| inputs.section_defining(routine.symbol())).collect();
    let (mut requests, mut compiled) = (Vec::new(), HashMap::new());
    for (number, group) in (0..).zip(groups::of(draft, code, matcher, job.options)) {
        let (mut gap, mut has_reached_last_rule) = (0u64, false);
        for (index, &id) in group.sections.iter().enumerate() {
            let section = &inputs.sections[id];
            let Some(code) = machine_code::find(code, id).filter(|_| may_leave.contains(&id) == group.is_loose) else {
                gap = gap.saturating_add(section.size).saturating_add(1 << section.alignment_log2);
                continue;
            };
            let is_compiled = *compiled.entry(section.file).or_insert_with(|| is_compiled(inputs, section.file));
            // Where the order is not known, no distance to another section is.
            let exemption = (exemptions.names_file(inputs, inputs.source_of(id)).then_some(Why::Exempted))
                .or((!is_compiled).then_some(Why::Assembly))
                .or(routines.contains(&id).then_some(Why::InitRoutine))
                .or((!group.is_in_order && matcher.rule_of(inputs.matches[id]).is_none()).then_some(Why::Orphan))
                .or((!group.is_in_order || inputs.matches[id].is_kept).then_some(Why::PinnedByScript));
            let mut exempt_places = named.remove(&id).unwrap_or_default();
            exempt_places.extend(calls_that_return_twice(inputs, code).map(|offset| (offset, Why::ReturnsTwice)));
            // Start-up code is often just the first that a rule takes.
            let is_ahead = !std::mem::replace(&mut has_reached_last_rule, index >= group.ahead);
            requests.push(Input {
                number: id.index() as u32,
                section: &code.section,
                values: Vec::new(),
                group: number,
                gap: std::mem::take(&mut gap),
                parting: group.parting,
                keeps_place: is_ahead || entry == Some(Place::Section(id)),
                exemption,
                exempt_places,
            });
        }
    }
    job.diagnostics.report_all(exemptions.unused());
    requests
}

/// `near_pointer` has the sections whose addresses relaxation is expected to take from a global pointer.
pub fn add_values(
    inputs: &Inputs,
    code: &[CodeSection],
    near_pointer: &HashSet<SectionId>,
    requests: &mut [Input<'_>],
) {
    requests.par_iter_mut().for_each(|request| {
        let code = machine_code::find(code, id_of(request.number)).expect("the request is for it");
        let file = inputs.sections[code.id].file;
        let value = |relocation: &Relocation| {
            let key = inputs.key(file, relocation.symbol);
            let (definition, prospect) = (inputs.definition_of(key), inputs.prospect(key));
            let (base, offset) = match (key, definition.place) {
                _ if !(code.facts.is_absolute)(relocation.kind) || prospect.kind == elf::STT_GNU_IFUNC => {
                    return Value::Bound;
                }
                (_, Place::Section(home))
                    if near_pointer.contains(&home) && (code.facts.is_upper_part)(relocation.kind) =>
                {
                    return Value::Vanishing;
                }
                (SymbolKey::Global(symbol), _) => (symbol.index() as u64, 0),
                // In merged strings, an addend counts from the piece that the symbol names.
                (_, Place::Section(home))
                    if !inputs.sections[home].has(elf::SHF_MERGE) || definition.kind == elf::STT_SECTION =>
                {
                    (1 << 63 | (home.index() as u64) << 1 | u64::from(definition.is_thumb), definition.value)
                }
                (SymbolKey::Local(file, index), _) => ((file.index() as u64 + 1) << 32 | u64::from(index), 0),
            };
            Value::Movable(Identity {
                kind: relocation.kind.0,
                base,
                addend: relocation.addend.wrapping_add_unsigned(offset),
            })
        };
        request.values = code.relocations.iter().map(value).collect();
    });
}

/// Compilers name themselves in `.comment`, and assemblers do not.
pub fn is_compiled(inputs: &Inputs, file: FileId) -> bool {
    let object = &inputs.files[file].object;
    object.sections().any(|header| object.section_name(&header) == b".comment")
}

fn calls_that_return_twice(inputs: &Inputs, code: &CodeSection) -> impl Iterator<Item = u64> {
    let object = &inputs.files[inputs.sections[code.id].file].object;
    let calls = code.relocations.iter().filter(move |relocation| {
        relocation.symbol >= object.first_global && {
            let name = object.name_of(relocation.symbol).trim_start_with(|letter| letter == '_');
            RETURN_TWICE.iter().any(|known| known.as_bytes() == name)
        }
    });
    calls.map(|relocation| relocation.offset)
}

/// The patterns of `--no-shrink`, each with whether it has matched.
struct Exemptions(Vec<(Glob, bool)>);

impl Exemptions {
    fn new(patterns: &[String]) -> Self {
        Self(patterns.iter().map(|text| (Glob::new(text), false)).collect())
    }

    fn names_any(&mut self, names: &[&[u8]]) -> bool {
        let mut is_named = false;
        for (_, is_used) in self.0.iter_mut().filter(|(pattern, _)| names.iter().any(|name| pattern.matches(name))) {
            (*is_used, is_named) = (true, true);
        }
        is_named
    }

    /// By its own name or its archive's, with or without the folders.
    fn names_file(&mut self, inputs: &Inputs, file: FileId) -> bool {
        let origin = inputs.origins[file];
        let (name, archive) = (origin.name, origin.archive.unwrap_or(origin.name));
        self.names_any(&[name, without_folders(name), archive, without_folders(archive)])
    }

    /// A name also stands for the copies that a compiler makes of a function, such as `name.part.0`.
    fn functions(&mut self, inputs: &Inputs) -> HashMap<SectionId, Vec<(u64, Why)>> {
        let mut found = HashMap::<_, Vec<_>>::new();
        if self.0.is_empty() {
            return found;
        }
        for file in inputs.files.ids() {
            let object = &inputs.files[file].object;
            let symbols = (1..object.symbol_count()).map(|index| object.symbol(index));
            for symbol in symbols.filter(|symbol| symbol.kind == elf::STT_FUNC) {
                let (name, definition) = (object.symbol_name(&symbol), inputs.definition_in(file, &symbol));
                if self.names_any(&[name, name.split_str(".").next().unwrap_or(name)])
                    && let Place::Section(section) = definition.place
                {
                    found.entry(section).or_default().push((definition.value, Why::Exempted));
                }
            }
        }
        found
    }

    fn unused(&self) -> impl Iterator<Item = Diagnostic> {
        let unused = self.0.iter().filter(|(_, is_used)| !is_used).map(|(pattern, _)| pattern.text());
        unused.map(|text| {
            Diagnostic::warning(format!("--no-shrink={text} names no function, and no file with code"))
                .of_lint("unused-name")
        })
    }
}

fn without_folders(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| matches!(byte, b'/' | b'\\')).next().unwrap_or(path)
}
