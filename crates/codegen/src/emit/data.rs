//! Initialisers, worked out to bytes and the addresses among them.

use tsugi_base::{Id, Result, bail};

use crate::ir::{BinaryOp, CastOp, Module, Operation, Signedness, Type, TypeId, Value, ValueId, ValueKind};
use crate::legalise::{MAX_EXPRESSION_PARTS, labelled_blocks};
use crate::symbol::Symbol;
use crate::unsupported;

/// Data that is not all zeros is held in memory, and a few bytes of bitcode can describe any amount of it.
pub const MAX_INITIALISED_BYTES: u64 = 256 << 20;

#[derive(Default)]
pub struct Data {
    pub size: u32,
    /// The rest, up to the size, is zeros.
    pub bytes: Vec<u8>,
    /// In order of offset. Each takes a word, which is zero in `bytes`.
    pub pointers: Vec<(u32, Sum)>,
}

/// What a linker can work out: `plus - minus + addend`.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub plus: Option<Symbol>,
    pub minus: Option<Symbol>,
    pub addend: i64,
}

impl Data {
    pub fn new(module: &Module, value: ValueId, ty: TypeId) -> Result<Self> {
        let mut data = Self { size: module.types.layout(ty)?.size, ..Self::default() };
        data.write(module, value, ty, 0)?;
        Ok(data)
    }

    pub fn of_pointers(symbols: impl Iterator<Item = Symbol>) -> Self {
        let pointers: Vec<_> = (0..).step_by(4).zip(symbols.map(Sum::of)).collect();
        Self { size: 4 * pointers.len() as u32, bytes: vec![0; 4 * pointers.len()], pointers }
    }

    pub fn is_zero(&self) -> bool {
        self.pointers.is_empty() && self.bytes.iter().all(|&byte| byte == 0)
    }

    /// Members are written in order, so the bytes only ever grow.
    fn write(&mut self, module: &Module, id: ValueId, ty: TypeId, offset: u32) -> Result<()> {
        let (value, types) = (&module.values[id.index()], &module.types);
        if value.ty != ty {
            bail!("damaged bitcode: {} stands where {} should", types.name(value.ty), types.name(ty));
        }
        let bits = types.scalar_bits(ty).unwrap_or(0);
        let number = |limbs: &[u64]| {
            let mut bytes: Vec<u8> = limbs.iter().flat_map(|limb| limb.to_le_bytes()).collect();
            bytes.resize(bits.div_ceil(8) as usize, 0);
            bytes.last_mut().into_iter().for_each(|top| *top &= 0xff >> (bits.wrapping_neg() % 8));
            bytes
        };
        match &value.kind {
            ValueKind::Zero | ValueKind::Undefined => Ok(()),
            _ if types.layout(ty)?.size == 0 => Ok(()),
            ValueKind::Number(limbs) => self.append(offset, &number(limbs)),
            ValueKind::Bytes(bytes) => self.append(offset, bytes),
            ValueKind::Aggregate(members) => members.iter().zip(0..).try_for_each(|(&member, index)| {
                let (ty, start) = types.member(ty, index)?;
                self.write(module, member, ty, offset + start)
            }),
            _ => match Sum::evaluate(module, id)? {
                Sum { plus: None, minus: None, addend } if bits <= 64 => self.append(offset, &number(&[addend as u64])),
                sum @ Sum { plus: Some(_), .. } if bits == 32 => {
                    self.pointers.push((offset, sum));
                    self.append(offset, &[0; 4])
                }
                _ => Err(beyond_linkers()),
            },
        }
    }

    fn append(&mut self, offset: u32, bytes: &[u8]) -> Result<()> {
        if u64::from(offset) > MAX_INITIALISED_BYTES {
            return Err(too_much_data());
        }
        self.bytes.resize(offset as usize, 0);
        self.bytes.extend(bytes);
        Ok(())
    }
}

impl Sum {
    fn of(symbol: Symbol) -> Self {
        Self { plus: Some(symbol), ..Self::default() }
    }

    pub fn evaluate(module: &Module, id: ValueId) -> Result<Self> {
        Self::part(module, &module.values[id.index()], &mut 0)
    }

    /// A number is sign-extended from its width.
    fn part(module: &Module, value: &Value, parts: &mut u32) -> Result<Self> {
        *parts += 1;
        if *parts > MAX_EXPRESSION_PARTS {
            return Err(unsupported(format!("constant expressions of more than {MAX_EXPRESSION_PARTS} parts")));
        }
        let types = &module.types;
        let width = |value: &Value| types.scalar_bits(value.ty).filter(|&bits| bits <= 64).ok_or_else(beyond_linkers);
        let mut operand = |id: ValueId| Self::part(module, &module.values[id.index()], parts);
        let mut sum = match &value.kind {
            ValueKind::Unsupported(what) => return Err(unsupported(what)),
            &ValueKind::Global(global) => Self::of(Symbol::Global(global)),
            ValueKind::BlockAddress(..) => match labelled_blocks(module, std::slice::from_ref(value)).next() {
                Some((function, block)) => Self::of(Symbol::Label(function, block)),
                None => bail!("damaged bitcode: a block address names no function"),
            },
            ValueKind::Expression(operation) => match **operation {
                Operation::Cast(CastOp::Resize(Signedness::Unsigned), from)
                    if width(value)? <= width(&module.values[from.index()])? =>
                {
                    operand(from)?
                }
                Operation::Binary(BinaryOp::Add, left, right) => operand(left)?.add(operand(right)?)?,
                Operation::Binary(BinaryOp::Sub, left, right) => {
                    let Self { plus, minus, addend } = operand(right)?;
                    operand(left)?.add(Self { plus: minus, minus: plus, addend: addend.wrapping_neg() })?
                }
                Operation::Offset { element, base, ref indices } => {
                    let (mut sum, mut ty) = (operand(base)?, element);
                    for (position, &index) in indices.iter().enumerate() {
                        let Self { plus: None, minus: None, addend: index } = operand(index)? else {
                            return Err(beyond_linkers());
                        };
                        let offset;
                        (ty, offset) = match *types.kind(ty) {
                            _ if position == 0 => (ty, index.wrapping_mul(types.layout(ty)?.size.into())),
                            Type::Array { element, .. } => {
                                (element, index.wrapping_mul(types.layout(element)?.size.into()))
                            }
                            _ => types.member(ty, index as u64).map(|(ty, offset)| (ty, offset.into()))?,
                        };
                        sum.addend = sum.addend.wrapping_add(offset);
                    }
                    sum
                }
                _ => return Err(beyond_linkers()),
            },
            _ => Self { addend: value.number().ok_or_else(beyond_linkers)? as i64, ..Self::default() },
        };
        let spare = 64 - width(value)?;
        sum.addend = sum.addend << spare >> spare;
        Ok(sum)
    }

    fn add(self, other: Self) -> Result<Self> {
        if self.plus.and(other.plus).or(self.minus.and(other.minus)).is_some() {
            return Err(beyond_linkers());
        }
        Ok(Self {
            plus: self.plus.or(other.plus),
            minus: self.minus.or(other.minus),
            addend: self.addend.wrapping_add(other.addend),
        })
    }
}

fn beyond_linkers() -> tsugi_base::Error {
    unsupported("initialisers other than numbers, 32-bit addresses and their differences")
}

pub fn too_much_data() -> tsugi_base::Error {
    unsupported("objects with more than 256 MiB of initialised data")
}
