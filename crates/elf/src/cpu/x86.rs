//! What i386 and x86-64 have in common.

use super::{Features, Joining};
use crate::format::{Applied, Problem, SymbolPlace};
use crate::image::{Image, Site};
use crate::inputs::SymbolKey;
use crate::target::{
    Constants, EarlySlots, FirmwareQuirks, FirstValue, IndirectOrder, SectionSymbols, StaticIndirect, StubShape, Use,
};

pub const FEATURES: Features = Features { property: 0xc000_0002, names: &["IBT", "SHSTK", "LAM_U48", "LAM_U57"] };

pub const FIRMWARE: FirmwareQuirks = FirmwareQuirks {
    interpreters: ["/lib/ld64.so.1"; 2],
    section_symbols: SectionSymbols::None,
    constants: Constants::Stay,
    early_slots: EarlySlots::Unlisted,
    drops_idle_got: true,
    plt_alignment: 16,
    makes_plt_first: true,
    names_protected_functions: false,
    table_symbols: &["_DYNAMIC", "_GLOBAL_OFFSET_TABLE_"],
    lists_tables_as_constants: false,
    leaves_words_to_loader: false,
    lists_symbols_with_slots: false,
    always_describes_relocations: false,
    has_old_defaults_on_bare_metal: false,
};

pub const UNKNOWN_SEQUENCE: Problem =
    Problem::Other("the instructions around it are not the sequence that the ABI gives");

pub fn joining_of(property: u32) -> Option<Joining> {
    match property {
        0xc000_0002..=0xc000_7fff => Some(Joining::Feature),
        0xc000_0001 | 0xc000_8000..=0xc000_ffff => Some(Joining::Need),
        0xc000_0000 | 0xc001_0000..=0xc001_7fff => Some(Joining::Use),
        _ => None,
    }
}

pub fn branch_before(before: &[u8]) -> Option<Use> {
    match before {
        [.., 0xe8] => Some(Use::Call),
        [.., 0xe9] | [.., 0x0f, 0x80..=0x8f] => Some(Use::Jump),
        _ => None,
    }
}

/// The symbol's size plus the addend.
pub fn size(site: &Site<'_>) -> Applied<u64> {
    let (inputs, key) = (site.image.inputs, site.key());
    match key {
        SymbolKey::Global(id) if site.value.is_dynamic && inputs.entry_of(id).place == SymbolPlace::Undefined => {
            Err(Problem::Other("no input defines the symbol, and leaving its size to the loader is not supported"))
        }
        _ => Ok(inputs.size_of(key).wrapping_add_signed(site.addend)),
    }
}

/// The six bytes of a call through the GOT as a direct call, and how many bytes earlier its operand then stands.
pub fn direct_call(callee: SymbolKey, image: &Image<'_>) -> ([u8; 6], usize) {
    let usual = ([0x67, 0xe8, 0, 0, 0, 0], 0);
    match image.options.dynamic.call_padding {
        None => usual,
        // Thread-local sequences are recognised by the usual prefix.
        Some(_) if image.inputs.name_of(callee).ends_with(b"__tls_get_addr") => usual,
        Some(padding) if padding.follows => ([0xe8, 0, 0, 0, 0, padding.byte], 1),
        Some(padding) => ([padding.byte, 0xe8, 0, 0, 0, 0], 0),
    }
}

pub fn static_indirect(stubs: StubShape, first_value: FirstValue) -> StaticIndirect {
    StaticIndirect {
        short_stubs: Some(stubs),
        alignment: stubs.size,
        first_value,
        order: IndirectOrder::Backwards,
        stubs_need_got: true,
        ..StaticIndirect::USUAL
    }
}
