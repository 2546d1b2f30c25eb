//! A list that a signal handler may read while other threads add to it.

use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Entries are never changed or freed, so reading takes no lock and allocates nothing.
pub struct SignalList<T: 'static> {
    newest: AtomicPtr<Entry<T>>,
    shared: PhantomData<&'static T>,
}

struct Entry<T> {
    value: T,
    older: *mut Entry<T>,
}

impl<T> SignalList<T> {
    pub const fn new() -> Self {
        Self { newest: AtomicPtr::new(null_mut()), shared: PhantomData }
    }

    pub fn push(&self, value: T) {
        let entry = Box::into_raw(Box::new(Entry { value, older: self.newest.load(Relaxed) }));
        // SAFETY: the entry is this thread's alone until the exchange succeeds.
        unsafe {
            while let Err(newest) = self.newest.compare_exchange_weak((*entry).older, entry, Release, Relaxed) {
                (*entry).older = newest;
            }
        }
    }

    pub fn newest_first(&self) -> impl Iterator<Item = &'static T> {
        // SAFETY: each pointer is null, or leads to an entry that was whole before it was shared and lives for ever.
        let follow = |entry: *mut Entry<T>| unsafe { entry.as_ref() };
        std::iter::successors(follow(self.newest.load(Acquire)), move |entry| follow(entry.older))
            .map(|entry: &'static Entry<T>| &entry.value)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn threads_lose_no_entry() {
        let list = &super::SignalList::new();
        std::thread::scope(|scope| {
            for start in [0, 5000, 10_000] {
                scope.spawn(move || (start..start + 5000).for_each(|number| list.push(number)));
            }
        });
        let mut numbers: Vec<u32> = list.newest_first().copied().collect();
        numbers.sort();
        assert!(numbers.into_iter().eq(0..15_000));
    }
}
