//! Enters an ELF link's files in the [ledger](tsugi_base::files::ledger), which decides what is replaced or removed.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use hashbrown::HashSet;
use tsugi_base::Result;
use tsugi_base::archive::add_thin_members;
use tsugi_base::files::ledger::{self, Knowledge, Role};
use tsugi_sys::reading;

use crate::inputs::Inputs;
use crate::load::{Item, Opened, Requests, possible};
use crate::options::Options;
use crate::resolve::open_all as open_dependencies;

/// Enters the files of a link whose loading has had this outcome.
pub fn add_files(opened: Result<Opened>, requests: &mut Requests, output: &Path, options: &Options) -> Result<Opened> {
    let opened = opened.and_then(|opened| add_members(&opened, requests).map(|()| opened));
    match &opened {
        Ok(opened) => add_program(opened, output, options),
        Err(_) => add_program_after_failure(requests, output, options),
    }
    add_side_outputs(requests, output, options);
    named_by_options(options).chain(&possible::default_script(options)).for_each(|path| ledger::add_input(path));
    tsugi_lto::add_to_ledger(&options.lto);
    opened
}

/// Every output but the program. A new option that writes a file needs a line here, and no other guard.
fn add_side_outputs(requests: &Requests, output: &Path, options: &Options) {
    let outputs = [
        (&map_path(requests, output, options), "-Map"),
        (&options.dependency_file, "--dependency-file"),
        (&options.arm.out_implib, "--out-implib"),
    ];
    for (path, option) in outputs {
        path.iter().for_each(|path| ledger::add_output(path, option, Role::Other));
    }
    if options.map.as_deref() == Some(Path::new("-")) {
        ledger::add_listing_on_standard_output("-Map");
    }
    let listings = &options.lld.listings;
    for (path, option) in [
        (&listings.extractions, "--why-extract"),
        (&listings.archives, "--print-archive-stats"),
        (&listings.garbage, "--print-gc-sections"),
        (&listings.symbol_order, "--print-symbol-order"),
        (&listings.time_trace(output), "--time-trace"),
    ] {
        match path.as_deref() {
            Some(path) if path == Path::new("-") => ledger::add_listing_on_standard_output(option),
            Some(path) => ledger::add_output(path, option, Role::Other),
            None => {}
        }
    }
    options.reports.add_to_ledger();
}

/// The inputs that options name, and that a link may never come to open.
fn named_by_options(options: &Options) -> impl Iterator<Item = &PathBuf> {
    let dynamic = &options.dynamic;
    let lists = [&dynamic.version_scripts, &dynamic.dynamic_lists, &dynamic.export_lists, &options.lto_isa];
    let stand_ins = options.lld.remappings.iter().map(|(_, path)| path).filter(|path| path.is_file());
    lists.into_iter().flatten().chain(stand_ins).chain(&options.arm.in_implib).chain(&options.guards.stack_hints)
}

/// The map's file, unless it has none. A folder gets a map that is named after the output, and `%` stands for the
/// output's path.
pub fn map_path(requests: &Requests, output: &Path, options: &Options) -> Option<PathBuf> {
    let given = options.map.as_ref().or(requests.map.as_ref()).filter(|path| *path != Path::new("-"))?;
    Some(match given.to_str().and_then(|text| text.split_once('%')) {
        Some((before, after)) => {
            let after = if after.is_empty() { ".map" } else { after };
            OsString::from_iter([before.as_ref(), output.as_os_str(), after.as_ref()]).into()
        }
        None if given.is_dir() => given.join(output.file_name().unwrap_or_default()).with_added_extension("map"),
        None => given.to_owned(),
    })
}

fn add_members(opened: &Opened, requests: &mut Requests) -> Result<()> {
    for archive in &opened.archives {
        requests.thin_members.extend(add_thin_members(&archive.name.to_path_lossy(), archive.data)?);
    }
    Ok(())
}

fn add_program_in_each_form(output: &Path, options: &Options) {
    ledger::add_program(output);
    options.also.files().for_each(|(path, _)| ledger::add_output(path, "--also", Role::Program));
}

fn add_program(opened: &Opened, output: &Path, options: &Options) {
    add_program_in_each_form(output, options);
    // The libraries that shared libraries need are looked for later.
    if !opened.items.iter().any(|item| matches!(item, Item::Shared(_))) {
        ledger::know_inputs(Knowledge::Exact);
    }
}

/// A command that names no input has no program.
fn add_program_after_failure(requests: &Requests, output: &Path, options: &Options) {
    let findings = find_remaining_inputs(options);
    if !options.has_input_files() && requests.linked.is_empty() && !findings.scripts_name_inputs {
        return;
    }
    add_program_in_each_form(output, options);
    // `a.out` may be the work of another link.
    let is_output_known = options.output.is_some() || requests.output.is_some() || !findings.scripts_may_name_output;
    if is_output_known && !findings.is_incomplete {
        ledger::know_inputs(Knowledge::Superset);
    }
}

/// For a link that has opened its last input.
pub fn complete() {
    ledger::know_inputs(Knowledge::Exact);
}

/// For a link that has failed after loading, perhaps before it looked for the libraries that its libraries need.
pub fn complete_after_failure(options: &Options) {
    if ledger::knowledge() == Knowledge::Partial {
        find_remaining_inputs(options);
        ledger::know_inputs(Knowledge::Superset);
    }
}

fn find_remaining_inputs(options: &Options) -> possible::Findings {
    let findings = possible::find(options);
    findings.target.into_iter().for_each(|target| open_dependencies(&findings.shared_libraries, target, options));
    findings
}

/// The files whose change calls for a new link. Response files are left out: build tools delete theirs afterwards.
pub fn prerequisites(inputs: &Inputs, requests: &Requests, options: &Options) -> Vec<PathBuf> {
    let indirect = inputs.symbols.shared.indirect.iter().map(|library| library.object.origin.name.to_path_lossy());
    let others =
        requests.thin_members.iter().chain(&inputs.symbols.dependent_files).chain(named_by_options(options)).cloned();
    let others = others.chain(indirect.map(Into::into)).chain(tsugi_lto::profiles(&options.lto));
    let mut listed: HashSet<PathBuf> = requests.read.iter().cloned().collect();
    let others = others.filter(|path| reading::is_file(path) && listed.insert(path.clone()));
    requests.read.iter().cloned().chain(others).collect()
}
