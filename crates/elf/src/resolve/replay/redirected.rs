//! The names that the link takes away from their definitions: by `--wrap`, `--defsym` or a script's assignment.
//!
//! A compiler that sees a caller and a definition together binds the two, or inlines one into the other, and leaves no
//! reference for the linker to redirect. So intermediate code that defines such a name is compiled apart from its users.

use hashbrown::HashSet;
use tsugi_base::{Diagnostic, Result};
use tsugi_layout::Program;
use tsugi_lto::{Compiler, Ir, Name};
use tsugi_script::Term;

use super::verdicts::read_by_script;
use crate::options::Options;

pub(super) struct Redirected {
    /// The names for which every compiler must be kept from its definition.
    always: HashSet<Vec<u8>>,
    /// Nothing wants these names' definitions, so the plugin is told that they lost. GCC uses them all the same,
    /// and ThinLTO takes a variable's value from one. Only for a function does LLVM heed it.
    replaced: HashSet<Vec<u8>>,
}

impl Redirected {
    pub fn new(options: &Options, program: &Program) -> Self {
        let wrapped = options.wrapped.iter().flat_map(|name| [name.clone(), format!("__real_{name}")]);
        let mut names = Self { always: wrapped.map(String::into_bytes).collect(), replaced: HashSet::new() };
        let read = read_by_script(program, |_, _| true);
        for assignment in program.assignments.iter().filter(|it| !it.is_provided && !it.moves_dot()) {
            let name = &assignment.target.text;
            if !is_default_for(name, &assignment.value.term) {
                let set = if read.contains(name.as_str()) { &mut names.always } else { &mut names.replaced };
                set.insert(name.clone().into_bytes());
            }
        }
        names
    }

    /// Those that a file defines, in order. Files that agree in this can be compiled together.
    pub fn defined_in(&self, ir: Ir<'static>, file: &str) -> Result<Vec<&'static [u8]>> {
        if self.always.is_empty() && self.replaced.is_empty() {
            return Ok(Vec::new());
        }
        let is_redirected = |name: &Name<'_>| {
            let is_heeded = ir.compiler == Compiler::Llvm && name.is_function;
            self.always.contains(name.text) || (self.replaced.contains(name.text) && !is_heeded)
        };
        let defined = ir.names(&file)?.into_iter().filter(|name| name.is_defined && !name.is_local);
        let mut names: Vec<_> = defined.filter(is_redirected).map(|name| name.text).collect();
        names.sort_unstable();
        Ok(names)
    }
}

/// `name = DEFINED(name) ? name : other` leaves a definition as it is.
fn is_default_for(name: &str, value: &Term) -> bool {
    let Term::Conditional(operands) = value else { return false };
    matches!((&operands[0].term, &operands[1].term), (Term::Defined(asked), Term::Symbol(kept)) if asked == name && kept == name)
}

/// Refuses bitcode that counts on seeing all classes and functions at once. `cause` is what splits the program.
pub(super) fn check_divisible(ir: Ir<'_>, file: &str, cause: &str) -> Result<()> {
    if ir.names(&file)?.iter().any(|name| name.text.starts_with(b"llvm.type.")) {
        let error = Diagnostic::error(format!("{file}: it needs the whole program in one unit, which {cause} splits"));
        return Err(error.note("compile it without -fwhole-program-vtables and -fsanitize=cfi").into());
    }
    Ok(())
}
