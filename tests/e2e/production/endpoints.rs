use kube_tasks::Phase;
use kube_tasks::http::UrlHttp;
use kube_tasks_testkit::{Cluster, Fault, Process, Verb, eventually};
use serde_json::{Value, json};

use crate::podtask::scene::{Scene, get};

pub const LISTEN: &str = "--listen=127.0.0.1:0";

/// Waits until `path` answers with `code` and a body that has all of `lines`.
pub async fn answer(operator: &Process, path: &str, code: u16, lines: &[&str]) -> String {
    let ask = async || {
        let log = operator.log().unwrap();
        let base = log.split_whitespace().find(|word| word.starts_with("http://127"))?;
        let response = UrlHttp::new().get(format!("{base}{path}")).send().await.unwrap();
        Some((response.status().as_u16(), response.text().unwrap()))
    };
    let fits = |(got, body): &(u16, String)| *got == code && lines.iter().all(|l| body.contains(l));
    match eventually("", || async { ask().await.filter(fits) }).await {
        Ok((_, body)) => body,
        Err(_) => panic!("{path} stayed at {:#?}", ask().await),
    }
}

#[tokio::test]
async fn metrics_count_what_happened_and_survive_a_restart_where_tasks_show_it() {
    let scene = Scene::new(2, &[]).await;
    let operator = scene.operator_with(&[LISTEN]);
    let failures = r#"kube_tasks_attempts_total{kind="PodTask",command="http",outcome="failed"}"#;
    answer(&operator, "/metrics", 200, &[&format!("{failures} 0\n")]).await;
    scene.run("plan", json!({"jobs": [get("/")], "dryRun": true}), Phase::Planned).await;
    let planned = r#"kube_tasks_tasks{kind="PodTask",phase="Planned"} 1"#;
    assert!(
        !answer(&operator, "/metrics", 200, &[planned])
            .await
            .contains("success_timestamp_seconds{")
    );

    scene.run("good", json!({"jobs": [get("/")]}), Phase::Succeeded).await;
    scene.run("bad", json!({"jobs": [get("/404")], "stopAfterFailures": 0}), Phase::Failed).await;
    scene.submit("stuck", json!({"jobs": [get("/")], "gate": get("/503")})).await;
    let failure = format!(
        r#"kube_tasks_last_failure_timestamp_seconds{{kind="PodTask",task_namespace="{}",schedule=""}} 1"#,
        scene.namespace.name()
    );
    let standing = [
        &failure,
        planned,
        r#"kube_tasks_tasks{kind="PodTask",phase="Running"} 1"#,
        r#"kube_tasks_tasks{kind="PodTask",phase="Succeeded"} 1"#,
        r#"kube_tasks_tasks{kind="PodTask",phase="Failed"} 1"#,
        r#"kube_tasks_last_success_timestamp_seconds{kind="PodTask"} 1"#,
    ];
    let counted = [
        &format!("{failures} 2\n"),
        r#"kube_tasks_attempts_total{kind="PodTask",command="http",outcome="succeeded"} 2"#,
        r#"kube_tasks_attempt_duration_seconds_count{kind="PodTask",command="http"} 4"#,
        r#"kube_tasks_ended_total{kind="PodTask",phase="Failed"} 1"#,
        r#"kube_tasks_task_duration_seconds_count{kind="PodTask"} 3"#,
        r#"kube_tasks_queue_wait_seconds_count{kind="PodTask"}"#,
    ];
    let body = answer(&operator, "/metrics", 200, &[&standing[..], &counted].concat()).await;
    let named: Vec<_> = body.lines().filter(|line| line.contains(scene.namespace.name())).collect();
    assert!(
        matches!(&named[..], [line] if line.starts_with(&failure)) && !body.contains("stuck"),
        "{named:?}"
    );
    let stalled = || async {
        let body = answer(&operator, "/metrics", 200, &[]).await;
        (!body.contains(r#"since_progress{kind="PodTask"} 0"#)).then_some(())
    };
    eventually("time without progress", stalled).await.unwrap();

    let rules: Value = serde_saphyr::from_str(include_str!("../../../deploy/alerts.yaml")).unwrap();
    // The tests of schedules, of agents, of drains and of pods that are left out have these.
    let is_elsewhere = |metric: &str| {
        ["ticks_total", "agent", "drain_held", "pods_left_out"].iter().any(|it| metric.contains(it))
    };
    for rule in rules["groups"][0]["rules"].as_array().unwrap() {
        let mut words =
            rule["expr"].as_str().unwrap().split(|c: char| !c.is_alphanumeric() && c != '_');
        let metric = words.find(|word| word.starts_with("kube_tasks_")).unwrap();
        assert!(
            is_elsewhere(metric)
                || body.contains(&format!("# TYPE {} ", metric.trim_end_matches("_total"))),
            "{metric}"
        );
    }

    operator.kill().unwrap();
    let operator = scene.operator_with(&[LISTEN]);
    answer(&operator, "/metrics", 200, &standing).await;
    scene.tasks.delete("bad", &Default::default()).await.unwrap();
    answer(&operator, "/metrics", 200, &[r#"kube_tasks_tasks{kind="PodTask",phase="Failed"} 0"#])
        .await;
}

#[tokio::test]
async fn readiness_names_a_watch_that_fails_and_returns_with_it_though_nothing_happens() {
    let scene = Scene::new(0, &[]).await;
    let proxy = Cluster::shared().await.unwrap().proxy().await.unwrap();
    proxy.intercept(|r| if r.verb == Verb::Watch { Fault::refuse(500) } else { Fault::pass() });
    let operator = scene.installed.spawn_with(|command| {
        command.arg(LISTEN).env("KUBECONFIG", proxy.kubeconfig());
    });
    answer(&operator, "/readyz", 503, &["/apis/", "injected"]).await;
    answer(&operator, "/healthz", 200, &["ok"]).await;
    proxy.intercept(|_| Fault::pass());
    answer(&operator, "/readyz", 200, &["ok"]).await;
    answer(&operator, "/", 404, &[]).await;
}
