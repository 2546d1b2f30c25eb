//! Names come from users' files, and must neither give orders to a terminal nor start a line of their own.
//!
//! Everything that is printed passes through [`lines`] at least. A listing builds each line with [`add_line!`], or
//! passes each name through [`line`], since only it can tell its own line ends from a name's.
//!
//! [`add_line!`]: crate::add_line

use std::borrow::Cow;

/// Control codes, and the marks that make text run the other way.
fn is_control(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Shows each control code as its picture, such as ␛.
pub fn line(text: &str) -> Cow<'_, str> {
    except(text, &[])
}

/// Like [`line`], but line ends and tabs stay.
pub fn lines(text: &str) -> Cow<'_, str> {
    except(text, &['\n', '\t'])
}

/// Escapes the control codes in JSON that has no white space of its own. JSON itself asks only for those below a space.
pub fn json(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        match is_control(letter) {
            true => escaped += &format!("\\u{:04x}", u32::from(letter)),
            false => escaped.push(letter),
        }
    }
    escaped
}

pub(crate) fn except<'t>(text: &'t str, kept: &[char]) -> Cow<'t, str> {
    let is_replaced = |letter| is_control(letter) && !kept.contains(&letter);
    if !text.contains(is_replaced) {
        return text.into();
    }
    text.chars().map(|letter| if is_replaced(letter) { picture(letter) } else { letter }).collect()
}

fn picture(control: char) -> char {
    let of_c0 = (control < ' ').then(|| char::from_u32(u32::from('␀') + u32::from(control)));
    of_c0.flatten().unwrap_or(char::REPLACEMENT_CHARACTER)
}

/// Appends one formatted line to a `String`, whatever the names in it hold.
#[macro_export]
macro_rules! add_line {
    ($text:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $text.push_str(&$crate::printable::line(&line));
        $text.push('\n');
    }};
}

#[cfg(test)]
mod tests {
    use super::{line, lines};

    #[test]
    fn control_codes_become_pictures_and_other_text_stays() {
        assert_eq!(line("é\x1b[31m\r\n\t\x7f\u{9b}\u{202e}"), "é␛[31m␍␊␉���");
        assert_eq!(lines("a\tb\x07\n"), "a\tb␇\n");
    }
}
