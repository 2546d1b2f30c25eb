//! Imports point one way: between the top-level modules of every crate, and down the ELF linker's stack. And each
//! warning has a name that users can look up.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// From the bottom up, as `docs/contributing/architecture.md` describes them.
const ELF_STACK: &[&str] = &[
    "options",
    "job",
    "format",
    "target",
    "inputs",
    "addresses",
    "quirks",
    "image",
    "cpu",
    "load",
    "resolve",
    "faults",
    "ledger",
    "select",
    "rewrite",
    "synthesise",
    "place",
    "write",
    "banks",
    "stack",
    "prove",
    "what_if",
    "seal",
    "explain",
    "relocatable",
];

/// What each top-level module imports from the others, with a file that does so.
type Imports = BTreeMap<String, BTreeMap<String, PathBuf>>;

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
}

fn is_colon(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == ':')
}

/// The names with which paths from the crate's root start, in code that is `depth` modules below it.
fn names_from_root(stream: TokenStream, depth: usize, found: &mut BTreeSet<String>) {
    let tokens: Vec<TokenTree> = stream.into_iter().collect();
    for (index, token) in tokens.iter().enumerate() {
        if let TokenTree::Group(group) = token {
            let is_module = index >= 2 && is_word(&tokens[index - 2], "mod");
            names_from_root(group.stream(), depth + usize::from(is_module), found);
        }
        let segments = || tokens[index..].chunks(3).take_while(|segment| segment.get(1).is_some_and(is_colon));
        let steps = segments().take_while(|segment| is_word(&segment[0], "super")).count();
        let length = match segments().next() {
            Some([first, ..]) if is_word(first, "crate") => 1,
            _ if steps > 0 && steps == depth => steps,
            _ => continue,
        };
        match tokens.get(index + 3 * length) {
            Some(TokenTree::Ident(name)) => drop(found.insert(name.to_string())),
            Some(TokenTree::Group(list)) if list.delimiter() == Delimiter::Brace => {
                let list: Vec<TokenTree> = list.stream().into_iter().collect();
                let paths = list.split(|token| matches!(token, TokenTree::Punct(punct) if punct.as_char() == ','));
                found.extend(paths.filter_map(|path| Some(path.first()?.to_string())));
            }
            _ => {}
        }
    }
}

fn words(stream: TokenStream) -> Vec<String> {
    let of_token = |token| match token {
        TokenTree::Group(group) => words(group.stream()),
        TokenTree::Ident(ident) => vec![ident.to_string()],
        _ => Vec::new(),
    };
    stream.into_iter().flat_map(of_token).collect()
}

/// For each name that the root imports, the module that it comes from, so that a re-export hides nothing.
fn origins(root: TokenStream) -> BTreeMap<String, String> {
    let tokens: Vec<TokenTree> = root.into_iter().collect();
    let statements = tokens.split(|token| matches!(token, TokenTree::Punct(punct) if punct.as_char() == ';'));
    let paths = statements.filter_map(|statement| {
        let start = statement.iter().position(|token| is_word(token, "use"))?;
        let path = words(statement[start + 1..].iter().cloned().collect());
        Some(Vec::from_iter(path.into_iter().skip_while(|word| word == "crate" || word == "self")))
    });
    paths.flat_map(|path| Vec::from_iter(path.iter().skip(1).map(|name| (name.clone(), path[0].clone())))).collect()
}

fn imports(source: &Path) -> Imports {
    let tokens = |path: &Path| std::fs::read_to_string(path).unwrap().parse::<TokenStream>().unwrap();
    let roots = ["lib.rs", "main.rs"].map(|name| source.join(name));
    let origins: BTreeMap<_, _> =
        roots.iter().filter(|root| root.exists()).flat_map(|root| origins(tokens(root))).collect();
    let is_module = |name: &str| source.join(name).is_dir() || source.join(name).with_extension("rs").exists();
    let mut imports = Imports::new();
    for path in walkdir::WalkDir::new(source).into_iter().map(|entry| entry.unwrap().into_path()) {
        if path.extension().is_none_or(|extension| extension != "rs") || roots.contains(&path) {
            continue;
        }
        let inner = path.strip_prefix(source).unwrap().with_extension("");
        let module: Vec<&str> = inner.iter().map(|part| part.to_str().unwrap()).filter(|&part| part != "mod").collect();
        let mut names = BTreeSet::new();
        names_from_root(tokens(&path), module.len(), &mut names);
        let others = names
            .into_iter()
            .filter_map(|name| if is_module(&name) { Some(name) } else { origins.get(&name).cloned() });
        let others = others.filter(|other| other != module[0] && is_module(other));
        imports.entry(module[0].to_owned()).or_default().extend(others.map(|other| (other, path.clone())));
    }
    imports
}

/// The modules that remain when those that import none of the rest, or that none of the rest imports, are taken away.
fn circles(mut imports: Imports) -> Imports {
    loop {
        let rest = imports.clone();
        imports.values_mut().for_each(|used| used.retain(|other, _| rest.contains_key(other)));
        imports.retain(|name, used| !used.is_empty() && rest.values().any(|used| used.contains_key(name)));
        if imports == rest {
            return imports;
        }
    }
}

fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn no_crate_has_a_circle_of_imports() {
    let crates = std::fs::read_dir(project().join("crates")).unwrap().map(|entry| entry.unwrap().path());
    let all = crates.chain(["", "fuzz", "tests/harness"].map(|folder| project().join(folder)));
    let found: Vec<Imports> =
        all.map(|folder| circles(imports(&folder.join("src")))).filter(|circle| !circle.is_empty()).collect();
    assert!(found.is_empty(), "these modules import each other: {found:#?}");
}

#[test]
fn each_part_of_the_elf_linker_imports_only_those_below_it() {
    let level = |name: &str| match ELF_STACK.iter().position(|&own| own == name) {
        None if name == "link" => ELF_STACK.len(),
        found => found.unwrap_or_else(|| panic!("`{name}` has no place in the stack")),
    };
    for (name, used) in imports(&project().join("crates/elf/src")) {
        for (other, file) in used {
            assert!(level(&other) < level(&name), "{} imports `{other}`, which is above `{name}`", file.display());
        }
    }
}

#[test]
fn a_circle_is_found_through_lists_parents_and_re_exports() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("b")).unwrap();
    for (name, text) in [
        ("lib.rs", "mod a; mod b; mod c; mod d; pub use a::Thing;"),
        ("a.rs", "use crate::{d, b::inner::Other};"),
        ("b/inner.rs", "fn f() { super::super::c::g() }"),
        ("c.rs", "mod tests { use crate::Thing; }"),
        ("d.rs", "// crate::a\nmod tests { use super::a; }"),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    assert_eq!(Vec::from_iter(circles(imports(folder.path())).into_keys()), ["a", "b", "c"]);
}

/// The compiler sees to it that each warning has a name. The tests of `tsugi-report` hold the manual against the names
/// that the options take.
#[test]
fn the_manual_lists_the_name_of_every_warning() {
    let manual = std::fs::read_to_string(project().join("docs/lints.md")).unwrap();
    let entries = ["crates", "src"].into_iter().flat_map(|folder| walkdir::WalkDir::new(project().join(folder)));
    let mut count = 0;
    for path in entries.map(|entry| entry.unwrap().into_path()).filter(|it| it.extension() == Some("rs".as_ref())) {
        for call in std::fs::read_to_string(&path).unwrap().split(".of_lint(\"").skip(1) {
            let name = call.split('"').next().unwrap();
            let is_listed = [format!("\n### {name}\n"), format!("\n| `{name}` |")].iter().any(|it| manual.contains(it));
            assert!(is_listed, "{} gives a warning the unknown name `{name}`", path.display());
            count += 1;
        }
    }
    assert!(count > 50, "only {count} warnings were found");
}
