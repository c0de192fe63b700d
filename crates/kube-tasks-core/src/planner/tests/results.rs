//! The promise that a success is true: of each planned pod, of a roll, and of a prerequisite.

use std::time::Duration;

use super::cluster::{place_of, set_of, shard_of};
use super::world::{World, mins};
use crate::Reason;
use crate::ledger::{Run, Scope};

/// A roll's last look may be this old by the time that a slow write has stored its end.
const LAST_LOOK: Duration = mins(1);

impl World {
    /// Judges a write of a task that had not started.
    pub fn check_prerequisites(&self, number: usize, starts: bool, end: Option<Reason>) {
        let task = &self.tasks[number];
        let named = task.policy["after"].as_array().into_iter().flatten();
        let mut ends = named.map(|name| {
            let name = name.as_str().unwrap().trim();
            self.tasks.iter().find(|it| it.state.id.name == name).and_then(|it| it.end())
        });
        if end == Some(Reason::PrerequisiteFailed) {
            let has_failed = ends.any(|end| end.is_some_and(|end| end != Reason::Succeeded));
            assert!(has_failed, "t{number} blames a prerequisite that has not failed");
        } else if (starts || end == Some(Reason::Succeeded)) && task.state.brakes.rerun.is_none() {
            for end in ends {
                assert!(end == Some(Reason::Succeeded), "t{number} ran after a task's {end:?}");
            }
        }
    }

    /// Whether a person or a handler has said to leave the pod at `position` out.
    fn was_skipped(&self, number: usize, run: &Run, job: usize, position: usize) -> bool {
        let (task, (plan, roster)) = (&self.tasks[number], run.plan.job(job).unwrap());
        let span = match plan.scope {
            Scope::Set => roster.group_at(position),
            _ => position..position + 1,
        };
        let by_person = roster.members()[span.clone()].iter().any(|pod| {
            task.ever_skipped.contains(&pod.name)
                || (plan.scope == Scope::Set && task.ever_skipped.contains(&*pod.group))
        });
        by_person
            || task.guarded_off.contains(&(job, span.start))
            || self.work().any(|e| e.is_at(number, job, span.start) && e.is_skipped())
    }

    fn was_taken_away(&self, pod: &str) -> bool {
        self.cluster.taken_away.contains(pod) || self.cluster.taken_away.contains(&place_of(pod))
    }

    /// A restart spares the pod of a node that would take no other.
    fn was_spared(&self, run: &Run, job: usize, pod: &str) -> bool {
        run.plan.job(job).unwrap().0.replaces_from(0)
            && self.cluster.ever_tainted.contains(&place_of(pod))
    }

    /// Notes what a roll leaves outdated as it ends its last pass.
    pub fn note_outdated(&mut self, task: usize, run: &Run) {
        let (job, roster) = run.plan.job(run.job()).unwrap();
        let goes_on = run.plan.job(run.job() + 1).is_some_and(|(next, _)| next.repeats > 0);
        if !self.commands[&job.command].rolls || job.one_pod || goes_on {
            return;
        }
        let last_start = self.work().filter(|e| e.task == task).map(|e| e.started).max();
        let is_known = |pod: &str| {
            let changed = self.cluster.sets[set_of(pod)].template.1;
            Some(changed) < last_start || changed + LAST_LOOK < self.now
        };
        let is_excused = |pod: &str| {
            let position = roster.members().iter().position(|member| member.name == pod);
            position.is_some_and(|at| self.was_skipped(task, run, run.job(), at))
                || self.was_spared(run, run.job(), pod)
        };
        let pods = self.cluster.pods.keys().filter(|pod| {
            let is_outdated = self.targets(task, pod) && self.cluster.is_behind(pod);
            is_outdated && is_known(pod) && !is_excused(pod)
        });
        let pods: Vec<_> = pods.cloned().collect();
        self.tasks[task].left_behind.extend(pods);
    }

    pub fn check_success(&self, task: usize, run: &Run, message: &str) {
        let outdated = &self.tasks[task].left_behind;
        assert!(outdated.is_empty(), "t{task} succeeded, and left {outdated:?} outdated");
        for (index, (job, roster)) in run.plan.jobs().enumerate() {
            let has_had_work = |&position: &usize| {
                let is_set = job.scope == Scope::Set;
                let at = if is_set { roster.group_at(position).start } else { position };
                (0..job.work_steps()).all(|step| self.has_done(task, index, at, step))
            };
            let (done, others): (Vec<_>, Vec<_>) =
                (0..roster.members().len()).partition(has_had_work);
            if job.one_pod {
                let shard =
                    |at: &usize| shard_of(self.shard_label(task, job), &roster.members()[*at].name);
                for own in done.iter().chain(&others).map(shard) {
                    let done = Vec::from_iter(done.iter().filter(|at| shard(at) == own));
                    let chosen =
                        done.iter().filter(|&&&at| !self.was_skipped(task, run, index, at));
                    let staying =
                        chosen.filter(|&&&at| !self.was_taken_away(&roster.members()[at].name));
                    assert!(
                        !done.is_empty() && staying.count() < 2,
                        "t{task} ran on {done:?}, not one pod of shard {own:?}"
                    );
                }
                continue;
            }
            let has_reached_a_pod = !done.is_empty()
                || self.tasks[task].guarded_off.iter().any(|&(job, _)| job == index)
                || self.work().any(|e| (e.task, e.job) == (task, index) && e.is_skipped());
            // What a roll has passed over is judged by the pods that are outdated.
            for position in others.into_iter().filter(|_| !self.commands[&job.command].rolls) {
                let pod = &roster.members()[position].name;
                let is_excused = self.was_skipped(task, run, index, position)
                    || (self.was_taken_away(pod) && has_reached_a_pod)
                    || (self.was_spared(run, index, pod) && message.contains("not covered"));
                assert!(is_excused, "t{task} succeeded without {pod} in job {index}: {message}");
            }
        }
    }
}
