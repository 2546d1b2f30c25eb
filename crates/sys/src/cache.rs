//! Hints to the processor's cache.

/// Starts to fetch the first bytes of something that will be read soon.
#[inline(always)]
pub fn prefetch<T: ?Sized>(thing: &T) {
    let address = std::ptr::from_ref(thing).cast::<i8>();
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has this instruction, and it reads nothing that the program can see.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address, std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
