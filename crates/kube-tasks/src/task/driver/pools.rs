//! What the dispatcher and the workers know of the members of pools, and what their pools say to them.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, Weak};

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube_tasks_core::claim::TaskId;
use kube_tasks_core::planner::TaskState;
use kube_tasks_core::pool::{Member, Standing, Terms};
use kube_tasks_core::{annotations, view};
use tokio::sync::Notify;

use super::parsed_spec::{policy_of, recall};
use crate::runtime::clock::now;
use crate::runtime::lock::lock;
use crate::status::Reason;
use crate::{Recalled, Task};

#[derive(Default)]
pub(super) struct Pools {
    table: Mutex<Table>,
    /// Tells the keeper of a change.
    pub news: Arc<Notify>,
}

#[derive(Default)]
struct Table {
    /// By pool and UID.
    members: BTreeMap<String, BTreeMap<String, Member>>,
    /// By UID.
    seats: HashMap<String, Seat>,
    /// Some watch has yet to list its tasks, among which an earlier wave may be.
    is_loading: bool,
    /// The last error of such a watch.
    listing_error: Option<String>,
}

#[derive(Default)]
struct Seat {
    pool: String,
    standing: Option<Standing>,
    worker: Weak<Notify>,
    /// The task is deleted, and stays only until its pool has heard how it ended.
    is_gone: bool,
}

impl Table {
    /// Returns whether that is news.
    fn put(&mut self, mut member: Member) -> bool {
        let (uid, pool) = (member.id.uid.clone(), member.terms.name.clone());
        if self.seats.get(&uid).is_some_and(|seat| seat.pool != pool) {
            self.remove(&uid);
        }
        self.seats.entry(uid.clone()).or_default().pool.clone_from(&pool);
        let members = self.members.entry(pool).or_default();
        if let Some(known) = members.get(&uid) {
            member.arrived = known.arrived;
            member.end = known.end.or(member.end);
        }
        members.insert(uid, member.clone()) != Some(member)
    }

    fn remove(&mut self, uid: &str) -> bool {
        let members = self.seats.remove(uid).and_then(|seat| self.members.get_mut(&seat.pool));
        members.and_then(|members| members.remove(uid)).is_some()
    }

    fn get(&self, uid: &str) -> Option<&Member> {
        self.members.get(&self.seats.get(uid)?.pool)?.get(uid)
    }
}

/// How a task of any kind has ended, if its ledger or its conditions say so.
pub(super) fn end_reason(task: &DynamicObject) -> Option<Reason> {
    let ledger = task.annotations().get(annotations::LEDGER);
    view::end_reason(&task.data["status"], ledger.map(String::as_str))
}

impl Pools {
    fn change(&self, edit: impl FnOnce(&mut Table) -> bool) {
        if edit(&mut lock(&self.table)) {
            self.news.notify_one();
        }
    }

    pub fn set_loading(&self, is_loading: bool) {
        self.change(|table| std::mem::replace(&mut table.is_loading, is_loading) != is_loading);
    }

    /// Has the members say why their pools are not kept yet.
    pub fn blame_listing(&self, error: &str) {
        let mut table = lock(&self.table);
        table.listing_error = Some(format!("the members of its pool are not all known: {error}"));
        for worker in table.seats.values().filter_map(|seat| seat.worker.upgrade()) {
            worker.notify_one();
        }
    }

    /// Notes a task that no worker has: a new one, or one that has finished.
    pub fn observe<T: Task>(&self, id: TaskId, task: &DynamicObject) {
        let end = match recall::<T>(task) {
            Recalled::Ended { at, succeeded, .. } => {
                let usual = if succeeded { Reason::Succeeded } else { Reason::WorkFailed };
                Some((at, end_reason(task).unwrap_or(usual)))
            }
            _ => None,
        };
        // It may fail on another field of its policy, and its pool has to hear of that.
        let policy = policy_of::<T>(task).filter(|policy| policy.dry_run != Some(true));
        let terms = policy.and_then(|policy| Terms::new(&policy.pool?).ok());
        self.change(|table| {
            let member = match (table.get(&id.uid), terms) {
                (Some(known), _) => known.clone(),
                (None, Some(terms)) => {
                    let created = task.creation_timestamp().map_or_else(now, |time| time.0);
                    let arrived = now();
                    Member { id, terms, created, arrived, ticket: None, has_started: false, end }
                }
                (None, None) => return false,
            };
            table.put(Member { end, ..member })
        });
    }

    /// Notes what is stored of a task that `worker` has, and returns what its pool says of it.
    pub fn report(&self, task: &TaskState, worker: &Arc<Notify>) -> Option<Standing> {
        let (uid, ledger) = (&task.id.uid, task.ledger());
        let ticket = ledger.and_then(|ledger| ledger.pool.clone());
        let rules = task.policy.as_ref().ok();
        let named =
            rules.filter(|it| !it.dry_run || task.run().is_some()).and_then(|it| it.pool.clone());
        self.change(|table| {
            // It stays in the pool of its ticket until that pool has seen the ticket given up.
            let is_placed = |seat: &Seat| matches!(seat.standing, Some(Standing::Placed(_)));
            let is_bound = ticket.as_ref().is_some_and(|it| it.wanted)
                || table.seats.get(uid).is_some_and(is_placed);
            let known = table.get(uid).map(|known| known.terms.clone());
            let terms = match ticket.as_ref().filter(|_| is_bound) {
                Some(ticket) => {
                    let last = Terms {
                        name: ticket.pool.clone(),
                        max_running: 1,
                        stop_after_failures: Some(1),
                        wave: 0,
                    };
                    named.into_iter().chain(known).find(|it| it.name == ticket.pool).or(Some(last))
                }
                None => named.or(known.filter(|_| rules.is_none())),
            };
            let Some(terms) = terms else { return table.remove(uid) };
            let end = ledger.and_then(|ledger| ledger.end.as_ref()).map(|end| (end.at, end.reason));
            let (id, created, has_started) = (task.id.clone(), task.created, task.run().is_some());
            table.put(Member { id, terms, created, arrived: now(), ticket, has_started, end })
        });
        let mut table = lock(&self.table);
        let error = table.listing_error.clone().filter(|_| table.is_loading);
        let seat = table.seats.get_mut(uid)?;
        seat.worker = Arc::downgrade(worker);
        seat.standing.clone().or(error.map(|why| Standing::Waiting(Reason::ApiError, why)))
    }

    /// Notes that a task is deleted. One that had not ended has been called off.
    pub fn forget(&self, uid: &str) {
        self.change(|table| {
            let Some(member) = table.get(uid).cloned() else { return false };
            // Only a lost finalizer lets a task that has started go without an end.
            let reason = if member.has_started { Reason::WorkFailed } else { Reason::Cancelled };
            table.put(Member { end: Some((now(), reason)), ..member });
            table.seats.entry(uid.to_owned()).and_modify(|seat| seat.is_gone = true);
            true
        });
    }

    /// The members of each pool that has or has had some. None while they are not all known.
    pub fn members(&self) -> BTreeMap<String, BTreeMap<String, Member>> {
        let table = lock(&self.table);
        if table.is_loading { BTreeMap::new() } else { table.members.clone() }
    }

    /// Tells these members of `pool` how they stand.
    pub fn tell<'a>(
        &self,
        pool: &str,
        members: impl Iterator<Item = &'a String>,
        standing: impl Fn(&str) -> Option<Standing>,
    ) {
        let mut table = lock(&self.table);
        for uid in members {
            let Some(seat) = table.seats.get_mut(uid).filter(|seat| seat.pool == pool) else {
                continue;
            };
            let new = standing(uid);
            if seat.standing != new {
                seat.standing = new;
                seat.worker.upgrade().inspect(|worker| worker.notify_one());
            }
        }
    }

    /// Drops the deleted ones of these members, whose ends the pool has stored.
    pub fn prune(&self, pool: &str, heard: &BTreeMap<String, Member>) {
        self.change(|table| {
            let is_gone = |uid: &String| table.seats.get(uid).is_some_and(|seat| seat.is_gone);
            let gone: Vec<_> =
                heard.iter().filter(|(uid, it)| it.end.is_some() && is_gone(uid)).collect();
            if heard.is_empty() && table.members.get(pool).is_some_and(BTreeMap::is_empty) {
                table.members.remove(pool);
            }
            gone.into_iter().fold(false, |any, (uid, _)| table.remove(uid) | any)
        });
    }
}
