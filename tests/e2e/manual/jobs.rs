//! The example of the page on Jobs.

include!("jobs_example.rs");

use k8s_openapi::api::core::v1::Pod;
use kube::CustomResourceExt;
use kube::api::Patch;
use kube_tasks::jobs::{JobState, JobSync};
use kube_tasks_testkit::{Cluster, eventually};

#[tokio::test]
async fn each_version_is_migrated_once() -> anyhow::Result<()> {
    let cluster = Cluster::shared().await?;
    cluster.install_crd(Schema::crd()).await?;
    let namespace = cluster.namespace("schema").await?;
    let (schemas, pods) = (namespace.api::<Schema>(), namespace.api::<Pod>());
    schemas
        .create(&Default::default(), &Schema::new("db", SchemaSpec { version: "0".into() }))
        .await?;
    let environment = kube_tasks::Environment::new(namespace.client());
    let (jobs, ran) = (
        JobSync::new(environment.namespaces([namespace.name()])),
        std::sync::Mutex::new(Vec::new()),
    );

    for version in ["1", "1", "2"] {
        let edit = Patch::Merge(json!({"spec": {"version": version}}));
        schemas.patch("db", &Default::default(), &edit).await?;
        let is_migrated = || async {
            for pod in pods.list(&Default::default()).await.ok()? {
                if json!(pod.status)["phase"] == "Running" {
                    namespace.pod(&pod.name_any()).exit(0).await.unwrap();
                    ran.lock().unwrap().push(json!(pod.spec)["containers"][0]["args"][0].take());
                }
            }
            let job = jobs.sync(&schemas.get("db").await.ok()?).await.jobs.pop()?;
            (job.key == version && job.state == JobState::Succeeded).then_some(())
        };
        eventually("the migration", is_migrated).await?;
    }
    assert_eq!(*ran.lock().unwrap(), ["1", "2"]);
    Ok(())
}
