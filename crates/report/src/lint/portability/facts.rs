//! What can be observed of a layout, named so that two layouts of one link can be compared.

use bstr::{BStr, ByteSlice};
use object::elf;
use tsugi_layout::{Content, Layout, OutputId, Placed, SectionId, Step, Traits};

use crate::lint::Link;

/// An output section. Orphans have other ids in each layout.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Section<'l> {
    Written(OutputId),
    Orphan(&'l BStr),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fact<'l> {
    /// The output section that an input is in.
    Home(SectionId),
    Address(Section<'l>),
    LoadAddress(Section<'l>),
    Input(SectionId),
    Size(Section<'l>),
    Symbol(&'l str),
    /// The bytes of a data command, by its step.
    Data(OutputId, usize),
    /// The first bytes of the first gap that the script gives a pattern for.
    Fill(OutputId),
}

#[derive(PartialEq, Eq)]
enum Value<'l> {
    Number(u64),
    Name(&'l BStr),
    Bytes(Vec<u8>),
}

fn has_size(placed: &Placed) -> bool {
    placed.is_present() && placed.size != 0 && placed.traits.contains(Traits::ALLOCATED)
}

impl<'l> Section<'l> {
    pub fn of(id: OutputId, layout: &'l Layout) -> Self {
        let output = &layout.program.outputs[id];
        if output.is_orphan { Self::Orphan(output.name.as_bstr()) } else { Self::Written(id) }
    }

    pub fn find(self, layout: &Layout) -> Option<OutputId> {
        let id = match self {
            Self::Written(id) => id,
            Self::Orphan(name) => layout.present_output_named(name.to_str().ok()?)?,
        };
        has_size(&layout.state.outputs[id]).then_some(id)
    }
}

/// The facts of a layout. One that may be the cause of another comes before it.
fn facts<'l>(layout: &'l Layout, link: &'l Link<'_>) -> impl Iterator<Item = Fact<'l>> {
    let outputs = || layout.present_outputs().filter(|&id| has_size(&layout.state.outputs[id]));
    let inputs = |id| layout.inputs_of(id).filter(|&input| link.sections[input].size != 0);
    let addresses = outputs().flat_map(move |id| {
        let section = Section::of(id, layout);
        let inputs = inputs(id).map(Fact::Input);
        [Fact::Address(section), Fact::LoadAddress(section)].into_iter().chain(inputs).chain([Fact::Size(section)])
    });
    let bytes = outputs().filter(|&id| !layout.program.outputs[id].is_orphan).flat_map(|id| {
        let steps = layout.program.outputs[id].steps.iter().enumerate();
        let data = steps.filter(|(_, step)| matches!(step, Step::Data { .. }));
        data.map(move |(step, _)| Fact::Data(id, step)).chain([Fact::Fill(id)])
    });
    let homes = outputs().flat_map(inputs).map(Fact::Home);
    homes.chain(addresses).chain(layout.assigned_names().filter(|&name| name != ".").map(Fact::Symbol)).chain(bytes)
}

pub fn first_difference<'l>(one: &'l Layout, other: &'l Layout, link: &'l Link<'_>) -> Option<Fact<'l>> {
    let homes = facts(other, link).take_while(|fact| matches!(fact, Fact::Home(_)));
    homes.chain(facts(one, link)).chain(facts(other, link)).find(|fact| fact.differs(one, other, link))
}

impl Fact<'_> {
    pub fn differs(self, one: &Layout, other: &Layout, link: &Link<'_>) -> bool {
        match (self, self.value(one, link), self.value(other, link)) {
            // Each linker has symbols of its own, and a gap may be in one layout only.
            (Self::Symbol(_) | Self::Fill(_) | Self::Data(..), one, other) if one.is_none() || other.is_none() => false,
            (_, one, other) => one != other,
        }
    }

    fn value<'l>(self, layout: &'l Layout, link: &Link<'_>) -> Option<Value<'l>> {
        let placed = |section: Section<'_>| section.find(layout).map(|id| &layout.state.outputs[id]);
        let is_stored = |placed: &&Placed| placed.section_type() != elf::SHT_NOBITS;
        let address = |address: u64| Value::Number(address & link.last_address);
        Some(match self {
            Self::Home(id) => Value::Name(layout.program.outputs[layout.state.positions[id].output?].name.as_bstr()),
            Self::Address(section) => address(placed(section)?.address),
            Self::LoadAddress(section) => address(placed(section).filter(is_stored)?.load_address),
            Self::Input(id) => address(layout.state.address_of(id)?),
            Self::Size(section) => Value::Number(placed(section)?.size),
            Self::Symbol(name) => address(layout.state.value_of(layout.state.script_symbol(name)?)),
            Self::Data(id, step) => {
                Value::Bytes(placed(Section::Written(id)).filter(is_stored)?.step_bytes(step).into())
            }
            Self::Fill(id) => {
                let output = &layout.program.outputs[id];
                let has_fill = output.steps.iter().any(|step| matches!(step, Step::Fill(_)));
                placed(Section::Written(id)).filter(is_stored)?;
                let pieces =
                    (has_fill || output.syntax.trailer.fill.is_some()).then(|| layout.pieces(id, link.sections))?;
                pieces.iter().find_map(|piece| match piece.content {
                    Content::Gap(Some(pattern)) => {
                        Some(Value::Bytes(pattern.iter().copied().cycle().take(8).collect()))
                    }
                    _ => None,
                })?
            }
        })
    }

    /// The output section that it is about.
    pub fn section(self, layout: &Layout) -> Option<OutputId> {
        match self {
            Self::Home(id) | Self::Input(id) => layout.state.positions[id].output,
            Self::Address(section) | Self::LoadAddress(section) | Self::Size(section) => section.find(layout),
            Self::Symbol(name) => layout.state.script_symbol(name)?.output(),
            Self::Data(id, _) | Self::Fill(id) => Some(id),
        }
    }

    /// "`.data` is at 0x100 with GNU ld, and at 0x200 with lld"
    pub fn describe(self, gnu: &Layout, lld: &Layout, link: &Link<'_>) -> String {
        let name_of = |section| match section {
            Section::Written(id) => format!("`{}`", gnu.program.outputs[id].name),
            Section::Orphan(name) => format!("`{name}`"),
        };
        let subject = match self {
            Self::Home(id) | Self::Input(id) => link.describe(id),
            Self::Address(section) | Self::LoadAddress(section) => name_of(section),
            Self::Size(section) => format!("the size of {}", name_of(section)),
            Self::Symbol(name) => format!("`{name}`"),
            Self::Data(id, _) => format!("a data command in {}", name_of(Section::Written(id))),
            Self::Fill(id) => format!("the padding in {}", name_of(Section::Written(id))),
        };
        let [gnu, lld] = [gnu, lld].map(|layout| match (self, self.value(layout, link)) {
            (Self::LoadAddress(section), None) if section.find(layout).is_some() => "not stored".to_owned(),
            (Self::Size(_), None) => "0".to_owned(),
            (_, None) => "left out".to_owned(),
            (Self::Home(id), Some(Value::Name(name))) => {
                format!("in `{name}` at {:#x}", layout.state.address_of(id).unwrap_or(0))
            }
            (Self::LoadAddress(_), Some(Value::Number(address))) => format!("stored at {address:#x}"),
            (Self::Address(_) | Self::Input(_), Some(Value::Number(address))) => format!("at {address:#x}"),
            (_, Some(Value::Number(number))) => format!("{number:#x}"),
            (_, Some(Value::Name(name))) => name.to_string(),
            (_, Some(Value::Bytes(bytes))) => {
                bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ")
            }
        });
        format!("{subject} is {gnu} with GNU ld, and {lld} with lld")
    }
}
