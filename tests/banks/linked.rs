//! Assembles and links one file, and reads the result as a loader would.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use object::read::elf::{ElfFile32, ProgramHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, elf};
use tsugi_harness::{Arch, process};

/// A folder with `tsugi_init.o`.
pub fn workroom(arch: Arch) -> tempfile::TempDir {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    fs::write(folder.path().join("tsugi_init.c"), include_str!("../../src/tsugi_init.c")).unwrap();
    process::shell("$CC -Os -c tsugi_init.c", arch, folder.path()).unwrap();
    folder
}

pub struct Linked {
    /// Each address with its size.
    pub symbols: HashMap<String, Range<u64>>,
    /// The bytes that are loaded, by load address.
    pub image: HashMap<u64, u8>,
    /// The run and the load addresses of the segments, with those that are only zeroed.
    pub segments: Vec<Range<u64>>,
    pub section_names: Vec<String>,
}

/// The error is what the linker says.
pub fn link(arch: Arch, folder: &Path, assembly: &str, script: &str, options: &[&str]) -> Result<Linked, String> {
    fs::write(folder.join("a.s"), assembly).unwrap();
    fs::write(folder.join("link.ld"), script).unwrap();
    process::shell("$CC -c a.s", arch, folder).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_tsugi"));
    let output =
        command.args(["-T", "link.ld", "a.o", "tsugi_init.o"]).args(options).current_dir(folder).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{said}\n{script}");
    if output.status.success() { Ok(read(&fs::read(folder.join("a.out")).unwrap())) } else { Err(said) }
}

fn read(data: &[u8]) -> Linked {
    let file = ElfFile32::<LittleEndian>::parse(data).unwrap();
    let symbols = file.symbols().map(|it| (it.name().unwrap().to_owned(), it.address()..it.address() + it.size()));
    let (mut image, mut segments) = (HashMap::new(), Vec::new());
    for segment in file.elf_program_headers().iter().filter(|it| it.p_type(LittleEndian) == elf::PT_LOAD) {
        let starts = [segment.p_paddr(LittleEndian), segment.p_vaddr(LittleEndian)].map(u64::from);
        for (address, &byte) in (starts[0]..).zip(segment.data(LittleEndian, data).unwrap()) {
            assert!(image.insert(address, byte).is_none(), "two segments load {address:#x}");
        }
        segments.extend(starts.map(|start| start..start + u64::from(segment.p_memsz(LittleEndian))));
    }
    for section in file.sections() {
        assert!(section.address().is_multiple_of(section.align().max(1)), "{:?} is misaligned", section.name());
    }
    let section_names = file.sections().map(|section| section.name().unwrap().to_owned()).collect();
    Linked { symbols: symbols.collect(), image, segments, section_names }
}

pub fn meet(one: &Range<u64>, other: &Range<u64>) -> bool {
    one.start.max(other.start) < one.end.min(other.end)
}
