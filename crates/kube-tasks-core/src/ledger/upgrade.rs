//! Finds a planned step in the work that its command gives now, which an upgrade may have changed.

use super::{Impact, JobPlan, Role, StepPlan};

/// What tells a step from the others of its job.
#[derive(PartialEq, Eq)]
enum Identity<'a> {
    Name(&'a str),
    Executor(u32),
    None,
}

impl JobPlan {
    /// The name of a step that its author has not named.
    pub fn default_step_name(&self, step: usize) -> String {
        match step.checked_sub(self.work_steps()) {
            Some(step) => format!("cleanup step {}", step + 1),
            None => format!("step {}", step + 1),
        }
    }

    fn given_name(&self, step: usize) -> Option<&str> {
        self.step_name(step).filter(|name| *name != self.default_step_name(step))
    }

    fn identity(&self, step: usize) -> Identity<'_> {
        let executor = self.steps.get(step).and_then(|step| step.executor);
        let unnamed = executor.map_or(Identity::None, Identity::Executor);
        self.given_name(step).map_or(unnamed, Identity::Name)
    }

    /// The steps of the work, or else those of the cleanup.
    fn part(&self, role: Role) -> Vec<usize> {
        let is_in = |step: &usize| (self.steps[*step].role == Role::Work) == (role == Role::Work);
        (0..self.steps.len()).filter(is_in).collect()
    }

    /// The step of `other` that has the identity of `step`, in the same part. Several of one identity
    /// correspond in their order, as long as they are as many.
    fn twin(&self, step: usize, other: &Self) -> Option<usize> {
        let (role, identity) = (self.steps.get(step)?.role, self.identity(step));
        let alike = |job: &Self| {
            Vec::from_iter(job.part(role).into_iter().filter(|&it| job.identity(it) == identity))
        };
        let (ours, theirs) = (alike(self), alike(other));
        let place = ours.iter().position(|&it| it == step)?;
        (ours.len() == theirs.len()).then(|| theirs[place])
    }

    /// The steps of `current` that do what was planned as `step`.
    ///
    /// A step of the work is found by its name, or without one by its executor's type and then by its
    /// place. Cleanup is owed whatever has changed, and is safe when there is nothing to undo. So one
    /// that is not found stands for all cleanup that the plan does not know.
    pub fn locate(&self, step: usize, current: &Self) -> Result<Vec<usize>, String> {
        let name = self.step_name(step).map_or_else(|| self.default_step_name(step), Into::into);
        let name = if self.given_name(step).is_some() { format!("the step {name}") } else { name };
        let gone = || format!("since an upgrade, the command no longer has {name}");
        let StepPlan { role, impact, .. } = *self.steps.get(step).ok_or_else(gone)?;
        let (planned, offered) = (self.part(role), current.part(role));
        let is_new = |other: &usize| current.twin(*other, self).is_none();
        let found: Vec<usize> = match self.twin(step, current) {
            _ if self.scope != current.scope => Vec::new(),
            Some(twin) => vec![twin],
            None if role == Role::Work => {
                let is_unnamed = self.given_name(step).and(current.given_name(step)).is_none();
                let in_place = planned.len() == offered.len() && is_unnamed;
                Vec::from_iter(Some(step).filter(|step| in_place && is_new(step)))
            }
            None => {
                // What is meant for a failure must not follow a success.
                let fits = |&it: &usize| role == Role::OnFailure || current.steps[it].role == role;
                let new: Vec<usize> = offered.into_iter().filter(is_new).filter(fits).collect();
                let lost: Vec<usize> =
                    planned.into_iter().filter(|&it| self.twin(it, current).is_none()).collect();
                match lost.iter().position(|&it| it == step).filter(|_| lost.len() == new.len()) {
                    Some(place) => vec![new[place]],
                    None => new,
                }
            }
        };
        // The engine has made no room for a step that was planned as harmless.
        let disrupts = |&other: &usize| current.impact(other) > Impact::Harmless;
        if impact == Impact::Harmless && found.iter().any(disrupts) {
            return Err(format!("since an upgrade, {name} is disruptive"));
        }
        if found.is_empty() { Err(gone()) } else { Ok(found) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Steps are like `drain`, or a digit for an unnamed one of that executor. `+` marks cleanup.
    fn job(steps: &str) -> JobPlan {
        let step = |word: &str| {
            let role = if word.starts_with('+') { Role::Finally } else { Role::Work };
            let (word, executor) =
                (word.trim_start_matches('+'), word.trim_start_matches('+').parse());
            let name = if executor.is_ok() || word == "?" { "" } else { word };
            StepPlan { name: name.into(), role, executor: executor.ok(), ..StepPlan::default() }
        };
        JobPlan { steps: steps.split(' ').map(step).collect(), ..JobPlan::default() }
    }

    fn located(old: &str, new: &str) -> Vec<Option<Vec<usize>>> {
        let (old, new) = (job(old), job(new));
        (0..old.steps.len()).map(|step| old.locate(step, &new).ok()).collect()
    }

    #[test]
    fn unnamed_steps_are_found_by_their_executors_and_then_by_their_places() {
        let one = |step| Some(vec![step]);
        assert_eq!(located("1 2 3", "1 3 2"), [one(0), one(2), one(1)]);
        assert_eq!(located("1 2", "7 1 2"), [one(1), one(2)]);
        assert_eq!(located("1 2", "8 drain"), [one(0), one(1)]);
        assert_eq!(located("1 2", "2 9"), [None, one(0)]);
        // Closures of one function look alike, and older ledgers have no executors.
        assert_eq!(located("1 1 +1", "1 1 1 +1"), [None, None, one(3)]);
        assert_eq!(located("? ? +? +?", "1 2 +3 +4"), [one(0), one(1), one(2), one(3)]);
        assert_eq!(located("1 +1", "1 +1 +1"), [one(0), Some(vec![1, 2])]);
    }

    #[test]
    fn a_step_that_has_become_disruptive_does_not_run() {
        let mut new = job("flush");
        new.steps[0].impact = Impact::Disrupts;
        let refusal = job("flush").locate(0, &new).unwrap_err();
        assert_eq!(refusal, "since an upgrade, the step flush is disruptive");
    }
}
