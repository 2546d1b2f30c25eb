//! UF2, which a bootloader takes as a file on a USB drive: blocks of 512 bytes, each with one page of the image.

use std::ops::Range;

use crate::memory::Memory;

/// Other sizes are allowed, but some bootloaders pass over such blocks in silence, and over those that are not aligned.
pub const PAGE: u64 = 256;

const BLOCK: usize = 512;
const FIRST_MAGIC: [u32; 2] = [0x0a32_4655, 0x9e5d_5157];
const LAST_MAGIC: u32 = 0x0ab1_6f30;
const HAS_FAMILY: u32 = 0x2000;

/// The specification's names for chips with an Arm or RISC-V core.
pub const FAMILIES: &[(&str, u32)] = &[
    ("AT32F415", 0xa0c9_7b8e),
    ("BK7231N", 0x7b3e_f230),
    ("BK7231U", 0x675a_40b0),
    ("BK7251", 0x6a82_cc42),
    ("BL602", 0xde12_70b7),
    ("CH32V", 0x699b_62ec),
    ("CSK4", 0x4f6a_ce52),
    ("CSK6", 0x6e73_48a8),
    ("ESP32C2", 0x2b88_d29c),
    ("ESP32C3", 0xd42b_a06c),
    ("ESP32C5", 0xf71c_0343),
    ("ESP32C6", 0x540d_df62),
    ("ESP32C61", 0x77d8_50c4),
    ("ESP32H2", 0x3327_26f6),
    ("ESP32H21", 0xb6dd_00af),
    ("ESP32H4", 0x9e0b_aa8a),
    ("ESP32P4", 0x3d30_8e94),
    ("ESP32S31", 0x3101_f7c1),
    ("GD32F350", 0x31d2_28c6),
    ("GD32VF103", 0x9af0_3e33),
    ("KL32L2", 0x7f83_e793),
    ("LPC55", 0x2abc_77ec),
    ("M0SENSE", 0x11de_784a),
    ("MaixPlay-U4", 0x4b68_4d71),
    ("MAX32650", 0xd63f_8632),
    ("MAX32666", 0xf0c3_0d71),
    ("MAX32690", 0x7410_520a),
    ("MAX78002", 0x91d3_fd18),
    ("MIMXRT10XX", 0x4fb2_d5bd),
    ("NRF52", 0x1b57_745f),
    ("NRF52820", 0x820d_9a5f),
    ("NRF52832xxAA", 0x7272_1d4e),
    ("NRF52832xxAB", 0x6f75_2678),
    ("NRF52833", 0x621e_937a),
    ("NRF52840", 0xada5_2840),
    ("PY32F071-UVK5-V3", 0x7d7a_66ef),
    ("RA4M1", 0x7be8_976d),
    ("RP2040", 0xe48b_ff56),
    ("RP2350_ARM_NS", 0xe48b_ff5b),
    ("RP2350_ARM_S", 0xe48b_ff59),
    ("RP2350_RISCV", 0xe48b_ff5a),
    ("RP2XXX_ABSOLUTE", 0xe48b_ff57),
    ("RP2XXX_DATA", 0xe48b_ff58),
    ("RTL8710A", 0x9fff_d543),
    ("RTL8710B", 0x22e0_d6fc),
    ("RTL8720C", 0xe08f_7564),
    ("RTL8720D", 0x3379_cfe2),
    ("RZA1LU", 0x9517_422f),
    ("SAMD21", 0x68ed_2b88),
    ("SAMD51", 0x5511_4460),
    ("SAML21", 0x1851_780a),
    ("STM32F0", 0x6478_24b6),
    ("STM32F1", 0x5ee2_1072),
    ("STM32F2", 0x5d1a_0a2e),
    ("STM32F3", 0x6b84_6188),
    ("STM32F4", 0x5775_5a57),
    ("STM32F407", 0x6d09_22fa),
    ("STM32F407VG", 0x8fb0_60fe),
    ("STM32F411xC", 0x06d1_097b),
    ("STM32F411xE", 0x2dc3_09c5),
    ("STM32F7", 0x53b8_0f00),
    ("STM32G0", 0x300f_5633),
    ("STM32G4", 0x4c71_240a),
    ("STM32H5", 0x4e8f_1c5d),
    ("STM32H7", 0x6db6_6082),
    ("STM32L0", 0x202e_3a91),
    ("STM32L1", 0x1e1f_432d),
    ("STM32L4", 0x00ff_6919),
    ("STM32L5", 0x0424_0bdf),
    ("STM32WB", 0x70d1_6653),
    ("STM32WL", 0x2146_0ff0),
    ("XR809", 0x51e9_03a8),
];

pub fn family_named(name: &str) -> Option<u32> {
    let plain = |name: &str| name.replace('-', "_").to_ascii_uppercase();
    FAMILIES.iter().find(|(own, _)| plain(own) == plain(name)).map(|&(_, id)| id)
}

/// The whole pages that hold a range.
pub(crate) fn pages_of(range: Range<u64>) -> Range<u64> {
    range.start / PAGE * PAGE..range.end.checked_next_multiple_of(PAGE).unwrap_or(u64::MAX)
}

/// Family 0 is none.
pub(crate) fn blocks(memory: &Memory<'_>, family: u32) -> Vec<u8> {
    let mut pages: Vec<u64> = memory.ranges().flat_map(|range| pages_of(range).step_by(PAGE as usize)).collect();
    pages.dedup();
    let flags = if family == 0 { 0 } else { HAS_FAMILY };
    let mut file = vec![0; pages.len() * BLOCK];
    for ((block, &page), number) in file.chunks_exact_mut(BLOCK).zip(&pages).zip(0..) {
        let fields = [flags, page as u32, PAGE as u32, number, pages.len() as u32, family];
        let header: Vec<u8> = FIRST_MAGIC.into_iter().chain(fields).flat_map(u32::to_le_bytes).collect();
        block[..header.len()].copy_from_slice(&header);
        memory.read(page, &mut block[header.len()..][..PAGE as usize]);
        block[BLOCK - 4..].copy_from_slice(&LAST_MAGIC.to_le_bytes());
    }
    file
}
