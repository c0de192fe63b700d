//! Random tasks under random faults. The world checks the promises as it goes.
//!
//! The runs are the same every time. Set `SIMULATOR_SEED` to a number for others, and
//! `SIMULATOR_CASES` for more of them.

use std::time::Duration;

use jiff::SignedDuration;
use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngAlgorithm, RngSeed, TestRunner};
use serde_json::Value;

use super::cluster::place_of;
use super::prelude::*;
use super::world::Event;
use crate::ledger::Impact;

const ZONES: [&str; 2] = ["a", "b"];
const PODS: [&str; 6] = ["a-0", "a-1", "a-2", "b-0", "b-1", "b-2"];
/// Seconds that outlast every deadline of [`policy`].
const LONG: u64 = 400;
const COMMANDS: [&str; 2] = ["x", "y"];

/// Runs `test` on `cases` values, and shrinks the first that fails.
pub fn explore<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let cases = std::env::var("SIMULATOR_CASES").map_or(cases, |cases| cases.parse().unwrap());
    let seed = std::env::var("SIMULATOR_SEED").map_or(0, |seed| seed.parse().unwrap());
    // The default generator would take a third of the time.
    let (rng_algorithm, rng_seed) = (RngAlgorithm::XorShift, RngSeed::Fixed(seed));
    let config =
        Config { cases, rng_algorithm, rng_seed, failure_persistence: None, ..Config::default() };
    let result = TestRunner::new(config).run(&strategy, |value| {
        test(value);
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

#[derive(Clone, Debug)]
pub struct Scenario {
    commands: [Command; 2],
    lag: Duration,
    ground: Ground,
    /// The first writes come too quickly for an action to aim at them.
    faults: Vec<Option<Fault>>,
    tasks: Vec<Submission>,
    /// Each after a wait in milliseconds.
    actions: Vec<(u64, Action)>,
}

/// What the tasks work on.
#[derive(Clone, Debug)]
struct Ground {
    kinds: [Kind; 2],
    ordered: bool,
    min_ready: Duration,
    readiness: Readiness,
    boot: Duration,
    skew: SignedDuration,
    /// The second operator's tasks name the first set, and so overlap with the others.
    overlaps: bool,
}

#[derive(Clone, Debug)]
struct Submission {
    operator: usize,
    jobs: Vec<&'static str>,
    policy: Value,
}

#[derive(Clone, Debug)]
enum Action {
    Submit(Submission),
    Crash {
        operator: usize,
        seconds: u64,
    },
    FailWrites(Vec<Option<Fault>>),
    Outage(Duration),
    Lag(Duration),
    SetReady(&'static str, bool),
    DeletePod(&'static str),
    RecreatePod(&'static str),
    Evict(&'static str),
    RestartInPlace(&'static str),
    /// The pod leaves the target's selector, or returns.
    Label(&'static str, bool),
    Taint(&'static str, bool),
    /// The next pod of this name crashes this long after it is Ready.
    Doom(&'static str, Duration),
    Revise(&'static str),
    Scale(&'static str, u32),
    Freeze(bool),
    Gate(&'static str, Verdict),
    /// Has the chooser defer the pod, and its guards say to wait.
    Hold(&'static str, &'static str),
    Lead(&'static str, &'static str),
    BreakPolls(&'static str, bool),
    Edit(usize, Value),
    Annotate(usize, &'static str, String),
    Resolve(&'static str),
    Delete(usize),
}

fn command() -> impl Strategy<Value = Command> {
    let mode = select(vec![
        Mode::Polled,
        Mode::Blocking,
        Mode::Restart,
        Mode::Restart,
        Mode::Kill,
        Mode::Drain,
    ]);
    let step = || (mode.clone(), any::<bool>());
    let steps = prop_oneof![2 => vec(step(), 1), 1 => vec(step(), 2..4)];
    let scope = prop_oneof![8 => Just(Scope::Pod), 1 => Just(Scope::Set), 1 => Just(Scope::Target)];
    let outcome = select(vec![
        Outcome::Succeed,
        Outcome::SucceedAfter(secs(12)),
        Outcome::SucceedAfter(secs(25)),
        Outcome::Flake,
        Outcome::Flake,
        Outcome::Falter,
        Outcome::Skip,
        Outcome::Refuse,
        Outcome::LoseReply,
        Outcome::TimeOut(secs(3)),
        Outcome::TimeOut(secs(20)),
        Outcome::Fail,
        Outcome::Hang,
    ]);
    let subject = select([&PODS[..], &PODS, &ZONES, &["db", "before", "after"]].concat());
    let traits = (any::<[bool; 5]>(), prop::bool::weighted(0.2), select(&[10, 700][..]));
    let script = vec((subject, outcome, prop::bool::weighted(0.25)), 0..6);
    (steps, scope, traits, script, weighted(0.5, composition())).prop_map(
        |(steps, scope, traits, script, composition)| {
            let ([gated, recoverable, cancellable, lingers, unlabels], repair, gate_millis) =
                traits;
            let (modes, repeatable): (Vec<_>, Vec<_>) = steps.into_iter().unzip();
            let mut command =
                Command { recoverable, cancellable, unlabels, ..Command::new(&modes) };
            (command.job.scope, command.job.repair) = (scope, repair);
            command.takes = secs(1) / 2;
            for (step, repeatable) in command.job.steps.iter_mut().zip(repeatable) {
                step.repeatable = repeatable;
            }
            command.gate = if gated { Verdict::Open } else { Verdict::Ungated };
            command.gate_takes = Duration::from_millis(gate_millis);
            command.lingers = secs(lingers.into()) / 4;
            for (subject, outcome, in_cleanup) in script {
                command
                    .on(&[subject, if in_cleanup { " cleanup" } else { "" }].concat(), &[outcome]);
            }
            composition.into_iter().for_each(|composition| composition.apply(&mut command));
            // No author drains a pod and leaves it so.
            if modes.contains(&Mode::Drain) && !undrains(&command) {
                command.cleans_up(Role::Finally, Mode::Blocking);
            }
            command
        },
    )
}

fn undrains(Command { job, .. }: &Command) -> bool {
    job.steps.iter().any(|step| step.role == Role::Finally)
        || job.impact(job.work_steps() - 1) == Impact::Harmless
}

/// What a command may have beside its steps.
#[derive(Clone, Debug)]
struct Composition {
    cleanup: Vec<(Role, Mode)>,
    guards: Vec<(usize, &'static str, Verdict)>,
    /// For a live order.
    leader: Option<&'static str>,
    one_pod: bool,
    approval: bool,
}

fn composition() -> impl Strategy<Value = Composition> {
    let role = select(&[Role::Finally, Role::Finally, Role::OnFailure][..]);
    let cleanup = vec((role, select(&[Mode::Polled, Mode::Blocking][..])), 0..3);
    let answers = [Verdict::Guarded, Verdict::Skip, Verdict::StartOver, Verdict::Error];
    let answer = select(answers.map(|answer| answer("why".to_owned())).to_vec());
    let guards = vec((0..3_usize, select(&PODS[..]), answer), 0..4);
    let rarely = || prop::bool::weighted(0.1);
    (cleanup, guards, weighted(0.4, select(&PODS[..])), rarely(), rarely()).prop_map(
        |(cleanup, guards, leader, one_pod, approval)| Composition {
            cleanup,
            guards,
            leader,
            one_pod,
            approval,
        },
    )
}

impl Composition {
    fn apply(self, command: &mut Command) {
        for (step, pod, answer) in self.guards {
            command.guards(step % command.job.work_steps(), pod, &[answer]);
        }
        self.cleanup.into_iter().for_each(|(role, mode)| _ = command.cleans_up(role, mode));
        let on_pods = command.job.scope == Scope::Pod;
        command.job.live_order = on_pods && self.leader.is_some();
        (command.job.one_pod, command.job.approval) = (on_pods && self.one_pod, self.approval);
        command.leader = self.leader.map(str::to_owned);
    }
}

fn policy() -> impl Strategy<Value = Value> {
    let rarely = |value: Value| weighted(0.15, Just(value));
    let limits = (1..4, 1..4, 0..3, 0..3, 0..2);
    let options = (
        weighted(0.5, Just("Allow")),
        weighted(0.3, Just("Across")),
        weighted(
            0.2,
            select(vec![json!({}), json!({"pods": 2, "soak": "5s"}), json!({"approval": true})]),
        ),
        rarely(json!("2s")),
        rarely(json!("15s")),
        rarely(json!("40s")),
        weighted(0.03, Just(true)),
        // Longer than any probe lags, as an honest one is.
        rarely(json!("35s")),
    );
    (limits, options).prop_map(|(limits, options)| {
        let (in_flight, unavailable, failures, retries, priority) = limits;
        let (concurrency, zones, canary, pause, gate, task, dry_run, settle) = options;
        json!({
            "maxInFlight": in_flight, "maxUnavailable": unavailable, "stopAfterFailures": failures,
            "retries": retries, "priority": priority, "concurrencyPolicy": concurrency,
            "zonePolicy": zones, "canary": canary, "pauseBetweenPods": pause, "dryRun": dry_run,
            "settle": settle,
            "timeouts": {
                "attempt": "20s", "grace": "10s", "pod": "30s", "unknown": "1m", "cleanup": "40s",
                "gate": gate, "task": task,
            },
        })
    })
}

fn submission(operators: usize) -> impl Strategy<Value = Submission> {
    let jobs = |count| vec(select(&COMMANDS[..]), count);
    (0..operators, prop_oneof![4 => jobs(1), 1 => jobs(2)], policy())
        .prop_map(|(operator, jobs, policy)| Submission { operator, jobs, policy })
}

fn fault() -> impl Strategy<Value = Fault> {
    let delay = || select(&[6, 6, 20][..]).prop_map(secs);
    prop_oneof![
        5 => select(&[Fault::Refuse, Fault::Refuse, Fault::CrashBefore, Fault::CrashAfter][..]),
        1 => Just(Fault::Unclear),
        1 => delay().prop_map(Fault::Slow),
        1 => delay().prop_map(Fault::SlowReply),
    ]
}

fn lag() -> impl Strategy<Value = Duration> {
    select(&[0, 0, 1, 30][..]).prop_map(secs)
}

fn action(operators: usize) -> impl Strategy<Value = Action> {
    let (pod, command, task) = (|| select(&PODS[..]), || select(&COMMANDS[..]), || 0..4_usize);
    let verdicts = vec![Verdict::Open, Verdict::Closed("no".into()), Verdict::Error("500".into())];
    let brakes = vec![(PAUSED, "true"), (PAUSED, "false"), (CANCEL, "true"), (CANCEL, "abandon")];
    let policy = prop_oneof![4 => policy(), 1 => Just(json!({"maxInFlight": "typo"}))];
    prop_oneof![
        2 => submission(operators).prop_map(Action::Submit),
        3 => (0..operators, select(&[1, 1, 40, LONG][..]))
            .prop_map(|(operator, seconds)| Action::Crash { operator, seconds }),
        5 => vec(weighted(0.3, fault()), 1..12).prop_map(Action::FailWrites),
        1 => select(&[3, 20, LONG][..]).prop_map(|seconds| Action::Outage(secs(seconds))),
        2 => lag().prop_map(Action::Lag),
        2 => (pod(), any::<bool>()).prop_map(|(pod, up)| Action::SetReady(pod, up)),
        1 => pod().prop_map(Action::DeletePod),
        2 => pod().prop_map(Action::RecreatePod),
        2 => pod().prop_map(Action::Evict),
        2 => pod().prop_map(Action::RestartInPlace),
        1 => (pod(), any::<bool>()).prop_map(|(pod, on)| Action::Label(pod, on)),
        2 => (pod(), prop::bool::weighted(0.7)).prop_map(|(pod, on)| Action::Taint(pod, on)),
        2 => (pod(), 1..12_u64).prop_map(|(pod, seconds)| Action::Doom(pod, secs(seconds))),
        1 => select(&ZONES[..]).prop_map(Action::Revise),
        1 => (select(&ZONES[..]), 1..5_u32).prop_map(|(set, size)| Action::Scale(set, size)),
        1 => any::<bool>().prop_map(Action::Freeze),
        2 => (command(), select(verdicts)).prop_map(|(name, verdict)| Action::Gate(name, verdict)),
        1 => (command(), pod()).prop_map(|(name, pod)| Action::Hold(name, pod)),
        1 => (command(), pod()).prop_map(|(name, pod)| Action::Lead(name, pod)),
        1 => (command(), any::<bool>()).prop_map(|(name, broken)| Action::BreakPolls(name, broken)),
        2 => (task(), policy).prop_map(|(task, policy)| Action::Edit(task, policy)),
        2 => (task(), select(brakes)).prop_map(|(t, (k, v))| Action::Annotate(t, k, v.to_owned())),
        1 => (task(), pod()).prop_map(|(task, pod)| Action::Annotate(task, SKIP, pod.to_owned())),
        3 => select(&["retry", "succeeded", "failed"][..]).prop_map(Action::Resolve),
        1 => task().prop_map(Action::Delete),
    ]
}

fn ground() -> impl Strategy<Value = Ground> {
    let others = [0, 0, 1, 2].map(Kind::Deployment).into_iter().chain([Kind::DaemonSet; 3]);
    let kinds: Vec<_> = others.chain([Kind::StatefulSet; 10]).chain([Kind::Recreate]).collect();
    let probes = [4, 11].map(|lag| Readiness::Lags(secs(lag)));
    let readiness = select([&probes[..], &[Readiness::Exact, Readiness::Unprobed]].concat());
    let seconds = |choices: &'static [u64]| select(choices).prop_map(secs);
    let skew = select(&[0, 0, 180, -180][..]).prop_map(SignedDuration::from_secs);
    let times = (seconds(&[0, 0, 8]), seconds(&[0, 2, 12]), skew);
    ([select(kinds.clone()), select(kinds)], any::<[bool; 2]>(), readiness, times).prop_map(
        |(kinds, [ordered, overlaps], readiness, (min_ready, boot, skew))| Ground {
            kinds,
            ordered,
            min_ready,
            readiness,
            boot,
            skew,
            overlaps,
        },
    )
}

impl Ground {
    fn world(self) -> World {
        let mut world = World::of(&[0, 1].map(|set| (ZONES[set], self.kinds[set])), 3);
        if self.overlaps {
            world.only[1] = Some(ZONES[0].to_owned());
        }
        let cluster = &mut world.cluster;
        (cluster.ordered, cluster.min_ready) = (self.ordered, self.min_ready);
        (cluster.readiness, cluster.boot, cluster.skew) = (self.readiness, self.boot, self.skew);
        world.start_operators();
        world
    }
}

pub fn scenario(operators: usize) -> impl Strategy<Value = Scenario> {
    let wait = prop_oneof![0..40_u64, 0..600_u64, 0..600_u64, 0..10_000_u64];
    let actions = vec((wait, action(operators)), 0..24);
    let faults = vec(weighted(0.1, fault()), 0..40);
    let cluster = (lag(), ground());
    ([command(), command()], cluster, faults, vec(submission(operators), 1..4), actions).prop_map(
        |(commands, (lag, ground), faults, tasks, actions)| Scenario {
            commands,
            lag,
            ground,
            faults,
            tasks,
            actions,
        },
    )
}

impl Scenario {
    /// The world after the last action.
    pub fn play(self) -> World {
        let mut world = self.ground.world();
        world.commands = COMMANDS.map(str::to_owned).into_iter().zip(self.commands).collect();
        (world.lag, world.faults) = (self.lag, self.faults.into());
        let submissions = self.tasks.into_iter().map(|task| (0, Action::Submit(task)));
        // As events, they also come while an operator waits for a write.
        let mut elapsed = Duration::ZERO;
        for (millis, action) in submissions.chain(self.actions) {
            elapsed += Duration::from_millis(millis);
            world.schedule(world.now + elapsed, Event::Act(Box::new(|world| act(world, action))));
        }
        world.run_for(elapsed);
        world
    }
}

fn act(world: &mut World, action: Action) {
    let tasks = world.tasks.len();
    match action {
        Action::Submit(task) => drop(world.submit_to(task.operator, &task.jobs, task.policy)),
        Action::Crash { operator, seconds } => world.crash_for(operator, secs(seconds)),
        Action::FailWrites(faults) => world.faults.extend(faults),
        Action::Outage(length) => world.begin_outage(length),
        Action::Lag(lag) => world.lag = lag,
        Action::SetReady(pod, up) => world.set_ready(pod, up),
        Action::DeletePod(pod) => world.delete_pod(pod),
        Action::RecreatePod(pod) => world.recreate_pod(pod),
        Action::Evict(pod) => world.evict(pod),
        Action::RestartInPlace(pod) => world.restart_in_place(&world.pod_in(pod), true),
        Action::Label(pod, on) => world.edit_pod(&world.pod_in(pod), |pod| pod.labelled = on),
        Action::Taint(pod, on) => world.taint(pod, on),
        Action::Doom(pod, lifetime) => drop(world.cluster.doomed.insert(pod.to_owned(), lifetime)),
        Action::Revise(set) => world.revise(set),
        Action::Scale(set, replicas) => world.scale(set, replicas),
        Action::Freeze(on) => world.change(|cluster| cluster.frozen = on.then(String::new)),
        Action::Gate(command, verdict) => world.command(command).gate = verdict,
        Action::Hold(command, pod) => {
            world.command(command).deferred.insert(pod.to_owned());
            world.command(command).guarded.insert(pod.to_owned());
        }
        Action::Lead(command, pod) => world.command(command).leader = Some(pod.to_owned()),
        Action::BreakPolls(command, broken) => {
            let trouble = (Report::Unclear("500".to_owned()), secs(1));
            world.command(command).broken_polls = broken.then_some(trouble);
        }
        Action::Edit(task, policy) => world.set_policy(task % tasks, policy),
        Action::Annotate(task, key, value) => world.annotate(task % tasks, key, &value),
        Action::Resolve(word) => {
            for task in 0..tasks {
                let mut pods = world.status(task).pods.iter();
                if let Some(pod) = pods.find(|pod| pod.state == PodState::Unknown) {
                    world.annotate(task, RESOLVE, &format!("{}={word}", pod.name));
                }
            }
        }
        Action::Delete(task) => world.delete(task % tasks),
    }
}

/// As a careful person does: ends what still runs on each pod that was left out, undoes its drain, and
/// removes its record only once it serves.
fn put_pods_back(world: &mut World) {
    let now = world.now;
    for pod in world.left().map(|left| left.pod.clone()).collect::<Vec<_>>() {
        let (place, holders) = (place_of(&pod), world.leases.values().flat_map(|it| &it.1.holders));
        if holders.into_iter().any(|holder| holder.pods.contains(&pod)) {
            continue;
        }
        for effect in world.effects.iter_mut().filter(|e| e.place == place && e.disruptive) {
            effect.overtaken = true;
        }
        world.undrain(&pod);
        if world.cluster.pods.get(&pod).is_some_and(|pod| pod.retired) {
            world.put_pod(&pod, None);
        }
        // Work on the whole target is on no pod.
        if place == "db" || !world.cluster.wants(&place) || world.cluster.is_up(&place, now) {
            world.put_back(&pod);
        }
    }
    for name in world.cluster.pods.clone().keys() {
        world.edit_pod(name, |pod| pod.labelled = true);
    }
    // Whoever has settled an outcome answers for the pod.
    let drained = world.cluster.drained.iter();
    let settled = drained.filter(|pod| !world.cluster.blamed.contains(&place_of(pod)));
    settled.cloned().collect::<Vec<_>>().iter().for_each(|pod| world.undrain(pod));
}

/// Removes what a task may wait on for ever. It wakes an operator only by a real change.
fn heal(world: &mut World) {
    if world.cluster.frozen.is_some() {
        world.change(|cluster| cluster.frozen = None);
    }
    for place in world.cluster.wanted().collect::<Vec<_>>() {
        if world.cluster.pods.get(&world.pod_in(&place)).is_none_or(|pod| pod.up_at.is_none()) {
            world.recreate_pod(&place);
        }
    }
    put_pods_back(world);
    for command in world.commands.values_mut().filter(|command| command.gate != Verdict::Ungated) {
        command.gate = Verdict::Open;
    }
    for command in world.commands.values_mut() {
        (command.deferred, command.guarded) = Default::default();
    }
    for task in 0..world.tasks.len() {
        if world.status(task).waiting.iter().any(|wait| wait.reason == "AwaitingApproval") {
            world.annotate(task, APPROVE, "x, y, x/canary, y/canary");
        }
        if world.tasks[task].state.brakes.paused {
            world.unannotate(task, PAUSED);
        }
        if world.tasks[task].state.policy.is_err() {
            world.set_policy(task, json!({"timeouts": {"attempt": "20s", "unknown": "1m"}}));
        }
    }
}

#[test]
fn the_promises_hold_under_faults_and_every_task_ends_with_one_operator() {
    simulate(1);
}

#[test]
fn the_promises_hold_under_faults_and_every_task_ends_with_two_operators() {
    simulate(2);
}

fn simulate(operators: usize) {
    explore(3_000, scenario(operators), |scenario| {
        let mut world = scenario.play();
        // A restart that hangs leaves its pod down, so once is not enough.
        for _ in 0..60 {
            heal(&mut world);
            world.run_for(mins(2));
            assert!(world.rounds < 20_000, "the planner is busy for ever: {:#?}", world.statuses());
        }
        assert!(world.is_done(), "a task hangs: {:#?}", world.statuses());
        world.faults.clear();
        let writes = world.writes;
        (0..2).for_each(|operator| world.crash_for(operator, secs(1)));
        world.finish();
        assert_eq!(world.writes, writes, "an idle operator writes");
        (0..world.tasks.len()).for_each(|task| world.check_cleanup(task));
        for task in world.tasks.iter().filter(|task| task.state.deleted.is_none()) {
            assert!(task.status.phase.is_some_and(Phase::is_final));
            assert!(!world.holders().contains(&*task.state.id.name), "the claim outlives its task");
        }
    });
}
