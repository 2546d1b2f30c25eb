//! Start-up code and variables in Rust, in place of the `reset` of `start.c`.
#![no_std]

use core::ptr::{addr_of, read_volatile};

unsafe extern "C" {
    fn tsugi_init_memory();
    fn leave(works: i32) -> !;
}

const fn square_or_zero(index: usize) -> u32 {
    if index % 97 == 0 { (index * index + 1) as u32 } else { 0 }
}

#[unsafe(no_mangle)]
static mut SQUARES: [u32; 1200] = {
    let (mut squares, mut index) = ([0; 1200], 0);
    while index < squares.len() {
        squares[index] = square_or_zero(index);
        index += 1;
    }
    squares
};
#[unsafe(no_mangle)]
static mut NAME: &str = "tsugi";
#[unsafe(no_mangle)]
static mut BUFFER: [u32; 2000] = [0; 2000];
#[unsafe(no_mangle)]
static mut COUNT: u32 = 0;

#[unsafe(no_mangle)]
unsafe extern "C" fn reset() -> ! {
    unsafe {
        tsugi_init_memory();
        let (squares, buffer) = (addr_of!(SQUARES).cast::<u32>(), addr_of!(BUFFER).cast::<u32>());
        let works = (0..1200).all(|index| read_volatile(squares.add(index)) == square_or_zero(index))
            && (0..2000).all(|index| read_volatile(buffer.add(index)) == 0)
            && read_volatile(addr_of!(NAME)).as_bytes().last() == Some(&b'i')
            && read_volatile(addr_of!(COUNT)) == 0;
        leave(works.into())
    }
}
