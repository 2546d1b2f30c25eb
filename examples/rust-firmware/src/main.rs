//! Shows that the vector table, initialised data and a replaced default handler all work.

#![no_std]
#![no_main]

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cortex_m::peripheral::SCB;
use cortex_m_rt::{entry, exception};
use cortex_m_semihosting::{debug, hprintln};

static COUNT: AtomicU32 = AtomicU32::new(41);

#[entry]
fn main() -> ! {
    SCB::set_pendsv();
    cortex_m::asm::isb();
    assert_eq!(COUNT.load(Relaxed), 42);
    hprintln!("Hello from Rust, with data at {:p}.", &COUNT);
    stop(debug::EXIT_SUCCESS)
}

#[exception]
fn PendSV() {
    COUNT.fetch_add(1, Relaxed);
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    hprintln!("{}", info);
    stop(debug::EXIT_FAILURE)
}

fn stop(status: debug::ExitStatus) -> ! {
    loop {
        debug::exit(status);
    }
}
