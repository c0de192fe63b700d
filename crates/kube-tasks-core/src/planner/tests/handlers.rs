//! Scripted commands, and their answers to the planner's calls.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::cluster::{TARGET, place_of, set_of, shard_of};
use super::driver::OUTAGE;
use super::effects::Effect;
use super::world::{World, secs};
use crate::ledger::{Handle, Impact, JobPlan, Lifetime, Part, Role, Scope, StepPlan, ValuePlan};
use crate::planner::{
    AttemptCall, Call, Deferral, ErrorKind, Failure, LivePods, Preflight, PreflightCall, Ranking,
    Refusal, Reply, Report, Request, Verb, Verdict, Written,
};
use crate::pods::Pods;
use crate::workload::Successor;

/// How long a short call takes.
pub const LATENCY: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Polled,
    Blocking,
    /// Polled. Takes the pod down and brings a successor up.
    Restart,
    /// Blocking. Makes the pod's server start anew as it ends.
    Kill,
    /// Polled. The pod stays Ready and serves nobody, until a later step undoes that.
    Drain,
}

/// What one start does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Succeed,
    SucceedAfter(Duration),
    Skip,
    /// Fails, and may be retried.
    Flake,
    /// Fails, and may be retried if it is repeatable.
    Falter,
    Fail,
    Hang,
    /// Is turned away, with no effect.
    Refuse,
    /// Succeeds, but the reply to the start is lost.
    LoseReply,
    /// Goes on for a minute, and its start gives up waiting after this long.
    TimeOut(Duration),
}

#[derive(Clone, Debug, educe::Educe)]
#[educe(Default)]
pub struct Command {
    pub job: JobPlan,
    pub steps: Vec<Mode>,
    #[educe(Default = secs(10))]
    pub takes: Duration,
    /// The next outcomes for each place, for its cleanup as `db-0 cleanup`, and for `before` and
    /// `after`. Then all goes well.
    pub script: BTreeMap<String, VecDeque<Outcome>>,
    #[educe(Default = "disk is full")]
    pub error: String,
    pub only: Option<Vec<String>>,
    pub descending: bool,
    pub refusal: Option<Refusal>,
    #[educe(Default = Verdict::Ungated)]
    pub gate: Verdict,
    /// Its gate is closed too while any pod is broken.
    pub needs_health: bool,
    /// Its gate is closed too when it is asked about this shard.
    pub closed_shard: Option<&'static str>,
    #[educe(Default = LATENCY)]
    pub gate_takes: Duration,
    /// The pods that the gate was asked about, with `none` for a question about no pod.
    pub asked: Vec<String>,
    /// What every poll and cancel answers in place of the truth, and after how long.
    pub broken_polls: Option<(Report, Duration)>,
    pub recoverable: bool,
    pub cancellable: bool,
    /// How long a restarted pod goes on being Ready.
    pub lingers: Duration,
    /// Its drain takes away the label that the target selects.
    pub unlabels: bool,
    pub handle_bytes: usize,
    /// The next answers of the guard for each pod. Then it says go.
    pub guard: BTreeMap<String, VecDeque<Verdict>>,
    /// The pods on which the guard says to wait, once its script has run out.
    pub guarded: BTreeSet<String>,
    /// The pod that the chooser puts last, and those that it defers.
    pub leader: Option<String>,
    pub deferred: BTreeSet<String>,
    pub chooser_fails: bool,
    /// It picks its own pods, and finds none.
    pub needless: bool,
    /// It picks the outdated pods.
    pub rolls: bool,
    /// Every question that was put to the gate, the chooser or a guard.
    pub questions: Vec<PreflightCall>,
}

impl Command {
    pub fn new(steps: &[Mode]) -> Self {
        let impact = |mode: &Mode| match mode {
            Mode::Polled | Mode::Blocking => Impact::Harmless,
            Mode::Kill | Mode::Drain => Impact::Disrupts,
            Mode::Restart => Impact::Restarts,
        };
        let planned =
            steps.iter().map(|mode| StepPlan { impact: impact(mode), ..StepPlan::default() });
        let job = JobPlan { steps: planned.collect(), ..JobPlan::default() };
        Self { job, steps: steps.to_vec(), ..Self::default() }
    }

    pub fn on(&mut self, subject: &str, outcomes: &[Outcome]) -> &mut Self {
        self.script.entry(subject.to_owned()).or_default().extend(outcomes);
        self
    }

    pub fn repeatable(&mut self) -> &mut Self {
        self.job.steps.iter_mut().for_each(|step| step.repeatable = true);
        self
    }

    /// Makes it a roll, whose first step is guarded against pods that are current.
    pub fn roll(&mut self) -> &mut Self {
        (self.rolls, self.job.repair, self.job.steps[0].guarded) = (true, true, true);
        self
    }

    /// Declares its first step disruptive, whatever that does.
    pub fn disrupts(&mut self) -> &mut Self {
        self.job.steps[0].impact = Impact::Disrupts;
        self
    }

    pub fn named_steps(&mut self) -> &mut Vec<StepPlan> {
        for (n, step) in self.job.steps.iter_mut().enumerate().filter(|(_, it)| it.name.is_empty())
        {
            step.name = format!("step {}", n + 1);
        }
        &mut self.job.steps
    }

    pub fn cleans_up(&mut self, role: Role, mode: Mode) -> &mut Self {
        self.named_steps().push(StepPlan { name: "undo".to_owned(), role, ..StepPlan::default() });
        self.steps.push(mode);
        self
    }

    pub fn guards(&mut self, step: usize, pod: &str, answers: &[Verdict]) -> &mut Self {
        self.named_steps()[step].guarded = true;
        self.guard.entry(pod.to_owned()).or_default().extend(answers.iter().cloned());
        self
    }

    /// Ranks in descending order, so that the live order differs from the planned one.
    fn rank(&self, call: &PreflightCall) -> Ranking {
        let name = |at: usize| place_of(&call.plan.job(call.job).unwrap().1.members()[at].name);
        let deferral = |at: usize| {
            // A retired pod shares its place with its successor.
            let is_alone =
                call.in_flight.is_empty() && call.pending.iter().all(|&it| name(it) == name(at));
            let lags = self.deferred.contains(&name(at)).then(|| Deferral::Other("it lags".into()));
            let leads = self.leader == Some(name(at)) && !is_alone;
            lags.or(leads.then(|| Deferral::Last("it leads".into())))
        };
        Ranking::new(call.pending.iter().rev().map(|&at| (at, deferral(at))), &call.broken)
    }
}

pub enum Answer {
    At(Timestamp, Reply),
    /// The gate answers at this time, and the pods are read then if there is a batch.
    Preflight(Timestamp, Verdict, Option<Vec<String>>, Option<Arc<Ranking>>),
    WhenDone(usize),
}

impl World {
    pub fn answer(&mut self, task: usize, call: &Call) -> Answer {
        match &call.request {
            Request::Prepare if self.commands.values().any(|command| command.needless) => {
                Answer::At(self.now + LATENCY, Reply::Needless)
            }
            Request::Prepare => {
                if self.tasks[task].state.run().is_none() {
                    self.tasks[task].shard_label =
                        self.tasks[task].policy["shardLabel"].as_str().map(Into::into);
                }
                let reply = self.prepare(task).transpose().map_or(Reply::Needless, Reply::Prepared);
                Answer::At(self.now + LATENCY, reply)
            }
            Request::Preflight(asked) if asked.question.outdated => {
                Answer::At(self.now + LATENCY, Reply::Checked(self.find_outdated(task, asked)))
            }
            Request::Preflight(asked @ PreflightCall { plan, job, position, question, .. }) => {
                let (job, roster) = plan.job(*job).unwrap();
                let command = self.commands.get_mut(&job.command).unwrap();
                let name = |at: &usize| roster.members()[*at].name.clone();
                let batch = question.pods.then(|| asked.batch.iter().map(name).collect());
                let pod = position.as_ref().map_or("none".to_owned(), name);
                let (mut verdict, mut takes) = (Verdict::Ungated, LATENCY);
                let is_asked = |pod: &str| {
                    asked.shard.is_empty()
                        || shard_of(job.shard_label.as_deref(), pod) == &*asked.shard
                };
                if question.gate {
                    command.asked.push(pod.clone());
                    (verdict, takes) = (command.gate.clone(), command.gate_takes);
                    if command.closed_shard == Some(&asked.shard) {
                        verdict = Verdict::Closed("it lags".to_owned());
                    }
                    if let Some(pod) =
                        self.cluster.broken().find(|pod| command.needs_health && is_asked(pod))
                    {
                        verdict = Verdict::Closed(format!("{pod} is sick"));
                    }
                }
                command.questions.push(asked.clone());
                if question.rank && command.chooser_fails {
                    verdict = Verdict::Error("no quorum".to_owned());
                }
                let ranking =
                    (question.rank && verdict.is_open()).then(|| command.rank(asked).into());
                let picks = command.rolls && question.guard && asked.step == 0;
                if picks && verdict.is_open() && !self.cluster.is_behind(&pod) {
                    verdict = Verdict::Skip("it has the current revision".to_owned());
                } else if question.guard && verdict.is_open() {
                    let pod = &place_of(&pod);
                    let scripted = command.guard.get_mut(pod).and_then(VecDeque::pop_front);
                    let held =
                        command.guarded.contains(pod).then(|| Verdict::Guarded("it lags".into()));
                    verdict = scripted.or(held).unwrap_or(verdict);
                    if let (Verdict::Skip(_), Some(at)) = (&verdict, position) {
                        self.tasks[task].guarded_off.insert((asked.job, *at));
                    }
                }
                Answer::Preflight(self.now + takes, verdict, batch, ranking)
            }
            Request::Attempt(attempt) if attempt.verb == Verb::Start => self.start(task, attempt),
            Request::Attempt(attempt) => {
                let (report, takes) = self.look_up(attempt);
                Answer::At(self.now + takes.min(call.timeout), Reply::Attempted(report, Vec::new()))
            }
        }
    }

    /// Finishes the questions whose gate has answered, whether or not their operator listens.
    pub fn finish_preflights(&mut self) {
        for index in 0..self.calls.len() {
            let call = &self.calls[index];
            let Answer::Preflight(given, verdict, batch, ranking) = &call.answer else { continue };
            if *given > self.now {
                continue;
            }
            let (verdict, reading) = match batch {
                Some(_) if self.now < self.outage_until => (Verdict::Error(OUTAGE.into()), None),
                Some(batch) if verdict.is_open() => match self.reading(call.task, batch) {
                    None => (Verdict::Error("the target has just been deleted".into()), None),
                    reading => (verdict.clone(), reading),
                },
                _ => (verdict.clone(), None),
            };
            let ranking = ranking.clone().filter(|_| !matches!(verdict, Verdict::Error(_)));
            let answer = Preflight { reading, ranking, ..Preflight::new(verdict, *given) };
            self.calls[index].answer = Answer::At(*given, Reply::Checked(answer));
        }
    }

    pub fn live_pods(&self, task: usize) -> Option<Pods> {
        let index = self.tasks[task].operator;
        let operator = &self.operators[index];
        Some(self.sight(index)?.pods(&operator.followed, operator.pods(), self.now))
    }

    fn reading(&self, task: usize, batch: &[String]) -> Option<Arc<LivePods>> {
        let pods = Arc::new(self.live_pods(task)?);
        let zones = pods.by_name.keys().map(|pod| (pod.clone(), set_of(pod).to_owned())).collect();
        let tainted = batch.iter().filter(|pod| self.cluster.tainted.contains_key(&place_of(pod)));
        let barred = tainted.map(|pod| (pod.clone(), "its node is tainted".to_owned())).collect();
        let job = self.tasks[task].state.run().and_then(|run| run.plan.job(run.job()));
        let label = job.and_then(|(job, _)| job.shard_label.as_deref());
        let shards =
            pods.by_name.keys().map(|pod| (pod.clone(), shard_of(label, pod).to_owned())).collect();
        let sets = pods.workloads.values().filter(|_| label == Some("set"));
        let template_shards = sets.map(|it| (it.id.uid.clone(), it.id.name.clone())).collect();
        Some(Arc::new(LivePods {
            template_shards,
            pods,
            zones,
            shards,
            batch: batch.iter().cloned().collect(),
            barred,
            // The owner's own runs pass its budgets.
            held: (self.cluster.held.iter().filter(|_| !self.tasks[task].state.is_urgent))
                .map(|pod| (pod.clone(), "held".to_owned()))
                .collect(),
        }))
    }

    fn start(&mut self, task: usize, call: &AttemptCall) -> Answer {
        let (now, (job, roster)) = (self.now, call.plan.job(call.job).unwrap());
        let member = &roster.members()[call.position];
        let command = self.commands.get_mut(&job.command).unwrap();
        let (subject, mode, takes) = match (call.part, job.scope) {
            (Part::Before, _) => ("before", Mode::Blocking, LATENCY),
            (Part::After, _) => ("after", Mode::Blocking, LATENCY),
            (Part::Work, Scope::Set) => (&*member.group, command.steps[call.step], command.takes),
            (Part::Work, _) => (&*member.name, command.steps[call.step], command.takes),
        };
        if call.part == Part::After {
            self.tasks[task].cleaned_up.insert(call.job);
        }
        // A roll leaves a pod alone that an edit of the template has made current.
        let spares = command.rolls
            && mode == Mode::Restart
            && call.pod_uid.is_some()
            && call.pod_uid.as_deref() == self.cluster.uid_of(subject)
            && !self.cluster.is_behind(subject);
        let mode = if spares { Mode::Blocking } else { mode };
        let restart = mode == Mode::Restart && job.scope == Scope::Pod;
        let cleanup = call.step.checked_sub(job.work_steps());
        let impact = if call.part == Part::Work { job.impact(call.step) } else { Impact::Harmless };
        let disruptive = job.is_disruptive() && call.part == Part::Work;
        // The first step and the before hook set each value that they may to the effect's number.
        let sets = |value: &&ValuePlan| match call.part {
            Part::Work => call.step == 0,
            part => part == Part::Before && value.lifetime == Lifetime::Task,
        };
        let number = |it: &ValuePlan| {
            (it.name.clone(), format!("\"{:0>1$}\"", self.effects.len(), it.max_bytes - 2))
        };
        let written: Written = job.values.iter().filter(sets).map(number).collect();
        let reply = |report| Reply::Attempted(report, written.clone());
        let at_once = |report| Answer::At(now + LATENCY, reply(report));
        let scripted = place_of(subject) + cleanup.map_or("", |_| " cleanup");
        // Only the cleanup of a drain has to reach its pod.
        let needs_pod =
            cleanup.is_some() && job.scope == Scope::Pod && command.steps.contains(&Mode::Drain);
        if needs_pod && call.pod_uid.is_none() {
            let Some(Successor::Never(why)) = call.successor.clone() else {
                return at_once(Report::NotStarted("the pod is missing".to_owned()));
            };
            self.forgiven.insert((task, call.job, call.position));
            return at_once(Report::Skipped(why));
        }
        let host = call.pod_uid.clone();
        let replaced = host.is_some() && host.as_deref() != self.cluster.uid_of(subject);
        if replaced && !restart {
            return at_once(Report::NotStarted("the pod was replaced".to_owned()));
        }
        let outcome = match replaced || spares {
            true => Some(Outcome::SucceedAfter(Duration::ZERO)),
            false => command.script.get_mut(&scripted).and_then(VecDeque::pop_front),
        };
        let error = |class| Failure { class, timed_out: false, message: command.error.clone() };
        let failure = |class| error(class).of_work(call);
        let (ends, result) = match outcome.unwrap_or(Outcome::Succeed) {
            Outcome::Succeed | Outcome::LoseReply => (now + takes, Report::Succeeded),
            Outcome::SucceedAfter(takes) => (now + takes, Report::Succeeded),
            Outcome::TimeOut(_) => (now + secs(60), Report::Succeeded),
            Outcome::Skip => (now + takes, Report::Skipped("nothing to do".to_owned())),
            Outcome::Flake => (now + takes, failure(ErrorKind::NoEffect)),
            Outcome::Falter => (now + takes, failure(ErrorKind::PossibleEffect)),
            Outcome::Fail => (now + takes, failure(ErrorKind::Terminal)),
            Outcome::Hang => (Timestamp::MAX, Report::Succeeded),
            Outcome::Refuse => {
                return at_once(Report::NotStarted("a budget forbids it".to_owned()));
            }
        };
        let timed_out = match outcome {
            Some(Outcome::TimeOut(patience)) => Some(now + patience),
            _ => None,
        };
        let effect = Effect {
            task,
            job: call.job,
            part: call.part,
            position: call.position,
            step: call.step,
            cleanup,
            work_end: call.work_end.clone(),
            rewinds: self.tasks[task]
                .state
                .run()
                .map_or(0, |run| run.slots[&call.position].rewinds),
            checkpoint: call.checkpoint.clone(),
            values: call.values.clone(),
            written: written.clone(),
            subject: subject.to_owned(),
            place: if job.scope == Scope::Target { TARGET.into() } else { place_of(&member.name) },
            key: call.key.clone(),
            host: host.clone().filter(|_| !restart),
            evicts: host.filter(|_| restart),
            needless: replaced || spares,
            timed_out: timed_out.map(|at| at.min(call.deadline)),
            started: now,
            ends,
            result,
            mode,
            impact,
            disruptive,
            undrains: disruptive && impact == Impact::Harmless && call.step + 1 >= job.work_steps(),
            half_way: job.steps.iter().any(|it| it.role != Role::Work && it.undoes <= call.step),
            new_first: call.new_first,
            overtaken: false,
            cancellable: command.cancellable && !restart,
            written_off: false,
        };
        let (index, lingers, unlabels) = (self.effects.len(), command.lingers, command.unlabels);
        let handle = handle(command, index, restart);
        let Effect { part, step, result, .. } = &effect;
        self.tell(|| format!("t{task} starts {part:?} {step} on {subject}: {mode:?}, {result:?}"));
        self.check_start(&effect);
        self.effects.push(effect);
        self.begin_effect(unlabels);
        self.begin_restart(lingers);
        let unanswered = |message: &str, timed_out| {
            Failure { class: ErrorKind::Unknown, timed_out, message: message.to_owned() }
                .of_call(call)
        };
        if let Some(at) = timed_out {
            return Answer::At(at, reply(unanswered("no answer", true)));
        }
        match (outcome, mode) {
            (Some(Outcome::LoseReply), _) => at_once(unanswered("connection reset", false)),
            (_, Mode::Blocking | Mode::Kill) => Answer::WhenDone(index),
            (_, Mode::Polled | Mode::Restart | Mode::Drain) => at_once(Report::Running(handle)),
        }
    }

    fn look_up(&mut self, call: &AttemptCall) -> (Report, Duration) {
        let command = &self.commands[&call.plan.job(call.job).unwrap().0.command];
        let found = match (&call.handle, &command.broken_polls) {
            (Some(_), Some(broken)) => return broken.clone(),
            (Some(handle), None) => handle.id().parse().ok(),
            (None, _) if !command.recoverable || call.part != Part::Work => {
                return (Report::Lost("it cannot be looked up".to_owned()), LATENCY);
            }
            (None, _) => self.effects.iter().rposition(|effect| effect.key == call.key),
        };
        let Some(index) = found else { return (Report::NotStarted("no trace".into()), LATENCY) };
        let effect = &mut self.effects[index];
        if call.verb == Verb::Cancel {
            effect.cancel(self.now);
        }
        let running = Report::Running(handle(command, index, effect.host.is_none()));
        let report = match effect.evicts {
            Some(_) => self.poll_restart(index, call),
            None => (effect.ends <= self.now).then(|| effect.result.clone()),
        };
        (report.unwrap_or(running), LATENCY)
    }
}

fn handle(command: &Command, effect: usize, outlives_pod: bool) -> Handle {
    let handle = Handle::new(format!("{effect:0width$}", width = command.handle_bytes));
    if outlives_pod { handle.outliving_pod() } else { handle }
}
