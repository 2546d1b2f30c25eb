//! Reads a mangled C++ name. Methods are named for the productions of the Itanium C++ ABI, section 5.1.

mod expressions;
mod names;
mod types;

use super::tree::{Node, NodeId, Tree};

const MAX_DEPTH: usize = 192;

struct Parser<'n> {
    rest: &'n str,
    nodes: Vec<Node<'n>>,
    /// What `S_`, `S0_` and so on stand for.
    substitutions: Vec<NodeId>,
    /// The name that a constructor would repeat.
    class_name: Option<NodeId>,
    depth: usize,
    /// In the type of `operator T`, where template arguments belong to the operator and not to `T`.
    is_in_conversion: bool,
    /// Older compilers write the scope of a dependent name as a type. Only trying tells which form a name has.
    scopes_are_types: bool,
}

pub fn symbol(name: &str) -> Option<Tree<'_>> {
    let rest = name.strip_prefix("_Z")?;
    let attempt = |scopes_are_types| {
        let (nodes, substitutions) = (Vec::with_capacity(32), Vec::with_capacity(16));
        let mut parser = Parser {
            rest,
            nodes,
            substitutions,
            class_name: None,
            depth: 0,
            is_in_conversion: false,
            scopes_are_types,
        };
        let root = parser.whole_symbol()?;
        Some(Tree { nodes: parser.nodes, root })
    };
    attempt(false).or_else(|| attempt(true))
}

impl<'n> Parser<'n> {
    /// An encoding, and suffixes such as `.constprop.0`.
    fn whole_symbol(&mut self) -> Option<NodeId> {
        let mut symbol = self.encoding()?;
        while !self.rest.is_empty() {
            let start = self.rest;
            self.expect(".")?;
            let word = self.take_while(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
            (!word.is_empty()).then_some(())?;
            while let [b'.', b'0'..=b'9', ..] = self.bytes() {
                self.take(1)?;
                self.digits();
            }
            let suffix = self.add(Node::Word(&start[..start.len() - self.rest.len()]));
            symbol = self.phrase("@ [clone @]", [symbol, suffix]);
        }
        Some(symbol)
    }

    fn bytes(&self) -> &'n [u8] {
        self.rest.as_bytes()
    }

    fn sees(&self, text: &str) -> bool {
        self.rest.starts_with(text)
    }

    fn eat(&mut self, text: &str) -> bool {
        self.expect(text).is_some()
    }

    fn expect(&mut self, text: &str) -> Option<()> {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest)
    }

    fn take(&mut self, length: usize) -> Option<&'n str> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(taken)
    }

    fn take_while(&mut self, belongs: impl Fn(u8) -> bool) -> &'n str {
        let length = self.rest.bytes().take_while(|&byte| belongs(byte)).count();
        self.take(length).unwrap_or_default()
    }

    fn digits(&mut self) -> &'n str {
        self.take_while(|byte| byte.is_ascii_digit())
    }

    /// `_` is 0, `0_` is 1, and so on.
    fn position(&mut self, radix: u32) -> Option<usize> {
        let digits = self.take_while(|byte| char::from(byte).is_digit(radix) && !byte.is_ascii_lowercase());
        self.expect("_")?;
        if digits.is_empty() { Some(0) } else { Some(usize::from(u16::from_str_radix(digits, radix).ok()?) + 1) }
    }

    /// A position as people count.
    fn ordinal(&mut self) -> Option<NodeId> {
        let number = self.position(10)? + 1;
        Some(self.add(Node::Number(number)))
    }

    fn add(&mut self, node: Node<'n>) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn word(&mut self, text: &'n str) -> NodeId {
        self.add(Node::Word(text))
    }

    fn phrase<const N: usize>(&mut self, text: &'static str, children: [NodeId; N]) -> NodeId {
        self.add(Node::Phrase(text, children.into()))
    }

    /// A phrase around the one thing that `read` reads.
    fn wrap(&mut self, text: &'static str, read: fn(&mut Self) -> Option<NodeId>) -> Option<NodeId> {
        let child = read(self)?;
        Some(self.phrase(text, [child]))
    }

    fn until(&mut self, end: &str, read: fn(&mut Self) -> Option<NodeId>) -> Option<Vec<NodeId>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(read(self)?);
        }
        Some(items)
    }

    fn list_until(&mut self, end: &str, read: fn(&mut Self) -> Option<NodeId>) -> Option<NodeId> {
        let items = self.until(end, read)?;
        Some(self.add(Node::List(items)))
    }

    /// Every circle in the grammar passes through here.
    fn deeper<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let outcome = if self.depth > MAX_DEPTH { None } else { read(self) };
        self.depth -= 1;
        outcome
    }
}
