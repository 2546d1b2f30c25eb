//! `tsugi check`: the lints that need no objects.

use std::path::{Path, PathBuf};

use tsugi_base::diagnostics::Source;
use tsugi_base::text::{self, Repeats};
use tsugi_base::{Diagnostics, Error, Result};
use tsugi_layout::{Layout, Matcher, ObjectSymbol, Objects, Program, Settings};
use tsugi_script::Includes;

use super::Selection;

struct Folders {
    paths: Vec<PathBuf>,
    repeats: Repeats,
}

impl Folders {
    fn read_script(&mut self, path: &Path) -> Result<Source> {
        let text = text::read(path)?;
        self.repeats.note(path, &text)?;
        Ok(text.into_source(path))
    }
}

impl Includes for Folders {
    fn add_search_dir(&mut self, folder: &str) {
        self.paths.push(folder.into());
    }

    fn read(&mut self, name: &str) -> Result<Source> {
        let candidates = std::iter::once(name.into()).chain(self.paths.iter().map(|folder| folder.join(name)));
        let found = candidates.into_iter().find(|path: &PathBuf| path.is_file());
        self.read_script(&found.ok_or_else(|| Error::new(format!("cannot find {name}; name its folder with -L")))?)
    }
}

pub struct NoObjects;

impl Objects for NoObjects {
    fn symbol(&self, _: &str) -> ObjectSymbol {
        ObjectSymbol::Unmentioned
    }
}

/// Reads the scripts as one link would, in order. Fails on any finding.
pub fn check(scripts: &[PathBuf], folders: &[PathBuf], selection: &Selection, diagnostics: &Diagnostics) -> Result<()> {
    let beside = scripts.iter().filter_map(|script| Some(script.parent()?.to_owned()));
    let mut folders = Folders { paths: folders.iter().cloned().chain(beside).collect(), repeats: Repeats::default() };
    let mut program = Program::default();
    for script in scripts {
        for command in tsugi_script::parse(folders.read_script(script)?, &mut folders)? {
            program.add(command)?;
        }
    }
    program.finish()?;
    Matcher::new(&program)?;
    let mut layout = Layout::new(program, Settings::default());
    layout.find_checksums()?;
    // Objects or the command line may supply what a region's bounds need. Such a region stays unbounded here.
    let _ = layout.settle_constants(&mut NoObjects, diagnostics);
    selection.apply_to(diagnostics);
    super::run(selection, &layout, None, diagnostics);
    if diagnostics.is_empty() { Ok(()) } else { Err(Error::default()) }
}
