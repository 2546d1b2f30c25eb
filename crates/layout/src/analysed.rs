//! The functions that a script names in `STACK_DEPTH`, `REACHES` and `REACHABLE_FROM`.

use tsugi_script::{Expression, Place, Term};

use crate::{Program, RuleId, Step};

impl Program {
    /// Each with the words that name it. Most scripts have none, and their code need not be analysed.
    pub fn analysed_functions(&self) -> Vec<(&str, &Place)> {
        let mut found: Vec<_> = self.rules_by_reach().map(|(_, function, place)| (function, place)).collect();
        for expression in self.expressions().chain(self.fills_and_headers()) {
            expression.walk(&mut |part| {
                if let Term::Question(question) = &part.term {
                    found.push((question.function(), &part.place));
                }
            });
        }
        found
    }

    /// What [`Program::expressions`] leaves out.
    pub(crate) fn fills_and_headers(&self) -> impl Iterator<Item = &Expression> {
        let of_headers = self
            .program_headers
            .iter()
            .flat_map(|header| [&header.kind].into_iter().chain(&header.load_address).chain(&header.flags));
        of_headers.chain(self.outputs.iter().flat_map(|output| {
            let inner =
                output.steps.iter().filter_map(|step| if let Step::Fill(fill) = step { Some(fill) } else { None });
            inner.chain(&output.syntax.trailer.fill).chain(&output.syntax.format_type)
        }))
    }

    /// The `REACHABLE_FROM` rules and their functions, in the order of the script.
    pub fn rules_by_reach(&self) -> impl Iterator<Item = (RuleId, &str, &Place)> {
        self.rules.entries().filter_map(|(id, rule)| {
            let syntax = rule.syntax.as_ref().filter(|_| rule.copy_of.is_none())?;
            Some((id, syntax.reachable_from.as_deref()?, &syntax.place))
        })
    }
}
