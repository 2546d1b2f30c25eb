//! Blocks of constants, which a module and each of its functions may have.

use smallvec::smallvec;
use tsugi_base::{Id, Result};
use tsugi_bitcode::bail_damaged;
use tsugi_bitcode::bitstream::{Block, BlockInfo, Fields};

use super::function::{binary_op, cast_op};
use crate::ir::{BlockId, Operation, Type, TypeId, Types, Value, ValueId, ValueKind};

/// Appends the block's constants to `values`, whose first entry has the number `first`.
pub fn read(block: Block, info: &BlockInfo, types: &Types, first: usize, values: &mut Vec<Value>) -> Result<()> {
    const SET_TYPE: u64 = 1;
    let mut current_type = types.find(&Type::Integer(32));
    // A constant may refer to a later one, so references are checked at the end.
    let mut needed = 0;
    block.records(info, |code, mut fields, _| {
        if code == SET_TYPE {
            current_type = Some(types.id(fields.take()?)?);
            return Ok(());
        }
        let Some(ty) = current_type else { bail_damaged!("a constant has no type") };
        let mut value = |number: u64| {
            needed = needed.max(number.saturating_add(1));
            ValueId::new(number.min(i32::MAX as u64) as usize)
        };
        values.push(Value { ty, kind: constant(code, fields, ty, types, &mut value)? });
        Ok(())
    })?;
    if needed > (first + values.len()) as u64 {
        bail_damaged!("a constant refers to value {}, which does not exist", needed - 1);
    }
    Ok(())
}

fn constant(
    code: u64,
    mut fields: Fields,
    ty: TypeId,
    types: &Types,
    value: &mut impl FnMut(u64) -> ValueId,
) -> Result<ValueKind> {
    if let Type::Unsupported(what) = types.kind(ty) {
        return Ok(ValueKind::Unsupported(what));
    }
    if matches!(code, 4..=6) && !matches!(types.kind(ty), Type::Integer(_) | Type::Float(_)) {
        bail_damaged!("a number has the type {}", types.name(ty));
    }
    let expression = |operation| ValueKind::Expression(Box::new(operation));
    Ok(match code {
        2 => ValueKind::Zero,
        3 | 26 => ValueKind::Undefined,
        4 => ValueKind::Number(smallvec![fields.signed()? as u64]),
        5 => ValueKind::Number((0..fields.0.len().max(1)).map(|_| Ok(fields.signed()? as u64)).collect::<Result<_>>()?),
        6 => ValueKind::Number([fields.take()?].iter().chain(fields.0).copied().collect()),
        7 if fields.0.len() as u64 == types.member_count(ty) => {
            ValueKind::Aggregate(fields.0.iter().map(|&number| value(number)).collect())
        }
        7 => bail_damaged!("a constant of type {} has {} members", types.name(ty), fields.0.len()),
        8 | 9 | 22 => {
            let terminator = (code == 9).then_some(&0);
            let length = fields.0.len() as u64 + u64::from(code == 9);
            let element = match *types.kind(ty) {
                Type::Array { count, element } if count == length => element,
                _ => bail_damaged!("a constant of type {} has {length} elements", types.name(ty)),
            };
            match (types.kind(element), types.scalar_bits(element)) {
                (Type::Unsupported(what), _) => ValueKind::Unsupported(what),
                (_, Some(bits @ (8 | 16 | 32 | 64))) => {
                    let bytes = |number: &u64| number.to_le_bytes().into_iter().take(bits as usize / 8);
                    ValueKind::Bytes(fields.0.iter().chain(terminator).flat_map(bytes).collect())
                }
                _ => bail_damaged!("an array of numbers has the type {}", types.name(ty)),
            }
        }
        10 => {
            let [op, left, right] = fields.array()?;
            expression(Operation::Binary(binary_op(op, 0)?, value(left), value(right)))
        }
        11 => {
            let [op, _, operand] = fields.array()?;
            expression(Operation::Cast(cast_op(op, 0)?, value(operand)))
        }
        31 | 32 => {
            let [element, _flags] = fields.array()?;
            if code == 31 {
                fields.take().and_then(|bits| fields.skip_range(bits))?;
            }
            let [_, base] = fields.array()?;
            let indices = fields.0.chunks_exact(2).map(|typed| value(typed[1])).collect();
            expression(Operation::Offset { element: types.id(element)?, base: value(base), indices })
        }
        21 => {
            let [_, function, block] = fields.array()?;
            ValueKind::BlockAddress(value(function), BlockId::new(block.min(i32::MAX as u64) as usize))
        }
        30 => {
            let [_signature, flags] = fields.array()?;
            let mut text = || {
                let length = fields.take()? as usize;
                let Some(text) = fields.0.split_off(..length) else { bail_damaged!("inline assembly is cut short") };
                Ok(String::from_utf8_lossy(&Fields(text).text()).into_owned())
            };
            match flags {
                0 | 1 => ValueKind::Assembly { template: text()?, constraints: text()? },
                _ => {
                    ValueKind::Unsupported("inline assembly statements that unwind, align the stack or have a dialect")
                }
            }
        }
        27 | 29 | 33 | 34 => ValueKind::Unsupported("signed, checked and `dso_local_equivalent` pointers"),
        _ => bail_damaged!("a constant has the unknown code {code}"),
    })
}
