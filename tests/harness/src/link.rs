//! One run of one linker, directly or through a compiler driver.

use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use anyhow::Result;

use crate::case::{Case, Outcome};
use crate::process;
use crate::toolchain::llvm_tool;

/// The linker under test.
#[derive(Clone, PartialEq, Eq)]
pub enum Candidate {
    Tsugi(String),
    /// The target's GNU ld, or wasm-ld. It must pass every case that has a reference.
    Reference,
    Other(String),
}

impl Candidate {
    /// `tsugi`, unless `TSUGI_TEST_LINKER` names a substitute.
    pub fn from_environment(tsugi: &str) -> Candidate {
        match env::var("TSUGI_TEST_LINKER") {
            Err(_) => Candidate::Tsugi(tsugi.into()),
            Ok(name) if name == "reference" => Candidate::Reference,
            Ok(program) => Candidate::Other(program),
        }
    }

    pub fn is_tsugi(&self) -> bool {
        matches!(self, Candidate::Tsugi(_))
    }

    fn wasm_options(&self) -> &'static [&'static str] {
        if self.is_tsugi() { &["--validate"] } else { &[] }
    }
}

pub struct Link {
    pub folder: PathBuf,
    /// -1 stands for death by a signal.
    pub status: i32,
    pub message: String,
}

impl Link {
    /// Links in `scratch/name`, a copy of `scratch/inputs`, and leaves `out`, `stdout`, `stderr` and `command` there.
    pub fn run(case: &Case, linker: &Candidate, options: &[&str], scratch: &Path, name: &str) -> Result<Link> {
        let folder = scratch.join(name);
        process::copy_folder(&scratch.join("inputs"), &folder)?;
        let program = match linker {
            Candidate::Tsugi(program) | Candidate::Other(program) => program.clone(),
            Candidate::Reference if case.follows_lld() => llvm_tool("ld.lld"),
            Candidate::Reference => case.arch.tool("ld"),
        };
        let dialect = (case.follows_lld() && linker.is_tsugi()).then_some("--dialect=lld");
        let options = &[options, dialect.as_slice()].concat()[..];
        let mut command = match case.get("driver") {
            Some(driver) if case.arch.is_wasm() => {
                // For WebAssembly, Clang passes over `--ld-path` and runs its own linker.
                let mut command = case.compiler(driver)?;
                command.push(format!("-fuse-ld={}", install(&program, "wasm-ld", &folder)?.display()));
                command.extend(linker.wasm_options().iter().chain(options).map(|option| format!("-Wl,{option}")));
                command
            }
            Some(driver) => driver_command(case, driver, &program, options, &folder)?,
            None => {
                let mut words = vec![program.as_str()];
                if case.arch.is_wasm() {
                    install(&program, "wasm-ld", &folder)?;
                    words.extend(["-flavor", "wasm"].iter().chain(linker.wasm_options()));
                }
                words.extend(["-m", case.arch.emulation].iter().chain(case.arch.link_flags).chain(options));
                words.into_iter().map(String::from).collect()
            }
        };
        command.extend(case.words("link")?);
        command.extend(["-o", "out"].map(String::from));
        let output = process::run(&command, &folder)?;
        fs::write(folder.join("command"), shlex::try_join(command.iter().map(String::as_str))? + "\n")?;
        fs::write(folder.join("stdout"), &output.stdout)?;
        fs::write(folder.join("stderr"), &output.stderr)?;
        let message = String::from_utf8_lossy(&output.stderr).into();
        Ok(Link { folder, status: output.status.code().unwrap_or(-1), message })
    }

    pub fn outcome(&self) -> Outcome {
        if self.status == 0 { Outcome::Linked } else { Outcome::Refused }
    }

    /// GNU ld reports some of its own faults with the status of a refusal.
    pub fn has_crashed(&self) -> bool {
        !matches!(self.status, 0 | 1) || ["internal error", "assertion fail"].iter().any(|it| self.message.contains(it))
    }

    pub fn output(&self) -> PathBuf {
        self.folder.join("out")
    }
}

impl fmt::Display for Link {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.status {
            0 => write!(formatter, "linked")?,
            1 => write!(formatter, "refused")?,
            status => write!(formatter, "ended with status {status}")?,
        }
        write!(formatter, "\n{}", self.message)
    }
}

/// Points the driver at `bin/ld`, a link to `program`, as a user would.
fn driver_command(case: &Case, driver: &str, program: &str, options: &[&str], folder: &Path) -> Result<Vec<String>> {
    install(program, "ld", folder)?;
    let mut command = case.compiler(driver)?;
    command.push(if driver == "clang" { "--ld-path=bin/ld" } else { "-Bbin/" }.into());
    command.extend(options.iter().map(|option| format!("-Wl,{option}")));
    Ok(command)
}

/// Makes `bin/name` a link to `program`.
fn install(program: &str, name: &str, folder: &Path) -> Result<PathBuf> {
    // GCC falls back on its own linker in silence, so a program that does not exist must fail here.
    let program = process::succeed(&["sh", "-c", r#"command -v "$0""#, program], folder)?;
    let link = folder.join("bin").join(name);
    fs::create_dir_all(folder.join("bin"))?;
    std::os::unix::fs::symlink(program.trim_end(), &link)?;
    Ok(link)
}
