//! The benchmark works, and counts what it should. Its times are not judged here.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use kube_tasks_testkit::Cluster;
use serde_json::{Value, json};

/// Runs the benchmark once in a directory of this name, and returns that with the rows.
async fn bench(name: &str, flags: &[&str]) -> (PathBuf, Vec<Value>) {
    let directory = Cluster::shared().await.unwrap().dir().join(name);
    std::fs::create_dir(&directory).unwrap();
    for program in ["cassandra-operator", "podtask-operator", "kubectl-task"] {
        let example = env!("CARGO_BIN_EXE_example");
        let script = format!("#!/bin/sh\nEXAMPLE={program} exec '{example}' \"$@\"\n");
        std::fs::write(directory.join(program), script).unwrap();
        std::fs::set_permissions(directory.join(program), PermissionsExt::from_mode(0o755))
            .unwrap();
    }
    let mut bench = tokio::process::Command::new(env!("CARGO_BIN_EXE_bench"));
    bench.current_dir(&directory).env(crate::harness::ELECTION, "false");
    let output =
        bench.args(["--runs=1", "--json", "--prebuilt=."]).args(flags).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let rows = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    (directory, rows.map(Result::unwrap).collect())
}

#[tokio::test]
#[ignore = "a run of the benchmark, which .ci/run runs"]
async fn the_benchmark_counts_bytes_and_restarts() {
    let (_, rows) = bench("bench-fleet", &["--only=restart-100,alone-3"]).await;
    let [restart, alone] = &rows[..] else { panic!("{rows:?}") };
    assert_eq!(restart["requests"]["create pods/eviction"], 100, "{restart}");
    assert_eq!([&restart["repeated_jobs"], &alone["node_calls"]], [0, 3]);
    // Each pod is listed, seen to go, and seen to come back.
    let pods =
        |row: &Value| row["bytes_read"].as_u64().unwrap() / row["pod_bytes"].as_u64().unwrap();
    assert!(pods(restart) > 300 && pods(alone) >= 3, "{rows:?}");
}

#[tokio::test]
#[ignore = "a run of the benchmark, which .ci/run runs"]
async fn the_benchmark_counts_the_requests_of_ours_the_floor_and_another_operator() {
    let flags = ["--only=serial-30", "--plot=plot.svg", "--operator=cassandra-operator"];
    let (directory, rows) = bench("bench", &flags).await;
    let plot = std::fs::read_to_string(directory.join("plot.svg")).unwrap();
    let expected = [("kube-tasks", 69, 17), ("floor", 60, 1), ("cassandra-operator", 69, 17)];
    assert_eq!(rows.len(), expected.len());
    for (row, (operator, patches, reads)) in rows.iter().zip(expected) {
        let counts = ["operator", "node_calls", "repeated_jobs", "conflicts"].map(|it| &row[it]);
        assert_eq!(json!(counts), json!([operator, 5 * 30, 0, 0]), "{row}");
        assert!(row["requests"]["patch cassandratasks"].as_u64().unwrap() <= patches, "{row}");
        // The target and its three workloads are read again every two seconds.
        let rereads = 4 * (row["seconds"].as_f64().unwrap() as u64 / 2);
        assert!((1..=reads + rereads).contains(&row["reads"].as_u64().unwrap()), "{row}");
        assert!((4500..6000).contains(&row["pod_bytes"].as_u64().unwrap()), "{row}");
        assert!(plot.contains(operator));
    }
}

#[tokio::test]
#[ignore = "a run of the benchmark, which .ci/run runs"]
async fn a_pod_that_goes_last_costs_bytes_in_proportion_to_the_pods() {
    let (_, rows) = bench("bench-last", &["--only=last-15,last-150"]).await;
    let bytes = Vec::from_iter(rows.iter().map(|row| row["bytes_read"].as_u64().unwrap()));
    // A list for each pod makes it over 50 times. A watch that lags on a busy machine brings a few lists.
    assert!(bytes[1] < 25 * bytes[0], "{rows:?}");
}

#[tokio::test]
#[ignore = "a run of the benchmark, which .ci/run runs"]
async fn an_idle_operator_makes_no_request_and_one_change_few() {
    let only = "--only=task-sync-100,job-sync-100,courier-100,agent-10,nodes-500";
    let (_, rows) = bench("bench-services", &[only, "--idle=1"]).await;
    assert_eq!(rows.len(), 15);
    let requests = |row: &Value| row["reads"].as_u64().unwrap() + row["writes"].as_u64().unwrap();
    for (phases, most) in rows.chunks(3).zip([40, 25, 12, 150, 12]) {
        let [first, idle, change] = phases else { panic!("{phases:?}") };
        assert!(requests(first) > 0 && requests(idle) == 0, "{phases:?}");
        assert!((1..=most).contains(&requests(change)), "{change}");
    }
}

#[tokio::test]
#[ignore = "a run of the benchmark, which .ci/run runs"]
async fn a_job_without_hooks_costs_one_write_beside_those_of_its_pods() {
    let (_, rows) = bench("bench-jobs", &["--only=jobs-10"]).await;
    let writes = rows[0]["requests"]["patch podtasks"].as_u64().unwrap();
    // The finalizer comes and goes, and a slow machine stores the history by itself.
    assert!((10 * (3 + 1)..50).contains(&writes), "{rows:?}");
}

#[tokio::test]
#[ignore = "a run of the benchmark, which .ci/run runs"]
async fn the_plugin_reads_output_by_the_clock() {
    let (_, rows) = bench("bench-plugin", &["--only=run-25,logs-of-one-25"]).await;
    assert_eq!(rows.len(), 2);
    for row in &rows {
        // It reads about once a second, and the objects that have changed by then.
        let most = 10 + 4 * (row["seconds"].as_f64().unwrap() as u64 + 1);
        assert!(
            (1..=most).contains(&row["requests"]["list taskoutputs"].as_u64().unwrap()),
            "{row}"
        );
    }
}
