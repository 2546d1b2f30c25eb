//! `--ld-generated-unwind-info`: a CIE and an FDE for each table of stubs, so that a profiler or a signal handler can
//! unwind from inside one. Stubs save no register, so only the distance to the return address changes.

use object::elf;
use tsugi_layout::SectionId;

use super::{Maker, distinct};
use crate::format::signed;
use crate::image::Image;
use crate::inputs::{Body, Inputs, Made, Role, Table};
use crate::select::{STUB_FDE_OFFSET, StubFrames};
use crate::target::{Abi, Pushes, StubUnwinding};

const ADVANCE: u8 = 0x40;
const DEFINE_FRAME: u8 = 0x0c;
const FRAME_OFFSET: u8 = 0x0e;
const SAVED_AT: u8 = 0x80;
/// `DW_EH_PE_pcrel | DW_EH_PE_sdata4`
const RELATIVE: u8 = 0x1b;

/// Each place in a table from which on another number of words has been pushed.
fn rows(stubs: SectionId, inputs: &Inputs, abi: &Abi, unwinding: &StubUnwinding) -> Vec<(u64, u8)> {
    let (header, first, size, stub): (Pushes, _, _, Pushes) = match abi.indirect_stubs {
        _ if inputs.bodies[stubs].role == Role::Made(Made::Dynamic(Table::Calls)) => {
            (unwinding.header, abi.header_size, abi.stub_size, unwinding.stub)
        }
        // Those of a static link only jump.
        _ if !inputs.linkage.is_dynamic => return Vec::new(),
        Some(shape) => (&[], 0, shape.size, unwinding.indirect_stub),
        None => (&[], 0, abi.stub_size, unwinding.stub),
    };
    let from = |start: u64, pushes: Pushes| {
        [(0, 0)].iter().chain(pushes).map(move |&(offset, words)| (start + u64::from(offset), words))
    };
    let starts = (first..inputs.sections[stubs].size).step_by(size as usize);
    from(0, header).chain(starts.flat_map(|start| from(start, stub))).collect()
}

/// The FDE comes without its length, and reaches to the end of its section.
fn records(stubs: SectionId, distance: i32, inputs: &Inputs, abi: &Abi, unwinding: &StubUnwinding) -> Vec<u8> {
    let (word, StubUnwinding { stack_pointer, return_address, .. }) = (inputs.target.word_size() as u8, *unwinding);
    let mut bytes = [STUB_FDE_OFFSET - 4, 0].map(u32::to_le_bytes).concat();
    // Version 1; code counts in bytes, and the stack in words downwards.
    bytes.extend([1, b'z', b'R', 0, 1, word.wrapping_neg() & 0x7f, return_address, 1, RELATIVE]);
    bytes.extend([DEFINE_FRAME, stack_pointer, word, SAVED_AT | return_address, 1]);
    bytes.resize(STUB_FDE_OFFSET as usize + 4, 0);
    bytes.extend(
        [STUB_FDE_OFFSET + 4, distance as u32, inputs.sections[stubs].size as u32].map(u32::to_le_bytes).concat(),
    );
    // No augmentation data.
    bytes.push(0);
    let mut place = 0;
    for (offset, words) in rows(stubs, inputs, abi, unwinding) {
        bytes.extend([ADVANCE | (offset - place) as u8, FRAME_OFFSET, word * (1 + words)]);
        place = offset;
    }
    bytes
}

pub(super) fn add(maker: &mut Maker<'_>, abi: &Abi) -> Vec<StubFrames> {
    let Some(unwinding) = &abi.unwinding else { return Vec::new() };
    let (word, tables) =
        (maker.inputs.target.word_size(), distinct(maker.inputs.stubs.values().map(|it| it.0).collect()));
    let add = |stubs| {
        let size = (records(stubs, 0, maker.inputs, abi, unwinding).len() as u64).next_multiple_of(word);
        let body = Body::made(Made::Dynamic(Table::StubFrames));
        StubFrames { stubs, records: maker.add(".eh_frame", elf::SHT_PROGBITS, 0, word, size, body) }
    };
    tables.into_iter().map(add).collect()
}

pub(super) fn write(image: &Image<'_>, abi: &Abi, own: StubFrames, out: &mut [u8]) -> Result<(), String> {
    let (Some(unwinding), fde) = (&abi.unwinding, STUB_FDE_OFFSET as usize) else { return Ok(()) };
    let [stubs, start] = [own.stubs, own.records].map(|id| image.layout.state.address_of(id).unwrap_or(0));
    let distance = image.inputs.target.signed(stubs.wrapping_sub(start).wrapping_sub(fde as u64 + 8));
    let distance = signed(distance, 32).map_err(|_| "the PLT is more than 2 GiB away from `.eh_frame`")?;
    let mut bytes = records(own.stubs, distance as i32, image.inputs, abi, unwinding);
    bytes.resize(out.len(), 0);
    bytes[fde..][..4].copy_from_slice(&((out.len() - fde - 4) as u32).to_le_bytes());
    out.copy_from_slice(&bytes);
    Ok(())
}
