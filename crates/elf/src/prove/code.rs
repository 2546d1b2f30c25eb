//! The analysed code of one layout: finds a function by the user's name for it, and puts what is known into words.

use tsugi_base::{Diagnostic, units};
use tsugi_report::stack::wording;
use tsugi_stack::{Bound, FunctionId, Graph, Obstacle, RootKind, Solution, settling_hint};

use crate::image::Image;
use crate::inputs::FunctionNames;

/// How many obstacles one message explains.
const LISTED: usize = 5;

pub struct Code<'c> {
    pub image: &'c Image<'c>,
    pub graph: &'c Graph,
    pub solution: Solution<'c>,
    names: FunctionNames<'c>,
}

impl<'c> Code<'c> {
    pub fn new(image: &'c Image<'c>, graph: &'c Graph) -> Self {
        Self { image, graph, solution: Solution::of(graph), names: FunctionNames::new(image.inputs) }
    }

    pub fn function(&self, name: &str) -> Result<FunctionId, Diagnostic> {
        let (inputs, candidates) = (self.image.inputs, self.names.find(name));
        if candidates.is_empty() {
            return Err(self.unknown(name));
        }
        let values = candidates.iter().map(|&(key, file)| (self.image.addresses.of_key(key, 0), file));
        let mut placed: Vec<_> = values
            .filter(|(value, _)| value.is_defined())
            .map(|(value, file)| (value.address & inputs.target.last_address(), file))
            .collect();
        placed.sort_unstable();
        placed.dedup_by_key(|&mut (address, _)| address);
        match placed[..] {
            [] => Err(Diagnostic::error(format!("the script discards the function `{name}`"))),
            [(address, _)] => {
                let index = self.graph.functions.binary_search_by_key(&address, |function| function.address);
                let error = |_| Diagnostic::error(format!("no function starts at `{name}`, which is {address:#x}"));
                index.map(|index| FunctionId(index as u32)).map_err(error)
            }
            [(_, first), ..] => {
                let files = Vec::from_iter(placed.iter().map(|&(_, file)| inputs.origins[file].to_string()));
                let error =
                    Diagnostic::error(format!("`{name}` is ambiguous: it names functions in {}", files.join(", ")));
                let object = String::from_utf8_lossy(inputs.origins[first].name);
                Err(error.note(format!("put the object in front, as in \"{object}:{name}\"")))
            }
        }
    }

    fn unknown(&self, name: &str) -> Diagnostic {
        let error = Diagnostic::error(format!("the program has no function `{name}`"));
        let error = match &self.names.copies_of(name)[..] {
            [] => error,
            copies => error.note(format!("the compiler has made it into `{}`", copies.join("`, `"))),
        };
        error
            .note("a static function keeps its name and its own code with `__attribute__((used, noinline))`")
            .note("one in an archive is linked only if something needs it, as `-u NAME` does")
    }

    pub fn name(&self, function: FunctionId) -> String {
        wording::name(self.graph, function)
    }

    /// Adds each cause with its source line, and the hint that would settle it.
    pub fn explain(&self, mut message: Diagnostic, obstacles: &[Obstacle]) -> Diagnostic {
        for obstacle in obstacles.iter().take(LISTED) {
            let text = wording::cause(self.graph, obstacle);
            let hint = settling_hint(self.graph, obstacle);
            message = message.note(text).note(format!("this line in the file of --stack-hints settles it: {hint}"));
        }
        match obstacles.len().saturating_sub(LISTED) {
            0 => message,
            rest => message.note(format!("and {rest} more")),
        }
    }

    /// An error, if the function's stack has no bound.
    pub fn unbounded(&self, function: FunctionId) -> Option<Diagnostic> {
        let bound = self.bound(function);
        (!bound.is_bounded()).then(|| {
            let error = Diagnostic::error(format!("the stack of `{}` is unbounded", self.name(function)));
            self.explain(error, &bound.obstacles).note(format!("the rest needs {}", units::bytes(bound.bytes)))
        })
    }

    /// What `tsugi stack` gives: on Cortex-M, a handler's or a task's stack also holds an exception frame.
    pub fn stack_bytes(&self, function: FunctionId) -> u64 {
        self.solution.bytes_as(function, self.kind_of(function))
    }

    fn bound(&self, function: FunctionId) -> Bound {
        self.solution.bound_as(function, self.kind_of(function))
    }

    fn kind_of(&self, function: FunctionId) -> Option<RootKind> {
        self.graph.roots.iter().find(|root| root.function == function).map(|root| root.kind)
    }

    /// The entry point, and the reset handler if that is another function.
    pub fn entries(&self) -> impl Iterator<Item = FunctionId> {
        self.graph.roots.iter().filter(|root| root.kind == RootKind::Entry).map(|root| root.function)
    }

    /// About the part of `needed` that is not on the deepest path.
    pub fn exception_note(&self, function: FunctionId, needed: u64) -> Option<String> {
        let added = needed - self.bound(function).bytes;
        (added != 0).then(|| format!("an exception frame and any saved context add {}", units::bytes(added)))
    }

    /// Like `main (16) -> walk (8 x 24) -> put (8)`.
    pub fn deepest_path(&self, function: FunctionId) -> String {
        let steps = self.bound(function).path.into_iter().map(|step| match step.times {
            1 => format!("{} ({})", self.name(step.function), step.bytes),
            times => format!("{} ({times} x {})", self.name(step.function), step.bytes),
        });
        steps.collect::<Vec<_>>().join(" -> ")
    }
}
