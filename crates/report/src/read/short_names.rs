//! Template instances have names of thousands of letters, which would bury the sentence around them.
//! So do the paths of objects, where a build system names each from the root.

use std::borrow::Cow;

use hashbrown::HashMap;

use crate::record::Report;

const LONG: usize = 72;
const LONG_PATH: usize = 40;
/// More folders than this are not tried for telling two files apart.
const MOST_FOLDERS: usize = 16;

impl Report {
    /// A long path is then shown from the object's own folder on, or from as far up as tells it from all others.
    pub fn shorten_paths(&mut self) {
        let mut counts = HashMap::<&str, usize>::new();
        let paths = || self.files.iter().map(|file| if file.archive.is_none() { &*file.name } else { "" });
        paths().flat_map(tails).for_each(|tail| *counts.entry(tail).or_default() += 1);
        let hidden_bytes = |path| {
            let tail = tails(path).find(|tail| counts[tail] == 1)?;
            Some(path.len() - tail.len()).filter(|&hidden| path.len() > LONG_PATH && hidden > "...".len())
        };
        let hidden = Vec::from_iter(paths().map(hidden_bytes));
        drop(counts);
        self.files.iter_mut().zip(hidden).for_each(|(file, hidden)| file.hidden_bytes = hidden.unwrap_or(0));
    }
}

/// Like `/b/c.o`, and then `/a/b/c.o`.
fn tails(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices(['/', '\\']).skip(1).take(MOST_FOLDERS).map(|(at, _)| &path[at..])
}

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
