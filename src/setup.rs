//! `tsugi setup`: a folder with the names under which compilers look for a linker, and the code that reads `INIT_TABLE`.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use bstr::ByteSlice;
use tsugi_base::{Diagnostic, Error, Result, diagnostics};

/// SDKs add `-fuse-ld=bfd` or `gold` themselves, and GCC passes over a `-B` folder that lacks that name in silence.
const NAMES: [&str; 6] = ["ld", "ld.tsugi", "ld.lld", "wasm-ld", "ld.bfd", "ld.gold"];

/// Every release holds these words.
const START_OF_VERSION: &str = "GNU ld (tsugi-v";

const INIT_FILE: &str = "tsugi_init.c";
const INIT_SOURCE: &str = include_str!("tsugi_init.c");

pub fn run(folder: &Path, force: bool) -> Result<()> {
    let failed = |error| Error::new(format!("cannot set up {}: {error}", folder.display()));
    let (program, folder) = (env::current_exe().map_err(failed)?, std::path::absolute(folder).map_err(failed)?);
    let links = NAMES.map(|name| folder.join(name.to_owned() + env::consts::EXE_SUFFIX));
    // `tsugi setup /usr/bin` must not cost anyone their linker.
    if let Some(other) = links.iter().find(|link| !force && !may_replace(link, &program)) {
        let error = Diagnostic::error(format!("{} exists, and is not a link to tsugi", other.display()));
        return Err(error.note("choose a folder of its own, or pass --force to replace it").into());
    }
    fs::create_dir_all(&folder).map_err(failed)?;
    links.iter().try_for_each(|link| replace(link, &program)).map_err(failed)?;
    let source = write_init_file(&folder.join(INIT_FILE), force).map_err(failed)?;
    diagnostics::print(&(advice(&folder, &links) + &source));
    Ok(())
}

/// Returns what to say of it. A copy that differs may hold someone's changes, and one that is the same keeps its date.
fn write_init_file(path: &Path, force: bool) -> io::Result<String> {
    let is_same = path.is_file() && fs::read(path).is_ok_and(|bytes| bytes == INIT_SOURCE.as_bytes());
    if !is_same && path.symlink_metadata().is_ok() {
        if !force {
            return Ok(format!("{} differs from this version's, and stays; --force replaces it.\n", path.display()));
        }
        fs::remove_file(path)?;
    }
    if !is_same {
        fs::write(path, INIT_SOURCE)?;
    }
    Ok(format!("For a script with INIT_TABLE, compile and link {}.\n", path.display()))
}

fn may_replace(link: &Path, program: &Path) -> bool {
    match fs::read_link(link) {
        Ok(target) => target.file_stem() == program.file_stem(),
        Err(_) => !link.exists() || (cfg!(windows) && fs::read(link).is_ok_and(|bytes| is_some_release(&bytes))),
    }
}

/// On Windows the names are copies, perhaps of an earlier release. A user's script may quote the version too.
fn is_some_release(file: &[u8]) -> bool {
    file.starts_with(b"MZ") && file.contains_str(START_OF_VERSION)
}

fn replace(link: &Path, program: &Path) -> io::Result<()> {
    match fs::remove_file(link) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => tsugi_sys::make_alias(program, link),
    }
}

fn advice(folder: &Path, [ld, own, lld, wasm, ..]: &[PathBuf; NAMES.len()]) -> String {
    let flag = |start: &str, path: &Path| {
        // Make, CMake and shells all take slashes, and each has its own trouble with backslashes.
        let text = format!("{start}{}", tsugi_sys::with_slashes(path.to_owned()).display());
        match text.contains(|letter: char| !letter.is_alphanumeric() && !"-_=/.:+".contains(letter)) {
            true if cfg!(windows) => format!("\"{text}\""),
            true => format!("'{}'", text.replace('\'', r"'\''")),
            false => text,
        }
    };
    let rows = [
        ("GCC", flag("-B", folder)),
        ("GCC, reading scripts as lld does", flag("-B", folder) + " -fuse-ld=lld"),
        ("Clang", flag("--ld-path=", own)),
        ("Clang, reading scripts as lld does", flag("--ld-path=", lld)),
        ("Clang for WebAssembly", flag("-fuse-ld=", wasm)),
        ("rustc for bare metal", flag("-Clinker=", lld)),
        ("rustc for WebAssembly", flag("-Clinker=", wasm)),
        ("LDC for WebAssembly", flag("--linker=", wasm)),
        ("Make", flag("LD=", ld)),
    ];
    let rows: String = rows.iter().map(|(tool, flag)| format!("  {tool:36}{flag}\n")).collect();
    format!("Made {} in {}. To link with tsugi, pass:\n{rows}", NAMES.join(", "), folder.display())
}
