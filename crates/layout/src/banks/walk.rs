//! What the walk that assigns addresses does differently for parts and packed sections, and what it notes for planning.

use tsugi_base::Result;
use tsugi_script::{Binary, Expression, SectionProperty, Term, Unary};

use crate::addresses::Walk;
use crate::plan::{Block, Move};
use crate::value::Stage;
use crate::{AssignmentId, OutputId, State, Traits, align_up};

/// Start-up code copies words of this size where both addresses allow it.
pub const COPIED_WORD: u64 = 4;

impl Walk<'_, '_> {
    /// Runs once a section has its address.
    pub(crate) fn note_start(&mut self, id: OutputId, input_alignment_log2: Option<u8>) -> Result<()> {
        /// What an expression may add for the sake of alignment.
        const SLACK: u64 = 64;
        let syntax = &self.script.program.outputs[id].syntax;
        let (stated, state) = (self.script.alignment_log2(syntax.alignment.as_ref())?, &mut *self.script.state);
        let placed = &state.outputs[id];
        let is_next = |region| placed.address.wrapping_sub(state.regions[region].cursor) < SLACK;
        let is_appended =
            placed.region.is_some_and(is_next) && syntax.address.as_ref().is_some_and(|it| state.moves_with_layout(it));
        let banked = &mut state.outputs[id].banked;
        banked.is_appended = is_appended;
        (banked.stated_alignment_log2, banked.input_alignment_log2) = (stated.unwrap_or(0), input_alignment_log2);
        Ok(())
    }

    pub(crate) fn note_move(&mut self, id: AssignmentId, old: u64, new: u64) -> Result<()> {
        let (value, script) = (&self.script.program.assignments[id].value, &mut self.script);
        let alignment = match &value.term {
            Term::Unary(Unary::AlignDot, alignment) => Some(&**alignment),
            Term::Binary(Binary::Align, pair) if matches!(pair[0].term, Term::Dot) => Some(&pair[1]),
            _ => None,
        };
        let alignment = alignment.map(|it| script.try_address(it, old, Stage::Final)).transpose()?.flatten();
        let mut is_address = false;
        value.walk(&mut |part| is_address |= matches!(part.term, Term::Origin(_) | Term::Unary(Unary::Absolute, _)));
        let block = match alignment {
            Some(alignment) => Block::Bytes { size: 0, alignment: alignment.max(1) },
            None if is_address && !script.state.moves_with_layout(value) => Block::UpTo(new),
            None => Block::Bytes { size: new.saturating_sub(old), alignment: 1 },
        };
        let is_offset = !value.reads_dot() && block != Block::UpTo(new);
        script.state.banks.moves.insert(id, Move { block, is_offset });
        Ok(())
    }

    /// Moves the cursor of a section's load region to where its image starts. Returns the load address of a later part
    /// that has no such region: it is stored behind the part before it.
    pub(crate) fn prepare_image(&mut self, id: OutputId) -> Option<u64> {
        let (program, state) = (self.script.program, &mut *self.script.state);
        let (output, placed) = (&program.outputs[id], &state.outputs[id]);
        if placed.size == 0 || !placed.has_values() {
            return None;
        }
        let is_copied_by_words = program.init_table.is_some() && placed.banked.image.is_none() && !output.is_overlay();
        let alignment = if is_copied_by_words { placed.alignment().min(COPIED_WORD) } else { 1 };
        if let Some(store) = output.load_region {
            if placed.region != Some(store) {
                let cursor = &mut state.regions[store].cursor;
                *cursor = align_up(placed.banked.load_floor().unwrap_or(0).max(*cursor), alignment);
            }
            return None;
        }
        let previous = &state.outputs[placed.banked.continues?.1];
        let size = previous.banked.image.map_or(previous.size, |image| state.outputs[image].size);
        previous.is_copied().then(|| align_up(previous.load_address.wrapping_add(size), alignment))
    }
}

impl State {
    fn moves_with_layout(&self, expression: &Expression) -> bool {
        let mut moves = expression.reads_dot();
        expression.walk(&mut |part| match &part.term {
            Term::OfSection(SectionProperty::Address | SectionProperty::LoadAddress, _) => moves = true,
            Term::Symbol(name) => moves |= self.script_symbol(name).is_none_or(|symbol| symbol.is_address()),
            _ => {}
        });
        moves
    }

    /// Gives a packed section's image the load address of that section, and returns where it ends.
    pub(crate) fn place_image(&mut self, id: OutputId) -> Option<u64> {
        let (image, address) = (self.outputs[id].banked.image?, self.outputs[id].load_address);
        let image = &mut self.outputs[image];
        (image.address, image.load_address) = (address, address);
        (image.has_address, image.has_load_address) = (true, true);
        Some(image.end())
    }

    /// Some loaders write zeros at the load address of a section that has no bytes. There they would hit a packed image
    /// or a reserved range, so such a section is loaded where it runs. The script goes on seeing the other address.
    pub(crate) fn unload_empty_images(&mut self) {
        for placed in self.outputs.iter_mut() {
            if placed.traits.occupies_memory() && !placed.traits.contains(Traits::LOADED) {
                placed.banked.nominal_load_address = Some(std::mem::replace(&mut placed.load_address, placed.address));
            }
        }
    }

    /// The size that `SIZEOF` gives: from the start of the first part to the end of the last.
    pub(crate) fn span_of(&self, id: OutputId) -> u64 {
        let last = self.banks.wholes.get(&id).and_then(|whole| whole.parts[1..].last());
        last.map_or(self.outputs[id].size, |&last| self.outputs[last].end().wrapping_sub(self.outputs[id].address))
    }
}
