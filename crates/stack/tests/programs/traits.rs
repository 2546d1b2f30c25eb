//! Trait objects, and `core::fmt`.
#![no_std]

use core::fmt::{self, Write};
use core::hint::black_box;

struct Count(usize);

impl Write for Count {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 += black_box([text.len(); 64])[black_box(1)];
        Ok(())
    }
}

trait Sensor {
    fn read(&self) -> u32;
}

struct Probe<const WORDS: usize>(u32);

impl<const WORDS: usize> Sensor for Probe<WORDS> {
    fn read(&self) -> u32 {
        black_box(&mut [self.0; WORDS])[black_box(0)]
    }
}

#[inline(never)]
fn total(sensors: &[&dyn Sensor]) -> u32 {
    sensors.iter().map(|sensor| sensor.read()).sum()
}

#[unsafe(no_mangle)]
extern "C" fn reaches_by_trait_object() -> u32 {
    total(black_box(&[&Probe::<10>(0), &Probe::<500>(0)]))
}

#[unsafe(no_mangle)]
extern "C" fn formats() -> u32 {
    let (number, float, text) = black_box((7_u64, 2.5_f32, Some("text")));
    write!(Count(0), "{number:>8x} {float:.2} {text:#?}").is_err().into()
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
