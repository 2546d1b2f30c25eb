//! The ilp32 and ilp32e calling conventions of the RISC-V psABI, for callers and callees alike.
//!
//! Clang has already turned structs into integers, pairs or pointers. What is left is this: words go in a0 to a7 and
//! then on the stack; a pair may be split between the two, is 8-aligned when wholly on the stack, and starts in an
//! even register when variadic; anything wider goes by reference, as does a result of more than two words.
//! Under ilp32e the registers end at a5, and pairs are not aligned.

use smallvec::{SmallVec, smallvec};
use tsugi_base::demangle::demangle;
use tsugi_base::diagnostics::Severity;
use tsugi_base::{Diagnostic, Result, bail};

use super::integers::top_bits;
use super::{Legaliser, Words};
use crate::control::{Call, Callee, Exit, Passed};
use crate::ir::{self, GlobalKind, Instruction, Operation, TypeId, ValueAttributes, ValueId, ValueKind};
use crate::register::Reg;
use crate::target::Core;
use crate::unsupported;
use crate::words::{Address, Area, Base, Known, Node, Statement, Word};

enum Location {
    Register(Reg),
    Stack(i32),
}

#[derive(Default)]
struct Assigner {
    core: Core,
    registers: u32,
    stack_bytes: u32,
}

impl Assigner {
    /// Places a scalar of one or two words.
    fn assign(&mut self, word_count: usize, is_variadic: bool) -> SmallVec<[Location; 2]> {
        let (available, is_aligned) = (self.core.argument_registers(), word_count == 2 && !self.core.is_embedded());
        if is_aligned && is_variadic {
            self.registers = self.registers.next_multiple_of(2);
        }
        if is_aligned && self.registers == available {
            self.stack_bytes = self.stack_bytes.next_multiple_of(8);
        }
        let mut next = || {
            if self.registers < available {
                self.registers += 1;
                return Location::Register(Reg::argument(self.registers - 1));
            }
            self.stack_bytes += 4;
            Location::Stack(self.stack_bytes as i32 - 4)
        };
        (0..word_count).map(|_| next()).collect()
    }
}

/// A call whose arguments are being placed.
#[derive(Default)]
struct Outgoing {
    assigner: Assigner,
    arguments: Passed<Word>,
    on_stack: Vec<(i32, Word)>,
    result_words: usize,
    result_address: Option<Word>,
    uses_frame: bool,
}

impl Legaliser<'_> {
    pub(super) fn receive_arguments(&mut self) -> Result<()> {
        // A naked function takes its arguments where it finds them.
        if self.source.attributes.function.is_naked {
            return Ok(());
        }
        let (signature, mut assigner) = (self.source.signature, Assigner { core: self.core, ..Assigner::default() });
        if self.word_count(signature.result)? > 2 {
            self.result_address = Some(self.receive(&mut assigner, 1)[0]);
        }
        for (index, &ty) in signature.parameters.iter().enumerate() {
            let mut words = Words::new();
            for (bits, _) in self.scalars(ty)? {
                let count = bits.div_ceil(32) as usize;
                let received = self.receive(&mut assigner, if count > 2 { 1 } else { count });
                words.extend(if count > 2 { self.load_words(received[0], count) } else { received });
            }
            self.trust_extension(&words, ty, self.source.attributes.parameter(index))?;
            self.define(self.source.argument(index), words)?;
        }
        if signature.is_variadic {
            // The unnamed registers go just below the stack arguments, so that `va_arg` walks one array.
            let saved_bytes = 4 * (self.core.argument_registers() - assigner.registers);
            self.build.function.facts.variadic_bytes = saved_bytes;
            self.first_variadic = assigner.stack_bytes as i32 - saved_bytes as i32;
            let unnamed: Words = (0..saved_bytes / 4).map(|_| self.receive(&mut assigner, 1)[0]).collect();
            let area = self.build.address(Base::Frame(Area::Incoming), self.first_variadic);
            self.store_words(area, &unnamed);
        }
        Ok(())
    }

    fn receive(&mut self, assigner: &mut Assigner, word_count: usize) -> Words {
        let receive = |location| match location {
            Location::Register(register) => {
                let node = self.build.opaque(Known::NOTHING);
                self.build.function.arguments.push((register, node));
                Word::Node(node)
            }
            Location::Stack(offset) => {
                let address = self.build.address(Base::Frame(Area::Incoming), offset);
                self.load_words(address, 1)[0]
            }
        };
        assigner.assign(word_count, false).into_iter().map(receive).collect()
    }

    fn trust_extension(&mut self, words: &[Word], ty: TypeId, attributes: ValueAttributes) -> Result<()> {
        if let Some(what) = attributes.unsupported {
            return Err(unsupported(what));
        }
        if let (Some(extension), Some(bits @ ..32)) = (attributes.extension, self.types.scalar_bits(ty)) {
            self.build.assume(words[0], Known::extended(top_bits(bits), extension));
        }
        Ok(())
    }

    fn extended_for_passing(&mut self, value: ValueId, attributes: ValueAttributes) -> Result<Words> {
        let words = self.words(value)?;
        match (attributes.unsupported, attributes.extension, self.types.scalar_bits(self.source.value(value).ty)) {
            (Some(what), ..) => Err(unsupported(what)),
            (_, Some(extension), Some(bits)) => Ok(self.extend(&words, bits, extension)),
            _ => Ok(words),
        }
    }

    pub(super) fn return_value(&mut self, value: Option<ValueId>) -> Result<Exit<Word>> {
        let words = match value {
            Some(value) => self.extended_for_passing(value, self.source.attributes.result)?,
            None => Words::new(),
        };
        if words.len() != self.word_count(self.source.signature.result)? {
            bail!("damaged bitcode: the function returns a value of the wrong type");
        }
        if let Some(address) = self.result_address {
            self.store_words(address, &words);
            return Ok(Exit::Return(Vec::new()));
        }
        Ok(Exit::Return((0..).map(Reg::argument).zip(words).collect()))
    }

    /// Returns the result, or `None` after a tail call, which ends the block. `rest` is what follows in the block.
    pub(super) fn call(
        &mut self,
        call: &ir::Call,
        result: Option<ValueId>,
        rest: &[Instruction],
    ) -> Result<Option<Words>> {
        let module = self.source.module;
        let (signature, site) = (self.types.signature(call.signature)?, &module.attributes[call.attributes]);
        self.build.function.facts.forbids_merging |= site.function.forbids_merging;
        if let ValueKind::Assembly { template, constraints } = &self.source.value(call.callee).kind {
            return self.inline_assembly(template, constraints, &call.arguments, signature.result).map(Some);
        }
        let mut declared = &module.attributes[0];
        if let ValueKind::Global(global) = self.source.value(call.callee).kind
            && let GlobalKind::Function { attributes, .. } = module.globals[global].kind
        {
            if let Some(name) = module.globals[global].name.strip_prefix(b"llvm.") {
                return self.intrinsic(name, call, signature.result).map(Some);
            }
            declared = &module.attributes[attributes];
            self.build.function.facts.forbids_merging |= declared.function.forbids_merging;
            if let Some((severity, message)) = &declared.function.complaint {
                let message = format!("call to `{}`: {message}", demangle(&module.globals[global].name));
                if *severity == Severity::Error {
                    bail!("{message}");
                }
                self.build.function.facts.warnings.push(Diagnostic::warning(message).of_lint("library-warning"));
            }
        }
        let address = self.pointer(call.callee)?;
        let callee = match self.build.function.node(address) {
            Some(Node::Address(Address { base: Base::Symbol(symbol), offset: 0 })) => Callee::Direct(symbol),
            _ => Callee::Indirect(address),
        };
        let mut outgoing = self.begin_call(self.word_count(signature.result)?);
        for (index, &argument) in call.arguments.iter().enumerate() {
            let mut attributes = site.parameter(index);
            attributes.extension = attributes.extension.or(declared.parameter(index).extension);
            let words = self.extended_for_passing(argument, attributes)?;
            let mut words = &words[..];
            for (bits, _) in self.scalars(self.source.value(argument).ty)? {
                let scalar =
                    words.split_off(..bits.div_ceil(32) as usize).expect("a value has the words of its scalars");
                self.pass(&mut outgoing, scalar, index >= signature.parameters.len());
            }
        }
        self.build.function.blocks[self.block].is_cold |= site.function.is_cold || declared.function.is_cold;
        let returns_twice = site.function.returns_twice || declared.function.returns_twice;
        let own = self.source.attributes;
        let is_allowed = call.may_be_tail && !own.function.forbids_tail_calls || call.must_be_tail;
        if is_allowed
            && !(outgoing.uses_frame
                || returns_twice
                || self.source.signature.is_variadic
                || own.function.interrupt_return.is_some())
            && own.result.extension.is_none_or(|extension| site.result.extension == Some(extension))
            && self.only_returns(result, rest)
        {
            self.exit(Exit::TailCall(Call { callee, arguments: outgoing.arguments, returns_twice }));
            return Ok(None);
        }
        if call.must_be_tail {
            return Err(unsupported("`musttail` calls that are variadic or have arguments on the stack"));
        }
        let words = self.finish_call(outgoing, callee, returns_twice);
        self.trust_extension(&words, signature.result, site.result)?;
        Ok(Some(words))
    }

    /// Whether `rest` does nothing but return `result`, perhaps by way of a block that several returns share.
    fn only_returns(&self, result: Option<ValueId>, rest: &[Instruction]) -> bool {
        let mut rest = rest.iter().filter(|instruction| !self.is_lifetime_marker(instruction));
        let target = match rest.next().map(|instruction| &instruction.operation) {
            Some(&Operation::Return(value)) => return value.is_none() || value == result,
            Some(&Operation::Jump(target)) => &self.source.blocks[target],
            _ => return false,
        };
        let mut returned = result;
        for instruction in target.iter().filter(|instruction| !self.is_lifetime_marker(instruction)) {
            match &instruction.operation {
                Operation::Phi(incoming)
                    if result.is_some_and(|result| incoming.binary_search(&(self.block, result)).is_ok()) =>
                {
                    returned = instruction.result;
                }
                Operation::Phi(_) => {}
                &Operation::Return(value) => return value.is_none() || value == returned,
                _ => break,
            }
        }
        false
    }

    fn is_lifetime_marker(&self, instruction: &Instruction) -> bool {
        matches!(&instruction.operation, Operation::Call(call)
            if matches!(self.source.value(call.callee).kind, ValueKind::Global(global)
                if self.source.module.globals[global].name.starts_with(b"llvm.lifetime.")))
    }

    /// Calls a function of libgcc or libc. Each argument is the words of one scalar.
    pub(super) fn library(&mut self, name: &str, arguments: &[&[Word]], result_words: usize) -> Words {
        let symbol = self.build.function.facts.library_symbol(name);
        let mut outgoing = self.begin_call(result_words);
        arguments.iter().for_each(|scalar| self.pass(&mut outgoing, scalar, false));
        self.finish_call(outgoing, Callee::Direct(symbol), false)
    }

    fn begin_call(&mut self, result_words: usize) -> Outgoing {
        let mut outgoing = Outgoing { result_words, ..Outgoing::default() };
        outgoing.assigner.core = self.core;
        if result_words > 2 {
            let address = self.temporary(result_words);
            (outgoing.result_address, outgoing.uses_frame) = (Some(address), true);
            self.pass(&mut outgoing, &[address], false);
        }
        outgoing
    }

    /// Stack arguments are stored by `finish_call`, because preparing a later argument may itself make a call.
    fn pass(&mut self, outgoing: &mut Outgoing, scalar: &[Word], is_variadic: bool) {
        let mut words = Words::from(scalar);
        if scalar.len() > 2 {
            words = smallvec![self.temporary(scalar.len())];
            self.store_words(words[0], scalar);
            outgoing.uses_frame = true;
        }
        for (location, word) in outgoing.assigner.assign(words.len(), is_variadic).into_iter().zip(words) {
            match location {
                Location::Register(register) => outgoing.arguments.push((register, word)),
                Location::Stack(offset) => {
                    outgoing.on_stack.push((offset, word));
                    outgoing.uses_frame = true;
                }
            }
        }
    }

    fn finish_call(&mut self, outgoing: Outgoing, callee: Callee<Word>, returns_twice: bool) -> Words {
        for (offset, word) in outgoing.on_stack {
            let address = self.build.address(Base::Frame(Area::Outgoing), offset);
            self.store_words(address, &[word]);
        }
        let facts = &mut self.build.function.facts;
        facts.outgoing_bytes =
            facts.outgoing_bytes.max(outgoing.assigner.stack_bytes.next_multiple_of(self.core.stack_alignment()));
        let in_registers = if outgoing.result_address.is_some() { 0 } else { outgoing.result_words as u32 };
        let results: Passed<_> =
            (0..in_registers).map(|index| (Reg::argument(index), self.build.opaque(Known::NOTHING))).collect();
        let words = results.iter().map(|result| Word::Node(result.1)).collect();
        self.build
            .push(Statement::Call(Box::new(Call { callee, arguments: outgoing.arguments, returns_twice }), results));
        outgoing.result_address.map_or(words, |address| self.load_words(address, outgoing.result_words))
    }
}
