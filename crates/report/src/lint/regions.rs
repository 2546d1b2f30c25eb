//! The `MEMORY` command.

use tsugi_base::{Diagnostic, units};
use tsugi_layout::Layout;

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
            let warning =
                [furthest, region].into_iter().fold(Diagnostic::warning(message), |warning, (range, name)| {
                    warning.at(name.place.clone(), format!("{:#x} to {:#x}", range.start, range.end))
                });
            findings.push(warning.note("each is filled on its own; for a second name of one memory, use REGION_ALIAS"));
        }
        if region.0.end > furthest.0.end {
            furthest = region;
        }
    }
    findings
}
