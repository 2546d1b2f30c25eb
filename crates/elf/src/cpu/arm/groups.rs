//! Group relocations: an offset that several Arm instructions build, eight bits at a time from the top. Each `ADD` takes
//! one group, and a load may take what is left.

use object::elf::RelocationType;

use crate::format::{Applied, Problem, aligned, bits, patch, unsigned};
use crate::image::Site;
use crate::inputs::Place;

/// In a load, the bit that adds the offset instead of subtracting it.
pub const UP: u32 = 1 << 23;

#[derive(Clone, Copy)]
enum Form {
    Add {
        must_be_last: bool,
    },
    Load,
    /// `LDRH`, `LDRD` and the like, whose eight bits lie in two fields.
    SplitLoad,
    /// `LDC` and `VLDR`, which count in words.
    CoprocessorLoad,
}

#[derive(Clone, Copy)]
pub struct Group {
    form: Form,
    /// How many groups went before it.
    earlier: u32,
    /// It counts from the start of the symbol's output section, and not from the place.
    is_from_section: bool,
}

/// How far up the top eight bits of a value lie, in the even steps that an immediate can rotate by.
fn group_shift(value: u32) -> u32 {
    24u32.saturating_sub(value.leading_zeros() & !1)
}

fn without_groups(value: u32, count: u32) -> u32 {
    (0..count).fold(value, |rest, _| rest & !(0xff << group_shift(rest)))
}

impl Group {
    pub fn of(kind: RelocationType) -> Option<Self> {
        // Both families are numbered alike, but `R_ARM_LDR_PC_G0` is older than the rest.
        let (position, is_from_section) = match kind.0 {
            4 => (5, false),
            number @ 57..=61 => (number - 57, false),
            number @ 62..=69 => (number - 56, false),
            number @ 70..=83 => (number - 70, true),
            _ => return None,
        };
        let (form, earlier) = match position {
            0..=4 => (Form::Add { must_be_last: position % 2 == 1 || position == 4 }, position / 2),
            5..=7 => (Form::Load, position - 5),
            8..=10 => (Form::SplitLoad, position - 8),
            _ => (Form::CoprocessorLoad, position - 11),
        };
        Some(Self { form, earlier, is_from_section })
    }

    pub fn addend(self, instruction: i64) -> i64 {
        let size = i64::from(match self.form {
            Form::Add { .. } => bits(instruction, 7, 0).rotate_right(2 * bits(instruction, 11, 8)),
            Form::Load => bits(instruction, 11, 0),
            Form::SplitLoad => bits(instruction, 11, 8) << 4 | bits(instruction, 3, 0),
            Form::CoprocessorLoad => bits(instruction, 7, 0) << 2,
        });
        if instruction as u32 & UP != 0 { size } else { -size }
    }

    pub fn apply(self, site: &Site<'_>, out: &mut [u8]) -> Applied {
        let has_thumb_bit = matches!(self.form, Form::Add { .. }) && site.value.is_thumb;
        let origin = if self.is_from_section { section_start(site) } else { site.place };
        let offset = site.image.inputs.target.signed((site.target() | u64::from(has_thumb_bit)).wrapping_sub(origin));
        let rest = without_groups(offset.unsigned_abs() as u32, self.earlier);
        let (mask, field) = match self.form {
            Form::Add { must_be_last: true } if without_groups(rest, 1) != 0 => {
                return Err(Problem::Other("the distance cannot be built from the instructions' immediates"));
            }
            Form::Add { .. } => {
                let (shift, opcode) = (group_shift(rest), if offset < 0 { UP >> 1 } else { UP });
                return patch(
                    out,
                    site.at,
                    4,
                    0x00c0_0fff,
                    opcode | ((32 - shift) % 32 / 2) << 8 | rest >> shift & 0xff,
                );
            }
            Form::Load => (0xfff, unsigned(rest.into(), 12)? as u32),
            Form::SplitLoad => (0xf0f, bits(unsigned(rest.into(), 8)?, 7, 4) << 8 | rest & 0xf),
            Form::CoprocessorLoad => (0xff, bits(aligned(unsigned(rest.into(), 10)?, 4)?, 9, 2)),
        };
        patch(out, site.at, 4, UP | mask, if offset < 0 { 0 } else { UP } | field)
    }
}

fn section_start(site: &Site<'_>) -> u64 {
    let state = &site.image.layout.state;
    let Place::Section(home) = site.image.inputs.definition_of(site.key()).place else { return 0 };
    state.positions[home].output.map_or(0, |output| state.outputs[output].address)
}
