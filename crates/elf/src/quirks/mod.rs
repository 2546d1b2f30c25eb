//! What is done only because GNU ld or lld does it. The habits that differ by CPU are in [`crate::target::Quirks`].

pub mod gnu_numbers;
pub mod gnu_order;
pub mod lld;

pub use self::lld::{has_default_script, is_for_start_up};
