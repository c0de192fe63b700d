//! A success is checked: the job has had some pod, and a roll has left none outdated.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::ledger::{Ending, Goal, Plan, Roster};
use crate::planner::call::{Outdated, Question, Verdict};
use crate::planner::job::JobPlanner;
use crate::planner::memory::Lane;
use crate::planner::waiting::{Held, Proceed};
use crate::planner::{questions, selection};
use crate::time::after;
use crate::{Reason, format, limits};

/// Looks at the result of a job whose pods have all ended well.
pub(super) fn check(job: &mut JobPlanner) -> Proceed {
    let (tally, name) = (job.run.states.tally(), &job.plan.name);
    if tally.bad() > 0 || tally.ended() < job.roster.members().len() {
        return Ok(());
    }
    match &job.plan.goal {
        None if !job.plan.empty_shards.is_empty() => {
            let shards = format::list(&job.plan.empty_shards);
            let why = format!("job {name} matches no pod of shard {shards}");
            fail(job, Reason::ShardsMissed, &why);
        }
        None if job.run.lost_pods && tally.succeeded == 0 => {
            let why = format!("job {name} has run on no pod, and some were taken away");
            fail(job, Reason::PodsGone, &why);
        }
        None => require_a_match(job),
        Some(Goal::Revision(revision)) => {
            if let Some(outdated) = find_outdated(job)? {
                take_again(job, revision, &outdated);
            }
        }
        Some(Goal::Size | Goal::Drain) => {}
    }
    Ok(())
}

fn require_a_match(job: &mut JobPlanner) {
    if job.plan.conditional && job.plan.repeats == 0 && job.run.states.tally().succeeded == 0 {
        let why =
            format!("job {} has run on no pod, since none meets its condition", job.plan.name);
        fail(job, Reason::NoPodMatched, &why);
    }
}

fn fail(job: &mut JobPlanner, reason: Reason, why: &str) {
    job.stop(reason, why);
    job.run.fell_short = true;
}

/// `None` if that cannot be found out, which has failed the job.
fn find_outdated(job: &mut JobPlanner) -> Result<Option<Arc<Outdated>>, Held> {
    let question = Question { outdated: true, ..Question::default() };
    if let Some(answer) = questions::ask_when_due(job, Lane::Result, question) {
        if answer.outdated.is_some() {
            job.task.memory.preflight.backoffs.remove(&Lane::Result);
            return Ok(answer.outdated);
        }
        let why = if let Verdict::Error(why) = answer.verdict { why } else { String::new() };
        questions::back_off(job, Lane::Result, 0, Reason::ApiError, why);
    }
    let last = job.task.memory.preflight.backoff_at(Lane::Result, 0).ok_or(Held)?;
    let why = format!("cannot confirm that no pod is outdated: {}", last.message);
    let deadline = after(job.task.waits.since(Reason::ApiError), job.task.policy.pod_timeout);
    if job.task.now < deadline && job.run.stop.is_none() {
        job.task.wait(Reason::ApiError, &why, Some(deadline))?;
    }
    fail(job, Reason::PodsOutdated, &why);
    Ok(None)
}

/// Plans another pass of the job, unless each outdated pod was skipped on purpose.
fn take_again(job: &mut JobPlanner, revision: &str, outdated: &Outdated) {
    let skipped = job.run.states.positions_of(Ending::Skipped);
    // For another revision, a skip may have meant no more than that the pod was current. And a pod
    // that was skipped as gone may have returned to the target.
    let is_on_purpose = revision == outdated.revision && !job.run.lost_pods;
    let excused = skipped.filter(|&at| is_on_purpose || job.is_skipped(at));
    let excused: HashMap<&str, usize> = excused.map(|at| (job.pod(at), at)).collect();
    // A filter may match other pods by now, as when a role has moved. Only a new revision is for those.
    let planned: HashSet<&str> = job.roster.members().iter().map(|pod| pod.name.as_str()).collect();
    let mut pods = outdated.pods.clone();
    if job.plan.narrowed && revision == outdated.revision {
        pods.retain(|pod| planned.contains(pod.name.as_str()));
    }
    let outdated = &Outdated { pods, revision: outdated.revision.clone() };
    let positions = outdated.pods.iter().map(|pod| excused.get(pod.name.as_str()).copied());
    if let Some(positions) = positions.collect::<Option<Vec<_>>>() {
        if !positions.is_empty() {
            require_a_match(job);
        }
        return positions.into_iter().for_each(|at| job.run.miss(at));
    }
    let index = job.run.job();
    let plan = if job.plan.repeats + 1 < limits::PASSES {
        plan_pass(job, outdated)
    } else {
        Err(format!("its template has kept changing, and it has had {} passes", limits::PASSES))
    };
    match plan {
        Ok(plan) => {
            job.run.plan = Arc::new(plan);
            job.run.missed.retain(|&(earlier, _)| earlier != index);
        }
        Err(why) => {
            let name = &job.plan.name;
            let pods = format::list(outdated.pods.iter().map(|it| &it.name));
            fail(job, Reason::PodsOutdated, &format!("job {name} has left {pods} outdated: {why}"));
        }
    }
}

/// The outdated pods may be of a workload that had none at admission, so they get its checks now.
fn plan_pass(job: &JobPlanner, outdated: &Outdated) -> Result<Plan, String> {
    let pods = job.pods.ok_or("the target cannot be read")?;
    let mut pass = job.plan.next_pass(&outdated.revision);
    let renames = selection::renames(pods, &pass, &outdated.pods, &mut Default::default());
    pass.renames = renames.map_err(|refusal| refusal.message)?;
    let pass = (pass, Roster::new(outdated.pods.clone()));
    let workloads = selection::workloads(pods, std::slice::from_ref(&pass));
    job.run.plan.with_pass(job.run.job(), pass, workloads).map_err(|error| error.to_string())
}
