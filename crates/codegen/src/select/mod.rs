//! Stage 3, select: the legal IR to machine instructions on virtual registers.

mod cover;
mod frequency;
mod hoist;
mod share;
mod sink;

use hashbrown::HashMap;
use smallvec::SmallVec;
use tsugi_base::IdVec;

use self::cover::{Cover, Covers};
use crate::control::{Assembly, Call, Callee, Condition, Exit, Operand, Passed};
use crate::flow::{BlockId, Flow};
use crate::ir::{InstructionId, Signedness};
use crate::isa::{Match, Opcode, Rules, Standard};
use crate::machine::{self, Constant, Imm, Inst, Operation, Role, Step, Trace};
use crate::register::Reg;
use crate::words::{self, Address, Base, Node, NodeId, Op, Statement, Word, ZERO};

/// How many constants are kept in registers in case they are needed again.
const RECENT_CONSTANTS: usize = 8;
/// From this many places in one variable, one `lui` and `addi` beat a `lui` for each.
const MIN_PLACES_FOR_ANCHOR: usize = 3;

/// By the logarithm of the size: signed, then unsigned.
const LOADS: [[Standard; 2]; 3] = [[Standard::Lb, Standard::Lbu], [Standard::Lh, Standard::Lhu], [Standard::Lw; 2]];
const STORES: [Standard; 3] = [Standard::Sb, Standard::Sh, Standard::Sw];

struct Selector<'a> {
    source: &'a words::Function,
    covers: Covers,
    steps: Vec<Step>,
    origin: Option<InstructionId>,
    register_count: u32,
    recent: Vec<(Constant, Reg)>,
    /// Increments that wait for their first use, so that the old value is dead by then and can give up its register.
    postponed: Vec<NodeId>,
    anchors: HashMap<Base, i32>,
    is_in_loop: bool,
}

pub fn function(mut source: words::Function, rules: Rules) -> machine::Function {
    let flow = Flow::new(source.blocks.iter().map(|block| block.exit.successors()).collect());
    let frequency = frequency::estimate(&mut source, &flow);
    let covers = cover::choose(&source, &flow, rules);
    sink::computations(&mut source, &covers, &flow, &frequency);
    let mut selector = Selector {
        source: &source,
        covers,
        steps: Vec::new(),
        origin: None,
        register_count: Reg::FIRST_VIRTUAL + source.nodes.len() as u32,
        recent: Vec::new(),
        postponed: Vec::new(),
        anchors: HashMap::new(),
        is_in_loop: false,
    };
    let unused = machine::Block::new(Vec::new(), Exit::Unreachable, Trace::default(), 0.0);
    let mut blocks = IdVec::filled(unused, source.blocks.len());
    // A block starts with its dominator's constants, unless they would have to outlive a call or a loop.
    let mut left_behind = IdVec::filled((0, Vec::new()), source.blocks.len());
    let mut barriers = 0;
    for &id in &flow.order {
        barriers += u32::from(flow.loop_of[id] == Some(id));
        let (barriers_before, constants) = &left_behind[flow.immediate_dominator[id]];
        let is_near = *barriers_before == barriers || flow.predecessors[id].len() == 1;
        selector.recent = if is_near { constants.clone() } else { Vec::new() };
        selector.is_in_loop = flow.loop_of[id].is_some();
        blocks[id] = selector.block(id, frequency[id]);
        barriers += u32::from(blocks[id].insts().any(|inst| matches!(inst, Inst::Call(..))));
        left_behind[id] = (barriers, std::mem::take(&mut selector.recent));
    }
    let register_count = selector.register_count;
    let mut function =
        machine::Function { blocks, order: flow.order.clone(), register_count, spill_bytes: 0, facts: source.facts };
    let is_pinned = hoist::pinned(&mut function);
    hoist::constants(&mut function, &flow, &is_pinned);
    if function.facts.prefers_small_code {
        share::constants(&mut function, &flow, &is_pinned);
    }
    function
}

impl Selector<'_> {
    fn block(&mut self, id: BlockId, frequency: f32) -> machine::Block {
        let block = &self.source.blocks[id];
        self.find_anchors(&block.statements);
        if id == BlockId::ENTRY {
            self.push(Inst::Arguments(self.needed(&self.source.arguments)));
        }
        block.statements.iter().for_each(|statement| self.statement(statement));
        for node in std::mem::take(&mut self.postponed) {
            self.compute(node);
        }
        self.origin = block.exit_origin;
        let exit = self.exit(&block.exit);
        let parameters =
            block.parameters.iter().filter(|&&node| self.covers[node].is_some()).map(|&node| node.register()).collect();
        let trace = Trace { origin: self.origin, ..Trace::default() };
        machine::Block { parameters, ..machine::Block::new(std::mem::take(&mut self.steps), exit, trace, frequency) }
    }

    fn push(&mut self, mut inst: Inst) {
        let mut trace = Trace { origin: self.origin, ..Trace::default() };
        let mut results = trace.results.iter_mut();
        inst.visit(|&mut register, role, _| {
            if role == Role::Def
                && let Some(result) = results.next()
            {
                *result = register;
            }
        });
        self.steps.push(Step { inst, trace });
    }

    fn statement(&mut self, statement: &Statement) {
        let outgoing = self.source.facts.outgoing_bytes as i32;
        let operation = match *statement {
            Statement::Compute(node) => {
                return match self.covers[node] {
                    Some(Cover::Instruction(Match { opcode, sources: [source, ..], .. }))
                        if opcode == Opcode::Standard(Standard::Addi)
                            && self.postponed.len() < 16
                            && matches!(self.source.node(source), Some(Node::Parameter(..))) =>
                    {
                        self.postponed.push(node)
                    }
                    _ => self.compute(node),
                };
            }
            Statement::Load { result, is_volatile: false, .. } if self.covers[result].is_none() => return,
            Statement::Load { result, bytes, extension, address, .. } => {
                let opcode = LOADS[bytes.ilog2() as usize][usize::from(extension == Signedness::Unsigned)];
                let (base, offset) = self.memory_operand(address);
                Operation::immediate(opcode, result.register(), base, offset)
            }
            Statement::Store { bytes, address, value } => {
                let (value, (base, offset)) = (self.register(value), self.memory_operand(address));
                Operation::store(STORES[bytes.ilog2() as usize], value, base, offset)
            }
            Statement::Call(ref call, ref results) => {
                let call = Box::new(self.call(call));
                self.recent.clear();
                return self.push(Inst::Call(call, self.needed(results)));
            }
            Statement::Assembly(ref assembly) => {
                let assembly = Box::new(self.assembly(assembly));
                return self.push(Inst::Assembly(assembly));
            }
            Statement::Plain(op, immediate) => Operation::immediate(op, Reg::ZERO, Reg::ZERO, Imm::Number(immediate)),
            Statement::Origin(origin) => return self.origin = Some(origin),
            Statement::ReadThreadPointer(result) => {
                Operation::immediate(Standard::Addi, result.register(), Reg::TP, Imm::Number(0))
            }
            Statement::ReadStackTop(result) => self.add_constant(result.register(), Reg::SP, outgoing),
            Statement::WriteStackTop(value) => {
                let value = self.register(value);
                self.add_constant(Reg::SP, value, -outgoing)
            }
        };
        self.push(Inst::Operation(operation));
    }

    fn compute(&mut self, node: NodeId) {
        let (rd, outer_origin) = (node.register(), std::mem::replace(&mut self.origin, self.source.origins[node]));
        let inst = match self.covers[node] {
            None | Some(Cover::Given) => return self.origin = outer_origin,
            Some(Cover::Select { condition, then, otherwise }) => {
                let (then, addend) = match then {
                    Word::Constant(value) if words::is_small(value) => (Reg::ZERO, value),
                    _ => (self.register(then), 0),
                };
                let (condition, otherwise) = (self.condition(condition), self.own_register(otherwise));
                Inst::Select { rd, condition, then, addend, otherwise }
            }
            Some(Cover::Instruction(Match { opcode, sources, immediate })) => {
                Inst::Operation(match self.source.nodes[node] {
                    // Two shifts beat making a wide mask and applying it, unless a loop can keep the mask.
                    Node::Pure(Op::And, operands @ [value, Word::Constant(mask @ 2048..), _])
                        if operands == sources && mask & mask.wrapping_add(1) == 0 && !self.is_in_loop =>
                    {
                        let (value, raised, spare) =
                            (self.register(value), self.new_register(), Imm::Number(mask.leading_zeros() as i32));
                        self.push(Inst::Operation(Operation::immediate(Standard::Slli, raised, value, spare)));
                        Operation::immediate(Standard::Srli, rd, raised, spare)
                    }
                    _ => Operation {
                        opcode,
                        rd,
                        sources: sources.map(|word| self.register(word)),
                        imm: Imm::Number(immediate),
                    },
                })
            }
        };
        self.push(inst);
        self.origin = outer_origin;
    }

    fn assembly(&mut self, assembly: &Assembly<Word>) -> Assembly<Reg> {
        let operands = assembly.operands.iter().map(|operand| match *operand {
            Operand::Output(word, fixed) => Operand::Output(self.own_register(word), fixed),
            Operand::Input(word, fixed) => Operand::Input(self.own_register(word), fixed),
            Operand::Tied(word, index) => Operand::Tied(self.own_register(word), index),
            Operand::Memory(address) => Operand::Memory(self.own_register(address)),
            Operand::Immediate(ref text) => Operand::Immediate(text.clone()),
        });
        let Assembly { serial, clobbers, ref template, .. } = *assembly;
        Assembly { serial, template: template.clone(), operands: operands.collect(), clobbers }
    }

    fn exit(&mut self, exit: &Exit<Word>) -> Exit<Reg> {
        match *exit {
            Exit::Jump(target, ref arguments) => {
                let mut passed = Vec::new();
                for (&parameter, &argument) in self.source.blocks[target].parameters.iter().zip(arguments) {
                    if self.covers[parameter].is_some() {
                        passed.push(self.own_register(argument));
                    }
                }
                Exit::Jump(target, passed)
            }
            Exit::Branch { condition, then, otherwise, probability } => {
                Exit::Branch { condition: self.condition(condition), then, otherwise, probability }
            }
            Exit::Indirect(address, ref targets) => Exit::Indirect(self.register(address), targets.clone()),
            Exit::Return(ref values) => Exit::Return(self.passed(values)),
            Exit::TailCall(ref call) => Exit::TailCall(self.call(call)),
            Exit::Unreachable => Exit::Unreachable,
        }
    }

    fn call(&mut self, call: &Call<Word>) -> Call<Reg> {
        let callee = match call.callee {
            Callee::Direct(symbol) => Callee::Direct(symbol),
            Callee::Indirect(address) => Callee::Indirect(self.own_register(address)),
        };
        Call { callee, arguments: self.passed(&call.arguments), returns_twice: call.returns_twice }
    }

    fn passed(&mut self, values: &Passed<Word>) -> Passed<Reg> {
        values.iter().map(|&(fixed, word)| (fixed, self.own_register(word))).collect()
    }

    fn needed(&self, values: &Passed<NodeId>) -> Passed<Reg> {
        values
            .iter()
            .filter(|value| self.covers[value.1].is_some())
            .map(|&(fixed, node)| (fixed, node.register()))
            .collect()
    }

    fn condition(&mut self, Condition { test, left, right }: Condition<Word>) -> Condition<Reg> {
        Condition { test, left: self.register(left), right: self.register(right) }
    }

    fn memory_operand(&mut self, address: Word) -> (Reg, Imm) {
        let (base, offset) = cover::base_and_offset(self.source, address);
        match self.constant(base) {
            Some(Constant::Address(address @ Address { base: Base::Frame(_), .. })) => (Reg::SP, Imm::Low(address)),
            Some(Constant::Address(address)) => match self.anchors.get(&address.base) {
                Some(&offset) if words::is_small(address.offset.wrapping_sub(offset)) => (
                    self.shared(Constant::Address(Address { offset, ..address })),
                    Imm::Number(address.offset.wrapping_sub(offset)),
                ),
                _ => (self.shared(Constant::High(address)), Imm::Low(address)),
            },
            Some(Constant::Number(address)) => {
                let (high, low) = words::split_constant(address);
                (self.register(Word::Constant(high << 12)), Imm::Number(low))
            }
            _ => (self.register(base), Imm::Number(offset)),
        }
    }

    /// The first place that a block reaches in each variable of which it reaches several.
    fn find_anchors(&mut self, statements: &[Statement]) {
        let accessed = statements.iter().filter_map(|statement| match *statement {
            Statement::Load { address, .. } | Statement::Store { address, .. } => self.source.node(address),
            _ => None,
        });
        let mut places: HashMap<Base, SmallVec<[i32; MIN_PLACES_FOR_ANCHOR]>> = HashMap::new();
        for node in accessed {
            if let Node::Address(Address { base: base @ (Base::Symbol(_) | Base::ThreadLocal(_)), offset }) = node
                && let offsets = places.entry(base).or_default()
                && offsets.len() < MIN_PLACES_FOR_ANCHOR
                && !offsets.contains(&offset)
            {
                offsets.push(offset);
            }
        }
        let many = places.into_iter().filter(|(_, offsets)| offsets.len() == MIN_PLACES_FOR_ANCHOR);
        self.anchors = many.map(|(base, offsets)| (base, offsets[0])).collect();
    }

    fn add_constant(&mut self, rd: Reg, source: Reg, value: i32) -> Operation {
        if words::is_small(value) {
            return Operation::immediate(Standard::Addi, rd, source, Imm::Number(value));
        }
        Operation::registers(Standard::Add, rd, source, self.register(Word::Constant(value)))
    }

    fn constant(&self, word: Word) -> Option<Constant> {
        match (word, self.source.node(word)) {
            (Word::Constant(value), _) => Some(Constant::Number(value)),
            (_, Some(Node::Address(address))) => Some(Constant::Address(address)),
            _ => None,
        }
    }

    /// A register that holds the word, to be read only.
    fn register(&mut self, word: Word) -> Reg {
        match self.constant(word) {
            _ if word == ZERO => Reg::ZERO,
            Some(constant) => self.shared(constant),
            None => self.own_register(word),
        }
    }

    /// A virtual register that holds the word. A constant gets a new one, so that it is made just where it must be.
    fn own_register(&mut self, word: Word) -> Reg {
        match (self.constant(word), word) {
            (Some(constant), _) => self.make(constant),
            (None, Word::Node(node)) => {
                if let Some(index) = self.postponed.iter().position(|&waiting| waiting == node) {
                    self.postponed.remove(index);
                    self.compute(node);
                }
                node.register()
            }
            (None, Word::Constant(_)) => unreachable!("a number is a constant"),
        }
    }

    fn shared(&mut self, constant: Constant) -> Reg {
        let register = match self.recent.iter().position(|entry| entry.0 == constant) {
            Some(index) => self.recent.remove(index).1,
            None => self.make(constant),
        };
        if self.recent.len() == RECENT_CONSTANTS {
            self.recent.remove(0);
        }
        self.recent.push((constant, register));
        register
    }

    fn make(&mut self, constant: Constant) -> Reg {
        let register = self.new_register();
        self.push(Inst::Constant(register, constant));
        register
    }

    fn new_register(&mut self) -> Reg {
        self.register_count += 1;
        Reg(self.register_count - 1)
    }
}
