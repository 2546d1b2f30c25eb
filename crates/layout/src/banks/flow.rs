//! Follows the sections through their regions, and cuts each where its run or its load address meets a hole.

use tsugi_base::Id;

use super::fit::Share;
use super::outline::{Image, Outline};
use super::room::{Shape, Space, align};
use crate::RegionId;
use crate::plan::{Entry, Part, Plan, Start};

pub struct Flow<'f> {
    spaces: &'f [Space],
    cursors: Vec<u64>,
    pub plan: Plan,
    /// The regions in which something is pinned into a hole.
    pub blocked: Vec<usize>,
}

/// One section on its way through one region.
struct Pouring<'p> {
    outline: &'p Outline,
    region: usize,
    parts: &'p mut Vec<Part>,
    /// The alignment of its start in this region. `None` once it has a part there.
    opening: Option<u64>,
    /// What goes into the next part that takes anything.
    waiting: Vec<Entry>,
}

impl<'f> Flow<'f> {
    pub fn new(spaces: &'f [Space]) -> Self {
        let cursors = spaces.iter().map(|space| space.bounds.start).collect();
        Self { spaces, cursors, plan: Plan::default(), blocked: Vec::new() }
    }

    pub fn add(&mut self, outline: &Outline, shares: &[Share]) {
        let (claim, mut parts) = (&outline.claim, Vec::new());
        for (&region, share) in claim.regions.iter().zip(shares).filter(|(_, share)| !share.is_empty()) {
            self.cursors[region] = claim.seat.unwrap_or(self.cursors[region]);
            let opening = Some(if claim.seat.is_some() { 1 } else { claim.alignment });
            self.pour(Pouring { outline, region, parts: &mut parts, opening, waiting: Vec::new() }, share);
        }
        if let Some((image, sizes)) = outline.image.as_ref().and_then(|image| Some((image, image.packed.as_ref()?))) {
            for (part, &size) in parts.iter_mut().zip(sizes).filter(|&(_, &size)| size != 0) {
                part.start.load_floor = self.store(image, size);
            }
        }
        let is_as_written = match &parts[..] {
            [] => true,
            [Part { start: Start { floor: 0, load_floor: 0, .. }, .. }] => {
                shares.len() == 1 && shares[0].iter().all(|members| members.is_sorted())
            }
            _ => false,
        };
        if !is_as_written {
            self.plan.0.insert(outline.id, parts);
        }
    }

    /// Starts an image. Returns the end of the hole that it goes behind, or zero.
    fn store(&mut self, image: &Image, size: u64) -> u64 {
        let cursor = self.cursors[image.region];
        let taken = self.spaces[image.region].place(cursor, &Shape::bytes(size, image.alignment), 1);
        self.cursors[image.region] = taken.end;
        if taken.start == cursor { 0 } else { taken.start }
    }

    fn pour(&mut self, mut pouring: Pouring<'_>, share: &Share) {
        let (Outline { claim, batches, .. }, is_first) = (pouring.outline, pouring.parts.is_empty());
        for ((group, batch), members) in claim.groups.iter().zip(batches).zip(share) {
            pouring.waiting.extend(batch.once.iter().filter(|_| is_first).chain(&batch.everywhere));
            match &mut pouring.opening {
                Some(opening) if group.alignment.is_power_of_two() => *opening = group.alignment.max(*opening),
                _ if group.alignment > 1 => self.put(&mut pouring, &Shape::bytes(0, group.alignment), &[]),
                _ => {}
            }
            members.iter().for_each(|&member| self.put(&mut pouring, &group.shapes[member], &batch.units[member]));
        }
        pouring.parts.last_mut().expect("a share has a shape").entries.append(&mut pouring.waiting);
    }

    fn put(&mut self, pouring: &mut Pouring<'_>, shape: &Shape, entries: &[Entry]) {
        let (Outline { claim, image, .. }, region, opening) = (pouring.outline, pouring.region, pouring.opening.take());
        let (space, cursor) = (&self.spaces[region], align(self.cursors[region], opening.unwrap_or(1)));
        let (restart, is_seated) = (claim.restart_for(opening.is_some()), claim.seat.is_some() && opening.is_some());
        let taken = if is_seated { cursor..shape.end_from(cursor) } else { space.place(cursor, shape, restart) };
        self.blocked.extend(space.hole_in(&taken).map(|_| region));
        self.cursors[region] = taken.end;

        let image = image.as_ref().filter(|image| image.packed.is_none());
        let continued = image.map(|image| {
            let start = self.cursors[image.region];
            (image.region, start..start.saturating_add(taken.end - taken.start))
        });
        let has_jumped = taken.start != cursor;
        let image_meets_hole = continued.as_ref().is_some_and(|(store, it)| self.spaces[*store].hole_in(it).is_some());
        if opening.is_some() || has_jumped || image_meets_hole {
            let (floor, alignment) = if has_jumped { (taken.start, restart) } else { (0, opening.unwrap_or(1)) };
            let alignment = if is_seated { claim.alignment } else { alignment.max(shape.alignment()) };
            // Where the script has placed a section, the padding before its first input is a part of it.
            let size = taken.end.saturating_sub(if is_seated { cursor } else { align(taken.start, alignment) });
            let load_floor = image.filter(|_| size != 0).map_or(0, |image| self.store(image, size));
            let start = Start { floor, load_floor, alignment };
            pouring.parts.push(Part { region: RegionId::new(region), start, entries: Vec::new() });
        } else if let Some((store, stored)) = continued {
            self.cursors[store] = stored.end;
        }
        let part = pouring.parts.last_mut().expect("the first shape in a region opens a part");
        part.entries.extend(pouring.waiting.drain(..).chain(entries.iter().copied()));
    }
}
