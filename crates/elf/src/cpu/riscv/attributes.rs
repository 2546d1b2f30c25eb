//! `.riscv.attributes`: the output needs every extension that any input needs.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use tsugi_base::{Diagnostic, Diagnostics, Result};
use tsugi_layout::FileId;

use crate::cpu::attributes::{Attributes, Vendor};
use crate::inputs::Inputs;
use crate::options::Options;

const VENDOR: Vendor = Vendor { name: b"riscv", is_text: |tag| tag % 2 == 1, double_tag: None };
const STACK_ALIGNMENT: u64 = 4;
const ARCHITECTURE: u64 = 5;
const PRIVILEGED_VERSION: [u64; 3] = [8, 10, 12];
const ATOMIC_ABI: u64 = 14;
const GP_USE: u64 = 16;
const A6C: u64 = 1;
const A7: u64 = 3;
const CANONICAL_ORDER: &str = "iemafdqlcbkjtpvnh";

/// Each extension under the key that gives the canonical order, with its version.
type Extensions = BTreeMap<(usize, usize, String), (u32, u32)>;

#[derive(Clone)]
pub struct Merged {
    pub bytes: Vec<u8>,
    /// All the extensions, as in `rv32i2p1_m2p0`.
    pub architecture: String,
    /// Some code keeps something else than the global pointer in `gp`.
    pub repurposes_gp: bool,
}

/// What an object says of the things on which all must agree.
fn claims(attributes: &Attributes) -> [Option<String>; 3] {
    let stack = Some(attributes.number(STACK_ALIGNMENT)).filter(|&alignment| alignment != 0);
    let atomics = match attributes.number(ATOMIC_ABI) {
        A6C => Some("A6C"),
        A7 => Some("A7"),
        _ => None,
    };
    let gp = match attributes.number(GP_USE) {
        0 => None,
        1 => Some("the global pointer".to_owned()),
        2 => Some("the shadow stack pointer".to_owned()),
        3 => Some("a temporary".to_owned()),
        other => Some(format!("platform register {other}")),
    };
    [
        stack.map(|alignment| format!("aligns the stack to {alignment} bytes")),
        atomics.map(|name| format!("has the atomic ABI {name}")),
        gp.map(|role| format!("uses gp as {role}")),
    ]
}

/// The side that an object takes wherever two extensions give the same encodings different meanings.
fn choices(extensions: &Extensions) -> [Option<&'static str>; 5] {
    let has = |names: &[&str]| extensions.keys().any(|(.., name)| names.contains(&name.as_str()));
    let either = |sides: [(bool, &'static str); 2]| sides.into_iter().find(|side| side.0).map(|side| side.1);
    let has_vectors = extensions.keys().any(|(.., name)| name == "v" || name.starts_with("zve"));
    [
        either([
            (has(&["i"]), "is for the base I, with 32 registers"),
            (has(&["e"]), "is for the base E, with 16 registers"),
        ]),
        either([
            (has(&["f", "d", "q", "zfh", "zfhmin"]), "computes in floating-point registers (F)"),
            (has(&["zfinx", "zdinx", "zhinx", "zhinxmin"]), "computes floats in integer registers (Zfinx)"),
        ]),
        either([
            (has(&["zcmp", "zcmt"]), "has compressed pushes or table jumps (Zcmp, Zcmt)"),
            (has(&["zcd"]) || (has(&["c"]) && has(&["d"])), "has compressed loads of doubles (C with D)"),
        ]),
        either([
            (has(&["zclsd"]), "has compressed loads of register pairs (Zclsd)"),
            (has(&["zcf"]) || (has(&["c"]) && has(&["f"])), "has compressed loads of floats (C with F)"),
        ]),
        either([
            (has(&["xtheadvector"]), "has T-Head's vectors (XTheadVector)"),
            (has_vectors, "has standard vectors"),
        ]),
    ]
}

pub fn merge(inputs: &Inputs, options: &Options, diagnostics: &Diagnostics) -> Result<Merged> {
    let (mut merged, mut extensions, mut privileged) = (Attributes::default(), Extensions::new(), [0; 3]);
    let mut firsts: [Option<(FileId, String)>; 3] = Default::default();
    let mut first_choices: [Option<(FileId, &str)>; 5] = Default::default();
    for (file, attributes) in VENDOR.read_all(inputs)? {
        let mut own = Extensions::new();
        if let Some(text) = attributes.texts.get(&ARCHITECTURE) {
            add_extensions(&mut own, &text.to_str_lossy());
            add_extensions(&mut extensions, &text.to_str_lossy());
        }
        for (choice, first) in choices(&own).into_iter().zip(&mut first_choices) {
            let Some(choice) = choice else { continue };
            let (first, expected) = *first.get_or_insert((file, choice));
            if choice != expected && !options.allows_mismatch {
                let (own, other) = (inputs.origins[file], inputs.origins[first]);
                let error = Diagnostic::error(format!("{own} {choice}, but {other} {expected}"));
                diagnostics.report(error.note("no core has both; compile everything with the same -march"));
            }
        }
        for (claim, first) in claims(&attributes).into_iter().zip(&mut firsts) {
            let Some(claim) = claim else { continue };
            let (first, expected) = first.get_or_insert((file, claim.clone()));
            if claim != *expected {
                let (own, other) = (inputs.origins[file], inputs.origins[*first]);
                diagnostics.report(Diagnostic::error(format!("{own} {claim}, but {other} {expected}")));
            }
        }
        privileged = privileged.max(PRIVILEGED_VERSION.map(|tag| attributes.number(tag)));
        for (tag, value) in attributes.numbers {
            let old = merged.number(tag);
            // A6S suits both of the others, and yields to them.
            let is_classic = tag == ATOMIC_ABI && [old, value].contains(&A6C);
            merged.numbers.insert(tag, if is_classic { A6C } else { value.max(old) });
        }
    }
    merged.numbers.extend(PRIVILEGED_VERSION.into_iter().zip(privileged));
    // There is only one base, and I has all of E.
    if extensions.keys().any(|(.., name)| name == "i") {
        extensions.retain(|(.., name), _| name != "e");
    }
    if !extensions.is_empty() {
        merged.texts.insert(ARCHITECTURE, spell(&extensions, inputs.target.is_64).into_bytes());
    }
    Ok(Merged {
        bytes: VENDOR.encode(&merged, inputs.target.order),
        architecture: spell(&extensions, inputs.target.is_64),
        repurposes_gp: merged.number(GP_USE) > 1,
    })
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
