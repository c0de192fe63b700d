//! Commands whose features are drawn one by one, so that every pair of them meets.

use proptest::bool::weighted as chance;
use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;

use super::super::prelude::*;
use super::{PODS, ZONES};
use crate::ledger::Impact;

/// What a command does.
#[derive(Clone, Debug)]
struct Shape {
    /// Each with whether it is repeatable.
    steps: Vec<(Mode, bool)>,
    /// Each with the step that it belongs to.
    cleanup: Vec<(Role, Mode, usize)>,
    scope: Scope,
    repair: bool,
    rolls: bool,
    read_only: bool,
}

/// What decides when each pod has its turn.
#[derive(Clone, Debug)]
struct Turns {
    gated: bool,
    needs_health: bool,
    guards: Vec<(usize, &'static str, Verdict)>,
    /// For a live order.
    leader: Option<&'static str>,
    one_pod: bool,
    approval: bool,
}

fn sometimes<S: Strategy>(odds: f64, item: S, most: usize) -> impl Strategy<Value = Vec<S::Value>> {
    weighted(odds, vec(item, 1..=most)).prop_map(Option::unwrap_or_default)
}

fn shape() -> impl Strategy<Value = Shape> {
    use Mode::{Blocking, Drain, Kill, Polled, Restart};
    let step = || (select(&[Polled, Blocking, Restart, Restart, Kill, Drain][..]), any::<bool>());
    let steps = prop_oneof![3 => vec(step(), 1), 2 => vec(step(), 2..4)];
    let role = select(&[Role::Finally, Role::Finally, Role::OnFailure][..]);
    let cleanup = sometimes(0.35, (role, select(&[Polled, Blocking][..]), 0..3_usize), 2);
    let scope = prop_oneof![8 => Just(Scope::Pod), 1 => Just(Scope::Set), 1 => Just(Scope::Target)];
    (steps, cleanup, scope, chance(0.25), chance(0.2), chance(0.25)).prop_map(
        |(steps, cleanup, scope, repair, rolls, read_only)| Shape {
            steps,
            cleanup,
            scope,
            repair,
            rolls,
            read_only,
        },
    )
}

fn turns() -> impl Strategy<Value = Turns> {
    let answers = [Verdict::Guarded, Verdict::Skip, Verdict::StartOver, Verdict::Error];
    let answer = select(answers.map(|answer| answer("why".to_owned())).to_vec());
    let guards = sometimes(0.35, (0..3_usize, select(&PODS[..]), answer), 3);
    let flags = [0.5, 0.3, 0.06, 0.08].map(chance);
    (flags, guards, weighted(0.3, select(&PODS[..]))).prop_map(
        |([gated, needs_health, one_pod, approval], guards, leader)| Turns {
            gated,
            needs_health,
            guards,
            leader,
            one_pod,
            approval,
        },
    )
}

pub fn command() -> impl Strategy<Value = Command> {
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
    let others = ["db", "selected-pods", "before", "after"];
    let subject = select([&PODS[..], &PODS, &ZONES, &others].concat());
    let script = vec((subject, outcome, chance(0.25)), 0..6);
    (shape(), turns(), any::<[bool; 5]>(), select(&[10, 700][..]), script).prop_map(
        |(
            shape,
            turns,
            [recoverable, cancellable, lingers, unlabels, no_hooks],
            gate_millis,
            script,
        )| {
            let mut command = Command { recoverable, cancellable, unlabels, ..shape.command() };
            turns.apply(&mut command);
            command.job.no_hooks = no_hooks;
            (command.takes, command.lingers) = (secs(1) / 2, secs(lingers.into()) / 4);
            command.gate_takes = Duration::from_millis(gate_millis);
            for (subject, outcome, in_cleanup) in script {
                let subject = [subject, if in_cleanup { " cleanup" } else { "" }].concat();
                command.on(&subject, &[outcome]);
            }
            command
        },
    )
}

impl Shape {
    fn command(self) -> Command {
        let (mut modes, repeatable): (Vec<_>, Vec<_>) = self.steps.into_iter().unzip();
        let rolls = self.rolls && self.scope == Scope::Pod;
        if rolls && !modes.contains(&Mode::Restart) {
            *modes.last_mut().unwrap() = Mode::Restart;
        }
        let mut command = Command::new(&modes);
        (command.job.scope, command.job.repair) = (self.scope, self.repair);
        for (step, repeatable) in command.job.steps.iter_mut().zip(repeatable) {
            step.repeatable = repeatable;
        }
        for (role, mode, step) in self.cleanup {
            command.cleans_up(role, mode).job.steps.last_mut().unwrap().undoes = step % modes.len();
        }
        // No author drains a pod and leaves it so.
        if modes.contains(&Mode::Drain) && !undrains(&command) {
            command.cleans_up(Role::Finally, Mode::Blocking);
        }
        if rolls {
            command.roll();
        }
        command.job.read_only = self.read_only && !command.job.is_disruptive();
        command
    }
}

fn undrains(Command { job, .. }: &Command) -> bool {
    job.steps.iter().any(|step| step.role == Role::Finally)
        || job.impact(job.work_steps() - 1) == Impact::Harmless
}

impl Turns {
    fn apply(self, command: &mut Command) {
        for (step, pod, answer) in self.guards {
            command.guards(step % command.job.work_steps(), pod, &[answer]);
        }
        command.gate = if self.gated { Verdict::Open } else { Verdict::Ungated };
        // A repair behind such a gate would wait for itself, by its author's wish.
        command.needs_health = self.gated && self.needs_health && !command.job.repair;
        let on_pods = command.job.scope == Scope::Pod;
        command.job.live_order = on_pods && self.leader.is_some();
        (command.job.one_pod, command.job.approval) = (on_pods && self.one_pod, self.approval);
        command.leader = self.leader.map(str::to_owned);
    }
}
