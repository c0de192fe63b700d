//! The tasks, and what people and faults do while they run.

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;

use super::super::cluster::BAD_TEMPLATE;
use super::super::prelude::*;
use super::{COMMANDS, PODS, ZONES};

/// Seconds that outlast every deadline of [`policy`].
const LONG: u64 = 400;

#[derive(Clone, Debug)]
pub struct Submission {
    operator: usize,
    jobs: Vec<&'static str>,
    policy: Value,
    is_run: bool,
    is_urgent: bool,
}

#[derive(Clone, Debug)]
pub enum Action {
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
    Template(&'static str, u32),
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
    /// Each dry run is edited to be a real one, and each real one that has ended to be dry.
    FlipDryRuns,
    Supersede(usize),
    /// The tasks that have ended reach their TTL.
    Expire,
}

fn policy() -> impl Strategy<Value = Value> {
    let rarely = |value: Value| weighted(0.15, Just(value));
    let limits = (1..4, select(&[1, 1, 2, 3][..]), 0..3, 0..3, 0..2);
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
        weighted(0.08, Just(true)),
        // Longer than any probe lags, as an honest one is.
        rarely(json!("35s")),
        select(&["20s", "20s", "50s"][..]),
    );
    let after = weighted(0.15, select(&["t0", "t0", "t1", "t2"][..]).prop_map(|task| [task]));
    let shards = weighted(0.4, select(&["set", "row"][..]));
    (limits, options, after, shards).prop_map(|(limits, options, after, shards)| {
        let (in_flight, unavailable, failures, retries, priority) = limits;
        let (concurrency, zones, canary, pause, gate, task, dry_run, settle, attempt) = options;
        json!({
            "maxInFlight": in_flight, "maxUnavailable": unavailable, "stopAfterFailures": failures,
            "retries": retries, "priority": priority, "concurrencyPolicy": concurrency,
            "zonePolicy": zones, "canary": canary, "pauseBetweenPods": pause, "dryRun": dry_run,
            "settle": settle, "after": after, "shardLabel": shards,
            "timeouts": {
                "attempt": attempt, "grace": "10s", "pod": "30s", "unknown": "1m", "cleanup": "40s",
                "gate": gate, "task": task,
            },
        })
    })
}

pub fn submission(operators: usize) -> impl Strategy<Value = Submission> {
    let jobs = |count| vec(select(&COMMANDS[..]), count);
    let kind = (prop::bool::weighted(0.3), prop::bool::weighted(0.2));
    (0..operators, prop_oneof![4 => jobs(1), 1 => jobs(2)], policy(), kind).prop_map(
        |(operator, jobs, policy, (is_run, is_urgent))| Submission {
            operator,
            jobs,
            policy,
            is_run,
            is_urgent,
        },
    )
}

pub fn fault() -> impl Strategy<Value = Fault> {
    let delay = || select(&[6, 6, 20][..]).prop_map(secs);
    prop_oneof![
        5 => select(&[Fault::Refuse, Fault::Refuse, Fault::CrashBefore, Fault::CrashAfter][..]),
        1 => Just(Fault::Unclear),
        1 => delay().prop_map(Fault::Slow),
        1 => delay().prop_map(Fault::SlowReply),
    ]
}

pub fn lag() -> impl Strategy<Value = Duration> {
    select(&[0, 0, 1, 30][..]).prop_map(secs)
}

pub fn action(operators: usize) -> impl Strategy<Value = Action> {
    let (pod, command, task) = (|| select(&PODS[..]), || select(&COMMANDS[..]), || 0..4_usize);
    let verdicts = vec![Verdict::Open, Verdict::Closed("no".into()), Verdict::Error("500".into())];
    let brakes = vec![(PAUSED, "true"), (PAUSED, "false"), (CANCEL, "true"), (CANCEL, "abandon")];
    let policy = prop_oneof![4 => policy(), 1 => Just(json!({"maxInFlight": "typo"}))];
    prop_oneof![
        3 => submission(operators).prop_map(Action::Submit),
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
        4 => (select(&ZONES[..]), select(&[0, 1, 1, 2, BAD_TEMPLATE][..]))
            .prop_map(|(set, template)| Action::Template(set, template)),
        2 => (select(&ZONES[..]), select(&[0, 0, 1, 2, 3, 4][..])).prop_map(|(set, size)| Action::Scale(set, size)),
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
        1 => Just(Action::FlipDryRuns),
        2 => task().prop_map(Action::Supersede),
        1 => Just(Action::Expire),
    ]
}

pub fn act(world: &mut World, action: Action) {
    let tasks = world.tasks.len();
    world.tell(|| format!("{action:?}"));
    match action {
        Action::Submit(task) => {
            let number = world.submit_to(task.operator, &task.jobs, task.policy);
            world.tasks[number].state.is_run = task.is_run;
            world.tasks[number].state.is_urgent = task.is_urgent;
        }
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
        Action::Template(set, template) => world.set_template(set, template),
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
        Action::FlipDryRuns => {
            for task in 0..tasks {
                let mut policy = world.tasks[task].policy.clone();
                let was_dry = policy["dryRun"] == true;
                policy["dryRun"] = (!was_dry).into();
                if was_dry || !world.tasks[task].is_active() {
                    world.set_policy(task, policy);
                }
            }
        }
        Action::Supersede(from) => {
            let mut all = (from..from + tasks).map(|task| task % tasks);
            let is_open = |&task: &usize| {
                world.tasks[task].state.is_run && world.status(task).completion_time.is_none()
            };
            all.find(is_open).into_iter().for_each(|run| world.supersede(run));
        }
        Action::Expire => (0..tasks).for_each(|task| world.expire(task)),
    }
}
