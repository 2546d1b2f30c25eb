//! LLVM IR as the bitcode holds it, less everything that code generation does not need.
//!
//! Every id in it exists. Operand types and dominance are not yet checked: the legaliser does that as it goes.

pub mod metadata;
mod operation;
pub mod print;
pub mod sample;
mod types;

use bstr::BString;
use smallvec::SmallVec;
use tsugi_base::diagnostics::Severity;
use tsugi_base::{Id, IdVec, define_id};
use tsugi_machine_code::riscv;

use self::metadata::{FunctionDebug, Item, Metadata, ModuleDebug};
pub use self::operation::*;
pub use self::types::*;
pub use crate::flow::BlockId;
use crate::target::Core;

define_id!(pub GlobalId);
define_id!(
    /// Counts a function's instructions through all its blocks.
    pub InstructionId
);
define_id!(
    /// The module's values come first, and then those of the function at hand.
    pub ValueId
);

#[derive(Default)]
pub struct Module {
    pub source_name: BString,
    pub types: Types,
    pub globals: IdVec<GlobalId, Global>,
    pub values: Vec<Value>,
    /// Entry 0 is the empty list.
    pub attributes: Vec<Attributes>,
    pub comdats: Vec<BString>,
    /// Variables up to this size go where `gp` can reach them.
    pub small_data_limit: u32,
    pub metadata: Vec<Item>,
    /// Present under `-g`.
    pub debug: Option<ModuleDebug>,
    /// The ABI is ilp32e.
    pub is_embedded: bool,
    /// The kinds of debug information that the module asks for and does not get.
    pub unheeded: Vec<String>,
}

impl Module {
    /// With the items of one function, if any.
    pub fn metadata<'a>(&'a self, function: &'a [Item]) -> Metadata<'a> {
        Metadata { module: &self.metadata, function, module_values: &self.values }
    }

    pub fn function_attributes(&self, id: GlobalId) -> Option<&FunctionAttributes> {
        let GlobalKind::Function { attributes, .. } = self.globals[id].kind else { return None };
        Some(&self.attributes[attributes].function)
    }
}

pub struct Global {
    pub name: BString,
    pub kind: GlobalKind,
    pub value_type: TypeId,
    pub linkage: Linkage,
    pub visibility: Visibility,
    pub alignment: Option<u32>,
    pub section: Option<BString>,
    pub comdat: Option<usize>,
    pub is_thread_local: bool,
}

pub enum GlobalKind {
    Variable { initialiser: Option<ValueId>, is_constant: bool, has_significant_address: bool },
    Function { has_body: bool, attributes: usize },
    Alias(ValueId),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Linkage {
    External,
    Weak,
    Common,
    Internal,
    /// Internal, and not worth a name in the output.
    Private,
    /// A definition for the optimiser's eyes only; the real one is elsewhere.
    AvailableExternally,
    /// The lists of constructors and of symbols to keep.
    Appending,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Visibility {
    Default,
    Hidden,
    Protected,
}

impl Global {
    pub fn is_defined(&self) -> bool {
        self.linkage != Linkage::AvailableExternally
            && match self.kind {
                GlobalKind::Variable { initialiser, .. } => initialiser.is_some(),
                GlobalKind::Function { has_body, .. } => has_body,
                GlobalKind::Alias(_) => true,
            }
    }
}

pub struct Value {
    pub ty: TypeId,
    pub kind: ValueKind,
}

pub enum ValueKind {
    Global(GlobalId),
    /// An argument or an instruction's result.
    Local,
    Zero,
    /// `undef` and `poison`, which may be anything, and get zeros.
    Undefined,
    /// An integer or a float's bits, lowest first. Missing limbs are zero.
    Number(SmallVec<[u64; 1]>),
    /// An array of numbers, as it lies in memory.
    Bytes(Vec<u8>),
    Aggregate(Vec<ValueId>),
    BlockAddress(ValueId, BlockId),
    Expression(Box<Operation>),
    Assembly {
        template: String,
        constraints: String,
    },
    Unsupported(&'static str),
}

/// What a function or a call says about itself, its result and its parameters.
#[derive(Clone, Default)]
pub struct Attributes {
    pub function: FunctionAttributes,
    pub result: ValueAttributes,
    pub parameters: Vec<(usize, ValueAttributes)>,
}

impl Attributes {
    pub fn parameter(&self, index: usize) -> ValueAttributes {
        self.parameters.iter().find(|entry| entry.0 == index).map_or_else(Default::default, |entry| entry.1)
    }
}

#[derive(Clone, Default)]
pub struct FunctionAttributes {
    pub core: Core,
    pub is_naked: bool,
    /// Of a call: it must stay apart from equal ones, so that its return address tells which it was.
    pub forbids_merging: bool,
    /// The message of an `error` or `warning` attribute, which any call that remains draws.
    pub complaint: Option<(Severity, BString)>,
    /// From `-Wframe-larger-than`.
    pub frame_limit: Option<u32>,
    /// What it asks for and does not get, although the code is right without it.
    pub unheeded: Vec<String>,
    pub forbids_relaxation: bool,
    pub forbids_tail_calls: bool,
    /// Code that runs while the flash is busy must not read a table there.
    pub forbids_jump_tables: bool,
    /// The core has float or vector registers, which code from other compilers may use.
    pub has_other_registers: bool,
    /// Of a call: `-ftrap-function` replaces the trap that it makes.
    pub replaces_trap: bool,
    pub keeps_frame_pointer: bool,
    pub returns_twice: bool,
    pub is_cold: bool,
    pub prefers_small_code: bool,
    /// The instruction that an interrupt handler returns with.
    pub interrupt_return: Option<riscv::Op>,
    /// A bit for each register that `-ffixed-xN` keeps from us.
    pub reserved_registers: u32,
    pub unsupported: Option<&'static str>,
}

#[derive(Clone, Copy, Default)]
pub struct ValueAttributes {
    pub extension: Option<Signedness>,
    pub alignment: Option<u32>,
    pub unsupported: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signedness {
    Signed,
    Unsigned,
}

pub struct Instruction {
    pub id: InstructionId,
    pub operation: Operation,
    pub result: Option<ValueId>,
}

/// A function's body. Each block ends with its only terminator.
pub struct Function<'a> {
    pub module: &'a Module,
    pub id: GlobalId,
    pub signature: &'a Signature,
    pub attributes: &'a Attributes,
    /// Starts with the arguments.
    pub values: Vec<Value>,
    pub blocks: IdVec<BlockId, Vec<Instruction>>,
    pub metadata: Vec<Item>,
    pub debug: FunctionDebug,
}

impl Function<'_> {
    pub fn value(&self, id: ValueId) -> &Value {
        self.module.values.get(id.index()).unwrap_or_else(|| &self.values[id.index() - self.module.values.len()])
    }

    pub fn argument(&self, index: usize) -> ValueId {
        ValueId::new(self.module.values.len() + index)
    }

    pub fn terminator(&self, block: BlockId) -> &Operation {
        &self.blocks[block].last().expect("a block has a terminator").operation
    }
}

impl Value {
    /// The low 64 bits of a constant number.
    pub fn number(&self) -> Option<u64> {
        match &self.kind {
            ValueKind::Zero | ValueKind::Undefined => Some(0),
            ValueKind::Number(limbs) => limbs.first().copied(),
            _ => None,
        }
    }
}
