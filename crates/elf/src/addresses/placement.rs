//! A layout in the making, as the driver lends it to a CPU for its veneers and its relaxation.

use tsugi_base::{Diagnostic, Diagnostics, Error, Result};
use tsugi_layout::{Layout, OutputId};

use super::edits::Edits;
use super::{Addresses, ScriptView};
use crate::inputs::Inputs;
use crate::options::Options;

/// How often the layout is repeated for the sake of segments, veneers or relaxation before it is given up.
pub const MAX_ROUNDS: usize = 1000;

pub struct Placement<'p> {
    pub inputs: &'p mut Inputs,
    pub edits: &'p mut Edits,
    pub layout: &'p mut Layout,
    pub options: &'p Options,
    pub diagnostics: &'p Diagnostics,
}

impl Placement<'_> {
    pub fn addresses(&self) -> Addresses<'_> {
        Addresses { inputs: self.inputs, edits: self.edits, state: &self.layout.state, finals: &[] }
    }

    pub fn unsettled(&self, moving: Option<OutputId>) -> Error {
        let error = Diagnostic::error(format!("the layout has not settled after {MAX_ROUNDS} rounds"));
        match moving.map(|id| &self.layout.program.outputs[id].syntax.name) {
            Some(name) => error.at(name.place.clone(), format!("`{}` keeps changing", name.text)).into(),
            None => error.into(),
        }
    }

    /// Lays everything out again, after sizes have changed.
    pub fn again(&mut self) -> Result<()> {
        self.layout.update_symbols(&mut ScriptView::new(&self.inputs.symbols, &self.inputs.definitions, self.edits))?;
        self.layout.assign_addresses(
            &mut self.inputs.sections,
            &mut ScriptView::new(&self.inputs.symbols, &self.inputs.definitions, self.edits),
        )
    }
}

/// Gives an id to each symbol that the script has defined so far.
pub fn adopt_script_symbols(inputs: &mut Inputs, layout: &Layout) {
    for name in layout.assigned_names().chain(layout.state.script_symbol(FILE_HEADER).map(|_| FILE_HEADER)) {
        let id = inputs.intern(name.as_bytes());
        inputs.symbols.resolutions[id].is_scripted = true;
    }
}

pub const FILE_HEADER: &str = "__ehdr_start";
