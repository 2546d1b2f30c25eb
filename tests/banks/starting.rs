//! Random programs in memory with random holes. The table is carried out here, on memory that holds nothing yet.

use std::collections::HashMap;
use std::fmt::Write;
use std::ops::Range;

use fastrand::Rng;
use tsugi_harness::Arch;
use tsugi_image::Packing;

use crate::linked::{Linked, link, meet, workroom};

const ORIGINS: [u64; 3] = [0x0800_0000, 0x2000_0000, 0x1000_0000];

#[derive(Clone, Copy)]
enum Datum {
    Byte(u8),
    /// The address of the object of this number.
    Pointer(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Constant,
    Entry,
    Variable,
    Zeros,
    Untouched,
}

struct Object {
    kind: Kind,
    alignment: u64,
    data: Vec<Datum>,
}

struct Program {
    objects: Vec<Object>,
    holes: Vec<Range<u64>>,
    assembly: String,
    script: String,
}

fn object(random: &mut Rng, count: usize) -> Object {
    let kinds = [Kind::Constant, Kind::Entry, Kind::Variable, Kind::Variable, Kind::Zeros, Kind::Untouched];
    let (kind, mut data) = (kinds[random.usize(..kinds.len())], Vec::new());
    for _ in 0..random.usize(1..5) {
        let length = random.usize(1..90);
        match random.u8(..3) {
            _ if kind == Kind::Entry => data.push(Datum::Pointer(random.usize(..count))),
            _ if matches!(kind, Kind::Zeros | Kind::Untouched) => data.extend(vec![Datum::Byte(0); length]),
            0 => data.extend(vec![Datum::Byte(0); length]),
            1 => data.extend((0..length / 4).map(|_| Datum::Byte(random.u8(..))).chain([Datum::Byte(1)])),
            _ => data.extend((0..=length / 16).map(|_| Datum::Pointer(random.usize(..count)))),
        }
    }
    Object { kind, alignment: if kind == Kind::Entry { 4 } else { 1 << random.u8(..5) }, data }
}

/// Functions that call each other, so that relaxation or veneers change their sizes. Some run in RAM.
fn code(random: &mut Rng, arch: Arch) -> String {
    let (count, is_arm) = (random.usize(2..30), arch.name == "arm");
    let call = if is_arm { "bl" } else { "call" };
    let mut text = String::from(if is_arm { ".syntax unified\n.thumb\n" } else { "" });
    writeln!(text, ".section .start, \"ax\"\n.globl _start\n.type _start, %function\n_start: {call} tsugi_init_memory")
        .unwrap();
    for index in 0..count {
        let section = if random.u8(..6) == 0 { "fast" } else { "text" };
        writeln!(text, ".section .{section}.{index}, \"ax\"\n.type f{index}, %function\nf{index}:").unwrap();
        for _ in 0..random.usize(1..12) {
            writeln!(text, "{call} f{}\n.fill {}, 2, 1", random.usize(..count), random.usize(..16)).unwrap();
        }
    }
    text
}

fn script(random: &mut Rng, holes: &mut Vec<Range<u64>>) -> String {
    let mut text = String::from("ENTRY(_start)\nMEMORY {\n");
    let lengths = [0x8000, random.u64(0x800..0x1000), 0x4000];
    for ((name, origin), length) in ["FLASH", "RAM1", "RAM2"].into_iter().zip(ORIGINS).zip(lengths) {
        write!(text, "  {name} : ORIGIN = {origin:#x}, LENGTH = {length:#x}").unwrap();
        let (count, reach) = if name == "FLASH" { (random.u8(..5), 0x1400) } else { (random.u8(..3), 0x500) };
        for _ in 0..count {
            let (start, size) =
                (origin + random.u64(..reach), random.u64(1..if name == "FLASH" { 0x700 } else { 0x80 }));
            write!(text, ", RESERVE({start:#x}, {size:#x})").unwrap();
            holes.push(start..start + size);
        }
        text.push('\n');
    }
    let mut pick = |choices: &[&'static str]| choices[random.usize(..choices.len())];
    let (banks, packings) = (["RAM2", "RAM1 | RAM2", "RAM2 | RAM1"], ["", "PACK(auto)", "PACK(zeros)", "PACK(lz)"]);
    let paddings = ["", "", ". = ALIGN(4);", ". = ALIGN(32);"];
    let [before, after, among] = [(); 3].map(|()| pick(&paddings));
    let [fast, data, bss] = [(); 3].map(|()| pick(&banks));
    let (fast_packing, data_packing, alignment) = (pick(&packings), pick(&packings), pick(&["", "ALIGN(8)"]));
    let headers = pick(&["", "", "", "PHDRS { all PT_LOAD; }\n"]);
    // Some scripts name the region twice.
    let in_place = pick(&["", "AT> FLASH"]);
    let header = if headers.is_empty() { "" } else { ":all" };
    write!(
        text,
        "}}\n{headers}SECTIONS {{
  .text : {{ *(.start) *(.text*) {among} first = .; *(.entry.*) last = .; *(.rodata*) INIT_TABLE }} > FLASH {in_place} {header}
  .fast : {{ *(.fast.*) }} > {fast} AT> FLASH {fast_packing}
  .data : {alignment} {{ {before} *(.data*) {after} }} > {data} AT> FLASH {data_packing}
  .bss (NOLOAD) : {{ *(.bss*) {among} *(.noinit.*) }} > {bss}
  .end : {{ image_end = .; LONG(first) LONG(last) }} > FLASH {in_place}\n}}\n"
    )
    .unwrap();
    text
}

impl Program {
    fn new(random: &mut Rng, arch: Arch) -> Self {
        let count = random.usize(1..40);
        let objects: Vec<Object> = (0..count).map(|_| object(random, count)).collect();
        let (mut assembly, mut holes) = (code(random, arch), Vec::new());
        for (index, Object { kind, alignment, data }) in objects.iter().enumerate() {
            let (name, flags) = match kind {
                Kind::Constant => ("rodata", "\"a\""),
                Kind::Entry => ("entry", "\"a\""),
                Kind::Variable => ("data", "\"aw\""),
                Kind::Zeros => ("bss", "\"aw\", %nobits"),
                Kind::Untouched => ("noinit", "\"aw\", %nobits"),
            };
            writeln!(assembly, ".section .{name}.{index}, {flags}\n.balign {alignment}\no{index}:").unwrap();
            for datum in data {
                match datum {
                    Datum::Byte(byte) => writeln!(assembly, ".byte {byte}").unwrap(),
                    Datum::Pointer(target) => writeln!(assembly, ".4byte o{target}").unwrap(),
                }
            }
            writeln!(assembly, ".size o{index}, . - o{index}").unwrap();
        }
        Self { script: script(random, &mut holes), objects, holes, assembly }
    }
}

/// All of memory once start-up code has run.
fn started(linked: &Linked) -> HashMap<u64, u8> {
    let bytes_at = |start: u64| (start..).map_while(|address| linked.image.get(&address).copied());
    let word_at =
        |address: u64| bytes_at(address).take(4).enumerate().map(|(at, byte)| u64::from(byte) << (8 * at)).sum::<u64>();
    let mut memory = linked.image.clone();
    for entry in (linked.symbols["__tsugi_init_table"].start..).step_by(16).take_while(|&entry| word_at(entry) != 0) {
        let [routine, to, from, size] = [0, 4, 8, 12].map(|offset| word_at(entry + offset));
        let is = |name: &str| linked.symbols.get(name).is_some_and(|place| place.start == routine);
        let stored: Vec<u8> = bytes_at(from).collect();
        let values = match () {
            () if is("__tsugi_clear") => vec![0; size as usize],
            () if is("__tsugi_copy") => stored[..size as usize].to_vec(),
            () if is("__tsugi_unpack_zeros") => Packing::Zeros.unpack(&stored, size as usize).unwrap(),
            () if is("__tsugi_unpack_lz") => Packing::Lz.unpack(&stored, size as usize).unwrap(),
            () => panic!("{routine:#x} is no routine"),
        };
        for (address, byte) in (to..).zip(values) {
            assert!(memory.insert(address, byte).is_none(), "{address:#x} gets a value twice");
        }
    }
    memory
}

fn check(program: &Program, linked: &Linked) -> Result<(), String> {
    let (memory, place_of) = (started(linked), |index: usize| linked.symbols[&format!("o{index}")].clone());
    let require = |holds: bool, what: &str| if holds { Ok(()) } else { Err(what.to_owned()) };
    for hole in &program.holes {
        require(!linked.segments.iter().any(|segment| meet(segment, hole)), "a segment has a reserved byte")?;
        require(hole.clone().all(|address| !memory.contains_key(&address)), "a reserved byte is written")?;
    }
    let start = linked.symbols["_start"].start & !1;
    let is_front_free = !program.holes.iter().any(|hole| meet(hole, &(ORIGINS[0]..ORIGINS[0] + 8)));
    require(start == ORIGINS[0] || !is_front_free, "the entry point has left the start of flash")?;
    let mut table_end = linked.symbols["first"].start;
    for (index, Object { kind, alignment, data }) in program.objects.iter().enumerate() {
        let bytes = data.iter().flat_map(|datum| match *datum {
            Datum::Byte(byte) => vec![byte],
            Datum::Pointer(target) => (place_of(target).start as u32).to_le_bytes().into(),
        });
        let wanted = bytes.map(|byte| (*kind != Kind::Untouched).then_some(byte));
        require(wanted.eq(place_of(index).map(|at| memory.get(&at).copied())), &format!("o{index} has a wrong byte"))?;
        require(place_of(index).start.is_multiple_of(*alignment), &format!("o{index} is misaligned"))?;
        if *kind == Kind::Entry {
            require(place_of(index).start == table_end.next_multiple_of(4), "the table has a gap")?;
            table_end = place_of(index).end;
        }
    }
    require(table_end == linked.symbols["last"].start, "the table ends elsewhere")?;
    require(linked.image.keys().max() == Some(&(linked.symbols["image_end"].start + 7)), "the last section is not last")
}

fn run(arch: Arch) {
    let (folder, seeds) = (workroom(arch), tsugi_harness::seeds(100));
    let (total, mut divided) = (seeds.clone().count(), 0);
    for seed in seeds {
        let program = Program::new(&mut Rng::with_seed(seed), arch);
        let options: &[&str] = if seed % 4 == 3 { &["--dialect=lld"] } else { &[] };
        let outcome = link(arch, folder.path(), &program.assembly, &program.script, options).and_then(|linked| {
            divided += usize::from(linked.section_names.iter().filter(|name| *name == ".text").count() > 1);
            check(&program, &linked)
        });
        if let Err(problem) = outcome {
            panic!("seed {seed}, kept in {}: {problem}\n{}", folder.keep().display(), program.script);
        }
    }
    assert!(total < 100 || divided > total / 4, "only {divided} of {total} programs meet a hole");
}

#[test]
fn every_byte_is_right_on_arm() {
    run(Arch::ARM);
}

#[test]
fn every_byte_is_right_on_risc_v() {
    run(Arch::RISCV32);
}
