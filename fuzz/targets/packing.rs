//! Any bytes, as data to pack and as packed data.

#![no_main]

use tsugi_image::Packing;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for packing in [Packing::Zeros, Packing::Lz] {
        assert_eq!(packing.unpack(&packing.pack(bytes), bytes.len()).as_deref(), Some(bytes));
        if let [low, high, packed @ ..] = bytes {
            let size = usize::from(u16::from_le_bytes([*low, *high]));
            assert!(packing.unpack(packed, size).is_none_or(|made| made.len() == size));
        }
    }
});
