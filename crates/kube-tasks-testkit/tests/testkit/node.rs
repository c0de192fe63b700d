use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, PostParams};
use kube_tasks_testkit::{Cluster, Namespace, eventually};
use serde_json::{Value, from_value, json};

async fn database(replicas: u16) -> Result<Namespace> {
    let namespace = Cluster::shared().await?.namespace("node").await?;
    namespace.stateful_set("db", replicas).label("rack", "a").port("http", 8080).create().await?;
    Ok(namespace)
}

pub fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

pub async fn running_replacement(namespace: &Namespace, old: &Pod) -> Result<Pod> {
    let replacement = || async {
        let pod = namespace.api::<Pod>().get(&old.name_any()).await.ok()?;
        (pod.uid() != old.uid() && json!(pod)["status"]["phase"] == "Running").then_some(pod)
    };
    Ok(eventually("a running replacement", replacement).await?)
}

/// Creates a Job that does not retry, and returns its pod's name.
async fn job_pod(namespace: &Namespace, name: &str) -> Result<String> {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "none"}]});
    let spec =
        json!({"backoffLimit": 0, "podReplacementPolicy": "Failed", "template": {"spec": pod}});
    let job: Job = from_value(json!({"metadata": {"name": name}, "spec": spec}))?;
    namespace.api().create(&PostParams::default(), &job).await?;
    let own = ListParams::default().labels(&format!("job-name={name}"));
    let pod = || async { namespace.api::<Pod>().list(&own).await.ok()?.items.pop() };
    Ok(eventually("the Job's pod", pod).await?.name_any())
}

async fn job_outcome(namespace: &Namespace, name: &str) -> Result<String> {
    let outcome = || async {
        let conditions = namespace.api::<Job>().get(name).await.ok()?.status?.conditions?;
        conditions
            .into_iter()
            .map(|condition| condition.type_)
            .find(|kind| kind == "Complete" || kind == "Failed")
    };
    Ok(eventually("the Job's end", outcome).await?)
}

#[tokio::test]
async fn hundreds_of_pods_become_ready() -> Result<()> {
    let namespace = database(200).await?;
    let pods = namespace.api::<Pod>().list(&ListParams::default().labels("app=db,rack=a")).await?;
    assert_eq!(pods.iter().filter(|pod| is_ready(pod)).count(), 200);
    let pod = json!(pods.items[0]);
    assert_eq!(pod["status"]["podIP"], "127.0.0.1");
    assert_eq!(pod["status"]["containerStatuses"][0]["ready"], true);
    assert_eq!(pod["spec"]["containers"][0]["ports"][0]["name"], "http");
    Ok(())
}

#[tokio::test]
async fn a_stateful_set_rolls() -> Result<()> {
    let namespace = database(3).await?;
    let old = namespace.api::<Pod>().list(&ListParams::default()).await?;
    namespace.api::<StatefulSet>().restart("db").await?;
    for pod in &old {
        assert!(is_ready(&running_replacement(&namespace, pod).await?));
    }
    Ok(())
}

#[tokio::test]
async fn a_hold_ends_with_its_release_or_its_pod() -> Result<()> {
    let namespace = database(1).await?;
    let (pods, pod) = (namespace.api::<Pod>(), namespace.pod("db-0"));
    pod.hold_unready().await?;
    assert!(!is_ready(&pods.get("db-0").await?));
    pod.release().await?;
    let old = pods.get("db-0").await?;
    assert!(is_ready(&old));

    pod.hold_unready().await?;
    pods.delete("db-0", &DeleteParams::default()).await?;
    assert!(is_ready(&running_replacement(&namespace, &old).await?));
    Ok(())
}

#[tokio::test]
async fn future_pods_are_held_but_not_the_present_one() -> Result<()> {
    let namespace = database(1).await?;
    let pods = namespace.api::<Pod>();
    namespace.pod("db-0").hold_future_unready().await?;
    let mut pod = pods.get("db-0").await?;
    assert!(is_ready(&pod));
    for _ in 0..2 {
        pods.delete("db-0", &DeleteParams::default()).await?;
        pod = running_replacement(&namespace, &pod).await?;
        assert!(!is_ready(&pod));
    }
    namespace.pod("db-0").release().await?;
    assert!(is_ready(&pods.get("db-0").await?));
    Ok(())
}

#[tokio::test]
async fn a_deleted_pod_lingers_until_released() -> Result<()> {
    let namespace = database(2).await?;
    let pods = namespace.api::<Pod>();
    let (first, second) = (pods.get("db-0").await?, pods.get("db-1").await?);
    namespace.pod("db-0").linger().await?;
    pods.delete("db-0", &DeleteParams::default()).await?;
    // Once a later deletion is through, the node has had its chance at this one.
    pods.delete("db-1", &DeleteParams::default()).await?;
    running_replacement(&namespace, &second).await?;
    let lingering = pods.get("db-0").await?;
    assert!(lingering.metadata.deletion_timestamp.is_some() && is_ready(&lingering));

    namespace.pod("db-0").release().await?;
    assert_ne!(namespace.pod("db-0").ready().await?.uid(), first.uid());
    Ok(())
}

#[tokio::test]
async fn exit_codes_end_jobs() -> Result<()> {
    let namespace = Cluster::shared().await?.namespace("jobs").await?;
    for (job, code, outcome) in [("good", 0, "Complete"), ("bad", 3, "Failed")] {
        let pod = job_pod(&namespace, job).await?;
        namespace.pod(&pod).exit(code).await?;
        assert_eq!(container(&namespace, &pod).await?["state"]["terminated"]["exitCode"], code);
        assert_eq!(job_outcome(&namespace, job).await?, outcome);
    }
    Ok(())
}

#[tokio::test]
async fn a_deleted_pod_fails_its_job() -> Result<()> {
    let namespace = Cluster::shared().await?.namespace("jobs").await?;
    let pod = job_pod(&namespace, "doomed").await?;
    namespace.pod(&pod).ready().await?;
    namespace.api::<Pod>().delete(&pod, &DeleteParams::default()).await?;
    assert_eq!(job_outcome(&namespace, "doomed").await?, "Failed");
    Ok(())
}

#[tokio::test]
async fn a_container_that_must_always_run_restarts() -> Result<()> {
    let namespace = database(1).await?;
    namespace.pod("db-0").exit(137).await?;
    let container = container(&namespace, "db-0").await?;
    assert_eq!(container["restartCount"], 1);
    assert_eq!(container["lastState"]["terminated"]["exitCode"], 137);
    assert!(container["state"]["running"].is_object());
    Ok(())
}

async fn container(namespace: &Namespace, pod: &str) -> Result<Value> {
    let pod = json!(namespace.api::<Pod>().get(pod).await?);
    pod.pointer("/status/containerStatuses/0").cloned().context("no container status")
}

#[tokio::test]
async fn the_api_server_does_not_proxy_to_simulated_pods() -> Result<()> {
    let namespace = database(1).await?;
    let server = std::net::TcpListener::bind("127.0.0.1:0")?;
    let path = format!(
        "/api/v1/namespaces/{}/pods/db-0:{}/proxy/",
        namespace.name(),
        server.local_addr()?.port()
    );
    let (client, request) = (namespace.client(), http::Request::get(path).body(Vec::new())?);
    let refused =
        tokio::time::timeout(std::time::Duration::from_secs(60), client.request_text(request))
            .await?;
    assert!(
        matches!(&refused, Err(kube::Error::Api(status)) if status.message == "address not allowed"),
        "{refused:?}"
    );
    Ok(())
}
