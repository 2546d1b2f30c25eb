//! The tables of `tsugi size`, as text, Markdown or JSON.

use serde_json::Value;

use super::markdown;

pub struct Row {
    /// For people. The last holds a name of any length.
    pub cells: Vec<String>,
    /// For programs.
    pub record: Value,
}

pub struct Table {
    /// The field that holds its records.
    pub key: &'static str,
    pub heading: Vec<String>,
    pub rows: Vec<Row>,
    /// How many rows `--top` has cut off.
    pub omitted: usize,
}

impl Table {
    pub fn new(key: &'static str, heading: &[&str], rows: impl ExactSizeIterator<Item = Row>, top: usize) -> Self {
        let heading = heading.iter().map(|&title| title.to_owned()).collect();
        Self { key, heading, omitted: rows.len().saturating_sub(top), rows: rows.take(top).collect() }
    }

    /// Right-aligns every column but the last.
    pub fn to_text(&self) -> String {
        /// `format!` refuses widths past 65,535, and a wide column helps nobody.
        const MAX_WIDTH: usize = 40;
        let lines = || [&self.heading].into_iter().chain(self.rows.iter().map(|row| &row.cells));
        let width =
            |column: usize| lines().map(|cells| cells[column].chars().count().min(MAX_WIDTH)).max().unwrap_or(0);
        let widths: Vec<usize> = (0..self.heading.len() - 1).map(width).collect();
        let line = |cells: &Vec<String>| {
            let padded: String = cells.iter().zip(&widths).map(|(cell, &width)| format!("{cell:>width$}  ")).collect();
            format!("{padded}{}\n", cells[widths.len()])
        };
        let rest = (self.omitted != 0).then(|| format!("and {} more; --top shows them\n", self.omitted));
        lines().map(line).chain(rest).collect()
    }

    pub fn to_markdown(&self) -> String {
        let last = self.heading.len() - 1;
        let cell = |(column, text): (usize, &String)| {
            if column == last { markdown::code(text) } else { markdown::sentence(text) }
        };
        let rows = self.rows.iter().map(|row| row.cells.iter().enumerate().map(cell).collect());
        let heading: Vec<String> = self.heading.iter().map(|title| markdown::sentence(title)).collect();
        let rest = if self.omitted == 0 { String::new() } else { format!("\nand {} more\n", self.omitted) };
        markdown::table(&heading, rows, last) + &rest
    }
}
