//! Damaged bitcode gets an error or, where the damage still makes a program, an object. It never causes a panic.

use fastrand::Rng;
use tsugi_codegen::Options;

use crate::workshop::{Workshop, project_file};

const MUTANTS_OF_EACH_PROGRAM: usize = 100;

pub fn check(workshop: &Workshop, seed: u64) {
    let mut random = Rng::with_seed(seed);
    let mut names: Vec<_> =
        project_file("tests/back_end/programs").read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    let (mut options, mut placed) = (Options::default(), 0);
    for name in names.iter().map(|name| name.to_str().unwrap()) {
        workshop.copy(&format!("tests/back_end/programs/{name}"), name);
        workshop.clang(
            "rv32imac",
            &format!("-fno-exceptions {} {name} -o sound.bc", ["-O0", "-Os -g", "-O2"][seed as usize % 3]),
        );
        let sound = workshop.read("sound.bc");
        for _ in 0..MUTANTS_OF_EACH_PROGRAM {
            let mut bytes = sound.clone();
            // The first part of a small file is mostly the names of target features.
            let place = random.usize(..bytes.len()).max(random.usize(..bytes.len()));
            match random.u8(..12) {
                0 => bytes.truncate(place),
                1 => bytes[place] = random.u8(..),
                2 => bytes[place..].iter_mut().take(8).for_each(|byte| *byte = 0xff),
                _ => bytes[place] ^= 1 << random.u8(..8),
            }
            workshop.write("damaged.bc", &bytes);
            options.assembly = random.bool();
            if let Err(error) = tsugi_codegen::compile("damaged.bc", &bytes, &options) {
                assert!(error.0[0].message.starts_with("damaged.bc: "));
                placed += usize::from(error.0[0].message.contains("at byte 0x"));
            }
        }
    }
    assert!(placed > names.len() * MUTANTS_OF_EACH_PROGRAM / 20, "only {placed} errors have a place");
}
