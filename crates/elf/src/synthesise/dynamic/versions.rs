//! The versions that the output defines, those that it needs, and the version of each dynamic symbol.

use std::collections::BTreeMap;

use object::elf;
use tsugi_base::{Result, bail};
use tsugi_script::VersionNode;

use super::Maker;
use super::strings::Strings;
use super::symbols::Symbols;
use super::tags::Tags;
use crate::format::{ByteOrder, HIDDEN_VERSION, NO_VERSION};
use crate::inputs::Reach;

/// The versions that are needed from each library, with the indexes that the output gives them.
type Needs = BTreeMap<&'static [u8], Vec<(&'static [u8], usize)>>;

/// The versions that the output defines.
pub struct OwnVersions<'o> {
    pub own_name: &'o [u8],
    pub nodes: &'o [VersionNode],
    pub has_default_version: bool,
}

pub(super) fn plan(
    maker: &mut Maker<'_>,
    symbols: &Symbols,
    OwnVersions { own_name, nodes, has_default_version }: OwnVersions<'_>,
    has_packed_relocations: bool,
    strings: &mut Strings,
    tags: &mut Tags,
) -> Result<()> {
    // Each definition's name, then its parents. The first is the file itself.
    let lists = nodes.iter().filter(|node| node.name.is_some());
    let lists = lists.map(|node| node.name.iter().chain(&node.parents).map(|name| name.text.as_bytes()).collect());
    let mut defined: Vec<Vec<&[u8]>> = std::iter::once(vec![own_name]).chain(lists).collect();
    defined.extend(has_default_version.then(|| vec![own_name]));
    let default = if has_default_version { defined.len() as u16 } else { NO_VERSION };
    let order = maker.inputs.target.order;
    let (table, word) = (&maker.inputs.symbols, maker.inputs.target.word_size());
    let (mut needs, mut next) = (Needs::new(), defined.len() + 1);
    let mut need = |library, version| {
        let known = needs.entry(library).or_default();
        known.iter().find(|need| need.0 == version).map(|need| need.1).unwrap_or_else(|| {
            known.push((version, next));
            next += 1;
            next - 1
        })
    };
    let mut indexes = vec![0; 2];
    for entry in &symbols.entries {
        let is_exported = table.resolutions[entry.id].reach.contains(Reach::EXPORTED);
        let import = table.shared.imports.get(&entry.id).filter(|_| !is_exported);
        let needed = import.and_then(|&import| {
            let library = table.shared.library(import);
            Some(need(library.name, library.version_of(import.index)?) as u16)
        });
        let own = if is_exported && entry.version == NO_VERSION { default } else { entry.version };
        indexes.extend(order.u16(needed.unwrap_or(own)));
    }
    // A glibc that would ignore packed relocations then refuses the program.
    let is_glibc = |name: &&[u8]| name.starts_with(b"libc.so.6");
    if let Some(glibc) =
        table.shared.needed().map(|library| library.name).find(is_glibc).filter(|_| has_packed_relocations)
    {
        need(glibc, b"GLIBC_ABI_DT_RELR");
    }
    if next > HIDDEN_VERSION.into() {
        bail!("the output has {next} symbol versions, and ELF allows {HIDDEN_VERSION}");
    }
    if defined.len() > 1 {
        let section =
            maker.constant(".gnu.version_d", elf::SHT_GNU_VERDEF, word, definitions(&defined, strings, order));
        tags.address(elf::DT_VERDEF, Some(section));
        tags.number(elf::DT_VERDEFNUM, defined.len() as u64);
    }
    if !needs.is_empty() {
        let section =
            maker.constant(".gnu.version_r", elf::SHT_GNU_VERNEED, word, requirements(&needs, strings, order));
        tags.address(elf::DT_VERNEED, Some(section));
        tags.number(elf::DT_VERNEEDNUM, needs.len() as u64);
    }
    if next > 2 {
        tags.address(elf::DT_VERSYM, Some(maker.constant(".gnu.version", elf::SHT_GNU_VERSYM, 2, indexes)));
    }
    Ok(())
}

/// The distance to the next record of a list, which is zero at its end.
fn step(position: usize, count: usize, size: usize) -> u32 {
    if position + 1 == count { 0 } else { size as u32 }
}

/// The word whose bytes are these two halfwords.
fn halves(first: usize, second: usize, order: ByteOrder) -> u32 {
    (if order.is_big() { first << 16 | second } else { second << 16 | first }) as u32
}

fn definitions(defined: &[Vec<&[u8]>], strings: &mut Strings, order: ByteOrder) -> Vec<u8> {
    let mut words = Vec::new();
    for (position, names) in defined.iter().enumerate() {
        let next = step(position, defined.len(), 20 + 8 * names.len());
        words.extend([
            halves(1, usize::from(position == 0), order),
            halves(position + 1, names.len(), order),
            elf::hash(names[0]),
            20,
            next,
        ]);
        for (position, name) in names.iter().enumerate() {
            words.extend([strings.add_once(name), step(position, names.len(), 8)]);
        }
    }
    order.words(&words)
}

fn requirements(needs: &Needs, strings: &mut Strings, order: ByteOrder) -> Vec<u8> {
    let mut words = Vec::new();
    for (position, (library, versions)) in needs.iter().enumerate() {
        words.extend([
            halves(1, versions.len(), order),
            strings.add_once(library),
            16,
            step(position, needs.len(), 16 + 16 * versions.len()),
        ]);
        for (position, &(name, index)) in versions.iter().enumerate() {
            words.extend([
                elf::hash(name),
                halves(0, index, order),
                strings.add_once(name),
                step(position, versions.len(), 16),
            ]);
        }
    }
    order.words(&words)
}
