//! Output sections that the caller makes up, for a relocatable link, where most inputs stay apart.

use bstr::ByteSlice;
use tsugi_script::{Expression, Name, OutputSection};

use crate::gather::made_up_place;
use crate::program::Rule;
use crate::{Inputs, Layout, Output, OutputId, RegionId, SectionId, Statement, Step};

impl Layout {
    /// Adds a section at address zero that holds `members`, and has the first one's name. Call it after `gather`.
    pub fn add_separate_output(&mut self, members: Vec<SectionId>, inputs: &Inputs<'_, '_>) -> OutputId {
        let name = inputs.sections[members[0]].name;
        let text = name.to_str_lossy().into_owned();
        let place = made_up_place("orphan section", text.clone());
        let mut output = Output::new(name.into(), OutputSection::named(Name { text, place: place.clone() }));
        (output.is_orphan, output.region) = (true, Some(RegionId::unbounded()));
        output.syntax.address = Some(Expression::number(0, place));
        let id = self.program.add_output(output);
        let rule = self.program.rules.push(Rule { syntax: None, output: id });
        self.program.outputs[id].steps.push(Step::Inputs(rule));
        self.program.statements.push(Statement::Output(id));
        self.grow();
        self.add_inputs(rule, &members, inputs);
        self.members[rule] = members;
        id
    }
}
