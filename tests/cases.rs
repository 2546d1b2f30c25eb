//! One test for each `.case` file under `tests/cases`. `docs/contributing/testing.md` describes the format.

use std::path::Path;

use libtest_mimic::{Arguments, Trial};
use tsugi_harness::{Candidate, Case};

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    let mut trials = Vec::new();
    for entry in walkdir::WalkDir::new(&root).sort_by_file_name() {
        let path = entry.expect("the cases are readable").into_path();
        if path.extension().is_some_and(|extension| extension == "case") {
            let name = path.strip_prefix(&root).expect("the walk stays under its root").with_extension("");
            let case = Case::read(&path);
            let every_order = std::env::var_os("TSUGI_TEST_EVERY_ORDER").is_some();
            let variants = case.iter().flat_map(|case| case.variants(every_order).expect("`also` names targets"));
            trials.extend(variants.map(|variant| trial(&name.with_extension(variant.arch.name), Ok(variant))));
            trials.push(trial(&name, case));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}

fn trial(name: &Path, case: tsugi_harness::Result<Case>) -> Trial {
    let candidate = Candidate::from_environment(env!("CARGO_BIN_EXE_tsugi"));
    let is_ignored = !candidate.is_tsugi() && case.as_ref().is_ok_and(|case| !case.has_reference());
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cases").join(name);
    Trial::test(name.to_string_lossy(), move || {
        case.and_then(|case| tsugi_harness::check(&case, &candidate, &scratch))
            .map(drop)
            .map_err(|error| format!("{error:#}").into())
    })
    .with_ignored_flag(is_ignored)
}
