//! Running other programs, each under a time limit.

use std::path::Path;
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};

use crate::toolchain::Arch;

const TIME_LIMIT: &str = "60s";

fn limited(command: &[impl AsRef<str>], folder: &Path) -> Command {
    let mut limited = Command::new("timeout");
    limited.args(["--verbose", "--kill-after=5s", TIME_LIMIT]).args(command.iter().map(AsRef::as_ref));
    limited.current_dir(folder).stdin(Stdio::null()).env("LC_ALL", "C");
    limited
}

pub fn run(command: &[impl AsRef<str>], folder: &Path) -> Result<Output> {
    limited(command, folder).output().context("cannot start `timeout`")
}

/// Runs a command that must exit with status 0, and gives what it printed.
pub fn succeed(command: &[impl AsRef<str>], folder: &Path) -> Result<String> {
    let words: Vec<&str> = command.iter().map(AsRef::as_ref).collect();
    printed(&words.join(" "), run(command, folder)?)
}

/// Like [`succeed`], for a line of a case. The target's tools are in the environment.
pub fn shell(line: &str, arch: Arch, folder: &Path) -> Result<String> {
    let mut command = limited(&["sh", "-ec", line], folder);
    for tool in ["ar", "ld", "nm", "objcopy", "objdump", "readelf"] {
        command.env(tool.to_uppercase(), arch.tool(tool));
    }
    command.env("CC", arch.compiler("gcc")?.join(" ")).env("CLANG", arch.compiler("clang")?.join(" "));
    command.envs(std::env::var_os("CARGO_BIN_EXE_tsugi").map(|program| ("TSUGI", program)));
    printed(line, command.output()?)
}

fn printed(command: &str, output: Output) -> Result<String> {
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "`{command}` failed ({}):\n{stdout}{stderr}", output.status);
    Ok(stdout.into())
}

pub fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    succeed(&["cp", "-RT", &from.to_string_lossy(), &to.to_string_lossy()], Path::new(".")).map(drop)
}
