//! `.dynstr`: the names of symbols, libraries and versions.

use hashbrown::{HashMap, HashSet};

pub struct Strings {
    pub bytes: Vec<u8>,
    /// The offsets of the texts that were laid out beforehand.
    placed: HashMap<Vec<u8>, u32>,
    /// Those of libraries and versions, which several tables name.
    repeated: HashMap<Vec<u8>, u32>,
}

impl Default for Strings {
    fn default() -> Self {
        Self { bytes: vec![0], placed: HashMap::new(), repeated: HashMap::new() }
    }
}

impl Strings {
    /// Starts with these texts, in this order. One that ends another shares that one's bytes.
    pub fn sharing_suffixes(texts: &[&[u8]]) -> Self {
        // Sorted by their reversed bytes, texts stand right behind those that they end.
        let mut sorted = texts.to_vec();
        sorted.sort_unstable_by(|a, b| b.iter().rev().cmp(a.iter().rev()));
        sorted.dedup();
        let (mut host, mut guests): (&[u8], _) = (&[], Vec::new());
        for text in sorted {
            if host.ends_with(text) { guests.push((text, host)) } else { host = text }
        }
        let (mut strings, is_guest) = (Self::default(), HashSet::<_>::from_iter(guests.iter().map(|&(text, _)| text)));
        strings.placed.insert(Vec::new(), 0);
        for &text in texts.iter().filter(|text| !is_guest.contains(**text)) {
            let offset = strings.add(text);
            strings.placed.insert(text.to_vec(), offset);
        }
        for (text, host) in guests {
            let offset = strings.placed[host] + (host.len() - text.len()) as u32;
            strings.placed.insert(text.to_vec(), offset);
        }
        strings
    }

    pub fn add_once(&mut self, text: &[u8]) -> u32 {
        let offset = self.repeated.get(text).copied().unwrap_or_else(|| self.add(text));
        self.repeated.insert(text.to_vec(), offset);
        offset
    }

    pub fn add(&mut self, text: &[u8]) -> u32 {
        if let Some(&offset) = self.placed.get(text) {
            return offset;
        }
        let offset = self.bytes.len() as u32;
        self.bytes.extend_from_slice(text);
        self.bytes.push(0);
        offset
    }
}
