//! Shortens the late rounds of a search through archives.
//!
//! Members that need each other against the order of the index take a round each. A round passes over every name that
//! nothing has asked for, so it is enough to visit the names that new members have woken since, in the index's order.
//! That holds only while nothing but members is added: for the search of one archive, or of one group.

use std::collections::BTreeSet;

use hashbrown::HashMap;

use crate::inputs::{Reach, Resolution, State, SymbolId, Symbols};
use crate::resolve::libraries::Index;

/// Watching an index costs about as much as going through it this often, and most searches end sooner.
const FULL_ROUNDS: usize = 32;

/// Nothing defines the name or asks for it yet.
#[inline]
pub(super) fn is_dormant(resolution: &Resolution) -> bool {
    matches!(resolution.state, State::Unseen | State::WeakUndefined)
        && !resolution.is_scripted
        && !resolution.reach.contains(Reach::REQUIRED)
}

#[derive(Default)]
pub(super) struct Watch {
    archives: HashMap<usize, Progress>,
    /// Where each dormant name stands in the watched indexes.
    sleepers: HashMap<SymbolId, Vec<Entry>>,
}

struct Entry {
    archive: usize,
    place: usize,
}

#[derive(Default)]
struct Progress {
    rounds: usize,
    /// The places in the index whose names have woken.
    due: BTreeSet<usize>,
    /// For each place, whether it has been visited. Empty until the index is watched.
    is_done: Vec<bool>,
}

impl Watch {
    /// Whether the index is watched. From then on, it must stay as it is until [`Watch::finish`].
    pub fn begin_round(&mut self, archive: usize, index: &Index, symbols: &Symbols) -> bool {
        let progress = self.archives.entry(archive).or_default();
        if progress.rounds == FULL_ROUNDS {
            progress.is_done = vec![false; index.len()];
            for (place, &(id, _)) in index.iter().enumerate() {
                if is_dormant(&symbols.resolutions[id]) {
                    self.sleepers.entry(id).or_default().push(Entry { archive, place });
                } else {
                    progress.due.insert(place);
                }
            }
        }
        progress.rounds += 1;
        progress.rounds > FULL_ROUNDS
    }

    /// The first place at or behind `from` that is to be visited.
    pub fn take_due(&mut self, archive: usize, from: usize) -> Option<usize> {
        let progress = self.archives.get_mut(&archive)?;
        let place = *progress.due.range(from..).next()?;
        progress.due.remove(&place);
        progress.is_done[place] = true;
        Some(place)
    }

    /// Takes note of the names of a file that has just been added.
    pub fn wake(&mut self, names: &[SymbolId], symbols: &Symbols) {
        if self.sleepers.is_empty() {
            return;
        }
        for id in names.iter().filter(|&&id| !is_dormant(&symbols.resolutions[id])) {
            for Entry { archive, place } in self.sleepers.remove(id).unwrap_or_default() {
                self.archives.entry(archive).or_default().due.insert(place);
            }
        }
    }

    /// Removes what has been visited from the indexes, as a full round does.
    pub fn finish(self, indexes: &mut [Index]) {
        for (archive, progress) in self.archives.into_iter().filter(|(_, progress)| !progress.is_done.is_empty()) {
            let mut is_done = progress.is_done.into_iter();
            indexes[archive].retain(|_| is_done.next() == Some(false));
        }
    }
}
