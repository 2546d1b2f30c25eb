//! Works out what debug information says of one function's code: its lines, its scopes, where its variables are, and how
//! to unwind it. `emit::dwarf` writes that down.
//!
//! Every place in the code is a label, so all of it survives whatever the linker does. None of it affects the code.

mod holders;
mod scopes;
mod variables;

use std::ops::Range;

use tsugi_base::IdVec;

use self::scopes::Scopes;
pub use self::scopes::{Scope, ScopeId, ScopeKind};
pub use self::variables::{Fragment, Piece, Source, Variable, Whereabouts, split_fragment};
use crate::code::{Code, Kind, Label, Line};
use crate::frame::{Layout, State};
use crate::ir::metadata::{Item, ItemId, Location};
use crate::ir::{self, InstructionId};
use crate::machine::Function;

/// A label, or the byte before it.
#[derive(Clone, Copy, PartialEq)]
pub struct Mark {
    pub label: Label,
    pub is_just_before: bool,
}

pub struct Row {
    pub label: Label,
    pub location: Location,
    pub ends_prologue: bool,
}

pub struct Description {
    /// The function's own metadata.
    pub items: Vec<Item>,
    pub subprogram: Option<ItemId>,
    pub extent: Range<Label>,
    pub rows: Vec<Row>,
    /// Each after the one that holds it.
    pub scopes: IdVec<ScopeId, Scope>,
    pub variables: Vec<Variable<Mark>>,
    pub layout: Layout,
    /// The state of the frame from each label on.
    pub unwinding: Vec<(Label, State)>,
}

/// What is known before the blocks become lines.
pub struct Survey {
    scopes: Scopes,
    /// For each instruction and exit, by its serial number.
    steps: Vec<Attribution>,
    /// Their ranges are in points: two for each serial number, its start and its last byte.
    variables: Vec<Variable<u32>>,
    layout: Layout,
}

#[derive(Clone, Copy)]
struct Attribution {
    location: Option<Location>,
    scope: ScopeId,
    /// The IR instruction that the variables' values are those of.
    origin: Option<InstructionId>,
}

pub fn survey(source: &ir::Function, function: &mut Function, layout: Layout) -> Survey {
    let mut scopes = Scopes::new(source.debug.subprogram);
    let metadata = source.module.metadata(&source.metadata);
    let mut steps = Vec::new();
    for (index, &id) in function.order.iter().enumerate() {
        let block = &mut function.blocks[id];
        let first_origin =
            block.steps.iter().map(|step| step.trace).chain([block.exit_trace]).find_map(|trace| trace.origin);
        // What has no location counts as part of what comes before it, but nothing comes before a block.
        let nowhere = source.debug.subprogram.map(|scope| Location { line: 0, column: 0, scope, inlined_at: None });
        let origin = if index == 0 { Some(tsugi_base::Id::new(0)) } else { first_origin };
        let mut latest = Attribution { location: nowhere.filter(|_| index > 0), scope: ScopeId::FUNCTION, origin };
        for trace in block.steps.iter_mut().map(|step| &mut step.trace).chain([&mut block.exit_trace]) {
            if let Some(location) = trace.origin.and_then(|origin| source.debug.locations[origin]) {
                latest.location = Some(location);
                latest.scope = scopes.find_or_add(metadata, location.scope, location.inlined_at);
            }
            latest.origin = trace.origin.or(latest.origin);
            trace.serial = steps.len() as u32;
            steps.push(latest);
        }
    }
    let variables = variables::locate(source, function, &layout, &scopes, &steps);
    Survey { scopes, steps, variables, layout }
}

/// Gives out the labels that go before lines.
struct Marker<'a> {
    code: &'a mut Code,
    /// For each line, and for the end.
    labels: Vec<Option<Label>>,
}

impl Marker<'_> {
    fn before(&mut self, line: usize) -> Label {
        *self.labels[line].get_or_insert_with(|| self.code.new_label())
    }

    fn place_labels(self) {
        let label = |label| Line { kind: Kind::Label(label), trace: Default::default(), is_relaxable: true };
        let lines = std::mem::take(&mut self.code.lines).into_iter().map(Some).chain([None]);
        self.code.lines =
            lines.zip(self.labels).flat_map(|(line, own)| own.map(label).into_iter().chain(line)).collect();
    }
}

impl Survey {
    pub fn describe(self, source: ir::Function, code: &mut Code) -> Description {
        let Self { scopes, steps, variables, layout } = self;
        let count = code.lines.len();
        // Padding may vanish, and a range must never be empty.
        let has_bytes = |line: &Line| line.kind.size() > 0 && !matches!(line.kind, Kind::Align { .. });
        let lines = code.lines.iter().enumerate().filter(|(_, line)| has_bytes(line));
        let traces: Vec<_> = lines.map(|(index, line)| (index, line.trace)).collect();
        let mut marker = Marker { code, labels: vec![None; count + 1] };
        let extent = marker.before(0)..marker.before(count);

        let (mut rows, mut unwinding, mut changes) = (Vec::<Row>::new(), Vec::new(), Vec::new());
        let (mut frame, mut scope, mut is_in_prologue) = (0, ScopeId::FUNCTION, true);
        for &(index, trace) in &traces {
            let step = steps[trace.serial as usize];
            if let Some(location) = step.location.filter(|location| location.line != 0 || !is_in_prologue)
                && rows.last().is_none_or(|row| row.location != location)
            {
                let ends_prologue = std::mem::take(&mut is_in_prologue);
                rows.push(Row { label: marker.before(index), location, ends_prologue });
            }
            if std::mem::replace(&mut frame, trace.frame) != frame {
                unwinding.push((marker.before(index), layout.states[usize::from(frame)]));
            }
            if std::mem::replace(&mut scope, step.scope) != scope {
                changes.push((marker.before(index), scope));
            }
        }

        let line_of = |serial: u32| {
            traces.get(traces.partition_point(|entry| entry.1.serial < serial)).map_or(count, |entry| entry.0)
        };
        let mut mark =
            |point: u32| Mark { label: marker.before(line_of(point.div_ceil(2))), is_just_before: point % 2 == 1 };
        let variables = variables.into_iter().map(|variable| variable.with_marks(&mut mark)).collect();
        marker.place_labels();
        let scopes = scopes.with_ranges(&changes, extent.end);
        Description {
            items: source.metadata,
            subprogram: source.debug.subprogram,
            extent,
            rows,
            scopes,
            variables,
            layout,
            unwinding,
        }
    }
}
