//! A damaged object gives a message or a valid module: never a crash, a hang, or an output after a refusal.

use std::fs;
use std::process::Command;

use fastrand::Rng;
use libtest_mimic::Failed;
use tsugi_harness::Arch;

const ATTEMPTS: usize = 150;

const SOURCE: &str = r#"
inline int ticket() { static int next = 1; return next++; }
thread_local int own = 3;
extern "C" __attribute__((weak)) int hook(int);
int imported(double), zeros[4], started = imported(1), (*pointer)() = ticket;
const char *text = "some text";
__attribute__((export_name("go"))) int run(int i) { volatile int slot = i; return hook(slot) + pointer() + own++ + zeros[i] + text[i]; }
"#;

const OPTIONS: [&str; 6] = [
    "--no-entry --allow-undefined --export-all",
    "--no-entry --allow-undefined --no-gc-sections --icf=all -Map=map --verbose",
    "--no-entry --allow-undefined --shared-memory -S --compress-relocations",
    "--no-entry --allow-undefined --emit-relocs --allow-multiple-definition whole.o",
    "-shared --allow-undefined",
    "-r",
];

pub fn check(seed: u64) -> Result<(), Failed> {
    let rng = &mut Rng::with_seed(seed);
    let folder = tempfile::tempdir()?;
    let path = |name: &str| folder.path().join(name);
    fs::write(path("whole.cpp"), SOURCE)?;
    let compiler = Arch::named("wasm32")?.compiler("clang")?;
    let flags = ["-c", "-fPIC", "-matomics", if rng.bool() { "-g" } else { "-O1" }, "whole.cpp"];
    assert!(Command::new(&compiler[0]).args(&compiler[1..]).args(flags).current_dir(&folder).status()?.success());
    let whole = fs::read(path("whole.o"))?;

    let mut refusals = 0;
    for attempt in 0..ATTEMPTS {
        let mut bytes = whole.clone();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(8..bytes.len());
            bytes[at] =
                [rng.u8(..), rng.u8(..8), bytes[at] ^ 1 << rng.u8(..8), bytes[at].wrapping_add(1)][rng.usize(..4)];
        }
        fs::write(path("damaged.o"), &bytes)?;
        let options = OPTIONS[attempt % OPTIONS.len()];
        let mut link = Command::new("timeout");
        link.args(["20", super::TSUGI, "-flavor", "wasm", "--validate", "damaged.o"]).args(options.split(' '));
        let done = link.current_dir(&folder).output()?;
        let message = String::from_utf8_lossy(&done.stderr);
        match (done.status.code(), path("a.out").exists()) {
            (Some(0), true) => {}
            (Some(1), false) if message.contains("error") => refusals += 1,
            _ => return Err(format!("{options}: {} in {}\n{message}", done.status, folder.keep().display()).into()),
        }
    }
    assert!((1..ATTEMPTS).contains(&refusals), "{refusals} of {ATTEMPTS} links were refused");
    Ok(())
}
