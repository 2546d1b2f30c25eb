//! The codes of operators and of built-in types.

/// Each code, its symbol, and how many operands it takes.
#[rustfmt::skip]
const OPERATORS: &[(&str, &str, u8)] = &[
    ("ps", "+", 1), ("ng", "-", 1), ("ad", "&", 1), ("de", "*", 1), ("co", "~", 1), ("nt", "!", 1),
    ("pp", "++", 1), ("mm", "--", 1), ("dl", "delete", 1), ("da", "delete[]", 1), ("aw", "co_await", 1),
    ("sz", "sizeof", 1), ("az", "alignof", 1), ("at", "alignof", 1), ("tw", "throw", 1),
    ("pl", "+", 2), ("mi", "-", 2), ("ml", "*", 2), ("dv", "/", 2), ("rm", "%", 2),
    ("an", "&", 2), ("or", "|", 2), ("eo", "^", 2), ("ls", "<<", 2), ("rs", ">>", 2),
    ("pL", "+=", 2), ("mI", "-=", 2), ("mL", "*=", 2), ("dV", "/=", 2), ("rM", "%=", 2),
    ("aN", "&=", 2), ("oR", "|=", 2), ("eO", "^=", 2), ("lS", "<<=", 2), ("rS", ">>=", 2),
    ("eq", "==", 2), ("ne", "!=", 2), ("lt", "<", 2), ("gt", ">", 2), ("le", "<=", 2), ("ge", ">=", 2),
    ("ss", "<=>", 2), ("aa", "&&", 2), ("oo", "||", 2), ("aS", "=", 2), ("cm", ",", 2),
    ("dt", ".", 2), ("ds", ".*", 2), ("pt", "->", 2), ("pm", "->*", 2), ("cl", "()", 2), ("ix", "[]", 2),
    ("qu", "?", 3), ("nw", "new", 3), ("na", "new[]", 3),
];

/// The symbol, and the number of operands.
pub fn operator(code: &str) -> Option<(&'static str, u8)> {
    OPERATORS.iter().find(|(own, ..)| *own == code).map(|&(_, symbol, operands)| (symbol, operands))
}

/// The type whose code starts `text`, and the length of that code.
pub fn built_in_type(text: &[u8]) -> Option<(&'static str, usize)> {
    let name = match text {
        [b'a', ..] => "signed char",
        [b'b', ..] => "bool",
        [b'c', ..] => "char",
        [b'd', ..] => "double",
        [b'e', ..] => "long double",
        [b'f', ..] => "float",
        [b'g', ..] => "__float128",
        [b'h', ..] => "unsigned char",
        [b'i', ..] => "int",
        [b'j', ..] => "unsigned int",
        [b'l', ..] => "long",
        [b'm', ..] => "unsigned long",
        [b'n', ..] => "__int128",
        [b'o', ..] => "unsigned __int128",
        [b's', ..] => "short",
        [b't', ..] => "unsigned short",
        [b'v', ..] => "void",
        [b'w', ..] => "wchar_t",
        [b'x', ..] => "long long",
        [b'y', ..] => "unsigned long long",
        [b'z', ..] => "...",
        [b'D', b'd', ..] => "decimal64",
        [b'D', b'e', ..] => "decimal128",
        [b'D', b'f', ..] => "decimal32",
        [b'D', b'h', ..] => "half",
        [b'D', b'i', ..] => "char32_t",
        [b'D', b'n', ..] => "decltype(nullptr)",
        [b'D', b's', ..] => "char16_t",
        [b'D', b'u', ..] => "char8_t",
        [b'D', b'F', b'1', b'6', b'b', ..] => return Some(("std::bfloat16_t", 5)),
        _ => return None,
    };
    Some((name, if text[0] == b'D' { 2 } else { 1 }))
}
