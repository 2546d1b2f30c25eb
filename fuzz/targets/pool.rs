//! Mergeable sections of any kind. The pool must find exactly the pieces that a plain map finds equal.

#![no_main]

use std::collections::HashMap;

use tsugi_base::pool::{Kind, pool, unpadded_length};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [shape, rest @ ..] = bytes else { return };
    let kind =
        Kind { entry_size: usize::from(shape & 7) + 1, alignment_log2: shape >> 3 & 7, is_strings: shape & 64 == 0 };
    let alignment = 1 << kind.alignment_log2;
    if !(kind.entry_size.is_multiple_of(alignment) || kind.is_strings && kind.entry_size.is_power_of_two()) {
        return;
    }
    // An input holds whole pieces.
    let complete = |input: &[u8]| {
        let size = input.len().next_multiple_of(kind.entry_size) + kind.entry_size;
        [input, &vec![0; size - input.len()]].concat()
    };
    let inputs: Vec<Vec<u8>> = rest.split(|&byte| byte == 0xff).map(complete).collect();
    let inputs: Vec<&[u8]> = inputs.iter().map(Vec::as_slice).collect();
    let (all, _) = pool(&inputs, kind);

    let (mut holders, mut slots) = (HashMap::new(), HashMap::new());
    for (input, pooled) in inputs.iter().zip(&all) {
        for piece in &pooled.distinct {
            assert!(slots.insert(piece.bytes(input), piece.slot).is_none(), "equal pieces share a slot");
            assert!(holders.insert(piece.slot, kind.alignment_log2_at(piece.start)).is_none(), "others do not");
        }
    }
    for (input, pooled) in inputs.iter().zip(&all) {
        let edges: Vec<usize> = pooled.starts.iter().chain([input.len()]).collect();
        assert_eq!((edges[0], edges.len()), (0, pooled.slots.len() + 1));
        for (index, (pair, slot)) in edges.windows(2).zip(&pooled.slots).enumerate() {
            let (start, padded) = (pair[0] as u32, &input[pair[0]..pair[1]]);
            let length = if kind.is_strings { unpadded_length(padded, kind.entry_size) } else { kind.entry_size };
            assert_eq!(slots.get(&padded[..length]), Some(slot));
            assert!(holders[slot] >= kind.alignment_log2_at(start), "no piece loses alignment");
            assert!((start..pair[1] as u32).all(|offset| pooled.starts.piece_at(offset) == (index, start)));
        }
    }
});
