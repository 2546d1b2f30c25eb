//! Runs each recipe of `docs/integration.md` as it stands there.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use libtest_mimic::{Arguments, Failed, Trial};
use tsugi_harness::process::copy_folder;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const TSUGI: &str = env!("CARGO_BIN_EXE_tsugi");
const RUST_TARGET: &str = "thumbv7m-none-eabi";

/// The folder in which a recipe starts, and a command that runs its result, which must say hello.
fn project(heading: &str) -> (&'static str, &'static str) {
    let hello = |command| ("tests/integration/hello", command);
    match heading {
        "GCC" | "Clang" | "Make" | "LDC" => hello("./hello"),
        "CMake" | "Meson" => hello("build/hello"),
        "Cargo" => hello("target/debug/hello"),
        "Clang for WebAssembly" => hello("node run.mjs hello.wasm"),
        "LDC for WebAssembly" => hello("node run.mjs answer.wasm"),
        "GCC for firmware" => (
            "examples/firmware",
            "qemu-system-riscv32 -M virt -bios none -display none -monitor none -serial stdio -kernel firmware.elf",
        ),
        "Cargo for firmware" => (
            "examples/rust-firmware",
            "qemu-system-arm -M mps2-an385 -display none -monitor none -semihosting -kernel target/*/debug/firmware",
        ),
        _ => panic!("the recipe for {heading} has no test"),
    }
}

fn main() {
    let page = include_str!("../../docs/integration.md");
    let trials = page.split("\n## ").filter_map(|part| {
        let (heading, recipe) = (part.lines().next()?, part.split_once("```sh\n")?.1.split_once("```")?.0);
        let trial = Trial::test(heading.to_lowercase().replace(' ', "-"), move || follow(heading, recipe));
        Some(trial.with_ignored_flag(heading == "Cargo for firmware" && core_library().is_none()))
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit()
}

/// What Cargo must be told to get `core` for bare metal: nothing if rustup has installed it.
fn core_library() -> Option<Vec<(&'static str, String)>> {
    let folder = Command::new("rustc").args(["--print=target-libdir", "--target", RUST_TARGET]).output().ok()?.stdout;
    if Path::new(str::from_utf8(&folder).ok()?.trim_end()).exists() {
        return Some(Vec::new());
    }
    let source = ("__CARGO_TESTS_ONLY_SRC_ROOT", env::var("TSUGI_TEST_RUST_LIBRARY").ok()?);
    Some(vec![source, ("RUSTC_BOOTSTRAP", "1".into()), ("CARGO_UNSTABLE_BUILD_STD", "core".into())])
}

fn follow(heading: &str, recipe: &str) -> Result<(), Failed> {
    let (sources, check) = project(heading);
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR")).join("integration").join(heading.replace(' ', "-"));
    let _ = fs::remove_dir_all(&scratch);
    fs::create_dir_all(&scratch)?;
    let (work, tools, program) = (scratch.join("work"), scratch.join("tools"), scratch.join("tsugi"));
    copy_folder(&Path::new(ROOT).join(sources), &work)?;
    let shell = |text: &str| -> Result<String, Failed> {
        let mut shell = Command::new("timeout");
        shell.args(["600", "sh", "-ec", text]).current_dir(&work).env("TOOLS", &tools).env_remove("CARGO_TARGET_DIR");
        shell.env("PATH", format!("/usr/lib/llvm-22/bin:{}", env::var("PATH")?));
        shell.envs((heading == "Cargo for firmware").then(core_library).flatten().unwrap_or_default());
        let output = shell.output()?;
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if output.status.success() { Ok(said) } else { Err(format!("in {}: {text}\n{said}", work.display()).into()) }
    };

    // Drivers fall back on their own linker in silence, so the program that the names lead to keeps a log.
    fs::hard_link(TSUGI, &program)?;
    shell(r#"../tsugi setup "$TOOLS" && rm ../tsugi"#)?;
    let log = scratch.join("log");
    fs::write(
        &program,
        format!("#!/bin/bash\nprintf '%s\\n' \"$@\" >>'{}'\nexec -a \"$0\" '{TSUGI}' \"$@\"\n", log.display()),
    )?;
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755))?;

    shell(recipe)?;
    shell(r"grep -x -A1 -e -o ../log | grep -E '(hello|answer|firmware)[^/]*$'")?;
    let said = shell(check)?;
    if !said.starts_with("Hello") {
        return Err(format!("`{check}` printed: {said}").into());
    }
    if heading == "Cargo for firmware" {
        shell(&recipe.replace("cargo build", "cargo rustc -- -Clink-arg=--shrink"))?;
        shell("grep -q __shared_ target/*/debug/firmware")?;
        if shell(check)? != said {
            return Err("the firmware prints something else with --shrink".into());
        }
    }
    Ok(fs::remove_dir_all(&scratch)?)
}
