//! Notices the work of other controllers on a task.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use super::entry::Entry;
use super::parsed_spec::stored_status;
use crate::runtime::object::parse_spec;
use crate::runtime::panics;
use crate::task::target_snapshot::TargetSnapshot;
use crate::{Recalled, Status, Task};

pub(super) fn footprint<T: Task>(object: &DynamicObject) -> Option<Value> {
    panics::catch(|| stored_status::<T::Status>(object).footprint()).ok().flatten()
}

impl<T: Task> Entry<T> {
    /// Whether `newer`, which is not the reply to a write of ours, shows progress that we did not
    /// make. A write of ours whose reply was lost looks the same, so that is ruled out.
    pub fn shows_foreign_progress(&self, newer: &DynamicObject) -> bool {
        let seen = footprint::<T>(newer);
        seen.is_some()
            && seen != footprint::<T>(&self.object)
            && !self.unconfirmed_footprints.contains(&seen)
    }

    /// Gives the planner what it needs to take the task over, or to keep its hands off.
    pub fn trace_others(&mut self, site: Option<&TargetSnapshot<T::Target>>) {
        let ledger = self.state.ledger();
        // A run that another process of ours writes is that process's to show.
        let elsewhere = ledger.is_some_and(|l| l.run.is_some() && l.writer != self.engine.writer);
        if elsewhere || ledger.is_some_and(|ledger| ledger.contested) {
            self.state.foreign.advancing = false;
        }
        self.state.foreign.pods.clear();
        let adoptable = matches!(self.state.recalled, Recalled::Foreign { .. });
        let Some(site) = site.filter(|_| adoptable && self.state.run().is_none()) else { return };
        let inherited = panics::catch(|| {
            let task = parse_spec::<T>(&self.object).ok()?;
            let pods = site
                .members()
                .filter_map(|pod| Some((pod.name_any(), task.inherit(&pod.unpack())?)));
            Some(pods.collect())
        });
        match inherited.ok().flatten() {
            Some(pods) => self.state.foreign.pods = pods,
            // Without its progress, a takeover would repeat finished pods.
            None => self.state.foreign.advancing = true,
        }
    }
}
