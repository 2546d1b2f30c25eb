//! Markdown for a pull request's comment or a job's summary.
//!
//! Names come from users' files. Each is set as code, where it cannot be a link, a mention, a tag or a table's edge.

/// A table whose cells are Markdown already. The first `numbers` columns are aligned to the right.
pub fn table(heading: &[String], rows: impl Iterator<Item = Vec<String>>, numbers: usize) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let rule = (0..heading.len()).map(|column| if column < numbers { "---:" } else { "---" }.to_owned());
    [heading.to_vec(), rule.collect()].into_iter().chain(rows).map(line).collect()
}

pub fn code(name: &str) -> String {
    if name.trim().is_empty() {
        return name.to_owned();
    }
    if !name.contains(['`', '|', '\\']) {
        return format!("`{name}`");
    }
    // Renderers disagree on how these are escaped between backticks in a table.
    let escape = |letter: char| match letter.is_ascii_punctuation() {
        true => format!("&#{};", u32::from(letter)),
        false => letter.into(),
    };
    format!("<code>{}</code>", name.chars().map(escape).collect::<String>())
}

/// One of our sentences, in which names may stand between backticks or bare.
pub fn sentence(text: &str) -> String {
    let mut marked = String::new();
    let mut add = |piece: &str| {
        // Two spans that touch would read as one with a longer fence.
        if marked.ends_with('`') && piece.starts_with('`') {
            marked.push(' ');
        }
        marked += piece;
    };
    for (index, piece) in text.split('`').enumerate() {
        if index % 2 == 1 {
            add(&code(piece));
            continue;
        }
        for spaced in piece.split_inclusive(' ') {
            let word = spaced.trim_end_matches([' ', ',', ':', ';']);
            add(&if is_plain(word) { word.to_owned() } else { code(word) });
            add(&spaced[word.len()..]);
        }
    }
    marked
}

fn is_plain(word: &str) -> bool {
    let is_number = word.chars().all(|letter| letter.is_ascii_digit() || ",.%+-".contains(letter));
    is_number || word == "->" || word.chars().all(char::is_alphanumeric)
}

/// What a reviewer must see first.
pub fn failed_gates(failures: &[String]) -> String {
    failures.iter().map(|failure| format!("**Failed:** {}\n\n", sentence(failure))).collect()
}

#[cfg(test)]
mod tests {
    use super::sentence;

    #[test]
    fn only_words_and_numbers_stay_outside_code() {
        for (text, marked) in [
            ("new, kept by `f<T>` in lib.a(x.o): 1,024 -> 0x10", "new, kept by `f<T>` in `lib.a(x.o)`: 1,024 -> 0x10"),
            ("@all <b> [a](b) www.a.b #1", "`@all` `<b>` `[a](b)` `www.a.b` `#1`"),
            ("`a|b` c\\", "<code>a&#124;b</code> <code>c&#92;</code>"),
            ("`a``<i>`<b>`", "`a` `<i>` `<b>`"),
        ] {
            assert_eq!(sentence(text), marked);
        }
    }
}
