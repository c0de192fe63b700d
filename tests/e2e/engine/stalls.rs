//! An API server that is slow, refuses, or goes back in time.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Pod, ResourceQuota};
use kube::ResourceExt;
use kube::api::Patch;
use kube_tasks::{
    Command, Context, Controller, Error, Gate, Result, Work, annotations, async_trait,
};
use kube_tasks_testkit::{Cluster, Fault, Request, eventually};
use serde_json::json;

use crate::harness::{Chore, Receiver, Scene, waits_for};

/// Longer than any check is trusted for.
const SLOW: Duration = Duration::from_secs(6);

fn starts_a_pod(request: &Request) -> bool {
    let ledger = request.body["metadata"]["annotations"][annotations::LEDGER].as_str();
    ledger.is_some_and(|text| text.contains(r#""part":"Work""#) && text.contains("starting"))
}

/// Its gate is a run of `gate` at the receiver, and is closed if that fails.
struct Gated {
    gate: Receiver,
    work: Work,
}

#[async_trait]
impl Command<Chore> for Gated {
    type Args = ();

    async fn work(&self, _: &Context<Chore>, (): ()) -> Result<Work> {
        Ok(self.work.clone())
    }

    async fn gate(&self, _: &Context<Chore>, (): &(), _: Option<&Pod>) -> Result<Gate> {
        let verdict = self.gate.run("gate", "").await;
        Ok(verdict.map_or_else(|why| Gate::wait(why.to_string()), |()| Gate::open()))
    }
}

fn gated(scene: &Scene, gate: &Receiver) -> Controller<Chore> {
    let work = scene.receiver.blocking().disruptive();
    Controller::new().command("work", Gated { gate: gate.clone(), work })
}

#[tokio::test]
async fn an_intent_that_is_slow_to_store_is_checked_again_and_then_acted_on() {
    let (scene, gate) = (Scene::new(1).await, Receiver::default());
    scene.proxy.intercept(|request| match starts_a_pod(request) {
        true => Fault::pass().before(async { tokio::time::sleep(SLOW).await }),
        false => Fault::pass(),
    });
    let _operator = scene.start(gated(&scene, &gate));
    scene.submit("t", json!({})).await;
    scene.succeeded("t").await;
    assert_eq!(scene.receiver.started(), ["db-0"]);
    assert!(gate.started_count() >= 2);
}

#[tokio::test]
async fn a_gates_answer_grows_old_while_another_write_hangs() {
    let (scene, gate) = (Scene::new(1).await, Receiver::default());
    gate.hold(&["gate"]);
    let _operator = scene.start(gated(&scene, &gate));
    scene.submit("t", json!({})).await;
    gate.until_started(1).await;

    let mut once = Some(gate.clone());
    scene.proxy.intercept(move |request| {
        let Some(gate) = once.take_if(|_| request.subresource.as_deref() == Some("status")) else {
            return Fault::pass();
        };
        Fault::pass().before(async move {
            gate.release("gate");
            tokio::time::sleep(SLOW).await;
            (0..100).for_each(|_| gate.fail("gate", Error::terminal("lagging")));
        })
    });
    // Any edit has status written, for its generation.
    scene.patch("t", json!({"spec": {"priority": 1}})).await;
    scene.until_waiting("t", "GateClosed").await;
    assert_eq!(scene.receiver.started(), [""; 0]);
}

#[tokio::test]
async fn a_corrupt_claim_leaves_the_cancel_and_the_deadlines_working() {
    for (brake, reason) in [
        (json!({"metadata": {"annotations": {annotations::CANCEL: "true"}}}), "Cancelled"),
        (json!({"spec": {"timeouts": {"task": "1s"}}}), "DeadlineExceeded"),
    ] {
        let scene = Scene::new(2).await;
        scene.receiver.hold(&["db-0"]);
        let _operator = scene.run(scene.receiver.blocking());
        scene.submit("t", json!({"timeouts": {"grace": "0s"}})).await;
        scene.receiver.until_started(1).await;
        let leases = scene.namespace.api::<Lease>();
        let lease = leases.list(&Default::default()).await.unwrap().items.remove(0).name_any();
        let junk = Patch::Merge(json!({"metadata": {"annotations": {"kube-tasks.io/claim": "{"}}}));
        leases.patch(&lease, &Default::default(), &junk).await.unwrap();
        assert!(scene.until_waiting("t", "ApiError").await.contains(&lease));

        scene.patch("t", brake).await;
        scene.failed("t", reason).await;
        scene.settled("t").await;
        assert_eq!(scene.receiver.started(), ["db-0"]);
    }
}

#[tokio::test]
async fn a_task_that_can_never_claim_its_target_fails_at_the_target_timeout() {
    let scene = Scene::new(1).await;
    let hard = json!({"count/leases.coordination.k8s.io": "0"});
    let quota = json!({"metadata": {"name": "none"}, "spec": {"hard": hard}});
    let (quotas, quota) = (scene.namespace.api::<ResourceQuota>(), serde_json::from_value(quota));
    quotas.create(&Default::default(), &quota.unwrap()).await.unwrap();
    let (leases, trial) = (scene.namespace.api::<Lease>(), json!({"metadata": {"name": "trial"}}));
    let (trial, dry) = (
        serde_json::from_value(trial).unwrap(),
        kube::api::PostParams { dry_run: true, ..Default::default() },
    );
    eventually("the quota", || async { leases.create(&dry, &trial).await.err() }).await.unwrap();

    let _operator = scene.run(scene.receiver.blocking());
    scene.submit("t", json!({"timeouts": {"target": "2s"}})).await;
    assert!(scene.failed("t", "ApiError").await.contains("quota"));
    scene.settled("t").await;
}

#[tokio::test]
async fn an_operator_that_outlives_a_restore_of_etcd_stops_the_task() {
    let cluster = Cluster::builder().start().await.unwrap();
    let scene = Scene::on(&cluster).await;
    scene.add_idle_pods(3).await;
    scene.receiver.hold(&["db-0", "db-2"]);
    let _operator = scene.run(scene.receiver.polled().repair());
    scene.submit("t", json!({})).await;
    scene.until("t", |status| !status.pods.is_empty()).await;
    cluster.back_up_etcd().await.unwrap();
    scene.receiver.release("db-0");
    scene.until("t", |status| status.progress.as_deref() == Some("2/3")).await;

    cluster.restore_etcd().await.unwrap();
    scene.until_waiting("t", "LedgerRolledBack").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-1", "db-2"]);
}

#[tokio::test]
async fn work_that_its_handler_gave_up_on_keeps_its_slot_for_the_grace() {
    for (error, reason, in_the_end) in [
        (Error::terminal("no answer"), "AttemptOverdue", &["db-0", "db-1"][..]),
        (Error::unknown("no answer"), "RetryBackoff", &["db-0", "db-0", "db-1"]),
    ] {
        let scene = Scene::new(2).await;
        scene.receiver.fail("db-0", error.timed_out());
        let _operator = scene.run(scene.receiver.blocking().repeatable());
        scene.submit("t", json!({"stopAfterFailures": 0, "timeouts": {"grace": "4s"}})).await;
        let wait = scene.until("t", |status| waits_for(status, reason)).await.waiting.unwrap();
        assert!(wait.until.unwrap().0.duration_since(wait.since.0).as_secs() >= 3);
        scene.ended("t").await;
        assert_eq!(scene.receiver.started(), in_the_end);
    }
}
