//! Template instances have names of thousands of letters, which would bury the sentence around them.

use std::borrow::Cow;

const LONG: usize = 72;

/// A long name with `...` for what is in its brackets. Rust's leading `<T as Trait>` keeps one level.
pub fn shorten(name: &str) -> Cow<'_, str> {
    if name.len() <= LONG {
        return name.into();
    }
    let (mut short, mut depth, mut shown_depth) = (String::new(), 0usize, usize::from(name.starts_with('<')));
    for (at, letter) in name.char_indices() {
        let before = &name[..at];
        let is_operator = |signs: &[char]| before.trim_end_matches(signs).ends_with("operator");
        match letter {
            '<' if is_operator(&['<']) => short.extend((depth <= shown_depth).then_some(letter)),
            '>' if is_operator(&['>', '<', '=']) || before.ends_with('-') => {
                short.extend((depth <= shown_depth).then_some(letter))
            }
            '<' | '(' => {
                short.extend((depth <= shown_depth).then_some(letter));
                short += if depth == shown_depth && !name[at + 1..].starts_with(')') { "..." } else { "" };
                depth += 1;
            }
            '>' | ')' if depth > 0 => {
                depth -= 1;
                short.extend((depth <= shown_depth).then_some(letter));
                shown_depth = shown_depth.min(depth);
            }
            _ => short.extend((depth <= shown_depth).then_some(letter)),
        }
    }
    if depth == 0 { short.into() } else { name.into() }
}

#[cfg(test)]
mod tests {
    use super::shorten;

    #[test]
    fn only_what_is_in_brackets_goes() {
        let long = "a_type_with_a_long_name".repeat(4);
        for (name, short) in [
            ("max<int>(int, int)".to_owned(), "max<int>(int, int)"),
            (format!("std::map<{long}, less<int> >::clear()"), "std::map<...>::clear()"),
            (format!("std::operator<< <{long}>(ostream&)"), "std::operator<< <...>(...)"),
            (format!("ptr<{long}>::operator->() const"), "ptr<...>::operator->() const"),
            (format!("<Vec<{long}> as Drop>::drop::<u8>"), "<Vec<...> as Drop>::drop::<...>"),
        ] {
            assert_eq!(shorten(&name), short);
        }
    }
}
