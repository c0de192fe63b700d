//! What an author's unit tests can do.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::ListParams;
use kube::core::{Expression, Selector};
use kube::{Api, ResourceExt};
use kube_tasks::error::ErrorKind;
use kube_tasks::executors::{Handle, Impact};
use kube_tasks::status::{PodState, Reason};
use kube_tasks::testing::{self, Objects, SampleProgress};
use kube_tasks::{
    Attempt, Context, Controller, Error, Guard, Outcome, Phase, PodExecutor, Restart, Result, Roll,
    Status, TaskStatus, ValueKey, Work, choosers,
};
use serde_json::{Value, from_value, json};

use crate::harness::{Chore, Fleet};

const WEIGHT: ValueKey<u32> = ValueKey::per_pod("weight");

fn pod(name: &str, mut labels: Value, ready: &str) -> Pod {
    labels["fleet"] = json!(name.split('-').next());
    let status = json!({"conditions": [{"type": "Ready", "status": ready}]});
    from_value(json!({"metadata": {"name": name, "uid": name, "labels": labels}, "status": status}))
        .unwrap()
}

fn objects() -> Objects {
    let secret: Secret = from_value(json!({"metadata": {"name": "token"}})).unwrap();
    Objects::new()
        .with(&pod("db-0", json!({"role": "primary", "shard": "a"}), "True"))
        .with(&pod("db-1", json!({"shard": "b"}), "True"))
        .with(&pod("db-2", json!({"shard": "b"}), "True"))
        .with(&pod("db-10", json!({}), "False"))
        .with(&pod("web-0", json!({}), "True"))
        .with(&secret)
}

fn context(objects: &Objects) -> Context<Chore> {
    let task = Chore::new("t", from_value(json!({"fleet": "db"})).unwrap());
    objects.context(task, Fleet::named("db")).unwrap()
}

#[tokio::test]
async fn a_context_reads_its_objects_and_refuses_the_rest() {
    let cx = context(&objects().resuming_attempt());
    assert_eq!((cx.pods().count(), cx.resumes_attempt()), (4, true));
    let secrets: Api<Secret> = cx.api();
    assert_eq!(
        secrets.list(&Default::default()).await.unwrap().items,
        [secrets.get("token").await.unwrap()]
    );
    assert_eq!(secrets.get_opt("other").await.unwrap(), None);
    let error = Error::from(secrets.delete("token", &Default::default()).await.unwrap_err());
    assert_eq!(error.kind(), ErrorKind::Terminal);
    assert!(error.to_string().contains("can only get and list"), "{error}");

    let jobs = objects().job_context(&Fleet::named("db"), 7).unwrap();
    let pods = jobs.list::<Pod>(Selector::from_iter([("shard", "b")])).await.unwrap();
    assert_eq!((pods.len(), *jobs.data()), (2, 7));
    assert!(jobs.get::<Secret>("default", "token").await.unwrap().is_some());
}

#[tokio::test]
async fn work_runs_on_a_pod_through_its_guards_and_its_cleanup() {
    let drain = |_: Pod, attempt: Attempt| async move {
        attempt.set_value(WEIGHT, &u32::try_from(attempt.pods().await?.len())?)
    };
    let no_primary = |pod: Pod, _| async move {
        Ok(if pod.labels().contains_key("role") {
            Guard::skip("it is the primary")
        } else {
            Guard::go()
        })
    };
    let undrain = |_: Pod, attempt: Attempt| async move {
        Err::<(), _>(Error::terminal(format!(
            "{:?} {:?}",
            attempt.value(WEIGHT)?,
            attempt.work_outcome()
        )))
    };
    let work = Work::per_pod(drain)
        .stores(WEIGHT)
        .repeatable()
        .then(Restart::new().work().guard(no_primary));
    let work = work.on_failure(Work::per_pod(undrain));
    assert_eq!(
        (work.is_repeatable(), work.impact(), work.has_cleanup()),
        (false, Impact::Restarts, true)
    );

    let cx = context(&objects());
    let replica = testing::run(&work, &cx, "db-1").await.unwrap();
    assert_eq!((replica.state, replica.value(WEIGHT)), (PodState::Succeeded, Some(4)));
    assert_eq!(replica.steps, ["step 1", "step 2"]);
    let primary = testing::run(&work, &cx, "db-0").await.unwrap();
    assert_eq!(primary.steps, ["step 1", "cleanup step 1"]);
    let told = primary.cleanup_error.unwrap().to_string();
    assert_eq!(told, r#"Some(4) Some((Skipped, Some("it is the primary")))"#);
    assert!(testing::run(&work, &cx, "web-0").await.is_err());
}

#[tokio::test]
async fn the_ready_made_choosers_rank_and_defer() {
    let (cx, label) = (context(&objects()), |key: &str| Expression::Exists(key.to_owned()));
    let ranked = async |work: &Work, in_flight| {
        let pods = testing::rank(work, &cx, in_flight).await.unwrap();
        pods.ranked().map(|pod| pod.name_any()).collect::<Vec<_>>().join(" ")
    };
    let last = Restart::new().work().choose_with(choosers::last(label("role")));
    assert_eq!(ranked(&last, &[]).await, "db-1 db-2 db-10");
    assert_eq!(ranked(&last, &["db-1", "db-2", "db-10"]).await, "");
    // The second must not wait for the pod that the first has put last.
    let both = last.choose_with(choosers::last(label("fleet")));
    assert_eq!(ranked(&both, &[]).await, "db-1 db-2 db-10");

    let work = Restart::new().work().choose_with(choosers::unready_first());
    assert_eq!(ranked(&work, &["db-1"]).await, "db-10 db-0 db-2");
}

#[test]
fn a_status_is_fed_a_made_up_progress() {
    let pods = [("db-0", PodState::Unknown), ("db-1", PodState::Pending)];
    let sample = SampleProgress::started("flush", pods).unwrap().value(WEIGHT, "db-0", &3).unwrap();
    let (sample, mut status) =
        (sample.waiting(Reason::OutcomeUnknown, "lost"), TaskStatus::default());
    status.update(&sample.progress());
    assert_eq!((status.phase, status.counts.unwrap().unknown), (Some(Phase::Blocked), 1));
    assert_eq!(sample.progress().pod_value(WEIGHT, "db-0"), Some(3));
}

#[tokio::test]
async fn the_steps_around_a_roll_run_on_a_pod_of_any_revision() {
    let step = |name| Work::per_pod(|_: Pod, _: Attempt| async { Ok(()) }).named(name);
    let work = step("drain").then(Roll::new().work().named("roll")).finally(step("undrain"));
    let run = testing::run(&work, &context(&objects()), "db-1").await.unwrap();
    assert_eq!(run.state, PodState::Succeeded);
    assert_eq!(run.steps, ["drain", "roll", "undrain"]);
}

#[tokio::test]
async fn a_list_honours_its_label_selector() {
    let pods: Api<Pod> = context(&objects()).api();
    let names = async |labels| {
        let list = pods.list(&ListParams::default().labels(labels)).await?;
        kube::Result::<_>::Ok(list.iter().map(Pod::name_any).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(names("shard=b").await.unwrap(), "db-1 db-2");
    assert_eq!(names("fleet in (db, web),!shard").await.unwrap(), "db-10 web-0");
    assert_eq!(names("role,shard!=a").await.unwrap(), "");
    assert_eq!(names("").await.unwrap(), "db-0 db-1 db-2 db-10 web-0");
    assert!(matches!(names("a b").await, Err(kube::Error::Api(status)) if status.code == 400));
    assert!(pods.list(&ListParams::default().fields("spec.nodeName=a")).await.is_err());
}

/// Gives its answers in turn, and the last one for ever.
#[derive(Clone)]
struct Script {
    answers: Vec<fn() -> Result<Outcome>>,
    attempts: Arc<Mutex<Vec<(u32, String)>>>,
}

impl Script {
    fn new(answers: &[fn() -> Result<Outcome>]) -> Self {
        Self { answers: answers.to_vec(), attempts: Arc::default() }
    }

    fn work(&self) -> Work {
        Work::per_pod(self.clone())
    }

    fn numbers(&self) -> Vec<u32> {
        self.attempts.lock().unwrap().iter().map(|(number, _)| *number).collect()
    }
}

#[kube_tasks::async_trait]
impl PodExecutor for Script {
    async fn start(&self, _: &Pod, attempt: &Attempt) -> Result<Outcome> {
        let mut attempts = self.attempts.lock().unwrap();
        attempts.push((attempt.number(), attempt.key().to_owned()));
        self.answers[attempts.len().min(self.answers.len()) - 1]()
    }

    async fn poll(&self, _: &Pod, _: &Attempt, handle: &Handle) -> Result<Outcome> {
        Ok(Outcome::Running(handle.clone()))
    }
}

const DONE: fn() -> Result<Outcome> = || Ok(Outcome::Succeeded);
const BUSY: fn() -> Result<Outcome> = || Ok(Outcome::NotStarted("busy".into()));

async fn run(work: Work) -> testing::PodRun {
    let cx = context(&objects());
    let run = tokio::time::timeout(Duration::from_secs(20), testing::run(&work, &cx, "db-1"));
    run.await.expect("it takes real time").unwrap()
}

#[tokio::test]
async fn a_step_that_is_turned_away_waits_and_spends_no_retry() {
    let script = Script::new(&[BUSY, BUSY, DONE]);
    let done = run(script.work()).await;
    assert_eq!(
        (done.state, done.message, script.numbers()),
        (PodState::Succeeded, None, vec![1; 3])
    );
    assert_eq!(done.steps, ["step 1"]);

    let held = run(Script::new(&[BUSY]).work()).await;
    assert_eq!((held.state, held.message.as_deref()), (PodState::Pending, Some("busy")));
}

#[tokio::test]
async fn a_step_is_retried_as_its_error_and_the_task_allow() {
    let script = Script::new(&[|| Err(Error::no_effect("not now")), DONE]);
    let done = run(script.work()).await;
    assert_eq!((done.state, script.numbers()), (PodState::Succeeded, vec![1, 2]));
    assert!(done.error.is_none());
    let attempts = script.attempts.lock().unwrap().clone();
    assert_ne!(attempts[0].1, attempts[1].1);

    let script = Script::new(&[|| Err(Error::possible_effect("torn"))]);
    let failed = run(script.work()).await;
    assert_eq!((failed.state, script.numbers()), (PodState::Failed, vec![1]));
    assert_eq!(failed.error.unwrap().kind(), ErrorKind::PossibleEffect);

    let script = Script::new(&[|| Err(Error::possible_effect("torn"))]);
    let spec = json!({"fleet": "db", "retries": 4, "retryDelay": "1h"});
    let task = Chore::new("t", from_value(spec).unwrap());
    let cx = objects().context(task, Fleet::named("db")).unwrap();
    let failed = testing::run(&script.work().repeatable(), &cx, "db-1").await.unwrap();
    assert_eq!((failed.state, script.numbers()), (PodState::Failed, vec![1, 2, 3, 4, 5]));
}

#[tokio::test]
async fn work_that_was_not_seen_to_end_is_unknown_unless_it_is_repeatable() {
    let lost = || Script::new(&[|| Err(Error::unknown("cut off")), DONE]);
    let unknown = run(lost().work()).await;
    assert_eq!(unknown.state, PodState::Unknown);
    assert_eq!(unknown.error.unwrap().to_string(), "cut off");

    let script = lost();
    assert_eq!(run(script.work().repeatable()).await.state, PodState::Succeeded);
    let attempts = script.attempts.lock().unwrap();
    assert_eq!(attempts[0].1, attempts[1].1);
}

#[tokio::test]
async fn work_that_never_ends_times_out() {
    let polled = run(Script::new(&[|| Ok(Outcome::Running(Handle::new("h")))]).work()).await;
    assert_eq!(polled.state, PodState::Unknown);
    assert!(polled.error.unwrap().to_string().contains("timed out"));

    let limited = |work: Work| work.attempt_timeout(Duration::from_millis(10));
    let deaf = |_: Pod, _: Attempt| std::future::pending::<Result<()>>();
    assert_eq!(run(limited(Work::per_pod(deaf))).await.state, PodState::Unknown);
    let obedient = |_: Pod, attempt: Attempt| async move {
        attempt.stop_requested().await;
        Err::<(), _>(Error::terminal("stopped"))
    };
    let stopped = run(limited(Work::per_pod(obedient))).await;
    assert_eq!(stopped.message.as_deref(), Some("timed out: stopped"));
}

#[tokio::test]
async fn cleanup_is_tried_again_and_fails_the_pod_if_it_never_works() {
    let step = || Script::new(&[DONE]).work();
    let undo = Script::new(&[|| Err(Error::terminal("not yet")), DONE]);
    let done = run(step().finally(undo.work())).await;
    assert_eq!((done.state, undo.numbers()), (PodState::Succeeded, vec![1, 2]));
    assert!(done.cleanup_error.is_none());

    let owing = run(step().finally(Script::new(&[BUSY]).work())).await;
    assert_eq!(owing.state, PodState::Failed);
    assert!(owing.error.is_none() && owing.cleanup_error.unwrap().to_string().contains("busy"));
}

#[tokio::test]
async fn a_guard_is_asked_until_it_lets_the_step_go() {
    let guarded = |answers: Vec<Result<Guard>>| {
        let (step, asked) = (|| Script::new(&[DONE]).work(), AtomicUsize::new(0));
        let guard = move |_, _| {
            let turn = asked.fetch_add(1, Ordering::Relaxed).min(answers.len() - 1);
            std::future::ready(answers[turn].clone())
        };
        run(step().then(step().guard(guard)).finally(step()))
    };
    let (wait, again) = (Ok(Guard::wait("lagging")), Ok(Guard::start_over("it leads again")));
    let broken = Err(Error::unknown("no answer"));
    let done = guarded(vec![wait.clone(), broken.clone(), again.clone(), Ok(Guard::go())]).await;
    assert_eq!(done.state, PodState::Succeeded);
    assert_eq!(done.steps, ["step 1", "step 1", "step 2", "cleanup step 1"]);

    let held = guarded(vec![wait]).await;
    assert_eq!((held.state, held.message.as_deref()), (PodState::Pending, Some("lagging")));
    assert_eq!(held.steps, ["step 1"]);
    assert!(guarded(vec![broken]).await.message.unwrap().contains("no answer"));
    let error = guarded(vec![again]).await.error.unwrap();
    assert_eq!(error.to_string(), "started over 10 times: it leads again");
}

#[tokio::test]
async fn errors_are_classified_as_by_the_controller() {
    let work = Script::new(&[|| Err(std::fmt::Error.into()), DONE]).work();
    let controller =
        Controller::<Chore>::new().classify(|_: &std::fmt::Error| Some(ErrorKind::NoEffect));
    assert_eq!(testing::classifying(&controller, run(work)).await.state, PodState::Succeeded);

    let work = Script::new(&[|| Err(std::fmt::Error.into()), DONE]).work();
    assert_eq!(run(work).await.state, PodState::Unknown);
}

#[tokio::test]
async fn work_on_the_target_reads_in_the_namespace_of_the_target() {
    let read = |attempt: Attempt| async move {
        attempt.api::<Secret>().get("token").await?;
        Ok(())
    };
    let run = testing::run(&Work::once(read), &context(&objects()), "db").await.unwrap();
    assert_eq!(run.state, PodState::Succeeded, "{run:?}");
}
