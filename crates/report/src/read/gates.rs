//! The limits of `--budget` and `--max-growth`, and what they object to.

use std::collections::BTreeMap;
use std::str::FromStr;

use tsugi_base::{Diagnostic, Result, bail, units};

use super::growth;
use crate::record::{Region, Report};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Amount {
    Bytes(u64),
    /// Of the region's length, in hundredths of a percent.
    Share(u64),
}

const WHOLE: u64 = 100 * 100;

/// One item of a list such as `FLASH=90%,RAM=48K,1M`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    /// Without one, it is for all that no other limit names.
    region: Option<String>,
    amount: Amount,
}

pub fn byte_count(text: &str) -> std::result::Result<u64, &'static str> {
    let scaled = [(['K', 'k'], 1 << 10), (['M', 'm'], 1 << 20)]
        .into_iter()
        .find_map(|(unit, scale)| Some((text.strip_suffix(unit)?, scale)));
    let (digits, scale) = scaled.unwrap_or((text, 1));
    let count = match digits.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => digits.parse(),
    };
    count.ok().and_then(|count| count.checked_mul(scale)).ok_or("expected a whole number, with K or M if you like")
}

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let (region, amount) = text.rsplit_once('=').map_or((None, text), |(name, amount)| (Some(name), amount));
        let amount = match amount.trim().strip_suffix('%') {
            Some(percent) => {
                let percent = percent.parse::<f64>().ok().filter(|percent| (0.0..=100.0).contains(percent));
                Amount::Share(f64::round(percent.ok_or("expected a share from 0% to 100%")? * 100.0) as u64)
            }
            None => Amount::Bytes(byte_count(amount.trim())?),
        };
        Ok(Self { region: region.map(|name| name.trim().to_owned()), amount })
    }
}

impl Amount {
    fn of(self, region: &Region) -> Result<u64> {
        match (self, region.length) {
            (Self::Bytes(count), _) => Ok(count),
            (Self::Share(share), Some(length)) => {
                Ok((u128::from(length) * u128::from(share) / u128::from(WHOLE)) as u64)
            }
            (Self::Share(_), None) => bail!("region `{}` has no length, so its limit must be in bytes", region.name),
        }
    }
}

pub(super) fn region_named(report: &Report, name: &str) -> Result<usize> {
    let names: Vec<&str> = report.regions.iter().map(|region| &*region.name).collect();
    names
        .iter()
        .position(|&known| known == name)
        .ok_or_else(|| no_region(format!("there is no region `{name}`"), &names))
}

fn no_region(message: String, known: &[&str]) -> tsugi_base::Error {
    let note = match known {
        [] => "only the report of a script with MEMORY has regions; an ELF file has none".to_owned(),
        _ => format!("regions: {}", known.join(", ")),
    };
    Diagnostic::error(message).note(note).into()
}

/// An option's limits, by the indexes of their regions. Of two for one region, the last counts.
struct Limits {
    named: BTreeMap<usize, Amount>,
    rest: Option<Amount>,
}

impl Limits {
    /// A misspelt region is an error, since its gate could never fail.
    fn new(limits: &[Limit], report: &Report) -> Result<Self> {
        let mut sorted = Self { named: BTreeMap::new(), rest: None };
        for Limit { region, amount } in limits {
            match region {
                Some(name) => drop(sorted.named.insert(region_named(report, name)?, *amount)),
                None => sorted.rest = Some(*amount),
            }
        }
        Ok(sorted)
    }

    fn require_regions(report: &Report, what: &str) -> Result<()> {
        if report.regions.is_empty() { Err(no_region(format!("{what} needs regions"), &[])) } else { Ok(()) }
    }
}

/// A sentence for each region that is over its budget.
pub(super) fn over_budget(report: &Report, budgets: &[Limit]) -> Result<Vec<String>> {
    if budgets.is_empty() {
        return Ok(Vec::new());
    }
    let limits = Limits::new(budgets, report)?;
    Limits::require_regions(report, "--budget")?;
    let (used, gaps, mut failures) = (report.region_use(), report.widest_gaps(), Vec::new());
    for (index, region) in report.regions.iter().enumerate() {
        let rest = limits.rest.filter(|amount| region.length.is_some() || matches!(amount, Amount::Bytes(_)));
        let Some(amount) = limits.named.get(&index).copied().or(rest) else { continue };
        // With a checksum or a stack pinned to the end, the free room lies below that.
        let length = region.length.unwrap_or(u64::MAX).max(used[index]);
        let (counted, budget) = (used[index].min(length.saturating_sub(gaps[index])), amount.of(region)?);
        if counted > budget {
            let [counted, over, budget] = [counted, counted - budget, budget].map(units::bytes);
            failures
                .push(format!("region `{}` uses {counted}, which is {over} over its budget of {budget}", region.name));
        }
    }
    Ok(failures)
}

/// A sentence for each region or memory that has grown too much.
pub(super) fn overgrown(old: &Report, new: &Report, limits: &[Limit]) -> Result<Vec<String>> {
    let (limits, mut excess) = (Limits::new(limits, new)?, Vec::new());
    let share = limits.rest.filter(|amount| matches!(amount, Amount::Share(_)));
    if share.is_some() {
        Limits::require_regions(new, "a share in --max-growth")?;
    }
    for (index, growth) in growth::of_regions(old, new).into_iter().enumerate() {
        if let Some(amount) = limits.named.get(&index).copied().or(share) {
            let limit = amount.of(&new.regions[index])?;
            excess.extend(growth.filter(|growth| growth.bytes > limit));
        }
    }
    if let Some(Amount::Bytes(limit)) = limits.rest {
        let is_named = |name: &str| limits.named.keys().any(|&index| new.regions[index].name == name);
        excess.extend(growth::of_memories(old, new, is_named).into_iter().filter(|growth| growth.bytes > limit));
    }
    Ok(excess.iter().map(|growth| format!("{growth}, more than --max-growth allows")).collect())
}

#[cfg(test)]
mod tests {
    use super::{Amount, Limit};

    #[test]
    fn a_limit_is_bytes_or_a_share() {
        let limit = |region: Option<&str>, amount| Ok(Limit { region: region.map(Into::into), amount });
        assert_eq!("4k".parse(), limit(None, Amount::Bytes(4096)));
        assert_eq!(" RAM = 0x100".parse(), limit(Some("RAM"), Amount::Bytes(256)));
        assert_eq!("FLASH=87.35%".parse(), limit(Some("FLASH"), Amount::Share(8735)));
        for text in ["", "FLASH", "FLASH=", "101%", "-1%", "NaN%", "1.5K", "99999999999999999M"] {
            assert!(text.parse::<Limit>().is_err(), "{text}");
        }
    }
}
