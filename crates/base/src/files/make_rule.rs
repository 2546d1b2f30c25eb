//! Dependency files. Make has no general way to quote a name: each character has a rule of its own, which differs
//! between a target and a prerequisite. Ninja reads these files too, so a name stays plain wherever Make allows it.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::{Result, bail};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    Target,
    /// Here Make looks for a variable's assignment.
    FirstPrerequisite,
    LaterPrerequisite,
}

/// Each input is also a target of its own, so that deleting one does not stop Make.
pub fn text(output: &Path, inputs: &[PathBuf]) -> Result<Vec<u8>> {
    let mut text = [&spell(output, Position::Target)?, &b":"[..]].concat();
    for (index, input) in inputs.iter().enumerate() {
        let position = if index == 0 { Position::FirstPrerequisite } else { Position::LaterPrerequisite };
        text.extend([&b" \\\n  "[..], &spell(input, position)?].concat());
    }
    text.push(b'\n');
    for input in inputs {
        text.extend([&b"\n"[..], &spell(input, Position::Target)?, b":\n"].concat());
    }
    Ok(text)
}

fn spell(path: &Path, position: Position) -> Result<Vec<u8>> {
    let name = path.as_os_str().as_encoded_bytes();
    if name.contains(&b'\n') || (name.ends_with(b")") && name.contains(&b'(')) {
        bail!(
            "the dependency file cannot name {path:?}: Make takes no line break in a name, and no `(...)` at its end"
        );
    }
    let is_directive = ["define", "undefine", "export", "unexport", "override", "private"].iter().any(|it| path == *it);
    let mut text = if is_directive { b"./".to_vec() } else { Vec::new() };
    for (index, byte) in as_wildcard(name).into_iter().enumerate() {
        // How often Make takes quoting off before this character. Each time halves the backslashes.
        let rounds = match byte {
            // Make for Windows knows a drive's letter, and would keep a backslash there.
            b':' if cfg!(windows) && index == 1 => 0,
            b' ' | b'\t' | b'#' | b':' => 1,
            b'%' if position == Position::Target => 1,
            b'|' if position != Position::Target => 1,
            b';' => 2,
            _ => 0,
        };
        for _ in 0..rounds {
            let backslashes = text.iter().rev().take_while(|&&byte| byte == b'\\').count();
            text.resize(text.len() + backslashes + 1, b'\\');
        }
        match byte {
            b'$' => text.extend(b"$$"),
            b'=' if position != Position::LaterPrerequisite => text.extend(b"$(strip =)"),
            _ => text.push(byte),
        }
    }
    // `&:` would group the targets.
    text.extend((position == Position::Target && name.ends_with(b"&")).then_some(b' '));
    Ok(text)
}

/// Make expands wildcards in names. One also hides a `~` at the start, and a blank or a backslash at the end.
fn as_wildcard(name: &[u8]) -> Vec<u8> {
    let start = name.len() - name.trim_start_with(|letter| matches!(letter, '.' | '/')).len();
    let needs_brackets = |index: usize| match name[index] {
        b'~' => index == start,
        b' ' | b'\t' | b'\\' => index == name.len() - 1,
        _ => false,
    };
    if name.find_byteset("*?[").is_none() && !(0..name.len()).any(needs_brackets) {
        return name.to_vec();
    }
    let mut pattern = Vec::new();
    for (index, &byte) in name.iter().enumerate() {
        let quoted = if b"*?[\\".contains(&byte) { &[b'\\', byte][..] } else { &[byte] };
        pattern.extend(if needs_brackets(index) { [b"[", quoted, b"]"].concat() } else { quoted.to_vec() });
    }
    pattern
}
