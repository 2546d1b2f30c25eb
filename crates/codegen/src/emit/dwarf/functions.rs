//! A function's lines, its scopes and its variables.

use std::ops::Range;

use gimli::constants::*;
use gimli::write::{Address, AttributeValue, Expression, Location, LocationList, UnitEntryId};
use tsugi_base::IdVec;

use super::Writer;
use crate::code::Label;
use crate::debug::{Description, Mark, Scope, ScopeId, ScopeKind, Variable, Whereabouts};
use crate::ir::GlobalId;
use crate::ir::metadata::{Metadata, Node, kind};
use crate::symbol::Symbol;

/// The field of a variable that has its number among the parameters, from one.
const PARAMETER_NUMBER: usize = 6;

impl<'a> Writer<'a> {
    /// Returns its addresses, unless the function is to have no debug information.
    pub(super) fn function(&mut self, id: GlobalId, description: &'a Description) -> Option<Range<Address>> {
        let metadata = self.module.metadata(&description.items);
        let subprogram = metadata.node_of(kind::SUBPROGRAM, description.subprogram?)?;
        self.function = Some(id);
        self.lines(subprogram, description);

        let parent = self.container(subprogram, 0);
        let entry = self.dwarf.unit.add(parent, DW_TAG_subprogram);
        self.definitions.insert(self.key(subprogram), entry);
        self.subprogram(subprogram, entry);
        let extent = self.range(&description.extent);
        self.set_ranges(entry, vec![extent.clone()]);
        let mut frame_base = Expression::new();
        frame_base.op(DW_OP_call_frame_cfa);
        self.set(entry, DW_AT_frame_base, AttributeValue::Exprloc(frame_base));

        let mut variables = IdVec::<ScopeId, Vec<_>>::filled(Vec::new(), description.scopes.len());
        for variable in &description.variables {
            variables[variable.scope].extend(metadata.node(variable.item).map(|node| (node, variable)));
        }
        let mut entries = IdVec::<ScopeId, _>::filled(entry, description.scopes.len());
        for (id, scope) in description.scopes.entries() {
            if let Some(parent) = scope.parent {
                let own = self.scope(scope, entries[parent], !variables[id].is_empty(), metadata);
                entries[id] = own.unwrap_or(entries[parent]);
                if own.is_none() {
                    continue;
                }
            }
            // Parameters come first and in order, for that is how a debugger learns the signature.
            variables[id].sort_by_key(|(node, _)| node.number(PARAMETER_NUMBER).wrapping_sub(1));
            let parameter_count = variables[id].partition_point(|(node, _)| node.number(PARAMETER_NUMBER) != 0);
            let (parameters, locals) = variables[id].split_at(parameter_count);
            parameters
                .iter()
                .for_each(|&(node, variable)| self.variable(node, variable, entries[id], DW_TAG_formal_parameter));
            if scope.parent.is_none() && Self::is_variadic(subprogram) {
                self.dwarf.unit.add(entry, DW_TAG_unspecified_parameters);
            }
            locals.iter().for_each(|&(node, variable)| self.variable(node, variable, entries[id], DW_TAG_variable));
        }
        self.fill_entries();
        Some(extent)
    }

    fn label(&mut self, label: Label) -> Address {
        self.mark(Mark { label, is_just_before: false })
    }

    fn mark(&mut self, mark: Mark) -> Address {
        self.address(
            Symbol::Place(self.function.expect("labels lie in functions"), mark.label),
            -i32::from(mark.is_just_before),
        )
    }

    fn range(&mut self, labels: &Range<Label>) -> Range<Address> {
        self.label(labels.start)..self.label(labels.end)
    }

    fn lines(&mut self, subprogram: Node<'a>, description: &Description) {
        const BODY_LINE: usize = 7;
        self.row(description.extent.start, Some(subprogram), [subprogram.number(BODY_LINE) as u32, 0], false);
        for row in &description.rows {
            let scope = subprogram.metadata.node(row.location.scope);
            self.row(row.label, scope, [row.location.line, row.location.column], row.ends_prologue);
        }
        let end = self.label(description.extent.end);
        self.dwarf.unit.line_program.set_address(end);
        self.dwarf.unit.line_program.end_sequence(0);
    }

    fn row(&mut self, label: Label, scope: Option<Node>, [line, column]: [u32; 2], ends_prologue: bool) {
        let (address, file) = (self.label(label), scope.and_then(Node::place).map(|(file, _)| self.file(file)));
        let program = &mut self.dwarf.unit.line_program;
        program.set_address(address);
        let row = program.row();
        row.file = file.unwrap_or(row.file);
        (row.line, row.column, row.prologue_end, row.is_statement) =
            (line.into(), column.into(), ends_prologue, line != 0);
        program.generate_row();
    }

    /// A block is worth an entry only for its variables.
    fn scope(
        &mut self,
        scope: &Scope,
        parent: UnitEntryId,
        has_variables: bool,
        metadata: Metadata<'a>,
    ) -> Option<UnitEntryId> {
        let entry = match scope.kind {
            _ if scope.ranges.is_empty() => return None,
            ScopeKind::Inlined { call } => {
                let origin = self.entry(metadata.node(scope.item?)?)?;
                let entry = self.dwarf.unit.add(parent, DW_TAG_inlined_subroutine);
                self.set(entry, DW_AT_abstract_origin, AttributeValue::UnitRef(origin));
                let file = metadata.node(call.scope).and_then(Node::place).map(|(file, _)| self.file(file));
                self.set(entry, DW_AT_call_file, AttributeValue::FileIndex(file));
                self.set_number(entry, DW_AT_call_line, call.line.into());
                self.set_number(entry, DW_AT_call_column, call.column.into());
                entry
            }
            _ if has_variables => self.dwarf.unit.add(parent, DW_TAG_lexical_block),
            _ => return None,
        };
        let ranges = scope.ranges.iter().map(|range| self.range(range)).collect();
        self.set_ranges(entry, ranges);
        Some(entry)
    }

    fn variable(&mut self, node: Node<'a>, variable: &Variable<Mark>, parent: UnitEntryId, tag: DwTag) {
        let entry = self.dwarf.unit.add(parent, tag);
        self.set_declaration(entry, node);
        self.set_type(entry, node.ty());
        let location = match &variable.whereabouts {
            Whereabouts::Always(piece) => {
                self.local_location(std::slice::from_ref(piece), node.metadata).map(AttributeValue::Exprloc)
            }
            Whereabouts::Sometimes(spans) => {
                let list = spans.iter().filter_map(|(range, pieces)| {
                    let data = self.local_location(pieces, node.metadata)?;
                    Some(Location::StartEnd { begin: self.mark(range.start), end: self.mark(range.end), data })
                });
                let list: Vec<_> = list.collect();
                (!list.is_empty())
                    .then(|| AttributeValue::LocationListRef(self.dwarf.unit.locations.add(LocationList(list))))
            }
        };
        if let Some(location) = location {
            self.set(entry, DW_AT_location, location);
        }
    }
}
