//! What the planner needs of a slot.

use jiff::Timestamp;

use crate::ledger::{Handle, Slot, Stage};
use crate::{format, limits};

impl Slot {
    /// Whether it waits for its next attempt.
    pub(super) fn rests(&self) -> bool {
        matches!(self.stage, Stage::Resting { .. })
    }

    /// Whether its pod may be under our work, or half way through it.
    pub(super) fn occupies(&self) -> bool {
        !self.rests() || self.doubt || self.step > 0
    }

    pub(super) fn set_note(&mut self, text: &str) {
        self.note = Some(format::fit(text, limits::NOTE_BYTES));
    }

    /// The deadline and the handle of its attempt, if one is under way.
    pub(super) fn under_way(&self) -> Option<(Timestamp, Option<Handle>)> {
        match &self.stage {
            Stage::Starting { deadline } => Some((*deadline, None)),
            Stage::Running { deadline, handle } => Some((*deadline, Some(handle.clone()))),
            Stage::Resting { .. } | Stage::Lingering { .. } | Stage::Unknown { .. } => None,
        }
    }
}
