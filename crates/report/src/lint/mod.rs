//! Likely mistakes in a script or a link. `docs/lints.md` has an entry for each.
//!
//! In a link, a lint speaks only if the mistake had an effect on that link. Without objects, it goes by the text alone.

mod bounds;
mod check;
mod checksums;
mod counter;
mod images;
mod load_alignment;
mod names;
mod patterns;
mod portability;
mod regions;
mod start_up;
mod warnings;

use std::collections::BTreeMap;

use bstr::ByteSlice;
use tsugi_base::diagnostics::Provenance;
use tsugi_base::{Diagnostic, Diagnostics, Finding, IdVec};
use tsugi_layout::{FileId, InputFile, InputSection, Layout, Match, Matcher, ObjectSymbol, Objects, SectionId};

pub use check::{NoObjects, check};
pub use portability::Trials;
pub use start_up::{HiddenHandler, may_be_handler};
pub use tsugi_base::diagnostics::Level;
use warnings::WARNINGS;

/// The one lint that is about the choice of linker, not about mistakes.
pub const PORTABILITY: &str = "portability";

pub const BINARY_SPANS_RESERVED: &str = "binary-spans-reserved";

// These make one warning of several findings, so they leave out the silenced ones first.
const LOADED_IN_RAM: &str = "loaded-in-ram";
const MISALIGNED_LOAD_ADDRESS: &str = "misaligned-load-address";
const NOLOAD_DROPS_DATA: &str = "noload-drops-data";
const SHADOWED_PATTERN: &str = "shadowed-pattern";

pub type NameTest = fn(&[u8]) -> bool;

/// What a link knows beyond its layout.
pub struct Link<'l> {
    pub files: &'l IdVec<FileId, InputFile<'static>>,
    pub sections: &'l IdVec<SectionId, InputSection<'static>>,
    pub matcher: &'l Matcher,
    pub matches: &'l IdVec<SectionId, Match>,
    /// What garbage collection left; `None` if there was none.
    pub live: Option<&'l [bool]>,
    pub objects: &'l dyn Objects,
    /// Whether a section holds anything but zeros.
    pub has_values: &'l dyn Fn(SectionId) -> bool,
    /// Whether a section defines a function, or with `true` any global symbol.
    pub defines: &'l dyn Fn(SectionId, bool) -> bool,
    pub hidden_handlers: &'l [HiddenHandler],
    /// Whether a section of this file whose name passes the test refers to the symbol.
    pub refers_to: &'l dyn Fn(FileId, NameTest, &[u8]) -> bool,
    /// Whether a section that is in memory refers to the symbol.
    pub is_referenced: &'l dyn Fn(&str) -> bool,
    pub last_address: u64,
    /// `None` unless the link is to be compared with the other dialect's.
    pub trials: Option<&'l Trials<'l>>,
}

impl Link<'_> {
    /// "`.text.f` of a.o"
    fn describe(&self, id: SectionId) -> String {
        format!("`{}` of {}", self.sections[id].name.as_bstr(), self.files[self.sections[id].file])
    }

    /// Names the first of some sections and counts the rest. `None` if there are none.
    fn describe_all(&self, mut ids: impl Iterator<Item = SectionId>) -> Option<String> {
        let first = self.describe(ids.next()?);
        Some(and_more(first, ids.count()))
    }

    /// Whether an object uses a symbol that only the script defines.
    fn uses(&self, symbol: &str) -> bool {
        self.objects.symbol(symbol) == ObjectSymbol::Wanted
    }
}

fn and_more(first: String, more: usize) -> String {
    if more == 0 { first } else { format!("{first} (and {more} more)") }
}

type Findings = Vec<Finding>;

enum Finder {
    /// Needs no objects, but uses them if they are there.
    Script(fn(&Layout, Option<&Link<'_>>) -> Findings),
    Link(fn(&Layout, &Link<'_>) -> Findings),
    /// The pass that meets it reports it.
    Pass,
}

struct Lint {
    /// Build files hold these names, so none is ever changed or removed.
    name: &'static str,
    is_default: bool,
    finder: Finder,
}

const fn on(name: &'static str, finder: Finder) -> Lint {
    Lint { name, is_default: true, finder }
}

const fn off(name: &'static str, finder: Finder) -> Lint {
    Lint { name, is_default: false, finder }
}

const LINTS: &[Lint] = &[
    on("exclude-file-scope", Finder::Script(patterns::exclude_file_scope)),
    on("comma-in-pattern", Finder::Script(patterns::commas)),
    on(SHADOWED_PATTERN, Finder::Script(patterns::shadowed)),
    on("archive-without-colon", Finder::Link(patterns::archive_without_colon)),
    off("unmatched-file-pattern", Finder::Link(patterns::unmatched_files)),
    on("lto-loses-file-pattern", Finder::Pass),
    on("ignored-dot-move", Finder::Script(counter::ignored_move)),
    on("align-as-address", Finder::Script(counter::align_as_address)),
    on("section-relative-number", Finder::Script(counter::section_relative_number)),
    on("octal-number", Finder::Script(counter::octal_number)),
    on("dropped-symbol", Finder::Link(names::dropped_symbols)),
    on("nocrossrefs-unknown-section", Finder::Script(names::unknown_in_nocrossrefs)),
    off("overlapping-regions", Finder::Script(regions::overlapping)),
    on("undeclared-region", Finder::Script(regions::undeclared_in_expressions)),
    on("redeclared-region", Finder::Pass),
    on("region-read-too-early", Finder::Script(regions::read_too_early)),
    on(MISALIGNED_LOAD_ADDRESS, Finder::Link(load_alignment::misaligned)),
    on("load-image-overflow", Finder::Link(images::overflow)),
    on(LOADED_IN_RAM, Finder::Link(images::loaded_in_ram)),
    on("stored-zeros", Finder::Link(images::stored_zeros)),
    on(NOLOAD_DROPS_DATA, Finder::Link(images::noload_drops_data)),
    on("outside-checksum", Finder::Link(checksums::outside)),
    off(BINARY_SPANS_RESERVED, Finder::Pass),
    on("orphan-outside-bounds", Finder::Link(start_up::orphan_outside_bounds)),
    on("spilled-outside-bounds", Finder::Link(bounds::spilled_outside_bounds)),
    on("bounds-in-two-regions", Finder::Link(bounds::in_two_regions)),
    on("uncopied-got", Finder::Link(bounds::uncopied_got)),
    on("unallocated-code", Finder::Link(start_up::unallocated_code)),
    on("collected-table", Finder::Link(start_up::collected_table)),
    on("weak-hides-handler", Finder::Link(start_up::weak_hides_handler)),
    on("undefined-entry", Finder::Pass),
    off(PORTABILITY, Finder::Script(portability::differences)),
];

/// What `--lint`, `--no-lint` and `--deny` ask for.
#[derive(Default)]
pub struct Selection(BTreeMap<&'static str, Level>);

impl Selection {
    /// `names` is a list with commas, in which `all` is every lint, but none of the other warnings.
    pub fn set(&mut self, names: &str, level: Level) -> Result<(), String> {
        let lints = || LINTS.iter().map(|lint| lint.name);
        let known = || lints().chain(WARNINGS.iter().copied());
        for name in names.split(',').map(str::trim) {
            match known().find(|&known| known == name) {
                Some(name) => drop(self.0.insert(name, level)),
                None if name == "all" => self.0.extend(lints().map(|name| (name, level))),
                None => {
                    return Err(format!("`{name}` is not a lint; there are {}", Vec::from_iter(known()).join(", ")));
                }
            }
        }
        Ok(())
    }

    /// Has it count for the warnings that passes give, too.
    pub fn apply_to(&self, diagnostics: &Diagnostics) {
        diagnostics.choose_levels(self.levels().map(|(lint, level)| (lint.name, level)).chain(self.0.clone()));
    }

    pub fn runs(&self, name: &str) -> bool {
        self.levels().any(|(lint, level)| lint.name == name && level != Level::Off)
    }

    fn levels(&self) -> impl Iterator<Item = (&'static Lint, Level)> {
        let usual = |lint: &Lint| if lint.is_default { Level::Warn } else { Level::Off };
        LINTS.iter().map(move |lint| (lint, self.0.get(lint.name).copied().unwrap_or(usual(lint))))
    }
}

/// Reports what the selected lints find.
pub fn run(selection: &Selection, layout: &Layout, link: Option<&Link<'_>>, diagnostics: &Diagnostics) {
    for (lint, _) in selection.levels().filter(|&(_, level)| level != Level::Off) {
        let findings = match (&lint.finder, link) {
            (Finder::Script(find), _) => find(layout, link),
            (Finder::Link(find), Some(link)) => find(layout, link),
            _ => continue,
        };
        // Nobody can act on a finding in the default script.
        let is_the_users = |finding: &Diagnostic| {
            finding.labels.first().is_none_or(|(place, _)| place.source.provenance != Provenance::BuiltIn)
        };
        diagnostics.report_all(findings.into_iter().map(|finding| finding.of_lint(lint.name)).filter(is_the_users));
    }
    diagnostics.apply_levels();
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_lint_has_an_entry_in_the_manual() {
        let manual = include_str!("../../../../docs/lints.md");
        for lint in super::LINTS {
            assert!(manual.contains(&format!("\n### {}\n", lint.name)), "{} has no entry", lint.name);
        }
    }

    #[test]
    fn every_other_warning_has_a_row_in_the_manual() {
        let (_, table) = include_str!("../../../../docs/lints.md").split_once("\n## Other warnings\n").unwrap();
        let mut rows: Vec<&str> =
            table.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
        rows.sort_unstable();
        assert_eq!(rows, super::WARNINGS);
    }

    #[test]
    fn every_lint_has_a_case_that_follows_its_advice() {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/cases/advice");
        for name in super::LINTS.iter().map(|lint| lint.name) {
            let case = std::fs::read_to_string(folder.join(format!("{name}.case")));
            let case = case.unwrap_or_else(|error| panic!("advice/{name}.case: {error}"));
            assert!(case.contains(&format!("\nnames: warning[{name}]")), "advice/{name}.case does not raise its lint");
            let runs = |line: &str| line.starts_with("check: ") && line.contains(" ./works");
            assert!(case.lines().any(runs), "advice/{name}.case runs no mended program");
        }
    }
}
