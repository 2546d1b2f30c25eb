//! Compiles the one function that stable Rust cannot define.

fn main() {
    const SOURCE: &str = "src/host/message.c";
    println!("cargo::rerun-if-changed={SOURCE}");
    cc::Build::new().file(SOURCE).compile("plugin_message");
}
