//! The `llvm.*` functions that Clang writes for ordinary C.

use bstr::ByteSlice;
use smallvec::smallvec;
use tsugi_base::{Error, Result};

use super::floats::{mode, suffix};
use super::integers::constant;
use super::memory::Place;
use super::{Legaliser, Words};
use crate::ir::Signedness::{Signed, Unsigned};
use crate::ir::{BinaryOp, Call, Relation, Type, TypeId, ValueId};
use crate::isa::Standard;
use crate::unsupported;
use crate::words::{Area, Base, Known, ONE, Op, Statement, Word, ZERO};

/// Those that only inform the optimiser.
const HINTS: &[&str] = &[
    "lifetime",
    "dbg",
    "assume",
    "experimental.noalias",
    "invariant.end",
    "donothing",
    "sideeffect",
    "prefetch",
    "va_end",
    "var.annotation",
    "fake.use",
    "pseudoprobe",
];

/// Those that libm has under the same name.
const MATHS: &[&str] = &[
    "sqrt",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "atan2",
    "sinh",
    "cosh",
    "tanh",
    "pow",
    "exp",
    "exp2",
    "exp10",
    "log",
    "log2",
    "log10",
    "fma",
    "floor",
    "ceil",
    "trunc",
    "rint",
    "nearbyint",
    "round",
    "roundeven",
    "ldexp",
];

impl Legaliser<'_> {
    /// `name` comes without `llvm.`, and ends with the types that it is used at.
    pub(super) fn intrinsic(&mut self, name: &[u8], call: &Call, result: TypeId) -> Result<Words> {
        let full_name = name.to_str_lossy();
        let is_type = |part: &str| matches!(part.as_bytes(), [b'i' | b'f' | b'p' | b'v', b'0'..=b'9', ..]);
        let name = full_name.split('.').take_while(|part| !is_type(part)).collect::<Vec<_>>().join(".");
        if HINTS.iter().any(|hint| name.strip_prefix(hint).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')))
        {
            return Ok(Words::new());
        }
        self.word_count(result)?;
        let operands = call.arguments.iter().map(|&argument| self.words(argument)).collect::<Result<Vec<_>>>()?;
        let first_type = call.arguments.first().map(|&first| self.source.value(first).ty);
        let alike =
            call.arguments.iter().take_while(|&&argument| Some(self.source.value(argument).ty) == first_type).count();
        let words = match first_type.map(|ty| self.types.kind(ty)) {
            Some(&Type::Integer(bits)) => self.integer_intrinsic(&name, bits, &operands[..alike], result)?,
            Some(&Type::Float(bits)) => self.float_intrinsic(&name, bits, &operands, alike, result)?,
            _ => None,
        };
        match words {
            Some(words) => Ok(words),
            None => (self.other_intrinsic(&name, call, &operands, result)?)
                .ok_or_else(|| Error::new(format!("the intrinsic `llvm.{full_name}` is not supported"))),
        }
    }

    /// `operands` are the leading ones, which all have `bits` bits.
    fn integer_intrinsic(
        &mut self,
        name: &str,
        bits: u32,
        operands: &[Words],
        result: TypeId,
    ) -> Result<Option<Words>> {
        let signedness = if name.starts_with('s') { Signed } else { Unsigned };
        let arithmetic = match name.get(1..4) {
            Some("add") => BinaryOp::Add,
            Some("sub") => BinaryOp::Sub,
            _ => BinaryOp::Mul,
        };
        Ok(Some(match (name, operands) {
            ("abs", [value, ..]) => self.absolute(bits, value),
            ("smin", [left, right]) => self.extreme(Op::Min, bits, left, right),
            ("smax", [left, right]) => self.extreme(Op::Max, bits, left, right),
            ("umin", [left, right]) => self.extreme(Op::Minu, bits, left, right),
            ("umax", [left, right]) => self.extreme(Op::Maxu, bits, left, right),
            ("ctpop", [value]) => self.count_bits(Op::Ctpop, bits, value),
            ("ctlz", [value, ..]) => self.count_bits(Op::Ctlz, bits, value),
            ("cttz", [value, ..]) => self.count_bits(Op::Cttz, bits, value),
            ("bswap", [value]) => self.reverse(Op::Bswap, bits, value),
            ("bitreverse", [value]) => self.reverse(Op::Bitreverse, bits, value),
            ("fshl", [high, low, amount]) => self.funnel_shift(Op::Rotl, bits, [high, low, amount])?,
            ("fshr", [high, low, amount]) => self.funnel_shift(Op::Rotr, bits, [high, low, amount])?,
            ("sadd.sat" | "uadd.sat" | "ssub.sat" | "usub.sat", [left, right]) => {
                self.saturating(arithmetic, bits, [left, right], signedness)?
            }
            (_, [left, right])
                if matches!(name.get(1..), Some("add.with.overflow" | "sub.with.overflow" | "mul.with.overflow")) =>
            {
                let (mut words, has_overflowed) = self.with_overflow(arithmetic, bits, [left, right], signedness)?;
                words.push(has_overflowed);
                words
            }
            ("scmp" | "ucmp", [left, right]) => {
                let [greater, less] = [Relation::Greater(signedness), Relation::Less(signedness)]
                    .map(|relation| self.compare(relation, bits, left, right));
                let order = self.build.op(Op::Sub, greater, less);
                self.resize(&[order], 32, self.integer_bits(result)?, Signed)
            }
            _ => return Ok(None),
        }))
    }

    /// The first `alike` operands are floats of `bits` bits.
    fn float_intrinsic(
        &mut self,
        name: &str,
        bits: u32,
        operands: &[Words],
        alike: usize,
        result: TypeId,
    ) -> Result<Option<Words>> {
        let arguments: Vec<&[Word]> = operands.iter().map(|words| &words[..]).collect();
        let (count, libm) = (bits as usize / 32, |name: &str| format!("{name}{}", suffix(bits)));
        Ok(Some(match (name, &operands[..alike], &arguments[alike..]) {
            ("fabs", [value], []) => self.with_top_word(Op::And, value.clone(), i32::MAX),
            ("copysign", [magnitude, sign], []) => self.copy_sign(magnitude.clone(), sign),
            ("fmuladd", [left, right, addend], []) => {
                let product = self.float_binary(BinaryOp::Mul, bits, left.clone(), right.clone())?;
                self.float_binary(BinaryOp::Add, bits, product, addend.clone())?
            }
            ("is.fpclass", [value], &[&[Word::Constant(classes)]]) => {
                smallvec![self.is_in_classes(value.clone(), bits, classes)]
            }
            ("fptosi.sat" | "fptoui.sat", [value], []) => {
                let signedness = if name == "fptosi.sat" { Signed } else { Unsigned };
                self.saturating_conversion(value.clone(), bits, self.integer_bits(result)?, signedness)?
            }
            ("minnum", ..) => self.library(&libm("fmin"), &arguments, count),
            ("maxnum", ..) => self.library(&libm("fmax"), &arguments, count),
            ("powi", ..) => self.library(&format!("__powi{}2", mode(bits)), &arguments, count),
            ("lround" | "llround" | "lrint" | "llrint", ..) => {
                self.library(&libm(name), &arguments, if name.starts_with("ll") { 2 } else { 1 })
            }
            // These give a pair, whose second half libm stores through a pointer.
            ("frexp" | "modf", [value], []) => {
                let second_count = if name == "frexp" { 1 } else { count };
                let second = self.temporary(second_count);
                let mut words = self.library(&libm(name), &[value, &[second]], count);
                words.extend(self.load_words(second, second_count));
                words
            }
            ("sincos", [_], []) => {
                ["sin", "cos"].into_iter().flat_map(|name| self.library(&libm(name), &arguments, count)).collect()
            }
            _ if MATHS.contains(&name) => self.library(&libm(name), &arguments, count),
            _ => return Ok(None),
        }))
    }

    fn other_intrinsic(
        &mut self,
        name: &str,
        call: &Call,
        operands: &[Words],
        result: TypeId,
    ) -> Result<Option<Words>> {
        let max_pieces = match name.ends_with(".inline") {
            true => 1 << 16,
            false if self.source.attributes.function.prefers_small_code => 4,
            false => 8,
        };
        match (name, &call.arguments[..]) {
            ("memcpy" | "memcpy.inline" | "memmove", &[_, _, length, _]) => {
                let (places, length) =
                    ([self.block_operand(call, 0)?, self.block_operand(call, 1)?], self.pointer(length)?);
                self.copy(name.trim_end_matches(".inline"), places, length, max_pieces);
            }
            ("memset" | "memset.inline", &[_, byte, length, _]) => {
                let (place, byte, length) =
                    (self.block_operand(call, 0)?, self.word(byte, Unsigned)?, self.pointer(length)?);
                self.fill(place, byte, length, max_pieces);
            }
            ("va_start", &[list]) => {
                let (list, first) =
                    (self.pointer(list)?, self.build.address(Base::Frame(Area::Incoming), self.first_variadic));
                self.store_words(list, &[first]);
            }
            ("va_copy", &[to, from]) => {
                let places = [self.pointer(to)?, self.pointer(from)?].map(Place::aligned);
                self.copy("memcpy", places, Word::Constant(4), 1);
            }
            ("stackrestore", &[top]) => self.pointer(top).map(|top| self.set_stack_top(top))?,
            ("trap" | "ubsantrap" | "debugtrap", _)
                if self.source.module.attributes[call.attributes].function.replaces_trap =>
            {
                return Err(unsupported("traps that call a function (-ftrap-function)"));
            }
            ("trap" | "ubsantrap", _) => self.build.push(Statement::Plain(Standard::Unimp, 0)),
            ("debugtrap", _) => self.build.push(Statement::Plain(Standard::Ebreak, 0)),
            ("clear_cache", [_, _]) => drop(self.library("__clear_cache", &[&operands[0], &operands[1]], 0)),
            _ => return self.value_intrinsic(name, &call.arguments, operands, result),
        }
        Ok(Some(Words::new()))
    }

    fn value_intrinsic(
        &mut self,
        name: &str,
        arguments: &[ValueId],
        operands: &[Words],
        result: TypeId,
    ) -> Result<Option<Words>> {
        Ok(Some(smallvec![match (name, arguments) {
            (
                "expect"
                | "expect.with.probability"
                | "threadlocal.address"
                | "launder.invariant.group"
                | "strip.invariant.group"
                | "annotation"
                | "ptr.annotation"
                | "arithmetic.fence",
                [_, ..],
            ) => return Ok(Some(operands[0].clone())),
            // Whatever the optimiser could not work out stays unknown.
            ("objectsize", [_, _, ..]) =>
                return Ok(Some(constant(if operands[1][..] == [ZERO] { -1 } else { 0 }, self.integer_bits(result)?))),
            ("is.constant" | "invariant.start", _) => ZERO,
            // Soft float always rounds to nearest.
            ("get.rounding", []) => ONE,
            ("ptrmask", &[pointer, mask]) => {
                let (pointer, mask) = (self.pointer(pointer)?, self.word(mask, Signed)?);
                self.build.op(Op::And, pointer, mask)
            }
            ("stacksave", []) => self.build.produce(Known::NOTHING, Statement::ReadStackTop),
            ("thread.pointer", []) => self.build.produce(Known::NOTHING, Statement::ReadThreadPointer),
            ("frameaddress" | "returnaddress", [_]) if operands[0][..] == [ZERO] => {
                self.build.function.facts.reads_frame = true;
                let address = self.build.address(Base::Frame(Area::Saved), if name == "frameaddress" { 0 } else { -4 });
                if name == "frameaddress" { address } else { self.load_words(address, 1)[0] }
            }
            ("frameaddress" | "returnaddress", _) => return Err(unsupported("frame and return addresses of callers")),
            _ => return Ok(None),
        }]))
    }

    /// A pointer argument of `memcpy`, `memmove` or `memset`, whose last argument says whether it is volatile.
    fn block_operand(&mut self, call: &Call, index: usize) -> Result<Place> {
        let alignment = self.source.module.attributes[call.attributes].parameter(index).alignment.unwrap_or(1);
        Ok(Place {
            address: self.pointer(call.arguments[index])?,
            alignment,
            is_volatile: self.boolean(call.arguments[3])? != ZERO,
        })
    }
}
