//! Lets code that is left over enter a piece that exists anyway, for its last few instructions.

use std::cmp::Reverse;

use rayon::prelude::*;

use crate::heat::Toll;
use crate::jumps::SHORT_REACH;
use crate::mining::{self, Occurrence};
use crate::neighbourhood::Neighbourhood;
use crate::nodes::{Aim, Key, Role};
use crate::patterns::{End, Pattern};
use crate::stretch::{self, Members};

/// Bounds the work for a pattern whose last instruction is frequent.
const MOST_TRIED: usize = 400;

struct Entry {
    /// In sixteenths of a byte, after tolls.
    gain: i64,
    length: u64,
    pattern: usize,
    skipped: usize,
    occurrence: Occurrence,
    /// In the order in which the piece runs them.
    sequence: Vec<usize>,
}

pub fn share(neighbourhood: &mut Neighbourhood<'_>, patterns: &mut [Pattern]) {
    neighbourhood.measure();
    let by_kind = mining::singles(&neighbourhood.nodes, &neighbourhood.stretches, neighbourhood.kind_count());
    let of_pattern = |(number, pattern): (usize, &Pattern)| {
        let last = pattern.kinds.last().map_or(&[][..], |&kind| &by_kind[kind as usize]);
        let tried = candidates(neighbourhood, pattern, last);
        tried.into_iter().filter_map(|start| longest_entry(neighbourhood, pattern, number, start)).collect::<Vec<_>>()
    };
    let mut entries: Vec<Entry> = patterns.par_iter().enumerate().flat_map_iter(of_pattern).collect();
    entries.sort_by_key(|entry| Reverse(entry.gain));
    let mut changed: Vec<Members> = vec![0; neighbourhood.stretches.len()];
    for Entry { length, pattern, skipped, occurrence, sequence, .. } in entries {
        let (changed, aim, link) =
            (&mut changed[occurrence.stretch as usize], Aim::Pattern { pattern, skipped }, patterns[pattern].link);
        if *changed & occurrence.members == 0 {
            let kind = neighbourhood.kind_of(patterns[pattern].set, Key::Control(Role::towards(aim, link)));
            if let Some(replaced) = neighbourhood.replace(occurrence, &sequence, link, aim, kind, length) {
                patterns[pattern].replaced += replaced;
                *changed |= occurrence.members;
            }
        }
    }
}

fn position(neighbourhood: &Neighbourhood<'_>, occurrence: &Occurrence) -> u64 {
    let first = neighbourhood.stretches[occurrence.stretch as usize].nodes.start;
    neighbourhood.nodes[first + occurrence.members.ilog2() as usize].position
}

/// Of the nodes that are like a pattern's last, all if they are few, and else those near its copies.
fn candidates(neighbourhood: &Neighbourhood<'_>, pattern: &Pattern, all: &[Occurrence]) -> Vec<Occurrence> {
    if all.len() <= MOST_TRIED {
        return all.to_vec();
    }
    let first_from = |from: u64| all.partition_point(|occurrence| position(neighbourhood, occurrence) < from);
    let near = |&home: &u64| &all[first_from(home.saturating_sub(SHORT_REACH))..first_from(home + SHORT_REACH)];
    pattern.homes.iter().flat_map(|home| near(home).iter().take(MOST_TRIED)).copied().collect()
}

fn longest_entry(
    neighbourhood: &Neighbourhood<'_>,
    pattern: &Pattern,
    number: usize,
    start: Occurrence,
) -> Option<Entry> {
    let stretch = &neighbourhood.stretches[start.stretch as usize];
    let nodes = &neighbourhood.nodes[stretch.nodes.clone()];
    let (mut members, mut sequence, mut best) = (start.members, vec![start.members.ilog2() as usize], None);
    for skipped in (0..pattern.kinds.len()).rev() {
        if skipped + 1 < pattern.kinds.len() {
            let order = stretch.order_of(members);
            let fits = |&index: &usize| {
                nodes[index].kind == Some(pattern.kinds[skipped])
                    && stretch.gathering_places(members | 1 << index, order | stretch.orders[index]) != 0
            };
            let Some(index) =
                stretch::each(mining::around(members) & stretch.shareable & !order.later).filter(fits).last()
            else {
                break;
            };
            members |= 1 << index;
            sequence.insert(0, index);
        }
        let old: u64 = sequence.iter().map(|&index| nodes[index].size).sum();
        if old <= 2 || skipped > pattern.last_entry || skipped == pattern.parts.len() {
            continue;
        }
        let Some(anchor) = stretch.anchor(&neighbourhood.nodes, members, pattern.link).map(|anchor| &nodes[anchor])
        else {
            continue;
        };
        let lengths = neighbourhood.jump(anchor, pattern.link);
        let is_near = lengths.long.is_some()
            && pattern.homes.iter().any(|home| home.abs_diff(anchor.position) <= SHORT_REACH - 100);
        let Some(jump) = lengths.short.filter(|_| is_near).or(lengths.long) else { continue };
        let (length, jumps) = (jump.instruction.length(), if matches!(pattern.end, End::Back(_)) { 2 } else { 1 });
        let gain = (old as i64 - length as i64) * i64::from(Toll::PER_BYTE) - i64::from(anchor.toll.0) * jumps;
        if gain > best.as_ref().map_or(0, |best: &Entry| best.gain) {
            let occurrence = Occurrence { members, ..start };
            best = Some(Entry { gain, length, pattern: number, skipped, occurrence, sequence: sequence.clone() });
        }
    }
    best
}
