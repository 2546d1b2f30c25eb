//! Descriptors and libraries on Windows.
//!
//! There a descriptor belongs to one C library, and a process may hold several: MinGW's `msvcrt.dll`, and the universal
//! one. So a plugin's descriptors are made by the library that it imports.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, IntoRawHandle, RawHandle};
use std::path::Path;
use std::sync::OnceLock;

use libloading::Library;
use libloading::os::windows::{self, LOAD_WITH_ALTERED_SEARCH_PATH};
use object::read::pe::PeFile64;
use object::{FileKind, LittleEndian};
use windows_sys::Win32::System::Console::{STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, SetStdHandle};

use super::unusable;

struct CLibrary {
    open: unsafe extern "C" fn(RawHandle, c_int) -> c_int,
    close: unsafe extern "C" fn(c_int) -> c_int,
}

static C_LIBRARY: OnceLock<CLibrary> = OnceLock::new();

pub fn duplicate_input_and_output() -> io::Result<[File; 2]> {
    Ok([io::stdin().as_handle().try_clone_to_owned()?.into(), io::stdout().as_handle().try_clone_to_owned()?.into()])
}

/// First takes standard input and output away from the plugin and the programs that it runs.
///
/// # Safety
/// The library's own code runs.
pub unsafe fn load(plugin: &Path) -> io::Result<Library> {
    let bytes = std::fs::read(plugin).map_err(unusable)?;
    if FileKind::parse(&*bytes) == Ok(FileKind::Pe32) {
        return Err(unusable("it belongs to a 32-bit toolchain; use one for 64-bit Windows, or compile without -flto"));
    }
    let c_library = if imports_msvcrt(&bytes).map_err(unusable)? { "msvcrt.dll" } else { "ucrtbase.dll" };
    // SAFETY: the caller's promise. The C library is never unloaded, and its functions have these types.
    unsafe {
        let c_library = Box::leak(Box::new(Library::new(c_library).map_err(unusable)?));
        let open = *c_library.get(b"_open_osfhandle").map_err(unusable)?;
        let close = *c_library.get(b"_close").map_err(unusable)?;
        let library = C_LIBRARY.get_or_init(|| CLibrary { open, close });

        let duplicate: unsafe extern "C" fn(c_int, c_int) -> c_int = *c_library.get(b"_dup2").map_err(unusable)?;
        let ([input, output, errors], nothing) = ([0, 1, 2], File::open("NUL")?.into_raw_handle());
        duplicate((library.open)(nothing, libc::O_RDONLY), input);
        duplicate(errors, output);
        SetStdHandle(STD_INPUT_HANDLE, nothing);
        SetStdHandle(STD_OUTPUT_HANDLE, io::stderr().as_raw_handle());

        // The libraries that it needs may lie beside it.
        let plugin = windows::Library::load_with_flags(std::path::absolute(plugin)?, LOAD_WITH_ALTERED_SEARCH_PATH);
        plugin.map(Library::from).map_err(unusable)
    }
}

fn imports_msvcrt(plugin: &[u8]) -> object::Result<bool> {
    let Some(table) = PeFile64::parse(plugin)?.import_table()? else { return Ok(false) };
    for import in table.descriptors()? {
        if table.name(import?.name.get(LittleEndian))?.eq_ignore_ascii_case(b"msvcrt.dll") {
            return Ok(true);
        }
    }
    Ok(false)
}

/// An open file, as the plugin's C library knows it.
pub struct Descriptor(c_int, &'static CLibrary);

impl Descriptor {
    pub fn of(file: File) -> io::Result<Self> {
        let library = C_LIBRARY.get().ok_or_else(|| io::Error::other("no plugin is loaded"))?;
        // SAFETY: the handle is open, and the C library takes it over.
        match unsafe { (library.open)(file.into_raw_handle(), libc::O_RDONLY) } {
            -1 => Err(io::Error::other("the plugin's C library has no descriptor left")),
            number => Ok(Self(number, library)),
        }
    }

    pub fn number(&self) -> c_int {
        self.0
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: this library made the descriptor, and nothing else closes it.
        unsafe { (self.1.close)(self.0) };
    }
}
