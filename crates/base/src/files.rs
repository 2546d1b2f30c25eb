//! Reading and writing files, with errors that name them. What is written gets its name when the [`ledger`] is settled.

pub mod ledger;
pub mod make_rule;

use std::io::{self, Write};
use std::path::Path;

use tsugi_sys::{FinishedFile, MappedFile, OutputFile};

use self::ledger::When;
pub use self::ledger::cannot_write;
use crate::{Error, Result};

pub fn map(path: &Path) -> Result<MappedFile> {
    MappedFile::open(path).map_err(|error| {
        ledger::add_input(path);
        Error::new(format!("cannot read {}: {error}", path.display()))
    })
}

/// A file to fill in, and then to give to [`ledger::hand_in`].
pub fn create(path: &Path, size: u64, is_executable: bool) -> Result<OutputFile> {
    OutputFile::create(&ledger::destination(path), size, is_executable).map_err(|error| cannot_write(path, error))
}

/// Like [`create`], for a writer that sets every byte unless [`OutputFile::is_blank`].
pub fn create_or_take_over(path: &Path, size: u64, is_executable: bool) -> Result<OutputFile> {
    OutputFile::create_or_take_over(&ledger::destination(path), size, is_executable, || ledger::is_doomed(path))
        .map_err(|error| cannot_write(path, error))
}

/// Writes a file that appears even if the link fails, such as a map.
pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    save_with(path, |writer| writer.write_all(bytes))
}

pub fn save_with(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    write(path, When::Always, fill)
}

pub fn save_on_success(path: &Path, bytes: &[u8]) -> Result<()> {
    write(path, When::OnSuccess, |writer| writer.write_all(bytes))
}

fn write(path: &Path, when: When, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let file = FinishedFile::write(&ledger::destination(path), fill).map_err(|error| cannot_write(path, error))?;
    ledger::hand_in(path, file, when);
    Ok(())
}
