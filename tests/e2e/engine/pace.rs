//! Gates, windows, canaries and priorities on a real API server. Their long waits and large
//! numbers are tested on the planner.

use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::{Command, Context, Controller, Error, Gate, Result, Work, async_trait};
use serde_json::json;

use crate::harness::{Chore, Operator, Receiver, Scene};

/// Its gate says what the test has set, for every pod but the first.
#[derive(Clone)]
struct Gated(Receiver, Arc<Mutex<Result<Gate>>>);

impl Gated {
    fn start(scene: &Scene, verdict: Result<Gate>) -> (Self, Operator) {
        let gated = Self(scene.receiver.clone(), Arc::new(Mutex::new(verdict)));
        (gated.clone(), scene.start(Controller::new().command("work", gated)))
    }

    fn say(&self, verdict: Result<Gate>) {
        *self.1.lock().unwrap() = verdict;
    }
}

#[async_trait]
impl Command<Chore> for Gated {
    type Args = ();

    async fn work(&self, _: &Context<Chore>, (): ()) -> Result<Work> {
        Ok(self.0.polled())
    }

    async fn gate(&self, _: &Context<Chore>, (): &(), next: Option<&Pod>) -> Result<Gate> {
        if next.unwrap().name_any() == "db-0" {
            Ok(Gate::open())
        } else {
            self.1.lock().unwrap().clone()
        }
    }
}

#[tokio::test]
async fn a_closed_or_failing_gate_holds_the_next_pod_and_spends_no_retry() {
    let scene = Scene::new(2).await;
    let (gate, _operator) = Gated::start(&scene, Ok(Gate::wait("replicas are catching up")));
    scene.submit("t", json!({"retries": 0})).await;
    assert_eq!(
        scene.until_waiting("t", "GateClosed").await,
        "db-1 has to wait: replicas are catching up"
    );
    gate.say(Err(Error::terminal("no answer")));
    assert_eq!(
        scene.until_waiting("t", "GateError").await,
        "cannot clear db-1: the gate has failed: no answer"
    );
    assert_eq!(scene.receiver.started(), ["db-0"]);

    gate.say(Ok(Gate::open()));
    scene.succeeded("t").await;
}

#[tokio::test]
async fn a_gate_that_never_opens_meets_its_deadline() {
    let scene = Scene::new(2).await;
    let _gated = Gated::start(&scene, Ok(Gate::wait("never")));
    scene.submit("t", json!({"timeouts": {"gate": "1s"}})).await;
    assert!(scene.failed("t", "GateTimeout").await.contains("never"));
    assert_eq!(scene.receiver.started(), ["db-0"]);
}

#[tokio::test]
async fn a_soak_keeps_its_clock_across_a_restart() {
    let scene = Scene::new(3).await;
    let (_, operator) = Gated::start(&scene, Ok(Gate::open()));
    scene.submit("t", json!({"maxInFlight": 3, "canary": {"soak": "10m"}})).await;
    let before = scene.until_waiting("t", "Soaking").await;
    let since = scene.status("t").await.waiting.unwrap().since.0;
    scene.until("t", |_| jiff::Timestamp::now().as_second() > since.as_second() + 1).await;
    operator.kill();

    let _gated = Gated::start(&scene, Ok(Gate::open()));
    scene.patch("t", json!({"spec": {"priority": 1}})).await;
    let after = scene.until("t", |status| status.observed_generation == Some(2)).await;
    assert_eq!(after.waiting.unwrap().message, before);
    assert_eq!(scene.receiver.started(), ["db-0"]);

    scene.patch("t", json!({"spec": {"canary": {"soak": "1s"}}})).await;
    scene.succeeded("t").await;
}

#[tokio::test]
async fn the_pods_in_flight_can_be_raised_during_a_run_and_stay_in_one_zone() {
    let scene = Scene::empty().await;
    scene.add_set("x", 3, "a").await;
    scene.add_set("y", 1, "b").await;
    scene.receiver.hold(&["x-0", "x-1", "x-2"]);
    let _operator = scene.run(scene.receiver.polled());
    scene.submit("t", json!({})).await;
    scene.receiver.until_started(1).await;
    assert_eq!(scene.receiver.started(), ["x-0"]);
    scene.patch("t", json!({"spec": {"maxInFlight": "100%"}})).await;
    scene.until("t", |status| status.counts.is_some_and(|counts| counts.active == 3)).await;
    scene.receiver.until_started(3).await;
    assert_eq!(scene.receiver.started_together(0), ["x-0", "x-1", "x-2"]);

    scene.patch("t", json!({"spec": {"zonePolicy": "Across"}})).await;
    scene.receiver.until_started(4).await;
    assert_eq!(scene.receiver.peak(), 4);
}

#[tokio::test]
async fn a_closed_window_gives_its_next_opening_and_an_urgent_task_passes_the_queue() {
    let scene = Scene::new(3).await;
    scene.receiver.hold(&["db-0"]);
    let _operator = scene.run(scene.receiver.polled());
    let opens = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(2);
    let local =
        |time: jiff::Timestamp| time.in_tz("Asia/Tokyo").unwrap().strftime("%H:00").to_string();
    let closes = opens + jiff::SignedDuration::from_hours(1);
    let window = json!({"start": local(opens), "end": local(closes), "timeZone": "Asia/Tokyo"});
    scene.submit("nightly", json!({"windows": [window]})).await;
    let message = scene.until_waiting("nightly", "OutsideWindow").await;
    assert!(message.ends_with(&opens.strftime("%FT%H:00:00Z").to_string()), "{message}");

    for (name, pod, priority) in
        [("running", "db-0", 0), ("routine", "db-1", 0), ("urgent", "db-2", 9)]
    {
        let jobs = json!([{"command": "work", "pods": {"names": [pod]}}]);
        scene.submit(name, json!({"jobs": jobs, "priority": priority})).await;
        scene.receiver.until_started(1).await;
    }
    scene.until_waiting("urgent", "Queued").await;
    scene.receiver.release("db-0");
    scene.succeeded("routine").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-2", "db-1"]);
}
