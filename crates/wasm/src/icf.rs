//! `--icf`: identical functions share one body.
//!
//! Each keeps its own table slot, so pointers to them still differ and folding cannot change what a program does.

use foldhash::HashMap;
use rayon::prelude::*;
use tsugi_base::{Id, equivalence};
use wasm_encoder::Encode;

use crate::gc::Live;
use crate::object::{Function, Item, REF_FUNC};
use crate::program::{FunctionRef, ObjectId, PerObject, Program, SymbolRef};
use crate::relocation::Meaning;

/// For each function that is left out, the one whose body it uses.
pub type Folded = HashMap<FunctionRef, FunctionRef>;

/// A function without the identity of the functions that it calls.
#[derive(Default)]
struct Shape {
    bytes: Vec<u8>,
    callees: Vec<FunctionRef>,
}

/// The shape of each function that may be folded.
type Shapes = PerObject<Vec<Option<Shape>>>;

pub fn fold(program: &Program<'_>, live: &Live) -> Folded {
    let shapes = program.map(|id, object| {
        let shape =
            |(index, function)| may_fold(live, FunctionRef::new(id, index)).then(|| shape(program, live, id, function));
        object.functions.iter().enumerate().map(shape).collect::<Vec<_>>()
    });
    let candidates = callees_first(program, &shapes);
    let mut numbers = program.map(|_, object| vec![0; object.functions.len()]);
    for (number, (function, _)) in (0..).zip(&candidates) {
        numbers[function.object][function.index()] = number;
    }
    let number_of = |callee: &FunctionRef| numbers[callee.object][callee.index()];
    let (bytes, targets): (Vec<_>, Vec<Vec<u32>>) =
        candidates.par_iter().map(|(_, shape)| (&shape.bytes, shape.callees.iter().map(number_of).collect())).unzip();
    let folds = equivalence::leaders(&bytes, &targets).into_iter().enumerate().filter(|(own, leader)| own != leader);
    folds.map(|(own, leader)| (candidates[own].0, candidates[leader].0)).collect()
}

/// Of identical functions, the first in this order keeps its body.
fn callees_first<'s>(program: &Program<'_>, shapes: &'s Shapes) -> Vec<(FunctionRef, &'s Shape)> {
    let mut is_seen = program.map(|_, object| vec![false; object.functions.len()]);
    let all = shapes.entries().flat_map(|(id, shapes)| (0..shapes.len()).map(move |index| FunctionRef::new(id, index)));
    let mut stack: Vec<_> = all.map(|function| (function, false)).collect();
    stack.reverse();
    let mut order = Vec::new();
    while let Some((function, callees_are_listed)) = stack.pop() {
        let Some(shape) = &shapes[function.object][function.index()] else { continue };
        if callees_are_listed {
            order.push((function, shape));
        } else if !std::mem::replace(&mut is_seen[function.object][function.index()], true) {
            stack.push((function, true));
            stack.extend(shape.callees.iter().map(|&callee| (callee, false)));
        }
    }
    order
}

fn may_fold(live: &Live, function: FunctionRef) -> bool {
    function.object != ObjectId::linker() && live.function(function)
}

fn shape(program: &Program<'_>, live: &Live, id: ObjectId, function: &Function<'_>) -> Shape {
    let chunk = &function.chunk;
    let mut shape = Shape::default();
    function.signature.0.encode(&mut shape.bytes);
    let mut copied = 0;
    for relocation in chunk.relocations {
        let field = chunk.field_of(&relocation);
        chunk.bytes[copied..field.start].encode(&mut shape.bytes);
        copied = field.end;
        shape.bytes.extend([relocation.meaning as u8, relocation.field as u8]);
        relocation.addend.encode(&mut shape.bytes);
        let Some(index) = relocation.symbol() else {
            program.objects[id].types[relocation.index as usize].0.encode(&mut shape.bytes);
            continue;
        };
        let target: SymbolRef = program.bindings[id][index];
        let is_call = relocation.meaning == Meaning::FunctionIndex && chunk.opcode_of(&relocation) != Some(REF_FUNC);
        match program.symbol(target).item() {
            Item::Function(callee)
                if is_call
                    && !program.is_overridable(program.symbol(target))
                    && may_fold(live, FunctionRef::new(target.object, callee)) =>
            {
                shape.bytes.push(0);
                shape.callees.push(FunctionRef::new(target.object, callee));
            }
            _ => [1 + target.object.index(), target.index()].iter().for_each(|number| number.encode(&mut shape.bytes)),
        }
    }
    chunk.bytes[copied..].encode(&mut shape.bytes);
    shape
}
