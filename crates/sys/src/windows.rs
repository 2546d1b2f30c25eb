//! What Windows does in its own way.

use std::fs::File;
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf, Prefix};
use std::time::Duration;

use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION, ERROR_USER_MAPPED_FILE};
use windows_sys::Win32::Storage::FileSystem::FILE_FLAG_BACKUP_SEMANTICS;
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::core::BOOL;

/// A volume, a file's number on it, and when it was made, since some network drives give every file the same number.
pub type Node = (u64, u64, Option<u64>);

pub fn node_of(file: &File) -> Option<Node> {
    let facts = winapi_util::file::information(file).ok()?;
    Some((facts.volume_serial_number(), facts.file_index(), facts.creation_time()))
}

/// Asks for no access, so it works on a folder, and on a file that another program has locked.
pub fn open_to_identify(path: &Path) -> io::Result<File> {
    File::options().access_mode(0).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

/// `NUL`, `CON`, a serial port or a named pipe.
pub fn is_device(path: &Path) -> bool {
    std::path::absolute(path).is_ok_and(|path| {
        matches!(path.components().next(), Some(Component::Prefix(prefix)) if matches!(prefix.kind(), Prefix::DeviceNS(_)))
    })
}

/// Behind `\\?\` a slash divides nothing. The standard library puts that prefix back where a long path needs it.
pub fn with_slashes(path: PathBuf) -> PathBuf {
    let Some(text) = path.to_str() else { return path };
    let (start, rest) = match text.strip_prefix(r"\\?\") {
        None => ("", text),
        Some(rest) if let Some(share) = rest.strip_prefix(r"UNC\") => ("//", share),
        Some(rest) if rest.get(1..2) == Some(":") => ("", rest),
        Some(_) => return path,
    };
    [start, &rest.replace('\\', "/")].concat().into()
}

/// Virus scanners hold a new file open for a moment. A debugger holds the earlier one for as long as it runs.
pub fn while_held_open(mut attempt: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    const ATTEMPTS: usize = 20;
    const PAUSE: Duration = Duration::from_millis(100);
    let held = [ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION, ERROR_USER_MAPPED_FILE];
    for _ in 0..ATTEMPTS {
        match attempt() {
            Err(error) if error.raw_os_error().is_some_and(|code| held.contains(&code.cast_unsigned())) => {
                std::thread::sleep(PAUSE);
            }
            outcome => return outcome,
        }
    }
    Err(io::Error::other("another program, such as a debugger, holds it open; close the file there, and link again"))
}

/// Windows calls `handler` on a new thread for Ctrl-C, Ctrl-Break and a closed console. If it returns 1, the
/// process goes on.
pub fn on_interruption(handler: extern "system" fn(u32) -> BOOL) {
    // SAFETY: the handler has the type that the call asks for, and lasts as long as the process.
    unsafe { SetConsoleCtrlHandler(Some(handler), 1) };
}
