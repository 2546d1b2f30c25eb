//! Instructions that some chip cannot run as they are. Each becomes a branch to a substitute, and the substitutes of one
//! workaround fill a section that scripts know by name.

mod armv4;
mod stm32l4;
mod vfp11;

use std::collections::BTreeMap;
use std::ops::Range;

use hashbrown::HashMap;
use object::elf;
use tsugi_base::Diagnostic;
use tsugi_layout::{InputSection, Matcher, SectionId};
use tsugi_machine_code::mapping::Mapping;

use super::branches::long_thumb_branch;
use super::mappings;
use super::relocate::store_thumb;
use crate::addresses::{Addresses, Placement};
use crate::cpu::veneers::code_section;
use crate::format::{Applied, Problem, bits, load32, signed, store, swap_records};
use crate::inputs::{Body, Inputs, Made, OwnSymbol};
use crate::options::Options;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Workaround {
    Vfp11,
    Armv4,
    Stm32l4,
}

impl Workaround {
    fn instruction_set(self) -> Mapping<'static> {
        if self == Self::Stm32l4 { Mapping::Thumb } else { Mapping::Arm }
    }

    /// Makes an object's instructions of that set little-endian, or puts them back in their order.
    fn turn(self, code: &mut [u8], inputs: &Inputs) {
        if inputs.target.order.is_big() {
            swap_records(code, if self == Self::Stm32l4 { &[2] } else { &[4] });
        }
    }
}

/// The code that stands in for an instruction.
struct Substitute {
    code: Vec<u8>,
    /// Where it has room for a branch to the instruction after the original.
    way_back: Option<usize>,
    /// Instructions whose substitutes have the same name share one.
    shared_name: Option<String>,
}

/// An instruction's offset, and its substitute or why it cannot have one.
type Finding = (u64, Result<Substitute, &'static str>);

#[derive(Clone)]
struct Site {
    offset: u64,
    workaround: Workaround,
    home: SectionId,
    /// Where the substitute starts in its home, and where its way back is.
    start: u64,
    way_back: Option<u64>,
    size: u64,
}

#[derive(Clone, Default)]
pub struct Substitutes {
    wanted: Vec<Workaround>,
    /// The section of each, and its code.
    homes: Vec<(Workaround, SectionId, Vec<u8>)>,
    sites: BTreeMap<SectionId, Vec<Site>>,
    pub symbols: Vec<OwnSymbol>,
}

impl Substitutes {
    pub fn new(options: &Options) -> Self {
        let errata = options.sections.errata;
        let wanted = [
            errata.vfp11_reach.map(|_| Workaround::Vfp11),
            errata.interworks_on_v4.then_some(Workaround::Armv4),
            errata.longest_load.map(|_| Workaround::Stm32l4),
        ];
        Self { wanted: wanted.into_iter().flatten().collect(), ..Self::default() }
    }

    /// Adds the sections, still empty. Scripts name them, and they give the section that takes them the alignment of Arm
    /// code, so most are there whatever the options say.
    pub fn add_sections(&mut self, inputs: &mut Inputs, matcher: &Matcher) {
        let is_wanted = |workaround: &Workaround| self.wanted.contains(workaround);
        let sections = [
            (".glue_7", None),
            (".glue_7t", None),
            (".vfp11_veneer", Some(Workaround::Vfp11)),
            (".v4_bx", Some(Workaround::Armv4)),
        ];
        let for_stm32 =
            is_wanted(&Workaround::Stm32l4).then_some((".text.stm32l4xx_veneer", Some(Workaround::Stm32l4)));
        for (name, workaround) in sections.into_iter().chain(for_stm32) {
            let (section, workaround) =
                (InputSection { is_vacated: true, ..code_section(name.as_bytes(), 4) }, workaround.filter(is_wanted));
            let id = inputs.add_section(
                section,
                workaround.map_or(Body::default(), |_| Body::made(Made::ByCpu)),
                Some(matcher),
            );
            self.homes.extend(workaround.map(|workaround| (workaround, id, Vec::new())));
        }
    }

    /// Searches the code that is in the output, and gives the sections their sizes.
    pub fn plan(&mut self, placement: &mut Placement<'_>) {
        if self.homes.is_empty() {
            return;
        }
        let (inputs, state) = (&*placement.inputs, &placement.layout.state);
        let is_code = |&id: &SectionId| inputs.sections[id].has(elf::SHF_EXECINSTR) && state.address_of(id).is_some();
        let code: Vec<SectionId> = inputs.sections.ids().filter(is_code).collect();
        let marks = mappings::of_files(inputs, &code.iter().map(|&id| inputs.sections[id].file).collect());
        for (workaround, home, bytes) in &mut self.homes {
            let (workaround, home, mut starts) = (*workaround, *home, HashMap::new());
            for &section in &code {
                let runs = runs_of(
                    workaround.instruction_set(),
                    marks.get(&section).map_or(&[], Vec::as_slice),
                    inputs.bodies[section].data.len(),
                );
                for (offset, found) in find(workaround, section, runs, inputs, placement.options) {
                    let substitute = match found {
                        Ok(substitute) => substitute,
                        Err(reason) => {
                            placement.diagnostics.report(not_replaced(inputs, section, offset, reason));
                            continue;
                        }
                    };
                    let stem = if workaround == Workaround::Vfp11 { "vfp11" } else { "stm32l4xx" };
                    let name = substitute.shared_name.unwrap_or_else(|| format!("__{stem}_veneer_{:x}", starts.len()));
                    let start = *starts.entry(name).or_insert_with_key(|name| {
                        let (offset, size) = (bytes.len() as u64, substitute.code.len() as u64);
                        let name = name.clone().into_bytes();
                        self.symbols.push(OwnSymbol { name, section: home, offset, size, kind: elf::STT_NOTYPE });
                        bytes.extend(&substitute.code);
                        offset
                    });
                    let (way_back, size) =
                        (substitute.way_back.map(|at| start + at as u64), substitute.code.len() as u64);
                    self.sites.entry(section).or_default().push(Site {
                        offset,
                        workaround,
                        home,
                        start,
                        way_back,
                        size,
                    });
                }
            }
            self.symbols.extend((!bytes.is_empty()).then(|| OwnSymbol::mapping(workaround.instruction_set(), home, 0)));
        }
        for (_, home, bytes) in &self.homes {
            let section = &mut placement.inputs.sections[*home];
            (section.size, section.is_vacated) = (bytes.len() as u64, bytes.is_empty());
        }
    }

    /// Gives up on the instructions that the layout has put out of reach of their substitutes.
    pub fn finish(&mut self, placement: &Placement<'_>) {
        let addresses = &placement.addresses();
        for (&section, sites) in &mut self.sites {
            sites.retain(|site| {
                let reaches = site.branches(section, addresses).is_some();
                if !reaches {
                    let reason = "its substitute is out of a branch's reach, or the script discards that";
                    placement.diagnostics.report(not_replaced(addresses.inputs, section, site.offset, reason));
                }
                reaches
            });
        }
    }

    /// Puts the branches into a section that has been relocated.
    #[inline]
    pub fn divert(&self, section: SectionId, addresses: &Addresses<'_>, out: &mut [u8]) -> Applied {
        for site in self.sites.get(&section).into_iter().flatten() {
            let (Some([there, _]), at) = (site.branches(section, addresses), site.offset as usize) else { continue };
            let instruction = out.get_mut(at..at + 4).ok_or(Problem::OutsideSection)?;
            site.workaround.turn(instruction, addresses.inputs);
            match site.workaround {
                Workaround::Stm32l4 => store_thumb(instruction, 0, there)?,
                _ => store(instruction, 0, (load32(instruction, 0)? & CONDITION | there & !CONDITION).into(), 4)?,
            }
            site.workaround.turn(instruction, addresses.inputs);
        }
        Ok(())
    }

    pub fn write(&self, home: SectionId, addresses: &Addresses<'_>, out: &mut [u8]) -> Applied {
        let Some((.., code)) = self.homes.iter().find(|own| own.1 == home) else { return Ok(()) };

        for (&section, sites) in &self.sites {
            for site in sites.iter().filter(|site| site.home == home) {
                let own = site.start as usize..(site.start + site.size) as usize;
                out[own.clone()].copy_from_slice(&code[own]);
                let (Some(at), Some([_, back])) = (site.way_back, site.branches(section, addresses)) else { continue };
                match site.workaround {
                    Workaround::Stm32l4 => store_thumb(out, at as usize, back)?,
                    _ => store(out, at as usize, back.into(), 4)?,
                }
            }
        }
        Ok(())
    }
}

const CONDITION: u32 = 0xf << 28;

impl Site {
    /// The branch to the substitute and the one back, if both reach.
    fn branches(&self, section: SectionId, addresses: &Addresses<'_>) -> Option<[u32; 2]> {
        let (place, home) = (addresses.of_offset(section, self.offset)?, addresses.of_offset(self.home, 0)?);
        let branch = |from: u64, to: u64| {
            let distance = to.wrapping_sub(from) as i64;
            match self.workaround {
                Workaround::Stm32l4 => {
                    signed(distance.wrapping_sub(4), 25).map(|distance| long_thumb_branch(0x9000, distance))
                }
                _ => signed(distance.wrapping_sub(8), 26).map(|distance| 0xea00_0000 | bits(distance, 25, 2)),
            }
            .ok()
        };
        let back = self.way_back.map_or(Some(0), |at| branch(home.wrapping_add(at), place.wrapping_add(4)))?;
        Some([branch(place, home.wrapping_add(self.start))?, back])
    }
}

fn runs_of(set: Mapping<'_>, marks: &[(u64, Mapping<'_>)], size: usize) -> Vec<Range<usize>> {
    let ends = marks.iter().skip(1).map(|mark| size.min(mark.0 as usize)).chain([size]);
    let runs = marks.iter().zip(ends).filter(|(mark, _)| mark.1 == set).map(|(mark, end)| mark.0 as usize..end);
    runs.filter(|run| !run.is_empty()).collect()
}

fn find(
    workaround: Workaround,
    section: SectionId,
    runs: Vec<Range<usize>>,
    inputs: &Inputs,
    options: &Options,
) -> Vec<Finding> {
    let mut data = inputs.bodies[section].data.to_vec();
    workaround.turn(&mut data, inputs);
    let (data, errata, runs) = (&data[..], options.sections.errata, runs.into_iter());
    match workaround {
        Workaround::Vfp11 => runs.flat_map(|run| vfp11::find(data, run, errata.vfp11_reach.unwrap_or(0))).collect(),
        Workaround::Stm32l4 => {
            runs.flat_map(|run| stm32l4::find(data, run, errata.longest_load.unwrap_or(0))).collect()
        }
        Workaround::Armv4 => armv4::find(data, inputs.relocations(section).iter()),
    }
}

fn not_replaced(inputs: &Inputs, section: SectionId, offset: u64, reason: &str) -> Diagnostic {
    Diagnostic::warning(format!("the instruction at {} gets no workaround", inputs.describe(section, offset)))
        .of_lint("missing-workaround")
        .note(reason)
}
