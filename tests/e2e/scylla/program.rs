//! The `cleanup-job` subcommand.

use std::sync::atomic::{AtomicU8, Ordering};

use kube_tasks_testkit::{Cluster, Process, Signal, eventually};

use super::node::{CONFIG, LIST, Node, STOP, cleanup};
use super::scene::PROGRAM;
use crate::harness::example;

async fn start(config: &str, keyspaces: &'static [&str]) -> (Node, Process) {
    // The port is fixed, so each node has a loopback address of its own.
    static NODES: AtomicU8 = AtomicU8::new(1);
    let [_, _, high, low] = std::process::id().to_be_bytes();
    let address = format!("127.{}.{low}.{}", high | 128, NODES.fetch_add(1, Ordering::Relaxed));
    let node = Node::start(&address, keyspaces).await;
    let cluster = Cluster::shared().await.unwrap();
    let file = cluster.dir().join(format!("{address}.yaml"));
    std::fs::write(&file, config).unwrap();
    let mut command = example(cluster, PROGRAM);
    command
        .args(["cleanup-job", "--node-address", &address, "--manager-auth-config-path"])
        .arg(&file);
    (node, Process::spawn(&mut command, file.with_extension("log")).unwrap())
}

async fn failure(process: &Process) -> String {
    assert_eq!(process.wait().await.unwrap().code(), Some(1));
    process.log().unwrap()
}

#[tokio::test]
async fn every_keyspace_is_cleaned_in_turn() {
    let (node, process) = start(CONFIG, &["system", "a/b"]).await;
    assert!(process.wait().await.unwrap().success(), "{:?}", process.log());
    assert_eq!(node.calls(), [STOP, LIST, &cleanup("system"), &cleanup("a%2Fb")]);
}

#[tokio::test]
async fn a_keyspace_that_fails_stops_no_other_and_fails_the_run() {
    let (node, process) = start(CONFIG, &["broken", "shop"]).await;
    assert!(failure(&process).await.contains("cannot clean up broken"));
    assert_eq!(node.calls()[2..], [cleanup("broken"), cleanup("shop")]);
}

#[tokio::test]
async fn a_bad_token_is_fatal_and_stays_secret() {
    for (config, complaint, calls) in [
        ("auth_token: hush", "cannot stop running cleanups", 1),
        ("auth_token: ''", "auth_token must be", 0),
        ("auth_token: [hush", "not valid YAML", 0),
    ] {
        let (node, process) = start(config, &["shop"]).await;
        let log = failure(&process).await;
        assert!(log.contains(complaint) && !log.contains("hush"), "{log}");
        assert_eq!(node.calls().len(), calls);
    }
}

#[tokio::test]
async fn a_signal_stops_the_cleanup_on_the_node() {
    let (node, process) = start(CONFIG, &["endless", "shop"]).await;
    eventually("the cleanup", || async { node.calls().get(2).cloned() }).await.unwrap();
    process.signal(Signal::Term).unwrap();
    assert!(failure(&process).await.contains("interrupted"));
    assert_eq!(node.calls(), [STOP, LIST, &cleanup("endless"), STOP]);
}

#[test]
fn manifests_give_jobs_the_operators_image_or_the_chosen_one() {
    for (flags, image) in [(&[][..], "operator:1"), (&["--job-image=job:2"], "job:2")] {
        let mut operator = std::process::Command::new(env!("CARGO_BIN_EXE_example"));
        operator.env("EXAMPLE", "scylla-operator").args(["manifests", "--image=operator:1"]);
        let printed = String::from_utf8(operator.args(flags).output().unwrap().stdout).unwrap();
        assert!(printed.contains(&format!("--job-image={image}")), "{printed}");
    }
}
