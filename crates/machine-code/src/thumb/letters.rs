//! Reads and writes the bits that a letter marks in a row's pattern.

/// For each letter, the bits that it marks. A wide instruction has its first halfword on top.
pub(super) struct Letters {
    masks: [u32; 58],
    ones: u32,
}

impl Letters {
    pub fn of(pattern: &str) -> Self {
        let (mut masks, mut ones) = ([0; 58], 0);
        for (bit, letter) in pattern.bytes().filter(|&letter| letter != b' ').rev().enumerate() {
            ones |= u32::from(letter == b'1') << bit;
            if let Some(index) = letter.checked_sub(b'A') {
                masks[usize::from(index)] |= 1 << bit;
            }
        }
        Self { masks, ones }
    }

    /// The bits that the pattern gives as 1.
    pub fn ones(&self) -> u32 {
        self.ones
    }

    pub fn mask(&self, letter: char) -> u32 {
        self.masks[letter as usize - 'A' as usize]
    }

    /// A letter's runs of bits from the lowest up: where each starts, and how long it is.
    fn runs(&self, letter: char) -> impl Iterator<Item = (u32, u32)> + use<> {
        let mut rest = self.mask(letter);
        std::iter::from_fn(move || {
            let start = (rest != 0).then(|| rest.trailing_zeros())?;
            let length = (rest >> start).trailing_ones();
            rest &= !(ones(length) << start);
            Some((start, length))
        })
    }

    pub fn get(&self, letter: char, word: u32) -> u32 {
        let (mut value, mut width) = (0, 0);
        for (start, length) in self.runs(letter) {
            value |= (word >> start & ones(length)) << width;
            width += length;
        }
        value
    }

    /// Drops what does not fit.
    pub fn put(&self, letter: char, mut value: u32) -> u32 {
        let mut word = 0;
        for (start, length) in self.runs(letter) {
            word |= (value & ones(length)) << start;
            value >>= length;
        }
        word
    }
}

fn ones(count: u32) -> u32 {
    (1 << count) - 1
}
