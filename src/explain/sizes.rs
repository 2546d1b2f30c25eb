//! `tsugi size` and `tsugi diff`, whose limits gate a build.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Subcommand, ValueEnum};
use tsugi_base::{Diagnostic, Diagnostics, Error, Result, diagnostics};
use tsugi_report::read::{self, Answer, DiffRequest, Format, Grouping, Limit, SizeRequest};

/// A failed gate gives 1. As for `diff` and `grep`, an error then gives more, so that CI can tell a change that is
/// too large from a job that is broken.
const TROUBLE_STATUS: u8 = 2;

#[derive(Subcommand)]
pub enum Command {
    /// Tells how full each region is, and with what
    #[command(after_help = STATUSES)]
    Size {
        /// What --report wrote
        report: PathBuf,
        /// What to add the sizes up by
        #[arg(long, default_value = "section", value_parser = grouping_parser())]
        by: Grouping,
        /// List only what runs or is stored in this region
        #[arg(long, value_name = "NAME")]
        region: Option<String>,
        /// Fail if a region is fuller than this, such as FLASH=90%,RAM=48K, or if the link failed
        #[arg(long, value_name = "[REGION=]LIMIT", value_delimiter = ',')]
        budget: Vec<Limit>,
        /// `markdown` suits a pull request
        #[arg(long, default_value = "text")]
        format: SizeFormat,
        /// How many rows to show [default: 40, or all in JSON]
        #[arg(long, value_name = "N")]
        top: Option<usize>,
    },
    /// Tells what grew, shrank and moved between two reports, or two ELF files from any linkers
    #[command(after_help = STATUSES)]
    Diff {
        old: PathBuf,
        new: PathBuf,
        /// Fail if a region grows by more than this, such as 512 or FLASH=1K,RAM=256, or if the new link failed
        #[arg(long, value_name = "[REGION=]LIMIT", value_delimiter = ',')]
        max_growth: Vec<Limit>,
        /// Fail if a region of the new link is fuller than this, such as FLASH=90%,RAM=48K, or if that link failed
        #[arg(long, value_name = "[REGION=]LIMIT", value_delimiter = ',')]
        budget: Vec<Limit>,
        /// Fail if any stack grows by more than this or loses its bound, or if that cannot be told
        #[arg(long, value_name = "BYTES", value_parser = read::byte_count)]
        max_stack_growth: Option<u64>,
        /// Fail if anything differs, or if either link failed
        #[arg(long)]
        exit_code: bool,
        /// `markdown` suits a pull request; `html` is the new link's page, with what changed
        #[arg(long, default_value = "text")]
        format: DiffFormat,
        /// How many lines of each list to show [default: 20, or all in JSON and HTML]
        #[arg(long, value_name = "N")]
        top: Option<usize>,
    },
}

impl Command {
    fn has_gate(&self) -> bool {
        match self {
            Self::Size { budget, .. } => !budget.is_empty(),
            Self::Diff { max_growth, budget, max_stack_growth, exit_code, .. } => {
                !max_growth.is_empty() || !budget.is_empty() || max_stack_growth.is_some() || *exit_code
            }
        }
    }
}

const STATUSES: &str = "With a gate, the exit status is 1 if it fails, and 2 on an error, such as a missing file.";

#[derive(Clone, Copy, ValueEnum)]
pub enum SizeFormat {
    Text,
    Json,
    Markdown,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DiffFormat {
    Text,
    Json,
    Markdown,
    Html,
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

pub fn run(command: Command, diagnostics: &Diagnostics) -> Result<()> {
    let wants_no_difference = matches!(command, Command::Diff { exit_code: true, .. });
    let has_gate = command.has_gate();
    let printed = answer(command).and_then(|answer| {
        diagnostics::print(&answer.text);
        diagnostics::check_printed().map(|()| answer)
    });
    let Answer { failed_gates, differs, .. } = match printed {
        // These commands write no file, so there is none to take back.
        Err(error) if has_gate => {
            diagnostics.report_all(error.0);
            diagnostics.print();
            tsugi_sys::process::exit(TROUBLE_STATUS)
        }
        other => other?,
    };
    diagnostics.report_all(failed_gates.into_iter().map(Diagnostic::error));
    if wants_no_difference && differs { Err(Error::default()) } else { diagnostics.check() }
}

fn answer(command: Command) -> Result<Answer> {
    let usual_top = |format, for_people| if format == Format::Json { usize::MAX } else { for_people };
    match command {
        Command::Size { report, by, region, budget, format, top } => {
            let format = match format {
                SizeFormat::Text => Format::Text,
                SizeFormat::Json => Format::Json,
                SizeFormat::Markdown => Format::Markdown,
            };
            let top = top.unwrap_or(usual_top(format, 40));
            read::size(&report, &SizeRequest { grouping: by, region: region.as_deref(), top, format, budgets: &budget })
        }
        Command::Diff { old, new, max_growth, budget, max_stack_growth, exit_code, format, top } => {
            let compare = if format == DiffFormat::Html { tsugi_report::page_of_changes } else { read::diff };
            let format = match format {
                DiffFormat::Text | DiffFormat::Html => Format::Text,
                DiffFormat::Json => Format::Json,
                DiffFormat::Markdown => Format::Markdown,
            };
            let (top, max_growth, budgets) = (top.unwrap_or(usual_top(format, 20)), &max_growth, &budget);
            compare(
                &old,
                &new,
                &DiffRequest { format, top, max_growth, budgets, max_stack_growth, wants_none: exit_code },
            )
        }
    }
}
