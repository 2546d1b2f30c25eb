//! Symbol names as their authors wrote them.

/// The Rust or C++ spelling of a mangled name; any other name unchanged.
pub fn demangle(name: &[u8]) -> String {
    let text = String::from_utf8_lossy(name);
    if let Ok(rust) = rustc_demangle::try_demangle(&text) {
        return format!("{rust:#}");
    }
    // Without the prefix, a C name such as `i` would be read as a C++ type.
    let cpp = name.starts_with(b"_Z").then(|| cpp_demangle::Symbol::new(name).ok()?.demangle().ok());
    cpp.flatten().unwrap_or_else(|| text.into_owned())
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn each_language_gets_its_own_spelling() {
        assert_eq!(demangle(b"_ZN4uart4sendEPKc"), "uart::send(char const*)");
        assert_eq!(demangle(b"_ZN4uart4send17h0123456789abcdefE"), "uart::send");
        assert_eq!(demangle(b"i"), "i");
    }
}
