//! Types and template arguments.

use super::Parser;
use crate::demangle::operators::built_in_type;
use crate::demangle::tree::{Indirection, Node, NodeId, Qualifier, Signature};

impl Parser<'_> {
    pub(super) fn any_type(&mut self) -> Option<NodeId> {
        if let Some((name, length)) = built_in_type(self.bytes()) {
            self.take(length)?;
            return Some(self.word(name));
        }
        let id = match self.bytes() {
            _ if self.eat("Da") => return Some(self.add(Node::Identifier("auto"))),
            _ if self.eat("Dc") => return Some(self.add(Node::Identifier("decltype(auto)"))),
            _ if self.eat("DF") => {
                let bits = self.digits();
                let (bits, text) = (self.word(bits), if self.take(1)? == "x" { "_Float@x" } else { "_Float@" });
                return Some(self.phrase(text, [bits]));
            }
            [b'S', second, ..] if *second != b't' => {
                let earlier = self.substitution()?;
                if !self.sees("I") {
                    return Some(earlier);
                }
                self.with_arguments(earlier)?
            }
            _ => self.deeper(Self::new_type)?,
        };
        self.substitutions.push(id);
        Some(id)
    }

    /// A type to which later parts of the name can refer.
    fn new_type(&mut self) -> Option<NodeId> {
        let unqualified = self.rest.trim_start_matches(['r', 'V', 'K']).as_bytes();
        let node = match self.bytes() {
            _ if matches!(unqualified, [b'F', ..] | [b'D', b'o' | b'O' | b'w' | b'x', ..]) => self.function_type()?,
            [b'r' | b'V' | b'K', ..] => {
                let qualifiers = self.qualifiers();
                let inner = self.any_type()?;
                return Some(qualifiers.into_iter().fold(inner, |inner, it| self.add(Node::Qualified(inner, it))));
            }
            [b'T', ..] => {
                let parameter = self.template_parameter()?;
                if !self.sees("I") || self.is_in_conversion {
                    return Some(parameter);
                }
                self.substitutions.push(parameter);
                return self.with_arguments(parameter);
            }
            _ if self.eat("P") => Node::Indirect(self.any_type()?, Indirection::Pointer),
            _ if self.eat("R") => Node::Indirect(self.any_type()?, Indirection::LvalueReference),
            _ if self.eat("O") => Node::Indirect(self.any_type()?, Indirection::RvalueReference),
            _ if self.eat("M") => {
                let class = self.any_type()?;
                Node::Indirect(self.any_type()?, Indirection::MemberOf(class))
            }
            _ if self.eat("C") => Node::Suffixed(self.any_type()?, self.word("_Complex")),
            _ if self.eat("G") => Node::Suffixed(self.any_type()?, self.word("_Imaginary")),
            _ if self.eat("A") => {
                let bound = self.bound()?;
                Node::Array(self.any_type()?, bound)
            }
            _ if self.eat("Dv") => {
                self.eat("_");
                let size = self.wrap("__vector(@)", Self::bound)?;
                Node::Suffixed(self.any_type()?, size)
            }
            _ if self.eat("Dp") => Node::Expansion(self.any_type()?),
            _ if self.eat("Dt") || self.eat("DT") => {
                let id = self.wrap("decltype (@)", Self::expression)?;
                return self.expect("E").map(|()| id);
            }
            _ if self.eat("u") => return self.source_name(),
            _ if self.eat("U") => {
                let name = self.source_name()?;
                let qualifier = self.with_arguments(name)?;
                Node::Suffixed(self.any_type()?, qualifier)
            }
            _ => return Some(self.name()?.id),
        };
        Some(self.add(node))
    }

    fn bound(&mut self) -> Option<NodeId> {
        let bound = match self.digits() {
            "" if !self.sees("_") => self.expression()?,
            digits => self.word(digits),
        };
        self.expect("_").map(|()| bound)
    }

    /// In the order in which they are spelt.
    fn qualifiers(&mut self) -> Vec<Qualifier> {
        let codes = [("r", Qualifier::Restrict), ("V", Qualifier::Volatile), ("K", Qualifier::Const)];
        let mut found: Vec<_> = codes.into_iter().filter(|(code, _)| self.eat(code)).map(|(_, it)| it).collect();
        found.reverse();
        found
    }

    pub(super) fn function_qualifiers(&mut self) -> Option<Vec<NodeId>> {
        let mut words: Vec<_> = self.qualifiers().into_iter().map(|qualifier| self.word(qualifier.word())).collect();
        if self.eat("Do") {
            words.insert(0, self.word("noexcept"));
        } else if self.eat("DO") {
            words.insert(0, self.wrap("noexcept(@)", Self::expression)?);
            self.expect("E")?;
        } else if self.eat("Dw") {
            words.insert(0, self.wrap("throw(@)", Self::parameters)?);
            self.expect("E")?;
        }
        if self.eat("Dx") {
            words.insert(0, self.word("transaction_safe"));
        }
        Some(words)
    }

    pub(super) fn reference_qualifier(&mut self) -> Option<NodeId> {
        let symbol = if self.eat("R") { "&" } else { self.expect("O").map(|()| "&&")? };
        Some(self.word(symbol))
    }

    fn function_type(&mut self) -> Option<Node<'static>> {
        let mut suffixes = self.function_qualifiers()?;
        self.expect("F")?;
        self.eat("Y");
        let (result, parameters) = (Some(self.any_type()?), self.parameters()?);
        suffixes.extend(self.reference_qualifier());
        self.expect("E")?;
        Some(Node::Signature(Signature { result, parameters, suffixes }))
    }

    pub(super) fn parameters(&mut self) -> Option<NodeId> {
        let (mut types, starts_with_void) = (Vec::new(), self.sees("v"));
        while !matches!(self.bytes(), [] | [b'E' | b'.', ..] | [b'R' | b'O', b'E', ..]) {
            types.push(self.any_type()?);
        }
        match types.len() {
            0 => return None,
            1 if starts_with_void => types.clear(),
            _ => {}
        }
        Some(self.add(Node::List(types)))
    }

    pub(super) fn template_parameter(&mut self) -> Option<NodeId> {
        self.expect("T")?;
        let position = self.position(10)?;
        Some(self.add(Node::Parameter(position)))
    }

    /// The name with its template arguments, if any follow.
    pub(super) fn with_arguments(&mut self, name: NodeId) -> Option<NodeId> {
        if !self.eat("I") {
            return Some(name);
        }
        let class_name = self.class_name;
        let arguments = self.list_until("E", Self::template_argument)?;
        self.class_name = class_name;
        Some(self.add(Node::Template(name, arguments)))
    }

    pub(super) fn template_argument(&mut self) -> Option<NodeId> {
        self.deeper(|parser| match parser.bytes() {
            [b'L', ..] => parser.expression(),
            _ if parser.eat("X") => {
                let value = parser.expression()?;
                parser.expect("E").map(|()| value)
            }
            _ if parser.eat("J") || parser.eat("I") => {
                let arguments = parser.until("E", Self::template_argument)?;
                Some(parser.add(Node::Pack(arguments)))
            }
            _ => parser.any_type(),
        })
    }
}
