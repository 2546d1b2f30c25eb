//! A compiled program prints the same in QEMU after no-operations have moved all of it.

use std::path::Path;

use object::{Object, ObjectSymbol};
use tsugi_machine_code::{Code, Edited, Instruction, InstructionSet, Origin, RelocationKind};

use crate::objects::{CodeSection, code_sections};
use crate::tools::{llvm, run};

const BASE: u64 = 0x2_0000;

/// Applies the relocations, which all name places in the section.
fn relocated(input: &CodeSection, edited: &Edited) -> Vec<u8> {
    let mut bytes = edited.bytes.clone();
    for moved in &edited.relocations {
        let (Origin::Old(index) | Origin::Widened(index, _)) = moved.origin else { unreachable!() };
        let target = || edited.map.start(input.places[index].expect("the program is one section"));
        let place = &mut bytes[moved.offset as usize..];
        let mut decoded = input.section.set.decode(place, moved.offset).map(|(_, instruction)| instruction);
        let patch: Vec<u8> = match (input.section.relocations[index].kind, decoded.next(), decoded.next()) {
            (RelocationKind::Relative, Some(branch), _) => {
                branch.with_target(moved.offset, target()).unwrap().encode().unwrap().to_vec()
            }
            (RelocationKind::CallPair, Some(Instruction::RiscV(high)), Some(Instruction::RiscV(low))) => {
                let distance = target().wrapping_sub(moved.offset) as i32;
                let upper = (distance + 0x800) & !0xfff;
                let pair = [high.immediate(upper), low.immediate(distance - upper)];
                pair.iter().flat_map(|half| half.encode().unwrap().to_vec()).collect()
            }
            (RelocationKind::Data, ..) => ((BASE + target() + 1) as u32).to_le_bytes().into(),
            (RelocationKind::Marker | RelocationKind::Align { .. }, ..) => Vec::new(),
            (kind, ..) => panic!("{kind:?}"),
        };
        place[..patch.len()].copy_from_slice(&patch);
    }
    bytes
}

/// `gcc` joins the compiler's object with libgcc, and wraps the edited bytes.
fn check(compiler: &str, gcc: &str, qemu: &str, least_tables: usize) {
    let folder = tempfile::tempdir().unwrap();
    let [object, joined, image, wrapper, program] =
        ["a.o", "b.o", "a.bin", "a.s", "a"].map(|name| folder.path().join(name));
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/suite/program.c");
    run(&format!("{compiler} -ffreestanding -fno-unwind-tables -c -o"), &[&object, &source]);
    run(&format!("{gcc} -nostdlib -r -o"), &[&joined, &object, Path::new("-lgcc")]);
    run(&format!("{gcc} -nostdlib -o"), &[&program, &joined]);
    let expected = run(qemu, &[&program]);
    assert_eq!(expected.len(), 8);

    let bytes = std::fs::read(joined).unwrap();
    let start = object::File::parse(&*bytes).unwrap().symbol_by_name("_start").unwrap().address() & !1;
    let [input] = &code_sections(&bytes)[..] else { panic!("{compiler}: several sections") };
    let code = Code::analyse(&input.section);
    assert_eq!(code.functions.iter().find_map(|function| function.opaque), None, "{compiler}");
    assert!(code.functions.iter().map(|function| function.tables.len()).sum::<usize>() >= least_tables, "{compiler}");
    for seed in 0..4 {
        let edited = code.with_no_operations(seed).unwrap();
        assert!(edited.bytes.len() > input.section.bytes.len() + 40, "{compiler}");
        std::fs::write(&image, relocated(input, &edited)).unwrap();
        std::fs::write(&wrapper, format!(".incbin {image:?}\n")).unwrap();
        let entry = BASE + edited.map.start(start) + u64::from(input.section.set == InstructionSet::Thumb);
        run(&format!("{gcc} -nostdlib -Wl,-Ttext={BASE:#x},-e,{entry:#x} -o"), &[&program, &wrapper]);
        assert_eq!(run(qemu, &[&program]), expected, "{compiler}, seed {seed}");
    }
}

#[test]
fn thumb() {
    for (cpu, levels) in [("cortex-m0", &["-Os"][..]), ("cortex-m3", &["-O0", "-Os", "-O2"])] {
        let gcc = format!("arm-none-eabi-gcc -mthumb -mcpu={cpu}");
        for level in levels {
            check(&format!("{gcc} {level}"), &gcc, "timeout 20 qemu-arm", 3);
        }
        check(&format!("{} --target=arm-none-eabi -mcpu={cpu} -O1", llvm("clang")), &gcc, "timeout 20 qemu-arm", 3);
    }
}

#[test]
fn risc_v() {
    for (flags, qemu) in [("-march=rv32imac -mabi=ilp32", "qemu-riscv32"), ("-march=rv64im -mabi=lp64", "qemu-riscv64")]
    {
        let gcc = format!("riscv64-unknown-elf-gcc {flags}");
        let clang = format!("{} --target=riscv{} {flags} -mno-relax", llvm("clang"), &qemu[10..]);
        for compiler in [&gcc, &clang] {
            check(&format!("{compiler} -Os -fno-jump-tables"), &gcc, &format!("timeout 20 {qemu}"), 0);
        }
    }
}
