//! The helper process: it loads a plugin and calls its hooks as the linker asks.

#![allow(unsafe_code)]

mod abi;
mod callbacks;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::collections::HashMap;
use std::convert::Infallible;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io::{self, BufReader};
use std::path::PathBuf;
use std::sync::mpsc;

use bstr::ByteSlice;
use tsugi_base::{Error, Result};
use tsugi_sys::MappedFile;

use self::abi::{Offer, Tag, Value};
use self::callbacks::{Claimed, lasting, reply, state};
use crate::protocol::{self, Level, Reply, Request, Setup};

/// Hosts a plugin for the linker that started this process, and then ends it.
pub fn serve() -> Result<Infallible> {
    let requests = connect().map_err(|error| Error::new(format!("cannot talk to the linker: {error}")))?;
    let mut mapped = HashMap::new();
    for request in requests {
        let answer = match request {
            Request::Load(setup) => load(setup),
            Request::Claim { path, offset, size } => claim(&path, offset, size, &mut mapped),
            Request::Compile(resolutions) => {
                state().files.iter_mut().zip(resolutions).for_each(|(file, own)| file.resolutions = own);
                compile()
            }
            Request::CleanUp => break,
        };
        match answer {
            Ok(answer) => reply(&answer),
            Err(problem) => {
                reply(&Reply::Message(Level::Error, problem.to_string()));
                break;
            }
        }
    }
    clean_up();
    leave(0)
}

fn connect() -> io::Result<mpsc::Receiver<Request>> {
    let [from_linker, to_linker] = system::duplicate_input_and_output()?;
    let mut from_linker = BufReader::new(from_linker);
    state().to_linker = Some(to_linker);
    // Ctrl-C ends the linker and the compilers. This process stays to remove their files.
    tsugi_sys::process::outlast_interruptions();
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        while let Ok(request) = protocol::receive(&mut from_linker) {
            if let Request::Load(setup) = &request {
                TEMPORARY_FOLDER.get_or_init(|| setup.temporary_folder.to_path_lossy().into_owned());
            }
            let _ = sender.send(request);
        }
        leave(1)
    })?;
    Ok(receiver)
}

static TEMPORARY_FOLDER: std::sync::OnceLock<PathBuf> = std::sync::OnceLock::new();

fn unusable(cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("cannot load the plugin: {cause}"))
}

fn check(status: abi::Status, step: &str) -> io::Result<()> {
    if status == abi::OK { Ok(()) } else { Err(io::Error::other(format!("the plugin failed to {step}"))) }
}

fn load(setup: Setup) -> io::Result<Reply> {
    let number = |tag, number| Offer(tag, Value { number });
    let pointer = |tag, pointer: *const c_void| Offer(tag, Value { pointer });
    let text = |tag, bytes: &[u8]| pointer(tag, lasting(bytes).as_ptr().cast());
    let mut offers = vec![
        // First, so that the plugin can complain of what follows.
        pointer(Tag::Message, callbacks::tsugi_plugin_message as _),
        number(Tag::ApiVersion, 1),
        number(Tag::GnuLdVersion, 240),
        number(Tag::LinkerOutput, setup.output_kind as c_int),
        text(Tag::OutputName, &setup.output),
        pointer(Tag::RegisterClaimFile, callbacks::register_claim_file as _),
        pointer(Tag::RegisterAllSymbolsRead, callbacks::register_all_symbols_read as _),
        pointer(Tag::RegisterCleanup, callbacks::register_clean_up as _),
        pointer(Tag::AddSymbols, callbacks::add_symbols as _),
        // GCC insists on the first version, and uses the second.
        pointer(Tag::GetSymbols, callbacks::get_symbols as _),
        pointer(Tag::GetSymbolsV2, callbacks::get_symbols as _),
        pointer(Tag::GetInputFile, callbacks::get_input_file as _),
        pointer(Tag::ReleaseInputFile, callbacks::release_input_file as _),
        pointer(Tag::GetView, callbacks::get_view as _),
        pointer(Tag::AddInputFile, callbacks::add_input_file as _),
        pointer(Tag::SetExtraLibraryPath, callbacks::set_extra_library_path as _),
        pointer(Tag::GetWrapSymbols, callbacks::get_wrap_symbols as _),
    ];
    offers.extend(setup.options.iter().map(|option| text(Tag::Option, option)));
    offers.push(number(Tag::End, 0));
    state().wrapped = setup.wrapped;
    // SAFETY: the user chose to run this library. It is never unloaded, and `onload` has this type in every plugin.
    let status = unsafe {
        let library = Box::leak(Box::new(system::load(&setup.plugin.to_path_lossy())?));
        library.get::<abi::OnLoad>(b"onload").map_err(unusable)?(offers.leak().as_ptr())
    };
    check(status, "start").map(|()| Reply::Done)
}

fn claim(path: &[u8], offset: u64, size: u64, mapped: &mut HashMap<Vec<u8>, &'static [u8]>) -> io::Result<Reply> {
    if !mapped.contains_key(path) {
        mapped.insert(path.to_vec(), Box::leak(Box::new(MappedFile::open(&path.to_path_lossy())?)));
    }
    let view = mapped[path].get(offset as usize..).and_then(|rest| rest.get(..size as usize));
    let view = view.ok_or_else(|| io::Error::other("the file shrank during the link"))?;
    let file = Claimed { path: lasting(path), offset, view, symbols: Vec::new(), resolutions: Vec::new() };
    let opened = system::Descriptor::of(File::open(path.to_path_lossy())?)?;
    let described = file.describe(state().files.len() + 1, opened.number());
    state().files.push(file);
    let (hook, mut is_claimed) = (state().claim_file, 0);
    if let Some(hook) = hook {
        // SAFETY: both pointers, and the descriptor, outlive the call.
        check(unsafe { hook(&raw const described, &raw mut is_claimed) }, "read it")?;
    }
    let symbols = state().files.last_mut().map(|file| std::mem::take(&mut file.symbols));
    Ok(Reply::Claimed(symbols.filter(|_| is_claimed != 0)))
}

fn compile() -> io::Result<Reply> {
    let hook = state().all_symbols_read;
    // SAFETY: the plugin registered this function, and it takes nothing.
    check(hook.map_or(abi::OK, |hook| unsafe { hook() }), "compile")?;
    Ok(Reply::Compiled(std::mem::take(&mut state().objects)))
}

fn clean_up() {
    let hook = state().clean_up.take();
    if let Some(hook) = hook {
        // SAFETY: the plugin registered this function. Taking it out keeps a failure within it from calling it again.
        unsafe { hook() };
    }
}

/// The plugin's threads may still run, so its destructors must not.
fn leave(status: c_int) -> ! {
    if let Some(folder) = TEMPORARY_FOLDER.get() {
        let _ = std::fs::remove_dir_all(folder);
    }
    // SAFETY: a null stream means every stream.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(status)
    }
}
