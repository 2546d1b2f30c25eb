//! Gives common symbols their space: a block for each file and each kind of them, or in lld's dialect for each symbol.

use hashbrown::HashMap;
use object::elf;
use tsugi_layout::{FileId, InputSection, Switch, align_up};

use crate::inputs::{Common, Files, LARGE, SymbolId, Symbols, made_section};
use crate::options::{CommonOrder, Options};
use crate::quirks::gnu_order;

#[derive(Default)]
pub struct Commons {
    blocks: HashMap<FileId, Vec<InputSection<'static>>>,
    /// For each symbol, the position of its block among its file's, and its offset there.
    pub places: HashMap<SymbolId, (usize, u64)>,
}

impl Commons {
    pub fn allocate(files: &Files, symbols: &Symbols, options: &Options) -> Self {
        let mut sorted: Vec<(SymbolId, Common)> = symbols.commons.iter().map(|(&id, &common)| (id, common)).collect();
        let are_separate = options.dialect.has(Switch::CommonsFirst);
        if are_separate {
            sorted.sort_by_key(|&(id, _)| id);
        } else {
            gnu_order::sort(&mut sorted, files, symbols, |&(id, _)| id);
        }
        // Sorting tells alignments apart only up to 16 bytes when descending, and up to 32 when ascending.
        match options.common_order {
            Some(CommonOrder::Descending) => {
                sorted.sort_by_key(|(_, common)| std::cmp::Reverse(common.alignment.min(16)))
            }
            Some(CommonOrder::Ascending) => sorted.sort_by_key(|(_, common)| common.alignment.min(32)),
            None => {}
        }
        let mut commons = Self::default();
        for (id, Common { size, alignment, is_large }) in sorted {
            let resolution = symbols.resolutions[id];
            let Some(file) = resolution.file else { continue };
            let (name, flag): (&[u8], _) = match files[file].object.symbol(resolution.index).kind {
                elf::STT_TLS => (b".tcommon", elf::SHF_TLS.0),
                _ if is_large => (b"LARGE_COMMON", LARGE),
                _ => (b"COMMON", 0),
            };
            let blocks = commons.blocks.entry(file).or_default();
            let shared = (!are_separate).then(|| blocks.iter().position(|block| block.name == name));
            let position = shared.flatten().unwrap_or_else(|| {
                blocks.push(made_section(file, name, elf::SHT_NOBITS, elf::SHF_ALLOC.0 | elf::SHF_WRITE.0 | flag, 1));
                blocks.len() - 1
            });
            let block = &mut blocks[position];
            let offset = align_up(block.size, alignment);
            block.size = offset.saturating_add(size);
            block.alignment_log2 = block.alignment_log2.max(alignment.trailing_zeros() as u8);
            commons.places.insert(id, (position, offset));
        }
        commons
    }

    pub fn blocks_of(&self, file: FileId) -> &[InputSection<'static>] {
        self.blocks.get(&file).map_or(&[], Vec::as_slice)
    }
}
