//! The core that a function is compiled for, and what its ABI, ilp32 or ilp32e, makes of it.

use tsugi_machine_code::riscv::{Extensions, Isa, Xlen};

use crate::register::{Reg, RegSet};

/// The extensions that the back end uses. Code for a core with others runs all the same.
const USED: Extensions = Extensions::from_bits_retain(
    Extensions::E.bits()
        | Extensions::M.bits()
        | Extensions::ZMMUL.bits()
        | Extensions::ZAAMO.bits()
        | Extensions::ZALRSC.bits()
        | Extensions::ZCA.bits()
        | Extensions::ZBA.bits()
        | Extensions::ZBB.bits()
        | Extensions::ZBS.bits(),
);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Core {
    pub(crate) extensions: Extensions,
}

impl Default for Core {
    fn default() -> Self {
        Self { extensions: Extensions::empty() }
    }
}

impl Core {
    /// Reads a value of `-march`, such as `rv32imac_zba`.
    pub fn parse(march: &str) -> Option<Self> {
        let isa = Isa::parse(march).filter(|isa| isa.xlen == Xlen::Rv32 && march[4..].starts_with(['i', 'e', 'g']))?;
        Some(Self { extensions: isa.extensions & USED })
    }

    /// Adds an extension by its name, if it is one that the back end uses.
    pub(crate) fn add(&mut self, name: &str) {
        if name.len() == 1 || name.starts_with('z') {
            self.extensions |= Self::parse(&format!("rv32i_{name}")).unwrap_or_default().extensions;
        }
    }

    pub(crate) fn isa(self) -> Isa {
        Isa { xlen: Xlen::Rv32, extensions: self.extensions }
    }

    /// RV32E, which has 16 registers and the ilp32e ABI.
    pub(crate) fn is_embedded(self) -> bool {
        self.extensions.contains(Extensions::E)
    }

    pub(crate) fn is_compressed(self) -> bool {
        self.extensions.contains(Extensions::ZCA)
    }

    pub(crate) fn has_atomics(self) -> bool {
        self.extensions.contains(Extensions::ZAAMO | Extensions::ZALRSC)
    }

    pub(crate) fn registers(self) -> RegSet {
        if self.is_embedded() { 0xffff } else { !0 }
    }

    /// `t2` or `t6`, which is never allocated: far stack slots and far jumps need a register after allocation.
    pub(crate) fn scratch(self) -> Reg {
        Reg(if self.is_embedded() { 7 } else { 31 })
    }

    pub(crate) fn argument_registers(self) -> u32 {
        if self.is_embedded() { 6 } else { 8 }
    }

    pub(crate) fn stack_alignment(self) -> u32 {
        if self.is_embedded() { 4 } else { 16 }
    }

    pub(crate) fn shortest_instruction(self) -> u32 {
        if self.is_compressed() { 2 } else { 4 }
    }

    /// As an object's attributes give it. `more` are extensions that the table counts as part of the base.
    pub(crate) fn architecture(self, more: &[&str]) -> String {
        let has = |wanted| self.extensions.contains(wanted);
        let parts = [
            (has(Extensions::M), "_m2p0"),
            (self.extensions.intersects(Extensions::ZAAMO | Extensions::ZALRSC), "_a2p1"),
            (has(Extensions::ZCA), "_c2p0"),
            (more.contains(&"zicsr"), "_zicsr2p0"),
            (more.contains(&"zifencei"), "_zifencei2p0"),
            (has(Extensions::ZMMUL) && !has(Extensions::M), "_zmmul1p0"),
            (has(Extensions::ZBA), "_zba1p0"),
            (has(Extensions::ZBB), "_zbb1p0"),
            (has(Extensions::ZBS), "_zbs1p0"),
        ];
        let base = if self.is_embedded() { "rv32e1p9" } else { "rv32i2p1" };
        parts.into_iter().filter(|part| part.0).fold(base.to_owned(), |text, part| text + part.1)
    }
}
