//! Source lines and types, from DWARF. What cannot be read is passed over, which costs only precision.

mod locations;
mod signatures;
mod types;

use gimli::{AttributeValue, DwTag, EndianSlice, LittleEndian, UnitOffset};
use hashbrown::HashMap;
use rayon::prelude::*;

pub use self::locations::Directory;
pub use self::types::Types;
use crate::graph::{Graph, SourceLine};

type Reader<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;

pub struct Debug<'a> {
    dwarf: gimli::Dwarf<Reader<'a>>,
    units: Vec<gimli::Unit<Reader<'a>>>,
}

/// Where an entry is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntryId {
    unit: usize,
    offset: UnitOffset,
}

impl<'a> Debug<'a> {
    pub fn read(sections: &[(&'a str, &'a [u8])]) -> Self {
        let section = |id: gimli::SectionId| {
            let bytes = sections.iter().find(|(name, _)| *name == id.name()).map_or(&[][..], |&(_, bytes)| bytes);
            Ok::<_, std::convert::Infallible>(EndianSlice::new(bytes, LittleEndian))
        };
        let Ok(dwarf) = gimli::Dwarf::load(section);
        let mut headers = dwarf.units();
        let headers: Vec<_> = std::iter::from_fn(|| headers.next().ok()?).collect();
        let units = headers.into_par_iter().filter_map(|header| dwarf.unit(header).ok()).collect();
        Self { dwarf, units }
    }

    fn entry(&self, id: EntryId) -> Option<Entry<'a>> {
        self.units[id.unit].entry(id.offset).ok()
    }

    fn referred(&self, from: EntryId, value: AttributeValue<Reader>) -> Option<EntryId> {
        match value {
            AttributeValue::UnitRef(offset) => Some(EntryId { offset, ..from }),
            AttributeValue::DebugInfoRef(offset) => {
                let start = |unit: &gimli::Unit<Reader>| unit.header.offset().0;
                let unit = self.units.partition_point(|unit| start(unit) <= offset.0).checked_sub(1)?;
                Some(EntryId { unit, offset: offset.to_unit_offset(&self.units[unit].header)? })
            }
            _ => None,
        }
    }

    /// The entry, and then those that it is an instance or the definition of.
    fn lineage(&self, id: EntryId) -> impl Iterator<Item = (EntryId, Entry<'a>)> {
        let with_entry = |id| Some((id, self.entry(id)?));
        let parent = move |(id, entry): &(EntryId, Entry<'a>)| {
            let origin =
                entry.attr_value(gimli::DW_AT_abstract_origin).or_else(|| entry.attr_value(gimli::DW_AT_specification));
            with_entry(self.referred(*id, origin?)?)
        };
        std::iter::successors(with_entry(id), parent).take(4)
    }

    fn children(&self, id: EntryId, tags: &[DwTag]) -> Vec<(EntryId, Entry<'a>)> {
        let mut children = Vec::new();
        let Ok(mut tree) = self.units[id.unit].entries_tree(Some(id.offset)) else { return children };
        let Ok(root) = tree.root() else { return children };
        let mut nodes = root.children();
        while let Ok(Some(node)) = nodes.next() {
            let entry = node.entry();
            children
                .extend(tags.contains(&entry.tag()).then(|| (EntryId { offset: entry.offset(), ..id }, entry.clone())));
        }
        children
    }

    pub fn add_source_lines(&self, graph: &mut Graph) {
        let mut addresses = Vec::new();
        each_source(graph, |address, _| addresses.push(address));
        addresses.sort_unstable();
        addresses.dedup();
        let starts: Vec<_> = graph.functions.iter().map(|function| function.address).collect();
        let found: Vec<_> = self.units.par_iter().map(|unit| self.lines_in(unit, &addresses, &starts)).collect();
        let mut lines = vec![None; addresses.len()];
        let (mut files, mut by_path) = (Vec::new(), HashMap::new());
        for (unit, found) in self.units.iter().zip(found) {
            let mut by_index = HashMap::new();
            for (position, index, line) in found {
                let file = *by_index.entry(index).or_insert_with(|| {
                    Some(*by_path.entry(self.path(unit, index)?).or_insert_with_key(|path| {
                        files.push(path.clone());
                        files.len() as u32 - 1
                    }))
                });
                lines[position] = file.map(|file| SourceLine { file, line });
            }
        }
        graph.files = files;
        each_source(graph, |address, source| *source = addresses.binary_search(&address).ok().and_then(|it| lines[it]));
    }

    /// Positions in `addresses`, each with a file's index and a line.
    fn lines_in(&self, unit: &gimli::Unit<Reader>, addresses: &[u64], starts: &[u64]) -> Vec<(usize, u64, u32)> {
        let mut found = Vec::new();
        let Some(mut rows) = unit.line_program.clone().map(|program| program.rows()) else { return found };
        let (mut last, mut next, mut is_live) = (None::<(u64, u32)>, 0, false);
        while let Ok(Some((_, row))) = rows.next_row() {
            let address = row.address();
            match last {
                // The lines of discarded code count from 0 or so, and would hide those of code that is there.
                None => {
                    (next, is_live) =
                        (addresses.partition_point(|&it| it < address), address > 1 || starts.first() == Some(&0))
                }
                Some((file, line)) => {
                    while addresses.get(next).is_some_and(|&wanted| wanted < address) {
                        found.extend((is_live && line != 0).then_some((next, file, line)));
                        next += 1;
                    }
                }
            }
            last = (!row.end_sequence()).then(|| (row.file_index(), row.line().map_or(0, |line| line.get() as u32)));
        }
        found
    }

    fn path(&self, unit: &gimli::Unit<Reader<'a>>, index: u64) -> Option<String> {
        let header = unit.line_program.as_ref()?.header();
        let file = header.file(index)?;
        let text = |value| Some(self.dwarf.attr_string(unit, value).ok()?.to_string_lossy());
        let name = text(file.path_name())?;
        Some(match file.directory(header).filter(|_| file.directory_index() != 0).and_then(text) {
            Some(folder) if !name.starts_with('/') => format!("{folder}/{name}"),
            _ => name.into_owned(),
        })
    }
}

fn each_source(graph: &mut Graph, mut visit: impl FnMut(u64, &mut Option<SourceLine>)) {
    for function in &mut graph.functions {
        visit(function.address, &mut function.source);
        function.calls.iter_mut().for_each(|call| visit(call.address, &mut call.source));
        function.causes.iter_mut().for_each(|cause| visit(cause.address, &mut cause.source));
    }
    graph.unknown_handlers.iter_mut().for_each(|unknown| visit(unknown.cause.address, &mut unknown.cause.source));
}
