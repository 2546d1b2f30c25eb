//! The `build_id` section, which is the last in the file.

use rayon::prelude::*;
use sha1::{Digest, Sha1};
use uuid::{Builder, Uuid};

use super::{Part, Section, encoded};
use crate::options::{BuildId, Options};

/// The file is hashed in pieces of this size, in parallel, and then their hashes are hashed.
const PIECE_BYTES: usize = 1 << 20;

fn size(kind: &BuildId) -> usize {
    match kind {
        BuildId::Fast | BuildId::Uuid => 16,
        BuildId::Sha1 => 20,
        BuildId::Given(bytes) => bytes.len(),
    }
}

pub(super) fn section<'l>(options: &Options) -> Option<Section<'l>> {
    let size = size(options.build_id.as_ref()?);
    Some(Section::custom("build_id", vec![Part::bytes(encoded(&size)), Part::zeros(size as u64)]))
}

pub(super) fn fill(kind: &BuildId, module: &mut [u8]) {
    let (contents, id) = module.split_at_mut(module.len() - size(kind));
    match kind {
        BuildId::Fast => {
            let hash: [u8; 32] = hash_tree(contents, |bytes| blake3::hash(bytes).into());
            id.copy_from_slice(Builder::from_sha1_bytes(std::array::from_fn(|index| hash[index])).as_uuid().as_bytes());
        }
        BuildId::Sha1 => id.copy_from_slice(&hash_tree::<20>(contents, |bytes| Sha1::digest(bytes).into())),
        BuildId::Uuid => id.copy_from_slice(Uuid::new_v4().as_bytes()),
        BuildId::Given(bytes) => id.copy_from_slice(bytes),
    }
}

fn hash_tree<const SIZE: usize>(bytes: &[u8], hash: fn(&[u8]) -> [u8; SIZE]) -> [u8; SIZE] {
    hash(bytes.par_chunks(PIECE_BYTES).map(hash).collect::<Vec<_>>().as_flattened())
}
