//! The libraries that a link's libraries need. They are not linked, but the loader will bring them along: they may
//! use the program's symbols, and they define what the other libraries use.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use hashbrown::HashSet;
use tsugi_base::demangle::demangle;
use tsugi_base::diagnostics::Severity;
use tsugi_base::{Diagnostic, Diagnostics};
use tsugi_layout::InputFile;
use tsugi_script::glob::Glob;
use tsugi_sys::{Identity, reading};

use crate::format::{Object, SharedLibrary, SymbolPlace, map_file};
use crate::inputs::{Inputs, Reach, SymbolId, Symbols, split_version};
use crate::load::{system_folders, under_sysroot};
use crate::options::Unresolved;
use crate::options::{Mode, Options, OutputKind};
use crate::target::Target;

/// Returns a sentence on each library that is not found.
pub fn read(symbols: &mut Symbols, target: Target, options: &Options) -> Vec<String> {
    let Symbols { shared, names, resolutions, .. } = symbols;
    shared.indirect.clear();
    let mut seen: HashSet<&[u8]> = shared.needed().map(|library| library.name).chain(own_name(options)).collect();
    let mut users: VecDeque<&SharedLibrary> = shared.libraries.iter().filter(|library| library.is_needed).collect();
    let (mut missing, mut configured) = (Vec::new(), None);
    while let Some(user) = users.pop_front() {
        for &name in user.dependencies.iter().filter(|&&name| seen.insert(name)) {
            let mut found = shared.libraries.iter().find(|library| library.name == name);
            if found.is_none() {
                let configured = configured.get_or_insert_with(|| configured_folders(target, options));
                let folders = [&requested_folders(user, options)[..], configured].concat();
                let read = find(name, &folders, target);
                shared.indirect.extend(read);
                missing.extend(read.is_none().then(|| not_found(name, user, &folders)));
                found = read;
            }
            let Some(object) = found.map(|library| &library.object) else { continue };
            for (_, symbol) in object.globals() {
                let reach = if symbol.place == SymbolPlace::Undefined { Reach::USED } else { Reach::OFFERED };
                names.find(object.symbol_name(&symbol)).into_iter().for_each(|id| resolutions[id].reach |= reach);
            }
            users.extend(found);
        }
    }
    missing
}

/// `--copy-dt-needed-entries`: adds what the libraries need, at any depth, as if under `--as-needed`.
pub fn borrow(symbols: &mut Symbols, target: Target, options: &Options) {
    let (mut next, mut configured) = (0, None);
    while let Some(user) = symbols.shared.libraries.get(next) {
        next += 1;
        if !user.lends_dependencies {
            continue;
        }
        let configured = configured.get_or_insert_with(|| configured_folders(target, options));
        let folders = [&requested_folders(user, options)[..], configured].concat();
        let is_new = |name: &&[u8]| {
            Some(*name) != own_name(options) && symbols.shared.libraries.iter().all(|known| known.name != *name)
        };
        let names = user.dependencies.iter().copied().filter(is_new);
        for (name, found) in Vec::from_iter(names.filter_map(|name| Some((name, find(name, &folders, target)?)))) {
            let mut library = found.clone();
            (library.name, library.is_needed, library.lends_dependencies) = (name, false, true);
            symbols.add_library(library);
        }
    }
}

/// Opens all that these libraries may need, so that a failed link knows those files for inputs.
pub fn open_all(libraries: &[PathBuf], target: Target, options: &Options) {
    let mut users: Vec<&SharedLibrary> = libraries.iter().filter_map(|path| open(path.clone(), target)).collect();
    let identity =
        |library: &SharedLibrary| Identity::of(&reading::real_path(&library.object.origin.name.to_path_lossy()));
    let (mut seen, mut configured) = (HashSet::new(), None);
    while let Some(user) = users.pop() {
        let configured = configured.get_or_insert_with(|| configured_folders(target, options));
        let folders = [&requested_folders(user, options)[..], configured].concat();
        let found = user.dependencies.iter().filter(|&&name| Some(name) != own_name(options));
        let found = found.filter_map(|name| find(name, &folders, target));
        users.extend(found.filter(|library| seen.insert(identity(library))));
    }
}

/// Libraries may need each other. The one that is being linked takes the place of its earlier build.
fn own_name(options: &Options) -> Option<&[u8]> {
    let of_file = || Some(options.output.as_ref()?.file_name()?.as_encoded_bytes());
    let name = options.dynamic.soname.as_ref().map(String::as_bytes).or_else(of_file);
    name.filter(|_| options.dynamic.kind == OutputKind::SharedLibrary)
}

/// A file that is no library for this machine is passed over, as the loader would.
fn open(path: PathBuf, target: Target) -> Option<&'static SharedLibrary> {
    let data = reading::is_file(&path).then(|| map_file(&path).ok())??;
    let origin = InputFile { name: path.into_os_string().into_encoded_bytes().leak(), archive: None };
    let object = Object::parse(origin, data).ok()?;
    let fits = object.identity() == target.identity();
    let library = fits.then(|| SharedLibrary::new(object, Mode::default()).ok())??;
    Some(Box::leak(Box::new(library)))
}

fn find(name: &[u8], folders: &[PathBuf], target: Target) -> Option<&'static SharedLibrary> {
    let as_path = name.contains(&b'/').then(|| name.to_path_lossy().into_owned());
    let mut candidates = as_path.into_iter().chain(folders.iter().map(|folder| folder.join(name.to_path_lossy())));
    candidates.find_map(|path| open(path, target))
}

fn not_found(name: &[u8], user: &SharedLibrary, folders: &[PathBuf]) -> String {
    let mut seen = HashSet::new();
    let folders = folders.iter().filter(|&folder| folder.is_dir() && seen.insert(folder));
    let folders: Vec<String> = folders.map(|folder| folder.display().to_string()).collect();
    let (user, name, folders) = (user.object.origin, name.as_bstr(), folders.join(", "));
    format!("{user} needs {name}, which was not found; name its folder with -rpath-link. Searched: {folders}")
}

/// From `-rpath-link`, `-rpath`, the environment, the library's own run path, `-L` and the library's folder.
fn requested_folders(user: &SharedLibrary, options: &Options) -> Vec<PathBuf> {
    let own_folder = user.object.origin.name.to_path_lossy().with_file_name(".");
    let split = |list: &str| -> Vec<PathBuf> {
        let list = list.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", &own_folder.to_string_lossy());
        std::env::split_paths(&list).filter(|folder| !folder.as_os_str().is_empty()).collect()
    };
    let at_run_time = |list: &str| {
        let rooted = list
            .split(':')
            .filter(|folder| folder.starts_with('/'))
            .map(|folder| under_sysroot(Path::new(folder), options));
        rooted.chain(split(list)).collect::<Vec<_>>()
    };
    let mut folders: Vec<PathBuf> = options.dynamic.link_paths.iter().flat_map(|list| split(list)).collect();
    folders.extend(options.dynamic.run_path().iter().flat_map(|list| at_run_time(list)));
    folders.extend(split(&std::env::var("LD_LIBRARY_PATH").unwrap_or_default()));
    folders.extend(at_run_time(&user.run_path.to_str_lossy()));
    folders.extend(options.search_dirs.iter().cloned().chain([own_folder]));
    folders
}

/// From `/etc/ld.so.conf`, and the system's own.
fn configured_folders(target: Target, options: &Options) -> Vec<PathBuf> {
    let (mut folders, mut seen) = (Vec::new(), HashSet::new());
    let mut files = VecDeque::from([under_sysroot(Path::new("/etc/ld.so.conf"), options)]);
    while let Some(file) = files.pop_front() {
        let is_new = reading::real_path(&file).canonicalize().is_ok_and(|real| real.is_file() && seen.insert(real));
        let Some(Ok(text)) = is_new.then(|| tsugi_base::text::read(&file)) else { continue };
        let text = text.bytes.to_str_lossy();
        for line in text.lines().filter_map(|line| line.split('#').next()).map(str::trim) {
            let Some(pattern) = line.strip_prefix("include ").map(str::trim).map(Path::new) else {
                folders.extend(line.starts_with('/').then(|| PathBuf::from(line)));
                continue;
            };
            let pattern =
                if pattern.is_absolute() { under_sysroot(pattern, options) } else { file.with_file_name(pattern) };
            let glob = Glob::new(&pattern.file_name().unwrap_or_default().to_string_lossy());
            let entries =
                std::fs::read_dir(reading::real_path(&pattern.with_file_name(""))).into_iter().flatten().flatten();
            let entries = entries.filter(|entry| glob.matches(entry.file_name().as_encoded_bytes()));
            let mut included: Vec<PathBuf> = entries.map(|entry| pattern.with_file_name(entry.file_name())).collect();
            included.sort();
            files.extend(included);
        }
    }
    folders.into_iter().chain(system_folders(target)).map(|folder| under_sysroot(&folder, options)).collect()
}

/// `--no-allow-shlib-undefined`. `missing` is what [`read`] returned.
pub fn check(Inputs { symbols, .. }: &Inputs, missing: &[String], options: &Options, diagnostics: &Diagnostics) {
    for &(id, library) in &symbols.shared.required {
        let resolution = symbols.resolutions[id];
        if !resolution.reach.intersects(Reach::OFFERED | Reach::EXPORTED)
            && !options.guards.excuses_undefined(symbols.names.text(id))
        {
            let problem = if resolution.is_defined_here() { "hidden symbol" } else { "undefined symbol" };
            let is_warning = options.unresolved == Unresolved::Warn && !resolution.is_defined_here();
            let severity = Severity::error_if(!is_warning);
            let error = options
                .guards
                .judge(
                    Diagnostic::of_severity(severity, format!("{problem} `{}`", demangle(symbols.names.text(id))))
                        .of_lint("undefined-symbol"),
                )
                .note(format!("referenced by {}", symbols.shared.libraries[library as usize].object.origin));
            let error = missing.iter().fold(error, |error, sentence| error.note(sentence));
            diagnostics.report(error.note("--allow-shlib-undefined leaves it to the dynamic loader"));
        }
    }
}

/// Why a symbol is undefined although a library has its name.
pub fn why_not_imported(symbols: &Symbols, id: SymbolId) -> Option<String> {
    let (name, wanted) = split_version(symbols.names.text(id));
    let given = symbols.shared.libraries.iter().map(|library| (library, true));
    given.chain(symbols.shared.indirect.iter().map(|&library| (library, false))).find_map(|(library, is_given)| {
        let definitions = library.definitions().filter(|(_, symbol)| library.object.symbol_name(symbol) == name);
        let versions = definitions
            .map(|(index, _)| library.version_of(index).map_or("no version".into(), |version| version.to_str_lossy()));
        let (versions, origin) = (versions.collect::<Vec<_>>().join(", "), library.object.origin);
        Some(match wanted {
            _ if versions.is_empty() => return None,
            _ if !is_given => {
                format!("{origin} defines it, but only another library needs that one; add it to the command line")
            }
            _ if symbols.resolutions[id].visibility != 0 => {
                format!(
                    "{origin} defines it, but it is declared hidden or protected, so it must be in this link's objects"
                )
            }
            Some(_) => format!("{origin} lacks that version, and has it with: {versions}"),
            None => format!("{origin} has no default version of it; `.symver` can choose one of: {versions}"),
        })
    })
}
