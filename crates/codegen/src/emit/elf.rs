//! Writes an ELF object. Every branch has a relocation, because the linker moves code when it relaxes.

use hashbrown::HashMap;
use object::elf::{self, RelocationType};
use object::read::elf::{FileHeader, SectionHeader};
use object::write::{Comdat, Object, Relocation, SectionId, Symbol, SymbolId, SymbolSection};
use object::{
    Architecture, BinaryFormat, ComdatKind, Endianness, FileFlags, RelocationFlags, SectionFlags, SectionKind,
};
use object::{LittleEndian, SymbolFlags, SymbolKind, SymbolScope};
use tsugi_base::{Error, Result};
use tsugi_machine_code::riscv::Instruction;

use super::data::Data;
use super::sections::Section;
use super::{Compiled, Content, Piece, SIGNATURE, Target, Unit};
use crate::code::{Kind, Line, branch_of_size};
use crate::ir::{GlobalKind, Linkage, Visibility};
use crate::isa::{Isa, Opcode, Standard};
use crate::machine::{Imm, Operation};
use crate::register::Reg;
use crate::symbol;
use crate::words::{Address, Base};

struct Writer<'a> {
    unit: &'a Unit<'a>,
    isa: &'a Isa,
    object: Object<'a>,
    symbols: HashMap<Target<'a>, SymbolId>,
    /// Stands in relocations that have no symbol, until [`clear_marker_symbols`].
    no_symbol: SymbolId,
    architecture: String,
}

pub fn object(unit: &Unit, isa: &Isa) -> Result<Vec<u8>> {
    let mut object = Object::new(BinaryFormat::Elf, Architecture::Riscv32, Endianness::Little);
    let no_symbol = object.add_file_symbol(unit.module.source_name.to_vec());
    let mut writer =
        Writer { unit, isa, object, symbols: HashMap::new(), no_symbol, architecture: unit.architecture() };
    let mut groups = vec![Vec::new(); unit.module.comdats.len()];
    for section in &unit.sections {
        let id = writer.section(section)?;
        section.comdat.into_iter().for_each(|comdat| groups[comdat].push(id));
    }
    for &(id, size, alignment) in &unit.commons {
        writer.define(Target::Global(id), SymbolSection::Common, alignment.into(), size.into());
    }
    for &(alias, target, offset) in &unit.aliases {
        let target = writer.symbol(Target::Global(target));
        let &Symbol { section, value, size, .. } = writer.object.symbol(target);
        writer.define(
            Target::Global(alias),
            section,
            (value as u32).wrapping_add(offset as u32).into(),
            if offset == 0 { size } else { 0 },
        );
    }
    for (name, sections) in unit.module.comdats.iter().zip(groups).filter(|(_, sections)| !sections.is_empty()) {
        let symbol = match unit.by_name.get(&name[..]) {
            Some(&global) => writer.symbol(Target::Global(global)),
            None => writer
                .object
                .add_symbol(Symbol { section: SymbolSection::Section(sections[0]), ..local_symbol(name.to_vec()) }),
        };
        writer.object.add_comdat(Comdat { kind: ComdatKind::Any, symbol, sections });
    }
    writer.describe_target();
    let mut bytes = writer.object.write().map_err(write_error)?;
    clear_marker_symbols(&mut bytes);
    Ok(bytes)
}

/// `R_RISCV_RELAX` and `R_RISCV_ALIGN` must have symbol 0, which the `object` crate's writer cannot express.
fn clear_marker_symbols(bytes: &mut [u8]) {
    let headers =
        elf::FileHeader32::<LittleEndian>::parse(&*bytes).and_then(|file| file.section_headers(LittleEndian, &*bytes));
    let tables =
        headers.expect("we have just written it").iter().filter(|header| header.sh_type(LittleEndian) == elf::SHT_RELA);
    for (start, size) in tables.filter_map(|header| header.file_range(LittleEndian)).collect::<Vec<_>>() {
        for entry in bytes[start as usize..][..size as usize].chunks_mut(size_of::<elf::Rela32<LittleEndian>>()) {
            if matches!(RelocationType(entry[4].into()), elf::R_RISCV_RELAX | elf::R_RISCV_ALIGN) {
                entry[5..8].fill(0);
            }
        }
    }
}

fn write_error(error: object::write::Error) -> Error {
    Error::new(format!("cannot write the object: {error}"))
}

fn local_symbol(name: Vec<u8>) -> Symbol {
    let (kind, scope, section) = (SymbolKind::Label, SymbolScope::Compilation, SymbolSection::Absolute);
    Symbol { name, value: 0, size: 0, kind, scope, weak: false, section, flags: SymbolFlags::None }
}

impl<'a> Writer<'a> {
    fn section(&mut self, section: &'a Section<'a>) -> Result<SectionId> {
        let kind = match section.kind {
            elf::SHT_NOBITS => SectionKind::UninitializedData,
            _ if section.flags.contains(elf::SHF_STRINGS) => SectionKind::ReadOnlyString,
            _ => SectionKind::Data,
        };
        let mut sh_flags = section.flags;
        if section.comdat.is_some() {
            sh_flags |= elf::SHF_GROUP;
        }
        let id = self.object.add_section(Vec::new(), section.name.to_vec(), kind);
        self.object.section_mut(id).flags = SectionFlags::Elf { sh_type: section.kind, sh_flags };
        if section.kind != elf::SHT_NOBITS {
            let alignment = section.pieces.iter().map(|piece| piece.alignment).max();
            self.object.append_section_data(id, &[], alignment.unwrap_or(1).into());
        }
        for Piece { global, alignment, content } in &section.pieces {
            let alignment = u64::from(*alignment);
            let (start, size) = match *content {
                Content::Data(ref data) if section.kind == elf::SHT_NOBITS => {
                    let start = self.object.append_section_bss(id, data.size.into(), alignment);
                    u32::try_from(start + u64::from(data.size))
                        .map_err(|_| crate::unsupported("sections of 4 GiB or more"))?;
                    (start, data.size)
                }
                Content::Data(ref data) => (self.data(id, data, alignment)?, data.size),
                Content::Whole(name, ref data) => {
                    let start = self.data(id, data, alignment)?;
                    self.define(Target::Section(name), SymbolSection::Section(id), start, 0);
                    (start, data.size)
                }
                Content::Table(function, index) => (self.table(id, function, index)?, 0),
                Content::Code(function) => (self.code(id, function, alignment)?, function.code.size()),
            };
            if let &Some(global) = global {
                self.define(Target::Global(global), SymbolSection::Section(id), start, size.into());
            }
        }
        Ok(id)
    }

    fn data(&mut self, section: SectionId, data: &Data, alignment: u64) -> Result<u64> {
        let start = self.object.append_section_data(section, &data.bytes, alignment);
        self.object.append_section_data(section, &vec![0; data.size as usize - data.bytes.len()], 1);
        for &(offset, sum) in &data.pointers {
            let kind = if sum.minus.is_some() { elf::R_RISCV_ADD32 } else { elf::R_RISCV_32 };
            for (symbol, kind, addend) in [(sum.plus, kind, sum.addend), (sum.minus, elf::R_RISCV_SUB32, 0)] {
                if let Some(symbol) = symbol {
                    let symbol = self.symbol(self.unit.resolve(symbol, None)?);
                    self.relocate(section, start + u64::from(offset), kind, symbol, addend)?;
                }
            }
        }
        Ok(start)
    }

    fn table(&mut self, section: SectionId, function: &Compiled, index: u32) -> Result<u64> {
        let entries = &function.code.facts.tables[index as usize];
        let start = self.object.append_section_data(section, &vec![0; 4 * entries.len()], 4);
        self.define(Target::Table(function.id, index), SymbolSection::Section(section), start, 0);
        for (&label, offset) in entries.iter().zip((start..).step_by(4)) {
            let symbol = self.symbol(Target::Label(function.id, label));
            self.relocate(section, offset, elf::R_RISCV_32, symbol, 0)?;
        }
        Ok(start)
    }

    fn code(&mut self, section: SectionId, function: &'a Compiled, alignment: u64) -> Result<u64> {
        let (unit, core) = (self.unit, function.code.facts.core);
        let (granule, end) = (unit.core.shortest_instruction(), self.object.append_section_data(section, &[], 1));
        let mut start = self.object.append_section_data(section, &[], granule.into());
        if alignment > granule.into() && end > 0 {
            let padding = nops(alignment as u32 - granule);
            self.relocate(section, start, elf::R_RISCV_ALIGN, self.no_symbol, padding.len() as i64)?;
            start = self.object.append_section_data(section, &padding, 1) + padding.len() as u64;
        }
        if end == 0 {
            self.mark_mapping(section, 0, false);
        }
        let (labels, mut bytes) = (function.code.label_offsets(), Vec::with_capacity(function.code.size() as usize));
        let mut is_in_data = false;
        for &Line { kind, is_relaxable, .. } in &function.code.lines {
            let offset = start + bytes.len() as u64;
            let is_data = matches!(kind, Kind::Bits { is_instruction: false, .. });
            if kind.size() > 0 && std::mem::replace(&mut is_in_data, is_data) != is_data {
                self.mark_mapping(section, offset, is_data);
            }
            let local = |label| Target::Label(function.id, label);
            let mut far = |link: Reg, scratch: Reg| {
                for (op, rd, base) in [(Standard::Auipc, scratch, Reg::ZERO), (Standard::Jalr, link, scratch)] {
                    encode(Operation::immediate(op, rd, base, Imm::Number(0)).instruction(), &mut bytes);
                }
            };
            let (r_type, target, addend) = match kind {
                Kind::Label(label) => {
                    self.define(local(label), SymbolSection::Section(section), offset, 0);
                    continue;
                }
                Kind::Ready(instruction) => {
                    encode(Some(instruction), &mut bytes);
                    continue;
                }
                Kind::Bits { value, size, .. } => {
                    bytes.extend(&value.to_le_bytes()[..size as usize]);
                    continue;
                }
                Kind::Align { padding, .. } => {
                    bytes.extend(nops(padding));
                    self.relocate(section, offset, elf::R_RISCV_ALIGN, self.no_symbol, padding.into())?;
                    continue;
                }
                Kind::Operation(Operation { opcode: Opcode::Custom(id), rd, sources, imm: Imm::Number(value) }) => {
                    bytes.extend(self.isa.custom[id].encoding.encode(rd, sources, value).to_le_bytes());
                    continue;
                }
                Kind::Operation(operation) => {
                    encode(operation.instruction(), &mut bytes);
                    let (r_type, symbol, addend) = relocation(operation);
                    (r_type, unit.resolve(symbol, Some(function))?, addend)
                }
                Kind::Branch { condition, target, is_short } => {
                    encode(branch_of_size(condition, labels[target] as i32 - bytes.len() as i32, is_short), &mut bytes);
                    let r_type = match (condition, is_short) {
                        (Some(_), true) => elf::R_RISCV_RVC_BRANCH,
                        (Some(_), false) => elf::R_RISCV_BRANCH,
                        (None, true) => elf::R_RISCV_RVC_JUMP,
                        (None, false) => elf::R_RISCV_JAL,
                    };
                    (r_type, local(target), 0)
                }
                Kind::FarJump(label) => {
                    far(Reg::ZERO, core.scratch());
                    (elf::R_RISCV_CALL_PLT, local(label), 0)
                }
                Kind::Call(callee) => {
                    far(Reg::RA, Reg::RA);
                    (elf::R_RISCV_CALL_PLT, unit.resolve(callee, Some(function))?, 0)
                }
                Kind::TailCall(callee) => {
                    far(Reg::ZERO, Reg::T1);
                    (elf::R_RISCV_CALL_PLT, unit.resolve(callee, Some(function))?, 0)
                }
            };
            let symbol = self.symbol(target);
            self.relocate(section, offset, r_type, symbol, addend.into())?;
            let is_branch =
                matches!(kind, Kind::Branch { .. } | Kind::Operation(Operation { imm: Imm::Relative(_), .. }));
            if is_relaxable && !is_branch {
                self.relocate(section, offset, elf::R_RISCV_RELAX, self.no_symbol, 0)?;
            }
        }
        if is_in_data {
            self.mark_mapping(section, start + bytes.len() as u64, false);
        }
        Ok(self.object.append_section_data(section, &bytes, 1))
    }

    /// Tells disassemblers and the linker where code starts, with which extensions, and where data among it does.
    fn mark_mapping(&mut self, section: SectionId, value: u64, is_data: bool) {
        let name = if is_data { "$d".into() } else { format!("$x{}", self.architecture) };
        self.object.add_symbol(Symbol { section: SymbolSection::Section(section), value, ..local_symbol(name.into()) });
    }

    fn relocate(
        &mut self,
        section: SectionId,
        offset: u64,
        r_type: RelocationType,
        symbol: SymbolId,
        addend: i64,
    ) -> Result<()> {
        let relocation = Relocation { offset, symbol, addend, flags: RelocationFlags::Elf { r_type } };
        self.object.add_relocation(section, relocation).map_err(write_error)
    }

    fn define(&mut self, target: Target<'a>, section: SymbolSection, value: u64, size: u64) {
        let id = self.symbol(target);
        let symbol = self.object.symbol_mut(id);
        (symbol.section, symbol.value, symbol.size) = (section, value, size);
    }

    /// A symbol is made when it is first needed, so a declaration that nothing uses leaves no trace.
    fn symbol(&mut self, target: Target<'a>) -> SymbolId {
        *self.symbols.entry(target).or_insert_with(|| {
            let symbol = local_symbol(self.unit.name(target).into());
            let (binding, kind, visibility) = match target {
                Target::Table(..) | Target::Label(..) | Target::Section(_) => return self.object.add_symbol(symbol),
                Target::Library(_) => (elf::STB_GLOBAL, elf::STT_NOTYPE, elf::STV_DEFAULT),
                Target::Global(id) => {
                    let global = &self.unit.module.globals[id];
                    let binding = match global.linkage {
                        Linkage::Internal | Linkage::Private => elf::STB_LOCAL,
                        Linkage::Weak => elf::STB_WEAK,
                        _ => elf::STB_GLOBAL,
                    };
                    let kind = match global.kind {
                        _ if global.is_thread_local => elf::STT_TLS,
                        _ if !global.is_defined() => elf::STT_NOTYPE,
                        GlobalKind::Function { .. } | GlobalKind::Alias(_)
                            if self.unit.module.types.signature(global.value_type).is_ok() =>
                        {
                            elf::STT_FUNC
                        }
                        _ => elf::STT_OBJECT,
                    };
                    let visibility = match global.visibility {
                        Visibility::Default => elf::STV_DEFAULT,
                        Visibility::Hidden => elf::STV_HIDDEN,
                        Visibility::Protected => elf::STV_PROTECTED,
                    };
                    (binding, kind, visibility)
                }
            };
            let flags = SymbolFlags::Elf {
                st_info: elf::SymbolInfo::new(binding, kind),
                st_other: elf::SymbolOther::default().with_visibility(visibility),
            };
            match binding {
                elf::STB_LOCAL => self.object.add_symbol(Symbol { flags, ..symbol }),
                _ => self.object.add_symbol(Symbol {
                    flags,
                    scope: SymbolScope::Dynamic,
                    section: SymbolSection::Undefined,
                    ..symbol
                }),
            }
        })
    }

    /// The header's flags, the RISC-V attributes, our signature, and the note that the stack need not be executable.
    fn describe_target(&mut self) {
        const STACK_ALIGN: u8 = 4;
        const ARCHITECTURE: u8 = 5;
        // GNU ld honours SHF_GNU_RETAIN only in objects that claim the GNU ABI.
        let retains = self.unit.sections.iter().any(|section| section.flags.contains(elf::SHF_GNU_RETAIN));
        let os_abi = if retains { elf::ELFOSABI_GNU } else { elf::ELFOSABI_NONE };
        let (core, mut e_flags) = (self.unit.core, elf::FileFlags::default());
        if core.is_compressed() {
            e_flags |= elf::EF_RISCV_RVC;
        }
        if core.is_embedded() {
            e_flags |= elf::EF_RISCV_RVE;
        }
        self.object.flags = FileFlags::Elf { os_abi, abi_version: 0, e_flags };
        let comment = self.object.add_section(Vec::new(), ".comment".into(), SectionKind::OtherString);
        self.object.set_section_data(comment, format!("\0{SIGNATURE}\0").into_bytes(), 1);
        let tags =
            [&[STACK_ALIGN, core.stack_alignment() as u8, ARCHITECTURE], self.architecture.as_bytes(), b"\0"].concat();
        let file = [&[1][..], &(5 + tags.len() as u32).to_le_bytes(), &tags].concat();
        let attributes = [&b"A"[..], &(10 + file.len() as u32).to_le_bytes(), b"riscv\0", &file].concat();
        for (name, sh_type, bytes) in [
            (".riscv.attributes", elf::SHT_RISCV_ATTRIBUTES, attributes),
            (".note.GNU-stack", elf::SHT_PROGBITS, vec![]),
        ] {
            let id = self.object.add_section(Vec::new(), name.into(), SectionKind::Other);
            self.object.section_mut(id).flags = SectionFlags::Elf { sh_type, sh_flags: Default::default() };
            self.object.set_section_data(id, bytes, 1);
        }
    }
}

fn encode(instruction: Option<Instruction>, bytes: &mut Vec<u8>) {
    let encoding = instruction.and_then(|instruction| instruction.encode());
    bytes.extend_from_slice(&encoding.expect("its operands were chosen to fit"));
}

fn nops(size: u32) -> Vec<u8> {
    const NOP: [u8; 4] = [0x13, 0, 0, 0];
    const SHORT_NOP: [u8; 2] = [0x01, 0];
    [&SHORT_NOP[..size as usize % 4], &NOP.repeat(size as usize / 4)].concat()
}

fn relocation(operation: Operation) -> (RelocationType, symbol::Symbol, i32) {
    let is_store = operation.is_store();
    let (Address { base, offset }, [absolute, thread_local]) = match operation.imm {
        Imm::Number(_) => unreachable!("a standard instruction with a number is ready"),
        Imm::High(address) => (address, [elf::R_RISCV_HI20, elf::R_RISCV_TPREL_HI20]),
        Imm::Low(address) if is_store => (address, [elf::R_RISCV_LO12_S, elf::R_RISCV_TPREL_LO12_S]),
        Imm::Low(address) => (address, [elf::R_RISCV_LO12_I, elf::R_RISCV_TPREL_LO12_I]),
        Imm::ThreadAdd(address) => (address, [elf::R_RISCV_TPREL_ADD; 2]),
        Imm::Relative(address) if operation.condition().is_some() => (address, [elf::R_RISCV_BRANCH; 2]),
        Imm::Relative(address) => (address, [elf::R_RISCV_JAL; 2]),
        Imm::RelativeHigh(address) => (address, [elf::R_RISCV_PCREL_HI20; 2]),
        Imm::RelativeLow(address) if is_store => (address, [elf::R_RISCV_PCREL_LO12_S; 2]),
        Imm::RelativeLow(address) => (address, [elf::R_RISCV_PCREL_LO12_I; 2]),
    };
    match base {
        Base::Symbol(symbol) => (absolute, symbol, offset),
        Base::ThreadLocal(global) => (thread_local, symbol::Symbol::Global(global), offset),
        Base::Frame(_) => unreachable!("laying out the frame makes its addresses numbers"),
    }
}
