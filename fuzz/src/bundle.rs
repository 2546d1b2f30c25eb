//! A whole link as one input: an `ar` archive of its files and its command line.
//!
//! `ar x BUNDLE && tsugi @arguments` repeats the link.

use std::fs;
use std::io::Read;
use std::path::Path;

use bstr::{BString, ByteSlice};

use crate::{enter, expect_message};

const ARGUMENTS: &str = "arguments";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Archive,
    Elf,
    Script,
    Wasm,
}

impl Kind {
    /// The name decides, so that a file keeps its kind however it is damaged.
    pub fn of(name: &str, is_wasm: bool) -> Option<Self> {
        match name.rsplit('.').next()? {
            "a" => Some(Self::Archive),
            "o" | "so" | "elf" | "wasm" => Some(if is_wasm { Self::Wasm } else { Self::Elf }),
            "ld" | "lds" | "list" | "map" | "ver" | "x" => Some(Self::Script),
            _ if !name.contains('.') => Some(Self::Script),
            _ => None,
        }
    }
}

pub struct Bundle {
    /// They start with `-flavor` and its value, and name no output.
    pub arguments: Vec<String>,
    pub files: Vec<(String, Vec<u8>)>,
}

impl Bundle {
    pub fn parse(data: &[u8]) -> Option<Self> {
        let (mut archive, mut files) = (ar::Archive::new(data), Vec::new());
        while let Some(entry) = archive.next_entry() {
            let (mut entry, mut bytes) = (entry.ok()?, Vec::new());
            entry.read_to_end(&mut bytes).ok()?;
            files.push((entry.header().identifier().to_str().ok()?.to_owned(), bytes));
        }
        let (_, text) = files.pop().filter(|(name, _)| name == ARGUMENTS)?;
        Some(Self { arguments: text.to_str().ok()?.lines().map(String::from).collect(), files })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let (mut builder, arguments) = (ar::Builder::new(Vec::new()), self.arguments.join("\n"));
        let files = self.files.iter().map(|(name, bytes)| (name.as_str(), &bytes[..]));
        for (name, bytes) in files.chain([(ARGUMENTS, arguments.as_bytes())]) {
            let mut header = ar::Header::new(name.into(), bytes.len() as u64);
            header.set_mode(0o644);
            builder.append(&header, bytes).unwrap();
        }
        builder.into_inner().unwrap()
    }

    pub fn is_wasm(&self) -> bool {
        self.arguments[1] == "wasm"
    }

    /// The indexes of the files of one kind.
    pub fn victims(&self, kind: Kind) -> Vec<usize> {
        (0..self.files.len()).filter(|&index| Kind::of(&self.files[index].0, self.is_wasm()) == Some(kind)).collect()
    }

    fn mentions(&self, text: &[u8]) -> bool {
        self.files.iter().any(|(_, bytes)| bytes.contains_str(text))
    }

    /// Intermediate code would start a compiler's plugin, which is not ours to fuzz.
    pub fn needs_plugin(&self) -> bool {
        self.mentions(b"BC\xc0\xde") || self.arguments.iter().any(|argument| argument.contains("plugin"))
    }

    pub fn link(&self) {
        self.link_then(&[], || ());
    }

    /// `inspect` runs among the outputs, if the link succeeds.
    pub fn link_then<R>(&self, options: &[&str], inspect: impl FnOnce() -> R) -> Option<R> {
        if self.needs_plugin() {
            return None;
        }
        // These outrank the names that a script may give its outputs.
        let outputs = ["-o", "a.out"].into_iter().chain(self.mentions(b"MAP").then_some("-Map=a.map"));
        let own = self.arguments[2..].iter().map(String::as_str);
        let arguments: Vec<BString> = own.chain(options.iter().copied()).chain(outputs).map(Into::into).collect();
        enter(|| {
            self.files.iter().for_each(|(name, bytes)| fs::write(name, bytes).unwrap());
            let run = if self.is_wasm() { tsugi_wasm::run } else { tsugi_elf::run };
            let outcome = expect_message(|diagnostics| run(&arguments, diagnostics));
            assert_eq!(outcome.is_some(), Path::new("a.out").exists(), "only a link that succeeds leaves an output");
            outcome.map(|()| inspect())
        })
    }
}
