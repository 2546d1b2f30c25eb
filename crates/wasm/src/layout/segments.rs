//! Gathers the live input segments into output segments.

use foldhash::HashMap;

use super::strings::{self, Strings};
use crate::gc::Live;
use crate::object::{Segment, SegmentGroup};
use crate::program::{PerObject, Program, SegmentRef};

#[derive(Default)]
pub struct OutputSegment<'a> {
    pub name: &'a str,
    /// Whether any input is thread-local, or retained.
    pub flags: u8,
    pub align_log2: u8,
    pub size: u64,
    pub address: u64,
    /// Each with its offset.
    pub members: Vec<(u64, Member)>,
    pub strings: Strings<'a>,
    pub comdat: Option<&'a str>,
    string_inputs: Vec<&'a [u8]>,
}

#[derive(Clone, Copy)]
pub enum Member {
    Input(SegmentRef),
    /// The merged strings, which stand where the first of them would.
    Strings,
}

/// Where an input segment went.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub output: u32,
    /// Its number among the inputs of the merged strings.
    pub merged: Option<u32>,
    pub offset: u64,
}

impl OutputSegment<'_> {
    pub fn is_tls(&self) -> bool {
        self.flags & Segment::TLS != 0
    }

    pub fn is_bss(&self) -> bool {
        self.name.starts_with(".bss")
    }

    /// Read-only data comes first and zeros last, so that the zeros need no room in the file.
    fn rank(&self) -> usize {
        let prefixes = [".tdata", ".rodata", ".data"];
        prefixes.iter().position(|prefix| self.name.starts_with(prefix)).unwrap_or(3 + usize::from(self.is_bss()))
    }
}

pub fn gather<'a>(program: &Program<'a>, live: &Live) -> (Vec<OutputSegment<'a>>, PerObject<Vec<Place>>) {
    let options = program.options;
    let mut places = program.map(|_, object| vec![Place::default(); object.segments.len()]);
    let mut outputs: Vec<OutputSegment<'a>> = Vec::new();
    let mut by_name = HashMap::default();
    for (id, object) in program.objects.entries() {
        for (index, segment) in object.segments.iter().enumerate() {
            let reference = SegmentRef::new(id, index);
            if !live.segment(reference) {
                continue;
            }
            let group = segment.group.filter(|&group| options.merge_segments || group == SegmentGroup::Tls);
            let name = group.map_or(segment.name, |group| group.name());
            // The next link must still be able to discard a group.
            let comdat =
                segment.comdat.filter(|_| options.relocatable).map(|comdat| object.comdats[comdat as usize].name);
            let key = (name, comdat.map(|_| reference));
            let number = *by_name.entry(key).or_insert_with(|| {
                outputs.push(OutputSegment { name, comdat, ..OutputSegment::default() });
                outputs.len() - 1
            });
            let output = &mut outputs[number];
            output.flags |= segment.flags & (Segment::TLS | Segment::RETAIN);
            output.align_log2 = output.align_log2.max(segment.align_log2);
            let is_strings = segment.flags & Segment::STRINGS != 0 && segment.align_log2 == 0;
            if is_strings && options.merge_strings && strings::can_merge(&segment.chunk) {
                output.members.extend(output.string_inputs.is_empty().then_some((0, Member::Strings)));
                places[id][index] =
                    Place { output: number as u32, merged: Some(output.string_inputs.len() as u32), offset: 0 };
                output.string_inputs.push(segment.chunk.bytes);
            } else {
                places[id][index].output = number as u32;
                output.members.push((0, Member::Input(reference)));
            }
        }
    }

    let mut numbered: Vec<_> = outputs.into_iter().enumerate().collect();
    numbered.sort_by_key(|(_, output)| output.rank());
    // For each output in its first order: its final number, and where its strings start.
    let mut settled = vec![(0, 0); numbered.len()];
    for (number, (first_number, output)) in numbered.iter_mut().enumerate() {
        settled[*first_number] = (number as u32, pack(program, output, &mut places));
    }
    for place in places.iter_mut().flatten().filter(|_| !settled.is_empty()) {
        let (output, strings_offset) = settled[place.output as usize];
        *place = Place { output, offset: if place.merged.is_some() { strings_offset } else { place.offset }, ..*place };
    }
    (numbered.into_iter().map(|(_, output)| output).collect(), places)
}

/// Gives each member its offset, and returns that of the strings.
fn pack(program: &Program<'_>, output: &mut OutputSegment<'_>, places: &mut PerObject<Vec<Place>>) -> u64 {
    output.strings = Strings::merge(&output.string_inputs);
    let mut strings_offset = 0;
    for (offset, member) in &mut output.members {
        match *member {
            Member::Strings => {
                (*offset, strings_offset) = (output.size, output.size);
                output.size += output.strings.size;
            }
            Member::Input(input) => {
                let segment = program.segment(input);
                *offset = output.size.next_multiple_of(1 << segment.align_log2);
                places[input.object][input.index()].offset = *offset;
                output.size = *offset + segment.chunk.bytes.len() as u64;
            }
        }
    }
    strings_offset
}
