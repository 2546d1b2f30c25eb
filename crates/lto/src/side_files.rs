//! The files that a plugin reads and writes by itself.
//!
//! A plugin overwrites whatever has the name that it wants, and makes up further names from those that it is given:
//! `a.out.0.4.opt.bc` from the output's, `kept.o1` from `obj-path=kept.o`. So it is given names in private folders,
//! and what it leaves there becomes an output like any other. The names that it makes from a module's cannot be
//! diverted; those are foreseen, and checked before it compiles.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use tsugi_base::Result;
use tsugi_base::files::ledger::{self, Role};
use tsugi_base::files::{self, cannot_write};

use crate::Options;

/// The options of LLVM's plugin that name a profile to read.
const PROFILES: [&str; 2] = ["sample-profile=", "cs-profile-path="];
/// Those that name a file to write, and what messages call them.
const DIVERTED: [(&str, &str); 4] = [
    ("obj-path=", "--lto-obj-path"),
    ("thinlto-index-only=", "--thinlto-index-only"),
    ("stats-file=", "-plugin-opt=stats-file"),
    ("opt-remarks-filename=", "-plugin-opt=opt-remarks-filename"),
];
/// GCC's driver reads this file by its name.
const GCC_RESOLUTIONS: &str = "-fresolution=";
const SAVED_STAGES: [&str; 6] = ["0.preopt", "1.promote", "2.internalize", "3.import", "4.opt", "5.precodegen"];

fn values<'o>(options: impl IntoIterator<Item = &'o BString>, start: &str) -> impl Iterator<Item = &'o [u8]> {
    options.into_iter().filter_map(move |option| option.strip_prefix(start.as_bytes()))
}

fn paths(options: &Options, start: &str) -> impl Iterator<Item = PathBuf> {
    values(options.plugin_options(), start).map(|value| value.to_path_lossy().into_owned())
}

pub fn profiles(options: &Options) -> impl Iterator<Item = PathBuf> {
    PROFILES.iter().flat_map(|start| paths(options, start))
}

/// Notes the files that the options name, whether or not a plugin comes to run.
pub fn add_to_ledger(options: &Options) {
    let inputs = profiles(options).chain(paths(options, "load-pass-plugin=")).chain(options.plugin_paths().cloned());
    inputs.for_each(|path| ledger::add_input(&path));
    for (start, title) in DIVERTED {
        paths(options, start).for_each(|path| ledger::add_output(&path, title, Role::Other));
    }
}

/// A name that the plugin was given in place of the user's.
struct Diversion {
    private: PathBuf,
    wanted: PathBuf,
    title: &'static str,
    is_program: bool,
}

impl Diversion {
    fn folder(&self) -> PathBuf {
        self.private.with_file_name("")
    }

    fn collect(&self) -> Result<()> {
        let failed = |error| cannot_write(&self.wanted, error);
        for entry in fs::read_dir(self.folder()).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            let path = self.wanted.with_file_name(entry.file_name());
            if self.is_program && entry.path() == self.private {
                files::save_on_success(&path, &fs::read(entry.path()).map_err(failed)?)?;
                continue;
            }
            ledger::add_output(&path, self.title, Role::Other);
            files::save_with(&path, |writer| io::copy(&mut File::open(entry.path())?, writer).map(drop))?;
        }
        Ok(())
    }
}

pub struct SideFiles {
    folder: PathBuf,
    options: Vec<BString>,
    diversions: Vec<Diversion>,
}

impl SideFiles {
    /// `folder` is the unit's private one, and `options` are its plugin's.
    pub fn new(folder: &Path, options: &[BString]) -> Self {
        values(options, GCC_RESOLUTIONS)
            .for_each(|path| ledger::add_output(&path.to_path_lossy(), "-fresolution", Role::Plugin));
        Self { folder: folder.to_owned(), options: options.to_vec(), diversions: Vec::new() }
    }

    fn has(&self, wanted: &str) -> bool {
        self.options.iter().any(|option| option == wanted)
    }

    /// Puts private names in the options, and returns the name to give as the output's.
    pub fn divert(&mut self, options: &mut [BString], output: &Path) -> Result<PathBuf> {
        for (start, title) in DIVERTED {
            for option in options.iter_mut() {
                let Some(wanted) = option.strip_prefix(start.as_bytes()) else { continue };
                let private = self.private_name(&wanted.to_path_lossy(), title, false)?;
                *option = [start.as_bytes(), private.as_os_str().as_encoded_bytes()].concat().into();
            }
        }
        if ["save-temps", "emit-llvm", "emit-asm"].iter().any(|option| self.has(option)) {
            return self.private_name(output, "the plugin", true);
        }
        Ok(output.to_owned())
    }

    fn private_name(&mut self, wanted: &Path, title: &'static str, is_program: bool) -> Result<PathBuf> {
        // An empty value asks for no file.
        let Some(name) = wanted.file_name() else { return Ok(wanted.to_owned()) };
        let folder = self.folder.join(format!("side-{}", self.diversions.len()));
        fs::create_dir(&folder).map_err(|error| cannot_write(&folder, error))?;
        self.diversions.push(Diversion { private: folder.join(name), wanted: wanted.to_owned(), title, is_program });
        Ok(folder.join(name))
    }

    /// Notes the files that ThinLTO will name after a module.
    pub fn expect_beside(&self, module: &Path) {
        let replacement = |start| values(&self.options, start).last().and_then(|value| value.split_once_str(";"));
        let mut name = module.as_os_str().as_encoded_bytes().to_vec();
        if let Some((old, new)) = replacement("thinlto-object-suffix-replace=") {
            name = name.strip_suffix(old).map_or_else(|| name.clone(), |stem| [stem, new].concat());
        }
        let expect = |name: &[u8], ending: &str, title| {
            ledger::add_output(&[name, ending.as_bytes()].concat().to_path_lossy(), title, Role::Plugin);
        };
        if self.has("save-temps") {
            SAVED_STAGES.iter().for_each(|stage| expect(&name, &format!(".{stage}.bc"), "--save-temps"));
        }
        if values(&self.options, "thinlto-index-only").next().is_none() {
            return;
        }
        if let Some((old, new)) = replacement("thinlto-prefix-replace=") {
            name = name.strip_prefix(old).map_or_else(|| name.clone(), |rest| [new, rest].concat());
        }
        expect(&name, ".thinlto.bc", "--thinlto-index-only");
        if self.has("thinlto-emit-imports-files") {
            expect(&name, ".imports", "--thinlto-emit-imports-files");
        }
    }

    /// Takes over what the plugin has written in the private folders.
    pub fn collect(&self) -> Result<()> {
        self.diversions.iter().try_for_each(Diversion::collect)
    }

    /// The name by which the user will know a file that the plugin has written.
    pub fn final_path(&self, written: &Path) -> PathBuf {
        let diverted = |diversion: &Diversion| {
            Some(diversion.wanted.with_file_name(written.strip_prefix(diversion.folder()).ok()?))
        };
        self.diversions.iter().find_map(diverted).unwrap_or_else(|| written.to_owned())
    }
}
