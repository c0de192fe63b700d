//! What a task would do, told by the checks that a real run makes.

use crate::ledger::{End, Ledger, Part, Run, Scope};
use crate::planner::call::{Proposal, Question, Verdict};
use crate::planner::job::JobPlanner;
use crate::planner::memory::Lane;
use crate::planner::scheduling::budget::Budget;
use crate::planner::scheduling::presence;
use crate::planner::task::TaskPlanner;
use crate::planner::{questions, queue};
use crate::{Reason, format, limits};

/// How many batches of a job are spelt out.
const BATCHES: usize = 100;

/// The end of the task with its report, once the first gate has answered.
pub(super) fn report(task: &mut TaskPlanner, ledger: &Ledger, proposal: Proposal) -> Option<End> {
    let Proposal { plan, warnings, blockers: refusals, .. } = proposal;
    task.is_read_only = plan.is_read_only();
    let mut run = Run::new(plan.clone(), task.now);
    let mut blockers = Vec::new();
    if let Some(start) = task.policy.not_before.filter(|&start| start > task.now) {
        blockers.push(format!("it starts no earlier than {}", format::time(start)));
    }
    match super::pending_prerequisites(task, &mut ledger.clone()) {
        Ok(tasks) => blockers.extend(tasks.map(|tasks| format!("it would wait for {tasks}"))),
        Err(end) => blockers.push(end.message),
    }
    blockers.extend(task.brakes().into_iter().map(|(_, message, _)| message));
    blockers.extend(queue::blocker(task).map(|blocker| format!("it would wait for {blocker}")));

    let mut lines: Vec<String> = warnings.into_iter().map(|warning| warning.message).collect();
    for (index, planned) in plan.jobs().enumerate() {
        run.part = Part::Work;
        let job = &mut JobPlanner::new(task, &mut run, planned);
        let batches = batches(job);
        if let Some(&first) = batches.iter().flatten().next() {
            job.shard = Some(job.roster.shard_at(first));
            let question =
                Question { gate: true, pods: job.plan.is_disruptive(), ..Question::default() };
            if index == 0
                && let Verdict::Closed(why) | Verdict::Error(why) =
                    questions::ask(job, Lane::Shared(0), Some(first), question)?.verdict
            {
                blockers.push(format!("the gate holds {}: {why}", job.subject(first)));
            }
            // The first pod may be the very one that is left out, and then it holds the second.
            let second =
                batches.iter().flatten().find(|&&at| at != first && job.within().contains(&at));
            let left_out =
                || Budget::new(job, *second?).violation().filter(|it| it.0 == Reason::PodLeftOut);
            let violation = Budget::new(job, first).violation().or_else(left_out);
            blockers.extend(violation.filter(|_| job.plan.is_disruptive()).map(|(_, why)| why));
        }
        blockers.extend(absentees(job, &batches));
        blockers.extend(
            job.plan.empty_shards.iter().map(|shard| format!("no pod of shard {shard} matches")),
        );
        lines.extend(describe(job, &batches));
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
    Some(End { at: task.now, reason: Reason::DryRun, message })
}

/// The positions that would be in flight together, if all took equally long.
fn batches(job: &mut JobPlanner) -> Vec<Vec<usize>> {
    let (mut batches, mut planned) = (Vec::<Vec<usize>>::new(), 0);
    // The first batch that may have room, and how many pods come before it.
    let (mut open, mut before) = (0, 0);
    for shard in 0..job.roster.shards().len() {
        let mut next = open;
        for batch in job.in_shard(Some(shard), |job| batches_of_shard(job, planned)) {
            let fits = |other: &Vec<usize>| {
                other.len() + batch.len() <= job.limit(before)
                    && job.may_overlap(other[0], batch[0])
            };
            next += batches[next..].iter().position(fits).unwrap_or(batches.len() - next);
            planned += batch.len();
            match batches.get_mut(next) {
                Some(other) => other.extend(batch),
                None => batches.push(batch),
            }
            next += 1;
        }
        while let Some(full) = batches.get(open).filter(|it| it.len() >= job.limit(before)) {
            before += full.len();
            open += 1;
        }
    }
    batches
}

/// The same for one shard, which comes after so many `earlier` pods.
fn batches_of_shard(job: &JobPlanner, earlier: usize) -> Vec<Vec<usize>> {
    let budget = if job.plan.is_disruptive() { job.max_unavailable() } else { usize::MAX };
    let mut batches: Vec<Vec<usize>> = Vec::new();
    let mut order = job.broken_pods();
    order.extend(job.pending(0).filter(|&position| !job.is_broken(position)));
    order.retain(|&position| !job.is_skipped(position));
    if job.plan.one_pod {
        order.sort_by_key(|&position| presence::unfitness(job, position));
        order.truncate(1);
    }
    for (planned, position) in order.into_iter().enumerate() {
        let fits = |batch: &[usize]| {
            batch.len() < job.limit(earlier + planned - batch.len()).min(budget)
                && job.may_overlap(batch[0], position)
        };
        match batches.last_mut() {
            Some(batch) if fits(batch) => batch.push(position),
            _ => batches.push(vec![position]),
        }
    }
    batches
}

fn absentees(job: &JobPlanner, batches: &[Vec<usize>]) -> Option<String> {
    let absent: Vec<String> = (batches.iter().flatten())
        .filter_map(|&position| {
            let (_, state) = presence::absence(job, position)?;
            Some(format!("{} is {state}", job.pod(position)))
        })
        .collect();
    (!absent.is_empty()).then(|| format::list(absent))
}

fn describe(job: &JobPlanner, batches: &[Vec<usize>]) -> Vec<String> {
    let (plan, policy) = (job.plan, job.task.policy);
    let how = match plan.scope {
        Scope::Pod => format!("on {}", format::count(batches.concat().len(), "pod")),
        Scope::Set => {
            "on one StatefulSet at a time; gates and brakes apply only between sets".to_owned()
        }
        Scope::Target => "once, on the target".to_owned(),
    };
    let mut lines = vec![format!("job {} runs {} {how}", plan.name, plan.command)];
    if let Some(label) = &plan.shard_label {
        let shards = format::count(job.roster.shards().len(), "shard");
        lines.push(format!("  it has {shards} by the label {label}"));
    }
    if plan.approval {
        lines.push("  it waits for approval first".to_owned());
    }
    if plan.has_cleanup() {
        let steps = plan.steps.iter().skip(plan.work_steps()).map(|step| &step.name);
        lines.push(format!("  its cleanup is {}", format::list(steps)));
    }
    let mut done = 0;
    for (number, batch) in batches.iter().enumerate().take(BATCHES) {
        let names: Vec<&str> = batch.iter().map(|&position| job.subject(position)).collect();
        let mut line = format!("  {}. {}", number + 1, names.join(", "));
        let zone = job.group(batch[0]);
        if plan.scope == Scope::Pod && policy.one_zone && !zone.is_empty() {
            line.push_str(&format!(" (zone {zone})"));
        }
        let before = done;
        done += batch.iter().map(|&position| job.span(position).len()).sum::<usize>();
        if (before + 1..=done).contains(&policy.canary_pods) && number + 1 < batches.len() {
            line.push_str(&format!(", then a soak of {}", format::duration(policy.soak)));
            line.push_str(if policy.canary_approval { " and a stop for approval" } else { "" });
        }
        lines.push(line);
    }
    if batches.len() > BATCHES {
        lines.push(format!("  and {} more batches", batches.len() - BATCHES));
    }
    lines
}
