//! The `MEMORY` command.

use tsugi_base::{Diagnostic, units};
use tsugi_layout::Layout;
use tsugi_script::{Expression, Region, Term};

use super::{Findings, Link};
use crate::placement::bounds;

pub fn overlapping(layout: &Layout, _: Option<&Link<'_>>) -> Findings {
    let declared = layout.program.regions.entries();
    let mut regions: Vec<_> =
        declared.filter_map(|(id, region)| Some((bounds(layout, id)?, &region.syntax.as_ref()?.name))).collect();
    regions.retain(|(range, _)| !range.is_empty());
    regions.sort_by_key(|(range, _)| range.start);
    let mut findings = Vec::new();
    let Some(mut furthest) = regions.first() else { return findings };
    for region in &regions[1..] {
        let shared = furthest.0.end.min(region.0.end).saturating_sub(region.0.start);
        if shared != 0 {
            let message =
                format!("regions `{}` and `{}` share {}", furthest.1.text, region.1.text, units::size(shared));
            let warning = [furthest, region].into_iter().fold(Diagnostic::advice(message), |warning, (range, name)| {
                warning.at(name.place.clone(), format!("{:#x} to {:#x}", range.start, range.end))
            });
            let (first, second, room) = (&furthest.1.text, &region.1.text, region.0.start - furthest.0.start);
            let fix = if room == 0 {
                format!(
                    "for a second name, remove `{second}` and write `REGION_ALIAS(\"{second}\", {first})` below MEMORY"
                )
            } else {
                format!("end `{first}` where `{second}` starts, with `LENGTH = {room:#x}`")
            };
            findings.push(warning.note(format!("each is filled on its own; {fix}")));
        }
        if region.0.end > furthest.0.end {
            furthest = region;
        }
    }
    findings
}

/// A link stops at such an expression by itself. The layout engine reports the regions that sections name.
pub fn undeclared_in_expressions(layout: &Layout, link: Option<&Link<'_>>) -> Findings {
    let mut findings = Vec::new();
    for expression in layout.program.expressions().filter(|_| link.is_none()) {
        expression.walk(&mut |part| {
            if let Some(name) = part.term.region()
                && layout.program.find_region(name).is_none()
            {
                let warning = Diagnostic::advice(format!("region `{name}` is not declared"));
                findings.push(warning.at(part.place.clone(), "a link that needs this value fails"));
            }
        });
    }
    findings
}

/// `reading` is the `ORIGIN` or `LENGTH` of `read`, in the declaration of `reader`.
fn later_bound_remedy(reading: &Expression, read: Option<&Region>, reader: &Region) -> String {
    let Some(read) = read else { return format!("declare that region above `{}`", reader.name.text) };
    let reads_region = |expression: &Expression| {
        let mut reads = false;
        expression.walk(&mut |part| reads |= matches!(part.term, Term::Origin(_) | Term::Length(_)));
        reads
    };
    let bound = if matches!(reading.term, Term::Origin(_)) { &read.origin } else { &read.length };
    // A region that is computed from others may not be able to move up.
    if !reads_region(&read.origin) && !reads_region(&read.length) {
        format!("declare `{}` above `{}`", read.name.text, reader.name.text)
    } else if !reads_region(bound) {
        format!("write `({})` in its place", bound.place.on_one_line())
    } else {
        "write the number in its place".to_owned()
    }
}

pub fn read_too_early(layout: &Layout, _: Option<&Link<'_>>) -> Findings {
    let mut findings = Vec::new();
    for (id, region) in layout.program.regions.entries().filter_map(|(id, region)| Some((id, region.syntax.as_ref()?)))
    {
        for (bound, has_own_origin) in [(&region.origin, false), (&region.length, true)] {
            bound.walk(&mut |part| {
                let (name, value, is_own_known) = match &part.term {
                    Term::Origin(name) => (name, "0", has_own_origin),
                    Term::Length(name) => (name, "-1", false),
                    _ => return,
                };
                let read = layout.program.find_region(name).filter(|&read| read > id || (read == id && !is_own_known));
                if let Some(read) = read {
                    let warning = Diagnostic::advice(format!("`{}` reads as {value} here", part.place.on_one_line()))
                        .at(part.place.clone(), format!("region `{name}` has no bounds yet"));
                    findings.push(warning.note(later_bound_remedy(
                        part,
                        layout.program.regions[read].syntax.as_ref(),
                        region,
                    )));
                }
            });
        }
    }
    findings
}
