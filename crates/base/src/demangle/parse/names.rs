//! The names of functions, variables and classes.

use super::Parser;
use crate::demangle::operators::operator;
use crate::demangle::tree::{Lambda, Node, NodeId, Signature, innermost};

pub struct Name {
    pub id: NodeId,
    /// A method's `const` and `&`.
    suffixes: Vec<NodeId>,
}

impl Parser<'_> {
    pub(super) fn encoding(&mut self) -> Option<NodeId> {
        self.encoding_showing(|parser, name| parser.depth == 1 || !matches!(parser.nodes[name], Node::Local(..)))
    }

    /// `shows_result` says whether the result type of a function of that name is spelt.
    fn encoding_showing(&mut self, shows_result: fn(&Self, NodeId) -> bool) -> Option<NodeId> {
        self.deeper(|parser| {
            if let [b'T' | b'G', ..] = parser.bytes() {
                return parser.special_name();
            }
            let Name { id, suffixes } = parser.name()?;
            if let [] | [b'E', ..] = parser.bytes() {
                return Some(id);
            }
            let result = if parser.has_result(id) { Some(parser.any_type()?) } else { None };
            let (result, parameters) = (result.filter(|_| shows_result(parser, id)), parser.parameters()?);
            let signature = parser.add(Node::Signature(Signature { result, parameters, suffixes }));
            Some(parser.add(Node::Function(id, signature)))
        })
    }

    fn has_result(&self, name: NodeId) -> bool {
        let Node::Template(mut name, _) = self.nodes[innermost(&self.nodes, name)] else { return false };
        while let Node::Nested(_, last) = self.nodes[name] {
            name = last;
        }
        !matches!(self.nodes[name], Node::Structor(..) | Node::Conversion(_))
    }

    fn special_name(&mut self) -> Option<NodeId> {
        if self.eat("GTt") {
            return self.wrap("transaction clone for @", Self::encoding);
        } else if self.eat("GTn") {
            return self.wrap("non-transaction clone for @", Self::encoding);
        } else if let [b'T', kind @ (b'h' | b'v'), ..] = *self.bytes() {
            self.take(1)?;
            self.call_offset()?;
            return self
                .wrap(if kind == b'h' { "non-virtual thunk to @" } else { "virtual thunk to @" }, Self::encoding);
        }
        let name = |parser: &mut Self| Some(parser.name()?.id);
        match self.take(2)? {
            "TV" => self.wrap("vtable for @", Self::any_type),
            "TT" => self.wrap("VTT for @", Self::any_type),
            "TI" => self.wrap("typeinfo for @", Self::any_type),
            "TS" => self.wrap("typeinfo name for @", Self::any_type),
            "TH" => self.wrap("TLS init function for @", name),
            "TW" => self.wrap("TLS wrapper function for @", name),
            "TA" => self.wrap("template parameter object for @", Self::template_argument),
            "GV" => self.wrap("guard variable for @", name),
            "GA" => self.wrap("hidden alias for @", Self::encoding),
            "Tc" => {
                self.call_offset()?;
                self.call_offset()?;
                self.wrap("covariant return thunk to @", Self::encoding)
            }
            "TC" => {
                let derived = self.any_type()?;
                self.offset()?;
                let base = self.any_type()?;
                Some(self.phrase("construction vtable for @-in-@", [base, derived]))
            }
            "GR" => {
                let (variable, digits) = (name(self)?, self.digits());
                let number = self.word(if digits.is_empty() { "0" } else { digits });
                Some(self.phrase("reference temporary #@ for @", [number, variable]))
            }
            _ => None,
        }
    }

    fn call_offset(&mut self) -> Option<()> {
        if self.eat("v") { self.offset() } else { self.expect("h") }?;
        self.offset()
    }

    fn offset(&mut self) -> Option<()> {
        self.eat("n");
        self.digits();
        self.expect("_")
    }

    pub(super) fn name(&mut self) -> Option<Name> {
        if self.eat("N") {
            return self.nested_name();
        } else if self.eat("Z") {
            return self.deeper(Self::local_name);
        }
        let is_substitution = self.sees("S") && !self.sees("St");
        let mut id = if is_substitution {
            self.substitution()?
        } else {
            let scope = self.eat("St").then(|| self.add(Node::Identifier("std")));
            self.unqualified_name(scope)?
        };
        if self.sees("I") {
            self.substitutions.extend((!is_substitution).then_some(id));
            id = self.with_arguments(id)?;
        }
        Some(Name { id, suffixes: Vec::new() })
    }

    fn nested_name(&mut self) -> Option<Name> {
        let mut suffixes = self.function_qualifiers()?;
        suffixes.extend(self.reference_qualifier());
        Some(Name { id: self.prefix(true)?, suffixes })
    }

    /// The parts of a nested name, and the `E` after them.
    pub(super) fn prefix(&mut self, is_remembered: bool) -> Option<NodeId> {
        let mut whole = None;
        loop {
            let id = match (self.bytes(), whole) {
                ([b'S', ..], None) => {
                    whole = Some(self.substitution()?);
                    continue;
                }
                // It marks a lambda in a member's initialiser.
                ([b'M', ..], Some(_)) => {
                    self.take(1)?;
                    continue;
                }
                ([b'D', b'T' | b't', ..], None) => self.any_type()?,
                ([b'T', ..], None) => self.template_parameter()?,
                ([b'I', ..], Some(template)) => self.with_arguments(template)?,
                _ => self.unqualified_name(whole)?,
            };
            if self.eat("E") {
                return Some(id);
            }
            self.substitutions.extend(is_remembered.then_some(id));
            whole = Some(id);
        }
    }

    fn local_name(&mut self) -> Option<Name> {
        let mut function = self.encoding_showing(|_, _| false)?;
        self.expect("E")?;
        let entity = if self.eat("s") {
            Name { id: self.word("string literal"), suffixes: Vec::new() }
        } else {
            if self.eat("d") {
                let number = self.ordinal()?;
                function = self.phrase("@::{default arg#@}", [function, number]);
            }
            self.name()?
        };
        self.discriminator();
        Some(Name { id: self.add(Node::Local(function, entity.id)), ..entity })
    }

    /// It tells equal local names apart, and is not spelt.
    fn discriminator(&mut self) {
        if self.eat("__") {
            self.digits();
            self.eat("_");
        } else if self.eat("_") {
            self.digits();
        }
    }

    pub(super) fn unqualified_name(&mut self, scope: Option<NodeId>) -> Option<NodeId> {
        let mut id = match self.bytes() {
            [b'0'..=b'9', ..] => self.source_name()?,
            [b'a'..=b'z', ..] => self.operator_name()?,
            _ if self.eat("L") => {
                let id = self.source_name()?;
                self.discriminator();
                id
            }
            _ if self.eat("DC") => {
                let names = self.list_until("E", Self::source_name)?;
                self.phrase("[@]", [names])
            }
            _ if self.eat("Ut") => {
                let number = self.ordinal()?;
                let id = self.phrase("{unnamed type#@}", [number]);
                self.substitutions.push(id);
                id
            }
            _ if self.eat("Ul") => self.lambda()?,
            _ => self.structor()?,
        };
        id = self.with_tags(id)?;
        Some(scope.map_or(id, |scope| self.add(Node::Nested(scope, id))))
    }

    fn structor(&mut self) -> Option<NodeId> {
        let mark = match self.take(2)?.as_bytes() {
            [b'C', b'1'..=b'5'] => "",
            [b'D', b'0'..=b'5'] => "~",
            b"CI" => {
                self.take(1)?;
                self.any_type()?;
                ""
            }
            _ => return None,
        };
        Some(self.add(Node::Structor(mark, self.class_name?)))
    }

    pub(super) fn source_name(&mut self) -> Option<NodeId> {
        let length = self.digits().parse().ok().filter(|&length| length != 0)?;
        let text = self.take(length)?;
        let is_anonymous =
            matches!(text.strip_prefix("_GLOBAL_").map(str::as_bytes), Some([b'.' | b'_' | b'$', b'N', ..]));
        self.class_name = Some(self.add(Node::Identifier(if is_anonymous { "(anonymous namespace)" } else { text })));
        self.class_name
    }

    fn with_tags(&mut self, mut id: NodeId) -> Option<NodeId> {
        let class_name = self.class_name;
        while self.eat("B") {
            let tag = self.source_name()?;
            id = self.phrase("@[abi:@]", [id, tag]);
        }
        self.class_name = class_name;
        Some(id)
    }

    fn operator_name(&mut self) -> Option<NodeId> {
        self.eat("on");
        match self.take(2)? {
            "li" => self.wrap("operator\"\" @", Self::source_name),
            "cv" => {
                let outer = std::mem::replace(&mut self.is_in_conversion, true);
                let target = self.any_type()?;
                self.is_in_conversion = outer;
                Some(self.add(Node::Conversion(target)))
            }
            code => {
                let (symbol, _) = operator(code)?;
                let (text, symbol) = (if is_keyword(symbol) { "operator @" } else { "operator@" }, self.word(symbol));
                Some(self.phrase(text, [symbol]))
            }
        }
    }

    fn lambda(&mut self) -> Option<NodeId> {
        let mut declared = Vec::new();
        while let [b'T', b'y' | b'n' | b'p', ..] = self.bytes() {
            let is_pack = self.eat("Tp");
            let (kind, name) = match self.take(2)? {
                "Ty" => (self.word("typename"), "$T@"),
                "Tn" => (self.any_type()?, "$N@"),
                _ => return None,
            };
            let number = self.add(Node::Number(declared.len()));
            let name = self.phrase(name, [number]);
            declared.push((self.phrase(if is_pack { "@... @" } else { "@ @" }, [kind, name]), name));
        }
        let parameters = self.parameters()?;
        self.expect("E")?;
        let number = self.ordinal()?;
        Some(self.add(Node::Lambda(Lambda { declared, parameters, number })))
    }

    pub(super) fn substitution(&mut self) -> Option<NodeId> {
        self.expect("S")?;
        let [b'a'..=b'z', ..] = self.bytes() else {
            let position = self.position(36)?;
            return self.substitutions.get(position).copied();
        };
        let (short, class, arguments) = match self.take(1)? {
            "t" => return Some(self.word("std")),
            "a" => ("std::allocator", "allocator", ""),
            "b" => ("std::basic_string", "basic_string", ""),
            "s" => ("std::string", "basic_string", "<char, std::char_traits<char>, std::allocator<char> >"),
            "i" => ("std::istream", "basic_istream", "<char, std::char_traits<char> >"),
            "o" => ("std::ostream", "basic_ostream", "<char, std::char_traits<char> >"),
            "d" => ("std::iostream", "basic_iostream", "<char, std::char_traits<char> >"),
            _ => return None,
        };
        let class = self.word(class);
        self.class_name = Some(class);
        // A constructor is named for the class, so the alias will not do there.
        let id = if let [b'C' | b'D', b'0'..=b'5', ..] = self.bytes() {
            let arguments = self.word(arguments);
            self.phrase("std::@@", [class, arguments])
        } else {
            self.word(short)
        };
        let tagged = self.with_tags(id)?;
        self.substitutions.extend((tagged != id).then_some(tagged));
        Some(tagged)
    }
}

pub fn is_keyword(symbol: &str) -> bool {
    symbol.starts_with(|letter: char| letter.is_ascii_lowercase())
}
