//! `tsugi stack`, for people.

use hashbrown::HashSet;
use tsugi_base::{add_line, units};
use tsugi_stack::RootKind;

use super::Listing;
use crate::read::short_names::shorten;
use crate::stack::answers::{Answer, Cause, Nesting};

/// Longer names push their source lines out of the column.
const NAME_WIDTH: usize = 40;

/// A frame's size, its name, and what else there is to say.
struct Row {
    size: String,
    name: String,
    remark: String,
}

pub fn listing(Listing { roots, nested, assumptions }: &Listing) -> String {
    let (mut text, mut explained) = (String::new(), HashSet::new());
    if roots.is_empty() {
        text += "The entry point is in no function, and there is no handler or task. Name a function.\n\n";
    }
    for answer in roots {
        add_line!(text, "`{}`{}: {}", answer.function.shown(), role(answer), verdict(answer));
        add_rows(&mut text, &path(answer));
        add_causes(&mut text, &answer.causes, &mut explained);
        text.push('\n');
    }
    if let Some(nested) = nested {
        add_line!(text, "The main stack with interrupts nested: {}", bound(nested.bytes, nested.bounded));
        add_rows(&mut text, &levels(nested));
        add_causes(&mut text, &nested.causes, &mut explained);
        text.push('\n');
    }
    if !explained.is_empty() {
        text += "Hints go in a file, with the words in capitals filled in; try it with --stack-hints=FILE.\n\n";
    }
    text += "This assumes that\n";
    assumptions.iter().for_each(|assumption| add_line!(text, "  - {assumption}"));
    text
}

fn role(answer: &Answer) -> String {
    match (answer.kind, &answer.exceptions[..]) {
        (None, _) => String::new(),
        (Some(RootKind::Entry), _) => ", the entry point".into(),
        (Some(RootKind::Task), _) => ", a task".into(),
        (Some(RootKind::Handler), &[number]) if answer.installed => format!(", installed for {}", exception(number)),
        (Some(RootKind::Handler), _) if answer.installed => ", an installed handler".into(),
        (Some(RootKind::Handler), []) => ", a handler".into(),
        (Some(RootKind::Handler), &[number]) => format!(", the handler of {}", exception(number)),
        (Some(RootKind::Handler), numbers) => format!(", the handler of {} exceptions", numbers.len()),
    }
}

fn exception(number: u32) -> String {
    const FIRST_INTERRUPT: u32 = 16;
    match number {
        2 => "NMI".into(),
        3 => "HardFault".into(),
        4 => "MemManage".into(),
        5 => "BusFault".into(),
        6 => "UsageFault".into(),
        7 => "SecureFault".into(),
        11 => "SVCall".into(),
        12 => "DebugMonitor".into(),
        14 => "PendSV".into(),
        15 => "SysTick".into(),
        FIRST_INTERRUPT.. => format!("interrupt {}", number - FIRST_INTERRUPT),
        _ => format!("exception {number}"),
    }
}

fn bound(bytes: u64, is_bounded: bool) -> String {
    if is_bounded { units::bytes(bytes) } else { format!("unbounded; the rest needs {}", units::bytes(bytes)) }
}

fn verdict(answer: &Answer) -> String {
    let against_limit = answer.limit.map(|limit| match answer.bytes.checked_sub(limit) {
        Some(over @ 1..) => format!(", {} over its limit of {}", units::bytes(over), units::bytes(limit)),
        _ => format!("; its limit is {}", units::bytes(limit)),
    });
    bound(answer.bytes, answer.bounded) + &against_limit.unwrap_or_default()
}

fn row(bytes: u64, times: u64, name: &str, remark: String) -> Row {
    let size = if times == 1 { bytes.to_string() } else { format!("{times} x {bytes}") };
    Row { size, name: shorten(name).into_owned(), remark }
}

fn path(answer: &Answer) -> Vec<Row> {
    let frames = answer.path.iter().map(|frame| {
        let remarks = frame.source.as_deref().into_iter().chain(frame.indirect.then_some("calls through a pointer"));
        row(frame.frame, frame.times, frame.function.shown(), Vec::from_iter(remarks).join(", "))
    });
    let exception = |name| (answer.exception_bytes != 0).then(|| row(answer.exception_bytes, 1, name, String::new()));
    match answer.kind {
        Some(RootKind::Handler) => exception("(exception frame)").into_iter().chain(frames).collect(),
        _ => frames.chain(exception("(exception frame and saved context)")).collect(),
    }
}

fn levels(nested: &Nesting) -> Vec<Row> {
    let rows = nested.levels.iter().map(|level| {
        let remark = level.priority.map(|priority| format!("the deepest of priority {priority}"));
        row(level.bytes, level.times, level.function.shown(), remark.unwrap_or_default())
    });
    rows.collect()
}

fn add_rows(text: &mut String, rows: &[Row]) {
    let size_width = rows.iter().map(|row| row.size.len()).fold(6, usize::max);
    let name_widths = rows.iter().filter(|row| !row.remark.is_empty()).map(|row| row.name.chars().count());
    let name_width = name_widths.max().unwrap_or(0).min(NAME_WIDTH);
    for Row { size, name, remark } in rows {
        add_line!(text, "{}", format!("  {size:>size_width$}  {name:name_width$}  {remark}").trim_end());
    }
}

/// Many stacks can share a cause, which is spelt out only for the first.
pub fn add_causes<'c>(text: &mut String, causes: &'c [Cause], explained: &mut HashSet<&'c str>) {
    let (new, known): (Vec<_>, Vec<_>) = causes.iter().partition(|cause| explained.insert(&cause.message));
    for cause in new {
        add_line!(text, "  cause: {}", cause.message);
        add_line!(text, "   hint: {}", cause.hint);
    }
    known.iter().for_each(|cause| add_line!(text, "   hint: {}  # as above", cause.hint));
}
