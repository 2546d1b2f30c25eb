//! Inlined iterators, and values that are dropped while unwinding.

pub struct Guard(u32);

impl Drop for Guard {
    fn drop(&mut self) {
        std::hint::black_box(self.0);
    }
}

#[unsafe(no_mangle)]
pub fn sum(values: &[u32], step: fn(u32) -> u32) -> u32 {
    let outer = Guard(step(1));
    values.iter().map(|&value| Guard(step(value))).filter(|guard| step(guard.0) > outer.0).map(|guard| guard.0).sum()
}
