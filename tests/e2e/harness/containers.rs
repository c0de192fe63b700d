use k8s_openapi::api::core::v1::Pod;
use kube::api::Patch;
use kube_tasks_testkit::Namespace;
use serde_json::{Value, json};

/// A container's name, and its exit code if it has ended.
type Container = (&'static str, Option<i32>);

/// Writes a running pod's status as a kubelet would. A container that the pod's template lacks
/// stands for one that a webhook injected.
pub async fn set_containers(
    namespace: &Namespace,
    pod: &str,
    phase: &str,
    init: &[Container],
    regular: &[Container],
) {
    namespace.pod(pod).ready().await.unwrap();
    let status = |(name, code): &Container| {
        let ended =
            |code| json!({"terminated": {"exitCode": code, "finishedAt": jiff::Timestamp::now()}});
        let state = code.map_or(json!({"running": {}}), ended);
        json!({"name": name, "state": state, "ready": false, "restartCount": 0, "image": "", "imageID": ""})
    };
    let [init, regular] = [init, regular].map(|all| all.iter().map(status).collect::<Value>());
    let status =
        json!({"phase": phase, "initContainerStatuses": init, "containerStatuses": regular});
    let patch = Patch::Merge(json!({ "status": status }));
    namespace.api::<Pod>().patch_status(pod, &Default::default(), &patch).await.unwrap();
}
