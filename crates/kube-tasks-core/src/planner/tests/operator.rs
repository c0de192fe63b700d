//! What one operator process has seen of the target and of the claims.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use jiff::Timestamp;

use super::driver::OUTAGE;
use super::sight::Sight;
use crate::claim::Claim;
use crate::planner::{ClaimView, TargetState, TargetView};
use crate::pods::Pods;

/// Each claim with its version, by the UID of what it claims.
pub type Leases = BTreeMap<String, (usize, Claim)>;

/// A new one hears of no change until its caches are filled.
#[derive(educe::Educe)]
#[educe(Default)]
pub struct Operator {
    #[educe(Default = TargetState::Loading)]
    pub target: TargetState,
    pub claim: ClaimView,
    pub wake: Option<Timestamp>,
    /// The version of the cluster that it has seen, and what that showed.
    #[educe(Default = usize::MAX)]
    pub seen: usize,
    sight: Option<Rc<Sight>>,
    /// The pods that it looks for whatever their labels.
    pub followed: BTreeSet<String>,
    pub leases: Leases,
    #[educe(Default = Timestamp::MIN)]
    pub down_until: Timestamp,
    /// It waits for a slow write.
    pub writing: bool,
    /// The last live read of the target: its time, the cluster's version and the freeze.
    #[educe(Default = (Timestamp::MIN, 0, None))]
    pub live: (Timestamp, usize, Option<String>),
    pub unconfirmable: bool,
    /// The time of the last round, and how many there were then.
    #[educe(Default = (Timestamp::MIN, 0))]
    pub rounds: (Timestamp, usize),
}

impl Operator {
    pub fn pods(&self) -> Option<&Pods> {
        match &self.target {
            TargetState::Present(target) => Some(&target.pods),
            _ => None,
        }
    }

    pub fn see_target(&mut self, version: usize, sight: Option<Rc<Sight>>, now: Timestamp) {
        self.target = sight.as_ref().map_or(TargetState::Missing, |sight| {
            TargetState::Present(TargetView {
                uid: sight.uid.clone(),
                frozen: sight.frozen.clone(),
                pods: sight.pods(&self.followed, self.pods(), now).into(),
                confirmed: Timestamp::MIN,
                unconfirmable: None,
            })
        });
        (self.seen, self.sight) = (version, sight);
        self.merge_live_target();
        self.cover();
    }

    pub fn follow(&mut self, pods: BTreeSet<String>, now: Timestamp) {
        let is_new = std::mem::replace(&mut self.followed, pods) != self.followed;
        if let Some(sight) = self.sight.clone().filter(|it| is_new && it.has_strays()) {
            self.see_target(self.seen, Some(sight), now);
        }
    }

    /// Lays the last live read over what the watch has delivered.
    pub fn merge_live_target(&mut self) {
        let TargetState::Present(target) = &mut self.target else { return };
        target.confirmed = self.live.0;
        target.unconfirmable = self.unconfirmable.then(|| OUTAGE.to_owned());
        if self.live.1 > self.seen {
            target.frozen.clone_from(&self.live.2);
        }
    }

    pub fn wake_by(&mut self, time: Timestamp) {
        let time = time.max(self.down_until);
        self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
    }

    pub fn version_of(&self, uid: &str) -> usize {
        self.leases.get(uid).map_or(0, |(version, _)| *version)
    }

    pub fn see_claim(&mut self, uid: &str, lease: (usize, Claim)) {
        self.leases.insert(uid.to_owned(), lease);
        self.claim.error = None;
        self.cover();
    }

    /// Gives the planner the claims on the target and on each of its workloads.
    fn cover(&mut self) {
        let uids = match &self.target {
            TargetState::Present(it) => it.pods.workloads.keys().chain([&it.uid]).collect(),
            _ => BTreeSet::new(),
        };
        let claim = |uid: &String| self.leases.get(uid).map(|it| it.1.clone()).unwrap_or_default();
        let versions: Vec<_> = uids.iter().map(|uid| self.version_of(uid).to_string()).collect();
        self.claim.claims.0 = uids.into_iter().map(|uid| (uid.clone(), claim(uid))).collect();
        self.claim.version = versions.join(",");
    }
}
