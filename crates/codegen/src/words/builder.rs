//! Builds the legal IR. Each operation is simplified as it is made, and shared with an equal one that dominates it.

use hashbrown::HashMap;
use tsugi_base::Id;

use super::*;
use crate::flow::Flow;

pub struct Builder<'a> {
    pub function: Function,
    /// The block that statements go to.
    pub current: BlockId,
    /// The IR instruction at hand.
    pub origin: Option<InstructionId>,
    /// The IR's graph. Its blocks keep their numbers, and new ones follow them.
    flow: &'a Flow,
    made: HashMap<Node, (NodeId, BlockId)>,
}

impl<'a> Builder<'a> {
    pub fn new(flow: &'a Flow) -> Self {
        let mut builder =
            Self { function: Function::default(), current: BlockId::ENTRY, origin: None, flow, made: HashMap::new() };
        flow.successors.iter().for_each(|_| _ = builder.add_block(Exit::Unreachable));
        builder
    }

    pub fn add_block(&mut self, exit: Exit<Word>) -> BlockId {
        self.function.blocks.push(Block {
            parameters: Vec::new(),
            statements: Vec::new(),
            exit,
            exit_origin: self.origin,
            is_cold: false,
        })
    }

    pub fn add_parameter(&mut self, block: BlockId, known: Known) -> Word {
        let node = self.add_node(Node::Parameter(block, self.function.blocks[block].parameters.len() as u32), known);
        self.function.blocks[block].parameters.push(node);
        Word::Node(node)
    }

    pub fn opaque(&mut self, known: Known) -> NodeId {
        self.add_node(Node::Opaque, known)
    }

    /// Records what the calling convention promises about an argument or a result.
    pub fn assume(&mut self, word: Word, known: Known) {
        if let Word::Node(node) = word {
            self.function.known[node] = known;
        }
    }

    pub fn push(&mut self, statement: Statement) {
        let statements = &mut self.function.blocks[self.current].statements;
        if !matches!(statement, Statement::Compute(_)) {
            statements.extend(self.origin.map(Statement::Origin));
        }
        statements.push(statement);
    }

    /// Pushes a statement that gives a word.
    pub fn produce(&mut self, known: Known, statement: impl FnOnce(NodeId) -> Statement) -> Word {
        let result = self.opaque(known);
        self.push(statement(result));
        Word::Node(result)
    }

    pub fn address(&mut self, base: Base, offset: i32) -> Word {
        let node = Node::Address(Address { base, offset });
        let known = self.made.get(&node).map(|entry| entry.0);
        Word::Node(known.unwrap_or_else(|| {
            let id = self.add_node(node, Known::NOTHING);
            self.made.insert(node, (id, BlockId::ENTRY));
            id
        }))
    }

    pub fn op(&mut self, op: Op, left: Word, right: Word) -> Word {
        let is_swapped = op.is_commutative() && matches!(left, Word::Constant(_));
        let (left, right) = if is_swapped { (right, left) } else { (left, right) };
        self.simplify(op, left, right).unwrap_or_else(|| self.pure(op, [left, right, ZERO]))
    }

    pub fn op_constant(&mut self, op: Op, left: Word, right: i32) -> Word {
        self.op(op, left, Word::Constant(right))
    }

    /// `condition` must be 0 or 1.
    pub fn select(&mut self, condition: Word, then: Word, otherwise: Word) -> Word {
        self.simplify_select(condition, then, otherwise)
            .unwrap_or_else(|| self.pure(Op::Select, [condition, then, otherwise]))
    }

    /// A comparison as 0 or 1, from the two that RISC-V has.
    pub fn test(&mut self, test: Test, left: Word, right: Word) -> Word {
        let less = if matches!(test, Test::Lt | Test::Ge) { Op::Lt } else { Op::Ltu };
        match test {
            Test::Lt | Test::Ltu => self.op(less, left, right),
            Test::Ge | Test::Geu => {
                let is_less = self.op(less, left, right);
                self.op(Op::Xor, is_less, ONE)
            }
            Test::Eq | Test::Ne => {
                let difference = self.op(Op::Xor, left, right);
                if test == Test::Eq { self.op(less, difference, ONE) } else { self.op(less, ZERO, difference) }
            }
        }
    }

    /// Fills a word from its low 1 to 32 bits.
    pub fn extend_word(&mut self, word: Word, bits: u32, extension: Signedness) -> Word {
        match extension {
            Signedness::Unsigned => self.op_constant(Op::And, word, (!0u32 >> (32 - bits)) as i32),
            Signedness::Signed if self.function.known(word).sign_bits > 32 - bits => word,
            Signedness::Signed if self.function.is_boolean(word) => self.op(Op::Sub, ZERO, word),
            Signedness::Signed => {
                let raised = self.op_constant(Op::Shl, word, 32 - bits as i32);
                self.op_constant(Op::Sar, raised, 32 - bits as i32)
            }
        }
    }

    /// Gives each edge from a branch to a join a block of its own, where the allocator can put moves.
    pub fn finish(mut self) -> Function {
        let mut edges_into = IdVec::filled(0, self.function.blocks.len());
        self.function
            .blocks
            .iter()
            .flat_map(|block| block.exit.successors())
            .for_each(|target| edges_into[target] += 1);
        for block in self.function.blocks.ids() {
            if let mut exit @ Exit::Branch { .. } = self.function.blocks[block].exit.clone() {
                self.origin = self.function.blocks[block].exit_origin;
                for target in exit.successors_mut().into_iter().filter(|target| edges_into[**target] > 1) {
                    *target = self.add_block(Exit::Jump(*target, Vec::new()));
                }
                self.function.blocks[block].exit = exit;
            }
        }
        self.function
    }

    fn pure(&mut self, op: Op, operands: [Word; 3]) -> Word {
        let node = Node::Pure(op, operands);
        let is_in_graph = self.current.index() < self.flow.successors.len();
        if let Some(&(id, home)) = self.made.get(&node)
            && is_in_graph
            && self.flow.dominates(home, self.current)
        {
            return Word::Node(id);
        }
        let known = self.infer(op, operands);
        if known.possible_ones == 0 {
            return ZERO;
        }
        let id = self.add_node(node, known);
        self.push(Statement::Compute(id));
        if is_in_graph {
            self.made.insert(node, (id, self.current));
        }
        Word::Node(id)
    }

    fn add_node(&mut self, node: Node, known: Known) -> NodeId {
        self.function.known.push(known);
        self.function.origins.push(self.origin);
        self.function.nodes.push(node)
    }
}
