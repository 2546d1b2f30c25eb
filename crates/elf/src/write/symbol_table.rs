//! `.symtab` and `.strtab`. The symbols are split into runs, which are chosen and then written in parallel.

use hashbrown::HashMap;
use object::elf;
use rayon::prelude::*;
use tsugi_base::Id;
use tsugi_layout::{FileId, OutputId};
use tsugi_sys::prefetch;

use super::Writer;
use crate::format::{Encoder, Symbol, SymbolEntry};
use crate::image::number_locals;
use crate::image::{SectionIndexes, entry_of, global_entry, is_listed};
use crate::inputs::{Definition, OwnSymbol, Place, Reach, Resolution, SymbolId, SymbolKey};
use crate::options::{Discard, Strip};

const GLOBALS_IN_RUN: usize = 4096;

const FETCHED_AHEAD: usize = 8;

enum Run {
    /// The null symbol, and a symbol for each section where relocations need them.
    Start,
    /// With each symbol's index and name.
    Locals(FileId, Vec<(u32, &'static [u8])>),
    Own(Vec<OwnSymbol>),
    Globals {
        ids: Vec<SymbolId>,
        as_locals: bool,
    },
}

pub struct SymbolTable<'t> {
    writer: &'t Writer<'t>,
    indexes: &'t SectionIndexes,
    /// Each run, with how many symbols and how many bytes of names it has.
    runs: Vec<(Run, usize, usize)>,
}

impl<'t> SymbolTable<'t> {
    pub fn plan(writer: &'t Writer<'t>, indexes: &'t SectionIndexes) -> Self {
        let (inputs, keeps_locals) = (writer.inputs, writer.options.discard != Some(Discard::Locals));
        let files: Vec<FileId> =
            inputs.files.ids().filter(|&id| keeps_locals && !inputs.files[id].is_just_symbols).collect();
        let count = inputs.symbols.resolutions.len();
        let globals = |start: usize| {
            let listed = (start..count.min(start + GLOBALS_IN_RUN)).map(SymbolId::new).filter(|&id| {
                is_listed(writer, id)
                    && (is_retained(writer, inputs.symbols.names.text(id)) || is_undefined(writer, id))
            });
            let (local, global) = listed.partition(|&id| is_made_local(writer, id));
            (Run::Globals { ids: local, as_locals: true }, Run::Globals { ids: global, as_locals: false })
        };
        let mut runs = vec![Run::Start];
        runs.par_extend(files.into_par_iter().map(|file| Run::Locals(file, choose_locals(writer, file))));
        if writer.options.sections.numbers_locals {
            let of_files = runs.iter_mut().filter_map(|run| {
                if let Run::Locals(file, chosen) = run { Some((&inputs.files[*file].object, chosen)) } else { None }
            });
            let named = of_files.flat_map(|(object, chosen)| {
                chosen.iter_mut().filter(|(index, _)| object.symbol(*index).kind != elf::STT_FILE)
            });
            number_locals(named.map(|(_, name)| name));
        }
        if keeps_locals {
            let is_placed = |own: &OwnSymbol| writer.layout.state.positions[own.section].output.is_some();
            let own = writer.cpu.own_symbols(writer).into_iter().chain(inputs.own_symbols.iter().cloned());
            runs.push(Run::Own(own.filter(|own| is_placed(own) && is_retained(writer, &own.name)).collect()));
        }
        let (local, global): (Vec<Run>, Vec<Run>) =
            (0..count).into_par_iter().step_by(GLOBALS_IN_RUN).map(globals).unzip();
        runs.extend(local.into_iter().chain(global));
        let measure = |run: Run| {
            let size = |name: &[u8]| name.len() + usize::from(!name.is_empty());
            let (count, bytes) = match &run {
                Run::Start => (1 + sections_with_symbols(writer).count(), 1),
                Run::Locals(_, chosen) => (chosen.len(), chosen.iter().map(|&(_, name)| size(name)).sum()),
                Run::Own(symbols) => (symbols.len(), symbols.iter().map(|own| size(&own.name)).sum()),
                Run::Globals { ids, .. } => {
                    (ids.len(), ids.iter().map(|&id| size(inputs.symbols.names.text(id))).sum())
                }
            };
            (run, count, bytes)
        };
        Self { writer, indexes, runs: runs.into_par_iter().map(measure).collect() }
    }

    pub fn count(&self) -> usize {
        self.runs.iter().map(|run| run.1).sum()
    }

    pub fn local_count(&self) -> u32 {
        self.runs
            .iter()
            .filter(|run| !matches!(run.0, Run::Globals { as_locals: false, .. }))
            .map(|run| run.1 as u32)
            .sum()
    }

    pub fn names_size(&self) -> u64 {
        self.runs.iter().map(|run| run.2 as u64).sum()
    }

    /// The index of each symbol that comes from the inputs.
    pub fn indexes(&self) -> HashMap<SymbolKey, u32> {
        let (mut indexes, mut next) = (HashMap::new(), 0);
        for (run, ..) in &self.runs {
            self.for_each(run, &mut |key, _, _| {
                indexes.extend(key.map(|key| (key, next)));
                next += 1;
            });
        }
        indexes
    }

    /// `extended` takes the section indexes that do not fit in a symbol, and is empty if all do.
    pub fn write(&self, mut symbols: &mut [u8], mut names: &mut [u8], mut extended: &mut [u8]) {
        let target = self.writer.inputs.target;
        let mut first_name = 0;
        let share = |&(_, count, bytes): &(Run, usize, usize)| {
            first_name += bytes;
            (
                symbols.split_off_mut(..count * target.symbol_size() as usize).unwrap_or_default(),
                names.split_off_mut(..bytes).unwrap_or_default(),
                extended.split_off_mut(..count * 4).unwrap_or_default(),
                first_name - bytes,
            )
        };
        let shares: Vec<_> = self.runs.iter().map(share).collect();
        self.runs.par_iter().zip(shares).for_each(|((run, ..), (symbols, names, extended, first_name))| {
            names.fill(0);
            let (mut encoder, mut extended, mut used) =
                (Encoder::new(symbols, target.variant), extended.chunks_exact_mut(4), 0);
            self.for_each(run, &mut |_, name, symbol| {
                encoder.symbol(if name.is_empty() { 0 } else { (first_name + used) as u32 }, &symbol);
                names[used..][..name.len()].copy_from_slice(name);
                used += name.len() + usize::from(!name.is_empty());
                extended
                    .next()
                    .into_iter()
                    .for_each(|field| field.copy_from_slice(&target.order.u32(symbol.extended_index())));
            });
        });
    }

    #[inline]
    fn for_each(&self, run: &Run, visit: &mut impl FnMut(Option<SymbolKey>, &[u8], SymbolEntry)) {
        let (writer, inputs) = (self.writer, self.writer.inputs);
        match run {
            Run::Start => {
                visit(None, b"", SymbolEntry::default());
                for id in sections_with_symbols(writer) {
                    let (section, value) = (self.indexes[id], writer.layout.state.outputs[id].address);
                    visit(None, b"", SymbolEntry { kind: elf::STT_SECTION, section, value, ..SymbolEntry::default() });
                }
            }
            &Run::Locals(file, ref chosen) => {
                let (object, mut ahead) = (&inputs.files[file].object, chosen.iter().skip(FETCHED_AHEAD));
                for &(index, name) in chosen {
                    if let Some(&(later, name)) = ahead.next() {
                        object.prefetch_symbol(later);
                        prefetch(name);
                    }
                    let symbol = object.symbol(index);
                    let entry = entry_of(writer, self.indexes, &symbol, inputs.definition_in(file, &symbol));
                    visit(Some(SymbolKey::Local(file, index)), name, entry.unwrap_or_default());
                }
            }
            Run::Own(symbols) => {
                for &OwnSymbol { ref name, section, offset, size, kind } in symbols {
                    let definition =
                        Definition { place: Place::Section(section), value: offset, kind, is_thumb: false };
                    let entry = entry_of(writer, self.indexes, &Symbol::default(), definition).unwrap_or_default();
                    visit(None, name, SymbolEntry { size: writer.addresses.edited_size(definition, size), ..entry });
                }
            }
            Run::Globals { ids, as_locals } => {
                let mut ahead = ids.iter().skip(FETCHED_AHEAD);
                for &id in ids {
                    if let Some(&later) = ahead.next() {
                        let Resolution { file, index, .. } = inputs.symbols.resolutions[later];
                        file.into_iter().for_each(|file| inputs.files[file].object.prefetch_symbol(index));
                        prefetch(inputs.symbols.names.text(later));
                    }
                    let mut entry = global_entry(writer, self.indexes, id).unwrap_or_default();
                    entry.binding = if *as_locals { elf::STB_LOCAL } else { entry.binding };
                    visit(Some(SymbolKey::Global(id)), inputs.symbols.names.text(id), entry);
                }
            }
        }
    }
}

fn sections_with_symbols(writer: &Writer<'_>) -> impl Iterator<Item = OutputId> {
    writer.layout.present_outputs().filter(|_| writer.options.emits_relocations)
}

fn is_retained(writer: &Writer<'_>, name: &[u8]) -> bool {
    writer.options.sections.retained.as_ref().is_none_or(|names| names.contains(name))
}

fn is_undefined(writer: &Writer<'_>, id: SymbolId) -> bool {
    writer.inputs.definitions[id].place == Place::Undefined && writer.addresses.script_symbol(id).is_none()
}

fn choose_locals(writer: &Writer<'_>, file: FileId) -> Vec<(u32, &'static [u8])> {
    let (object, options) = (&writer.inputs.files[file].object, writer.options);
    let default = if options.emits_relocations { Discard::Nothing } else { Discard::Temporaries };
    let keeps_temporaries = options.discard.unwrap_or(default) == Discard::Nothing;
    let is_present = |&index: &u32| {
        object.prefetch_later_symbols(index);
        let symbol = object.symbol(index);
        match symbol.kind {
            elf::STT_SECTION => false,
            elf::STT_FILE if options.strip != Strip::Nothing => false,
            _ => match writer.inputs.definition_in(file, &symbol).place {
                Place::Section(section) => writer.layout.state.positions[section].output.is_some(),
                place => place != Place::Dropped,
            },
        }
    };
    let present: Vec<u32> = (1..object.first_global).filter(is_present).collect();
    let mut ahead = present.iter().skip(FETCHED_AHEAD);
    let chosen = |&index: &u32| {
        ahead.next().into_iter().for_each(|&later| object.prefetch_symbol_name(later));
        let name = object.symbol_name(&object.symbol(index));
        let is_temporary = name.is_empty() || name.starts_with(b".L");
        ((keeps_temporaries || !is_temporary) && is_retained(writer, name)).then_some((index, name))
    };
    present.iter().filter_map(chosen).collect()
}

/// The hidden symbols of scripts and of the linker are listed as local ones, as is all that a dynamic link hides.
#[inline]
fn is_made_local(writer: &Writer<'_>, id: SymbolId) -> bool {
    match writer.addresses.script_symbol(id) {
        _ if writer.inputs.symbols.resolutions[id].reach.contains(Reach::LOCAL) => {
            writer.addresses.of_global(id).is_defined()
        }
        Some(symbol) => symbol.is_hidden,
        None => writer.inputs.symbols.resolutions[id].file == Some(FileId::new(0)),
    }
}
