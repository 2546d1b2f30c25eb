//! A function's body: one record for each instruction, with operands numbered back from its result.

use tsugi_base::{Id, IdVec, Result};
use tsugi_bitcode::bail_damaged;
use tsugi_bitcode::bitstream::{Block, Entry, Fields};
use tsugi_bitcode::codes::block_id;

use super::metadata::{self, Roots};
use super::{Bitcode, Body, alignment, check_calling_convention, constants, id_below, index_below};
use crate::ir::Signedness::{Signed, Unsigned};
use crate::ir::metadata::{Item, Location, Record};
use crate::ir::*;
use crate::unsupported;

struct Reader<'a> {
    bitcode: &'a Bitcode<'a>,
    types: &'a Types,
    function: Function<'a>,
    block_count: usize,
    instruction_count: usize,
    /// The instructions of the block that has not yet ended.
    open_block: Vec<Instruction>,
    latest_location: Option<Location>,
    /// How many values the operands so far require. Some refer ahead, so this is checked at the end.
    needed: usize,
    has_operand_bundle: bool,
}

impl Bitcode<'_> {
    pub fn function<'a>(&'a self, body: &Body<'a>) -> Result<Function<'a>> {
        let module = &self.module;
        let global = &module.globals[body.function];
        let GlobalKind::Function { attributes, .. } = global.kind else { unreachable!("only functions have bodies") };
        let signature = module.types.signature(global.value_type)?;
        let values = signature.parameters.iter().map(|&ty| Value { ty, kind: ValueKind::Local }).collect();
        let attributes = &module.attributes[attributes];
        let mut reader = Reader {
            bitcode: self,
            types: &module.types,
            function: Function {
                module,
                id: body.function,
                signature,
                attributes,
                values,
                blocks: IdVec::default(),
                metadata: Vec::new(),
                debug: Default::default(),
            },
            block_count: 0,
            instruction_count: 0,
            open_block: Vec::new(),
            latest_location: None,
            needed: 0,
            has_operand_bundle: false,
        };
        body.block.read(&self.info, |entry, record| match entry {
            Entry::Record(code) => reader.record(code, Fields(&record.fields)),
            Entry::Block(block) => reader.nested_block(block),
        })?;
        if reader.function.blocks.len() != reader.block_count.max(1) || !reader.open_block.is_empty() {
            bail_damaged!("the function does not have the {} blocks that it declares", reader.block_count);
        }
        if reader.needed > reader.next_number() {
            bail_damaged!("value {} does not exist", reader.needed - 1);
        }
        reader.finish_debug_information();
        Ok(reader.function)
    }
}

impl<'a> Reader<'a> {
    fn nested_block(&mut self, block: Block<'a>) -> Result<()> {
        let Bitcode { info, module, .. } = self.bitcode;
        match block.id {
            block_id::CONSTANTS => {
                constants::read(block, info, self.types, module.values.len(), &mut self.function.values)
            }
            block_id::METADATA => metadata::read(block, info, &mut self.function.metadata, &mut Roots::default()),
            block_id::METADATA_ATTACHMENTS => self.attachments(block),
            _ => Ok(()),
        }
    }

    fn attachments(&mut self, block: Block) -> Result<()> {
        const PROFILE: u64 = 2;
        let block_ends = self.function.blocks.iter().scan(0, |count, instructions| {
            *count += instructions.len() as u64;
            Some(*count - 1)
        });
        let terminators: Vec<_> = block_ends.collect();
        block.records(&self.bitcode.info, |_, fields, _| {
            // The function's own attachments have no instruction number, so their length is even.
            let (own, pairs) = (fields.0.len() % 2 == 0, fields.0[fields.0.len() % 2..].chunks(2));
            for pair in pairs {
                metadata::check_attachment(pair[0])?;
                if own && pair[0] == metadata::DEBUG {
                    self.function.debug.subprogram = Some(pair[1]);
                }
            }
            if let [instruction, attachments @ ..] = fields.0
                && !own
                && let Some(attachment) = attachments.chunks(2).find(|pair| pair[0] == PROFILE)
                && let Ok(block) = terminators.binary_search(instruction)
                && let Some(weights) = self.function.module.metadata(&self.function.metadata).node(attachment[1])
                && weights.string(0) == Some(b"branch_weights")
                && let Some(first) = weights.fields.len().checked_sub(2)
                && let [Some(Item::Value(then)), Some(Item::Value(otherwise))] =
                    [weights.item(first), weights.item(first + 1)]
            {
                let weight = |&number: &u64| {
                    let value = id_below(number, self.next_number(), "value")?;
                    Result::Ok(self.function.value(value).number().unwrap_or(0) as u32 as f32 + 1.0)
                };
                let share = weight(then)? / (weight(then)? + weight(otherwise)?);
                if let Some(Instruction { operation: Operation::Branch { probability, .. }, .. }) =
                    self.function.blocks[BlockId::new(block)].last_mut()
                {
                    *probability = Some(share);
                }
            }
            Ok(())
        })
    }

    fn record(&mut self, code: u64, mut fields: Fields) -> Result<()> {
        match code {
            1 if self.block_count == 0 => self.block_count = fields.take()?.min(i32::MAX as u64) as usize,
            55 => self.has_operand_bundle = true,
            33 | 35 | 61..=66 if self.function.module.debug.is_some() => self.debug_record(code, fields)?,
            // The same, and the users of block addresses.
            33 | 35 | 60..=66 => {}
            _ => {
                let (operation, ty) = self.instruction(code, &mut fields)?;
                let result = ty.filter(|&ty| *self.types.kind(ty) != Type::Void).map(|ty| {
                    self.function.values.push(Value { ty, kind: ValueKind::Local });
                    ValueId::new(self.next_number() - 1)
                });
                let ends_block = operation.successors().is_some();
                self.open_block.push(Instruction { id: InstructionId::new(self.instruction_count), operation, result });
                self.instruction_count += 1;
                if self.function.module.debug.is_some() {
                    self.function.debug.locations.push(None);
                }
                if ends_block {
                    self.function.blocks.push(std::mem::take(&mut self.open_block));
                }
            }
        }
        Ok(())
    }

    /// A location or a variable's record follows the instruction that it belongs to, although the record holds before it.
    fn debug_record(&mut self, code: u64, mut fields: Fields) -> Result<()> {
        const LOCATION_AGAIN: u64 = 33;
        const LOCATION: u64 = 35;
        const DECLARE: u64 = 62;
        const ASSIGN: u64 = 63;
        const SIMPLE_VALUE: u64 = 64;
        const LABEL: u64 = 65;
        let Some(before) = self.instruction_count.checked_sub(1).map(InstructionId::new) else {
            bail_damaged!("debug information comes before the first instruction");
        };
        if code == LOCATION {
            let [line, column, scope, inlined_at] = fields.array()?;
            let (line, column, inlined_at) = (line as u32, column as u32, inlined_at.checked_sub(1));
            self.latest_location = scope.checked_sub(1).map(|scope| Location { line, column, scope, inlined_at });
        }
        match code {
            LOCATION | LOCATION_AGAIN => self.function.debug.locations[before] = self.latest_location,
            LABEL => {}
            _ => {
                let [location, variable, expression, operand] = fields.array()?;
                let metadata = self.function.module.metadata(&self.function.metadata);
                let named = |id: u64| metadata.item(id).and_then(Item::value);
                let (value, address) = match code {
                    SIMPLE_VALUE => (self.next_number().checked_sub(operand as usize).map(ValueId::new), None),
                    DECLARE => (None, named(operand).zip(Some(expression))),
                    ASSIGN => {
                        let [_assignment, address_expression, address] = fields.array()?;
                        (named(operand), named(address).zip(Some(address_expression)))
                    }
                    _ => (named(operand), None),
                };
                self.function.debug.records.push(Record { before, location, variable, expression, value, address });
            }
        }
        Ok(())
    }

    /// Drops what names no value, and keeps the function's numbers for the types that have them as sizes.
    fn finish_debug_information(&mut self) {
        let (count, function) = (self.next_number(), &mut self.function);
        for record in &mut function.debug.records {
            record.value = record.value.filter(|value| value.index() < count);
            record.address = record.address.filter(|address| address.0.index() < count);
        }
        for item in &mut function.metadata {
            let own = item.value().and_then(|value| value.index().checked_sub(function.module.values.len()));
            if let Some(number) = own.and_then(|index| function.values.get(index)?.number()) {
                *item = Item::Number(number);
            }
        }
    }

    /// Returns the operation, and the type of its result if it can have one.
    fn instruction(&mut self, code: u64, fields: &mut Fields) -> Result<(Operation, Option<TypeId>)> {
        let Bitcode { boolean, pointer, .. } = *self.bitcode;
        let (operation, ty) = match code {
            2 => {
                let ((left, ty), right) = (self.typed_value(fields)?, self.value(fields)?);
                (Operation::Binary(binary_op(fields.take()?, fields.optional())?, left, right), ty)
            }
            3 => {
                let ((value, _), ty) = (self.typed_value(fields)?, self.ty(fields)?);
                (Operation::Cast(cast_op(fields.take()?, fields.optional())?, value), ty)
            }
            16 => {
                let ty = self.ty(fields)?;
                let mut incoming = Vec::with_capacity(fields.0.len() / 2);
                while fields.0.len() >= 2 {
                    let value = self.relative(fields.signed()? as u64);
                    incoming.push((self.block(fields)?, value));
                }
                incoming.sort_unstable();
                (Operation::Phi(incoming), ty)
            }
            19 => {
                let (element, [_, count, packed]) = (self.ty(fields)?, fields.array()?);
                let alignment = alignment(packed & 31 | (packed >> 8 & 7) << 5)?.unwrap_or(1);
                (
                    Operation::Alloca { element, count: id_below(count, self.next_number(), "value")?, alignment },
                    pointer,
                )
            }
            20 | 41 => {
                let ((address, _), ty) = (self.typed_value(fields)?, self.ty(fields)?);
                (Operation::Load(access(address, fields, code == 41)?), ty)
            }
            26 => {
                let (aggregate, ty) = self.typed_value(fields)?;
                let ty = fields.0.iter().try_fold(ty, |ty, &index| Result::Ok(self.types.member(ty, index)?.0))?;
                (Operation::Extract { aggregate, path: fields.0.to_vec() }, ty)
            }
            27 => {
                let ((aggregate, ty), (member, _)) = (self.typed_value(fields)?, self.typed_value(fields)?);
                (Operation::Insert { aggregate, member, path: fields.0.to_vec() }, ty)
            }
            28 => {
                let ((left, _), right) = (self.typed_value(fields)?, self.value(fields)?);
                (Operation::Compare(predicate(fields.take()?)?, left, right), boolean)
            }
            29 => {
                let ((then, ty), otherwise) = (self.typed_value(fields)?, self.value(fields)?);
                (Operation::Select(self.typed_value(fields)?.0, then, otherwise), ty)
            }
            34 => self.call(fields)?,
            43 => {
                let (_flags, element, (base, _)) = (fields.take()?, self.ty(fields)?, self.typed_value(fields)?);
                (Operation::Offset { element, base, indices: self.remaining_values(fields)?.into() }, pointer)
            }
            46 => {
                let ((address, _), (expected, ty)) = (self.typed_value(fields)?, self.typed_value(fields)?);
                let (new, [volatile, success, _, failure, _, align]) = (self.value(fields)?, fields.array()?);
                let access = access(address, &mut Fields(&[align, volatile, success]), true)?;
                let Some(pair) = self.types.find(&Type::Struct { is_packed: false, fields: vec![ty, boolean] }) else {
                    bail_damaged!("the result of a cmpxchg has no type");
                };
                (Operation::CompareExchange { access, expected, new, failure: ordering(failure)? }, pair)
            }
            56 => self.typed_value(fields).map(|(value, ty)| (Operation::Negate(value), ty))?,
            58 => self.typed_value(fields).map(|(value, ty)| (Operation::Freeze(value), ty))?,
            59 => {
                use Update::*;
                const UPDATES: [Update; 11] = [Swap, Add, Sub, And, Nand, Or, Xor, Max, Min, Maxu, Minu];
                let ((address, _), (value, ty)) = (self.typed_value(fields)?, self.typed_value(fields)?);
                let [op, volatile, order, _, align] = fields.array()?;
                let &update =
                    UPDATES.get(op as usize).ok_or_else(|| unsupported("atomic float and wrapping operations"))?;
                (Operation::Modify(access(address, &mut Fields(&[align, volatile, order]), true)?, update, value), ty)
            }
            _ => return Ok((self.instruction_without_result(code, fields)?, None)),
        };
        Ok((operation, Some(ty)))
    }

    fn instruction_without_result(&mut self, code: u64, fields: &mut Fields) -> Result<Operation> {
        Ok(match code {
            10 if fields.is_empty() => Operation::Return(None),
            10 => Operation::Return(Some(self.typed_value(fields)?.0)),
            11 if fields.0.len() == 1 => Operation::Jump(self.block(fields)?),
            11 => {
                let (then, otherwise) = (self.block(fields)?, self.block(fields)?);
                Operation::Branch { condition: self.value(fields)?, then, otherwise, probability: None }
            }
            12 => {
                let (_type, value, default) = (fields.take()?, self.value(fields)?, self.block(fields)?);
                let mut cases = Vec::new();
                while !fields.is_empty() {
                    cases.push((id_below(fields.take()?, self.next_number(), "value")?, self.block(fields)?));
                }
                Operation::Switch { value, default, cases }
            }
            15 => Operation::Unreachable,
            31 => {
                let (_type, address) = (fields.take()?, self.value(fields)?);
                let targets = (0..fields.0.len()).map(|_| self.block(fields)).collect::<Result<_>>()?;
                Operation::IndirectBranch { address, targets }
            }
            36 => Operation::Fence { is_between_threads: fields.array::<2>()?[1] != 0 },
            44 | 45 => {
                let ((address, _), (value, _)) = (self.typed_value(fields)?, self.typed_value(fields)?);
                Operation::Store(access(address, fields, code == 45)?, value)
            }
            6..=8 => return Err(unsupported("vectors")),
            13 | 39 | 47..=52 => return Err(unsupported("C++ exceptions")),
            23 => return Err(unsupported("`va_arg` instructions, which Clang does not write for RISC-V,")),
            57 => return Err(unsupported("inline assembly statements that jump to C labels (asm goto)")),
            _ => bail_damaged!("an instruction has the unknown code {code}"),
        })
    }

    fn call(&mut self, fields: &mut Fields) -> Result<(Operation, TypeId)> {
        let module = self.function.module;
        let [attributes, flags] = fields.array()?;
        let has_flag = |bit: u32| flags >> bit & 1 == 1;
        check_calling_convention(flags >> 1 & 0x3ff)?;
        if has_flag(17) {
            let _fast_math = fields.take()?;
        }
        let (signature, (callee, _)) = (self.ty(fields)?, self.typed_value(fields)?);
        if std::mem::take(&mut self.has_operand_bundle) {
            let is_assume =
                |value: &Value| matches!(value.kind, ValueKind::Global(id) if module.globals[id].name == "llvm.assume");
            if !module.values.get(callee.index()).is_some_and(is_assume) {
                return Err(unsupported("operand bundles"));
            }
        }
        let Signature { result, parameters, is_variadic } = self.types.signature(signature)?;
        let mut arguments = Vec::with_capacity(fields.0.len());
        for &parameter in parameters {
            match self.types.kind(parameter) {
                Type::Metadata => drop(fields.take()?),
                _ => arguments.push(self.value(fields)?),
            }
        }
        if !is_variadic && !fields.is_empty() {
            bail_damaged!("a call has too many arguments");
        }
        arguments.extend(self.remaining_values(fields)?);
        let attributes = index_below(attributes, module.attributes.len(), "attribute list")?;
        let call =
            Call { callee, signature, arguments, attributes, may_be_tail: has_flag(0), must_be_tail: has_flag(14) };
        Ok((Operation::Call(call), *result))
    }

    fn next_number(&self) -> usize {
        self.function.module.values.len() + self.function.values.len()
    }

    fn relative(&mut self, distance: u64) -> ValueId {
        let number = (self.next_number() as u32).wrapping_sub(distance as u32).min(i32::MAX as u32) as usize;
        self.needed = self.needed.max(number + 1);
        ValueId::new(number)
    }

    fn value(&mut self, fields: &mut Fields) -> Result<ValueId> {
        Ok(self.relative(fields.take()?))
    }

    /// A value that is not yet defined is followed by its type.
    fn typed_value(&mut self, fields: &mut Fields) -> Result<(ValueId, TypeId)> {
        let value = self.value(fields)?;
        Ok((value, if value.index() < self.next_number() { self.function.value(value).ty } else { self.ty(fields)? }))
    }

    fn remaining_values(&mut self, fields: &mut Fields) -> Result<Vec<ValueId>> {
        std::iter::from_fn(|| (!fields.is_empty()).then(|| Ok(self.typed_value(fields)?.0))).collect()
    }

    fn ty(&self, fields: &mut Fields) -> Result<TypeId> {
        self.types.id(fields.take()?)
    }

    fn block(&self, fields: &mut Fields) -> Result<BlockId> {
        id_below(fields.take()?, self.block_count, "block")
    }
}

fn access(address: ValueId, fields: &mut Fields, is_atomic: bool) -> Result<Access> {
    let [align, volatile] = fields.array()?;
    let atomic = if is_atomic { Some(ordering(fields.take()?)?) } else { None };
    // A device's address may be a multiple of anything, and no access cares about more than 16 bytes.
    Ok(Access { address, alignment: alignment(align.min(5))?.unwrap_or(1), is_volatile: volatile != 0, atomic })
}

fn ordering(field: u64) -> Result<Ordering> {
    match field {
        1 | 2 => Ok(0),
        3..=6 => Ok(field as Ordering - 1),
        _ => bail_damaged!("memory ordering {field} is unknown"),
    }
}

pub fn binary_op(code: u64, flags: u64) -> Result<BinaryOp> {
    use BinaryOp::*;
    let or = if flags & 1 == 1 { DisjointOr } else { Or };
    let ops = [
        Add,
        Sub,
        Mul,
        Div(Unsigned),
        Div(Signed),
        Rem(Unsigned),
        Rem(Signed),
        Shl,
        Shr(Unsigned),
        Shr(Signed),
        And,
        or,
        Xor,
    ];
    Ok(ops[index_below(code, ops.len(), "binary operation")?])
}

pub fn cast_op(code: u64, flags: u64) -> Result<CastOp> {
    Ok(match code {
        1 if flags & 1 == 1 => CastOp::ExtendPositive,
        0 | 1 | 9..=13 => CastOp::Resize(Unsigned),
        2 => CastOp::Resize(Signed),
        3 => CastOp::FloatToInteger(Unsigned),
        4 => CastOp::FloatToInteger(Signed),
        5 => CastOp::IntegerToFloat(Unsigned),
        6 => CastOp::IntegerToFloat(Signed),
        7 | 8 => CastOp::FloatToFloat,
        _ => bail_damaged!("cast {code} does not exist"),
    })
}

fn predicate(code: u64) -> Result<Predicate> {
    let signedness = if code >= 38 { Signed } else { Unsigned };
    Ok(Predicate::Integer(match code {
        0..16 => return Ok(Predicate::Float(code as u8)),
        32 => Relation::Equal,
        33 => Relation::NotEqual,
        34 | 38 => Relation::Greater(signedness),
        35 | 39 => Relation::GreaterOrEqual(signedness),
        36 | 40 => Relation::Less(signedness),
        37 | 41 => Relation::LessOrEqual(signedness),
        _ => bail_damaged!("comparison {code} does not exist"),
    }))
}
