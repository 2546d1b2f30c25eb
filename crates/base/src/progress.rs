//! A line that says what a slow link is doing. Only a terminal gets it, and it is gone before anything else is printed.

use std::io::{IsTerminal, Write, stderr};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

const FIRST_DELAY: Duration = Duration::from_secs(1);
const ERASE_LINE: &str = "\r\x1b[K";

struct Line {
    activity: &'static str,
    is_shown: bool,
}

static LINE: Mutex<Line> = Mutex::new(Line { activity: "", is_shown: false });

fn line() -> MutexGuard<'static, Line> {
    LINE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Names what the link does from now on. The first call may start a thread.
pub fn set(activity: &'static str) {
    static IS_WATCHED: OnceLock<bool> = OnceLock::new();
    let start = || {
        let can_erase = stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        let takes_escapes = || anstyle_query::windows::enable_ansi_colors() != Some(false);
        can_erase && takes_escapes() && std::thread::Builder::new().spawn(keep_showing).is_ok()
    };
    if *IS_WATCHED.get_or_init(start) {
        line().activity = activity;
    }
}

/// Erases the line until the next [`set`].
pub fn hide() {
    let mut line = line();
    line.activity = "";
    if std::mem::take(&mut line.is_shown) {
        let _ = stderr().write_all(ERASE_LINE.as_bytes());
    }
}

fn keep_showing() {
    let started = Instant::now();
    loop {
        std::thread::sleep(FIRST_DELAY);
        let mut line = line();
        if !line.activity.is_empty() {
            // The cursor goes back, so that a compiler's message overwrites the line.
            let text = format!("{ERASE_LINE}tsugi: {}, {} s\r", line.activity, started.elapsed().as_secs());
            line.is_shown = stderr().write_all(text.as_bytes()).is_ok();
        }
    }
}
