//! The command that starts a helper process.

use std::path::Path;
use std::process::Command;
use std::{env, io};

/// The first argument by which the linker starts itself as a helper. That run must call [`serve`](crate::serve).
pub const HELPER_ARGUMENT: &str = "--plugin-host";

/// A static program can load no plugin, so the archive has a helper of its own beside it.
const IS_STATIC: bool = cfg!(all(target_os = "linux", target_feature = "crt-static"));

/// The plugin and the compilers that it runs keep their files in `temporary_folder`.
pub fn command(temporary_folder: &Path) -> io::Result<Command> {
    let own = env::current_exe()?;
    let program = if IS_STATIC { own.with_file_name("tsugi-plugin-host") } else { own };
    if !program.is_file() {
        return Err(io::Error::other(format!("{} is missing", program.display())));
    }
    let mut command = Command::new(program);
    command.arg(HELPER_ARGUMENT).env(if cfg!(windows) { "TMP" } else { "TMPDIR" }, temporary_folder);
    Ok(command)
}
