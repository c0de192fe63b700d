//! What can be told of a task's jobs without a command or a target.

use std::collections::BTreeSet;

use super::{Invalid, PodFilter, TaskJob};
use crate::{limits, selector};

/// Names each job that has no name after its command, and its place if that name is taken.
pub fn name_jobs(mut jobs: Vec<TaskJob>) -> Vec<TaskJob> {
    jobs.iter_mut().for_each(|job| drop(job.name.take_if(|name| name.is_empty())));
    let mut taken: BTreeSet<String> = jobs.iter().filter_map(|job| job.name.clone()).collect();
    for (index, job) in jobs.iter_mut().enumerate().filter(|(_, job)| job.name.is_none()) {
        let free = taken.insert(job.command.clone());
        job.name =
            Some(if free { job.command.clone() } else { format!("{}-{}", job.command, index + 1) });
    }
    jobs
}

/// Checks jobs that have their names.
pub fn check_jobs(jobs: &[TaskJob]) -> Result<(), Invalid> {
    if jobs.len() > limits::JOBS {
        let problem = format!("there are {}, and there may be {}", jobs.len(), limits::JOBS);
        return Err(Invalid::new("jobs", problem));
    }
    let mut names = BTreeSet::new();
    for (index, job) in jobs.iter().enumerate() {
        let blame = |field, problem| Invalid::new(format!("jobs[{index}].{field}"), problem);
        let name = job.name.as_deref().unwrap_or_default();
        check_name(name).map_err(|problem| blame("name", problem))?;
        if !names.insert(name) {
            return Err(blame("name", format!("an earlier job is called {name} too")));
        }
        if serde_json::to_vec(&job.args).is_ok_and(|args| args.len() > limits::ARGS_BYTES) {
            return Err(blame("args", format!("they are over {} bytes", limits::ARGS_BYTES)));
        }
        job.pods.iter().try_for_each(check_filter).map_err(|(field, why)| blame(field, why))?;
    }
    Ok(())
}

/// An approval names its stops in a list.
fn check_name(name: &str) -> Result<(), String> {
    if name.len() > limits::NAME_BYTES {
        Err(format!("it is over {} bytes", limits::NAME_BYTES))
    } else if name.contains(|c: char| c == ',' || c.is_control()) || name != name.trim() {
        Err(format!("{name:?} has a comma, a control character or a space at its edge"))
    } else if name.ends_with("/canary") {
        Err(format!("{name:?} would be the name of another job's stop for approval"))
    } else {
        Ok(())
    }
}

/// A program may have computed an empty list or selector, and has not meant all pods by it.
fn check_filter(filter: &PodFilter) -> Result<(), (&'static str, String)> {
    let PodFilter { names, zones, selector, last, .. } = filter;
    let empty = || "it is empty; leave it out to mean no restriction".to_owned();
    for (field, list) in [("pods.names", names), ("pods.zones", zones)] {
        if list.as_ref().is_some_and(Vec::is_empty) {
            return Err((field, empty()));
        }
    }
    for (field, labels) in [("pods.selector", selector), ("pods.last", last)] {
        let Some(labels) = labels else { continue };
        if selector::requirements(labels.clone()).next().is_none() {
            return Err((field, empty()));
        }
        selector::text(labels).map_err(|why| (field, why))?;
    }
    Ok(())
}
