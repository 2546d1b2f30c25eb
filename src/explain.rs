//! The subcommands that explain scripts and links.

mod sizes;

use std::path::PathBuf;

use clap::Subcommand;
use tsugi_base::{Diagnostics, Error, Result, diagnostics};
use tsugi_report::lint::{self, Level, Selection};
use tsugi_report::read;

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
        /// A symbol, a section, a file, or an address in hexadecimal
        #[arg(value_name = "NAME_OR_ADDRESS")]
        query: String,
        /// Cut no list short
        #[arg(long, conflicts_with = "reaches")]
        all: bool,
        /// Tell instead whether this function can touch REGION, and by which chain of calls and data
        #[arg(long, value_name = "REGION")]
        reaches: Option<String>,
        /// With --reaches: use these hints in the place of the link's
        #[arg(long, value_name = "FILE", requires = "reaches")]
        stack_hints: Option<PathBuf>,
    },
    #[command(flatten)]
    Sizes(sizes::Command),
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
        Command::Why { report, query, reaches: Some(region), stack_hints, .. } => {
            read::why_reaches(&report, &query, &region, stack_hints.as_deref()).map(|text| diagnostics::print(&text))
        }
        Command::Sizes(command) => sizes::run(command, diagnostics),
        Command::Why { report, query, all, .. } => {
            read::why(&report, &query, all).map(|text| diagnostics::print(&text))
        }
    }
}
