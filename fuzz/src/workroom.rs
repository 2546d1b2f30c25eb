//! The folder and the limits under which one input runs.

use std::alloc::System;
use std::sync::OnceLock;
use std::{env, fs};

use cap::Cap;
use tempfile::TempDir;
use tsugi_base::files::ledger;
use tsugi_base::{Diagnostics, Result};

/// An input of some kilobytes has no honest use for more.
const MEMORY_FOR_EACH_RUN: usize = 512 << 20;
/// Larger outputs are refused as on a full disk.
const LARGEST_FILE: libc::rlim_t = 4 << 20;

#[global_allocator]
static ALLOCATOR: Cap<System> = Cap::new(System, usize::MAX);

/// Runs `work` in an empty folder that stands for the whole file system.
pub fn enter<R>(work: impl FnOnce() -> R) -> R {
    static FOLDER: OnceLock<TempDir> = OnceLock::new();
    let folder = FOLDER.get_or_init(prepare).path();
    let before = env::current_dir().unwrap();
    for entry in fs::read_dir(folder).unwrap() {
        fs::remove_file(entry.unwrap().path()).unwrap();
    }
    env::set_current_dir(folder).unwrap();
    ALLOCATOR.set_limit(ALLOCATOR.allocated() + MEMORY_FOR_EACH_RUN).unwrap();
    let result = work();
    ALLOCATOR.set_limit(usize::MAX).unwrap();
    env::set_current_dir(before).unwrap();
    result
}

#[allow(unsafe_code)]
fn prepare() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    tsugi_sys::reading::change_root(folder.path().into(), "/".into());
    tsugi_base::threads::start(None, 0).unwrap();
    // SAFETY: the limit outlives the call, and ignoring a signal installs no code.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: LARGEST_FILE, rlim_max: LARGEST_FILE });
    }
    folder
}

/// Renders what `work` has to say, and insists that a refusal comes with an error and a success with none.
pub fn expect_message<T>(work: impl FnOnce(&Diagnostics) -> Result<T>) -> Option<T> {
    let diagnostics = Diagnostics::default();
    let mut value = None;
    let outcome = work(&diagnostics).map(|result| value = Some(result));
    if let Err(error) = ledger::settle(outcome, &diagnostics) {
        diagnostics.report_all(error.0);
        value = None;
    }
    assert_eq!(value.is_some(), diagnostics.check().is_ok(), "{}", diagnostics.take_text());
    diagnostics.take_text();
    value
}
