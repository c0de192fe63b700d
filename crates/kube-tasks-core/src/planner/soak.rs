//! The watch on the canaries before the rest of a job starts.

use std::time::Duration;

use super::FRESH;
use super::clearance::{Ask, Permit};
use super::runner::Runner;
use crate::ledger::Ending;
use crate::time::after;
use crate::{Reason, format};

impl<'t> Runner<'t, '_, '_> {
    /// Whether the canaries have been healthy for long enough. A relapse resets the clock.
    pub fn soak(&mut self, next: usize, permit: &mut Permit) -> bool {
        let (now, rules) = (self.planner.now, self.planner.rules);
        let succeeded = || self.run.states.tally().succeeded as usize;
        if self.run.soaked || rules.canary_pods == 0 || succeeded() < rules.canary_pods {
            return true;
        }
        if let Some(canary) = self.sick_canary() {
            let message = format!("canary {canary} is not Ready");
            self.hold_back(next, Reason::PodNotReady, message, permit);
            return false;
        }
        let look = self.planner.memory.gate.next_look.filter(|_| self.run.soaking.is_some());
        let mut healthy = true;
        if self.is_gated() && look.is_none_or(|look| self.planner.reached(look)) {
            healthy = self.consult(next, Ask { gate: true, census: false }, permit);
            if healthy {
                let interval = (rules.soak / 10).clamp(Duration::from_millis(100), FRESH);
                self.planner.memory.gate.backoff = None;
                self.planner.memory.gate.next_look = Some(after(now, interval));
                self.planner.reached(after(now, interval));
            } else if self.backoff(next).is_some() {
                self.run.soaking = None;
            }
        }
        if healthy {
            self.run.soaking.get_or_insert(now);
            permit.blocked = None;
        }
        let Some(until) = self.run.soaking.map(|since| after(since, rules.soak)) else {
            return false;
        };
        self.run.soaked = self.planner.reached(until) && healthy;
        if !self.run.soaked {
            let message = format!("watching the canaries until {}", format::time(until));
            self.planner.wait(Reason::Soaking, message, Some(until));
        }
        self.run.soaked
    }

    /// Resets the soak's clock, even while a pause or a window keeps us from the next pod.
    pub fn notice_relapse(&mut self) {
        if self.run.soaking.is_some() && !self.run.soaked && self.sick_canary().is_some() {
            self.run.soaking = None;
        }
    }

    fn sick_canary(&self) -> Option<&'t str> {
        let pods = self.pods?;
        (self.run.states.as_slice().iter().enumerate())
            .filter(|(_, state)| **state == Some(Ending::Succeeded))
            .map(|(position, _)| self.pod(position))
            .find(|name| pods.by_name.get(*name).is_some_and(|pod| !pod.ready && !pod.leaving))
    }
}
