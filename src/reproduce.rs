//! `--reproduce=FILE.tar` packs every file that a link reads, with a command line that repeats the link from them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf, is_separator};

use bstr::{BString, ByteSlice};
use tsugi_base::Result;
use tsugi_base::files::{self, ledger};
use tsugi_sys::reading;

use crate::flavor::Flavor;

/// The options that name a file to write. The repeated link writes it in its own folder.
const OUTPUTS: [&str; 9] =
    ["o", "output", "also", "Map", "dependency-file", "report", "out-implib", "why-extract", "lto-obj-path"];
const FILES: &str = "files";

/// The value of an option that is spelled in full, with one dash or two, and how many arguments it takes up.
fn value_of<'a>(name: &str, arguments: &'a [BString]) -> Option<(&'a [u8], usize)> {
    let body = arguments.first()?.strip_prefix(b"-")?;
    match body.strip_prefix(b"-").unwrap_or(body).strip_prefix(name.as_bytes())? {
        [] => Some((arguments.get(1)?, 2)),
        [b'=', value @ ..] if name.len() > 1 => Some((value, 1)),
        value => (name.len() == 1 && !body.starts_with(b"-")).then_some((value, 1)),
    }
}

fn take(name: &str, arguments: &mut Vec<BString>) -> Option<PathBuf> {
    let (start, (value, count)) = (0..arguments.len()).find_map(|at| Some((at, value_of(name, &arguments[at..])?)))?;
    let value = value.to_path_lossy().into_owned();
    arguments.drain(start..start + count);
    Some(value)
}

/// Takes out the options that act before a format is chosen. Returns the archive to write after the link, if any.
pub fn prepare(arguments: &mut Vec<BString>) -> Option<PathBuf> {
    if let Some(folder) = take("reproduced-from", arguments) {
        reading::change_root(FILES.into(), folder);
    }
    take("reproduce", arguments)
}

/// A command that never came to link anything packs nothing.
pub fn pack(archive: &Path, flavor: Flavor, arguments: &[BString]) -> Result<()> {
    if !ledger::has_program() {
        return Ok(());
    }
    files::save_with(archive, |writer| write(writer, archive, flavor, arguments))
}

fn write(writer: &mut dyn Write, archive: &Path, flavor: Flavor, arguments: &[BString]) -> io::Result<()> {
    let (folder, top) = (std::env::current_dir()?, Path::new(archive.file_stem().unwrap_or("link".as_ref())));
    let inputs = reading::opened().iter().map(|file| file.path.clone()).collect::<Vec<_>>();
    let inputs = inputs.into_iter().filter(|path| reading::is_file(path));
    let inputs: BTreeMap<_, _> = inputs.map(|path| (reading::from_root(&folder, &path), path)).collect();
    let mut builder = tar::Builder::new(writer);
    let mut add = |name: &Path, size: u64, contents: &mut dyn io::Read| {
        let mut header = tar::Header::new_gnu();
        header.set_size(size);
        header.set_mode(0o644);
        builder.append_data(&mut header, top.join(name), contents)
    };
    let version = concat!("tsugi ", env!("CARGO_PKG_VERSION"), "\n").into();
    for (name, text) in [("response.txt", response(flavor, &folder, arguments)), ("version.txt", version)] {
        add(name.as_ref(), text.len() as u64, &mut &text[..])?;
    }
    for (name, path) in inputs {
        let mut file = File::open(reading::real_path(&path))?;
        add(&Path::new(FILES).join(name), file.metadata()?.len(), &mut file)?;
    }
    builder.finish()
}

fn response(flavor: Flavor, folder: &Path, mut arguments: &[BString]) -> Vec<u8> {
    let mut words: Vec<Vec<u8>> = vec!["-flavor".into(), if flavor == Flavor::Elf { "gnu" } else { "wasm" }.into()];
    words.push([b"--reproduced-from=", folder.as_os_str().as_encoded_bytes()].concat());
    while let Some(first) = arguments.first() {
        let Some((path, count)) = OUTPUTS.iter().find_map(|name| value_of(name, arguments)) else {
            words.push(first.to_vec());
            arguments = &arguments[1..];
            continue;
        };
        let own_name =
            path.rsplit(|&byte| is_separator(byte.into())).next().filter(|name| !name.is_empty()).unwrap_or(b".");
        words.extend(arguments[..count - 1].iter().map(|option| option.to_vec()));
        let last = &arguments[count - 1];
        words.push([&last[..last.len() - path.len()], own_name].concat());
        arguments = &arguments[count..];
    }
    let quoted = |word: &Vec<u8>| [&b"\""[..], &word.replace("\\", "\\\\").replace("\"", "\\\""), b"\"\n"].concat();
    words.iter().flat_map(quoted).collect()
}
