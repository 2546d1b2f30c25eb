//! The toolchains, and the libraries that come with them.

use std::path::{Path, PathBuf};
use std::process::Command;

pub fn llvm(name: &str) -> String {
    let path = format!("/usr/lib/llvm-22/bin/{name}");
    if Path::new(&path).exists() { path } else { name.into() }
}

/// Runs a command line, which is split at white space, with some paths after it. Gives what it prints.
pub fn run(line: &str, paths: &[&Path]) -> String {
    let mut words = line.split_whitespace();
    let output = Command::new(words.next().unwrap()).args(words).args(paths).output();
    let output = output.unwrap_or_else(|error| panic!("{line}: {error}"));
    assert!(output.status.success(), "{line} {paths:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

const COMPILERS: [&str; 6] = [
    "arm-none-eabi-gcc -mthumb -mcpu=cortex-m0",
    "arm-none-eabi-gcc -mthumb -mcpu=cortex-m7 -mfloat-abi=hard",
    "arm-none-eabi-gcc -mthumb -mcpu=cortex-m33 -mfloat-abi=hard",
    "riscv64-unknown-elf-gcc -march=rv32e -mabi=ilp32e",
    "riscv64-unknown-elf-gcc -march=rv32imafc -mabi=ilp32f",
    "riscv64-unknown-elf-gcc -march=rv64imafdc -mabi=lp64d",
];

/// The files that the user names, or else libgcc and picolibc for several cores.
pub fn real_code() -> Vec<PathBuf> {
    if let Ok(list) = std::env::var("TSUGI_CODE_FILES") {
        return list.split_whitespace().map(PathBuf::from).collect();
    }
    let libraries = |compiler: &&str| {
        let ask = |option| run(&format!("{compiler} {option}"), &[]).trim().to_owned();
        let picolibc =
            format!("/usr/lib/picolibc/{}/lib/{}/libc.a", ask("-dumpmachine"), ask("-print-multi-directory"));
        [ask("-print-libgcc-file-name"), picolibc].map(PathBuf::from)
    };
    COMPILERS.iter().flat_map(libraries).collect()
}

/// The object that llvm-mc makes of some text.
pub fn assemble(options: &str, source: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let (source_path, object) = (folder.path().join("a.s"), folder.path().join("a.o"));
    std::fs::write(&source_path, source.replace("; ", "\n") + "\n").unwrap();
    run(&format!("{} --filetype=obj {options} -o", llvm("llvm-mc")), &[&object, &source_path]);
    std::fs::read(object).unwrap()
}
