//! The handlers that a Cortex-M program installs while it runs: whatever can be in a table that `VTOR` can point to.

use std::ops::Range;

use super::memory::ObjectId;
use super::{Fact, Kind, Solver, Step};
use crate::analysis::vector_table::{self, MOST_EXCEPTIONS, VTOR, Vector};
use crate::program::{Cpu, SymbolKind};

/// Stands for the image's table where it is reached through `VTOR`. It may be written to although it is declared
/// constant, if the program runs from RAM. No call has this address.
const FIRST_TABLE: u64 = u64::MAX - 1;
const FIRST_HANDLER: u32 = 2;

#[derive(Default)]
pub struct Installed {
    /// With those that were copied from the image's own table.
    pub vectors: Vec<Vector>,
    /// A table, or a handler, has escaped.
    pub is_incomplete: bool,
}

impl Solver<'_> {
    pub(super) fn is_vtor(&self, object: ObjectId, at: Step) -> bool {
        let abi = &self.whole.image.abi;
        object == self.unnamed_memory() && abi.cpu == Cpu::Thumb && at == Step::exact(abi.wrap(VTOR as i64))
    }

    pub(super) fn add_first_vector_table(&mut self) {
        let table = self.allocation(FIRST_TABLE);
        self.add(self.vtor, Fact::in_object(table, Step::default()));
    }

    /// `tables` are those of the image.
    pub fn installed_handlers(&mut self, tables: &[u64]) -> Installed {
        let (whole, image, mut installed) = (self.whole, self.whole.image, Installed::default());
        let length = |table| 1 + vector_table::entries(whole, table).count() as u32;
        let (first_table, first_length) = (self.allocation(FIRST_TABLE), tables.iter().copied().map(length).max());
        let in_ram = tables.iter().filter(|&&table| !image.is_constant(table)).filter_map(|&table| {
            Some(Fact::in_object(image.piece_at(table)? as ObjectId, Step::exact(image.abi.wrap(table as i64))))
        });
        let mut slots = Vec::new();
        for fact in Vec::from_iter(self.nodes[self.vtor as usize].facts.iter().copied().chain(in_ram)) {
            installed.is_incomplete |= fact.kind == Kind::Escaped;
            let Kind::Object(object) = fact.kind else { continue };
            let address = image.abi.address(fact.at.offset);
            let is_named = object < self.frame(0);
            if is_named && image.is_constant(address) {
                installed.vectors.extend(vector_table::vectors(whole, address));
                continue;
            }
            let exceptions = match first_length {
                Some(length) if object == first_table => FIRST_HANDLER..length,
                _ if is_named && tables.contains(&address) => FIRST_HANDLER..length(address),
                _ if is_named => self.exceptions_in_variable(address),
                _ => FIRST_HANDLER..MOST_EXCEPTIONS,
            };
            for exception in exceptions {
                let node = self.new_node();
                self.load(node, object, fact.at.plus(Step::exact(4 * i64::from(exception))), 4);
                slots.push((exception, node));
            }
        }
        self.settle();
        for (exception, node) in slots {
            for fact in self.nodes[node as usize].facts.iter().filter(|fact| !fact.is_fragment) {
                let handlers = match &fact.kind {
                    Kind::Function(handler) => std::slice::from_ref(handler),
                    Kind::Group(group) => &self.groups[*group as usize].functions,
                    _ => &[],
                };
                installed.vectors.extend(handlers.iter().map(|&handler| Vector { exception, handler }));
                installed.is_incomplete |= fact.kind == Kind::Escaped;
            }
        }
        installed
    }

    fn exceptions_in_variable(&self, address: u64) -> Range<u32> {
        let variables = self.whole.image.symbols_at(address).iter().filter(|it| it.kind == SymbolKind::Object);
        let size = variables.map(|symbol| symbol.size).filter(|&size| size != 0).max().unwrap_or(u64::MAX);
        FIRST_HANDLER..(size / 4).min(MOST_EXCEPTIONS.into()) as u32
    }
}
