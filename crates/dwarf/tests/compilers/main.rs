//! Tests with the objects that real compilers and assemblers make.

mod edges;
mod elf;
mod facts;
mod link;
mod twins;

use std::path::PathBuf;

use elf::Elf;
use tsugi_harness::{Arch, process};

/// A folder to compile in.
struct Workshop(tempfile::TempDir);

impl Workshop {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `$CLANG` comes without a target.
    fn run(&self, line: &str) {
        let programs = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/compilers/programs");
        let line = format!("PROGRAMS='{programs}'; CLANG=${{CLANG%% *}}; {line}");
        process::shell(&line, Arch::ARM, self.0.path()).unwrap();
    }

    fn object(&self, command: &str) -> Elf {
        self.run(&format!("{command} -c -o a.o"));
        Elf::parse(&std::fs::read(self.path("a.o")).unwrap()).unwrap()
    }

    fn assemble(&self, command: &str, text: &str) -> Elf {
        std::fs::write(self.path("a.s"), text).unwrap();
        self.object(&format!("{command} a.s"))
    }
}
