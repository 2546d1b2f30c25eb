//! Metadata, and the debug information in it. Nodes stay the records that they were, and [`Node`] names their fields.
//!
//! Nothing here is checked: a field that is missing, or that names the wrong kind of item, reads as absent.

use bstr::BString;
use tsugi_base::{Id, IdVec};

use super::{GlobalId, InstructionId, Value, ValueId};

/// The codes of records.
pub mod kind {
    pub const TUPLE: u64 = 3;
    pub const LOCATION: u64 = 7;
    pub const SUBRANGE: u64 = 13;
    pub const ENUMERATOR: u64 = 14;
    pub const BASIC_TYPE: u64 = 15;
    pub const FILE: u64 = 16;
    pub const DERIVED_TYPE: u64 = 17;
    pub const COMPOSITE_TYPE: u64 = 18;
    pub const SUBROUTINE_TYPE: u64 = 19;
    pub const COMPILE_UNIT: u64 = 20;
    pub const SUBPROGRAM: u64 = 21;
    pub const LEXICAL_BLOCK: u64 = 22;
    pub const LEXICAL_BLOCK_FILE: u64 = 23;
    pub const NAMESPACE: u64 = 24;
    pub const GLOBAL_VARIABLE: u64 = 27;
    pub const LOCAL_VARIABLE: u64 = 28;
    pub const EXPRESSION: u64 = 29;
    pub const GLOBAL_EXPRESSION: u64 = 37;
}

pub enum Item {
    String(BString),
    /// The number of an IR value.
    Value(u64),
    /// A value that is one of a function's own numbers. It outlives the function's values.
    Number(u64),
    Node {
        kind: u64,
        fields: Box<[u64]>,
    },
}

/// The number of an item. A function's items are numbered after the module's.
pub type ItemId = u64;

#[derive(Default)]
pub struct ModuleDebug {
    pub version: u16,
    pub units: Vec<ItemId>,
    /// Each variable with a global expression that describes it.
    pub globals: Vec<(GlobalId, ItemId)>,
}

#[derive(Default)]
pub struct FunctionDebug {
    pub subprogram: Option<ItemId>,
    pub locations: IdVec<InstructionId, Option<Location>>,
    /// In the order of their instructions.
    pub records: Vec<Record>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Location {
    pub line: u32,
    pub column: u32,
    pub scope: ItemId,
    /// The location of the call that was inlined.
    pub inlined_at: Option<ItemId>,
}

/// Says what a variable is, from an instruction on.
pub struct Record {
    pub before: InstructionId,
    pub location: ItemId,
    pub variable: ItemId,
    pub expression: ItemId,
    pub value: Option<ValueId>,
    /// Where the variable lies in memory, and an expression to apply to that address.
    pub address: Option<(ValueId, ItemId)>,
}

/// The items that one function can see.
#[derive(Clone, Copy)]
pub struct Metadata<'a> {
    pub module: &'a [Item],
    pub function: &'a [Item],
    pub module_values: &'a [Value],
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub id: ItemId,
    pub kind: u64,
    pub fields: &'a [u64],
    pub metadata: Metadata<'a>,
}

impl<'a> Metadata<'a> {
    pub fn item(self, id: ItemId) -> Option<&'a Item> {
        let index = usize::try_from(id).ok()?;
        self.module.get(index).or_else(|| self.function.get(index - self.module.len()))
    }

    pub fn node(self, id: ItemId) -> Option<Node<'a>> {
        let Item::Node { kind, fields } = self.item(id)? else { return None };
        Some(Node { id, kind: *kind, fields, metadata: self })
    }

    pub fn node_of(self, kind: u64, id: ItemId) -> Option<Node<'a>> {
        self.node(id).filter(|node| node.kind == kind)
    }

    pub fn location(self, id: ItemId) -> Option<Location> {
        let node = self.node_of(kind::LOCATION, id)?;
        let [line, column] = [1, 2].map(|index| node.number(index) as u32);
        Some(Location { line, column, scope: node.number(3), inlined_at: node.number(4).checked_sub(1) })
    }

    /// The operations of an expression, each followed by its operands.
    pub fn operations(self, id: ItemId) -> Option<&'a [u64]> {
        self.node_of(kind::EXPRESSION, id)?.fields.get(1..)
    }
}

impl<'a> Node<'a> {
    pub fn number(self, index: usize) -> u64 {
        self.fields.get(index).copied().unwrap_or(0)
    }

    pub fn item(self, index: usize) -> Option<&'a Item> {
        self.metadata.item(self.number(index).checked_sub(1)?)
    }

    pub fn node(self, index: usize) -> Option<Self> {
        self.metadata.node(self.number(index).checked_sub(1)?)
    }

    pub fn string(self, index: usize) -> Option<&'a [u8]> {
        if let Item::String(string) = self.item(index)? { Some(string) } else { None }
    }

    /// A field that names a constant.
    pub fn constant(self, index: usize) -> Option<u64> {
        match *self.item(index)? {
            Item::Value(number) => self.metadata.module_values.get(usize::try_from(number).ok()?)?.number(),
            Item::Number(number) => Some(number),
            _ => None,
        }
    }

    /// The members of the tuple that a field names.
    pub fn list(self, index: usize) -> impl Iterator<Item = Option<Self>> + use<'a> {
        let tuple = self.node(index).filter(|node| node.kind == kind::TUPLE);
        tuple.into_iter().flat_map(|tuple| (0..tuple.fields.len()).map(move |index| tuple.node(index)))
    }

    pub fn name(self) -> Option<&'a [u8]> {
        (self.kind != kind::SUBROUTINE_TYPE && self.kind != kind::SUBRANGE).then(|| self.string(2))?
    }

    pub fn scope(self) -> Option<Self> {
        match self.kind {
            kind::DERIVED_TYPE | kind::COMPOSITE_TYPE => self.node(5),
            kind::SUBPROGRAM..=kind::NAMESPACE | kind::GLOBAL_VARIABLE | kind::LOCAL_VARIABLE => self.node(1),
            _ => None,
        }
    }

    /// The file and the line of a declaration, or of a block's start.
    pub fn place(self) -> Option<(Self, u64)> {
        let index = match self.kind {
            kind::LEXICAL_BLOCK | kind::LEXICAL_BLOCK_FILE => 2,
            kind::DERIVED_TYPE | kind::COMPOSITE_TYPE | kind::LOCAL_VARIABLE => 3,
            kind::SUBPROGRAM | kind::GLOBAL_VARIABLE => 4,
            _ => return None,
        };
        Some((self.node(index).filter(|file| file.kind == kind::FILE)?, self.number(index + 1)))
    }

    /// The type of a variable or a function, or the one that a type is made from.
    pub fn ty(self) -> Option<Self> {
        match self.kind {
            kind::LOCAL_VARIABLE => self.node(5),
            kind::DERIVED_TYPE | kind::COMPOSITE_TYPE | kind::SUBPROGRAM | kind::GLOBAL_VARIABLE => self.node(6),
            _ => None,
        }
    }

    pub fn flags(self) -> u64 {
        match self.kind {
            kind::SUBROUTINE_TYPE => self.number(1),
            kind::LOCAL_VARIABLE => self.number(7),
            kind::DERIVED_TYPE | kind::COMPOSITE_TYPE => self.number(10),
            kind::SUBPROGRAM => self.number(11),
            _ => 0,
        }
    }
}

impl Item {
    pub fn value(&self) -> Option<ValueId> {
        if let Self::Value(number) = *self { Some(ValueId::new(number.min(i32::MAX as u64) as usize)) } else { None }
    }
}
