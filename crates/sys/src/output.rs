//! Output files. Each is written under a temporary name and appears whole, or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::marker::PhantomData;
use std::ops::Range;
use std::path::Path;

use memmap2::MmapMut;
use tempfile::{NamedTempFile, TempPath};

use crate::destination::Destination;
use crate::identity::folder_of;
use crate::sudden_end;

/// Elsewhere the bytes are gathered in memory, and then written. Windows cannot remove a mapped file when the link is
/// interrupted, and only Linux can tell in advance that the disk has room.
const MAPS_THE_FILE: bool = cfg!(target_os = "linux");

/// Bytes to fill in. Dropping it leaves nothing behind.
pub struct OutputFile {
    bytes: MmapMut,
    /// Absent when the destination is a stream.
    temporary: Option<NamedTempFile>,
    is_blank: bool,
}

impl OutputFile {
    /// The bytes are zeros.
    pub fn create(destination: &Destination, size: u64, is_executable: bool) -> io::Result<Self> {
        Self::create_or_take_over(destination, size, is_executable, || false)
    }

    /// The bytes may be an earlier output's. `is_expendable` says whether that may leave its name now.
    pub fn create_or_take_over(
        destination: &Destination,
        size: u64,
        is_executable: bool,
        is_expendable: impl FnOnce() -> bool,
    ) -> io::Result<Self> {
        let length = usize::try_from(size).map_err(io::Error::other)?;
        let Destination::File(path) = destination else {
            return Ok(Self { bytes: MmapMut::map_anon(length)?, temporary: None, is_blank: true });
        };
        let temporary = temporary_beside(path, is_executable)?;
        #[cfg(target_os = "linux")]
        if size != 0 {
            return Self::map(temporary, path, size, is_executable, is_expendable);
        }
        let _ = is_expendable;
        Ok(Self { bytes: MmapMut::map_anon(length)?, temporary: Some(temporary), is_blank: true })
    }

    #[cfg(target_os = "linux")]
    fn map(
        mut temporary: NamedTempFile,
        path: &Path,
        size: u64,
        is_executable: bool,
        is_expendable: impl FnOnce() -> bool,
    ) -> io::Result<Self> {
        if crate::earlier::is_worth_taking(path, size)
            && is_expendable()
            && let Some(earlier) = crate::earlier::Earlier::lease(path, temporary.as_file())
        {
            temporary = earlier.replace(temporary).map_or_else(|| temporary_beside(path, is_executable), Ok)?;
        }
        let is_blank = temporary.as_file().metadata()?.len() == 0;
        if !is_blank {
            temporary.as_file().set_len(size)?;
        }
        reserve(temporary.as_file(), size)?;
        // SAFETY: the file has a random name and nobody else has it open, so nothing else changes it.
        let bytes = unsafe { MmapMut::map_mut(temporary.as_file())? };
        sudden_end::note_mapped_output(&bytes, path);
        // Only a hint: large folios take far fewer page faults to fill.
        let _ = bytes.advise(memmap2::Advice::HugePage);
        Ok(Self { bytes, temporary: Some(temporary), is_blank })
    }

    /// Whether the bytes started as zeros. If not, every one must be written.
    pub fn is_blank(&self) -> bool {
        self.is_blank
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.bytes
    }

    /// Adds to the end of the file, as the last step before [`Self::finish`]: `bytes` need not show what is added.
    pub fn append(&mut self, tail: &[u8]) -> io::Result<()> {
        if MAPS_THE_FILE && let Some(temporary) = &mut self.temporary {
            let file = temporary.as_file_mut();
            return file.seek(SeekFrom::End(0)).and_then(|_| file.write_all(tail));
        }
        let mut grown = MmapMut::map_anon(self.bytes.len() + tail.len())?;
        grown[..self.bytes.len()].copy_from_slice(&self.bytes);
        grown[self.bytes.len()..].copy_from_slice(tail);
        self.bytes = grown;
        Ok(())
    }

    /// The bytes, and a way to let go of those that are finished.
    pub fn bytes_and_pages(&mut self) -> (&mut [u8], Pages<'_>) {
        let start = self.bytes.as_ptr().addr();
        let shared = if MAPS_THE_FILE && self.temporary.is_some() { start..start + self.bytes.len() } else { 0..0 };
        (&mut self.bytes, Pages { shared, file: PhantomData })
    }

    /// Unmaps the file. Linux refuses to run one that is mapped for writing, so this cannot wait for the exit.
    pub fn finish(self) -> FinishedFile {
        FinishedFile(match self.temporary {
            Some(temporary) if MAPS_THE_FILE => Contents::OnDisk(temporary.into_temp_path()),
            Some(temporary) => match temporary.as_file().write_all(&self.bytes) {
                Ok(()) => Contents::OnDisk(temporary.into_temp_path()),
                Err(error) => Contents::Lost(error),
            },
            None => Contents::InMemory(Box::new(self.bytes)),
        })
    }
}

/// An output that is whole and not yet visible. Dropping it leaves nothing behind.
pub struct FinishedFile(Contents);

enum Contents {
    OnDisk(TempPath),
    InMemory(Box<dyn AsRef<[u8]> + Send>),
    Lost(io::Error),
}

impl FinishedFile {
    /// For an output that is written from start to end.
    pub fn write(destination: &Destination, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<Self> {
        let Destination::File(path) = destination else {
            let mut bytes = Vec::new();
            return fill(&mut bytes).map(|()| Self(Contents::InMemory(Box::new(bytes))));
        };
        let (file, temporary) = temporary_beside(path, false)?.into_parts();
        let mut writer = BufWriter::new(file);
        fill(&mut writer).and_then(|()| writer.flush()).map(|()| Self(Contents::OnDisk(temporary)))
    }

    /// Gives it its name, or sends it down its stream. `destination` is the one that it was made for.
    pub fn publish(self, destination: &Destination) -> io::Result<()> {
        match (self.0, destination) {
            (Contents::OnDisk(mut temporary), Destination::File(path)) => {
                // `TempPath::persist` takes no long path on Windows.
                let rename = || {
                    // Renaming over a file makes ext4 write the new one to disk first.
                    destination.remove();
                    std::fs::rename(&temporary, path)
                };
                #[cfg(windows)]
                let rename = || crate::windows::while_held_open(rename);
                rename().map(|()| temporary.disable_cleanup(true))
            }
            (Contents::Lost(error), _) => Err(error),
            (Contents::OnDisk(_), _) => unreachable!("only a file's contents wait on disk"),
            (Contents::InMemory(bytes), _) => destination.write((*bytes).as_ref()),
        }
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
        if first < last && self.shared.start <= first && last <= self.shared.end {
            #[cfg(target_os = "linux")]
            // SAFETY: the range lies in a shared mapping of a file, whose contents this advice does not change.
            unsafe {
                libc::madvise(start.with_addr(first).cast_mut().cast(), last - first, libc::MADV_DONTNEED);
            }
        }
    }
}

fn temporary_beside(path: &Path, is_executable: bool) -> io::Result<NamedTempFile> {
    let mut options = File::options();
    options.read(true).write(true).create_new(true);
    let mode = if is_executable { 0o777 } else { 0o666 };
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
    #[cfg(not(unix))]
    let _ = mode;
    tempfile::Builder::new().prefix(".tsugi-").make_in(folder_of(path), |name| {
        // Before it exists, so that no signal comes in between.
        sudden_end::note_unfinished(name);
        options.open(name)
    })
}

/// Claims the disk space now: it is faster, and a full disk becomes an error instead of a signal.
#[cfg(target_os = "linux")]
fn reserve(file: &File, size: u64) -> io::Result<()> {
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
    file.set_len(size)
}
