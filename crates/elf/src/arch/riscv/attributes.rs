//! `.riscv.attributes`: the output needs every extension that any input needs.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use tsugi_base::{Diagnostic, Diagnostics, Result};

use crate::arch::attributes::{Attributes, Vendor};
use crate::sections::Inputs;

const VENDOR: Vendor = Vendor { name: b"riscv", is_text: |tag| tag % 2 == 1, double_tag: None };
const STACK_ALIGNMENT: u64 = 4;
const ARCHITECTURE: u64 = 5;
const PRIVILEGED_VERSION: [u64; 3] = [8, 10, 12];
const CANONICAL_ORDER: &str = "iemafdqlcbkjtpvnh";

/// Each extension under the key that gives the canonical order, with its version.
type Extensions = BTreeMap<(usize, usize, String), (u32, u32)>;

pub fn merge(inputs: &Inputs, diagnostics: &Diagnostics) -> Result<Vec<u8>> {
    let (mut merged, mut extensions, mut privileged) = (Attributes::default(), Extensions::new(), [0; 3]);
    let mut stack_owner = None;
    for (file, attributes) in VENDOR.read_all(inputs)? {
        if let Some(text) = attributes.texts.get(&ARCHITECTURE) {
            add_extensions(&mut extensions, &text.to_str_lossy());
        }
        if let alignment @ 1.. = attributes.number(STACK_ALIGNMENT) {
            let (first, expected) = *stack_owner.get_or_insert((file, alignment));
            if alignment != expected {
                let (own, other) = (inputs.origins[file], inputs.origins[first]);
                diagnostics.report(Diagnostic::error(format!(
                    "{own} aligns the stack to {alignment} bytes, but {other} to {expected}"
                )));
            }
        }
        privileged = privileged.max(PRIVILEGED_VERSION.map(|tag| attributes.number(tag)));
        for (tag, value) in attributes.numbers {
            merged.numbers.insert(tag, value.max(merged.number(tag)));
        }
    }
    merged.numbers.extend(PRIVILEGED_VERSION.into_iter().zip(privileged));
    if !extensions.is_empty() {
        merged.texts.insert(ARCHITECTURE, spell(&extensions, inputs.target.is_64).into_bytes());
    }
    Ok(VENDOR.encode(&merged))
}

/// Reads a string such as `rv32i2p1_m2p0_zicsr2p0`.
fn add_extensions(extensions: &mut Extensions, architecture: &str) {
    let is_digit = |character: char| character.is_ascii_digit();
    for part in architecture.trim_start_matches("rv").trim_start_matches(is_digit).split('_') {
        let (stem, minor) = part
            .rsplit_once('p')
            .filter(|(stem, minor)| stem.ends_with(is_digit) && minor.chars().all(is_digit))
            .unwrap_or((part, "0"));
        let name = stem.trim_end_matches(is_digit);
        let version = (stem[name.len()..].parse().unwrap_or(0), minor.parse().unwrap_or(0));
        let rank = |letter: u8| CANONICAL_ORDER.find(char::from(letter)).unwrap_or(CANONICAL_ORDER.len());
        let (class, rank) = match name.as_bytes() {
            [] => continue,
            [b'z', second, ..] => (1, rank(*second)),
            [b's', _, ..] => (2, 0),
            [b'x', _, ..] => (3, 0),
            [letter, ..] => (0, rank(*letter)),
        };
        let known = extensions.entry((class, rank, name.to_owned())).or_default();
        *known = version.max(*known);
    }
}

fn spell(extensions: &Extensions, is_64: bool) -> String {
    let parts: Vec<String> =
        extensions.iter().map(|((.., name), (major, minor))| format!("{name}{major}p{minor}")).collect();
    format!("rv{}{}", if is_64 { 64 } else { 32 }, parts.join("_"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extensions_are_united_in_canonical_order() {
        let mut extensions = Extensions::new();
        add_extensions(&mut extensions, "rv32i2p0_c2p0_zba1p0_zve32x1p0");
        add_extensions(&mut extensions, "rv32i2p1_m2p0_zicsr2p0_xcv1p0");
        assert_eq!(spell(&extensions, false), "rv32i2p1_m2p0_c2p0_zicsr2p0_zba1p0_zve32x1p0_xcv1p0");
    }
}
