//! The functions that a plugin calls. They carry no context, so what they share is global.
//!
//! Each trusts the plugin to pass the pointers that the interface describes. Any of the plugin's threads may call.

use std::ffi::{CStr, CString, c_char, c_int};
use std::fs::File;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::abi::{self, BAD_HANDLE, FAILED, OK, Status};
use crate::protocol::{self, Level, Reply, Resolution, Symbol, SymbolKind};

pub struct Claimed {
    pub path: &'static CStr,
    pub offset: u64,
    pub view: &'static [u8],
    pub symbols: Vec<Symbol>,
    pub resolutions: Vec<Resolution>,
}

pub struct State {
    pub to_linker: Option<File>,
    pub claim_file: Option<abi::ClaimFile>,
    pub all_symbols_read: Option<abi::Hook>,
    pub clean_up: Option<abi::Hook>,
    /// A handle is an index into this, plus one.
    pub files: Vec<Claimed>,
    pub objects: Vec<Vec<u8>>,
    pub wrapped: Vec<String>,
}

pub fn state() -> MutexGuard<'static, State> {
    static STATE: Mutex<State> = Mutex::new(State {
        to_linker: None,
        claim_file: None,
        all_symbols_read: None,
        clean_up: None,
        files: Vec::new(),
        objects: Vec::new(),
        wrapped: Vec::new(),
    });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn reply(reply: &Reply) {
    if let Some(to_linker) = &mut state().to_linker {
        // If the linker has gone, the thread that listens to it ends this process.
        let _ = protocol::send(to_linker, reply);
    }
}

/// A string that the plugin may keep. One that holds a NUL ends there.
pub fn lasting(bytes: &[u8]) -> &'static CStr {
    let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    Box::leak(CString::new(text).unwrap_or_default().into_boxed_c_str())
}

impl Claimed {
    pub fn describe(&self, handle: usize, descriptor: c_int) -> abi::InputFile {
        let (offset, size) = (self.offset as i64, self.view.len() as i64);
        abi::InputFile { name: self.path.as_ptr(), descriptor, offset, size, handle }
    }
}

fn with_file(handle: usize, work: impl FnOnce(&mut Claimed) -> Status) -> Status {
    state().files.get_mut(handle.wrapping_sub(1)).map_or(BAD_HANDLE, work)
}

/// # Safety
/// `pointer` is null or a C string.
unsafe fn text(pointer: *const c_char) -> Option<Vec<u8>> {
    // SAFETY: the caller's promise.
    let bytes = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_bytes());
    bytes.filter(|bytes| !bytes.is_empty()).map(<[u8]>::to_vec)
}

pub extern "C" fn register_claim_file(hook: Option<abi::ClaimFile>) -> Status {
    state().claim_file = hook;
    OK
}

pub extern "C" fn register_all_symbols_read(hook: Option<abi::Hook>) -> Status {
    state().all_symbols_read = hook;
    OK
}

pub extern "C" fn register_clean_up(hook: Option<abi::Hook>) -> Status {
    state().clean_up = hook;
    OK
}

pub unsafe extern "C" fn add_symbols(handle: usize, count: c_int, symbols: *const abi::Symbol) -> Status {
    use SymbolKind::{Common, Defined, Undefined, Weak, WeakUndefined};
    let read = |index| {
        // SAFETY: the plugin passes `count` symbols, whose strings are null or C strings.
        let (symbol, [name, version, comdat]) = unsafe {
            let symbol = &*symbols.add(index);
            (symbol, [symbol.name, symbol.version, symbol.comdat_key].map(|pointer| text(pointer)))
        };
        Some(Symbol {
            name: name.into_iter().chain(version).collect::<Vec<_>>().join(&b'@'),
            kind: *[Defined, Weak, Undefined, WeakUndefined, Common].get(symbol.kinds as usize & 0xff)?,
            visibility: *[0, 3, 1, 2].get(symbol.visibility as usize)?,
            size: symbol.size,
            comdat,
        })
    };
    let Some(symbols) = (0..count.max(0) as usize).map(read).collect::<Option<Vec<_>>>() else { return FAILED };
    with_file(handle, |file| {
        file.symbols.extend(symbols);
        OK
    })
}

pub unsafe extern "C" fn get_symbols(handle: usize, count: c_int, symbols: *mut abi::Symbol) -> Status {
    with_file(handle, |file| {
        for (index, &resolution) in file.resolutions.iter().take(count.max(0) as usize).enumerate() {
            // SAFETY: the plugin passes `count` symbols.
            unsafe { (*symbols.add(index)).resolution = resolution as c_int };
        }
        OK
    })
}

/// Plugins read through the view, so no descriptor is held: there may be more files than the process can have open.
pub unsafe extern "C" fn get_input_file(handle: usize, out: *mut abi::InputFile) -> Status {
    with_file(handle, |file| {
        // SAFETY: the plugin passes a place for the answer.
        unsafe { out.write(file.describe(handle, -1)) };
        OK
    })
}

pub extern "C" fn release_input_file(handle: usize) -> Status {
    with_file(handle, |_| OK)
}

pub unsafe extern "C" fn get_view(handle: usize, out: *mut *const u8) -> Status {
    with_file(handle, |file| {
        // SAFETY: the plugin passes a place for the answer. The mapping lasts as long as the process.
        unsafe { out.write(file.view.as_ptr()) };
        OK
    })
}

pub unsafe extern "C" fn add_input_file(path: *const c_char) -> Status {
    // SAFETY: the plugin passes a C string.
    state().objects.extend(unsafe { text(path) });
    OK
}

/// The path would serve only libraries that the plugin adds, and it is offered no way to add one.
pub extern "C" fn set_extra_library_path(_: *const c_char) -> Status {
    OK
}

pub unsafe extern "C" fn get_wrap_symbols(count: *mut u64, list: *mut *const *const c_char) -> Status {
    let names: Vec<_> = state().wrapped.iter().map(|name| lasting(name.as_bytes()).as_ptr()).collect();
    // SAFETY: the plugin passes places for both answers.
    unsafe {
        count.write(names.len() as u64);
        list.write(names.leak().as_ptr());
    }
    OK
}

unsafe extern "C" {
    /// `message.c` formats the text, and calls [`tsugi_report_for_plugin`].
    pub fn tsugi_plugin_message(level: c_int, format: *const c_char, ...) -> Status;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tsugi_report_for_plugin(level: c_int, text: *const c_char) -> Status {
    // SAFETY: the caller passes a C string.
    let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
    let severity = *[Level::Information, Level::Warning].get(level as usize).unwrap_or(&Level::Error);
    reply(&Reply::Message(severity, text.trim_end().to_owned()));
    if level == abi::FATAL {
        super::clean_up();
        super::leave(1);
    }
    OK
}
