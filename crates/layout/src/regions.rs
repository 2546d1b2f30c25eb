//! What `FILL` and `RESERVE` say about a region, as numbers.

use std::ops::Range;

use tsugi_base::{Diagnostic, Result};
use tsugi_script::{Expression, Reservation};

use crate::evaluate::Evaluator;
use crate::value::Stage;
use crate::{RegionId, Reserved, error_at};

impl<'p> Evaluator<'p, '_> {
    /// Runs once the bounds of all regions are known.
    pub fn update_region_properties(&mut self) -> Result<()> {
        self.state.reserved.clear();
        self.state.fills.clear();
        for (id, region) in self.program.regions.entries() {
            let Some(syntax) = &region.syntax else { continue };
            if let Some(fill) = &syntax.fill {
                let byte = self.fill_byte(fill)?;
                self.state.fills.insert(id, byte);
            }
            for reservation in &syntax.reserved {
                let range = self.reserved_range(id, reservation)?;
                let reserved = Reserved { region: id, range, place: reservation.place.clone() };
                self.state.reserved.extend((!reserved.range.is_empty()).then_some(reserved));
            }
        }
        self.state.reserved.sort_by_key(|reserved| reserved.range.start);
        Ok(())
    }

    fn constant(&mut self, expression: &'p Expression) -> Result<u64> {
        Ok(self.try_address(expression, 0, Stage::Trial)?.unwrap_or(0))
    }

    /// `0xffffffff` is a usual way to write `0xff`.
    fn fill_byte(&mut self, fill: &'p Expression) -> Result<u8> {
        let value = self.constant(fill)?;
        let repeated = u64::from_le_bytes([value as u8; 8]);
        if [8, 16, 32, 64].iter().any(|bits| value == repeated >> (64 - bits)) {
            return Ok(value as u8);
        }
        Err(error_at(&fill.place, format!("the FILL of a region is one byte, and {value:#x} is more")))
    }

    fn reserved_range(&mut self, id: RegionId, reservation: &'p Reservation) -> Result<Range<u64>> {
        let (start, length) = (self.constant(&reservation.start)?, self.constant(&reservation.length)?);
        let region = &self.state.regions[id];
        let limit = region.origin.saturating_add(region.length);
        match start.checked_add(length) {
            Some(end) if start >= region.origin && end <= limit => Ok(start..end),
            _ => {
                let name = &self.program.regions[id].name;
                let error = Diagnostic::error(format!("the reserved range is not within region `{name}`"))
                    .at(reservation.place.clone(), format!("{start:#x} to {:#x}", start.wrapping_add(length)))
                    .note(format!(
                        "`{name}` is {:#x} to {limit:#x}; RESERVE takes an address and a length",
                        region.origin
                    ));
                Err(error.into())
            }
        }
    }
}
