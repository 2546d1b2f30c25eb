//! The module's records for variables, functions, aliases and COMDAT groups.

use bstr::{BString, ByteSlice};
use hashbrown::HashSet;
use tsugi_base::diagnostics::Kind;
use tsugi_base::{Id, Result};
use tsugi_bitcode::bail_damaged;
use tsugi_bitcode::bitstream::Fields;
use tsugi_bitcode::codes::global_code::{ALIAS, COMDAT, FUNCTION, IFUNC, VARIABLE};

use super::{alignment, check_calling_convention, index_below};
use crate::ir::{Global, GlobalKind, Linkage, Module, Type, Value, ValueId, ValueKind, Visibility};
use crate::{unsupported, within};

pub fn read(code: u64, mut fields: Fields, strings: &[u8], sections: &[BString], module: &mut Module) -> Result<()> {
    if !matches!(code, VARIABLE | FUNCTION | COMDAT | ALIAS | IFUNC) {
        return Ok(());
    }
    let [start, length] = fields.array()?;
    let name = checked_name(tsugi_bitcode::name_in(strings, start, length)?)?;
    if code == COMDAT {
        if fields.take()? != 1 {
            return Err(unsupported(format!("COMDAT groups such as `{name}`, whose kind is not `any`,")));
        }
        module.comdats.push(name);
        return Ok(());
    }
    let mut global = global(code, fields, sections, module).map_err(|error| match error.0[0].kind {
        Kind::UnlocatedDamage(_) => error,
        _ => within(error, format!("in `{name}`")),
    })?;
    global.name = if name.is_empty() { format!("__unnamed_{}", module.globals.len()).into() } else { name };
    let pointer = match module.values.first() {
        Some(Value { ty, kind: ValueKind::Global(_) }) => *ty,
        _ => module.types.find_or_add(Type::Pointer),
    };
    module.values.push(Value { ty: pointer, kind: ValueKind::Global(module.globals.push(global)) });
    Ok(())
}

fn global(code: u64, mut fields: Fields, sections: &[BString], module: &Module) -> Result<Global> {
    let value_type = module.types.id(fields.take()?)?;
    let value = |number: u64| ValueId::new(number.min(i32::MAX as u64) as usize);
    let (kind, [linkage, align, section, visibility, thread_local, comdat]) = match code {
        VARIABLE => {
            let [flags, initialiser, linkage, align, section] = fields.array()?;
            let [visibility, thread_local, unnamed, _, _, comdat, attributes] =
                std::array::from_fn(|_| fields.optional());
            if let Some(what) = module.attributes.get(attributes as usize).and_then(|list| list.function.unsupported) {
                return Err(unsupported(what));
            }
            if flags >> 2 != 0 {
                return Err(unsupported("address spaces"));
            }
            let [_is_local, _, partition_length, sanitiser, _code_model] = std::array::from_fn(|_| fields.optional());
            const MEMORY_TAG: u64 = 4;
            if partition_length != 0 || sanitiser & MEMORY_TAG != 0 {
                return Err(unsupported("partitions and tagged variables"));
            }
            let initialiser = initialiser.checked_sub(1).map(value);
            let kind = GlobalKind::Variable {
                initialiser,
                is_constant: flags & 1 == 1,
                has_significant_address: unnamed != 1,
            };
            (kind, [linkage, align, section, visibility, thread_local, comdat])
        }
        FUNCTION => {
            let [convention, is_declaration, linkage, attributes, align, section, visibility] = fields.array()?;
            let [collector, _, prologue, _, comdat, prefix] = std::array::from_fn(|_| fields.optional());
            module.types.signature(value_type)?;
            if is_declaration == 0 {
                check_calling_convention(convention)?;
            }
            if collector | prologue | prefix != 0 {
                return Err(unsupported("garbage collectors, prologue data and prefix data"));
            }
            let [_personality, _is_local, _address_space, _, partition_length] =
                std::array::from_fn(|_| fields.optional());
            if partition_length != 0 {
                return Err(unsupported("partitions"));
            }
            let attributes = index_below(attributes, module.attributes.len(), "attribute list")?;
            let kind = GlobalKind::Function { has_body: is_declaration == 0, attributes };
            (kind, [linkage, align, section, visibility, 0, comdat])
        }
        ALIAS => {
            let [_, target, linkage, visibility, _, thread_local] = fields.array()?;
            (GlobalKind::Alias(value(target)), [linkage, 0, 0, visibility, thread_local, 0])
        }
        _ => return Err(unsupported("indirect functions (ifunc)")),
    };
    let optional =
        |number: u64, count, what| number.checked_sub(1).map(|index| index_below(index, count, what)).transpose();
    Ok(Global {
        name: BString::default(),
        kind,
        value_type,
        linkage: match linkage {
            0 => Linkage::External,
            2 => Linkage::Appending,
            3 => Linkage::Internal,
            7 | 16..=19 => Linkage::Weak,
            8 => Linkage::Common,
            9 => Linkage::Private,
            12 => Linkage::AvailableExternally,
            _ => bail_damaged!("linkage {linkage} is unknown"),
        },
        visibility: [Visibility::Default, Visibility::Hidden, Visibility::Protected]
            [index_below(visibility, 3, "visibility")?],
        alignment: alignment(align)?,
        section: optional(section, sections.len(), "section")?.map(|index| sections[index].clone()),
        comdat: optional(comdat, module.comdats.len(), "COMDAT group")?,
        is_thread_local: thread_local != 0,
    })
}

/// ELF ends a name at a zero byte, and assembly ends one at a line break.
pub fn checked_name(name: &[u8]) -> Result<BString> {
    if name.find_byteset(b"\0\n").is_some() {
        bail_damaged!("the name {:?} holds a zero byte or a line break", name.as_bstr());
    }
    Ok(name.into())
}

/// Checks what could not be checked until the whole module was read.
pub fn check(module: &Module) -> Result<()> {
    let mut names = HashSet::with_capacity(module.globals.len());
    for global in module.globals.iter() {
        let name = &global.name;
        if !names.insert(name) {
            bail_damaged!("two symbols are named `{name}`");
        }
        if let GlobalKind::Variable { initialiser: Some(value), .. } | GlobalKind::Alias(value) = global.kind
            && value.index() >= module.values.len()
        {
            bail_damaged!("the value of `{name}` does not exist");
        }
        let is_consistent = match global.linkage {
            Linkage::Internal | Linkage::Private => global.is_defined(),
            Linkage::Common | Linkage::Appending => {
                matches!(global.kind, GlobalKind::Variable { initialiser: Some(_), .. })
            }
            _ => true,
        };
        if !is_consistent {
            bail_damaged!("`{name}` cannot have {:?} linkage", global.linkage);
        }
    }
    Ok(())
}
