//! What the linker and its helper process say to each other. Each message is its length, then its bytes.

use std::io::{self, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The values of this and the next two types are those of `plugin-api.h`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum OutputKind {
    Relocatable = 0,
    Executable = 1,
    SharedLibrary = 2,
    MovableExecutable = 3,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum SymbolKind {
    Defined = 0,
    Weak = 1,
    Undefined = 2,
    WeakUndefined = 3,
    Common = 4,
}

/// What the link made of a symbol. "Inside" means in the same unit.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Resolution {
    Undefined = 1,
    /// This definition won, and something outside uses it.
    Needed = 2,
    /// This definition won, and nothing outside can use it.
    Private = 3,
    LostToOutside = 4,
    LostToInside = 5,
    DefinedInside = 6,
    DefinedOutside = 7,
    DefinedInLibrary = 8,
    /// This definition won, and only other modules may use it.
    Exported = 9,
}

/// A global symbol of a claimed file.
#[derive(Serialize, Deserialize)]
pub struct Symbol {
    pub name: Vec<u8>,
    pub kind: SymbolKind,
    /// As ELF numbers it.
    pub visibility: u8,
    pub size: u64,
    pub comdat: Option<Vec<u8>>,
}

impl Symbol {
    pub fn is_defined(&self) -> bool {
        !matches!(self.kind, SymbolKind::Undefined | SymbolKind::WeakUndefined)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub plugin: Vec<u8>,
    pub options: Vec<Vec<u8>>,
    pub output: Vec<u8>,
    pub output_kind: OutputKind,
    pub wrapped: Vec<String>,
    pub temporary_folder: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Load(Setup),
    Claim {
        path: Vec<u8>,
        offset: u64,
        size: u64,
    },
    /// With a list for each claimed file.
    Compile(Vec<Vec<Resolution>>),
    CleanUp,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Level {
    Information,
    Warning,
    Error,
}

/// Any number of messages may come before a request's answer.
#[derive(Serialize, Deserialize)]
pub enum Reply {
    Message(Level, String),
    Done,
    /// `None` if the plugin does not know the file's format.
    Claimed(Option<Vec<Symbol>>),
    /// The paths of the objects.
    Compiled(Vec<Vec<u8>>),
}

pub fn send(out: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
    out.write_all(&[&(bytes.len() as u64).to_le_bytes(), &bytes[..]].concat())
}

pub fn receive<T: DeserializeOwned>(from: &mut impl Read) -> io::Result<T> {
    let (mut length, mut bytes) = ([0; 8], Vec::new());
    from.read_exact(&mut length)?;
    from.take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
