//! What the fuzz targets share. `docs/contributing/testing.md` says how to run them.
//!
//! A target fails on a panic, an arithmetic overflow, a hang, a large allocation, or an outcome that does not match
//! the files it leaves. It reads and writes only in a folder of its own.

mod bundle;
mod mutate;
mod workroom;

pub use bundle::{Bundle, Kind};
pub use mutate::{mutate, mutate_binary};
pub use workroom::{enter, expect_message};

/// Declares a target that runs whole links, and damages their files of one [`Kind`].
#[macro_export]
macro_rules! link_target {
    ($kind:ident) => {
        libfuzzer_sys::fuzz_target!(|data: &[u8]| {
            if let Some(bundle) = $crate::Bundle::parse(data) {
                bundle.link();
            }
        });

        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, room: usize, seed: u32| {
            $crate::mutate(data, size, room, $crate::Kind::$kind, seed)
        });
    };
}
