//! Damages one file of a bundle, or changes its options. The bundle around them stays whole.

use fastrand::Rng;

use crate::{Bundle, Kind};

/// Each opens a pass, or a path through one, that few of the seeds take.
const ELF_OPTIONS: &str = "--gc-sections -r -shared -pie --emit-relocs --icf=all --icf=safe --shrink --dialect=lld --lint=all \
    --also=a.bin --also=a.hex --also=a.uf2 --uf2-family=0 \
    --report=a.json --report=a.html -Map=a.map --cref --oformat=binary --oformat=ihex --oformat=srec --eh-frame-hdr \
    --build-id --no-relax --sort-section=alignment --sort-common --compress-debug-sections=zlib -s -N -O2 \
    --whole-archive --allow-multiple-definition --unresolved-symbols=ignore-all --export-dynamic \
    -zpack-relative-relocs --print-memory-usage --orphan-handling=warn --enable-non-contiguous-regions \
    --max-stack=_start=64 --gdb-index --split-stack-adjust-size=64 --pack-dyn-relocs=android -zrel -zrela -zifunc-noplt \
    -znosectionheader";
const WASM_OPTIONS: &str = "--no-gc-sections -r -shared -pie --experimental-pic --emit-relocs --export-all --no-entry \
    --allow-undefined --shared-memory --import-memory --import-table --no-check-features --compress-relocations \
    --strip-debug --icf=all --build-id --report=a.json -Map=a.map --verbose --whole-archive --export-dynamic \
    --allow-multiple-definition --no-merge-data-segments -O0 --unresolved-symbols=import-dynamic";

/// `data[..size]` is a bundle. Returns its new size, which is at most `room`.
pub fn mutate(data: &mut [u8], size: usize, room: usize, kind: Kind, seed: u32) -> usize {
    let Some(mut bundle) = Bundle::parse(&data[..size]) else { return size };
    let random = &mut Rng::with_seed(seed.into());
    match random.choice(bundle.victims(kind)).filter(|_| random.u8(..12) != 0) {
        Some(victim) => damage(&mut bundle.files[victim].1, kind == Kind::Script, random),
        None => toggle_option(&mut bundle, random),
    }
    let bytes = bundle.to_bytes();
    if bytes.len() > room {
        return size;
    }
    data[..bytes.len()].copy_from_slice(&bytes);
    bytes.len()
}

fn toggle_option(bundle: &mut Bundle, random: &mut Rng) {
    let options: Vec<&str> = if bundle.is_wasm() { WASM_OPTIONS } else { ELF_OPTIONS }.split(' ').collect();
    let option = options[random.usize(..options.len())];
    match bundle.arguments.iter().position(|argument| argument == option) {
        Some(position) => drop(bundle.arguments.remove(position)),
        None => bundle.arguments.insert(2, option.into()),
    }
}

fn damage(bytes: &mut Vec<u8>, is_text: bool, random: &mut Rng) {
    /// Where sums overflow, as fields and as script numbers.
    const EDGES: [u64; 8] = [0, 1 << 16, 1 << 31, 1 << 32, 1 << 40, 1 << 62, 1 << 63, u64::MAX - 0xfff];
    let size = bytes.len();
    // A binary file is full of offsets, which a change of size would spoil all at once.
    if size < 16 || random.u8(..16) < if is_text { 13 } else { 1 } {
        bytes.resize(size + 256, 0);
        let size = libfuzzer_sys::fuzzer_mutate(bytes, size, size + 256);
        return bytes.truncate(size);
    }
    let (start, edge) = (random.usize(..size - 8), EDGES[random.usize(..EDGES.len())].wrapping_sub(random.u64(..2)));
    if is_text {
        let numbers = [format!("{edge:#x}"), "STACK_DEPTH(_start)".into(), "REACHES(_start, RAM)".into()];
        let number = &numbers[if random.u8(..4) == 0 { random.usize(1..3) } else { 0 }];
        if let Some(brace) = (start..size).find(|&at| bytes[at] == b'{').filter(|_| random.u8(..8) == 0) {
            bytes.splice(brace + 1..brace + 1, *b" REACHABLE_FROM(_start) ");
            return;
        }
        let starts_number = |&at: &usize| bytes[at].is_ascii_digit() && !bytes[at - 1].is_ascii_alphanumeric();
        if let Some(first) = (start + 1..size).find(starts_number) {
            let length = bytes[first..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
            bytes.splice(first..first + length, number.bytes());
        }
        return;
    }
    match random.u8(..8) {
        0 => bytes[start & !7..][..8].copy_from_slice(&edge.to_le_bytes()),
        1 => bytes[start & !3..][..4].copy_from_slice(&edge.to_le_bytes()[..4]),
        2 => bytes[start] = random.u8(..32),
        _ => {
            let window = &mut bytes[start..size.min(start + (1 << random.u8(..6)))];
            libfuzzer_sys::fuzzer_mutate(window, window.len(), window.len());
        }
    }
}

/// Like [`mutate`], for an input that is one binary file.
pub fn mutate_binary(data: &mut [u8], size: usize, room: usize, seed: u32) -> usize {
    let mut bytes = data[..size].to_vec();
    damage(&mut bytes, false, &mut Rng::with_seed(seed.into()));
    bytes.truncate(room);
    data[..bytes.len()].copy_from_slice(&bytes);
    bytes.len()
}
