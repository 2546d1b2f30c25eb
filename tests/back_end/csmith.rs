//! Random C programs from csmith, which must print the checksum that GCC's code prints.

use crate::workshop::{MARCHES, Workshop};

pub fn check(workshop: &Workshop, seed: u64) {
    const SOURCE: &str = "-I/usr/include/csmith random.c";
    workshop.run(&format!("csmith --seed {seed} --output random.c"));
    workshop.link("rv32im", SOURCE);
    let reference = workshop.attempt("timeout 2 qemu-riscv32 out");
    // About one program in eight runs for ever, and so has no checksum. The default seeds all end.
    if reference.status.code() == Some(124) && std::env::var_os("TSUGI_SEEDS").is_some() {
        return;
    }
    let expected = String::from_utf8(reference.stdout).unwrap();
    assert!(expected.starts_with("checksum = "));
    for (index, march) in MARCHES.into_iter().enumerate() {
        for level in ["-Os", ["-O0", "-O2 -g"][(index + seed as usize) % 2]] {
            assert_eq!(workshop.execute_ours(march, &format!("{level} {SOURCE}")), expected, "{level} {march}");
        }
    }
}
