//! Input files, mapped and never copied.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::path::Path;

use memmap2::Mmap;

use crate::{Identity, reading, sudden_end};

/// Reading a file this small is cheaper than mapping it, faulting it in and unmapping it.
const SMALL_FILE_BYTES: u64 = 16 << 10;

/// A file's bytes. It holds no descriptor, so a link may have more inputs than the open-file limit.
pub struct MappedFile(Bytes);

enum Bytes {
    Mapped(Mmap),
    Read(Vec<u8>),
}

impl MappedFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::open(reading::real_path(path))?;
        let metadata = file.metadata()?;
        reading::note_read(path, Identity::of_open(&file, &metadata));
        if metadata.len() <= SMALL_FILE_BYTES || !metadata.is_file() {
            /// Pipes have no size, and a device may have no end.
            const MAX_STREAM_BYTES: u64 = 256 << 20;
            let mut bytes = Vec::with_capacity(metadata.len().min(SMALL_FILE_BYTES) as usize + 1);
            if file.by_ref().take(MAX_STREAM_BYTES).read_to_end(&mut bytes)? as u64 == MAX_STREAM_BYTES {
                return Err(io::Error::other("a pipe or device may supply at most 256 MiB"));
            }
            return Ok(Self(Bytes::Read(bytes)));
        }
        // SAFETY: the mapping is read-only. As in every linker, inputs must not be rewritten during the link; one that
        // shrinks ends it with a message.
        let bytes = unsafe { Mmap::map(&file)? };
        sudden_end::note_mapped_input(&bytes, path);
        Ok(Self(Bytes::Mapped(bytes)))
    }
}

impl Deref for MappedFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.0 {
            Bytes::Mapped(map) => map,
            Bytes::Read(bytes) => bytes,
        }
    }
}
