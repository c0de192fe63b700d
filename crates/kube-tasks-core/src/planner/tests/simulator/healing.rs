//! The end of the faults, and the person who does all that a task may wait for.
//!
//! A broken pod that a repair is there to mend is left to that repair.

use super::super::cluster::{BAD_TEMPLATE, TARGET, place_of};
use super::super::prelude::*;
use super::super::world::Task;
use super::ZONES;

/// As a careful person does: ends what still runs on each pod that was left out, undoes its drain, and
/// removes its record only once it serves.
fn put_pods_back(world: &mut World) {
    let now = world.now;
    for pod in world.left().map(|left| left.pod.clone()).collect::<Vec<_>>() {
        let (place, holders) = (place_of(&pod), world.leases.values().flat_map(|it| &it.1.holders));
        let is_active = |uid| world.tasks.iter().any(|it| it.state.id.uid == uid && it.is_active());
        if holders.into_iter().any(|it| it.pods.contains(&pod) && is_active(&*it.task.uid)) {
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
        if [TARGET, "selected-pods"].contains(&&*place)
            || !world.cluster.wants(&place)
            || world.cluster.is_up(&place, now)
        {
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

/// Whether the job that the task is at, or would begin with, has yet to replace this broken pod.
fn would_mend(world: &World, number: usize, pod: &str) -> bool {
    let task = &world.tasks[number];
    let run = task.state.run();
    let planned = run.and_then(|run| run.plan.job(run.job()));
    let command = &world.commands[planned.map_or(&task.jobs[0], |(job, _)| &job.command)];
    let job = &command.job;
    let mends = job.repair && job.scope == Scope::Pod && command.steps.contains(&Mode::Restart);
    let is_next = match run.zip(planned) {
        Some((run, (_, roster))) => {
            let position = roster.members().iter().position(|member| member.name == pod);
            position.is_some_and(|at| run.states.as_slice()[at].is_none())
        }
        // Whoever has it wait for another task has put that one first.
        None => task.is_active() && task.policy["after"].is_null() && world.prepare(number).is_ok(),
    };
    mends
        && is_next
        && !job.one_pod
        && task.is_active()
        && world.targets(number, pod)
        && (!command.rolls || world.cluster.is_behind(pod))
}

fn is_left_to_a_repair(world: &World, pod: &str) -> bool {
    // A task that has a pod half way lets nothing pass, and waits for a person.
    let is_free = |task| (0..world.tasks.len()).all(|it| it == task || !world.has_pod_in_hand(it));
    (0..world.tasks.len()).any(|task| would_mend(world, task, pod) && is_free(task))
}

fn heal_cluster(world: &mut World) {
    if world.cluster.frozen.is_some() {
        world.change(|cluster| cluster.frozen = None);
    }
    for set in ZONES {
        if world.cluster.sets[set].template.0 == BAD_TEMPLATE {
            world.set_template(set, 0);
        }
    }
    for place in world.cluster.wanted().collect::<Vec<_>>() {
        let name = world.pod_in(&place);
        let pod = world.cluster.pods.get(&name);
        if pod.is_none_or(|pod| pod.up_at.is_none() && !is_left_to_a_repair(world, &name)) {
            world.recreate_pod(&place);
        }
    }
    put_pods_back(world);
}

/// Whether its `after` names a task that has never existed, or that it cannot have heard of.
fn waits_in_vain(world: &World, task: &Task) -> bool {
    let exists = |name| world.tasks.iter().any(|it| it.state.id.name == name && !it.removed);
    task.policy["after"][0].as_str().is_some_and(|name| !exists(name))
        && !task.outlived_prerequisite
}

/// Removes what a task may wait on for ever. It wakes an operator only by a real change.
pub fn heal(world: &mut World) {
    heal_cluster(world);
    for command in world.commands.values_mut() {
        if command.gate != Verdict::Ungated {
            command.gate = Verdict::Open;
        }
        (command.deferred, command.guarded) = Default::default();
    }
    for task in 0..world.tasks.len() {
        let awaits = world.status(task).waiting.iter().any(|it| it.reason == "AwaitingApproval");
        if let Some(run) = world.tasks[task].state.run().filter(|_| awaits) {
            world.annotate(task, APPROVE, &run.approval_stop());
        }
        if world.tasks[task].state.brakes.paused {
            world.unannotate(task, PAUSED);
        }
        if world.tasks[task].state.policy.is_err() {
            world.set_policy(task, json!({"timeouts": {"attempt": "20s", "unknown": "1m"}}));
        }
        if world.tasks[task].is_active() && waits_in_vain(world, &world.tasks[task]) {
            let mut policy = world.tasks[task].policy.clone();
            policy["after"].take();
            world.set_policy(task, policy);
        }
    }
}
