//! Makes each target's first inputs, in `fuzz/corpus/`, from the inputs of the tests.
//!
//! With arguments, it takes only the cases whose paths hold one of them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bstr::ByteSlice;
use tsugi_fuzz::{Bundle, Kind};
use tsugi_harness::{Arch, Case, process};

/// Larger inputs run more slowly, and most of their bytes are payload.
const LARGEST_SEED: usize = 24 << 10;

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn files_under(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path)
}

fn save(target: &str, bytes: &[u8]) -> Result<()> {
    let folder = project("fuzz/corpus").join(target);
    fs::create_dir_all(&folder)?;
    if bytes.len() <= LARGEST_SEED {
        fs::write(folder.join(format!("seed-{:08x}", tsugi_base::intern::hash(bytes))), bytes)?;
    }
    Ok(())
}

fn main() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    save("stack_hints", b"calls a = b \"c\" # why\nrecursion * = 3\nframe a = 1K\ntask b = 0x80\npriority c = 1")?;
    save("packing", b"\x37\x01\x34abc\x03\x3f\0d\0\x82\x1a\x01")?;
    save("pool", b"\x10one\0two\0\xffone\0\0\0two\0")?;
    save("stack_code", &[0x10, 0xb5, 0x98, 0x47, 0x10, 0xbd, 0x41, 0x11, 0xfd, 0x7b, 0xbf, 0xa9])?;
    from_back_end(scratch.path())?;
    // Thumb, with data at offset 4: `tbb [pc, r0]`, its table, `wfi` and `bx lr`.
    save("code", &[4, 0, 2, 1, 0xdf, 0xe8, 0x00, 0xf0, 1, 2, 0x30, 0xbf, 0x70, 0x47])?;
    with_debug_information(scratch.path())?;
    let filters: Vec<String> = std::env::args().skip(1).collect();
    let is_wanted = |path: &PathBuf| {
        path.extension().is_some_and(|it| it == "case")
            && (filters.is_empty() || filters.iter().any(|filter| path.to_string_lossy().contains(filter)))
    };
    for path in files_under(&project("tests/cases")).filter(is_wanted) {
        let folder = tempfile::tempdir()?;
        // A few cases need the `tsugi` command to build their inputs.
        if let Ok(arguments) = tsugi_harness::prepare(&Case::read(&path)?, folder.path()) {
            from_case(folder.path(), arguments)?;
        }
    }
    for arch in Arch::ELF {
        let text = format!("arch: {}\n{}", arch.name, include_str!("rare-inputs.case"));
        let folder = tempfile::tempdir()?;
        from_case(folder.path(), tsugi_harness::prepare(&Case::parse(&text, &project("fuzz"))?, folder.path())?)?;

        let text = format!("arch: {}\nfiles: damage\nsetup: . ./build\nlink: main.o lib.a\n", arch.name);
        let folder = tempfile::tempdir()?;
        let plain = tsugi_harness::prepare(&Case::parse(&text, &project("tests/reliability"))?, folder.path())?;
        for options in ["-T link.ld", "-shared --version-script=versions.map", "-pie library.so", "library.so"] {
            let extra = options.split(' ').map(String::from);
            from_case(folder.path(), plain.clone().map(|plain| plain.into_iter().chain(extra).collect()))?;
        }
    }
    Ok(())
}

fn from_case(folder: &Path, arguments: Option<Vec<String>>) -> Result<()> {
    let mut files = Vec::new();
    for path in files_under(folder).filter(|path| path.parent() == Some(folder)) {
        let (name, bytes) = (path.strip_prefix(folder)?.display().to_string(), fs::read(&path)?);
        if tsugi_bitcode::is_bitcode(&bytes) || (bytes.starts_with(b"\x7fELF") && bytes.contains_str(".gnu.lto_")) {
            save("bitcode", &bytes)?;
        }
        files.push((name, bytes));
    }
    let Some(arguments) = arguments else { return Ok(()) };
    let line = arguments.join(" ");
    save("response", line.as_bytes())?;
    let strings = files.iter().flat_map(|(_, bytes)| bytes.split(|&byte| byte == 0));
    strings.filter(|text| text.starts_with(b"_Z")).try_for_each(|name| save("demangle", name))?;
    let scripts: Vec<u8> = files.iter().filter(|(_, bytes)| !bytes.contains(&0)).flat_map(|it| it.1.clone()).collect();
    let is_named = |name: &str| line.contains(name) || scripts.contains_str(name);
    files.retain(|(name, _)| is_named(name) || Kind::of(name, false) == Some(Kind::Archive));
    let bundle = Bundle { arguments, files };
    if bundle.needs_plugin() || ["@", "/", "--threads", "--help", "--version "].iter().any(|it| line.contains(it)) {
        return Ok(());
    }
    for (target, kind) in
        [("archive", Kind::Archive), ("elf", Kind::Elf), ("script", Kind::Script), ("wasm", Kind::Wasm)]
    {
        if !bundle.victims(kind).is_empty() {
            save(target, &bundle.to_bytes())?;
        }
    }
    let outputs = bundle.link_then(&["--report=a.json"], || ["a.json", "a.out"].map(fs::read));
    outputs.into_iter().flatten().flatten().try_for_each(|bytes| save("report", &bytes))
}

fn with_debug_information(folder: &Path) -> Result<()> {
    let source = project("crates/dwarf/tests/compilers/programs/handlers.cc");
    for arch in [Arch::ARM, Arch::RISCV32, Arch::X86_64] {
        for compiler in ["$CC -gdwarf-4", "$CC -gdwarf-5", "$CLANG -gdwarf-4", "$CLANG -gdwarf-5"] {
            let line = format!("{compiler} -Os -fno-inline -c '{}' -o a.o", source.display());
            process::shell(&line, arch, folder)?;
            save("dwarf", &fs::read(folder.join("a.o"))?)?;
        }
    }
    Ok(())
}

fn from_back_end(folder: &Path) -> Result<()> {
    let compile = |source: &Path, level: &str| -> Result<Vec<u8>> {
        let flags = "-march=rv32imac -isystem /usr/lib/picolibc/riscv64-unknown-elf/include -fno-exceptions -w";
        let line = format!("$CLANG {flags} -O{level} -c -emit-llvm '{}' -o a.bc", source.display());
        process::shell(&line, Arch::RISCV32, folder)?;
        Ok(fs::read(folder.join("a.bc"))?)
    };
    for source in files_under(&project("tests/back_end/programs")) {
        ["0", "s", "2", "s -g"].into_iter().try_for_each(|level| save("bitcode", &compile(&source, level)?))?;
    }
    let example = compile(&project("examples/custom-instructions/digest.c"), "2")?;
    save("bitcode", &example)?;
    fs::write(project("fuzz/corpus/digest.bc"), example)?;
    for (target, path) in
        [("isa", "examples/custom-instructions/bitmanip.isa"), ("assembly", "tests/back_end/statements.s")]
    {
        fs::read_to_string(project(path))?.lines().try_for_each(|line| save(target, line.as_bytes()))?;
    }
    save("assembly", b"lw $0, $3; add${2:i} $0, ${1:z}, $2; .L${:uid}: j .L${:uid}")?;
    save("isa", &fs::read(project("examples/custom-instructions/bitmanip.isa"))?)
}
