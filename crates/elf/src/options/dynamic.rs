//! The options of dynamic linking.

use std::path::PathBuf;

use object::elf;
use tsugi_base::diagnostics::Severity;
use tsugi_base::options::Spec;
use tsugi_layout::InputFile;
use tsugi_script::glob::Glob;

use super::table::{add, set};
use super::{Argument, Options};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum OutputKind {
    #[default]
    Executable,
    MovableExecutable,
    SharedLibrary,
}

/// Which of a library's own definitions its references are bound to at link time.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Symbolic {
    #[default]
    Nothing,
    StrongFunctions,
    Functions,
    Strong,
    All,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HashStyle {
    SystemV,
    Gnu,
    Both,
}

/// On x86, a call through the GOT that becomes a direct one is a byte shorter.
#[derive(Clone, Copy)]
pub struct CallPadding {
    pub byte: u8,
    pub follows: bool,
}

#[derive(Default)]
pub struct DynamicOptions {
    pub kind: OutputKind,
    pub interpreter: Option<String>,
    pub has_no_interpreter: bool,
    pub soname: Option<String>,
    pub run_paths: Vec<String>,
    pub link_paths: Vec<String>,
    pub uses_old_tags: Option<bool>,
    pub auditors: Vec<String>,
    pub auditors_of_users: Vec<String>,
    pub spare_tags: Option<u16>,
    pub auxiliaries: Vec<String>,
    pub filters: Vec<String>,
    pub init: Option<String>,
    pub fini: Option<String>,
    pub hash_style: Option<HashStyle>,
    pub exports_all: bool,
    pub exported: Vec<Glob>,
    pub export_lists: Vec<PathBuf>,
    pub dynamic_lists: Vec<PathBuf>,
    /// What is not listed cannot be overridden.
    pub binds_unlisted: bool,
    pub lists_data: bool,
    pub version_scripts: Vec<PathBuf>,
    pub has_default_version: bool,
    /// An import without a version gets its library's name as one.
    pub has_default_imported_version: bool,
    pub leaves_commons_undefined: bool,
    pub is_loaded_once: bool,
    /// Protected, if none is given.
    pub visibility_of_bounds: Option<u8>,
    pub lists_relative_relocations: bool,
    pub leaves_weak_zero: bool,
    pub excluded_archives: Vec<String>,
    pub symbolic: Symbolic,
    pub refuses_undefined: bool,
    pub refuses_undefined_versions: bool,
    pub allows_undefined_in_libraries: Option<bool>,
    /// By default they get a warning.
    pub allows_text_relocations: Option<bool>,
    /// Also in firmware, which has no loader and changes itself before anything is protected.
    pub warns_of_text_relocations: bool,
    pub refuses_copies: bool,
    pub packs_relocations: bool,
    /// A word that has a run-time relocation is zero in the file.
    pub leaves_words_to_loader: bool,
    /// The run-time relocations of each section stay together, where a script gathers them by name.
    pub keeps_relocations_apart: bool,
    /// Bits of `DT_FLAGS_1`.
    pub flags: u64,
    /// The bits of the CPU's feature property that are set whatever the objects say.
    pub forced_features: u32,
    /// The bits whose absence from an object draws a warning, and those for which it is an error.
    pub expected_features: u32,
    pub required_features: u32,
    /// The forced bits that draw a warning all the same.
    pub doubted_features: u32,
    /// Whether the output says that it reaches other modules' symbols only through the GOT, whatever the objects say.
    pub has_indirect_access: Option<bool>,
    pub marks_plt: bool,
    pub call_padding: Option<CallPadding>,
    pub needed_isa_levels: u32,
    pub package: Option<String>,
}

impl Options {
    pub fn has_script(&self) -> bool {
        self.arguments.iter().any(|argument| matches!(argument, Argument::Script(..)))
    }
}

impl DynamicOptions {
    /// The functions that run at loading and at unloading.
    pub fn start_and_end(&self) -> [&str; 2] {
        [self.init.as_deref().unwrap_or("_init"), self.fini.as_deref().unwrap_or("_fini")]
    }

    /// Whether `--exclude-libs` keeps a file's symbols from other modules.
    pub fn excludes(&self, file: InputFile<'_>) -> bool {
        self.excluded_archives.iter().any(|excluded| {
            let name = file.archive.and_then(|path| path.rsplit(|&byte| byte == b'/').next());
            name.is_some_and(|name| {
                excluded == "ALL"
                    || name == excluded.as_bytes()
                    || name.strip_suffix(b".a") == Some(excluded.as_bytes())
            })
        })
    }

    pub fn lists_exports(&self) -> bool {
        self.binds_unlisted || !(self.exported.is_empty() && self.export_lists.is_empty())
    }

    /// The folders of `-rpath`, each once, or else those of the environment.
    pub fn run_path(&self) -> Option<String> {
        let mut seen = hashbrown::HashSet::new();
        let paths: Vec<&str> = self.run_paths.iter().map(String::as_str).filter(|&path| seen.insert(path)).collect();
        let from_environment = || std::env::var("LD_RUN_PATH").ok().filter(|path| !path.is_empty());
        if paths.is_empty() { from_environment() } else { Some(paths.join(":")) }
    }

    pub(super) fn report_features(&mut self, bits: u32, severity: Option<Severity>) {
        for (field, own) in
            [(&mut self.expected_features, Severity::Warning), (&mut self.required_features, Severity::Error)]
        {
            *field = *field & !bits | if severity == Some(own) { bits } else { 0 };
        }
    }

    fn list(&mut self, patterns: &[&str]) {
        self.binds_unlisted = true;
        self.exported.extend(patterns.iter().map(|pattern| Glob::new(pattern)));
    }
}

pub const SPECS: &[Spec<Options>] = &[
    Spec::flag("shared Bshareable", "Make a shared library", |o| o.dynamic.kind = OutputKind::SharedLibrary),
    Spec::flag("pie pic-executable", "Make an executable that runs at any address", |o| {
        o.dynamic.kind = OutputKind::MovableExecutable
    }),
    Spec::flag("no-pie no-pic-executable", "Make one with fixed addresses (the default)", |o| {
        if o.dynamic.kind == OutputKind::MovableExecutable {
            o.dynamic.kind = OutputKind::Executable;
        }
    }),
    Spec::value("I dynamic-linker", "FILE", "The program that loads the executable", |o, v| {
        o.dynamic.has_no_interpreter = false;
        set(&mut o.dynamic.interpreter, Some(v.string()?))
    }),
    Spec::flag("no-dynamic-linker", "The executable relocates itself", |o| o.dynamic.has_no_interpreter = true),
    Spec::value("h soname", "NAME", "The name under which programs look for the library", |o, v| {
        set(&mut o.dynamic.soname, Some(v.string()?))
    }),
    Spec::value("rpath", "DIR", "Look for libraries here at run time", |o, v| {
        add(&mut o.dynamic.run_paths, v.string()?)
    }),
    Spec::value("rpath-link", "DIR", "Look here, during the link, for the libraries that libraries need", |o, v| {
        add(&mut o.dynamic.link_paths, v.string()?)
    }),
    Spec::flag("enable-new-dtags", "Record -rpath as DT_RUNPATH (the default)", |o| {
        o.dynamic.uses_old_tags = Some(false)
    }),
    Spec::flag("disable-new-dtags", "Record it as DT_RPATH", |o| o.dynamic.uses_old_tags = Some(true)),
    Spec::value("f auxiliary", "NAME", "Prefer this library's definitions, if it exists at run time", |o, v| {
        add(&mut o.dynamic.auxiliaries, v.string()?)
    }),
    Spec::value("F filter", "NAME", "Take the definitions from this library at run time", |o, v| {
        add(&mut o.dynamic.filters, v.string()?)
    }),
    Spec::value("audit", "NAME", "This library watches the loader's work", |o, v| {
        add(&mut o.dynamic.auditors, v.string()?)
    }),
    Spec::value("P depaudit", "NAME", "The same, for the libraries that are needed", |o, v| {
        add(&mut o.dynamic.auditors_of_users, v.string()?)
    }),
    Spec::value("spare-dynamic-tags", "COUNT", "Leave room for this many more tags", |o, v| {
        set(&mut o.dynamic.spare_tags, Some(v.number()?.try_into().map_err(|_| "the limit is 65535")?))
    }),
    Spec::value("init", "SYMBOL", "The function that runs at loading; _init by default", |o, v| {
        set(&mut o.dynamic.init, Some(v.string()?))
    }),
    Spec::value("fini", "SYMBOL", "The function that runs at unloading; _fini by default", |o, v| {
        set(&mut o.dynamic.fini, Some(v.string()?))
    }),
    Spec::value("hash-style", "STYLE", "The symbol hash tables: sysv, gnu or both (the default)", |o, v| {
        let styles = [("sysv", HashStyle::SystemV), ("gnu", HashStyle::Gnu), ("both", HashStyle::Both)];
        set(&mut o.dynamic.hash_style, Some(v.choice(&styles)?))
    }),
    Spec::flag("E export-dynamic", "An executable exports all its symbols", |o| o.dynamic.exports_all = true),
    Spec::flag("no-export-dynamic", "Only those that its libraries mention (the default)", |o| {
        o.dynamic.exports_all = false
    }),
    Spec::value("export-dynamic-symbol", "PATTERN", "Export these symbols, and let them be overridden", |o, v| {
        add(&mut o.dynamic.exported, Glob::new(v.text()?))
    }),
    Spec::value("export-dynamic-symbol-list", "FILE", "The same for a list", |o, v| {
        add(&mut o.dynamic.export_lists, v.path())
    }),
    Spec::value("dynamic-list", "FILE", "The same, and a library's other symbols cannot be overridden", |o, v| {
        o.dynamic.list(&[]);
        add(&mut o.dynamic.dynamic_lists, v.path())
    }),
    Spec::flag("dynamic-list-data", "Add all data to that list", |o| {
        (o.dynamic.binds_unlisted, o.dynamic.lists_data) = (true, true)
    }),
    Spec::flag("dynamic-list-cpp-new", "Add operator new and delete", |o| o.dynamic.list(&["_Zn[wa]*", "_Zd[la]*"])),
    Spec::flag("dynamic-list-cpp-typeinfo", "Add C++ type information", |o| o.dynamic.list(&["_ZT[IS]*"])),
    Spec::value("version-script", "FILE", "Give symbols versions, or keep them local", |o, v| {
        add(&mut o.dynamic.version_scripts, v.path())
    }),
    Spec::flag("default-symver", "Exports without a version get the library's name as one", |o| {
        o.dynamic.has_default_version = true
    }),
    Spec::flag("default-imported-symver", "Imports without a version get their library's name as one", |o| {
        o.dynamic.has_default_imported_version = true
    }),
    Spec::flag("no-undefined-version", "Each name in a version script must be defined", |o| {
        o.dynamic.refuses_undefined_versions = true
    }),
    Spec::flag("undefined-version", "It need not be (the default)", |o| o.dynamic.refuses_undefined_versions = false),
    Spec::value("exclude-libs", "NAMES", "Export nothing from these archives, or from ALL", |o, v| {
        o.dynamic.excluded_archives.extend(v.text()?.split([',', ':']).map(str::to_owned));
        Ok(())
    }),
    Spec::flag("Bsymbolic", "Bind a library's references to its own definitions", |o| {
        o.dynamic.symbolic = Symbolic::All
    }),
    Spec::flag("Bsymbolic-functions", "Only to functions", |o| o.dynamic.symbolic = Symbolic::Functions),
    Spec::flag("Bsymbolic-non-weak", "Only to what is not weak", |o| o.dynamic.symbolic = Symbolic::Strong),
    Spec::flag("Bsymbolic-non-weak-functions", "Only to functions that are not weak", |o| {
        o.dynamic.symbolic = Symbolic::StrongFunctions
    }),
    Spec::flag("Bno-symbolic", "To none (the default)", |o| o.dynamic.symbolic = Symbolic::Nothing),
    Spec::flag(
        "Bgroup",
        "The loader looks only in the library and in those that it needs, so nothing may stay undefined",
        |o| {
            o.dynamic.flags |= elf::DF_1_GROUP.0;
            (o.dynamic.refuses_undefined, o.dynamic.allows_undefined_in_libraries) = (true, Some(false));
        },
    ),
    Spec::flag("no-define-common", "A library leaves its common symbols for the program to define", |o| {
        o.dynamic.leaves_commons_undefined = true
    }),
    Spec::flag("no-undefined", "A library may not leave symbols undefined", |o| o.dynamic.refuses_undefined = true),
    Spec::flag("allow-shlib-undefined", "Libraries among the inputs may need symbols that nothing defines", |o| {
        o.dynamic.allows_undefined_in_libraries = Some(true)
    }),
    Spec::flag("no-allow-shlib-undefined", "They may not (the default for an executable)", |o| {
        o.dynamic.allows_undefined_in_libraries = Some(false)
    }),
    Spec::flag(
        "warn-textrel warn-shared-textrel",
        "Warn of dynamic relocations in read-only sections (the default, but for firmware)",
        |o| {
            o.dynamic.warns_of_text_relocations = true;
            o.dynamic.allows_text_relocations.take_if(|is_allowed| *is_allowed);
        },
    ),
    Spec::optional("package-metadata", "JSON", "Add a note that describes the package", |o, v| {
        set(&mut o.dynamic.package, v.map(|v| v.string()).transpose()?.filter(|text| !text.is_empty()))
    }),
    Spec::flag("apply-dynamic-relocs", "A word that the loader fills holds its link-time value (the default)", |o| {
        o.dynamic.leaves_words_to_loader = false
    }),
    Spec::flag("no-apply-dynamic-relocs", "It is zero, unless the loader reads it", |o| {
        o.dynamic.leaves_words_to_loader = true
    }),
    Spec::value(
        "pack-dyn-relocs",
        "FORMAT",
        "relr is `-z pack-relative-relocs`; android packs all for its loader; also android+relr and none",
        |o, v| {
            let format = v.choice(&["none", "relr", "android", "android+relr"].map(|name| (name, name)))?;
            o.lld.packs_for_android = format.starts_with("android");
            set(&mut o.dynamic.packs_relocations, format.ends_with("relr"))
        },
    ),
];
