//! Who gets a place in a pool, and what the others wait for.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::{FAILURES, Failure, Member, Place, Record, Standing, Ticket};
use crate::claim::TaskId;
use crate::time::after;
use crate::{Reason, format};

/// Members that arrive within this time of each other are ordered together.
const GATHERING: Duration = Duration::from_secs(2);
/// A member waits no longer than this for others that keep arriving.
const LONGEST_GATHERING: Duration = Duration::from_secs(30);
/// How long a run that was superseded holds its wave for the next, which its owner has to create.
const HANDOVER: Duration = Duration::from_secs(10);
/// How far down the line the running members are named. Each change rewrites these members' status.
const NEAR: usize = 5;

/// What one controller knows of one pool.
pub struct Facts<'a> {
    pub now: Timestamp,
    pub pool: &'a str,
    /// The namespace of its Lease.
    pub namespace: &'a str,
    pub controller: &'a str,
    /// This controller's members, by UID.
    pub members: &'a BTreeMap<String, Member>,
    /// The holders that are not among those, and that a live read has found ended or deleted. A
    /// deleted one has no reason.
    pub over: &'a BTreeMap<String, Option<Reason>>,
    /// A person has asked it to go on.
    pub resume: bool,
    /// This is the controller's first look since it started, so members may have gone unseen.
    pub is_first: bool,
}

#[derive(Debug, Default)]
pub struct Decision {
    /// `None` if the pool has nothing left to remember.
    pub record: Option<Record>,
    /// The holders that are no members of this controller, while one of ours waits.
    pub verify: Vec<TaskId>,
    pub wake: Option<Timestamp>,
}

/// The record as it should be.
pub fn decide(stored: &Record, facts: &Facts<'_>) -> Decision {
    let mut record = stored.clone();
    release(&mut record, facts);
    note_lost_wave(&mut record, facts);
    if facts.resume {
        let ends = facts.members.values().filter_map(|member| Some(member.end?.0));
        record.resumed = ends.chain([facts.now]).max();
        record.failures.clear();
        // One that still runs enters itself again, before the next member is placed.
        record.controllers.clear();
    }
    let lowest = facts.open().map(|member| member.terms.wave).min();
    if facts.members.is_empty() {
        record.controllers.remove(facts.controller);
    } else {
        record.controllers.insert(facts.controller.to_owned(), lowest);
    }

    let (limits, mut wake) = (Limits::of(&record, facts), Vec::new());
    let line = facts.line(&record);
    for (member, ticket) in &line {
        let gathered = limits.gathered_at(member);
        if record.places.len() >= limits.max_running
            || limits.objection(&record, facts, member).is_some()
        {
            continue;
        } else if facts.now < gathered {
            wake.push(gathered);
            continue;
        }
        let (max_running, wave) = (member.terms.max_running, member.terms.wave);
        let place = Place { task: member.id.clone(), ticket: ticket.number, max_running, wave };
        record.places.insert(member.id.uid.clone(), place);
    }
    wake.extend(facts.members.values().filter_map(handed_over_at).filter(|&at| facts.now < at));
    wake.extend(record.resumed.map(|at| after(at, GATHERING)).filter(|&at| facts.now < at));

    let strangers = record.places.iter().filter(|(uid, _)| !facts.members.contains_key(*uid));
    let verify = strangers.map(|(_, place)| place.task.clone()).collect();
    let is_vacant = record.places.is_empty() && record.controllers.is_empty();
    record.vacated = is_vacant.then_some(record.vacated.unwrap_or(facts.now));
    let is_void = is_vacant && record.failures.is_empty();
    Decision { record: (!is_void).then_some(record), verify, wake: wake.into_iter().min() }
}

/// Takes back the places that are given up, and counts a failure in the same write.
fn release(record: &mut Record, facts: &Facts<'_>) {
    for (uid, member) in facts.members {
        if let Some((_, reason)) = member.end.filter(|(at, _)| Some(*at) > record.resumed) {
            note_end(record, &member.id, member.terms.wave, Some(reason));
        }
        let gives_up = |place: &Place| {
            member.ticket.as_ref().is_some_and(|it| (it.number, !it.wanted) > (place.ticket, false))
        };
        if record.places.get(uid).is_some_and(|place| member.end.is_some() || gives_up(place)) {
            record.places.remove(uid);
        }
    }
    for (uid, &reason) in facts.over {
        if let Some(place) = record.places.remove(uid) {
            note_end(record, &place.task, place.wave, reason);
        }
    }
}

/// A wave that was deleted while the operator was down has not succeeded.
fn note_lost_wave(record: &mut Record, facts: &Facts<'_>) {
    if let Some(&Some(wave)) = record.controllers.get(facts.controller)
        && facts.is_first
        && facts.members.values().all(|member| member.terms.wave > wave)
    {
        let failure =
            Failure { task: format!("a deleted member of wave {wave}"), wave, cancelled: true };
        record.failures.insert(facts.controller.to_owned(), failure);
    }
}

/// A holder that has gone without a word may have failed.
fn note_end(record: &mut Record, task: &TaskId, wave: i32, reason: Option<Reason>) {
    if matches!(reason, Some(Reason::Succeeded | Reason::Superseded | Reason::DryRun)) {
        return;
    }
    let cancelled = reason == Some(Reason::Cancelled);
    let failure = Failure { task: name(task), wave, cancelled };
    record.failures.insert(task.uid.clone(), failure);
    if record.failures.len() > FAILURES {
        let lowest = record.failures.values().map(|it| it.wave).min();
        let needless = |(uid, it): &(&String, &Failure)| {
            (it.cancelled && Some(it.wave) > lowest, it.cancelled, it.wave, (*uid).clone())
        };
        let least = record.failures.iter().max_by_key(needless).map(|(uid, _)| uid.clone());
        record.failures.remove(&least.unwrap_or_default());
    }
}

/// What the `stored` record says of each member that wants a place, by UID.
pub fn standings(stored: &Record, facts: &Facts<'_>) -> BTreeMap<String, Standing> {
    let (limits, pool) = (Limits::of(stored, facts), facts.pool);
    let placed = |(uid, place): (&String, &Place)| {
        let ticket = Ticket { pool: pool.to_owned(), number: place.ticket, wanted: true };
        (uid.clone(), Standing::Placed(ticket))
    };
    let mut standings: BTreeMap<_, _> = stored.places.iter().map(placed).collect();
    for (at, (member, _)) in facts.line(stored).into_iter().enumerate() {
        let full = || {
            let mut why = format!(
                "waiting for a place in pool {pool}, whose maxRunning is {}",
                limits.max_running
            );
            if at < NEAR && !stored.places.is_empty() {
                let running = format::list(stored.places.values().map(|it| name(&it.task)));
                why += &format!("; running are {running}");
            }
            (Reason::AwaitingPool, why)
        };
        let (reason, why) = limits.objection(stored, facts, member).unwrap_or_else(full);
        standings.insert(member.id.uid.clone(), Standing::Waiting(reason, why));
    }
    standings
}

fn name(task: &TaskId) -> String {
    format!("{}/{}", task.namespace, task.name)
}

fn handed_over_at(member: &Member) -> Option<Timestamp> {
    let (at, reason) = member.end?;
    (reason == Reason::Superseded).then(|| after(at, HANDOVER))
}

impl Facts<'_> {
    /// The members that have yet to end.
    fn open(&self) -> impl Iterator<Item = &Member> {
        self.members.values().filter(|it| it.end.is_none() || handed_over_at(it) > Some(self.now))
    }

    /// The members that wait for a place, the next one first.
    fn line(&self, record: &Record) -> Vec<(&Member, &Ticket)> {
        let unplaced = self.members.values().filter(|it| !record.places.contains_key(&it.id.uid));
        let waiting = unplaced.filter(|it| it.end.is_none());
        let mut line: Vec<_> = waiting.filter_map(|it| Some((it, it.ticket.as_ref()?))).collect();
        line.retain(|(_, ticket)| ticket.wanted && ticket.pool == self.pool);
        line.sort_by_key(|(it, _)| {
            (!it.has_started, it.terms.wave, it.created, &it.id.namespace, &it.id.name)
        });
        line
    }
}

/// The strictest terms of the members that are left.
struct Limits {
    max_running: usize,
    is_stopped: bool,
    /// The lowest wave that is not over, and the lowest in which a member did not succeed.
    open_wave: i32,
    failed_wave: i32,
    last_arrival: Timestamp,
    resumed: Timestamp,
}

impl Limits {
    fn of(record: &Record, facts: &Facts<'_>) -> Self {
        let terms = || facts.open().map(|member| &member.terms);
        let failures = record.failures.values().filter(|it| !it.cancelled).count();
        let others = record.controllers.iter().filter(|(name, _)| *name != facts.controller);
        let waves = others.filter_map(|(_, wave)| *wave).chain(terms().map(|it| it.wave));
        let limits =
            record.places.values().map(|it| it.max_running).chain(terms().map(|it| it.max_running));
        Self {
            max_running: limits.min().unwrap_or(1),
            is_stopped: terms()
                .filter_map(|it| it.stop_after_failures)
                .any(|most| failures >= most),
            open_wave: waves.min().unwrap_or(i32::MAX),
            failed_wave: record.failures.values().map(|it| it.wave).min().unwrap_or(i32::MAX),
            last_arrival: facts.open().map(|member| member.arrived).max().unwrap_or_default(),
            resumed: record.resumed.unwrap_or_default(),
        }
    }

    fn gathered_at(&self, member: &Member) -> Timestamp {
        let gathered =
            after(self.last_arrival, GATHERING).min(after(member.arrived, LONGEST_GATHERING));
        gathered.max(after(self.resumed, GATHERING))
    }

    /// Why the member would get no place even if one were free.
    fn objection(
        &self,
        record: &Record,
        facts: &Facts<'_>,
        member: &Member,
    ) -> Option<(Reason, String)> {
        let (pool, namespace) = (facts.pool, facts.namespace);
        // One that has started belongs to a wave that has had its turn.
        let is_after = |wave: i32| !member.has_started && member.terms.wave > wave;
        if self.is_stopped || is_after(self.failed_wave) {
            let failures = record.failures.values().filter(|it| !it.cancelled || is_after(it.wave));
            let failed = format::list(failures.map(|it| &it.task));
            let cure = format!("to go on, run kubectl task resume-pool {pool} -n {namespace}");
            let why = format!("pool {pool} has stopped, since {failed} did not succeed; {cure}");
            Some((Reason::PoolStopped, why))
        } else if is_after(self.open_wave) {
            let mut why = format!("waiting for wave {} of pool {pool} to succeed", self.open_wave);
            // A controller whose members went while it was down never takes its entry back.
            if facts.open().all(|it| it.terms.wave != self.open_wave) {
                why += &format!(
                    "; if none of its members is left, run kubectl task resume-pool {pool} -n {namespace}"
                );
            }
            Some((Reason::AwaitingPool, why))
        } else {
            None
        }
    }
}
