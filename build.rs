//! What a program for Windows must say about itself.

use std::env;

use embed_manifest::{embed_manifest, new_manifest};

/// The main thread's stack on Linux and macOS, for which the limits of nesting are chosen. Windows gives an eighth.
const STACK_BYTES: usize = 8 << 20;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_CFG_WINDOWS").is_none() {
        return;
    }
    // It makes UTF-8 the code page, in which a compiler's plugin reads paths, and asks for no administrator's rights.
    embed_manifest(new_manifest("Tsugi")).expect("the build folder can be written");
    match env::var("CARGO_CFG_TARGET_ENV").as_deref() {
        Ok("msvc") => println!("cargo::rustc-link-arg-bins=/STACK:{STACK_BYTES}"),
        _ => println!("cargo::rustc-link-arg-bins=-Wl,--stack,{STACK_BYTES}"),
    }
}
