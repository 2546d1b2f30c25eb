//! `tsugi compile`: LLVM bitcode to an RV32 object or assembly.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tsugi_base::files::ledger::{self, Knowledge};
use tsugi_base::{Diagnostics, Result, files, threads};
use tsugi_codegen::{Core, Isa, Options, Stage, WORK_FOR_EACH_BYTE};
use tsugi_sys::MappedFile;

/// Compiles the LLVM bitcode that Clang 22 writes for riscv32 to an ELF object
#[derive(Args)]
pub struct Arguments {
    /// The bitcode, from `clang --target=riscv32 -c -emit-llvm`
    input: PathBuf,
    /// Where to write, or `-` for standard output [default: the input's name with .o or .s]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write assembly for GNU as instead of an object
    #[arg(short = 'S')]
    assembly: bool,
    /// Add the custom instructions that FILE describes
    #[arg(long, value_name = "FILE")]
    isa: Vec<PathBuf>,
    /// Use this instruction set instead of the one that Clang was given
    #[arg(long, value_parser = |text: &str| Core::parse(text).ok_or("expected a name such as rv32imac or rv32ec"))]
    march: Option<Core>,
    /// Give each function a section of its own
    #[arg(long)]
    function_sections: bool,
    /// Give each variable a section of its own
    #[arg(long)]
    data_sections: bool,
    /// Print the code to standard error after a stage
    #[arg(long, value_name = "STAGE", value_delimiter = ',', value_parser = stage_parser())]
    print_after: Vec<Stage>,
    /// How many functions to compile at once [default: one for each CPU]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

fn stage_parser() -> impl TypedValueParser<Value = Stage> {
    let stage =
        |name: String| Stage::ALL.into_iter().find(|stage| stage.name() == name).expect("clap has checked the name");
    PossibleValuesParser::new(Stage::ALL.map(Stage::name)).map(stage)
}

pub fn run(arguments: Arguments, diagnostics: &Diagnostics) -> Result<()> {
    let beside_input = || arguments.input.with_extension(if arguments.assembly { "s" } else { "o" });
    let path = arguments.output.clone().unwrap_or_else(beside_input);
    ledger::add_program_or_standard_output(&path);
    // Every input is opened first, so that a failure can tell them from an earlier output.
    let bitcode = files::map(&arguments.input);
    let descriptions: Vec<_> = arguments.isa.iter().map(|path| files::map(path)).collect();
    ledger::know_inputs(Knowledge::Exact);
    files::save_on_success(&path, &compile(arguments, &bitcode?, descriptions, diagnostics)?)
}

fn compile(
    arguments: Arguments,
    bitcode: &[u8],
    descriptions: Vec<Result<MappedFile>>,
    diagnostics: &Diagnostics,
) -> Result<Vec<u8>> {
    let mut isa = Isa::default();
    for (path, bytes) in arguments.isa.iter().zip(descriptions) {
        isa.extend(tsugi_base::text::decode(path, &bytes?)?.into_source(path))?;
    }
    threads::start(arguments.threads, bitcode.len() as u64 * WORK_FOR_EACH_BYTE)?;
    let Arguments { assembly, function_sections, data_sections, print_after, march: core, .. } = arguments;
    let options = Options { isa, core, assembly, function_sections, data_sections, print_after, ..Options::default() };
    let name = arguments.input.display().to_string();
    let output = tsugi_codegen::compile(&name, bitcode, &options)?;
    diagnostics.report_all(output.warnings);
    tsugi_base::diagnostics::print_to_stderr(&output.listing);
    Ok(output.bytes)
}
