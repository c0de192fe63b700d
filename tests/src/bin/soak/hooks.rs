//! Counts hooks where they arrive, and finds each `after` that was owed and lost.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kube_tasks_testkit::Request;
use tokio::time::Instant;

/// A warning is sent just after a task's end is stored, and that write may be a slow one.
const WARNING_LAG: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Hooks(Mutex<Book>);

#[derive(Default)]
struct Book {
    /// By the task's UID and the job's index.
    jobs: BTreeMap<(String, usize), Calls>,
    /// By UID.
    tasks: BTreeMap<String, Life>,
    /// The UIDs of the tasks with a warning that a hook has failed.
    warned: BTreeSet<String>,
    /// And of those that were deleted as they ran.
    deleted: BTreeSet<String>,
    kills: Vec<Instant>,
    faults: Vec<String>,
}

#[derive(Default)]
struct Calls {
    befores: u64,
    afters: u64,
    prepared: bool,
    cleaned: bool,
}

struct Life {
    name: String,
    last_open: Instant,
}

#[derive(Default)]
pub struct Audit {
    pub befores: u64,
    pub afters: u64,
    pub given_up: u64,
    pub faults: Vec<String>,
}

impl Hooks {
    fn book(&self) -> MutexGuard<'_, Book> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn called(&self, hook: &str, uid: &str, job: usize, succeeds: bool) {
        let mut book = self.book();
        let calls = book.jobs.entry((uid.to_owned(), job)).or_default();
        let (count, done) = match hook {
            "before" => (&mut calls.befores, &mut calls.prepared),
            _ => (&mut calls.afters, &mut calls.cleaned),
        };
        *count += 1;
        *done |= succeeds;
    }

    /// Work has arrived under an attempt's `key`.
    pub fn worked(&self, key: &str) {
        let [_, _, _, job, uid] = key.rsplitn(5, '-').collect::<Vec<_>>()[..] else { return };
        let mut book = self.book();
        let calls = job.parse().ok().and_then(|job| book.jobs.get(&(uid.to_owned(), job)));
        let early = book.tasks.get(uid).filter(|_| !calls.is_some_and(|calls| calls.prepared));
        let fault = early.map(|task| format!("{}: job {job} began without `before`", task.name));
        book.faults.extend(fault);
    }

    /// A task that has hooks is seen not to have ended.
    pub fn is_open(&self, uid: String, name: String) {
        self.book().tasks.insert(uid, Life { name, last_open: Instant::now() });
    }

    pub fn deleted(&self, uid: String) {
        self.book().deleted.insert(uid);
    }

    /// Takes a warning as given once it is sent, since the proxy may not let it arrive.
    pub fn overhear(&self, request: &Request) {
        let event = &request.body;
        if event["type"] == "Warning" && event["reason"] == "HookFailed" {
            self.book().warned.extend(event["regarding"]["uid"].as_str().map(str::to_owned));
        }
    }

    /// The operator has died, with any warning that it had yet to send.
    pub fn killed(&self) {
        self.book().kills.push(Instant::now());
    }

    /// For when all tasks have ended.
    pub fn audit(&self) -> Audit {
        let book = self.book();
        let mut audit = Audit { faults: book.faults.clone(), ..Audit::default() };
        for ((uid, job), calls) in &book.jobs {
            audit.befores += calls.befores;
            audit.afters += calls.afters;
            let Some(task) = book.tasks.get(uid).filter(|_| !calls.cleaned) else { continue };
            let ending = task.last_open - Duration::from_secs(1)..task.last_open + WARNING_LAG;
            let warned =
                book.warned.contains(uid) || book.kills.iter().any(|at| ending.contains(at));
            let deleted = book.deleted.contains(uid);
            // Only a deleted task may run out of time before the first try.
            if warned && (calls.afters > 0 || deleted) {
                audit.given_up += 1;
            } else {
                let (name, tries) = (&task.name, calls.afters);
                audit.faults.push(format!(
                    "{name}: job {job} lost `after` (tries: {tries}, deleted: {deleted}, warned: {warned})"
                ));
            }
        }
        audit
    }
}
