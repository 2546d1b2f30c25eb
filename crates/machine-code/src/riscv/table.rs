//! Every RISC-V instruction, once, for decoding, encoding and printing.
//!
//! A row has the operation, the mnemonic, the bits with all operands zero, the shape, the extensions that it needs, and
//! the width of register that it is confined to. Where two rows match the same bits, the earlier one holds.

use super::isa::{Extensions, Xlen};
use super::shapes::*;

pub(super) struct Row {
    pub op: Op,
    pub mnemonic: &'static str,
    pub bits: u32,
    pub shape: &'static Shape,
    pub needs: Extensions,
    pub only: Option<Xlen>,
}

macro_rules! row {
    ($op:ident $mnemonic:literal $bits:literal $shape:ident [$($extension:ident)*] $($xlen:ident)?) => {
        Row {
            op: Op::$op,
            mnemonic: $mnemonic,
            bits: $bits,
            shape: &$shape,
            needs: Extensions::empty()$(.union(Extensions::$extension))*,
            only: [$(Some(Xlen::$xlen),)? None][0],
        }
    };
}

macro_rules! table {
    (
        operations { $($op:ident $mnemonic:literal $bits:literal $shape:ident $needs:tt $($xlen:ident)?;)* }
        further_forms { $($op2:ident $mnemonic2:literal $bits2:literal $shape2:ident $needs2:tt $($xlen2:ident)?;)* }
    ) => {
        /// A compressed instruction has the operation that it expands to. An operation's number is its first row.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op {
            $($op,)*
            Unknown,
        }

        pub(super) static ROWS: &[Row] = &[
            $(row!($op $mnemonic $bits $shape $needs $($xlen)?),)*
            row!(Unknown "<unknown>" 0xffff_ffff BARE []),
            $(row!($op2 $mnemonic2 $bits2 $shape2 $needs2 $($xlen2)?),)*
        ];
    };
}

table! {
    operations {
        Lui "lui" 0x0000_0037 U [];
        Auipc "auipc" 0x0000_0017 U [];
        Jal "jal" 0x0000_006f J [];
        Jalr "jalr" 0x0000_0067 LOAD [];
        Beq "beq" 0x0000_0063 B [];
        Bne "bne" 0x0000_1063 B [];
        Blt "blt" 0x0000_4063 B [];
        Bge "bge" 0x0000_5063 B [];
        Bltu "bltu" 0x0000_6063 B [];
        Bgeu "bgeu" 0x0000_7063 B [];
        Lb "lb" 0x0000_0003 LOAD [];
        Lh "lh" 0x0000_1003 LOAD [];
        Lw "lw" 0x0000_2003 LOAD [];
        Ld "ld" 0x0000_3003 LOAD [] Rv64;
        Lbu "lbu" 0x0000_4003 LOAD [];
        Lhu "lhu" 0x0000_5003 LOAD [];
        Lwu "lwu" 0x0000_6003 LOAD [] Rv64;
        Sb "sb" 0x0000_0023 STORE [];
        Sh "sh" 0x0000_1023 STORE [];
        Sw "sw" 0x0000_2023 STORE [];
        Sd "sd" 0x0000_3023 STORE [] Rv64;
        Addi "addi" 0x0000_0013 I [];
        Slti "slti" 0x0000_2013 I [];
        Sltiu "sltiu" 0x0000_3013 I [];
        Xori "xori" 0x0000_4013 I [];
        Ori "ori" 0x0000_6013 I [];
        Andi "andi" 0x0000_7013 I [];
        Slli "slli" 0x0000_1013 SHIFT [];
        Srli "srli" 0x0000_5013 SHIFT [];
        Srai "srai" 0x4000_5013 SHIFT [];
        Add "add" 0x0000_0033 R [];
        Sll "sll" 0x0000_1033 R [];
        Slt "slt" 0x0000_2033 R [];
        Sltu "sltu" 0x0000_3033 R [];
        Xor "xor" 0x0000_4033 R [];
        Srl "srl" 0x0000_5033 R [];
        Or "or" 0x0000_6033 R [];
        And "and" 0x0000_7033 R [];
        Sub "sub" 0x4000_0033 R [];
        Sra "sra" 0x4000_5033 R [];
        Addiw "addiw" 0x0000_001b I [] Rv64;
        Slliw "slliw" 0x0000_101b SHIFT_WORD [] Rv64;
        Srliw "srliw" 0x0000_501b SHIFT_WORD [] Rv64;
        Sraiw "sraiw" 0x4000_501b SHIFT_WORD [] Rv64;
        Addw "addw" 0x0000_003b R [] Rv64;
        Subw "subw" 0x4000_003b R [] Rv64;
        Sllw "sllw" 0x0000_103b R [] Rv64;
        Srlw "srlw" 0x0000_503b R [] Rv64;
        Sraw "sraw" 0x4000_503b R [] Rv64;

        Fence "fence" 0x0000_000f FENCE [];
        FenceTso "fence.tso" 0x8330_000f BARE [];
        FenceI "fence.i" 0x0000_100f BARE [];
        Ecall "ecall" 0x0000_0073 BARE [];
        Ebreak "ebreak" 0x0010_0073 BARE [];
        Unimp "unimp" 0xc000_1073 BARE [];
        Sret "sret" 0x1020_0073 BARE [];
        Mret "mret" 0x3020_0073 BARE [];
        Mnret "mnret" 0x7020_0073 BARE [];
        Dret "dret" 0x7b20_0073 BARE [];
        Wfi "wfi" 0x1050_0073 BARE [];
        SfenceVma "sfence.vma" 0x1200_0073 SOURCES [];
        Csrrw "csrrw" 0x0000_1073 CSR [];
        Csrrs "csrrs" 0x0000_2073 CSR [];
        Csrrc "csrrc" 0x0000_3073 CSR [];
        Csrrwi "csrrwi" 0x0000_5073 CSR_IMMEDIATE [];
        Csrrsi "csrrsi" 0x0000_6073 CSR_IMMEDIATE [];
        Csrrci "csrrci" 0x0000_7073 CSR_IMMEDIATE [];

        Mul "mul" 0x0200_0033 R [ZMMUL];
        Mulh "mulh" 0x0200_1033 R [ZMMUL];
        Mulhsu "mulhsu" 0x0200_2033 R [ZMMUL];
        Mulhu "mulhu" 0x0200_3033 R [ZMMUL];
        Div "div" 0x0200_4033 R [M];
        Divu "divu" 0x0200_5033 R [M];
        Rem "rem" 0x0200_6033 R [M];
        Remu "remu" 0x0200_7033 R [M];
        Mulw "mulw" 0x0200_003b R [ZMMUL] Rv64;
        Divw "divw" 0x0200_403b R [M] Rv64;
        Divuw "divuw" 0x0200_503b R [M] Rv64;
        Remw "remw" 0x0200_603b R [M] Rv64;
        Remuw "remuw" 0x0200_703b R [M] Rv64;

        LrW "lr.w" 0x1000_202f RESERVE [ZALRSC];
        ScW "sc.w" 0x1800_202f ATOMIC [ZALRSC];
        AmoaddW "amoadd.w" 0x0000_202f ATOMIC [ZAAMO];
        AmoswapW "amoswap.w" 0x0800_202f ATOMIC [ZAAMO];
        AmoxorW "amoxor.w" 0x2000_202f ATOMIC [ZAAMO];
        AmoorW "amoor.w" 0x4000_202f ATOMIC [ZAAMO];
        AmoandW "amoand.w" 0x6000_202f ATOMIC [ZAAMO];
        AmominW "amomin.w" 0x8000_202f ATOMIC [ZAAMO];
        AmomaxW "amomax.w" 0xa000_202f ATOMIC [ZAAMO];
        AmominuW "amominu.w" 0xc000_202f ATOMIC [ZAAMO];
        AmomaxuW "amomaxu.w" 0xe000_202f ATOMIC [ZAAMO];
        LrD "lr.d" 0x1000_302f RESERVE [ZALRSC] Rv64;
        ScD "sc.d" 0x1800_302f ATOMIC [ZALRSC] Rv64;
        AmoaddD "amoadd.d" 0x0000_302f ATOMIC [ZAAMO] Rv64;
        AmoswapD "amoswap.d" 0x0800_302f ATOMIC [ZAAMO] Rv64;
        AmoxorD "amoxor.d" 0x2000_302f ATOMIC [ZAAMO] Rv64;
        AmoorD "amoor.d" 0x4000_302f ATOMIC [ZAAMO] Rv64;
        AmoandD "amoand.d" 0x6000_302f ATOMIC [ZAAMO] Rv64;
        AmominD "amomin.d" 0x8000_302f ATOMIC [ZAAMO] Rv64;
        AmomaxD "amomax.d" 0xa000_302f ATOMIC [ZAAMO] Rv64;
        AmominuD "amominu.d" 0xc000_302f ATOMIC [ZAAMO] Rv64;
        AmomaxuD "amomaxu.d" 0xe000_302f ATOMIC [ZAAMO] Rv64;

        Flw "flw" 0x0000_2007 F_LOAD [F];
        Fsw "fsw" 0x0000_2027 F_STORE [F];
        FmaddS "fmadd.s" 0x0000_0043 F_FUSED [F];
        FmsubS "fmsub.s" 0x0000_0047 F_FUSED [F];
        FnmsubS "fnmsub.s" 0x0000_004b F_FUSED [F];
        FnmaddS "fnmadd.s" 0x0000_004f F_FUSED [F];
        FaddS "fadd.s" 0x0000_0053 F_ROUNDED [F];
        FsubS "fsub.s" 0x0800_0053 F_ROUNDED [F];
        FmulS "fmul.s" 0x1000_0053 F_ROUNDED [F];
        FdivS "fdiv.s" 0x1800_0053 F_ROUNDED [F];
        FsqrtS "fsqrt.s" 0x5800_0053 F_UNARY [F];
        FsgnjS "fsgnj.s" 0x2000_0053 F_EXACT [F];
        FsgnjnS "fsgnjn.s" 0x2000_1053 F_EXACT [F];
        FsgnjxS "fsgnjx.s" 0x2000_2053 F_EXACT [F];
        FminS "fmin.s" 0x2800_0053 F_EXACT [F];
        FmaxS "fmax.s" 0x2800_1053 F_EXACT [F];
        FleS "fle.s" 0xa000_0053 F_COMPARE [F];
        FltS "flt.s" 0xa000_1053 F_COMPARE [F];
        FeqS "feq.s" 0xa000_2053 F_COMPARE [F];
        FcvtWS "fcvt.w.s" 0xc000_0053 F_TO_INTEGER [F];
        FcvtSW "fcvt.s.w" 0xd000_0053 F_FROM_INTEGER [F];
        FcvtWuS "fcvt.wu.s" 0xc010_0053 F_TO_INTEGER [F];
        FcvtSWu "fcvt.s.wu" 0xd010_0053 F_FROM_INTEGER [F];
        FcvtLS "fcvt.l.s" 0xc020_0053 F_TO_INTEGER [F] Rv64;
        FcvtSL "fcvt.s.l" 0xd020_0053 F_FROM_INTEGER [F] Rv64;
        FcvtLuS "fcvt.lu.s" 0xc030_0053 F_TO_INTEGER [F] Rv64;
        FcvtSLu "fcvt.s.lu" 0xd030_0053 F_FROM_INTEGER [F] Rv64;
        FclassS "fclass.s" 0xe000_1053 F_MOVE_OUT [F];
        FmvXW "fmv.x.w" 0xe000_0053 F_MOVE_OUT [F];
        FmvWX "fmv.w.x" 0xf000_0053 F_MOVE_IN [F];

        Fld "fld" 0x0000_3007 F_LOAD [D];
        Fsd "fsd" 0x0000_3027 F_STORE [D];
        FmaddD "fmadd.d" 0x0200_0043 F_FUSED [D];
        FmsubD "fmsub.d" 0x0200_0047 F_FUSED [D];
        FnmsubD "fnmsub.d" 0x0200_004b F_FUSED [D];
        FnmaddD "fnmadd.d" 0x0200_004f F_FUSED [D];
        FaddD "fadd.d" 0x0200_0053 F_ROUNDED [D];
        FsubD "fsub.d" 0x0a00_0053 F_ROUNDED [D];
        FmulD "fmul.d" 0x1200_0053 F_ROUNDED [D];
        FdivD "fdiv.d" 0x1a00_0053 F_ROUNDED [D];
        FsqrtD "fsqrt.d" 0x5a00_0053 F_UNARY [D];
        FsgnjD "fsgnj.d" 0x2200_0053 F_EXACT [D];
        FsgnjnD "fsgnjn.d" 0x2200_1053 F_EXACT [D];
        FsgnjxD "fsgnjx.d" 0x2200_2053 F_EXACT [D];
        FminD "fmin.d" 0x2a00_0053 F_EXACT [D];
        FmaxD "fmax.d" 0x2a00_1053 F_EXACT [D];
        FleD "fle.d" 0xa200_0053 F_COMPARE [D];
        FltD "flt.d" 0xa200_1053 F_COMPARE [D];
        FeqD "feq.d" 0xa200_2053 F_COMPARE [D];
        FcvtWD "fcvt.w.d" 0xc200_0053 F_TO_INTEGER [D];
        FcvtDW "fcvt.d.w" 0xd200_0053 F_FROM_INTEGER [D];
        FcvtWuD "fcvt.wu.d" 0xc210_0053 F_TO_INTEGER [D];
        FcvtDWu "fcvt.d.wu" 0xd210_0053 F_FROM_INTEGER [D];
        FcvtLD "fcvt.l.d" 0xc220_0053 F_TO_INTEGER [D] Rv64;
        FcvtDL "fcvt.d.l" 0xd220_0053 F_FROM_INTEGER [D] Rv64;
        FcvtLuD "fcvt.lu.d" 0xc230_0053 F_TO_INTEGER [D] Rv64;
        FcvtDLu "fcvt.d.lu" 0xd230_0053 F_FROM_INTEGER [D] Rv64;
        FclassD "fclass.d" 0xe200_1053 F_MOVE_OUT [D];
        FmvXD "fmv.x.d" 0xe200_0053 F_MOVE_OUT [D] Rv64;
        FmvDX "fmv.d.x" 0xf200_0053 F_MOVE_IN [D] Rv64;
        FcvtSD "fcvt.s.d" 0x4010_0053 F_UNARY [D];
        FcvtDS "fcvt.d.s" 0x4200_0053 F_UNARY [D];

        Sh1add "sh1add" 0x2000_2033 R [ZBA];
        Sh2add "sh2add" 0x2000_4033 R [ZBA];
        Sh3add "sh3add" 0x2000_6033 R [ZBA];
        Sh1addUw "sh1add.uw" 0x2000_203b R [ZBA] Rv64;
        Sh2addUw "sh2add.uw" 0x2000_403b R [ZBA] Rv64;
        Sh3addUw "sh3add.uw" 0x2000_603b R [ZBA] Rv64;
        AddUw "add.uw" 0x0800_003b R [ZBA] Rv64;
        SlliUw "slli.uw" 0x0800_101b SHIFT [ZBA] Rv64;
        Andn "andn" 0x4000_7033 R [ZBB];
        Orn "orn" 0x4000_6033 R [ZBB];
        Xnor "xnor" 0x4000_4033 R [ZBB];
        Min "min" 0x0a00_4033 R [ZBB];
        Minu "minu" 0x0a00_5033 R [ZBB];
        Max "max" 0x0a00_6033 R [ZBB];
        Maxu "maxu" 0x0a00_7033 R [ZBB];
        Rol "rol" 0x6000_1033 R [ZBB];
        Ror "ror" 0x6000_5033 R [ZBB];
        Clz "clz" 0x6000_1013 UNARY [ZBB];
        Ctz "ctz" 0x6010_1013 UNARY [ZBB];
        Cpop "cpop" 0x6020_1013 UNARY [ZBB];
        SextB "sext.b" 0x6040_1013 UNARY [ZBB];
        SextH "sext.h" 0x6050_1013 UNARY [ZBB];
        Rori "rori" 0x6000_5013 SHIFT [ZBB];
        OrcB "orc.b" 0x2870_5013 UNARY [ZBB];
        ZextH "zext.h" 0x0800_4033 UNARY [ZBB] Rv32;
        Rev8 "rev8" 0x6980_5013 UNARY [ZBB] Rv32;
        Clzw "clzw" 0x6000_101b UNARY [ZBB] Rv64;
        Ctzw "ctzw" 0x6010_101b UNARY [ZBB] Rv64;
        Cpopw "cpopw" 0x6020_101b UNARY [ZBB] Rv64;
        Rolw "rolw" 0x6000_103b R [ZBB] Rv64;
        Rorw "rorw" 0x6000_503b R [ZBB] Rv64;
        Roriw "roriw" 0x6000_501b SHIFT_WORD [ZBB] Rv64;
        Bclr "bclr" 0x4800_1033 R [ZBS];
        Bclri "bclri" 0x4800_1013 SHIFT [ZBS];
        Bext "bext" 0x4800_5033 R [ZBS];
        Bexti "bexti" 0x4800_5013 SHIFT [ZBS];
        Binv "binv" 0x6800_1033 R [ZBS];
        Binvi "binvi" 0x6800_1013 SHIFT [ZBS];
        Bset "bset" 0x2800_1033 R [ZBS];
        Bseti "bseti" 0x2800_1013 SHIFT [ZBS];
        CzeroEqz "czero.eqz" 0x0e00_5033 R [ZICOND];
        CzeroNez "czero.nez" 0x0e00_7033 R [ZICOND];

        CmPush "cm.push" 0xb802 CM_PUSH [ZCMP];
        CmPop "cm.pop" 0xba02 CM_POP [ZCMP];
        CmPopretz "cm.popretz" 0xbc02 CM_POP [ZCMP];
        CmPopret "cm.popret" 0xbe02 CM_POP [ZCMP];
        CmMvsa01 "cm.mvsa01" 0xac22 CM_MOVE [ZCMP];
        CmMva01s "cm.mva01s" 0xac62 CM_MOVE [ZCMP];
    }
    further_forms {
        ZextH "zext.h" 0x0800_403b UNARY [ZBB] Rv64;
        Rev8 "rev8" 0x6b80_5013 UNARY [ZBB] Rv64;

        Unimp "c.unimp" 0x0000 BARE [ZCA];
        Addi "c.addi4spn" 0x0000 C_ADDI4SPN [ZCA];
        Fld "c.fld" 0x2000 C_FLD [ZCD];
        Lw "c.lw" 0x4000 C_LW [ZCA];
        Flw "c.flw" 0x6000 C_FLW [ZCF] Rv32;
        Ld "c.ld" 0x6000 C_LD [ZCA] Rv64;
        Fsd "c.fsd" 0xa000 C_FSD [ZCD];
        Sw "c.sw" 0xc000 C_SW [ZCA];
        Fsw "c.fsw" 0xe000 C_FSW [ZCF] Rv32;
        Sd "c.sd" 0xe000 C_SD [ZCA] Rv64;
        Addi "c.nop" 0x0001 BARE [ZCA];
        Addi "c.addi" 0x0001 C_ADDI [ZCA];
        Jal "c.jal" 0x2001 C_JAL [ZCA] Rv32;
        Addiw "c.addiw" 0x2001 C_ADDIW [ZCA] Rv64;
        Addi "c.li" 0x4001 C_LI [ZCA];
        Addi "c.addi16sp" 0x6101 C_ADDI16SP [ZCA];
        Lui "c.lui" 0x6001 C_LUI [ZCA];
        Srli "c.srli" 0x8001 C_SHIFT [ZCA];
        Srai "c.srai" 0x8401 C_SHIFT [ZCA];
        Andi "c.andi" 0x8801 C_ANDI [ZCA];
        Sub "c.sub" 0x8c01 C_BINARY [ZCA];
        Xor "c.xor" 0x8c21 C_BINARY [ZCA];
        Or "c.or" 0x8c41 C_BINARY [ZCA];
        And "c.and" 0x8c61 C_BINARY [ZCA];
        Subw "c.subw" 0x9c01 C_BINARY [ZCA] Rv64;
        Addw "c.addw" 0x9c21 C_BINARY [ZCA] Rv64;
        Jal "c.j" 0xa001 C_J [ZCA];
        Beq "c.beqz" 0xc001 C_BRANCH [ZCA];
        Bne "c.bnez" 0xe001 C_BRANCH [ZCA];
        Slli "c.slli" 0x0002 C_SLLI [ZCA];
        Fld "c.fldsp" 0x2002 C_FLDSP [ZCD];
        Lw "c.lwsp" 0x4002 C_LWSP [ZCA];
        Flw "c.flwsp" 0x6002 C_FLWSP [ZCF] Rv32;
        Ld "c.ldsp" 0x6002 C_LDSP [ZCA] Rv64;
        Jalr "c.jr" 0x8002 C_JR [ZCA];
        Add "c.mv" 0x8002 C_MV [ZCA];
        Ebreak "c.ebreak" 0x9002 BARE [ZCA];
        Jalr "c.jalr" 0x9002 C_JALR [ZCA];
        Add "c.add" 0x9002 C_ADD [ZCA];
        Fsd "c.fsdsp" 0xa002 C_FSDSP [ZCD];
        Sw "c.swsp" 0xc002 C_SWSP [ZCA];
        Fsw "c.fswsp" 0xe002 C_FSWSP [ZCF] Rv32;
        Sd "c.sdsp" 0xe002 C_SDSP [ZCA] Rv64;

        Lbu "c.lbu" 0x8000 C_LB [ZCB];
        Lhu "c.lhu" 0x8400 C_LH [ZCB];
        Lh "c.lh" 0x8440 C_LH [ZCB];
        Sb "c.sb" 0x8800 C_SB [ZCB];
        Sh "c.sh" 0x8c00 C_SH [ZCB];
        Andi "c.zext.b" 0x9c61 C_ZEXT_B [ZCB];
        SextB "c.sext.b" 0x9c65 C_UNARY [ZCB ZBB];
        ZextH "c.zext.h" 0x9c69 C_UNARY [ZCB ZBB];
        SextH "c.sext.h" 0x9c6d C_UNARY [ZCB ZBB];
        AddUw "c.zext.w" 0x9c71 C_UNARY [ZCB ZBA] Rv64;
        Xori "c.not" 0x9c75 C_NOT [ZCB];
        Mul "c.mul" 0x9c41 C_BINARY [ZCB ZMMUL];
    }
}
