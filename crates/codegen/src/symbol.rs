//! What a call or an address can name.

use std::fmt::{self, Display, Formatter};

use tsugi_base::Id;

use crate::flow::BlockId;
use crate::ir::GlobalId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Global(GlobalId),
    /// An entry of the function's `Facts::library`.
    Library(u32),
    /// An entry of the function's `Facts::tables`.
    Table(u32),
    /// `&&label`, by its block in the IR.
    Label(GlobalId, BlockId),
    /// A label in a function's finished code.
    Place(GlobalId, BlockId),
    /// The start of a section of debug information.
    Section(&'static str),
}

impl Display for Symbol {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Global(global) => write!(out, "@{}", global.index()),
            Self::Library(index) => write!(out, "library{index}"),
            Self::Table(index) => write!(out, "table{index}"),
            Self::Section(name) => out.write_str(name),
            Self::Label(function, block) | Self::Place(function, block) => write!(out, "@{}.{block}", function.index()),
        }
    }
}
