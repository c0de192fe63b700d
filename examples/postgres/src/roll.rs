//! Replaces the replicas as their lag allows, switches over, and replaces the old primary. A node drain
//! gets the same switchover.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::executors::Handle;
use kube_tasks::pods::is_ready;
use kube_tasks::runs::Run;
use kube_tasks::*;

use crate::server::{Servers, Survey, primary};

/// How far, in bytes, a replica may be behind when another member goes down.
const MAX_LAG: u64 = 16 << 20;
const STEP_DOWN: &str = "touch standby.signal && pg_ctl stop --mode=fast --no-wait";
/// The pod is the primary, so the switchover is ours to begin and to finish.
const LEADS: ValueKey<bool> = ValueKey::per_pod("leads");

pub fn command() -> impl Command<Run> {
    work.with_gate(others_are_well).with_rules(Roll::new().work().rules())
}

pub fn for_drain() -> impl Command<Run, Args = ()> {
    let work = async |cx: Context<Run>, (): ()| Ok(switchover(&Servers::of(&cx).await?));
    work.with_gate(has_an_heir)
}

async fn work(cx: Context<Run>, (): ()) -> Result<Work> {
    let db = &Servers::of(&cx).await?;
    let replace = Roll::new().work().named("replace").guard(with_state(db, still_a_replica));
    Ok(switchover(db).then(replace).choose_with(with_state(db, primary_last)))
}

fn switchover(db: &Servers) -> Work {
    let promote = Work::per_pod(with_state(db, promote)).named("promote");
    let note_role = Work::per_pod(with_state(db, note_role)).named("note role").stores(LEADS);
    let demote = Work::per_pod(Demote(db.clone())).named("demote").disruptive();
    let work = note_role.then(demote).then(promote.clone()).repeatable();
    work.on_failure(promote).max_in_flight(1).retry(RetryPolicy::default().with_retries(8))
}

async fn has_an_heir(cx: Context<Run>, (): (), next: Option<Pod>) -> Result<Gate> {
    if let Some(pod) = next.clone().filter(|_| cx.pods().all(|pod| cx.is_draining(&pod)))
        && leads(Servers::of(&cx).await?, pod).await?
    {
        return Ok(Gate::wait("every replica is on a node that is being drained"));
    }
    others_are_well(cx, (), next).await
}

async fn others_are_well(cx: Context<Run>, (): (), next: Option<Pod>) -> Result<Gate> {
    // A pod that is broken serves nobody, and may be what the others wait for.
    if next.as_ref().is_some_and(|pod| !is_ready(pod)) {
        return Ok(Gate::open());
    }
    let survey = Servers::of(&cx).await?.survey(cx.pods()).await;
    Ok(trouble(&survey, next.as_ref()).map_or_else(Gate::open, Gate::wait))
}

/// Why the other members cannot do without `pod` now. After the last pod, all have to be well.
fn trouble(survey: &Survey, pod: Option<&Pod>) -> Option<String> {
    let Some((leader, head)) = primary(survey) else { return Some("no primary answers".into()) };
    let spared = pod.map(Pod::name_any).filter(|name| name != leader);
    let mut others = survey.iter().filter(|(name, _)| Some(*name) != spared.as_ref());
    others.find_map(|(name, state)| match state {
        Err(error) => Some(format!("{name} does not answer: {error}")),
        Ok(it) if name != leader && !it.streams => Some(format!("{name} does not stream")),
        Ok(it) => (it.replayed + MAX_LAG < head.lsn).then(|| format!("{name} lags")),
    })
}

async fn primary_last(db: Servers, pods: Candidates) -> Result<Candidates> {
    let survey = db.survey(Vec::from_iter(pods.ranked())).await;
    let name = primary(&survey).map(|(name, _)| name);
    Ok(pods.put_last(|pod| pod.metadata.name.as_ref() == name, "it is the primary"))
}

/// A pod that is not Ready and does not answer leads nobody.
pub async fn leads(db: Servers, pod: Pod) -> Result<bool> {
    let state = db.state(&pod).await.map(|state| state.is_primary);
    state.or_else(|error| if is_ready(&pod) { Err(error) } else { Ok(false) })
}

async fn note_role(db: Servers, pod: Pod, attempt: Attempt) -> Result<()> {
    attempt.set_value(LEADS, &leads(db, pod).await?)
}

async fn still_a_replica(db: Servers, pod: Pod, _: Attempt) -> Result<Guard> {
    Ok(if leads(db, pod).await? { Guard::start_over("it is the primary") } else { Guard::go() })
}

/// Shuts the primary down cleanly, which hands all its WAL over. It comes back as a replica.
struct Demote(Servers);

#[async_trait]
impl PodExecutor for Demote {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        if attempt.value(LEADS)? != Some(true) {
            return Ok(Outcome::Succeeded);
        }
        if self.0.state(pod).await?.is_primary {
            // A pod that was sent back here has not passed the gate.
            if let Some(why) = trouble(&self.0.survey(attempt.pods().await?).await, Some(pod)) {
                return Ok(Outcome::NotStarted(why));
            }
            let asked = self.0.shell(pod, STEP_DOWN).await;
            // The shutdown can end its own command, so an error counts only if the pod still leads.
            if asked.is_err() && self.0.state(pod).await.is_ok_and(|state| state.is_primary) {
                asked?;
            }
        }
        Ok(Outcome::Running(Handle::new("stopping")))
    }

    async fn poll(&self, pod: &Pod, _: &Attempt, handle: &Handle) -> Result<Outcome> {
        let is_back = self.0.state(pod).await.is_ok_and(|state| !state.is_primary);
        Ok(if is_back { Outcome::Succeeded } else { Outcome::Running(handle.clone()) })
    }
}

/// Promotes the member with the most WAL, and of those one whose node stays.
async fn promote(db: Servers, old: Pod, attempt: Attempt) -> Result<Outcome> {
    let pods = attempt.pods().await?;
    let survey = db.survey(pods.clone()).await;
    if attempt.value(LEADS)? != Some(true) || primary(&survey).is_some() {
        return Ok(Outcome::Succeeded);
    } else if let Some((name, _)) = survey.iter().find(|(_, state)| state.is_err()) {
        return Ok(Outcome::NotStarted(format!("{name} does not answer, and may be a primary")));
    }
    let lsn = |pod: &Pod| Some(survey.get(&pod.name_any())?.as_ref().ok()?.lsn);
    let heir = pods
        .iter()
        .max_by_key(|pod| (lsn(pod), !attempt.is_draining(pod), pod.name_any() != old.name_any()));
    let done =
        db.connect(heir.unwrap_or(&old)).await?.query_one("SELECT pg_promote()", &[]).await?;
    if done.try_get(0)? {
        Ok(Outcome::Succeeded)
    } else {
        Err(Error::possible_effect("it is slow"))
    }
}
