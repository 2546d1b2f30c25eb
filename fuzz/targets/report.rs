//! `why`, `size`, `stack` and `diff` on a report, and `diff` on an ELF file.

#![no_main]

use std::path::Path;

use tsugi_fuzz::{enter, expect_message};
use tsugi_report::read::{self, DiffRequest, Format, Grouping, SizeRequest, StackFormat};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| enter(|| {
    let path = Path::new("report");
    std::fs::write(path, bytes).unwrap();
    let format = [Format::Text, Format::Json, Format::Markdown][bytes.len() % 3];
    let plain =
        DiffRequest { format, top: 5, max_growth: &[], budgets: &[], max_stack_growth: None, wants_none: false };
    if expect_message(|_| read::diff(path, path, &plain)).is_none() {
        return;
    }
    std::fs::write("sound", include_bytes!("../../tests/cases/reports/version-1/elf.json")).unwrap();
    let (sound, mut random) = (Path::new("sound"), fastrand::Rng::with_seed(bytes.iter().map(|&b| u64::from(b)).sum()));
    let (old, new) = if random.bool() { (sound, path) } else { (path, sound) };
    let groupings = [Grouping::Section, Grouping::Archive, Grouping::Object, Grouping::Symbol, Grouping::IfUnused];
    // The report's strings include all of its names and addresses.
    let text = String::from_utf8_lossy(bytes);
    let mut name = || random.choice(text.split('"').skip(1).step_by(2).collect::<Vec<_>>()).unwrap_or_default();
    for count in 0..4 {
        expect_message(|_| read::why(path, name(), count == 0));
    }
    let texts = [["16", "1%"][bytes.len() % 2], "rom=50%", name()];
    let limits: Vec<_> = texts.iter().take(bytes.len() % 5).filter_map(|text| text.parse().ok()).collect();
    let gated = DiffRequest { max_growth: &limits, budgets: &limits, ..plain };
    expect_message(|_| read::diff(old, new, &gated));
    expect_message(|_| tsugi_report::page_of_changes(old, new, &plain));
    let (function, region) = (name(), name());
    expect_message(|_| read::stack(path, &[], None, StackFormat::Text));
    expect_message(|_| read::stack(path, &[function.into()], None, StackFormat::Json));
    expect_message(|_| read::why_reaches(path, function, region, None));
    let region = Some(name()).filter(|name| name.len() == 3);
    let grouping = groupings[random.usize(..groupings.len())];
    expect_message(|_| read::size(path, &SizeRequest { grouping, region, top: 5, format, budgets: &limits }));
}));
