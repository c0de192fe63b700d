//! A pool spans namespaces, so no right within one lets anybody name it.

use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use kube::Api;
use kube_tasks::Phase;
use kube_tasks_testkit::eventually;
use serde_json::json;

use super::site::{Site, annotating, kind, refused, schedule, task};
use crate::podtask::scene::get;

#[tokio::test]
async fn only_who_may_join_a_pool_can_name_it() {
    let site = Site::new(1, &[], &[]).await;
    let rights = ["create,patch podtasks", "create podtaskschedules", "* pods/proxy", "join pools"];
    let user = site.user("user", &rights).await;
    let spec = |pool| json!({"jobs": [get("/a")], "pool": {"name": pool, "maxRunning": 9}});
    refused(user.create(&task("t", spec("fleet"))).await, "join");
    refused(user.create(&schedule("s", spec("fleet"))).await, "join");
    user.create(&task("plain", json!({"jobs": [get("/a")]}))).await.unwrap();
    for change in [
        json!({"spec": {"pool": {"name": "fleet"}}}),
        annotating(json!({"policy": r#"{"pool": {"name": "fleet"}}"#})),
        annotating(json!({"policy": r#"{"\u0070ool": {"name": "fleet"}}"#})),
    ] {
        refused(user.patch(&kind("PodTask"), "plain", change).await, "join");
    }

    let (client, name) = (site.namespace.client(), site.namespace.name());
    let rule = json!({"apiGroups": ["kube-tasks.io"], "resources": ["pools"], "verbs": ["join"], "resourceNames": ["fleet"]});
    let role = json!({"metadata": {"name": name}, "rules": [rule]});
    let role: ClusterRole = serde_json::from_value(role).unwrap();
    Api::all(client.clone()).create(&Default::default(), &role).await.unwrap();
    let binding: ClusterRoleBinding = serde_json::from_value(json!({
        "metadata": {"name": name},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": "user", "namespace": name}],
    }))
    .unwrap();
    Api::all(client).create(&Default::default(), &binding).await.unwrap();
    let joined = || async { user.create(&task("t", spec("fleet"))).await.ok() };
    eventually("the right to join", joined).await.unwrap();
    refused(user.create(&task("u", spec("other"))).await, "join");

    // The manifests give the operator all that a pool needs.
    let _operator = site.operator();
    site.ends("t", Phase::Succeeded).await;
}
