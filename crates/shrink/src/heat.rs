//! Guesses how often each block runs, since every visit to shared code costs a jump or two.
//!
//! There is no profile. `loops` guesses how often a block runs in one call of its function, and those guesses are carried
//! along the calls. They are poor, so each function passes on less than it gets, which keeps the extremes in check.

use hashbrown::HashMap;
use rayon::prelude::*;

use tsugi_machine_code::InstructionSet;

use crate::loops::{self, Visits};
use crate::program::{FunctionId, Program};

/// Calls are followed about this deep.
const ROUNDS: usize = 10;
/// A function that nothing calls directly is called through a pointer, which may be often.
const CALLS_BY_POINTER: f64 = 10.0;
/// The toll in a block of average heat has two parts: one follows the guesses of calls, and one is for their being wrong.
const TOLL_BY_CALLS: f64 = 9.0;
const TOLL_ANYWHERE: f64 = 11.0;

/// What a jump costs, in sixteenths of a byte.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Toll(pub i32);

impl Toll {
    pub const PER_BYTE: i32 = 16;
    /// An inner loop, or one that counts time, is kept whole.
    pub const PROHIBITIVE: Self = Self(1 << 16);
}

struct Guess {
    blocks: Vec<Visits>,
    /// Each callee's number, with the calls of it in one call of this function.
    calls: Vec<(usize, f64)>,
    /// The bytes that run in one call.
    work: f64,
    size: f64,
}

/// For each block of each function.
pub fn tolls(program: &Program<'_>) -> HashMap<FunctionId, Vec<Toll>> {
    let functions: Vec<FunctionId> = program.functions().collect();
    let numbers: HashMap<FunctionId, usize> = functions.iter().copied().zip(0..).collect();
    let guess = |&id: &FunctionId| {
        let (analysed, function) = (&program.sections[id.section], program.function(id));
        let mut guess = Guess {
            blocks: loops::visits(&analysed.code, function),
            calls: Vec::new(),
            work: 0.0,
            size: (function.range.end - function.range.start) as f64,
        };
        for (block, visits) in function.blocks.iter().zip(&guess.blocks) {
            let destinations = analysed.destinations[analysed.code.indexes_in(block.range.clone())].iter().flatten();
            let callees = destinations.filter_map(|&to| program.function_at(to)).filter(|&callee| callee != id);
            guess.calls.extend(callees.map(|callee| (numbers[&callee], visits.count)));
            guess.work += visits.count * (block.range.end - block.range.start) as f64;
        }
        guess
    };
    let guesses: Vec<Guess> = functions.par_iter().map(guess).collect();

    let mut from_outside = vec![CALLS_BY_POINTER; functions.len()];
    guesses.iter().flat_map(|guess| &guess.calls).for_each(|&(callee, _)| from_outside[callee] = 0.0);
    let mut calls = from_outside.clone();
    for _ in 0..ROUNDS {
        let mut sums = from_outside.clone();
        for (guess, own) in guesses.iter().zip(&calls) {
            guess.calls.iter().for_each(|&(callee, count)| sums[callee] += own * count);
        }
        // Square roots are the same on every host, and powers are not.
        calls = sums.into_iter().map(|sum| (sum * sum.sqrt()).sqrt()).collect();
    }
    let size: f64 = guesses.iter().map(|guess| guess.size).sum();
    let mean_calls = guesses.iter().zip(&calls).map(|(guess, calls)| guess.size * calls).sum::<f64>() / size;

    // Thumb has no two-byte call, so far less of its code is worth sharing at any price.
    let is_thumb = program.sections.first().is_some_and(|first| first.input.section.set == InstructionSet::Thumb);
    let discount = if is_thumb { 0.15 } else { 1.0 };
    let of_function = |(guess, calls): (Guess, f64)| {
        // A jump counts for the more, the less else a call of the function does.
        let brevity = guess.size / (guess.work + 1.0);
        let price =
            TOLL_BY_CALLS * calls / mean_calls.max(f64::MIN_POSITIVE) * brevity + TOLL_ANYWHERE * brevity.min(1.5);
        let toll = |visits: Visits| match visits.is_in_inner_loop {
            true => Toll::PROHIBITIVE,
            false => Toll(((discount * price * visits.count) as i32).min(Toll::PROHIBITIVE.0)),
        };
        guess.blocks.into_iter().map(toll).collect()
    };
    functions.into_iter().zip(guesses.into_iter().zip(calls).map(of_function)).collect()
}
