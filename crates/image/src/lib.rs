//! Bytes by load address: what fills the gaps between them, checksums over them, and the forms in which they are flashed.
//!
//! It knows no linker and no object format. Every checksum and every form reads one [`Memory`], so they cannot
//! disagree about a byte.

mod catalogue;
mod checksum;
mod forms;
mod gaps;
mod memory;
mod packing;
mod ranges;
mod records;
pub mod uf2;

pub use checksum::Algorithm;
pub use forms::{Encoded, Form, MAX_SIZE, Refusal};
pub use gaps::{Fill, Plan};
pub use memory::Memory;
pub use packing::Packing;
pub use ranges::{Ranges, overlap};
