//! One sync's view of an owner's Jobs and pods: for the planner, and for the report.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;
use kube_tasks_core::completion::ending_despite_sidecar;
use kube_tasks_core::jobs::{
    self, Ending, Execution, JobOutcome, JobState, JobStatus, Seen, Snapshot,
};
use kube_tasks_core::time;

use super::manifest::{self, Manifest, Stamp};
use super::memory::Memory;
use super::{DesiredJob, JobContext, JobView, awaits_first_pod, refusal};
use crate::runtime::object::{JOB_NAME_LABEL, controller_of};
use crate::runtime::timeout;
use crate::{Error, Result};

/// How long a Job may lack its first pod before its events are read, and between two reads.
const FIRST_POD: Duration = Duration::from_secs(3);
const REREAD: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Observed {
    pub snapshot: Snapshot,
    pub manifests: BTreeMap<String, Manifest>,
    /// The desired Jobs that are undecided or invalid.
    set_aside: BTreeMap<String, JobStatus>,
    pub jobs: BTreeMap<String, Arc<Job>>,
    /// By the name of their Job.
    pods: BTreeMap<String, Vec<Arc<Pod>>>,
    /// By the UID of their Job, the pods that had done their work when somebody deleted them.
    swept: BTreeMap<Option<String>, Vec<Arc<Pod>>>,
    /// The UIDs of the Jobs that have lost a pod which the watch still shows, and will tell more of.
    lagging: BTreeSet<Option<String>>,
    /// The UIDs of the Jobs whose pods were listed live after their end.
    examined: BTreeSet<Option<String>>,
}

impl Observed {
    pub fn desire(&mut self, desired: Vec<DesiredJob>, namespace: &str) {
        let mut order = Vec::new();
        for desired in desired {
            let name = desired.job.metadata.name.clone().unwrap_or_default();
            let twice =
                self.manifests.remove(&name).is_some() || self.set_aside.contains_key(&name);
            let key = desired.key.clone();
            let invalid = |why: String| ("Invalid".to_owned(), why.clone(), Some(why));
            let (reason, message, error) = match desired.undecided.clone() {
                _ if twice => invalid("it is desired twice".to_owned()),
                Some((reason, message)) => (reason, message, None),
                None => match Manifest::new(desired, namespace) {
                    Err(why) => invalid(why),
                    Ok(manifest) => {
                        order.push(manifest.wanted.clone());
                        self.manifests.insert(name, manifest);
                        continue;
                    }
                },
            };
            let (state, reason) = (JobState::Undecided, Some(reason));
            let status =
                JobStatus { name: name.clone(), key, attempt: 0, state, reason, message, error };
            self.set_aside.insert(name, status);
        }
        order.retain(|wanted| self.manifests.contains_key(&wanted.name));
        self.snapshot.wanted = order;
        self.snapshot.undecided = Some(self.set_aside.keys().cloned().collect());
    }

    pub fn set_pods(&mut self, pods: Vec<Arc<Pod>>) {
        for pod in pods {
            let Some(name) = pod.labels().get(JOB_NAME_LABEL).cloned() else { continue };
            if jobs::is_active(&pod) {
                self.snapshot.with_pods.insert(name.clone());
            }
            self.pods.entry(name).or_default().push(pod);
        }
    }

    pub fn set_swept_pods(&mut self, pods: Vec<Arc<Pod>>) {
        for pod in pods {
            let job = controller_of(&pod.metadata).map(|owner| owner.uid.clone());
            self.swept.entry(job).or_default().push(pod);
        }
    }

    /// The pods of unfinished Jobs that were adopted. They lack the label that the watch selects.
    pub async fn unwatched_pods<D>(&self, context: &JobContext<D>) -> Result<Vec<Arc<Pod>>> {
        let mut pods = Vec::new();
        for job in self.jobs.values().filter(|job| jobs::ending(job, Timestamp::now()).is_none()) {
            if !has_watched_pods(job) {
                pods.extend(live_pods(job, context).await?);
            }
        }
        Ok(pods)
    }

    /// Lists the pods of each Job whose end the cached ones do not explain, since they may lag.
    pub async fn examine_ends<D>(&mut self, context: &JobContext<D>) -> Result<()> {
        for (name, job) in &self.jobs {
            let pods = self.undisturbed_pods(job);
            let is_explained = match jobs::ending(job, Timestamp::now()).map(|end| end.outcome) {
                Some(JobOutcome::Succeeded) => {
                    jobs::doubt(job, &Vec::from_iter(pods.into_iter().chain(self.swept_of(job))))
                        .is_none()
                }
                Some(_) => jobs::cause(job, &pods).is_some(),
                None => true,
            };
            let is_open = manifest::FINALIZER.is_on(&job.metadata);
            if is_open && !is_explained && !self.examined.contains(&job.metadata.uid) {
                let live = live_pods(job, context).await?;
                if self.pods_of(job).any(|cached| live.iter().all(|it| it.uid() != cached.uid())) {
                    self.lagging.insert(job.uid());
                }
                self.pods.insert(name.clone(), live);
                self.examined.insert(job.uid());
            }
        }
        Ok(())
    }

    pub fn job_of(&self, run: &Execution) -> Option<&Arc<Job>> {
        self.jobs.get(&run.name).filter(|job| Stamp::is_on(job, run))
    }

    /// Changes whenever what is desired of `name` does.
    pub fn fingerprint(&self, name: &str) -> String {
        let wanted = self.manifests.get(name).map(|manifest| &manifest.wanted);
        wanted.map(|w| [w.key.as_str(), &w.shape, &w.settings].concat()).unwrap_or_default()
    }

    /// Reads the events of the Jobs that have lacked a pod for a while.
    pub async fn explain_missing_pods<D>(&self, memory: &mut Memory, context: &JobContext<D>) {
        let now = Timestamp::now();
        let mut earlier = std::mem::take(&mut memory.refusals);
        let podless = |job: &&Arc<Job>| awaits_first_pod(job) && self.pods_of(job).next().is_none();
        for job in self.jobs.values().filter(podless) {
            let uid = job.uid().unwrap_or_default();
            let (mut found, mut due) =
                earlier.remove(&uid).unwrap_or((None, time::after(now, FIRST_POD)));
            if due <= now {
                match refusal(context.client(), job).await {
                    Ok(obstacle) => found = obstacle.or(found),
                    Err(error) => {
                        tracing::warn!(error = error.to_string(), "cannot read a Job's events")
                    }
                }
                due = time::after(now, REREAD);
            }
            context.sync_at(due);
            memory.refusals.insert(uid, (found, due));
        }
    }

    /// Brings the snapshot up to date. `verified` are the names that were looked up live.
    pub fn refresh(&mut self, memory: &Memory, missing: Vec<String>, verified: &BTreeSet<String>) {
        let now = Timestamp::now();
        let seen = self.jobs.iter().map(|(name, job)| (name.clone(), self.see(job, memory, now)));
        self.snapshot.jobs = seen.collect();
        self.snapshot.now = now;
        self.snapshot.reported = memory.reported.clone();
        let waiting = memory.failed_steps.iter().filter(|(_, step)| !step.backoff.is_due());
        self.snapshot.refused = waiting.map(|(name, _)| name.clone()).collect();
        self.snapshot.unsure =
            missing.into_iter().filter(|name| !verified.contains(name)).collect();
    }

    fn see(&self, job: &Job, memory: &Memory, now: Timestamp) -> Seen {
        let Stamp { key, attempt, shape, settings } = Stamp::of(job).unwrap_or_default();
        let manifest = self.manifests.get(&job.name_any());
        let needs_replacing = manifest.is_some_and(|it| it.cannot_resize(job));
        let refused = || memory.refusals.get(job.metadata.uid.as_ref()?)?.0.clone();
        let phase = |pod: &Arc<Pod>| pod.status.as_ref().and_then(|status| status.phase.clone());
        let held = manifest::FINALIZER.is_on(&job.metadata);
        let pods: Vec<_> = self.pods_of(job).map(Arc::as_ref).collect();
        let witnesses = Vec::from_iter(pods.iter().copied().chain(self.swept_of(job)));
        // The pods of a Job that was released or adopted may be long gone.
        let end = jobs::proven_ending(job, &witnesses, held && has_watched_pods(job), now);
        let is_early = |end: &Ending| {
            end.outcome == JobOutcome::Unknown && self.lagging.contains(&job.metadata.uid)
        };
        Seen {
            key,
            attempt,
            shape: if needs_replacing { "of another size".to_owned() } else { shape },
            settings,
            ttl: job.spec.as_ref().and_then(|spec| spec.ttl_seconds_after_finished),
            held,
            terminating: job.metadata.deletion_timestamp.is_some(),
            end: end.filter(|end| !is_early(end)),
            work_end: self.work_end(job, now),
            obstacle: self.pods_of(job).find_map(|pod| jobs::obstacle(pod)).or_else(refused),
            holdup: jobs::holdup(job, pods, now),
            paused: job.spec.as_ref().is_some_and(jobs::is_paused),
            has_running_pod: self.pods_of(job).filter_map(phase).any(|phase| phase == "Running"),
        }
    }

    fn work_end(&self, job: &Job, now: Timestamp) -> Option<Ending> {
        let pods = self.undisturbed_pods(job);
        let end = ending_despite_sidecar(job, &pods, now)?;
        let cause = jobs::cause(job, &pods).unwrap_or_default();
        Some(if end.failed {
            Ending::new(JobOutcome::Failed, &end.reason, &cause, end.finished_at)
        } else {
            Ending::new(JobOutcome::Succeeded, "", "", end.finished_at)
        })
    }

    /// A pod that is being deleted may no longer show when it was told to stop.
    fn undisturbed_pods<'a>(&'a self, job: &'a Job) -> Vec<&'a Pod> {
        let pods = self.pods_of(job).map(Arc::as_ref);
        pods.filter(|pod| pod.metadata.deletion_timestamp.is_none()).collect()
    }

    fn swept_of(&self, job: &Job) -> impl Iterator<Item = &Pod> {
        self.swept.get(&job.metadata.uid).into_iter().flatten().map(Arc::as_ref)
    }

    fn pods_of<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.pods.get(&job.name_any()).into_iter().flatten().filter(|pod| {
            controller_of(&pod.metadata).map(|owner| &owner.uid) == job.metadata.uid.as_ref()
        })
    }

    pub fn views(&self, mut statuses: Vec<JobStatus>, memory: &Memory) -> Vec<JobView> {
        statuses.retain(|status| !self.set_aside.contains_key(&status.name));
        let desired = self.snapshot.wanted.len();
        statuses.splice(desired..desired, self.set_aside.values().cloned());
        let view = |mut status: JobStatus| {
            let failed = memory.failed_steps.get(&status.name);
            status.error = status.error.or_else(|| failed?.backoff.error());
            let job = self.jobs.get(&status.name);
            self.view(status, job)
        };
        statuses.into_iter().map(view).collect()
    }

    pub fn view(&self, status: JobStatus, job: Option<&Arc<Job>>) -> JobView {
        let JobStatus { name, key, attempt, state, reason, message, error } = status;
        let pods = job.iter().flat_map(|job| self.pods_of(job)).cloned().collect();
        let (job, is_routine) = (job.cloned(), reason.is_none());
        let reason = reason.unwrap_or_else(|| format!("{state:?}"));
        JobView { name, key, attempt, state, reason, message, error, job, pods, is_routine }
    }
}

fn has_watched_pods(job: &Job) -> bool {
    let labels = job.spec.as_ref().and_then(|it| it.template.metadata.as_ref()?.labels.as_ref());
    labels
        .is_some_and(|it| it.get(manifest::OWNER_LABEL) == job.labels().get(manifest::OWNER_LABEL))
}

async fn live_pods<D>(job: &Job, context: &JobContext<D>) -> Result<Vec<Arc<Pod>>> {
    let selector = job.spec.as_ref().and_then(|spec| spec.selector.clone());
    let selector = selector.ok_or_else(|| Error::terminal("the Job has no selector"))?;
    let (api, params) =
        (context.api::<Pod>(), ListParams::default().labels_from(&selector.try_into()?));
    Ok(timeout::api(api.list(&params)).await?.into_iter().map(Arc::new).collect())
}
