//! What the analysis found: all that bounds and reachability need, without the code.

use serde::{Deserialize, Serialize};

macro_rules! index {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

index!(
    /// Into [`Graph::functions`].
    FunctionId
);
index!(
    /// Into [`Graph::data`].
    DataId
);
index!(
    /// Into [`Graph::target_sets`].
    TargetSetId
);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Graph {
    /// In the order of their addresses.
    pub functions: Vec<Function>,
    /// What indirect calls may call. Calls share these.
    pub target_sets: Vec<Vec<FunctionId>>,
    pub data: Vec<Datum>,
    /// The entry point first, then handlers in the order of the vector table, then tasks.
    pub roots: Vec<Root>,
    pub recursion_limits: Vec<RecursionLimit>,
    /// On Cortex-M.
    pub exception_frames: Option<ExceptionFrames>,
    /// On Cortex-M: the functions that a handler returns into instead of the task that it has interrupted, as ChibiOS
    /// does to switch tasks. They run on top of any task's stack.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub diversions: Vec<FunctionId>,
    /// The roots may lack handlers that the program installs while it runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unknown_handlers: Option<UnknownHandlers>,
    /// The paths that [`SourceLine`]s name.
    pub files: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Function {
    /// The symbol, not demangled. Code that has none is named like `memcpy+0x12`.
    pub name: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    pub address: u64,
    pub size: u64,
    /// The most bytes that it has on the stack itself, with what `-msave-restore` routines push for it.
    pub frame: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceLine>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
    /// The data whose addresses it takes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub data: Vec<DataId>,
    /// Recursion is not among these: the solver finds it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Cause>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub address: u64,
    /// The bytes that the caller has on the stack at that moment.
    pub depth: u64,
    pub callee: Callee,
    /// A jump, or running on into the next function.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_tail: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceLine>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Callee {
    Direct(FunctionId),
    Indirect(TargetSetId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceLine {
    /// Into [`Graph::files`].
    pub file: u32,
    pub line: u32,
}

/// Why there is no bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    pub kind: CauseKind,
    pub address: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceLine>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CauseKind {
    Recursion,
    /// `alloca`, an array of variable length, or a loop that pushes.
    VariableFrame,
    ChangedStackPointer,
    /// Bytes that do not decode, or that are marked as data or as another instruction set.
    UnknownCode,
    /// A call or jump to where the program has no code, as into a ROM, or to an address that cannot be followed.
    UnknownTarget,
    /// Only of [`Graph::unknown_handlers`].
    UnknownHandlers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnknownHandlers {
    pub function: FunctionId,
    pub cause: Cause,
}

impl CauseKind {
    /// Follows the function's name in a sentence.
    pub fn description(self) -> &'static str {
        match self {
            Self::Recursion => "is recursive",
            Self::VariableFrame => "has a frame of variable size",
            Self::ChangedStackPointer => "changes the stack pointer",
            Self::UnknownCode => "has code that cannot be decoded",
            Self::UnknownTarget => "calls or jumps to an unknown address",
            Self::UnknownHandlers => "uses a vector table whose handlers cannot be followed",
        }
    }
}

/// A variable, a constant, or the bytes between two symbols.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Datum {
    /// The symbol, or else like `.rodata+0x40`.
    pub name: String,
    pub address: u64,
    pub size: u64,
    /// The data whose addresses it starts out with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub data: Vec<DataId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Root {
    pub function: FunctionId,
    pub kind: RootKind,
    /// On Cortex-M, the exceptions that it handles: 2 is NMI, 3 HardFault, and 16 the first interrupt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exceptions: Vec<u32>,
    /// The image's vector table does not have it. `exceptions` are then all that it may be installed for, if known.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_installed: bool,
    /// From a hint. Handlers of one priority do not interrupt each other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority: Option<u64>,
    /// From a hint: the size of its stack. Whoever applies hints holds [`crate::Solution::task_bytes`] against it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<u64>,
}

impl Root {
    pub fn new(function: FunctionId, kind: RootKind) -> Self {
        Self { function, kind, exceptions: Vec::new(), is_installed: false, priority: None, limit: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RootKind {
    Entry,
    Handler,
    /// Its address is passed on and nothing calls it, or a hint names it.
    Task,
}

/// At most `depth` calls of these functions, counted together, are under way at once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecursionLimit {
    pub functions: Vec<FunctionId>,
    pub depth: u64,
    /// It is a known property of the C library, and comes from no hint.
    pub is_built_in: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExceptionFrames {
    /// The most that the core pushes for one exception, with padding, and with floating-point state if any is used.
    pub hardware: u64,
    /// What a context switch stores below that on a task's stack.
    pub context_switch: u64,
}

impl Graph {
    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.index()]
    }

    pub fn function_ids(&self) -> impl Iterator<Item = FunctionId> + use<> {
        (0..self.functions.len() as u32).map(FunctionId)
    }

    /// Static functions of different files can share a name.
    pub fn functions_named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = FunctionId> + 'a {
        self.function_ids().filter(move |&id| self.function(id).names().any(|other| other == name))
    }

    pub fn targets<'a>(&'a self, callee: &'a Callee) -> &'a [FunctionId] {
        match callee {
            Callee::Direct(function) => std::slice::from_ref(function),
            Callee::Indirect(set) => &self.target_sets[set.index()],
        }
    }

    /// For each function: whether a call through a pointer may reach it.
    pub fn called_through_pointers(&self) -> Vec<bool> {
        let (mut is_called, mut is_seen) = (vec![false; self.functions.len()], vec![false; self.target_sets.len()]);
        for call in self.functions.iter().flat_map(|function| &function.calls) {
            if let Callee::Indirect(set) = call.callee
                && !std::mem::replace(&mut is_seen[set.index()], true)
            {
                self.target_sets[set.index()].iter().for_each(|target| is_called[target.index()] = true);
            }
        }
        is_called
    }

    /// Like `src/main.c:12`.
    pub fn source_text(&self, source: SourceLine) -> String {
        format!("{}:{}", self.files[source.file as usize], source.line)
    }

    /// Whether every index leads somewhere. Other methods may panic if not.
    pub fn is_consistent(&self) -> bool {
        let are_functions = |ids: &[FunctionId]| ids.iter().all(|id| id.index() < self.functions.len());
        let are_data = |ids: &[DataId]| ids.iter().all(|id| id.index() < self.data.len());
        let is_line = |source: Option<SourceLine>| source.is_none_or(|line| (line.file as usize) < self.files.len());
        let is_call = |call: &Call| match call.callee {
            Callee::Direct(function) => are_functions(&[function]),
            Callee::Indirect(set) => set.index() < self.target_sets.len(),
        };
        self.functions.iter().all(|function| {
            is_line(function.source)
                && are_data(&function.data)
                && function.calls.iter().all(|call| is_call(call) && is_line(call.source))
                && function.causes.iter().all(|cause| is_line(cause.source))
        }) && self.target_sets.iter().all(|set| are_functions(set))
            && self.data.iter().all(|datum| are_data(&datum.data))
            && are_functions(&self.diversions)
            && self.roots.iter().all(|root| are_functions(&[root.function]))
            && self.unknown_handlers.is_none_or(|it| are_functions(&[it.function]) && is_line(it.cause.source))
            && self.recursion_limits.iter().all(|limit| are_functions(&limit.functions))
    }
}

impl Function {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.name).chain(&self.aliases).map(String::as_str)
    }
}
