//! Phis, branches and computed gotos.

use tsugi_base::{Id, Result, bail};

use super::integers::top_bits;
use super::{Legaliser, Words};
use crate::control::Exit;
use crate::flow::BlockId;
use crate::ir::{Operation, ValueId};
use crate::unsupported;
use crate::words::{Known, Node, ONE, Op, Word, ZERO};

/// How deep a tree of `&&` and `||` is taken apart into branches.
const MAX_CONDITION_DEPTH: u32 = 4;

/// Where a two-way branch goes, and how likely the first is.
#[derive(Clone, Copy)]
pub struct Fork {
    pub then: BlockId,
    pub otherwise: BlockId,
    pub probability: Option<f32>,
}

impl Legaliser<'_> {
    /// A narrow phi always fills its word, which is free for most of what flows into it.
    pub(super) fn declare_phis(&mut self) -> Result<()> {
        for &block in &self.flow.order {
            self.block = block;
            for (result, _) in phis(self.source, block) {
                if block == BlockId::ENTRY {
                    bail!("damaged bitcode: the entry block has a phi");
                }
                let ty = self.source.value(result).ty;
                let known = match self.types.scalar_bits(ty) {
                    Some(bits @ ..32) => Known::extended(top_bits(bits), self.preferred_extension(result)),
                    _ => Known::NOTHING,
                };
                let words = (0..self.word_count(ty)?).map(|_| self.build.add_parameter(block, known)).collect();
                self.define(result, words)?;
            }
        }
        self.block = BlockId::ENTRY;
        Ok(())
    }

    pub(super) fn terminator(&mut self, operation: &Operation) -> Result<()> {
        let exit = match *operation {
            Operation::Return(value) => self.return_value(value)?,
            Operation::Jump(target) => self.jump(target)?,
            Operation::Branch { condition, then, otherwise, probability } => {
                // A condition that is also needed as a value is computed anyway, and then one branch is enough.
                let is_shared = self.local_index(condition).is_none_or(|index| self.locals[index].uses > 1);
                let condition = self.boolean(condition)?;
                let fork = Fork { then: self.edge(then)?, otherwise: self.edge(otherwise)?, probability };
                self.branch(condition, fork, if is_shared { 0 } else { MAX_CONDITION_DEPTH })
            }
            Operation::Switch { value, default, ref cases } => self.switch(value, default, cases)?,
            Operation::IndirectBranch { address, ref targets } => self.computed_goto(address, targets)?,
            _ => Exit::Unreachable,
        };
        self.exit(exit);
        Ok(())
    }

    pub(super) fn exit(&mut self, exit: Exit<Word>) {
        let block = &mut self.build.function.blocks[self.build.current];
        (block.exit, block.exit_origin) = (exit, self.build.origin);
    }

    fn jump(&mut self, target: BlockId) -> Result<Exit<Word>> {
        let mut arguments = Vec::new();
        for (result, incoming) in phis(self.source, target) {
            let Ok(index) = incoming.binary_search_by_key(&self.block, |entry| entry.0) else {
                bail!("damaged bitcode: a phi in {target} has no value for {}", self.block);
            };
            let ty = self.source.value(result).ty;
            let words: Words = self.typed(incoming[index].1, ty)?;
            arguments.extend(match self.types.scalar_bits(ty) {
                Some(bits @ ..32) => self.extend(&words, bits, self.preferred_extension(result)),
                _ => words,
            });
        }
        Ok(Exit::Jump(target, arguments))
    }

    /// A block without parameters that leads to `target`, since only a jump can pass values.
    pub(super) fn edge(&mut self, target: BlockId) -> Result<BlockId> {
        Ok(match self.jump(target)? {
            Exit::Jump(_, arguments) if arguments.is_empty() => target,
            jump => self.build.add_block(jump),
        })
    }

    /// Two branches cost less than two comparisons, their combination and a branch.
    pub(super) fn branch(&mut self, condition: Word, fork: Fork, depth: u32) -> Exit<Word> {
        let function = &self.build.function;
        let are_boolean = |operands: [Word; 3]| depth > 0 && operands.iter().all(|&word| function.is_boolean(word));
        let (first, then, otherwise) = match function.node(condition) {
            None => return Exit::Jump(if condition == ZERO { fork.otherwise } else { fork.then }, Vec::new()),
            Some(Node::Pure(Op::Xor, operands @ [inner, ONE, _])) if are_boolean(operands) => {
                let probability = fork.probability.map(|probability| 1.0 - probability);
                return self.branch(inner, Fork { then: fork.otherwise, otherwise: fork.then, probability }, depth);
            }
            Some(Node::Pure(Op::And, operands @ [first, second, _])) if are_boolean(operands) => (first, second, ZERO),
            Some(Node::Pure(Op::Or, operands @ [first, second, _])) if are_boolean(operands) => (first, ONE, second),
            Some(Node::Pure(Op::Select, operands @ [first, then, otherwise])) if are_boolean(operands) => {
                (first, then, otherwise)
            }
            _ => {
                let Fork { then, otherwise, probability } = fork;
                return Exit::Branch { condition: function.condition(condition), then, otherwise, probability };
            }
        };
        let probability = match (then, otherwise, fork.probability) {
            (_, ZERO, Some(probability)) => Some(probability.max(0.5)),
            (ONE, _, Some(probability)) => Some(probability.min(0.5)),
            _ => None,
        };
        let [then, otherwise] = [then, otherwise].map(|second| match self.branch(second, fork, depth - 1) {
            Exit::Jump(target, _) => target,
            exit => self.build.add_block(exit),
        });
        self.branch(first, Fork { then, otherwise, probability }, depth - 1)
    }

    /// A label's address is that of a block on the edge, so that the allocator's moves for the edge are not skipped.
    fn computed_goto(&mut self, address: ValueId, targets: &[BlockId]) -> Result<Exit<Word>> {
        let address = self.pointer(address)?;
        let mut targets = targets.to_vec();
        targets.sort_unstable();
        targets.dedup();
        if self.build.function.facts.labels.iter().any(|label| targets.binary_search(&label.0).is_ok()) {
            return Err(unsupported("several `indirectbr` instructions with a target in common"));
        }
        for target in &mut targets {
            let jump = self.jump(*target)?;
            let edge = self.build.add_block(jump);
            self.build.function.facts.labels.push((std::mem::replace(target, edge), edge));
        }
        Ok(if targets.is_empty() { Exit::Unreachable } else { Exit::Indirect(address, targets) })
    }

    /// Labels that nothing jumps to still need an address.
    pub(super) fn place_remaining_labels(&mut self) -> Result<()> {
        if let Some(block) = self.labelled.iter().find(|block| block.index() >= self.source.blocks.len()) {
            bail!("damaged bitcode: the address of {block} is taken, but it does not exist");
        }
        let labels = &mut self.build.function.facts.labels;
        labels.extend(self.labelled.iter().map(|&block| (block, block)));
        labels.sort_by_key(|label| label.0);
        labels.dedup_by_key(|label| label.0);
        Ok(())
    }
}

pub fn phis<'a>(
    function: &'a crate::ir::Function,
    block: BlockId,
) -> impl Iterator<Item = (ValueId, &'a [(BlockId, ValueId)])> {
    function.blocks[block].iter().map_while(|instruction| match &instruction.operation {
        Operation::Phi(incoming) => Some((instruction.result?, &incoming[..])),
        _ => None,
    })
}
