//! From a template to plain statements: operands are filled in, and comments are taken out.

use tsugi_base::{Id, Result, bail};

use crate::control::{Assembly, Operand};
use crate::ir::GlobalId;
use crate::register::Reg;

/// Clang has turned `%0` into `$0`, `%z0` into `${0:z}`, `%=` into `${:uid}` and `$` into `$$`.
pub fn fill(assembly: &Assembly<Reg>, function: GlobalId) -> Result<String> {
    let (mut text, mut rest) = (String::new(), &assembly.template[..]);
    while let Some((before, after)) = rest.split_once('$') {
        text += before;
        let reference;
        (reference, rest) = match after.strip_prefix('{').and_then(|inner| inner.split_once('}')) {
            Some(parts) => parts,
            None if after.starts_with('$') => after.split_at(1),
            None => after.split_at(after.find(|next: char| !next.is_ascii_digit()).unwrap_or(after.len())),
        };
        text += &match reference {
            "$" => "$".into(),
            // Equal lengths keep two pairs of numbers from running into the same digits.
            ":uid" => format!("{}{:05}", function.index() + 1, assembly.serial),
            _ => operand(assembly, reference)?,
        };
    }
    Ok(text + rest)
}

fn operand(assembly: &Assembly<Reg>, reference: &str) -> Result<String> {
    let (index, modifier) = reference.split_once(':').unwrap_or((reference, ""));
    let Some(operand) = index.parse().ok().and_then(|index: usize| assembly.operands.get(index)) else {
        bail!("`%{index}` is not an operand");
    };
    Ok(match (operand, modifier) {
        (Operand::Immediate(text), "z") if text == "0" => "zero".into(),
        (Operand::Immediate(text), "" | "z" | "c") => text.clone(),
        (Operand::Immediate(text), "n") => format!("(-({text}))"),
        (Operand::Immediate(_), "i") => "i".into(),
        (Operand::Memory(address), "") => format!("0({address})"),
        (
            Operand::Output(register, _) | Operand::Input(register, _) | Operand::Tied(register, _),
            "" | "z" | "i" | "N",
        ) => match modifier {
            "i" => String::new(),
            "N" => register.0.to_string(),
            _ => register.to_string(),
        },
        _ => bail!("the modifier of `%{modifier}{index}` is not supported"),
    })
}

/// A line break or `;` ends a statement. Comments start with `#` or `//`, or are those of C.
pub fn statements(mut text: &str) -> Vec<String> {
    let mut statements = vec![String::new()];
    while let Some(next) = text.chars().next() {
        let current = statements.last_mut().expect("there is always one");
        let until =
            |end: &str, from: usize| text[from..].find(end).map_or(text.len(), |length| from + length + end.len());
        let length = match next {
            '\n' | '\r' | ';' => {
                statements.push(String::new());
                1
            }
            '"' => {
                *current += &text[..until("\"", 1)];
                until("\"", 1)
            }
            _ if next == '#' || text.starts_with("//") => text.find('\n').unwrap_or(text.len()),
            _ if text.starts_with("/*") => {
                current.push(' ');
                until("*/", 2)
            }
            _ => {
                current.push(next);
                next.len_utf8()
            }
        };
        text = &text[length..];
    }
    statements
}
