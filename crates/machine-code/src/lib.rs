//! RISC-V and Thumb machine code, little-endian. Nothing here knows a linker or an object format.
//!
//! # Instructions
//!
//! [`InstructionSet::decode`] turns bytes into [`Instruction`]s. Any bits decode: what the tables lack is an unknown
//! instruction, which reads and writes everything. An instruction says what it does in terms that both CPUs share
//! ([`Flow`], [`Effect`], [`RegisterSet`]), and [`riscv`] and [`thumb`] have its operands. Encoding starts from those
//! operands, and succeeds only if the result decodes to the same instruction.
//!
//! [`mapping`] reads the symbols that tell code from data.

mod encoding;
mod instruction;
pub mod mapping;
mod meaning;
mod register;
pub mod riscv;
pub mod thumb;

pub use encoding::Encoding;
pub use instruction::{Decoder, Instruction, InstructionSet};
pub use meaning::{Condition, Direction, Effect, Flow, MemoryAccess, Operator, Shift, Source, StackRegister, Transfer};
pub use register::{Register, RegisterSet};
