//! Turns a settled neighbourhood into the answer.

use std::collections::BTreeMap;

use tsugi_machine_code::{Edited, Instruction, MovedRelocation, Place, RelocationKind};

use crate::draft::{Draft, Tag};
use crate::jumps::{self, Jump};
use crate::literals::{self, Literal};
use crate::neighbourhood::Member;
use crate::nodes::{Aim, Fate, Node, Role};
use crate::outcome::{
    Added, Form, FrameRow, Label, NewRelocation, NewSection, Origin, Sequence, SharedPiece, Shrunk, Technique,
    Unit as Laid,
};
use crate::patterns::{End, Part, Pattern};
use crate::placement::{Destination, Hop};
use crate::pools::Load;
use crate::program::Spot;
use crate::settle::{self, Settled, Unit};

struct Finisher<'a> {
    settled: &'a Settled<'a>,
    /// For each copy and each slot that is in use, where it is.
    copies: Vec<usize>,
    slots: Vec<Option<Label>>,
}

/// Adds to the answer for earlier neighbourhoods.
pub fn finish(mut settled: Settled<'_>, patterns: &[Pattern], shrunk: &mut Shrunk) {
    let (copies, slots) = (vec![0; settled.copies.len()], vec![None; settled.pools.slots.len()]);
    let mut finisher = Finisher { settled: &settled, copies, slots };
    let sequence = finisher.add_units(&mut shrunk.added);
    shrunk.sequences.push(sequence);
    finisher.fill_copies(&mut shrunk.added);
    finisher.count_savings(patterns, &mut shrunk.savings);
    let members = settled.drafts.iter().zip(&settled.neighbourhood.members);
    let sections: Vec<_> = members.map(|(draft, member)| finisher.section(draft, member)).collect();
    for (draft, section) in settled.drafts.iter_mut().zip(sections) {
        if let (Some(Edited { bytes, map, .. }), Some(section)) = (draft.edited.take(), section) {
            shrunk.sections.push(NewSection { bytes, map, ..section });
        }
    }
}

impl Finisher<'_> {
    fn number(&self, section: usize) -> u32 {
        self.settled.neighbourhood.facts.program.sections[section].input.number
    }

    fn place(&self, spot: Spot) -> Place {
        Place { section: self.number(spot.section), offset: spot.offset }
    }

    fn label(&self, destination: Destination) -> Label {
        match destination {
            Destination::Code(spot) => Label::Code(self.place(spot)),
            Destination::Copy { copy, parts } => {
                Label::Added { index: self.copies[copy], offset: self.settled.copies[copy].offset_of(parts) }
            }
        }
    }

    fn to_slot(&self, load: &Load) -> Origin {
        let form = if load.is_wide { Form::ThumbLiteral12 } else { Form::ThumbLiteral8 };
        Origin::New(self.slots[load.slot].expect("each load has been served"), form)
    }

    /// The copies are still without contents.
    fn add_units(&mut self, added: &mut Vec<Added>) -> Sequence {
        let Settled { neighbourhood, units, copies, pools, .. } = self.settled;
        let mut followers = Vec::new();
        for unit in &units[neighbourhood.leader + 1..] {
            let empty =
                |donor, alignment| Added { donor, alignment, bytes: Vec::new(), relocations: Vec::new(), piece: None };
            let first = added.len();
            match unit {
                Unit::Member(index) => {
                    followers.push(Laid::Section(self.number(neighbourhood.members[*index].section)))
                }
                Unit::Copy(index) => {
                    self.copies[*index] = added.len();
                    added.push(empty(self.number(copies[*index].donor), settle::alignment(copies[*index].set)));
                }
                Unit::Pool(slots) => {
                    for run in
                        slots.chunk_by(|&one, &other| pools.slots[one].word.section == pools.slots[other].word.section)
                    {
                        let mut part = empty(self.number(pools.slots[run[0]].word.section), 4);
                        for (&slot, offset) in run.iter().zip((0..).step_by(4)) {
                            let word = pools.slots[slot].word;
                            part.bytes.extend(
                                if let Literal::Number(number) = word.literal { number } else { 0 }.to_le_bytes(),
                            );
                            part.relocations.extend(
                                word.relocation.map(|index| NewRelocation { offset, origin: Origin::Old(index) }),
                            );
                            self.slots[slot] = Some(Label::Added { index: added.len(), offset });
                        }
                        added.push(part);
                    }
                }
            }
            followers.extend((first..added.len()).map(Laid::Added));
        }
        let attached = neighbourhood.members[1..].iter().filter(|member| !member.starts_bundle);
        let attached = attached.map(|member| self.number(member.section)).collect();
        Sequence { leader: self.number(neighbourhood.members[neighbourhood.leader].section), followers, attached }
    }

    fn used_copies(&self) -> impl Iterator<Item = usize> {
        self.settled.units.iter().filter_map(|unit| if let Unit::Copy(index) = unit { Some(*index) } else { None })
    }

    fn fill_copies(&self, added: &mut [Added]) {
        let Settled { neighbourhood, copies, copy_loads, drafts, .. } = self.settled;
        for index in self.used_copies() {
            let (copy, Added { bytes, relocations, piece, .. }) = (&copies[index], &mut added[self.copies[index]]);
            let encoded = |instruction: Instruction| instruction.encode().expect("it has a form").to_vec();
            for (section, part) in &copy.parts {
                let (offset, code) = (bytes.len() as u64, &neighbourhood.facts.program.sections[*section].code);
                match (part, copy_loads[index].iter().find(|(_, load)| load.offset == offset)) {
                    (_, Some((old, load))) => {
                        bytes
                            .extend(encoded(literals::load_in_form(*old, load.is_wide).expect("it has had that form")));
                        relocations.push(NewRelocation { offset, origin: self.to_slot(load) });
                    }
                    (Part::New(instruction), _) => bytes.extend(encoded(*instruction)),
                    (Part::Old(old), _) => {
                        bytes.extend(&code.section.bytes[old.start as usize..old.end as usize]);
                        // Relaxation must not shorten a piece. A `lui` that stays does no harm to the rest of its address.
                        let is_upper =
                            code.instruction_at(old.start).is_some_and(|placed| placed.instruction.reads().is_empty());
                        let own = code
                            .relocations_in(old.clone())
                            .filter(|(_, it)| !is_upper || it.kind != RelocationKind::Marker);
                        relocations.extend(own.map(|(index, _)| NewRelocation { offset, origin: Origin::Old(index) }));
                    }
                }
            }
            let exit = copy.exit.in_force().map(|(Jump { instruction, form }, to)| {
                relocations
                    .push(NewRelocation { offset: bytes.len() as u64, origin: Origin::New(self.label(to), form) });
                bytes.extend(encoded(instruction));
                self.label(to)
            });
            if let End::Back(link) = copy.end {
                bytes.extend(encoded(jumps::back(copy.set, link)));
            }
            *piece = Some(SharedPiece {
                set: copy.set,
                link: copy.link,
                exit,
                technique: copy.technique,
                owners: Vec::new(),
            });
        }
        for &(node, hop) in drafts.iter().flat_map(|draft| &draft.hops) {
            let (node, mut next) = (&neighbourhood.nodes[node], hop.in_force());
            while let Some((_, Destination::Copy { copy, .. })) = next {
                let piece = added[self.copies[copy]].piece.as_mut().expect("it is in use");
                piece.owners.push(self.place(Spot { section: node.section, offset: node.old.start }));
                next = copies[copy].exit.in_force();
            }
        }
    }

    /// Without its bytes and its map.
    fn section(&self, draft: &Draft, member: &Member<'_>) -> Option<NewSection> {
        let (neighbourhood, edited) = (self.settled.neighbourhood, draft.edited.as_ref()?);
        let relocation = |&MovedRelocation { offset, origin }: &MovedRelocation| {
            let origin = match origin {
                tsugi_machine_code::Origin::Old(index) => Origin::Old(index),
                tsugi_machine_code::Origin::Widened(index, form) => Origin::Retyped(index, jumps::widened(form)),
                tsugi_machine_code::Origin::Tagged(tag) => match draft.tag(tag) {
                    Tag::Load(load) => self.to_slot(&draft.loads[load].1),
                    Tag::Hop(hop) => {
                        let (jump, to) = draft.hops[hop].1.in_force().expect("it has a tag");
                        let own = self.own_relocation(&neighbourhood.nodes[draft.hops[hop].0], to);
                        own.map_or(Origin::New(self.label(to), jump.form), |index| Origin::Retyped(index, jump.form))
                    }
                },
            };
            NewRelocation { offset, origin }
        };
        let row = |(&(node, hop), &at): (&(usize, Hop), &Option<u64>)| {
            let Fate::Anchor(Some(split)) = neighbourhood.nodes[node].fate else { return None };
            let behind = at? + hop.in_force()?.0.instruction.length();
            let new = split
                .behind_call(neighbourhood.nodes[node].set)
                .map_or(at?..behind, |then| behind..behind + then.length());
            Some(FrameRow { new, size: split.top.into(), size_otherwise: split.whole.into() })
        };
        Some(NewSection {
            section: self.number(member.section),
            bytes: Vec::new(),
            alignment: member.new_alignment(neighbourhood),
            relocations: edited.relocations.iter().map(relocation).collect(),
            map: Default::default(),
            frame_rows: draft.hops.iter().zip(&draft.hop_offsets).filter_map(row).collect(),
        })
    }

    /// The old relocation of a jump that still has its target.
    fn own_relocation(&self, node: &Node, to: Destination) -> Option<usize> {
        let (Role::Branch(target) | Role::Call(_, Aim::Code(target)) | Role::Leap(Aim::Code(target))) = node.role
        else {
            return None;
        };
        let code = &self.settled.neighbourhood.facts.program.sections[node.section].code;
        let mut aiming = code.relocations_in(node.old.clone()).filter(|(_, it)| it.kind != RelocationKind::Marker);
        aiming.next().filter(|_| to == Destination::Code(target)).map(|(index, _)| index)
    }

    fn count_savings(&self, patterns: &[Pattern], savings: &mut BTreeMap<Technique, i64>) {
        let Settled { neighbourhood, copies, drafts, pools, units, .. } = self.settled;
        let mut save =
            |technique, bytes: u64, cost: u64| *savings.entry(technique).or_default() += bytes as i64 - cost as i64;
        patterns.iter().for_each(|pattern| save(pattern.technique, pattern.replaced, 0));
        self.used_copies().for_each(|index| save(copies[index].technique, 0, copies[index].size()));
        for (draft, member) in drafts.iter().zip(&neighbourhood.members) {
            for &(node, hop) in &draft.hops {
                let (node, Some((jump, to))) = (&neighbourhood.nodes[node], hop.in_force()) else { continue };
                let mut length = jump.instruction.length();
                let technique = match (node.role, to) {
                    (Role::Call(_, Aim::Pattern { pattern, .. }) | Role::Leap(Aim::Pattern { pattern, .. }), _) => {
                        patterns[pattern].technique
                    }
                    (_, Destination::Copy { .. }) => Technique::Springboards,
                    (Role::Branch(_), _) => {
                        length = draft
                            .edited
                            .as_ref()
                            .map_or(length, |it| it.map.end(node.old.end) - it.map.start(node.old.start));
                        Technique::ShortBranches
                    }
                    _ => Technique::ShortCalls,
                };
                save(technique, node.plain_size(), length);
            }
            if let Some(pool) = member.pool {
                let widened = draft.loads.iter().filter(|(old, load)| load.is_wide && old.instruction.length() == 2);
                save(Technique::SharedLiterals, pool.cut.end - pool.cut.start, 2 * widened.count() as u64);
            }
        }
        // Half of the pools need two bytes of padding.
        let padding = units.iter().filter(|unit| matches!(unit, Unit::Pool(_))).count();
        save(Technique::SharedLiterals, 0, (4 * pools.slots.len() + padding) as u64);
    }
}
