//! Each task, claim, schedule, Job and completion goes on, and nothing runs twice.

use kube::api::Patch;
use kube_tasks::annotations::{POLICY, RESOLVE};
use kube_tasks_testkit::{Cluster, Namespace, Process, eventually};
use serde_json::{Value, json};

use super::program::{Program, REQUEST};
use super::recorder::{ERRANDS, api};
use super::recording::{FLAGS, PODTASK, Recording, find, objects, until};
use super::{since_0_2_0, since_0_3_0};
use crate::harness::{Installed, Web, example, printed_crds};
use crate::kubectl::plugin::prints;

const POD_TASKS: [&str; 6] = ["finished", "call", "queued", "exec", "restart", "job"];
const OLD_CRD: &str = "podtasks.kube-tasks.io is older than this operator";

#[tokio::test]
async fn work_of_0_1_0_goes_on_after_a_full_upgrade() {
    let log = carry_on(Recording::of("0.1.0"), true).await;
    assert!(!log.contains("is older than"), "{log}");
}

#[tokio::test]
async fn work_of_0_2_0_goes_on_after_a_full_upgrade() {
    carry_on(Recording::of("0.2.0"), true).await;
}

#[tokio::test]
async fn work_of_0_3_0_goes_on_after_a_full_upgrade() {
    carry_on(Recording::of("0.3.0"), true).await;
}

#[tokio::test]
async fn work_of_0_1_0_goes_on_under_its_own_crds_and_rights() {
    let log = carry_on(Recording::of("0.1.0"), false).await;
    let warning =
        log.lines().find(|line| line.contains(OLD_CRD)).unwrap_or_else(|| panic!("{log}"));
    assert!(warning.contains("spec.jobs[].finally"), "{warning}");
}

/// Returns the log of the PodTask operator.
async fn carry_on(recording: Recording, upgrades_all: bool) -> String {
    let cluster = Cluster::builder().controller_manager(true).node(true).start().await.unwrap();
    let (namespace, web) = (cluster.namespace("upgrade").await.unwrap(), Web::start().await);
    let crds = match upgrades_all {
        true => [printed_crds(&cluster, PODTASK), Program::crds().into()].concat(),
        false => recording.crds(),
    };
    for crd in crds {
        cluster.install_crd(crd).await.unwrap();
    }
    let (before, program) =
        (recording.load(&cluster, &namespace, web.port).await, Program::default());
    skip_settling(&namespace, &before).await;
    if upgrades_all {
        program.grant(&namespace).await;
        Installed::with_flags(&cluster, &namespace, PODTASK, &FLAGS).await;
    }
    let kubeconfig = cluster.service_account_kubeconfig(namespace.name(), PODTASK).await.unwrap();
    let mut command = example(&cluster, PODTASK);
    command.env("KUBECONFIG", kubeconfig).args(FLAGS).args(["-n", namespace.name()]);
    let podtask = Process::spawn(&mut command, cluster.dir().join("podtask.log")).unwrap();
    let _operators = program.start(&cluster, &namespace).await;

    settle_what_was_not_seen(&cluster, &namespace, &web).await;
    let after = finish(&cluster, &namespace, &before).await;

    let mut expected = vec!["/drain", "/last", "/queued", "/undrain", "/undrain"];
    if !find(&before, "PodTask", "owing").is_null() {
        since_0_2_0::finish(&cluster, &namespace, &before).await;
        expected.extend(since_0_2_0::CALLS_LEFT);
    }
    if !find(&before, "PodTask", "spared").is_null() {
        since_0_3_0::finish(&cluster, &namespace, &web).await;
        expected.extend(since_0_3_0::CALLS_LEFT);
    }
    expected.sort();

    let mut calls = web.lines();
    calls.retain(|line| line != "GET /tick");
    calls.sort();
    assert_eq!(calls, Vec::from_iter(expected.iter().map(|it| format!("GET {it}"))));
    let started = program.receiver.started_together(0);
    // The call on blocking-1 was cut short, and is repeatable.
    assert_eq!(started, ["after", "blocking-1", "blocking-2", "polled-2", "undelivered"]);
    assert_eq!(*program.hooks.results.lock().unwrap(), ["running 1 1 Succeeded"]);
    check_objects(&before, &after);
    if !upgrades_all {
        prints(&podtask, OLD_CRD).await;
    }
    podtask.log().unwrap()
}

/// The recorded pods have no probes, so each would take half a minute to settle.
async fn skip_settling(namespace: &Namespace, objects: &[Value]) {
    let policy = json!({"metadata": {"annotations": {POLICY: r#"{"settle":"0s"}"#}}});
    for (group, kind) in [("kube-tasks.io", "PodTask"), ("test.kube-tasks.io", "Errand")] {
        let is_unfinished =
            |it: &&Value| it["kind"] == kind && it["status"]["completionTime"].is_null();
        for task in objects.iter().filter(is_unfinished) {
            let (tasks, name) =
                (api(namespace, group, kind).0, task["metadata"]["name"].as_str().unwrap());
            tasks.patch(name, &Default::default(), &Patch::Merge(&policy)).await.unwrap();
        }
    }
}

/// The calls that were in flight and are not repeatable wait for a person, as after any crash.
async fn settle_what_was_not_seen(cluster: &Cluster, namespace: &Namespace, web: &Web) {
    let unseen = [
        ("kube-tasks.io", "PodTask", "call", "call-0"),
        ("kube-tasks.io", "PodTask", "exec", "exec-0"),
        ("test.kube-tasks.io", "Errand", "once", "once"),
    ];
    let are_waiting = |all: &[Value]| {
        let reason = |kind, name| &find(all, kind, name)["status"]["waiting"]["reason"];
        unseen.iter().all(|(_, kind, name, _)| reason(kind, name) == "OutcomeUnknown")
    };
    until(cluster, namespace, "unknown outcomes", are_waiting).await;
    assert!(!web.lines().contains(&"GET /queued".to_owned()), "the claim did not hold");
    for (group, kind, name, pod) in unseen {
        let resolve = json!({"metadata": {"annotations": {RESOLVE: format!("{pod}=succeeded")}}});
        let tasks = api(namespace, group, kind).0;
        tasks.patch(name, &Default::default(), &Patch::Merge(resolve)).await.unwrap();
    }
}

/// Plays the target's controller and the Jobs' containers, until all is done.
async fn finish(cluster: &Cluster, namespace: &Namespace, before: &[Value]) -> Vec<Value> {
    let served = Patch::Merge(json!({"metadata": {"annotations": {REQUEST: null}}}));
    let sets = api(namespace, "apps", "StatefulSet").0;
    sets.patch("delegate", &Default::default(), &served).await.unwrap();
    let end_the_jobs = || async {
        let all = objects(cluster, namespace).await;
        for pod in all.iter().filter(|it| it["metadata"]["ownerReferences"][0]["kind"] == "Job") {
            if pod["status"]["phase"] == "Running" {
                // The Job controller may have made a second pod during the load, and deletes it.
                let _ = namespace.pod(pod["metadata"]["name"].as_str().unwrap()).exit(0).await;
            }
        }
        let jobs: Vec<_> = all.iter().filter(|it| it["kind"] == "Job").collect();
        (jobs.len() > count(before, "Job") && jobs.iter().all(|it| it["status"]["succeeded"] == 1))
            .then_some(())
    };
    eventually("the end of every Job", end_the_jobs).await.unwrap();

    let last_tick = |all: &[Value]| {
        find(all, "PodTaskSchedule", "tick")["status"]["lastScheduleTime"].to_string()
    };
    let is_done = |all: &[Value]| {
        let succeeded = |task: &Value| task["status"]["phase"] == "Succeeded";
        let completion = &find(all, "Job", "undelivered")["metadata"]["annotations"];
        POD_TASKS.iter().all(|name| succeeded(find(all, "PodTask", name)))
            && ERRANDS.iter().all(|name| succeeded(find(all, "Errand", name)))
            && find(all, "Batch", "owner")["status"]["jobs"]["running"] == "Succeeded Succeeded"
            && completion["kube-tasks.io/completion"].to_string().contains("Delivered")
            && last_tick(all) > last_tick(before)
            && new_tasks(before, all).any(succeeded)
    };
    until(cluster, namespace, "the end of all work", is_done).await
}

fn check_objects(before: &[Value], after: &[Value]) {
    let kept = |kind, name, field: &str| {
        let [old, new] = [before, after].map(|all| &find(all, kind, name)["metadata"][field]);
        assert!(!old.is_null() && !new.is_null(), "{kind} {name} has no {field}");
        old == new
    };
    for (done, left) in
        [("restart-0", "restart-1"), ("replace-0", "replace-1"), ("rollout-1", "rollout-0")]
    {
        assert!(kept("Pod", done, "uid") && !kept("Pod", left, "uid"), "{done} and {left}");
    }
    assert!(kept("StatefulSet", "rollout", "generation"), "the set was stamped again");
    assert!(find(after, "StatefulSet", "delegate")["metadata"]["annotations"][REQUEST].is_null());
    assert!(kept("PodTask", "finished", "annotations"));
    for job in before.iter().filter(|it| it["kind"] == "Job") {
        assert!(kept("Job", job["metadata"]["name"].as_str().unwrap(), "uid"));
    }
    assert_eq!(count(after, "Job"), count(before, "Job") + 1);

    // A tick's name ends in its time.
    let name = |task: &Value| task["metadata"]["name"].as_str().unwrap().to_owned();
    let last = before
        .iter()
        .filter(|it| it["kind"] == "PodTask")
        .map(name)
        .filter(|it| it.starts_with("tick-"))
        .max();
    assert!(last.is_some() && new_tasks(before, after).all(|task| Some(name(task)) > last));
}

fn count(objects: &[Value], kind: &str) -> usize {
    objects.iter().filter(|it| it["kind"] == kind).count()
}

fn new_tasks<'a>(before: &[Value], after: &'a [Value]) -> impl Iterator<Item = &'a Value> {
    let is_old =
        |task: &Value| before.iter().any(|it| it["metadata"]["uid"] == task["metadata"]["uid"]);
    after.iter().filter(move |it| it["kind"] == "PodTask" && !is_old(it))
}
