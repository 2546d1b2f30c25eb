//! The terms in which the tables are written.
//!
//! A row's pattern has a character for each bit, the highest first: a digit, or a letter that a field reads. Two
//! letters need no field: `S` says whether the flags are set, and `c` is a branch's own condition.

use super::fields::Kind::{self, *};
use super::{Operand, PC, SP};

/// Named as its mnemonic. `addw`, `subw` and `movw` are forms of `Add`, `Sub` and `Mov`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[rustfmt::skip]
pub enum Op {
    Adc, Add, Adr, And, Asr, B, Bfc, Bfi, Bic, Bkpt, Bl, Blx, Blxns, Bx, Bxns, Cbnz, Cbz, Cdp, Cdp2, Clrex, Clz, Cmn,
    Cmp, Cpsid, Cpsie, Csdb, Dbg, Dmb, Dsb, Eor, Fldmiax, Fstmiax, Isb, It, Lda, Ldab, Ldaex, Ldaexb, Ldaexh, Ldah, Ldc,
    Ldc2, Ldc2l, Ldcl, Ldm, Ldmdb, Ldr, Ldrb, Ldrbt, Ldrd, Ldrex, Ldrexb, Ldrexh, Ldrh, Ldrht, Ldrsb, Ldrsbt, Ldrsh,
    Ldrsht, Ldrt, Lsl, Lsr, Mcr, Mcr2, Mcrr, Mcrr2, Mla, Mls, Mov, Movt, Mrc, Mrc2, Mrrc, Mrrc2, Mrs, Msr, Mul, Mvn,
    Nop, Orn, Orr, Pkhbt, Pkhtb, Pld, Pli, Pop, Pssbb, Push, Qadd, Qadd16, Qadd8, Qasx, Qdadd, Qdsub, Qsax, Qsub,
    Qsub16, Qsub8, Rbit, Rev, Rev16, Revsh, Ror, Rrx, Rsb, Sadd16, Sadd8, Sasx, Sbc, Sbfx, Sdiv, Sel, Sev, Sg, Shadd16,
    Shadd8, Shasx, Shsax, Shsub16, Shsub8, Smlabb, Smlabt, Smlad, Smladx, Smlal, Smlalbb, Smlalbt, Smlald, Smlaldx,
    Smlaltb, Smlaltt, Smlatb, Smlatt, Smlawb, Smlawt, Smlsd, Smlsdx, Smlsld, Smlsldx, Smmla, Smmlar, Smmls, Smmlsr,
    Smmul, Smmulr, Smuad, Smuadx, Smulbb, Smulbt, Smull, Smultb, Smultt, Smulwb, Smulwt, Smusd, Smusdx, Ssat, Ssat16,
    Ssax, Ssbb, Ssub16, Ssub8, Stc, Stc2, Stc2l, Stcl, Stl, Stlb, Stlex, Stlexb, Stlexh, Stlh, Stm, Stmdb, Str, Strb,
    Strbt, Strd, Strex, Strexb, Strexh, Strh, Strht, Strt, Sub, Svc, Sxtab, Sxtab16, Sxtah, Sxtb, Sxtb16, Sxth, Tbb,
    Tbh, Teq, Tst, Tt, Tta, Ttat, Ttt, Uadd16, Uadd8, Uasx, Ubfx, Udf, Udiv, Uhadd16, Uhadd8, Uhasx, Uhsax, Uhsub16,
    Uhsub8, Umaal, Umlal, Umull, Uqadd16, Uqadd8, Uqasx, Uqsax, Uqsub16, Uqsub8, Usad8, Usada8, Usat, Usat16, Usax,
    Usub16, Usub8, Uxtab, Uxtab16, Uxtah, Uxtb, Uxtb16, Uxth, Vabs, Vadd, Vcmp, Vcmpe, Vcvt, Vcvta, Vcvtb, Vcvtm, Vcvtn,
    Vcvtp, Vcvtr, Vcvtt, Vdiv, Vfma, Vfms, Vfnma, Vfnms, Vldmdb, Vldmia, Vldr, Vlldm, Vlstm, Vmaxnm, Vminnm, Vmla, Vmls,
    Vmov, Vmrs, Vmsr, Vmul, Vneg, Vnmla, Vnmls, Vnmul, Vpop, Vpush, Vrinta, Vrintm, Vrintn, Vrintp, Vrintr, Vrintx,
    Vrintz, Vseleq, Vselge, Vselgt, Vselvs, Vsqrt, Vstmdb, Vstmia, Vstr, Vsub, Wfe, Wfi, Yield, Unknown,
}

pub(super) struct Row {
    pub op: Op,
    pub pattern: &'static str,
    pub fields: &'static [Field],
    pub flags: Flags,
    pub is_barred_from_it: bool,
    /// The mnemonic, if it is not the operation's name.
    pub spelling: Option<&'static str>,
    /// What follows the mnemonic and the condition. `?` stands for `f32`, or `f64` if an operand is a double.
    pub types: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flags {
    ByBit,
    OutsideIt,
    Always,
}

#[derive(Clone, Copy)]
pub(super) struct Field {
    pub kind: Kind,
    pub is_read: bool,
    pub is_written: bool,
    /// Whether assembly language writes it.
    pub is_shown: bool,
}

pub(super) const fn row(op: Op, pattern: &'static str, fields: &'static [Field]) -> Row {
    Row { op, pattern, fields, flags: Flags::ByBit, is_barred_from_it: false, spelling: None, types: "" }
}

impl Row {
    pub const fn flags_outside_it(self) -> Self {
        Self { flags: Flags::OutsideIt, ..self }
    }

    pub const fn always_flags(self) -> Self {
        Self { flags: Flags::Always, ..self }
    }

    pub const fn outside_it(self) -> Self {
        Self { is_barred_from_it: true, ..self }
    }

    pub const fn spelled(self, mnemonic: &'static str) -> Self {
        Self { spelling: Some(mnemonic), ..self }
    }

    pub const fn typed(self, types: &'static str) -> Self {
        Self { types, ..self }
    }
}

pub(super) const fn input(kind: Kind) -> Field {
    Field { kind, is_read: true, is_written: false, is_shown: true }
}

pub(super) const fn output(kind: Kind) -> Field {
    Field { is_read: false, ..updated(kind) }
}

pub(super) const fn updated(kind: Kind) -> Field {
    Field { is_written: true, ..input(kind) }
}

pub(super) const fn hidden(kind: Kind) -> Field {
    Field { is_shown: false, ..input(kind) }
}

pub(super) const fn address(factor: u8) -> Field {
    input(Address(None, factor))
}

pub(super) const fn literal(factor: u8) -> Field {
    input(Address(Some(PC), factor))
}

pub(super) const UPPER_DOUBLES: Operand = Operand::FloatList { first: 16, count: 16, doubles: true };

pub(super) const RD: Field = output(Core('d'));
pub(super) const RD_OR_PC: Field = output(CoreOrPc('d'));
pub(super) const AGAIN: Field = hidden(Core('d'));
pub(super) const RN: Field = input(Core('n'));
pub(super) const RM: Field = input(Core('m'));
pub(super) const RM_OR_PC: Field = input(CoreOrPc('m'));
pub(super) const RA: Field = input(Core('a'));
pub(super) const RT: Field = input(Core('t'));
pub(super) const LOADED: Field = output(Core('t'));
pub(super) const LOADED_OR_PC: Field = output(CoreOrPc('t'));
pub(super) const SUM_LOW: Field = updated(Core('t'));
pub(super) const SUM_HIGH: Field = updated(Core('d'));
pub(super) const TO_SP: Field = output(Fixed(Operand::Register(SP)));
pub(super) const FROM_SP: Field = input(Fixed(Operand::Register(SP)));
pub(super) const SP_AGAIN: Field = hidden(Fixed(Operand::Register(SP)));
pub(super) const ZERO: Field = input(Fixed(Operand::Immediate(0)));
pub(super) const IMM: Field = input(Scaled('i', 1));
pub(super) const WORDS: Field = input(Scaled('i', 4));
pub(super) const LEFT: Field = input(LeftAmount);
pub(super) const RIGHT: Field = input(RightAmount);
pub(super) const SHIFTED: Field = input(Shifted('m'));
pub(super) const INDEXED: Field = input(Indexed(0));
pub(super) const BASE: Field = input(Base { loads: false });
pub(super) const FD: Field = output(Float('d'));
pub(super) const FN: Field = input(Float('n'));
pub(super) const FM: Field = input(Float('m'));
pub(super) const SD: Field = output(Single('d'));
pub(super) const SM: Field = input(Single('m'));
pub(super) const COPROCESSOR: Field = input(Coprocessor);
pub(super) const CRD: Field = input(CoprocessorRegister('d'));
