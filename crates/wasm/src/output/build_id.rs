//! The `build_id` section, which is the last in the file.

use sha1::{Digest, Sha1};
use tsugi_base::tree_hash::tree_hash;
use uuid::{Builder, Uuid};

use super::{Part, Section, encoded};
use crate::options::{BuildId, Options};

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
    let blake3 = |bytes: &[u8]| <[u8; 32]>::from(blake3::hash(bytes));
    let sha1 = |bytes: &[u8]| <[u8; 20]>::from(Sha1::digest(bytes));
    match kind {
        BuildId::Fast => {
            let hash = tree_hash(contents, blake3, blake3);
            id.copy_from_slice(Builder::from_sha1_bytes(std::array::from_fn(|index| hash[index])).as_uuid().as_bytes());
        }
        BuildId::Sha1 => id.copy_from_slice(&tree_hash(contents, sha1, sha1)),
        BuildId::Uuid => id.copy_from_slice(Uuid::new_v4().as_bytes()),
        BuildId::Given(bytes) => id.copy_from_slice(bytes),
    }
}
