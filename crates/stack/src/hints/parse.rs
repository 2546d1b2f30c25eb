//! The text of a hints file.

use std::ops::Range;

use super::{Hint, HintError, HintErrorKind, Statement, Word};

pub fn hints(text: &str) -> Result<Vec<Hint>, Vec<HintError>> {
    let (mut hints, mut errors) = (Vec::new(), Vec::new());
    let mut start = text.len() - text.trim_start_matches('\u{feff}').len();
    for line in text[start..].split_inclusive(['\n', '\r']) {
        match words(line, start).and_then(|words| hint(&words)) {
            Ok(hint) => hints.extend(hint),
            Err(error) => errors.push(error),
        }
        start += line.len();
    }
    if errors.is_empty() { Ok(hints) } else { Err(errors) }
}

pub fn ends_a_word(character: char) -> bool {
    character.is_whitespace() || matches!(character, '=' | '#' | ',' | '"')
}

enum Token {
    Word(Word),
    Equals(Range<usize>),
}

fn words(line: &str, line_start: usize) -> Result<Vec<Token>, HintError> {
    let mut tokens = Vec::new();
    let mut rest = line;
    loop {
        rest = rest.trim_start_matches(|character: char| character.is_whitespace() || character == ',');
        let start = line_start + line.len() - rest.len();
        let word = |text: &str, length| (Token::Word(Word { text: text.into(), span: start..start + length }), length);
        let (token, length) = match rest.chars().next() {
            None | Some('#') => return Ok(tokens),
            Some('=') => (Token::Equals(start..start + 1), 1),
            Some('"') => {
                let unclosed = HintErrorKind::UnclosedQuote.at(&(start..start + 1));
                let (text, _) = rest[1..].split_once('"').ok_or(unclosed)?;
                word(text, text.len() + 2)
            }
            Some(_) => {
                let length = rest.find(ends_a_word).unwrap_or(rest.len());
                word(&rest[..length], length)
            }
        };
        tokens.push(token);
        rest = &rest[length..];
    }
}

fn hint(tokens: &[Token]) -> Result<Option<Hint>, HintError> {
    let (mut subjects, mut values) = (Vec::new(), None::<Vec<Word>>);
    for token in tokens {
        match token {
            Token::Word(word) => values.as_mut().unwrap_or(&mut subjects).push(word.clone()),
            Token::Equals(_) if values.is_none() && !subjects.is_empty() => values = Some(Vec::new()),
            Token::Equals(span) => return Err(HintErrorKind::StrayEquals.at(span)),
        }
    }
    if subjects.is_empty() {
        return Ok(None);
    }
    let keyword = subjects.remove(0);
    let misshapen = |form| HintErrorKind::Form(form).at(&keyword.span);
    let one_number = |form| match values.as_deref() {
        Some([value]) => number(value),
        _ => Err(misshapen(form)),
    };
    let statement = match keyword.text.as_str() {
        "calls" => Statement::Calls(values.clone().ok_or(misshapen("calls FUNCTION = TARGET..."))?),
        "recursion" => match one_number("recursion FUNCTION... = DEPTH")? {
            0 => return Err(HintErrorKind::ZeroDepth.at(&keyword.span)),
            depth => Statement::Recursion(depth),
        },
        "frame" => Statement::Frame(one_number("frame FUNCTION = BYTES")?),
        "task" => Statement::Task(values.as_ref().map(|_| one_number("task FUNCTION = BYTES")).transpose()?),
        "priority" => Statement::Priority(one_number("priority HANDLER... = NUMBER")?),
        "installed" => {
            let handlers = values.clone().filter(|_| subjects.is_empty());
            let statement = Statement::Installed(handlers.ok_or(misshapen("installed = HANDLER..."))?);
            return Ok(Some(Hint { subjects, statement }));
        }
        _ => return Err(HintErrorKind::UnknownKeyword(keyword.text).at(&keyword.span)),
    };
    if subjects.is_empty() {
        return Err(HintErrorKind::NoFunction.at(&keyword.span));
    }
    Ok(Some(Hint { subjects, statement }))
}

fn number(word: &Word) -> Result<u64, HintError> {
    let (digits, unit) = match (word.text.strip_suffix(['K', 'k']), word.text.strip_suffix('M')) {
        (Some(digits), _) => (digits, 1 << 10),
        (_, Some(digits)) => (digits, 1 << 20),
        _ => (word.text.as_str(), 1),
    };
    let (digits, radix) = digits.strip_prefix("0x").map_or((digits, 10), |digits| (digits, 16));
    let value = u32::from_str_radix(digits, radix).map(|value| u64::from(value) * unit);
    value.map_err(|_| HintErrorKind::NotANumber(word.text.clone()).at(&word.span))
}
