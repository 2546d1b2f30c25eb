//! Output sections that the caller makes up, for a relocatable link, where most inputs stay apart.

use crate::program::Rule;
use crate::{Inputs, Layout, Output, OutputId, SectionId, Statement, Step};

impl Layout {
    /// Adds a section at address zero that holds `members`, and has the first one's name. Call it after `gather`.
    pub fn add_separate_output(&mut self, members: Vec<SectionId>, inputs: &Inputs<'_, '_>) -> OutputId {
        let id = self.program.add_output(Output::orphan(inputs.sections[members[0]].name, false));
        let rule = self.program.rules.push(Rule { syntax: None, output: id, copy_of: None });
        self.program.outputs[id].steps.push(Step::Inputs(rule));
        self.program.statements.push(Statement::Output(id));
        self.grow();
        self.add_inputs(rule, &members, inputs);
        self.members[rule] = members;
        id
    }
}
