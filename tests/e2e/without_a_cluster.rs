//! What an author's unit tests can do.

use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::core::{Expression, Selector};
use kube::{Api, ResourceExt};
use kube_tasks::error::ErrorKind;
use kube_tasks::executors::Impact;
use kube_tasks::status::{PodState, Reason};
use kube_tasks::testing::{self, Objects, SampleProgress};
use kube_tasks::{
    Attempt, Context, Error, Guard, Phase, Restart, Roll, Status, TaskStatus, ValueKey, Work,
    choosers,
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

    let apart = choosers::apart(|pod| pod.labels().get("shard").cloned());
    let work = Restart::new().work().choose_with(choosers::unready_first()).choose_with(apart);
    assert_eq!(ranked(&work, &["db-1"]).await, "db-10 db-0");
    assert_eq!(ranked(&work, &["db-7"]).await, "db-10");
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
