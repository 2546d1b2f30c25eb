//! `.ARM.attributes`: whether the objects' ABIs agree, and which instructions the linker itself may use.

use hashbrown::HashMap;
use tsugi_base::diagnostics::Severity;
use tsugi_base::{Diagnostic, Diagnostics, Result};
use tsugi_layout::{Dialect, FileId};

use crate::cpu::attributes::{Attributes, Vendor, has_code, libraries_with_code};
use crate::format::Object;
use crate::inputs::{Inputs, Role};
use crate::options::Options;

const VENDOR: Vendor = Vendor {
    name: b"aeabi",
    is_text: |tag| matches!(tag, 4 | 5) || (tag > 32 && tag % 2 == 1),
    double_tag: Some(TOOLCHAIN),
};

/// The name that the user gave, and the official one.
const CPU_NAMES: [u64; 2] = [4, 5];
const ARCHITECTURE: u64 = 6;
const PROFILE: u64 = 7;
const ARM_USE: u64 = 8;
const THUMB_USE: u64 = 9;
const FLOAT_UNIT: u64 = 10;
const R9_USE: u64 = 14;
const DATA_ADDRESSING: u64 = 15;
const CONSTANT_ADDRESSING: u64 = 16;
const GOT_USE: u64 = 17;
const WCHAR_SIZE: u64 = 18;
const DENORMALS: u64 = 20;
const FLOAT_MODEL: u64 = 23;
const ALIGNMENT_NEEDED: u64 = 24;
const ALIGNMENT_PRESERVED: u64 = 25;
const ENUM_SIZE: u64 = 26;
const FLOAT_PRECISION: u64 = 27;
const FLOAT_ARGUMENTS: u64 = 28;
const WMMX_ARGUMENTS: u64 = 29;
const TOOLCHAIN: u64 = 32;
const HALF_FORMAT: u64 = 38;
const ALSO_COMPATIBLE: u64 = 65;
const CONFORMANCE: u64 = 67;
const VIRTUALIZATION: u64 = 68;
const FRAME_POINTER: u64 = 72;
/// These say how one object was optimised, which is no fact about the whole.
const GOALS: [u64; 2] = [30, 31];

const R9_UNUSED: u64 = 3;
/// Every enum of the interface needs 32 bits, so either size suits.
const ENUMS_ALL_WIDE: u64 = 3;

const V4: u64 = 1;
const V4T: u64 = 2;
const V6KZ: u64 = 7;
const V6T2: u64 = 8;
const V6K: u64 = 9;
const V7: u64 = 10;
const V6_M: u64 = 11;
const V6S_M: u64 = 12;
const V7E_M: u64 = 13;
const V8_A: u64 = 14;
const V8_R: u64 = 15;
const V8_M_BASELINE: u64 = 16;
const V8_M_MAINLINE: u64 = 17;
const V8_1_M: u64 = 21;

/// What the core that runs all the objects can do.
#[derive(Clone)]
pub struct Core {
    pub has_blx: bool,
    pub is_thumb_only: bool,
    pub has_thumb2: bool,
    /// `BL` in Thumb reaches 16 MiB, not 4.
    pub has_long_calls: bool,
    pub has_movw: bool,
    pub has_arm_nop: bool,
    pub has_security: bool,
    pub passes_floats_in_registers: bool,
    pub needs_relative_veneers: bool,
    /// It may be a Cortex-A8, or the options say so.
    pub fixes_cortex_a8: bool,
}

pub fn merge(inputs: &Inputs, options: &Options, diagnostics: &Diagnostics) -> Result<(Core, Vec<u8>)> {
    let all = VENDOR.read_all(inputs)?;
    if !options.allows_mismatch {
        check_versions(inputs, diagnostics);
        check_tags_are_known(&all, inputs, diagnostics);
        check_agreement(&all, inputs, options, diagnostics);
        check_libraries(&all, inputs, diagnostics);
    }
    let mut merged = all.first().map(|(_, first)| first.clone()).unwrap_or_default();
    for (file, next) in all.iter().skip(1) {
        // An object that names no architecture suits any core, unless it has Arm code.
        let oldest = |attributes: &Attributes| if attributes.number(ARM_USE) == 0 { 0 } else { V4 };
        let [earlier, own] = architectures(&merged, next);
        let [earlier, own] = [earlier.max(oldest(&merged)), own.max(oldest(next))];
        if let Some([older, newer]) = conflict(own, earlier).filter(|_| !options.allows_mismatch) {
            let (own, earlier) = if own < earlier { (older, newer) } else { (newer, older) };
            let message =
                format!("{} is for {own}, but the objects before it are for {earlier}", inputs.origins[*file]);
            diagnostics.report(Diagnostic::error(message).note("compile and link everything with the same -mcpu"));
        }
        combine(&mut merged, next);
    }
    let architecture = merged.number(ARCHITECTURE);
    let is_baseline = matches!(architecture, V6_M | V6S_M | V8_M_BASELINE);
    let is_after_thumb2 = architecture == V6T2 || architecture >= V7;
    let has_thumb2 =
        if merged.number(THUMB_USE) < 3 { merged.number(THUMB_USE) == 2 } else { is_after_thumb2 && !is_baseline };
    let core = Core {
        // An erratum of the ARM1176 rules BLX out on the architectures that it may be running.
        has_blx: is_after_thumb2 || options.arm.uses_blx || (options.arm.trusts_arm1176 && architecture > V4T),
        is_thumb_only: match merged.number(PROFILE) {
            0 => is_baseline || matches!(architecture, V7E_M | V8_M_MAINLINE | V8_1_M),
            profile => profile == u64::from(b'M'),
        },
        has_thumb2,
        has_long_calls: is_after_thumb2,
        has_movw: has_thumb2 || architecture == V8_M_BASELINE,
        has_arm_nop: architecture == V6K || is_after_thumb2,
        has_security: architecture >= V8_M_BASELINE && merged.number(PROFILE) == u64::from(b'M'),
        passes_floats_in_registers: merged.number(FLOAT_ARGUMENTS) == 1,
        needs_relative_veneers: options.arm.has_pic_veneers || inputs.linkage.is_position_independent,
        fixes_cortex_a8: options
            .arm
            .fixes_cortex_a8
            .unwrap_or(architecture == V7 && [0, b'A'.into()].contains(&merged.number(PROFILE))),
    };
    Ok((core, VENDOR.encode(&merged, inputs.target.order)))
}

/// How an object passes floating-point arguments, unless it has none or suits every convention.
fn float_convention(attributes: &Attributes) -> Option<u64> {
    Some(attributes.number(FLOAT_ARGUMENTS))
        .filter(|&convention| convention != 3 && attributes.number(FLOAT_MODEL) != 0)
}

fn describe_float_convention(convention: u64) -> &'static str {
    match convention {
        1 => "passes floats in VFP registers (-mfloat-abi=hard)",
        2 => "passes floats in a way of its toolchain's own",
        _ => "passes floats in integer registers (-mfloat-abi=soft or softfp)",
    }
}

/// Versions 4 and 5 of the EABI agree. Older code, which has no attributes to tell, calls functions differently.
fn check_versions(inputs: &Inputs, diagnostics: &Diagnostics) {
    let version = |object: &Object| object.flags >> 24;
    let with_code = |is_current: bool| {
        let fits = |object: &Object| matches!(version(object), 4 | 5) == is_current;
        let file = inputs.files.ids().find(|&file| fits(&inputs.files[file].object) && has_code(inputs, file));
        file.map(|file| &inputs.files[file].object)
            .or_else(|| libraries_with_code(inputs).find(|library| fits(library)))
    };
    if let Some((old, new)) = with_code(false).and_then(|old| Some((old, with_code(true)?))) {
        let versions = [old, new].map(version);
        diagnostics.report(Diagnostic::error(format!(
            "{} has code for EABI version {}, but {} for version {}",
            old.origin, versions[0], new.origin, versions[1]
        )));
    }
}

/// GNU ld does not look at a library's attributes, and the two may never pass each other a float, so this only warns.
fn check_libraries(all: &[(FileId, Attributes)], inputs: &Inputs, diagnostics: &Diagnostics) {
    let Some((file, own)) = all.iter().find_map(|(file, own)| Some((*file, float_convention(own)?))) else { return };
    for library in inputs.symbols.shared.needed().map(|library| &library.object) {
        let attributes = VENDOR.read_library(library, object::elf::SHT_ARM_ATTRIBUTES);
        if let Some(theirs) = attributes.as_ref().and_then(float_convention).filter(|&theirs| theirs != own) {
            let [theirs, own] = [theirs, own].map(describe_float_convention);
            let warning =
                Diagnostic::advice(format!("{} {theirs}, but {} {own}", library.origin, inputs.origins[file]))
                    .of_lint("abi-mismatch");
            diagnostics.report(warning);
        }
    }
}

/// Tags from 64 to 127, modulo 128, may be ignored. The others cannot be combined without knowing them.
fn check_tags_are_known(all: &[(FileId, Attributes)], inputs: &Inputs, diagnostics: &Diagnostics) {
    let is_known = |tag: u64| tag <= TOOLCHAIN || matches!(tag, 34 | 36 | 38 | 42 | 44 | 46 | 48 | 50 | 52);
    for (file, attributes) in all.iter().filter(|_| inputs.with_role(Role::Attributes).nth(1).is_some()) {
        let tags = attributes.numbers.keys().filter(|&&tag| attributes.number(tag) != 0).chain(attributes.texts.keys());
        if let Some(vendor) =
            Some(&attributes.text_of_double).filter(|vendor| attributes.number(TOOLCHAIN) != 0 && *vendor != b"gnu")
        {
            let message = format!(
                "{} says that only the tools of `{}` can link it",
                inputs.origins[*file],
                String::from_utf8_lossy(vendor)
            );
            diagnostics.report(Diagnostic::error(message).note("--no-warn-mismatch links it all the same"));
        }
        for tag in tags.filter(|&&tag| tag % 128 < 64 && !is_known(tag)) {
            let message = format!("{}: build attribute {tag} is not supported", inputs.origins[*file]);
            diagnostics.report(Diagnostic::error(message).note("--no-warn-mismatch links it all the same"));
        }
    }
}

fn check_agreement(all: &[(FileId, Attributes)], inputs: &Inputs, options: &Options, diagnostics: &Diagnostics) {
    let mut firsts: HashMap<u64, (FileId, String)> = HashMap::new();
    for (file, attributes) in all {
        let floats = float_convention(attributes).map(|convention| describe_float_convention(convention).to_owned());
        let profile = u8::try_from(attributes.number(PROFILE)).ok().filter(|profile| b"ARM".contains(profile));
        let wchar =
            Some(attributes.number(WCHAR_SIZE)).filter(|&size| size != 0 && !options.arm.allows_wchar_size_mismatch);
        let enums = Some(attributes.number(ENUM_SIZE))
            .filter(|style| matches!(style, 1 | 2) && !options.arm.allows_enum_size_mismatch);
        let r9 =
            ["a variable register", "the static base", "the thread pointer"].get(attributes.number(R9_USE) as usize);
        // Builds for lld mix `-frwpi` with start-up code and libraries that do not say that they spare r9.
        let r9 = r9.filter(|_| options.dialect == Dialect::GNU);
        let halves = Some(attributes.number(HALF_FORMAT)).filter(|&format| format != 0);
        let wmmx = match attributes.number(WMMX_ARGUMENTS) {
            0 => "passes no",
            1 => "passes",
            _ => "has its own way to pass",
        };
        let model = match u8::try_from(attributes.number(PROFILE)) {
            Ok(b'M') => Some("is for the M profile"),
            Ok(b'S') => Some("is for the A or the R profile"),
            _ => None,
        };
        let toolchain =
            if attributes.number(TOOLCHAIN) == 0 { "suits any toolchain" } else { "needs its own toolchain" };
        let claims = [
            (R9_USE, r9.map(|role| format!("uses r9 as {role}")), true),
            (
                HALF_FORMAT,
                halves.map(|format| format!("has -mfp16-format={}", if format == 1 { "ieee" } else { "alternative" })),
                true,
            ),
            (WMMX_ARGUMENTS, Some(format!("{wmmx} arguments in iWMMXt registers")), true),
            (FLOAT_ARGUMENTS, floats, true),
            (PROFILE, profile.map(|profile| format!("is for the {} profile", char::from(profile))), true),
            (ARCHITECTURE, model.map(str::to_owned), true),
            (TOOLCHAIN, Some(toolchain.to_owned()), true),
            (WCHAR_SIZE, wchar.map(|size| format!("has a {size}-byte wchar_t")), false),
            (
                ENUM_SIZE,
                enums.map(|style| if style == 1 { "has variable-size enums" } else { "has 32-bit enums" }.to_owned()),
                false,
            ),
        ];
        for (tag, claim, is_fatal) in claims {
            let Some(claim) = claim else { continue };
            let (first, expected) = firsts.entry(tag).or_insert((*file, claim.clone()));
            if claim != *expected {
                let severity = Severity::error_if(is_fatal);
                diagnostics.report(
                    Diagnostic::of_severity(
                        severity,
                        format!("{} {claim}, but {} {expected}", inputs.origins[*file], inputs.origins[*first]),
                    )
                    .of_lint("abi-mismatch"),
                );
            }
        }
    }
}

fn combine(merged: &mut Attributes, next: &Attributes) {
    let old = merged.clone();
    let [earlier, own] = architectures(&old, next);
    for &tag in old.numbers.keys().chain(next.numbers.keys()) {
        let (a, b) = (old.number(tag), next.number(tag));
        let value = match tag {
            ARCHITECTURE => common_architecture(earlier, own),
            FLOAT_UNIT => common_float_unit(a, b),
            FLOAT_ARGUMENTS => {
                let otherwise = if old.number(FLOAT_MODEL) == 0 { b } else { a };
                float_convention(&old).or(float_convention(next)).unwrap_or(otherwise)
            }
            // Single precision is enough only if it is for all code that uses the unit.
            FLOAT_PRECISION if old.number(FLOAT_UNIT) == 0 => b,
            FLOAT_PRECISION if next.number(FLOAT_UNIT) == 0 => a,
            FLOAT_PRECISION | FRAME_POINTER if a != b => 0,
            ENUM_SIZE if a == ENUMS_ALL_WIDE && b != 0 => b,
            // For these, 1 asks for more than 2.
            GOT_USE | DENORMALS | ALIGNMENT_NEEDED if (a.min(b), a.max(b)) == (1, 2) => 1,
            VIRTUALIZATION => a | b,
            // `S` means either of A and R.
            PROFILE | WCHAR_SIZE | ENUM_SIZE if a != 0 && a != u64::from(b'S') => a,
            PROFILE if b != 0 => b,
            ALIGNMENT_PRESERVED | DATA_ADDRESSING | CONSTANT_ADDRESSING => a.min(b),
            R9_USE => {
                if a == R9_UNUSED {
                    b
                } else {
                    a
                }
            }
            _ if GOALS.contains(&tag) => a,
            _ => a.max(b),
        };
        merged.numbers.insert(tag, value);
    }
    if merged.number(ARCHITECTURE) != old.number(ARCHITECTURE) {
        for tag in CPU_NAMES {
            merged.texts.remove(&tag);
            let name = next.texts.get(&tag).filter(|_| merged.number(ARCHITECTURE) == next.number(ARCHITECTURE));
            merged.texts.extend(name.map(|name| (tag, name.clone())));
        }
    }
    if old.texts.get(&CONFORMANCE) != next.texts.get(&CONFORMANCE) {
        merged.texts.remove(&CONFORMANCE);
    }
    merged.texts.remove(&ALSO_COMPATIBLE);
    if suits_v4t_and_v6m(&old) && suits_v4t_and_v6m(next) {
        merged.texts.insert(ALSO_COMPATIBLE, vec![ARCHITECTURE as u8, V6_M as u8]);
    }
}

/// Thumb code that keeps to what both have names one as its architecture, and the other as also compatible.
fn suits_v4t_and_v6m(attributes: &Attributes) -> bool {
    match attributes.texts.get(&ALSO_COMPATIBLE).map(Vec::as_slice) {
        Some(&[tag, other]) if u64::from(tag) == ARCHITECTURE => {
            matches!((attributes.number(ARCHITECTURE), other.into()), (V4T, V6_M) | (V6_M, V4T))
        }
        _ => false,
    }
}

/// The architectures of two objects. One that suits both Armv4T and Armv6-M takes the other's.
fn architectures(a: &Attributes, b: &Attributes) -> [u64; 2] {
    [(a, b), (b, a)].map(|(own, other)| match (suits_v4t_and_v6m(own), suits_v4t_and_v6m(other)) {
        (false, _) => own.number(ARCHITECTURE),
        (true, false) => other.number(ARCHITECTURE).max(V4T),
        (true, true) => V4T,
    })
}

/// Describes two architectures that no core has both of, the older first.
fn conflict(a: u64, b: u64) -> Option<[&'static str; 2]> {
    match (a.min(b), a.max(b)) {
        (1..V7, V8_M_BASELINE | V8_M_MAINLINE | V8_1_M) => Some(["an architecture before Armv7", "Armv8-M"]),
        (V4, V6_M | V6S_M | V7E_M) => Some(["Armv4 or older, which has no Thumb", "a core that runs only Thumb code"]),
        (V8_A | V8_R, V8_M_BASELINE | V8_M_MAINLINE | V8_1_M) => Some(["Armv8-A or Armv8-R", "Armv8-M"]),
        (V7 | V7E_M, V8_M_BASELINE) => Some(["Armv7", "Armv8-M Baseline"]),
        _ => None,
    }
}

/// The numbers mostly grow with what an architecture includes. These are the exceptions.
fn common_architecture(a: u64, b: u64) -> u64 {
    match (a.min(b), a.max(b)) {
        (V6KZ, V6T2) | (V6T2, V6K) | (V6T2 | V7, V6_M | V6S_M) => V7,
        (V6KZ, V6K | V6_M | V6S_M) => V6KZ,
        (V4T..=V6K, V6_M | V6S_M) => V6K,
        (V7 | V7E_M, V8_M_BASELINE) => V8_M_MAINLINE,
        (V8_A, V8_R) => V8_A,
        (_, later) => later,
    }
}

/// The later version, with the larger register file.
fn common_float_unit(a: u64, b: u64) -> u64 {
    const UNITS: [(u8, u8); 9] = [(0, 0), (1, 16), (2, 16), (3, 32), (3, 16), (4, 32), (4, 16), (8, 32), (8, 16)];
    let both = UNITS.get(a as usize).zip(UNITS.get(b as usize)).map(|(a, b)| (a.0.max(b.0), a.1.max(b.1)));
    UNITS.iter().position(|&unit| Some(unit) == both).map_or(a.max(b), |index| index as u64)
}
