//! Packs the sections that ask for it, and chooses how.

use std::collections::BTreeMap;

use tsugi_base::{Diagnostic, Diagnostics, Result, units};
use tsugi_image::Packing;
use tsugi_layout::OutputId;
use tsugi_script::PackingMethod;

use crate::inputs::Routine;
use crate::write::Writer;

/// Packing takes some fifty bytes of memory for each byte.
const MAX_SIZE: u64 = 16 << 20;

/// The sections that are packed, each by its first part.
pub type Methods = BTreeMap<OutputId, Packing>;

/// The values of the sections that have `PACK`, in one layout.
#[derive(Default)]
pub struct Candidates(BTreeMap<OutputId, Candidate>);

struct Candidate {
    /// What `PACK` allows.
    routines: &'static [Routine],
    parts: Vec<Vec<u8>>,
    packed: BTreeMap<Packing, Vec<Vec<u8>>>,
}

fn allowed_by(method: PackingMethod) -> &'static [Routine] {
    match method {
        PackingMethod::Auto => &[Routine::Copy, Routine::Unpack(Packing::Zeros), Routine::Unpack(Packing::Lz)],
        PackingMethod::Copy => &[Routine::Copy],
        PackingMethod::Zeros => &[Routine::Unpack(Packing::Zeros)],
        PackingMethod::Compressed => &[Routine::Unpack(Packing::Lz)],
    }
}

impl Candidates {
    /// `self` is the last round's, whose work serves again where the values are the same. No later pass reads a packed
    /// section, so the faults of its relocations are reported here.
    pub fn update(&mut self, writer: &Writer<'_>, diagnostics: &Diagnostics) -> Result<()> {
        let (layout, mut earlier) = (writer.layout, std::mem::take(&mut self.0));
        for (id, output) in layout.program.outputs.entries().filter(|&(id, _)| layout.whole_of(id) == id) {
            let Some(packing) = &output.syntax.trailer.packing else { continue };
            let placed = |part: OutputId| &layout.state.outputs[part];
            let size = layout.parts_of(id).map(|part| placed(part).size).fold(0, u64::saturating_add);
            if size == 0 || !placed(id).is_copied() {
                continue;
            }
            if size > MAX_SIZE {
                let (name, size, limit) = (&output.name, units::size(size), units::size(MAX_SIZE));
                let error = Diagnostic::error(format!("section `{name}` has {size} to pack; the limit is {limit}"));
                return Err(error.at(packing.place.clone(), "").into());
            }
            let mut parts: Vec<Vec<u8>> = layout.parts_of(id).map(|part| vec![0; placed(part).size as usize]).collect();
            let slices = layout.parts_of(id).zip(&mut parts).map(|(part, bytes)| (part, &mut bytes[..])).collect();
            let unheard = Diagnostics::default();
            writer.render_reporting(slices, if placed(id).banked.image.is_some() { diagnostics } else { &unheard });
            let same = earlier.remove(&id).filter(|candidate| candidate.parts == parts);
            self.0.insert(id, same.unwrap_or_else(|| Candidate::new(allowed_by(packing.method), parts)));
        }
        Ok(())
    }

    pub fn has(&self, section: OutputId) -> bool {
        self.0.contains_key(&section)
    }

    /// The packed bytes of each part.
    pub fn images(&self, section: OutputId, packing: Packing) -> &[Vec<u8>] {
        self.0.get(&section).map_or(&[], |candidate| &candidate.packed[&packing])
    }

    /// Sections share routines, so each set of routines is tried. `cost` is `None` for one that is not linked. Of two
    /// choices with the same size, the simpler wins.
    pub fn smallest(&self, cost: impl Fn(Routine) -> Option<u64>) -> Methods {
        let routines = allowed_by(PackingMethod::Auto);
        let with_set = |set: usize| {
            let offered: Vec<Routine> =
                (0..routines.len()).filter(|at| set >> at & 1 != 0).map(|at| routines[at]).collect();
            // One that is asked for by name and not linked is an error later on.
            let is_named = |routine: Routine| self.0.values().any(|candidate| candidate.routines == [routine]);
            let costs = offered.iter().map(|&routine| cost(routine).or(is_named(routine).then_some(0)));
            let (mut total, mut methods) = (costs.sum::<Option<u64>>()?, Methods::new());
            for (&id, candidate) in &self.0 {
                let usable = candidate.routines.iter().filter(|routine| offered.contains(routine));
                let (size, routine) = usable.map(|&routine| (candidate.size(routine), routine)).min()?;
                total += size;
                if let Routine::Unpack(packing) = routine {
                    methods.insert(id, packing);
                }
            }
            Some((total, methods))
        };
        (0..1 << routines.len()).filter_map(with_set).min_by_key(|&(total, _)| total).unwrap_or_default().1
    }
}

impl Candidate {
    fn new(routines: &'static [Routine], parts: Vec<Vec<u8>>) -> Self {
        let pack = |packing: Packing, bytes: &Vec<u8>| {
            let packed = packing.pack(bytes);
            assert!(packing.unpack(&packed, bytes.len()).as_ref() == Some(bytes), "packing can be undone");
            packed
        };
        let packed = routines.iter().filter_map(|routine| match *routine {
            Routine::Unpack(packing) => Some((packing, parts.iter().map(|bytes| pack(packing, bytes)).collect())),
            Routine::Copy | Routine::Clear => None,
        });
        Self { routines, packed: packed.collect(), parts }
    }

    fn size(&self, routine: Routine) -> u64 {
        let images = if let Routine::Unpack(packing) = routine { &self.packed[&packing] } else { &self.parts };
        images.iter().map(|bytes| bytes.len() as u64).sum()
    }
}
