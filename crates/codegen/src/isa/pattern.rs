//! Patterns: trees of operations that one instruction computes, and matching them against the legal IR.

use std::cmp::Reverse;

use smallvec::SmallVec;
use tsugi_machine_code::riscv::Extensions;

use super::{Immediate, Opcode};
use crate::target::Core;
use crate::words::{Function, Node, OPS, Op, Word, ZERO, is_small};

#[derive(Clone)]
pub enum Pattern {
    Op(Op, Vec<Pattern>),
    /// `rs1`, `rs2` or `rs3`, from zero.
    Source(usize),
    Immediate,
    Constant(i32),
}

impl Pattern {
    /// The pattern and all those inside it.
    pub fn parts(&self) -> Vec<&Self> {
        let inner = if let Self::Op(_, operands) = self { &operands[..] } else { &[] };
        [self].into_iter().chain(inner.iter().flat_map(Self::parts)).collect()
    }
}

#[derive(Clone)]
struct Rule {
    opcode: Opcode,
    needs: Extensions,
    operands: Vec<Pattern>,
    immediate: Option<Immediate>,
    /// How many operations it covers, and then how many constants.
    benefit: (usize, usize),
}

/// For each operation, the rules that end in it, best first.
pub struct Table(Vec<Vec<Rule>>);

/// The rules whose instructions a core has.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub(super) table: &'a Table,
    pub(super) core: Core,
}

/// An instruction, and the words that fill its operands.
#[derive(Clone, Copy)]
pub struct Match {
    pub opcode: Opcode,
    pub sources: [Word; 3],
    pub immediate: i32,
}

#[derive(Clone, Copy, Default)]
struct Bindings {
    sources: [Option<Word>; 3],
    immediate: Option<i32>,
}

type Goals<'a> = SmallVec<[(&'a Pattern, Word); 6]>;

impl Default for Table {
    fn default() -> Self {
        Self(vec![Vec::new(); OPS.len()])
    }
}

impl Table {
    /// Of two rules that are equally good, the later one wins, so that a custom instruction can replace a standard one.
    pub(super) fn add(
        &mut self,
        opcode: Opcode,
        needs: Extensions,
        op: Op,
        operands: Vec<Pattern>,
        immediate: &Option<Immediate>,
    ) {
        let count =
            |is_counted: fn(&&Pattern) -> bool| operands.iter().flat_map(Pattern::parts).filter(is_counted).count();
        let benefit = (
            count(|part| matches!(part, Pattern::Op(..))),
            count(|part| matches!(part, Pattern::Immediate | Pattern::Constant(_))),
        );
        let rules = &mut self.0[op as usize];
        rules.insert(0, Rule { opcode, needs, operands, immediate: immediate.clone(), benefit });
        rules.sort_by_key(|rule| Reverse(rule.benefit));
    }
}

impl Rules<'_> {
    fn ending_in(&self, op: Op) -> impl Iterator<Item = &Rule> {
        self.table.0[op as usize].iter().filter(|rule| self.core.extensions.contains(rule.needs))
    }

    /// Whether some instruction computes `op` on any operands.
    pub fn has(&self, op: Op) -> bool {
        self.ending_in(op).any(|rule| match rule.operands[..] {
            [Pattern::Source(_)] => true,
            [Pattern::Source(left), Pattern::Source(right)] => left != right,
            _ => false,
        })
    }

    pub fn covers(&self, function: &Function, op: Op, [left, right]: [Word; 2]) -> bool {
        self.best(function, op, [left, right, ZERO]).is_some()
    }

    /// An operation inside a pattern may have other users, and is then computed twice, which costs no instruction.
    pub fn best(&self, function: &Function, op: Op, operands: [Word; 3]) -> Option<Match> {
        self.ending_in(op).find_map(|rule| {
            let Bindings { sources, immediate } =
                rule.descend(function, op, &rule.operands, operands, &Goals::new(), Bindings::default())?;
            Some(Match {
                opcode: rule.opcode,
                sources: sources.map(|word| word.unwrap_or(ZERO)),
                immediate: immediate.unwrap_or(0),
            })
        })
    }
}

impl Rule {
    /// Matches an operation's operands, in both orders if it commutes, and then the remaining goals.
    fn descend<'a>(
        &self,
        function: &Function,
        op: Op,
        patterns: &'a [Pattern],
        words: [Word; 3],
        rest: &Goals<'a>,
        bindings: Bindings,
    ) -> Option<Bindings> {
        let attempt = |words: [Word; 3]| {
            self.solve(function, rest.iter().copied().chain(patterns.iter().zip(words)).collect(), bindings)
        };
        attempt(words).or_else(|| op.is_commutative().then(|| attempt([words[1], words[0], ZERO]))?)
    }

    fn solve(&self, function: &Function, mut goals: Goals, mut bindings: Bindings) -> Option<Bindings> {
        while let Some((pattern, word)) = goals.pop() {
            let is_match = match (pattern, word) {
                (&Pattern::Source(index), _) => *bindings.sources[index].get_or_insert(word) == word,
                (&Pattern::Constant(wanted), Word::Constant(value)) => value == wanted,
                (Pattern::Immediate, Word::Constant(value)) => {
                    self.immediate.as_ref()?.holds(value) && *bindings.immediate.get_or_insert(value) == value
                }
                (Pattern::Op(wanted, patterns), Word::Node(node)) => match function.nodes[node] {
                    Node::Pure(op, words) if op == *wanted => {
                        return self.descend(function, op, patterns, words, &goals, bindings);
                    }
                    _ => false,
                },
                // A mask of one bit, or of all but one, that is too wide for an ordinary immediate.
                (Pattern::Op(op, patterns), Word::Constant(value)) if !is_small(value) => match (op, &patterns[..]) {
                    (Op::Xor, [inner @ Pattern::Op(..), Pattern::Constant(-1)]) => {
                        goals.push((inner, Word::Constant(!value)));
                        true
                    }
                    (Op::Shl, [Pattern::Constant(1), amount @ Pattern::Immediate]) if value.count_ones() == 1 => {
                        goals.push((amount, Word::Constant(value.trailing_zeros() as i32)));
                        true
                    }
                    _ => false,
                },
                _ => false,
            };
            if !is_match {
                return None;
            }
        }
        Some(bindings)
    }
}
