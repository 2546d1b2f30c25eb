//! What differs between Linux, Windows and macOS. These tests run on each, and need no toolchain but a C compiler.

mod paths;
mod plugin;
#[cfg(windows)]
mod windows;

use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

const TSUGI: &str = env!("CARGO_BIN_EXE_tsugi");

/// A folder with `board.ld`, and with `a.o` and `b.o`, whose data are `AAAA` and `BBBB`.
struct Project(tempfile::TempDir);

impl Project {
    fn new() -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.write("board.ld", "SECTIONS { .data 0x1000 : { *(.data) } }");
        project.object("a.o", b"AAAA");
        project.object("b.o", b"BBBB");
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        Path::new(name).components().fold(self.0.path().to_owned(), |path, part| path.join(part))
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// Its symbols are named for the first byte of its data.
    fn object(&self, name: &str, data: &[u8]) {
        let raw = format!("{}.bin", char::from(data[0]));
        self.write(&raw, data);
        self.write(name, "");
        self.succeed(&["-m", "armelf", "-r", "-b", "binary", &raw, "-o", name]);
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(TSUGI);
        command.args(arguments).current_dir(self.0.path()).env_remove("CARGO_MAKEFLAGS").env_remove("MAKEFLAGS");
        command
    }

    /// Returns all that it printed.
    fn succeed(&self, arguments: &[&str]) -> String {
        printed(self.command(arguments).output().unwrap(), 0)
    }

    fn refuse(&self, arguments: &[&str], expected: &str) {
        let said = printed(self.command(arguments).output().unwrap(), 1);
        assert!(said.contains(expected), "{arguments:?} printed:\n{said}");
        assert!(!self.has_unfinished_file());
    }

    fn image(&self, arguments: &[&str]) -> String {
        self.succeed(&[arguments, &["--oformat=binary", "-o", "image.bin"]].concat());
        self.text("image.bin")
    }

    fn has_unfinished_file(&self) -> bool {
        fs::read_dir(self.0.path()).unwrap().any(|it| it.unwrap().file_name().to_string_lossy().starts_with(".tsugi-"))
    }
}

#[track_caller]
fn printed(output: Output, status: i32) -> String {
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_eq!(output.status.code(), Some(status), "{said}");
    said
}

#[test]
fn setup_makes_programs_that_link_and_can_be_run_again() {
    let project = Project::new();
    project.succeed(&["setup", "my tools"]);
    let tool = |name: &str| project.path(&format!("my tools/{name}{EXE_SUFFIX}"));
    let mut ld = Command::new(tool("ld"));
    printed(ld.args(["-Tboard.ld", "a.o", "--oformat=binary"]).current_dir(project.path("")).output().unwrap(), 0);
    assert_eq!(project.text("a.out"), "AAAA");
    assert!(printed(Command::new(tool("wasm-ld")).arg("--version").output().unwrap(), 0).contains("wasm-ld"));

    project.succeed(&["setup", "my tools"]);
    for own in ["MZ: another linker", "#!/bin/sh\necho 'GNU ld (tsugi-v0.0.1)'"] {
        fs::remove_file(tool("ld")).unwrap();
        fs::write(tool("ld"), own).unwrap();
        project.refuse(&["setup", "my tools"], "--force");
        assert_eq!(fs::read_to_string(tool("ld")).unwrap(), own);
    }
}

#[test]
fn the_subcommands_read_a_report() {
    let project = Project::new();
    project.succeed(&["-Tboard.ld", "a.o", "--report=one.json"]);
    project.succeed(&["-Tboard.ld", "a.o", "b.o", "--report=two.json", "--report=two.html"]);
    assert!(project.succeed(&["why", "two.json", "_binary_B_bin_start"]).contains("0x1004"));
    assert!(project.succeed(&["size", "two.json"]).contains(".data"));
    assert!(project.succeed(&["diff", "one.json", "two.json"]).contains("+4"));
}

#[test]
fn threads_keep_to_the_job_slots_and_give_them_back() {
    let project = Project::new();
    project.object("large.o", &[b'L'; 1 << 20]);
    // On macOS a slot cannot be asked for without waiting.
    let can_take_slots = std::thread::available_parallelism().unwrap().get() > 1 && !cfg!(target_os = "macos");
    for slots in [0, 3] {
        let server = jobserver::Client::new(slots).unwrap();
        let mut command = project.command(&["-Tboard.ld", "large.o", "--time"]);
        server.configure(&mut command);
        let said = printed(command.output().unwrap(), 0);
        assert_eq!(said.contains(" threads"), slots > 0 && can_take_slots, "{said}");
        assert_eq!(server.available().unwrap(), slots);
    }
}

#[test]
fn colour_comes_only_when_asked_for_in_a_pipe() {
    let project = Project::new();
    let said = |option| printed(project.command(&[option, "missing.o"]).output().unwrap(), 1);
    assert!(said("--color-diagnostics=always").contains("\x1b["));
    assert!(!said("--color-diagnostics=auto").contains('\x1b'));
}

#[test]
fn the_stack_holds_the_deepest_nesting_that_is_parsed() {
    let project = Project::new();
    project.write("deep.ld", format!("x = {}1{};", "(".repeat(100_000), ")".repeat(100_000)));
    project.refuse(&["-Tdeep.ld", "a.o"], "deep");
}
