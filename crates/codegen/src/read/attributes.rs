//! Attribute lists. An attribute changes the code, is refused, or is known to say nothing to a back end; any other draws
//! a warning.

use bstr::ByteSlice;
use hashbrown::HashMap;
use tsugi_base::Result;
use tsugi_base::diagnostics::Severity;
use tsugi_bitcode::bail_damaged;
use tsugi_bitcode::bitstream::{Block, BlockInfo, Fields};

use tsugi_machine_code::riscv::Op;

use crate::ir::{Attributes, FunctionAttributes, Signedness, ValueAttributes};

/// The last attribute that LLVM 22 has a number for.
const LAST_NUMBERED: u64 = 105;

/// Those that only steer the optimiser or a sanitiser's pass, which have run, or that allow what we need not do.
const HARMLESS: &[&str] = &[
    "alloc-family",
    "alloc-variant-zeroed",
    "approx-func-fp-math",
    "denormal-fp-math",
    "denormal-fp-math-f32",
    "disable-tail-calls",
    "function-instrument",
    "less-precise-fpmad",
    "llvm.assume",
    "min-legal-vector-width",
    "modular-format",
    "no-builtins",
    "no-infs-fp-math",
    "no-inline-line-tables",
    "no-jump-tables",
    "no-nans-fp-math",
    "no-signed-zeros-fp-math",
    "no-trapping-math",
    "no_sanitize_thread",
    "patchable-function-entry",
    "patchable-function-prefix",
    "prefer-vector-width",
    "reciprocal-estimates",
    "sample-profile-suffix-elision-policy",
    "stack-protector-buffer-size",
    "target-cpu",
    "tune-cpu",
    "unsafe-fp-math",
    "use-sample-profile",
    "use-soft-float",
];

/// The attributes of one place: the function, its result or one parameter.
pub struct Group {
    place: u64,
    function: FunctionAttributes,
    value: ValueAttributes,
}

pub fn groups(block: Block, info: &BlockInfo) -> Result<HashMap<u64, Group>> {
    let mut groups = HashMap::new();
    block.records(info, |_, mut fields, _| {
        let [id, place] = fields.array()?;
        let mut group = Group { place, function: Default::default(), value: Default::default() };
        while !fields.is_empty() {
            match fields.take()? {
                0 | 5 => group.add_numbered(fields.take()?, 0),
                1 | 6 => group.add_numbered(fields.take()?, fields.take()?),
                3 => group.add_named(&string(&mut fields), b""),
                4 => group.add_named(&string(&mut fields), &string(&mut fields)),
                7 => fields.array().and_then(|[_, bits]| fields.skip_range(bits))?,
                8 => {
                    fields.array().and_then(|[_, count, bits]| (0..count).try_for_each(|_| fields.skip_range(bits)))?
                }
                form => bail_damaged!("an attribute has the unknown form {form}"),
            }
        }
        groups.insert(id, group);
        Ok(())
    })?;
    Ok(groups)
}

pub fn lists(block: Block, info: &BlockInfo, groups: &HashMap<u64, Group>, lists: &mut Vec<Attributes>) -> Result<()> {
    block.records(info, |_, fields, _| {
        let mut list = Attributes::default();
        for id in fields.0 {
            let Some(group) = groups.get(id) else { bail_damaged!("attribute group {id} does not exist") };
            match group.place {
                0xffff_ffff => list.function = group.function.clone(),
                0 => list.result = group.value,
                place => list.parameters.push((place as usize - 1, group.value)),
            }
        }
        lists.push(list);
        Ok(())
    })
}

fn string(fields: &mut Fields) -> Vec<u8> {
    std::iter::from_fn(|| Some(fields.optional() as u8).filter(|&byte| byte != 0)).collect()
}

impl Group {
    fn add_numbered(&mut self, kind: u64, value: u64) {
        match kind {
            1 => self.value.alignment = u32::try_from(value).ok().filter(|value| value.is_power_of_two()),
            24 => self.value.extension = Some(Signedness::Signed),
            34 => self.value.extension = Some(Signedness::Unsigned),
            3 | 38 | 65 => self.value.unsupported = Some("`byval`, `inalloca` and `preallocated` arguments"),
            8 => self.value.unsupported = Some("static chains"),
            6 | 19 => self.function.prefers_small_code = true,
            17 | 36 => self.function.is_cold = true,
            23 => self.function.returns_twice = true,
            7 => self.function.is_naked = true,
            66 => self.function.forbids_merging = true,
            33 => self.function.unheeded.push("an unwind table (-funwind-tables)".into()),
            5 | 46 | 47 | 75 => self.value.unsupported = Some("`inreg` arguments and those of Swift"),
            59 => self.function.unsupported = Some("loads hardened against speculation"),
            64 => self.function.unsupported = Some("tagged stacks"),
            83 => self.function.unsupported = Some("coroutines that are not yet split"),
            84 | 95 => self.function.unsupported = Some("return thunks and hot patches"),
            25 => self.function.unsupported = Some("functions that realign the stack"),
            26..=28 => self.function.unsupported = Some("stack protectors"),
            44 | 58 => self.function.unsupported = Some("shadow stacks"),
            _ if (1..=LAST_NUMBERED).contains(&kind) => {}
            _ => {
                let what = Some("attributes that LLVM 22 does not have");
                (self.function.unsupported, self.value.unsupported) = (what, what);
            }
        }
    }

    fn add_named(&mut self, name: &[u8], value: &[u8]) {
        let function = &mut self.function;
        match (name, value) {
            (b"target-features", _) => {
                for feature in value.split_str(",") {
                    if let Some(name) = feature.strip_prefix(b"+") {
                        function.core.add(&name.to_str_lossy());
                    }
                    function.has_other_registers |= matches!(feature, b"+f" | b"+zve32x");
                    function.forbids_relaxation |= feature == b"-relax";
                    let register =
                        feature.strip_prefix(b"+reserve-x").and_then(|number| number.to_str().ok()?.parse().ok());
                    function.reserved_registers |= register.and_then(|number| 1u32.checked_shl(number)).unwrap_or(0);
                }
            }
            (b"frame-pointer", _) => function.keeps_frame_pointer = value != b"none",
            (b"disable-tail-calls", b"true") => function.forbids_tail_calls = true,
            (b"no-jump-tables", b"true") => function.forbids_jump_tables = true,
            (b"trap-func-name", _) => function.replaces_trap = true,
            (b"interrupt", b"machine") => function.interrupt_return = Some(Op::Mret),
            (b"interrupt", b"supervisor") => function.interrupt_return = Some(Op::Sret),
            (b"interrupt", _) => {
                function.unsupported = Some("interrupt handlers other than `machine` and `supervisor`")
            }
            (b"patchable-function-entry" | b"patchable-function-prefix", _) if value != b"0" => {
                function.unsupported = Some("patchable function entries");
            }
            _ if name.starts_with(b"instrument-function-") || name == b"fentry-call" => {
                function.unsupported = Some("profiling calls");
            }
            (b"bss-section" | b"data-section" | b"rodata-section" | b"relro-section" | b"implicit-section-name", _) => {
                function.unsupported = Some("sections given by `#pragma clang section`");
            }
            (b"xray-instruction-threshold", _) | (b"function-instrument", b"xray-always") => {
                function.unsupported = Some("XRay's patch points")
            }
            (b"split-stack", _) => function.unsupported = Some("split stacks"),
            (b"probe-stack", _) => function.unsupported = Some("stack probes"),
            (b"hw-shadow-stack", _) => function.unsupported = Some("shadow stacks"),
            (b"stackrealign", _) => function.unsupported = Some("functions that realign the stack"),
            (b"zero-call-used-regs", b"skip") => {}
            (b"zero-call-used-regs", _) => function.unsupported = Some("functions that clear registers as they return"),
            (b"dontcall-error", _) => function.complaint = Some((Severity::Error, value.into())),
            (b"dontcall-warn", _) => _ = function.complaint.get_or_insert((Severity::Warning, value.into())),
            (b"warn-stack-size", _) => function.frame_limit = value.to_str_lossy().parse().ok(),
            _ if name.starts_with(b"no-builtin-") || HARMLESS.iter().any(|known| known.as_bytes() == name) => {}
            _ => function.unheeded.push(format!("the attribute {:?}", name.as_bstr())),
        }
    }
}
