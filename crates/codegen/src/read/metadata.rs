//! Metadata, of which only the module's flags and the weights of branches matter.

use tsugi_base::Result;
use tsugi_bitcode::bail_damaged;
use tsugi_bitcode::bitstream::{Block, BlockInfo, packed_lengths};

pub enum Item<'a> {
    String(&'a [u8]),
    /// The number of an IR value.
    Value(u64),
    /// The number of each member, plus one.
    Tuple(Vec<u64>),
    Other,
}

/// Adds a block's items to `items`, and returns the numbers of the tuples that are module flags.
pub fn read<'a>(block: Block<'a>, info: &BlockInfo, items: &mut Vec<Item<'a>>) -> Result<Vec<u64>> {
    let (mut name, mut flags) = (Vec::new(), Vec::new());
    block.records(info, |code, mut fields, blob| {
        match code {
            2 => items.push(Item::Value(fields.array::<2>()?[1])),
            3 => items.push(Item::Tuple(fields.0.to_vec())),
            4 => name = fields.text(),
            10 if name == b"llvm.module.flags" => flags = fields.0.to_vec(),
            // Named lists, kinds, attachments and indexes take no number.
            6 | 10 | 36 | 38 | 39 => {}
            35 => {
                let [count, start] = fields.array()?;
                let Some((lengths, mut text)) = blob.split_at_checked(start as usize) else {
                    bail_damaged!("the metadata strings are cut short");
                };
                for length in packed_lengths(lengths, count)? {
                    let Some(string) = text.split_off(..length as usize) else {
                        bail_damaged!("a metadata string is cut short");
                    };
                    items.push(Item::String(string));
                }
            }
            _ => items.push(Item::Other),
        }
        Ok(())
    })?;
    Ok(flags)
}

/// The members of a tuple. A function's items are numbered after the module's.
pub fn tuple<'a, 'b>(module: &'b [Item<'a>], function: &'b [Item<'a>], number: u64) -> Vec<&'b Item<'a>> {
    let item = |number: u64| module.iter().chain(function).nth(number as usize).unwrap_or(&Item::Other);
    match item(number) {
        Item::Tuple(members) => members.iter().take(8).map(|member| item(member.wrapping_sub(1))).collect(),
        _ => Vec::new(),
    }
}
