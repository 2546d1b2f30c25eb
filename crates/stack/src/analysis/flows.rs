//! What walking a function finds: its frame, its calls, and how addresses flow through it.

use super::abi::MOST_INTERFACE_REGISTERS;
use super::origins::Origin;
use crate::graph::CauseKind;
use tsugi_machine_code::Register;

/// A set of addresses that is worked out later, for the whole program. Each function numbers its own: first those of
/// its arguments and its results.
pub type Variable = u32;

/// All floating-point and vector registers, through which compilers copy structures.
pub const FLOATS: Variable = MOST_INTERFACE_REGISTERS as Variable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    Variable(Variable),
    Origin(Origin),
    /// Offsets count from the stack pointer at the function's entry.
    Frame,
    /// The offset is an address that the program has as a plain number.
    Number,
    /// What the allocator returns to the call at this address.
    Allocation(u64),
    /// What has been written to any system register.
    SystemRegisters,
    ThreadPointer,
    /// What a context switch or a system call can put into the registers of a task or a handler.
    Contexts,
}

/// The registers that Cortex-M has pushed for an exception, which hold [`Root::Contexts`]. No call has this address.
pub const EXCEPTION_FRAME: Root = Root::Allocation(u64::MAX);

/// `root + offset + n * stride`, for any integer `n`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    pub root: Root,
    pub offset: i64,
    pub stride: u32,
    pub cut: Cut,
}

/// Some bits of an address lead nowhere, but a copy byte by byte, or shifts, can make it whole again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Cut {
    #[default]
    Unchanged,
    ToFragment,
    OnlyFragment,
    ToWhole,
    /// A store of less than a word: it passes on only fragments.
    FromFragment,
    /// Something has been added, which leaves no pointer to a function.
    ToData,
    /// Two indexes have been added, which leaves no pointer at all.
    ToNumber,
}

impl Term {
    pub fn of(root: Root) -> Self {
        Self { root, offset: 0, stride: 0, cut: Cut::Unchanged }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Flow {
    Copy {
        to: Variable,
        from: Term,
    },
    Load {
        to: Variable,
        address: Term,
        width: u8,
        site: Option<LoadSite>,
    },
    Store {
        address: Term,
        value: Term,
        width: u8,
    },
    /// To [`Root::SystemRegisters`], [`Root::ThreadPointer`] or [`Root::Contexts`].
    SetRegister {
        register: Root,
        from: Term,
    },
    /// It goes where it cannot be followed, such as to a landing pad. That is not held against a function.
    Escape(Term),
}

/// For finding the type of what a load gives.
#[derive(Clone, Copy, Debug)]
pub struct LoadSite {
    pub address: u64,
    pub base: Register,
    pub offset: i64,
    pub is_indexed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Function(u32),
    Pointer {
        value: Term,
        register: Option<Register>,
    },
    /// There is a cause that says why.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct CallSite {
    pub address: u64,
    pub depth: u64,
    pub is_tail: bool,
    pub target: Target,
    /// By their positions among the ABI's arguments. Empty if the callee's role says what it does with them.
    pub arguments: Vec<(u8, Term)>,
    pub results: Vec<(u8, Variable)>,
    /// `None` if it varies.
    pub stack_pointer: Option<i64>,
}

/// A write to a register that is, or selects, a stack pointer. Whether it matters depends on who runs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    Current {
        to_constant: bool,
    },
    Process,
    /// With the value, if that is known.
    Control(Option<i64>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum StackArguments {
    #[default]
    None,
    Bytes(i64),
    Variadic,
    /// It takes their address.
    Any,
}

#[derive(Debug, Default)]
pub struct Walked {
    pub frame: u64,
    pub calls: Vec<CallSite>,
    pub causes: Vec<(u64, CauseKind)>,
    pub switches: Vec<(u64, Switch)>,
    pub returns_from_exception: bool,
    /// Bytes that it stores below Cortex-M's process stack pointer.
    pub saved_context: u64,
    /// Where it reads or writes the address of Cortex-M's vector table.
    pub vtor_use: Option<u64>,
    /// Other functions whose instructions it runs as its own.
    pub borrowed: Vec<u32>,
    /// Addresses that it uses with no reference.
    pub touched: Vec<u64>,
    pub taken: Vec<u32>,

    pub variable_count: u32,
    pub flows: Vec<Flow>,
    /// A bit for each result register that it may leave as it was.
    pub preserved: u16,
    pub stack_arguments: StackArguments,
    /// Where in its frame a variadic function's arguments start, with those that it stores there from registers.
    pub variadic_area: Option<i64>,
    /// The offsets in the frame of the words that it stores to, sorted.
    pub stored_slots: Vec<i64>,
    /// The offsets in the frame whose addresses it takes, sorted.
    pub exposed_slots: Vec<i64>,
    /// Whether its frame is reached by more than fixed offsets from the stack pointer.
    pub is_exposed: bool,
}
