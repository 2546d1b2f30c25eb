//! Which format a command line links: it follows `-flavor`, the program's name, `-m`, or else the first object.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use bstr::{BString, ByteSlice};
use tsugi_base::archive::{self, Archive, Contents};
use tsugi_base::{Result, bail};
use tsugi_lto::Ir;
use tsugi_sys::MappedFile;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Elf,
    Wasm,
}

/// The format, and the arguments that are left for its linker.
pub fn choose<'a>(program: &Path, arguments: &'a [BString]) -> Result<(Flavor, &'a [BString])> {
    match arguments {
        [option, rest @ ..] if option == "-flavor" => match rest {
            [name, rest @ ..] if name == "gnu" || name == "ld" || name == "ld.lld" => Ok((Flavor::Elf, rest)),
            [name, rest @ ..] if name == "wasm" || name == "wasm-ld" => Ok((Flavor::Wasm, rest)),
            [name, ..] => bail!("option `-flavor`: `{name}` is not one of gnu, wasm"),
            [] => bail!("option `-flavor`: a value must follow"),
        },
        _ => {
            let flavor = of_program(program).or_else(|| of_emulation(arguments)).or_else(|| of_inputs(arguments));
            Ok((flavor.unwrap_or(Flavor::Elf), arguments))
        }
    }
}

/// Names carry target prefixes and version suffixes: `ld.lld-22`, `wasm-ld-22`, `wasm32-wasi-ld`.
/// A plain `ld` is whatever a compiler's `-B` folder holds, so it leaves the choice to the command line.
fn of_program(program: &Path) -> Option<Flavor> {
    match program.file_name()?.to_str()? {
        name if name.starts_with("wasm") => Some(Flavor::Wasm),
        name if name.starts_with("ld.lld") => Some(Flavor::Elf),
        _ => None,
    }
}

fn of_emulation(arguments: &[BString]) -> Option<Flavor> {
    arguments.iter().enumerate().find_map(|(position, argument)| match argument.strip_prefix(b"-m")? {
        b"" if arguments.get(position + 1)?.starts_with(b"wasm") => Some(Flavor::Wasm),
        b"wasm32" | b"wasm64" => Some(Flavor::Wasm),
        b"" => Some(Flavor::Elf),
        _ => None,
    })
}

fn of_inputs(arguments: &[BString]) -> Option<Flavor> {
    // An earlier link's output says nothing about this one.
    let is_output = |position: usize| position > 0 && matches!(&**arguments[position - 1], b"-o" | b"--output");
    let mut inputs = arguments
        .iter()
        .enumerate()
        .filter(|&(position, argument)| !argument.starts_with(b"-") && !is_output(position));
    inputs.find_map(|(_, argument)| of_file(&argument.to_path_lossy()))
}

fn of_file(path: &Path) -> Option<Flavor> {
    // Reading from a pipe would take bytes away from the link.
    path.is_file().then_some(())?;
    let mut magic = [0; 8];
    File::open(path).ok()?.read_exact(&mut magic).ok()?;
    if !archive::is_archive(&magic) && Ir::of_bitcode(&magic).is_none() {
        return of_magic(&magic);
    }
    let data = MappedFile::open(path).ok()?;
    if !archive::is_archive(&data) {
        return of_magic(&data);
    }
    Archive::parse(path, &data).ok()?.members().ok()?.into_iter().find_map(|member| match member.contents {
        Contents::Inline(bytes) => of_magic(bytes),
        Contents::File(path) => of_magic(&MappedFile::open(&path).ok()?),
    })
}

fn of_magic(bytes: &[u8]) -> Option<Flavor> {
    match bytes.get(..4)? {
        b"\x7fELF" => Some(Flavor::Elf),
        b"\0asm" => Some(Flavor::Wasm),
        _ => Some(if Ir::of_bitcode(bytes)?.architecture()?.starts_with("wasm") { Flavor::Wasm } else { Flavor::Elf }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(program: &str, line: &str) -> (Flavor, usize) {
        let arguments: Vec<BString> = line.split(' ').map(BString::from).collect();
        let (flavor, rest) = choose(Path::new(program), &arguments).unwrap();
        (flavor, rest.len())
    }

    #[test]
    fn the_flavor_option_beats_the_name_which_beats_the_emulation() {
        assert_eq!(chosen("wasm-ld", "-flavor gnu a.o"), (Flavor::Elf, 1));
        assert_eq!(chosen("rust-lld", "-flavor wasm a.o"), (Flavor::Wasm, 1));
        assert_eq!(chosen("/bin/wasm-ld-22", "-m armelf"), (Flavor::Wasm, 2));
        assert_eq!(chosen("ld.lld", "-m wasm32"), (Flavor::Elf, 2));
        assert_eq!(chosen("ld", "-m wasm64"), (Flavor::Wasm, 2));
        assert_eq!(chosen("tsugi", "-mllvm -x -mwasm32"), (Flavor::Wasm, 3));
        assert_eq!(chosen("tsugi", "missing.o"), (Flavor::Elf, 1));
    }

    #[test]
    fn the_first_object_decides_and_the_old_output_does_not() {
        let folder = tempfile::tempdir().unwrap();
        let file = |name: &str, bytes: &[u8]| {
            let path = folder.path().join(name);
            std::fs::write(&path, bytes).unwrap();
            BString::from(path.to_str().unwrap())
        };
        let (elf, wasm) = (file("elf", b"\x7fELF\x01\x01\x01\0"), file("wasm", b"\0asm\x01\0\0\0"));
        let header = format!("!<arch>\n{:<48}{:<10}`\n\0asm\x01\0\0\0", "a.o/", 8);
        let (library, script) = (file("lib.a", header.as_bytes()), file("script", b"SECTIONS {}"));
        let of = |arguments: &[&BString]| of_inputs(&arguments.iter().copied().cloned().collect::<Vec<_>>());
        assert_eq!(of(&[&"-o".into(), &elf, &script, &wasm, &elf]), Some(Flavor::Wasm));
        assert_eq!(of(&[&"-o".into(), &wasm, &elf]), Some(Flavor::Elf));
        assert_eq!(of(&[&library, &elf]), Some(Flavor::Wasm));
    }
}
