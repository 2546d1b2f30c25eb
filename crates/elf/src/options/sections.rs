//! The options that keep sections apart, fold them, shrink them, reorder them or compress them.

use std::path::PathBuf;

use bstr::ByteSlice;
use hashbrown::HashSet;
use object::elf;
use tsugi_base::options::Spec;
use tsugi_base::text;
use tsugi_layout::Unique;
use tsugi_script::glob::Glob;

use super::Options;
use super::table::{add, set};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Folding {
    #[default]
    Nothing,
    /// Only where no address can be compared.
    Safe,
    All,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Zlib,
    /// The form from before `SHF_COMPRESSED`: the names start with `.zdebug`.
    ZlibByName,
    Zstd,
}

/// The workarounds that replace single Arm instructions.
#[derive(Clone, Copy, Default)]
pub struct ErrataOptions {
    /// How many instructions after one of the VFP11 must leave its operands alone.
    pub vfp11_reach: Option<usize>,
    pub interworks_on_v4: bool,
    /// STM32L4: the most words that a load may have and stay in place.
    pub longest_load: Option<u32>,
}

#[derive(Default)]
pub struct SectionOptions {
    pub errata: ErrataOptions,
    pub is_relocatable: bool,
    pub allocates_commons: bool,
    pub dissolves_groups: bool,
    pub common_type: Option<elf::SymbolType>,
    pub numbers_locals: bool,
    pub unique: Unique,
    pub hides_discarded: bool,
    pub folding: Folding,
    pub prints_folds: bool,
    pub kept_unique: Vec<String>,
    pub shrinks: bool,
    /// Patterns for the functions and files that shrinking leaves alone.
    pub unshrunk: Vec<String>,
    /// The symbols whose sections go first.
    pub order: Vec<String>,
    pub allows_unordered: bool,
    pub compression: Option<Compression>,
    /// What `--compress-sections` asks for, each with its level. The last match counts.
    pub(super) compressed: Vec<(Glob, Option<Compression>, Option<u32>)>,
    /// The only defined symbols that `.symtab` lists.
    pub retained: Option<HashSet<Vec<u8>>>,
    /// The files that those lists came from.
    pub list_files: Vec<PathBuf>,
}

impl SectionOptions {
    pub fn compresses(&self) -> bool {
        self.compression.is_some() || !self.compressed.is_empty()
    }

    /// How a section that is not loaded is compressed, and at which level.
    pub fn compression_of(&self, name: &[u8]) -> Option<(Compression, u32)> {
        const QUICK: u32 = 3;
        match self.compressed.iter().rfind(|(pattern, ..)| pattern.matches(name)) {
            Some(&(_, method, level)) => Some((method?, level.unwrap_or(QUICK))),
            None => Some((self.compression.filter(|_| name.starts_with(b".debug"))?, QUICK)),
        }
    }

    /// Names separated by white space.
    fn read_names(&mut self, path: PathBuf) -> Result<Vec<Vec<u8>>, String> {
        let lines = self.read_lines(path)?;
        Ok(lines.iter().flat_map(|line| line.fields_with(char::is_whitespace)).map(Vec::from).collect())
    }

    /// The lines that are not empty. `#` starts a comment.
    pub(super) fn read_lines(&mut self, path: PathBuf) -> Result<Vec<Vec<u8>>, String> {
        let text = text::read(&path).map_err(|error| error.to_string())?;
        self.list_files.push(path);
        let lines = text.lines().filter_map(|line| line.split_str("#").next());
        Ok(lines.map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()).map(Vec::from).collect())
    }
}

pub const SPECS: &[Spec<Options>] = &[
    Spec::flag("r i relocatable Ur", "Make an object that can be linked again", |o| {
        (o.sections.is_relocatable, o.mode.is_static) = (true, true)
    }),
    Spec::flag("d dc dp", "With -r, give common symbols their space", |o| o.sections.allocates_commons = true),
    Spec::flag("force-group-allocation", "With -r, place the members of COMDAT groups like other sections", |o| {
        o.sections.dissolves_groups = true
    }),
    Spec::value("icf", "MODE", "Fold identical sections: none (the default), safe or all", |o, v| {
        let modes = [("none", Folding::Nothing), ("safe", Folding::Safe), ("all", Folding::All)];
        set(&mut o.sections.folding, v.choice(&modes)?)
    }),
    Spec::value("keep-unique", "SYMBOL", "Do not fold this symbol's section", |o, v| {
        add(&mut o.sections.kept_unique, v.string()?)
    }),
    Spec::flag("print-icf-sections", "List the sections that are folded", |o| o.sections.prints_folds = true),
    Spec::flag("no-print-icf-sections", "Do not list them (the default)", |o| o.sections.prints_folds = false),
    Spec::flag("shrink", "RISC-V and Thumb: rewrite the code of the whole program to be smaller", |o| {
        o.sections.shrinks = true
    }),
    Spec::value("no-shrink", "PATTERN", "Leave the functions, objects or archives that match as they are", |o, v| {
        add(&mut o.sections.unshrunk, v.string()?)
    }),
    Spec::value("symbol-ordering-file", "FILE", "Put these symbols' sections first, in this order", |o, v| {
        o.sections.order = o.sections.read_names(v.path())?.iter().map(|name| name.to_str_lossy().into()).collect();
        Ok(())
    }),
    Spec::flag("warn-symbol-ordering", "Warn of a listed symbol that is in no section (the default)", |o| {
        o.sections.allows_unordered = false
    }),
    Spec::flag("no-warn-symbol-ordering", "Do not warn of it", |o| o.sections.allows_unordered = true),
    Spec::value(
        "compress-debug-sections",
        "METHOD",
        "none (the default), zlib, zlib-gabi, zlib-gnu or zstd",
        |o, v| {
            let (zlib, zstd) = (Some(Compression::Zlib), Some(Compression::Zstd));
            set(
                &mut o.sections.compression,
                v.choice(&[
                    ("none", None),
                    ("zlib", zlib),
                    ("zlib-gabi", zlib),
                    ("zlib-gnu", Some(Compression::ZlibByName)),
                    ("zstd", zstd),
                ])?,
            )
        },
    ),
    Spec::value("retain-symbols-file", "FILE", "List only these and undefined symbols in .symtab", |o, v| {
        o.sections.retained = Some(o.sections.read_names(v.path())?.into_iter().collect());
        Ok(())
    }),
];
