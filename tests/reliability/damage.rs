//! A damaged object, archive, library or script gives a message or an output: never a crash or a hang.

use std::fs;
use std::process::Command;

use fastrand::Rng;
use tsugi_harness::Arch;

use crate::Bench;

const ATTEMPTS: usize = 60;

const OPTIONS: [&str; 8] = [
    "-T link.ld",
    "-T link.ld --gc-sections -Map=map --cref --report=report.json --lint=all",
    "-T link.ld --oformat=ihex --dialect=lld",
    "-T link.ld --emit-relocs --icf=all --sort-section=alignment",
    "--eh-frame-hdr --build-id --gc-sections",
    "-shared",
    "-pie library.so",
    "-r",
];

const WORDS: [&str; 16] = [
    "0",
    "-1",
    "0xffffffffffffffff",
    "0x80000000",
    "3",
    ".",
    "(",
    "}",
    "ram",
    ".text",
    "/ 0",
    "ALIGN(0)",
    "AT(-8)",
    "top",
    "é",
    "\"",
];

fn damage_script(rng: &mut Rng, text: &[u8]) -> Vec<u8> {
    let mut pieces: Vec<&[u8]> = text.chunk_by(|a, b| a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric()).collect();
    let numbers: Vec<usize> = (0..pieces.len()).filter(|&at| pieces[at][0].is_ascii_digit()).collect();
    for _ in 0..rng.usize(1..3) {
        let (at, other) = (rng.usize(..pieces.len()), rng.usize(..pieces.len()));
        match rng.u8(..6) {
            0 => pieces[at] = b"",
            1 => pieces[at] = pieces[other],
            2 => pieces[at] = WORDS[rng.usize(..WORDS.len())].as_bytes(),
            _ => pieces[numbers[rng.usize(..numbers.len())]] = WORDS[rng.usize(..6)].as_bytes(),
        }
    }
    pieces.concat()
}

fn damage_bytes(rng: &mut Rng, whole: &[u8]) -> Vec<u8> {
    let mut bytes = whole.to_vec();
    for _ in 0..rng.usize(1..6) {
        let at = rng.usize(4..bytes.len() - 8);
        match rng.u8(..6) {
            0 => bytes[at] = rng.u8(..),
            1 => bytes[at] ^= 1 << rng.u8(..8),
            2 => bytes[at & !3] = rng.u8(..40),
            3 => bytes[at & !3..][..4].fill(0),
            4 => bytes[at & !3..][..4].fill(0xff),
            _ => bytes[at & !7..][..8].copy_from_slice(&(-rng.i64(1..16)).to_le_bytes()),
        }
    }
    if rng.u8(..30) == 0 {
        bytes.truncate(rng.usize(..bytes.len()));
    }
    bytes
}

/// Returns what went wrong.
fn check(arch: Arch, seeds: std::ops::Range<u64>) -> Vec<String> {
    let bench = Bench::new();
    bench.run_for(arch, concat!("cp '", env!("CARGO_MANIFEST_DIR"), "'/tests/reliability/damage/* .; . ./build"));
    let order = arch.link_flags.join(" ");
    let (mut faults, mut linked, mut refused) = (Vec::new(), 0, 0);
    for seed in seeds {
        let rng = &mut Rng::with_seed(seed);
        for attempt in 0..ATTEMPTS {
            let options = OPTIONS[attempt % OPTIONS.len()];
            let used = ["link.ld", "library.so"].into_iter().filter(|name| options.contains(name));
            let victims: Vec<&str> = ["main.o", "main.o", "main.o", "lib.a"].into_iter().chain(used).collect();
            let victim = victims[rng.usize(..victims.len())];
            let whole = fs::read(bench.path(victim)).unwrap();
            let damaged = if victim == "link.ld" { damage_script(rng, &whole) } else { damage_bytes(rng, &whole) };
            bench.write(victim, &damaged);
            let line = format!(
                "ulimit -v 4000000; ulimit -f 20000; exec timeout 20 \"$0\" --no-fork {order} main.o {options} lib.a"
            );
            let done = Command::new("sh")
                .args(["-c", &line, env!("CARGO_BIN_EXE_tsugi")])
                .current_dir(&bench.0)
                .output()
                .unwrap();
            let message = String::from_utf8_lossy(&done.stderr);
            match (done.status.code(), bench.path("a.out").exists()) {
                (Some(0), true) => linked += 1,
                (Some(1), false) if message.contains("error") => refused += 1,
                // A thin archive that cannot be read may name any file, the earlier output included.
                (Some(1), true) if victim == "lib.a" && message.contains("a.out is left as it was") => refused += 1,
                _ => {
                    let kept = format!("{}/damage/{}-{seed}-{attempt}", env!("CARGO_TARGET_TMPDIR"), arch.name);
                    bench.run(&format!("mkdir -p '{kept}'; cp main.o lib.a link.ld library.so '{kept}'"));
                    faults.push(format!(
                        "{kept}: {victim}, {options}: {}: {}",
                        done.status,
                        message.lines().next().unwrap_or("")
                    ));
                }
            }
            bench.write(victim, whole);
        }
    }
    // Damage that is always noticed at once tests nothing behind the readers.
    assert!(linked * 5 > refused && refused > 0, "{}: {linked} linked and {refused} were refused", arch.name);
    faults
}

#[test]
fn damaged_inputs_never_crash_the_linker() {
    let all = Arch::ELF.into_iter().chain([Arch::ARMEB8, Arch::AARCH64_BE]);
    let faults: Vec<String> = all.flat_map(|arch| check(arch, tsugi_harness::seeds(4))).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
