//! Finds and maps the input files, and reads every object in them.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use bstr::{BStr, ByteSlice};
use rayon::prelude::*;
use tsugi_base::archive::{self, Archive, Contents};
use tsugi_base::diagnostics::Severity;
use tsugi_base::files::map;
use tsugi_base::text::{self, Text};
use tsugi_base::{Diagnostic, Diagnostics, Result, bail};
use tsugi_lto::Ir;
use tsugi_sys::{MappedFile, reading};

use crate::object::{self, Flags, Kind, Object, Origin, Problem, Symbol};
use crate::options::{Input, Mode, Options, Source};
use crate::program::objects_per_task;

/// The bytes that the rest of the link borrows.
pub struct Files {
    pub inputs: Vec<File>,
    /// Lists of symbols that may be imported.
    import_lists: Vec<Vec<String>>,
}

pub struct File {
    pub path: PathBuf,
    pub bytes: MappedFile,
    mode: Mode,
    /// The members of a thin archive, in order.
    external_members: Vec<MappedFile>,
    /// The lines of a stub library.
    stub_lines: Option<Vec<String>>,
}

/// A stub library's promise: the host supplies `name` if the module exports `needs`.
pub struct Stub<'a> {
    pub file: &'a Path,
    pub name: &'a str,
    pub needs: Vec<&'a str>,
}

pub struct Inputs<'a> {
    /// In command-line order, archive members included.
    pub objects: Vec<Object<'a>>,
    pub importable: Vec<&'a str>,
    pub stubs: Vec<Stub<'a>>,
}

impl Inputs<'_> {
    pub fn has_bitcode(&self) -> bool {
        self.objects.iter().any(|object| object.bitcode.is_some())
    }
}

/// The file that an input names.
pub fn find(options: &Options, input: &Input) -> Result<PathBuf> {
    let name = match &input.source {
        Source::File(path) => return Ok(tsugi_sys::existing_spelling(path.clone())),
        Source::Library(name) => name,
    };
    let file_names = match name.strip_prefix(':') {
        Some(exact) => vec![exact.to_owned()],
        None if allows_shared(options, input.mode) => vec![format!("lib{name}.so"), format!("lib{name}.a")],
        None => vec![format!("lib{name}.a")],
    };
    let mut candidates = options
        .library_paths
        .iter()
        .flat_map(|folder| file_names.iter().map(|name| folder.join(name)))
        .map(tsugi_sys::with_slashes);
    candidates.find(|path| reading::real_path(path).exists()).ok_or_else(|| {
        let folders: Vec<_> = options.library_paths.iter().map(|folder| folder.to_string_lossy()).collect();
        let note = match folders[..] {
            [] => "no -L option names a folder to search".into(),
            _ => format!("looked for {} in {}", file_names.join(" and "), folders.join(", ")),
        };
        Diagnostic::error(format!("cannot find library -l{name}")).note(note).into()
    })
}

fn allows_shared(options: &Options, mode: Mode) -> bool {
    mode.dynamic.unwrap_or(options.is_pic())
}

/// Opens every file that it can, even if another is missing.
pub fn open(options: &Options, paths: Vec<Result<PathBuf>>, diagnostics: &Diagnostics) -> Result<Files> {
    let opened: Vec<_> =
        (paths, &options.inputs).into_par_iter().map(|(path, input)| File::open(path?, input.mode)).collect();
    let archives = opened.iter().flatten().filter(|file| archive::is_archive(&file.bytes));
    let beside_archives =
        archives.map(|file| file.path.with_extension("imports")).filter(|path| reading::is_file(path));
    let lists = options.allowed_undefined_files.iter().cloned().chain(beside_archives);
    let lists = lists.map(|path| Ok(meaningful_lines(&text::read(&path)?))).collect();
    Ok(Files { inputs: diagnostics.gather(opened)?, import_lists: diagnostics.gather(lists)? })
}

fn meaningful_lines(text: &Text<'_>) -> Vec<String> {
    text.lines().filter(|line| !line.starts_with(b"#")).map(|line| line.to_str_lossy().into_owned()).collect()
}

/// Bytes that may be an object.
struct Candidate<'a> {
    file: &'a File,
    member: Option<&'a BStr>,
    bytes: &'a [u8],
    /// The file that holds these bytes, and their offset in it.
    location: (Cow<'a, Path>, u64),
}

impl File {
    fn open(path: PathBuf, mode: Mode) -> Result<Self> {
        let bytes = map(&path)?;
        let mut external_members = Vec::new();
        if bytes.starts_with(b"!<thin>") {
            for member in Archive::parse(&path, &bytes)?.members()? {
                if let Contents::File(path) = member.contents {
                    external_members.push(map(&path)?);
                }
            }
        }
        let is_text = !archive::is_archive(&bytes) && text::is_text(&bytes);
        let text = is_text.then(|| text::decode(&path, &bytes)).transpose()?;
        let stub_lines = text.filter(|text| text.bytes.starts_with(b"#STUB")).as_ref().map(meaningful_lines);
        Ok(Self { path, bytes, mode, external_members, stub_lines })
    }

    /// The archive's index is not used, because the host's `ar` cannot make one for WebAssembly.
    fn candidates(&self) -> Result<Vec<Candidate<'_>>> {
        if !archive::is_archive(&self.bytes) {
            return Ok(vec![Candidate {
                file: self,
                member: None,
                bytes: &self.bytes,
                location: (self.path.as_path().into(), 0),
            }]);
        }
        let mut external = self.external_members.iter();
        let members = Archive::parse(&self.path, &self.bytes)?.members()?.into_iter().map(|member| {
            let (bytes, location) = match member.contents {
                Contents::Inline(bytes) => (bytes, (member.archive.into(), member.offset)),
                Contents::File(path) => (external.next().map_or(&[][..], |file| file), (path.into(), 0)),
            };
            Candidate { file: self, member: Some(member.name), bytes, location }
        });
        Ok(members.collect())
    }
}

impl<'a> Candidate<'a> {
    /// Nothing for an archive member that is no object and is not asked for.
    fn read(&self, options: &Options) -> std::result::Result<Option<Object<'a>>, Diagnostic> {
        let mode = self.file.mode;
        let name = match self.member {
            Some(member) => format!("{}({})", self.file.path.display(), member.to_str_lossy()),
            None => self.file.path.display().to_string(),
        };
        let is_lazy = if self.member.is_some() { !mode.whole_archive } else { mode.lazy };
        let severity = Severity::error_if(!is_lazy || self.member.is_none());
        let mut object = match self.bytes.get(..4).unwrap_or_default() {
            b"\0asm" => match object::read(self.bytes) {
                // Rust keeps a library's metadata in such a member.
                Err(Problem::NotAnObject) if is_lazy => return Ok(None),
                read => read.map_err(|problem| problem.in_file(&name))?,
            },
            _ if let Some(ir) = Ir::of_bitcode(self.bytes) => {
                let (path, offset) = (self.location.0.to_path_buf(), self.location.1);
                let source = tsugi_lto::Source { name: name.clone(), ir, path, offset };
                stand_in(source)
                    .map_err(|error| Diagnostic::of_severity(severity, error.to_string()).of_lint("foreign-member"))?
            }
            b"\x7fELF" => {
                return Err(Diagnostic::of_severity(
                    severity,
                    format!("{name}: an ELF file cannot be linked into WebAssembly"),
                )
                .of_lint("foreign-member"));
            }
            _ => {
                return Err(Diagnostic::of_severity(severity, format!("{name}: not a WebAssembly object"))
                    .of_lint("foreign-member"));
            }
        };
        match object.origin {
            Origin::SharedLibrary if options.relocatable || !allows_shared(options, mode) => {
                let error = Diagnostic::error(format!("{name}: a shared library cannot be linked statically"));
                return Err(error.note("pass -Bdynamic, -pie or -shared"));
            }
            Origin::Object if is_lazy => object.origin = Origin::Member,
            _ => {}
        }
        (object.name, object.member) = (name, self.member);
        Ok(Some(object))
    }
}

/// Bitcode as an object that has only symbols. Nothing is known of a name's type, and
/// data agrees with anything until it is bound.
fn stand_in(source: tsugi_lto::Source<'_>) -> Result<Object<'_>> {
    let mut object = Object::named(&source.name);
    for name in source.ir.names(&source.name)?.into_iter().filter(|name| !name.is_local) {
        let Ok(text) = str::from_utf8(name.text) else { bail!("{}: a name is not UTF-8", source.name) };
        let mut flags = Flags::ABSOLUTE;
        flags.set(Flags::UNDEFINED, !name.is_defined);
        flags.set(Flags::WEAK, name.is_weak);
        object.symbols.push(Symbol::new(text, Kind::Data, flags, 0));
    }
    object.is_64 = match source.ir.architecture().unwrap_or_default().as_str() {
        "wasm32" => Some(false),
        "wasm64" => Some(true),
        other => bail!("{}: bitcode for {other} cannot be linked into WebAssembly", source.name),
    };
    object.bitcode = Some(Box::new(source));
    Ok(object)
}

pub fn read<'a>(options: &Options, files: &'a Files, diagnostics: &Diagnostics) -> Result<Inputs<'a>> {
    let (stub_libraries, others): (Vec<_>, Vec<_>) = files.inputs.iter().partition(|file| file.stub_lines.is_some());
    let candidates = diagnostics.gather(others.par_iter().map(|file| file.candidates()).collect())?;
    let candidates: Vec<_> = candidates.into_iter().flatten().collect();
    let objects: Vec<_> = candidates
        .par_iter()
        .with_max_len(objects_per_task(candidates.len()))
        .map(|candidate| candidate.read(options))
        .collect();

    let mut stubs = Vec::new();
    for file in stub_libraries {
        stubs.extend(file.stub_lines.iter().flatten().map(|line| {
            let (name, needs) = line.split_once(':').unwrap_or((line, ""));
            let needs = needs.split(',').map(str::trim).filter(|need| !need.is_empty()).collect();
            Stub { file: &file.path, name: name.trim(), needs }
        }));
    }
    let importable = files.import_lists.iter().flatten().map(String::as_str).collect();
    let objects =
        objects.into_iter().filter_map(|read| read.map_err(|problem| diagnostics.report(problem)).ok()?).collect();
    diagnostics.check()?;
    Ok(Inputs { objects, importable, stubs })
}
