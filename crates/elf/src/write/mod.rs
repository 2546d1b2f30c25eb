//! Writes the output: it is split into disjoint slices, and each is copied and relocated in one parallel step.

pub mod build_id;
mod compressed;
mod elf_file;
mod emitted_relocations;
pub mod encode;
mod raw_image;
pub mod section_table;
mod sections;
mod signature;
pub mod small_object;
mod symbol_table;

use std::ops::Range;
use std::path::Path;

use object::elf;
use tsugi_base::files::create;
use tsugi_base::files::ledger::{self, When};
use tsugi_base::{Diagnostic, Diagnostics, Result};
use tsugi_layout::{FileImage, Layout, Placed, SectionId, Switch, Traits, align_up};
use tsugi_sys::OutputFile;

use crate::addresses::{Addresses, Value};
use crate::arch::Cpu;
use crate::dynamic::Dynamic;
use crate::edits::{Edits, Frames};
use crate::faults;
use crate::got::Got;
use crate::notes::Notes;
use crate::options::{Format, Options};
use crate::sections::Inputs;
use crate::target::Machine;
use crate::tombstones::Tombstones;

pub use symbol_table::{OwnSymbol, SectionIndexes, global_entry, section_indexes};

/// The entry point of a script that names none.
pub const DEFAULT_ENTRY: &str = "start";

/// A finished layout, with everything that is needed to write it.
pub struct Image<'i> {
    pub options: &'i Options,
    pub inputs: &'i Inputs,
    pub addresses: Addresses<'i>,
    pub layout: &'i Layout,
    pub file: &'i FileImage,
    pub frames: &'i Frames,
    pub got: &'i Got,
    pub notes: &'i Notes,
    pub dynamic: &'i Dynamic,
    pub cpu: &'i dyn Cpu,
    pub tombstones: Tombstones<'i>,
    /// Where the thread-local template starts.
    pub tls_start: u64,
    /// Where the thread pointer would point if the template were a thread's own block.
    thread_pointer: u64,
}

/// An output that is complete and not yet visible.
pub struct Written<'w>(OutputFile, &'w Path);

impl<'i> Image<'i> {
    pub fn new(
        options: &'i Options,
        (inputs, edits, finals): (&'i Inputs, &'i Edits, &'i [Value]),
        layout: &'i Layout,
        file: &'i FileImage,
        (frames, got, notes, dynamic): (&'i Frames, &'i Got, &'i Notes, &'i Dynamic),
        cpu: &'i dyn Cpu,
    ) -> Self {
        let addresses = Addresses { inputs, edits, state: &layout.state, finals };
        let (tls_start, thread_pointer) = thread_local_bases(inputs, layout);
        let tombstones = Tombstones::new(inputs, layout, options);
        Self {
            options,
            inputs,
            addresses,
            layout,
            file,
            frames,
            got,
            notes,
            dynamic,
            cpu,
            tombstones,
            tls_start,
            thread_pointer,
        }
    }

    pub fn thread_offset(&self, value: &Value) -> u64 {
        if value.is_missing() { 0 } else { value.address.wrapping_sub(self.thread_pointer) }
    }

    /// The offset that `__tls_get_addr` takes. RISC-V biases it, to use the whole range of its immediates.
    pub fn module_offset(&self, value: &Value) -> u64 {
        let bias = if self.inputs.target.machine == Machine::RiscV { 0x800 } else { 0 };
        if value.is_defined() { value.address.wrapping_sub(self.tls_start) } else { 0 }.wrapping_sub(bias)
    }

    /// `.ctors` runs backwards and `.init_array` forwards, so one that joins the other is turned round.
    #[inline]
    pub fn is_reversed(&self, id: SectionId) -> bool {
        let name = self.inputs.sections[id].name;
        let is_array = |output| sections::is_array_of_calls(&self.layout.program.outputs[output].name);
        (name.starts_with(b".ctors") || name.starts_with(b".dtors"))
            && self.layout.state.positions[id].output.is_some_and(is_array)
            && !self.layout.program.dialect.has(Switch::ConstructorOrder)
    }

    pub fn file_header(&self, kind: elf::FileType, entry: u64) -> encode::FileHeader {
        encode::FileHeader { kind, os_abi: self.inputs.os_abi(), entry, flags: self.cpu.header_flags() }
    }

    /// A symbol, or else a number, or else the start of `.text`.
    fn entry(&self, name: Option<&String>, diagnostics: &Diagnostics) -> u64 {
        if name.is_none() && self.inputs.linkage.is_shared_library {
            return 0;
        }
        let text = name.map_or(DEFAULT_ENTRY, String::as_str);
        let number = || tsugi_base::options::Value(text.into()).number().ok();
        self.addresses.of_name(text).map(|value| value.pointer()).or_else(number).unwrap_or_else(|| {
            let text_section = self.layout.present_output_named(".text");
            let start = text_section
                .filter(|_| !self.layout.program.dialect.has(Switch::DefaultEntry))
                .map_or(0, |id| self.layout.state.outputs[id].address);
            if name.is_some() {
                diagnostics.report(
                    Diagnostic::warning(format!(
                        "the entry symbol `{text}` is not defined; the entry point is {start:#x}"
                    ))
                    .note("name a global symbol in ENTRY or -e; in assembly, declare it with `.globl`")
                    .of_lint("undefined-entry"),
                );
            }
            start
        })
    }
}

/// The start of the thread-local template, and the thread pointer that goes with it.
fn thread_local_bases(inputs: &Inputs, layout: &Layout) -> (u64, u64) {
    let is_thread_local = |placed: &&Placed| placed.traits.contains(Traits::THREAD_LOCAL);
    let mut template = layout.present_outputs().map(|id| &layout.state.outputs[id]).filter(is_thread_local);
    let Some(first) = template.next() else { return (0, 0) };
    let size = template.next_back().unwrap_or(first).end().wrapping_sub(first.address);
    let thread_pointer = match inputs.target.machine {
        Machine::RiscV => first.address,
        // The block follows a control block of two words.
        Machine::Arm | Machine::AArch64 => {
            first.address.wrapping_sub(align_up(2 * inputs.target.word_size(), first.alignment()))
        }
        Machine::X86_64 => first.address.wrapping_add(align_up(size, first.alignment())),
    };
    (first.address, thread_pointer)
}

pub fn output<'w>(
    image: &Image<'_>,
    format: Format,
    entry: Option<&String>,
    path: &'w Path,
    diagnostics: &Diagnostics,
) -> Result<Written<'w>> {
    faults::check_cross_references(image, diagnostics);
    if let refused @ [_, ..] = &image.dynamic.faults(image)[..] {
        faults::report(refused.to_vec(), image, diagnostics);
        diagnostics.check()?;
    }
    let entry = image.entry(entry, diagnostics);
    let file = match format {
        Format::Elf => return Written::new(elf_file::write(image, entry, path, diagnostics)?, image, path),
        _ => raw_image::write(image, format, entry, path, diagnostics)?,
    };
    Ok(Written(file, path))
}

impl<'w> Written<'w> {
    /// Takes a finished ELF file.
    pub fn new(file: OutputFile, image: &Image<'_>, path: &'w Path) -> Result<Self> {
        let Some(method) = image.options.sections.compression else { return Ok(Self(file, path)) };
        Ok(Self(compressed::copy(file, method, image.inputs.target, path)?, path))
    }

    /// It appears at the end of the command, if nothing else has failed by then.
    pub fn commit(self) {
        ledger::hand_in(self.1, self.0.finish(), When::OnSuccess);
    }
}

/// One slice for each range, in the order of the ranges. `None` if two overlap.
fn carve<'b>(mut bytes: &'b mut [u8], ranges: &[Range<u64>]) -> Option<Vec<&'b mut [u8]>> {
    let mut order: Vec<usize> = (0..ranges.len()).filter(|&index| !ranges[index].is_empty()).collect();
    order.sort_by_key(|&index| ranges[index].start);
    let mut slices: Vec<&mut [u8]> = ranges.iter().map(|_| &mut [][..]).collect();
    let mut position = 0;
    for index in order {
        let Range { start, end } = ranges[index];
        bytes.split_off_mut(..start.checked_sub(position)? as usize)?;
        (slices[index], position) = (bytes.split_off_mut(..(end - start) as usize)?, end);
    }
    Some(slices)
}
