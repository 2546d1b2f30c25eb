//! `> A | B` against a solver that tries every region for every input, and every order within a rule.

use std::fmt::Write;
use std::ops::Range;

use fastrand::Rng;
use tsugi_harness::Arch;

use crate::linked::{link, meet, workroom};

#[derive(Debug)]
struct Bank {
    bounds: Range<u64>,
    hole: Option<Range<u64>>,
}

#[derive(Clone, Copy, Debug)]
struct Variable {
    size: u64,
    alignment: u64,
}

/// With one bank it has one variable, so that the solver's freedom of order does not matter.
#[derive(Debug)]
struct Section {
    banks: Vec<usize>,
    variables: Vec<Variable>,
}

#[derive(Debug)]
struct Puzzle {
    banks: Vec<Bank>,
    sections: Vec<Section>,
}

impl Puzzle {
    /// The banks have about as much room as the variables need.
    fn new(random: &mut Rng) -> Self {
        let count = random.usize(2..=3);
        let section = |random: &mut Rng, index: usize| {
            let mut banks: Vec<usize> = (0..count).collect();
            random.shuffle(&mut banks);
            banks.truncate(random.usize(if index == 0 { 2 } else { 1 }..=count));
            let length = if banks.len() == 1 { 1 } else { random.usize(2..=5 - index) };
            let variable =
                |_| Variable { size: random.u64(1..48), alignment: [1, 1, 2, 4, 4, 8, 16][random.usize(..7)] };
            Section { variables: (0..length).map(variable).collect(), banks }
        };
        let mut sections: Vec<Section> = (0..random.usize(1..=3)).map(|index| section(random, index)).collect();
        random.shuffle(&mut sections);
        let mut lengths = vec![0; count];
        for section in &sections {
            section.variables.iter().for_each(|it| lengths[*random.choice(&section.banks).unwrap()] += it.size);
        }
        let bank = |(index, length): (usize, u64)| {
            let origin = 0x2000_0000 + 0x1000 * index as u64 + 4 * random.u64(..4);
            let hole = (random.u8(..4) == 0).then(|| origin + random.u64(..=length)).map(|start| start..start + 8);
            Bank { bounds: origin..origin + length + random.u64(..12) + if hole.is_some() { 24 } else { 1 }, hole }
        };
        Self { banks: lengths.into_iter().enumerate().map(bank).collect(), sections }
    }

    fn earliest_end(bank: &Bank, cursor: u64, variables: &[Variable]) -> u64 {
        let with_first = |first: usize| {
            let Variable { size, alignment } = variables[first];
            let mut start = cursor.next_multiple_of(alignment);
            if let Some(hole) = bank.hole.as_ref().filter(|hole| meet(hole, &(start..start + size))) {
                start = hole.end.next_multiple_of(alignment);
            }
            Self::earliest_end(bank, start + size, &[&variables[..first], &variables[first + 1..]].concat())
        };
        (0..variables.len()).map(with_first).min().unwrap_or(cursor)
    }

    fn can_fit(&self, sections: &[Section], cursors: &[u64]) -> bool {
        let Some((Section { banks, variables }, later)) = sections.split_first() else { return true };
        (0..banks.len().pow(variables.len() as u32)).any(|choices| {
            let mut cursors = cursors.to_vec();
            for (choice, &bank) in banks.iter().enumerate() {
                let is_here = |&index: &usize| choices / banks.len().pow(index as u32) % banks.len() == choice;
                let here: Vec<Variable> = (0..variables.len()).filter(is_here).map(|index| variables[index]).collect();
                cursors[bank] = Self::earliest_end(&self.banks[bank], cursors[bank], &here);
            }
            cursors.iter().zip(&self.banks).all(|(&end, bank)| end <= bank.bounds.end) && self.can_fit(later, &cursors)
        })
    }

    fn assembly(&self) -> String {
        let mut text = String::from(".globl _start\n_start: call tsugi_init_memory\n");
        for (section, Section { variables, .. }) in self.sections.iter().enumerate() {
            for (index, Variable { size, alignment }) in variables.iter().enumerate() {
                let name = format!("v{section}_{index}");
                writeln!(text, ".section .zero{section}.{index}, \"aw\", @nobits\n.balign {alignment}").unwrap();
                writeln!(text, "{name}: .zero {size}\n.size {name}, {size}").unwrap();
            }
        }
        text
    }

    fn script(&self) -> String {
        let mut text = String::from("MEMORY {\n  FLASH : ORIGIN = 0, LENGTH = 4K\n");
        for (index, Bank { bounds, hole }) in self.banks.iter().enumerate() {
            let hole = hole.as_ref().map(|hole| format!(", RESERVE({:#x}, 8)", hole.start)).unwrap_or_default();
            writeln!(text, "  R{index} : ORIGIN = {:#x}, LENGTH = {}{hole}", bounds.start, bounds.end - bounds.start)
                .unwrap();
        }
        text += "}\nSECTIONS {\n  .text : { *(.text*) INIT_TABLE } > FLASH\n";
        for (index, section) in self.sections.iter().enumerate() {
            let banks: Vec<String> = section.banks.iter().map(|bank| format!("R{bank}")).collect();
            writeln!(text, "  .zero{index} : {{ *(.zero{index}.*) }} > {}", banks.join(" | ")).unwrap();
        }
        text + "}\n"
    }
}

#[test]
fn a_link_fits_exactly_if_it_can() {
    let (folder, seeds) = (workroom(Arch::RISCV32), tsugi_harness::seeds(200));
    let (total, mut fitted) = (seeds.clone().count(), 0);
    for seed in seeds {
        let puzzle = Puzzle::new(&mut Rng::with_seed(seed));
        let origins: Vec<u64> = puzzle.banks.iter().map(|bank| bank.bounds.start).collect();
        let context = format!("seed {seed}: {puzzle:?}\n{}", puzzle.script());
        let linked = match link(Arch::RISCV32, folder.path(), &puzzle.assembly(), &puzzle.script(), &[]) {
            Ok(linked) => linked,
            Err(said) => {
                assert!(said.contains("does not fit in region"), "{context}{said}");
                assert!(!puzzle.can_fit(&puzzle.sections, &origins), "{context}{said}");
                continue;
            }
        };
        assert!(puzzle.can_fit(&puzzle.sections, &origins), "{context}");
        let mut taken: Vec<Range<u64>> = puzzle.banks.iter().filter_map(|bank| bank.hole.clone()).collect();
        for (section, Section { banks, variables }) in puzzle.sections.iter().enumerate() {
            for (index, variable) in variables.iter().enumerate() {
                let place = linked.symbols[&format!("v{section}_{index}")].clone();
                let holds = |&bank: &usize| {
                    puzzle.banks[bank].bounds.start <= place.start && place.end <= puzzle.banks[bank].bounds.end
                };
                assert!(banks.iter().any(holds) && place.start.is_multiple_of(variable.alignment), "{context}");
                assert!(!taken.iter().any(|other| meet(other, &place)), "{context}");
                taken.push(place);
            }
        }
        fitted += 1;
    }
    println!("{fitted} of {total} fit");
    assert!(total < 100 || (total / 4..total * 9 / 10).contains(&fitted), "{fitted} of {total} puzzles fit");
}
