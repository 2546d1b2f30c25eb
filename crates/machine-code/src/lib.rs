//! RISC-V and Thumb machine code, little-endian. Nothing here knows a linker or an object format.
//!
//! # Instructions
//!
//! [`InstructionSet::decode`] turns bytes into [`Instruction`]s. Any bits decode: what the tables lack is an unknown
//! instruction, which reads and writes everything. An instruction says what it does in terms that both CPUs share
//! ([`Flow`], [`Effect`], [`RegisterSet`]), and [`riscv`] and [`thumb`] have its operands. Encoding starts from those
//! operands, and succeeds only if the result decodes to the same instruction.
//!
//! [`aarch64`] only says what an instruction does, in the same terms.
//!
//! [`mapping`] reads the symbols that tell code from data.
//!
//! # Sections
//!
//! Describe a section of an object file in a [`Section`]. [`Code::analyse`] finds its functions, basic blocks, literal
//! pools and jump tables, and marks what it cannot account for as [`Opaque`]. [`Code::edit`] then inserts, deletes
//! and replaces instructions, and [`Code::with_no_operations`] does so at random, for tests:
//!
//! ```ignore
//! let section = Section { functions, mappings, relocations, ..Section::new(InstructionSet::Thumb, bytes, 4) };
//! let Edited { bytes, relocations, map } = Code::analyse(&section).with_no_operations(seed)?;
//! ```
//!
//! The editor repairs all distances that the section holds within itself. The caller moves everything else by the
//! map: symbols, the targets of relocations, unwind tables and debug information. It is assumed that no other section
//! holds a distance between two places in this one without relocations, but for those tables.

pub mod aarch64;
mod code;
mod decoded;
mod edit;
mod encoding;
mod instruction;
pub mod mapping;
mod meaning;
mod no_operations;
mod register;
pub mod riscv;
mod section;
pub mod thumb;

pub use code::{Block, Code, Entries, Function, JumpTable, Opaque, Placed, Reason};
pub use decoded::Decoded;
pub use edit::{BranchForm, Edit, Edited, MovedRelocation, Origin, Piece, Refusal};
pub use encoding::Encoding;
pub use instruction::{Decoder, Instruction, InstructionSet};
pub use meaning::{Condition, Direction, Effect, Flow, MemoryAccess, Operator, Shift, Source, StackRegister, Transfer};
pub use register::{Register, RegisterSet};
pub use section::{CaseHelper, FunctionSymbol, Place, Pointer, Relocation, RelocationKind, Section, Target};
