//! The promise that an exclusive task works alone, and that only a repair passes one that is idle.

use super::effects::Effect;
use super::world::World;
use crate::ledger::{Part, Run};

impl World {
    /// Whether work of the task has reached a pod that it has not let go of.
    pub fn has_pod_in_hand(&self, number: usize) -> bool {
        let task = &self.tasks[number];
        let run = task.state.run().filter(|_| task.is_active() && task.end().is_none());
        run.filter(|run| run.part == Part::Work).is_some_and(|run| {
            let is_touched = |&at: &usize| self.work().any(|e| e.is_at(number, run.job(), at));
            run.slots.keys().any(is_touched)
        })
    }

    /// Whether all commands of the task's run say that they change nothing.
    pub fn only_reads(&self, number: usize) -> bool {
        self.tasks[number].state.run().is_some_and(|run| self.reads(run))
    }

    fn reads(&self, run: &Run) -> bool {
        run.plan.jobs().all(|(job, _)| self.commands[&job.command].job.read_only)
    }

    /// The running tasks that `run` cannot work beside.
    fn rivals(&self, number: usize, run: &Run) -> impl Iterator<Item = usize> {
        (0..self.tasks.len()).filter(move |&other| {
            let task = &self.tasks[other];
            let rival = task.state.run().filter(|_| task.is_active() && task.end().is_none());
            let excludes = |it: &Run| (it.plan.exclusive || run.plan.exclusive) && !self.reads(it);
            other != number && !self.reads(run) && rival.is_some_and(excludes)
        })
    }

    pub fn check_admission(&self, task: usize, run: &Run) {
        let repairs = self.commands[&run.plan.job(0).unwrap().0.command].job.repair;
        // An urgent task is admitted at once, and only its work waits.
        let is_routine = |task: usize| !self.tasks[task].state.is_urgent;
        for other in self.rivals(task, run).filter(|&other| is_routine(task) && is_routine(other)) {
            assert!(repairs, "t{task} is no repair, and was admitted beside t{other}");
            assert!(!self.has_pod_in_hand(other), "t{task} was admitted while t{other} worked");
        }
    }

    pub fn check_exclusion(&self, new: &Effect, run: &Run) {
        for other in self.rivals(new.task, run) {
            let works = self.has_pod_in_hand(other) || self.beside(new).any(|e| e.task == other);
            assert!(!works, "t{} and t{other} have work in flight at once", new.task);
        }
    }
}
