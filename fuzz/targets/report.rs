//! `why`, `size`, `stack` and `diff` on a report, and `diff` on an ELF file.

#![no_main]

use std::path::Path;

use tsugi_fuzz::{enter, expect_message};
use tsugi_report::read::{self, Grouping, StackFormat};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| enter(|| {
    let path = Path::new("report");
    std::fs::write(path, bytes).unwrap();
    if expect_message(|_| read::diff(path, path, 5)).is_none() {
        return;
    }
    std::fs::write("sound", include_bytes!("../../tests/cases/reports/version-1/elf.json")).unwrap();
    let (sound, mut random) = (Path::new("sound"), fastrand::Rng::with_seed(bytes.iter().map(|&b| u64::from(b)).sum()));
    expect_message(|_| if random.bool() { read::diff(sound, path, 5) } else { read::diff(path, sound, 5) });
    let groupings = [Grouping::Section, Grouping::Archive, Grouping::Object, Grouping::Symbol, Grouping::IfUnused];
    // The report's strings include all of its names and addresses.
    let text = String::from_utf8_lossy(bytes);
    let mut name = || random.choice(text.split('"').skip(1).step_by(2).collect::<Vec<_>>()).unwrap_or_default();
    for _ in 0..4 {
        expect_message(|_| read::why(path, name()));
    }
    let (function, region) = (name(), name());
    expect_message(|_| read::stack(path, &[], None, StackFormat::Text));
    expect_message(|_| read::stack(path, &[function.into()], None, StackFormat::Json));
    expect_message(|_| read::why_reaches(path, function, region, None));
    let region = Some(name()).filter(|name| name.len() == 3);
    expect_message(|_| read::size(path, groupings[random.usize(..groupings.len())], region, 5));
}));
