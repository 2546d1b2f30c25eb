//! Searches archives for the members that define what is needed.

use object::elf;
use tsugi_base::Id;
use tsugi_layout::FileId;

use super::order::Group;
use super::watch::{Watch, is_dormant};
use super::{Replay, lto};
use crate::format::SymbolPlace;
use crate::inputs::{Event, Lookup, Reach, State, SymbolId};
use crate::options::Mode;
use crate::resolve::libraries::{MemberId, Prepared};

impl Replay<'_> {
    pub(super) fn note_archive(&mut self, archive: usize, mention: Option<usize>, mode: Mode) {
        let opened = &self.libraries.archives[archive];
        let lookup = Lookup { misses: mode.misses, is_checked: mode.is_searched || mode.is_static || mode.is_scripted };
        self.note(Event::Archive { path: opened.archive.path(), data: opened.data, mention, lookup });
    }

    pub(super) fn search_group(&mut self, first: usize, mut needs: usize) {
        let mentions = first..self.mentions.len();
        let mut watch = Watch::default();
        while needs != self.needs {
            needs = self.needs;
            mentions.clone().for_each(|mention| self.search(mention, &mut watch));
        }
        watch.finish(&mut self.indexes);
        self.groups.retain(|inner| inner.mentions.start < first);
        self.groups.push(Group { mentions, files_at_end: self.resolved.files.len() });
    }

    pub(super) fn search_at(&mut self, mention: usize) {
        let earlier = self.resolved.files.len();
        let mut watch = Watch::default();
        self.search(mention, &mut watch);
        watch.finish(&mut self.indexes);
        if self.resolved.files.len() > earlier {
            self.mentions[mention].last_member = Some(FileId::new(self.resolved.files.len() - 1));
        }
    }

    /// Goes through the index, in its order, until a whole round brings no new need.
    fn search(&mut self, mention: usize, watch: &mut Watch) {
        let archive = self.mentions[mention].archive;
        let earlier = (self.resolved.files.len(), self.resolved.symbols.history.len());
        self.note(Event::Return { mention });
        let mut index = std::mem::take(&mut self.indexes[archive]);
        loop {
            let needs = self.needs;
            if watch.begin_round(archive, &index, &self.resolved.symbols) {
                let mut next = 0;
                while let Some(place) = watch.take_due(archive, next) {
                    self.consider(index[place], watch);
                    next = place + 1;
                }
            } else {
                index.retain(|&(id, member)| {
                    let stays = !self.is_linked[member] && is_dormant(&self.resolved.symbols.resolutions[id]);
                    if !stays {
                        self.consider((id, member), watch);
                    }
                    stays
                });
            }
            if needs == self.needs {
                break;
            }
        }
        self.indexes[archive] = index;
        // A large group goes round many times, and most of its searches find nothing.
        if (earlier.0, earlier.1 + 1) == (self.resolved.files.len(), self.resolved.symbols.history.len()) {
            self.resolved.symbols.history.pop();
        }
    }

    /// Decides, once and for all, whether a name that is not dormant brings its member in.
    fn consider(&mut self, (id, member): (SymbolId, MemberId), watch: &mut Watch) {
        if self.is_linked[member] {
            return;
        }
        let resolution = self.resolved.symbols.resolutions[id];
        let is_needed = match resolution.state {
            _ if resolution.is_scripted => false,
            State::Unseen | State::WeakUndefined | State::Undefined => {
                !resolution.reach.contains(Reach::PROVIDED) || resolution.visibility != 0
            }
            State::Common => !self.options.lld.keeps_commons && self.defines_data(member, id),
            State::Weak => {
                self.outranked.push((id, member));
                false
            }
            State::Defined => false,
        };
        if is_needed {
            let earlier = self.resolved.files.len();
            self.add_member(member, Some((id, resolution.file)));
            for file in &self.resolved.files.as_slice()[earlier..] {
                watch.wake(&file.globals, &self.resolved.symbols);
            }
        }
    }

    /// A common symbol gives way to a member that initialises it.
    fn defines_data(&mut self, member: MemberId, id: SymbolId) -> bool {
        let Ok(Prepared { object, globals }) = self.libraries.prepare(member) else { return false };
        self.note(Event::Examined(object.file));
        if let Some(ir) = object.ir.filter(|_| lto::is_compiled(self.lto.settings, &object)) {
            let (names, wanted) = (ir.names(&object.origin).unwrap_or_default(), self.resolved.symbols.names.text(id));
            return names
                .iter()
                .any(|name| name.text == wanted && name.is_defined && !name.is_weak && !name.is_function);
        }
        object.globals().zip(globals).any(|((_, symbol), own)| {
            own == Some(id)
                && !symbol.is_weak()
                && symbol.kind != elf::STT_FUNC
                && !matches!(symbol.place, SymbolPlace::Undefined | SymbolPlace::Common { .. })
        })
    }

    pub(super) fn add_member(&mut self, member: MemberId, pulled_by: Option<(SymbolId, Option<FileId>)>) {
        if !std::mem::replace(&mut self.is_linked[member], true) {
            match self.libraries.take(member) {
                Ok(prepared) => self.add_file(prepared, pulled_by, false),
                Err(error) => self.diagnostics.report_all(error.0),
            }
        }
    }
}
