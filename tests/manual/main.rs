//! The manual's examples are run as they stand. `TSUGI_UPDATE_DOCS=1` rewrites what its sessions print.

mod example;
mod links;
mod lints;
mod scripts;
mod sessions;

use std::fs;
use std::path::{Path, PathBuf};

use libtest_mimic::{Arguments, Trial};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const TSUGI: &str = env!("CARGO_BIN_EXE_tsugi");

/// With the toolchain of their examples.
const PAGES_ON_SCRIPTS: [(&str, &str); 3] =
    [("linker-scripts", example::X86_64), ("dialects", example::ARM), ("lld", example::ARM)];

/// A page's prose and its fenced blocks, in turn. A block starts with the name of its language.
fn parts(page: &str) -> impl Iterator<Item = (bool, &str)> {
    [false, true].into_iter().cycle().zip(page.split("```"))
}

fn pages() -> Vec<PathBuf> {
    let manual =
        walkdir::WalkDir::new(Path::new(ROOT).join("docs")).into_iter().map(|entry| entry.unwrap().into_path());
    let others = ["README.md", "CHANGELOG.md"].map(|name| Path::new(ROOT).join(name));
    manual.filter(|path| path.extension().is_some_and(|it| it == "md")).chain(others).collect()
}

fn main() {
    let mut trials = vec![Trial::test("links", || links::check(&pages()))];
    for path in pages() {
        let (name, page) = (path.file_stem().unwrap().display().to_string(), fs::read_to_string(&path).unwrap());
        if let Some(&(_, toolchain)) = PAGES_ON_SCRIPTS.iter().find(|(page, _)| *page == name) {
            for (number, (script, assembly)) in scripts::examples(&page).into_iter().enumerate() {
                let check = move || scripts::check(&script, &assembly, toolchain);
                trials.push(Trial::test(format!("{name}/{number}"), check));
            }
        }
        if name == "lints" {
            for mending in lints::mendings(&page) {
                trials.push(Trial::test(format!("{name}/{}", mending.lint), move || lints::check(&mending)));
            }
        }
        if page.contains("```console\n") {
            trials.push(Trial::test(name, move || sessions::follow(&path, &page)));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}
