//! What is stored in the image, and where.

use object::elf;
use tsugi_base::{Diagnostic, units};
use tsugi_layout::{Layout, Output, OutputId, Placed, RegionId, SectionId, Step, Traits};
use tsugi_script::{Binary, Expression, Linker, SectionKind, Term};

use super::{Findings, LOADED_IN_RAM, Link, NOLOAD_DROPS_DATA, and_more};
use crate::placement::{bounds, region_at};

/// Fewer stored zeros than this are not worth a change to the script.
const NOTABLE_ZEROS: u64 = 256;

type Section<'l> = (OutputId, &'l Output, &'l Placed);

/// The sections that have bytes in the image.
fn stored(layout: &Layout) -> impl Iterator<Item = Section<'_>> {
    let sections = layout.present_outputs().map(|id| (id, &layout.program.outputs[id], &layout.state.outputs[id]));
    sections.filter(|(_, _, placed)| placed.size != 0 && placed.traits.contains(Traits::ALLOCATED | Traits::LOADED))
}

/// Those of them that are stored in one place and run in another.
pub(super) fn copied(layout: &Layout) -> impl Iterator<Item = Section<'_>> {
    stored(layout).filter(|(_, _, placed)| placed.load_address != placed.address)
}

/// The sections that are packed, each with its image.
fn packed(layout: &Layout) -> impl Iterator<Item = (OutputId, &Output, &Placed, &Placed)> {
    stored(layout).filter_map(|(_, _, image)| {
        let id = image.banked.image_of?;
        Some((id, &layout.program.outputs[id], &layout.state.outputs[id], image))
    })
}

pub fn overflow(layout: &Layout, _: &Link<'_>) -> Findings {
    let finding = |(_, output, placed): Section<'_>| {
        let (start, last) = (placed.load_address, placed.load_address.saturating_add(placed.size - 1));
        // An image that starts just where a full region ends has overflowed it too.
        let region = region_at(layout, start, None).or_else(|| region_at(layout, start.checked_sub(1)?, None))?;
        let mut ranges = layout.program.regions.ids().filter_map(|id| bounds(layout, id));
        if output.load_region.is_some() || ranges.any(|range| range.contains(&start) && range.contains(&last)) {
            return None;
        }
        let over = units::bytes(last.saturating_sub(bounds(layout, region)?.end).saturating_add(1));
        let length = last.saturating_sub(bounds(layout, region)?.start).saturating_add(1);
        let (name, region) = (&output.name, &layout.program.regions[region].name);
        let place = output.syntax.load_address.as_ref().map_or(&output.syntax.name.place, |written| &written.place);
        let warning = Diagnostic::advice(format!("the load image of `{name}` ends {over} past region `{region}`"))
            .at(place.clone(), format!("{} at {start:#x}", units::size(placed.size)));
        let fix = format!("free {over} in `{region}` or, if the device has the room, write `LENGTH = {length:#x}`");
        Some(warning.note(fix).note(format!("`AT> {region}` counts the image against the region; `AT(...)` does not")))
    };
    let images = packed(layout).map(|(id, output, _, image)| (id, output, image));
    copied(layout).chain(images).filter_map(finding).collect()
}

/// Attributes do not tell: flash is often `rwx`, and RAM for code `rx`.
fn is_named_as_ram(region: &str) -> bool {
    let name = region.to_ascii_lowercase().replace("program", "").replace("param", "");
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let non_volatile = ["flash", "rom", "fram", "mram", "nvram", "rram"];
    has(&["ram", "tcm", "ccm", "ddr", "imem", "ilm"]) && !has(&non_volatile)
}

pub fn loaded_in_ram(layout: &Layout, _: &Link<'_>) -> Findings {
    let region_of = |placed: &Placed| region_at(layout, placed.address, placed.region);
    let is_writable = |region| {
        let syntax = layout.program.regions[region].syntax.as_ref()?;
        let [plain, _] = syntax.attribute_letters(Linker::Gnu);
        (!syntax.attributes.is_empty()).then(|| plain.contains('w'))
    };
    // The image belongs where copied sections are stored, or else where code runs that cannot be written to.
    let code = stored(layout).find(|(_, _, placed)| placed.traits.contains(Traits::CODE));
    let in_rom = code.filter(|(_, _, placed)| region_of(placed).and_then(is_writable) == Some(false));
    let filled = || copied(layout).chain(packed(layout).map(|(id, output, placed, _)| (id, output, placed)));
    let Some((_, _, sample)) = filled().next().or(in_rom) else { return Vec::new() };
    let Some(flash) = region_at(layout, sample.stated_load_address(), None) else { return Vec::new() };
    // A program that starts from RAM is put there by a debugger or a boot loader, and its variables with it.
    if is_named_as_ram(&layout.program.regions[flash].name) {
        return Vec::new();
    }
    // So is one that copies nothing, and whose two regions are halves of one memory.
    let adjoins =
        |ram| bounds(layout, flash).zip(bounds(layout, ram)).is_some_and(|(flash, ram)| flash.end == ram.start);
    let rams: hashbrown::HashSet<_> = filled().filter_map(|(_, _, placed)| region_of(placed)).collect();
    let stray_region = |placed: &Placed| {
        let region = region_of(placed).filter(|&region| region != flash && placed.load_address == placed.address)?;
        let holds_variables = !placed.traits.contains(Traits::READ_ONLY) && is_writable(region) == Some(true);
        (rams.contains(&region) || (rams.is_empty() && holds_variables && !adjoins(region))).then_some(region)
    };
    let mut strays: Vec<_> = stored(layout).filter_map(|section| Some((stray_region(section.2)?, section))).collect();
    strays.retain(|(_, (_, output, _))| !output.syntax.name.place.silences(LOADED_IN_RAM));
    strays.sort_by_key(|&(region, (_, output, _))| (region, output.is_orphan));
    let finding = |group: &[(RegionId, Section<'_>)]| {
        let (region, (_, output, placed)) = group[0];
        let span = units::size(placed.address.abs_diff(sample.stated_load_address()));
        let [ram, flash] = [region, flash].map(|id| &layout.program.regions[id].name);
        let name = and_more(format!("`{}`", output.name), group.len() - 1);
        Diagnostic::advice(format!("{name} is stored in `{ram}`, {span} away from the image in `{flash}`"))
            .at(output.syntax.name.place.clone(), "a raw image spans that gap, and a reset does not restore this")
            .note(format!("add `AT> {flash}` and copy it at start-up, or `(NOLOAD)` if it needs no values"))
    };
    strays.chunk_by(|a, b| a.0 == b.0).map(finding).collect()
}

pub fn stored_zeros(layout: &Layout, link: &Link<'_>) -> Findings {
    let finding = |(id, output, placed): Section<'_>| {
        let variables = layout.inputs_of(id).filter(|&member| link.sections[member].kind == elf::SHT_NOBITS);
        let variables = variables.map(|member| (link.sections[member].size, Zeros::Variables(member)));
        let has_fill =
            output.syntax.trailer.fill.is_some() || output.steps.iter().any(|step| matches!(step, Step::Fill(_)));
        // A move to an address or an alignment lays out what follows it. Only `. += n` reserves space.
        let reserves = output.steps.iter().enumerate().filter_map(|(index, step)| {
            let value = if let Step::Assign(id) = step { &layout.program.assignments[*id].value } else { return None };
            let adds = matches!(&value.term, Term::Binary(Binary::Add, pair) if matches!(pair[0].term, Term::Dot));
            let size = placed.step_offset(index + 1).wrapping_sub(placed.step_offset(index));
            (adds && !has_fill).then_some((size, Zeros::Reserved(value)))
        });
        let parts: Vec<_> = variables.chain(reserves).collect();
        let size = parts.iter().map(|part| part.0).fold(0, u64::saturating_add);
        let (_, largest) = parts.iter().max_by_key(|part| part.0).filter(|_| size >= NOTABLE_ZEROS)?;
        let warning =
            Diagnostic::advice(format!("the load image of `{}` stores {} of zeros", output.name, units::size(size)));
        Some(match *largest {
            Zeros::Variables(member) => warning
                .at(output.syntax.name.place.clone(), format!("the largest part is {}", link.describe(member)))
                .note("move the pattern that takes it to a section that start-up code clears, such as `.bss`"),
            Zeros::Reserved(value) => warning
                .at(value.place.clone(), "this space is stored too")
                .note("if it need not start as zeros, move it and its symbols to a `(NOLOAD)` section of its own"),
        })
    };
    copied(layout).filter_map(finding).collect()
}

enum Zeros<'l> {
    Variables(SectionId),
    Reserved(&'l Expression),
}

pub fn noload_drops_data(layout: &Layout, link: &Link<'_>) -> Findings {
    let no_load = layout.program.outputs.entries().filter(|(_, output)| output.syntax.kind == SectionKind::NoLoad);
    let dropped: Vec<(&Output, SectionId)> = no_load
        .filter(|(_, output)| !output.syntax.name.place.silences(NOLOAD_DROPS_DATA))
        .flat_map(|(id, output)| layout.inputs_of(id).map(move |member| (output, member)))
        .filter(|&(_, member)| (link.has_values)(member))
        .collect();
    let Some(inputs) = link.describe_all(dropped.iter().map(|&(_, member)| member)) else { return Vec::new() };
    let mut groups = dropped.chunk_by(|a, b| std::ptr::eq(a.0, b.0)).map(|group| group[0].0);
    let mut warning = Diagnostic::advice(format!("the initial values of {inputs} are not in the image"));
    if let Some(output) = groups.next() {
        warning = warning.at(output.syntax.name.place.clone(), format!("`{}` is NOLOAD", output.name));
    }
    let others: Vec<String> = groups.map(|output| format!("`{}`", output.name)).collect();
    if !others.is_empty() {
        warning = warning.note(format!("the same holds in {}", others.join(", ")));
    }
    let warning =
        warning.note("move the pattern that takes it to a section that start-up code copies, such as `.data`");
    vec![warning.note("or remove the initialiser, and assign the value in code")]
}
