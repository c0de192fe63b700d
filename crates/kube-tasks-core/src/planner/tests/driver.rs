//! The driver's side of the contract. It plans after a write, a reply, a change or a wake-up that
//! the planner asked for, and at no other time.

use std::time::Duration;

use jiff::Timestamp;

use super::cluster::place_of;
use super::effects::Effect;
use super::handlers::{Answer, LATENCY};
use super::operator::Operator;
use super::world::{Event, World, secs};
use crate::annotations::RESOLVE;
use crate::claim::{Claim, Claims};
use crate::ledger::{Headway, Ledger};
use crate::planner::{
    CallId, Decision, Memory, Reply, Report, Request, Snapshot, Stored, TargetState, TaskDecision,
    plan,
};
use crate::spec::Brakes;
use crate::{Recalled, Status, TaskStatus, view};

pub const OUTAGE: &str = "the API server is down";
const WRITE_RETRY: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    Claim,
    Ledger,
    Metadata,
    Status,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Refuse,
    CrashBefore,
    CrashAfter,
    /// It is applied after this long, and the operator does nothing else meanwhile.
    Slow(Duration),
    /// It is applied at once, and the reply takes this long.
    SlowReply(Duration),
    /// It is applied, but the driver finds that out only by reading it back.
    Unclear,
}

#[derive(Clone, Copy)]
enum Object<'a> {
    Task(usize),
    /// With the version that was read.
    Lease(&'a str, usize),
}

enum Halt {
    Crash,
    /// The operator crashed while it waited for a write.
    Superseded,
}

pub struct OpenCall {
    pub task: usize,
    id: CallId,
    pub answer: Answer,
}

impl OpenCall {
    pub fn due(&self, effects: &[Effect]) -> Timestamp {
        match self.answer {
            Answer::At(time, _) | Answer::Preflight(time, ..) => time,
            Answer::WhenDone(effect) => effects[effect].ends,
        }
    }
}

impl World {
    pub fn crash(&mut self) {
        self.crash_for(0, secs(1));
    }

    /// Loses memory and calls. The next process plans once before its caches are filled.
    pub fn crash_for(&mut self, operator: usize, downtime: Duration) {
        self.tell(|| format!("operator {operator} crashes"));
        self.draining = false;
        for task in self.tasks.iter_mut().filter(|task| task.operator == operator) {
            (task.state.memory, task.state.write_error) = (Memory::default(), None);
            (task.throttled, task.state.deletion_seen) = (None, None);
            task.reload();
        }
        self.directory = Default::default();
        self.update_directory();
        self.calls.retain(|call| self.tasks[call.task].operator != operator);
        let back = self.now + downtime;
        self.operators[operator] = Operator::default();
        (self.operators[operator].wake, self.operators[operator].down_until) = (Some(back), back);
        self.schedule(back + LATENCY, Event::OperatorReady(operator));
    }

    pub fn fill_caches(&mut self, index: usize) {
        let (sight, operator) = (self.sight(index), &mut self.operators[index]);
        (operator.leases, operator.claim.error) = (self.leases.clone(), None);
        operator.see_target(self.cluster.version, sight, self.now);
    }

    pub fn set_claim(&mut self, uid: &str, claim: Claim) {
        self.tell(|| {
            let holders = claim.holders.iter().map(|it| (&it.task.name, &it.pods, it.yields));
            format!("claim {uid}: {:?}, left {:?}", Vec::from_iter(holders), claim.left.keys())
        });
        self.claim_writes += 1;
        let lease = (self.claim_writes, claim);
        self.leases.insert(uid.to_owned(), lease.clone());
        self.schedule(self.now + self.lag, Event::ClaimSeen(uid.to_owned(), lease));
    }

    pub fn handle(&mut self, event: Event) {
        let now = self.now;
        match event {
            Event::TargetSeen(..)
            | Event::ClaimSeen(..)
            | Event::OperatorReady(_)
            | Event::StatusDue(_)
                if now < self.outage_until =>
            {
                self.schedule(self.outage_until, event);
            }
            Event::TargetSeen(version, sights) => {
                let operators = self.operators.iter_mut().zip(sights);
                for (operator, sight) in operators.filter(|(it, _)| it.seen < version) {
                    operator.see_target(version, sight, now);
                    operator.wake_by(now);
                }
            }
            Event::ClaimSeen(uid, lease) => {
                for operator in self.operators.iter_mut().filter(|it| it.seen < usize::MAX) {
                    if operator.version_of(&uid) < lease.0 {
                        operator.see_claim(&uid, lease.clone());
                        operator.wake_by(now);
                    }
                }
            }
            Event::OperatorReady(operator) if self.operators[operator].down_until < now => {
                self.fill_caches(operator);
                self.operators[operator].wake_by(now);
            }
            Event::OperatorReady(_) => {}
            Event::PodStops(pod, uid) if self.cluster.uid_of(&pod) == Some(&uid) => {
                self.put_pod(&pod, None);
                self.cluster.blamed.insert(place_of(&pod));
            }
            Event::PodCrashes(pod, uid) if self.cluster.uid_of(&pod) == Some(&uid) => {
                self.edit_pod(&pod, |pod| (pod.ready_since, pod.up_at) = (None, None));
            }
            Event::PodStops(..) | Event::PodCrashes(..) => {}
            Event::PodDue(place) => self.owe_pod(place),
            Event::Probe(pod) => self.probe(&pod),
            Event::SetsDue => {
                // Their status counts the pods that are available.
                if !self.cluster.min_ready.is_zero() {
                    self.change(|_| {});
                }
                self.reconcile_sets();
            }
            Event::Act(act) => act(self),
            // No round follows, so that the throttle cannot hide a missing wake-up.
            Event::StatusDue(task) => {
                if let Some(status) = self.tasks[task].throttled.take() {
                    self.store_status(task, status);
                }
            }
        }
    }

    pub fn begin_outage(&mut self, length: Duration) {
        self.outage_until = self.outage_until.max(self.now + length);
        self.troubled_until = self.troubled_until.max(self.outage_until);
    }

    pub fn is_writing(&self, task: usize) -> bool {
        self.operators[self.tasks[task].operator].writing
    }

    /// Has the blocking calls of `task` say how far they have come. Those that are asked to stop do.
    pub fn reach_checkpoint(&mut self, task: usize, done: u64) {
        for call in self.calls.iter().filter(|call| call.task == task) {
            let Answer::WhenDone(effect) = call.answer else { continue };
            let memory = &mut self.tasks[task].state.memory;
            let headway =
                Headway { checkpoint: Some(done.to_string()), units: Some((done, 256)), gap: None };
            memory.deliver(call.id, Reply::Advanced(headway), self.now);
            if memory.interrupts(call.id) {
                self.effects[effect].ends = self.now;
                self.effects[effect].result =
                    Report::Failed { message: "stopped".to_owned(), retry: true };
            }
        }
        self.operators[self.tasks[task].operator].wake_by(self.now);
        self.run_for(Duration::from_secs(2));
    }

    pub fn deliver_replies(&mut self) {
        self.finish_preflights();
        let writing = self.operators.each_ref().map(|operator| operator.writing);
        let heard = |call: &mut OpenCall| {
            call.due(&self.effects) <= self.now && !writing[self.tasks[call.task].operator]
        };
        for call in self.calls.extract_if(.., heard).collect::<Vec<_>>() {
            let reply = match call.answer {
                Answer::At(_, reply) => reply,
                Answer::Preflight(..) => panic!("a preflight is overdue"),
                Answer::WhenDone(effect) => {
                    self.effects[effect].reply(self.effects[effect].result.clone())
                }
            };
            let task = &mut self.tasks[call.task];
            task.state.memory.deliver(call.id, reply, self.now);
            self.operators[task.operator].wake_by(self.now);
        }
    }

    /// Plays one round if one is due.
    pub fn drive(&mut self, index: usize) {
        let (now, operator) = (self.now, &mut self.operators[index]);
        if operator.writing || operator.wake.take_if(|wake| *wake <= now).is_none() {
            return;
        }
        if now < operator.down_until {
            return operator.wake_by(now);
        }
        operator.rounds = (now, if operator.rounds.0 == now { operator.rounds.1 + 1 } else { 0 });
        assert!(operator.rounds.1 < 100, "the planner spins");
        self.rounds += 1;
        let left = self.tasks.iter().filter(|task| task.operator == index && !task.is_active());
        operator.claim.gone.extend(left.map(|task| task.state.id.uid.clone()));
        self.calls.retain(|call| self.tasks[call.task].is_active());
        for task in self.tasks.iter_mut().filter(|task| task.operator == index) {
            task.state.deletion_seen =
                task.state.deleted.and(task.state.deletion_seen.or(Some(now)));
        }
        self.follow_pods(index);
        if self.operators[index].unconfirmable {
            self.reread_target(index);
        }
        let mut decision = self.decide(index, now);
        if decision.as_ref().is_some_and(|decision| decision.reread_target) {
            self.reread_target(index);
            decision = self.decide(index, now);
        }
        if let Some(Err(Halt::Crash)) = decision.map(|decision| self.carry_out(index, decision)) {
            self.crash_for(index, secs(1));
        }
    }

    fn follow_pods(&mut self, index: usize) {
        let own = self.tasks.iter().filter(|task| task.operator == index && task.is_active());
        let in_flight = own.filter_map(|task| task.state.run()).flat_map(view::followed_pods);
        let left = self.operators[index].claim.claims.left().map(|(_, left)| left.pod.as_str());
        let pods = in_flight.chain(left).map(str::to_owned).collect();
        self.operators[index].follow(pods, self.now);
    }

    fn reread_target(&mut self, index: usize) {
        let uid = self.target_uid(index);
        let (operator, cluster) = (&mut self.operators[index], &self.cluster);
        operator.unconfirmable = self.now < self.outage_until;
        if operator.unconfirmable {
            operator.wake_by(self.outage_until);
        } else if matches!(&operator.target, TargetState::Present(t) if Some(&t.uid) != uid.as_ref())
        {
            return self.fill_caches(index);
        } else {
            operator.live = (self.now, cluster.version, cluster.frozen.clone());
        }
        operator.merge_live_target();
    }

    pub fn decide(&self, operator: usize, now: Timestamp) -> Option<Decision> {
        let own = self.tasks.iter().filter(|task| task.operator == operator && task.is_active());
        let Operator { target, claim, down_until, .. } = &self.operators[operator];
        let snapshot = Snapshot {
            now,
            draining: self.draining,
            writer: "operator-5d8f7c9b64-x7k2p",
            target_name: "StatefulSet db",
            target,
            claim,
            tasks: own.map(|task| &task.state).collect(),
        };
        (!snapshot.tasks.is_empty() && *down_until <= now).then(|| plan(&snapshot))
    }

    fn carry_out(&mut self, operator: usize, decision: Decision) -> Result<(), Halt> {
        if let Some(wake) = decision.wake {
            assert!(wake > self.now, "the planner asks to be woken in the past");
            self.operators[operator].wake_by(wake);
        }
        let revision = |step: &TaskDecision| self.tasks[self.number_of(&step.uid)].state.revision;
        let revisions: Vec<u64> = decision.tasks.iter().map(revision).collect();
        for stranger in decision.verify {
            if !self.tasks[self.number_of(&stranger.uid)].is_active() {
                self.operators[operator].claim.gone.insert(stranger.uid);
                self.operators[operator].wake_by(self.now);
            }
        }
        decision.claims.map_or(Ok(()), |claims| self.store_claims(operator, claims))?;
        let mut steps = decision.tasks.into_iter().zip(revisions);
        steps.try_for_each(|(step, revision)| self.take_step(operator, step, revision))
    }

    /// Writes those that differ, each by compare-and-swap, in order and until one fails.
    fn store_claims(&mut self, operator: usize, Claims(claims): Claims) -> Result<(), Halt> {
        let known = &self.operators[operator];
        let changed = claims.into_iter().filter(|(uid, claim)| known.claim.claims.0[uid] != *claim);
        let changed: Vec<_> = changed.map(|(uid, it)| (known.version_of(&uid), uid, it)).collect();
        for (read, uid, claim) in changed {
            let store = |world: &mut Self| {
                world.set_claim(&uid, claim);
                world.operators[operator].see_claim(&uid, world.leases[&uid].clone());
            };
            if !self.write(operator, Write::Claim, Object::Lease(&uid, read), store)? {
                break;
            }
        }
        Ok(())
    }

    fn take_step(
        &mut self,
        operator: usize,
        mut step: TaskDecision,
        revision: u64,
    ) -> Result<(), Halt> {
        let task = self.number_of(&step.uid);
        let finalizer = step.wants_finalizer;
        self.tasks[task].planned_at = revision;
        let unclear = step.ledger.is_some() && self.faults.front() == Some(&Some(Fault::Unclear));
        let set_finalizer = |world: &mut Self| {
            let object = &mut world.tasks[task];
            object.state.has_finalizer = finalizer;
            object.removed |= !finalizer && object.state.deleted.is_some();
            world.check_hooks(task);
        };
        if let Some(ledger) = &step.ledger
            && !self.write(operator, Write::Ledger, Object::Task(task), |w| {
                w.store_ledger(task, ledger)
            })?
        {
            if step.deletion_deadline_passed {
                self.write(operator, Write::Metadata, Object::Task(task), set_finalizer)?;
            }
            return Ok(());
        }
        let reloads = step.ledger.is_some() && self.keeps.pop_front() != Some(true);
        self.tasks[task].state.commit(&mut step);
        if reloads {
            self.tasks[task].reload();
        }
        self.attempts.append(&mut step.attempts);
        self.tasks[task].notices.append(&mut step.notices);
        for call in std::mem::take(&mut step.calls) {
            let answer = match &call.request {
                Request::Attempt(attempt)
                    if attempt.has_expired(self.now) || (unclear && call.request.starts()) =>
                {
                    Answer::At(self.now, Reply::Attempted(Report::NotCalled, Vec::new()))
                }
                _ => self.answer(task, &call),
            };
            self.calls.push(OpenCall { task, id: call.id, answer });
        }
        self.stop_calls(task);

        if self.tasks[task].state.has_finalizer != finalizer {
            self.write(operator, Write::Metadata, Object::Task(task), set_finalizer)?;
        }
        let state = &self.tasks[task].state;
        if state.run().is_some_and(|run| run.resolved) && !state.brakes.resolve.is_empty() {
            self.write(operator, Write::Metadata, Object::Task(task), |world| {
                let task = &mut world.tasks[task];
                task.annotations.remove(RESOLVE);
                task.state.brakes = Brakes::new(&task.annotations);
            })?;
        }
        self.show(operator, task, &step)
    }

    fn stop_calls(&mut self, task: usize) {
        let memory = &self.tasks[task].state.memory;
        self.calls.retain(|call| call.task != task || memory.wants(call.id));
        for call in self.calls.iter().filter(|c| c.task == task && memory.interrupts(c.id)) {
            if let Answer::WhenDone(effect) = call.answer {
                self.effects[effect].cancel(self.now);
            }
        }
    }

    fn show(&mut self, operator: usize, index: usize, step: &TaskDecision) -> Result<(), Halt> {
        let task = &mut self.tasks[index];
        // As with the real thing, a status that has ended is never written again.
        if matches!(task.state.recalled, Recalled::Ended { .. }) {
            return Ok(());
        }
        let mut status = task.status.clone();
        status.update(&view::progress(&task.state, step, None, self.now));
        let was_throttled = task.throttled.take().is_some();
        if status == task.status {
            return Ok(());
        }
        let first_mark = task.status.ledger_sequence.is_none() && status.ledger_sequence.is_some();
        let due = task.status_written + secs(1);
        if status.phase != task.status.phase || first_mark || due <= self.now {
            self.write(operator, Write::Status, Object::Task(index), |w| {
                w.store_status(index, status)
            })?;
        } else {
            task.throttled = Some(status);
            if !was_throttled {
                self.schedule(due, Event::StatusDue(index));
            }
        }
        Ok(())
    }

    fn store_status(&mut self, index: usize, status: TaskStatus) {
        let task = &mut self.tasks[index];
        (task.state.recalled, task.status_written) = (status.recall(), self.now);
        task.status = status;
        if task.status.completion_time.is_some() && std::mem::take(&mut task.has_successor) {
            self.schedule(self.now + secs(1), Event::Act(Box::new(move |it| it.follow(index))));
        }
        self.update_directory();
    }

    fn store_ledger(&mut self, task: usize, ledger: &Ledger) {
        let bytes = ledger.encode().unwrap();
        self.tell(|| format!("t{task} stores {}", String::from_utf8_lossy(&bytes)));
        self.check_ledger(task, ledger);
        let task = &mut self.tasks[task];
        self.directory.acknowledge(&task.state.id.namespace, &task.state.id.name, ledger);
        task.state.stored = Stored::Ledger(Box::new(ledger.clone()));
        task.ledger_writes += 1;
        task.largest_ledger = task.largest_ledger.max(bytes.len());
        task.bytes = Some(bytes);
    }

    /// Returns whether the write was applied.
    fn write(
        &mut self,
        operator: usize,
        kind: Write,
        object: Object<'_>,
        apply: impl FnOnce(&mut Self),
    ) -> Result<bool, Halt> {
        self.writes += 1;
        let fault = self.faults.pop_front().flatten();
        if let Some(Fault::Slow(delay)) = fault {
            self.stall(operator, delay)?;
        }
        let conflict = match object {
            Object::Task(task) => {
                let task = &self.tasks[task];
                task.removed || task.planned_at != task.state.revision
            }
            Object::Lease(uid, read) => read != self.leases.get(uid).map_or(0, |lease| lease.0),
        };
        let applied = !conflict
            && self.refused != Some(kind)
            && self.outage_until <= self.now
            && !matches!(fault, Some(Fault::Refuse | Fault::CrashBefore));
        if applied {
            apply(self);
        }
        match fault {
            Some(Fault::CrashBefore | Fault::CrashAfter) => return Err(Halt::Crash),
            Some(Fault::SlowReply(delay)) => self.stall(operator, delay)?,
            _ => {}
        }
        let retry = (self.now + WRITE_RETRY).max(self.outage_until.min(self.now + secs(10)));
        let operator = &mut self.operators[operator];
        operator.wake_by(if applied { self.now } else { retry });
        *match object {
            Object::Task(task) => &mut self.tasks[task].state.write_error,
            Object::Lease(..) => &mut operator.claim.error,
        } = (!applied).then(|| "the write was refused".to_owned());
        Ok(applied)
    }

    /// Lets the world move on without the operator.
    fn stall(&mut self, operator: usize, delay: Duration) -> Result<(), Halt> {
        let born = self.operators[operator].down_until;
        self.operators[operator].writing = true;
        self.run_for(delay);
        self.troubled_until = self.troubled_until.max(self.now);
        let operator = &mut self.operators[operator];
        if operator.down_until != born {
            return Err(Halt::Superseded);
        }
        operator.writing = false;
        Ok(())
    }

    fn number_of(&self, uid: &str) -> usize {
        self.tasks.iter().position(|task| task.state.id.uid == uid).unwrap()
    }
}
