//! An object whose DWARF, unwind tables and exception tables must follow random changes to its code, and whose
//! DWARF is indexed.

#![no_main]

#[expect(dead_code)]
#[path = "../../crates/dwarf/tests/compilers/elf.rs"]
mod elf;

use tsugi_dwarf::cfi::{Cie, Kind, Record};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| tsugi_fuzz::enter(|| {
    let Some(object) = elf::Elf::parse(bytes) else { return };
    let _ = object.follow_at_random(&mut fastrand::Rng::with_seed(bytes.len() as u64));
    let named = |name: &str| object.sections.iter().find(|it| it.name == name).map_or(&[][..], |it| &it.bytes[..]);
    let _ = tsugi_dwarf::gdb_index::build(named, std::slice::from_ref(&(0..u64::MAX)), object.machine);
    for section in object.sections.iter().filter(|section| section.name == ".eh_frame") {
        let (mut start, mut cie) = (0, None);
        while let Some(Record { range, kind }) = Record::at(&section.bytes, start, object.machine) {
            let record = &section.bytes[range.start as usize..range.end as usize];
            if kind == Kind::Cie {
                cie = Cie::parse(record, object.machine);
            }
            let padding =
                cie.map_or(0, |cie| if kind == Kind::Cie { cie.padding() } else { cie.padding_of_fde(record) });
            assert!(record[record.len() - padding as usize..].iter().all(|&byte| byte == 0));
            start = range.end;
        }
    }
}));
