//! What each pass costs, for `--time`.

use std::fmt::Write;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;

pub struct Timer {
    started: Clocks,
    passes: Mutex<Vec<(&'static str, Cost)>>,
}

struct Clocks(Instant, Duration);

#[derive(Clone, Copy)]
struct Cost {
    /// Since the timer was started.
    start: Duration,
    wall: Duration,
    /// Of all threads together.
    cpu: Duration,
}

impl Clocks {
    fn now() -> Self {
        Self(Instant::now(), ProcessTime::try_now().map(|time| time.as_duration()).unwrap_or_default())
    }

    fn elapsed(&self) -> Cost {
        Cost { start: Duration::ZERO, wall: self.0.elapsed(), cpu: Self::now().1.saturating_sub(self.1) }
    }
}

impl Cost {
    /// How long one thread must have worked alone, if all worked for the rest of the time.
    fn serial(self, threads: u32) -> Option<Duration> {
        Some((self.wall * threads).saturating_sub(self.cpu).checked_div(threads - 1)?.min(self.wall))
    }
}

impl Timer {
    pub fn start() -> Self {
        Self { started: Clocks::now(), passes: Mutex::default() }
    }

    /// Runs one pass and notes how long it took.
    pub fn pass<R>(&self, name: &'static str, run: impl FnOnce() -> R) -> R {
        crate::progress::set(name);
        let started = Clocks::now();
        let result = run();
        let cost = Cost { start: started.0 - self.started.0, ..started.elapsed() };
        self.passes.lock().unwrap_or_else(PoisonError::into_inner).push((name, cost));
        result
    }

    /// The passes of at least this many microseconds, in Chrome's format of trace events.
    pub fn trace(&self, shortest: u64) -> String {
        let (passes, total) =
            (self.passes.lock().unwrap_or_else(PoisonError::into_inner), ("link", self.started.elapsed()));
        let event = |(name, cost): &(&str, Cost)| {
            let [start, length] = [cost.start, cost.wall].map(|time| time.as_micros() as u64);
            serde_json::json!({ "name": name, "ph": "X", "pid": 1, "tid": 1, "ts": start, "dur": length })
        };
        let long = passes.iter().filter(|(_, cost)| cost.wall.as_micros() >= shortest.into());
        serde_json::json!({ "traceEvents": long.chain([&total]).map(event).collect::<Vec<_>>() }).to_string() + "\n"
    }

    pub fn table(&self) -> String {
        let (total, threads) = (self.started.elapsed(), rayon::current_num_threads() as u32);
        let passes = self.passes.lock().unwrap_or_else(PoisonError::into_inner);
        let milliseconds = |time: Duration| format!("{:>10.2} ms", time.as_secs_f64() * 1e3);
        let mut text = format!("{:<24}{:>13}{:>8}{:>13}{:>13}\n", "pass", "wall", "share", "CPU", "serial");
        for (name, cost) in passes.iter().chain([&("total", total)]) {
            let (wall, cpu) = (milliseconds(cost.wall), milliseconds(cost.cpu));
            let share = 100.0 * cost.wall.div_duration_f64(total.wall);
            let serial = cost.serial(threads).map(milliseconds).unwrap_or_default();
            let _ = writeln!(text, "{name:<24}{wall}{share:>7.1}%{cpu}{serial}");
        }
        if let Some(serial) = total.serial(threads) {
            let share = 100.0 * serial.div_duration_f64(total.cpu);
            let _ = writeln!(text, "{threads} threads; the serial part is {share:.1}% of the CPU time");
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::Cost;

    #[test]
    fn idle_threads_reveal_the_serial_part() {
        // One second alone, then two with all four threads.
        let cost = Cost { start: Duration::ZERO, wall: Duration::from_secs(3), cpu: Duration::from_secs(9) };
        assert_eq!((cost.serial(4), cost.serial(1)), (Some(Duration::from_secs(1)), None));
    }
}
