//! Follows the sections through their regions, and cuts each where its run or its load address meets a hole.

use tsugi_base::Id;

use super::fit::Share;
use super::outline::Outline;
use super::room::{Shape, Space, align};
use crate::RegionId;
use crate::plan::{Entry, Part, Plan, Start};

pub struct Flow<'f> {
    spaces: &'f [Space],
    cursors: Vec<u64>,
    pub plan: Plan,
    /// The regions in which something did not fit.
    pub overfull: Vec<usize>,
}

/// One section on its way through one region.
struct Pouring<'p> {
    outline: &'p Outline,
    region: usize,
    parts: &'p mut Vec<Part>,
    /// The last of `parts` is in this region, and may take more.
    is_open: bool,
    /// What goes into the next part that takes anything.
    waiting: Vec<Entry>,
}

impl<'f> Flow<'f> {
    pub fn new(spaces: &'f [Space]) -> Self {
        let cursors = spaces.iter().map(|space| space.bounds.start).collect();
        Self { spaces, cursors, plan: Plan::default(), overfull: Vec::new() }
    }

    pub fn add(&mut self, outline: &Outline, shares: &[Share]) {
        let mut parts = Vec::new();
        for (&region, share) in outline.claim.regions.iter().zip(shares).filter(|(_, share)| !share.is_empty()) {
            let is_first = parts.is_empty();
            self.pour(
                Pouring { outline, region, parts: &mut parts, is_open: false, waiting: Vec::new() },
                share,
                is_first,
            );
        }
        if let Some((image, sizes)) = outline.image.as_ref().and_then(|image| Some((image, image.packed.as_ref()?))) {
            for (index, part) in parts.iter_mut().enumerate() {
                let shape = Shape::bytes(sizes.get(index).copied().unwrap_or(0), image.alignment);
                let cursor = self.cursors[image.region];
                let taken = self.spaces[image.region].place(cursor, &shape, 1);
                part.start.load_floor = if taken.start == cursor { 0 } else { taken.start };
                self.advance(image.region, taken.end);
            }
        }
        let is_as_written = match &parts[..] {
            [] => true,
            [only] => {
                (only.start.floor, only.start.load_floor) == (0, 0) && shares.iter().flatten().all(|it| it.is_sorted())
            }
            _ => false,
        };
        if !is_as_written || (shares.len() > 1 && !parts.is_empty()) {
            self.plan.0.insert(outline.id, parts);
        }
    }

    fn advance(&mut self, region: usize, end: u64) {
        self.cursors[region] = end;
        if end > self.spaces[region].bounds.end {
            self.overfull.push(region);
        }
    }

    fn pour(&mut self, mut pouring: Pouring<'_>, share: &Share, is_first: bool) {
        let (Outline { claim, batches, .. }, region) = (pouring.outline, pouring.region);
        // The padding that has been asked for since the last shape.
        let mut padding = Shape::default();
        self.cursors[region] = claim.seat.unwrap_or(self.cursors[region]);
        for ((group, batch), members) in claim.groups.iter().zip(batches).zip(share) {
            pouring.waiting.extend(batch.once.iter().filter(|_| is_first).chain(&batch.everywhere));
            padding.0.extend(Shape::bytes(0, group.alignment).0.into_iter().filter(|_| group.alignment > 1));
            for &member in members {
                padding.0.extend(&group.shapes[member].0);
                self.put(&mut pouring, &std::mem::take(&mut padding), &batch.units[member]);
            }
        }
        self.put(&mut pouring, &padding, &[]);
    }

    fn put(&mut self, pouring: &mut Pouring<'_>, shape: &Shape, entries: &[Entry]) {
        let (Outline { claim, image, .. }, region) = (pouring.outline, pouring.region);
        let (space, cursor) = (&self.spaces[region], self.cursors[region]);
        let image = image.as_ref().filter(|image| image.packed.is_none());
        let is_seated = claim.seat.is_some() && pouring.parts.is_empty();
        let alignment = match pouring.parts.is_empty() {
            _ if is_seated => 1,
            true => claim.alignment.max(claim.restart),
            false => claim.restart,
        };
        // The first part of a section in one region starts where the undivided section would.
        let keeps_start = pouring.parts.is_empty() && claim.regions.len() == 1;
        let alignment = if keeps_start { alignment } else { alignment.max(shape.alignment()) };

        let continued = cursor..shape.end_from(cursor);
        let stored = |start: u64, size: u64| start..start.saturating_add(size);
        let is_clear = space.hole_in(&continued).is_none()
            && image.is_none_or(|image| {
                let range = stored(self.cursors[image.region], continued.end - cursor);
                self.spaces[image.region].hole_in(&range).is_none()
            });
        let (mut size, mut end) = (continued.end - cursor, continued.end);
        if !pouring.is_open || !(is_clear || entries.is_empty()) {
            let aligned = Shape([&Shape::bytes(0, alignment).0[..], &shape.0].concat());
            let taken = if is_seated { continued } else { space.place(cursor, &aligned, 1) };
            if space.hole_in(&taken).is_some() {
                self.overfull.push(region);
            }
            (size, end) = (taken.end - align(taken.start, alignment).min(taken.end), taken.end);
            let mut start =
                Start { floor: if taken.start == cursor { 0 } else { taken.start }, load_floor: 0, alignment };
            if let Some(image) = image.filter(|_| size != 0) {
                let cursor = self.cursors[image.region];
                let taken = self.spaces[image.region].place(cursor, &Shape::bytes(size, image.alignment), 1);
                start.load_floor = if taken.start == cursor { 0 } else { taken.start };
                self.cursors[image.region] = align(taken.start, image.alignment);
            }
            pouring.parts.push(Part { region: RegionId::new(region), start, entries: Vec::new() });
            pouring.is_open = true;
        }
        let part = pouring.parts.last_mut().expect("a part is open");
        part.entries.extend(pouring.waiting.drain(..).chain(entries.iter().copied()));
        self.advance(region, end);
        if let Some(image) = image {
            self.advance(image.region, stored(self.cursors[image.region], size).end);
        }
    }
}
