//! All that is known of the program before its functions are walked.

use super::code::Code;
use super::image::Image;
use super::origins::{Origin, Origins};
use crate::program::{Cpu, ReferenceKind, Section};

#[derive(Clone, Copy)]
pub struct Whole<'a> {
    pub image: &'a Image<'a>,
    pub code: &'a Code,
    pub origins: &'a Origins,
    /// The functions that the program starts with: the entry point, and the reset handler of each vector table.
    pub entries: &'a [u32],
}

impl Whole<'_> {
    /// Unwind tables name every function, but call only personality routines.
    pub fn is_followed(&self, reference: usize) -> bool {
        let Origin::Function(function) = self.origins.all[reference] else { return true };
        let found = &self.image.references[reference];
        let is_in_unwind_table =
            |section: &Section| section.name.starts_with(b".eh_frame") || section.name.starts_with(b".ARM");
        if found.kind != ReferenceKind::Offset && !self.image.section_at(found.place).is_some_and(is_in_unwind_table) {
            return true;
        }
        let symbols = self.image.symbols_at(self.code.functions[function as usize].extent.start);
        let is_personality = |name: &[u8]| name.windows(11).any(|part| part == b"personality");
        // Scripts also put the tables into other sections. An entry of Arm's then still has a distance of 31 bits.
        let is_of_arm_index = self.image.abi.cpu == Cpu::Thumb
            && self.code.function_around(found.place).is_none()
            && self.image.read(found.place, 4, false).is_some_and(|word| word >> 30 == 1);
        !is_of_arm_index && !self.image.section_at(found.place).is_some_and(is_in_unwind_table)
            || symbols.iter().any(|symbol| is_personality(symbol.name))
    }
}
