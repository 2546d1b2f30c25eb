//! Shares RISC-V's prologues and epilogues among frames of different sizes.
//!
//! Compilers save `ra`, `s0`, `s1` and so on from the top of the frame down, so the offsets in the instructions depend on
//! the frame's size. Shared code therefore makes only the top of the frame, and the function makes the rest. Every
//! register is saved where it was before. All epilogues are one pattern, which each enters as late as it can.

use std::collections::BTreeMap;

use tsugi_machine_code::riscv::{self, Isa, Op, Xlen};
use tsugi_machine_code::{Direction, Instruction, InstructionSet, Register};

use crate::footprint::stack_access;
use crate::heat::Toll;
use crate::neighbourhood::Neighbourhood;
use crate::nodes::{self, Aim, Fate, FrameUse, Key, Node, Role, SplitFrame};
use crate::outcome::Technique;
use crate::patterns::{End, Part, Pattern};
use crate::stretch::{self, Members, Stretch};

const SAVED: [u8; 13] = [1, 8, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27];
const STACK_ALIGNMENT: u32 = 16;

/// A prologue or an epilogue.
struct Site {
    stretch: usize,
    /// The node that moves the stack pointer, and by how much.
    mover: usize,
    size: u32,
    /// The nodes that save or restore the first few of [`SAVED`], in that order.
    transfers: Vec<usize>,
}

struct Framer<'n, 'a> {
    neighbourhood: &'n mut Neighbourhood<'a>,
    patterns: &'n mut Vec<Pattern>,
    isa: Isa,
    donor: usize,
}

pub fn share(neighbourhood: &mut Neighbourhood<'_>, patterns: &mut Vec<Pattern>) {
    // The code of most of the program decides which instructions the shared code may use.
    let Some(&Node { set: InstructionSet::RiscV(isa), section: donor, .. }) =
        neighbourhood.nodes.get(neighbourhood.nodes.len() / 2)
    else {
        return;
    };
    if neighbourhood.hosts.is_empty() {
        return;
    }
    let mut framer = Framer { neighbourhood, patterns, isa, donor };
    framer.share_prologues();
    framer.share_epilogues();
}

impl Framer<'_, '_> {
    fn width(&self) -> u32 {
        self.isa.xlen.bytes().into()
    }

    /// The part of the frame that holds so many registers.
    fn top(&self, count: usize) -> u32 {
        (count as u32 * self.width()).next_multiple_of(STACK_ALIGNMENT)
    }

    fn shortest(&self, instruction: riscv::Instruction) -> Instruction {
        Instruction::RiscV(instruction.compressed(self.isa).unwrap_or(instruction))
    }

    fn move_stack(&self, by: i64) -> Instruction {
        nodes::move_stack(InstructionSet::RiscV(self.isa), by as i32)
    }

    /// Of the `number`th saved register, while the stack pointer is `top` below the frame's start.
    fn transfer(&self, direction: Direction, number: usize, top: u32) -> Instruction {
        let (register, is_wide) = (Register::integer(SAVED[number]), self.isa.xlen == Xlen::Rv64);
        let new = |op| {
            riscv::Instruction::new(op, self.isa.xlen)
                .rs1(riscv::SP)
                .immediate((top - (number as u32 + 1) * self.width()) as i32)
        };
        self.shortest(match direction {
            Direction::Load => new(if is_wide { Op::Ld } else { Op::Lw }).rd(register),
            _ => new(if is_wide { Op::Sd } else { Op::Sw }).rs2(register),
        })
    }

    fn instruction(&self, node: &Node) -> Option<Instruction> {
        let code = &self.neighbourhood.facts.program.sections[node.section].code;
        let is_plain =
            node.fate == Fate::Kept && node.role == Role::Plain && node.set == InstructionSet::RiscV(self.isa);
        code.instruction_at(node.old.start)
            .filter(|placed| is_plain && !placed.is_relocated)
            .map(|placed| placed.instruction)
    }

    fn site(&self, number: usize, stretch: &Stretch, direction: Direction) -> Option<Site> {
        let (nodes, set) = (&self.neighbourhood.nodes[stretch.nodes.clone()], InstructionSet::RiscV(self.isa));
        let mover = Some(stretch.moves_frame)
            .filter(|movers| movers.is_power_of_two() && stretch.can_split_frame)?
            .ilog2() as usize;
        let change =
            Some(self.instruction(&nodes[mover])?).filter(|it| stack_access(it, set).is_none())?.stack_change(set)?;
        let (size, others) = match direction {
            Direction::Load if mover + 2 == nodes.len() && nodes[mover + 1].role == Role::Return => {
                (change, stretch::below(mover))
            }
            Direction::Load => return None,
            _ => (-change, stretch::above(mover)),
        };
        let size = u32::try_from(size).ok().filter(|&size| size > 0 && size % STACK_ALIGNMENT == 0)?;
        let candidates = stretch::each(others & stretch.present).filter(|&index| !nodes[index].frame.is_empty());
        let accesses: Vec<_> = candidates
            .filter_map(|index| Some((index, stack_access(&self.instruction(&nodes[index])?, set)?)))
            .collect();
        let transfer = |(number, &register): (usize, &u8)| {
            let slot = (Register::integer(register), size as i32 - (number as i32 + 1) * self.width() as i32);
            let mut fitting = accesses
                .iter()
                .filter(|(_, access)| access.direction == direction && u32::from(access.width) == self.width());
            fitting.find(|(_, access)| access.slots().eq([slot])).map(|&(index, _)| index)
        };
        let mut site =
            Site { stretch: number, mover, size, transfers: SAVED.iter().enumerate().map_while(transfer).collect() };
        while !site.transfers.is_empty() && self.anchor(&site, direction).is_none() {
            site.transfers.pop();
        }
        (!site.transfers.is_empty()).then_some(site)
    }

    fn members(&self, site: &Site, direction: Direction) -> Members {
        let own: Members = if direction == Direction::Load { 3 } else { 1 };
        site.transfers.iter().fold(own << site.mover, |all, &index| all | 1 << index)
    }

    fn anchor(&self, site: &Site, direction: Direction) -> Option<usize> {
        let link = (direction == Direction::Store).then_some(riscv::T0);
        let stretch = &self.neighbourhood.stretches[site.stretch];
        let anchor = stretch.anchor(&self.neighbourhood.nodes, self.members(site, direction), link);
        anchor.filter(|&anchor| anchor == site.mover + usize::from(link.is_none()))
    }

    fn sites(&self, direction: Direction) -> Vec<Site> {
        let stretches = self.neighbourhood.stretches.iter().enumerate();
        stretches.filter_map(|(number, stretch)| self.site(number, stretch, direction)).collect()
    }

    fn mover(&self, site: &Site) -> &Node {
        &self.neighbourhood.nodes[self.neighbourhood.stretches[site.stretch].nodes.start + site.mover]
    }

    /// What the function itself still moves the stack pointer by, in a direction.
    fn rest(&self, site: &Site, sign: i64) -> Option<Instruction> {
        Some(i64::from(site.size - self.top(site.transfers.len())))
            .filter(|&rest| rest != 0)
            .map(|rest| self.move_stack(sign * rest))
    }

    /// In bytes, after tolls.
    fn gain(&self, site: &Site, direction: Direction, jump_size: u64) -> i64 {
        let stretch = &self.neighbourhood.stretches[site.stretch];
        let members = stretch::each(self.members(site, direction));
        let old: u64 = members.map(|index| self.neighbourhood.nodes[stretch.nodes.start + index].size).sum();
        let rest = self.rest(site, if direction == Direction::Load { 1 } else { -1 });
        let jumps = if direction == Direction::Load { 1 } else { 2 } + i32::from(rest.is_some());
        let toll = self.mover(site).toll.0 * jumps / Toll::PER_BYTE;
        old as i64 - (jump_size + rest.map_or(0, |rest| rest.length())) as i64 - i64::from(toll)
    }

    fn add_pattern(&mut self, parts: Vec<Instruction>, link: Option<Register>, end: End) -> usize {
        let (set, parts) = (InstructionSet::RiscV(self.isa), parts.into_iter().map(Part::New).collect());
        self.patterns.push(Pattern {
            set,
            donor: self.donor,
            parts,
            kinds: Vec::new(),
            last_entry: 0,
            homes: Vec::new(),
            link,
            end,
            technique: Technique::SharedFrames,
            replaced: 0,
        });
        self.patterns.len() - 1
    }

    fn share_prologues(&mut self) {
        let mut alike = BTreeMap::<(usize, u32), Vec<Site>>::new();
        self.sites(Direction::Store)
            .into_iter()
            .for_each(|site| alike.entry((site.transfers.len(), site.size)).or_default().push(site));
        let mut waiting = Vec::new();
        for count in (1..=SAVED.len()).rev() {
            let stores = (0..count).map(|number| self.transfer(Direction::Store, number, self.top(count)));
            let parts: Vec<_> = [self.move_stack(-i64::from(self.top(count)))].into_iter().chain(stores).collect();
            let size = parts.iter().map(Instruction::length).sum::<u64>() + 2;
            // Frames of a frequent size are left to get a piece of their own, which spares each an instruction.
            let is_rare = |&((_, whole), ref sites): &((usize, u32), Vec<Site>)| {
                whole == self.top(count) || 2 * sites.len() as u64 <= size
            };
            waiting.extend(alike.split_off(&(count, 0)).into_iter().filter(is_rare).flat_map(|(_, sites)| sites));
            waiting.iter_mut().for_each(|site| site.transfers.truncate(count));
            waiting.retain(|site| {
                self.anchor(site, Direction::Store).is_some() && self.gain(site, Direction::Store, 4) > 0
            });
            // Failing this, each can use the next piece and save one register itself.
            if waiting.len() < 2
                || waiting.iter().map(|site| self.gain(site, Direction::Store, 4)).sum::<i64>() <= size as i64
            {
                continue;
            }
            let pattern = self.add_pattern(parts, Some(riscv::T0), End::Back(riscv::T0));
            for site in waiting.drain(..) {
                let (members, then) = (self.members(&site, Direction::Store), self.rest(&site, -1));
                let split = then.map(|_| SplitFrame {
                    top: self.top(count) as u16,
                    whole: site.size as u16,
                    is_prologue: true,
                });
                let Neighbourhood { nodes, stretches, .. } = &mut *self.neighbourhood;
                let stretch = &mut stretches[site.stretch];
                let replaced =
                    stretch.gather(nodes, members, site.mover, Some(riscv::T0), Aim::Pattern { pattern, skipped: 0 });
                self.patterns[pattern].replaced += replaced - then.map_or(0, |then| then.length());
                let anchor = &mut nodes[stretch.nodes.start + site.mover];
                (anchor.fate, anchor.size) = (Fate::Anchor(split), 4 + then.map_or(0, |then| then.length()));
                stretch.update(nodes);
            }
        }
    }

    fn share_epilogues(&mut self) {
        let mut sites = self.sites(Direction::Load);
        sites.retain(|site| self.gain(site, Direction::Load, 2) > 0);
        let Some(most) = sites.iter().map(|site| site.transfers.len()).max() else { return };
        let (mut parts, mut entries) = (Vec::new(), vec![0; most + 1]);
        for count in (1..=most).rev() {
            entries[count] = parts.len();
            parts.push(self.transfer(Direction::Load, count - 1, self.top(count)));
            let freed = self.top(count) - self.top(count - 1);
            parts.extend((freed != 0).then(|| self.move_stack(freed.into())));
        }
        parts.push(crate::jumps::back(InstructionSet::RiscV(self.isa), riscv::RA));
        let size: u64 = parts.iter().map(Instruction::length).sum();
        if sites.iter().map(|site| self.gain(site, Direction::Load, 4)).sum::<i64>() <= size as i64 {
            return;
        }
        let (pattern, set) = (self.add_pattern(parts, None, End::Return), InstructionSet::RiscV(self.isa));
        let length = crate::jumps::back(set, riscv::RA).length();
        for site in sites {
            let aim = Aim::Pattern { pattern, skipped: entries[site.transfers.len()] };
            let (members, rest) = (self.members(&site, Direction::Load), self.rest(&site, 1));
            let split = rest.map(|_| SplitFrame {
                top: self.top(site.transfers.len()) as u16,
                whole: site.size as u16,
                is_prologue: false,
            });
            let mover = rest.map(|rest| Node {
                fate: Fate::Substituted((site.size - self.top(site.transfers.len())) as i16),
                kind: Some(self.neighbourhood.kind_of(set, Key::New(rest))),
                size: rest.length(),
                joins_next: true,
                frame: FrameUse::MOVES,
                ..self.mover(&site).clone()
            });
            let kind = self.neighbourhood.kind_of(set, Key::Control(Role::Leap(aim)));
            let Neighbourhood { nodes, stretches, .. } = &mut *self.neighbourhood;
            let stretch = &mut stretches[site.stretch];
            let replaced = stretch.gather(nodes, members, site.mover + 1, None, aim);
            self.patterns[pattern].replaced += replaced - rest.map_or(0, |rest| rest.length());
            let first = stretch.nodes.start + site.mover;
            (nodes[first + 1].fate, nodes[first + 1].kind, nodes[first + 1].size) =
                (Fate::Anchor(split), Some(kind), length);
            mover.into_iter().for_each(|mover| nodes[first] = mover);
            stretch.update(nodes);
        }
    }
}
