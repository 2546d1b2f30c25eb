//! Signed pointers, of the PAuth ABI.
//!
//! The keys exist only at run time, so each such pointer gets a run-time relocation, even in a static program. Its word
//! holds no address in the file: the upper half tells the loader which key and which discriminator to sign with.

use object::elf::{self, RelocationType};
use tsugi_layout::SectionId;

use super::{put_address, put_low, put_page, put_words};
use crate::format::{Applied, Problem, load, signed, store};
use crate::image::{SLOT_WITH_ADDEND, Site};
use crate::target::{Signing, Slot, Use};

const ABS64: RelocationType = RelocationType(0x244);
const GOT_LD_PREL19: RelocationType = RelocationType(0x24d);
const ADR_GOT_PAGE: RelocationType = RelocationType(0x24e);
const LD64_GOT_LO12_NC: RelocationType = RelocationType(0x24f);
const GOT_ADD_LO12_NC: RelocationType = RelocationType(0x251);
const GOT_ADR_PREL_LO21: RelocationType = RelocationType(0x252);
const TLSDESC_ADR_PAGE21: RelocationType = RelocationType(0x253);
const TLSDESC_LD64_LO12: RelocationType = RelocationType(0x254);
const TLSDESC_ADD_LO12: RelocationType = RelocationType(0x255);

/// The address of the word is part of the discriminator.
const BY_ADDRESS: u64 = 1 << 63;
const KEY_DA: u64 = 2 << 60;

pub const SIGNING: Signing = Signing {
    relative: RelocationType(0x411),
    pointer: ABS64,
    address_slot: RelocationType(0x412),
    descriptor: RelocationType(0x413),
    function_schema: BY_ADDRESS,
    data_schema: BY_ADDRESS | KEY_DA,
};

pub fn use_of(kind: RelocationType) -> Option<Use> {
    Some(match kind {
        ABS64 => Use::SignedPointer,
        GOT_LD_PREL19 | ADR_GOT_PAGE | LD64_GOT_LO12_NC | GOT_ADD_LO12_NC | GOT_ADR_PREL_LO21 => {
            Use::Slot(Slot::SignedAddress)
        }
        TLSDESC_ADR_PAGE21 | TLSDESC_LD64_LO12 | TLSDESC_ADD_LO12 => Use::Slot(Slot::SignedDescriptor),
        _ => return None,
    })
}

pub fn apply(used: Use, section: SectionId, site: &Site<'_>, out: &mut [u8]) -> Applied {
    let (at, image) = (site.at, site.image);
    let Use::Slot(slot) = used else {
        // A null pointer is not signed, and no loader sees debug information.
        let is_plain = site.value.is_missing() || !image.inputs.sections[section].has(elf::SHF_ALLOC);
        return if is_plain { store(out, at, site.target(), 8) } else { load(out, at, 8).map(drop) };
    };
    if site.addend != 0 {
        return Err(SLOT_WITH_ADDEND);
    }
    let address = image.got.slot_address(slot.of(site.key()), image).ok_or(Problem::NoGot)?;
    match site.relocation.kind {
        ADR_GOT_PAGE | TLSDESC_ADR_PAGE21 => put_page(site, out, address),
        LD64_GOT_LO12_NC | TLSDESC_LD64_LO12 => put_low(out, at, address as i64, 3),
        GOT_LD_PREL19 => put_words(out, at, site.distance_to(address), 19, 5),
        GOT_ADR_PREL_LO21 => put_address(out, at, signed(site.distance_to(address), 21)?),
        _ => put_low(out, at, address as i64, 0),
    }
}
