//! The comments by which a script silences a warning: `/* tsugi: no-lint=NAME,NAME and the reason */`.

use bstr::ByteSlice;

use super::Place;

const MARKER: &str = "tsugi:";

/// How far from a place the comment is looked for. A generated script may be one endless line.
const REACH: usize = 4096;

impl Place {
    /// Whether a comment on this place's first line, or alone on the line above, names the warning.
    pub fn silences(&self, name: &str) -> bool {
        let (before, after) = self.source.text.as_bytes().split_at(self.range.start);
        let mut above = before[before.len().saturating_sub(REACH)..].rsplit_str("\n");
        let below = after[..after.len().min(REACH)].lines().next();
        let own_line = [above.next(), below];
        let line_above = above.next().filter(|line| is_only_a_comment(line.trim_ascii()));
        own_line.into_iter().chain([line_above]).flatten().any(|line| names(line, name))
    }
}

/// A comment behind a statement is about that statement, not about the next.
fn is_only_a_comment(line: &[u8]) -> bool {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    line.starts_with(b"#") || (line.starts_with(b"/*") && line.find("*/") == Some(line.len() - 2))
}

fn names(line: &[u8], name: &str) -> bool {
    line.find_iter(MARKER).any(|start| {
        let list = line[start + MARKER.len()..].trim_ascii_start().strip_prefix(b"no-lint");
        let Some(mut list) = list.and_then(|rest| rest.trim_ascii_start().strip_prefix(b"=")) else { return false };
        loop {
            list = list.trim_ascii_start();
            let length = list.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'-').count();
            if &list[..length] == name.as_bytes() {
                return true;
            }
            let Some(rest) = list[length..].trim_ascii_start().strip_prefix(b",") else { return false };
            list = rest;
        }
    })
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::super::{Place, Source};

    fn is_silenced(text: &str) -> bool {
        let start = text.find("HERE").unwrap();
        Place { source: Source::of_file(Path::new("a.ld"), text.into()).into(), range: start..start + 4 }
            .silences("a-b")
    }

    #[test]
    fn a_comment_counts_on_its_line_or_alone_on_the_line_above() {
        for text in [
            "HERE /* tsugi: no-lint=a-b */",
            "/*tsugi:no-lint=a-b*/ HERE",
            "x\n\t/* tsugi: no-lint = c , a-b because of é */\r\n  x HERE\r\n",
            "\u{feff}# tsugi: no-lint=a-b\nHERE",
        ] {
            assert!(is_silenced(text), "{text}");
        }
        for text in [
            "HERE /* tsugi: no-lint=a-bc,a */",
            "HERE /* tsugi: no-lint=c but not a-b */",
            "HERE\n/* tsugi: no-lint=a-b */",
            "x /* tsugi: no-lint=a-b */\nHERE",
            "/* tsugi: no-lint=a-b */ x /* y */\nHERE",
            "/* tsugi: no-lint=a-b */\n\nHERE",
            "/*/\nHERE tsugi:",
        ] {
            assert!(!is_silenced(text), "{text}");
        }
    }
}
