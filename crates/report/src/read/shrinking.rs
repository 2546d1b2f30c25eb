//! What `tsugi size` and `tsugi why` say about `--shrink`.

use std::cmp::Reverse;

use serde_json::json;

use super::table::{Row, Table};
use crate::record::{Address, LeftAlone, Report, Shrinking, Span};

impl Shrinking {
    /// Each with the bytes, the most first, and a last one for their sum.
    pub(super) fn savings_table(&self) -> Table {
        let mut savings: Vec<_> = self.savings.iter().filter(|saving| saving.bytes != 0).collect();
        savings.sort_by_key(|saving| Reverse(saving.bytes));
        let total = savings.iter().fold(0i64, |total, saving| total.saturating_add(saving.bytes));
        let rows = savings.iter().map(|saving| (saving.bytes, &*saving.technique)).chain([(total, "in all")]);
        let row = |(bytes, name): (i64, &str)| Row {
            cells: vec![bytes.to_string(), name.to_owned()],
            record: json!({ "technique": name, "bytes": bytes }),
        };
        Table::new("savings", &["saved", "by --shrink"], Vec::from_iter(rows).into_iter().map(row), usize::MAX)
    }

    /// Each with the bytes and the number of functions, the most first.
    pub(super) fn left_alone_table(&self) -> Table {
        let sized = self.left_alone.iter().map(|it| (super::total(it.functions.iter().map(|span| span.size)), it));
        let mut sized: Vec<_> = sized.collect();
        sized.sort_by_key(|&(size, _)| Reverse(size));
        let row = |(size, it): (u64, &LeftAlone)| Row {
            cells: vec![size.to_string(), it.functions.len().to_string(), it.reason.clone()],
            record: json!({ "reason": it.reason, "size": size, "functions": it.functions.len() }),
        };
        Table::new(
            "left_alone",
            &["size", "functions", "left alone because of"],
            sized.into_iter().map(row),
            usize::MAX,
        )
    }

    pub(super) fn reason_to_leave(&self, address: Address) -> Option<&str> {
        let holds = |functions: &[Span]| {
            let last = functions[..functions.partition_point(|span| span.address <= address)].last();
            last.is_some_and(|span| address.is_within(span.address, span.size))
        };
        self.left_alone.iter().find(|it| holds(&it.functions)).map(|it| &*it.reason)
    }
}

/// Finds the functions that shared pieces work for.
pub(super) struct Owners<'r> {
    report: &'r Report,
    /// The symbols with a size, by their addresses.
    symbols: Vec<(Address, usize)>,
}

impl<'r> Owners<'r> {
    pub fn new(report: &'r Report) -> Self {
        let sized =
            report.symbols.iter().enumerate().filter(|(_, symbol)| report.shrinking.is_some() && symbol.size != 0);
        let mut symbols: Vec<_> = sized.filter_map(|(index, symbol)| Some((symbol.address?, index))).collect();
        symbols.sort_unstable_by_key(|&(address, index)| (address, Reverse(index)));
        Self { report, symbols }
    }

    /// The symbols of the functions that lead to the piece at an address, each with the number of places that do.
    pub fn of(&self, piece: Address) -> Vec<(usize, usize)> {
        let pieces = self.report.shrinking.as_ref().map_or(&[][..], |shrinking| &shrinking.pieces);
        let found = pieces.binary_search_by_key(&piece, |it| it.address).ok();
        let holder = |&address: &Address| {
            let &(start, symbol) = self.symbols[..self.symbols.partition_point(|it| it.0 <= address)].last()?;
            address.is_within(start, self.report.symbols[symbol].size).then_some(symbol)
        };
        let holders: Vec<usize> =
            found.into_iter().flat_map(|index| &pieces[index].owners).filter_map(holder).collect();
        holders.chunk_by(|one, other| one == other).map(|same| (same[0], same.len())).collect()
    }
}
