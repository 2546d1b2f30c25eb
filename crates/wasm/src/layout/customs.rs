//! The objects' custom sections, debug information among them: pieces of one name are joined in link order.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use rayon::prelude::*;

use super::strings::{self, Strings};
use crate::program::{CustomRef, PerObject, Program};

pub struct Customs<'a> {
    pub sections: Vec<OutputCustom<'a>>,
    /// Absent for a piece that is left out.
    places: PerObject<Vec<Option<Place>>>,
}

pub struct OutputCustom<'a> {
    pub name: &'a str,
    /// Each with its offset. They follow the merged strings.
    pub members: Vec<(u64, CustomRef)>,
    pub strings: Strings<'a>,
    merged: Vec<CustomRef>,
}

#[derive(Clone, Copy)]
struct Place {
    output: u32,
    /// Its number among the inputs of the merged strings.
    merged: Option<u32>,
    offset: u64,
}

pub fn lay_out<'a>(program: &Program<'a>) -> Customs<'a> {
    let options = program.options;
    let mut by_name: IndexMap<&str, Vec<CustomRef>, RandomState> = IndexMap::default();
    for (id, object) in program.objects.entries() {
        for (index, custom) in object.customs.iter().enumerate() {
            let is_stripped = custom.is_debug() && (options.strip_debug || options.strip_all);
            if !is_stripped && !object.is_discarded(custom.comdat) {
                by_name.entry(custom.name).or_default().push(CustomRef::new(id, index));
            }
        }
    }
    let by_name: Vec<_> = by_name.into_iter().collect();
    let sections: Vec<_> = by_name.into_par_iter().map(|(name, pieces)| join(program, name, pieces)).collect();
    let mut places: PerObject<_> = program.objects.iter().map(|object| vec![None; object.customs.len()]).collect();
    for (output, section) in (0..).zip(&sections) {
        let merged = (0..).zip(&section.merged).map(|(number, piece)| (piece, Some(number), 0));
        for (piece, merged, offset) in
            merged.chain(section.members.iter().map(|(offset, piece)| (piece, None, *offset)))
        {
            places[piece.object][piece.index()] = Some(Place { output, merged, offset });
        }
    }
    Customs { sections, places }
}

fn join<'a>(program: &Program<'a>, name: &'a str, pieces: Vec<CustomRef>) -> OutputCustom<'a> {
    let chunk = |piece: &CustomRef| &program.custom(*piece).chunk;
    let holds_strings =
        program.options.merge_strings && matches!(name, ".debug_str" | ".debug_str.dwo" | ".debug_line_str");
    let (merged, plain): (Vec<_>, _) =
        pieces.into_iter().partition(|piece| holds_strings && strings::can_merge(chunk(piece)));
    let strings = Strings::merge(&merged.iter().map(|piece| chunk(piece).bytes).collect::<Vec<_>>());
    // Coverage tools expect each object's records to be aligned.
    let alignment = if matches!(name, "__llvm_covfun" | "__llvm_covmap") { 8 } else { 1 };
    let mut end = strings.size;
    let place = |piece| {
        let offset = end.next_multiple_of(alignment);
        end = offset + chunk(&piece).bytes.len() as u64;
        (offset, piece)
    };
    OutputCustom { name, members: plain.into_iter().map(place).collect(), strings, merged }
}

impl Customs<'_> {
    /// The offset of a piece that is copied whole.
    pub fn start_of(&self, piece: CustomRef) -> Option<u64> {
        self.places[piece.object][piece.index()].filter(|place| place.merged.is_none()).map(|place| place.offset)
    }

    /// For a piece whose strings are merged: its output section, and its number among that one's inputs.
    pub fn as_strings(&self, piece: CustomRef) -> Option<(u32, u32)> {
        self.places[piece.object][piece.index()].and_then(|place| Some((place.output, place.merged?)))
    }

    /// The output section that holds a byte of a piece, and its offset there.
    #[inline]
    pub fn locate(&self, piece: CustomRef, offset: i64) -> Option<(usize, u64)> {
        let place = self.places[piece.object][piece.index()]?;
        let offset = match place.merged {
            Some(input) => self.sections[place.output as usize].strings.offset_of(input, offset as u32),
            None => place.offset.wrapping_add_signed(offset),
        };
        Some((place.output as usize, offset))
    }
}
