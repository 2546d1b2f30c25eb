//! The libraries that objects name themselves, with `#pragma comment(lib, "name")`.
//!
//! They are known only once an object is linked, long after the command line's archives were indexed together. So they
//! have a search of their own, which takes turns with that one.

use std::path::PathBuf;

use bstr::ByteSlice;
use hashbrown::HashSet;
use tsugi_base::archive::add_thin_members;
use tsugi_base::{Id, Result};
use tsugi_layout::{FileId, Switch};

use super::Replay;
use crate::format::Object;
use crate::inputs::{Reach, State};
use crate::load::{Item, OpenedArchive, open_dependent};
use crate::resolve::libraries::{Listing, Prepared};

#[derive(Default)]
pub(super) struct Dependent {
    names: HashSet<&'static [u8]>,
    archives: Vec<(OpenedArchive, Listing)>,
    /// The numbers of an archive and of its member.
    linked: HashSet<(usize, usize)>,
}

impl Dependent {
    /// The archive file that holds these bytes of a member, and their offset in it.
    pub fn locate(&self, bytes: &[u8]) -> Option<(PathBuf, u64)> {
        let (path, offset) = self.archives.iter().find_map(|(opened, _)| opened.archive.locate(bytes))?;
        Some((path.to_owned(), offset))
    }
}

impl Replay<'_> {
    pub(super) fn add_dependent_libraries(&mut self) -> Result<()> {
        let by_default = self.options.dialect.has(Switch::DependentLibraries);
        if !self.options.lld.links_dependent_libraries.unwrap_or(by_default) || self.options.sections.is_relocatable {
            return Ok(());
        }
        let mut first_unread = 0;
        while first_unread < self.resolved.files.len() {
            let end = self.resolved.files.len();
            (first_unread..end).map(FileId::new).try_for_each(|file| self.open_libraries_of(file))?;
            first_unread = end;
            (0..self.dependent.archives.len()).try_for_each(|archive| self.search_dependent(archive))?;
            if self.resolved.files.len() > end {
                self.search_group(0, usize::MAX);
            }
        }
        Ok(())
    }

    fn open_libraries_of(&mut self, file: FileId) -> Result<()> {
        let &Object { dependent_libraries, origin, .. } = &self.resolved.files[file].object;
        for name in dependent_libraries.split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
            if !self.dependent.names.insert(name) {
                continue;
            }
            let (opened, read) = open_dependent(&name.to_str_lossy(), self.target, self.options, self.diagnostics)
                .map_err(|mut error| {
                    let note = format!("{origin} asks for it; --no-dependent-libraries ignores that");
                    error.0.iter_mut().for_each(|message| message.notes.push(note.clone()));
                    error
                })?;
            self.resolved.symbols.dependent_files.extend(read);
            for archive in opened.archives {
                self.resolved
                    .symbols
                    .dependent_files
                    .extend(add_thin_members(&archive.name.to_path_lossy(), archive.data)?);
                let listing = Listing::new(&archive, false, self.lto.is_expected())?;
                self.dependent.archives.push((archive, listing));
            }
            for item in opened.items {
                match item {
                    Item::Object(object) => self.add_file(self.prepare_late(*object), None, false),
                    Item::Shared(library) => {
                        self.check_kind(&library.object, true)?;
                        self.resolved.symbols.add_library(*library);
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn prepare_late(&self, object: Object) -> Prepared {
        Prepared { globals: self.resolved.symbols.names.known.globals_of(&object, 0..0), object }
    }

    fn search_dependent(&mut self, archive: usize) -> Result<()> {
        let definitions: Vec<_> = self.dependent.archives[archive].1.definitions().collect();
        for (name, member) in definitions {
            let Some(id) = self.resolved.symbols.names.find(name) else { continue };
            let resolution = self.resolved.symbols.resolutions[id];
            let is_provided = resolution.reach.contains(Reach::PROVIDED) && resolution.visibility == 0;
            let is_needed = resolution.state == State::Undefined && !resolution.is_scripted && !is_provided;
            if is_needed && self.dependent.linked.insert((archive, member)) {
                let (opened, listing) = &self.dependent.archives[archive];
                self.add_file(self.prepare_late(listing.object(opened, member)?), Some((id, resolution.file)), false);
            }
        }
        Ok(())
    }
}
