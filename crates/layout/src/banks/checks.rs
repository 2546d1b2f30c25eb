//! The mistakes that come with `RESERVE`, `> A | B` and `PACK`, and the segments that keep clear of reserved ranges.

use std::ops::Range;

use object::elf;
use tsugi_base::{Diagnostic, Diagnostics};
use tsugi_script::{SectionProperty, Term};

use super::uses::{Users, Uses};
use crate::{Layout, OutputId, Placed, Reserved, Segment, Traits};

/// A section that lies in a reserved range.
pub(super) struct Trespass<'l> {
    id: OutputId,
    pub addresses: Range<u64>,
    is_load_image: bool,
    pub reserved: &'l Reserved,
}

impl Layout {
    /// The first reserved range that has any of these addresses.
    pub(crate) fn reserved_in(&self, addresses: &Range<u64>) -> Option<&Reserved> {
        let meets = |it: &&Reserved| it.range.start.max(addresses.start) < it.range.end.min(addresses.end);
        self.state.reserved.iter().find(meets)
    }

    pub(super) fn trespasses(&self) -> Vec<Trespass<'_>> {
        let mut found = Vec::new();
        for id in self.present_outputs().filter(|&id| self.state.outputs[id].traits.occupies_memory()) {
            let placed = &self.state.outputs[id];
            let image = (placed.load_address != placed.address).then_some((placed.load_address, true));
            for (start, is_load_image) in [(placed.address, false)].into_iter().chain(image) {
                let addresses = start..start.saturating_add(placed.size);
                if let Some(reserved) = self.reserved_in(&addresses) {
                    found.push(Trespass { id, addresses, is_load_image, reserved });
                }
            }
        }
        found
    }

    /// Whether another plan could do no better.
    pub fn fits(&self, last_address: u64) -> bool {
        let overlaps = Diagnostics::default();
        self.check_addresses(last_address, false, &overlaps);
        !self.has_misfit() && self.state.backward_move.is_none() && self.trespasses().is_empty() && overlaps.is_empty()
    }

    pub(crate) fn check_banks(&self, diagnostics: &Diagnostics) {
        if !self.state.banks.is_used {
            return;
        }
        diagnostics.report_all(self.state.backward_move.into_iter().flat_map(|it| self.program.backward_move(it).0));
        diagnostics.report_all(self.present_outputs().filter_map(|id| self.spread_thread_data(id)));
        for Trespass { id, addresses, is_load_image, reserved } in self.trespasses() {
            let owner = self.state.outputs[id].banked.image_of;
            let (output, is_load_image) =
                (&self.program.outputs[owner.unwrap_or(id)], is_load_image || owner.is_some());
            let (subject, given, remedy) = match is_load_image {
                true => {
                    ("the load image of section", &output.syntax.load_address, "`AT> REGION` in place of `AT(...)`")
                }
                false => {
                    ("section", &output.syntax.address, "`> REGION`, and no address or move of `.` that leads there,")
                }
            };
            let place = given.as_ref().map_or(&output.syntax.name.place, |address| &address.place);
            let error = Diagnostic::error(format!("{subject} `{}` lies in a reserved range", output.name))
                .at(place.clone(), format!("{:#x} to {:#x}", addresses.start, addresses.end))
                .at(reserved.place.clone(), format!("{:#x} to {:#x}", reserved.range.start, reserved.range.end));
            diagnostics.report(error.note(format!("with {remedy} it goes around the range")));
        }
    }

    fn spread_thread_data(&self, id: OutputId) -> Option<Diagnostic> {
        let output = &self.program.outputs[id];
        let is_thread_local = |part: OutputId| self.state.outputs[part].traits.contains(Traits::THREAD_LOCAL);
        let is_at_fault =
            self.whole_of(id) == id && !output.spread.is_empty() && self.parts_of(id).any(is_thread_local);
        let second = output.spread_names.get(1).filter(|_| is_at_fault)?;
        let error = Diagnostic::error(format!("section `{}` is thread-local, and cannot be split", output.name));
        Some(error.at(second.place.clone(), "").note("each thread gets one block of such data; name one region"))
    }

    /// Reports the symbols that cannot be right. `uses` says whether an object refers to a symbol of the script.
    pub fn check_bounds(&self, uses: &dyn Fn(&str) -> bool, diagnostics: &Diagnostics) {
        let [by_program, by_any] = [Users::Program, Users::Assertions].map(|it| Uses::new(&self.program, it, uses));
        for id in self.wholes() {
            let (output, trailer) = (&self.program.outputs[id], &self.program.outputs[id].syntax.trailer);
            let name = &output.name;
            let spread = output.spread_names.get(1).filter(|_| !output.spread.is_empty());
            for (second, bound) in
                spread.iter().flat_map(|it| self.bounds_in_use(id, &by_any).into_iter().map(move |bound| (it, bound)))
            {
                let message = format!("`{}` is used, but cannot bound `{name}`, which is split", bound.on_one_line());
                let error =
                    Diagnostic::error(message).at(bound, "").at(second.place.clone(), "a part of it may lie here");
                let error =
                    error.note("to copy or clear it, put INIT_TABLE in the script and call `tsugi_init_memory`");
                diagnostics.report(error.note("give a table, a heap or a stack a section of its own, in one region"));
            }
            let Some(packing) = trailer.packing.as_ref().filter(|it| it.method != tsugi_script::PackingMethod::Copy)
            else {
                continue;
            };
            let is_source = |it: &&tsugi_script::Expression| matches!(&it.term, Term::Symbol(name) if uses(name));
            let loads =
                by_program.properties_of(name).filter(|&(property, _)| property == SectionProperty::LoadAddress);
            let given = output.syntax.load_address.iter().filter(is_source).map(|address| &address.place);
            for source in loads.map(|(_, place)| place).chain(given) {
                let message = format!("the program uses `{}`, but `{name}` is stored packed", source.on_one_line());
                let error = Diagnostic::error(message).at(source.clone(), "").at(packing.place.clone(), "");
                let error =
                    error.note("INIT_TABLE unpacks it: call `tsugi_init_memory` in place of the code that copies");
                diagnostics.report(error.note("for the end of the image, put a symbol in a section behind this one"));
            }
        }
    }

    /// Warns if the region of this section starts with nothing, because its first input was too large to lie there.
    pub fn check_origin_is_used(&self, id: OutputId, diagnostics: &Diagnostics) {
        let Some(region) = self.state.outputs[id].region else { return };
        let is_in_region =
            |&other: &OutputId| self.state.outputs[other].region == Some(region) && self.state.outputs[other].size != 0;
        let (origin, Some(first)) = (self.state.regions[region].origin, self.present_outputs().find(is_in_region))
        else {
            return;
        };
        let (output, placed) = (&self.program.outputs[first], &self.state.outputs[first]);
        if placed.banked.floor().is_some() && self.reserved_in(&(origin..origin.saturating_add(1))).is_none() {
            let (name, address) = (&output.name, placed.address);
            let message =
                format!("`{name}` starts at {address:#x}, and nothing lies at {origin:#x}, where its region starts");
            let warning = Diagnostic::warning(message)
                .of_lint("empty-origin")
                .at(output.syntax.name.place.clone(), "its first input does not fit before the reserved range");
            diagnostics.report(
                warning
                    .note("give what the CPU starts with a section of its own, and compile with -ffunction-sections"),
            );
        }
    }

    /// Warns if a section has gone behind a hole, and start-up code that works by symbols has none for its new start.
    pub fn check_start_is_known(&self, id: OutputId, uses: &dyn Fn(&str) -> bool, diagnostics: &Diagnostics) {
        let (placed, output) = (&self.state.outputs[id], &self.program.outputs[id]);
        let used = self.state.script_symbols().filter(|(name, _)| uses(name));
        let values: Vec<u64> = used.map(|(_, symbol)| self.state.value_of(symbol)).collect();
        let starts = [
            (placed.banked.floor(), placed.address, ""),
            (placed.banked.load_floor(), placed.load_address, "the load image of "),
        ];
        for (_, address, subject) in starts.into_iter().filter(|it| it.0.is_some() && !values.contains(&it.1)) {
            let message = format!("{subject}`{}` goes behind a reserved range, to {address:#x}", output.name);
            let warning = Diagnostic::warning(message)
                .of_lint("moved-by-reserve")
                .at(output.syntax.name.place.clone(), "no symbol in use has that address");
            diagnostics
                .report(warning.note("start-up code that expects it behind its neighbour goes wrong; use INIT_TABLE"));
        }
    }

    /// A segment is loaded with its gaps. So it ends before a reserved range, and where the next section is elsewhere.
    pub(crate) fn separate_banks(&self, segments: Vec<Segment>) -> Vec<Segment> {
        let are_joined = |&one: &OutputId, &other: &OutputId| {
            let [one, other] = [one, other].map(|id| &self.state.outputs[id]);
            let distance = |placed: &Placed| placed.load_address.wrapping_sub(placed.address);
            let gaps = [one.end()..other.address, one.load_address.wrapping_add(one.size)..other.load_address];
            let stores_zeros = one.banked.image.is_some() && other.traits.contains(Traits::LOADED);
            (one.region, distance(one)) == (other.region, distance(other))
                && !stores_zeros
                && gaps.iter().all(|gap| self.reserved_in(gap).is_none())
        };
        let divide = |segment: Segment| {
            if segment.kind != elf::PT_LOAD || segment.sections.is_empty() {
                return vec![segment];
            }
            let runs = segment.sections.chunk_by(are_joined).map(<[_]>::to_vec).enumerate();
            let of_run = |(index, sections)| match index {
                0 => Segment { sections, ..segment.clone() },
                _ => Segment { given_flags: segment.given_flags, ..Segment::new(elf::PT_LOAD, sections) },
            };
            runs.map(of_run).collect()
        };
        segments.into_iter().flat_map(divide).collect()
    }
}
