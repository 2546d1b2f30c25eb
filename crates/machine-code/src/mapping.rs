//! Mapping symbols: the local symbols by which an assembler says what the bytes from there on are.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mapping<'a> {
    /// `$a`
    Arm,
    /// `$t`
    Thumb,
    /// `$d`
    Data,
    /// `$x`: AArch64 or RISC-V. The latter may name its ISA, as in `$xrv32i2p1_c2p0`; otherwise it has the file's.
    Code { isa: Option<&'a str> },
}

impl<'a> Mapping<'a> {
    /// Any of the names may go on with a dot and more text, which only makes it unique.
    pub fn parse(name: &'a [u8]) -> Option<Self> {
        match name.strip_prefix(b"$")?.split(|&byte| byte == b'.').next()? {
            b"a" => Some(Self::Arm),
            b"t" => Some(Self::Thumb),
            b"d" => Some(Self::Data),
            b"x" => Some(Self::Code { isa: None }),
            [b'x', isa @ ..] if isa.starts_with(b"rv") => Some(Self::Code { isa: Some(str::from_utf8(isa).ok()?) }),
            _ => None,
        }
    }

    /// The name, without any ISA.
    pub fn name(self) -> &'static str {
        match self {
            Self::Arm => "$a",
            Self::Thumb => "$t",
            Self::Data => "$d",
            Self::Code { .. } => "$x",
        }
    }
}

/// The ABIs keep every local name that starts with `$` for mapping symbols, including kinds that are yet to come.
pub fn is_reserved(name: &[u8]) -> bool {
    name.starts_with(b"$")
}

#[cfg(test)]
mod tests {
    use super::Mapping;

    #[test]
    fn a_suffix_needs_its_dot() {
        assert_eq!(Mapping::parse(b"$t.12"), Some(Mapping::Thumb));
        assert_eq!(Mapping::parse(b"$xrv32i2p1_c2p0.3"), Some(Mapping::Code { isa: Some("rv32i2p1_c2p0") }));
        assert_eq!(["$data", "$xyz", "$", "d"].map(|name| Mapping::parse(name.as_bytes())), [None; 4]);
    }
}
