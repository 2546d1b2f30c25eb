//! `OVERWRITE_SECTIONS`: describes an output section, but not its place.
//!
//! Its rules are matched before all others. It takes the place of the section of its name, or else is placed like an
//! orphan.

use tsugi_base::Result;
use tsugi_base::diagnostics::Provenance;
use tsugi_script::InputRule;

use crate::{OutputId, Program, Statement, Step};

impl Program {
    /// Runs once all scripts have been added.
    pub fn finish(&mut self) -> Result<()> {
        self.classes.check_used()?;
        let overwriting: Vec<OutputId> = self.outputs.ids().filter(|&id| self.outputs[id].syntax.overwrites).collect();
        self.statements.retain(|it| !matches!(it, Statement::Output(id) if self.outputs[*id].syntax.overwrites));
        for id in overwriting {
            let name = &self.outputs[id].name;
            let namesake = self.outputs_by_name[name].iter().find(|&&other| !self.outputs[other].syntax.overwrites);
            match namesake.filter(|_| !self.outputs[id].discards()) {
                Some(&old) => self.overwrite(old, id),
                None => {
                    self.statements.push(Statement::Output(id));
                    self.floating.push(id);
                }
            }
        }
        Ok(())
    }

    fn overwrite(&mut self, old: OutputId, new: OutputId) {
        for statement in self.statements.iter_mut().filter(|it| matches!(it, Statement::Output(id) if *id == old)) {
            *statement = Statement::Output(new);
        }
        self.outputs_by_name.entry(self.outputs[old].name.clone()).or_default().retain(|&id| id != old);
        let rules: Vec<_> = self.outputs[old].rules().collect();
        let mut steps = std::mem::take(&mut self.outputs[old].steps);
        if self.outputs[old].syntax.name.place.source.provenance != Provenance::BuiltIn {
            for rule in rules {
                let syntax = &mut self.rules[rule].syntax;
                *syntax = syntax.take().map(|syntax| InputRule::without_patterns(syntax.place));
            }
            return;
        }
        // The default layout still gathers `.text.*` in `.text`, and still marks the bounds of its tables.
        rules.into_iter().for_each(|rule| self.rules[rule].output = new);
        let leading = steps.iter().take_while(|step| matches!(step, Step::Assign(_))).count();
        steps.splice(leading..leading, std::mem::take(&mut self.outputs[new].steps));
        self.outputs[new].steps = steps;
    }
}
