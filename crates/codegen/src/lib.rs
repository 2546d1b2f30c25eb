//! A back end that turns the LLVM bitcode that Clang writes for RV32 into an ELF object or assembly.
//!
//! Clang does the optimising. `compile_function` lists the stages that each function goes through.
//!
//! - What cannot be compiled is an error that names it. No input causes a panic or wrong code.
//! - Functions are compiled in parallel and share nothing that changes, so the output never depends on threads.
//! - After `legalise`, every stage may trust its input.

mod allocate;
mod assembler;
mod code;
mod control;
mod debug;
mod emit;
mod flow;
mod frame;
mod ir;
mod isa;
mod legalise;
mod machine;
mod read;
mod register;
mod relax;
mod select;
mod symbol;
mod target;
mod tidy;
mod words;

use std::collections::BTreeSet;
use std::fmt::{Display, Write};

use hashbrown::HashMap;
use rayon::prelude::*;
use tsugi_base::{Diagnostic, Error, Id, Result, bail};

pub use self::isa::Isa;
use self::machine::Listing;
pub use self::target::Core;

/// How many bytes of objects a byte of bitcode counts as, in deciding whether threads are worth starting.
pub const WORK_FOR_EACH_BYTE: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Read,
    Legalise,
    Select,
    Allocate,
    Frame,
    Relax,
    Emit,
}

impl Stage {
    pub const ALL: [Self; 7] =
        [Self::Read, Self::Legalise, Self::Select, Self::Allocate, Self::Frame, Self::Relax, Self::Emit];

    pub fn name(self) -> &'static str {
        ["read", "legalise", "select", "allocate", "frame", "relax", "emit"][self as usize]
    }
}

#[derive(Default)]
pub struct Options {
    pub isa: Isa,
    /// By default each function follows the `-march` that Clang was given.
    pub core: Option<Core>,
    /// Gives assembly instead of an object.
    pub assembly: bool,
    pub function_sections: bool,
    pub data_sections: bool,
    pub print_after: Vec<Stage>,
    /// Keeps to the calling thread. A caller that holds a lock needs this, since a waiting thread runs other jobs.
    pub is_sequential: bool,
    /// Also puts warnings into the object, as a `.gnu.warning` section, which a linker prints if it takes the object.
    pub leaves_warnings_to_linker: bool,
}

pub struct Output {
    pub bytes: Vec<u8>,
    /// What `print_after` asked for.
    pub listing: String,
    pub warnings: Vec<Diagnostic>,
}

/// `name` is for messages. Any number of threads may call this at once; it works on the current rayon pool.
pub fn compile(name: &str, bitcode: &[u8], options: &Options) -> Result<Output> {
    let mut output = compile_module(bitcode, options).map_err(|error| within(error, name))?;
    output.warnings = within(Error(output.warnings), name).0;
    Ok(output)
}

/// Compiles a function that is one statement of inline assembly, for fuzzers, which seldom get through bitcode to its text.
/// The operands are an output, an input, a number and a place in memory.
#[doc(hidden)]
pub fn compile_statement(template: &str, options: &Options) -> Result<Vec<u8>> {
    let core = options.core.unwrap_or_default();
    let module = ir::sample::module(template, core);
    let functions = [compile_function(ir::sample::function(&module), Vec::new(), core, options)?.0];
    let unit = emit::Unit::new(&module, core, &functions, &[], options)?;
    if options.assembly { emit::assembly(&unit, &options.isa) } else { emit::object(&unit, &options.isa) }
}

fn compile_module(bytes: &[u8], options: &Options) -> Result<Output> {
    let bitcode = read::module(bytes)?;
    let module = &bitcode.module;
    let mut labelled: HashMap<_, Vec<_>> = HashMap::new();
    for (function, block) in legalise::labelled_blocks(module, &module.values) {
        labelled.entry(function).or_default().push(block);
    }
    let bodies: Vec<_> = bitcode.bodies.iter().filter(|body| module.globals[body.function].is_defined()).collect();
    let attributes = bodies.iter().filter_map(|body| module.function_attributes(body.function));
    let core = widest_core(module, attributes.clone(), options);
    let mut warnings = unheeded(module, attributes);
    let compile_body = |body: &read::Body| {
        let labelled = labelled.get(&body.function).cloned().unwrap_or_default();
        let outcome = bitcode.function(body).and_then(|source| compile_function(source, labelled, core, options));
        outcome.map_err(|error| in_function(error, module, body.function))
    };
    let outcomes: Vec<_> = match options.is_sequential {
        true => bodies.into_iter().map(compile_body).collect(),
        false => bodies.into_par_iter().map(compile_body).collect(),
    };

    let (mut functions, mut listing, mut errors) = (Vec::new(), String::new(), Vec::new());
    for outcome in outcomes {
        match outcome {
            Ok((mut function, text)) => {
                let own = std::mem::take(&mut function.code.facts.warnings);
                if !own.is_empty() {
                    warnings.extend(in_function(Error(own), module, function.id).0);
                }
                functions.push(function);
                listing += &text;
            }
            Err(error) => errors.extend(error.0),
        }
    }
    if !errors.is_empty() {
        return Err(Error(errors));
    }
    if !listing.is_empty() {
        let names = module.globals.entries().map(|(id, global)| format!("; @{} is {}\n", id.index(), global.name));
        listing.insert_str(0, &names.collect::<String>());
    }
    let unit = emit::Unit::new(module, core, &functions, &warnings, options)?;
    if options.print_after.contains(&Stage::Emit) {
        listing += "; after emit\n";
        listing += &String::from_utf8_lossy(&emit::assembly(&unit, &options.isa)?);
    }
    let bytes = if options.assembly { emit::assembly(&unit, &options.isa) } else { emit::object(&unit, &options.isa) }?;
    Ok(Output { bytes, listing, warnings })
}

/// The core that has the extensions of every function.
fn widest_core<'a>(
    module: &ir::Module,
    functions: impl Iterator<Item = &'a ir::FunctionAttributes>,
    options: &Options,
) -> Core {
    let mut core = Core::default();
    core.add(if module.is_embedded { "e" } else { "i" });
    functions.for_each(|function| core.extensions |= options.core.unwrap_or(function.core).extensions);
    core
}

/// A warning for each thing that the module asks for in vain, however many functions ask.
fn unheeded<'a>(
    module: &'a ir::Module,
    functions: impl Iterator<Item = &'a ir::FunctionAttributes>,
) -> Vec<Diagnostic> {
    let attributes: BTreeSet<_> = functions.flat_map(|function| &function.unheeded).collect();
    let warning = |what: &String| Diagnostic::warning(format!("{what} is asked for, and left out"));
    let debugging = module.unheeded.iter().map(|what| warning(what).of_lint("no-debug-information"));
    attributes.into_iter().map(|what| warning(what).of_lint("unheeded-attribute")).chain(debugging).collect()
}

fn compile_function(
    source: ir::Function,
    mut labelled: Vec<flow::BlockId>,
    widest: Core,
    options: &Options,
) -> Result<(emit::Compiled, String)> {
    let (isa, attributes) = (&options.isa, &source.attributes.function);
    let core = options.core.unwrap_or(attributes.core);
    if core.is_embedded() != source.module.is_embedded {
        bail!("-march=rv32e and -mabi=ilp32e are supported only together");
    }
    let rules = isa.rules(core);
    let mut listing = String::new();
    let mut print = |stage: Stage, text: &dyn Display| {
        if options.print_after.contains(&stage) {
            let _ = write!(listing, "; {} after {}\n{text}", source.module.globals[source.id].name, stage.name());
        }
    };
    print(Stage::Read, &source);

    labelled.extend(
        legalise::labelled_blocks(source.module, &source.values)
            .filter(|label| label.0 == source.id)
            .map(|label| label.1),
    );
    let words = legalise::function(&source, rules, core, &labelled)?;
    print(Stage::Legalise, &words);

    let mut function = select::function(words, rules);
    print(Stage::Select, &Listing(&function, isa));

    let has_frame_pointer = frame::needs_frame_pointer(&function.facts, attributes);
    allocate::function(&mut function, attributes, has_frame_pointer)?;
    print(Stage::Allocate, &Listing(&function, isa));

    let layout = frame::lay_out(&mut function, attributes)?;
    print(Stage::Frame, &Listing(&function, isa));

    tidy::arrange(&mut function);
    let survey = source.module.debug.is_some().then(|| debug::survey(&source, &mut function, layout));
    let mut code = relax::function(function, source.id, attributes, widest.shortest_instruction())?;
    relax::drop_unused_labels(&mut code);
    print(Stage::Relax, &std::fmt::from_fn(|out| out.write_str(&code.listing(isa))));

    // `mtvec` holds only a multiple of four, and a naked function may be a trap handler too.
    let is_handler = attributes.interrupt_return.is_some() || attributes.is_naked;
    let alignment = code.alignment().max(if is_handler { 4 } else { core.shortest_instruction() });
    let id = source.id;
    let debug = survey.map(|survey| survey.describe(source, &mut code));
    Ok((emit::Compiled { id, code, alignment, debug }, listing))
}

fn in_function(error: Error, module: &ir::Module, function: ir::GlobalId) -> Error {
    within(error, format!("in function `{}`", tsugi_base::demangle::demangle(&module.globals[function].name)))
}

/// `what` is in the plural.
fn unsupported(what: impl Display) -> Error {
    Error::new(format!("{what} are not supported"))
}

fn within(mut error: Error, place: impl Display) -> Error {
    error.0.iter_mut().for_each(|diagnostic| diagnostic.message = format!("{place}: {}", diagnostic.message));
    error
}
