//! Assembles inline assembly, once its operands have registers, into the lines of the function around it.
//!
//! It knows the integer instructions and the pseudo-instructions of the RISC-V assembly manual, labels, and a few
//! directives. Anything else is an error that quotes the statement. Labels are local to the function.

mod csr;
mod directives;
mod expression;
mod instructions;
mod template;

use hashbrown::HashMap;
use tsugi_base::{Error, Result, bail};

use crate::code::{Code, Kind, Label, Line};
use crate::control::Assembly;
use crate::ir::GlobalId;
use crate::machine::{Imm, Operation, Trace};
use crate::register::Reg;
use crate::symbol::Symbol;
use crate::target::Core;
use crate::within;
use crate::words::{Address, Base};

/// What `.option` changes.
#[derive(Clone, Copy, PartialEq)]
pub struct Mode {
    pub core: Core,
    pub is_relaxable: bool,
}

/// What lasts from one statement of a function to the next.
pub struct Assembler {
    function: GlobalId,
    mode: Mode,
    pushed: Vec<Mode>,
    granule: u32,
    labels: HashMap<String, Label>,
    /// For each number, the label that `1b` means, and the one that `1f` waits for.
    numbered: HashMap<u32, [Option<Label>; 2]>,
    constants: HashMap<String, i64>,
    /// The lines of inline assembly that name a symbol, which may yet turn out to be one of `labels`.
    references: Vec<Reference>,
}

struct Reference {
    line: usize,
    mode: Mode,
}

/// One statement of inline assembly, while it is being assembled.
struct Session<'a> {
    assembler: &'a mut Assembler,
    code: &'a mut Code,
    trace: Trace,
    mode: Mode,
    pushed: Vec<Mode>,
    /// How many bytes it has so far.
    size: u32,
    /// The label that `.` stands for in the instruction at hand.
    here: Option<Label>,
}

impl Assembler {
    /// `granule` is the size of the shortest instruction in the object.
    pub fn new(function: GlobalId, mode: Mode, granule: u32) -> Self {
        let (labels, numbered, constants) = Default::default();
        Self { function, mode, pushed: Vec::new(), granule, labels, numbered, constants, references: Vec::new() }
    }

    pub fn statement(&mut self, assembly: &Assembly<Reg>, trace: Trace, code: &mut Code) -> Result<()> {
        let text = template::fill(assembly, self.function).map_err(|error| within(error, "in inline assembly"))?;
        let (mode, pushed) = (self.mode, std::mem::take(&mut self.pushed));
        let mut session = Session { assembler: self, code, trace, mode, pushed, size: 0, here: None };
        for statement in template::statements(&text) {
            let place = || format!("in the inline assembly `{}`", statement.trim());
            session.statement(&statement).map_err(|error| within(error, place()))?;
        }
        // Options last into later statements, but not into the compiler's own code.
        let Session { mode, pushed, size, .. } = session;
        (self.mode, self.pushed) = (mode, pushed);
        if !size.is_multiple_of(self.granule) {
            bail!("inline assembly leaves the next instruction misaligned");
        }
        Ok(())
    }

    /// Points the references to named labels at them, now that all are known.
    pub fn finish(self, code: &mut Code) -> Result<()> {
        if let Some(number) = self.numbered.iter().filter(|(_, labels)| labels[1].is_some()).map(|entry| entry.0).min()
        {
            bail!("inline assembly refers to `{number}f`, but no label `{number}:` follows");
        }
        for Reference { line, mode } in self.references {
            let localise = |symbol: &mut Symbol| {
                if let Symbol::Library(index) = *symbol
                    && let Some(&label) = self.labels.get(&code.facts.library[index as usize])
                {
                    *symbol = Symbol::Place(self.function, label);
                }
            };
            let kind = &mut code.lines[line].kind;
            match kind {
                Kind::Call(symbol) | Kind::TailCall(symbol) => localise(symbol),
                Kind::Operation(operation) => {
                    if let Some(Address { base: Base::Symbol(symbol), .. }) = operation.imm.address_mut() {
                        localise(symbol);
                    }
                    *kind = local_branch(*operation, mode.core)?.unwrap_or(*kind);
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// A branch or a jump within the function gets the form that its distance needs.
fn local_branch(operation: Operation, core: Core) -> Result<Option<Kind>> {
    let Imm::Relative(Address { base: Base::Symbol(Symbol::Place(_, target)), offset }) = operation.imm else {
        return Ok(None);
    };
    if offset != 0 {
        return Err(Error::new(
            "inline assembly branches to a distance from a label or from `.`; give the place a label",
        ));
    }
    Ok((operation.rd == Reg::ZERO).then(|| Kind::branch(operation.condition(), target, core)))
}

impl Session<'_> {
    fn statement(&mut self, mut text: &str) -> Result<()> {
        self.here = None;
        loop {
            text = text.trim();
            let (word, rest) = text.split_at(text.find(|next| !expression::is_in_name(next)).unwrap_or(text.len()));
            match rest.trim_start().strip_prefix(':') {
                Some(rest) if !word.is_empty() => {
                    self.define_label(word)?;
                    text = rest;
                }
                _ if text.is_empty() => return Ok(()),
                _ => {
                    let operands: Vec<_> = rest.split(',').map(str::trim).filter(|_| !rest.is_empty()).collect();
                    return match word.to_ascii_lowercase() {
                        name if name.starts_with('.') => self.directive(&name, &operands),
                        _ if !self.size.is_multiple_of(self.assembler.granule) => bail!("it would be misaligned"),
                        name => self.instruction(&name, &operands),
                    };
                }
            }
        }
    }

    fn define_label(&mut self, name: &str) -> Result<()> {
        let mut label = self.code.new_label();
        if let Ok(number) = name.parse() {
            let [last, awaited] = self.assembler.numbered.entry(number).or_default();
            label = awaited.take().unwrap_or(label);
            *last = Some(label);
        } else if self.assembler.labels.insert(name.to_owned(), label).is_some() {
            bail!("the label `{name}` is defined twice; `%=` or a number makes a label that can repeat");
        }
        self.push(Kind::Label(label));
        Ok(())
    }

    fn numbered_label(&mut self, number: u32, is_forward: bool) -> Result<Symbol> {
        let [last, awaited] = self.assembler.numbered.entry(number).or_default();
        let label = match last {
            _ if is_forward => *awaited.get_or_insert_with(|| self.code.new_label()),
            Some(label) => *label,
            None => bail!("no label `{number}:` comes before"),
        };
        Ok(Symbol::Place(self.assembler.function, label))
    }

    /// The place of the next line.
    fn here(&mut self) -> Symbol {
        let label = self.here.unwrap_or_else(|| {
            let label = self.code.new_label();
            self.push(Kind::Label(label));
            label
        });
        self.here = Some(label);
        Symbol::Place(self.assembler.function, label)
    }

    fn push(&mut self, kind: Kind) {
        if let Kind::Operation(_) | Kind::Call(_) | Kind::TailCall(_) = kind {
            self.assembler.references.push(Reference { line: self.code.lines.len(), mode: self.mode });
        }
        (self.here, self.size) = (None, self.size.wrapping_add(kind.size()));
        self.code.lines.push(Line { kind, trace: self.trace, is_relaxable: self.mode.is_relaxable });
    }
}
