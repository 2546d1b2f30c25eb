//! Where each variable is, at each instruction of its scope.
//!
//! The IR's records say which value a variable has at each IR instruction, and [`super::holders`] says where that value is
//! at each machine instruction. Where the paths to a point disagree, or nothing holds the value, the variable is unavailable.

use std::ops::Range;

use hashbrown::HashMap;
use smallvec::SmallVec;
use tsugi_base::{Id, IdVec};

use super::Attribution;
use super::holders::{self, Holder, Holders};
use super::scopes::{ScopeId, ScopeKind, Scopes};
use crate::flow::{BlockId, Blocks};
use crate::frame::Layout;
use crate::ir::metadata::{ItemId, Metadata, Record, kind};
use crate::ir::{self, InstructionId, ValueId};
use crate::machine::{Function, Inst};
use crate::register::Reg;
use crate::symbol::Symbol;
use crate::words::{Address, Area, Base, Facts, Watched};

/// Beyond these, a variable's other parts, and a scope's other variables that move about, are unavailable.
const MAX_FRAGMENTS: usize = 32;
const MAX_MOVING_IN_SCOPE: usize = 256;
/// How many blocks are searched for the records that reach one.
const MAX_SEARCH: usize = 2000;

/// A part of a variable, in bits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fragment {
    pub offset: u64,
    pub size: u64,
}

/// One word.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Register(Reg),
    /// The word at this offset from what `sp` was at the call.
    Slot(i32),
    /// The address at such an offset.
    Frame(i32),
    Symbol(Symbol, i32),
    Number(i32),
}

#[derive(Clone, PartialEq)]
pub struct Piece {
    pub fragment: Option<Fragment>,
    pub words: SmallVec<[Source; 2]>,
    /// What is to be done to the value.
    pub expression: ItemId,
    /// The result is where the piece is, rather than what it is.
    pub is_address: bool,
}

pub type Pieces = SmallVec<[Piece; 1]>;

pub enum Whereabouts<P> {
    Always(Piece),
    Sometimes(Vec<(Range<P>, Pieces)>),
}

pub struct Variable<P> {
    pub item: ItemId,
    pub scope: ScopeId,
    pub whereabouts: Whereabouts<P>,
}

impl Variable<u32> {
    pub(super) fn with_marks<P: PartialEq>(self, mark: &mut impl FnMut(u32) -> P) -> Variable<P> {
        let whereabouts = match self.whereabouts {
            Whereabouts::Always(piece) => Whereabouts::Always(piece),
            Whereabouts::Sometimes(spans) => {
                let spans = spans.into_iter().map(|(range, pieces)| (mark(range.start)..mark(range.end), pieces));
                Whereabouts::Sometimes(spans.filter(|(range, _)| range.start != range.end).collect())
            }
        };
        Variable { item: self.item, scope: self.scope, whereabouts }
    }
}

/// Takes the fragment off the end of an expression.
pub fn split_fragment(operations: &[u64]) -> (&[u64], Option<Fragment>) {
    const FRAGMENT: u64 = 0x1000;
    match *operations {
        [ref rest @ .., FRAGMENT, offset @ ..0x1_0000_0000, size @ 1..0x1_0000_0000] => {
            (rest, Some(Fragment { offset, size }))
        }
        _ => (operations, None),
    }
}

/// What a record says.
#[derive(Clone, Copy, PartialEq)]
struct Binding {
    value: ValueId,
    expression: ItemId,
    is_address: bool,
}

/// The history of one part of a variable.
struct Track {
    fragment: Option<Fragment>,
    /// In order. A record of an overlapping part makes this one unknown.
    changes: Vec<(InstructionId, Option<Binding>)>,
    at_block_start: HashMap<BlockId, Option<Binding>>,
}

/// The IR's blocks.
struct Graph {
    /// The first instruction of each, and one past the last.
    starts: Vec<usize>,
    predecessors: IdVec<BlockId, Blocks>,
    /// For each block, the latest search that came by.
    visits: IdVec<BlockId, u32>,
    search_count: u32,
}

struct Locator<'a> {
    facts: &'a Facts,
    layout: &'a Layout,
    metadata: Metadata<'a>,
}

pub(super) fn locate(
    source: &ir::Function,
    function: &mut Function,
    layout: &Layout,
    scopes: &Scopes,
    steps: &[Attribution],
) -> Vec<Variable<u32>> {
    let metadata = source.module.metadata(&source.metadata);
    let declared = gather(source, metadata, scopes);
    let mut starts =
        if source.debug.records.is_empty() { IdVec::default() } else { holders::at_starts(function, layout) };
    let locator = Locator { facts: &function.facts, layout, metadata };
    let (mut variables, mut moving) = (Vec::new(), IdVec::from_iter(scopes.all.iter().map(|_| Vec::new())));
    for (item, scope, records) in declared {
        let home = records.iter().find_map(|record| locator.lasting_home(record));
        if home.is_none() && !records.is_empty() && moving[scope].len() < MAX_MOVING_IN_SCOPE {
            moving[scope].push((variables.len(), locator.tracks(&records)));
        }
        variables.push(Variable {
            item,
            scope,
            whereabouts: home.map_or(Whereabouts::Sometimes(Vec::new()), Whereabouts::Always),
        });
    }

    let mut graph = Graph::new(source);
    // Whether each variable was available when it was last in scope. Its span may then go on across the gap.
    let mut is_open = vec![false; variables.len()];
    let mut look = |point: u32, holders: &Holders| {
        let Attribution { scope, origin, .. } = steps[point as usize / 2];
        for scope in scopes.around(scope) {
            for (index, tracks) in &mut moving[scope] {
                let known = |track: &mut Track| {
                    locator.piece(track.fragment, track.binding_at(origin?, &mut graph)?, Some(holders))
                };
                let pieces: Pieces = tracks.iter_mut().filter_map(known).collect();
                let Whereabouts::Sometimes(spans) = &mut variables[*index].whereabouts else { continue };
                let (was_open, end) = (std::mem::replace(&mut is_open[*index], !pieces.is_empty()), (point | 1) + 1);
                match spans.last_mut() {
                    Some((range, last)) if was_open && *last == pieces => range.end = end,
                    last => {
                        last.into_iter().for_each(|(range, _)| range.end = range.end.min(point));
                        spans.extend((!pieces.is_empty()).then_some((point..end, pieces)));
                    }
                }
            }
        }
    };
    for &id in function.order.iter().filter(|_| !source.debug.records.is_empty()) {
        let (block, Some(mut holders)) = (&mut function.blocks[id], starts[id].take()) else { continue };
        for step in &mut block.steps {
            // Inline assembly is one step, in the midst of which its registers may change.
            if let Inst::Assembly(_) = step.inst {
                holders.forget(crate::tidy::Effect::of(&mut step.inst).writes);
            }
            look(2 * step.trace.serial, &holders);
            // A debugger looks up a caller's variables at the last byte of its call, when the callee has used its registers.
            if let Inst::Call(..) = step.inst {
                holders.forget(step.inst.clobbers());
                look(2 * step.trace.serial + 1, &holders);
            }
            holders.follow(step, layout);
        }
        look(2 * block.exit_trace.serial, &holders);
    }
    variables
}

/// Every variable whose scope has code, with its records.
fn gather<'a>(
    source: &'a ir::Function,
    metadata: Metadata,
    scopes: &Scopes,
) -> Vec<(ItemId, ScopeId, Vec<&'a Record>)> {
    const RETAINED: usize = 15;
    let functions = scopes.all.iter().filter(|scope| !matches!(scope.kind, ScopeKind::Block));
    let retained = functions.flat_map(|scope| {
        let nodes = scope.item.and_then(|item| metadata.node(item)).into_iter().flat_map(|node| node.list(RETAINED));
        nodes.flatten().map(|node| (node.id, scope.inlined_at, None))
    });
    let recorded = source
        .debug
        .records
        .iter()
        .filter_map(|record| Some((record.variable, metadata.location(record.location)?.inlined_at, Some(record))));
    let (mut variables, mut indices) = (Vec::new(), HashMap::new());
    for (item, inlined_at, record) in retained.chain(recorded) {
        let index = *indices.entry((item, inlined_at)).or_insert_with(|| {
            let scope = scopes.find(metadata.node_of(kind::LOCAL_VARIABLE, item)?.scope()?.id, inlined_at)?;
            variables.push((item, scope, Vec::new()));
            Some(variables.len() - 1)
        });
        index.into_iter().for_each(|index| variables[index].2.extend(record));
    }
    variables
}

impl Locator<'_> {
    fn fragment(&self, record: &Record) -> Option<Fragment> {
        split_fragment(self.metadata.operations(record.expression)?).1
    }

    /// Memory is preferred, where the variable has any.
    fn binding(&self, record: &Record) -> Option<Binding> {
        let in_memory = record.address.map(|(value, expression)| Binding { value, expression, is_address: true });
        let direct = record.value.map(|value| Binding { value, expression: record.expression, is_address: false });
        in_memory.into_iter().chain(direct).find(|binding| self.facts.watched.contains_key(&binding.value))
    }

    /// The place of a variable that lies whole in the frame.
    fn lasting_home(&self, record: &Record) -> Option<Piece> {
        let binding = self.binding(record).filter(|binding| binding.is_address && self.fragment(record).is_none())?;
        self.piece(None, binding, None)
    }

    fn tracks(&self, records: &[&Record]) -> Vec<Track> {
        let mut fragments: Vec<_> = records.iter().map(|record| self.fragment(record)).collect();
        fragments.sort_unstable();
        fragments.dedup();
        let track = |fragment: Option<Fragment>| {
            let changes = records.iter().filter_map(|record| {
                let other = self.fragment(record);
                let is_apart = fragment.zip(other).is_some_and(|(own, other)| {
                    own.offset + own.size <= other.offset || other.offset + other.size <= own.offset
                });
                (!is_apart).then(|| (record.before, self.binding(record).filter(|_| other == fragment)))
            });
            Track { fragment, changes: changes.collect(), at_block_start: HashMap::new() }
        };
        fragments.into_iter().take(MAX_FRAGMENTS).map(track).collect()
    }

    fn piece(&self, fragment: Option<Fragment>, binding: Binding, holders: Option<&Holders>) -> Option<Piece> {
        let source = |watched: &Watched| match *watched {
            Watched::Number(number) => Some(Source::Number(number)),
            Watched::Address(Address { base, offset }) => match base {
                Base::Frame(Area::Local(slot)) => Some(Source::Frame(self.layout.slots[slot].wrapping_add(offset))),
                Base::Symbol(symbol @ Symbol::Global(_)) => Some(Source::Symbol(symbol, offset)),
                _ => None,
            },
            Watched::Computed(value) => Some(match holders?.find(value)? {
                Holder::Register(register) => Source::Register(register),
                Holder::Frame(offset) => Source::Slot(offset),
            }),
        };
        let words = self.facts.watched[&binding.value].iter().map(source).collect::<Option<_>>()?;
        Some(Piece { fragment, words, expression: binding.expression, is_address: binding.is_address })
    }
}

impl Graph {
    fn new(source: &ir::Function) -> Self {
        let mut predecessors = IdVec::filled(Blocks::new(), source.blocks.len());
        let mut starts = vec![0];
        for (id, instructions) in source.blocks.entries() {
            starts.push(starts[id.index()] + instructions.len());
            source.terminator(id).successors().into_iter().flatten().for_each(|next| predecessors[next].push(id));
        }
        Self { starts, predecessors, visits: IdVec::filled(0, source.blocks.len()), search_count: 0 }
    }
}

impl Track {
    /// The last change among some instructions, if there is one.
    fn last_change(&self, instructions: Range<usize>) -> Option<Option<Binding>> {
        let earlier = &self.changes[..self.changes.partition_point(|change| change.0.index() < instructions.end)];
        earlier.last().filter(|change| change.0.index() >= instructions.start).map(|change| change.1)
    }

    fn binding_at(&mut self, instruction: InstructionId, graph: &mut Graph) -> Option<Binding> {
        let block = BlockId::new(graph.starts.partition_point(|&start| start <= instruction.index()) - 1);
        let known = self.last_change(graph.starts[block.index()]..instruction.index() + 1);
        known.or_else(|| self.at_block_start.get(&block).copied()).unwrap_or_else(|| {
            let binding = self.search(block, graph);
            self.at_block_start.insert(block, binding);
            binding
        })
    }

    /// What all the paths to a block agree on.
    fn search(&self, block: BlockId, graph: &mut Graph) -> Option<Binding> {
        graph.search_count += 1;
        let (mut pending, mut agreed) = (vec![block], None);
        for _ in 0..MAX_SEARCH {
            let Some(block) = pending.pop() else { return agreed };
            (block != BlockId::ENTRY).then_some(())?;
            for &from in &graph.predecessors[block] {
                if std::mem::replace(&mut graph.visits[from], graph.search_count) == graph.search_count {
                    continue;
                }
                let own = self.last_change(graph.starts[from.index()]..graph.starts[from.index() + 1]);
                match own.or_else(|| self.at_block_start.get(&from).copied()) {
                    Some(binding) => (*agreed.get_or_insert(binding?) == binding?).then_some(())?,
                    None => pending.push(from),
                }
            }
        }
        None
    }
}
