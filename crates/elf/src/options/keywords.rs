//! The keywords of `-z`.

use std::fmt::Write;

use tsugi_base::options::{Applied, Value};

use super::Options;

/// Spellings, meaning and effect.
type Keyword = (&'static str, &'static str, fn(&mut Options, u64));

/// A spelling that ends in `=` takes a number.
const KEYWORDS: &[Keyword] = &[
    ("max-page-size=", "The page size that segments are aligned for", |o, size| o.max_page_size = Some(size)),
    ("common-page-size=", "The page size that the layout is tuned for", |o, size| o.common_page_size = Some(size)),
    ("stack-size=", "The size in `PT_GNU_STACK`", |o, size| o.stack_size = size),
    ("execstack", "Mark the stack executable", |o, _| o.executable_stack = Some(true)),
    ("noexecstack", "Mark the stack not executable", |o, _| o.executable_stack = Some(false)),
    ("separate-code", "Keep code in segments of its own", |o, _| o.separates_code = Some(true)),
    ("noseparate-code", "Let code share a segment with read-only data", |o, _| o.separates_code = Some(false)),
    ("relro", "Make relocated data read-only after start-up", |o, _| o.has_relro = Some(true)),
    ("norelro", "Leave it writable", |o, _| o.has_relro = Some(false)),
    ("now", "Bind all symbols at start-up", |o, _| o.binds_now = true),
    ("lazy", "Bind functions at their first call", |o, _| o.binds_now = false),
    ("muldefs", "Same as `--allow-multiple-definition`", |o, _| o.allows_multiple_definitions = true),
    ("start-stop-gc", "`__start_` and `__stop_` symbols keep no section alive", |o, _| o.collects_start_stop = true),
    ("nostart-stop-gc", "They do (the default)", |o, _| o.collects_start_stop = false),
    ("defs text notext textoff combreloc nocombreloc", "Ignored: they concern dynamic links", |_, _| {}),
];

pub fn apply(options: &mut Options, value: Value<'_>) -> Applied {
    let text = value.text()?;
    let (word, number) = text.split_at(text.find('=').map_or(text.len(), |equals| equals + 1));
    let Some((.., effect)) =
        KEYWORDS.iter().find(|(spellings, ..)| spellings.split(' ').any(|spelling| spelling == word))
    else {
        return Err(format!("the keyword `{text}` is not supported"));
    };
    let number = if word.ends_with('=') { Value(number.into()).number()? } else { 0 };
    if word.ends_with("page-size=") && !number.is_power_of_two() {
        return Err(format!("`{text}`: a page size is a power of two"));
    }
    effect(options, number);
    Ok(())
}

pub fn reference() -> String {
    let mut text = String::from("\n## Keywords of -z\n\n| keyword | meaning |\n| --- | --- |\n");
    for (spellings, meaning, _) in KEYWORDS {
        let _ = writeln!(text, "| `{}` | {meaning} |", spellings.replace('=', "=N").replace(' ', "`, `"));
    }
    text
}
