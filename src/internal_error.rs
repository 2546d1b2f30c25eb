//! A panic is a fault in Tsugi, whatever the input was. The message says so, and how to report it.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::panic::PanicHookInfo;
use std::sync::{Mutex, OnceLock};

use tsugi_base::Result;

/// `EX_SOFTWARE`, so that scripts can tell it from a refused link.
const STATUS: u8 = 70;

static LAST_STEP: OnceLock<Box<dyn Fn() -> Result<()> + Send + Sync>> = OnceLock::new();

/// Has a step run even if the program panics.
pub fn also_run(step: impl Fn() -> Result<()> + Send + Sync + 'static) {
    LAST_STEP.get_or_init(|| Box::new(step));
}

pub fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        // Several threads may meet the same fault. The first speaks, and ends the process.
        static SPEAKER: Mutex<()> = Mutex::new(());
        let _turn = SPEAKER.lock();
        tsugi_sys::sudden_end::remove_unfinished();
        tsugi_base::diagnostics::print_to_stderr(&message(panic));
        let _ = LAST_STEP.get().map(|step| step());
        tsugi_sys::process::exit(STATUS);
    }));
}

fn message(panic: &PanicHookInfo<'_>) -> String {
    let place = panic.location().map(|place| format!(" at {}:{}", place.file(), place.line())).unwrap_or_default();
    let mut text = format!(
        "internal error in tsugi {}{place}: {}\n  \
         = this is a fault in the linker, not in your files; no output was written\n  \
         = please report it: link again with --reproduce=link.tar, and send the project that file and this message\n",
        env!("CARGO_PKG_VERSION"),
        panic.payload_as_str().unwrap_or("no description"),
    );
    let backtrace = Backtrace::capture();
    if backtrace.status() == BacktraceStatus::Captured {
        text += &backtrace.to_string();
    }
    text
}

#[cfg(test)]
mod tests {
    /// The hook ends the process, so the test runs itself again and watches.
    #[test]
    fn a_panic_says_how_to_report_it() {
        if std::env::var_os("TSUGI_TEST_PANIC").is_some() {
            super::report_panics();
            panic!("on purpose");
        }
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let done = again.arg("a_panic_says_how_to_report_it").env("TSUGI_TEST_PANIC", "1").output().unwrap();
        let said = String::from_utf8_lossy(&done.stderr);
        assert_eq!(done.status.code(), Some(70), "{said}");
        assert!(["internal error", "on purpose", "--reproduce"].iter().all(|part| said.contains(part)), "{said}");
    }
}
