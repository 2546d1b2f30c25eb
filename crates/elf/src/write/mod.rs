//! Writes the output: it is split into disjoint slices, and each is copied and relocated in one parallel step.

mod build_id;
mod compressed;
mod elf_file;
mod emitted_relocations;
mod finishing;
mod raw_image;
mod sections;
mod signature;
mod symbol_table;

use std::path::Path;

use object::elf;
use tsugi_base::files::ledger::{self, When};
use tsugi_base::{Diagnostic, Diagnostics, Result};
use tsugi_layout::{FileImage, OutputId, Switch};
use tsugi_sys::OutputFile;

pub use self::build_id::{Hasher, sealed_build_id};
use self::raw_image::{Finished, RawFiles};
use crate::cpu::Cpu;
use crate::faults;
use crate::format::encode;
use crate::image::Image;
use crate::load::{DEFAULT_ENTRY, Goal};
use crate::options::Format;
use crate::select::{Draft, Frames};
use crate::synthesise::{Dynamic, Notes, Tables};

/// The program in each of its forms, complete and not yet visible.
pub struct Written<'w>(Finished<'w>);

pub fn output<'w>(writer: &Writer<'w>, goal: &'w Goal, diagnostics: &Diagnostics) -> Result<Written<'w>> {
    let (format, entry, path) = (goal.format, goal.entry.as_ref(), &goal.output);
    check_required(writer, diagnostics);
    faults::check_cross_references(writer, diagnostics);
    if let refused @ [_, ..] = &writer.dynamic.faults(writer)[..] {
        faults::report(refused.to_vec(), writer, diagnostics);
        diagnostics.check()?;
    }
    let entry = writer.entry(entry, diagnostics);
    let mut forms: Vec<_> = writer.image.options.also.files().collect();
    if let Format::Raw(form) = format {
        forms.push((path, form));
        return Ok(Written(RawFiles::new(writer, forms, entry, diagnostics)?.render(path, diagnostics)?));
    }
    let mut file = elf_file::write(writer, entry, path, diagnostics)?;
    let mut others = Vec::new();
    if !forms.is_empty() && diagnostics.check().is_ok() {
        others = RawFiles::new(writer, forms, entry, diagnostics)?.copy_from(file.bytes())?;
    }
    let mut written = Written::new(file, writer, path)?;
    written.0.append(&mut others);
    Ok(written)
}

impl<'w> Written<'w> {
    /// Takes a finished ELF file.
    pub fn new(file: OutputFile, writer: &Writer<'_>, path: &'w Path) -> Result<Self> {
        Ok(Self(vec![(finishing::apply(file, writer, path)?, path)]))
    }

    /// It appears at the end of the command, if nothing else has failed by then.
    pub fn commit(self) {
        self.0.into_iter().for_each(|(file, path)| ledger::hand_in(path, file.finish(), When::OnSuccess));
    }
}

impl<'w> Writer<'w> {
    pub fn new(image: &'w Image<'w>, file: &'w FileImage, draft: &'w Draft, tables: &'w Tables) -> Self {
        Self {
            image,
            file,
            frames: &draft.frames,
            tables,
            notes: &tables.notes,
            dynamic: &tables.dynamic,
            cpu: &*draft.cpu,
        }
    }

    pub fn file_header(&self, kind: elf::FileType, entry: u64) -> encode::FileHeader {
        encode::FileHeader { kind, os_abi: self.inputs.os_abi(), entry, flags: self.cpu.header_flags() }
    }

    /// Gives sections their final bytes in memory, and says whether that went without a fault, which it does not report.
    /// Each slice is zeroed, and as large as its section.
    pub fn render(&self, outputs: Vec<(OutputId, &mut [u8])>) -> bool {
        let faults = Diagnostics::default();
        self.render_reporting(outputs, &faults);
        faults.check().is_ok()
    }

    pub fn render_reporting(&self, outputs: Vec<(OutputId, &mut [u8])>, diagnostics: &Diagnostics) {
        sections::write(self, outputs, true, &|_| (), diagnostics);
    }

    /// A symbol, or else a number, or else the start of `.text`.
    pub fn entry(&self, name: Option<&String>, diagnostics: &Diagnostics) -> u64 {
        if name.is_none() && self.inputs.linkage.is_shared_library {
            let usual = if self.layout.program.dialect.has(Switch::DefaultEntry) { "_start" } else { DEFAULT_ENTRY };
            return self.addresses.of_name(usual).map_or(0, |value| value.pointer());
        }
        let text = name.map_or(DEFAULT_ENTRY, String::as_str);
        let number = || tsugi_base::options::Value(text.into()).number().ok();
        let start = self.inputs.symbols.find(text).map(|id| self.addresses.of_global(self.cpu.start_of(id)));
        start
            .filter(|value| value.is_defined())
            .map(|value| value.pointer() | u64::from(self.options.arm.enters_in_thumb))
            .or_else(number)
            .unwrap_or_else(|| {
                let start = self.layout.address_of_output_named(".text");
                let has_none =
                    self.inputs.linkage.is_shared_library || self.layout.program.dialect.has(Switch::DefaultEntry);
                let start = start.filter(|_| !has_none).unwrap_or(0);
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

pub fn check_required(writer: &Writer<'_>, diagnostics: &Diagnostics) {
    for name in writer.options.required.iter().filter(|name| writer.addresses.of_name(name).is_none()) {
        diagnostics.report(Diagnostic::error(format!("required symbol `{name}` is not defined")));
    }
}

/// An image, and the tables and the CPU that have bytes of their own to write.
pub struct Writer<'w> {
    pub image: &'w Image<'w>,
    pub file: &'w FileImage,
    pub frames: &'w Frames,
    pub tables: &'w Tables,
    pub notes: &'w Notes,
    pub dynamic: &'w Dynamic,
    pub cpu: &'w dyn Cpu,
}

impl<'w> std::ops::Deref for Writer<'w> {
    type Target = Image<'w>;

    fn deref(&self) -> &Image<'w> {
        self.image
    }
}
