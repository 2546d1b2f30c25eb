//! Expressions, assignments and assertions.

use tsugi_base::Result;

use crate::scanner::{Scanner, Word, error_at};
use crate::syntax::{Assert, Assignment, Binary, Expression, Linker, Name, Question, SectionProperty, Term, Unary};

/// How deep an expression's tree may be. Each operator of a chain such as `a + b + c` adds a level.
const MAX_DEPTH: usize = 500;

/// Spelling, precedence and meaning. Where one spelling starts another, the longer stands first.
const OPERATORS: [(&str, u8, Binary); 18] = [
    ("||", 1, Binary::LogicalOr),
    ("&&", 2, Binary::LogicalAnd),
    ("|", 3, Binary::Or),
    ("^", 4, Binary::Xor),
    ("&", 5, Binary::And),
    ("==", 6, Binary::Equal),
    ("!=", 6, Binary::NotEqual),
    ("<<", 8, Binary::ShiftLeft),
    (">>", 8, Binary::ShiftRight),
    ("<=", 7, Binary::LessOrEqual),
    (">=", 7, Binary::GreaterOrEqual),
    ("<", 7, Binary::Less),
    (">", 7, Binary::Greater),
    ("+", 9, Binary::Add),
    ("-", 9, Binary::Subtract),
    ("*", 10, Binary::Multiply),
    ("/", 10, Binary::Divide),
    ("%", 10, Binary::Remainder),
];

const COMPOUND_ASSIGNMENTS: [(&str, Binary); 9] = [
    ("+=", Binary::Add),
    ("-=", Binary::Subtract),
    ("*=", Binary::Multiply),
    ("/=", Binary::Divide),
    ("<<=", Binary::ShiftLeft),
    (">>=", Binary::ShiftRight),
    ("&=", Binary::And),
    ("|=", Binary::Or),
    ("^=", Binary::Xor),
];

const WITHOUT_XOR: &str = "for `a ^ b`, write `(a | b) - (a & b)`";

impl Scanner {
    /// An assignment of any form with its terminator, if one is next.
    pub fn assignment(&mut self) -> Result<Option<Assignment>> {
        let wrappers = [("PROVIDE", true, false), ("PROVIDE_HIDDEN", true, true), ("HIDDEN", false, true)];
        if let Some(&(_, is_provided, is_hidden)) = wrappers.iter().find(|(keyword, ..)| self.eat_call(keyword)) {
            let Some(inner) = self.plain_assignment()? else { return Err(self.expected("`symbol = expression`")) };
            if inner.moves_dot() {
                return Err(error_at(inner.target.place, "the location counter cannot be provided or hidden"));
            }
            self.expect(")")?;
            self.eat(",");
            return Ok(Some(Assignment { is_provided, is_hidden, ..inner }));
        }
        let assignment = self.plain_assignment()?;
        let end = self.position;
        match assignment {
            Some(_) if self.eat(",") => self.note_oddity(end, Linker::Lld, "end an assignment with `;`"),
            Some(_) => self.expect(";")?,
            None => {}
        }
        Ok(assignment)
    }

    pub fn plain_assignment(&mut self) -> Result<Option<Assignment>> {
        // `a-=1` changes `a`, while `a-b = 1` defines `a-b`: try the shorter word first.
        let mut head = |kind| self.attempt(|scanner| Some((scanner.try_name(kind)?, scanner.assignment_operator()?)));
        let Some((target, operator)) = head(Word::Symbol).or_else(|| head(Word::Label)) else { return Ok(None) };
        let mut value = self.expression()?;
        if operator == Some(Binary::Xor) {
            self.note_oddity(target.place.range.start, Linker::Gnu, WITHOUT_XOR);
        }
        if let Some(operator) = operator {
            value = Expression::binary(operator, reference(target.clone()), value);
        }
        Ok(Some(Assignment { target, value, is_provided: false, is_hidden: false }))
    }

    fn assignment_operator(&mut self) -> Option<Option<Binary>> {
        match COMPOUND_ASSIGNMENTS.iter().find(|(spelling, _)| self.eat(spelling)) {
            Some(&(_, operator)) => Some(Some(operator)),
            None => (!self.sees("==") && self.eat("=")).then_some(None),
        }
    }

    pub fn assertion(&mut self) -> Result<Option<Assert>> {
        if self.eat_call("ASSERT") { self.closed(Self::assertion_arguments).map(Some) } else { Ok(None) }
    }

    fn assertion_arguments(&mut self) -> Result<Assert> {
        let condition = self.expression()?;
        self.expect(",")?;
        Ok(Assert { condition, message: self.name(Word::Pattern, "a message")?.text })
    }

    /// The argument of `KEYWORD(expression)`, if that is next.
    pub fn keyword_argument(&mut self, keyword: &str) -> Result<Option<Expression>> {
        if self.eat_call(keyword) { self.closed(Self::expression).map(Some) } else { Ok(None) }
    }

    pub fn expression(&mut self) -> Result<Expression> {
        let start = self.position;
        let condition = self.operators_above(0)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        self.descend()?;
        let when_true = self.expression()?;
        self.expect(":")?;
        let term = Term::Conditional(Box::new([condition, when_true, self.expression()?]));
        self.depth -= 1;
        Ok(Expression { term, place: self.since(start) })
    }

    fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            let message = format!("this expression nests more than {MAX_DEPTH} deep");
            return Err(error_at(self.since(self.position), message));
        }
        Ok(())
    }

    fn operators_above(&mut self, weakest: u8) -> Result<Expression> {
        let depth = self.depth;
        let mut left = self.operand()?;
        // A fill or a region's length has no terminator, and `/DISCARD/` may follow it.
        while let Some(&(spelling, precedence, operator)) = OPERATORS.iter().find(|(spelling, ..)| self.sees(spelling))
            && precedence > weakest
            && !self.sees("/DISCARD/")
            && !self.sees("/*")
        {
            let start = self.position;
            self.advance(spelling.len());
            if operator == Binary::Divide
                && matches!(left.term, Term::Symbol(_))
                && left.place.range.end == start
                && !left.place.text().ends_with([')', '"'])
            {
                self.note_oddity(
                    left.place.range.start,
                    Linker::Gnu,
                    "put a space before `/`, or it is part of the name",
                );
            }
            if operator == Binary::Xor {
                self.note_oddity(start, Linker::Gnu, WITHOUT_XOR);
            }
            self.descend()?;
            left = Expression::binary(operator, left, self.operators_above(precedence)?);
        }
        self.depth = depth;
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expression> {
        self.descend()?;
        let start = self.position;
        let prefixes = [("-", Unary::Negate), ("!", Unary::Not), ("~", Unary::Complement)];
        let term = if let Some(&(_, operator)) = prefixes.iter().find(|(spelling, _)| self.eat(spelling)) {
            Term::Unary(operator, Box::new(self.operand()?))
        } else if self.eat("+") {
            self.operand()?.term
        } else if self.eat("(") {
            self.closed(Self::expression)?.term
        } else {
            self.word_operand()?
        };
        self.depth -= 1;
        Ok(Expression { term, place: self.since(start) })
    }

    fn word_operand(&mut self) -> Result<Term> {
        let is_quoted = self.sees("\"");
        let word = self.name(Word::Symbol, "an expression")?;
        if is_quoted {
            return Ok(reference(word).term);
        }
        let start = word.place.range.start;
        if let Some(number) = number(&word.text) {
            if !is_common_numeral(&word.text) {
                self.note_oddity(start, Linker::Lld, "write it with `0x`, or in decimal with `K` or `M` if you like");
            }
            return Ok(number);
        }
        if word.text.starts_with(|first: char| first.is_ascii_digit()) {
            return Err(error_at(word.place, format!("`{}` is not a number", word.text)));
        }
        match word.text.as_str() {
            "sizeof_headers" => self.note_oddity(start, Linker::Lld, "write `SIZEOF_HEADERS`"),
            "NEXT" | "BLOCK" if self.sees("(") => self.note_oddity(start, Linker::Lld, "write `ALIGN`"),
            _ => {}
        }
        if word.text == "SIZEOF_HEADERS" || word.text == "sizeof_headers" {
            return Ok(Term::SizeOfHeaders);
        }
        if let Some(checksum) = self.checksum(&word.text, start)? {
            return Ok(checksum);
        }
        match function(&word.text) {
            Some(arguments) if self.eat("(") => self.closed(arguments),
            _ => Ok(self.question(&word.text)?.map_or_else(|| reference(word).term, |it| Term::Question(it.into()))),
        }
    }

    /// Other linkers take these keywords for symbols, and in `.stack STACK_DEPTH (NOLOAD) :` so does this one.
    fn question(&mut self, keyword: &str) -> Result<Option<Question>> {
        if !matches!(keyword, "STACK_DEPTH" | "REACHES") || self.sees_section_type() || !self.eat("(") {
            return Ok(None);
        }
        let function = self.name(Word::Label, "a function")?.text;
        let question = if keyword == "REACHES" {
            self.expect(",")?;
            Question::Reaches { function, region: self.name(Word::Label, "a region name")?.text }
        } else {
            Question::StackDepth { function }
        };
        self.expect(")").map(|()| Some(question))
    }

    fn unary(&mut self, operator: Unary) -> Result<Term> {
        Ok(Term::Unary(operator, Box::new(self.expression()?)))
    }

    fn binary(&mut self, operator: Binary) -> Result<Term> {
        let left = self.expression()?;
        self.expect(",")?;
        Ok(Term::Binary(operator, Box::new([left, self.expression()?])))
    }

    fn label(&mut self) -> Result<String> {
        Ok(self.name(Word::Label, "a name")?.text)
    }
}

/// How to read the arguments of a built-in function.
fn function(name: &str) -> Option<fn(&mut Scanner) -> Result<Term>> {
    Some(match name {
        "ABSOLUTE" => |scanner| scanner.unary(Unary::Absolute),
        "BLOCK" => |scanner| scanner.unary(Unary::AlignDot),
        "NEXT" => |scanner| scanner.unary(Unary::Next),
        "LOG2CEIL" => |scanner| scanner.unary(Unary::Log2Ceil),
        "DATA_SEGMENT_END" => |scanner| scanner.unary(Unary::DataSegmentEnd),
        "MIN" => |scanner| scanner.binary(Binary::Min),
        "MAX" => |scanner| scanner.binary(Binary::Max),
        "DATA_SEGMENT_ALIGN" => |scanner| scanner.binary(Binary::DataSegmentAlign),
        "DATA_SEGMENT_RELRO_END" => |scanner| scanner.binary(Binary::DataSegmentRelroEnd),
        "ADDR" => |scanner| Ok(Term::OfSection(SectionProperty::Address, scanner.label()?)),
        "LOADADDR" => |scanner| Ok(Term::OfSection(SectionProperty::LoadAddress, scanner.label()?)),
        "SIZEOF" => |scanner| Ok(Term::OfSection(SectionProperty::Size, scanner.label()?)),
        "ALIGNOF" => |scanner| Ok(Term::OfSection(SectionProperty::Alignment, scanner.label()?)),
        "ORIGIN" => |scanner| scanner.label().map(Term::Origin),
        "LENGTH" => |scanner| scanner.label().map(Term::Length),
        "DEFINED" => |scanner| scanner.label().map(Term::Defined),
        "ASSERT" => |scanner| Ok(Term::Assert(Box::new(scanner.assertion_arguments()?))),
        "ALIGN" => |scanner| {
            let first = scanner.expression()?;
            if scanner.eat(",") {
                Ok(Term::Binary(Binary::Align, Box::new([first, scanner.expression()?])))
            } else {
                Ok(Term::Unary(Unary::AlignDot, Box::new(first)))
            }
        },
        "SEGMENT_START" => |scanner| {
            let segment = scanner.label()?;
            scanner.expect(",")?;
            Ok(Term::SegmentStart(segment, Box::new(scanner.expression()?)))
        },
        "CONSTANT" => |scanner| {
            if scanner.eat_keyword("MAXPAGESIZE") {
                Ok(Term::MaxPageSize)
            } else if scanner.eat_keyword("COMMONPAGESIZE") {
                Ok(Term::CommonPageSize)
            } else {
                Err(scanner.expected("MAXPAGESIZE or COMMONPAGESIZE"))
            }
        },
        _ => return None,
    })
}

fn reference(name: Name) -> Expression {
    Expression { term: if name.text == "." { Term::Dot } else { Term::Symbol(name.text) }, place: name.place }
}

/// Whether lld reads a number too.
fn is_common_numeral(word: &str) -> bool {
    let lower = word.to_ascii_lowercase();
    match lower.strip_prefix("0x").or(lower.strip_suffix('h')) {
        Some(digits) => digits.bytes().all(|digit| digit.is_ascii_hexdigit()),
        None => lower.trim_end_matches(['k', 'm']).bytes().all(|digit| digit.is_ascii_digit()),
    }
}

fn number(word: &str) -> Option<Term> {
    let lower = word.to_ascii_lowercase();
    let (body, scale) = match lower.as_bytes().last()? {
        b'k' => (&lower[..lower.len() - 1], 1 << 10),
        b'm' => (&lower[..lower.len() - 1], 1 << 20),
        _ => (&*lower, 1),
    };
    let is_numeral = body.starts_with(|first: char| first.is_ascii_digit());
    let prefixed = body.strip_prefix("0x").filter(|digits| !digits.is_empty());
    let (digits, radix) = match (prefixed.or(body.strip_prefix('$')), body.as_bytes().last()?) {
        (Some(digits), _) => (digits, 16),
        (None, b'h' | b'x') if scale == 1 => (&body[..body.len() - 1], 16),
        _ if !is_numeral => return None,
        (None, b'o') => (&body[..body.len() - 1], 8),
        (None, b'b') => (&body[..body.len() - 1], 2),
        (None, b'd') => (&body[..body.len() - 1], 10),
        _ => (body, if body.starts_with('0') { 8 } else { 10 }),
    };
    if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
        return None;
    }
    // Only a fill has a use for more than 64 bits, and it reads the digits.
    let value = u64::from_str_radix(digits, radix).unwrap_or(u64::MAX).wrapping_mul(scale);
    let as_decimal = body.parse::<u64>().ok().map(|number| number.wrapping_mul(scale)).filter(|&other| other != value);
    Some(Term::Number { value, digits: (prefixed.is_some() && scale == 1).then(|| digits.to_owned()), as_decimal })
}
