use super::demangle;

#[test]
fn each_language_gets_its_own_spelling() {
    assert_eq!(demangle(b"_ZN4uart4sendEPKc"), "uart::send(char const*)");
    assert_eq!(demangle(b"_ZN4uart4send17h0123456789abcdefE"), "uart::send");
    assert_eq!(demangle(b"_RNvCs1234_4uart4send"), "uart::send");
    assert_eq!(demangle(b"_ZN12_GLOBAL__N_15countE"), "(anonymous namespace)::count");
    for plain in ["i", "ZN1aE", "_Z", "_Z9short"] {
        assert_eq!(demangle(plain.as_bytes()), plain);
    }
}

#[test]
fn a_name_that_doubles_or_nests_without_end_stays_mangled() {
    let doubling: String = ('0'..='9').chain('A'..='X').map(|n| format!("S_IS{n}_S{n}_E")).collect();
    let names = [
        format!("_Z1f1AIiE{doubling}"),
        // Nothing is written while a pack is looked for.
        format!("_Z1fDpFv1AIiE{doubling}E"),
        format!("_Z1f{}i", "P".repeat(100_000)),
        format!("_Z1fI{}", "J".repeat(100_000)),
        format!("_Z1fIX{}", "ng".repeat(100_000)),
        format!("_ZN{}E", "1a".repeat(100_000)),
        format!("_Z{}", "Z".repeat(100_000)),
        "_Z1fIT_EvT_".into(),
        "_ZN1AcvT_IS1_EEv".into(),
    ];
    for name in names {
        assert!(demangle(name.as_bytes()) == name, "{name:.40}");
    }
}
