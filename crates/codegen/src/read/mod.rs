//! Stage 1, read: bitcode to [`crate::ir`].
//!
//! The module is read at once. Function bodies are only found, so that each thread can read its own.

mod attributes;
mod constants;
mod function;
mod globals;
mod metadata;

use bstr::ByteSlice;
use hashbrown::HashMap;
use tsugi_base::{Error, Id, Result, bail};
use tsugi_bitcode::bail_damaged;
use tsugi_bitcode::bitstream::{self, Block, BlockInfo, Entry, Fields};
use tsugi_bitcode::codes::block_id;

use self::metadata::Roots;
use crate::ir::metadata::{ModuleDebug, Node, kind};
use crate::ir::{
    Attributes, GlobalId, GlobalKind, MAX_INTEGER_BITS, Module, Signature, Type, TypeId, Types, ValueKind,
};
use crate::unsupported;

const PRODUCER: &str = "LLVM22.";
const ILP32_LAYOUT: &[u8] = b"e-m:e-p:32:32-i64:64-n32-S128";
const ILP32E_LAYOUT: &[u8] = b"e-m:e-p:32:32-i64:64-n32-S32";

pub struct Bitcode<'a> {
    pub module: Module,
    pub bodies: Vec<Body<'a>>,
    info: BlockInfo,
    boolean: TypeId,
    pointer: TypeId,
}

/// A function's body, not yet read.
pub struct Body<'a> {
    pub function: GlobalId,
    block: Block<'a>,
}

pub fn module(bytes: &[u8]) -> Result<Bitcode<'_>> {
    if !tsugi_bitcode::is_bitcode(bytes) {
        bail!("this is not LLVM bitcode; `clang --target=riscv32 -c -emit-llvm` writes it");
    }
    let blocks = bitstream::top_level(bytes)?;
    let only = |id, name| match blocks.iter().filter(|block| block.id == id).collect::<Vec<_>>()[..] {
        [&block] => Ok(block),
        [] => bail!("damaged bitcode at byte {:#x}: the file ends without its {name}", bytes.len()),
        _ => Err(unsupported("files with several modules")),
    };
    check_version(only(block_id::IDENTIFICATION, "version")?)?;
    let module = only(block_id::MODULE, "module")?;
    let mut strings: &[u8] = &[];
    only(block_id::STRINGS, "string table")?.records(&BlockInfo::default(), |_, _, blob| {
        strings = blob;
        Ok(())
    })?;
    read_module(module, strings)
}

fn check_version(block: Block) -> Result<()> {
    let (mut producer, mut epoch) = (Vec::new(), 0);
    block.records(&BlockInfo::default(), |code, mut fields, _| {
        match code {
            1 => producer = fields.text(),
            _ => epoch = fields.take()?,
        }
        Ok(())
    })?;
    if !producer.starts_with(PRODUCER.as_bytes()) || epoch != 0 {
        bail!("unknown bitcode version {:?}, epoch {epoch}: only LLVM 22's is supported", producer.as_bstr());
    }
    Ok(())
}

fn read_module<'a>(block: Block<'a>, strings: &[u8]) -> Result<Bitcode<'a>> {
    let mut module = Module { attributes: vec![Attributes::default()], ..Module::default() };
    let mut info = BlockInfo::default();
    let mut groups = HashMap::new();
    let (mut sections, mut roots, mut bodies) = (Vec::new(), Roots::default(), Vec::new());
    let mut has_target = false;
    block.read(&BlockInfo::default(), |entry, reader| {
        let fields = Fields(&reader.fields);
        match entry {
            Entry::Block(block) => match block.id {
                block_id::BLOCK_INFO => info = block.read_as_block_info()?,
                block_id::ATTRIBUTE_GROUPS => groups = attributes::groups(block, &info)?,
                block_id::ATTRIBUTE_LISTS => attributes::lists(block, &info, &groups, &mut module.attributes)?,
                block_id::TYPES => {
                    block.records(&info, |code, fields, _| read_type(code, fields, &mut module.types))?
                }
                block_id::CONSTANTS => constants::read(block, &info, &module.types, 0, &mut module.values)?,
                block_id::METADATA => metadata::read(block, &info, &mut module.metadata, &mut roots)?,
                block_id::FUNCTION => bodies.push(block),
                _ => {}
            },
            Entry::Record(1) if fields.0 != [2] => bail!("unknown bitcode version: module format {:?}", fields.0),
            Entry::Record(2) => match fields.text() {
                triple if triple.split_str("-").next() == Some(b"riscv32") => has_target = true,
                triple => bail!("the target {:?} is not supported; compile with --target=riscv32", triple.as_bstr()),
            },
            Entry::Record(3) if fields.text() == ILP32E_LAYOUT => module.is_embedded = true,
            Entry::Record(3) if fields.text() != ILP32_LAYOUT => {
                bail!(
                    "the data layout {:?} is not supported; compile with -mabi=ilp32 or ilp32e",
                    fields.text().as_bstr()
                )
            }
            Entry::Record(4) if !fields.is_empty() => {
                return Err(unsupported("inline assembly statements at file scope"));
            }
            Entry::Record(5) => sections.push(globals::checked_name(&fields.text())?),
            Entry::Record(16) => module.source_name = globals::checked_name(&fields.text())?,
            Entry::Record(code) => globals::read(code, fields, strings, &sections, &mut module)?,
        }
        Ok(())
    })?;
    if !has_target {
        bail!("the module names no target; compile with --target=riscv32");
    }
    globals::check(&module)?;
    let mut settings = Settings::default();
    for flag in roots.flags.iter().filter_map(|&id| module.metadata(&[]).node(id)) {
        settings.apply(flag, module.is_embedded)?;
    }
    module.small_data_limit = settings.small_data_limit;
    find_debug_information(&mut module, roots, settings.dwarf_version);
    let has_body = |&id: &GlobalId| matches!(module.globals[id].kind, GlobalKind::Function { has_body: true, .. });
    let functions: Vec<_> = module.globals.ids().filter(has_body).collect();
    if functions.len() != bodies.len() {
        bail_damaged!("{} functions have {} bodies", functions.len(), bodies.len());
    }
    let bodies = functions.into_iter().zip(bodies).map(|(function, block)| Body { function, block }).collect();
    let (boolean, pointer) = (module.types.find_or_add(Type::Integer(1)), module.types.find_or_add(Type::Pointer));
    Ok(Bitcode { module, bodies, info, boolean, pointer })
}

/// What the module's flags say.
#[derive(Default)]
struct Settings {
    small_data_limit: u32,
    dwarf_version: u64,
}

impl Settings {
    fn apply(&mut self, flag: Node, is_embedded: bool) -> Result<()> {
        let (number, expected_abi) = (flag.constant(2).unwrap_or(0), if is_embedded { "ilp32e" } else { "ilp32" });
        match (flag.string(1).unwrap_or_default(), flag.string(2)) {
            (b"target-abi", Some(abi)) if abi != expected_abi.as_bytes() => {
                bail!("the ABI {:?} is not supported; compile with -mabi=ilp32 or ilp32e", abi.as_bstr())
            }
            (b"PIC Level", _) if number != 0 => {
                bail!("position-independent code is not supported; compile with -fno-pic")
            }
            (b"cf-protection-branch", _) if number != 0 => return Err(unsupported("landing pads (-fcf-protection)")),
            (b"kcfi", _) if number != 0 => return Err(unsupported("checks of indirect calls (-fsanitize=kcfi)")),
            (b"Dwarf Version", _) => self.dwarf_version = number,
            (b"SmallDataLimit", _) => self.small_data_limit = number as u32,
            _ => {}
        }
        Ok(())
    }
}

fn find_debug_information(module: &mut Module, roots: Roots, version: u64) {
    const SPLIT_NAME: usize = 7;
    const EMISSION: usize = 8;
    const MACROS: usize = 15;
    let metadata = module.metadata(&[]);
    // Clang also tracks locations for its remarks alone, in a unit that asks for no output.
    let units = roots.units.iter().filter_map(|&id| metadata.node_of(kind::COMPILE_UNIT, id));
    let units: Vec<_> = units.filter(|unit| unit.number(EMISSION) != 0).collect();
    let unheeded = [
        (units.iter().any(|unit| unit.list(MACROS).next().is_some()), "debug information on macros"),
        (
            units.iter().any(|unit| unit.string(SPLIT_NAME).is_some()),
            "a file apart for debug information (-gsplit-dwarf)",
        ),
        (!units.is_empty() && !matches!(version, 4 | 5), "a version of DWARF other than 4 and 5"),
    ];
    let global = |&(value, description): &(u64, u64)| match module.values.get(value as usize)?.kind {
        ValueKind::Global(global) => Some((global, description)),
        _ => None,
    };
    let debug = ModuleDebug {
        version: version.clamp(4, 5) as u16,
        units: units.iter().map(|unit| unit.id).collect(),
        globals: roots.variables.iter().filter_map(global).collect(),
    };
    module.debug = Some(debug).filter(|debug| !debug.units.is_empty());
    module.unheeded.extend(unheeded.into_iter().filter(|entry| entry.0).map(|entry| entry.1.into()));
}

fn read_type(code: u64, mut fields: Fields, types: &mut Types) -> Result<()> {
    let list = |fields: Fields| fields.0.iter().map(|&number| types.id(number)).collect::<Result<Vec<_>>>();
    let kind = match code {
        // The count of types, and a struct's name.
        1 | 19 => return Ok(()),
        2 => Type::Void,
        3 => Type::Float(32),
        4 => Type::Float(64),
        14 => Type::Float(128),
        7 => match fields.take()? {
            0 => bail_damaged!("an integer has no bits"),
            bits if bits <= MAX_INTEGER_BITS.into() => Type::Integer(bits as u32),
            _ => Type::Unsupported("integers of more than 1,024 bits"),
        },
        25 if fields.take()? == 0 => Type::Pointer,
        25 => Type::Unsupported("address spaces"),
        11 => Type::Array { count: fields.take()?, element: types.id(fields.take()?)? },
        18 | 20 => Type::Struct { is_packed: fields.take()? != 0, fields: list(fields)? },
        21 => {
            let [is_variadic, result] = fields.array()?;
            Type::Function(Signature {
                result: types.id(result)?,
                parameters: list(fields)?,
                is_variadic: is_variadic != 0,
            })
        }
        16 => Type::Metadata,
        12 => Type::Unsupported("vectors"),
        10 | 23 => Type::Unsupported("16-bit floats"),
        6 => Type::Unsupported("values of incomplete type"),
        5 | 22 => Type::Unsupported("label and token values"),
        13 | 15 | 17 | 24 | 26 => Type::Unsupported("types of other targets"),
        _ => bail_damaged!("a type has the unknown code {code}"),
    };
    types.add(kind);
    Ok(())
}

/// Alignments are stored as their logarithm plus one, with zero for none.
fn alignment(field: u64) -> Result<Option<u32>> {
    match field {
        0 => Ok(None),
        1..=25 => Ok(Some(1 << (field - 1))),
        _ => Err(unsupported("alignments of more than 16 MiB")),
    }
}

fn check_calling_convention(number: u64) -> Result<()> {
    // `fastcc` and `coldcc` are given only to functions whose every caller is in this module, so C's will do.
    match number {
        0 | 8 | 9 => Ok(()),
        _ => Err(Error::new(format!("calling convention {number} is not supported"))),
    }
}

fn id_below<I: Id>(number: u64, count: usize, what: &str) -> Result<I> {
    index_below(number, count, what).map(I::new)
}

fn index_below(number: u64, count: usize, what: &str) -> Result<usize> {
    if number >= count as u64 {
        bail_damaged!("{what} {number} does not exist");
    }
    Ok(number as usize)
}
