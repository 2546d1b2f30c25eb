//! Builds the table of input sections, finds the rule for each, and where each symbol is defined.

use object::elf;
use rayon::prelude::*;
use tsugi_base::shares::{filled, shares_of, with_room};
use tsugi_base::{Diagnostics, Id, IdVec, Result};
use tsugi_layout::{FileId, InputSection, Match, Matcher, SectionId};

use super::commons::Commons;
use super::of_file::{choose_sections, describe_sections, drop_repeated_link_once_sections};
use crate::format::Class;
use crate::inputs::{
    Body, Definition, File, FileTable, Files, Inputs, Place, State, Stubs, SymbolId, Symbols, made_section,
};
use crate::options::Options;
use crate::target::{Linkage, Target};

impl Inputs {
    pub fn new(
        target: Target,
        files: Files,
        symbols: Symbols,
        matcher: &Matcher,
        options: &Options,
        diagnostics: &Diagnostics,
    ) -> Result<Self> {
        let commons = Commons::allocate(&files, &symbols, options);
        let mut tables: Vec<FileTable> = files.par_iter().map(|file| choose_sections(file, options)).collect();
        let describe = |tables: &mut [FileTable]| describe_all(target, &files, &commons, tables, matcher, diagnostics);
        let mut described = describe(&mut tables)?;
        // This is so rare that a second round is cheaper than an earlier look at every name.
        if drop_repeated_link_once_sections(&files, &mut tables) {
            described = describe(&mut tables)?;
        }
        let (sections, bodies, matches) = described;
        let has_large_sections = tables.iter().any(|table| table.has_large_sections)
            || symbols.commons.values().any(|common| common.is_large);
        let origins = files.iter().map(|file| file.object.origin).collect();
        let (sections, bodies, matches, tables) = (sections.into(), bodies.into(), matches.into(), tables.into());
        let mut inputs = Self {
            target,
            linkage: Linkage::default(),
            is_firmware: false,
            stubs: Stubs::new(),
            files,
            origins,
            sources: Default::default(),
            symbols,
            definitions: IdVec::default(),
            sections,
            bodies,
            matches,
            tables,
            has_large_sections,
            reserved_sections: Vec::new(),
            own_symbols: Vec::new(),
            idle_routines: Vec::new(),
            initialisers: Vec::new(),
            shrinkage: None,
        };
        inputs.redirect_lost_debug_sections();
        inputs.define_symbols(&commons);
        Ok(inputs)
    }

    /// Debug sections refer to groups of their own kind, such as the macros of a header. They get the winner's copy.
    fn redirect_lost_debug_sections(&mut self) {
        let redirects = |file: &File| -> Vec<(u32, Option<SectionId>)> {
            let mut found = Vec::new();
            for &(group, winner, winning_group) in &file.lost_groups {
                let Some(lost) = file.object.groups[group as usize].members().next() else { continue };
                if file.object.classes[lost as usize] == Class::Other {
                    let header = file.object.section(lost);
                    let mut kept = self.files[winner].object.groups[winning_group as usize]
                        .members()
                        .filter_map(|index| self.tables[winner].id(index));
                    found.push((lost, kept.find(|&id| self.sections[id].name == file.object.section_name(&header))));
                }
            }
            found
        };
        let all: Vec<_> = self.files.par_iter().map(redirects).collect();
        for (table, redirects) in self.tables.iter_mut().zip(all) {
            redirects.into_iter().for_each(|(lost, kept)| table.ids[lost as usize] = kept);
        }
    }

    fn define_symbols(&mut self, commons: &Commons) {
        let definitions =
            self.symbols.resolutions.par_iter().enumerate().with_min_len(1024).map(|(index, resolution)| {
                let Some(file) = resolution.file.filter(|_| resolution.is_defined_by_file()) else {
                    return Definition::default();
                };
                let definition = self.definition_in(file, &self.files[file].object.symbol(resolution.index));
                if resolution.state != State::Common {
                    return definition;
                }
                let (table, (block, value)) = (&self.tables[file], commons.places[&SymbolId::new(index)]);
                let place = Place::Section(SectionId::new(table.range.start + table.count + block));
                let kind = if definition.kind == elf::STT_TLS { elf::STT_TLS } else { elf::STT_OBJECT };
                Definition { place, value, kind, is_thumb: false }
            });
        self.definitions = with_room(definitions).into();
    }
}

type Described = (Vec<InputSection<'static>>, Vec<Body>, Vec<Match>);

/// Gives the chosen sections their ids, and finds their rules.
fn describe_all(
    target: Target,
    files: &Files,
    commons: &Commons,
    tables: &mut [FileTable],
    matcher: &Matcher,
    diagnostics: &Diagnostics,
) -> Result<Described> {
    let mut count = 0;
    for (id, table) in files.ids().zip(&mut *tables) {
        table.range = count..count + table.count + commons.blocks_of(id).len();
        count = table.range.end;
    }
    let blank = made_section(FileId::new(0), b"", elf::SHT_NULL, 0, 1);
    let (mut sections, mut bodies, mut matches) =
        (filled(blank, count), filled(Body::default(), count), vec![Match::default(); count]);
    let lengths = || tables.iter().map(|table| table.range.len());
    let shares =
        (shares_of(&mut sections, lengths()), shares_of(&mut bodies, lengths()), shares_of(&mut matches, lengths()));
    let described =
        tables.par_iter_mut().zip(shares).enumerate().map(|(index, (table, (sections, bodies, matches)))| {
            let id = FileId::new(index);
            describe_sections(target, id, &files[id].object, table, sections, bodies)?;
            sections[table.count..].copy_from_slice(commons.blocks_of(id));
            let matcher = matcher.for_file(files[id].object.origin);
            matches.iter_mut().zip(sections).for_each(|(found, section)| *found = matcher.first(section));
            Ok(())
        });
    diagnostics.gather(described.collect())?;
    Ok((sections, bodies, matches))
}
