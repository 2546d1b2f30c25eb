//! `--wrap` in scripts. A name in an expression is a reference like any other; the target of an assignment is not.

use tsugi_script::{Command, Expression, Item, OutputSection, Overlay, ProgramHeader, Term};

/// `wrapped` holds the names that `--wrap` gives.
pub fn apply(command: &mut Command, wrapped: &[String]) {
    if !wrapped.is_empty() {
        expressions_of(command).into_iter().for_each(|expression| rename(expression, wrapped));
    }
}

fn expressions_of(command: &mut Command) -> Vec<&mut Expression> {
    match command {
        Command::Assignment(assignment) => vec![&mut assignment.value],
        Command::Assert(assert) => vec![&mut assert.condition],
        Command::Region(region) => {
            let reserved = region.reserved.iter_mut().flat_map(|reserved| [&mut reserved.start, &mut reserved.length]);
            [&mut region.origin, &mut region.length].into_iter().chain(&mut region.fill).chain(reserved).collect()
        }
        Command::ProgramHeader(ProgramHeader { load_address, flags, .. }) => {
            load_address.iter_mut().chain(flags).collect()
        }
        Command::Section(section) => expressions_in(section).collect(),
        Command::Overlay(overlay) => {
            let Overlay { address, load_address, input_alignment, sections, trailer, .. } = &mut **overlay;
            let own = [address, load_address, input_alignment, &mut trailer.fill].into_iter().flatten();
            own.chain(sections.iter_mut().flat_map(expressions_in)).collect()
        }
        _ => Vec::new(),
    }
}

fn expressions_in(section: &mut OutputSection) -> impl Iterator<Item = &mut Expression> {
    let OutputSection { address, load_address, alignment, input_alignment, items, trailer, .. } = section;
    let inner = items.iter_mut().filter_map(|item| match item {
        Item::Assignment(assignment) => Some(&mut assignment.value),
        Item::Assert(assert) => Some(&mut assert.condition),
        Item::Data { value, .. } | Item::Fill(value) => Some(value),
        Item::Inputs(_) | Item::InitTable(_) | Item::Class(_) | Item::LinkerVersion(_) => None,
    });
    [address, load_address, alignment, input_alignment, &mut trailer.fill].into_iter().flatten().chain(inner)
}

fn rename(expression: &mut Expression, wrapped: &[String]) {
    match &mut expression.term {
        Term::Symbol(name) | Term::Defined(name) => {
            if wrapped.contains(name) {
                name.insert_str(0, "__wrap_");
            } else if let Some(plain) = wrapped.iter().find(|plain| name.strip_prefix("__real_") == Some(plain)) {
                name.clone_from(plain);
            }
        }
        Term::SegmentStart(_, operand) | Term::Unary(_, operand) => rename(operand, wrapped),
        Term::Binary(_, operands) => operands.iter_mut().for_each(|operand| rename(operand, wrapped)),
        Term::Conditional(operands) => operands.iter_mut().for_each(|operand| rename(operand, wrapped)),
        Term::Assert(assert) => rename(&mut assert.condition, wrapped),
        Term::Checksum(checksum) => checksum.bounds.iter_mut().for_each(|bound| rename(bound, wrapped)),
        _ => {}
    }
}
