//! `tsugi manuals`: manual pages and shell completions, made from the tables that parse the command line.

use std::collections::HashSet;
use std::path::Path;
use std::{fs, io};

use clap::{Arg, ArgAction, Command, ValueHint};
use clap_complete::Shell;
use clap_mangen::Man;
use tsugi_base::options::{Action, Group, Spec};
use tsugi_base::{Error, Result};

const DESCRIPTION: &str = "Tsugi links ELF and WebAssembly. It takes the command lines of GNU ld, ld.lld and \
    wasm-ld, and gives a linker script the layout that GNU ld 2.40 gives it. The format follows -flavor, the \
    program's name, -m, or else the first object.\n\n\
    A long option takes one dash or two, and may be shortened while it stays unique. @FILE reads arguments from a \
    file. The options here are those for ELF; tsugi-wasm(1) has those for WebAssembly.";

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/tsugi"),
    (Shell::Zsh, "zsh/site-functions/_tsugi"),
    (Shell::Fish, "fish/vendor_completions.d/tsugi.fish"),
];

pub fn write(subcommands: Command, folder: &Path) -> Result<()> {
    let whole =
        with_options(subcommands.clone(), tsugi_elf::OPTIONS).long_about(DESCRIPTION).subcommand_required(false);
    let wasm = Command::new("tsugi-wasm").about("Links WebAssembly objects, as wasm-ld does");
    let write_all = || -> io::Result<()> {
        for (shell, name) in COMPLETIONS {
            let (path, mut script) = (folder.join(name), Vec::new());
            clap_complete::generate(shell, &mut whole.clone(), "tsugi", &mut script);
            fs::create_dir_all(path.with_file_name(""))?;
            fs::write(path, script)?;
        }
        let pages = folder.join("man/man1");
        fs::create_dir_all(&pages)?;
        clap_mangen::generate_to(subcommands, &pages)?;
        linker_page(whole, "tsugi [OPTION]... FILE...\n.br\ntsugi COMMAND [ARGUMENT]...", &pages)?;
        linker_page(with_options(wasm, tsugi_wasm::OPTIONS), "tsugi \\-flavor wasm [OPTION]... FILE...", &pages)
    };
    write_all().map_err(|error| Error::new(format!("cannot write to {}: {error}", folder.display())))
}

/// The usual synopsis would list hundreds of options.
fn linker_page(command: Command, synopsis: &str, folder: &Path) -> io::Result<()> {
    let (has_subcommands, page, mut text) = (command.has_subcommands(), Man::new(command), Vec::new());
    page.render_title(&mut text)?;
    page.render_name_section(&mut text)?;
    text.extend(format!(".SH SYNOPSIS\n{synopsis}\n").bytes());
    page.render_description_section(&mut text)?;
    if has_subcommands {
        page.render_subcommands_section(&mut text)?;
    }
    page.render_options_section(&mut text)?;
    fs::write(folder.join(page.get_filename()), text)
}

fn with_options<T>(command: Command, table: &[Group<T>]) -> Command {
    let mut taken = HashSet::new();
    let specs = table.iter().flat_map(|group| group.specs.iter().map(|spec| (group.title, spec)));
    let options = specs.filter_map(|(title, spec)| Some(option(spec, &mut taken)?.help_heading(title)));
    command
        .disable_help_flag(true)
        .args(options)
        .arg(Arg::new("file").help("Objects, archives and libraries").num_args(0..).value_hint(ValueHint::FilePath))
}

/// Nothing for an option that has no effect.
fn option<T>(spec: &Spec<T>, taken: &mut HashSet<&'static str>) -> Option<Arg> {
    let option = Arg::new(spec.names).help(spec.help);
    let valued = |option: Arg, value: &'static str| {
        option.action(ArgAction::Append).value_name(value).value_hint(match value {
            "FILE" | "SCRIPT" => ValueHint::FilePath,
            "DIR" | "FOLDER" => ValueHint::DirPath,
            _ => ValueHint::Other,
        })
    };
    let option = match spec.action {
        Action::Flag(_) | Action::CheckedFlag(_) => option.action(ArgAction::SetTrue),
        Action::Value(value, _) => valued(option, value),
        Action::Optional(value, _) => valued(option, value).num_args(0..=1).require_equals(true),
        Action::Ignored(_) | Action::Refused(_) => return None,
    };
    // No shell can complete `-(`.
    let names = spec.names.split(' ').filter(|name| name.starts_with(char::is_alphanumeric) && taken.insert(name));
    let named = names.fold(option, |option, name| match name.parse::<char>() {
        Ok(letter) if option.get_short().is_none() => option.short(letter),
        Ok(letter) => option.visible_short_alias(letter),
        Err(_) if option.get_long().is_none() => option.long(name),
        Err(_) => option.visible_alias(name),
    });
    (!named.is_positional()).then_some(named)
}
