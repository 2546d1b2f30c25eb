//! A script's checksums: where they stand, what they cover, and where their values go.
//!
//! A checksum is over final bytes, so nothing that decides an address may depend on one. The layout runs on a stand-in
//! value. Then the linker computes the real values and hands them back, and only symbols and data commands change.

mod coverage;
mod flow;
mod order;

use hashbrown::HashSet;
use tsugi_base::{Diagnostic, Result};
use tsugi_script::{Expression, Place};

pub use self::order::{Holder, MAX_CHECKSUM_DEPTH};
use crate::checksum_table::{STAND_IN, key_of};
use crate::evaluate::{Evaluated, Evaluator, Failure};
use crate::value::{Stage, Value};
use crate::{Layout, Objects, error_at};

/// How long a chain of symbols that are used before they are assigned may be.
const MAX_WALKS: usize = 50;

impl<'p> Evaluator<'p, '_> {
    pub fn checksum(&mut self, bounds: &'p [Expression], place: &Place) -> Evaluated<'p> {
        // The result is neither an address nor a function, whatever its bounds are.
        let (reads, read_dot) = (self.reads.len(), self.read_dot);
        let mut addresses = Vec::new();
        for bound in bounds {
            match self.evaluate(bound) {
                Ok(value) => addresses.push(self.state.address_of_value(value)),
                Err(Failure::Unknown(_)) if self.stage != Stage::Final => {}
                Err(failure) => return Err(failure),
            }
        }
        self.reads.truncate(reads);
        self.read_dot = read_dot;
        let checksums = &mut self.state.checksums;
        let Some(&index) = checksums.by_place.get(&key_of(place)) else { return Ok(Value::absolute(STAND_IN)) };
        if self.stage == Stage::Final {
            checksums.all[index].ranges = addresses.as_chunks().0.iter().map(|&[start, end]| start..end).collect();
        }
        Ok(Value::absolute(checksums.all[index].number()))
    }
}

impl Layout {
    /// Takes a value for each checksum, and brings symbols and data up to date. Returns the assertions about checksums
    /// that fail with these values.
    pub fn set_checksums(&mut self, values: Vec<Vec<u8>>, objects: &mut dyn Objects) -> Result<Vec<Diagnostic>> {
        let checksums = &mut self.state.checksums;
        checksums.all.iter_mut().zip(values).for_each(|(checksum, value)| checksum.value = value);
        checksums.are_computed = true;
        self.finish_with_checksums(objects)
    }

    /// A header may hold a checksum that is assigned further down, over bounds that are too. Such a reference reads the
    /// walk before, so the last walk is repeated until it changes nothing. Returns the assertions that fail.
    pub(crate) fn finish_with_checksums(&mut self, objects: &mut dyn Objects) -> Result<Vec<Diagnostic>> {
        let mut walks = 0;
        loop {
            let state = &mut self.state;
            state.checksums.late_symbols.iter().for_each(|name| drop(state.symbols.remove(name)));
            state.checksums.all.iter_mut().for_each(|checksum| checksum.ranges.clear());
            state.reads_of_dropped.clear();
            let (assigned, early) =
                (state.assigned.clone(), HashSet::<String>::from_iter(state.symbols.keys().cloned()));

            let mut evaluator = self.evaluator(objects, Stage::Final);
            evaluator.update_symbols()?;
            let failures = evaluator.failed_assertions;

            let state = &mut self.state;
            let late = state.symbols.keys().filter(|name| !early.contains(*name));
            state.checksums.late_symbols = late.cloned().collect();
            let Some(changed) = state.assigned.ids().find(|&id| state.assigned[id] != assigned[id]) else {
                return Ok(failures);
            };
            walks += 1;
            if walks == MAX_WALKS {
                let name = &self.program.assignments[changed].target;
                let message = format!("`{}` has not settled after {MAX_WALKS} walks over the script", name.text);
                return Err(error_at(&name.place, message));
            }
        }
    }
}
