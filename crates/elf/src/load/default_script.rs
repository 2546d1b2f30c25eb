//! The layout that applies without `-T`: a script like any other, filled in for the target.

use std::path::PathBuf;

use tsugi_base::{Result, diagnostics};
use tsugi_layout::Switch;

use crate::cpu::{names_linux, targets};
use crate::options::{Options, OutputKind, Paging};
use crate::target::Target;

const TEMPLATE: &str = include_str!("default.ld");

/// A line that starts with `?condition` counts only if the condition holds, and one with `?!condition` if it does not.
pub fn text(target: Target, has_libraries: bool, options: &Options) -> String {
    if options.sections.is_relocatable {
        return String::new();
    }
    let is_always_hosted = target.cpu.script_conditions.contains(&"hosted");
    let is_paged = options.paging == Paging::Paged;
    let is_movable = options.dynamic.kind != OutputKind::Executable;
    let is_dynamic = is_movable || has_libraries;
    let holds = |condition: &str| match condition {
        "linux" => target.is_linux,
        "hosted" => target.is_linux || is_always_hosted || is_dynamic,
        "dynamic" => is_dynamic,
        "ordered" => !options.sections.order.is_empty(),
        "separate-code" => is_paged && options.separates_code.unwrap_or(target.cpu.separates_code),
        "own-data-page" => options.paging != Paging::WritableText,
        "now" => options.binds_now && options.has_relro.unwrap_or(target.is_linux || is_dynamic),
        "early-got" => target.is_linux || (is_always_hosted && is_dynamic),
        "separate-ctors" => options.dialect.has(Switch::ConstructorOrder),
        "dot-is-offset" => !options.dialect.has(Switch::AddressArithmetic),
        "text-prefixes" => options.lld.keeps_text_prefixes,
        "movable" => is_movable,
        "library" => options.dynamic.kind == OutputKind::SharedLibrary,
        _ => target.cpu.script_conditions.contains(&condition),
    };
    let base = if is_movable { 0 } else { target.image_base };
    let word = target.word_size();
    let line = |mut line: &'static str| {
        while let Some((condition, rest)) = line.strip_prefix('?').and_then(|marked| marked.split_once(' ')) {
            (holds(condition.trim_start_matches('!')) != condition.starts_with('!')).then_some(())?;
            line = rest;
        }
        Some(line)
    };
    let lines: Vec<&str> = TEMPLATE.lines().filter_map(line).collect();
    let (relocations, reserved) = (&target.for_loader(options).relocation_section().1[1..], 3 * word);
    let fill = target.cpu.code_fill.map(|pattern| format!(" ={pattern:#x}")).unwrap_or_default();
    lines
        .join("\n")
        .replace("@FILL", &fill)
        .replace("@BASE", &format!("{base:#x}"))
        .replace("@WORD", &word.to_string())
        .replace("@REL", relocations)
        .replace("@RESERVED", &reserved.to_string())
}

/// Where Linux distributions keep this machine's libraries.
pub fn system_folders(target: Target) -> Vec<PathBuf> {
    let triple = target.cpu.triple;
    let ends = [Some(format!("lib/{triple}")), target.is_64.then(|| "lib64".into()), Some("lib".into())];
    let under_roots = |end: String| ["/usr/local/", "/", "/usr/"].map(|root| format!("{root}{end}").into());
    ends.into_iter().flatten().flat_map(under_roots).chain([format!("/usr/{triple}/lib").into()]).collect()
}

/// Where `-l` looks after the folders of `-L`. Compiler drivers count on these for `/usr/local/lib`.
pub fn search_folders(target: Option<Target>, options: &Options) -> Vec<PathBuf> {
    let is_wanted = !(options.has_script() || options.ignores_script_search_dirs || options.sections.is_relocatable);
    let target =
        target.or_else(targets::assumed).filter(|target| is_wanted && (target.is_linux || names_linux(options)));
    target.map(system_folders).unwrap_or_default()
}

/// For `--verbose`. Build systems cut the script out from between the two rules.
pub fn print(text: &str, target: Target, options: &Options) {
    if options.is_verbose {
        let folders = search_folders(Some(target), options);
        let folders: String =
            folders.iter().map(|folder| format!("SEARCH_DIR(\"={}\");\n", folder.display())).collect();
        let rule = "=".repeat(50);
        diagnostics::print(&format!("using internal linker script:\n{rule}\n{folders}{text}\n{rule}\n"));
    }
}

pub fn print_for_no_input(options: &Options) -> Result<()> {
    if let Some(target) = options.emulation.as_deref().map(targets::of_emulation).transpose()?.or_else(targets::assumed)
    {
        print(&text(target, false, options), target, options);
    }
    Ok(())
}
