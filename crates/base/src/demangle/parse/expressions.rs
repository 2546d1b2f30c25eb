//! Expressions, as they stand in template arguments, array bounds and `decltype`.

use super::Parser;
use super::names::is_keyword;
use crate::demangle::operators::operator;
use crate::demangle::tree::{Node, NodeId};

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Option<NodeId> {
        self.deeper(|parser| match parser.bytes() {
            [b'T', ..] => parser.template_parameter(),
            [b'0'..=b'9', ..] | [b'o', b'n', ..] => parser.member_name(None),
            _ if parser.eat("L") => {
                let value = parser.literal()?;
                parser.expect("E").map(|()| value)
            }
            _ => {
                let code = parser.take(2)?;
                parser.operation(code)
            }
        })
    }

    fn member_name(&mut self, scope: Option<NodeId>) -> Option<NodeId> {
        let name = self.unqualified_name(scope)?;
        self.with_arguments(name)
    }

    fn literal(&mut self) -> Option<NodeId> {
        if self.eat("_Z") || self.eat("Z") {
            return self.encoding();
        }
        let (code, kind) = (*self.bytes().first()?, self.any_type()?);
        let (sign, digits) = (if self.eat("n") { "-" } else { "" }, self.take_while(|byte| byte != b'E'));
        let suffix = match (code, digits) {
            (b'D', "") => return Some(kind),
            (_, "") => return None,
            (b'b', "0") => return Some(self.word("false")),
            (b'b', "1") => return Some(self.word("true")),
            (b'i', _) => Some(""),
            (b'j', _) => Some("u"),
            (b'l', _) => Some("l"),
            (b'm', _) => Some("ul"),
            (b'x', _) => Some("ll"),
            (b'y', _) => Some("ull"),
            _ => None,
        };
        let (sign, digits, suffix) = (self.word(sign), self.word(digits), suffix.map(|suffix| self.word(suffix)));
        Some(match suffix {
            Some(suffix) => self.phrase("@@@", [sign, digits, suffix]),
            None if matches!(code, b'd'..=b'g') => self.phrase("(@)@[@]", [kind, sign, digits]),
            None => self.phrase("(@)@@", [kind, sign, digits]),
        })
    }

    fn operation(&mut self, code: &str) -> Option<NodeId> {
        let node = match code {
            "sr" => {
                let is_prefix = matches!(self.bytes(), [b'0'..=b'9', ..]) && !self.scopes_are_types;
                let scope = if is_prefix { self.prefix(false) } else { self.any_type() }?;
                return self.member_name(Some(scope));
            }
            "fp" if self.eat("T") => Node::Identifier("this"),
            "fp" => Node::Primary("{parm#@}", vec![self.ordinal()?]),
            "sp" => Node::Expansion(self.expression()?),
            "sZ" => Node::PackSize(self.expression()?),
            "sP" => Node::PackSize(self.list_until("E", Self::template_argument)?),
            "il" => Node::Primary("{@}", vec![self.operands()?]),
            "tl" => Node::Primary("@{@}", vec![self.any_type()?, self.operands()?]),
            "di" => Node::Phrase(".@=%", vec![self.source_name()?, self.expression()?]),
            "dx" => Node::Phrase("[@]=%", vec![self.expression()?, self.expression()?]),
            "gs" => Node::Phrase("::@", vec![self.expression()?]),
            "st" => Node::Phrase("sizeof (@)", vec![self.any_type()?]),
            "tr" => Node::Word("throw"),
            "sc" => Node::Phrase("static_cast<@>(@)", vec![self.any_type()?, self.expression()?]),
            "dc" => Node::Phrase("dynamic_cast<@>(@)", vec![self.any_type()?, self.expression()?]),
            "cc" => Node::Phrase("const_cast<@>(@)", vec![self.any_type()?, self.expression()?]),
            "rc" => Node::Phrase("reinterpret_cast<@>(@)", vec![self.any_type()?, self.expression()?]),
            "cv" => {
                let target = self.any_type()?;
                Node::Phrase("(@)%", vec![target, if self.eat("_") { self.operands() } else { self.expression() }?])
            }
            "cl" => {
                let callee = self.expression()?;
                let name = if let Node::Function(name, _) = self.nodes[callee] { name } else { callee };
                Node::Phrase("%%", vec![name, self.operands()?])
            }
            "ad" => {
                let operand = self.expression()?;
                Node::Phrase("&%", vec![self.plain_method_name(operand).unwrap_or(operand)])
            }
            "ix" => Node::Phrase("%[@]", vec![self.expression()?, self.expression()?]),
            "qu" => Node::Phrase("%?% : %", vec![self.expression()?, self.expression()?, self.expression()?]),
            "gt" => Node::Phrase("(%>%)", vec![self.expression()?, self.expression()?]),
            "nw" | "na" => return self.new_expression(),
            "fl" | "fr" | "fL" | "fR" => return self.fold(code),
            _ => {
                let (symbol, operands) = operator(code)?;
                let is_postfix = matches!(code, "pp" | "mm") && !self.eat("_");
                let (word, first) = (self.word(symbol), self.expression()?);
                match operands {
                    1 if is_postfix => Node::Phrase("%@", vec![first, word]),
                    1 => Node::Phrase(if is_keyword(symbol) { "@ %" } else { "@%" }, vec![word, first]),
                    _ => Node::Phrase("%@%", vec![first, word, self.expression()?]),
                }
            }
        };
        Some(self.add(node))
    }

    fn operands(&mut self) -> Option<NodeId> {
        self.list_until("E", Self::expression)
    }

    /// The address of a function in a scope is spelt without its parameters, unless it is a template or qualified.
    fn plain_method_name(&self, function: NodeId) -> Option<NodeId> {
        let Node::Function(name, signature) = self.nodes[function] else { return None };
        let is_plain = matches!(&self.nodes[signature], Node::Signature(signature) if signature.suffixes.is_empty());
        (is_plain && matches!(self.nodes[name], Node::Nested(..))).then_some(name)
    }

    fn new_expression(&mut self) -> Option<NodeId> {
        let keyword = if self.eat("_") {
            self.word("new")
        } else {
            self.wrap("new %", |it| it.list_until("_", Self::expression))?
        };
        let kind = self.any_type()?;
        if self.eat("E") {
            return Some(self.phrase("@ @", [keyword, kind]));
        }
        let initialiser = if self.eat("pi") { self.operands() } else { self.expression() }?;
        Some(self.phrase("@ @%", [keyword, kind, initialiser]))
    }

    fn fold(&mut self, code: &str) -> Option<NodeId> {
        let (symbol, _) = operator(self.take(2)?)?;
        let (symbol, first) = (self.word(symbol), self.expression()?);
        let node = match code {
            "fl" => Node::Phrase("(...@%)", vec![symbol, first]),
            "fr" => Node::Phrase("(%@...)", vec![first, symbol]),
            _ => Node::Phrase("(%@...@%)", vec![first, symbol, symbol, self.expression()?]),
        };
        let fold = self.add(node);
        Some(self.add(Node::Fold(fold)))
    }
}
