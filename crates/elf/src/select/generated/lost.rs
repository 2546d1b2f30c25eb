//! Warns of functions and variables that a file pattern would have placed, but for link-time optimisation.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use hashbrown::HashSet;
use object::elf;
use tsugi_base::demangle::demangle;
use tsugi_base::{Diagnostic, Diagnostics, Finding};
use tsugi_layout::{FileId, InputSection, Matcher, Program, RuleId};

use super::sources::{contents, stems};
use crate::inputs::{Inputs, Live, made_section};
use crate::resolve::Compiled;
use crate::select::draft::Draft;

/// How many names one warning lists.
const LISTED: usize = 12;

struct Losses<'l> {
    inputs: &'l Inputs,
    matcher: &'l Matcher,
    program: &'l Program,
    by_rule: BTreeMap<RuleId, Vec<String>>,
}

pub fn report_lost(
    Draft { inputs, layout, live, .. }: &Draft,
    units: &[Compiled],
    matcher: &Matcher,
    diagnostics: &Diagnostics,
) {
    let program = &layout.program;
    let mut losses = Losses { inputs, matcher, program, by_rule: BTreeMap::new() };
    for unit in units {
        let Some(&generated) = unit.objects.first() else { continue };
        let usual = matcher.for_file(inputs.origins[generated]);
        let is_singled_out = |file: &FileId| matcher.for_file(inputs.origins[*file]).class() != usual.class();
        let singled_out: HashSet<FileId> = unit.sources.iter().copied().filter(is_singled_out).collect();
        if !singled_out.is_empty() {
            losses.find_moved(unit, &singled_out, live);
            losses.find_inlined(unit, &singled_out, generated);
        }
    }
    for (rule, losses) in losses.by_rule {
        let Some(syntax) = &program.rules[rule].syntax else { continue };
        let pattern = syntax.place.on_one_line();
        let warning =
            Diagnostic::advice(format!("after link-time optimisation, `{pattern}` does not see the original files"));
        let rest = losses.len().checked_sub(LISTED + 1).map(|count| format!("and {} more", count + 1));
        let warning =
            losses.into_iter().take(LISTED).chain(rest).fold(warning.at(syntax.place.clone(), ""), Finding::note);
        let warning =
            warning.note("--lto-match-source-files places them as the script says").of_lint("lto-loses-file-pattern");
        diagnostics.report(warning);
    }
}

impl Losses<'_> {
    fn find_moved(&mut self, unit: &Compiled, singled_out: &HashSet<FileId>, live: &Live) {
        let inputs = self.inputs;
        for &object in &unit.objects {
            for (index, name, section) in contents(inputs, object).filter(|it| live[it.2] && !it.1.starts_with(b".L")) {
                let source = inputs.sources.of_symbol(object, index).or(inputs.sources.of_section(section));
                if let Some(source) = source.filter(|source| singled_out.contains(source)) {
                    self.compare(name, source, object, &inputs.sections[section], false);
                }
            }
        }
    }

    /// A function that another file calls, and that is gone, now runs wherever its callers do.
    fn find_inlined(&mut self, unit: &Compiled, singled_out: &HashSet<FileId>, generated: FileId) {
        let inputs = self.inputs;
        let names_in =
            |file: FileId| inputs.files[file].object.ir.and_then(|ir| ir.names(&"").ok()).unwrap_or_default();
        let others = unit.sources.iter().filter(|file| !singled_out.contains(*file));
        let called: HashSet<&[u8]> =
            others.flat_map(|&file| names_in(file)).filter(|name| !name.is_defined).map(|name| name.text).collect();
        let remaining: HashSet<&[u8]> =
            unit.objects.iter().flat_map(|&object| contents(inputs, object)).flat_map(|it| stems(it.1)).collect();
        let winners: HashSet<(&[u8], FileId)> =
            unit.definitions.iter().map(|&(name, file)| (inputs.symbols.names.text(name), file)).collect();
        for &source in unit.sources.iter().filter(|file| singled_out.contains(*file)) {
            for name in
                names_in(source).into_iter().filter(|name| name.is_function && winners.contains(&(name.text, source)))
            {
                if called.contains(name.text) && !remaining.contains(name.text) {
                    let usual = || vec![[b".text.", name.text].concat(), b".text".into()];
                    let mut titles = name.section.map_or_else(usual, |section| vec![section.into()]).into_iter();
                    let flags = elf::SHF_ALLOC.0 | elf::SHF_EXECINSTR.0;
                    titles.any(|title| {
                        let section = made_section(source, title.leak(), elf::SHT_PROGBITS, flags, 1);
                        self.compare(name.text, source, generated, &section, true)
                    });
                }
            }
        }
    }

    /// Notes a loss if the two files' sections of this kind go by different rules, and says whether they do.
    fn compare(
        &mut self,
        name: &[u8],
        source: FileId,
        generated: FileId,
        section: &InputSection<'_>,
        is_gone: bool,
    ) -> bool {
        let rule_in = |file| self.matcher.rule_of(self.matcher.for_file(self.inputs.origins[file]).first(section));
        let (wanted, given) = (rule_in(source), rule_in(generated));
        // The earlier rule is the one that took, or failed to exclude, by the file's name.
        let Some(rule) = wanted.into_iter().chain(given).min().filter(|_| wanted != given) else { return false };
        let [wanted, given] = [wanted, given].map(|rule| {
            rule.map_or(section.name.as_bstr(), |rule| {
                self.program.outputs[self.program.rules[rule].output].name.as_bstr()
            })
        });
        let fate = match (is_gone, wanted == given) {
            (true, _) => format!("was inlined into its callers, and has no copy in `{wanted}`"),
            (false, true) => format!("has another place within `{given}`"),
            (false, false) => format!("is in `{given}`, not in `{wanted}`"),
        };
        self.by_rule.entry(rule).or_default().push(format!(
            "`{}` of {} {fate}",
            demangle(name),
            self.inputs.origins[source]
        ));
        true
    }
}
