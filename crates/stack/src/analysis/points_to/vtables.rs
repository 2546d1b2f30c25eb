//! Finds the vtables of C++ and Rust.
//!
//! A pointer to one points to a fixed place in it, and its entries are loaded only to be called. So when the pointer
//! escapes, a call through an escaped pointer still reaches only the entries at its own offset.

use std::ops::Range;

use crate::analysis::origins::Origin;
use crate::analysis::roles;
use crate::analysis::whole::Whole;
use crate::program::SymbolKind;

/// For each piece, whether it is one.
pub fn find(whole: Whole) -> Vec<bool> {
    let is_vtable = |piece| {
        whole.image.is_constant(Range::clone(piece).start) && (is_of_cpp(whole, piece) || is_of_rust(whole, piece))
    };
    whole.image.pieces.iter().map(is_vtable).collect()
}

fn is_of_cpp(whole: Whole, piece: &Range<u64>) -> bool {
    let symbols = whole.image.symbols_at(piece.start);
    symbols.iter().any(|it| it.name.starts_with(b"_ZTV") && it.size == piece.end - piece.start)
}

/// It has no name, and holds a destructor or 0, a size, an alignment, and then methods.
fn is_of_rust(whole: Whole, piece: &Range<u64>) -> bool {
    let Whole { image, code, origins, .. } = whole;
    let word = u64::from(image.abi.word);
    let is_rust_function = |index: usize| {
        let Origin::Function(function) = origins.all[index] else { return false };
        let symbols = image.symbols_at(code.functions[function as usize].extent.start);
        symbols.iter().any(|it| roles::is_of_rust(it.name))
    };
    let numbers = piece.start.saturating_add(word)..piece.start.saturating_add(3 * word);
    let methods = numbers.end..piece.end;
    !image.references_in(&methods).is_empty()
        && image.references_in(&numbers).is_empty()
        && image.references_in(piece).all(is_rust_function)
        && image.read(numbers.end - word, image.abi.word, false).is_some_and(|alignment| alignment.count_ones() == 1)
        && image.symbols_in(piece).iter().all(|symbol| symbol.kind != SymbolKind::Object)
}
