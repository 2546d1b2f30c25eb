//! What an object says about its code, as lines of text that do not depend on how it is encoded.

use gimli::{AttributeValue, CieOrFde, EndianSlice, LineInstruction, Reader, Result, RunTimeEndian, UnwindSection};
use tsugi_dwarf::Place;

use crate::elf::Elf;
use crate::link::{address, relocated};

type Bytes<'b> = EndianSlice<'b, RunTimeEndian>;

#[derive(Default)]
pub struct Facts {
    pub lines: Vec<String>,
    /// The view number of each row of the line tables, but for those that end a sequence.
    pub views: Vec<u32>,
}

pub fn of(elf: &Elf) -> Result<Facts> {
    let endian = if elf.machine.is_big_endian { RunTimeEndian::Big } else { RunTimeEndian::Little };
    let contents: Vec<_> = (0..elf.sections.len()).map(|index| relocated(elf, index)).collect();
    // Units of types have sections of their own, which come first.
    let index_of = |name: &str| elf.sections.iter().rposition(|section| section.name == name).unwrap_or(0);
    let named = |name: &str| Bytes::new(&contents[index_of(name)], endian);
    let mut facts = Facts::default();
    facts.units(&gimli::Dwarf::load(|id| Result::Ok(named(id.name())))?)?;

    let mut debug_frame = gimli::DebugFrame::from(named(".debug_frame"));
    let mut eh_frame = gimli::EhFrame::from(named(".eh_frame"));
    debug_frame.set_address_size(elf.machine.address_size);
    eh_frame.set_address_size(elf.machine.address_size);
    let eh_frame_start = Place { section: index_of(".eh_frame"), offset: 0 };
    let bases = gimli::BaseAddresses::default().set_eh_frame(address(elf, eh_frame_start));
    facts.frames(&debug_frame, &bases)?;
    facts.frames(&eh_frame, &bases)?;

    for (_, place) in elf.symbols.iter().filter(|(name, _)| name.starts_with("lsda_")) {
        facts.exception_table(Bytes::new(&contents[place.section], endian), place.offset as usize)?;
    }
    Ok(facts)
}

impl Facts {
    fn units(&mut self, dwarf: &gimli::Dwarf<Bytes<'_>>) -> Result<()> {
        for header in dwarf.units() {
            let unit = dwarf.unit(header?)?;
            let mut entries = unit.entries();
            while let Some(entry) = entries.next_dfs()? {
                let mut ranges = dwarf.die_ranges(&unit, entry)?;
                while let Some(range) = ranges.next()? {
                    self.lines.push(format!("scope {} {:x}..{:x}", entry.tag(), range.begin, range.end));
                }
                for attribute in entry.attrs() {
                    if let Some(address) = dwarf.attr_address(&unit, attribute.value())? {
                        self.lines.push(format!("address {} {} {address:x}", entry.tag(), attribute.name()));
                    }
                    let is_list = !matches!(attribute.value(), AttributeValue::SecOffset(_));
                    let Some(mut list) = dwarf.attr_locations(&unit, attribute.value())?.filter(|_| is_list) else {
                        continue;
                    };
                    while let Some(it) = list.next()? {
                        let (range, expression) = (it.range, it.data.0.slice());
                        self.lines.push(format!("location {:x}..{:x} {expression:x?}", range.begin, range.end));
                    }
                }
            }
            if let Some(program) = unit.line_program.clone() {
                self.rows(program)?;
            }
        }
        for header in dwarf.debug_aranges.headers() {
            let mut entries = header?.entries();
            while let Some(entry) = entries.next()? {
                self.lines.push(format!("arange {:x}+{:x}", entry.address(), entry.length()));
            }
        }
        Ok(())
    }

    fn rows(&mut self, mut program: gimli::IncompleteLineProgram<Bytes<'_>>) -> Result<()> {
        let header = program.header().clone();
        let (mut instructions, mut row, mut view) = (header.instructions(), gimli::LineRow::new(&header), 0);
        while let Some(instruction) = instructions.next_instruction(&header)? {
            let before = row.address();
            let is_row = row.execute(instruction, &mut program)?;
            match instruction {
                LineInstruction::SetAddress(_) => view = 0,
                LineInstruction::FixedAddPc(_) => {}
                _ if row.address() != before => view = 0,
                _ => {}
            }
            if is_row {
                let flags = [row.is_stmt(), row.prologue_end(), row.end_sequence()];
                self.lines.push(format!("row {:x} {:?} {:?} {flags:?}", row.address(), row.line(), row.column()));
                self.views.extend((!row.end_sequence()).then_some(view));
                view += 1;
                row.reset(&header);
            }
        }
        Ok(())
    }

    fn frames<'b, S: UnwindSection<Bytes<'b>>>(&mut self, section: &S, bases: &gimli::BaseAddresses) -> Result<()> {
        let (mut entries, mut context) = (section.entries(bases), gimli::UnwindContext::new());
        while let Some(entry) = entries.next()? {
            let CieOrFde::Fde(partial) = entry else { continue };
            let fde = partial.parse(S::cie_from_offset)?;
            self.lines.push(format!("fde {:x}+{:x} aligned {}", fde.initial_address(), fde.len(), fde.offset() % 4));
            let mut rows = fde.rows(section, bases, &mut context)?;
            while let Some(row) = rows.next_row()? {
                let (start, end, registers) = (row.start_address(), row.end_address(), Vec::from_iter(row.registers()));
                self.lines
                    .extend((start != end).then(|| format!("frame {start:x}..{end:x} {:?} {registers:?}", row.cfa())));
            }
        }
        Ok(())
    }

    fn exception_table(&mut self, section: Bytes<'_>, start: usize) -> Result<()> {
        let mut rest = section.range_from(start + 1..);
        if rest.read_u8()? != 0xff {
            let types = rest.read_uleb128()? as usize + rest.offset_from(section);
            self.lines.push(format!("types aligned {} {:x?}", types % 4, &section[types - 4..types]));
        }
        let is_uleb128 = rest.read_u8()? == 1;
        let length = rest.read_uleb128()?;
        let mut sites = rest.split(length as usize)?;
        while !sites.is_empty() {
            let mut number = || if is_uleb128 { sites.read_uleb128() } else { sites.read_u32().map(u64::from) };
            let numbers = [number()?, number()?, number()?];
            let action = sites.read_uleb128()?.checked_sub(1).map(|offset| rest[offset as usize]);
            self.lines.push(format!("call site {numbers:x?} {action:?}"));
        }
        Ok(())
    }
}
