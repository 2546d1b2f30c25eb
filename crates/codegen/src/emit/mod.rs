//! Stage 7, emit: gathers code and data into sections, and writes them as an ELF object or as assembly.

mod assembly;
mod data;
mod dwarf;
mod elf;
mod sections;

use bstr::BString;
use hashbrown::{HashMap, HashSet};
use object::elf::{SHF_ALLOC, SHF_GNU_RETAIN, SHF_WRITE, SHT_NOBITS};
use tsugi_base::{Diagnostic, Id, Result, bail};

pub use self::assembly::assembly;
use self::data::{Data, Sum};
pub use self::elf::object;
use self::sections::{Placement, Section, Sections};
use crate::code::{Code, Kind, Label};
use crate::debug::Description;
use crate::flow::BlockId;
use crate::ir::{GlobalId, GlobalKind, Linkage, Module, ValueId, ValueKind};
use crate::isa::Standard;
use crate::symbol::Symbol;
use crate::target::Core;
use crate::{Options, unsupported, within};

/// For `.comment`. `--shrink` takes an object that no compiler has signed for hand-written, and leaves it alone.
const SIGNATURE: &str = concat!("Tsugi back end ", env!("CARGO_PKG_VERSION"));

pub struct Compiled {
    pub id: GlobalId,
    pub code: Code,
    /// What it needs even if the source asks for less.
    pub alignment: u32,
    pub debug: Option<Description>,
}

/// Everything that the output holds, in a form that suits both ways of writing it.
pub struct Unit<'a> {
    module: &'a Module,
    /// Has every extension that some function has.
    core: Core,
    functions: HashMap<GlobalId, &'a Compiled>,
    by_name: HashMap<&'a [u8], GlobalId>,
    sections: Vec<Section<'a>>,
    /// Each with its size and alignment.
    commons: Vec<(GlobalId, u32, u32)>,
    /// Each with the definition that it lies in, and its offset there.
    aliases: Vec<(GlobalId, GlobalId, i64)>,
}

struct Piece<'a> {
    global: Option<GlobalId>,
    alignment: u32,
    content: Content<'a>,
}

enum Content<'a> {
    Code(&'a Compiled),
    /// One of a function's jump tables.
    Table(&'a Compiled, u32),
    Data(Data),
    /// All of a section that is not loaded, by its name.
    Whole(&'static str, Data),
}

/// What a [`Symbol`] means, whichever function it came from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Target<'a> {
    Global(GlobalId),
    Library(&'a str),
    Table(GlobalId, u32),
    Label(GlobalId, Label),
    Section(&'static str),
}

impl<'a> Unit<'a> {
    pub fn new(
        module: &'a Module,
        core: Core,
        functions: &'a [Compiled],
        warnings: &[Diagnostic],
        options: &Options,
    ) -> Result<Self> {
        let mut unit = Self {
            module,
            core,
            functions: functions.iter().map(|function| (function.id, function)).collect(),
            by_name: module.globals.entries().map(|(id, global)| (&global.name[..], id)).collect(),
            sections: Vec::new(),
            commons: Vec::new(),
            aliases: Vec::new(),
        };
        let retained =
            unit.list("llvm.used").iter().filter_map(|&member| Sum::evaluate(module, member).ok()?.plus).collect();
        let (mut sections, mut stored_bytes) = (Sections::default(), 0);
        for (id, global) in module.globals.entries().filter(|(_, global)| global.is_defined()) {
            let added = unit.add(id, &retained, options, &mut sections);
            stored_bytes += added.map_err(|error| within(error, format!("in `{}`", global.name)))?;
            if stored_bytes > data::MAX_INITIALISED_BYTES {
                return Err(data::too_much_data());
            }
        }
        unit.add_constructors("llvm.global_ctors", ".init_array", &mut sections)?;
        unit.add_constructors("llvm.global_dtors", ".fini_array", &mut sections)?;
        if let Some(debug) = &module.debug {
            for (name, data) in dwarf::sections(module, debug, functions)? {
                sections.add_unloaded(name, data);
            }
        }
        if options.leaves_warnings_to_linker && !warnings.is_empty() {
            let bytes = warnings.iter().map(|warning| &warning.message[..]).collect::<Vec<_>>().join("\n").into_bytes();
            sections.add_unloaded(".gnu.warning", Data { size: bytes.len() as u32, bytes, pointers: Vec::new() });
        }
        unit.sections = sections.all;
        Ok(unit)
    }

    /// Returns how many bytes of data and padding it adds to the file.
    fn add(
        &mut self,
        id: GlobalId,
        retained: &HashSet<Symbol>,
        options: &Options,
        sections: &mut Sections<'a>,
    ) -> Result<u64> {
        let (module, global) = (self.module, &self.module.globals[id]);
        let (content, alignment, is_separate) = match global.kind {
            _ if global.linkage == Linkage::Appending
                || global.section.as_ref().is_some_and(|name| name == "llvm.metadata") =>
            {
                return Ok(0);
            }
            GlobalKind::Alias(_) => return self.add_alias(id).map(|()| 0),
            GlobalKind::Function { .. } => {
                let function = self.functions[&id];
                (
                    Content::Code(function),
                    global.alignment.unwrap_or(1).max(function.alignment),
                    options.function_sections,
                )
            }
            GlobalKind::Variable { initialiser, .. } => {
                let data = Data::new(module, initialiser.expect("it is defined"), global.value_type)?;
                let alignment = global.alignment.unwrap_or(module.types.layout(global.value_type)?.alignment);
                if global.linkage == Linkage::Common {
                    self.commons.push((id, data.size.max(1), alignment));
                    return Ok(0);
                }
                (Content::Data(data), alignment, options.data_sections)
            }
        };
        let is_retained = retained.contains(&Symbol::Global(id));
        if let Content::Code(function) = content {
            for index in 0..function.code.facts.tables.len() as u32 {
                let table = Piece { global: None, alignment: 4, content: Content::Table(function, index) };
                sections.add(sections::place_tables(global, is_separate), table);
            }
        }
        let (size, is_zero) = if let Content::Data(data) = &content { (data.size, data.is_zero()) } else { (0, false) };
        let piece = Piece { global: Some(id), alignment, content };
        let mut placement = sections::place(module, global, &piece, is_separate || is_retained);
        if is_retained {
            placement.flags |= SHF_GNU_RETAIN;
        }
        match sections.add(placement, piece) {
            section if section.kind != SHT_NOBITS => Ok(u64::from(size) + u64::from(alignment)),
            _ if is_zero => Ok(0),
            section => bail!("section `{}` can hold only zeros", section.name),
        }
    }

    fn add_alias(&mut self, alias: GlobalId) -> Result<()> {
        const MAX_CHAIN: usize = 64;
        let (mut target, mut offset) = (alias, 0i64);
        for _ in 0..MAX_CHAIN {
            let global = &self.module.globals[target];
            let GlobalKind::Alias(value) = global.kind else {
                if !global.is_defined() || matches!(global.linkage, Linkage::Common | Linkage::Appending) {
                    break;
                }
                self.aliases.push((alias, target, offset));
                return Ok(());
            };
            let Sum { plus: Some(Symbol::Global(next)), minus: None, addend } = Sum::evaluate(self.module, value)?
            else {
                break;
            };
            (target, offset) = (next, offset.wrapping_add(addend));
        }
        Err(unsupported("aliases that do not lead to a definition in the same file"))
    }

    /// The members of one of LLVM's special arrays.
    fn list(&self, name: &str) -> &'a [ValueId] {
        match self.by_name.get(name.as_bytes()).map(|&id| &self.module.globals[id].kind) {
            Some(&GlobalKind::Variable { initialiser: Some(value), .. }) => self.members(value),
            _ => &[],
        }
    }

    fn members(&self, value: ValueId) -> &'a [ValueId] {
        if let ValueKind::Aggregate(members) = &self.module.values[value.index()].kind { members } else { &[] }
    }

    fn add_constructors(&self, list: &str, family: &str, sections: &mut Sections<'a>) -> Result<()> {
        const DEFAULT_PRIORITY: i64 = 65535;
        for &entry in self.list(list) {
            let fields = self
                .members(entry)
                .iter()
                .map(|&field| Sum::evaluate(self.module, field))
                .collect::<Result<Vec<_>>>()?;
            let [Sum { addend: priority, .. }, Sum { plus: Some(function), .. }, Sum { plus: owner, .. }] = fields[..]
            else {
                bail!("damaged bitcode: an entry of `{list}` is not a priority, a function and an owner");
            };
            let name =
                if priority == DEFAULT_PRIORITY { family.into() } else { format!("{family}.{priority:05}").into() };
            let comdat = if let Some(Symbol::Global(owner)) = owner { self.module.globals[owner].comdat } else { None };
            let piece =
                Piece { global: None, alignment: 4, content: Content::Data(Data::of_pointers([function].into_iter())) };
            sections.add(Placement { name, flags: SHF_ALLOC | SHF_WRITE, comdat }, piece);
        }
        Ok(())
    }

    /// `user` is the function that the symbol appears in. Data has only symbols that mean the same everywhere.
    fn resolve(&self, symbol: Symbol, user: Option<&'a Compiled>) -> Result<Target<'a>> {
        let user = || user.expect("only functions have tables and library calls");
        Ok(match symbol {
            Symbol::Global(global) => Target::Global(global),
            Symbol::Place(function, label) => Target::Label(function, label),
            Symbol::Section(name) => Target::Section(name),
            Symbol::Table(index) => Target::Table(user().id, index),
            Symbol::Library(index) => {
                let name = &user().code.facts.library[index as usize];
                self.by_name.get(name.as_bytes()).map_or(Target::Library(name), |&global| Target::Global(global))
            }
            Symbol::Label(function, block) => Target::Label(function, self.label(function, block)?),
        })
    }

    fn label(&self, function: GlobalId, block: BlockId) -> Result<Label> {
        let labels = self.functions.get(&function).map_or(&[][..], |function| &function.code.facts.labels);
        match labels.binary_search_by_key(&block, |label| label.0) {
            Ok(index) => Ok(labels[index].1),
            Err(_) => {
                bail!("the address of a label in `{}` is taken from outside it", self.module.globals[function].name)
            }
        }
    }

    fn name(&self, target: Target) -> BString {
        match target {
            Target::Global(id) => match &self.module.globals[id] {
                global if global.linkage == Linkage::Private => [b".L", &global.name[..]].concat().into(),
                global => global.name.clone(),
            },
            Target::Library(name) => name.into(),
            Target::Section(name) => format!(".L{name}").into(),
            Target::Table(function, index) => format!(".L{}.table{index}", function.index()).into(),
            Target::Label(function, label) => format!(".L{}.{}", function.index(), label.index()).into(),
        }
    }

    /// It covers what inline assembly has asked for with `.option arch`, too.
    fn architecture(&self) -> String {
        let (mut core, mut more) = (self.core, Vec::new());
        for line in self.functions.values().flat_map(|function| &function.code.lines) {
            let Kind::Ready(instruction) = line.kind else { continue };
            core.extensions |= instruction.needs();
            let name = match instruction.op() {
                Standard::FenceI => "zifencei",
                _ if instruction.mnemonic().starts_with("csr") => "zicsr",
                _ => continue,
            };
            more.extend((!more.contains(&name)).then_some(name));
        }
        core.architecture(&more)
    }
}
