//! What can be observed of an output, as named values that two linkers must agree on.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

const MOST_SHOWN: usize = 12;

pub type Facts = BTreeMap<String, String>;

pub fn differences(expected: &Facts, actual: &Facts) -> Vec<String> {
    let keys = expected.keys().chain(actual.keys().filter(|key| !expected.contains_key(*key)));
    keys.filter_map(|key| {
        let [want, got] = [expected, actual].map(|facts| facts.get(key).map_or("nothing", String::as_str));
        (want != got).then(|| format!("{key}: expected {want}, got {got}"))
    })
    .collect()
}

pub fn ensure_none(mut differences: Vec<String>) -> Result<()> {
    let count = differences.len();
    differences.truncate(MOST_SHOWN);
    ensure!(count == 0, "differences from the reference ({count}):\n  {}", differences.join("\n  "));
    Ok(())
}
