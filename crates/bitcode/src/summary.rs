//! What a linker needs to know about bitcode for any target and from any LLVM since 5: who made it, and its names.

use bstr::BString;
use tsugi_base::{Result, bail};

use crate::bail_damaged;
use crate::bitstream::{self, BlockInfo, Fields};
use crate::codes::block_id;
use crate::codes::global_code::{ALIAS, FUNCTION, IFUNC, VARIABLE};

#[derive(Default)]
pub struct Summary<'a> {
    /// Such as `LLVM22.1.2`.
    pub producer: BString,
    pub triple: BString,
    pub symbols: Vec<SummarySymbol<'a>>,
}

pub struct SummarySymbol<'a> {
    pub name: &'a [u8],
    pub is_function: bool,
    pub is_defined: bool,
    pub is_local: bool,
    /// Weak, link-once or common.
    pub is_weak: bool,
    /// What its `section` attribute says.
    pub section: Option<BString>,
}

/// Reads no function body.
pub fn summary(bytes: &[u8]) -> Result<Summary<'_>> {
    let (blocks, info) = (bitstream::top_level(bytes)?, BlockInfo::default());
    let mut strings: &[u8] = &[];
    for block in blocks.iter().filter(|block| block.id == block_id::STRINGS) {
        block.records(&info, |_, _, blob| {
            strings = blob;
            Ok(())
        })?;
    }
    let mut summary = Summary::default();
    for block in blocks.iter().filter(|block| matches!(block.id, block_id::IDENTIFICATION | block_id::MODULE)) {
        let mut sections = Vec::new();
        block.records(&info, |code, fields, _| {
            match (block.id, code) {
                (block_id::IDENTIFICATION, 1) => summary.producer = fields.text().into(),
                (block_id::MODULE, 2) => summary.triple = fields.text().into(),
                (block_id::MODULE, 5) => sections.push(BString::from(fields.text())),
                (block_id::MODULE, VARIABLE | FUNCTION | ALIAS | IFUNC) => {
                    summary.symbols.extend(symbol(code, fields, strings, &sections)?)
                }
                _ => {}
            }
            Ok(())
        })?;
    }
    if summary.triple.is_empty() {
        bail!("the bitcode names no target, or is cut short");
    }
    Ok(summary)
}

fn symbol<'a>(
    code: u64,
    mut fields: Fields,
    strings: &'a [u8],
    sections: &[BString],
) -> Result<Option<SummarySymbol<'a>>> {
    const APPENDING: u64 = 2;
    const AVAILABLE_ELSEWHERE: u64 = 12;
    let [start, length, _, _, contents, linkage] = fields.array()?;
    let name = name_in(strings, start, length)?;
    let (has_contents, section) = match code {
        VARIABLE => (contents != 0, fields.0.get(1)),
        FUNCTION => (contents == 0, fields.0.get(2)),
        _ => (true, None),
    };
    Ok((linkage != APPENDING && !name.is_empty()).then(|| SummarySymbol {
        name,
        is_function: code != VARIABLE,
        is_defined: has_contents && linkage != AVAILABLE_ELSEWHERE,
        is_local: matches!(linkage, 3 | 9 | 13 | 14),
        is_weak: matches!(linkage, 1 | 4 | 7 | 8 | 10 | 11 | 16..=19),
        section: section.and_then(|&number| sections.get((number as usize).checked_sub(1)?)).cloned(),
    }))
}

/// The name that a global's record gives by its place in the string table.
pub fn name_in(strings: &[u8], start: u64, length: u64) -> Result<&[u8]> {
    let Some(name) = strings.get(start as usize..).and_then(|rest| rest.get(..length as usize)) else {
        bail_damaged!("a name lies outside the string table");
    };
    // This byte says that the name takes no prefix, and ELF and WebAssembly have none.
    Ok(name.strip_prefix(b"\x01").unwrap_or(name))
}
