//! Which instructions a RISC-V core has. Vendors reuse the encodings of extensions that they lack, so it matters to
//! decoding too.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Xlen {
    Rv32,
    Rv64,
}

impl Xlen {
    pub fn bytes(self) -> u8 {
        match self {
            Self::Rv32 => 4,
            Self::Rv64 => 8,
        }
    }

    pub(crate) fn wrap(self, address: u64) -> u64 {
        address & u64::MAX >> (64 - 8 * self.bytes())
    }
}

bitflags::bitflags! {
    /// Zicsr, Zifencei and the privileged instructions count as part of the base, as they do in older ISA strings.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Extensions: u16 {
        /// Only 16 integer registers.
        const E = 1;
        const ZMMUL = 1 << 1;
        const M = 1 << 2;
        const ZAAMO = 1 << 3;
        const ZALRSC = 1 << 4;
        const F = 1 << 5;
        const D = 1 << 6;
        const ZCA = 1 << 7;
        const ZCF = 1 << 8;
        const ZCD = 1 << 9;
        const ZCB = 1 << 10;
        const ZCMP = 1 << 11;
        const ZBA = 1 << 12;
        const ZBB = 1 << 13;
        const ZBS = 1 << 14;
        const ZICOND = 1 << 15;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Isa {
    pub xlen: Xlen,
    pub extensions: Extensions,
}

impl Isa {
    /// For code that does not say what it was built for: all but Zcmp, whose encodings are also Zcd's.
    pub fn general(xlen: Xlen) -> Self {
        Self { xlen, extensions: Extensions::all() - Extensions::E - Extensions::ZCMP }
    }

    /// Reads `rv32imac_zba` or `rv32i2p1_m2p0`. Extensions that have no instructions here are passed over.
    pub fn parse(text: &str) -> Option<Self> {
        let (xlen, rest) = match text.split_at_checked(4)? {
            ("rv32", rest) => (Xlen::Rv32, rest),
            ("rv64", rest) => (Xlen::Rv64, rest),
            _ => return None,
        };
        let (mut extensions, mut has_c) = (Extensions::empty(), false);
        for part in rest.split('_') {
            let (letters, long_name) = part.split_at(part.find(['z', 's', 'x']).unwrap_or(part.len()));
            has_c |= letters.contains('c');
            extensions.extend(letters.split_inclusive(|_| true).map(implied_by));
            extensions |= implied_by(long_name.split(|letter: char| letter.is_ascii_digit()).next()?);
        }
        if has_c && extensions.contains(Extensions::F) {
            extensions |= Extensions::ZCF;
        }
        if has_c && extensions.contains(Extensions::D) && !extensions.contains(Extensions::ZCMP) {
            extensions |= Extensions::ZCD;
        }
        Some(Self { xlen, extensions })
    }
}

fn implied_by(name: &str) -> Extensions {
    use Extensions as X;
    match name {
        "e" => X::E,
        "g" => ["m", "a", "d"].into_iter().map(implied_by).collect(),
        "m" => X::M | X::ZMMUL,
        "a" => X::ZAAMO | X::ZALRSC,
        "f" => X::F,
        "d" => X::F | X::D,
        "b" => X::ZBA | X::ZBB | X::ZBS,
        "c" | "zca" => X::ZCA,
        "zmmul" => X::ZMMUL,
        "zaamo" => X::ZAAMO,
        "zalrsc" => X::ZALRSC,
        "zcf" => X::ZCA | X::ZCF,
        "zcd" => X::ZCA | X::ZCD,
        "zcb" => X::ZCA | X::ZCB,
        "zcmp" => X::ZCA | X::ZCMP,
        "zce" => X::ZCA | X::ZCB | X::ZCMP,
        "zba" => X::ZBA,
        "zbb" => X::ZBB,
        "zbs" => X::ZBS,
        "zicond" => X::ZICOND,
        _ => X::empty(),
    }
}
