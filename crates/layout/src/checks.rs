//! The checks that a layout must pass.

use std::sync::Arc;

use bstr::ByteSlice;
use hashbrown::HashSet;
use tsugi_base::diagnostics::Kind;
use tsugi_base::{Diagnostic, Diagnostics, IdVec, units};
use tsugi_script::{Place, Term};

use crate::Dialect;
use crate::{FileId, InputFile, InputSection, Layout, OutputId, RegionId, SectionId, Traits};

/// The inputs as messages describe them.
pub struct Described<'d, 'a> {
    pub files: &'d IdVec<FileId, InputFile<'a>>,
    pub sections: &'d IdVec<SectionId, InputSection<'a>>,
}

impl Layout {
    pub fn has_misfit(&self) -> bool {
        self.state.regions.iter().any(|used| used.misfit.is_some())
    }

    /// Reports sections that lie outside their regions, or where they cannot work.
    pub fn check_regions(&self, inputs: &Described<'_, '_>, diagnostics: &Diagnostics) {
        for (region, used) in self.state.regions.entries() {
            if let Some((output, is_load_image)) = used.misfit {
                diagnostics.report(self.misfit(region, output, is_load_image));
            }
        }
        self.check_banks(diagnostics);
        self.check_thread_locals(diagnostics);
        let unplaced = self.members.iter().flatten().filter(|&&member| self.state.positions[member].rule.is_none());
        let mut unplaced: Vec<SectionId> = unplaced.copied().collect();
        unplaced.sort_unstable();
        unplaced.dedup();
        diagnostics.report_all(unplaced.into_iter().map(|id| {
            let section = &inputs.sections[id];
            let (name, file, size) = (section.name.as_bstr(), inputs.files[section.file], units::size(section.size));
            Diagnostic::error(format!(
                "section `{name}` of {file} ({size}) fits in none of the regions that its rules name"
            ))
        }));
    }

    fn misfit(&self, region: RegionId, id: OutputId, is_load_image: bool) -> Diagnostic {
        let (output, placed, used) = (&self.program.outputs[id], &self.state.outputs[id], &self.state.regions[region]);
        let (name, region_name) = (&output.name, &self.program.regions[region].name);
        let trailer = &output.syntax.trailer;
        let written = if is_load_image { &trailer.load_region } else { &trailer.region };
        let declared = self.program.regions[region].syntax.as_ref().filter(|_| output.is_orphan).map(|it| &it.name);
        let place = declared.or(written.as_ref()).unwrap_or(&output.syntax.name).place.clone();
        let placed = placed.banked.image.filter(|_| is_load_image).map_or(placed, |image| &self.state.outputs[image]);
        let start = if is_load_image { placed.load_address } else { placed.address };
        let limit = used.origin.wrapping_add(used.length);
        if !used.admits_end(start) && (start < used.origin || output.syntax.address.is_some()) {
            let message = format!("section `{name}` at {start:#x} is not within region `{region_name}`");
            return Diagnostic::error(message).at(place, format!("{:#x} to {limit:#x}", used.origin));
        }
        let needed = used.cursor.max(start.wrapping_add(placed.size)).wrapping_sub(used.origin);
        let over = units::bytes(needed.wrapping_sub(used.length));
        let message = format!("section `{name}` does not fit in region `{region_name}`: {over} over");
        let label = format!("{}; {} needed", units::size(used.length), units::size(needed));
        Diagnostic::error(message).of_kind(Kind::RegionOverflow(region_name.as_str().into())).at(place, label)
    }

    /// Each thread gets a copy of one range of addresses, so nothing else may lie among the thread-local sections.
    fn check_thread_locals(&self, diagnostics: &Diagnostics) {
        let is_thread_local = |id: &OutputId| self.state.outputs[*id].traits.contains(Traits::THREAD_LOCAL);
        let allocated = self.present_outputs().filter(|&id| self.state.outputs[id].traits.contains(Traits::ALLOCATED));
        let mut sections: Vec<OutputId> = allocated.filter(|&id| self.state.outputs[id].size != 0).collect();
        let intruder = |sections: &[OutputId]| {
            let mut rest = sections.iter().copied().skip_while(|id| !is_thread_local(id)).skip_while(is_thread_local);
            rest.next().zip(rest.find(is_thread_local))
        };
        // With PHDRS, the script says what the range is.
        if !self.program.program_headers.is_empty()
            || self.program.dialect != Dialect::GNU
            || intruder(&sections).is_none()
        {
            return;
        }
        sections.sort_by_key(|&id| self.state.outputs[id].load_address);
        if let Some((between, later)) = intruder(&sections) {
            let [between, later] = [between, later].map(|id| &self.program.outputs[id].syntax.name);
            let error = Diagnostic::error(format!("section `{}` lies among the thread-local sections", between.text));
            diagnostics.report(error.at(between.place.clone(), format!("move it behind `{}`", later.text)));
        }
    }

    /// Reports sections that overlap, have no region or pass the end of the address space.
    pub fn check_addresses(&self, last_address: u64, requires_regions: bool, diagnostics: &Diagnostics) {
        let placed = |id: OutputId| &self.state.outputs[id];
        let place = |id: OutputId| self.program.outputs[id].syntax.name.place.clone();
        let mut occupying: Vec<OutputId> =
            self.present_outputs().filter(|&id| placed(id).traits.occupies_memory()).collect();
        for &id in &occupying {
            let (output, size) = (&self.program.outputs[id], placed(id).size);
            let needs_region = (requires_regions && output.syntax.address.is_none()) || placed(id).has_fixed_region;
            if needs_region && self.program.regions.len() > 1 && placed(id).region == Some(RegionId::unbounded()) {
                let error = Diagnostic::error(format!("no memory region is specified for section `{}`", output.name));
                diagnostics
                    .report(error.at(place(id), "").note("no region's attributes admit it; name one with `> REGION`"));
            }
            let wraps = |start: u64| {
                size != 0 && (start & last_address).checked_add(size - 1).is_none_or(|last| last > last_address)
            };
            if wraps(placed(id).address) || wraps(placed(id).load_address) {
                let message = format!("section `{}` runs past the end of the address space", output.name);
                diagnostics.report(Diagnostic::error(message).at(place(id), ""));
            }
        }
        occupying.retain(|&id| placed(id).size != 0);
        let report_overlaps = |sections: &[OutputId], start: &dyn Fn(OutputId) -> u64, what: &str| {
            let range = |id| format!("{:#x} to {:#x}", start(id), start(id).wrapping_add(placed(id).size));
            for pair in sections.windows(2).filter(|pair| start(pair[1]) - start(pair[0]) < placed(pair[0]).size) {
                let [first, second] = [pair[0], pair[1]].map(|id| &self.program.outputs[id].name);
                let error = Diagnostic::error(format!("the {what} of sections `{first}` and `{second}` overlap"));
                diagnostics.report(error.at(place(pair[0]), range(pair[0])).at(place(pair[1]), range(pair[1])));
            }
        };
        occupying.sort_by_key(|&id| (placed(id).load_address, placed(id).address));
        let loaded: Vec<OutputId> =
            occupying.iter().copied().filter(|&id| placed(id).traits.contains(Traits::LOADED)).collect();
        report_overlaps(&loaded, &|id| placed(id).load_address, "load addresses");
        // Two sections that start at one address are taken for an overlay, and then run addresses go unchecked.
        occupying.sort_by_key(|&id| placed(id).address);
        if !occupying.windows(2).any(|pair| placed(pair[0]).address == placed(pair[1]).address) {
            report_overlaps(&occupying, &|id| placed(id).address, "addresses");
        }
    }

    /// Warns of each section that does not start where the one before it ends, or where the script says.
    pub fn report_alignment_gaps(&self, diagnostics: &Diagnostics) {
        for id in self.present_outputs() {
            let (placed, name) = (&self.state.outputs[id], &self.program.outputs[id].name);
            if placed.alignment_gap != 0 {
                let (gap, address) = (placed.alignment_gap, placed.address);
                let message = format!("alignment moves the start of section `{name}` by {gap}, to {address:#x}");
                diagnostics.report(Diagnostic::warning(message).of_lint("section-alignment"));
            }
        }
    }

    /// Warns of each section that may spill from the first output section that matches it into a later one.
    pub fn report_further_rules(&self, inputs: &Described<'_, '_>, diagnostics: &Diagnostics) {
        for (rule, members) in self.members.entries() {
            let further = self.program.rules[rule].output;
            for &member in members {
                let section = &inputs.sections[member];
                let Some(first) =
                    self.state.positions[member].output.filter(|&first| first != further && section.size != 0)
                else {
                    continue;
                };
                let [first, further] = [first, further].map(|id| &self.program.outputs[id].name);
                let (name, file) = (section.name.as_bstr(), inputs.files[section.file]);
                diagnostics.report(
                    Diagnostic::warning(format!(
                        "section `{name}` of {file} goes to `{further}` if it does not fit in `{first}`"
                    ))
                    .of_lint("may-spill"),
                );
            }
        }
    }

    /// The reads of symbols whose sections are not in the output, as far as the program depends on their values.
    /// `is_referenced` tells whether a section in the output refers to a name.
    pub fn reads_of_dropped_symbols(&self, is_referenced: &dyn Fn(&str) -> bool) -> Vec<&(String, Place)> {
        let (program, reads) = (&self.program, &self.state.reads_of_dropped);
        if reads.is_empty() {
            return Vec::new();
        }
        let key = |place: &Place| (Arc::as_ptr(&place.source), place.range.start);
        let used = program.assignments.iter().filter(|each| each.moves_dot() || is_referenced(&each.target.text));
        let mut pending: Vec<_> = used.map(|each| &each.value).chain(program.unassigned_expressions()).collect();
        let (mut names, mut places) = (HashSet::new(), HashSet::new());
        while let Some(expression) = pending.pop() {
            expression.walk(&mut |part| {
                let Term::Symbol(name) = &part.term else { return };
                places.insert(key(&part.place));
                if names.insert(name) {
                    pending.extend(program.assignments_to(name).iter().map(|&id| &program.assignments[id].value));
                }
            });
        }
        reads.iter().filter(|(_, place)| places.remove(&key(place))).collect()
    }
}
