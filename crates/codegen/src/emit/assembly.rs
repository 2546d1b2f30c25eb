//! Writes assembly for GNU as, which assembles to the same code and data as the object holds.

use std::cell::RefCell;

use bstr::{ByteSlice, ByteVec};
use hashbrown::HashSet;
use object::elf;
use tsugi_base::{Error, Result};

use super::data::Data;
use super::sections::Section;
use super::{Compiled, Content, Piece, SIGNATURE, Target, Unit};
use crate::code::{Kind, Line};
use crate::ir::{GlobalId, Linkage, Visibility};
use crate::isa::{Isa, Opcode};
use crate::machine::{Imm, Operation};
use crate::symbol::Symbol;
use crate::words::{Address, Base};

struct Writer<'a> {
    unit: &'a Unit<'a>,
    isa: &'a Isa,
    text: String,
    /// Instructions are spelled by closures that cannot fail, so what they find is kept here.
    named: RefCell<(HashSet<GlobalId>, Option<Error>)>,
}

macro_rules! put {
    ($writer:ident, $($format:tt)*) => {{
        let line = format!($($format)*);
        $writer.text.extend([if line.ends_with(':') { "" } else { "\t" }, &line, "\n"]);
    }};
}

pub fn assembly(unit: &Unit, isa: &Isa) -> Result<Vec<u8>> {
    let mut writer = Writer { unit, isa, text: String::new(), named: RefCell::default() };
    put!(writer, ".file {}", string(&unit.module.source_name));
    put!(writer, ".attribute arch, \"{}\"", unit.architecture());
    put!(writer, ".attribute stack_align, {}", unit.core.stack_alignment());
    unit.sections.iter().for_each(|section| writer.section(section));
    for &(id, size, alignment) in &unit.commons {
        put!(writer, ".comm {}, {size}, {alignment}", writer.name(Target::Global(id)));
    }
    for &(alias, target, offset) in &unit.aliases {
        put!(writer, ".set {}, {}{offset:+}", writer.declare(alias), writer.name(Target::Global(target)));
    }
    let (used, error) = writer.named.take();
    for (id, global) in unit.module.globals.entries() {
        if used.contains(&id) && (!global.is_defined() || global.linkage == Linkage::Common) {
            writer.declare(id);
        }
    }
    put!(writer, ".ident \"{SIGNATURE}\"");
    put!(writer, ".section .note.GNU-stack, \"\", @progbits");
    error.map_or(Ok(writer.text.into_bytes()), Err)
}

fn string(bytes: &[u8]) -> String {
    let escaped = bytes.iter().map(|&byte| match byte {
        b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

fn identifier(name: &[u8]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_.$".contains(byte);
    if name.iter().all(is_plain) && name.first().is_some_and(|first| !first.is_ascii_digit()) {
        return name.to_str_lossy().into_owned();
    }
    format!("\"{}\"", name.replace("\\", "\\\\").replace("\"", "\\\"").into_string_lossy())
}

impl<'a> Writer<'a> {
    fn section(&mut self, section: &'a Section<'a>) {
        let letters = [
            (elf::SHF_ALLOC, 'a'),
            (elf::SHF_WRITE, 'w'),
            (elf::SHF_EXECINSTR, 'x'),
            (elf::SHF_MERGE, 'M'),
            (elf::SHF_STRINGS, 'S'),
            (elf::SHF_TLS, 'T'),
            (elf::SHF_GNU_RETAIN, 'R'),
        ];
        let flags: String =
            letters.iter().filter(|entry| section.flags.contains(entry.0)).map(|entry| entry.1).collect();
        let kind = match section.kind {
            elf::SHT_NOBITS => "nobits",
            elf::SHT_INIT_ARRAY => "init_array",
            elf::SHT_FINI_ARRAY => "fini_array",
            elf::SHT_PREINIT_ARRAY => "preinit_array",
            elf::SHT_NOTE => "note",
            _ if section.flags.contains(elf::SHF_MERGE) => "progbits, 1",
            _ => "progbits",
        };
        let name = string(&section.name);
        match section.comdat.map(|index| identifier(&self.unit.module.comdats[index])) {
            Some(group) => put!(self, ".section {name}, \"{flags}G\", @{kind}, {group}, comdat"),
            None => put!(self, ".section {name}, \"{flags}\", @{kind}"),
        }
        section.pieces.iter().for_each(|piece| self.piece(piece));
    }

    fn piece(&mut self, piece: &'a Piece<'a>) {
        if piece.alignment > 1 {
            put!(self, ".balign {}", piece.alignment);
        }
        let name = piece.global.map(|global| self.declare(global));
        if let Some(name) = &name {
            put!(self, ".type {name}, @{}", if let Content::Code(_) = piece.content { "function" } else { "object" });
            put!(self, "{name}:");
        }
        match piece.content {
            Content::Data(ref data) => self.data(data),
            Content::Whole(section, ref data) => {
                put!(self, "{}:", self.name(Target::Section(section)));
                self.data(data);
            }
            Content::Code(function) => self.code(function),
            Content::Table(function, index) => {
                put!(self, "{}:", self.name(Target::Table(function.id, index)));
                for &label in &function.code.facts.tables[index as usize] {
                    put!(self, ".word {}", self.name(Target::Label(function.id, label)));
                }
            }
        }
        if let Some(name) = &name {
            put!(self, ".size {name}, . - {name}");
        }
    }

    fn data(&mut self, data: &Data) {
        let mut done = 0;
        for &(offset, sum) in &data.pointers {
            self.bytes(&data.bytes[done..offset as usize], 0);
            let [plus, minus] = [sum.plus, sum.minus].map(|symbol| symbol.map(|symbol| self.symbol(symbol, None)));
            let minus = minus.map_or(String::new(), |minus| format!(" - {minus}"));
            put!(self, ".word {}{minus}{}", plus.unwrap_or_default(), addend(sum.addend));
            done = offset as usize + 4;
        }
        self.bytes(&data.bytes[done..], data.size as usize - data.bytes.len());
    }

    fn bytes(&mut self, bytes: &[u8], more_zeros: usize) {
        let length = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        for chunk in bytes[..length].chunks(64) {
            put!(self, ".ascii {}", string(chunk));
        }
        if let zeros @ 1.. = bytes.len() - length + more_zeros {
            put!(self, ".zero {zeros}");
        }
    }

    fn code(&mut self, function: &'a Compiled) {
        let (core, mut is_relaxing) = (function.code.facts.core, true);
        for &Line { kind, is_relaxable, .. } in &function.code.lines {
            // GNU as leaves padding to the linker only while it relaxes.
            let is_relaxable = is_relaxable || matches!(kind, Kind::Align { .. });
            if std::mem::replace(&mut is_relaxing, is_relaxable) != is_relaxable {
                put!(self, ".option {}", if is_relaxable { "relax" } else { "norelax" });
            }
            let address = |Address { base, offset }| match base {
                Base::Symbol(symbol) => self.symbol(symbol, Some(function)) + &addend(offset.into()),
                Base::ThreadLocal(global) => self.name(Target::Global(global)) + &addend(offset.into()),
                Base::Frame(_) => unreachable!("laying out the frame makes its addresses numbers"),
            };
            let text = kind.text(self.isa, core, address, |label| self.name(Target::Label(function.id, label)));
            match kind {
                // The assembler has never heard of a custom instruction.
                Kind::Operation(Operation { opcode: Opcode::Custom(id), rd, sources, imm: Imm::Number(value) }) => {
                    put!(self, ".insn {:#010x}  # {text}", self.isa.custom[id].encoding.encode(rd, sources, value));
                }
                _ if self.would_be_compressed(kind) => put!(self, ".option norvc; {text}; .option rvc"),
                _ => put!(self, "{text}"),
            }
        }
        if !is_relaxing {
            put!(self, ".option relax");
        }
    }

    /// Whether the assembler might shorten a line that is long in the object.
    fn would_be_compressed(&self, kind: Kind) -> bool {
        let shortest = match kind {
            Kind::Ready(instruction) => Kind::of_instruction(instruction, self.unit.core),
            Kind::Branch { condition, target, .. } => Kind::branch(condition, target, self.unit.core),
            Kind::Operation(Operation { imm: Imm::Relative(_), .. }) => return self.unit.core.is_compressed(),
            _ => kind,
        };
        shortest.size() < kind.size()
    }

    /// States a symbol's binding and visibility, and returns its name.
    fn declare(&mut self, id: GlobalId) -> String {
        let (global, name) = (&self.unit.module.globals[id], self.name(Target::Global(id)));
        match global.linkage {
            Linkage::Weak => put!(self, ".weak {name}"),
            Linkage::External if global.is_defined() => put!(self, ".globl {name}"),
            _ => {}
        }
        match global.visibility {
            Visibility::Hidden => put!(self, ".hidden {name}"),
            Visibility::Protected => put!(self, ".protected {name}"),
            Visibility::Default => {}
        }
        name
    }

    fn symbol(&self, symbol: Symbol, user: Option<&'a Compiled>) -> String {
        self.unit.resolve(symbol, user).map(|target| self.name(target)).unwrap_or_else(|error| {
            self.named.borrow_mut().1 = Some(error);
            String::new()
        })
    }

    fn name(&self, target: Target) -> String {
        if let Target::Global(global) = target {
            self.named.borrow_mut().0.insert(global);
        }
        identifier(&self.unit.name(target))
    }
}

fn addend(value: i64) -> String {
    if value == 0 { String::new() } else { format!("{value:+}") }
}
