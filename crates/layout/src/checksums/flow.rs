//! Finds a script's checksums, follows their values through its symbols, and refuses those that reach the layout.

use std::sync::Arc;

use hashbrown::HashMap;
use tsugi_base::{Diagnostic, Error, Result};
use tsugi_image::Algorithm;
use tsugi_script::{Assignment, ChecksumMethod, Expression, PackingMethod, Place, Term};

use crate::checksum_table::{Checksum, Checksums, key_of};
use crate::{Layout, Output, Program, Step, error_at};

/// Each may cover each other one.
const MAX_CHECKSUMS: usize = 4096;

impl Layout {
    /// Runs once, when all scripts have been read.
    pub fn find_checksums(&mut self) -> Result<()> {
        let (program, checksums) = (&self.program, &mut self.state.checksums);
        let mut found = Vec::new();
        for expression in program.expressions().chain(program.fills_and_headers()) {
            expression.walk(&mut |part| {
                if let Term::Checksum(syntax) = &part.term {
                    found.push((&**syntax, &part.place));
                }
            });
        }
        if found.is_empty() {
            return Ok(());
        }
        if let Some((_, place)) = found.get(MAX_CHECKSUMS) {
            return Err(error_at(place, format!("there are more than {MAX_CHECKSUMS} checksums")));
        }
        found.sort_by_key(|(_, place)| (&place.source.name, place.range.start));
        for &(syntax, place) in &found {
            let (algorithm, place) = (algorithm(&syntax.method)?, place.clone());
            checksums.by_place.insert(key_of(&place), checksums.all.len());
            checksums.all.push(Checksum { place, algorithm, ranges: Vec::new(), value: Vec::new() });
        }
        checksums.follow(program);
        let bounds = found.iter().flat_map(|(syntax, _)| &syntax.bounds);
        let mut uses = program.uses_in_layout().chain(bounds.map(|bound| (bound, "the range of a checksum")));
        uses.try_for_each(|(expression, what)| match checksums.sources_of(expression).first() {
            Some(&source) => Err(too_early(what, &expression.place, &checksums.all[source]).into()),
            None => Ok(()),
        })
    }

    /// The error for an object's reference to a checksum's value, if it lies in a section that is packed.
    pub fn refuse_packed_checksum(&self, output: &Output, source: usize, user: &str) -> Result<()> {
        let Some(packing) = packing_of(output) else { return Ok(()) };
        Err(too_early(PACKED_SIZE, packing, &self.state.checksums.all[source]).note(user).into())
    }
}

const PACKED_SIZE: &str = "the size of packed data";

fn packing_of(output: &Output) -> Option<&Place> {
    Some(&output.syntax.trailer.packing.as_ref().filter(|packing| packing.method != PackingMethod::Copy)?.place)
}

fn too_early(what: &str, user: &Place, checksum: &Checksum) -> Diagnostic {
    let own = &checksum.place;
    let error = Diagnostic::error(format!("{what} depends on a checksum")).at(own.clone(), "");
    let is_within = Arc::ptr_eq(&user.source, &own.source) && user.range.contains(&own.range.start);
    let error = if is_within { error } else { error.at(user.clone(), "its value arrives here") };
    error.note("a checksum is computed last; its value can go only into symbols, ASSERTs and data that is not packed")
}

fn algorithm(method: &ChecksumMethod) -> Result<Algorithm> {
    match method {
        ChecksumMethod::Crc32 => Ok(Algorithm::crc32()),
        ChecksumMethod::Sum32 => Ok(Algorithm::Sum32),
        ChecksumMethod::Sha256 => Ok(Algorithm::Sha256),
        ChecksumMethod::Crc(name) => Algorithm::crc_named(&name.text).map_err(|similar| {
            let error = Diagnostic::error(format!("`{}` is not a known CRC", name.text)).at(name.place.clone(), "");
            let error = error.note("write `STM32`, or the name that the CRC catalogue has for one of at most 64 bits");
            Error::from(if similar.is_empty() { error } else { error.note(format!("such as {}", similar.join(", "))) })
        }),
    }
}

impl Checksums {
    /// A symbol counts as computed from a checksum if any assignment to it is.
    fn follow(&mut self, program: &Program) {
        let mut readers: HashMap<&str, Vec<&Assignment>> = HashMap::new();
        let mut waiting = Vec::new();
        for assignment in program.assignments.iter().filter(|assignment| !assignment.moves_dot()) {
            waiting.extend(self.sources_of(&assignment.value).into_iter().map(|source| (assignment, source)));
            assignment.value.walk(&mut |part| {
                if let Term::Symbol(name) = &part.term {
                    readers.entry(name).or_default().push(assignment);
                }
            });
        }
        while let Some((assignment, source)) = waiting.pop() {
            let name = assignment.target.text.as_str();
            if self.derived.entry_ref(name).or_default().insert(source) {
                waiting.extend(readers.get(name).into_iter().flatten().map(|&reader| (reader, source)));
            }
        }
    }
}

impl Program {
    /// The expressions that must be known before any byte is, each with what it decides.
    fn uses_in_layout(&self) -> impl Iterator<Item = (&Expression, &'static str)> {
        let moves = self.assignments.iter().filter(|assignment| assignment.moves_dot());
        let regions = self.regions.iter().flat_map(|region| &region.syntax);
        let regions =
            regions.flat_map(|region| [&region.origin, &region.length].into_iter().chain(region.properties()));
        let packed = self.outputs.iter().filter(|output| packing_of(output).is_some()).flat_map(|output| &output.steps);
        let packed = packed.filter_map(|step| if let Step::Data { value, .. } = step { Some(value) } else { None });
        (moves.map(|assignment| (&assignment.value, "an address or a size")))
            .chain(self.outputs.iter().flat_map(Output::attributes).map(|it| (it, "the address of a section")))
            .chain(regions.map(|it| (it, "a region")))
            .chain(self.fills_and_headers().map(|it| (it, "a fill or a header")))
            .chain(packed.map(|it| (it, PACKED_SIZE)))
    }
}
