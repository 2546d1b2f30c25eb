//! The subcommands that explain scripts and links.

use std::path::PathBuf;

use clap::Subcommand;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tsugi_base::{Diagnostic, Diagnostics, Error, Result, diagnostics};
use tsugi_report::lint::{self, Level, Selection};
use tsugi_report::read::{self, Grouping};

#[derive(Subcommand)]
pub enum Command {
    /// Runs the lints that need no objects; the exit status is 1 on a finding
    Check {
        /// The scripts of one link, in the order of their -T options
        #[arg(required = true, value_name = "SCRIPT")]
        scripts: Vec<PathBuf>,
        /// Look for INCLUDE files here too
        #[arg(short = 'L', value_name = "FOLDER")]
        folders: Vec<PathBuf>,
        /// Run only these lints
        #[arg(long, value_name = "NAME")]
        lint: Vec<String>,
        /// Leave these lints out
        #[arg(long, value_name = "NAME")]
        no_lint: Vec<String>,
        /// Report these lints as errors
        #[arg(long, value_name = "NAME")]
        deny: Vec<String>,
        /// `text`, or `json` for one object on each line
        #[arg(long, value_name = "FORMAT", default_value = "text")]
        diagnostics_format: String,
    },
    /// Tells why something is where it is, or why it was dropped
    Why {
        /// What --report wrote
        report: PathBuf,
        /// A symbol, a section, a file, or an address that starts with 0x
        #[arg(value_name = "NAME_OR_ADDRESS")]
        query: String,
        /// Tell instead whether this function can touch REGION, and by which chain of calls and data
        #[arg(long, value_name = "REGION")]
        reaches: Option<String>,
        /// With --reaches: use these hints in the place of the link's
        #[arg(long, value_name = "FILE", requires = "reaches")]
        stack_hints: Option<PathBuf>,
    },
    /// Tells how full each region is, and with what
    Size {
        /// What --report wrote
        report: PathBuf,
        /// What to add the sizes up by
        #[arg(long, default_value = "section", value_parser = grouping_parser())]
        by: Grouping,
        /// List only what runs or is stored in this region
        #[arg(long, value_name = "NAME")]
        region: Option<String>,
        /// How many rows to show
        #[arg(long, value_name = "N", default_value_t = 40)]
        top: usize,
    },
    /// Tells what grew, shrank and moved between two reports, or two ELF files from any linkers
    Diff {
        old: PathBuf,
        new: PathBuf,
        /// Exit with status 1 if any memory grows by more than this, such as 512 or 4K, or if the new link failed
        #[arg(long, value_name = "BYTES", value_parser = byte_count)]
        max_growth: Option<u64>,
        /// Exit with status 1 if any stack grows by more than this or loses its bound, or if that cannot be told
        #[arg(long, value_name = "BYTES", value_parser = byte_count)]
        max_stack_growth: Option<u64>,
        /// Exit with status 1 if anything differs, or if either link failed
        #[arg(long)]
        exit_code: bool,
        /// How many lines of each list to show
        #[arg(long, value_name = "N", default_value_t = 20)]
        top: usize,
    },
}

fn grouping_parser() -> impl TypedValueParser<Value = Grouping> {
    PossibleValuesParser::new(["section", "archive", "object", "symbol", "if-unused"]).map(|name| match name.as_str() {
        "section" => Grouping::Section,
        "archive" => Grouping::Archive,
        "object" => Grouping::Object,
        "symbol" => Grouping::Symbol,
        _ => Grouping::IfUnused,
    })
}

/// What `--max-stack-growth` objects to.
fn stack_excess(changes: std::result::Result<Vec<read::StackChange>, String>, limit: u64) -> Vec<String> {
    match changes {
        Ok(changes) => changes.iter().filter_map(|change| change.excess(limit)).collect(),
        Err(reason) => vec![format!("--max-stack-growth cannot compare the stacks: {reason}")],
    }
}

fn byte_count(text: &str) -> std::result::Result<u64, &'static str> {
    let scaled = [(['K', 'k'], 1 << 10), (['M', 'm'], 1 << 20)]
        .into_iter()
        .find_map(|(unit, scale)| Some((text.strip_suffix(unit)?, scale)));
    let (digits, scale) = scaled.unwrap_or((text, 1));
    digits
        .parse::<u64>()
        .ok()
        .and_then(|count| count.checked_mul(scale))
        .ok_or("expected a decimal number, with K or M if you like")
}

pub fn run(command: Command, diagnostics: &Diagnostics) -> Result<()> {
    match command {
        Command::Check { scripts, folders, lint, no_lint, deny, diagnostics_format } => {
            diagnostics::choose_format(&diagnostics_format).map_err(Error::new)?;
            let rest = (vec!["all".to_owned()], if lint.is_empty() { Level::Warn } else { Level::Off });
            let mut selection = Selection::default();
            // A script may well be meant for one linker, so that lint runs only by name.
            let optional = (vec![lint::PORTABILITY.to_owned()], Level::Off);
            for (lists, level) in [rest, optional, (lint, Level::Warn), (deny, Level::Deny), (no_lint, Level::Off)] {
                lists.iter().try_for_each(|names| selection.set(names, level)).map_err(Error::new)?;
            }
            lint::check(&scripts, &folders, &selection, diagnostics)
        }
        Command::Why { report, query, reaches: Some(region), stack_hints } => {
            read::why_reaches(&report, &query, &region, stack_hints.as_deref()).map(|text| diagnostics::print(&text))
        }
        Command::Why { report, query, .. } => read::why(&report, &query).map(|text| diagnostics::print(&text)),
        Command::Size { report, by, region, top } => {
            read::size(&report, by, region.as_deref(), top).map(|text| diagnostics::print(&text))
        }
        Command::Diff { old, new, max_growth, max_stack_growth, exit_code, top } => {
            let read::Difference { text, growth, stacks, has_failed } = read::diff(&old, &new, top)?;
            diagnostics::print(if text.is_empty() { "No difference\n" } else { &text });
            if has_failed && (exit_code || max_growth.is_some() || max_stack_growth.is_some()) {
                diagnostics.report(Diagnostic::error(format!("{} is the report of a link that failed", new.display())));
            }
            let excess = growth.iter().filter(|growth| max_growth.is_some_and(|limit| growth.bytes > limit));
            diagnostics
                .report_all(excess.map(|growth| Diagnostic::error(format!("{growth}, more than --max-growth allows"))));
            let excess = max_stack_growth.map(|limit| stack_excess(stacks, limit)).unwrap_or_default();
            diagnostics.report_all(excess.into_iter().map(Diagnostic::error));
            if exit_code && !text.is_empty() { Err(Error::default()) } else { diagnostics.check() }
        }
    }
}
