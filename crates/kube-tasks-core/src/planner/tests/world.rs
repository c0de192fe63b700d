//! The clock, the tasks, and what a person can do and see.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::cluster::{Cluster, Kind, uid};
use super::driver::{Fault, OpenCall, Write};
use super::effects::Effect;
use super::handlers::{Answer, Command, Mode};
use super::operator::{Leases, Operator};
use super::promises::Word;
use super::sight::Sight;
use crate::claim::{Claim, Left, TaskId};
use crate::ledger::{Ledger, Part};
use crate::planner::{Directory, Listed, Notice, Stored, TaskState};
use crate::spec::{Brakes, Cancel, Predecessor, Rules};
use crate::well_known::{FOLLOWS, SUPERSEDED};
use crate::{Phase, Reason, Recalled, TaskPodStatus, TaskStatus, conditions};

pub const KINDS: [&str; 2] = ["PodTask", "Backup"];

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub const fn mins(minutes: u64) -> Duration {
    Duration::from_mins(minutes)
}

#[derive(Default)]
pub struct World {
    pub now: Timestamp,
    pub cluster: Cluster,
    pub leases: Leases,
    pub claim_writes: usize,
    pub tasks: Vec<Task>,
    /// One for each of [`KINDS`]. They share nothing but the claims.
    pub operators: [Operator; 2],
    /// For each operator whose tasks do not name the whole target: the set that they name.
    pub only: [Option<String>; 2],
    /// The whole target is a selector, and no object.
    pub selects: bool,
    pub calls: Vec<OpenCall>,
    pub commands: BTreeMap<String, Command>,
    pub effects: Vec<Effect>,
    /// Those of them whose end is yet to do something to their pod.
    pub unfinished: Vec<usize>,
    /// The task, job and position of each pod that was gone for good when its cleanup was due.
    pub forgiven: BTreeSet<(usize, usize, usize)>,
    pub words: Vec<Word>,
    /// How far watches are behind.
    pub lag: Duration,
    /// What becomes of each of the next writes.
    pub faults: VecDeque<Option<Fault>>,
    /// Whether each of the next ledgers is kept in memory once it is written, and not read back.
    pub keeps: VecDeque<bool>,
    /// A kind of write that always fails.
    pub refused: Option<Write>,
    /// Until when the API server answers no operator.
    pub outage_until: Timestamp,
    /// When an outage or a slow write last ended.
    pub troubled_until: Timestamp,
    /// The operators are shutting down, until they crash.
    pub draining: bool,
    pub attempts: Vec<crate::history::AttemptEnd>,
    /// Writes of any kind that were tried.
    pub writes: usize,
    pub rounds: usize,
    pub directory: Directory,
    events: BTreeMap<Timestamp, Vec<Event>>,
}

pub enum Event {
    TargetSeen(usize, [Option<Rc<Sight>>; 2]),
    ClaimSeen(String, (usize, Claim)),
    /// A task's eviction takes hold of the pod with this name and UID.
    PodStops(String, String),
    /// A place is to be filled.
    PodDue(String),
    /// The kubelet looks at the pod of this name.
    Probe(String),
    /// The pod with this name and UID.
    PodCrashes(String, String),
    SetsDue,
    Act(Box<dyn FnOnce(&mut World)>),
    OperatorReady(usize),
    StatusDue(usize),
}

#[derive(Default)]
pub struct Task {
    /// The object in the API server, with its operator's memory of it.
    pub state: TaskState,
    pub operator: usize,
    pub jobs: Vec<String>,
    pub policy: Value,
    /// That of its policy, when it was last planned.
    pub shard_label: Option<String>,
    pub annotations: BTreeMap<String, String>,
    /// Its stored ledger.
    pub bytes: Option<Vec<u8>>,
    /// Its owner follows it with another run, once it has ended.
    pub has_successor: bool,
    /// The task that its present policy waits for has reached its TTL meanwhile.
    pub outlived_prerequisite: bool,
    /// All that a person has ever asked it to skip.
    pub ever_skipped: BTreeSet<String>,
    /// The job and the position of each pod that a guard of its author's has said to skip.
    pub guarded_off: BTreeSet<(usize, usize)>,
    /// The pods that were outdated when a roll of its was over.
    pub left_behind: Vec<String>,
    pub removed: bool,
    /// A person has, at some time, cancelled it without waiting.
    pub abandoned: bool,
    /// The jobs whose after hook has been called.
    pub cleaned_up: BTreeSet<usize>,
    /// Of all the policies that it has had.
    pub shortest_grace: Duration,
    /// The revision that the step being carried out was planned on.
    pub planned_at: u64,
    pub status: TaskStatus,
    pub throttled: Option<TaskStatus>,
    pub status_written: Timestamp,
    pub notices: Vec<Notice>,
    pub ledger_writes: usize,
    pub largest_ledger: usize,
}

impl Task {
    pub fn is_active(&self) -> bool {
        !self.removed
            && (self.state.has_finalizer || !matches!(self.state.recalled, Recalled::Ended { .. }))
    }

    /// Takes its ledger from the stored bytes.
    pub fn reload(&mut self) {
        let Some(bytes) = &self.bytes else { return };
        let decoded = Ledger::decode(bytes).expect("the ledger does not read back");
        assert!(self.state.ledger() == Some(&decoded), "the ledger reads back as another");
        self.state.stored = Stored::Ledger(Box::new(decoded));
    }

    /// How it has ended, by its stored ledger.
    pub fn end(&self) -> Option<Reason> {
        Some(self.state.ledger()?.end.as_ref()?.reason)
    }
}

impl World {
    pub fn new(pods: u32) -> Self {
        Self::zoned(&["db"], pods)
    }

    pub fn zoned(zones: &[&str], pods_each: u32) -> Self {
        let sets: Vec<_> = zones.iter().map(|&zone| (zone, Kind::StatefulSet)).collect();
        Self::of(&sets, pods_each)
    }

    /// Starts on a Monday at noon, with the commands `flush` and `restart`.
    pub fn of(sets: &[(&str, Kind)], pods_each: u32) -> Self {
        let commands = [("flush", Mode::Polled), ("restart", Mode::Restart)];
        let mut world = Self {
            now: "2026-01-05T12:00:00Z".parse().unwrap(),
            cluster: Cluster::new(sets, pods_each),
            commands: commands.map(|(name, mode)| (name.to_owned(), Command::new(&[mode]))).into(),
            ..Self::default()
        };
        world.start_operators();
        world
    }

    /// Has them take their first look at the cluster as it is.
    pub fn start_operators(&mut self) {
        self.operators = Default::default();
        (0..KINDS.len()).for_each(|operator| self.fill_caches(operator));
    }

    pub fn target_uid(&self, operator: usize) -> Option<String> {
        self.cluster.target_uid(self.only[operator].as_deref())
    }

    pub fn sight(&self, operator: usize) -> Option<Rc<Sight>> {
        self.cluster.sight(self.only[operator].as_deref(), self.now).map(Rc::new)
    }

    pub fn sights(&self) -> [Option<Rc<Sight>>; 2] {
        let first = self.sight(0);
        [first.clone(), if self.only[0] == self.only[1] { first } else { self.sight(1) }]
    }

    /// The names of the tasks in any claim.
    pub fn holders(&self) -> BTreeSet<&str> {
        let holders = self.leases.values().flat_map(|(_, claim)| &claim.holders);
        holders.map(|holder| holder.task.name.as_str()).collect()
    }

    /// The records of the pods that tasks have left out.
    pub fn left(&self) -> impl Iterator<Item = &Left> {
        self.leases.values().flat_map(|(_, claim)| claim.left.values())
    }

    /// As `kubectl task put-back` does.
    pub fn put_back(&mut self, pod: &str) {
        for (uid, (_, mut claim)) in self.leases.clone() {
            if claim.left.remove(pod).is_some() {
                self.set_claim(&uid, claim);
            }
        }
    }

    pub fn command(&mut self, name: &str) -> &mut Command {
        self.commands.get_mut(name).unwrap()
    }

    pub fn register(&mut self, name: &str, steps: &[Mode]) -> &mut Command {
        self.commands.insert(name.to_owned(), Command::new(steps));
        self.command(name)
    }

    pub fn submit(&mut self, jobs: &[&str], policy: Value) -> usize {
        self.submit_to(0, jobs, policy)
    }

    /// Returns the task's number `n`. Its name is `tn`.
    pub fn submit_to(&mut self, operator: usize, jobs: &[&str], policy: Value) -> usize {
        let task = self.tasks.len();
        let id = TaskId {
            api_version: "example.com/v1".to_owned(),
            kind: KINDS[operator].to_owned(),
            plural: String::new(),
            namespace: "default".to_owned(),
            name: format!("t{task}"),
            uid: uid(task),
        };
        let created = Timestamp::from_second(self.now.as_second()).unwrap();
        self.tasks.push(Task {
            state: TaskState { id, created, ticket: task as u64, ..TaskState::default() },
            operator,
            jobs: jobs.iter().map(|&job| job.to_owned()).collect(),
            shortest_grace: Duration::MAX,
            status_written: Timestamp::MIN,
            ..Task::default()
        });
        self.set_policy(task, policy);
        task
    }

    /// As the owner of a run does that wants another.
    pub fn supersede(&mut self, task: usize) {
        self.tasks[task].has_successor = true;
        self.annotate(task, SUPERSEDED, "true");
    }

    /// Creates the run that follows one which has ended.
    pub fn follow(&mut self, task: usize) {
        let Task { operator, jobs, policy, state, .. } = &self.tasks[task];
        let since = state.brakes.follows.as_ref().map_or(state.created, |it| it.since);
        let (place, jobs) = (Predecessor { name: state.id.name.clone(), since }, jobs.clone());
        let jobs = Vec::from_iter(jobs.iter().map(String::as_str));
        let next = self.submit_to(*operator, &jobs, policy.clone());
        self.tasks[next].state.is_run = true;
        self.annotate(next, FOLLOWS, &place.to_string());
    }

    pub fn edit(&mut self, task: usize, edit: impl FnOnce(&mut Task)) {
        let task = &mut self.tasks[task];
        edit(task);
        task.state.brakes = Brakes::new(&task.annotations);
        task.abandoned |= task.state.brakes.cancel == Some(Cancel::Abandon);
        task.ever_skipped.extend(task.state.brakes.skip.iter().cloned());
        task.state.revision += 1;
        task.removed |= task.state.deleted.is_some() && !task.state.has_finalizer;
        self.operators[task.operator].wake = Some(self.now);
        self.update_directory();
    }

    /// As the driver's watch on tasks does.
    pub fn update_directory(&mut self) {
        for Task { state, status, removed, .. } in &self.tasks {
            let key = (state.id.namespace.clone(), state.id.name.clone());
            let shown = status.completion_time.as_ref().map(|_| serde_json::json!(status));
            let end = shown.and_then(|status| crate::view::end_reason(&status, None));
            let uid = state.id.uid.clone();
            let listed =
                Listed { uid, recalled: state.recalled, end, rules: state.policy.as_ref().ok() };
            match removed {
                true => self.directory.remove(&key),
                false => self.directory.put(key, listed),
            };
            if let Some(ledger) = state.ledger() {
                self.directory.acknowledge(&state.id.namespace, &state.id.name, ledger);
            }
        }
        for Task { state, operator, .. } in &mut self.tasks {
            let known = self.directory.prerequisites(&state.id.namespace, &state.id.name);
            if std::mem::replace(&mut state.prerequisites, known) != state.prerequisites {
                self.operators[*operator].wake = Some(self.now);
            }
        }
    }

    pub fn set_policy(&mut self, task: usize, policy: Value) {
        let rules = Rules::new(&serde_json::from_value(policy.clone()).unwrap());
        self.edit(task, |task| {
            task.shortest_grace =
                rules.iter().fold(task.shortest_grace, |old, new| old.min(new.grace));
            (task.state.policy, task.policy) = (rules, policy);
            task.outlived_prerequisite = false;
        });
    }

    pub fn annotate(&mut self, task: usize, key: &str, value: &str) {
        self.edit(task, |task| drop(task.annotations.insert(key.to_owned(), value.to_owned())));
    }

    pub fn unannotate(&mut self, task: usize, key: &str) {
        self.edit(task, |task| drop(task.annotations.remove(key)));
    }

    pub fn delete(&mut self, task: usize) {
        let now = self.now;
        self.edit(task, |task| task.state.deleted = task.state.deleted.or(Some(now)));
    }

    /// Removes a task that has ended, as its TTL does.
    pub fn expire(&mut self, task: usize) {
        let (id, is_over) = (self.tasks[task].state.id.clone(), !self.tasks[task].is_active());
        if is_over
            && !self.tasks[task].removed
            && !self.directory.is_awaited(&id.namespace, &id.name)
        {
            for other in self.tasks.iter_mut().filter(|other| other.policy["after"][0] == id.name) {
                other.outlived_prerequisite = true;
            }
            self.delete(task);
        }
    }

    pub fn tamper(&mut self, task: usize, stored: Stored) {
        self.edit(task, |task| (task.state.stored, task.bytes) = (stored, None));
    }

    pub fn schedule(&mut self, at: Timestamp, event: Event) {
        self.events.entry(at).or_default().push(event);
    }

    /// Lets the next thing happen, if that is by `limit`.
    fn tick(&mut self, limit: Timestamp) -> bool {
        let wakes = self.operators.iter().filter(|o| !o.writing).filter_map(|o| o.wake);
        let heard = self.calls.iter().filter(|call| {
            !self.is_writing(call.task) || matches!(call.answer, Answer::Preflight(..))
        });
        let replies = heard.map(|call| call.due(&self.effects));
        let ends = self.unfinished.iter().map(|&effect| self.effects[effect].ends);
        let next = wakes.chain(replies).chain(ends).chain(self.events.keys().next().copied()).min();
        let Some(next) = next.filter(|&next| next <= limit && next < Timestamp::MAX) else {
            return false;
        };
        self.check_quiet_time(next);
        self.now = self.now.max(next);
        for event in self.events.remove(&next).unwrap_or_default() {
            self.handle(event);
        }
        self.end_effects();
        self.deliver_replies();
        (0..self.operators.len()).for_each(|operator| self.drive(operator));
        true
    }

    pub fn run_for(&mut self, time: Duration) {
        let end = self.now + time;
        while self.tick(end) {}
        self.check_quiet_time(end);
        self.now = self.now.max(end);
    }

    pub fn submit_and_run(&mut self, jobs: &[&str], policy: Value, time: Duration) -> usize {
        let task = self.submit(jobs, policy);
        self.run_for(time);
        task
    }

    /// Lets `time` pass, in which no operator may try to write.
    #[track_caller]
    pub fn run_without_writes(&mut self, time: Duration) {
        let writes = self.writes;
        self.run_for(time);
        assert_eq!(self.writes, writes, "an operator has tried to write");
    }

    #[track_caller]
    pub fn run_until(&mut self, done: impl Fn(&Self) -> bool) {
        let limit = self.now + Duration::from_hours(72);
        while !done(self) {
            assert!(self.tick(limit), "it never happened: {:#?}", self.statuses());
        }
    }

    /// Runs until nothing is left to happen, by when every task must be over.
    #[track_caller]
    pub fn finish(&mut self) {
        let limit = self.now + Duration::from_hours(72);
        while self.tick(limit) {}
        assert!(self.is_done(), "a task hangs: {:#?}", self.statuses());
        assert!(self.operators.iter().all(|operator| operator.wake.is_none()));
    }

    /// Finishes, and asserts how `task` has ended.
    #[track_caller]
    pub fn finish_as(&mut self, task: usize, reason: Reason, text: &str) {
        self.finish();
        self.assert_ended(task, reason, text);
    }

    #[track_caller]
    pub fn submit_and_finish(&mut self, jobs: &[&str], policy: Value) -> usize {
        let task = self.submit(jobs, policy);
        self.finish();
        task
    }

    pub fn is_done(&self) -> bool {
        !self.tasks.iter().any(Task::is_active)
    }

    pub fn statuses(&self) -> Vec<&TaskStatus> {
        self.tasks.iter().filter(|task| task.is_active()).map(|task| &task.status).collect()
    }

    pub fn status(&self, task: usize) -> &TaskStatus {
        &self.tasks[task].status
    }

    pub fn phase(&self, task: usize) -> Phase {
        self.status(task).phase.unwrap_or(Phase::Pending)
    }

    pub fn ledger(&self, task: usize) -> &Ledger {
        self.tasks[task].state.ledger().unwrap()
    }

    #[track_caller]
    pub fn pod_status(&self, task: usize, pod: &str) -> &TaskPodStatus {
        self.status(task).pods.iter().find(|status| status.name == pod).unwrap()
    }

    /// The work that has reached pods, in order. Hooks are left out.
    pub fn work(&self) -> impl Iterator<Item = &Effect> {
        self.effects.iter().filter(|effect| effect.part == Part::Work)
    }

    /// Each effect on a pod, as in `db-0 step 1` and `db-0 cleanup 1`.
    pub fn steps(&self) -> Vec<String> {
        let name = |effect: &Effect| match effect.cleanup {
            Some(index) => format!("{} cleanup {}", effect.subject, index + 1),
            None => format!("{} step {}", effect.subject, effect.step + 1),
        };
        self.work().map(name).collect()
    }

    pub fn warnings(&self, task: usize, reason: &str) -> Vec<&str> {
        let notices = self.tasks[task].notices.iter().filter(|n| n.warning && n.reason == reason);
        notices.map(|notice| notice.message.as_str()).collect()
    }

    pub fn touched(&self) -> Vec<&str> {
        self.work().map(|effect| effect.subject.as_str()).collect()
    }

    /// The tasks in the order in which they worked, one entry for each unbroken stretch.
    pub fn turns(&self) -> Vec<usize> {
        let mut turns: Vec<usize> = self.effects.iter().map(|effect| effect.task).collect();
        turns.dedup();
        turns
    }

    /// The most work that was ever running at once.
    pub fn peak(&self) -> usize {
        let running = |at| self.work().filter(|e| e.started <= at && at < e.ends).count();
        self.work().map(|effect| running(effect.started)).max().unwrap_or(0)
    }

    #[track_caller]
    pub fn assert_waits(&self, task: usize, reason: Reason, text: &str) {
        let status = self.status(task);
        let wait = status.waiting.as_ref();
        let found =
            wait.is_some_and(|w| w.reason == reason.to_string() && w.message.contains(text));
        assert!(found, "expected a wait for {reason} with {text:?}: {status:#?}");
    }

    #[track_caller]
    pub fn assert_ended(&self, task: usize, reason: Reason, text: &str) {
        let status = self.status(task);
        let holds = |kind| conditions::is_true(&status.conditions, kind);
        let good = matches!(reason, Reason::Succeeded | Reason::DryRun);
        let kind = if good { conditions::COMPLETE } else { conditions::FAILED };
        let found = conditions::find(&status.conditions, kind)
            .is_some_and(|end| end.reason == reason.to_string() && end.message.contains(text));
        assert!(found, "expected an end by {reason} with {text:?}: {status:#?}");
        assert_eq!((holds(conditions::COMPLETE), holds(conditions::FAILED)), (good, !good));
    }
}
