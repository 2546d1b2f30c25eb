//! What each pass costs, for `--time`.

use std::fmt::Write;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

pub struct Timer {
    started: Instant,
    passes: Mutex<Vec<(&'static str, Duration)>>,
}

impl Timer {
    pub fn start() -> Self {
        Self { started: Instant::now(), passes: Mutex::default() }
    }

    /// Runs one pass and notes how long it took.
    pub fn pass<R>(&self, name: &'static str, run: impl FnOnce() -> R) -> R {
        let started = Instant::now();
        let result = run();
        self.passes.lock().unwrap_or_else(PoisonError::into_inner).push((name, started.elapsed()));
        result
    }

    pub fn table(&self) -> String {
        let total = self.started.elapsed();
        let passes = self.passes.lock().unwrap_or_else(PoisonError::into_inner);
        let mut text = String::new();
        for (name, cost) in passes.iter().chain([&("total", total)]) {
            let share = 100.0 * cost.div_duration_f64(total);
            let _ = writeln!(text, "{name:<24}{:>10.2} ms{share:>7.1}%", cost.as_secs_f64() * 1e3);
        }
        text
    }
}
