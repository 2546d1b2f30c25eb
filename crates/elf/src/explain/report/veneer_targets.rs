//! Which symbol each veneer leads to. A veneer is named after it, as GNU ld names them: `__erase_veneer`.

use hashbrown::{HashMap, HashSet};
use tsugi_report::record::{Input, Symbol};

const SUFFIXES: [&str; 4] = ["_veneer", "_bti_veneer", "_from_thumb", "_from_arm"];

/// The symbols from `first_own` on are the linker's. A veneer whose name fits several targets is left without one.
pub fn add(symbols: &mut [Symbol], first_own: usize, inputs: &[Input]) {
    let (written, own) = symbols.split_at_mut(first_own);
    let mut namesakes: HashMap<String, Vec<usize>> =
        own.iter().flat_map(|symbol| stems(&symbol.name)).map(|stem| (stem.to_owned(), Vec::new())).collect();
    if namesakes.is_empty() {
        return;
    }
    for (index, symbol) in written.iter().enumerate().filter(|(_, it)| it.address.is_some() || it.library.is_some()) {
        namesakes.get_mut(&*symbol.name).into_iter().for_each(|indexes| indexes.push(index));
    }
    // A veneer lies in the output section of its branches, which tells static functions of one name apart.
    let used_from: HashSet<(Option<usize>, usize)> = (inputs.iter())
        .flat_map(|input| input.references.iter().map(|&target| (input.section, target as usize)))
        .collect();
    for veneer in own {
        let section = veneer.input.and_then(|pool| inputs[pool].section);
        let mut targets: Vec<usize> = stems(&veneer.name).flat_map(|stem| &namesakes[stem]).copied().collect();
        if targets.len() > 1 {
            let may_be_used = |input: usize| inputs[input].section == section || used_from.contains(&(section, input));
            targets.retain(|&target| written[target].input.is_none_or(may_be_used));
        }
        veneer.leads_to = targets.first().copied().filter(|_| targets.len() == 1);
    }
}

fn stems(name: &str) -> impl Iterator<Item = &str> {
    SUFFIXES.iter().filter_map(|suffix| name.strip_prefix("__")?.strip_suffix(suffix))
}
