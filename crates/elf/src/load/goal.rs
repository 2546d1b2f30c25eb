//! What the command line and the scripts ask for together.

use std::path::PathBuf;

use tsugi_base::Result;
use tsugi_base::bail;
use tsugi_base::options::Value;
use tsugi_layout::Dialect;
use tsugi_layout::{AccessRules, Layout, Matcher, Program, Settings, Switch};

use super::files::{Item, Opened, OpenedArchive};
use super::requests::Requests;
use crate::cpu::targets;
use crate::inputs::Routine;
use crate::options::{Format, Options, OutputKind, Paging};
use crate::quirks::lld;
use crate::target::Target;

/// The entry point of a script that names none.
pub const DEFAULT_ENTRY: &str = "start";

fn settings(target: Target, is_dynamic: bool, program: &Program, options: &Options) -> Settings {
    let spills_as_lld = program.dialect.has(Switch::Spilling) || program.has_classes();
    let base = options.segment_starts.iter().rfind(|start| start.0 == "text-segment");
    let max_page_size =
        options.max_page_size.unwrap_or(target.max_page_size.max(options.common_page_size.unwrap_or(0)));
    // Firmware that relocates itself has no loader that could protect anything.
    let is_hosted = target.is_linux || (is_dynamic && !(options.has_script() && options.dialect == Dialect::GNU));
    Settings {
        max_page_size,
        common_page_size: options.common_page_size.unwrap_or(0x1000).min(max_page_size),
        has_relro: options
            .has_relro
            .map_or(is_hosted, |is_asked| is_asked && (is_hosted || !targets::names_bare_metal())),
        refuses_relro: options.has_relro == Some(false) || options.paging != Paging::Paged,
        segment_starts: options.segment_starts.clone(),
        spills_between_regions: options.spills_between_regions && !spills_as_lld,
        spills_from_the_end: options.spills_between_regions && spills_as_lld,
        start_address: base.filter(|_| program.dialect.has(Switch::ImageBase)).map_or(0, |start| start.1),
        access: AccessRules {
            joins_constants_with_code: options.lld.joins_constants_with_code,
            separates_unreadable_code: options.lld.separates_unreadable_code || options.lld.hides_code,
            hides_all_code: options.lld.hides_code,
            allows_everything: options.paging == Paging::WritableText,
        },
        emits_relocations: options.emits_relocations,
        has_explicit_addends: target.has_explicit_addends(),
        is_big_endian: target.order.is_big(),
        has_small_data: target.cpu.has_small_data,
        trap: target.cpu.quirks.lld_trap,
        placeholders: lld::placeholders(target, options),
    }
}

pub struct Goal {
    pub target: Target,
    pub format: Format,
    pub output: PathBuf,
    pub requests: Requests,
    /// The script's patterns.
    pub matcher: Matcher,
    /// The entry point that `-e` or `ENTRY` names, or that the dialect implies.
    pub entry: Option<String>,
    /// The names that are needed from the start.
    pub roots: Vec<String>,
}

/// The files of a link, before any symbol is resolved.
pub struct Loaded {
    pub items: Vec<Item>,
    pub archives: Vec<OpenedArchive>,
    pub layout: Layout,
}

impl Goal {
    pub fn new(opened: Opened, requests: Requests, output: PathBuf, options: &Options) -> Result<(Self, Loaded)> {
        let Opened { target, format, items, archives, mut program } = opened;
        program.finish()?;
        options.lld.check_machine(target.machine, target.description)?;
        program.dialect = lld::applied(options.dialect, &program);
        let entry = options.entry.clone().or(requests.entry.clone()).or(lld::entry(&program, options));
        let is_name = |entry: &&String| Value(entry.as_str().into()).number().is_err();
        // Which of these the table names is known only after the layout.
        let routines = Routine::ALL.iter().filter(|_| program.init_table.is_some());
        let roots = options
            .undefined
            .iter()
            .chain(&options.required)
            .chain(&requests.externs)
            .chain(entry.iter().filter(is_name))
            .cloned()
            .chain(routines.map(|routine| routine.symbol().to_owned()))
            .collect();
        let matcher = Matcher::new(&program)?;
        if let Some((common, largest)) = options
            .common_page_size
            .zip(options.max_page_size)
            .filter(|(common, largest)| common > largest && options.dialect == Dialect::GNU)
        {
            bail!("-z common-page-size={common:#x} is larger than -z max-page-size={largest:#x}");
        }
        if options.dynamic.leaves_commons_undefined && options.dynamic.kind != OutputKind::SharedLibrary {
            bail!("--no-define-common needs -shared: a program must define its common symbols");
        }
        let is_dynamic =
            options.dynamic.kind != OutputKind::Executable || items.iter().any(|item| matches!(item, Item::Shared(_)));
        let settings = settings(target, is_dynamic, &program, options);
        let mut layout = Layout::new(program, settings);
        layout.find_checksums()?;
        options.also.check()?;
        Ok((Self { target, format, output, requests, matcher, entry, roots }, Loaded { items, archives, layout }))
    }
}
