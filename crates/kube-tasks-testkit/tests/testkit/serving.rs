//! A pod's status lags behind its server.

use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks_testkit::{Cluster, Namespace, eventually};
use serde_json::{Value, json};

use crate::node::{is_ready, running_replacement};

const LONG: Duration = Duration::from_hours(1);

async fn database(probe: Value) -> Result<Namespace> {
    let namespace = Cluster::shared().await?.namespace("serving").await?;
    namespace.stateful_set("db", 1).container("readinessProbe", probe).create().await?;
    Ok(namespace)
}

fn probe(period: u8, failures: u8) -> Value {
    json!({"tcpSocket": {"port": 80}, "periodSeconds": period, "failureThreshold": failures})
}

async fn until(namespace: &Namespace, accept: fn(&Pod) -> bool) -> Result<Pod> {
    let pods = namespace.api::<Pod>();
    Ok(eventually("a change", || async { pods.get("db-0").await.ok().filter(accept) }).await?)
}

fn has_restarted(pod: &Pod) -> bool {
    json!(pod)["status"]["containerStatuses"][0]["restartCount"] == 1
}

#[tokio::test]
async fn a_pod_that_stops_serving_stays_ready_until_its_probe_has_failed() -> Result<()> {
    let namespace = database(probe(1, 3)).await?;
    let (pod, start) = (namespace.pod("db-0"), Instant::now());
    assert!(pod.serves().await?);
    pod.stop_serving().await?;
    assert!(!pod.serves().await?);
    until(&namespace, |pod| !is_ready(pod)).await?;
    assert!(start.elapsed() > Duration::from_millis(2500));
    pod.serve_again().await?;
    assert!(pod.serves().await? && is_ready(&namespace.api::<Pod>().get("db-0").await?));

    pod.stop_serving_for(Duration::from_millis(100)).await?;
    eventually("its return", || async { pod.serves().await.ok()?.then_some(()) }).await?;
    Ok(())
}

#[tokio::test]
async fn a_restart_in_place_shows_at_once_however_slow_the_probe() -> Result<()> {
    let namespace = database(probe(200, 200)).await?;
    let pod = namespace.pod("db-0");
    let old = pod.ready().await?;
    pod.restart_in_place(LONG).await?;
    assert!(!pod.serves().await?);
    assert!(!is_ready(&until(&namespace, has_restarted).await?));
    pod.serve_again().await?;
    assert_eq!(pod.ready().await?.uid(), old.uid());
    Ok(())
}

#[tokio::test]
async fn a_pod_without_a_probe_is_ready_whenever_it_runs() -> Result<()> {
    let namespace = database(Value::Null).await?;
    let pod = namespace.pod("db-0");
    pod.restart_in_place(LONG).await?;
    let old = until(&namespace, |pod| has_restarted(pod) && is_ready(pod)).await?;
    assert!(!pod.serves().await?);

    pod.start_up_time(LONG).await?;
    namespace.api::<Pod>().delete("db-0", &Default::default()).await?;
    assert!(is_ready(&running_replacement(&namespace, &old).await?) && !pod.serves().await?);
    Ok(())
}

#[tokio::test]
async fn a_later_pod_with_a_probe_is_ready_when_it_has_started_up() -> Result<()> {
    let namespace = database(probe(1, 1)).await?;
    let (pod, start_up) = (namespace.pod("db-0"), Duration::from_secs(2));
    namespace.start_up_time("app", "db", start_up)?;
    assert!(pod.serves().await?);
    let (old, start) = (pod.ready().await?, Instant::now());
    namespace.api::<Pod>().delete("db-0", &Default::default()).await?;
    assert_ne!(pod.ready().await?.uid(), old.uid());
    assert!(start.elapsed() >= start_up && pod.serves().await?);
    Ok(())
}
