//! A C++ name, parsed. A part that the name repeats is one node with several parents.

/// An index into [`Tree::nodes`]. Children come before their parents.
pub type NodeId = usize;

pub struct Tree<'n> {
    pub nodes: Vec<Node<'n>>,
    pub root: NodeId,
}

pub enum Node<'n> {
    Identifier(&'n str),
    /// A built-in type, or other fixed text.
    Word(&'n str),
    Number(usize),
    /// Text in which each `@` stands for the next child, and each `%` for the next child as an operand.
    Phrase(&'static str, Vec<NodeId>),
    /// A phrase that needs no parentheses as an operand.
    Primary(&'static str, Vec<NodeId>),
    List(Vec<NodeId>),
    /// `scope::name`
    Nested(NodeId, NodeId),
    /// `function::name`
    Local(NodeId, NodeId),
    /// A name and a list of arguments.
    Template(NodeId, NodeId),
    /// A constructor or destructor, which has no result even as a template.
    Structor(&'static str, NodeId),
    /// `operator TYPE`
    Conversion(NodeId),
    Lambda(Lambda),
    /// A name and a signature.
    Function(NodeId, NodeId),
    Signature(Signature),
    Qualified(NodeId, Qualifier),
    /// A type and what follows it, such as `_Complex`.
    Suffixed(NodeId, NodeId),
    Indirect(NodeId, Indirection),
    /// The element and the bound.
    Array(NodeId, NodeId),
    /// A parameter of the enclosing function template, by its position.
    Parameter(usize),
    /// The arguments for one variadic parameter.
    Pack(Vec<NodeId>),
    /// `pattern...`
    Expansion(NodeId),
    /// `sizeof...`, which is spelt as its value.
    PackSize(NodeId),
    /// An expression in which a pack stands for all of its elements.
    Fold(NodeId),
}

pub struct Lambda {
    /// The declaration and the name of each explicit template parameter.
    pub declared: Vec<(NodeId, NodeId)>,
    pub parameters: NodeId,
    pub number: NodeId,
}

pub struct Signature {
    pub result: Option<NodeId>,
    pub parameters: NodeId,
    /// Such as `const` and `noexcept`.
    pub suffixes: Vec<NodeId>,
}

#[derive(Clone, Copy)]
pub enum Qualifier {
    Const = 1,
    Volatile = 2,
    Restrict = 4,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Indirection {
    Pointer,
    LvalueReference,
    RvalueReference,
    MemberOf(NodeId),
}

impl Qualifier {
    pub fn word(self) -> &'static str {
        match self {
            Self::Const => "const",
            Self::Volatile => "volatile",
            Self::Restrict => "restrict",
        }
    }
}

/// The last part of a name that may be local to a function.
pub fn innermost(nodes: &[Node<'_>], mut name: NodeId) -> NodeId {
    while let Node::Local(_, inner) = nodes[name] {
        name = inner;
    }
    name
}

impl Indirection {
    pub fn class(self) -> Option<NodeId> {
        if let Self::MemberOf(class) = self { Some(class) } else { None }
    }

    pub fn is_reference(self) -> bool {
        matches!(self, Self::LvalueReference | Self::RvalueReference)
    }
}
