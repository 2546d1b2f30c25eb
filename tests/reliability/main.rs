//! What happens when the surroundings fail, when inputs are huge or damaged, and when a link is stopped.
//!
//! No test counts on timing: a named pipe holds the link at a known point.

#![cfg(target_os = "linux")]

mod damage;
mod dependency_file;
mod ledger;
mod relink;
mod reproduce;
mod size;
mod surroundings;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use tsugi_harness::{Arch, process};

/// A folder with `start.o`, a program for x86-64 that is large enough to be mapped and exits with status 0.
struct Bench(TempDir);

impl Bench {
    fn new() -> Self {
        let bench = Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        bench.write(
            "start.s",
            ".globl _start\n_start: mov $60, %eax\nxor %edi, %edi\nsyscall\n.data\n.fill 100000, 1, 7\n",
        );
        bench.run("$CC -c start.s");
        bench
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// Runs shell commands that must succeed, with the variables of a case. Gives what they printed.
    fn run(&self, commands: &str) -> String {
        self.run_for(Arch::X86_64, commands)
    }

    fn run_for(&self, arch: Arch, commands: &str) -> String {
        process::shell(commands, arch, self.0.path()).unwrap_or_else(|error| panic!("{error:#}"))
    }

    /// The last command must end with status 1 and say all of `words`.
    fn expect_refusal(&self, commands: &str, words: &[&str]) {
        let said = self.run(&format!("exec 2>&1; status=0; {commands} || status=$?; test $status = 1"));
        assert!(words.iter().all(|word| said.contains(word)), "{said}");
        self.expect_no_output();
    }

    fn expect_no_output(&self) {
        let names = self.run("ls -A");
        assert!(!names.lines().any(|name| name == "a.out" || name.starts_with(".tsugi-")), "{names}");
    }
}
