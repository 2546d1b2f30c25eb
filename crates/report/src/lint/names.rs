//! Names in a script that do not mean what they seem to.

use bstr::ByteSlice;
use hashbrown::HashSet;
use tsugi_base::Diagnostic;
use tsugi_layout::Layout;
use tsugi_script::Name;

use super::{Findings, Link};

/// Each suggestion looks at every section, so only the first findings get one.
const MAX_SUGGESTIONS: usize = 50;

pub fn unknown_in_nocrossrefs(layout: &Layout, _: Option<&Link<'_>>) -> Findings {
    let outputs = || layout.program.outputs.iter().map(|output| &output.name);
    let known: HashSet<&[u8]> = outputs().filter(|_| !layout.program.bans.is_empty()).map(|name| &name[..]).collect();
    let finding = |(count, name): (usize, &Name)| {
        let candidates = outputs().filter(|_| count < MAX_SUGGESTIONS).map(|output| output.to_str_lossy());
        let nearest = candidates.map(|output| (strsim::osa_distance(&output, &name.text), output)).min();
        let remedy = match nearest.filter(|&(distance, _)| distance <= 2) {
            Some((_, output)) => format!("write `{output}`, if that is what you mean"),
            None => "name an output section, not an input section or a region".to_owned(),
        };
        Diagnostic::advice(format!("no output section is named `{}`", name.text))
            .at(name.place.clone(), "so no reference is checked for it")
            .note(remedy)
    };
    let names = layout.program.bans.iter().flat_map(|ban| &ban.sections);
    names.filter(|name| !known.contains(name.text.as_bytes())).enumerate().map(finding).collect()
}

pub fn dropped_symbols(layout: &Layout, link: &Link<'_>) -> Findings {
    let finding = |(name, place): &(String, tsugi_script::Place)| {
        Diagnostic::advice(format!("the script uses `{name}`, whose section is not in the output"))
            .at(place.clone(), "this reads as its offset in that section")
            .note(format!("write `EXTERN({name})` to keep it from being collected, or take it out of /DISCARD/"))
    };
    layout.reads_of_dropped_symbols(link.is_referenced).into_iter().map(finding).collect()
}
