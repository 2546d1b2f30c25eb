//! Expressions, with the precedence of GNU as: `*`, `/`, `%` and shifts bind tightest, then `|`, `&` and `^`, and then sums.

use tsugi_base::{Result, bail};

use super::Session;
use crate::symbol::Symbol;
use crate::words::{Address, Base};

const MAX_DEPTH: u32 = 64;
const LEVELS: [&[&str]; 3] = [&["+", "-"], &["|", "&", "^"], &["*", "/", "%", "<<", ">>"]];

#[derive(Clone, Copy)]
pub struct Value {
    pub symbol: Option<Symbol>,
    pub number: i64,
}

pub fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric()
        || !character.is_ascii() && !character.is_whitespace()
        || "_.$".contains(character)
}

/// A number that is a word, whether read as signed or as unsigned.
pub fn word(number: i64) -> Result<i32> {
    if !(-0x8000_0000..=0xffff_ffff).contains(&number) {
        bail!("{number} does not fit 32 bits");
    }
    Ok(number as i32)
}

impl Session<'_> {
    pub(super) fn value(&mut self, mut text: &str) -> Result<Value> {
        let value = self.binary(&mut text, 0, 0)?;
        if !text.trim().is_empty() {
            bail!("`{}` is not understood", text.trim());
        }
        Ok(value)
    }

    pub(super) fn number(&mut self, text: &str) -> Result<i64> {
        match self.value(text)? {
            Value { symbol: None, number } => Ok(number),
            _ => bail!("`{text}` is not a number"),
        }
    }

    pub(super) fn address(&mut self, text: &str) -> Result<Address> {
        match self.value(text)? {
            Value { symbol: Some(symbol), number } => Ok(Address { base: Base::Symbol(symbol), offset: word(number)? }),
            _ => bail!("`{text}` is not a label or a symbol"),
        }
    }

    fn binary(&mut self, text: &mut &str, level: usize, depth: u32) -> Result<Value> {
        let Some(operators) = LEVELS.get(level) else { return self.unary(text, depth) };
        let mut left = self.binary(text, level + 1, depth)?;
        while let Some(&operator) = operators.iter().find(|&operator| text.trim_start().starts_with(operator)) {
            *text = &text.trim_start()[operator.len()..];
            left = apply(operator, left, self.binary(text, level + 1, depth)?)?;
        }
        Ok(left)
    }

    fn unary(&mut self, text: &mut &str, depth: u32) -> Result<Value> {
        if depth > MAX_DEPTH {
            bail!("an expression is nested more than {MAX_DEPTH} deep");
        }
        let number = |number| Value { symbol: None, number };
        let mut characters = text.trim_start().chars();
        let first = characters.next();
        let (whole, mut rest) = (text.trim_start(), characters.as_str());
        let value = match first {
            Some('+') => self.unary(&mut rest, depth + 1)?,
            Some('-') => apply("-", number(0), self.unary(&mut rest, depth + 1)?)?,
            Some('~') => apply("^", number(-1), self.unary(&mut rest, depth + 1)?)?,
            Some('(') => {
                let value = self.binary(&mut rest, 0, depth + 1)?;
                let Some(after) = rest.trim_start().strip_prefix(')') else { bail!("a `)` is missing") };
                rest = after;
                value
            }
            Some('\'') if matches!(rest.as_bytes(), [b' '..=b'[' | b']'..=b'~', b'\'', ..]) => {
                let code = rest.as_bytes()[0];
                rest = &rest[2..];
                number(code.into())
            }
            Some('"') => {
                let Some((name, after)) =
                    rest.split_once('"').filter(|(name, _)| !name.is_empty() && !name.contains(['\0', '\n', '\\']))
                else {
                    bail!("a name in quotes is not understood");
                };
                rest = after;
                Value { symbol: Some(self.code.facts.library_symbol(name)), number: 0 }
            }
            Some(first) if is_in_name(first) => {
                let name;
                (name, rest) = whole.split_at(whole.find(|next| !is_in_name(next)).unwrap_or(whole.len()));
                self.atom(name)?
            }
            _ => bail!("a number or a name should stand at `{whole}`"),
        };
        *text = rest;
        Ok(value)
    }

    fn atom(&mut self, name: &str) -> Result<Value> {
        let label_number = name.strip_suffix(['b', 'f']).and_then(|digits| digits.parse().ok());
        let symbol = match (label_number, self.assembler.constants.get(name)) {
            (Some(number), _) => self.numbered_label(number, name.ends_with('f'))?,
            (_, Some(&number)) => return Ok(Value { symbol: None, number }),
            _ if name == "." => self.here(),
            _ if name.starts_with(|first: char| first.is_ascii_digit()) => {
                return Ok(Value { symbol: None, number: literal(name)? });
            }
            _ => self.code.facts.library_symbol(name),
        };
        Ok(Value { symbol: Some(symbol), number: 0 })
    }
}

/// It may end as a constant of C does, since macros are shared with C.
fn literal(text: &str) -> Result<i64> {
    let lower = text.to_ascii_lowercase();
    let digits = lower.trim_end_matches(['u', 'l']);
    let (digits, radix) = match (digits.strip_prefix("0x"), digits.strip_prefix("0b")) {
        (Some(digits), _) => (digits, 16),
        (_, Some(digits)) => (digits, 2),
        _ => (digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    let Ok(number) = u64::from_str_radix(digits, radix) else { bail!("`{text}` is not a number") };
    Ok(number as i64)
}

fn apply(operator: &str, left: Value, right: Value) -> Result<Value> {
    let symbol = match (operator, left.symbol, right.symbol) {
        (_, None, None) => None,
        ("+" | "-", symbol, None) | ("+", None, symbol) => symbol,
        _ => bail!("only a number can be added to a symbol or taken from it"),
    };
    let (left, right) = (left.number, right.number);
    let amount = u32::try_from(right).ok();
    let number = match operator {
        "+" => Some(left.wrapping_add(right)),
        "-" => Some(left.wrapping_sub(right)),
        "*" => Some(left.wrapping_mul(right)),
        "/" => left.checked_div(right),
        "%" => left.checked_rem(right),
        "|" => Some(left | right),
        "&" => Some(left & right),
        "^" => Some(left ^ right),
        "<<" => amount.and_then(|amount| left.checked_shl(amount)),
        _ => amount.and_then(|amount| (left as u64).checked_shr(amount)).map(|number| number as i64),
    };
    let Some(number) = number else { bail!("`{left} {operator} {right}` has no value") };
    Ok(Value { symbol, number })
}
