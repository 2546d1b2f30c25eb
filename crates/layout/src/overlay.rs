//! `OVERLAY` is shorthand for sections that share an address and follow each other in the load image.

use tsugi_base::Result;
use tsugi_script::{Assignment, Binary, Expression, Name, Overlay, SectionProperty, Term};

use crate::program::{CrossReferenceBan, OverlayRole, Program};

impl Program {
    pub(crate) fn add_overlay(&mut self, overlay: Overlay) -> Result<()> {
        let names: Vec<Name> = overlay.sections.iter().map(|section| section.name.clone()).collect();
        let Some(first) = names.first() else { return Ok(()) };
        let whole = &overlay.trailer;
        for (index, mut section) in overlay.sections.into_iter().enumerate() {
            if index == 0 {
                section.address = overlay.address.clone();
                section.load_address = overlay.load_address.clone();
            } else {
                section.address = Some(property(SectionProperty::Address, first));
            }
            section.input_alignment = overlay.input_alignment.clone();
            let own = &mut section.trailer;
            own.region = whole.region.clone().or_else(|| whole.load_region.clone());
            own.load_region = whole.load_region.clone();
            own.fill = own.fill.take().or_else(|| whole.fill.clone());
            if own.program_headers.is_empty() {
                own.program_headers = whole.program_headers.clone();
            }
            let id = self.add_section(section)?;
            self.outputs[id].overlay = if index == 0 { OverlayRole::First } else { OverlayRole::Later };
            if index + 1 == names.len() {
                let start = property(SectionProperty::Address, first);
                self.outputs[id].dot_after = Some(Expression::binary(Binary::Add, start, largest_size(&names)));
            }
            self.provide_load_bounds(&names[index]);
        }
        if overlay.forbids_cross_references {
            self.bans.push(CrossReferenceBan { sections: names, only_to_first: false });
        }
        Ok(())
    }

    fn provide_load_bounds(&mut self, section: &Name) {
        let identifier = section.text.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_', "");
        self.provide_bounds(section, SectionProperty::LoadAddress, ["__load_start_", "__load_stop_"], &identifier);
    }

    /// Provides a symbol for each end of a section's run or load addresses.
    pub(crate) fn provide_bounds(&mut self, section: &Name, start: SectionProperty, prefixes: [&str; 2], stem: &str) {
        for (prefix, is_end) in prefixes.into_iter().zip([false, true]) {
            self.provide_bound(format!("{prefix}{stem}"), section, start, is_end);
        }
    }

    pub(crate) fn provide_bound(&mut self, symbol: String, section: &Name, start: SectionProperty, is_end: bool) {
        let start = property(start, section);
        let value = if is_end {
            Expression::binary(Binary::Add, start, property(SectionProperty::Size, section))
        } else {
            start
        };
        let target = Name { text: symbol, place: section.place.clone() };
        self.add_assignment(Assignment { target, value, is_provided: true, is_hidden: false });
    }
}

fn property(which: SectionProperty, section: &Name) -> Expression {
    Expression { term: Term::OfSection(which, section.text.clone()), place: section.place.clone() }
}

/// Built as a balanced tree, so that a long overlay does not make a deep expression.
fn largest_size(sections: &[Name]) -> Expression {
    match sections.split_at(sections.len() / 2) {
        ([], only) => property(SectionProperty::Size, &only[0]),
        (left, right) => Expression::binary(Binary::Max, largest_size(left), largest_size(right)),
    }
}
