//! What holds for a target holds for each shard, and one shard's trouble stays its own.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::runs::{DesiredRun, Run, TaskSync};
use kube_tasks::*;
use kube_tasks_testkit::{Promises, eventually};
use serde_json::json;

use crate::harness::{Chore, Fleet, Operator, Receiver, Scene};

/// The StatefulSets `a`, `b` and `c`, of two pods each, and each a shard.
async fn sharded() -> Scene {
    let scene = Scene::empty().await;
    let create = async |name| {
        let set = scene.namespace.stateful_set(name, 2).label("fleet", "db").label("shard", name);
        set.ordered_ready().on_delete().create().await.unwrap();
    };
    tokio::join!(create("a"), create("b"), create("c"));
    scene
}

#[tokio::test]
async fn shards_go_side_by_side_with_one_pod_out_in_each_and_a_sick_one_holds_only_itself() {
    let scene = sharded().await;
    let promises = Promises::check(&scene.proxy, [&scene.namespace]);
    scene.namespace.pod("c-1").hold_unready().await.unwrap();
    scene.receiver.hold(&["a-0", "b-0"]);
    let work = || scene.receiver.polled().then(Restart::new().work());
    let operator = scene.run(work());
    scene.submit("t", json!({"shardLabel": "shard", "maxInFlight": 6, "settle": "0s"})).await;
    let is_active = |status: &TaskStatus| status.counts.is_some_and(|it| it.active == 2);
    scene.until("t", is_active).await;

    operator.kill();
    let _operator = scene.run(work());
    ["a-0", "b-0"].into_iter().for_each(|pod| scene.receiver.release(pod));
    let is_left_with_c = |status: &TaskStatus| {
        status.counts.is_some_and(|it| it.succeeded == 4) && status.shards[2].message.is_some()
    };
    let status = scene.until("t", is_left_with_c).await;
    assert!(status.shards[2].message.as_ref().unwrap().contains("c-1"), "{status:#?}");
    assert_eq!(scene.receiver.started_together(0), ["a-0", "a-1", "b-0", "b-1"]);

    scene.namespace.pod("c-1").release().await.unwrap();
    let shards = scene.succeeded("t").await.shards;
    let done: Vec<_> = shards.iter().map(|it| (it.name.as_str(), it.counts.succeeded)).collect();
    assert_eq!(done, [("a", 2), ("b", 2), ("c", 2)]);
    assert_eq!((scene.evicted().len(), scene.receiver.peak()), (6, 2));
    promises.kept().unwrap();
}

#[tokio::test]
async fn a_gate_that_is_closed_for_one_shard_sees_only_its_pods_and_holds_no_other() {
    async fn in_sync(cx: Context<Chore>, _: (), _: Option<Pod>) -> Result<Gate> {
        let names: Vec<_> = cx.shard_pods().map(|pod| pod.name_any()).collect();
        let lags = cx.shard_pods().any(|pod| pod.labels().contains_key("lags"));
        Ok(if lags { Gate::wait(names.join(" ")) } else { Gate::open() })
    }
    let scene = sharded().await;
    scene.namespace.pod("a-1").set_label("lags", Some("yes")).await.unwrap();
    let work = scene.receiver.polled().disruptive().shard_label("shard").with_gate(in_sync);
    let _operator = scene.start(Controller::new().command("work", work));
    scene.submit("t", json!({"settle": "0s"})).await;
    scene.until("t", |status| status.counts.is_some_and(|it| it.succeeded == 4)).await;
    assert!(scene.until_waiting("t", "GateClosed").await.ends_with("a-0 a-1"));
    assert_eq!(scene.receiver.started_together(0), ["b-0", "b-1", "c-0", "c-1"]);

    scene.namespace.pod("a-1").set_label("lags", None).await.unwrap();
    scene.succeeded("t").await;
    assert_eq!((scene.receiver.started_count(), scene.receiver.peak()), (6, 1));
}

#[tokio::test]
async fn a_pod_without_the_label_fails_the_task_before_any_work() {
    let scene = sharded().await;
    scene.add_set("stray", 1, "a").await;
    let _operator = scene.run(scene.receiver.polled());
    scene.submit("t", json!({"shardLabel": "shard"})).await;
    let why = scene.failed("t", "InvalidSpec").await;
    assert!(why.contains("stray-0") && why.contains("shard"), "{why}");
    assert_eq!(scene.receiver.started_count(), 0);
}

const FILE: ValueKey<String> = ValueKey::per_shard("file");

fn backup(receiver: &Receiver) -> Work {
    async fn save(receiver: Receiver, pod: Pod, attempt: Attempt) -> Result<()> {
        receiver.run(&pod.name_any(), attempt.key()).await?;
        attempt.set_value(FILE, &format!("{}.rdb", pod.name_any()))
    }
    Work::per_pod(with_state(receiver, save)).stores(FILE).on_one_pod().shard_label("shard")
}

#[tokio::test]
async fn one_failed_backup_fails_the_run_and_costs_the_other_shards_nothing() {
    let scene = sharded().await;
    scene.receiver.fail("a-0", Error::terminal("the disk is full"));
    let commands = Controller::<Run>::new().command("work", backup(&scene.receiver));
    let (runs, engine) = TaskSync::new(commands);
    let _operator = Operator::start(engine, scene.namespace.name(), scene.proxy.config());
    let owner = scene.namespace.api::<Fleet>().get("db").await.unwrap();
    let sync = || runs.sync(&owner, DesiredRun::new("backup", "1").job("work"));
    let ended = || async { Some(sync().await).filter(|it| it.phase().is_final()) };
    let report = eventually("the end", ended).await.unwrap();

    assert_eq!(report.phase(), Phase::Failed);
    assert_eq!(scene.receiver.started(), ["a-0", "b-0", "c-0"]);
    let files = ["a", "b", "c"].map(|shard| report.shard_value(FILE, shard));
    assert_eq!(files, [None, Some("b-0.rdb".into()), Some("c-0.rdb".into())]);
    assert!(report.status.shards[0].message.as_ref().unwrap().contains("the disk is full"));
}

#[tokio::test]
async fn a_shard_of_which_no_pod_is_chosen_fails_the_job_after_the_others_have_had_theirs() {
    let scene = sharded().await;
    for pod in ["a-1", "c-0"] {
        scene.namespace.pod(pod).set_label("role", Some("replica")).await.unwrap();
    }
    let _operator = scene.run(backup(&scene.receiver));
    let job =
        json!({"command": "work", "pods": {"selector": {"matchLabels": {"role": "replica"}}}});
    scene.submit("t", json!({"jobs": [job]})).await;
    let why = scene.failed("t", "ShardsMissed").await;
    assert!(why.contains("shard b"), "{why}");
    assert_eq!(scene.receiver.started(), ["a-1", "c-0"]);
    let shards = scene.status("t").await.shards;
    assert_eq!(shards.iter().find(|it| it.name == "c").unwrap().values["file"], "c-0.rdb");
}

#[tokio::test]
async fn one_roll_with_one_key_covers_all_sets() {
    let scene = sharded().await;
    let promises = Promises::check(&scene.proxy, [&scene.namespace]);
    let roll = Roll::new().work().shard_label("shard");
    let (runs, engine) = TaskSync::new(Controller::<Run>::new().command("roll", roll));
    let _operator = Operator::start(engine, scene.namespace.name(), scene.proxy.config());
    let owner = scene.namespace.api::<Fleet>().get("db").await.unwrap();
    let policy: Policy = serde_json::from_value(json!({"maxInFlight": 3, "settle": "0s"})).unwrap();
    let rolled = || async {
        let sets = scene.namespace.api::<StatefulSet>().list(&Default::default()).await.unwrap();
        let run = DesiredRun::new("roll", Roll::key_of_all(&sets)).job("roll");
        (runs.sync(&owner, run.policy(policy.clone())).await.phase() == Phase::Succeeded)
            .then_some(())
    };
    for (changed, evictions) in [(&["a", "c"][..], 4), (&["b"], 6)] {
        for set in changed {
            scene.edit_set(set, json!({"template": {"metadata": {"labels": {"v": "2"}}}})).await;
        }
        eventually("the roll", rolled).await.unwrap();
        assert_eq!(scene.evicted().len(), evictions);
    }
    let pods = scene.namespace.api::<Pod>().list(&Default::default()).await.unwrap();
    assert_eq!(pods.iter().filter(|pod| pod.labels().contains_key("v")).count(), 6);
    promises.kept().unwrap();
}

#[tokio::test]
async fn of_several_sets_only_the_one_that_is_named_shrinks() {
    let scene = sharded().await;
    let command = |scale: ScaleIn| scale.work(scene.receiver.polled());
    let controller = Controller::new()
        .command("any", command(ScaleIn::to(1)))
        .command("typo", command(ScaleIn::to(1).of("d")))
        .command("b", command(ScaleIn::to(1).of("b")));
    let _operator = scene.start(controller);
    for (name, cause) in [("any", "ScaleIn::of"), ("typo", "no StatefulSet d")] {
        scene.submit(name, json!({"jobs": [{"command": name}]})).await;
        let why = scene.failed(name, "InvalidSpec").await;
        assert!(why.contains(cause), "{why}");
    }
    scene.submit("b", json!({"jobs": [{"command": "b"}], "settle": "0s"})).await;
    scene.succeeded("b").await;
    assert_eq!(scene.receiver.started(), ["b-1"]);
    assert_eq!(Vec::from_iter(scene.uids().await.into_keys()), ["a-0", "a-1", "b-0", "c-0", "c-1"]);
}
