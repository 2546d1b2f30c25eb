//! Chooses an instruction for each word that is needed, starting from the statements that have an effect.
//!
//! A word that no chosen instruction reads is dead, or lies inside a pattern, and gets no code.

use smallvec::{SmallVec, smallvec};
use tsugi_base::IdVec;

use crate::control::{Condition, Exit};
use crate::flow::Flow;
use crate::isa::{Match, Rules};
use crate::words::{Function, Node, NodeId, Op, Statement, Word, ZERO, is_small};

#[derive(Clone, Copy)]
pub enum Cover {
    /// A parameter, an address or a statement's result.
    Given,
    Instruction(Match),
    Select {
        condition: Condition<Word>,
        then: Word,
        otherwise: Word,
    },
}

pub type Covers = IdVec<NodeId, Option<Cover>>;

impl Cover {
    pub fn operands(&self) -> SmallVec<[Word; 4]> {
        match *self {
            Self::Given => smallvec![],
            Self::Instruction(found) => found.sources[..].into(),
            Self::Select { condition, then, otherwise } => smallvec![condition.left, condition.right, then, otherwise],
        }
    }
}

/// An address as a load or a store takes it.
pub fn base_and_offset(function: &Function, address: Word) -> (Word, i32) {
    match function.operands_of(Op::Add, address) {
        Some((base, Word::Constant(offset))) if is_small(offset) => (base, offset),
        _ => (address, 0),
    }
}

/// What a statement's own instruction reads.
pub fn operands(function: &Function, covers: &Covers, statement: &Statement) -> SmallVec<[Word; 4]> {
    match *statement {
        Statement::Compute(node) => covers[node].map(|cover| cover.operands()).unwrap_or_default(),
        Statement::Load { result, is_volatile: false, .. } if covers[result].is_none() => smallvec![],
        Statement::Load { address, .. } => smallvec![base_and_offset(function, address).0],
        Statement::Store { address, value, .. } => smallvec![base_and_offset(function, address).0, value],
        Statement::Call(ref call, _) => call.operands().copied().collect(),
        Statement::WriteStackTop(value) => smallvec![value],
        Statement::Assembly(ref assembly) => assembly.inputs().copied().collect(),
        Statement::Plain(..) | Statement::Origin(_) | Statement::ReadThreadPointer(_) | Statement::ReadStackTop(_) => {
            smallvec![]
        }
    }
}

pub fn choose(function: &Function, flow: &Flow, rules: Rules) -> Covers {
    let mut covers = IdVec::filled(None, function.nodes.len());
    let mut load_bases = IdVec::filled(ZERO, function.nodes.len());
    let mut needed = Vec::new();
    for block in flow.order.iter().map(|&id| &function.blocks[id]) {
        for statement in &block.statements {
            needed.extend(operands(function, &covers, statement));
            if let &Statement::Load { result, address, .. } = statement {
                load_bases[result] = base_and_offset(function, address).0;
            }
        }
        needed.extend(block.exit.operands());
    }
    while let Some(word) = needed.pop() {
        let Word::Node(node) = word else { continue };
        if covers[node].is_some() {
            continue;
        }
        let cover = match function.nodes[node] {
            Node::Pure(op, operands) => {
                rules.best(function, op, operands).map_or_else(|| select(function, op, operands), Cover::Instruction)
            }
            Node::Parameter(block, index) => {
                needed.extend(flow.predecessors[block].iter().map(|&from| match &function.blocks[from].exit {
                    Exit::Jump(_, arguments) => arguments[index as usize],
                    _ => unreachable!("only a jump leads to a block with parameters"),
                }));
                Cover::Given
            }
            Node::Address(_) | Node::Opaque => {
                needed.push(load_bases[node]);
                Cover::Given
            }
        };
        needed.extend(cover.operands());
        covers[node] = Some(cover);
    }
    covers
}

/// The result takes the register of `otherwise`, so that should be the operand that is least likely to be needed again.
fn select(function: &Function, op: Op, [condition, then, otherwise]: [Word; 3]) -> Cover {
    assert_eq!(op, Op::Select, "the legaliser leaves only what the table has");
    let condition = function.condition(condition);
    let expendability = |word| match function.node(word) {
        // The move that the branch skips can make a small number itself.
        None if matches!(word, Word::Constant(value) if is_small(value)) => 0,
        None | Some(Node::Address(_)) => 3,
        Some(Node::Parameter(..)) => 2,
        Some(_) => 1,
    };
    if expendability(then) > expendability(otherwise) {
        Cover::Select { condition: condition.inverse(), then: otherwise, otherwise: then }
    } else {
        Cover::Select { condition, then, otherwise }
    }
}
