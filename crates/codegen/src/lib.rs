//! A back end that turns the LLVM bitcode that Clang writes for RV32 into an ELF object or assembly.
//!
//! Clang does the optimising. `compile_function` lists the stages that each function goes through.
//!
//! - What cannot be compiled is an error that names it. No input causes a panic or wrong code.
//! - Functions are compiled in parallel and share nothing that changes, so the output never depends on threads.
//! - After `legalise`, every stage may trust its input.

mod allocate;
mod control;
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
mod tidy;
mod words;

use std::fmt::{Display, Write};

use hashbrown::HashMap;
use rayon::prelude::*;
use tsugi_base::{Error, Id, Result};

pub use self::isa::Isa;
use self::machine::Listing;
use self::register::Reg;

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
    /// Whether to use the M extension. By default each function follows the `-march` that Clang was given.
    pub multiply: Option<bool>,
    /// Gives assembly instead of an object.
    pub assembly: bool,
    pub function_sections: bool,
    pub data_sections: bool,
    pub print_after: Vec<Stage>,
    /// Keeps to the calling thread. A caller that holds a lock needs this, since a waiting thread runs other jobs.
    pub is_sequential: bool,
}

pub struct Output {
    pub bytes: Vec<u8>,
    /// What `print_after` asked for.
    pub listing: String,
    /// The bitcode was compiled with `-g`, which has no effect on the output.
    pub omits_debug_information: bool,
}

/// `name` is for messages. Any number of threads may call this at once; it works on the current rayon pool.
pub fn compile(name: &str, bitcode: &[u8], options: &Options) -> Result<Output> {
    compile_module(bitcode, options).map_err(|error| within(error, name))
}

fn compile_module(bytes: &[u8], options: &Options) -> Result<Output> {
    let bitcode = read::module(bytes)?;
    let module = &bitcode.module;
    let mut labelled: HashMap<_, Vec<_>> = HashMap::new();
    for (function, block) in legalise::labelled_blocks(module, &module.values) {
        labelled.entry(function).or_default().push(block);
    }
    let bodies: Vec<_> = bitcode.bodies.iter().filter(|body| module.globals[body.function].is_defined()).collect();
    let compile_body = |body: &read::Body| {
        let labelled = labelled.get(&body.function).cloned().unwrap_or_default();
        let outcome = bitcode.function(body).and_then(|source| compile_function(&source, labelled, options));
        let name = || tsugi_base::demangle::demangle(&module.globals[body.function].name);
        outcome.map_err(|error| within(error, format!("in function `{}`", name())))
    };
    let outcomes: Vec<_> = match options.is_sequential {
        true => bodies.into_iter().map(compile_body).collect(),
        false => bodies.into_par_iter().map(compile_body).collect(),
    };

    let (mut functions, mut listing, mut errors) = (Vec::new(), String::new(), Vec::new());
    for outcome in outcomes {
        match outcome {
            Ok((function, text)) => {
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
    let unit = emit::Unit::new(module, &functions, options)?;
    if options.print_after.contains(&Stage::Emit) {
        listing += "; after emit\n";
        listing += &String::from_utf8_lossy(&emit::assembly(&unit, &options.isa)?);
    }
    let bytes = if options.assembly { emit::assembly(&unit, &options.isa) } else { emit::object(&unit, &options.isa) }?;
    Ok(Output { bytes, listing, omits_debug_information: module.has_debug_information })
}

fn compile_function(
    source: &ir::Function,
    mut labelled: Vec<flow::BlockId>,
    options: &Options,
) -> Result<(emit::Compiled, String)> {
    let (isa, attributes) = (&options.isa, &source.attributes.function);
    let has_multiply = options.multiply.unwrap_or(attributes.has_multiply);
    let rules = isa.rules(has_multiply);
    let mut listing = String::new();
    let mut print = |stage: Stage, text: &dyn Display| {
        if options.print_after.contains(&stage) {
            let _ = write!(listing, "; {} after {}\n{text}", source.module.globals[source.id].name, stage.name());
        }
    };
    print(Stage::Read, source);

    labelled.extend(
        legalise::labelled_blocks(source.module, &source.values)
            .filter(|label| label.0 == source.id)
            .map(|label| label.1),
    );
    let words = legalise::function(source, rules, &labelled)?;
    print(Stage::Legalise, &words);

    let mut function = select::function(words, isa, rules);
    print(Stage::Select, &Listing(&function, isa));

    let frame_pointer = if frame::needs_frame_pointer(&function.facts, attributes) { Reg::FP.bit() } else { 0 };
    allocate::function(&mut function, attributes.reserved_registers, frame_pointer)?;
    print(Stage::Allocate, &Listing(&function, isa));

    frame::lay_out(&mut function, &isa.named, attributes)?;
    print(Stage::Frame, &Listing(&function, isa));

    tidy::order_blocks(&mut function);
    let code = relax::function(function, isa, attributes.interrupt_return);
    print(Stage::Relax, &std::fmt::from_fn(|out| out.write_str(&code.listing(isa))));

    Ok((emit::Compiled { id: source.id, code, is_relaxable: !attributes.forbids_relaxation, has_multiply }, listing))
}

/// `what` is in the plural.
fn unsupported(what: impl Display) -> Error {
    Error::new(format!("{what} are not supported"))
}

fn within(mut error: Error, place: impl Display) -> Error {
    error.0.iter_mut().for_each(|diagnostic| diagnostic.message = format!("{place}: {}", diagnostic.message));
    error
}
