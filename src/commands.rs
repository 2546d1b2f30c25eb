//! The subcommands. They are recognised only as the first argument, and only under the name `tsugi`.

use std::path::PathBuf;

use bstr::{BString, ByteSlice};
use clap::{CommandFactory, Parser, Subcommand};
use tsugi_base::{Diagnostics, Result};

use crate::{compile, explain, manuals, setup, stack};

#[derive(Parser)]
#[command(name = "tsugi", bin_name = "tsugi", about, disable_help_subcommand = true)]
enum Command {
    /// Makes the names that compilers look for, and prints the flag for each
    Setup {
        /// Where to make them; it is created if need be
        folder: PathBuf,
        /// Replace files of those names that are not links to tsugi
        #[arg(long)]
        force: bool,
    },
    #[command(flatten)]
    Explain(explain::Command),
    Stack(stack::Arguments),
    Compile(compile::Arguments),
    /// Writes the manual pages, and completions for Bash, Zsh and fish
    Manuals {
        /// A `share` folder, such as ~/.local/share
        folder: PathBuf,
    },
}

pub fn exists(name: &BString) -> bool {
    name.to_str().is_ok_and(Command::has_subcommand)
}

/// What `tsugi --help` says before the linker's options.
pub fn summary() -> String {
    let line =
        |command: &clap::Command| format!("  {:10}{}\n", command.get_name(), command.get_about().unwrap_or_default());
    let lines: String = Command::command().get_subcommands().map(line).collect();
    format!(
        "Commands (`tsugi COMMAND --help` tells more):\n{lines}\n\
         Without one, tsugi links. `tsugi -flavor wasm --help` lists the options for WebAssembly.\n\n"
    )
}

/// `arguments` start with the subcommand's name.
pub fn run(arguments: &[BString], diagnostics: &Diagnostics) -> Result<()> {
    let arguments = arguments.iter().map(|argument| argument.to_os_str_lossy());
    match Command::parse_from(std::iter::once(std::ffi::OsStr::new("tsugi").into()).chain(arguments)) {
        Command::Setup { folder, force } => setup::run(&folder, force),
        Command::Explain(command) => explain::run(command, diagnostics),
        Command::Stack(arguments) => stack::run(arguments),
        Command::Compile(arguments) => compile::run(arguments, diagnostics),
        Command::Manuals { folder } => manuals::write(Command::command(), &folder),
    }
}
