//! Android's packed form of a table of run-time relocations, APS2.
//!
//! The table is a stream of signed LEB128 numbers: a count, a first address, and groups. A group's header has the fields
//! that its members share, and each member has the others. Addresses and addends are distances from the previous ones,
//! so the size of the table depends on the layout.

use object::elf::{self, DynamicTag};
use tsugi_base::leb128;

use crate::format::{Relocation, Variant};

const SHARES_INFO: i64 = 1;
const SHARES_STEP: i64 = 2;
const HAS_ADDENDS: i64 = 8;

/// Shorter runs save less than their headers cost.
const LEAST_WITH_SAME_INFO: usize = 4;
const LEAST_WITH_SAME_STEP: usize = 10;

pub fn section_type(form: Variant) -> elf::SectionType {
    elf::SectionType(if form.has_explicit_addends() { 0x6000_0002 } else { 0x6000_0001 })
}

/// Those of the table's start and its size.
pub fn tags(form: Variant) -> [DynamicTag; 2] {
    if form.has_explicit_addends() { [0x6000_0011, 0x6000_0012] } else { [0x6000_000f, 0x6000_0010] }.map(DynamicTag)
}

struct Member {
    /// From the previous member's address.
    step: i64,
    info: i64,
    addend: i64,
    shared: Shared,
}

#[derive(Default, PartialEq, Eq)]
struct Shared {
    step: Option<i64>,
    info: Option<i64>,
}

/// The loader applies the relocations in the order given.
pub fn encode(relocations: &[Relocation], form: Variant) -> Vec<u8> {
    let mut out = Vec::from(*b"APS2");
    let mut put = |number: i64| leb128::push_signed(&mut out, number);
    put(relocations.len() as i64);
    put(0);
    let mut addend = 0i64;
    for group in members(relocations, form).chunk_by(|a, b| a.shared == b.shared) {
        let (Shared { step, info }, has_addends) = (&group[0].shared, group.iter().any(|member| member.addend != 0));
        put(group.len() as i64);
        put(step.map_or(0, |_| SHARES_STEP)
            | info.map_or(0, |_| SHARES_INFO)
            | if has_addends { HAS_ADDENDS } else { 0 });
        step.iter().chain(info).copied().for_each(&mut put);
        for member in group {
            let own = [
                step.is_none().then_some(member.step),
                info.is_none().then_some(member.info),
                has_addends.then_some(member.addend.wrapping_sub(addend)),
            ];
            own.into_iter().flatten().for_each(&mut put);
            addend = member.addend;
        }
    }
    out
}

fn members(relocations: &[Relocation], form: Variant) -> Vec<Member> {
    let mut address = 0;
    let member = |relocation: &Relocation| Member {
        step: relocation.offset.wrapping_sub(std::mem::replace(&mut address, relocation.offset)) as i64,
        info: i64::from(relocation.symbol) << if form.is_64 { 32 } else { 8 } | i64::from(relocation.kind.0),
        addend: if form.has_explicit_addends() { form.signed(relocation.addend as u64) } else { 0 },
        shared: Shared::default(),
    };
    let mut members: Vec<Member> = relocations.iter().map(member).collect();
    for alike in members.chunk_by_mut(|a, b| a.info == b.info).filter(|run| run.len() >= LEAST_WITH_SAME_INFO) {
        for run in alike.chunk_by_mut(|a, b| a.step == b.step) {
            let shares_step = run.len() >= LEAST_WITH_SAME_STEP;
            for member in run {
                member.shared = Shared { step: shares_step.then_some(member.step), info: Some(member.info) };
            }
        }
    }
    members
}
