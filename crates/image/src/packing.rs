//! Smaller forms for initialised data, which start-up code unpacks with a few dozen instructions and no memory.
//!
//! Neither form records its length: the unpacker is told how many bytes to make, and stops there. So bytes may follow.
//! `tsugi_init.c` has the unpackers that run on the target.
//!
//! [`Packing::Zeros`] is a list of pieces: a byte that counts literals, a byte that counts zeros, and the literals.
//!
//! [`Packing::Lz`] is a list of sequences, each of which adds literals and then repeats earlier output:
//!
//! | field | meaning |
//! | --- | --- |
//! | token | the upper four bits count the literals; the lower four are the length of the repeat, less 2 |
//! | number, if the upper bits are 15 | more literals |
//! | literals | the list may end here |
//! | number, if the lower bits are 15 | more length |
//! | number | how far back the repeat starts; it may overlap what it makes |
//!
//! A number has seven bits in each byte, the highest first. The top bit of a byte says that another follows.

const MIN_REPEAT: usize = 2;
/// The value of half a token that says a number follows.
const MORE: usize = 15;
/// A repeat of this length is taken at once, which keeps the time linear.
const LONG_REPEAT: usize = 96;
/// How many earlier places with the same two bytes are compared.
const SEARCH_DEPTH: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Packing {
    Zeros,
    Lz,
}

impl Packing {
    pub fn pack(self, bytes: &[u8]) -> Vec<u8> {
        match self {
            Self::Zeros => pack_zeros(bytes),
            Self::Lz => pack_lz(bytes),
        }
    }

    /// `None` unless `packed` starts with the form of exactly `size` bytes.
    pub fn unpack(self, mut packed: &[u8], size: usize) -> Option<Vec<u8>> {
        let (packed, mut bytes) = (&mut packed, Vec::new());
        while bytes.len() < size {
            let first = usize::from(*packed.split_off_first()?);
            if self == Self::Zeros {
                let zeros = usize::from(*packed.split_off_first()?);
                bytes.extend(packed.split_off(..first)?);
                bytes.resize(bytes.len() + zeros, 0);
                continue;
            }
            let literals = read_count(first >> 4, packed)?;
            bytes.extend(packed.split_off(..literals)?);
            if bytes.len() < size {
                let length = read_count(first & MORE, packed)?.checked_add(MIN_REPEAT)?;
                let start = bytes.len().checked_sub(read_number(packed).filter(|&distance| distance != 0)?)?;
                (length <= size - bytes.len()).then_some(())?;
                (start..start + length).for_each(|index| bytes.push(bytes[index]));
            }
        }
        (bytes.len() == size).then_some(bytes)
    }
}

fn pack_zeros(mut bytes: &[u8]) -> Vec<u8> {
    const MAX_COUNT: usize = u8::MAX as usize;
    let mut packed = Vec::new();
    while !bytes.is_empty() {
        // A new piece takes two bytes, so fewer zeros than that stay among the literals, except at the end.
        let starts_run = |&at: &usize| bytes[at..].iter().take(2).all(|&byte| byte == 0);
        let literals = (0..MAX_COUNT).find(starts_run).unwrap_or(MAX_COUNT);
        let zeros = bytes[literals..].iter().take(MAX_COUNT).take_while(|&&byte| byte == 0).count();
        packed.extend([literals as u8, zeros as u8].iter().chain(&bytes[..literals]));
        bytes = &bytes[literals + zeros..];
    }
    packed
}

fn read_number(packed: &mut &[u8]) -> Option<usize> {
    let mut number = 0usize;
    loop {
        let byte = *packed.split_off_first()?;
        number = number.checked_mul(128)? | usize::from(byte & 127);
        if byte < 128 {
            return Some(number);
        }
    }
}

fn read_count(half_token: usize, packed: &mut &[u8]) -> Option<usize> {
    if half_token == MORE { read_number(packed)?.checked_add(MORE) } else { Some(half_token) }
}

fn number_size(number: usize) -> usize {
    (number | 1).ilog2() as usize / 7 + 1
}

/// What a count takes beyond its half of the token.
fn count_size(count: usize) -> usize {
    count.checked_sub(MORE).map_or(0, number_size)
}

fn write_number(number: usize, packed: &mut Vec<u8>) {
    for digit in (0..number_size(number)).rev() {
        packed.push((number >> (7 * digit)) as u8 & 127 | if digit == 0 { 0 } else { 128 });
    }
}

#[derive(Clone, Copy, Default)]
struct Repeat {
    length: usize,
    distance: usize,
}

/// The cheapest way that is known to make the bytes before a position.
#[derive(Clone, Copy)]
struct Arrival {
    cost: usize,
    /// How many literals it ends with. With none, it ends with `repeat`.
    literals: usize,
    repeat: Repeat,
}

/// Finds repeats: each position is linked to the last one that starts with the same two bytes.
struct History<'h> {
    bytes: &'h [u8],
    earlier: Vec<Option<usize>>,
}

impl<'h> History<'h> {
    fn new(bytes: &'h [u8]) -> Self {
        let mut last = vec![None; 1 << 16];
        let link = |(at, pair): (usize, &[u8])| last[usize::from(u16::from_le_bytes([pair[0], pair[1]]))].replace(at);
        Self { bytes, earlier: bytes.windows(MIN_REPEAT).enumerate().map(link).collect() }
    }

    /// The nearest first, and each longer than the one before.
    fn repeats_at(&self, position: usize) -> Vec<Repeat> {
        let (mut found, wanted) = (Vec::<Repeat>::new(), &self.bytes[position..]);
        let starts = std::iter::successors(self.earlier.get(position).copied().flatten(), |&at| self.earlier[at]);
        for start in starts.take(SEARCH_DEPTH) {
            let best = found.last().map_or(0, |repeat| repeat.length);
            if best >= LONG_REPEAT.min(wanted.len()) {
                break;
            }
            if self.bytes[start + best] == wanted[best] {
                let length = self.bytes[start..].iter().zip(wanted).take_while(|(a, b)| a == b).count();
                found.extend((length > best).then_some(Repeat { length, distance: position - start }));
            }
        }
        found
    }
}

/// Finds the cheapest path from the first byte to the last, where a step is a literal or a repeat.
fn arrivals(bytes: &[u8]) -> Vec<Arrival> {
    let history = History::new(bytes);
    let mut arrivals = vec![Arrival { cost: usize::MAX, literals: 0, repeat: Repeat::default() }; bytes.len() + 1];
    arrivals[0].cost = 0;
    let mut position = 0;
    while position < bytes.len() {
        let Arrival { cost, literals, .. } = arrivals[position];
        let mut offer = |length: usize, arrival: Arrival| {
            if arrival.cost < arrivals[position + length].cost {
                arrivals[position + length] = arrival;
            }
        };
        let with_literal = cost + 1 + count_size(literals + 1) - count_size(literals);
        offer(1, Arrival { cost: with_literal, literals: literals + 1, repeat: Repeat::default() });
        let mut longest = MIN_REPEAT - 1;
        for Repeat { length, distance } in history.repeats_at(position) {
            for length in (longest + 1..length.min(LONG_REPEAT)).chain([length]) {
                let cost = cost + 1 + count_size(length - MIN_REPEAT) + number_size(distance);
                offer(length, Arrival { cost, literals: 0, repeat: Repeat { length, distance } });
            }
            longest = length;
        }
        position += if longest >= LONG_REPEAT { longest } else { 1 };
    }
    arrivals
}

fn pack_lz(bytes: &[u8]) -> Vec<u8> {
    let arrivals = arrivals(bytes);
    let (mut repeats, mut end) = (Vec::new(), bytes.len());
    while end != 0 {
        let Arrival { literals, repeat, .. } = arrivals[end];
        end -= literals + repeat.length;
        repeats.extend((literals == 0).then_some((end, repeat)));
    }
    let (mut packed, mut done) = (Vec::new(), 0);
    let write_literals = |literals: &[u8], length: usize, packed: &mut Vec<u8>| {
        packed.push((literals.len().min(MORE) << 4 | length.min(MORE)) as u8);
        literals.len().checked_sub(MORE).into_iter().for_each(|more| write_number(more, packed));
        packed.extend(literals);
    };
    for (start, Repeat { length, distance }) in repeats.into_iter().rev() {
        write_literals(&bytes[done..start], length - MIN_REPEAT, &mut packed);
        (length - MIN_REPEAT).checked_sub(MORE).into_iter().for_each(|more| write_number(more, &mut packed));
        write_number(distance, &mut packed);
        done = start + length;
    }
    if done < bytes.len() {
        write_literals(&bytes[done..], 0, &mut packed);
    }
    packed
}

#[cfg(test)]
mod tests {
    use super::Packing;

    const BOTH: [Packing; 2] = [Packing::Zeros, Packing::Lz];

    /// Zeros, noise, runs and repeats, with lengths around those at which a count takes another byte.
    fn data(random: &mut fastrand::Rng) -> Vec<u8> {
        let mut bytes = Vec::new();
        for _ in 0..random.usize(..12) {
            let length = [1, 2, 15, 17, 96, 143, 255, 510, 16_400][random.usize(..9)] - 1 + random.usize(..4);
            let length = if length > 1000 && random.u8(..8) != 0 { random.usize(..40) } else { length };
            match random.u8(..5) {
                0 => bytes.resize(bytes.len() + length, 0),
                1 => bytes.resize(bytes.len() + length, random.u8(..)),
                2 if !bytes.is_empty() => {
                    let start = random.usize(..bytes.len());
                    (start..start + length).for_each(|index| bytes.push(bytes[index]));
                }
                3 => bytes.extend((0..length).map(|_| random.u8(..3))),
                _ => bytes.extend((0..length).map(|_| random.u8(..))),
            }
        }
        bytes
    }

    #[test]
    fn unpacking_undoes_packing_whatever_follows() {
        for (seed, packing) in (0..400).flat_map(|seed| BOTH.map(|packing| (seed, packing))) {
            let bytes = data(&mut fastrand::Rng::with_seed(seed));
            let mut packed = packing.pack(&bytes);
            assert!(packed.len() <= bytes.len() + bytes.len() / 100 + 4, "seed {seed}, {packing:?}");
            if let Some((_, shorter)) = packed.split_last() {
                assert_eq!(packing.unpack(shorter, bytes.len()), None, "seed {seed}, {packing:?}");
            }
            packed.extend([0xff; 3]);
            assert_eq!(packing.unpack(&packed, bytes.len()), Some(bytes), "seed {seed}, {packing:?}");
        }
    }

    #[test]
    fn damage_gives_the_size_that_was_asked_for_or_nothing() {
        for (seed, packing) in (0..400).flat_map(|seed| BOTH.map(|packing| (seed, packing))) {
            let random = &mut fastrand::Rng::with_seed(seed);
            let bytes = data(random);
            let mut packed = [packing.pack(&bytes), vec![0]].concat();
            let place = random.usize(..packed.len());
            packed[place] = random.u8(..);
            assert!(packing.unpack(&packed, bytes.len()).is_none_or(|made| made.len() == bytes.len()));
        }
    }

    #[test]
    fn the_forms_are_as_described() {
        let bytes = [b"abcabcabc\0d".as_slice(), &[0; 300]].concat();
        assert_eq!(Packing::Zeros.pack(&bytes), b"\x0b\xffabcabcabc\0d\x00\x2d");
        assert_eq!(Packing::Lz.pack(&bytes), b"\x34abc\x03\x3f\0d\0\x82\x1a\x01");
    }
}
