//! GNU properties: what the loader may rely on in all the code, and what any of it needs.

use std::collections::BTreeMap;

use object::elf;
use tsugi_base::diagnostics::Severity;
use tsugi_base::{Diagnostic, Diagnostics};
use tsugi_layout::FileId;

use crate::cpu::{Cpu, Joining};
use crate::format::Property;
use crate::format::properties::properties;
use crate::inputs::{Inputs, Role};
use crate::options::{GCS, Options};

const X86_NEEDED_ISA: u32 = 0xc000_8002;

/// `GNU_PROPERTY_1_NEEDED`, and its bit which says that other modules' symbols are reached only through the GOT.
const NEEDS: u32 = 0xb000_8000;
const INDIRECT_ACCESS: u32 = 1;

pub struct Merged {
    /// The description of the output's note. Empty if there is nothing to say.
    pub list: Vec<u8>,
    pub features: u32,
}

/// What the files say of one 32-bit property.
#[derive(Default)]
struct Tally {
    in_all: u32,
    in_any: u32,
    files: usize,
}

fn of_file(inputs: &Inputs, file: FileId) -> impl Iterator<Item = Property> {
    let bodies = inputs.tables[file].unusual.iter().map(|&id| &inputs.bodies[id]);
    bodies.filter(|body| body.role == Role::Properties).flat_map(|body| properties(body.data, inputs.target.identity()))
}

/// A file that repeats a property still counts once.
fn bits_of_file(inputs: &Inputs, file: FileId, cpu: &dyn Cpu) -> BTreeMap<u32, u32> {
    let implied = Some((cpu.features().property, cpu.implied_features(file))).filter(|implied| implied.1 != 0);
    let mut own = BTreeMap::new();
    for (kind, bits) in of_file(inputs, file).filter_map(|own| Some((own.kind, own.bits()?))).chain(implied) {
        *own.entry(kind).or_default() |= bits;
    }
    own
}

/// Names the files that lack a feature which the options ask about.
pub fn check_features(inputs: &Inputs, cpu: &dyn Cpu, options: &Options, diagnostics: &Diagnostics) {
    let dynamic = &options.dynamic;
    // On x86, GNU ld says nothing of a mark that is forced.
    let is_x86 = matches!(inputs.target.machine, elf::EM_X86_64 | elf::EM_386);
    let asked =
        (dynamic.expected_features | dynamic.required_features) & if is_x86 { !dynamic.forced_features } else { !0 };
    let wanted @ 1.. = asked | dynamic.doubted_features else { return };
    let features = cpu.features();
    for (file, _) in inputs.tables.entries().filter(|(_, table)| table.sections().next().is_some()) {
        let lacking = wanted & !bits_of_file(inputs, file, cpu).get(&features.property).unwrap_or(&0);
        let is_error = lacking & dynamic.required_features != 0;
        let lacking: Vec<&str> =
            (0..).zip(features.names).filter(|(bit, _)| lacking >> bit & 1 != 0).map(|own| *own.1).collect();
        if !lacking.is_empty() {
            let severity = Severity::error_if(is_error);
            let (file, lacking) = (inputs.origins[file], lacking.join(" or "));
            diagnostics.report(
                Diagnostic::of_severity(severity, format!("{file} is not marked as fit for {lacking}"))
                    .of_lint("missing-protection"),
            );
        }
    }
}

/// The loader turns the guarded control stack off if one library is not fit for it.
pub fn check_libraries(inputs: &Inputs, cpu: &dyn Cpu, features: u32, options: &Options, diagnostics: &Diagnostics) {
    let Some(severity) = options.lld.unguarded_libraries.filter(|_| features & GCS != 0) else { return };
    for object in inputs.symbols.shared.libraries.iter().map(|library| &library.object) {
        let notes = object.sections().filter(|header| object.section_name(header) == b".note.gnu.property");
        let mut all =
            notes.flat_map(|header| properties(object.contents(&header).unwrap_or_default(), inputs.target.identity()));
        if !all.any(|own| own.kind == cpu.features().property && own.bits().is_some_and(|bits| bits & GCS != 0)) {
            let message = format!("{} is not marked as fit for GCS", object.origin);
            diagnostics.report(Diagnostic::of_severity(severity, message).of_lint("missing-protection"));
        }
    }
}

pub fn merge(inputs: &Inputs, cpu: &dyn Cpu, options: &Options) -> Merged {
    let (bits, order) = (merged_bits(inputs, cpu, options), inputs.target.order);
    let mut all: BTreeMap<u32, Vec<u8>> = bits.iter().map(|(&kind, &bits)| (kind, order.u32(bits).into())).collect();
    all.extend(cpu.own_property(order));
    let word = inputs.target.word_size() as usize;
    for Property { kind, data, .. } in inputs.files.ids().flat_map(|file| of_file(inputs, file)) {
        let is_stack_size = kind == elf::GNU_PROPERTY_STACK_SIZE.0 && data.len() == word;
        if is_stack_size || (kind == elf::GNU_PROPERTY_NO_COPY_ON_PROTECTED.0 && data.is_empty()) {
            // The largest value wins.
            let known = all.entry(kind).or_default();
            if known.is_empty() || order.number(data) > order.number(known) {
                *known = data.into();
            }
        }
    }
    let mut list = Vec::new();
    for (kind, data) in all {
        list.extend(order.words(&[kind, data.len() as u32]));
        list.extend(data);
        list.resize(list.len().next_multiple_of(word), 0);
    }
    Merged { list, features: bits.get(&cpu.features().property).copied().unwrap_or(0) }
}

fn merged_bits(inputs: &Inputs, cpu: &dyn Cpu, options: &Options) -> BTreeMap<u32, u32> {
    let count = inputs.files.iter().skip(1).filter(|file| !file.is_just_symbols).count();
    let mut tallies: BTreeMap<u32, Tally> = BTreeMap::new();
    for (kind, bits) in inputs.files.ids().flat_map(|file| bits_of_file(inputs, file, cpu)) {
        let tally = tallies.entry(kind).or_insert(Tally { in_all: u32::MAX, ..Tally::default() });
        *tally = Tally { in_all: tally.in_all & bits, in_any: tally.in_any | bits, files: tally.files + 1 };
    }
    let forced = [
        (cpu.features().property, options.dynamic.forced_features),
        (X86_NEEDED_ISA, options.dynamic.needed_isa_levels),
        (NEEDS, if options.dynamic.has_indirect_access == Some(true) { INDIRECT_ACCESS } else { 0 }),
    ];
    for (kind, bits) in forced.into_iter().filter(|forced| forced.1 != 0) {
        let tally = tallies.entry(kind).or_default();
        let in_all = if tally.files >= count { tally.in_all | bits } else { bits };
        *tally = Tally { in_all, in_any: tally.in_any | bits, files: count };
    }
    if let (Some(false), Some(tally)) = (options.dynamic.has_indirect_access, tallies.get_mut(&NEEDS)) {
        tally.in_any &= !INDIRECT_ACCESS;
    }
    if let Some(tally) = tallies.get_mut(&cpu.features().property) {
        tally.in_all &= !options.lld.cleared_features;
    }
    let join = |(kind, Tally { in_all, in_any, files })| {
        let joining = match kind {
            0xb000_0000..=0xb000_7fff => Joining::Feature,
            0xb000_8000..=0xb000_ffff => Joining::Need,
            _ => cpu.joining_of(kind)?,
        };
        match joining {
            Joining::Feature => (in_all != 0 && files >= count).then_some((kind, in_all)),
            Joining::Need => (in_any != 0).then_some((kind, in_any)),
            Joining::Use => (files >= count).then_some((kind, in_any)),
        }
    };
    tallies.into_iter().filter_map(join).collect()
}
