//! Expressions and moves of the location counter that do not mean what they seem to.

use tsugi_base::Diagnostic;
use tsugi_layout::{AssignmentId, Layout, OutputId, RegionId, Statement, Step, Switch, align_up};
use tsugi_script::{Binary, Expression, Term, Unary};

use super::{Findings, Link};
use crate::placement::{bounds, declared_region, starts};

/// A section that a region places, with what stands between it and the section before.
struct Arrival {
    output: OutputId,
    region: RegionId,
    last_move: Option<AssignmentId>,
    /// A symbol took its value from `.` after that move.
    is_move_read: bool,
    previous_region: Option<RegionId>,
    is_first_in_region: bool,
}

fn arrivals(layout: &Layout, is_linked: bool) -> Vec<Arrival> {
    let (mut arrivals, mut used) = (Vec::new(), hashbrown::HashSet::new());
    let (mut last_move, mut is_move_read, mut previous_region) = (None, false, None);
    for statement in &layout.program.statements {
        match *statement {
            Statement::Assign(id) if layout.program.assignments[id].moves_dot() => {
                (last_move, is_move_read) = (Some(id), false);
            }
            Statement::Assign(id) => is_move_read |= layout.program.assignments[id].value.reads_dot(),
            Statement::Output(output) => {
                let placed = &layout.state.outputs[output];
                if is_linked && (!placed.is_present() || placed.banked.image_of.is_some()) {
                    continue;
                }
                let region = if is_linked { placed.region } else { layout.program.outputs[output].region };
                let (last_move, region) = (last_move.take(), declared_region(layout, region));
                if let Some(region) = region.filter(|_| !is_linked || placed.traits.occupies_memory()) {
                    let is_first_in_region = used.insert(region);
                    arrivals.push(Arrival {
                        output,
                        region,
                        last_move,
                        is_move_read,
                        previous_region,
                        is_first_in_region,
                    });
                }
                previous_region = region;
            }
            _ => {}
        }
    }
    arrivals
}

fn is_alignment(expression: &Expression) -> bool {
    matches!(expression.term, Term::Unary(Unary::AlignDot, _))
}

pub fn ignored_move(layout: &Layout, link: Option<&Link<'_>>) -> Findings {
    let finding = |arrival: Arrival| {
        let (output, placed) = (&layout.program.outputs[arrival.output], &layout.state.outputs[arrival.output]);
        let id = arrival.last_move.filter(|_| output.syntax.address.is_none())?;
        let value = &layout.program.assignments[id].value;
        let (name, region) = (&output.name, &layout.program.regions[arrival.region].name);
        let is_relative = value.reads_dot();
        // A move may be there only to give a symbol its value.
        if if is_relative { arrival.previous_region != Some(arrival.region) } else { arrival.is_move_read } {
            return None;
        }
        let message = if link.is_some() {
            let dot = layout.state.assigned[id]?;
            if [placed.address, placed.load_address].contains(&align_up(dot, placed.alignment()))
                || (is_relative && dot <= placed.address)
            {
                return None;
            }
            format!("`{name}` is at {:#x}, although `.` was moved to {dot:#x}", placed.address)
        } else if is_alignment(value)
            || (!is_relative && arrival.is_first_in_region && may_be_origin(layout, &arrival, value))
        {
            return None;
        } else {
            format!("`{name}` ignores this move of `.`")
        };
        let fix = if is_alignment(value) {
            format!("to align the section, write `{name} : {}`", value.place.on_one_line())
        } else if matches!(&value.term, Term::Binary(Binary::Add, pair) if matches!(pair[0].term, Term::Dot)) {
            let text = layout.program.assignments[id].on_one_line();
            let text = text.trim_end_matches(';');
            format!("to reserve space, put the move in a section: `.reserved (NOLOAD) : {{ {text}; }} > {region}`")
        } else if is_relative {
            format!("to fix its address, remove the move and write `{name} {} :`", value.place.on_one_line())
        } else {
            format!("to fix its address, write `{name} {} :`", value.place.on_one_line())
        };
        let label = format!("a section in `{region}` starts at that region's next free address");
        Some(Diagnostic::advice(message).at(value.place.clone(), label).note(fix))
    };
    arrivals(layout, link.is_some()).into_iter().filter_map(finding).collect()
}

fn may_be_origin(layout: &Layout, arrival: &Arrival, value: &Expression) -> bool {
    match (&value.term, bounds(layout, arrival.region)) {
        (Term::Number { value, .. }, Some(region)) => *value == region.start,
        (Term::Binary(_, operands), _) => !matches!(operands[0].term, Term::Origin(_)),
        _ => true,
    }
}

pub fn align_as_address(layout: &Layout, link: Option<&Link<'_>>) -> Findings {
    let starts = starts(layout);
    let finding = |arrival: Arrival| {
        let (output, placed) = (&layout.program.outputs[arrival.output], &layout.state.outputs[arrival.output]);
        let written = output.syntax.address.as_ref()?;
        let Term::Unary(Unary::AlignDot, operand) = &written.term else { return None };
        let (name, region, align) =
            (&output.name, &layout.program.regions[arrival.region].name, written.place.on_one_line());
        let (message, address) = if link.is_some() {
            let address = placed.address;
            let alignment = match operand.term {
                Term::Number { value, .. } => value,
                _ => address & address.wrapping_neg(),
            };
            let next = align_up(starts[arrival.output].free, alignment);
            if address == next {
                return None;
            }
            let message =
                format!("`{name}` is at {address:#x}, not at {next:#x}, the next aligned address in `{region}`");
            (message, format!("{address:#x}"))
        } else {
            let is_astray = match arrival.last_move {
                Some(id) => !arrival.is_first_in_region && !layout.program.assignments[id].value.reads_dot(),
                None => arrival.previous_region.is_some_and(|previous| previous != arrival.region),
            };
            let message = format!("`{name}` follows `.`, not the next free address in `{region}`");
            is_astray.then(|| (message, "ADDRESS".to_owned()))?
        };
        let warning = Diagnostic::advice(message)
            .at(written.place.clone(), "left of the colon this is an address: `.` rounded up")
            .note("lld rounds up the region's next free address instead")
            .note(format!("both agree on `{name} {address} :` and on `{name} : {align}`"));
        Some(warning)
    };
    arrivals(layout, link.is_some()).into_iter().filter_map(finding).collect()
}

fn is_plain_number(expression: &Expression) -> bool {
    match &expression.term {
        Term::Number { .. } => true,
        Term::Binary(_, operands) => operands.iter().all(is_plain_number),
        _ => false,
    }
}

pub fn section_relative_number(layout: &Layout, link: Option<&Link<'_>>) -> Findings {
    let finding = |(output, id): (OutputId, AssignmentId)| {
        let is_offset = !layout.program.dialect.has(Switch::AbsoluteNumbers);
        let assignment =
            Some(&layout.program.assignments[id]).filter(|each| is_offset && is_plain_number(&each.value))?;
        let (target, name) = (&assignment.target.text, &layout.program.outputs[output].name);
        let start = match link {
            Some(_) => Some(layout.state.outputs[output].address),
            None => layout.program.outputs[output].region.and_then(|id| Some(bounds(layout, id)?.start)),
        };
        // Offsets are the usual way to lay out a header. One beyond the section's own address was meant as an address.
        let is_mistake = match (&assignment.value.term, assignment.moves_dot()) {
            (Term::Number { value, .. }, true) => start.is_some_and(|start| *value >= start),
            (_, moves_dot) => !moves_dot && link.is_none_or(|link| link.uses(target)),
        };
        if !is_mistake || (start == Some(0) && (link.is_some() || assignment.moves_dot())) {
            return None;
        }
        let number = assignment.value.place.on_one_line();
        let message = match link {
            Some(_) => format!("`{target}` becomes {:#x}, not {number}", layout.state.assigned[id]?),
            None => format!("`{target}` becomes the address of `{name}` plus {number}"),
        };
        let warning = Diagnostic::advice(message)
            .at(assignment.value.place.clone(), format!("inside `{name}` a number is an offset from its start"));
        Some(warning.note(format!("for the number itself, write `ABSOLUTE({number})`")))
    };
    let assignments = layout.program.outputs.entries().flat_map(|(id, output)| {
        output.steps.iter().filter_map(move |step| if let Step::Assign(each) = step { Some((id, *each)) } else { None })
    });
    assignments.filter_map(finding).collect()
}

pub fn octal_number(layout: &Layout, _: Option<&Link<'_>>) -> Findings {
    let mut findings = Vec::new();
    for expression in layout.program.expressions().filter(|_| !layout.program.dialect.has(Switch::NoOctal)) {
        expression.walk(&mut |part| {
            if let Term::Number { value, as_decimal: Some(_), .. } = part.term {
                let text = part.place.text().trim_matches(|letter: char| !letter.is_ascii_alphanumeric());
                let rest = text.trim_start_matches('0');
                let warning = Diagnostic::advice(format!("`{text}` is octal, and means {value}"));
                findings.push(warning.at(part.place.clone(), "").note(format!("write `0x{rest}` or `{rest}`")));
            }
        });
    }
    findings
}
