//! The options that every format shares. lld's spellings become the options of LLVM's plugin.

use std::path::PathBuf;

use bstr::{BString, ByteSlice};
use tsugi_base::options::{Applied, Spec, Value};
use tsugi_base::{Result, bail};

use crate::Compiler;

#[derive(Default)]
pub struct Options {
    /// What `-plugin` names, each with the `-plugin-opt` values that follow it.
    plugins: Vec<(PathBuf, Vec<BString>)>,
    chosen_plugin: Option<PathBuf>,
    /// For LLVM's plugin, whichever way it is found.
    for_llvm: Vec<BString>,
    asks_for_fat_objects: Option<bool>,
    code_generation_level: Option<u8>,
    /// Some class may derive from the program's in code that has no bitcode.
    doubts_visibility: bool,
    /// An option for which LLVM's plugin has no setting. It matters only if bitcode is compiled.
    lacking: Option<&'static str>,
}

impl Options {
    /// The plugin that the command line names for a compiler, if it does, and the options to give it.
    pub(crate) fn plugin(&self, compiler: Compiler) -> (Option<PathBuf>, Vec<BString>) {
        let named = self.named(compiler);
        let (path, mut options) = named.cloned().map_or((None, Vec::new()), |(path, own)| (Some(path), own));
        if compiler == Compiler::Gcc {
            // They name libraries to search after compiling, which happens anyway.
            options.retain(|option| !option.trim_start_with(|letter| letter == '-').starts_with(b"pass-through="));
            return (path, options);
        }
        options.extend(self.for_llvm.iter().cloned());
        options.retain(|option| !(self.doubts_visibility && option == "whole-program-visibility"));
        (self.chosen_plugin.clone().or(path), options)
    }

    /// GCC names its plugin in every link, also one with bitcode. A plugin of any other name is tried for both.
    fn named(&self, compiler: Compiler) -> Option<&(PathBuf, Vec<BString>)> {
        let of_the_other = if compiler == Compiler::Gcc { "LLVM" } else { "lto_plugin" };
        self.plugins
            .iter()
            .find(|(path, _)| !path.file_name().unwrap_or_default().to_string_lossy().contains(of_the_other))
    }

    /// Whether the command line has `-plugin`, as GCC's always does.
    pub fn names_plugin(&self) -> bool {
        !self.plugins.is_empty()
    }

    /// Every plugin that the command line names.
    pub(crate) fn plugin_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.plugins.iter().map(|(path, _)| path).chain(&self.chosen_plugin)
    }

    /// The options of all the plugins.
    pub(crate) fn plugin_options(&self) -> impl Iterator<Item = &BString> {
        self.plugins.iter().flat_map(|(_, own)| own).chain(&self.for_llvm)
    }

    /// Whether an object that has both machine code and this compiler's intermediate code is compiled again.
    pub fn compiles_fat_objects(&self, compiler: Compiler) -> bool {
        let asked = self.asks_for_fat_objects.filter(|_| compiler == Compiler::Llvm);
        asked.unwrap_or_else(|| self.named(compiler).is_some())
    }

    /// Refuses what LLVM's plugin cannot do.
    pub(crate) fn check_for_llvm(&self) -> Result<()> {
        if let Some(option) = self.lacking {
            bail!("`--{option}` is not supported in a link with bitcode: LLVM's plugin has no such setting")
        }
        let level_of = |option: &BString| match option[..] {
            [b'O', digit @ b'0'..=b'3'] => Some(digit - b'0'),
            _ => None,
        };
        let level = self.plugin(Compiler::Llvm).1.iter().rev().find_map(level_of).unwrap_or(2);
        if let Some(asked) = self.code_generation_level.filter(|&asked| asked != level) {
            bail!("`--lto-CGO{asked}` is not supported beside `--lto-O{level}`: LLVM's plugin has one level for both")
        }
        Ok(())
    }

    /// Whether the plugin only writes files for other jobs, and nothing is linked.
    pub fn stops_early(&self) -> bool {
        let stops = |option: &BString| {
            option.starts_with(b"thinlto-index-only")
                || ["emit-llvm", "emit-asm", "disable-output"].iter().any(|it| it == option)
        };
        self.plugin(Compiler::Llvm).1.iter().any(stops)
    }
}

fn flag<T: AsMut<Options>>(options: &mut T, option: &str) {
    options.as_mut().for_llvm.push(option.into());
}

fn withdraw<T: AsMut<Options>>(options: &mut T, option: &str) {
    options.as_mut().for_llvm.retain(|given| given != option);
}

fn pass<T: AsMut<Options>>(options: &mut T, start: &str, value: Value<'_>) -> Applied {
    options.as_mut().for_llvm.push([start.as_bytes(), value.0].concat().into());
    Ok(())
}

fn lack<T: AsMut<Options>>(options: &mut T, name: &'static str) -> Applied {
    options.as_mut().lacking = Some(name);
    Ok(())
}

pub const fn specs<T: AsMut<Options>>() -> [Spec<T>; 30] {
    [
        Spec::value("plugin", "FILE", "The compiler's plugin; loaded only if intermediate code is linked", |o, v| {
            o.as_mut().plugins.push((v.path(), Vec::new()));
            Ok(())
        }),
        Spec::value("plugin-opt", "OPTION", "An option for that plugin, or else for LLVM's", |o, v| {
            let Options { plugins, for_llvm, .. } = o.as_mut();
            plugins.last_mut().map_or(for_llvm, |(_, own)| own).push(v.0.into());
            Ok(())
        }),
        Spec::value(
            "lto-plugin",
            "FILE",
            "Use this LLVMgold.so, in place of the one that is named or found",
            |o, v| {
                o.as_mut().chosen_plugin = Some(v.path());
                Ok(())
            },
        ),
        Spec::flag("fat-lto-objects", "Compile the bitcode in objects that have machine code too", |o| {
            o.as_mut().asks_for_fat_objects = Some(true)
        }),
        Spec::flag("no-fat-lto-objects", "Use their machine code", |o| o.as_mut().asks_for_fat_objects = Some(false)),
        Spec::flag("lto-O0", "LLVM: do not optimise", |o| flag(o, "O0")),
        Spec::flag("lto-O1", "LLVM: optimise a little", |o| flag(o, "O1")),
        Spec::flag("lto-O2", "LLVM: optimise (the default)", |o| flag(o, "O2")),
        Spec::flag("lto-O3", "LLVM: optimise more", |o| flag(o, "O3")),
        Spec::flag("lto-CGO0", "LLVM: generate code at this level; refused unless it is that of --lto-O", |o| {
            o.as_mut().code_generation_level = Some(0)
        }),
        Spec::flag("lto-CGO1", "The same for level 1", |o| o.as_mut().code_generation_level = Some(1)),
        Spec::flag("lto-CGO2", "The same for level 2", |o| o.as_mut().code_generation_level = Some(2)),
        Spec::flag("lto-CGO3", "The same for level 3", |o| o.as_mut().code_generation_level = Some(3)),
        Spec::value("lto-partitions", "COUNT", "LLVM: generate code in this many parts at once", |o, v| {
            pass(o, "lto-partitions=", v)
        }),
        Spec::value("mllvm", "OPTION", "LLVM: one of its own options", |o, v| pass(o, "", v)),
        Spec::flag("save-temps", "LLVM: keep each stage's files, beside the output", |o| flag(o, "save-temps")),
        Spec::flag("disable-verify", "LLVM: do not check the bitcode", |o| flag(o, "disable-verify")),
        Spec::flag("lto-debug-pass-manager", "LLVM: print each pass", |o| flag(o, "debug-pass-manager")),
        Spec::flag("lto-emit-llvm", "LLVM: write the merged bitcode as the output", |o| flag(o, "emit-llvm")),
        Spec::flag("lto-emit-asm", "LLVM: write assembly as the output", |o| flag(o, "emit-asm")),
        Spec::flag("lto-whole-program-visibility", "LLVM: no other module derives from the program's classes", |o| {
            flag(o, "whole-program-visibility")
        }),
        Spec::value("lto-obj-path", "FILE", "LLVM: keep the generated object", |o, v| pass(o, "obj-path=", v)),
        Spec::value("lto-sample-profile", "FILE", "LLVM: optimise by this profile", |o, v| {
            pass(o, "sample-profile=", v)
        }),
        Spec::value("thinlto-jobs", "COUNT", "ThinLTO: how many modules to compile at once, or `all`", |o, v| {
            pass(o, "jobs=", v)
        }),
        Spec::value("thinlto-cache-dir", "DIR", "ThinLTO: reuse objects from this folder", |o, v| {
            pass(o, "cache-dir=", v)
        }),
        Spec::value("thinlto-cache-policy", "POLICY", "ThinLTO: when to prune that folder", |o, v| {
            pass(o, "cache-policy=", v)
        }),
        Spec::optional(
            "thinlto-index-only",
            "FILE",
            "ThinLTO: write indexes, list the modules in FILE, and stop",
            |o, v| {
                pass(
                    o,
                    if v.is_some() { "thinlto-index-only=" } else { "thinlto-index-only" },
                    v.unwrap_or(Value("".into())),
                )
            },
        ),
        Spec::flag("thinlto-emit-imports-files", "ThinLTO: also list what each module imports from", |o| {
            flag(o, "thinlto-emit-imports-files")
        }),
        Spec::value("thinlto-prefix-replace", "OLD;NEW", "ThinLTO: write those files under another folder", |o, v| {
            pass(o, "thinlto-prefix-replace=", v)
        }),
        Spec::value("thinlto-object-suffix-replace", "OLD;NEW", "ThinLTO: the inputs stand for other files", |o, v| {
            pass(o, "thinlto-object-suffix-replace=", v)
        }),
    ]
}

/// Those that only ELF has.
pub const fn further_specs<T: AsMut<Options>>() -> [Spec<T>; 21] {
    [
        Spec::value(
            "load-pass-plugin",
            "FILE",
            "Refused if bitcode is linked: LLVM's plugin has no such setting",
            |o, _| lack(o, "load-pass-plugin"),
        ),
        Spec::value("lto-newpm-passes", "PASSES", "The same", |o, _| lack(o, "lto-newpm-passes")),
        Spec::value("thinlto-single-module", "NAME", "The same", |o, _| lack(o, "thinlto-single-module")),
        Spec::value(
            "lto",
            "MODE",
            "LLVM: compile bitcode of -funified-lto as `full` or `thin`; or `default`",
            |o, v| {
                withdraw(o, "unifiedlto");
                // The plugin reads such bitcode as it is marked, for ThinLTO, unless it is told otherwise.
                if v.choice(&[("full", true), ("thin", false), ("default", false)])? {
                    flag(o, "unifiedlto");
                }
                Ok(())
            },
        ),
        Spec::flag("no-lto-whole-program-visibility", "Undo --lto-whole-program-visibility", |o| {
            withdraw(o, "whole-program-visibility")
        }),
        Spec::flag(
            "lto-validate-all-vtables-have-type-infos",
            "The plugin cannot check this, so it turns --lto-whole-program-visibility off",
            |o| o.as_mut().doubts_visibility = true,
        ),
        Spec::flag("no-lto-validate-all-vtables-have-type-infos", "Undo that", |o| {
            o.as_mut().doubts_visibility = false
        }),
        Spec::flag("lto-cs-profile-generate", "LLVM: instrument for a context-sensitive profile", |o| {
            flag(o, "cs-profile-generate")
        }),
        Spec::value("lto-cs-profile-file", "FILE", "LLVM: that profile", |o, v| pass(o, "cs-profile-path=", v)),
        Spec::flag("lto-pgo-warn-mismatch", "LLVM: warn of a stale profile (the default)", |o| {
            withdraw(o, "-no-pgo-warn-mismatch")
        }),
        Spec::flag("no-lto-pgo-warn-mismatch", "Do not", |o| flag(o, "-no-pgo-warn-mismatch")),
        Spec::value(
            "lto-basic-block-sections",
            "WHICH",
            "LLVM: a section for each block: all, none or a list",
            |o, v| pass(o, "-basic-block-sections=", v),
        ),
        Spec::flag("lto-unique-basic-block-section-names", "LLVM: give each of those a name of its own", |o| {
            flag(o, "-unique-basic-block-section-names")
        }),
        Spec::flag("no-lto-unique-basic-block-section-names", "Do not (the default)", |o| {
            withdraw(o, "-unique-basic-block-section-names")
        }),
        Spec::flag("lto-basic-block-address-map", "LLVM: add a map of the blocks", |o| {
            flag(o, "-basic-block-address-map")
        }),
        Spec::flag("no-lto-basic-block-address-map", "Do not (the default)", |o| {
            withdraw(o, "-basic-block-address-map")
        }),
        Spec::value("opt-remarks-filename", "FILE", "LLVM: write the optimiser's remarks", |o, v| {
            pass(o, "opt-remarks-filename=", v)
        }),
        Spec::value("opt-remarks-format", "FORMAT", "LLVM: their format", |o, v| pass(o, "opt-remarks-format=", v)),
        Spec::value("opt-remarks-passes", "REGEX", "LLVM: only of these passes", |o, v| {
            pass(o, "opt-remarks-passes=", v)
        }),
        Spec::flag("opt-remarks-with-hotness", "LLVM: with profile counts", |o| flag(o, "opt-remarks-with-hotness")),
        Spec::value("opt-remarks-hotness-threshold", "COUNT", "LLVM: only from this count on", |o, v| {
            pass(o, "opt-remarks-hotness-threshold=", v)
        }),
    ]
}
