//! What one seed is about: a CPU, a few features, a memory map, and the dice for everything else.

use std::cell::RefCell;

use tsugi_harness::Arch;

macro_rules! features {
    ($($name:ident)*) => {
        #[derive(Clone, Copy, PartialEq, Debug)]
        pub enum Feature { $($name),* }
        const FEATURES: &[Feature] = &[$(Feature::$name),*];
    };
}

features! {
    Addresses Alignments Collection Commons Discard DotMoves EmptySections Expressions FarCalls Fills
    ForwardReferences Insert LoadAddresses Merging OnlyIf Orphans Overlays Patterns ProgramHeaders Provide
    RegionAttributes Relaxation SectionTypes ThreadLocals Unwinding
}

#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    Rom,
    Fast,
    Ram,
}

impl Home {
    pub const ALL: [Home; 3] = [Home::Rom, Home::Fast, Home::Ram];

    pub fn name(self) -> &'static str {
        ["rom", "fast", "ram"][self as usize]
    }
}

/// A family of input sections, `NAME.0` to `NAME.8`, and the output section that takes them.
#[derive(Clone, Copy)]
pub struct Kind {
    pub name: &'static str,
    pub flags: &'static str,
    pub has_contents: bool,
    pub home: Home,
}

pub struct Plan {
    pub arch: Arch,
    pub features: Vec<Feature>,
    pub has_regions: bool,
    /// In the order of the script.
    pub kinds: Vec<Kind>,
    base: u32,
    dice: RefCell<fastrand::Rng>,
}

impl Plan {
    pub fn new(seed: u64, left_out: &[Feature]) -> Plan {
        let dice = RefCell::new(fastrand::Rng::with_seed(seed));
        let mut plan = Plan { arch: Arch::ARM, features: vec![], has_regions: false, kinds: vec![], base: 0, dice };
        let count = plan.pick(&[1, 2, 2, 3, 3, 4, 5]);
        plan.features = plan.sample(FEATURES, count);
        plan.features.retain(|feature| !left_out.contains(feature));
        if plan.has(Feature::ProgramHeaders) {
            // One segment across the distance of a far call would make a huge file.
            plan.features.retain(|&feature| feature != Feature::FarCalls);
        }
        plan.arch = if plan.has(Feature::Relaxation) {
            plan.pick(&[Arch::RISCV32, Arch::RISCV64])
        } else if plan.has(Feature::FarCalls) {
            plan.pick(&[Arch::ARM, Arch::AARCH64])
        } else {
            plan.pick(&Arch::ELF)
        };
        // lld, for which features are left out, has other names for the big-endian emulations.
        plan.arch = match (plan.arch, seed % 6) {
            _ if !left_out.is_empty() => plan.arch,
            (Arch::ARM, 0) => Arch::ARMEB,
            (Arch::ARM, 3) => Arch::ARMEB8,
            (Arch::AARCH64, 0 | 3) => Arch::AARCH64_BE,
            _ => plan.arch,
        };
        plan.has_regions = plan.has(Feature::RegionAttributes) || plan.chance(65);
        plan.base = plan.pick(&[0, 0x1100, 0x0800_0000, 0x4000_0000]);
        plan.kinds = plan.choose_kinds();
        plan
    }

    fn choose_kinds(&self) -> Vec<Kind> {
        let offers = [
            (".text", "ax", true, Home::Rom, true),
            (".rodata", "a", true, Home::Rom, self.has(Feature::Merging) || self.chance(70)),
            (".table", "a", true, Home::Rom, self.has(Feature::OnlyIf) || self.chance(15)),
            (".ramfunc", "ax", true, Home::Fast, self.has(Feature::FarCalls) || self.chance(25)),
            (".data", "aw", true, Home::Ram, self.has(Feature::Relaxation) || self.chance(85)),
            (".tdata", "awT", true, Home::Ram, self.sometimes(Feature::ThreadLocals, 80)),
            (".tbss", "awT", false, Home::Ram, self.sometimes(Feature::ThreadLocals, 80)),
            (".bss", "aw", false, Home::Ram, self.chance(80)),
            (".noinit", "aw", false, Home::Ram, self.chance(20)),
        ];
        let taken = offers.into_iter().filter(|offer| offer.4);
        taken.map(|(name, flags, has_contents, home, _)| Kind { name, flags, has_contents, home }).collect()
    }

    pub fn origin(&self, home: Home) -> u32 {
        self.base
            + match home {
                Home::Rom => 0,
                Home::Fast if self.has(Feature::FarCalls) => 0x3000_0000,
                Home::Fast => 0x10_0000,
                Home::Ram => 0x20_0000,
            }
    }

    /// The target, whatever its byte order.
    pub fn cpu(&self) -> Arch {
        self.arch.little_endian()
    }

    pub fn is_riscv(&self) -> bool {
        matches!(self.arch, Arch::RISCV32 | Arch::RISCV64)
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    pub fn sometimes(&self, feature: Feature, percent: u32) -> bool {
        self.has(feature) && self.chance(percent)
    }

    pub fn below(&self, limit: u32) -> u32 {
        self.dice.borrow_mut().u32(..limit)
    }

    pub fn chance(&self, percent: u32) -> bool {
        self.below(100) < percent
    }

    /// A place in a list of this length.
    pub fn index(&self, length: usize) -> usize {
        self.below(length as u32) as usize
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.index(choices.len())].clone()
    }

    /// Different items, in a random order.
    pub fn sample<T: Clone>(&self, choices: &[T], count: u32) -> Vec<T> {
        let mut left = choices.to_vec();
        (0..count).map(|_| left.swap_remove(self.index(left.len()))).collect()
    }

    pub fn insert_anywhere(&self, list: &mut Vec<String>, item: String) {
        list.insert(self.index(list.len() + 1), item);
    }

    pub fn alignment(&self) -> u32 {
        self.pick(&[4, 4, 8, 8, 16, 32, 64, 256])
    }
}
