//! `-b binary`: a raw file becomes an object with one `.data` section and three symbols.

use object::elf;

use crate::format::{SmallObject, SmallSymbol};
use crate::target::Target;

pub fn wrap(target: Target, name: &[u8], data: &[u8]) -> Vec<u8> {
    let stem: String = name.iter().map(|&byte| if byte.is_ascii_alphanumeric() { byte.into() } else { '_' }).collect();
    let size = data.len() as u64;
    let symbol = |suffix: &str, value, is_absolute| SmallSymbol {
        name: format!("_binary_{stem}_{suffix}").into_bytes(),
        kind: elf::STT_NOTYPE,
        value,
        size: 0,
        is_absolute,
    };
    let symbols = vec![symbol("start", 0, false), symbol("end", size, false), symbol("size", size, true)];
    SmallObject { variant: target.variant, flags: 0, data: Some(data), symbols }.encode()
}
