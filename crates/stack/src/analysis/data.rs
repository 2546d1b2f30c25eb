//! The data that each function touches.

use std::ops::Range;

use hashbrown::HashMap;

use super::flows::Walked;
use super::origins::Origin;
use super::whole::Whole;
use crate::graph::{DataId, Datum};
use crate::program::SymbolKind;

pub struct Data<'a> {
    whole: Whole<'a>,
    all: Vec<Datum>,
    ids: HashMap<Range<u64>, DataId>,
}

impl<'a> Data<'a> {
    pub fn new(whole: Whole<'a>) -> Self {
        Self { whole, all: Vec::new(), ids: HashMap::new() }
    }

    pub fn of_function(&mut self, function: usize, walked: &Walked) -> Vec<DataId> {
        let Whole { image, code, .. } = self.whole;
        let extent = &code.functions[function].extent;
        let mut ids = self.referred_to_from(extent);
        for &lender in &walked.borrowed {
            ids.push(self.id(code.functions[lender as usize].extent.clone()));
        }
        let is_data = |&&address: &&u64| !extent.contains(&address) && code.operation_at(address & !1).is_none();
        for &address in walked.touched.iter().filter(is_data) {
            ids.push(self.around(address, image.piece_at(address)));
        }
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// Taking a function's address does not touch it.
    fn referred_to_from(&mut self, range: &Range<u64>) -> Vec<DataId> {
        let Whole { image, origins, .. } = self.whole;
        let mut ids = Vec::new();
        for index in image.references_in(range) {
            let reference = &image.references[index];
            ids.push(match origins.all[index] {
                Origin::Function(_) | Origin::Label => continue,
                Origin::Span(span) => self.id(origins.spans[span as usize].range.clone()),
                _ if reference.script_symbol.is_some() => self.around(reference.target, None),
                _ => self.around(reference.target, image.piece_at(reference.anchor)),
            });
        }
        ids
    }

    /// The variable at an address in a piece, or else the piece, or else the address alone.
    fn around(&mut self, address: u64, piece: Option<usize>) -> DataId {
        let image = self.whole.image;
        let Some(piece) = piece.map(|piece| image.pieces[piece].clone()) else { return self.id(address..address) };
        let before = image.symbols_in(&(piece.start..address.saturating_add(1).min(piece.end)));
        let variable = before.iter().rev().take(4).find(|symbol| symbol.kind == SymbolKind::Object);
        let range = variable.map(|symbol| symbol.address..symbol.address.saturating_add(symbol.size));
        self.id(range.filter(|range| range.contains(&address)).unwrap_or(piece))
    }

    fn id(&mut self, range: Range<u64>) -> DataId {
        *self.ids.entry(range.clone()).or_insert_with(|| {
            let name = self.whole.image.name_of(range.start);
            self.all.push(Datum { name, address: range.start, size: range.end - range.start, data: Vec::new() });
            DataId(self.all.len() as u32 - 1)
        })
    }

    pub fn finish(mut self) -> Vec<Datum> {
        let image = self.whole.image;
        let mut next = 0;
        while let Some(datum) = self.all.get(next) {
            let range = datum.address..datum.address + datum.size;
            let mut ids = self.referred_to_from(&range);
            // Compilers reach a variable from the address of its neighbour in the same input section.
            let is_variable = !range.is_empty() && self.whole.code.function_around(range.start).is_none();
            let piece = image.piece_at(range.start).map(|piece| image.pieces[piece].clone());
            ids.extend(
                piece.filter(|piece| is_variable && *piece != range && range.end <= piece.end).map(|it| self.id(it)),
            );
            ids.sort_unstable();
            ids.dedup();
            self.all[next].data = ids;
            next += 1;
        }
        self.all
    }
}
