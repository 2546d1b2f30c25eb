//! Finds LLVM's plugin for a driver that names none.

use std::env;
use std::path::{Path, PathBuf};

use tsugi_base::{Diagnostic, Result};

/// A later LLVM reads earlier bitcode. This many releases ahead are tried.
const LATER_RELEASES: u32 = 20;

/// The plugin of the release that wrote the bitcode, or else of the nearest later one.
pub fn llvm_plugin(version: u32, file: &str) -> Result<PathBuf> {
    let found = (version..=version.saturating_add(LATER_RELEASES)).flat_map(candidates).find(|path| path.is_file());
    found.ok_or_else(|| {
        Diagnostic::error(format!("{file}: it is bitcode from LLVM {version}, and no plugin for that was found"))
            .note(format!("LLVMgold.so of LLVM {version} or later is needed"))
            .note(format!("Debian and Ubuntu have it in llvm-{version}-linker-tools, and Fedora in llvm-libs"))
            .note("--lto-plugin=FILE names one; or compile without -flto")
            .into()
    })
}

fn candidates(version: u32) -> Vec<PathBuf> {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let compilers = env::split_paths(&search_path)
        .flat_map(|folder| [folder.join(format!("clang-{version}")), folder.join("clang")]);
    let own_roots = compilers.filter_map(|compiler| Some(compiler.canonicalize().ok()?.parent()?.parent()?.to_owned()));
    let libraries = |root: PathBuf| [root.join("lib"), root.join("lib64")];
    let beside_compilers = own_roots.flat_map(libraries).filter(|folder| is_of_release(folder, version));
    let usual = ["/usr/lib/llvm-", "/usr/lib/llvm", "/usr/lib64/llvm", "/usr/lib/llvm/", "/usr/local/llvm"];
    let usual = usual.into_iter().flat_map(|start| libraries(format!("{start}{version}").into()));
    beside_compilers
        .chain(usual)
        .map(|folder| folder.join("LLVMgold").with_extension(env::consts::DLL_EXTENSION))
        .collect()
}

/// Clang keeps its own headers in a folder that is named for the release: `22`, or formerly `14.0.6`.
fn is_of_release(libraries: &Path, version: u32) -> bool {
    let Ok(entries) = libraries.join("clang").read_dir() else { return false };
    entries.flatten().any(|entry| entry.file_name().to_string_lossy().split('.').next() == Some(&version.to_string()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_missing_plugin_names_its_release_and_package() {
        let error = &super::llvm_plugin(900, "a.o").unwrap_err().0[0];
        assert!(error.message.starts_with("a.o: it is bitcode from LLVM 900"));
        assert!(error.notes.iter().any(|note| note.contains("llvm-900-linker-tools")));
    }
}
