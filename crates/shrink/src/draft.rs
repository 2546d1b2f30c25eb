//! The new code of one section, as its nodes and the present forms of their jumps make it.

use tsugi_machine_code::{Edit, Edited, InstructionSet, Origin, Piece, Placed};

use crate::literals;
use crate::neighbourhood::{Member, Neighbourhood};
use crate::nodes::{Fate, Node, Role, move_stack};
use crate::placement::{Destination, Hop};
use crate::pools::Load;

pub struct Draft {
    /// In order, each with the index of its node.
    pub hops: Vec<(usize, Hop)>,
    /// The new offset of each hop that has a relocation.
    pub hop_offsets: Vec<Option<u64>>,
    /// In order, each with the old instruction.
    pub loads: Vec<(Placed, Load)>,
    /// `None` for the old code.
    pub edited: Option<Edited>,
    pub is_stale: bool,
}

/// What a new relocation is for.
pub enum Tag {
    Hop(usize),
    Load(usize),
}

impl Draft {
    pub fn new(neighbourhood: &Neighbourhood<'_>, member: &Member<'_>, mut hops: Vec<(usize, Hop)>) -> Self {
        hops.sort_by_key(|&(node, _)| node);
        for (node, hop) in hops.iter_mut().map(|(node, hop)| (&neighbourhood.nodes[*node], hop)) {
            let old_length = if node.fate == Fate::Kept { node.old.end - node.old.start } else { u64::MAX };
            let [short, long] =
                [hop.short, hop.long].map(|form| form.filter(|(jump, _)| jump.instruction.length() < old_length));
            *hop = Hop { short, long };
        }
        let code = &neighbourhood.facts.program.sections[member.section].code;
        let kept = neighbourhood.nodes[member.nodes.clone()]
            .iter()
            .filter(|node| member.pool.is_some() && node.fate == Fate::Kept);
        let load = |placed: &Placed| {
            let (word, is_wide) = (member.pool?.word_loaded_by(placed)?, placed.instruction.length() == 4);
            Some((*placed, Load { word, is_wide, offset: 0, slot: 0 }))
        };
        let loads = kept.flat_map(|node| code.instructions_in(node.old.clone())).filter_map(load).collect();
        Self { hop_offsets: vec![None; hops.len()], hops, loads, edited: None, is_stale: true }
    }

    pub fn tag(&self, number: u32) -> Tag {
        (number as usize).checked_sub(self.hops.len()).map_or(Tag::Hop(number as usize), Tag::Load)
    }

    pub fn moved(&self, offset: u64) -> u64 {
        self.edited.as_ref().map_or(offset, |edited| edited.map.start(offset))
    }

    /// Whether the editor has done it.
    pub fn edit(&mut self, neighbourhood: &Neighbourhood<'_>, member: &Member<'_>) -> bool {
        let code = &neighbourhood.facts.program.sections[member.section].code;
        let (mut edits, mut hops, mut loads) =
            (Vec::new(), (0..).zip(&self.hops).peekable(), (self.hops.len() as u32..).zip(&self.loads).peekable());
        let mut index = member.nodes.start;
        for group in neighbourhood.nodes[member.nodes.clone()].chunk_by(|node, _| node.joins_next) {
            let (old, mut new) = (group[0].old.start..group[group.len() - 1].old.end, Vec::new());
            let has_load = loads.peek().is_some_and(|(_, (placed, _))| placed.offset < old.end);
            for node in group {
                let hop = hops.next_if(|(_, hop)| hop.0 == index).and_then(|(tag, (_, hop))| piece_of(node, hop, tag));
                index += 1;
                match (node.fate, hop) {
                    (Fate::Gone, _) => {}
                    (Fate::Substituted(by), _) => new.push(Piece::New(move_stack(node.set, by.into()))),
                    (Fate::Anchor(Some(split)), Some(jump)) => {
                        new.extend([jump].into_iter().chain(split.behind_call(node.set).map(Piece::New)))
                    }
                    (_, Some(jump)) => new.push(jump),
                    (_, None) if group.len() == 1 && !has_load => {}
                    (_, None) => new.extend(code.instructions_in(node.old.clone()).iter().map(|placed| {
                        let load = loads.next_if(|(_, (old, _))| old.offset == placed.offset);
                        load.map_or(Piece::Old(placed.offset), |(tag, (_, load))| {
                            let instruction = literals::load_in_form(placed.instruction, load.is_wide);
                            Piece::Relocated {
                                instruction: instruction.expect("it has had that form, or the core has both"),
                                tag,
                            }
                        })
                    })),
                }
            }
            if !new.is_empty() || group[0].fate == Fate::Gone {
                edits.push(Edit { old, new });
            }
        }
        edits.extend(member.pool.map(|pool| Edit::delete(pool.cut.clone())));
        self.is_stale = false;
        self.hop_offsets.fill(None);
        self.edited = if edits.is_empty() { None } else { code.edit(&edits).ok() };
        for moved in self.edited.iter().flat_map(|edited| &edited.relocations) {
            if let Origin::Tagged(tag) = moved.origin {
                match self.tag(tag) {
                    Tag::Hop(hop) => self.hop_offsets[hop] = Some(moved.offset),
                    Tag::Load(load) => self.loads[load].1.offset = moved.offset,
                }
            }
        }
        edits.is_empty() || self.edited.is_some()
    }
}

/// Within a Thumb section the editor aims a branch, and lengthens it if it must. RISC-V's code is still to be relaxed.
fn piece_of(node: &Node, hop: &Hop, tag: u32) -> Option<Piece> {
    let (jump, to) = hop.in_force()?;
    Some(match (node.set, to) {
        (InstructionSet::Thumb, Destination::Code(to)) if matches!(node.role, Role::Branch(_)) => {
            Piece::Aimed { instruction: jump.instruction, target: to.offset }
        }
        _ => Piece::Relocated { instruction: jump.instruction, tag },
    })
}
