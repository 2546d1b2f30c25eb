//! A hash of the hashes of a file's pieces, so that all threads can help. Build ids are made of it.

use rayon::prelude::*;

/// Every build id depends on this.
const PIECE_BYTES: usize = 1 << 20;

/// `of_whole` is given what `of_piece` makes of each piece, joined in order.
pub fn tree_hash<const SIZE: usize, Hash>(
    bytes: &[u8],
    of_piece: impl Fn(&[u8]) -> [u8; SIZE] + Send + Sync,
    of_whole: impl FnOnce(&[u8]) -> Hash,
) -> Hash {
    of_whole(bytes.par_chunks(PIECE_BYTES).map(of_piece).collect::<Vec<_>>().as_flattened())
}

#[cfg(test)]
mod tests {
    use super::tree_hash;

    #[test]
    fn pieces_are_one_mebibyte_and_stay_in_order() {
        let bytes = [vec![1; 1 << 20], vec![2; 1 << 20], vec![3; 5]].concat();
        let ends = |piece: &[u8]| [piece[0], piece[piece.len() - 1]];
        assert_eq!(tree_hash(&bytes, ends, <[u8]>::to_vec), [1, 1, 2, 2, 3, 3]);
    }
}
