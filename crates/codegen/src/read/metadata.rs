//! Blocks of metadata, which a module and each of its functions may have.

use tsugi_base::Result;
use tsugi_bitcode::bail_damaged;
use tsugi_bitcode::bitstream::{Block, BlockInfo, packed_lengths};

use crate::ir::metadata::{Item, ItemId, kind};
use crate::unsupported;

/// The kind of attachment that is debug information.
pub const DEBUG: u64 = 0;

/// What the module's block names.
#[derive(Default)]
pub struct Roots {
    pub flags: Vec<ItemId>,
    pub units: Vec<ItemId>,
    /// The number of a value, and its debug information.
    pub variables: Vec<(u64, ItemId)>,
}

/// Adds a block's items to `items`.
pub fn read(block: Block, info: &BlockInfo, items: &mut Vec<Item>, roots: &mut Roots) -> Result<()> {
    const DISTINCT_TUPLE: u64 = 5;
    let mut name = Vec::new();
    block.records(info, |code, mut fields, blob| {
        match code {
            2 => items.push(Item::Value(fields.array::<2>()?[1])),
            DISTINCT_TUPLE => items.push(Item::Node { kind: kind::TUPLE, fields: fields.0.into() }),
            4 => name = fields.text(),
            10 if name == b"llvm.module.flags" => roots.flags.extend(fields.0),
            10 if name == b"llvm.dbg.cu" => roots.units.extend(fields.0),
            10 if name == b"llvm.dependent-libraries" && !fields.is_empty() => {
                return Err(unsupported("libraries named by `#pragma comment(lib)`"));
            }
            10 if (name == b"llvm.linker.options" || name == b"llvm.embedded.objects") && !fields.is_empty() => {
                return Err(unsupported("linker options and objects that are embedded in bitcode"));
            }
            36 => {
                let value = fields.take()?;
                for pair in fields.0.chunks_exact(2) {
                    check_attachment(pair[0])?;
                    roots.variables.extend((pair[0] == DEBUG).then_some((value, pair[1])));
                }
            }
            // Named lists, kinds, attachments and indexes take no number.
            6 | 10 | 38 | 39 => {}
            35 => {
                let [count, start] = fields.array()?;
                let Some((lengths, mut text)) = blob.split_at_checked(start as usize) else {
                    bail_damaged!("the metadata strings are cut short");
                };
                for length in packed_lengths(lengths, count)? {
                    let Some(string) = text.split_off(..length as usize) else {
                        bail_damaged!("a metadata string is cut short");
                    };
                    items.push(Item::String(string.into()));
                }
            }
            _ => items.push(Item::Node { kind: code, fields: fields.0.into() }),
        }
        Ok(())
    })
}

/// Refuses the kinds of attachment that ask for something in the object. The rest are the optimiser's.
pub fn check_attachment(kind: u64) -> Result<()> {
    Err(unsupported(match kind {
        22 | 46 => "sections that are tied to another (`!associated`, as of -fsanitize-coverage)",
        32 => "signatures before functions (-fsanitize=function; add -fno-sanitize=function)",
        33 => "sections that are excluded from the link",
        36 => "type hashes before functions (-fsanitize=kcfi)",
        37 => "tables of code addresses (`!pcsections`)",
        _ => return Ok(()),
    }))
}
