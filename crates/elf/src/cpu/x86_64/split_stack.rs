//! The checks with which functions of `-fsplit-stack` start.

use super::plt::END_BRANCH;

/// cmp %fs:0x70, %rsp
const COMPARE: &[u8] = &[0x64, 0x48, 0x3b, 0x24, 0x25, 0x70, 0, 0, 0];
/// stc; nop
const ALWAYS_BELOW: &[u8] = &[0xf9, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0];

/// A small frame's check has no room for a size, so it is made to fail, and the routine that it calls decides.
pub fn widen_check(function: &mut [u8], extra: u32) -> Option<()> {
    let start = if function.starts_with(END_BRANCH) { END_BRANCH.len() } else { 0 };
    match &mut function[start..] {
        code if code.starts_with(COMPARE) => code[..COMPARE.len()].copy_from_slice(ALWAYS_BELOW),
        // lea -frame(%rsp), %r10 or %r11
        [0x4c, 0x8d, 0x94 | 0x9c, 0x24, rest @ ..] => {
            let field = rest.first_chunk_mut()?;
            *field = i32::from_le_bytes(*field).checked_sub_unsigned(extra)?.to_le_bytes();
        }
        _ => return None,
    }
    Some(())
}
