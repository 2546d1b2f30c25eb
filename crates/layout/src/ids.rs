//! The numbers by which the parts of a script are known.

use tsugi_base::{Id, define_id};

define_id!(pub OutputId);
define_id!(pub RuleId);
define_id!(pub RegionId);
define_id!(pub AssignmentId);

impl RegionId {
    /// The whole address space, for sections in no declared region. Its cursor follows assignments to `.`.
    pub fn unbounded() -> Self {
        Self::new(0)
    }
}
