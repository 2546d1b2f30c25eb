//! Libraries are understood, and after an edit each reference names what it named before.

use std::collections::BTreeMap;

use tsugi_machine_code::{Code, Edited, Effect, Flow, Placed};

use crate::objects::{code_sections, members, moved};
use crate::shake::shake;
use crate::tools::real_code;

fn is_filler(placed: &&Placed) -> bool {
    placed.is_padding || placed.instruction.effect(0) == Effect::Nothing
}

fn compare(old: &Code, edited: &Edited) -> Result<(), String> {
    let (map, section) = (&edited.map, moved(old.section, edited));
    let new = Code::analyse(&section);
    if new.frozen.is_some() != old.frozen.is_some() || new.functions.len() != old.functions.len() {
        return Err(format!("the result is read differently: {:?}", new.frozen));
    }
    let same_bytes = |range: &std::ops::Range<u64>| {
        let bytes = &old.section.bytes[range.start as usize..range.end as usize];
        edited.bytes[map.start(range.start) as usize..].starts_with(bytes)
    };
    for (before, after) in old.functions.iter().zip(&new.functions) {
        if old.frozen.or(before.opaque).is_some() {
            same_bytes(&before.range).then_some(()).ok_or("an opaque function has changed")?;
            continue;
        }
        let moved_targets = before.tables.iter().flat_map(|table| &table.targets).map(|&target| map.start(target));
        if after.opaque.is_some()
            || !moved_targets.eq(after.tables.iter().flat_map(|table| table.targets.clone()))
            || !before.pools.iter().all(|pool| same_bytes(pool) && map.start(pool.start) % 4 == pool.start % 4)
        {
            return Err(format!("the function at {:#x} differs: {:?}", before.range.start, after.opaque));
        }
        for placed in old.instructions_in(before.range.clone()).iter().filter(|placed| !is_filler(placed)) {
            let place = new.instructions_in(map.range(placed.offset..placed.end()));
            let is_same = match place.iter().filter(|placed| !is_filler(placed)).collect::<Vec<_>>()[..] {
                [only] if placed.instruction.flow(0) == Flow::TableBranch => {
                    only.instruction.flow(0) == Flow::TableBranch
                }
                // The second of a pair shows where both lead.
                [only] if placed.binds_next && placed.instruction.uses_own_address() => only.binds_next,
                [only] if placed.target.is_none() => only.instruction == placed.instruction,
                [only] => {
                    let gist =
                        |of: &Placed| (of.instruction.condition(), of.instruction.reads(), of.instruction.writes());
                    let reaches =
                        |target| only.instruction.target(0).and(only.instruction.with_target(only.offset, target));
                    gist(only) == gist(placed)
                        && only.target == placed.target.map(|target| map.start(target))
                        && (only.instruction.target(0).is_none() || only.target.and_then(reaches).is_some())
                }
                [skip, jump] => {
                    skip.instruction.condition().negated() == Some(placed.instruction.condition())
                        && skip.instruction.reads() == placed.instruction.reads()
                        && skip.target == Some(jump.end())
                        && jump.target == placed.target.map(|target| map.start(target))
                }
                _ => false,
            };
            let kinds =
                |code: &Code, range| code.relocations_in(range).map(|(_, found)| found.kind).collect::<Vec<_>>();
            let last = place.last().ok_or("an instruction is lost")?;
            if !is_same || kinds(old, placed.offset..placed.end()) != kinds(&new, last.offset..last.end()) {
                return Err(format!("`{}` at {:#x} differs", placed.instruction.text(placed.offset), placed.offset));
            }
        }
    }
    Ok(())
}

#[test]
fn damaged_sections_and_random_edits_cause_no_panic() {
    let mut accepted = 0;
    for path in real_code().iter().step_by(2) {
        let bytes = std::fs::read(path).unwrap();
        let sections = members(&bytes).into_iter().flat_map(|(_, bytes)| code_sections(bytes));
        for (number, input) in (0..).zip(sections).filter(|(_, input)| input.section.bytes.len() < 600) {
            accepted += (0..10).map(|round| shake(&input.section, number * 10 + round)).sum::<usize>();
        }
    }
    assert!(accepted > 0);
}

#[test]
fn real_functions_are_understood_and_survive_no_operations() {
    let (mut functions, mut tables, mut grown) = (0, 0, 0);
    let mut opaque = BTreeMap::<_, Vec<String>>::new();
    let mut faults = Vec::new();
    for path in real_code() {
        let bytes = std::fs::read(&path).unwrap();
        for (member, bytes) in members(&bytes) {
            for (seed, input) in (functions as u64..).zip(code_sections(bytes)) {
                let name = format!("{}({member}) {}", path.display(), input.name);
                let code = Code::analyse(&input.section);
                let checked = code.with_no_operations(seed).map_err(|refusal| refusal.to_string()).and_then(|edited| {
                    let has_grown =
                        |range: &std::ops::Range<u64>| edited.map.range(range.clone()).count() > range.clone().count();
                    grown += code.functions.iter().filter(|function| has_grown(&function.range)).count();
                    compare(&code, &edited)
                });
                faults.extend(checked.err().map(|fault| format!("{name}: {fault}")));
                let unedited = code.edit(&[]).unwrap();
                assert!(unedited.bytes == input.section.bytes && unedited.map.is_identity(), "{name}");
                for function in &code.functions {
                    (functions, tables) = (functions + 1, tables + function.tables.len());
                    if let Some(found) = function.opaque.or(code.frozen) {
                        opaque.entry(found.reason).or_default().push(format!("{name}+{:#x}", found.at));
                    }
                }
            }
        }
    }
    let opaque_count: usize = opaque.values().map(Vec::len).sum();
    println!("{functions} functions with {tables} tables; {grown} got no-operations; {opaque_count} are opaque");
    for (reason, places) in &opaque {
        println!("{}: {reason}", places.len());
        places.iter().step_by(places.len() / 8 + 1).for_each(|place| println!("    {place}"));
    }
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults[..faults.len().min(20)].join("\n"));
    assert!(opaque_count * 50 <= functions && grown * 100 >= (functions - opaque_count) * 98);
}
