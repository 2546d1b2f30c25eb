//! Hints to the processor's cache.

/// Starts to fetch the first bytes of something that will be read soon.
#[inline(always)]
pub fn prefetch<T: ?Sized>(thing: &T) {
    fetch(std::ptr::from_ref(thing).cast());
}

/// For a loop that reads memory in order. The processor's own prefetching stops at the end of every page.
#[inline(always)]
pub fn prefetch_beyond<T: ?Sized>(thing: &T) {
    const DISTANCE: usize = 1536;
    fetch(std::ptr::from_ref(thing).cast::<i8>().wrapping_add(DISTANCE));
}

#[inline(always)]
fn fetch(address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has this instruction. It changes nothing, and ignores an invalid address.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address, std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
