//! The records, shared by all operators, of who holds a workload and which of its pods are out.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ledger::Cause;
use crate::workload::BARE;

/// The label of the Leases that have held a [`Left`] since their last write.
pub const LEFT_LABEL: &str = "kube-tasks.io/left-out";
/// How the key of each annotation begins that holds a [`Left`].
pub const LEFT_PREFIX: &str = "left.kube-tasks.io/";

/// The claim on one workload or target. It is written by compare-and-swap, so that two tasks cannot
/// both believe they are alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub holders: Vec<Holder>,
    /// By pod. Each has an annotation of its own, which a person can remove.
    #[serde(skip)]
    pub left: BTreeMap<String, Left>,
}

/// A task that holds the workload.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    pub task: TaskId,
    pub exclusive: bool,
    /// The workload's pods that it has out of service, or is about to take out.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub pods: BTreeSet<String>,
    /// Such pods of its other workloads, if it shares them. So any two tasks that count each other's
    /// pods reserve theirs through one Lease.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub elsewhere: BTreeSet<String>,
    /// Its own limit on unavailable pods, which binds the other holders too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<usize>,
    /// It waits for a pod or a gate and starts nothing, so a repair may pass it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub yields: bool,
    /// It wants the workload now, so other holders begin no further pod, and yield.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub urgent: bool,
}

/// Enough to find a task of any kind, and to notice that it is gone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskId {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

/// A pod that a task has left out of service.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Left {
    pub pod: String,
    /// The task's kind and name, and its UID.
    pub by: String,
    pub task: String,
    pub since: Timestamp,
    pub why: String,
    /// Something may have to be undone, so only work that puts its pods back can be the cure.
    #[serde(default)]
    pub undo: bool,
    /// It is back once it has been available and has settled, which any task can see.
    #[serde(default)]
    pub lapses: bool,
    /// How long it has to settle, if its task or its work has said so.
    #[serde(default, rename = "settleMs", skip_serializing_if = "Option::is_none")]
    pub settle_ms: Option<u64>,
}

/// The claims on a target and on each of its workloads, by UID, which is the order to write them in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claims(pub BTreeMap<String, Claim>);

/// All that one task has in [`Claims`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hold {
    pub exclusive: bool,
    /// Each with the UID of its workload, or `None` if it stands for the whole target.
    pub pods: BTreeMap<String, Option<String>>,
    pub max_unavailable: Option<usize>,
    /// In any of the claims.
    pub yields: bool,
    pub urgent: bool,
}

impl Left {
    pub fn new(pod: &str, task: &TaskId, cause: Cause, since: Timestamp) -> Self {
        let (by, why) = (format!("{} {}", task.kind, task.name), cause.to_string());
        let undo = cause == Cause::Untold;
        let (pod, task) = (pod.to_owned(), task.uid.clone());
        Self { pod, by, task, since, why, undo, lapses: false, settle_ms: None }
    }

    /// The records in the annotations of a Lease. One that cannot be read still holds its pod.
    pub fn all_in(annotations: &BTreeMap<String, String>) -> impl Iterator<Item = (&str, Self)> {
        annotations.iter().filter_map(|(key, text)| {
            let pod = key.strip_prefix(LEFT_PREFIX)?;
            let left = serde_json::from_str(text).unwrap_or_else(|error| Self {
                pod: pod.to_owned(),
                by: "a task".to_owned(),
                why: format!("its record cannot be read: {error}"),
                undo: true,
                ..Self::default()
            });
            Some((key.as_str(), left))
        })
    }
}

impl Claim {
    pub fn holder(&self, uid: &str) -> Option<&Holder> {
        self.holders.iter().find(|holder| holder.task.uid == uid)
    }

    pub fn is_empty(&self) -> bool {
        self.holders.is_empty() && self.left.is_empty()
    }

    /// Until a read tells whether `attempted` is stored, counts only on what holds either way.
    pub fn doubt(&mut self, attempted: &Self) {
        self.holders.retain_mut(|holder| {
            let Some(kept) = attempted.holder(&holder.task.uid) else { return false };
            holder.pods.retain(|pod| kept.pods.contains(pod));
            holder.elsewhere.retain(|pod| kept.elsewhere.contains(pod));
            holder.yields |= kept.yields;
            true
        });
        self.left.extend(attempted.left.clone());
    }

    /// A later task's milder trouble must not hide what is still to be undone.
    fn leave(&mut self, new: Left) {
        let gravity = |left: &Left| (left.undo, !left.lapses);
        if self.left.get(&new.pod).is_none_or(|old| gravity(old) <= gravity(&new)) {
            self.left.insert(new.pod.clone(), new);
        }
    }

    /// Adds, replaces or removes the entry of a task. `fate` says what stays of each pod that it
    /// lets go of.
    fn put(&mut self, uid: &str, new: Option<Holder>, fate: impl Fn(&str) -> Fate) {
        let index = self.holders.iter().position(|holder| holder.task.uid == uid);
        let old = index.map(|index| self.holders.remove(index));
        let kept = |pod: &String| new.as_ref().is_some_and(|new| new.pods.contains(pod));
        for pod in old.into_iter().flat_map(|old| old.pods).filter(|pod| !kept(pod)) {
            match fate(&pod) {
                Fate::Back => {}
                Fate::Cured => drop(self.left.remove(&pod)),
                Fate::Left(new) => self.leave(new),
            }
        }
        if let Some(new) = new {
            self.holders.insert(index.unwrap_or(self.holders.len()), new);
        }
    }
}

/// What becomes of a pod that a task lets go of.
pub(crate) enum Fate {
    Back,
    /// It is back from what an earlier task had left, too.
    Cured,
    Left(Left),
}

impl Claims {
    /// Those that a task has to hold. Bare pods are no unit, so their claim only lists the pods.
    fn locks(&self) -> impl Iterator<Item = &Claim> {
        self.0.iter().filter(|(uid, _)| *uid != BARE).map(|(_, claim)| claim)
    }

    /// Each task once for each lock that it holds.
    pub fn holders(&self) -> impl Iterator<Item = &Holder> {
        self.locks().flat_map(|claim| &claim.holders)
    }

    /// The same with the tasks that have bare pods out.
    pub fn entries(&self) -> impl Iterator<Item = &Holder> {
        self.0.values().flat_map(|claim| &claim.holders)
    }

    pub fn left(&self) -> impl Iterator<Item = (&str, &Left)> {
        self.0.iter().flat_map(|(uid, claim)| claim.left.values().map(move |it| (&**uid, it)))
    }

    /// What the task has in any of them.
    pub fn hold(&self, task: &str) -> Option<Hold> {
        let mut hold = None;
        for (uid, holder) in self.0.iter().filter_map(|(uid, it)| Some((uid, it.holder(task)?))) {
            let Holder { exclusive, max_unavailable, .. } = *holder;
            let hold = hold.get_or_insert(Hold { exclusive, max_unavailable, ..Hold::default() });
            hold.yields |= holder.yields;
            hold.urgent |= holder.urgent;
            for pod in &holder.pods {
                let home = hold.pods.entry(pod.clone());
                home.and_modify(|home| *home = None).or_insert(Some(uid.clone()));
            }
        }
        hold
    }

    pub(crate) fn is_held_by(&self, task: &str, exclusive: bool) -> bool {
        self.locks().all(|claim| claim.holder(task).is_some_and(|it| it.exclusive == exclusive))
    }

    /// Whether the task has this pod of the workload `home` wherever it should.
    pub(crate) fn has_pod(
        &self,
        task: &str,
        exclusive: bool,
        pod: &str,
        home: Option<&str>,
    ) -> bool {
        self.0.iter().all(|(uid, claim)| {
            let holder = claim.holder(task);
            match listing(uid, home, exclusive) {
                Listing::Home => holder.is_some_and(|it| it.pods.contains(pod)),
                Listing::Elsewhere => holder.is_some_and(|it| it.elsewhere.contains(pod)),
                Listing::No => true,
            }
        })
    }

    pub(crate) fn put(&mut self, task: &TaskId, hold: Option<&Hold>, fate: impl Fn(&str) -> Fate) {
        let is_kept = |pod: &str| hold.is_some_and(|hold| hold.pods.contains_key(pod));
        let fate = |pod: &str| if is_kept(pod) { Fate::Back } else { fate(pod) };
        for (uid, claim) in &mut self.0 {
            let holder = hold.map(|hold| {
                let pods = |wanted| {
                    let pods = hold.pods.iter();
                    pods.filter(|(_, home)| listing(uid, home.as_deref(), hold.exclusive) == wanted)
                        .map(|(pod, _)| pod.clone())
                        .collect()
                };
                Holder {
                    task: task.clone(),
                    exclusive: hold.exclusive,
                    pods: pods(Listing::Home),
                    elsewhere: pods(Listing::Elsewhere),
                    max_unavailable: hold.max_unavailable,
                    yields: hold.yields,
                    urgent: hold.urgent,
                }
            });
            claim.put(&task.uid, holder.filter(|it| uid != BARE || !it.pods.is_empty()), fate);
        }
    }

    pub(crate) fn put_back(&mut self, pod: &str) {
        for claim in self.0.values_mut() {
            claim.left.remove(pod);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Listing {
    Home,
    Elsewhere,
    No,
}

/// How the claim with this UID lists a pod of the workload `home`.
fn listing(claim: &str, home: Option<&str>, exclusive: bool) -> Listing {
    match home {
        Some(home) if home == claim => Listing::Home,
        _ if claim == BARE => Listing::No,
        None => Listing::Home,
        Some(_) if exclusive => Listing::No,
        Some(_) => Listing::Elsewhere,
    }
}
