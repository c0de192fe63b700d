//! What a task would do, told by the checks that a real run makes.

use super::budget::Own;
use super::clearance::Ask;
use super::runner::Runner;
use super::task_planner::TaskPlanner;
use super::{Proposal, Verdict};
use crate::ledger::{End, Ledger, Part, Run, Scope};
use crate::{Reason, format, limits};

/// How many batches of a job are spelt out.
const BATCHES: usize = 100;

/// Ends the task with its report, once the first gate has answered.
pub(super) fn report(planner: &mut TaskPlanner<'_, '_>, proposal: Proposal, ledger: &mut Ledger) {
    let Proposal { plan, warnings, blockers: refusals, .. } = proposal;
    let mut run = Run::new(plan.clone(), planner.now);
    let mut blockers = Vec::new();
    if let Some(start) = planner.rules.not_before.filter(|&start| start > planner.now) {
        blockers.push(format!("it starts no earlier than {}", format::time(start)));
    }
    blockers.extend(planner.holds().into_iter().map(|(_, message, _)| message));
    blockers.extend(planner.blocker().map(|blocker| format!("it would wait for {blocker}")));

    let mut lines: Vec<String> = warnings.into_iter().map(|warning| warning.message).collect();
    for (index, (job, roster)) in plan.jobs().enumerate() {
        run.part = Part::Work;
        let mut runner = Runner::new(planner, &mut run, job, roster);
        let batches = runner.batches();
        if let Some(&first) = batches.iter().flatten().next() {
            if index == 0 {
                let ask = Ask { gate: true, census: job.disruptive };
                let Some(clearance) = runner.ask(first, ask) else { return };
                if let Verdict::Closed(why) | Verdict::Error(why) = clearance.verdict {
                    blockers.push(format!("the gate holds {}: {why}", runner.subject(first)));
                }
            }
            blockers.extend(
                runner.budget_violation(first, None, Own::Counted).filter(|_| job.disruptive),
            );
        }
        blockers.extend(runner.absentees(&batches));
        lines.extend(runner.describe(&batches));
        run.begin_next_job();
    }

    blockers.extend(refusals);
    let mut seen = std::collections::BTreeSet::new();
    blockers.retain(|blocker| seen.insert(blocker.clone()));
    let verdict = match blockers.as_slice() {
        [] => "nothing blocks it now".to_owned(),
        blockers => format!("blocked now:\n  {}", blockers.join("\n  ")),
    };
    let report = format!("dry run, nothing was done; {verdict}\n{}", lines.join("\n"));
    let message = format::fit(&report, limits::REPORT_BYTES);
    ledger.end = Some(End { at: planner.now, reason: Reason::DryRun, message });
}

impl Runner<'_, '_, '_> {
    /// The positions that would be in flight together, if all took equally long.
    fn batches(&self) -> Vec<Vec<usize>> {
        let budget = if self.job.disruptive { self.budget() } else { usize::MAX };
        let mut batches: Vec<Vec<usize>> = Vec::new();
        let behind = |&at: &usize| self.next_pending(self.span(at).end);
        let pending = std::iter::successors(self.next_pending(0), behind);
        let mut order = self.broken_pods();
        order.extend(pending.filter(|&position| !self.is_broken(position)));
        order.retain(|&position| !self.is_skipped(position));
        for (planned, position) in order.into_iter().enumerate() {
            match batches.last_mut() {
                Some(batch)
                    if batch.len() < self.limit(planned - batch.len()).min(budget)
                        && (!self.planner.rules.one_zone
                            || self.group(batch[0]) == self.group(position)) =>
                {
                    batch.push(position);
                }
                _ => batches.push(vec![position]),
            }
        }
        batches
    }

    fn absentees(&self, batches: &[Vec<usize>]) -> Option<String> {
        let absent: Vec<String> = (batches.iter().flatten())
            .filter_map(|&position| {
                let (_, state) = self.absence(position, !self.job.repair)?;
                Some(format!("{} is {state}", self.pod(position)))
            })
            .collect();
        (!absent.is_empty()).then(|| format::list(absent))
    }

    fn describe(&self, batches: &[Vec<usize>]) -> Vec<String> {
        let (job, rules) = (self.job, self.planner.rules);
        let how = match job.scope {
            Scope::Pod => format!("on {}", format::count(batches.concat().len(), "pod")),
            Scope::Set => {
                "on one StatefulSet at a time; gates and brakes apply only between sets".to_owned()
            }
            Scope::Target => "once, on the target".to_owned(),
        };
        let mut lines = vec![format!("job {} runs {} {how}", job.name, job.command)];
        let mut done = 0;
        for (number, batch) in batches.iter().enumerate().take(BATCHES) {
            let names: Vec<&str> = batch.iter().map(|&position| self.subject(position)).collect();
            let mut line = format!("  {}. {}", number + 1, names.join(", "));
            let zone = self.group(batch[0]);
            if job.scope == Scope::Pod && rules.one_zone && !zone.is_empty() {
                line.push_str(&format!(" (zone {zone})"));
            }
            let before = done;
            done += batch.iter().map(|&position| self.span(position).len()).sum::<usize>();
            if (before + 1..=done).contains(&rules.canary_pods) && number + 1 < batches.len() {
                line.push_str(&format!(", then a soak of {}", format::duration(rules.soak)));
            }
            lines.push(line);
        }
        if batches.len() > BATCHES {
            lines.push(format!("  and {} more batches", batches.len() - BATCHES));
        }
        lines
    }
}
