//! The output file. It is written under a temporary name and appears whole, or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::marker::PhantomData;
use std::ops::Range;
use std::path::{Path, PathBuf};

use memmap2::MmapMut;
use tempfile::NamedTempFile;

/// Zero-filled bytes that become the file on [`OutputFile::commit`]. Dropping it leaves nothing behind.
pub struct OutputFile {
    path: PathBuf,
    bytes: MmapMut,
    /// Absent when the destination is a device or a pipe, which must not be replaced.
    temporary: Option<NamedTempFile>,
}

impl OutputFile {
    pub fn create(path: &Path, size: u64, is_executable: bool) -> io::Result<Self> {
        let length = usize::try_from(size).map_err(io::Error::other)?;
        if size == 0 || is_stream(path) {
            return Ok(Self { path: path.to_owned(), bytes: MmapMut::map_anon(length)?, temporary: None });
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut builder = tempfile::Builder::new();
        set_mode(builder.prefix(".tsugi-"), is_executable);
        let temporary = builder.tempfile_in(folder)?;
        crate::sudden_end::note_unfinished(temporary.path());
        reserve(temporary.as_file(), size)?;
        // SAFETY: the file is new and has a random name, so nothing else changes it.
        let bytes = unsafe { MmapMut::map_mut(temporary.as_file())? };
        // Only a hint: large folios take far fewer page faults to fill.
        #[cfg(target_os = "linux")]
        if !crate::host::is_portable() {
            let _ = bytes.advise(memmap2::Advice::HugePage);
        }
        Ok(Self { path: path.to_owned(), bytes, temporary: Some(temporary) })
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.bytes
    }

    /// The bytes, and a way to let go of those that are finished.
    pub fn bytes_and_pages(&mut self) -> (&mut [u8], Pages<'_>) {
        let start = self.bytes.as_ptr().addr();
        let shared = if self.temporary.is_some() { start..start + self.bytes.len() } else { 0..0 };
        (&mut self.bytes, Pages { shared, file: PhantomData })
    }

    pub fn commit(self) -> io::Result<()> {
        let Some(temporary) = self.temporary else { return File::create(&self.path)?.write_all(&self.bytes) };
        // Renaming over a file makes ext4 write the new one to disk first.
        remove_stale_output(&self.path);
        // Linux refuses to run a file while it is mapped for writing, so this cannot wait for the exit.
        drop(self.bytes);
        temporary.persist(&self.path).map(drop).map_err(|error| error.error)
    }
}

pub struct Pages<'f> {
    /// The addresses that show the file.
    shared: Range<usize>,
    file: PhantomData<&'f OutputFile>,
}

impl Pages<'_> {
    /// Takes finished bytes out of the process's memory; they stay in the file, and can still be read. That lowers the
    /// peak, and shares the cost of unmapping among the threads.
    pub fn release(&self, finished: &[u8]) {
        const HUGE_PAGE: usize = 2 << 20;
        let Range { start, end } = finished.as_ptr_range();
        let (first, last) = (start.addr().next_multiple_of(HUGE_PAGE), end.addr() / HUGE_PAGE * HUGE_PAGE);
        if first < last && self.shared.start <= first && last <= self.shared.end && !crate::host::is_portable() {
            #[cfg(target_os = "linux")]
            // SAFETY: the range lies in a shared mapping of a file, whose contents this advice does not change.
            unsafe {
                libc::madvise(start.with_addr(first).cast_mut().cast(), last - first, libc::MADV_DONTNEED);
            }
        }
    }
}

/// A device, a pipe, or a link such as `/dev/stdout`, which may lead to a file and still must not be replaced.
fn is_stream(path: &Path) -> bool {
    let is_system_link = path.is_symlink() && (path.starts_with("/dev") || path.starts_with("/proc"));
    is_system_link || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file())
}

/// Removes an earlier link's output, so that a failed link leaves nothing to flash by mistake.
pub fn remove_stale_output(path: &Path) {
    if path.exists() && !is_stream(path) {
        // Freeing a large file's pages takes long. While it is open, that waits until the process ends.
        if cfg!(target_os = "linux") {
            std::mem::forget(File::open(path));
        }
        // If it cannot be removed it cannot be replaced either, and that is reported.
        let _ = fs::remove_file(path);
    }
}

#[cfg(unix)]
fn set_mode(builder: &mut tempfile::Builder<'_, '_>, is_executable: bool) {
    use std::os::unix::fs::PermissionsExt;
    builder.permissions(fs::Permissions::from_mode(if is_executable { 0o777 } else { 0o666 }));
}

#[cfg(not(unix))]
fn set_mode(_: &mut tempfile::Builder<'_, '_>, _: bool) {}

/// Claims the disk space now: it is faster, and a full disk becomes an error instead of a signal.
fn reserve(file: &File, size: u64) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if !crate::host::is_portable() {
        use std::os::fd::AsRawFd;
        let length = size.try_into().map_err(io::Error::other)?;
        // SAFETY: the descriptor is open, and the call takes no pointers.
        if unsafe { libc::fallocate(file.as_raw_fd(), 0, 0, length) } == 0 {
            return Ok(());
        }
        let error = io::Error::last_os_error();
        if matches!(error.raw_os_error(), Some(libc::ENOSPC | libc::EFBIG | libc::EDQUOT)) {
            return Err(error);
        }
    }
    file.set_len(size)
}
