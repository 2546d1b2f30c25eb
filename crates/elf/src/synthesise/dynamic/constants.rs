//! Code that moves, and reaches a symbol by its distance, misses it if the symbol is a constant.

use hashbrown::HashSet;
use tsugi_base::Diagnostics;
use tsugi_script::{Binary, Expression, SectionProperty, Term};

use crate::faults;
use crate::image::{Fault, Image};
use crate::inputs::{Status, SymbolId, SymbolKey};

/// Reports the first reference to each constant.
pub fn check_distances(distances: &[Fault], image: &Image<'_>, diagnostics: &Diagnostics) {
    let (inputs, options) = (image.inputs, image.options);
    let (mut seen, mut refused) = (HashSet::new(), Vec::new());
    for fault in distances {
        let key = inputs.key(inputs.sections[fault.section].file, fault.relocation.symbol);
        let global = if let SymbolKey::Global(id) = key { Some(id) } else { None };
        if !seen.insert(key) || global.is_some_and(|id| !is_constant(id, image)) {
            continue;
        }
        // Firmware that relocates itself often means a number, such as the top of RAM, to move with the image, or
        // calls into ROM before it has moved.
        let is_interface = global.is_some_and(|id| inputs.is_open_to_loader(id, options));
        if options.has_script() && !is_interface {
            faults::advise(fault, image, diagnostics);
        } else {
            refused.push(*fault);
        }
    }
    faults::report(refused, image, diagnostics);
}

/// `ABSOLUTE(label)`, `LOADADDR(.data)` and `MAX(a, b)` belong to no section, but they describe the image and move with
/// it. `end - start` does not.
pub fn is_constant(id: SymbolId, image: &Image<'_>) -> bool {
    let formula = |id| Some(&image.layout.program.assignments[image.addresses.script_symbol(id)?.assignment?].value);
    let (mut seen, mut waiting) = (HashSet::<_>::from([id]), Vec::from_iter(formula(id)));
    while let Some(expression) = waiting.pop() {
        match &expression.term {
            _ if is_address(expression, image) => return false,
            Term::Symbol(name) => {
                waiting.extend(image.inputs.symbols.find(name).filter(|&read| seen.insert(read)).and_then(formula));
            }
            Term::Binary(Binary::Subtract, ends) if ends.iter().all(|end| is_address(end, image)) => {}
            Term::Binary(_, operands) => waiting.extend(operands.iter()),
            Term::Conditional(operands) => waiting.extend(&operands[1..]),
            Term::Unary(_, operand) => waiting.push(operand),
            _ => {}
        }
    }
    image.addresses.of_global(id).status == Status::Absolute
}

fn is_address(expression: &Expression, image: &Image<'_>) -> bool {
    match &expression.term {
        Term::Dot | Term::OfSection(SectionProperty::Address | SectionProperty::LoadAddress, _) => true,
        Term::Symbol(name) => image.addresses.of_name(name).is_some_and(|value| value.status == Status::Placed),
        _ => false,
    }
}
