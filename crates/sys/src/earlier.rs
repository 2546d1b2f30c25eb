//! Takes over the file that an earlier link wrote, so that the kernel need neither free its pages nor clear new ones.
//!
//! Nobody else may see its bytes change. A running program cannot be opened for writing; a write lease is refused
//! while any process has the file open or mapped; and other names show in its count of links. It leaves the output's
//! name before its first byte changes.

use std::fs::{self, File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use tempfile::NamedTempFile;

/// A smaller file's pages cost less than the checks.
const MIN_BYTES: u64 = 1 << 20;

/// `libc` lacks this name.
const F_SETSIG: libc::c_int = 10;

/// The earlier output and its lease, while it still has its name.
pub struct Earlier<'e> {
    path: &'e Path,
    file: File,
}

/// Cutting a far larger file down takes longer than leaving it to the exit.
pub fn is_worth_taking(path: &Path, new_size: u64) -> bool {
    let sizes = MIN_BYTES..=new_size.saturating_mul(2).saturating_add(MIN_BYTES);
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_file() && sizes.contains(&metadata.len()))
}

impl<'e> Earlier<'e> {
    /// `None` unless the file at `path` is ours alone, and would pass for the `new` one in all but its bytes.
    pub fn lease(path: &'e Path, new: &File) -> Option<Self> {
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = File::options().read(true).write(true).custom_flags(flags).open(path).ok()?;
        let (own, wanted) = (file.metadata().ok()?, new.metadata().ok()?);
        let traits = |it: &Metadata| (it.dev(), it.mode(), it.uid(), it.gid(), it.nlink());
        let is_alike = traits(&own) == traits(&wanted) && attribute_bytes(&file) == attribute_bytes(new);
        // SAFETY: the descriptor is open, and the calls take no pointers. Whoever opens a leased file makes the kernel
        // signal us, and this signal is ignored.
        let take_lease = || unsafe {
            libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
                && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_WRLCK) == 0
        };
        (is_alike && leases_see_mappings(&file) && is_in_memory(&file) && take_lease()).then_some(Self { path, file })
    }

    /// Gives it the temporary's name. If someone came for it meanwhile, they keep it, and the result is `None`.
    pub fn replace(self, temporary: NamedTempFile) -> Option<NamedTempFile> {
        let name = temporary.into_temp_path();
        // Renaming over a file makes ext4 write the renamed one to disk.
        fs::remove_file(&name).and_then(|()| fs::rename(self.path, &name)).ok()?;
        let (own, named) = (self.file.metadata().ok()?, name.symlink_metadata().ok()?);
        // SAFETY: the descriptor is open, and the call takes no pointers.
        let is_leased = unsafe { libc::fcntl(self.file.as_raw_fd(), libc::F_GETLEASE) } == libc::F_WRLCK;
        (is_leased && own.nlink() == 1 && own.ino() == named.ino()).then(|| NamedTempFile::from_parts(self.file, name))
    }
}

/// The length of the list of its extended attributes, which hold capabilities and access lists.
fn attribute_bytes(file: &File) -> isize {
    // SAFETY: the descriptor is open, and with a size of zero nothing is written.
    unsafe { libc::flistxattr(file.as_raw_fd(), std::ptr::null_mut(), 0) }
}

/// An overlay maps another file than it opens, and a server may have other clients.
fn leases_see_mappings(file: &File) -> bool {
    // SAFETY: an all-zero `statfs` is valid, the descriptor is open, and the pointer outlives the call.
    let kind = unsafe {
        let mut system: libc::statfs = std::mem::zeroed();
        (libc::fstatfs(file.as_raw_fd(), &raw mut system) == 0).then_some(system.f_type as u32)
    };
    let local = [libc::EXT4_SUPER_MAGIC as u32, libc::XFS_SUPER_MAGIC as u32, libc::TMPFS_MAGIC as u32];
    kind.is_some_and(|kind| local.contains(&kind))
}

/// A page that is not would be read from the disk only to be overwritten. A few of them stand for all.
fn is_in_memory(file: &File) -> bool {
    const SAMPLES: usize = 8;
    const LARGEST_PAGE: usize = 64 << 10;
    // SAFETY: no byte of the mapping is read.
    let Ok(pages) = (unsafe { memmap2::Mmap::map(file) }) else { return false };
    let step = (pages.len() / SAMPLES + 1).next_multiple_of(LARGEST_PAGE);
    (0..pages.len()).step_by(step).all(|offset| {
        let mut state = 0;
        // SAFETY: the address starts a page of the mapping, and the call writes one byte for that page.
        unsafe { libc::mincore(pages.as_ptr().add(offset).cast_mut().cast(), 1, &raw mut state) == 0 && state & 1 != 0 }
    })
}
