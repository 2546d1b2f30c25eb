//! Hosts a compiler's plugin for a static build of the linker, which can load no library itself.

fn main() -> std::process::ExitCode {
    let Err(error) = tsugi_lto::serve();
    error.0.iter().for_each(|diagnostic| eprintln!("error: {}", diagnostic.message));
    std::process::ExitCode::FAILURE
}
