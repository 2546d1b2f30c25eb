//! The result of selection.

use tsugi_layout::Layout;

use super::exports::Exports;
use super::frames::Frames;
use crate::cpu::Cpu;
use crate::inputs::{Inputs, Live, SymbolId};

/// A link that is ready to be laid out. Later phases add to it, and a copy can be laid out in another way.
#[derive(Clone)]
pub struct Draft {
    pub inputs: Inputs,
    pub layout: Layout,
    pub live: Live,
    pub frames: Frames,
    pub cpu: Box<dyn Cpu>,
    pub exports: Exports,
    /// The symbols that must stay.
    pub kept: Vec<SymbolId>,
    /// The one of those at which the program starts.
    pub entry: Option<SymbolId>,
}
