//! ELF outputs: what a loader, a flash tool and start-up code can observe, and what the program does in QEMU.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, bail, ensure};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{Endianness, FileKind, elf};

use crate::case::Case;
use crate::facts::{self, Facts};
use crate::link::Link;
use crate::process;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Layout,
    Image,
    Segments,
}

pub fn check(case: &Case, actual: &Link, reference: Option<&Link>) -> Result<()> {
    if let Some(reference) = reference {
        compare(case, reference, actual)?;
    }
    case.get("run").map_or(Ok(()), |machine| run(case, machine, actual))
}

fn compare(case: &Case, reference: &Link, actual: &Link) -> Result<()> {
    let level = match case.get("level").unwrap_or("image") {
        "outcome" => return Ok(()),
        "layout" => Level::Layout,
        "image" => Level::Image,
        "segments" => Level::Segments,
        other => bail!("unknown level `{other}`"),
    };
    let expected = Image::read(&fs::read(reference.output())?, level).context("the reference's output")?;
    let actual = Image::read(&fs::read(actual.output())?, level).context("the candidate's output")?;
    facts::ensure_none(expected.differences(&actual))
}

fn run(case: &Case, machine: &str, link: &Link) -> Result<()> {
    let name = case.arch.name;
    let command = match (machine, case.arch.board) {
        ("board", Some(board)) => format!(
            "qemu-system-{name} {board} -display none -monitor none -serial none -chardev stdio,id=console \
             -semihosting-config enable=on,chardev=console -kernel out"
        ),
        ("process", _) => format!("qemu-{} ./out", name.trim_end_matches("-linux").replace("armeb8", "armeb")),
        _ => bail!("{name} cannot run as `{machine}`"),
    };
    let printed = process::shell(&command, case.arch, &link.folder)?;
    let expected = fs::read_to_string(link.folder.join("expected.txt")).unwrap_or_default();
    ensure!(printed == expected, "the program should print:\n{expected}\nbut printed:\n{printed}");
    Ok(())
}

#[derive(Default)]
struct Image {
    facts: Facts,
    /// Address and bytes of each loaded section.
    contents: BTreeMap<String, (u64, Vec<u8>)>,
    globals: BTreeMap<String, u64>,
    /// `None` for a name that several local symbols share.
    locals: BTreeMap<String, Option<u64>>,
}

impl Image {
    fn read(data: &[u8], level: Level) -> Result<Image> {
        match FileKind::parse(data)? {
            FileKind::Elf32 => Image::read_as::<elf::FileHeader32<Endianness>>(data, level),
            _ => Image::read_as::<elf::FileHeader64<Endianness>>(data, level),
        }
    }

    fn read_as<Elf: FileHeader<Endian = Endianness>>(data: &[u8], level: Level) -> Result<Image> {
        let header = Elf::parse(data)?;
        let order = header.endian()?;
        let (segments, sections) = (header.program_headers(order, data)?, header.sections(order, data)?);
        let mut image = Image::default();
        image.facts.insert("entry".into(), format!("{:#x}", header.e_entry(order).into()));
        if level == Level::Segments {
            let mapped = segments.iter().filter(|segment| matches!(segment.p_type(order), elf::PT_LOAD | elf::PT_TLS));
            image.facts.extend(mapped.enumerate().map(|(index, it)| (format!("segment {index}"), describe(it, order))));
        }
        for section in sections.iter() {
            let (address, size): (u64, u64) = (section.sh_addr(order).into(), section.sh_size(order).into());
            if !section.sh_flags(order).contains(elf::SHF_ALLOC) || size == 0 {
                continue;
            }
            let mut label = format!("section {}", String::from_utf8_lossy(sections.section_name(order, section)?));
            while image.facts.contains_key(&label) {
                label.push('\'');
            }
            let mut place = format!("{size:#x} bytes at {address:#x}");
            if let Some((offset, _)) = section.file_range(order) {
                place += &match load_address(segments, offset, order) {
                    Some(load_address) => format!(" loaded from {load_address:#x}"),
                    None => " in no segment".into(),
                };
                if level >= Level::Image {
                    image.contents.insert(label.clone(), (address, section.data(order, data)?.into()));
                }
            }
            image.facts.insert(label, place);
        }
        let symbols = sections.symbols(order, data, elf::SHT_SYMTAB)?;
        for symbol in symbols.iter().filter(|symbol| !symbol.is_undefined(order)) {
            let name = String::from_utf8_lossy(symbols.symbol_name(order, symbol)?).into_owned();
            let value = symbol.st_value(order).into();
            if !symbol.is_local() {
                image.globals.insert(name, value);
            } else if !name.is_empty()
                && !name.starts_with(['$', '.'])
                && matches!(symbol.st_type(), elf::STT_NOTYPE | elf::STT_OBJECT | elf::STT_FUNC)
            {
                image.locals.entry(name).and_modify(|shared| *shared = None).or_insert(Some(value));
            }
        }
        Ok(image)
    }

    fn symbol(&self, name: &str) -> Option<u64> {
        self.globals.get(name).copied().or_else(|| *self.locals.get(name)?)
    }

    fn differences(&self, actual: &Image) -> Vec<String> {
        let mut found = facts::differences(&self.facts, &actual.facts);
        // Linkers may differ in the symbols that they add, and in which they keep global.
        let globals = self.globals.iter().map(|(name, &value)| (name, value, actual.symbol(name)));
        let locals = self.locals.iter().filter(|(name, _)| !self.globals.contains_key(*name));
        let locals = locals.filter_map(|(name, &value)| Some((name, value?, Some(actual.symbol(name)?))));
        for (name, want, got) in globals.chain(locals).filter(|&(_, want, got)| got != Some(want)) {
            let got = got.map_or("nothing".into(), |got| format!("{got:#x}"));
            found.push(format!("symbol {name}: expected {want:#x}, got {got}"));
        }
        for (label, (address, want)) in &self.contents {
            let Some((_, got)) = actual.contents.get(label) else { continue };
            if let Some(at) = want.iter().zip(got).position(|(want, got)| want != got) {
                let [want, got] = [want, got].map(|bytes| &bytes[at..bytes.len().min(at + 8)]);
                found.push(format!("{label} at {:#x}: expected {want:02x?}, got {got:02x?}", address + at as u64));
            }
        }
        found
    }
}

fn load_address(segments: &[impl ProgramHeader<Endian = Endianness>], offset: u64, order: Endianness) -> Option<u64> {
    segments.iter().filter(|segment| segment.p_type(order) == elf::PT_LOAD).find_map(|segment| {
        let (start, size) = segment.file_range(order);
        let distance = offset.checked_sub(start).filter(|&distance| distance < size)?;
        Some(distance.wrapping_add(segment.p_paddr(order).into()))
    })
}

fn describe(segment: &impl ProgramHeader<Endian = Endianness>, order: Endianness) -> String {
    let [address, load_address, file, memory]: [u64; 4] =
        [segment.p_vaddr(order), segment.p_paddr(order), segment.p_filesz(order), segment.p_memsz(order)]
            .map(Into::into);
    let (kind, flags) = (segment.p_type(order), segment.p_flags(order));
    format!("{kind:?} {flags:?} at {address:#x} from {load_address:#x}, file {file:#x}, memory {memory:#x}")
}
