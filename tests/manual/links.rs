//! Each link between pages leads to a file, and to a heading in it.

use std::fs;
use std::path::PathBuf;

use libtest_mimic::Failed;

fn prose(page: &str) -> impl Iterator<Item = &str> {
    crate::parts(page).filter(|(is_block, _)| !is_block).map(|(_, text)| text)
}

fn has_heading(page: &str, anchor: &str) -> bool {
    let anchor_of = |heading: &str| -> String {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|&letter| letter.is_alphanumeric() || "-_".contains(letter)).collect()
    };
    prose(page).flat_map(str::lines).any(|line| line.starts_with('#') && anchor_of(line) == anchor)
}

pub fn check(pages: &[PathBuf]) -> Result<(), Failed> {
    let mut broken = Vec::new();
    for path in pages {
        let page = fs::read_to_string(path)?;
        let outside_code = prose(&page).flat_map(|text| text.split('`').step_by(2));
        let targets = outside_code.flat_map(|text| text.split("](").skip(1)).filter_map(|rest| rest.split(')').next());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            if !file.exists() || !(anchor.is_empty() || has_heading(&fs::read_to_string(file)?, anchor)) {
                broken.push(format!("{}: {target}", path.display()));
            }
        }
    }
    if broken.is_empty() { Ok(()) } else { Err(broken.join("\n").into()) }
}
