use std::time::Duration;

use futures::FutureExt;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::events::v1::Event;
use kube_tasks::annotations;
use kube_tasks::executors::Exec;
use kube_tasks::status::PodState;
use kube_tasks_testkit::{Fault, eventually};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::process;
use super::shell::Shell;
use crate::harness::logged;

const STDOUT: &str = "0.db-0.stdout";
const STDERR: &str = "0.db-0.stderr";

fn script(text: &str) -> Value {
    json!({"argv": ["sh", "-c", text]})
}

/// Waits for the task to fail at its first attempt, and returns what it says of the pod.
async fn failure(shell: &Shell<'_>, task: &str) -> String {
    shell.scene.failed(task, "WorkFailed").await;
    let pod = shell.scene.status(task).await.pods.remove(0);
    assert_eq!((pod.state, pod.attempts), (PodState::Failed, Some(1)), "{pod:?}");
    pod.message.unwrap()
}

/// The held command is reported as unknown, lives on, and is not run again.
async fn settle_unknown(shell: &Shell<'_>, task: &str) {
    shell.scene.until_waiting(task, "OutcomeUnknown").await;
    assert_eq!(shell.scene.status(task).await.pods[0].state, PodState::Unknown);
    shell.release(task).await;
    shell.scene.annotate(task, annotations::RESOLVE, "db-0=succeeded").await;
    shell.scene.succeeded(task).await;
    assert_eq!(shell.noted(task), "start\nend\n");
}

pub async fn reports_the_exit_code_and_output(shell: &Shell<'_>) {
    let args = script("echo ran >>/data/three; echo out; echo err >&2; exit 3");
    shell.submit("three", args, json!({})).await;
    assert_eq!(failure(shell, "three").await, "the command exited with code 3");
    let kept = shell.kept("three").await;
    assert_eq!([&kept[STDOUT], &kept[STDERR], &shell.noted("three")], ["out\n", "err\n", "ran\n"]);
}

pub async fn passes_arguments_as_data(shell: &Shell<'_>) {
    let data = ["a  b", "$(id); `id` | * >x", "", "&command=x+%20#", "'\"\\\né"];
    let argv = [&["printf", "[%s]"], &data[..]].concat();
    shell.submit("data", json!({"argv": argv}), json!({})).await;
    shell.scene.succeeded("data").await;
    assert_eq!(shell.kept("data").await[STDOUT], format!("[{}]", data.join("][")));
}

pub async fn keeps_no_output_when_told_so(shell: &Shell<'_>) {
    let mut args = script("echo secret$((6*7)); echo secret$((6*7)) >&2; exit 1");
    args["discard"] = true.into();
    shell.submit("quiet", args, json!({})).await;
    assert_eq!(failure(shell, "quiet").await, "the command exited with code 1");
    assert!(shell.kept("quiet").await.values().all(String::is_empty));
    shell.scene.event("quiet", "PodFailed").await;
    let (namespace, all) = (&shell.scene.namespace, Default::default());
    let everything = json!([
        shell.scene.task("quiet").await,
        namespace.api::<Event>().list(&all).await.unwrap().items,
        crate::harness::outputs(namespace, "").await,
        logged(),
    ]);
    assert!(!everything.to_string().contains("secret42"));
}

pub async fn fails_for_good_without_container_or_program(shell: &Shell<'_>) {
    shell.submit("container", json!({"argv": ["true"], "container": "x"}), json!({})).await;
    shell.submit("program", json!({"argv": ["nodetol", "hunter2"]}), json!({})).await;
    assert_eq!(failure(shell, "container").await, "the pod has no container \"x\", only main");
    let message = failure(shell, "program").await;
    assert_eq!(message, "the program \"nodetol\" is not found in the container");
}

pub async fn listens_through_the_grace(shell: &Shell<'_>) {
    shell.submit_held("late", 7, json!({"attempt": "5s", "grace": "1h"})).await;
    shell.scene.until_waiting("late", "AttemptOverdue").await;
    shell.release("late").await;
    assert_eq!(failure(shell, "late").await, "timed out: the command exited with code 7");
}

pub async fn times_out_as_unknown(shell: &Shell<'_>) {
    shell.submit_held("stuck", 0, json!({"attempt": "5s", "grace": "1s"})).await;
    settle_unknown(shell, "stuck").await;
}

pub async fn runs_outside_the_engine(shell: &Shell<'_>) {
    let namespace = &shell.scene.namespace;
    let pod = namespace.api::<Pod>().get("db-0").await.unwrap();
    let exec = Exec::new(["sh", "-c", "seq 100000; echo err >&2; kill -9 $$"]);
    let output = exec.run(&namespace.client(), &pod, Duration::from_mins(1)).await.unwrap();
    assert_eq!((output.code, output.stdout.len(), &*output.stderr), (137, 16 << 10, "err\n"));
    assert!(output.stdout.starts_with("...") && output.stdout.ends_with("\n100000\n"));
}

pub async fn takes_standard_input_to_its_end(shell: &Shell<'_>) {
    let namespace = &shell.scene.namespace;
    let pod = namespace.api::<Pod>().get("db-0").await.unwrap();
    let exec = Exec::new(["sh", "-c", "wc -c; exit $1", "a b", "4"])
        .stdin([0, 255, b'\n'].repeat(100_000));
    let output = exec.run(&namespace.client(), &pod, Duration::from_mins(1)).await.unwrap();
    assert_eq!((output.code, output.stdout.trim()), (4, "300000"));
}

pub async fn takes_a_flood_in_bounded_memory(shell: &Shell<'_>) {
    process::reset_peak();
    let before = process::peak_kib();
    let flood = "flood() { dd if=/dev/zero bs=1M count=100 2>/dev/null && echo $1; }; \
                 flood err >&2 & flood out; wait";
    shell.submit("flood", script(flood), json!({})).await;
    shell.scene.succeeded("flood").await;
    let peak = process::peak_kib();
    eprintln!("200 MiB of output took the peak RSS from {before} KiB to {peak} KiB");
    // The 2 MiB that are kept go through base64, JSON and this process's proxy.
    assert!(peak < before + (64 << 10));
    let kept = shell.kept("flood").await;
    for (tail, end) in [(&kept[STDOUT], "\0out\n"), (&kept[STDERR], "\0err\n")] {
        assert!(tail.ends_with(end) && tail.len() == 1 << 20);
    }
}

pub async fn runs_once_if_the_upgrade_goes_unanswered(shell: &Shell<'_>) {
    let (started, start) = oneshot::channel::<()>();
    let start = start.map(drop).shared();
    shell.scene.proxy.intercept(move |request| match request.subresource.as_deref() {
        Some("exec") => Fault::lose_reply().after(start.clone()),
        _ => Fault::pass(),
    });
    shell.submit_held("unanswered", 0, json!({})).await;
    drop(started);
    settle_unknown(shell, "unanswered").await;
    shell.scene.proxy.pass_all();
}

pub async fn a_durable_one_is_found_if_its_start_goes_unanswered(shell: &Shell<'_>) {
    for (task, fault) in [("arrived", Fault::lose_reply as fn() -> Fault), ("lost", Fault::cut)] {
        let is_first = std::sync::atomic::AtomicBool::new(true);
        let (ran, begun) = oneshot::channel::<()>();
        let begun = begun.map(drop).shared();
        shell.scene.proxy.intercept(move |request| {
            let starts = request.uri.contains("command=start&");
            if starts && is_first.swap(false, std::sync::atomic::Ordering::SeqCst) {
                fault().after(begun.clone())
            } else {
                Fault::pass()
            }
        });
        let mut args = script(&format!("echo ran | tee -a /data/{task}"));
        args["durable"] = true.into();
        shell.submit(task, args, json!({})).await;
        if task == "arrived" {
            eventually("the start", || async { shell.noted(task).pop() }).await.unwrap();
        }
        drop(ran);
        shell.scene.succeeded(task).await;
        assert_eq!([&shell.kept(task).await[STDOUT], &shell.noted(task)], ["ran\n"; 2]);
        let attempts = shell
            .scene
            .proxy
            .requests()
            .iter()
            .filter(|it| {
                it.uri.contains("command=start&") && it.uri.contains(&format!("data%2F{task}"))
            })
            .count();
        assert_eq!(attempts, if task == "lost" { 2 } else { 1 });
    }
    shell.scene.proxy.pass_all();
}

pub async fn runs_once_if_the_connection_is_cut(shell: &Shell<'_>) {
    submit_connected(shell, "cut").await;
    shell.scene.proxy.tunnels().cut();
    settle_unknown(shell, "cut").await;
}

/// The API server's side of the connection ends cleanly here, which must not read as success.
pub async fn is_unknown_if_the_kubelet_dies(shell: &Shell<'_>) {
    submit_connected(shell, "orphan").await;
    process::kill_child("kubelet");
    settle_unknown(shell, "orphan").await;
}

async fn submit_connected(shell: &Shell<'_>, task: &str) {
    let tunnels = shell.scene.proxy.tunnels();
    let until_open = async |count| {
        let open = || async { (tunnels.open_count() == count).then_some(()) };
        eventually(&format!("{count} open tunnels"), open).await.unwrap();
    };
    until_open(0).await;
    shell.submit_held(task, 3, json!({})).await;
    until_open(1).await;
}
