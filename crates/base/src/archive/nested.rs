//! Members of an ordinary archive that a thin archive lists.
//!
//! GNU ar names one `/12:78`: the ordinary archive's path is at offset 12 of the table of names, and the member's
//! header at offset 78 of that archive. The `object` crate reads only the `/12`.

use std::mem::size_of;
use std::path::Path;

use bstr::ByteSlice;
use foldhash::HashMap;
use object::archive::{Header, MAGIC, THIN_MAGIC};
use object::read::archive::{ArchiveMember, ArchiveOffset};

use super::{Archive, damaged};
use crate::{Result, bail, files};

/// The offsets of one member's header.
pub struct Place {
    in_thin: usize,
    in_ordinary: u64,
}

#[derive(Default)]
pub struct Nested {
    pub archives: Vec<Archive<'static>>,
    /// By a header's offset in the thin archive: an index into `archives`, and the offset there.
    members: HashMap<usize, (usize, u64)>,
}

/// The archive with each `:78` blanked, and what those said. A copy is made only if there are any.
pub fn take_places(data: &[u8]) -> (&[u8], Vec<Place>) {
    let number = |digits: &[u8]| digits.trim_ascii_end().to_str().ok()?.parse::<u32>().ok();
    let (mut places, mut blanks, mut offset) = (Vec::new(), Vec::new(), THIN_MAGIC.len());
    while data.starts_with(&THIN_MAGIC)
        && let Some(Ok((header, _))) = data.get(offset..).map(object::from_bytes::<Header>)
    {
        let name = header.name.trim_ascii_end();
        if matches!(name, b"/" | b"//" | b"/SYM64/") {
            // Only the tables have their contents here.
            offset += (number(&header.size).unwrap_or(0) as usize).next_multiple_of(2);
        } else if let Some((start @ [b'/', ..], digits)) = name.split_once_str(":")
            && let Some(in_ordinary) = digits.split_str(" ").next().and_then(number)
        {
            places.push(Place { in_thin: offset, in_ordinary: in_ordinary.into() });
            blanks.push(offset + start.len()..offset + name.len());
        }
        offset += size_of::<Header>();
    }
    if places.is_empty() {
        return (data, places);
    }
    let copy = data.to_vec().leak();
    blanks.into_iter().for_each(|range| copy[range].fill(b' '));
    (copy, places)
}

impl Nested {
    /// Maps each ordinary archive once, for the rest of the process.
    pub fn open(thin: &Archive<'_>, places: &[Place]) -> Result<Self> {
        let (mut nested, mut indexes) = (Self::default(), HashMap::default());
        for place in places {
            let member = thin.file.member(ArchiveOffset(place.in_thin as u64));
            let name = member.map_err(|error| damaged(thin.path, error))?.name();
            let index = *indexes.entry(name).or_insert(nested.archives.len());
            if index == nested.archives.len() {
                let path: &Path = Box::leak(thin.path.with_file_name(&*name.to_path_lossy()).into_boxed_path());
                let data: &[u8] = Box::leak(Box::new(files::map(path)?));
                if !data.starts_with(&MAGIC) {
                    bail!("{} lists members of {}, which is no ordinary archive", thin.path.display(), path.display());
                }
                nested.archives.push(Archive::parse(path, data)?);
            }
            nested.members.insert(place.in_thin, (index, place.in_ordinary));
        }
        Ok(nested)
    }

    /// The ordinary archive that holds a member of the thin archive `data`, and the offset of its header there.
    pub fn place_of(&self, member: &ArchiveMember<'_>, data: &[u8]) -> Option<(&Archive<'static>, u64)> {
        let in_thin = std::ptr::from_ref(member.header()?).addr() - data.as_ptr().addr();
        self.members.get(&in_thin).map(|&(index, offset)| (&self.archives[index], offset))
    }
}
