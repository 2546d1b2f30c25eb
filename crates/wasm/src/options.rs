//! What the command line asks for, with wasm-ld's defaults filled in.

mod table;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use bstr::BString;
use tsugi_base::{Diagnostic, Error, Result, options};

pub use table::TABLE;

pub const DEFAULT_PAGE_SIZE: u64 = 65536;

#[derive(Default)]
pub struct Options {
    pub inputs: Vec<Input>,
    pub library_paths: Vec<PathBuf>,
    pub output: PathBuf,
    /// Absent when the first object decides.
    pub is_64: Option<bool>,
    pub relocatable: bool,
    pub shared: bool,
    pub pie: bool,
    pub emit_relocations: bool,
    pub symbolic: bool,
    pub soname: Option<String>,
    pub runtime_paths: Vec<String>,

    pub entry: Option<String>,
    pub exports: Vec<String>,
    pub exports_if_defined: Vec<String>,
    pub export_all: bool,
    pub export_dynamic: bool,
    pub forced_undefined: Vec<String>,
    pub wrapped: Vec<Wrap>,
    pub aliases: Vec<Alias>,
    pub unresolved: Unresolved,
    pub import_undefined: bool,
    pub allowed_undefined_files: Vec<PathBuf>,
    pub allow_duplicates: bool,
    pub duplicates_warn: bool,
    pub skip_library_signatures: bool,

    pub stack_size: u64,
    pub stack_first: bool,
    pub global_base: Option<u64>,
    pub initial_heap: u64,
    pub initial_memory: Option<u64>,
    pub max_memory: Option<u64>,
    pub fixed_memory: bool,
    pub page_size: u64,
    pub shared_memory: bool,
    pub memory_import: Option<(String, String)>,
    pub memory_export: Option<String>,
    pub table_base: u32,
    pub import_table: bool,
    pub export_table: bool,
    pub growable_table: bool,

    pub gc: bool,
    pub fold_functions: bool,
    pub merge_segments: bool,
    pub merge_strings: bool,
    pub compress_relocations: bool,
    pub strip_debug: bool,
    pub strip_all: bool,
    pub kept_sections: Vec<String>,
    pub build_id: Option<BuildId>,
    pub demangle: bool,
    pub features: Option<Vec<String>>,
    pub extra_features: Vec<String>,
    pub check_features: bool,

    pub lto: tsugi_lto::Options,

    pub validate: bool,
    pub verbose: bool,
    pub time: bool,
    pub threads: Option<NonZeroUsize>,
    pub fatal_warnings: bool,
    pub map: Option<PathBuf>,
    pub lints: tsugi_report::lint::Selection,
    pub reports: tsugi_report::Destinations,
    pub why_extract: Option<PathBuf>,
    pub trace_files: bool,
    pub traced_symbols: Vec<String>,
    pub print_removed: bool,
    pub print_folded: bool,
    pub print_help: bool,
    pub print_version: bool,
    pub stop_after_version: bool,
    pub warnings: Vec<String>,

    /// What was said about the options whose defaults depend on others.
    said: Said,
    mode: Mode,
    saved_modes: Vec<Mode>,
}

#[derive(Default)]
struct Said {
    entry: Option<Option<String>>,
    export_dynamic: Option<bool>,
    gc: Option<bool>,
    table_base: Option<u32>,
    allow_undefined: bool,
    warn_unresolved: bool,
}

pub struct Input {
    pub source: Source,
    pub mode: Mode,
}

pub enum Source {
    File(PathBuf),
    Library(String),
}

/// The options that act on the inputs after them.
#[derive(Clone, Copy, Default)]
pub struct Mode {
    pub whole_archive: bool,
    /// Between `--start-lib` and `--end-lib`.
    pub lazy: bool,
    /// Whether `-l` finds shared libraries. By default it does when the output is position-independent.
    pub dynamic: Option<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Unresolved {
    #[default]
    Error,
    Warn,
    Ignore,
    ImportDynamic,
}

pub struct Wrap {
    pub name: String,
    pub wrapper: String,
    pub real: String,
}

/// `--defsym`: `name` is `target + offset`, or the address `offset` when there is no target.
pub struct Alias {
    pub name: String,
    pub target: Option<String>,
    pub offset: u32,
}

#[derive(Clone)]
pub enum BuildId {
    Fast,
    Sha1,
    Uuid,
    Given(Vec<u8>),
}

impl AsMut<tsugi_lto::Options> for Options {
    fn as_mut(&mut self) -> &mut tsugi_lto::Options {
        &mut self.lto
    }
}

impl Options {
    pub fn parse(arguments: &[BString]) -> Result<Self> {
        let mut parsed = Self {
            output: "a.out".into(),
            stack_size: DEFAULT_PAGE_SIZE,
            stack_first: true,
            page_size: DEFAULT_PAGE_SIZE,
            merge_segments: true,
            merge_strings: true,
            demangle: true,
            check_features: true,
            ..Self::default()
        };
        options::parse(TABLE, arguments, &mut parsed, |parsed, value| parsed.add_input(Source::File(value.path())))?;
        parsed.fill_in_defaults();
        Ok(parsed)
    }

    fn add_input(&mut self, source: Source) {
        self.inputs.push(Input { source, mode: self.mode });
    }

    fn fill_in_defaults(&mut self) {
        let usual_entry = if self.shared { "__wasm_call_ctors" } else { "_start" };
        self.entry = self.said.entry.clone().unwrap_or_else(|| (!self.relocatable).then(|| usual_entry.into()));
        self.export_dynamic = self.said.export_dynamic.unwrap_or(self.shared);
        self.gc = self.said.gc.unwrap_or(!self.relocatable);
        self.table_base = self.said.table_base.unwrap_or(u32::from(!self.is_pic()));
        if self.said.allow_undefined {
            (self.import_undefined, self.unresolved) = (true, Unresolved::Ignore);
        } else if self.said.warn_unresolved && self.unresolved == Unresolved::Error {
            self.unresolved = Unresolved::Warn;
        }
        self.import_table |= self.is_pic() || self.relocatable;
        self.emit_relocations |= self.relocatable;
        self.merge_segments &= !self.relocatable;
        if self.shared {
            self.memory_import.get_or_insert_with(default_memory_import);
        } else if self.memory_import.is_none() {
            self.memory_export.get_or_insert_with(|| "memory".into());
        }
    }

    /// Refuses options that contradict each other.
    pub fn check(&self) -> Result<()> {
        let (relocatable, pic) = (self.relocatable, self.is_pic());
        let conflicts = [
            (relocatable && self.entry.is_some(), "-r", "--entry"),
            (relocatable && self.gc, "-r", "--gc-sections"),
            (relocatable && !self.forced_undefined.is_empty(), "-r", "--undefined"),
            (relocatable && self.pie, "-r", "-pie"),
            (relocatable && self.shared, "-r", "-shared"),
            (relocatable && self.shared_memory, "-r", "--shared-memory"),
            (relocatable && self.global_base.is_some(), "-r", "--global-base"),
            (relocatable && self.export_table, "-r", "--export-table"),
            (self.emit_relocations && self.fold_functions, "-r or --emit-relocs", "--icf"),
            (self.emit_relocations && self.compress_relocations, "-r or --emit-relocs", "--compress-relocations"),
            (self.shared && self.pie, "-shared", "-pie"),
            (self.shared && self.memory_export.is_some(), "-shared", "--export-memory"),
            (pic && self.global_base.is_some(), "-shared or -pie", "--global-base"),
            (pic && self.said.table_base.is_some(), "-shared or -pie", "--table-base"),
            (pic && self.export_table, "-shared or -pie", "--export-table"),
            (!pic && !relocatable && self.import_table && self.export_table, "--import-table", "--export-table"),
            (self.max_memory.is_some() && self.fixed_memory, "--max-memory", "--no-growable-memory"),
        ];
        let conflicting = conflicts.iter().filter(|(holds, ..)| *holds);
        let mut errors: Vec<_> = conflicting
            .map(|(_, one, other)| Diagnostic::error(format!("{one} cannot be used with {other}")))
            .collect();
        if self.compress_relocations && !self.strip_debug && !self.strip_all {
            let error = Diagnostic::error("--compress-relocations moves code, which debug information cannot follow");
            errors.push(error.note("add --strip-debug or --strip-all"));
        }
        if self.inputs.is_empty() {
            errors.push(Diagnostic::error("no input files"));
        }
        if errors.is_empty() { Ok(()) } else { Err(Error(errors)) }
    }

    /// Whether a loader chooses the output's place in memory and in the table.
    pub fn is_pic(&self) -> bool {
        self.shared || self.pie
    }

    /// Whether a loader supplies addresses at run time.
    pub fn is_dynamic(&self) -> bool {
        self.is_pic() || self.unresolved == Unresolved::ImportDynamic
    }

    /// Whether `--strip-all` spares a section that the linker writes itself.
    pub fn keeps(&self, section: &str) -> bool {
        !self.strip_all || self.kept_sections.iter().any(|kept| kept == section)
    }
}

fn default_memory_import() -> (String, String) {
    ("env".into(), "memory".into())
}
