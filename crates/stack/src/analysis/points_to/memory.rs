//! Memory, as objects with cells. A cell is a node for all loads, or all stores, of one width at one place.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Fact, Group, Kind, NodeId, Solver, Step, Use};
use crate::analysis::flows::Walked;
use crate::analysis::image::end_of;
use crate::analysis::origins::Origin;
use crate::analysis::whole::Whole;
use crate::program::{Cpu, ReferenceKind};

/// An object with more cells of unknown index than this takes any further one to be anywhere.
const MOST_STRIDED_CELLS: usize = 32;
const WIDEST_ACCESS: i64 = u8::MAX as i64;

/// Pieces come first, then spans, then each function's frame and variadic arguments, then unnamed and outside memory, and then allocations.
pub type ObjectId = u32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Access {
    Load,
    Store,
}

#[derive(Clone, Copy)]
struct Cell {
    at: Step,
    width: u8,
    access: Access,
    node: NodeId,
}

#[derive(Default)]
pub struct Object {
    exact: BTreeMap<(i64, u8, Access), NodeId>,
    strided: Vec<Cell>,
    is_constant: bool,
    has_escaped: bool,
    /// Of a frame: the lowest offset whose address is taken. No string runs down past it into spilled registers.
    lowest_exposed: Option<i64>,
}

impl Object {
    fn cells_in(&self, offsets: Range<i64>) -> impl Iterator<Item = Cell> {
        let exact = self.exact.range((offsets.start, 0, Access::Load)..(offsets.end, 0, Access::Load));
        let cells =
            exact.map(|(&(offset, width, access), &node)| Cell { at: Step::exact(offset), width, access, node });
        cells.chain(self.strided.iter().copied())
    }
}

pub fn objects(whole: Whole, walked: &[Walked]) -> Vec<Object> {
    let piece = |range: &Range<u64>| Object { is_constant: whole.image.is_constant(range.start), ..Object::default() };
    let mut objects: Vec<_> = whole.image.pieces.iter().map(piece).collect();
    objects.resize_with(objects.len() + whole.origins.spans.len(), Object::default);
    for function in walked {
        objects.push(Object { lowest_exposed: function.exposed_slots.first().copied(), ..Object::default() });
        objects.push(Object::default());
    }
    objects.extend([Object::default(), Object::default()]);
    objects
}

impl Solver<'_> {
    fn span(&self, span: usize) -> ObjectId {
        (self.whole.image.pieces.len() + span) as ObjectId
    }

    pub(super) fn frame(&self, function: usize) -> ObjectId {
        self.span(self.whole.origins.spans.len() + 2 * function)
    }

    /// The object that has this offset of a function's frame.
    pub(super) fn frame_at(&self, function: usize, offset: i64) -> ObjectId {
        self.frame(function) + ObjectId::from(self.walked[function].variadic_area.is_some_and(|start| offset >= start))
    }

    /// What is reached by plain numbers, such as a peripheral or another program.
    pub(super) fn unnamed_memory(&self) -> ObjectId {
        self.frame(self.walked.len())
    }

    /// What is reached from the script's symbols and is in no section.
    pub(super) fn outside_memory(&self) -> ObjectId {
        self.unnamed_memory() + 1
    }

    pub(super) fn allocation(&mut self, call: u64) -> ObjectId {
        *self.allocations.entry(call).or_insert_with(|| {
            self.objects.push(Object::default());
            self.objects.len() as ObjectId - 1
        })
    }

    fn range_of_span(&self, object: ObjectId) -> Option<Range<u64>> {
        let span = (object as usize).checked_sub(self.whole.image.pieces.len())?;
        Some(self.whole.origins.spans.get(span)?.range.clone())
    }

    pub(super) fn is_constant_span(&self, object: ObjectId) -> bool {
        self.range_of_span(object).is_some_and(|range| self.whole.image.is_constant(range.start))
    }

    pub(super) fn use_origin(&mut self, origin: Origin, at: Step, usage: Use) {
        let Whole { image, origins, .. } = self.whole;
        let (object, range) = match origin {
            Origin::Function(function) => return self.deliveries.push((usage, Fact::of(Kind::Function(function)))),
            Origin::Unknown => return self.deliveries.push((usage, Fact::ESCAPED)),
            Origin::Outside => return self.deliveries.push((usage, Fact::in_object(self.outside_memory(), at))),
            Origin::Numbers => return self.deliveries.push((usage, Fact::of(Kind::Foreign))),
            Origin::Label | Origin::Inert => return,
            Origin::Piece(piece) => (piece, &image.pieces[piece as usize]),
            Origin::Span(index) => {
                let span = &origins.spans[index as usize];
                self.deliveries.extend(span.is_open.then_some((usage, Fact::in_object(self.outside_memory(), at))));
                self.deliveries.extend(span.function.map(|it| (usage, Fact::of(Kind::Function(it)))));
                (self.span(index as usize), &span.range)
            }
        };
        self.deliveries.push((usage, Fact::in_object(object, at)));
        // A table of distances gives addresses when its own is added, so its own stands for them all.
        if image.is_constant(range.start) && matches!(usage, Use::Copy { .. } | Use::Cut { .. } | Use::Call { .. }) {
            for index in image.references_in(range).filter(|&it| self.whole.is_followed(it)) {
                let at = Step { offset: image.abi.wrap(image.references[index].target as i64), stride: 1 };
                let fact = match (image.references[index].kind, origins.all[index]) {
                    (ReferenceKind::Offset, Origin::Function(function)) => Fact::of(Kind::Function(function)),
                    (ReferenceKind::Offset, Origin::Piece(piece)) => Fact::in_object(piece, at),
                    _ => continue,
                };
                self.deliveries.push((usage, fact));
            }
        }
    }

    /// Whether [`Kind::Escaped`] says all that a pointer to the object would.
    pub(super) fn is_as_good_as_escaped(&self, object: ObjectId, is_beside_escaped: bool) -> bool {
        let found = &self.objects[object as usize];
        // A pointer into a vtable has to be seen to escape, wherever in it that points.
        found.has_escaped
            && (!found.is_constant || is_beside_escaped)
            && self.is_vtable.get(object as usize) != Some(&true)
    }

    /// The objects that an access to this one can touch.
    fn parts(&self, object: ObjectId, at: Step) -> Range<ObjectId> {
        let image = self.whole.image;
        let address = image.abi.address(at.offset);
        let range = match (self.range_of_span(object), image.pieces.get(object as usize)) {
            (Some(span), _) if at.stride != 0 => span,
            (Some(span), _) if span.contains(&address) => address..address + 1,
            (None, None) => return object..object + 1,
            (_, Some(piece)) if at.stride != 0 || piece.contains(&address) => return object..object + 1,
            _ => return 0..0,
        };
        let pieces = image.pieces_in(&range);
        pieces.start as ObjectId..pieces.end as ObjectId
    }

    pub(super) fn load(&mut self, to: NodeId, object: ObjectId, at: Step, width: u8) {
        if self.is_vtor(object, at) {
            // A boot loader may have left its own table there.
            self.add(to, Fact::in_object(object, Step::ANYWHERE));
            return self.attach(self.vtor, Use::Copy { to }, Step::default());
        }
        if object == self.unnamed_memory() && at.stride == 0 && width > 1 {
            self.add(to, Fact::of(Kind::Foreign));
        }
        for part in self.parts(object, at) {
            let found = &self.objects[part as usize];
            if found.has_escaped && !found.is_constant {
                self.deliver(Use::Load { to, width }, Fact::ESCAPED);
            } else {
                let cell = self.cell(part, at, width, Access::Load);
                self.attach(cell, Use::Copy { to }, Step::default());
            }
        }
    }

    pub(super) fn store(&mut self, from: NodeId, object: ObjectId, at: Step, width: u8) {
        if self.is_vtor(object, at) {
            return self.attach(from, Use::Copy { to: self.vtor }, Step::default());
        }
        for part in self.parts(object, at) {
            let usage = match &self.objects[part as usize] {
                found if found.is_constant => continue,
                found if found.has_escaped => Use::Escape,
                _ => Use::Copy { to: self.cell(part, at, width, Access::Store) },
            };
            self.attach(from, usage, Step::default());
        }
    }

    fn cell(&mut self, id: ObjectId, mut at: Step, mut width: u8, access: Access) -> NodeId {
        let object = &self.objects[id as usize];
        if at.stride != 0 && (at.stride <= width.into() || object.strided.len() >= MOST_STRIDED_CELLS) {
            (at, width) = (Step::ANYWHERE, if width < 4 { 1 } else { 4 });
        }
        let known = match at.stride {
            0 => object.exact.get(&(at.offset, width, access)).copied(),
            _ => {
                let is_same =
                    |it: &&Cell| (it.at.stride, it.width, it.access) == (at.stride, width, access) && it.at.covers(at);
                object.strided.iter().find(is_same).map(|cell| cell.node)
            }
        };
        if let Some(node) = known {
            return node;
        }
        let near = if at.stride == 0 {
            at.offset.saturating_sub(WIDEST_ACCESS)..at.offset.saturating_add(width.into())
        } else {
            i64::MIN..i64::MAX
        };
        let is_string = |at: Step, width: u8| at.stride != 0 && width < 4;
        let is_spill = |at: Step| at.stride == 0 && object.lowest_exposed.is_some_and(|lowest| at.offset < lowest);
        let meets = |other: &Cell| {
            let are_apart =
                is_string(at, width) && is_spill(other.at) || is_spill(at) && is_string(other.at, other.width);
            other.access != access && !are_apart && at.overlaps(width, other.at, other.width)
        };
        let others: Vec<_> = object.cells_in(near).filter(meets).collect();
        let node = self.new_node();
        self.nodes[node as usize].is_lump = at == Step::ANYWHERE;
        for other in others {
            let (from, to) = if access == Access::Load { (other.node, node) } else { (node, other.node) };
            self.attach(from, Use::Copy { to }, Step::default());
        }
        let object = &mut self.objects[id as usize];
        match at.stride {
            0 => drop(object.exact.insert((at.offset, width, access), node)),
            _ => object.strided.push(Cell { at, width, access, node }),
        }
        if access == Access::Load {
            self.add_first_contents(id, Cell { at, width, access, node });
        }
        node
    }

    /// The references in a piece that such an access can read.
    pub(super) fn references_read(&self, piece: ObjectId, at: Step, width: u8) -> Vec<usize> {
        let image = self.whole.image;
        let Some(whole_piece) = image.pieces.get(piece as usize) else { return Vec::new() };
        let address = image.abi.address(at.offset);
        let near =
            address.saturating_sub(8).max(whole_piece.start)..address.saturating_add(width.into()).min(whole_piece.end);
        let is_read = |&index: &usize| {
            let reference = &image.references[index];
            let place = Step::exact(image.abi.wrap(reference.place as i64));
            let size = if reference.kind == ReferenceKind::Pointer { image.abi.word } else { 4 };
            reference.kind != ReferenceKind::Instruction
                && at.overlaps(width, place, size)
                && self.whole.is_followed(index)
        };
        image.references_in(if at.stride == 0 { &near } else { whole_piece }).filter(is_read).collect()
    }

    fn use_reference(&mut self, index: usize, usage: Use) {
        let (image, origin) = (self.whole.image, self.whole.origins.all[index]);
        let reference = &image.references[index];
        let stride = u32::from(reference.kind != ReferenceKind::Pointer);
        self.use_origin(origin, Step { offset: image.abi.wrap(reference.target as i64), stride }, usage);
    }

    fn add_first_contents(&mut self, object: ObjectId, cell: Cell) {
        let (image, unnamed) = (self.whole.image, self.unnamed_memory());
        if object == self.unnamed_memory() {
            return self.add(cell.node, Fact::in_object(unnamed, Step::ANYWHERE));
        }
        let references = self.references_read(object, cell.at, cell.width);
        let is_plain_word = references.is_empty() && cell.at.stride == 0 && (object as usize) < image.pieces.len();
        let number = image.read(image.abi.address(cell.at.offset), cell.width, false);
        if let Some(number) =
            number.filter(|it| is_plain_word && cell.width == image.abi.word && it.unsigned_abs() >= 0x1000)
        {
            self.add(cell.node, Fact::in_object(unnamed, Step::exact(image.abi.wrap(number))));
        }
        let mut functions = Vec::new();
        for index in references {
            match self.whole.origins.all[index] {
                Origin::Function(function) => functions.push(function),
                _ => self.use_reference(index, Use::Copy { to: cell.node }),
            }
        }
        functions.sort_unstable();
        functions.dedup();
        let kind = match functions[..] {
            [] => return,
            [function] => Kind::Function(function),
            _ => {
                self.groups.push(Group { functions, has_escaped: false });
                Kind::Group(self.groups.len() as u32 - 1)
            }
        };
        self.add(cell.node, Fact::of(kind));
    }

    pub(super) fn escape_object(&mut self, id: ObjectId, at: Step) {
        let is_vtable = self.is_vtable.get(id as usize) == Some(&true);
        if is_vtable && !self.escaped_vtables.iter().rev().any(|&(other, known)| other == id && known.covers(at)) {
            self.escaped_vtables.push((id, at));
        }
        let object = &mut self.objects[id as usize];
        if std::mem::replace(&mut object.has_escaped, true) {
            return;
        }
        let cells: Vec<_> = object.cells_in(i64::MIN..i64::MAX).filter(|_| !object.is_constant).collect();
        for cell in cells {
            match cell.access {
                Access::Load => self.deliveries.push((Use::Load { to: cell.node, width: cell.width }, Fact::ESCAPED)),
                Access::Store => self.attach(cell.node, Use::Escape, Step::default()),
            }
        }
        if self.range_of_span(id).is_some() {
            let parts = self.parts(id, Step::ANYWHERE).map(|part| Fact::in_object(part, Step::ANYWHERE));
            self.deliveries.extend(parts.map(|fact| (Use::Escape, fact)));
        }
        for index in self.references_read(id, Step::ANYWHERE, 1) {
            match self.whole.origins.all[index] {
                Origin::Function(function) if is_vtable => self.open(function),
                _ => self.use_reference(index, Use::Escape),
            }
        }
    }

    /// A loader may set up a thread's data, with a copy of `.tdata`, where the program is not seen to.
    pub(super) fn add_thread_data(&mut self) {
        let image = self.whole.image;
        let register = if image.abi.cpu == Cpu::AArch64 { self.system_registers } else { self.thread_pointer };
        self.add(register, Fact::in_object(self.outside_memory(), Step::default()));
        for section in image.sections.iter().filter(|section| section.is_thread_local) {
            let pieces = image.pieces_in(&(section.address..end_of(section)));
            pieces.for_each(|piece| self.add(register, Fact::in_object(piece as ObjectId, Step::ANYWHERE)));
        }
    }
}
