//! `tsugi stack`, for people.

use hashbrown::{HashMap, HashSet};
use tsugi_base::{add_line, units};
use tsugi_stack::RootKind;

use super::Listing;
use crate::read::short_names::shorten;
use crate::stack::answers::{Answer, Cause, Nesting};
use crate::stack::wording::short_path;

/// Longer names push their source lines out of the column.
const NAME_WIDTH: usize = 40;

/// A frame's size, its name, and what else there is to say.
struct Row {
    size: String,
    name: String,
    remark: String,
}

/// Each stack with its deepest path, and with the causes that leave it unbounded.
pub fn listing(listing @ Listing { roots, nested, .. }: &Listing) -> String {
    let (mut text, mut explained) = (String::new(), HashSet::new());
    if roots.is_empty() {
        text += "The entry point is in no function, and there is no handler or task. Name a function.\n\n";
    }
    for (answer, heading) in roots.iter().zip(headings(roots)) {
        add_line!(text, "{heading}");
        add_rows(&mut text, &path(answer));
        add_causes(&mut text, &answer.causes, &mut explained);
        text.push('\n');
    }
    if let Some(nested) = nested {
        add_nesting(&mut text, nested);
        add_causes(&mut text, &nested.causes, &mut explained);
        text.push('\n');
    }
    text + &ending(listing)
}

/// A line for each stack, and then each cause once.
pub fn overview(listing @ Listing { roots, nested, .. }: &Listing) -> String {
    let mut text = String::new();
    headings(roots).for_each(|heading| add_line!(text, "{heading}"));
    text += "\nName a function to see its deepest path; --all shows every path.\n\n";
    if let Some(nested) = nested {
        add_nesting(&mut text, nested);
        text.push('\n');
    }
    let mut explained = HashSet::new();
    let distinct = Vec::from_iter(causes(listing).filter(|cause| explained.insert(&cause.message)));
    if !distinct.is_empty() {
        text += "Why there is no bound:\n";
        distinct.into_iter().for_each(|cause| add_cause(&mut text, cause));
        text.push('\n');
    }
    text + &ending(listing)
}

fn causes(Listing { roots, nested, .. }: &Listing) -> impl Iterator<Item = &Cause> {
    roots.iter().flat_map(|answer| &answer.causes).chain(nested.iter().flat_map(|nested| &nested.causes))
}

/// Static functions of one name are told apart by their addresses.
fn headings(roots: &[Answer]) -> impl Iterator<Item = String> {
    let mut first_addresses = HashMap::new();
    let is_namesake = |Answer { function, .. }: &&Answer| {
        *first_addresses.entry(function.name.clone()).or_insert(function.address) != function.address
    };
    let shared: HashSet<&str> = roots.iter().filter(is_namesake).map(|answer| &*answer.function.name).collect();
    roots.iter().map(move |answer @ Answer { function, .. }| {
        let place = if shared.contains(&*function.name) { format!(" at {}", function.address) } else { String::new() };
        format!("`{}`{place}{}: {}", function.shown(), role(answer), verdict(answer))
    })
}

fn add_nesting(text: &mut String, nested: &Nesting) {
    add_line!(text, "The main stack with interrupts nested: {}", bound(nested.bytes, nested.bounded));
    add_rows(text, &levels(nested));
}

fn ending(listing: &Listing) -> String {
    let mut text = String::new();
    if causes(listing).next().is_some() {
        text += "Hints go in a file, with the words in capitals filled in; try it with --stack-hints=FILE.\n";
        if causes(listing).any(|cause| cause.may_only_seem) {
            text += "A recursion through a pointer may not be real. Then write `calls FUNCTION = TARGETS` instead.\n";
        }
        text.push('\n');
    }
    text += "This assumes that\n";
    listing.assumptions.iter().for_each(|assumption| add_line!(text, "  - {assumption}"));
    text
}

fn role(answer: &Answer) -> String {
    match (answer.kind, &answer.exceptions[..]) {
        (None, _) => String::new(),
        (Some(RootKind::Entry), _) => ", the entry point".into(),
        (Some(RootKind::Task), _) if answer.may_be_callback && answer.limit.is_none() => {
            ", a task or a callback".into()
        }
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
        let source = frame.source.as_deref().map(short_path);
        let remarks = source.into_iter().chain(frame.indirect.then_some("calls through a pointer"));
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
    new.into_iter().for_each(|cause| add_cause(text, cause));
    known.iter().for_each(|cause| add_line!(text, "   hint: {}  # as above", cause.hint));
}

fn add_cause(text: &mut String, cause: &Cause) {
    add_line!(text, "  cause: {}", cause.message);
    add_line!(text, "   hint: {}", cause.hint);
}
