//! What the cluster does to Jobs and their pods behind an operator's back.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use kube_tasks_testkit::{Namespace, eventually};
use serde_json::json;

/// Evicts a pod whose program exits with 0 when it is told to stop. The pod stays until released.
pub async fn evict_gracefully(namespace: &Namespace, name: &str) {
    let pod = namespace.pod(name);
    pod.ready().await.unwrap();
    pod.linger().await.unwrap();
    namespace.api::<Pod>().evict(name, &Default::default()).await.unwrap();
    pod.exit(0).await.unwrap();
}

/// Lets a pod that lingers go, and waits until it has.
pub async fn let_go(namespace: &Namespace, name: &str) {
    namespace.pod(name).release().await.unwrap();
    let pods = namespace.api::<Pod>();
    let gone = || async { pods.get_opt(name).await.unwrap().is_none().then_some(()) };
    eventually("the pod to go", gone).await.unwrap();
}

/// What Velero restores of an object's metadata.
pub fn as_restored(saved: ObjectMeta) -> ObjectMeta {
    let ObjectMeta { name, labels, annotations, .. } = saved;
    ObjectMeta { name, labels, annotations, ..ObjectMeta::default() }
}

/// Restores a Job as Velero does, and says whether Kubernetes then runs it.
pub async fn runs_when_restored(saved: Job, into: &Namespace) -> bool {
    let mut spec = saved.spec.unwrap();
    spec.selector = None;
    let labels = spec.template.metadata.as_mut().unwrap().labels.as_mut().unwrap();
    labels.retain(|key, _| !key.ends_with("controller-uid"));
    let job = Job { metadata: as_restored(saved.metadata), spec: Some(spec), status: None };
    let jobs = into.api::<Job>();
    let name = jobs.create(&Default::default(), &job).await.unwrap().name_any();
    let taken_up = || async {
        let status = json!(jobs.get(&name).await.unwrap().status);
        let runs = status["startTime"].is_string();
        (runs || status["conditions"].is_array()).then_some(runs)
    };
    eventually("the Job controller", taken_up).await.unwrap()
}
