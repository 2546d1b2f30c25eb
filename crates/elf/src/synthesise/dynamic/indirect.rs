//! IFUNC symbols in a static link, laid out as GNU ld lays them out.
//!
//! Such a symbol names a resolver, which start-up code runs for each relocation in `.rela.iplt`. Calls go through a stub
//! that jumps to the result. A function must have one address however it is taken, so either every pointer to it holds
//! the stub's, or none does and each gets a relocation of its own.

use hashbrown::{HashMap, HashSet};
use object::elf;
use tsugi_base::bail;
use tsugi_layout::SectionId;

use super::Maker;
use super::fixup::{Action, Fixup};
use crate::format::{Encoder, Relocation};
use crate::image::{Got, Image};
use crate::inputs::{Body, Entry, Inputs, Made, SymbolKey, Table};
use crate::options::Options;
use crate::quirks::gnu_order;
use crate::target::{Abi, FirstValue, IndirectOrder, Slot, Stub, StubShape, Use};

/// A relocation against an IFUNC symbol.
pub struct IndirectUse {
    pub key: SymbolKey,
    pub section: SectionId,
    pub relocation: Relocation,
    pub used: Use,
}

#[derive(Default)]
struct Function {
    has_stub: bool,
    /// Its address is taken, and so is the stub's if it has one.
    is_named: bool,
    is_in_got: bool,
    has_prefix: bool,
    /// The words of data that hold its address.
    pointers: Vec<Fixup>,
    first_use: usize,
}

impl Function {
    /// The stub's slot serves as its GOT slot too.
    fn lends_slot(&self) -> bool {
        self.has_stub && self.is_in_got && !self.is_named
    }
}

struct Sections {
    stubs: SectionId,
    slots: SectionId,
    shape: StubShape,
}

#[derive(Default)]
pub struct Indirect {
    /// In the order of their stubs.
    functions: Vec<(SymbolKey, Function)>,
    sections: Option<Sections>,
}

impl Indirect {
    pub fn new(uses: Vec<IndirectUse>, inputs: &Inputs, abi: &Abi) -> Self {
        let (habits, mut functions) = (&abi.static_indirect, HashMap::<SymbolKey, Function>::new());
        for (first_use, IndirectUse { key, section, relocation, used }) in uses.into_iter().enumerate() {
            let function = functions.entry(key).or_insert(Function {
                has_stub: habits.always_has_stub,
                first_use,
                ..Function::default()
            });
            let home = &inputs.sections[section];
            let is_call = || {
                used.accepts_stub() || inputs.target.use_in_code(&relocation, inputs.bodies[section].data).is_branch()
            };
            let can_be_resolved = || {
                home.has(elf::SHF_WRITE)
                    && !home.has(elf::SHF_TLS)
                    && inputs.addend(section, &relocation).is_ok_and(|addend| addend == 0)
            };
            match used {
                Use::Slot(Slot::Address) => function.is_in_got = true,
                Use::Pointer if habits.resolves_pointers && can_be_resolved() => {
                    function.is_named = true;
                    function.pointers.push(Fixup::at(section, relocation.offset, Action::Resolve, key));
                }
                _ => (function.has_stub, function.is_named) = (true, function.is_named || !is_call()),
            }
            function.has_prefix |= habits.prefix.is_some_and(|prefix| (prefix.is_needed_by)(relocation.kind));
        }
        let (mut globals, mut locals): (Vec<_>, Vec<_>) =
            functions.into_iter().partition(|(key, _)| global(*key).is_some());
        locals.sort_by_key(|&(key, _)| key);
        gnu_order::sort(&mut globals, &inputs.files, &inputs.symbols, |(key, _)| {
            global(*key).expect("they are globals")
        });
        let [mut functions, later] =
            if habits.order == IndirectOrder::ByUse { [locals, globals] } else { [globals, locals] };
        functions.extend(later);
        Self { functions, sections: None }
    }

    pub(super) fn spare_slots(&self, slots: &mut Vec<Entry>, abi: &Abi) -> bool {
        let spared: HashSet<Entry> = self
            .functions
            .iter()
            .filter(|(_, function)| function.lends_slot())
            .map(|&(key, _)| Slot::Address.of(key))
            .collect();
        if !spared.is_empty() {
            slots.retain(|entry| !spared.contains(entry));
        }
        !spared.is_empty() || (abi.static_indirect.stubs_need_got && self.with_stubs().next().is_some())
    }

    fn with_stubs(&self) -> impl Iterator<Item = &(SymbolKey, Function)> {
        self.functions.iter().filter(|(_, function)| function.has_stub)
    }

    /// Adds the stubs and their slots, and returns the relocations in the order of their table.
    pub(super) fn add_sections(
        &mut self,
        maker: &mut Maker<'_>,
        abi: &Abi,
        got: &mut Got,
        options: &Options,
    ) -> Vec<Fixup> {
        let mut for_stubs = self.add_stubs(maker, abi, got, options);
        let (mut for_pointers, mut for_slots) = (Vec::new(), Vec::new());
        for (key, function) in self.functions.iter().filter(|(_, function)| !function.has_stub) {
            for_pointers.extend(&function.pointers);
            for_slots.extend(
                got.place_of(Slot::Address.of(*key))
                    .map(|(table, offset)| Fixup::at(table, offset, Action::Resolve, *key)),
            );
        }
        for_pointers.sort_by_key(|fixup: &Fixup| (fixup.section, fixup.offset));
        let is_global = |fixup: &Fixup| fixup.symbol.and_then(global).is_some();
        match abi.static_indirect.order {
            IndirectOrder::ByStub => [for_stubs, for_pointers, for_slots].concat(),
            IndirectOrder::Backwards => {
                for_stubs.sort_by_key(is_global);
                for_stubs.reverse();
                for_slots.sort_by_key(is_global);
                [for_pointers, for_slots, for_stubs].concat()
            }
            IndirectOrder::ByUse => {
                let ranks: HashMap<_, _> =
                    self.functions.iter().map(|(key, function)| (Some(*key), function.first_use)).collect();
                let mut all = [for_stubs, for_pointers, for_slots].concat();
                all.sort_by_key(|fixup| ranks[&fixup.symbol]);
                all
            }
        }
    }

    /// A C library finds the table by weak symbols that name its form. Under another name it runs no resolver.
    pub(super) fn check_form(&self, maker: &Maker<'_>) -> tsugi_base::Result<()> {
        let inputs = &*maker.inputs;
        let [usual, chosen] = [inputs.target.variant, maker.form].map(|form| &form.relocation_section().1[1..]);
        let reader_of = |form: &str| {
            let start = inputs.symbols.find(&format!("__{form}_iplt_start"))?;
            inputs.files.ids().find(|&file| inputs.files[file].globals.contains(&start))
        };
        if usual != chosen
            && !self.functions.is_empty()
            && let (Some(file), None) = (reader_of(usual), reader_of(chosen))
        {
            let file = inputs.origins[file];
            bail!("under `-z {chosen}` no IFUNC resolver would run: {file} looks for them at `__{usual}_iplt_start`");
        }
        Ok(())
    }

    fn add_stubs(&mut self, maker: &mut Maker<'_>, abi: &Abi, got: &mut Got, options: &Options) -> Vec<Fixup> {
        let (habits, word, count) =
            (&abi.static_indirect, maker.inputs.target.word_size(), self.with_stubs().count() as u64);
        if count == 0 {
            return Vec::new();
        }
        let shape = habits
            .short_stubs
            .filter(|_| !options.arm.has_long_plt)
            .unwrap_or(StubShape { size: abi.stub_size, stub: abi.stub });
        let body = Body::made(Made::Dynamic(Table::IndirectCalls));
        let stubs = maker.add(".iplt", elf::SHT_PROGBITS, elf::SHF_EXECINSTR.0, habits.alignment, 0, body);
        let slots = maker.add(
            ".igot.plt",
            elf::SHT_PROGBITS,
            elf::SHF_WRITE.0,
            word,
            count * word,
            Body::made(Made::IndirectSlots),
        );
        let mut fixups = Vec::new();
        for (index, (key, function)) in (0..).zip(self.with_stubs()) {
            let start = maker.inputs.sections[stubs].size + prefix_of(function, abi).len() as u64;
            maker.inputs.sections[stubs].size = start + shape.size;
            maker.inputs.stubs.insert(*key, (stubs, start | u64::from(abi.is_thumb), true));
            fixups.push(Fixup::at(slots, index * word, Action::Resolve, *key));
            if function.lends_slot() {
                got.borrow_slot(Slot::Address.of(*key), slots, index * word);
            }
        }
        self.sections = Some(Sections { stubs, slots, shape });
        fixups
    }

    pub(super) fn write_stubs(&self, image: &Image<'_>, abi: &Abi, out: &mut [u8]) -> Result<(), String> {
        let Some(sections) = &self.sections else { return Ok(()) };
        let state = &image.layout.state;
        let (Some(header), Some(slots)) = (state.address_of(sections.stubs), state.address_of(sections.slots)) else {
            return Err("the PLT needs its slots, but the script discards them".into());
        };
        let remedy = if image.inputs.target.cpu.has_thumb_bit { "; link with --long-plt" } else { "" };
        let relocation_size = image.inputs.target.for_loader(image.options).relocation_size() as u32;
        let mut code = Vec::with_capacity(out.len());
        for (index, (_, function)) in (0..).zip(self.with_stubs()) {
            code.extend(prefix_of(function, abi));
            let address = header.wrapping_add(code.len() as u64);
            let slot = slots.wrapping_add(u64::from(index) * image.inputs.target.word_size());
            let stub = (sections.shape.stub)(Stub { address, slot, index, relocation_size, header, slots });
            code.extend(stub.map_err(|_| format!("the PLT is too far from its slots{remedy}"))?);
        }
        out.copy_from_slice(&code);
        Ok(())
    }

    pub(super) fn write_slots(&self, image: &Image<'_>, abi: &Abi, section: SectionId, out: &mut [u8]) {
        let Some(sections) = self.sections.as_ref().filter(|sections| sections.slots == section) else { return };
        let mut encoder = Encoder::new(out, image.inputs.target.variant);
        for &(key, _) in self.with_stubs() {
            encoder.word(match abi.static_indirect.first_value {
                FirstValue::Resolver => image.addresses.of_definition(image.inputs.definition_of(key)).pointer(),
                FirstValue::FirstStub => image.layout.state.address_of(sections.stubs).unwrap_or(0),
                FirstValue::InOwnStub(offset) => image.addresses.of_key(key, 0).address.wrapping_add(offset),
            });
        }
    }
}

fn prefix_of(function: &Function, abi: &Abi) -> &'static [u8] {
    abi.static_indirect.prefix.filter(|_| function.has_prefix).map_or(&[], |prefix| prefix.code)
}

fn global(key: SymbolKey) -> Option<crate::inputs::SymbolId> {
    if let SymbolKey::Global(id) = key { Some(id) } else { None }
}
