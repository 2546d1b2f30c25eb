//! What `why`, `size` and the page say of checksums, reserved ranges and filled gaps.

use serde_json::json;
use tsugi_base::units;

use super::table::{Row, Table};
use super::total;
use crate::record::{Address, Checksum, Report, Span};

impl Span {
    fn end(self) -> u64 {
        self.address.0.saturating_add(self.size)
    }

    fn holds(self, address: Address) -> bool {
        address.is_within(self.address, self.size)
    }
}

impl Checksum {
    fn describe(&self) -> String {
        let value = self.value.as_ref().map(|value| format!(", which is {value}"));
        format!("{}{}", self.statement, value.unwrap_or_default())
    }

    fn bytes_in(&self, span: Span) -> u64 {
        let shared = |range: &Span| range.end().min(span.end()).saturating_sub(range.address.max(span.address).0);
        total(self.ranges.iter().map(shared))
    }
}

impl Report {
    /// The checksums that some stored bytes hold, and those that cover them.
    pub(super) fn checksums_at(&self, span: Span) -> Vec<String> {
        let held = self.checksums.iter().filter(|checksum| checksum.stored_at.iter().any(|&at| span.holds(at)));
        let covering = self.checksums.iter().filter_map(|checksum| match checksum.bytes_in(span) {
            0 => None,
            size if size < span.size => Some(format!("partly covered by {}", checksum.describe())),
            _ => Some(format!("covered by {}", checksum.describe())),
        });
        let lines: Vec<_> = held.map(|checksum| format!("holds {}", checksum.describe())).chain(covering).collect();
        let is_left_out = lines.is_empty() && !self.checksums.is_empty() && span.size != 0;
        if is_left_out { vec!["none covers it".into()] } else { lines }
    }

    pub(super) fn checksums_behind(&self, symbol: &str) -> Vec<String> {
        let sources = self.checksums.iter().filter(|checksum| checksum.symbols.iter().any(|name| name == symbol));
        sources.map(|checksum| format!("computed from {}", checksum.describe())).collect()
    }

    /// For an address that no section has.
    pub(super) fn between_sections(&self, address: Address) -> Option<String> {
        let extent = |span: Span| format!("{} at {}", units::bytes(span.size), span.address);
        if let Some(reserved) = self.reserved.iter().find(|reserved| reserved.span.holds(address)) {
            return Some(format!("{address} is reserved: {}, by {}\n", extent(reserved.span), reserved.statement));
        }
        let gap = self.filled_gaps.iter().find(|gap| gap.span.holds(address))?;
        let lines = self.checksums_at(Span { address, size: 1 }).into_iter().map(|line| format!("  {line}\n"));
        let heading = format!("{address} is in a gap: {}, which FILL sets to {:#04x}\n", extent(gap.span), gap.byte);
        Some(heading + &lines.collect::<String>())
    }

    pub(super) fn image_table(&self, top: usize) -> Table {
        let row = |(span, what): (Span, String)| Row {
            record: json!({ "address": span.address, "size": span.size, "text": what }),
            cells: vec![span.size.to_string(), span.address.to_string(), what],
        };
        let reserved =
            self.reserved.iter().map(|it| (it.span, format!("reserved in {}", self.regions[it.region].name)));
        let gaps = self.filled_gaps.iter().map(|gap| (gap.span, format!("filled with {:#04x}", gap.byte)));
        let mut spans: Vec<_> = reserved.chain(gaps).collect();
        spans.sort_by_key(|(span, _)| span.address);
        let checksums = self.checksums.iter().filter_map(|checksum| {
            let size = total(checksum.ranges.iter().map(|range| range.size));
            Some((
                Span { address: checksum.ranges.first()?.address, size },
                format!("covered by {}", checksum.describe()),
            ))
        });
        spans.extend(checksums);
        Table::new("image", &["size", "address", "image"], spans.into_iter().map(row), top)
    }
}
