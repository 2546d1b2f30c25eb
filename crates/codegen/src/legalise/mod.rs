//! Stage 2, legalise: LLVM IR to [`crate::words`].
//!
//! A scalar becomes as many words as it needs, lowest first, and an aggregate becomes the words of its scalars.
//! The bits of the top word past a scalar's width hold anything, except that an `i1` is always 0 or 1.
//! Types and dominance are checked here, so that later stages can trust what they get.

mod assembly;
mod atomics;
mod bits;
mod branches;
mod calls;
mod expand;
mod floats;
mod integers;
mod intrinsics;
mod memory;
mod survey;
mod switches;

use hashbrown::HashMap;
use smallvec::{SmallVec, smallvec};
use tsugi_base::{Id, Result, bail};

use crate::flow::{BlockId, Flow};
use crate::ir::{self, CastOp, GlobalId, Operation, Predicate, Signedness, Type, TypeId, Types, ValueId, ValueKind};
use crate::isa::Rules;
use crate::symbol::Symbol;
use crate::target::Core;
use crate::unsupported;
use crate::words::{self, Address, Base, Builder, Node, Watched, Word, ZERO};

/// Clang copies large aggregates through memory, so only hand-written IR comes near this.
const MAX_VALUE_WORDS: u32 = 1024;
/// Constant expressions share operands, so a damaged one may be a cycle, or a tree of any size.
pub const MAX_EXPRESSION_PARTS: u32 = 256;

type Words = SmallVec<[Word; 2]>;

struct Legaliser<'a> {
    source: &'a ir::Function<'a>,
    types: &'a Types,
    rules: Rules<'a>,
    core: Core,
    flow: &'a Flow,
    build: Builder<'a>,
    /// The IR block at hand.
    block: BlockId,
    locals: Vec<Local>,
    /// The blocks of this function whose address is taken.
    labelled: &'a [BlockId],
    /// Where the caller wants a result of more than two words.
    result_address: Option<Word>,
    /// The offset of the first variadic argument in the incoming area.
    first_variadic: i32,
    expression_parts: u32,
    /// For each word that is a count of ones, the word that was counted.
    counted: HashMap<Word, Word>,
    assembly_count: u32,
}

#[derive(Clone, Default)]
struct Local {
    definition: Option<(BlockId, Words)>,
    uses: u32,
    /// Users that want it sign-extended, less those that want it zero-extended.
    signed_votes: i32,
}

pub fn function(source: &ir::Function, rules: Rules, core: Core, labelled: &[BlockId]) -> Result<words::Function> {
    if let Some(what) = source.attributes.function.unsupported {
        return Err(unsupported(what));
    }
    let flow =
        Flow::new(source.blocks.ids().map(|block| source.terminator(block).successors().unwrap_or_default()).collect());
    if !flow.predecessors[BlockId::ENTRY].is_empty() {
        bail!("damaged bitcode: a branch leads to the entry block");
    }
    let mut legaliser = Legaliser {
        source,
        types: &source.module.types,
        rules,
        core,
        flow: &flow,
        build: Builder::new(&flow),
        block: BlockId::ENTRY,
        locals: vec![Local::default(); source.values.len()],
        labelled,
        result_address: None,
        first_variadic: 0,
        expression_parts: 0,
        counted: HashMap::new(),
        assembly_count: 0,
    };
    let facts = &mut legaliser.build.function.facts;
    (facts.core, facts.prefers_small_code) = (core, source.attributes.function.prefers_small_code);
    facts.forbids_merging = source.attributes.function.forbids_merging;
    legaliser.survey_uses();
    legaliser.receive_arguments()?;
    legaliser.declare_phis()?;
    for &block in &flow.order {
        (legaliser.block, legaliser.build.current) = (block, block);
        legaliser.lower_block()?;
    }
    legaliser.place_remaining_labels()?;
    legaliser.watch_variables();
    Ok(legaliser.build.finish())
}

/// The blocks whose address is taken, by function. A function may take those of another only through a global.
pub fn labelled_blocks(module: &ir::Module, values: &[ir::Value]) -> impl Iterator<Item = (GlobalId, BlockId)> {
    values.iter().filter_map(|value| match value.kind {
        ValueKind::BlockAddress(function, block) => match module.values.get(function.index())?.kind {
            ValueKind::Global(function) => Some((function, block)),
            _ => None,
        },
        _ => None,
    })
}

impl Legaliser<'_> {
    /// Notes the words of the values that debug information names. It builds nothing, so that `-g` changes no code.
    fn watch_variables(&mut self) {
        let records = self.source.debug.records.iter();
        for id in records.flat_map(|record| record.value.into_iter().chain(record.address.map(|address| address.0))) {
            let value = self.source.value(id);
            let words = match value.kind {
                _ if self.types.scalar_bits(value.ty).is_none() => continue,
                ValueKind::Global(global) if !self.source.module.globals[global].is_thread_local => {
                    let address = Address { base: Base::Symbol(Symbol::Global(global)), offset: 0 };
                    self.build.function.facts.watched.insert(id, vec![Watched::Address(address)]);
                    continue;
                }
                ValueKind::Zero | ValueKind::Number(_) => self.words(id).ok(),
                _ => self.local_index(id).and_then(|index| self.locals[index].definition.clone()).map(|entry| entry.1),
            };
            let watch = |word| match (word, self.build.function.node(word)) {
                (Word::Constant(number), _) => Watched::Number(number),
                (_, Some(Node::Address(address))) => Watched::Address(address),
                (Word::Node(node), _) => Watched::Computed(node.register()),
            };
            if let Some(words) = words {
                let watched = words.into_iter().map(watch).collect();
                self.build.function.facts.watched.insert(id, watched);
            }
        }
    }

    fn lower_block(&mut self) -> Result<()> {
        let instructions = &self.source.blocks[self.block];
        let phi_count = branches::phis(self.source, self.block).count();
        for (index, instruction) in instructions.iter().enumerate() {
            self.build.origin = Some(instruction.id);
            let ty = instruction.result.map(|result| self.source.value(result).ty);
            let words = match &instruction.operation {
                Operation::Phi(_) if index < phi_count => continue,
                Operation::Phi(_) => bail!("damaged bitcode: a phi does not stand at the start of {}", self.block),
                Operation::Call(call) => match self.call(call, instruction.result, &instructions[index + 1..])? {
                    Some(words) => words,
                    None => return Ok(()),
                },
                operation if index + 1 == instructions.len() => return self.terminator(operation),
                &Operation::Store(access, value) => self.store(access, value).map(|()| Words::new())?,
                &Operation::Fence { is_between_threads } => self.fence(is_between_threads),
                operation => {
                    let (Some(result), Some(ty)) = (instruction.result, ty) else {
                        bail!("damaged bitcode: an instruction gives a value of type void");
                    };
                    match *operation {
                        Operation::Load(access) => self.load(access, ty, self.preferred_extension(result))?,
                        _ => self.operation(operation, ty)?,
                    }
                }
            };
            if let Some(result) = instruction.result {
                self.define(result, words)?;
            }
        }
        Ok(())
    }

    /// An instruction or a constant expression whose result has the type `ty`.
    fn operation(&mut self, operation: &Operation, ty: TypeId) -> Result<Words> {
        self.word_count(ty)?;
        match *operation {
            Operation::Binary(op, left, right) => {
                let (left, right) = (self.typed(left, ty)?, self.typed(right, ty)?);
                match *self.types.kind(ty) {
                    Type::Float(bits) => self.float_binary(op, bits, left, right),
                    _ => self.integer_binary(op, self.integer_bits(ty)?, left, right),
                }
            }
            Operation::Negate(value) => {
                let words = self.typed(value, ty)?;
                Ok(self.with_top_word(words::Op::Xor, self.float_bits(ty).map(|_| words)?, i32::MIN))
            }
            Operation::Cast(op, value) => self.cast(op, value, ty),
            Operation::Compare(predicate, left, right) => {
                if let Some(answer) = self.compare_bit_count(predicate, left, right) {
                    return Ok(smallvec![answer]);
                }
                let ty = self.source.value(left).ty;
                let (left, right) = (self.typed(left, ty)?, self.typed(right, ty)?);
                Ok(smallvec![match predicate {
                    Predicate::Integer(relation) => self.compare(relation, self.integer_bits(ty)?, &left, &right),
                    Predicate::Float(outcomes) => self.float_compare(outcomes, self.float_bits(ty)?, &left, &right),
                }])
            }
            Operation::Select(condition, then, otherwise) => {
                let (condition, then, otherwise) =
                    (self.boolean(condition)?, self.typed(then, ty)?, self.typed(otherwise, ty)?);
                Ok(self.select(condition, &then, &otherwise))
            }
            Operation::Offset { element, base, ref indices } => Ok(smallvec![self.offset(element, base, indices)?]),
            Operation::Extract { aggregate, ref path } => {
                let words = self.words(aggregate)?;
                Ok(words[self.member_words(self.source.value(aggregate).ty, path, ty)?].into())
            }
            Operation::Insert { aggregate, member, ref path } => {
                let (mut words, new) = (self.typed(aggregate, ty)?, self.words(member)?);
                words[self.member_words(ty, path, self.source.value(member).ty)?].copy_from_slice(&new);
                Ok(words)
            }
            Operation::Freeze(value) => self.typed(value, ty),
            Operation::Alloca { element, count, alignment } => Ok(smallvec![self.alloca(element, count, alignment)?]),
            Operation::Modify(access, update, value) => self.atomic_modify(access, update, value),
            Operation::CompareExchange { access, expected, new, failure } => {
                self.compare_exchange(access, expected, new, failure)
            }
            _ => unreachable!("`lower_block` handles the rest"),
        }
    }

    fn cast(&mut self, op: CastOp, value: ValueId, to: TypeId) -> Result<Words> {
        let (words, from) = (self.words(value)?, self.source.value(value).ty);
        let (Some(from_bits), Some(to_bits)) = (self.types.scalar_bits(from), self.types.scalar_bits(to)) else {
            bail!("damaged bitcode: {} is cast to {}", self.types.name(from), self.types.name(to));
        };
        match op {
            CastOp::Resize(signedness) => Ok(self.resize(&words, from_bits, to_bits, signedness)),
            CastOp::ExtendPositive => {
                let signedness = self.cheaper_extension(from_bits, &[&words]);
                let mut words = self.extend(&words, from_bits, signedness);
                words.resize(to_bits.div_ceil(32) as usize, ZERO);
                Ok(words)
            }
            CastOp::FloatToInteger(signedness) => {
                self.float_to_integer(words, self.float_bits(from)?, to_bits, signedness)
            }
            CastOp::IntegerToFloat(signedness) => {
                self.integer_to_float(&words, from_bits, self.float_bits(to)?, signedness)
            }
            CastOp::FloatToFloat => Ok(self.float_to_float(words, self.float_bits(from)?, self.float_bits(to)?)),
        }
    }

    fn define(&mut self, value: ValueId, mut words: Words) -> Result<()> {
        let ty = self.source.value(value).ty;
        if words.len() != self.word_count(ty)? {
            bail!("damaged bitcode: an instruction cannot give a value of type {}", self.types.name(ty));
        }
        if *self.types.kind(ty) == Type::Integer(1) {
            words = self.extend(&words, 1, Signedness::Unsigned);
        }
        let index = self.local_index(value).expect("results are local");
        self.locals[index].definition = Some((self.block, words));
        Ok(())
    }

    fn words(&mut self, id: ValueId) -> Result<Words> {
        let value = self.source.value(id);
        let count = self.word_count(value.ty)?;
        let mut words: Words = match &value.kind {
            ValueKind::Local => match self.local_index(id).and_then(|index| self.locals[index].definition.as_ref()) {
                Some((home, words)) if self.flow.dominates(*home, self.block) => return Ok(words.clone()),
                _ => bail!("damaged bitcode: a value is used in {} before it is defined", self.block),
            },
            &ValueKind::Global(global) if self.source.module.globals[global].is_thread_local => {
                smallvec![self.build.address(Base::ThreadLocal(global), 0)]
            }
            &ValueKind::Global(global) => smallvec![self.build.address(Base::Symbol(Symbol::Global(global)), 0)],
            ValueKind::Zero | ValueKind::Undefined => smallvec![ZERO; count],
            ValueKind::Number(limbs) => {
                let limb = |index: usize| limbs.get(index / 2).map_or(0, |limb| limb >> (index % 2 * 32));
                (0..count).map(|index| Word::Constant(limb(index) as i32)).collect()
            }
            ValueKind::Bytes(bytes) => {
                let element_size = bytes.len() / self.types.member_count(value.ty).max(1) as usize;
                let word = |bytes: &[u8]| {
                    Word::Constant(bytes.iter().rev().fold(0, |word, &byte| word << 8 | i32::from(byte)))
                };
                bytes.chunks(element_size.clamp(1, 4)).map(word).collect()
            }
            ValueKind::Aggregate(members) => {
                let mut words = Words::new();
                for (index, &member) in members.iter().enumerate() {
                    let ty = self.types.member(value.ty, index as u64)?.0;
                    if self.word_count(ty)? > 0 {
                        words.extend(self.typed(member, ty)?);
                    }
                }
                words
            }
            ValueKind::BlockAddress(..) => {
                match labelled_blocks(self.source.module, std::slice::from_ref(value)).next() {
                    Some((function, block)) => {
                        smallvec![self.build.address(Base::Symbol(Symbol::Label(function, block)), 0)]
                    }
                    None => bail!("damaged bitcode: a block address names no function"),
                }
            }
            ValueKind::Expression(operation) => self.expression(operation, value.ty)?,
            ValueKind::Assembly { .. } => bail!("damaged bitcode: inline assembly stands where a value should"),
            ValueKind::Unsupported(what) => return Err(unsupported(what)),
        };
        if words.len() != count {
            bail!("damaged bitcode: a constant cannot have the type {}", self.types.name(value.ty));
        }
        if *self.types.kind(value.ty) == Type::Integer(1) {
            words = self.extend(&words, 1, Signedness::Unsigned);
        }
        Ok(words)
    }

    fn expression(&mut self, operation: &Operation, ty: TypeId) -> Result<Words> {
        let is_outermost = self.expression_parts == 0;
        self.expression_parts += 1;
        if self.expression_parts > MAX_EXPRESSION_PARTS {
            return Err(unsupported(format!("constant expressions of more than {MAX_EXPRESSION_PARTS} parts")));
        }
        let words = self.operation(operation, ty);
        if is_outermost {
            self.expression_parts = 0;
        }
        words
    }

    fn typed(&mut self, value: ValueId, expected: TypeId) -> Result<Words> {
        let actual = self.source.value(value).ty;
        if actual != expected {
            self.word_count(actual)?;
            bail!("damaged bitcode: {} stands where {} should", self.types.name(actual), self.types.name(expected));
        }
        self.words(value)
    }

    /// An integer or a pointer, with its width.
    fn integer(&mut self, value: ValueId) -> Result<(Words, u32)> {
        Ok((self.words(value)?, self.integer_bits(self.source.value(value).ty)?))
    }

    /// An integer or a pointer, cut or extended to one word.
    fn word(&mut self, value: ValueId, extension: Signedness) -> Result<Word> {
        let (words, bits) = self.integer(value)?;
        Ok(self.resize(&words, bits, 32, extension)[0])
    }

    fn pointer(&mut self, value: ValueId) -> Result<Word> {
        self.word(value, Signedness::Unsigned)
    }

    fn boolean(&mut self, value: ValueId) -> Result<Word> {
        match self.integer(value)? {
            (words, 1) => Ok(words[0]),
            (_, bits) => bail!("damaged bitcode: a condition has {bits} bits"),
        }
    }

    fn local_index(&self, value: ValueId) -> Option<usize> {
        value.index().checked_sub(self.source.module.values.len())
    }

    /// How a narrow load or phi should fill its word, so that its users need not.
    fn preferred_extension(&self, value: ValueId) -> Signedness {
        let is_boolean = *self.types.kind(self.source.value(value).ty) == Type::Integer(1);
        let is_signed = self.local_index(value).is_some_and(|index| self.locals[index].signed_votes > 0);
        if is_signed && !is_boolean { Signedness::Signed } else { Signedness::Unsigned }
    }

    fn word_count(&self, ty: TypeId) -> Result<usize> {
        match self.types.layout(ty)?.words {
            count @ ..=MAX_VALUE_WORDS => Ok(count as usize),
            _ => Err(unsupported(format!("aggregates of more than {MAX_VALUE_WORDS} words in registers"))),
        }
    }

    fn integer_bits(&self, ty: TypeId) -> Result<u32> {
        match *self.types.kind(ty) {
            Type::Integer(bits) => Ok(bits),
            Type::Pointer => Ok(32),
            _ => bail!("damaged bitcode: {} stands where an integer should", self.types.name(ty)),
        }
    }

    fn float_bits(&self, ty: TypeId) -> Result<u32> {
        match *self.types.kind(ty) {
            Type::Float(bits) => Ok(bits),
            _ => bail!("damaged bitcode: {} stands where a float should", self.types.name(ty)),
        }
    }

    /// The width and byte offset of each scalar in a type, in the order of their words.
    fn scalars(&self, ty: TypeId) -> Result<SmallVec<[(u32, u32); 2]>> {
        if let Some(bits) = self.types.scalar_bits(ty) {
            return Ok(smallvec![(bits, 0)]);
        }
        let mut scalars = SmallVec::new();
        for index in 0..if self.word_count(ty)? == 0 { 0 } else { self.types.member_count(ty) } {
            let (member, start) = self.types.member(ty, index)?;
            scalars.extend(self.scalars(member)?.into_iter().map(|(bits, offset)| (bits, start + offset)));
        }
        Ok(scalars)
    }

    /// Where the member at `path`, which must have the type `expected`, lies among an aggregate's words.
    fn member_words(&self, mut ty: TypeId, path: &[u64], expected: TypeId) -> Result<std::ops::Range<usize>> {
        let mut start = 0;
        for &index in path {
            let member = self.types.member(ty, index)?.0;
            start += match self.types.kind(ty) {
                Type::Struct { fields, .. } => {
                    fields[..index as usize].iter().map(|&field| self.word_count(field)).sum::<Result<_>>()?
                }
                _ => index as usize * self.word_count(member)?,
            };
            ty = member;
        }
        if ty != expected {
            bail!(
                "damaged bitcode: a member of type {} is taken for {}",
                self.types.name(ty),
                self.types.name(expected)
            );
        }
        Ok(start..start + self.word_count(ty)?)
    }
}
