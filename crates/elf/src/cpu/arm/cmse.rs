//! Secure gateways, through which non-secure code calls a secure image on Armv8-M.
//!
//! An entry function has two names, `f` and `__acle_se_f`. The linker points `f` at a gateway, `SG` and a branch, in
//! `.gnu.sgstubs`. An import library lists the gateways' addresses, and an earlier one keeps them from moving.

use bstr::ByteSlice;
use object::elf;
use tsugi_base::{Diagnostic, Diagnostics, Error, Result, bail};
use tsugi_layout::{InputFile, InputSection, Program, SectionId};
use tsugi_machine_code::mapping::Mapping;

use super::attributes::Core;
use super::branches::long_thumb_branch;
use crate::addresses::Addresses;
use crate::cpu::veneers::code_section;
use crate::format::{Object, SmallObject, SmallSymbol, Symbol, SymbolPlace, fits_signed, map_file};
use crate::image::Image;
use crate::inputs::{Body, Definition, Inputs, Made, OwnSymbol, Place, SymbolId};
use crate::options::Options;
use crate::quirks::gnu_order;

const PREFIX: &[u8] = b"__acle_se_";
const SECTION: &str = ".gnu.sgstubs";
const GATEWAY_SIZE: u64 = 8;
/// The security unit divides memory in steps of this size.
const ALIGNMENT: u64 = 32;
const SG: u32 = 0xe97f_e97f;

#[derive(Clone)]
struct Entry {
    public: SymbolId,
    secure: SymbolId,
    /// Where its gateway is. `None` if the function brings its own `SG`.
    offset: Option<u64>,
}

#[derive(Clone, Default)]
pub struct Gateways {
    entries: Vec<Entry>,
    size: u64,
    section: Option<SectionId>,
    /// Where the earlier import library has the first gateway.
    earlier_start: Option<u64>,
    /// `--section-start` places the section.
    has_address: bool,
}

impl Gateways {
    /// The function to which the linker's gateway of this name leads.
    pub fn function_behind(&self, public: SymbolId) -> Option<SymbolId> {
        self.entries.iter().find(|entry| entry.public == public && entry.offset.is_some()).map(|entry| entry.secure)
    }

    pub fn find(inputs: &Inputs, core: &Core, options: &Options, diagnostics: &Diagnostics) -> Result<Self> {
        let (symbols, mut gateways) = (&inputs.symbols, Self::default());
        let is_secure_name =
            |&id: &SymbolId| symbols.resolutions[id].is_defined_by_file() && symbols.names.text(id).starts_with(PREFIX);
        for secure in symbols.names.ids().filter(is_secure_name) {
            let name = symbols.names.text(secure)[PREFIX.len()..].as_bstr();
            let is_function = |&id: &SymbolId| inputs.definitions[id].kind == elf::STT_FUNC;
            let public = symbols.names.find(name).filter(|&public| {
                is_function(&public) && inputs.definitions[public].place == inputs.definitions[secure].place
            });
            match public.filter(|_| is_function(&secure)) {
                _ if !core.has_security => bail!("`{name}` is a secure entry function, which needs Armv8-M"),
                Some(public) => {
                    let offset = (inputs.definitions[public].value == inputs.definitions[secure].value).then_some(0);
                    gateways.entries.push(Entry { public, secure, offset });
                }
                None => bail!(
                    "the secure entry function `{name}` and `__acle_se_{name}` must be global functions in one section"
                ),
            }
        }
        gateways.entries.sort_by_key(|entry| entry.secure);
        gnu_order::sort_table(&mut gateways.entries, options.hash_size, |entry| symbols.names.text(entry.public));
        gateways.has_address = options.section_starts.iter().any(|(name, _)| name == SECTION);
        let mut earlier = earlier_gateways(options)?;
        // A function that starts with its own `SG` lies with the other code.
        let is_own_gateway = |entry: &&Entry| entry.offset.is_none();
        let own_gateways: Vec<_> =
            gateways.entries.iter().filter(is_own_gateway).map(|entry| symbols.names.text(entry.public)).collect();
        earlier.retain(|(name, _)| !own_gateways.contains(name));
        gateways.earlier_start = earlier.iter().map(|&(_, address)| address).min();
        let start = gateways.earlier_start.unwrap_or(0);
        gateways.size = earlier.iter().map(|&(_, address)| address - start + GATEWAY_SIZE).max().unwrap_or(0);
        for entry in gateways.entries.iter_mut().filter(|entry| entry.offset.is_some()) {
            let kept = earlier.iter().find(|&&(name, _)| name == symbols.names.text(entry.public));
            entry.offset = Some(kept.map_or(gateways.size, |&(_, address)| address - start));
            gateways.size += if kept.is_some() { 0 } else { GATEWAY_SIZE };
        }
        for (name, _) in earlier
            .iter()
            .filter(|&&(name, _)| gateways.entries.iter().all(|entry| symbols.names.text(entry.public) != name))
        {
            diagnostics.report(
                Diagnostic::warning(format!(
                    "the entry function `{}` of the earlier import library is gone",
                    name.as_bstr()
                ))
                .of_lint("lost-secure-entry"),
            );
        }
        Ok(gateways)
    }

    pub fn entry_functions(&self) -> Vec<SymbolId> {
        self.entries.iter().map(|entry| entry.secure).collect()
    }

    /// The section goes at the end of the output section of its name, whatever rules the script has.
    pub fn add_section(&mut self, inputs: &mut Inputs, program: &Program) -> Result<()> {
        if self.size == 0 {
            return Ok(());
        }
        if !self.has_address
            && program.outputs.iter().all(|output| output.name != SECTION)
            && inputs.sections.iter().all(|section| section.name != SECTION.as_bytes())
        {
            let remedy = format!(
                "add `{SECTION} : {{ *({SECTION}*) }}` to the script, where memory is non-secure callable, or give --section-start={SECTION}=ADDRESS"
            );
            return Err(Diagnostic::error(format!(
                "there are secure entry functions, but the script does not place `{SECTION}`"
            ))
            .note(remedy)
            .into());
        }
        let described =
            InputSection { size: self.size.next_multiple_of(ALIGNMENT), ..code_section(SECTION.as_bytes(), ALIGNMENT) };
        let section = inputs.add_section(described, Body::made(Made::ByCpu), None);
        for (public, value) in self.entries.iter().filter_map(|entry| Some((entry.public, entry.offset?))) {
            inputs.definitions[public] =
                Definition { place: Place::Section(section), value, kind: elf::STT_FUNC, is_thumb: true };
        }
        self.section = Some(section);
        Ok(())
    }

    pub fn check_addresses(&self, addresses: &Addresses<'_>, diagnostics: &Diagnostics) {
        if let (Some(earlier), Some(now)) =
            (self.earlier_start, self.section.and_then(|section| addresses.of_offset(section, 0)))
            && earlier != now
        {
            diagnostics.report(Diagnostic::error(format!(
                "`{SECTION}` starts at {now:#x}, but the earlier import library has it at {earlier:#x}"
            )));
        }
    }

    pub fn write(
        &self,
        addresses: &Addresses<'_>,
        section: SectionId,
        out: &mut [u8],
    ) -> std::result::Result<(), String> {
        for (entry, offset) in self
            .entries
            .iter()
            .filter(|_| self.section == Some(section))
            .filter_map(|entry| Some((entry, entry.offset?)))
        {
            let next = addresses.of_global(entry.public).address.wrapping_add(GATEWAY_SIZE);
            let distance = addresses.of_global(entry.secure).address.wrapping_sub(next) as i64;
            if !fits_signed(distance, 25) {
                return Err(format!(
                    "the secure gateway of `{}` is more than 16 MiB from the function",
                    addresses.inputs.symbols.names.text(entry.public).as_bstr()
                ));
            }
            let code =
                [SG, long_thumb_branch(0x9000, distance)].map(|instruction| instruction.rotate_left(16).to_le_bytes());
            out[offset as usize..][..GATEWAY_SIZE as usize].copy_from_slice(code.as_flattened());
        }
        Ok(())
    }

    pub fn mapping_symbol(&self) -> Option<OwnSymbol> {
        self.section.map(|section| OwnSymbol::mapping(Mapping::Thumb, section, 0))
    }

    /// Without `--cmse-implib` it lists every global that the objects define.
    pub fn write_import_library(&self, image: &Image<'_>) -> Result<()> {
        let Some(path) = &image.options.arm.out_implib else { return Ok(()) };
        let inputs = image.inputs;
        let listed: Vec<SymbolId> = if image.options.arm.is_cmse_implib {
            self.entries.iter().map(|entry| entry.public).collect()
        } else {
            inputs
                .symbols
                .names
                .ids()
                .filter(|&id| {
                    inputs.symbols.resolutions[id].is_defined_by_file() && image.addresses.of_global(id).is_defined()
                })
                .collect()
        };
        let symbol = |id: SymbolId| {
            let (name, value) = (inputs.symbols.names.text(id).to_vec(), image.addresses.of_global(id));
            let is_gateway =
                self.section.is_some_and(|section| inputs.definitions[id].place == Place::Section(section));
            SmallSymbol {
                name,
                kind: value.kind,
                value: value.pointer(),
                size: if is_gateway { GATEWAY_SIZE } else { inputs.entry_of(id).size },
                is_absolute: true,
            }
        };
        let library = SmallObject {
            variant: inputs.target.variant,
            flags: 5 << 24,
            data: None,
            symbols: listed.into_iter().map(symbol).collect(),
        };
        tsugi_base::files::save_on_success(path, &library.encode())
    }
}

/// The names and addresses in the import library of `--in-implib`.
fn earlier_gateways(options: &Options) -> Result<Vec<(&'static [u8], u64)>> {
    let Some(path) = &options.arm.in_implib else { return Ok(Vec::new()) };
    if !options.arm.is_cmse_implib {
        return Err(Error::new("--in-implib needs --cmse-implib"));
    }
    let name = path.as_os_str().as_encoded_bytes().to_vec().leak();
    let library = Object::parse(InputFile { name, archive: None }, map_file(path)?)?;
    let gateway = |(index, symbol): (u32, Symbol)| match (
        symbol.place,
        symbol.kind,
        symbol.value % if symbol.size == GATEWAY_SIZE { GATEWAY_SIZE } else { 2 },
    ) {
        (SymbolPlace::Absolute, elf::STT_FUNC, 1) => {
            Ok((library.name_of(index), (symbol.value - 1) & u64::from(u32::MAX)))
        }
        _ => {
            Err(library.error(format!("`{}` is not the address of a secure gateway", library.name_of(index).as_bstr())))
        }
    };
    library.globals().map(gateway).collect()
}
