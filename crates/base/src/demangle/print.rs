//! Spells a parsed C++ name as GNU's tools do, oddities included.

mod declarators;

use foldhash::HashMap;

use super::tree::{Lambda, Node, NodeId, Tree, innermost};

const MAX_DEPTH: usize = 512;

/// An index into [`Printer::scopes`].
type ScopeId = Option<usize>;

/// A function template, whose arguments its parameters stand for.
struct Scope<'t> {
    arguments: &'t [NodeId],
    outer: ScopeId,
}

/// A node where it is used. A repeated node can mean different things in different scopes.
#[derive(Clone, Copy)]
struct Use {
    id: NodeId,
    scope: ScopeId,
}

struct Printer<'t> {
    nodes: &'t [Node<'t>],
    out: String,
    /// The last byte written, even if it has been taken back.
    last: u8,
    work_left: usize,
    depth: usize,
    scopes: Vec<Scope<'t>>,
    /// The element that a variadic parameter stands for now; `None` for all of them.
    element: Option<usize>,
    /// The lambda whose parameters are being spelt.
    lambda: Option<&'t Lambda>,
    /// The arguments of the template whose name is being spelt.
    named_template: Option<NodeId>,
    /// A reference to a template parameter keeps the scope in which it was first met.
    first_scopes: HashMap<NodeId, ScopeId>,
    /// The parameters whose arguments are being spelt.
    open_parameters: Vec<NodeId>,
}

/// `None` if the name makes no sense, or takes more work than `limit`.
pub fn spell(tree: &Tree<'_>, limit: usize) -> Option<String> {
    let mut printer = Printer {
        nodes: &tree.nodes,
        out: String::with_capacity(128),
        last: 0,
        work_left: limit,
        depth: 0,
        scopes: Vec::new(),
        element: Some(0),
        lambda: None,
        named_template: None,
        first_scopes: HashMap::default(),
        open_parameters: Vec::new(),
    };
    printer.print(Use { id: tree.root, scope: None })?;
    Some(printer.out)
}

impl Use {
    fn child(self, id: NodeId) -> Self {
        Self { id, ..self }
    }
}

impl<'t> Printer<'t> {
    fn spend(&mut self, work: usize) -> Option<()> {
        self.work_left.checked_sub(work).map(|left| self.work_left = left)
    }

    fn put(&mut self, text: &str) -> Option<()> {
        self.last = text.bytes().last().unwrap_or(self.last);
        self.out += text;
        self.spend(text.len())
    }

    fn deeper<T>(&mut self, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.spend(1).filter(|()| self.depth < MAX_DEPTH)?;
        self.depth += 1;
        let outcome = work(self);
        self.depth -= 1;
        outcome
    }

    fn print(&mut self, at: Use) -> Option<()> {
        self.deeper(|printer| printer.node(at))
    }

    fn node(&mut self, at: Use) -> Option<()> {
        match self.nodes[at.id] {
            Node::Identifier(text) | Node::Word(text) => self.put(text),
            Node::Number(number) => self.put(&number.to_string()),
            Node::Phrase(text, ref children) | Node::Primary(text, ref children) => self.phrase(text, children, at),
            Node::List(ref items) | Node::Pack(ref items) => self.list(items, at),
            Node::Nested(scope, name) | Node::Local(scope, name) => self.phrase("@::@", &[scope, name], at),
            Node::Template(name, arguments) => self.template(name, arguments, at),
            Node::Structor(mark, class) => self.put(mark).and_then(|()| self.print(at.child(class))),
            Node::Conversion(target) => {
                let scope = self.named_template.map_or(at.scope, |arguments| self.enter(arguments, at.scope));
                self.phrase("operator @", &[target], Use { scope, ..at })
            }
            Node::Lambda(ref lambda) => self.lambda(lambda, at),
            Node::Function(name, signature) => {
                let scope = match self.nodes[innermost(self.nodes, name)] {
                    Node::Template(_, arguments) => self.enter(arguments, at.scope),
                    _ => at.scope,
                };
                self.declaration(Use { id: signature, scope }, Some(at.child(name)))
            }
            Node::Parameter(position) if let Some(lambda) = self.lambda => match lambda.declared.get(position) {
                Some(&(_, name)) => self.print(at.child(name)),
                None => self.put(&format!("auto:{}", position + 1)),
            },
            Node::Expansion(pattern) => self.expansion(at.child(pattern)),
            Node::PackSize(operand) => {
                let size = self.pack_size(at.child(operand))?;
                self.put(&size.to_string())
            }
            Node::Fold(inner) => {
                let element = self.element.take();
                self.print(at.child(inner))?;
                self.element = element;
                Some(())
            }
            Node::Parameter(_)
            | Node::Signature(_)
            | Node::Qualified(..)
            | Node::Suffixed(..)
            | Node::Indirect(..)
            | Node::Array(..) => self.declaration(at, None),
        }
    }

    fn phrase(&mut self, mut text: &str, children: &[NodeId], at: Use) -> Option<()> {
        for &child in children {
            let (before, rest) = text.split_at(text.find(['@', '%'])?);
            self.put(before)?;
            let is_primary = matches!(self.nodes[child], Node::Identifier(_) | Node::Nested(..) | Node::Primary(..));
            let needs_parentheses = rest.starts_with('%') && !is_primary;
            self.put(if needs_parentheses { "(" } else { "" })?;
            self.print(at.child(child))?;
            self.put(if needs_parentheses { ")" } else { "" })?;
            text = &rest[1..];
        }
        self.put(text)
    }

    /// An empty pack takes its comma away only at the end of a list.
    fn list(&mut self, items: &[NodeId], at: Use) -> Option<()> {
        let mut end = self.out.len();
        for (index, &item) in items.iter().enumerate() {
            self.put(if index == 0 { "" } else { ", " })?;
            let start = self.out.len();
            self.print(at.child(item))?;
            end = if self.out.len() > start { self.out.len() } else { end };
        }
        self.out.truncate(end);
        Some(())
    }

    fn template(&mut self, name: NodeId, arguments: NodeId, at: Use) -> Option<()> {
        let outer = self.named_template.replace(arguments);
        self.print(at.child(name))?;
        self.put(if self.last == b'<' { " <" } else { "<" })?;
        self.print(at.child(arguments))?;
        self.named_template = outer;
        self.put(if self.last == b'>' { " >" } else { ">" })
    }

    fn lambda(&mut self, lambda: &'t Lambda, at: Use) -> Option<()> {
        let outer = self.lambda.replace(lambda);
        self.put("{lambda")?;
        for (index, &(declaration, _)) in lambda.declared.iter().enumerate() {
            self.phrase(if index == 0 { "<@" } else { ", @" }, &[declaration], at)?;
        }
        self.put(if lambda.declared.is_empty() { "" } else { ">" })?;
        self.phrase("(@)#@}", &[lambda.parameters, lambda.number], at)?;
        self.lambda = outer;
        Some(())
    }

    fn enter(&mut self, arguments: NodeId, outer: ScopeId) -> ScopeId {
        let Node::List(arguments) = &self.nodes[arguments] else { return outer };
        self.scopes.push(Scope { arguments, outer });
        Some(self.scopes.len() - 1)
    }

    fn argument(&self, position: usize, scope: ScopeId) -> Option<Use> {
        let Scope { arguments, outer } = self.scopes[scope?];
        Some(Use { id: *arguments.get(position)?, scope: outer })
    }

    /// What a template parameter stands for; any other node as it is.
    fn resolve(&mut self, mut at: Use) -> Option<Use> {
        while let (&Node::Parameter(position), None) = (&self.nodes[at.id], self.lambda) {
            self.spend(1)?;
            at = self.argument(position, at.scope)?;
            if let (Node::Pack(elements), Some(element)) = (&self.nodes[at.id], self.element) {
                at.id = *elements.get(element)?;
            }
        }
        Some(at)
    }

    fn expansion(&mut self, pattern: Use) -> Option<()> {
        let Some(length) = self.pack_length(pattern)? else { return self.phrase("%...", &[pattern.id], pattern) };
        (0..length).try_for_each(|element| {
            self.element = Some(element);
            self.phrase(if element == 0 { "@" } else { ", @" }, &[pattern.id], pattern)
        })
    }

    fn pack_size(&mut self, operand: Use) -> Option<usize> {
        let Node::List(items) = &self.nodes[operand.id] else { return Some(self.pack_length(operand)?.unwrap_or(0)) };
        let size = |&item: &NodeId| match self.nodes[item] {
            Node::Expansion(pattern) => Some(self.pack_length(operand.child(pattern))?.unwrap_or(0)),
            _ => self.spend(1).map(|()| 1),
        };
        items.iter().map(size).sum()
    }

    /// The length of the first pack that a pattern names, if it names one.
    fn pack_length(&mut self, pattern: Use) -> Option<Option<usize>> {
        let mut waiting = vec![pattern.id];
        while let Some(id) = waiting.pop().filter(|_| self.lambda.is_none()) {
            let before = waiting.len();
            match self.nodes[id] {
                Node::Parameter(position) => {
                    let argument = self.argument(position, pattern.scope).map(|argument| &self.nodes[argument.id]);
                    if let Some(Node::Pack(elements)) = argument {
                        return Some(Some(elements.len()));
                    }
                }
                Node::Phrase(_, ref items) | Node::Primary(_, ref items) => waiting.extend(items.iter().rev()),
                Node::List(ref items) | Node::Pack(ref items) => waiting.extend(items.iter().rev()),
                Node::Nested(first, second) | Node::Local(first, second) | Node::Template(first, second) => {
                    waiting.extend([second, first]);
                }
                Node::Function(first, second) | Node::Suffixed(first, second) | Node::Array(second, first) => {
                    waiting.extend([second, first]);
                }
                Node::Signature(ref it) => waiting.extend([it.parameters].into_iter().chain(it.result)),
                Node::Indirect(inner, kind) => waiting.extend([inner].into_iter().chain(kind.class())),
                Node::Qualified(inner, _) | Node::Conversion(inner) | Node::PackSize(inner) | Node::Fold(inner) => {
                    waiting.push(inner);
                }
                Node::Identifier(_) | Node::Word(_) | Node::Number(_) | Node::Structor(..) => {}
                Node::Lambda(_) | Node::Expansion(_) => {}
            }
            self.spend(1 + waiting.len() - before)?;
        }
        Some(None)
    }
}
