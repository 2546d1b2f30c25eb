//! Follows registers that the new code may leave with other values, until the old code overwrites them.
//!
//! A compiler that sees a callee may keep values across the call in any register that the callee does not write. So a
//! changed register is followed past a return, to every call of the function. It is followed into callees too.
//!
//! Any reader ends the check, so whatever has once been followed from a step need not be followed from there again.

use tsugi_machine_code::{Flow, InstructionSet, Register, RegisterSet};

use crate::listing::Listing;
use crate::program::{Fault, Mismatch, Target};
use crate::step::Action;

/// The registers may differ when a step of the old code starts.
#[derive(Clone, Copy)]
pub struct Clobber {
    pub section: u32,
    pub index: usize,
    pub registers: RegisterSet,
}

#[derive(Clone, Copy)]
struct Site {
    section: u32,
    index: usize,
}

/// What code that is not in sight may be assumed to do.
#[derive(Clone, Copy)]
struct Convention {
    arguments: RegisterSet,
    results: RegisterSet,
    preserved: RegisterSet,
}

impl Convention {
    fn of(set: InstructionSet) -> Self {
        let with_floats = |integers, floats: u32| {
            let floats = (0..32).filter(|number| floats >> number & 1 == 1).map(Register::float);
            RegisterSet::integers(integers) | floats.collect::<RegisterSet>()
        };
        let [arguments, results] = match set {
            InstructionSet::Thumb => [with_floats(0xf, 0xffff), with_floats(0x3, 0xff)],
            InstructionSet::RiscV(_) => [with_floats(0x3_fc00, 0x3_fc00), with_floats(0xc00, 0xc00)],
        };
        // RISC-V's `gp` and `tp` are the same everywhere.
        let fixed = RegisterSet::integers(if set == InstructionSet::Thumb { 0 } else { 0x18 });
        Self { arguments, results, preserved: set.preserved() | set.stack_pointer() | fixed | Register::FLOAT_STATUS }
    }
}

#[derive(Clone, Default)]
struct Function {
    /// By itself or by what it calls.
    may_write: RegisterSet,
    may_return: bool,
    /// The steps behind its calls.
    return_sites: Vec<Site>,
    /// The functions that call it or jump into it, and those that do the latter.
    users: Vec<usize>,
    jumpers: Vec<usize>,
    /// What has been followed past its returns.
    returned: RegisterSet,
}

struct Flight {
    site: Site,
    registers: RegisterSet,
    /// Whether it came by a call, whose caller is followed separately.
    is_in_callee: bool,
}

/// Who calls whom in the old program.
#[derive(Default)]
pub struct Calls {
    /// For each section, the number of its first function.
    first_function: Vec<usize>,
    functions: Vec<Function>,
}

pub struct Follower<'a> {
    listings: &'a [Option<Listing<'a>>],
    convention: Convention,
    link: Register,
    first_function: Vec<usize>,
    functions: Vec<Function>,
    /// By section, step and [`Flight::is_in_callee`]. A section's list is made when it is first reached.
    followed: Vec<Vec<[RegisterSet; 2]>>,
    flights: Vec<Flight>,
}

impl Calls {
    pub fn of(listings: &[Option<Listing<'_>>]) -> Self {
        let (mut first_function, mut count) = (Vec::new(), 0);
        for listing in listings {
            first_function.push(count);
            count += listing.as_ref().map_or(0, |listing| listing.functions.len());
        }
        let calls = Self { first_function, functions: vec![Function::default(); count] };
        let Some(mut follower) = Follower::new(listings, calls) else { return Self::default() };
        for listing in listings.iter().flatten() {
            (0..listing.steps.len()).for_each(|index| follower.note(Site { section: listing.number, index }));
        }
        follower.spread_to_users();
        Self { first_function: follower.first_function, functions: follower.functions }
    }
}

impl<'a> Follower<'a> {
    /// `None` if there is no code.
    fn new(listings: &'a [Option<Listing<'a>>], Calls { first_function, functions }: Calls) -> Option<Self> {
        let set = listings.iter().flatten().next()?.code.set;
        let (convention, link, followed) = (Convention::of(set), set.link_register(), vec![Vec::new(); listings.len()]);
        Some(Self { listings, convention, link, first_function, functions, followed, flights: Vec::new() })
    }

    pub fn check(listings: &'a [Option<Listing<'a>>], calls: Calls, clobbers: Vec<Clobber>) -> Result<(), Mismatch> {
        let Some(mut follower) = Self::new(listings, calls) else { return Ok(()) };
        for Clobber { section, index, registers } in clobbers {
            let site = Site { section, index };
            follower.flights.push(Flight { site, registers, is_in_callee: false });
            while let Some(flight) = follower.flights.pop() {
                let reader = flight.site;
                let read = follower.follow(flight);
                if !read.is_empty() {
                    let place =
                        |site: Site| follower.listing(site).place(follower.listing(site).steps[site.index].start);
                    return Err(Mismatch {
                        at: place(site),
                        fault: Fault::Clobber { registers: read, reader: place(reader) },
                    });
                }
            }
        }
        Ok(())
    }

    fn listing(&self, site: Site) -> &'a Listing<'a> {
        self.listings[site.section as usize].as_ref().expect("a step lies in code")
    }

    fn site_of(&self, target: Target) -> Option<Site> {
        let place = target.place()?;
        let index = self.listings[place.section as usize].as_ref()?.index_at(place.offset)?;
        Some(Site { section: place.section, index })
    }

    fn function_of(&self, site: Site) -> usize {
        let listing = self.listing(site);
        self.first_function[site.section as usize] + listing.function_at(listing.steps[site.index].start)
    }

    /// Data that an instruction runs into is another, which the assembler does not know.
    fn next(&self, site: Site) -> Option<Site> {
        let (listing, behind) = (self.listing(site), Site { index: site.index + 1, ..site });
        let runs_through_data = || {
            let step = &listing.steps[site.index];
            behind.index < listing.steps.len()
                && !step.is_call()
                && step.action != Action::Nothing
                && self.function_of(behind) == self.function_of(site)
        };
        (listing.next(site.index).is_some() || runs_through_data()).then_some(behind)
    }

    /// Where a call returns to. The last call of a function does not run on into the next.
    fn return_site(&self, call: Site) -> Option<Site> {
        let steps = &self.listing(call).steps;
        let mut behind = std::iter::successors(self.next(call), |&site| self.next(site));
        behind
            .find(|site| steps[site.index].action != Action::Nothing)
            .filter(|&site| self.function_of(site) == self.function_of(call))
    }

    /// Adds a step to what is known of its function.
    fn note(&mut self, site: Site) {
        let (step, own) = (&self.listing(site).steps[site.index], self.function_of(site));
        self.functions[own].may_write |= step.writes;
        let target = match (step.action, step.flow) {
            (Action::Call { target, .. } | Action::Jump(target) | Action::Branch(target), _) => self.site_of(target),
            (Action::Switch(_) | Action::Nothing, _) => return,
            (_, Flow::Return) => return self.functions[own].may_return = true,
            (_, Flow::IndirectCall { .. } | Flow::IndirectJump { .. } | Flow::ComputedJump) => None,
            (_, Flow::Next) if let Some(next) = self.next(site) => Some(next),
            _ => return,
        };
        let Some(other) = target.map(|target| self.function_of(target)) else {
            self.functions[own].may_write = RegisterSet::ALL;
            return self.functions[own].may_return |= !step.is_call();
        };
        if step.is_call() {
            let return_site = self.return_site(site);
            self.functions[other].return_sites.extend(return_site);
            self.functions[other].users.push(own);
        } else if other != own {
            self.functions[other].jumpers.push(own);
            self.functions[other].users.push(own);
        }
    }

    fn spread_to_users(&mut self) {
        let mut changed: Vec<usize> = (0..self.functions.len()).collect();
        while let Some(number) = changed.pop() {
            let Function { may_write, may_return, .. } = self.functions[number];
            for position in 0..self.functions[number].users.len() {
                let user = self.functions[number].users[position];
                changed.extend((!(may_write - self.functions[user].may_write).is_empty()).then_some(user));
                self.functions[user].may_write |= may_write;
            }
            for position in 0..self.functions[number].jumpers.len() {
                let jumper = self.functions[number].jumpers[position];
                changed.extend((may_return && !self.functions[jumper].may_return).then_some(jumper));
                self.functions[jumper].may_return |= may_return;
            }
        }
    }

    /// Takes the registers over one step. Gives those that it reads.
    fn follow(&mut self, Flight { site, registers, is_in_callee }: Flight) -> RegisterSet {
        if registers.is_empty() {
            return registers;
        }
        let count = self.listing(site).steps.len();
        self.followed[site.section as usize].resize(count, Default::default());
        let followed = &mut self.followed[site.section as usize][site.index][usize::from(is_in_callee)];
        let registers = registers - *followed;
        if registers.is_empty() {
            return registers;
        }
        *followed |= registers;
        let (listing, Convention { arguments, results, preserved }) = (self.listing(site), self.convention);
        let step = &listing.steps[site.index];
        let passed_on = step.instruction.passes_on();
        let (mut read, left) = (step.reads - passed_on, registers - (step.writes - passed_on));
        let mut onward = Vec::new();
        let mut behind = left;
        let mut returns = false;
        match (step.action, step.flow) {
            (Action::Call { target, .. }, _) if let Some(entry) = self.site_of(target) => {
                // Thumb-1 jumps far within a function by a call.
                let function = self.function_of(entry);
                let is_jump = function == self.function_of(site)
                    && listing.functions.binary_search(&listing.steps[entry.index].start).is_err();
                self.flights.push(Flight { site: entry, registers: left, is_in_callee: is_in_callee || !is_jump });
                let callee = &self.functions[function];
                let comes_back = callee.may_return && !is_jump;
                behind = if comes_back { left - (callee.may_write - preserved) } else { RegisterSet::EMPTY };
            }
            _ if step.is_call() => {
                read |= arguments;
                behind = left & preserved;
            }
            (Action::Jump(target) | Action::Branch(target), _) => match self.site_of(target) {
                Some(target) => onward.push(target),
                None => read |= (arguments | preserved | self.link) - step.writes,
            },
            (Action::Switch(table), _) => onward.extend(listing.cases(table).map(|index| Site { index, ..site })),
            (_, Flow::Return) => returns = true,
            (_, Flow::IndirectJump { .. } | Flow::ComputedJump) => {
                onward.extend(self.labels_with_addresses(site));
                if onward.is_empty() {
                    read |= (arguments | self.link) - step.writes;
                }
                returns = true;
            }
            (_, Flow::ExceptionReturn) => read = RegisterSet::ALL,
            (_, Flow::SystemCall | Flow::Breakpoint) => read |= arguments,
            _ => {}
        }
        if returns && !is_in_callee {
            read |= (results | preserved) - step.writes;
            self.return_from(self.function_of(site), left - self.link);
        }
        self.flights.extend(onward.into_iter().map(|site| Flight { site, registers: left, is_in_callee }));
        let next = if step.is_call() { self.return_site(site) } else { self.next(site) };
        let registers_behind = if step.is_conditional() { left } else { behind };
        if let Some(site) = next.filter(|_| step.falls_through()) {
            self.flights.push(Flight { site, registers: registers_behind, is_in_callee });
        }
        registers & read
    }

    /// Where a jump through a register can go without leaving its function.
    fn labels_with_addresses(&self, jump: Site) -> impl Iterator<Item = Site> + use<'a> {
        let listing = self.listing(jump);
        let (function, all) = (listing.function_at(listing.steps[jump.index].start), &listing.ways_in.pointed_at);
        let end = listing.functions.get(function + 1).copied().unwrap_or(u64::MAX);
        let inside = all[all.partition_point(|&at| at <= listing.functions[function])..].iter();
        inside
            .take_while(move |&&at| at < end)
            .filter_map(move |&at| Some(Site { index: listing.index_at(at)?, ..jump }))
    }

    fn return_from(&mut self, function: usize, registers: RegisterSet) {
        let mut returning = vec![function];
        while let Some(function) = returning.pop() {
            let function = &mut self.functions[function];
            if !(registers - function.returned).is_empty() {
                function.returned |= registers;
                let flight = |&site| Flight { site, registers, is_in_callee: false };
                self.flights.extend(function.return_sites.iter().map(flight));
                returning.extend(&function.jumpers);
            }
        }
    }
}
