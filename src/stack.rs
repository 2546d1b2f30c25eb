//! `tsugi stack`.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tsugi_base::{Result, diagnostics};
use tsugi_report::read::{self, StackFormat};

/// Tells the most stack that the program can use, and on which path
#[derive(clap::Args)]
pub struct Arguments {
    /// What --report wrote
    report: PathBuf,
    /// Without any: the entry point, the handlers and the tasks
    #[arg(value_name = "FUNCTION")]
    functions: Vec<String>,
    /// `json` also has the frame of every function
    #[arg(long, default_value = "text", value_parser = format_parser())]
    format: StackFormat,
    /// Show the deepest paths however many stacks there are
    #[arg(long)]
    all: bool,
    /// Use these hints in the place of the link's
    #[arg(long, value_name = "FILE")]
    stack_hints: Option<PathBuf>,
}

fn format_parser() -> impl TypedValueParser<Value = StackFormat> {
    let format = |name: String| if name == "json" { StackFormat::Json } else { StackFormat::Text };
    PossibleValuesParser::new(["text", "json"]).map(format)
}

pub fn run(Arguments { report, functions, format, all, stack_hints }: Arguments) -> Result<()> {
    let format = if all && format == StackFormat::Text { StackFormat::TextWithAllPaths } else { format };
    read::stack(&report, &functions, stack_hints.as_deref(), format).map(|text| diagnostics::print(&text))
}
