//! `-fsplit-stack`: a function starts by checking that its frame fits in the present piece of the stack, and calls
//! `__morestack` if not. Code without that check, such as the C library's, would run off the end of the piece.
//!
//! So a function that refers to such code is made to ask for more, and from `__morestack_non_split`, which provides a
//! large piece. That changes what the function needs, so it comes before garbage is collected.

use std::ops::Range;

use hashbrown::HashMap;
use object::elf;
use tsugi_base::demangle::demangle;
use tsugi_base::{Diagnostic, IdVec, Result, bail};
use tsugi_layout::{Dialect, FileId, SectionId};

use crate::cpu::Cpu;
use crate::format::{Relocation, Symbol, encode_relocations};
use crate::inputs::{File, Inputs, Place, SymbolId, SymbolKey};
use crate::options::Options;

const ASK: &str = "__morestack";
/// Under `-mcmodel=large`. It has no counterpart for other code.
const ASK_FROM_AFAR: &str = "__morestack_large_model";
const ASK_FOR_MUCH: &str = "__morestack_non_split";
const USUAL_EXTRA: u32 = 16 << 10;

struct Function {
    symbol: u32,
    bytes: Range<u64>,
}

pub fn widen(inputs: &mut Inputs, cpu: &dyn Cpu, options: &Options) -> Result<()> {
    let is_wanted = options.lld.split_stack_extra.is_some() || options.dialect != Dialect::GNU;
    if !is_wanted || [ASK, ASK_FROM_AFAR].iter().all(|name| inputs.symbols.find(name).is_none()) {
        return Ok(());
    }
    let is_marked = |File { object, .. }: &File| {
        object.sections().any(|header| object.section_name(&header) == b".note.GNU-split-stack")
    };
    let splits: IdVec<FileId, bool> = inputs.files.iter().map(is_marked).collect();
    if options.sections.is_relocatable {
        return check_alike(inputs, &splits);
    }
    let extra = options.lld.split_stack_extra.unwrap_or(USUAL_EXTRA);
    for file in splits.ids().filter(|&file| splits[file]) {
        let (mut functions, mut replacement) = (functions_of(inputs, file), None);
        for section in inputs.tables[file].sections() {
            let Some(functions) = functions.remove(&section) else { continue };
            let (mut code, mut relocations) =
                (inputs.bodies[section].data.to_vec(), inputs.relocations_with_addends(section));
            relocations.sort_by_key(|relocation| relocation.offset);
            for Function { symbol, bytes } in functions {
                let [first, end] = [bytes.start, bytes.end].map(|at| relocations.partition_point(|it| it.offset < at));
                let name = |relocation: &Relocation| inputs.name_of(inputs.key(file, relocation.symbol));
                let (requests, others): (Vec<_>, Vec<_>) = relocations[first..end]
                    .iter_mut()
                    .partition(|it| [ASK, ASK_FROM_AFAR].iter().any(|ask| name(it) == ask.as_bytes()));
                let unchecked = others.iter().find(|it| leads_to_unchecked_code(inputs, section, it, &splits));
                let Some(unchecked) = unchecked.filter(|_| !requests.is_empty()) else { continue };
                let prologue = code.get_mut(bytes.start as usize..).unwrap_or_default();
                let has_replacement =
                    inputs.symbols.find(ASK_FOR_MUCH).filter(|&id| inputs.symbols.resolutions[id].is_defined_here());
                let problem = match has_replacement {
                    None => format!("`{ASK_FOR_MUCH}` is not defined"),
                    _ if requests.iter().any(|it| name(it) != ASK.as_bytes())
                        || !cpu.widen_stack_check(prologue, extra) =>
                    {
                        "its check of the stack has no form that can be widened".into()
                    }
                    Some(id) => {
                        let index = *replacement.get_or_insert_with(|| add_reference(&mut inputs.files[file], id));
                        requests.into_iter().for_each(|request| request.symbol = index);
                        continue;
                    }
                };
                let [own, callee] = [inputs.name_of(inputs.key(file, symbol)), name(unchecked)].map(demangle);
                let place = inputs.describe(section, bytes.start);
                let error = format!("{place}: `{own}` has a split stack and uses `{callee}`, which has not");
                return Err(Diagnostic::error(error).note(problem).into());
            }
            if replacement.is_some() {
                inputs.bodies[section].data = code.leak();
                inputs.bodies[section].set_relocations(encode_relocations(&relocations, inputs.target.variant));
            }
        }
    }
    Ok(())
}

/// A joined object has one mark for all its code.
fn check_alike(inputs: &Inputs, splits: &IdVec<FileId, bool>) -> Result<()> {
    let code = || inputs.sections.iter().filter(|section| section.has(elf::SHF_EXECINSTR) && section.size != 0);
    if let [Some(with), Some(without)] = [true, false].map(|is_split| code().find(|it| splits[it.file] == is_split)) {
        let [with, without] = [with, without].map(|section| inputs.origins[section.file]);
        bail!("-r cannot join {with}, which has a split stack, with {without}, which has not");
    }
    Ok(())
}

/// Each section's functions in order, without aliases.
fn functions_of(inputs: &Inputs, file: FileId) -> HashMap<SectionId, Vec<Function>> {
    let (object, mut all) = (&inputs.files[file].object, HashMap::<_, Vec<_>>::new());
    for index in 1..object.symbol_count() {
        let symbol = object.symbol(index);
        let definition = inputs.definition_in(file, &symbol);
        if let (Place::Section(section), elf::STT_FUNC, 1..) = (definition.place, symbol.kind, symbol.size)
            && !object.symbol_name(&symbol).starts_with(ASK.as_bytes())
        {
            let bytes = definition.value..definition.value.saturating_add(symbol.size);
            all.entry(section).or_default().push(Function { symbol: index, bytes });
        }
    }
    for functions in all.values_mut() {
        functions.sort_by_key(|function| function.bytes.start);
        functions.dedup_by(|later, earlier| later.bytes.start < earlier.bytes.end);
    }
    all
}

/// Taking a function's address counts, since the call may follow.
fn leads_to_unchecked_code(
    inputs: &Inputs,
    section: SectionId,
    relocation: &Relocation,
    splits: &IdVec<FileId, bool>,
) -> bool {
    let SymbolKey::Global(id) = inputs.key(inputs.sections[section].file, relocation.symbol) else { return false };
    // The run-time support takes care of its own stack.
    if inputs.symbols.names.text(id).starts_with(ASK.as_bytes()) {
        return false;
    }
    let is_code = matches!(inputs.definitions[id].kind, elf::STT_FUNC | elf::STT_GNU_IFUNC)
        || inputs.target.use_in_code(relocation, inputs.bodies[section].data).is_branch();
    is_code && inputs.section_of(id).is_none_or(|home| !splits[inputs.sections[home].file])
}

/// Gives a file one more undefined symbol, and returns its index.
fn add_reference(file: &mut File, id: SymbolId) -> u32 {
    let index = file.object.symbol_count();
    let added = Symbol { binding: elf::STB_GLOBAL, ..Default::default() };
    file.object.replace_symbols((0..index).map(|own| file.object.symbol(own)).chain([added]).collect());
    file.globals.push(id);
    index
}
