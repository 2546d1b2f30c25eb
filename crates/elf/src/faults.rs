//! Turns what went wrong with symbols and relocations into messages. None of this runs in a link that succeeds.

use bstr::ByteSlice;
use hashbrown::HashMap;
use object::elf;
use rayon::prelude::*;
use tsugi_base::demangle::demangle;
use tsugi_base::diagnostics::Severity;
use tsugi_base::{Diagnostic, Diagnostics};

use crate::format::{Problem, Symbol, SymbolPlace};
use crate::image::{Fault, Image};
use crate::inputs::{DETAILED, INIT_TABLE, Inputs, Place, SymbolId, SymbolKey, describe_place};
use crate::options::Unresolved;
use crate::resolve::why_not_imported;

const REFERENCES_SHOWN: usize = 3;

fn describe_reference(inputs: &Inputs, fault: &Fault) -> String {
    let (file, offset) = (inputs.sections[fault.section].file, fault.relocation.offset);
    let object = &inputs.files[file].object;
    let encloses = |symbol: &Symbol| {
        let start = inputs.definition_in(file, symbol).value;
        symbol.place == SymbolPlace::Section(inputs.bodies[fault.section].index)
            && matches!(symbol.kind, elf::STT_FUNC | elf::STT_OBJECT)
            && (start..start.saturating_add(symbol.size)).contains(&offset)
    };
    let user = (0..object.symbol_count()).map(|index| object.symbol(index)).find(encloses);
    let user = user.map(|symbol| format!("by `{}` ", demangle(object.symbol_name(&symbol)))).unwrap_or_default();
    format!("referenced {user}{}", describe_place(inputs, fault.section, offset))
}

pub fn report(mut faults: Vec<Fault>, image: &Image<'_>, diagnostics: &Diagnostics) {
    let inputs = image.inputs;
    faults.sort_by_key(|fault| (fault.section, fault.relocation.offset));
    let key_of = |fault: &Fault| inputs.key(inputs.sections[fault.section].file, fault.relocation.symbol);
    // An undefined symbol gets one message, where its first reference is.
    let mut references: HashMap<SymbolKey, Vec<&Fault>> = HashMap::new();
    let mut firsts = Vec::new();
    for fault in &faults {
        let earlier = matches!(fault.problem, Problem::Undefined).then(|| references.entry(key_of(fault)).or_default());
        if earlier.as_ref().is_none_or(|earlier| earlier.is_empty()) {
            firsts.push(fault);
        }
        earlier.into_iter().for_each(|earlier| earlier.push(fault));
    }
    let messages = firsts.par_iter().enumerate().map(|(count, fault)| match (fault.problem, key_of(fault)) {
        (Problem::Undefined, key @ SymbolKey::Global(id)) => undefined(image, id, &references[&key], count < DETAILED),
        (_, key) => failed_relocation(image, fault, key, count < DETAILED),
    });
    let guards = &image.options.guards;
    let finish = |(message, fault): (Diagnostic, &&Fault)| match fault.problem {
        Problem::Undefined => {
            guards.tell_script("undefined-symbol", inputs.name_of(key_of(fault)), guards.judge(message))
        }
        _ => guards.judge(message),
    };
    diagnostics.report_all(messages.collect::<Vec<_>>().into_iter().zip(&firsts).map(finish).collect::<Vec<_>>());
}

/// Warns of a relocation that is applied all the same, as GNU ld applies it in silence.
pub fn advise(fault: &Fault, image: &Image<'_>, diagnostics: &Diagnostics) {
    let key = image.inputs.key(image.inputs.sections[fault.section].file, fault.relocation.symbol);
    let warning = failed_relocation(image, fault, key, true).lowered_to(Severity::Advice);
    diagnostics.report(warning.of_lint("relocated-constant"));
}

fn undefined(image: &Image<'_>, id: SymbolId, references: &[&Fault], is_detailed: bool) -> Diagnostic {
    let inputs = image.inputs;
    let severity = Severity::error_if(image.options.unresolved != Unresolved::Warn);
    let mut message =
        Diagnostic::of_severity(severity, format!("undefined symbol `{}`", demangle(inputs.symbols.names.text(id))))
            .of_lint("undefined-symbol");
    if !is_detailed {
        return message;
    }
    for fault in references.iter().take(REFERENCES_SHOWN) {
        message = message.note(describe_reference(inputs, fault));
    }
    if let more @ 1.. = references.len().saturating_sub(REFERENCES_SHOWN) {
        message = message.note(format!("and in {more} more places"));
    }
    let remedy = "move it later, or put it in a group with --start-group and --end-group";
    let order = inputs
        .symbols
        .passed_over
        .get(&id)
        .map(|archive| format!("{} defines it, but is searched before it is needed; {remedy}", archive.as_bstr()));
    let is_table = inputs.symbols.names.text(id) == INIT_TABLE.as_bytes();
    let table = is_table.then(|| "write INIT_TABLE in the script, in a section that stays in flash".to_owned());
    let hint = table.or(order).or_else(|| why_not_imported(&inputs.symbols, id));
    hint.or_else(|| near_spelling(inputs, id)).into_iter().fold(message, Diagnostic::note)
}

/// A defined name that differs by a slip of the finger, by C or C++ linkage, or by its parameters.
fn near_spelling(inputs: &Inputs, missing: SymbolId) -> Option<String> {
    let names = &inputs.symbols.names;
    let wanted = names.text(missing);
    let stem = |name: &[u8]| demangle(name).split('(').next().unwrap_or_default().to_owned();
    let wanted_stem = stem(wanted);
    let last_word = wanted_stem.rsplit("::").next().unwrap_or_default().as_bytes();
    let tolerance = if wanted.len() < 8 { 1 } else { 2 };
    let distance = |id: SymbolId| {
        let name = names.text(id);
        if name.contains_str(last_word) && stem(name) == wanted_stem {
            return Some(0);
        }
        (name.len().abs_diff(wanted.len()) <= tolerance && wanted.len() < 256)
            .then(|| {
                if name.eq_ignore_ascii_case(wanted) {
                    1
                } else {
                    strsim::osa_distance(&name.to_str_lossy(), &wanted.to_str_lossy())
                }
            })
            .filter(|&distance| distance <= tolerance && distance < wanted.len())
    };
    let is_defined = |&id: &SymbolId| id != missing && inputs.symbols.resolutions[id].is_defined_here();
    let (distance, found) = names.ids().filter(is_defined).filter_map(|id| Some((distance(id)?, id))).min()?;
    let resolution = inputs.symbols.resolutions[found];
    let origin = resolution
        .file
        .filter(|_| !resolution.is_scripted)
        .map_or("the script".to_owned(), |file| inputs.origins[file].to_string());
    let mixes_languages = distance == 0 && wanted.starts_with(b"_Z") != names.text(found).starts_with(b"_Z");
    let remedy = if mixes_languages { " One of the two lacks `extern \"C\"`." } else { "" };
    Some(format!("did you mean `{}`, which {origin} defines?{remedy}", demangle(names.text(found))))
}

fn failed_relocation(image: &Image<'_>, fault: &Fault, key: SymbolKey, is_detailed: bool) -> Diagnostic {
    let inputs = image.inputs;
    let (kind, name) = (inputs.target.relocation_name(fault.relocation.kind), demangle(inputs.name_of(key)));
    let subject =
        if name.is_empty() { format!("relocation {kind}") } else { format!("relocation {kind} against `{name}`") };
    let hex = |value: i64| format!("{}{:#x}", if value < 0 { "-" } else { "" }, value.unsigned_abs());
    let mut error = Diagnostic::error(match fault.problem {
        Problem::Undefined => format!("{subject}: the symbol is not defined"),
        Problem::Dropped => format!("`{name}` is used, but its section is discarded"),
        Problem::OutOfRange { value, lowest, highest } => {
            format!("{subject} is out of range: {} is not in {} to {}", hex(value), hex(lowest), hex(highest))
        }
        Problem::Misaligned { value, alignment } => {
            format!("{subject} is misaligned: {} is not a multiple of {alignment}", hex(value))
        }
        Problem::Unsupported => format!("{subject} is not supported"),
        Problem::OutsideSection => format!("{subject} lies outside its section"),
        Problem::NoGot => format!("{subject} needs the GOT, which is not in the output"),
        Problem::Other(reason) => format!("{subject}: {reason}"),
    });
    if is_detailed {
        error = error.note(describe_reference(inputs, fault));
    }
    let definition = inputs.definition(inputs.sections[fault.section].file, fault.relocation.symbol);
    if let Place::Section(section) = definition.place {
        let at = image
            .addresses
            .of_offset(section, definition.value)
            .map(|address| format!(", at {address:#x}"))
            .unwrap_or_default();
        error = error.note(format!("defined in {}{at}", inputs.describe(section, definition.value)));
        let rule = image.layout.state.positions[section]
            .rule
            .and_then(|rule| image.layout.program.rules[rule].syntax.as_ref());
        if let (Problem::Dropped, Some(rule)) = (fault.problem, rule) {
            error = error.at(rule.place.clone(), "this rule discards it");
        }
    }
    error
}

/// `NOCROSSREFS`: references between output sections that are never in memory together.
pub fn check_cross_references(image: &Image<'_>, diagnostics: &Diagnostics) {
    let (inputs, layout) = (image.inputs, image.layout);
    for ban in &layout.program.bans {
        let outputs: Vec<_> = ban.sections.iter().map(|name| layout.present_output_named(&name.text)).collect();
        let targets = &outputs[..if ban.only_to_first { outputs.len().min(1) } else { outputs.len() }];
        for (from, name) in outputs.iter().zip(&ban.sections).filter_map(|(from, name)| Some(((*from)?, name))) {
            for (section, relocation) in layout
                .parts_of(from)
                .flat_map(|part| layout.inputs_of(part))
                .flat_map(|id| inputs.relocations(id).iter().map(move |relocation| (id, relocation)))
            {
                let file = inputs.sections[section].file;
                let scripted =
                    inputs.files[file].global(relocation.symbol).and_then(|id| image.addresses.script_symbol(id));
                let home = match (scripted, inputs.definition(file, relocation.symbol).place) {
                    (Some(symbol), _) => symbol.output(),
                    (None, Place::Section(target)) => layout.state.positions[target].output,
                    (None, _) => None,
                };
                if let Some(to) =
                    home.map(|to| layout.whole_of(to)).filter(|&to| to != from && targets.contains(&Some(to)))
                {
                    let (symbol, to) = (
                        demangle(inputs.name_of(inputs.key(file, relocation.symbol))),
                        &layout.program.outputs[to].name,
                    );
                    let error = Diagnostic::error(format!(
                        "prohibited cross reference from `{}` to `{symbol}` in `{to}`",
                        name.text
                    ));
                    diagnostics.report(
                        error
                            .at(name.place.clone(), "")
                            .note(format!("referenced in {}", inputs.describe(section, relocation.offset))),
                    );
                }
            }
        }
    }
}
