//! Sizes as messages show them.

/// An exact count with thousands separators: `1,204 bytes`.
pub fn bytes(count: u64) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{} {}", groups.join(","), if count == 1 { "byte" } else { "bytes" })
}

/// A rounded size: `64 KiB`, `65.2 KiB`.
pub fn size(count: u64) -> String {
    match [("GiB", 1u64 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)].into_iter().find(|&(_, unit)| count >= unit) {
        Some((name, unit)) if count.is_multiple_of(unit) => format!("{} {name}", count / unit),
        Some((name, unit)) => format!("{:.1} {name}", count as f64 / unit as f64),
        None => bytes(count),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_read_well() {
        assert_eq!([super::bytes(1), super::bytes(1_234_567)], ["1 byte", "1,234,567 bytes"]);
        assert_eq!([super::size(512), super::size(65_536), super::size(66_740)], ["512 bytes", "64 KiB", "65.2 KiB"]);
    }
}
