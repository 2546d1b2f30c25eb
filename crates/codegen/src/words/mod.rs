//! The legal IR, in which every value is one 32-bit word and every operation is one that the instruction table has.
//!
//! It is in SSA form, with block parameters for phis, and it has no critical edges.

mod builder;
mod print;
mod simplify;

use hashbrown::HashMap;
use indexmap::IndexSet;
use tsugi_base::{Diagnostic, Id, IdVec, define_id};
use tsugi_machine_code::riscv;

pub use self::builder::Builder;
use crate::control::{Assembly, Call, Condition, Exit, Passed, Test};
use crate::flow::BlockId;
use crate::ir::{GlobalId, InstructionId, Signedness, ValueId};
use crate::register::Reg;
use crate::symbol::Symbol;
use crate::target::Core;

define_id!(pub NodeId);
define_id!(pub SlotId);

impl NodeId {
    /// The virtual register that holds it.
    pub fn register(self) -> Reg {
        Reg(Reg::FIRST_VIRTUAL + self.index() as u32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Word {
    Constant(i32),
    Node(NodeId),
}

pub const ZERO: Word = Word::Constant(0);
pub const ONE: Word = Word::Constant(1);
pub const ALL_ONES: Word = Word::Constant(-1);

/// Declares [`Op`] with the name and the number of operands that patterns give each operation.
macro_rules! ops {
    ($($op:ident $name:literal $arity:literal,)*) => {
        /// Shifts and rotations use the low five bits of their amount. Comparisons give 0 or 1.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op { $($op),* }

        pub const OPS: &[(Op, &str, usize)] = &[$((Op::$op, $name, $arity)),*];
    };
}

ops! {
    Add "add" 2, Sub "sub" 2, And "and" 2, Or "or" 2, Xor "xor" 2, Shl "shl" 2, Shr "lshr" 2, Sar "ashr" 2,
    Lt "slt" 2, Ltu "ult" 2, Select "select" 3,
    // The rest are expanded, or become library calls, unless the table has them.
    Mul "mul" 2, Mulh "mulh" 2, Mulhu "mulhu" 2, Mulhsu "mulhsu" 2,
    Div "sdiv" 2, Divu "udiv" 2, Rem "srem" 2, Remu "urem" 2,
    Min "smin" 2, Max "smax" 2, Minu "umin" 2, Maxu "umax" 2, Rotl "rotl" 2, Rotr "rotr" 2,
    Abs "abs" 1, Ctlz "ctlz" 1, Cttz "cttz" 1, Ctpop "ctpop" 1, Bswap "bswap" 1, Bitreverse "bitreverse" 1,
}

impl Op {
    pub fn arity(self) -> usize {
        OPS[self as usize].2
    }

    pub fn is_commutative(self) -> bool {
        use Op::*;
        matches!(self, Add | And | Or | Xor | Mul | Mulh | Mulhu | Min | Max | Minu | Maxu)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// Operands past the arity are zero.
    Pure(Op, [Word; 3]),
    /// Belongs to no block: it is made wherever it is needed, as a constant is.
    Address(Address),
    Parameter(BlockId, u32),
    /// An argument, or what a statement gives.
    Opaque,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub base: Base,
    pub offset: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    Symbol(Symbol),
    ThreadLocal(GlobalId),
    Frame(Area),
}

/// A part of the stack frame, whose place is not known until registers are allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Area {
    Local(SlotId),
    Spills,
    /// Our stack arguments. A variadic function stores its register arguments just below.
    Incoming,
    /// The stack arguments of our calls.
    Outgoing,
    /// The top of the saved registers, where the frame pointer points.
    Saved,
}

pub enum Statement {
    Compute(NodeId),
    Load {
        result: NodeId,
        bytes: u32,
        extension: Signedness,
        address: Word,
        is_volatile: bool,
    },
    Store {
        bytes: u32,
        address: Word,
        value: Word,
    },
    Call(Box<Call<Word>>, Passed<NodeId>),
    Assembly(Box<Assembly<Word>>),
    /// An instruction without registers, and its immediate.
    Plain(riscv::Op, i32),
    /// Says where the next statement comes from. A computation has [`Function::origins`] instead, since it may move.
    Origin(InstructionId),
    ReadThreadPointer(NodeId),
    /// The stack's top is just above the room for outgoing arguments.
    ReadStackTop(NodeId),
    WriteStackTop(Word),
}

pub struct Block {
    pub parameters: Vec<NodeId>,
    pub statements: Vec<Statement>,
    pub exit: Exit<Word>,
    pub exit_origin: Option<InstructionId>,
    pub is_cold: bool,
}

/// A word of a value that debug information names.
#[derive(Clone, Copy, PartialEq)]
pub enum Watched {
    Number(i32),
    Address(Address),
    /// By the virtual register that it was given.
    Computed(Reg),
}

#[derive(Clone, Copy)]
pub struct Slot {
    pub size: u32,
    pub alignment: u32,
}

impl Facts {
    /// A symbol by its name alone.
    pub fn library_symbol(&mut self, name: &str) -> Symbol {
        Symbol::Library(self.library.insert_full(name.to_owned()).0 as u32)
    }
}

/// What the legaliser learns about a function, and every later stage carries along.
#[derive(Default)]
pub struct Facts {
    pub core: Core,
    pub prefers_small_code: bool,
    pub forbids_merging: bool,
    pub warnings: Vec<Diagnostic>,
    pub watched: HashMap<ValueId, Vec<Watched>>,
    pub slots: IdVec<SlotId, Slot>,
    pub outgoing_bytes: u32,
    pub variadic_bytes: u32,
    pub moves_stack: bool,
    pub reads_frame: bool,
    pub library: IndexSet<String, foldhash::fast::FixedState>,
    pub tables: Vec<Vec<BlockId>>,
    /// The IR blocks whose address is taken, each with the block that the address must lead to.
    pub labels: Vec<(BlockId, BlockId)>,
}

#[derive(Default)]
pub struct Function {
    pub nodes: IdVec<NodeId, Node>,
    known: IdVec<NodeId, Known>,
    pub origins: IdVec<NodeId, Option<InstructionId>>,
    pub arguments: Passed<NodeId>,
    pub blocks: IdVec<BlockId, Block>,
    pub facts: Facts,
}

/// What is certain about a word's bits. It follows from the operations alone, never from the IR's promises.
#[derive(Clone, Copy)]
pub struct Known {
    pub possible_ones: u32,
    /// How many of the top bits are equal.
    pub sign_bits: u32,
}

impl Known {
    pub const NOTHING: Self = Self { possible_ones: !0, sign_bits: 1 };

    /// A number of 1 to 32 bits, extended to a word.
    pub fn extended(bits: u32, extension: Signedness) -> Self {
        match extension {
            Signedness::Signed => Self { possible_ones: !0, sign_bits: 33 - bits },
            Signedness::Unsigned => Self::new(!0 >> (32 - bits), 1),
        }
    }

    fn new(possible_ones: u32, sign_bits: u32) -> Self {
        Self { possible_ones, sign_bits: sign_bits.max(possible_ones.leading_zeros()).clamp(1, 32) }
    }
}

impl Function {
    pub fn known(&self, word: Word) -> Known {
        match word {
            Word::Constant(value) => Known::new(value as u32, value.leading_ones()),
            Word::Node(node) => self.known[node],
        }
    }

    pub fn is_boolean(&self, word: Word) -> bool {
        self.known(word).possible_ones <= 1
    }

    pub fn node(&self, word: Word) -> Option<Node> {
        if let Word::Node(node) = word { Some(self.nodes[node]) } else { None }
    }

    /// The first two operands, if the word is the result of `op`.
    pub fn operands_of(&self, op: Op, word: Word) -> Option<(Word, Word)> {
        match self.node(word)? {
            Node::Pure(actual, [left, right, _]) if actual == op => Some((left, right)),
            _ => None,
        }
    }

    /// The branch that is taken when a word is not zero. It undoes what [`Builder::test`] builds.
    pub fn condition(&self, word: Word) -> Condition<Word> {
        let condition = |test, left, right| Condition { test, left, right };
        match self.node(word) {
            Some(Node::Pure(Op::Xor, [inner, ONE, _])) if self.is_boolean(inner) => self.condition(inner).inverse(),
            Some(Node::Pure(Op::Ltu, [inner, ONE, _])) => self.difference(inner).inverse(),
            Some(Node::Pure(Op::Ltu, [ZERO, inner, _])) => self.difference(inner),
            Some(Node::Pure(Op::Ltu, [left, right, _])) => condition(Test::Ltu, left, right),
            Some(Node::Pure(Op::Lt, [ALL_ONES, right, _])) => condition(Test::Ge, right, ZERO),
            Some(Node::Pure(Op::Lt, [left, ONE, _])) => condition(Test::Ge, ZERO, left),
            Some(Node::Pure(Op::Lt, [left, right, _])) => condition(Test::Lt, left, right),
            _ => self.difference(word),
        }
    }

    fn difference(&self, word: Word) -> Condition<Word> {
        let (left, right) = self.operands_of(Op::Xor, word).or(self.operands_of(Op::Sub, word)).unwrap_or((word, ZERO));
        Condition { test: Test::Ne, left, right }
    }
}

/// Whether a number fits the immediate of `addi`, a load or a store.
pub fn is_small(value: i32) -> bool {
    (-2048..2048).contains(&value)
}

/// The 20 bits for `lui`, and the signed 12 bits to add to them.
pub fn split_constant(value: i32) -> (i32, i32) {
    ((value.wrapping_add(0x800) as u32 >> 12) as i32, value << 20 >> 20)
}
