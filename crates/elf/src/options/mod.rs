//! What the command line asks for.

mod also;
mod call_graph;
mod dynamic;
mod guards;
mod keywords;
mod limits;
mod lld;
mod lld_keywords;
mod lto;
mod sections;
mod table;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use bstr::BString;
use tsugi_base::{Result, options};
use tsugi_layout::{Dialect, OrphanHandling, Switch};
use tsugi_script::Sort;
use tsugi_script::glob::Glob;

use self::also::Also;
use self::dynamic::DynamicOptions;
pub use self::dynamic::{HashStyle, OutputKind, Symbolic};
use self::guards::Guards;
pub use self::guards::StackWarnings;
pub use self::keywords::reference as keyword_reference;
use self::limits::StackLimits;
use self::lld::LldOptions;
pub use self::lld::{Shuffle, TagChecks};
pub use self::lld_keywords::GCS;
use self::sections::SectionOptions;
pub use self::sections::{Compression, Folding};
pub use self::table::TABLE;

/// An argument whose place among the others matters.
pub enum Argument {
    File(PathBuf, Mode),
    Library(String, Mode),
    Script(PathBuf, Mode),
    Definition(String),
    JustSymbols(PathBuf),
    GroupStart,
    GroupEnd,
    /// `--end-lib`
    EndOfMembers,
}

/// The switches that apply to the files after them.
#[derive(Clone, Copy, Default)]
pub struct Mode {
    pub whole_archive: bool,
    pub is_binary: bool,
    pub is_static: bool,
    pub as_needed: bool,
    /// A shared library's own libraries may serve the link too.
    pub lends_dependencies: bool,
    /// It stands behind `--start-lib`.
    pub is_member: bool,
    /// `-l` found the file.
    pub is_searched: bool,
    /// How many paths `-l` tried in vain.
    pub misses: u16,
    /// `INPUT` or `GROUP` named the file.
    pub is_scripted: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Elf,
    Raw(tsugi_image::Form),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strip {
    #[default]
    Nothing,
    Debug,
    All,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Discard {
    Nothing,
    #[default]
    Temporaries,
    Locals,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Paging {
    #[default]
    Paged,
    /// `-n`
    Unpaged,
    /// `-N`
    WritableText,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Unresolved {
    #[default]
    Error,
    Warn,
}

#[derive(Clone, PartialEq, Eq)]
pub enum BuildId {
    /// A hash of the output, of this many bytes.
    Hash(usize, Strength),
    Random,
    Fixed(Vec<u8>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strength {
    /// Outputs that differ by accident get different hashes.
    Quick,
    Cryptographic,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CommonOrder {
    Descending,
    Ascending,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target2 {
    Relative,
    Absolute,
    GotRelative,
}

#[derive(Default)]
pub struct ArmOptions {
    pub is_be8: bool,
    pub target1_is_relative: bool,
    pub target2: Option<Target2>,
    pub uses_blx: bool,
    pub enters_in_thumb: bool,
    pub has_long_plt: bool,
    pub trusts_arm1176: bool,
    pub fixes_cortex_a8: Option<bool>,
    pub has_pic_veneers: bool,
    pub fixes_v4bx: bool,
    pub keeps_equal_exidx_entries: bool,
    pub allows_enum_size_mismatch: bool,
    pub allows_wchar_size_mismatch: bool,
    pub is_cmse_implib: bool,
    pub in_implib: Option<PathBuf>,
    pub out_implib: Option<PathBuf>,
    pub stub_group_size: Option<i64>,
    pub fixes_835769: bool,
    /// Whether erratum 843419 may be avoided by turning ADRP into ADR, and whether by a veneer.
    pub fixes_843419: (bool, bool),
}

#[derive(Default)]
pub struct Options {
    pub arguments: Vec<Argument>,
    /// As it stands after the arguments so far.
    pub mode: Mode,
    saved_modes: Vec<Mode>,

    pub lto: tsugi_lto::Options,
    pub lto_matches_source_files: bool,
    pub compiles_bitcode: bool,
    pub lto_isa: Vec<PathBuf>,
    pub search_dirs: Vec<PathBuf>,
    /// They are searched after the others, wherever they stand.
    pub last_search_dirs: Vec<PathBuf>,
    pub sysroot: Option<PathBuf>,
    pub ignores_script_search_dirs: bool,
    pub default_script: Option<PathBuf>,
    pub emulation: Option<String>,
    pub allows_mismatch: bool,
    pub accepts_unknown_machine: bool,
    pub refuses_clash_with_addresses: bool,

    pub entry: Option<String>,
    pub undefined: Vec<String>,
    pub required: Vec<String>,
    pub wrapped: Vec<String>,
    pub traced_symbols: Vec<String>,
    pub unresolved: Unresolved,
    pub ignores_unresolved: bool,
    pub allows_multiple_definitions: bool,
    pub warns_of_common: bool,
    pub common_order: Option<CommonOrder>,
    /// How many buckets GNU ld's tables of names would start with, at least.
    pub hash_size: Option<u64>,

    pub collects_garbage: bool,
    pub prints_garbage: bool,
    pub keeps_exported: bool,
    pub collects_start_stop: Option<bool>,
    pub section_sort: Option<Sort>,
    pub section_starts: Vec<(String, u64)>,
    pub segment_starts: Vec<(String, u64)>,
    pub orphans: OrphanHandling,
    pub spills_between_regions: bool,
    pub skips_section_checks: bool,
    pub skips_relaxation: bool,
    pub skips_gp_relaxation: bool,
    asks_for_gp_relaxation: bool,
    pub dialect: Dialect,
    pub paging: Paging,
    pub max_page_size: Option<u64>,
    pub common_page_size: Option<u64>,
    pub separates_code: Option<bool>,
    pub has_relro: Option<bool>,
    pub binds_now: bool,
    pub executable_stack: Option<bool>,
    pub stack_size: u64,
    pub guards: Guards,
    pub limits: StackLimits,
    /// What sections that are not loaded get for a dead address, by their names. The last match counts.
    pub tombstones: Vec<(Glob, u64)>,

    pub output: Option<PathBuf>,
    pub format: Option<String>,
    pub also: Also,
    /// `-EB` or `-EL`.
    pub is_big_endian: Option<bool>,
    pub strip: Strip,
    pub discard: Option<Discard>,
    pub build_id: Option<BuildId>,
    pub has_eh_frame_hdr: bool,
    pub asks_for_plt_unwind_info: bool,
    pub emits_relocations: bool,
    pub arm: ArmOptions,
    pub dynamic: DynamicOptions,
    pub sections: SectionOptions,
    pub lld: LldOptions,

    /// `-` is standard output.
    pub map: Option<PathBuf>,
    pub prints_cross_references: bool,
    pub lists_mangled_names: bool,
    pub prints_memory_usage: bool,
    pub traces_files: bool,
    pub is_verbose: bool,
    pub dependency_file: Option<PathBuf>,
    pub reports: tsugi_report::Destinations,
    pub lints: tsugi_report::lint::Selection,
    pub fatal_warnings: bool,
    pub threads: Option<NonZeroUsize>,
    pub prints_time: bool,
    pub stays_attached: bool,
    pub prints_help: bool,
    pub prints_version: bool,
    pub prints_format: bool,
    pub prints_sysroot: bool,
    pub stops_after_version: bool,
}

impl Options {
    pub fn parse(arguments: &[BString]) -> Result<Self> {
        let mut parsed = Self::default();
        options::parse(TABLE, arguments, &mut parsed, |options, name| {
            options.arguments.push(Argument::File(tsugi_sys::existing_spelling(name.path()), options.mode));
        })?;
        parsed.skips_gp_relaxation |= parsed.dialect.has(Switch::GlobalPointer) && !parsed.asks_for_gp_relaxation;
        parsed.sections.order.extend_from_slice(&parsed.lld.call_graph_order);
        if let (Some(text), Dialect::LLD) = (&mut parsed.dynamic.package, parsed.dialect) {
            *text = lld::percent_decoded(text)?;
        }
        Ok(parsed)
    }

    pub fn has_input_files(&self) -> bool {
        self.arguments.iter().any(|argument| matches!(argument, Argument::File(..) | Argument::Library(..)))
    }
}
