//! Where GNU ld puts the objects that a plugin generates, and the archive members that those need.
//!
//! They are loaded last but laid out earlier, so the files are numbered again at the end.

use std::ops::Range;

use tsugi_base::{Id, IdVec};
use tsugi_layout::FileId;

use super::{Replay, Resolved};
use crate::inputs::Files;

/// An archive at one place on the command line.
pub(super) struct Mention {
    pub archive: usize,
    /// How many files had been loaded by then.
    pub files_before: usize,
    /// The last that its first search gave, or a search after compiling. A group's later rounds do not count.
    pub last_member: Option<FileId>,
}

/// A group that no other encloses.
pub(super) struct Group {
    pub mentions: Range<usize>,
    pub files_at_end: usize,
}

pub(super) struct Order {
    files: Vec<FileId>,
    /// How many files the command line gave.
    first_late: usize,
    /// The object behind which the first generated ones stand. Archives before it are not searched again.
    anchor: FileId,
}

fn is_object(files: &Files, id: FileId) -> bool {
    files[id].object.origin.archive.is_none()
}

/// The file itself; or for an archive member, the last object before it.
fn anchor_of(files: &Files, id: FileId) -> FileId {
    (0..=id.index()).map(FileId::new).rfind(|&id| is_object(files, id)).unwrap_or(FileId::new(0))
}

impl Order {
    pub fn new(files: &Files, first_claimed: FileId) -> Self {
        Self { files: files.ids().collect(), first_late: files.len(), anchor: anchor_of(files, first_claimed) }
    }

    fn position(&self, id: FileId) -> usize {
        self.files.iter().position(|&other| other == id).expect("every loaded file has been given a place")
    }

    pub fn add_generated(&mut self, files: &Files, first_source: FileId, objects: &[FileId]) {
        let is_late = first_source.index() >= self.first_late;
        let place = self.position(if is_late { first_source } else { anchor_of(files, first_source) }) + 1;
        self.files.splice(place..place, objects.iter().copied());
    }

    /// A member joins the others from that mention. The first goes in front of the next object on the command line.
    fn add_members(&mut self, files: &Files, mention: &Mention, earlier: Option<FileId>, members: Range<usize>) {
        let next_object = (mention.files_before..self.first_late).map(FileId::new).find(|&id| is_object(files, id));
        let place = match (earlier, next_object) {
            (Some(member), _) => self.position(member) + 1,
            (None, Some(object)) => self.position(object),
            // An object that is the last file stays the last.
            (None, None) => self.files.len() - usize::from(self.files.last().is_some_and(|&id| is_object(files, id))),
        };
        self.files.splice(place..place, members.map(FileId::new));
    }

    pub fn apply(self, resolved: &mut Resolved) {
        let mut new_ids = IdVec::filled(FileId::new(0), self.files.len());
        self.files.iter().enumerate().for_each(|(position, &id)| new_ids[id] = FileId::new(position));
        let mut files: Vec<_> = new_ids.iter().copied().zip(resolved.files.drain(..)).collect();
        files.sort_unstable_by_key(|(id, _)| *id);
        resolved.files = files.into_iter().map(|(_, file)| file).collect();
        let in_files = resolved.files.iter_mut().flat_map(|file| {
            let winners = file.lost_groups.iter_mut().map(|(_, winner, _)| winner);
            winners.chain(file.pulled_by.iter_mut().flat_map(|(_, user)| user))
        });
        in_files
            .chain(resolved.symbols.resolutions.iter_mut().flat_map(|resolution| &mut resolution.file))
            .chain(resolved.duplicates.iter_mut().flat_map(|each| &mut each.definitions).map(|(file, _)| file))
            .chain(resolved.compiled.iter_mut().flat_map(|unit| {
                let definers = unit.definitions.iter_mut().map(|(_, file)| file);
                definers.chain(&mut unit.sources).chain(&mut unit.objects)
            }))
            .for_each(|id| *id = new_ids[*id]);
    }
}

impl Replay<'_> {
    /// Goes through the archives behind the generated objects, and through the whole of a group that holds them.
    pub(super) fn search_again(&mut self, order: &mut Order) {
        let mut next = 0;
        while next < self.mentions.len() {
            let group = self.groups.iter().find(|group| group.mentions.contains(&next));
            let is_group = group.is_some();
            let (mentions, end) = group.map_or((next..next + 1, self.mentions[next].files_before), |group| {
                (group.mentions.clone(), group.files_at_end)
            });
            next = mentions.end;
            let (mut is_due, mut is_first_round) = (end > order.anchor.index(), true);
            while is_due {
                let needs = self.needs;
                // A group's first round starts at the generated objects.
                let is_ahead =
                    |&mention: &usize| is_first_round && self.mentions[mention].files_before <= order.anchor.index();
                let ahead = mentions.clone().take_while(is_ahead).count();
                for mention in mentions.clone().skip(ahead) {
                    let (earlier, first) = (self.mentions[mention].last_member, self.resolved.files.len());
                    self.search_at(mention);
                    let files = &self.resolved.files;
                    order.add_members(files, &self.mentions[mention], earlier, first..files.len());
                }
                (is_due, is_first_round) = (is_group && (ahead != 0 || needs != self.needs), false);
            }
        }
    }
}
