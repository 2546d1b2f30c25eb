//! `switch`: a table where the cases are dense, and a binary search between such runs.

use hashbrown::HashMap;
use tsugi_base::{Result, bail};

use super::branches::Fork;
use super::{Legaliser, Words};
use crate::control::{Exit, Test};
use crate::flow::BlockId;
use crate::ir::{Operation, ValueId};
use crate::symbol::Symbol;
use crate::words::{Base, Op, Word};

const MIN_TABLE_RANGES: usize = 5;
const MAX_CHAIN_RANGES: usize = 3;

/// Consecutive values with one target.
#[derive(Clone, Copy)]
struct Range {
    first: i64,
    last: i64,
    target: BlockId,
}

#[derive(Clone, Copy)]
struct Search {
    value: Word,
    /// What the branches so far have shown of the value.
    bounds: (i64, i64),
    default: BlockId,
    is_exhaustive: bool,
}

impl Legaliser<'_> {
    pub(super) fn switch(
        &mut self,
        value: ValueId,
        default: BlockId,
        cases: &[(ValueId, BlockId)],
    ) -> Result<Exit<Word>> {
        let (words, bits) = self.integer(value)?;
        let extension = self.cheaper_extension(bits, &[&words]);
        let words = self.extend(&words, bits, extension);
        let mut edges = HashMap::new();
        let mut keyed = Vec::with_capacity(cases.len());
        for &(case, target) in cases {
            let key = self.typed(case, self.source.value(value).ty)?;
            let key = self.extend(&key, bits, extension).into_iter().rev().map(|word| match word {
                Word::Constant(number) => Ok(number),
                Word::Node(_) => bail!("damaged bitcode: a case is not a constant"),
            });
            let key = key.collect::<Result<Vec<_>>>()?;
            if !edges.contains_key(&target) {
                edges.insert(target, self.edge(target)?);
            }
            keyed.push((key, edges[&target]));
        }
        keyed.sort_unstable();
        if keyed.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            bail!("damaged bitcode: a switch has the same case twice");
        }
        let is_exhaustive = matches!(&self.source.blocks[default][0].operation, Operation::Unreachable);
        let (default, words): (_, Words) = (self.edge(default)?, words.into_iter().rev().collect());
        Ok(Exit::Jump(self.switch_on_word(&words, 0, &keyed, default, is_exhaustive), Vec::new()))
    }

    /// A wide value is searched a word at a time, from the top.
    fn switch_on_word(
        &mut self,
        words: &[Word],
        index: usize,
        cases: &[(Vec<i32>, BlockId)],
        default: BlockId,
        is_exhaustive: bool,
    ) -> BlockId {
        let Some(&value) = words.get(index) else { return cases[0].1 };
        let possible = self.build.function.known(value).possible_ones as i32;
        let bounds = if possible < 0 { (i32::MIN.into(), i32::MAX.into()) } else { (0, possible.into()) };
        let mut ranges: Vec<Range> = Vec::new();
        for group in cases.chunk_by(|left, right| left.0[index] == right.0[index]) {
            let (key, target) =
                (group[0].0[index].into(), self.switch_on_word(words, index + 1, group, default, is_exhaustive));
            match ranges.last_mut() {
                _ if key < bounds.0 || key > bounds.1 => {}
                Some(range) if range.last + 1 == key && range.target == target => range.last = key,
                _ => ranges.push(Range { first: key, last: key, target }),
            }
        }
        self.search(&ranges, Search { value, bounds, default, is_exhaustive })
    }

    /// Returns the block that starts the search.
    fn search(&mut self, ranges: &[Range], search: Search) -> BlockId {
        let (Some(&lowest), Some(&highest)) = (ranges.first(), ranges.last()) else { return search.default };
        let attributes = &self.source.attributes.function;
        let max_spread = if attributes.prefers_small_code { 3 } else { 8 };
        let is_dense =
            ranges.len() >= MIN_TABLE_RANGES && highest.last - lowest.first < max_spread * ranges.len() as i64;
        if is_dense && !attributes.forbids_jump_tables {
            // A few more entries are cheaper than subtracting the first case.
            let first = if (0..4).contains(&lowest.first) { 0 } else { lowest.first };
            let table = self.table(ranges, first, search);
            return self.test_range(
                Range { first, last: highest.last, target: table },
                search.default,
                search,
                search.is_exhaustive,
            );
        }
        if ranges.len() <= MAX_CHAIN_RANGES {
            let last = self.test_range(highest, search.default, search, search.is_exhaustive);
            return ranges[..ranges.len() - 1]
                .iter()
                .rev()
                .fold(last, |next, &range| self.test_range(range, next, search, false));
        }
        // Splitting at a wide gap near the middle keeps dense runs whole, and the depth logarithmic.
        let (count, gap) = (ranges.len(), |index: usize| (ranges[index].first - ranges[index - 1].last).ilog2());
        let middle =
            (count.div_ceil(4)..=count * 3 / 4).max_by_key(|&index| (gap(index), count - index.abs_diff(count / 2)));
        let (below, above) = ranges.split_at(middle.expect("there are at least four ranges"));
        let pivot = above[0].first;
        let then = self.search(below, Search { bounds: (search.bounds.0, pivot - 1), ..search });
        let otherwise = self.search(above, Search { bounds: (pivot, search.bounds.1), ..search });
        self.in_new_block(|this| {
            let is_below = this.build.test(Test::Lt, search.value, Word::Constant(pivot as i32));
            this.branch(is_below, Fork { then, otherwise, probability: Some(0.5) }, 0)
        })
    }

    fn test_range(&mut self, range: Range, otherwise: BlockId, search: Search, is_certain: bool) -> BlockId {
        if is_certain || range.first <= search.bounds.0 && search.bounds.1 <= range.last {
            return range.target;
        }
        self.in_new_block(|this| {
            let first = Word::Constant(range.first as i32);
            let is_inside = if range.first == range.last {
                this.build.test(Test::Eq, search.value, first)
            } else {
                let index = this.build.op(Op::Sub, search.value, first);
                this.build.test(Test::Geu, Word::Constant((range.last - range.first) as i32), index)
            };
            this.branch(is_inside, Fork { then: range.target, otherwise, probability: None }, 0)
        })
    }

    fn table(&mut self, ranges: &[Range], first: i64, search: Search) -> BlockId {
        let (mut entries, mut targets, mut edges) = (Vec::new(), Vec::new(), HashMap::new());
        for range in ranges {
            for (end, target) in [(range.first, search.default), (range.last + 1, range.target)] {
                if (end - first) as usize > entries.len() {
                    let edge = *edges.entry(target).or_insert_with(|| {
                        targets.push(self.build.add_block(Exit::Jump(target, Vec::new())));
                        targets[targets.len() - 1]
                    });
                    entries.resize((end - first) as usize, edge);
                }
            }
        }
        let tables = &mut self.build.function.facts.tables;
        let symbol = Symbol::Table(tables.len() as u32);
        tables.push(entries);
        self.in_new_block(|this| {
            let start = this.build.address(Base::Symbol(symbol), (first as i32).wrapping_mul(-4));
            let offset = this.build.op_constant(Op::Shl, search.value, 2);
            let entry = this.build.op(Op::Add, start, offset);
            Exit::Indirect(this.load_words(entry, 1)[0], targets)
        })
    }

    fn in_new_block(&mut self, fill: impl FnOnce(&mut Self) -> Exit<Word>) -> BlockId {
        let block = self.build.add_block(Exit::Unreachable);
        let outer = std::mem::replace(&mut self.build.current, block);
        let exit = fill(self);
        self.exit(exit);
        self.build.current = outer;
        block
    }
}
