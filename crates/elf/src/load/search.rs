//! Where libraries, scripts and the files that scripts name are looked for.

use std::path::{Path, PathBuf};

use tsugi_base::diagnostics::Source;
use tsugi_base::text::{self, Repeats};
use tsugi_base::{Diagnostic, Error, Result};
use tsugi_script::Includes;
use tsugi_sys::{existing_spelling, reading, with_slashes};

use super::default_script;
use crate::options::Options;
use crate::target::Target;

pub struct Search<'o> {
    options: &'o Options,
    folders: Vec<PathBuf>,
    has_system_folders: bool,
    /// Every file that has been read.
    pub read: Vec<PathBuf>,
    pub repeats: Repeats,
}

pub fn under_sysroot(path: &Path, options: &Options) -> PathBuf {
    match &options.sysroot {
        Some(root) if !root.as_os_str().is_empty() => with_slashes(root.join(path.strip_prefix("/").unwrap_or(path))),
        _ => path.to_owned(),
    }
}

impl<'o> Search<'o> {
    pub fn new(options: &'o Options) -> Self {
        let mut search = Self {
            options,
            folders: Vec::new(),
            has_system_folders: false,
            read: Vec::new(),
            repeats: Repeats::default(),
        };
        search.folders = options
            .search_dirs
            .iter()
            .chain(&options.last_search_dirs)
            .map(|folder| search.expand_sysroot(folder))
            .collect();
        search
    }

    /// Adds the folders that the default script stands for, unless they are there already.
    pub fn add_system_folders(&mut self, target: Option<Target>) {
        if !std::mem::replace(&mut self.has_system_folders, true) {
            let folders = default_script::search_folders(target, self.options);
            self.folders.extend(folders.iter().map(|folder| under_sysroot(folder, self.options)));
        }
    }

    fn expand_sysroot(&self, path: &Path) -> PathBuf {
        let rest = path.to_str().and_then(|text| text.strip_prefix('=').or_else(|| text.strip_prefix("$SYSROOT")));
        existing_spelling(rest.map_or_else(|| path.to_owned(), |rest| under_sysroot(Path::new(rest), self.options)))
    }

    /// The files that `-lNAME` could mean, best first, each with the number of paths that were tried before it.
    pub fn libraries(&self, name: &str, is_static: bool) -> impl Iterator<Item = (usize, PathBuf)> {
        let names = match name.strip_prefix(':') {
            Some(exact) => vec![exact.to_owned()],
            None if is_static => vec![format!("lib{name}.a")],
            None => vec![format!("lib{name}.so"), format!("lib{name}.a")],
        };
        let in_folder =
            move |folder: &PathBuf| names.iter().map(|name| with_slashes(folder.join(name))).collect::<Vec<_>>();
        self.folders.iter().flat_map(in_folder).enumerate().filter(|(_, path)| reading::is_file(path))
    }

    /// Looks in the current folder, then along the search path.
    pub fn file(&self, name: &Path) -> Option<PathBuf> {
        let name = self.expand_sysroot(name);
        let along_path = self.folders.iter().map(|folder| existing_spelling(folder.join(&name)));
        std::iter::once(name.clone())
            .chain(along_path)
            .find(|path| reading::real_path(path).exists() && !reading::real_path(path).is_dir())
    }

    /// A file that a script names is first looked for beside the script, or in the sysroot if the script lies there.
    pub fn file_for_script(&self, name: &Path, script: &Path) -> Option<PathBuf> {
        let is_in_sysroot = || {
            let real = |path: &Path| reading::real_path(path).canonicalize().ok();
            self.options
                .sysroot
                .as_deref()
                .and_then(real)
                .zip(real(script))
                .is_some_and(|(root, script)| script.starts_with(root))
        };
        if name.starts_with("/") && is_in_sysroot() {
            return Some(under_sysroot(name, self.options)).filter(|path| reading::is_file(path));
        }
        Some(existing_spelling(script.with_file_name("").join(name)))
            .filter(|path| reading::is_file(path))
            .or_else(|| self.file(name))
    }

    pub fn not_found(&self, what: &str) -> Diagnostic {
        let folders: Vec<String> = self.folders.iter().map(|folder| folder.display().to_string()).collect();
        let note = if folders.is_empty() {
            "no folder is on the search path; add one with -L".into()
        } else {
            format!("searched: {}", folders.join(", "))
        };
        Diagnostic::error(format!("cannot find {what}")).note(note)
    }

    pub fn read_script(&mut self, path: PathBuf) -> Result<Source> {
        let text = text::read(&path)?;
        self.repeats.note(&path, &text)?;
        let source = text.into_source(&path);
        self.read.push(path);
        Ok(source)
    }
}

impl Includes for Search<'_> {
    fn add_search_dir(&mut self, folder: &str) {
        if !self.options.ignores_script_search_dirs {
            self.folders.push(self.expand_sysroot(Path::new(folder)));
        }
    }

    fn read(&mut self, name: &str) -> Result<Source> {
        let path = self
            .file(Path::new(name))
            .ok_or_else(|| Error::new(format!("cannot find `{name}` in the current folder or along -L")))?;
        self.read_script(path)
    }
}
