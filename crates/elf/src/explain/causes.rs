//! Why members and sections are in the link, in the formats that tools know from lld.

use std::collections::VecDeque;
use std::path::Path;

use hashbrown::{HashMap, HashSet};
use tsugi_base::archive::{Archive, is_archive};
use tsugi_base::demangle::demangle;
use tsugi_base::{Id, Result, add_line, diagnostics, files};
use tsugi_layout::SectionId;

use crate::format::{SymbolPlace, map_file};
use crate::inputs::{Inputs, Place};
use crate::load::Requests;
use crate::options::Options;
use crate::select::{Draft, Graph};

/// `-` is standard output.
pub fn save(path: &Path, text: &str) -> Result<()> {
    if path != Path::new("-") {
        return files::save(path, text.as_bytes());
    }
    diagnostics::print(text);
    Ok(())
}

pub fn write(draft: &Draft, requests: &Requests, options: &Options) -> Result<()> {
    let listings = &options.lld.listings;
    if let Some(path) = &listings.extractions {
        save(path, &extractions(&draft.inputs))?;
    }
    if let Some(path) = &listings.archives {
        save(path, &archives(&draft.inputs, requests)?)?;
    }
    if let Some(path) = &listings.symbol_order {
        save(path, &options.lld.call_graph_order.iter().flat_map(|name| [name, "\n"]).collect::<String>())?;
    }
    if !listings.live_symbols.is_empty() {
        diagnostics::print(&chains(draft, options));
    }
    Ok(())
}

fn extractions(inputs: &Inputs) -> String {
    let mut text = String::from("reference\textracted\tsymbol\n");
    for (file, (id, user)) in inputs.files.iter().filter_map(|file| Some((file, file.pulled_by?))) {
        let user = user.map_or("<internal>".to_owned(), |user| inputs.origins[user].to_string());
        let fields = [user, file.object.origin.to_string(), demangle(inputs.symbols.names.text(id)).to_string()];
        text += &(fields.map(|field| field.replace(['\t', '\n'], " ")).join("\t") + "\n");
    }
    text
}

fn archives(inputs: &Inputs, requests: &Requests) -> Result<String> {
    let mut linked = HashMap::<_, usize>::new();
    inputs.origins.iter().filter_map(|origin| origin.archive).for_each(|path| *linked.entry(path).or_default() += 1);
    let (mut text, mut seen) = (String::from("members\textracted\tarchive\n"), HashSet::new());
    let paths = requests.linked.iter().chain(&inputs.symbols.dependent_files);
    for path in paths.filter(|&path| tsugi_sys::reading::is_file(path) && seen.insert(path)) {
        let data = map_file(path)?;
        if is_archive(data) {
            let extracted = linked.get(path.as_os_str().as_encoded_bytes()).unwrap_or(&0);
            text += &format!("{}\t{extracted}\t{}\n", Archive::parse(path, data)?.members()?.len(), path.display());
        }
    }
    Ok(text)
}

/// For each live symbol that `--why-live` matches, a shortest chain of sections up to a root.
fn chains(Draft { inputs, layout, frames, kept, live, .. }: &Draft, options: &Options) -> String {
    let graph = Graph::new(inputs, frames, layout, options);
    let mut waiting = VecDeque::from(graph.roots(kept, layout, options));
    let mut keepers: HashMap<SectionId, Option<SectionId>> = waiting.iter().map(|&root| (root, None)).collect();
    while let Some(keeper) = waiting.pop_front() {
        graph.for_each_successor(keeper, &mut |next| {
            waiting.extend(keepers.try_insert(next, Some(keeper)).ok().map(|_| next))
        });
    }
    let mut text = String::new();
    for (id, file) in inputs.files.entries() {
        for index in 1..file.object.symbol_count() {
            let symbol = file.object.symbol(index);
            let name = file.object.symbol_name(&symbol);
            let is_asked_for = options.lld.listings.live_symbols.iter().any(|pattern| pattern.matches(name));
            let (Place::Section(home), SymbolPlace::Section(_)) = (inputs.definition(id, index).place, symbol.place)
            else {
                continue;
            };
            if !is_asked_for
                || name.is_empty()
                || inputs.sections[home].file != id
                || live.get(home.index()) != Some(&true)
            {
                continue;
            }
            add_line!(text, "live symbol: {}:({})", inputs.origins[id], demangle(name));
            let chain = std::iter::successors(Some(home), |section| keepers.get(section).copied().flatten());
            for (step, section) in chain.enumerate().filter(|_| options.collects_garbage) {
                let relation = if step == 0 { "in" } else { "kept by" };
                let root = if keepers.get(&section) == Some(&None) { ", which is a root" } else { "" };
                add_line!(text, ">>> {relation} {}{root}", inputs.describe(section, 0));
            }
        }
    }
    text
}
