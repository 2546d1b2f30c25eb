//! Computes the values of expressions.

use tsugi_base::diagnostics::Provenance;
use tsugi_base::{Diagnostic, Error, Result};
use tsugi_script::{Assert, Binary, Expression, Place, SectionProperty, Term, Unary};

use crate::value::{Base, Stage, Value};
use crate::{Dialect, ObjectSymbol, Objects, OutputId, Program, Site, State, Switch, align_up, error_at};

/// Why an expression has no value.
pub(crate) enum Failure<'p> {
    /// This part is not known yet, which only some callers mind.
    Unknown(&'p Expression),
    Error(Error),
}

pub(crate) type Evaluated<'p, T = Value> = std::result::Result<T, Failure<'p>>;

pub(crate) struct Evaluator<'p, 's> {
    pub program: &'p Program,
    pub state: &'s mut State,
    pub objects: &'s mut dyn Objects,
    pub stage: Stage,
    /// That of the statement at hand.
    pub dialect: Dialect,
    /// The output section that the statement stands in.
    pub section: Option<OutputId>,
    pub dot: u64,
    /// The symbols that were read since this was last cleared.
    pub reads: Vec<&'p str>,
    /// Whether the location counter was read since this was last cleared.
    pub read_dot: bool,
    /// The same, but also cleared by whatever turns an offset into an absolute address.
    pub follows_dot: bool,
    pub failed_assertions: Vec<Diagnostic>,
}

impl<'p, 's> Evaluator<'p, 's> {
    pub fn new(program: &'p Program, state: &'s mut State, objects: &'s mut dyn Objects, stage: Stage) -> Self {
        let (reads, failed_assertions, dot) = (Vec::new(), Vec::new(), state.settings.start_address);
        Self {
            program,
            state,
            objects,
            stage,
            dialect: program.dialect,
            section: None,
            dot,
            reads,
            read_dot: false,
            follows_dot: false,
            failed_assertions,
        }
    }

    /// Takes on the dialect of an output section.
    pub fn enter(&mut self, id: OutputId) -> Dialect {
        self.dialect = self.program.dialect_at(Site::Output(id));
        self.dialect
    }

    /// The value, or `None` if it is not known and this stage can do without.
    pub fn try_value(&mut self, expression: &'p Expression, required_from: Stage) -> Result<Option<Value>> {
        match self.evaluate(expression) {
            Ok(value) => Ok(Some(value)),
            Err(Failure::Unknown(_)) if self.stage < required_from => Ok(None),
            Err(Failure::Unknown(part)) => Err(self.explain_unknown(part)),
            Err(Failure::Error(error)) => Err(error),
        }
    }

    /// Evaluates as if outside any section, with the location counter at `dot`.
    pub fn try_address(&mut self, expression: &'p Expression, dot: u64, required_from: Stage) -> Result<Option<u64>> {
        let saved = (self.section.take(), std::mem::replace(&mut self.dot, dot));
        let value = self.try_value(expression, required_from);
        (self.section, self.dot) = saved;
        Ok(value?.map(|value| self.state.address_of_value(value)))
    }

    /// The power of two that an `ALIGN` or `SUBALIGN` attribute asks for. Other numbers are rounded up to one.
    pub fn alignment_log2(&mut self, attribute: Option<&'p Expression>) -> Result<Option<u8>> {
        let Some(expression) = attribute else { return Ok(None) };
        let alignment = self.try_address(expression, 0, Stage::Addresses)?;
        Ok(alignment.map(|alignment| log2_ceil(alignment).min(63) as u8))
    }

    /// A section or segment type: one of `names`, or a number.
    pub fn named_constant(&mut self, expression: &'p Expression, names: &[(&str, u32)]) -> Result<u32> {
        if let Term::Symbol(word) = &expression.term {
            let found = names.iter().find(|(name, _)| name == word).map(|&(_, value)| value);
            return found.ok_or_else(|| error_at(&expression.place, format!("`{word}` is not a known type")));
        }
        Ok(self.try_address(expression, 0, Stage::Loading)?.unwrap_or(0) as u32)
    }

    pub fn check_outside(&mut self, assert: &'p Assert) -> Result<()> {
        self.dialect = self.program.dialect;
        self.check(assert)
    }

    pub fn check(&mut self, assert: &'p Assert) -> Result<()> {
        let value = self.try_value(&assert.condition, Stage::Final)?;
        self.note_assertion(assert, value);
        Ok(())
    }

    fn note_assertion(&mut self, assert: &Assert, value: Option<Value>) {
        if self.stage == Stage::Final && value.is_some_and(|value| self.operand(value) == 0) {
            let place = assert.condition.place.clone();
            let failure = Diagnostic::error(assert.message.trim()).at(place, "this does not hold");
            self.failed_assertions.extend(self.state.checksums.judge(&assert.condition, failure));
        }
    }

    fn explain_unknown(&self, part: &Expression) -> Error {
        let message = match &part.term {
            Term::Symbol(name) => format!("undefined symbol `{name}` in an expression"),
            Term::OfSection(_, name) if self.program.output_named(name.as_bytes(), self.state).is_none() => {
                format!("undefined section `{name}` in an expression")
            }
            Term::OfSection(_, name) => format!("section `{name}` is placed further down, but this is needed now"),
            _ => "this value is not known yet".to_owned(),
        };
        error_at(&part.place, message)
    }

    /// What an operator sees of a value.
    fn operand(&self, value: Value) -> u64 {
        if self.dialect.has(Switch::AddressArithmetic) { self.state.address_of_value(value) } else { value.offset }
    }

    /// Outside sections a number counts as an address, unless the script asks for `SANE_EXPR`.
    fn plain(&self) -> Base {
        if self.section.is_none() && !self.program.has_sane_expressions { Base::Absolute } else { Base::Number }
    }

    /// An address, as an offset in the section that the statement stands in.
    pub fn local(&self, address: u64) -> Value {
        match self.section {
            Some(id) => Value { offset: address.wrapping_sub(self.state.outputs[id].address), base: Base::Output(id) },
            None => Value::absolute(address),
        }
    }

    pub fn evaluate(&mut self, expression: &'p Expression) -> Evaluated<'p> {
        let unknown = Err(Failure::Unknown(expression));
        let is_loading = self.stage == Stage::Loading;
        Ok(match &expression.term {
            Term::Number { value, as_decimal, .. } => {
                let offset = as_decimal.filter(|_| self.dialect.has(Switch::NoOctal)).unwrap_or(*value);
                Value { offset, base: self.plain() }
            }
            Term::Unary(Unary::AlignDot | Unary::Next, _) | Term::SizeOfHeaders if is_loading => {
                return unknown;
            }
            Term::Dot => {
                (self.read_dot, self.follows_dot) = (true, true);
                self.local(self.dot)
            }
            Term::Symbol(name) => self.symbol(name, &expression.place)?.ok_or(Failure::Unknown(expression))?,
            Term::Defined(name) => {
                let is_assigned_above =
                    self.state.symbols.get(name).is_some_and(|symbol| symbol.walk == self.state.walk);
                let is_given = self.dialect.has(Switch::LateDefsym) && self.is_first_given_as_option(name);
                Value::number((is_assigned_above || is_given || self.objects.symbol(name).is_defined()).into())
            }
            Term::SizeOfHeaders => {
                self.state.uses_headers_size = true;
                Value::number(if self.stage == Stage::Trial { 0 } else { self.state.headers_size })
            }
            Term::MaxPageSize => Value::number(self.state.settings.max_page_size),
            Term::CommonPageSize => Value::number(self.state.settings.common_page_size),
            Term::OfSection(..) if is_loading => return unknown,
            Term::OfSection(property, name) => return self.section_property(*property, name, expression),
            Term::Origin(name) | Term::Length(name) => {
                let Some(id) = self.program.find_region(name) else {
                    return Err(Failure::Error(error_at(
                        &expression.place,
                        format!("region `{name}` is not declared"),
                    )));
                };
                let region = &self.state.regions[id];
                if matches!(expression.term, Term::Origin(_)) {
                    self.local(region.origin)
                } else {
                    Value::number(region.length)
                }
            }
            Term::SegmentStart(name, default) => {
                let value = self.evaluate(default)?;
                let given = self.state.settings.segment_starts.iter().rfind(|(segment, _)| segment == name);
                given.map_or(value, |&(_, start)| self.local(start))
            }
            Term::Unary(operator, operand) => {
                let operand = self.evaluate(operand)?;
                self.unary(*operator, operand)
            }
            Term::Binary(operator, operands) => {
                // Both sides run even if the first is unknown, because reading a symbol makes it wanted.
                let (left, right) = (self.evaluate(&operands[0]), self.evaluate(&operands[1]));
                return self.binary(*operator, left?, right?, expression);
            }
            Term::Conditional(operands) => {
                let reads = self.reads.len();
                let condition = self.evaluate(&operands[0])?;
                self.reads.truncate(reads);
                return self.evaluate(&operands[if self.operand(condition) != 0 { 1 } else { 2 }]);
            }
            Term::Assert(assert) => {
                let value = self.evaluate(&assert.condition)?;
                self.note_assertion(assert, Some(value));
                if self.dialect.has(Switch::AssertValue) { self.local(self.dot) } else { value }
            }
            Term::Question(question) => {
                Value { offset: self.state.answer(question, &expression.place), base: self.plain() }
            }
            Term::Checksum(checksum) => return self.checksum(&checksum.bounds, &expression.place),
        })
    }

    fn symbol(&mut self, name: &'p str, place: &Place) -> Evaluated<'p, Option<Value>> {
        self.reads.push(name);
        let mut value = match self.state.symbols.get(name) {
            Some(symbol) => symbol.value,
            None => match self.objects.symbol(name) {
                ObjectSymbol::Unmentioned | ObjectSymbol::Wanted => {
                    self.state.wanted.get_or_insert_with(name, str::to_owned);
                    return Ok(None);
                }
                ObjectSymbol::Absolute(value) => Value::absolute(value),
                ObjectSymbol::InSection(section, offset) => {
                    let position =
                        self.state.positions.get(tsugi_base::Id::index(section)).copied().unwrap_or_default();
                    match position.output {
                        Some(id) => Value { offset: position.offset.wrapping_add(offset), base: Base::Output(id) },
                        None => {
                            self.state.note_read_of_dropped(name, place, self.stage);
                            Value::absolute(offset)
                        }
                    }
                }
            },
        };
        if self.dialect.has(Switch::ThumbBit) && self.is_thumb(name) {
            value.offset = value.offset.wrapping_add(1);
        }
        Ok(Some(if value.base == Base::Absolute { Value { base: self.plain(), ..value } } else { value }))
    }

    fn is_first_given_as_option(&self, name: &str) -> bool {
        let first = self.program.assignments_to(name).first().map(|&id| &self.program.assignments[id]);
        self.state.symbols.contains_key(name)
            && first.is_some_and(|first| first.target.place.source.provenance == Provenance::CommandLine)
    }

    pub fn is_thumb(&self, name: &str) -> bool {
        self.state.symbols.get(name).map_or_else(|| self.objects.is_thumb(name), |symbol| symbol.is_thumb)
    }

    fn section_property(&mut self, property: SectionProperty, name: &str, whole: &'p Expression) -> Evaluated<'p> {
        let Some(id) = self.program.output_named(name.as_bytes(), self.state) else {
            let is_measure = matches!(property, SectionProperty::Size | SectionProperty::Alignment);
            let may_be_absent = property == SectionProperty::Size && self.dialect.has(Switch::EmptySections);
            return if may_be_absent || (is_measure && self.stage < Stage::Final) {
                Ok(Value::number(0))
            } else {
                Err(Failure::Unknown(whole))
            };
        };
        let placed = &self.state.outputs[id];
        match property {
            SectionProperty::Address if placed.has_address => Ok(Value { offset: 0, base: Base::Output(id) }),
            SectionProperty::LoadAddress if placed.has_load_address => {
                Ok(Value::absolute(placed.stated_load_address()))
            }
            SectionProperty::Size if self.section == Some(id) && self.dialect.has(Switch::OwnSize) => {
                Ok(Value::number(self.dot.wrapping_sub(placed.address)))
            }
            SectionProperty::Size if placed.exists() => Ok(Value::number(self.state.span_of(id))),
            SectionProperty::Alignment if placed.exists() => Ok(Value::number(placed.alignment())),
            SectionProperty::Size | SectionProperty::Alignment => Ok(Value::number(0)),
            _ => Err(Failure::Unknown(whole)),
        }
    }

    fn unary(&mut self, operator: Unary, operand: Value) -> Value {
        let address = self.state.address_of_value(operand);
        self.read_dot |= matches!(operator, Unary::AlignDot | Unary::Next);
        self.follows_dot = match operator {
            Unary::AlignDot => true,
            Unary::Absolute | Unary::Next => false,
            _ => self.follows_dot,
        };
        let is_plain = self.dialect.has(Switch::AddressArithmetic) && operator != Unary::DataSegmentEnd;
        let operand =
            if is_plain && matches!(operand.base, Base::Output(_)) { Value::absolute(address) } else { operand };
        match operator {
            Unary::Negate => Value { offset: operand.offset.wrapping_neg(), ..operand },
            Unary::Not => Value { offset: (operand.offset == 0).into(), ..operand },
            Unary::Complement => Value { offset: !operand.offset, ..operand },
            Unary::Absolute => {
                self.read_dot = false;
                Value::absolute(address)
            }
            Unary::AlignDot => self.local(align_up(self.dot, operand.offset)),
            Unary::Next => Value::absolute(align_up(self.dot, address)),
            Unary::Log2Ceil => Value::number(log2_ceil(operand.offset).into()),
            Unary::DataSegmentEnd => {
                self.state.data_segment.end(address, self.stage);
                operand
            }
        }
    }

    /// An address that is moved or masked by a number stays in its section.
    fn binary_on_addresses(
        &mut self,
        operator: Binary,
        left: Value,
        right: Value,
        whole: &'p Expression,
    ) -> Evaluated<'p> {
        let [a, b] = [left, right].map(|value| Value::absolute(self.state.address_of_value(value)));
        let result = self.binary(operator, a, b, whole)?;
        let moves = matches!(operator, Binary::Add | Binary::And | Binary::Or | Binary::Xor);
        let section = match (left.base, right.base) {
            (Base::Output(_), Base::Output(_)) => None,
            (Base::Output(id), _) if moves || matches!(operator, Binary::Subtract | Binary::Align) => Some(id),
            (_, Base::Output(id)) if moves => Some(id),
            _ => None,
        };
        Ok(section.map_or(result, |id| Value {
            offset: result.offset.wrapping_sub(self.state.outputs[id].address),
            base: Base::Output(id),
        }))
    }

    fn binary(&mut self, operator: Binary, left: Value, right: Value, whole: &'p Expression) -> Evaluated<'p> {
        let has_offset = matches!((left.base, right.base), (Base::Output(_), _) | (_, Base::Output(_)));
        if has_offset && self.dialect.has(Switch::AddressArithmetic) {
            return self.binary_on_addresses(operator, left, right, whole);
        }
        // Offsets meet as they are when they share a base or one is a number. Otherwise both become addresses.
        let (a, b, base, are_alike) = match (left.base, right.base) {
            (one, other) if one == other => (left.offset, right.offset, one, true),
            (Base::Number, base) | (base, Base::Number) => (left.offset, right.offset, base, false),
            _ => {
                self.follows_dot = false;
                (self.state.address_of_value(left), self.state.address_of_value(right), Base::Absolute, true)
            }
        };
        // Arithmetic on two addresses gives a number; on an address and a number, an address.
        let sum_base = if are_alike { self.plain() } else { base };
        let arithmetic = |offset| Value { offset, base: sum_base };
        let next_page = align_up(self.dot, self.state.settings.max_page_size);
        let truth = |holds: bool| Value::number(holds.into());
        Ok(match operator {
            Binary::Divide | Binary::Remainder if b == 0 && self.stage <= Stage::Trial => arithmetic(0),
            Binary::Divide | Binary::Remainder if b == 0 => {
                return Err(Failure::Error(error_at(&whole.place, "division by zero")));
            }
            Binary::Add => arithmetic(a.wrapping_add(b)),
            Binary::Subtract => arithmetic(a.wrapping_sub(b)),
            Binary::Multiply => arithmetic(a.wrapping_mul(b)),
            Binary::Divide if self.dialect.has(Switch::UnsignedDivision) => arithmetic(a / b),
            Binary::Remainder if self.dialect.has(Switch::UnsignedDivision) => arithmetic(a % b),
            Binary::Divide => arithmetic((a as i64).wrapping_div(b as i64) as u64),
            Binary::Remainder => arithmetic((a as i64).wrapping_rem(b as i64) as u64),
            Binary::ShiftLeft => arithmetic(a.wrapping_shl(b as u32)),
            Binary::ShiftRight => arithmetic(a.wrapping_shr(b as u32)),
            Binary::And => arithmetic(a & b),
            Binary::Or => arithmetic(a | b),
            Binary::Xor => arithmetic(a ^ b),
            Binary::Equal => truth(a == b),
            Binary::NotEqual => truth(a != b),
            Binary::Less => truth(a < b),
            Binary::LessOrEqual => truth(a <= b),
            Binary::Greater => truth(a > b),
            Binary::GreaterOrEqual => truth(a >= b),
            Binary::LogicalAnd => truth(a != 0 && b != 0),
            Binary::LogicalOr => truth(a != 0 || b != 0),
            Binary::Min => Value { offset: a.min(b), base },
            Binary::Max => Value { offset: a.max(b), base },
            Binary::Align => Value { offset: align_up(a, b), base },
            Binary::DataSegmentAlign if self.dialect.has(Switch::DataSegment) => {
                let page_size = 1 << log2_ceil(a).min(63);
                Value::absolute(self.state.data_segment.start_at(align_up(self.dot, page_size), self.stage))
            }
            Binary::DataSegmentRelroEnd if self.dialect.has(Switch::DataSegment) => {
                Value::absolute(self.state.data_segment.relro_end(0, next_page, self.stage))
            }
            Binary::DataSegmentAlign => Value::absolute(self.state.data_segment.start(self.dot, a, b, self.stage)),
            Binary::DataSegmentRelroEnd => Value::absolute(self.state.data_segment.relro_end(a, b, self.stage)),
        })
    }
}

impl State {
    pub(crate) fn address_of_value(&self, value: Value) -> u64 {
        match value.base {
            Base::Output(id) => self.outputs[id].address.wrapping_add(value.offset),
            Base::Number | Base::Absolute => value.offset,
        }
    }

    fn note_read_of_dropped(&mut self, name: &str, place: &Place, stage: Stage) {
        if stage == Stage::Final {
            self.reads_of_dropped.push((name.to_owned(), place.clone()));
        }
    }
}

fn log2_ceil(value: u64) -> u32 {
    u64::BITS - value.saturating_sub(1).leading_zeros()
}
