//! The record of one pod that is in flight.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Cause, Disruption, Ending, Gap, JobPlan, Lineage, Steady, is_default};
use crate::{format, limits};

/// How the work on a pod has ended. It becomes the pod's ending once the cleanup is done and
/// the pod has settled.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WorkEnd {
    /// When the current step of the cleanup became due.
    pub at: Timestamp,
    /// `None` if the task stopped before the work had any effect, which leaves the pod pending.
    pub ending: Option<Ending>,
    pub note: Option<String>,
    pub step: usize,
    pub attempts: u32,
}

/// One pod's work, from its first intent to its ending.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Slot {
    #[serde_with(skip_apply)]
    pub since: Timestamp,
    #[serde_with(skip_apply)]
    pub stage: Stage,
    /// The pod that the steps are bound to, until one of them replaces it.
    pub pod_uid: Option<String>,
    pub step: usize,
    /// Starts of this step. An unknown outcome without any was inherited from another controller.
    #[serde_with(skip_apply)]
    pub attempts: u32,
    /// Those that the retry policy paid for.
    pub retries: u32,
    /// Part of the attempt's key. It moves only after a clear failure, so that a receiver can
    /// recognise the repeat of an attempt whose end was not seen.
    pub round: u32,
    /// An earlier attempt may still be running.
    pub doubt: bool,
    /// Since when the executor has been turned away.
    pub refused: Option<Timestamp>,
    /// The last thing that went wrong.
    pub note: Option<String>,
    /// The first step has failed, and may have left something for the cleanup to undo.
    pub prepared: bool,
    /// How often a guard has sent the work back to its first step.
    pub rewinds: u32,
    /// Set while the cleanup runs or the pod settles.
    pub work_end: Option<WorkEnd>,
    /// Set if the pod is disrupted and a successor would have another name.
    pub lineage: Option<Lineage>,
    /// Set once a disruptive step may have had its effect.
    pub disruption: Option<Disruption>,
    /// Why the pod will be left out, however its cleanup goes.
    pub unproven: Option<Cause>,
    /// The seconds that the attempt has on top of its timeout, for the pod to shut down.
    pub allowance: u32,
    /// The last step of the work that has had an intent, if that decides which cleanup is owed.
    pub reached: usize,
    pub headway: Headway,
    /// The starts of this step that spend nothing, since they came before its checkpoint last moved.
    pub excused: u32,
    /// When the attempt began, if a checkpoint has moved its deadline.
    pub began: Option<Timestamp>,
    /// A brake has stopped the step at its checkpoint.
    pub suspended: bool,
}

/// How far a step says that it has come.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Headway {
    /// As JSON.
    pub checkpoint: Option<String>,
    /// The units that are done, and all units.
    pub units: Option<(u64, u64)>,
    /// The run keeps it, and the slot does not.
    #[serde(skip)]
    pub gap: Option<Gap>,
}

/// Where a slot's current attempt stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, educe::Educe)]
#[educe(Default)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// The intent is recorded, and the handler may have been called.
    Starting { deadline: Timestamp },
    /// The handler returned a handle.
    Running { deadline: Timestamp, handle: Handle },
    /// No attempt is under way; the next may start at `until`.
    #[educe(Default)]
    Resting { until: Timestamp },
    /// Given up on, but it may still be running and cannot be asked.
    Lingering { since: Timestamp },
    /// Waits for a person.
    Unknown { since: Timestamp },
    /// The work and its cleanup are over, and the pod has yet to prove that it is back.
    Settling {
        since: Timestamp,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        steady: Option<Steady>,
    },
}

/// Names work that goes on after `start` has returned. It is stored, so any later operator
/// process can poll it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handle {
    id: String,
    #[serde(default, skip_serializing_if = "is_default")]
    outlives_pod: bool,
}

impl Handle {
    /// A handle of at most 256 bytes. It is void once the pod is deleted or replaced.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), outlives_pod: false }
    }

    /// Keeps the handle valid when the pod is deleted or replaced, as in a restart.
    #[must_use]
    pub fn outliving_pod(self) -> Self {
        Self { outlives_pod: true, ..self }
    }

    /// What the executor called the work.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn outlives_pod(&self) -> bool {
        self.outlives_pod
    }
}

impl Slot {
    /// A slot whose first attempt is due.
    pub fn new(now: Timestamp) -> Self {
        Self { since: now, stage: Stage::Resting { until: now }, ..Self::default() }
    }

    /// Whether it waits for its next attempt.
    pub(crate) fn rests(&self) -> bool {
        matches!(self.stage, Stage::Resting { .. })
    }

    /// Whether its pod is half way through the work, and must not be left so.
    pub fn has_begun(&self) -> bool {
        self.step > 0 || self.rewinds > 0
    }

    /// Whether its pod may be out of service by our hand, even between two attempts.
    pub(crate) fn is_prepared(&self) -> bool {
        self.has_begun() || self.prepared
    }

    /// Whether every try so far was turned away or never made.
    pub fn is_untouched(&self) -> bool {
        self.rests() && !self.occupies() && (self.attempts, self.round) == (0, 0)
    }

    /// Whether another run may take over without this pod being finished.
    pub(crate) fn can_be_left(&self, job: &JobPlan) -> bool {
        self.is_untouched() || (self.suspended && job.is_last_work(self.step))
    }

    pub fn cleans_up(&self) -> bool {
        self.work_end.is_some() && !self.settles()
    }

    pub(crate) fn settles(&self) -> bool {
        matches!(self.stage, Stage::Settling { .. })
    }

    /// Whether an attempt is under way, or one will start that waits for no other pod.
    pub(crate) fn is_busy(&self) -> bool {
        !self.rests() || self.cleans_up()
    }

    /// Whether its pod may be under our work, or half way through it, or not back from a failed try.
    pub(crate) fn occupies(&self) -> bool {
        !self.rests() || self.doubt || self.is_prepared() || self.disruption.is_some()
    }

    pub(crate) fn set_note(&mut self, text: &str) {
        self.note = Some(format::fit(text, limits::NOTE_BYTES));
    }

    /// The deadline and the handle of its attempt, if one is under way.
    pub(crate) fn under_way(&self) -> Option<(Timestamp, Option<&Handle>)> {
        match &self.stage {
            Stage::Starting { deadline } => Some((*deadline, None)),
            Stage::Running { deadline, handle } => Some((*deadline, Some(handle))),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::ledger::Outage;
    use crate::ledger::plan::{LINEAGE_BYTES, OUTAGE_BYTES, SLOT_BYTES, WORK_END_BYTES};

    #[test]
    fn the_largest_slot_fits_the_room_that_admission_reserves() {
        let time = Timestamp::MAX;
        let handle = Handle::new("h".repeat(limits::HANDLE_BYTES)).outliving_pod();
        let slot = Slot {
            since: time,
            stage: Stage::Running { deadline: time, handle },
            pod_uid: Some("u".repeat(36)),
            step: limits::STEPS,
            attempts: u32::MAX,
            retries: u32::MAX,
            round: u32::MAX,
            doubt: true,
            refused: Some(time),
            headway: Headway { checkpoint: None, units: Some((u64::MAX, u64::MAX)), gap: None },
            note: Some("n".repeat(limits::NOTE_BYTES)),
            ..Slot::new(time)
        };
        let bytes =
            |slot| serde_json::to_vec(&BTreeMap::from([(limits::PODS, slot)])).unwrap().len();
        assert!(bytes(slot.clone()) <= SLOT_BYTES);
        let checkpoint = Some("\"".repeat(limits::CHECKPOINT_BYTES));
        let headway = Headway { checkpoint, ..slot.headway.clone() };
        let long =
            Slot { headway, excused: u32::MAX, began: Some(time), suspended: true, ..slot.clone() };
        assert!(bytes(long) <= SLOT_BYTES + crate::ledger::plan::CHECKPOINT_BYTES);
        let (ending, note) = (Some(Ending::Succeeded), slot.note.clone());
        let work_end = Some(WorkEnd { at: time, ending, note, step: 32, attempts: u32::MAX });
        let slot = Slot { prepared: true, rewinds: limits::REWINDS, work_end, reached: 32, ..slot };
        assert!(bytes(slot.clone()) <= SLOT_BYTES + WORK_END_BYTES);

        let (disruption, unproven) = (Some(Disruption::Relieved), Some(Cause::Unavailable));
        let slot = Slot { disruption, unproven, allowance: u32::MAX, ..slot };
        let outage = Outage::AwaitsGate { since: time, cures: false };
        let outage = serde_json::to_vec(&BTreeMap::from([("", outage)])).unwrap().len();
        assert!(bytes(slot.clone()) + outage <= SLOT_BYTES + WORK_END_BYTES + OUTAGE_BYTES);
        let steady = Some(Steady { since: time, health: u32::MAX });
        let settling =
            Slot { stage: Stage::Settling { since: time, steady }, note: None, ..slot.clone() };
        assert!(bytes(settling) + outage <= SLOT_BYTES + OUTAGE_BYTES);

        let lineage = Lineage {
            workload: "u".repeat(36),
            node: Some("n".repeat(253)),
            newest: time,
            size: limits::PODS,
            vacant: limits::PODS,
            new_first: true,
            successor: Some("s".repeat(63)),
        };
        assert!(
            bytes(Slot { lineage: Some(lineage), ..slot.clone() }) <= bytes(slot) + LINEAGE_BYTES
        );
    }
}
