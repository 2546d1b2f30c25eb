//! What a file of intermediate code says without a plugin: whose it is, and which names it has.

use bstr::{BString, ByteSlice};
use object::Endianness;
use object::elf::{FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use tsugi_base::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compiler {
    Gcc,
    Llvm,
}

/// LLVM's bitcode, or an ELF file with GCC's `.gnu.lto_` sections.
#[derive(Clone, Copy)]
pub struct Ir<'a> {
    pub compiler: Compiler,
    pub bytes: &'a [u8],
}

pub struct Name<'a> {
    pub text: &'a [u8],
    pub is_defined: bool,
    pub is_local: bool,
    /// Weak, link-once or common.
    pub is_weak: bool,
    /// GCC does not say this of a local name.
    pub is_function: bool,
    /// The section that the source asks for. Only LLVM says.
    pub section: Option<BString>,
}

impl<'a> Ir<'a> {
    pub fn of_bitcode(bytes: &'a [u8]) -> Option<Self> {
        tsugi_bitcode::is_bitcode(bytes).then_some(Self { compiler: Compiler::Llvm, bytes })
    }

    /// The first part of bitcode's target triple, such as `riscv32`.
    pub fn architecture(self) -> Option<String> {
        let triple = tsugi_bitcode::summary(Self::of_bitcode(self.bytes)?.bytes).ok()?.triple;
        Some(triple.split_str("-").next()?.to_str_lossy().into())
    }

    /// The major version of the LLVM that wrote bitcode.
    pub fn llvm_version(self) -> Option<u32> {
        let producer = tsugi_bitcode::summary(Self::of_bitcode(self.bytes)?.bytes).ok()?.producer;
        producer.strip_prefix(b"LLVM")?.split_str(".").next()?.to_str().ok()?.parse().ok()
    }

    /// `file` is for messages. Names that only inline assembly has are missing.
    pub fn names(self, file: &dyn std::fmt::Display) -> Result<Vec<Name<'a>>> {
        if self.compiler == Compiler::Gcc {
            let names = gcc_names::<FileHeader32<Endianness>>(self.bytes)
                .or_else(|| gcc_names::<FileHeader64<Endianness>>(self.bytes));
            return names.ok_or_else(|| Error::new(format!("{file}: GCC's table of symbols is damaged")));
        }
        let summary = tsugi_bitcode::summary(self.bytes).map_err(|mut error| {
            error.0.iter_mut().for_each(|each| each.message = format!("{file}: {}", each.message));
            error
        })?;
        let name = |symbol: tsugi_bitcode::SummarySymbol<'a>| Name {
            text: symbol.name,
            is_defined: symbol.is_defined,
            is_local: symbol.is_local,
            is_weak: symbol.is_weak,
            is_function: symbol.is_function,
            section: symbol.section,
        };
        Ok(summary.symbols.into_iter().map(name).collect())
    }
}

/// The globals are in a table. Locals show only in the names of the sections that hold bodies and initial values.
fn gcc_names<Header: FileHeader<Endian = Endianness>>(bytes: &[u8]) -> Option<Vec<Name<'_>>> {
    /// The kind, the visibility, the size and a slot number.
    const FIXED_FIELDS: usize = 1 + 1 + 8 + 4;
    let header = Header::parse(bytes).ok()?;
    let order = header.endian().ok()?;
    let sections = header.sections(order, bytes).ok()?;
    let (mut names, mut is_function, mut with_bodies) = (Vec::new(), Vec::new(), Vec::new());
    for section in sections.iter() {
        let Some(title) = sections.section_name(order, section).ok()?.strip_prefix(b".gnu.lto_") else { continue };
        let mut data = section.data(order, bytes).ok()?;
        if title.starts_with(b".symtab") {
            while let Some((text, rest)) = data.split_once_str(b"\0") {
                let (fields, rest) = rest.split_once_str(b"\0")?.1.split_at_checked(FIXED_FIELDS)?;
                let (is_defined, is_weak) = (!matches!(fields[0], 2 | 3), matches!(fields[0], 1 | 3 | 4));
                names.push(Name { text, is_defined, is_local: false, is_weak, is_function: false, section: None });
                data = rest;
            }
        } else if title.starts_with(b".ext_symtab") {
            is_function.extend(data.iter().skip(1).step_by(2).map(|&kind| kind == 1));
        } else if !title.starts_with(b".") {
            with_bodies.extend(title.rsplitn_str(3, ".").nth(2));
        }
    }
    names.iter_mut().zip(is_function).for_each(|(name, is_function)| name.is_function = is_function);
    let globals: std::collections::HashSet<&[u8]> = names.iter().map(|name| name.text).collect();
    let local =
        |text| Name { text, is_defined: true, is_local: true, is_weak: false, is_function: false, section: None };
    names.extend(with_bodies.into_iter().filter(|text| !globals.contains(text)).map(local));
    Some(names)
}
