//! What each relocation asks of the dynamic loader, or of the linker on the loader's behalf.

use object::elf;
use tsugi_layout::SectionId;

use super::fixup::{Action, Fixup, may_move};
use super::gathering::Destinations;
use super::indirect::IndirectUse;
use crate::format::{Problem, Relocation, SymbolPlace};
use crate::image::{Fault, is_left_to_loader};
use crate::inputs::{Entry, Inputs, Place, Reach, Role, Status, SymbolId, SymbolKey};
use crate::options::Options;
use crate::target::{Slot, Use};

const NOT_FOR_LIBRARY: &str = "a shared library cannot have it; compile with -fPIC";
const NOT_FOR_PIE: &str = "a position-independent executable cannot have it; compile with -fPIE, or link with -no-pie";
const CONSTANT: &str =
    "code that moves cannot reach a fixed address by its distance; load it from the GOT or from a word of data";
const IN_TEXT: &str = "the loader would have to change a read-only section; compile with -fPIC, or link with -z notext";
const NO_COPY: &str = "the symbol cannot be copied from its library; compile with -fPIC";
const NO_SIZE: &str = "the symbol cannot be copied from its library, which gives it no size; compile with -fPIC, or give it `.type` and `.size`";
const PROTECTED_FUNCTION: &str =
    "the function is protected, so its library would use another address for it; compile with -fPIC";
const NOT_PLAIN: &str = "the symbol is thread-local; declare it so here too";
const FOREIGN_VARIABLE: &str = "the thread-local variable is in a library; compile with -ftls-model=initial-exec";

/// The lists may repeat a symbol.
#[derive(Default)]
pub struct Demands {
    pub calls: Vec<SymbolId>,
    /// Functions that a resolver chooses at start-up.
    pub indirect: Vec<SymbolKey>,
    /// The same in a static link, with each use.
    pub indirect_uses: Vec<IndirectUse>,
    /// Libraries' symbols that need an address in the executable.
    pub pinned: Vec<SymbolId>,
    pub fixups: Vec<Fixup>,
    /// Where the script puts them.
    pub destinations: Destinations,
    /// The GOT's entries. Only for firmware.
    pub slots_by_first_use: Vec<Entry>,
    /// The first read-only section that the loader has to change.
    pub changed_text: Option<SectionId>,
    pub faults: Vec<Fault>,
    /// Faults that lapse if a script's symbol turns out to be a constant.
    pub doubts: Vec<Fault>,
    /// Distances to what is, or may turn out to be, a constant.
    pub distances: Vec<Fault>,
}

/// Why a library's symbol cannot get an address in the executable, as a copy or a stub.
fn why_not_pinned(inputs: &Inputs, id: SymbolId, options: &Options) -> Option<&'static str> {
    let symbol = inputs.symbols.shared.symbol(inputs.symbols.shared.imports[&id]);
    let is_protected = symbol.visibility() != 0;
    if inputs.definitions[id].kind == elf::STT_FUNC {
        (is_protected && !options.lld.lets_function_addresses_differ).then_some(PROTECTED_FUNCTION)
    } else if (is_protected && !options.lld.lets_data_addresses_differ)
        || options.dynamic.refuses_copies
        || symbol.place == SymbolPlace::Absolute
    {
        Some(NO_COPY)
    } else {
        (symbol.size == 0).then_some(NO_SIZE)
    }
}

/// Whether the loader could both find the symbol and change the instruction.
fn is_branch_to_export(inputs: &Inputs, section: SectionId, relocation: &Relocation) -> bool {
    let symbol = inputs.files[inputs.sections[section].file].global(relocation.symbol);
    symbol.is_some_and(|id| inputs.symbols.resolutions[id].reach.contains(Reach::EXPORTED))
        && matches!(inputs.target.use_in_code(relocation, inputs.bodies[section].data), Use::Call | Use::Jump)
}

impl Demands {
    pub fn note(&mut self, inputs: &Inputs, options: &Options, section: SectionId, relocation: &Relocation, used: Use) {
        let (key, linkage) = (inputs.key(inputs.sections[section].file, relocation.symbol), inputs.linkage);
        let value = inputs.prospect(key);
        let dynamic = if let (SymbolKey::Global(id), true) = (key, value.is_dynamic) { Some(id) } else { None };
        let is_own_ifunc = value.kind == elf::STT_GNU_IFUNC && dynamic.is_none();
        let is_loaders_branch =
            is_own_ifunc && options.lld.relocates_calls_of_ifuncs && is_branch_to_export(inputs, section, relocation);
        if is_own_ifunc && !is_loaders_branch {
            if !linkage.is_dynamic {
                return self.indirect_uses.push(IndirectUse { key, section, relocation: *relocation, used });
            }
            self.indirect.push(key);
        }
        let moves = linkage.is_position_independent && value.status == Status::Placed;
        let not_movable = if linkage.is_shared_library { NOT_FOR_LIBRARY } else { NOT_FOR_PIE };
        let fault = |reason| Fault { section, relocation: *relocation, problem: Problem::Other(reason) };
        // To the loader, a branch that no stub can serve is one more distance.
        let used = if used == Use::ShortJump { Use::Relative } else { used };
        let loaded_distance = inputs.target.cpu.dynamic.extras.distance.filter(|_| linkage.is_position_independent);
        let is_for_loader = match used {
            _ if is_loaders_branch => true,
            Use::Pointer => moves || value.is_dynamic || may_move(&value, inputs),
            Use::SignedPointer => !value.is_missing(),
            Use::Relative => dynamic.is_some() && Some(relocation.kind) == loaded_distance,
            _ => false,
        };
        let refusal = match (used, dynamic) {
            (Use::Pointer | Use::Absolute | Use::Relative | Use::Slot(Slot::Address), Some(_))
                if value.kind == elf::STT_TLS =>
            {
                NOT_PLAIN
            }
            (_, Some(id)) if used.accepts_stub() => return self.calls.push(id),
            _ if is_for_loader
                && (used == Use::SignedPointer || is_loaders_branch || is_left_to_loader(inputs, section)) =>
            {
                let is_uncertain = !moves || value.is_scripted || inputs.bodies[section].role == Role::EhFrame;
                let action = match dynamic {
                    _ if is_loaders_branch => Action::Branch(relocation.kind.0 as u16),
                    _ if used == Use::SignedPointer => Action::SignedPointer,
                    Some(_) if used == Use::Relative => Action::Distance,
                    Some(_) => Action::Pointer,
                    None if inputs.definition_of(key).place == Place::Dropped && !value.is_scripted => return,
                    None if is_uncertain => Action::RelativeIfPlaced,
                    None => Action::Relative,
                };
                let Relocation { offset, mut addend, .. } = *relocation;
                if inputs.target.for_loader(options).addends != inputs.target.addends {
                    // A field outside its section is reported when the relocation is applied.
                    addend = inputs.addend(section, relocation).unwrap_or(0);
                }
                self.fixups.push(Fixup { section, offset, action, symbol: Some(key), addend });
                if inputs.sections[section].has(elf::SHF_WRITE) {
                    return;
                }
                self.changed_text.get_or_insert(section);
                if options.dynamic.allows_text_relocations != Some(false) {
                    return;
                }
                IN_TEXT
            }
            (Use::ThreadOffset, _) if linkage.is_shared_library => NOT_FOR_LIBRARY,
            (Use::ThreadOffset, Some(id))
                if !inputs.symbols.resolutions[id].reach.contains(Reach::PROVIDED)
                    && value.status == Status::WeakUndefined =>
            {
                return;
            }
            (Use::ThreadOffset, Some(_)) => FOREIGN_VARIABLE,
            (Use::Absolute, None) if moves && value.is_scripted => return self.doubts.push(fault(not_movable)),
            (Use::Absolute, _) if moves || (linkage.is_position_independent && value.is_dynamic) => not_movable,
            // The GOT's own address may be asked for without a symbol.
            (Use::GotBase, None) if relocation.symbol == 0 => return,
            (_, None)
                if linkage.is_position_independent
                    && (used.accepts_stub() || matches!(used, Use::Relative | Use::GotBase)) =>
            {
                // A partial link leaves no symbol in the unwind record of a function that it has dropped.
                let is_constant = value.status == Status::Absolute && inputs.bodies[section].role != Role::EhFrame;
                if is_constant && used == Use::Relative && relocation.symbol != 0 {
                    CONSTANT
                } else {
                    return self.distances.extend((is_constant || value.is_scripted).then(|| fault(CONSTANT)));
                }
            }
            (Use::Pointer | Use::Absolute | Use::Relative | Use::GotBase, Some(id)) => {
                if linkage.is_shared_library {
                    NOT_FOR_LIBRARY
                } else if !inputs.symbols.resolutions[id].reach.contains(Reach::PROVIDED) {
                    // Code that moves cannot reach zero by its distance.
                    if used != Use::Relative
                        || !linkage.is_position_independent
                        || inputs.target.cpu.quirks.allows_distance_to_missing
                    {
                        return;
                    }
                    NOT_FOR_PIE
                } else if loaded_distance.is_some() && value.kind == elf::STT_FUNC {
                    // Code that cannot name data by its distance needs a register for a stub, so that is no address.
                    NOT_FOR_PIE
                } else if let Some(reason) = why_not_pinned(inputs, id, options) {
                    reason
                } else {
                    return self.pinned.push(id);
                }
            }
            _ => return,
        };
        // One message for each file is enough, since the remedy is to compile it again.
        if self.faults.is_empty() {
            self.faults.push(fault(refusal));
        }
    }

    /// Takes all but the fixups, which are too many to copy on one thread.
    pub fn append(&mut self, other: Self) {
        self.calls.extend(other.calls);
        self.indirect.extend(other.indirect);
        self.indirect_uses.extend(other.indirect_uses);
        self.pinned.extend(other.pinned);
        self.changed_text = self.changed_text.or(other.changed_text);
        self.faults.extend(other.faults);
        self.doubts.extend(other.doubts);
        self.distances.extend(other.distances);
    }
}
