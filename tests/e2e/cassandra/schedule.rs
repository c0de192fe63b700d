//! ScheduledTask.

use std::time::Duration;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube::{Api, ResourceExt};
use kube_tasks_testkit::{Fault, eventually};
use serde_json::json;

use super::scene::{Scene, until_posted};

#[tokio::test]
async fn a_scheduled_task_ticks_and_belongs_to_its_datacenter() {
    let scene = Scene::new().await;
    let dc = scene.datacenter("dc1", &[("r1", 1)]).await;
    let kind = GroupVersionKind::gvk("control.k8ssandra.io", "v1alpha1", "ScheduledTask");
    let kind = ApiResource::from_gvk(&kind);
    let api = Api::default_namespaced_with(scene.namespace.client(), &kind);
    let details = json!({
        "name": "unused",
        "datacenter": {"name": dc.name, "namespace": scene.namespace.name()},
        "jobs": [{"name": "job", "command": "cleanup"}],
    });
    let schedule = DynamicObject::new("s", &kind).data(json!({"spec": {"taskDetails": details}}));
    let created = api.create(&Default::default(), &schedule).await.unwrap();
    let tick = created.creation_timestamp().unwrap().0 + Duration::from_secs(1);
    let line = json!({"spec": {"schedule": tick.strftime("%S %M %H %d %m *").to_string()}});
    api.patch("s", &Default::default(), &Patch::Merge(line)).await.unwrap();

    let _operator = scene.operator();
    until_posted(&dc, 1).await;
    let ticked = || async {
        let it = api.get("s").await.unwrap();
        (it.data["status"]["lastExecution"] == json!(tick) && !it.owner_references().is_empty())
            .then_some(it)
    };
    let schedule = eventually("the tick in status", ticked).await.unwrap();
    let status = schedule.data["status"].as_object().unwrap();
    let next: jiff::Timestamp = status["nextSchedule"].as_str().unwrap().parse().unwrap();
    assert!(status.len() == 2 && next >= tick + Duration::from_hours(365 * 24), "{status:?}");

    let task = scene.tasks().get(&format!("s-{}", tick.as_second())).await.unwrap();
    assert_eq!(task.labels()["cassandra.datastax.com/datacenter"], "dc1");
    for owned in [schedule, task] {
        let owners: Vec<_> = owned.owner_references().iter().map(|it| it.kind.as_str()).collect();
        assert_eq!(owners, ["CassandraDatacenter"]);
    }
}

#[tokio::test]
async fn a_scheduled_task_takes_a_time_zone_and_an_interval() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1)]).await;
    let kind = GroupVersionKind::gvk("control.k8ssandra.io", "v1alpha1", "ScheduledTask");
    let kind = ApiResource::from_gvk(&kind);
    let api = Api::default_namespaced_with(scene.namespace.client(), &kind);
    let jobs = json!([{"name": "job", "command": "cleanup"}]);
    let details = json!({"datacenter": {"name": dc.name}, "jobs": jobs});
    for (name, line) in [("zoned", "CRON_TZ=Asia/Tokyo 0 3 1 1 *"), ("often", "@every 2s")] {
        let spec = json!({"spec": {"schedule": line, "taskDetails": details}});
        api.create(&Default::default(), &DynamicObject::new(name, &kind).data(spec)).await.unwrap();
    }
    let next = || async {
        let zoned = api.get("zoned").await.unwrap();
        zoned.data["status"]["nextSchedule"].as_str().map(str::to_owned)
    };
    assert!(eventually("its next tick", next).await.unwrap().ends_with("-12-31T18:00:00Z"));
    until_posted(&dc, 2).await;
}

#[tokio::test]
async fn tasks_run_without_the_crd_of_scheduled_tasks() {
    let scene = Scene::new().await;
    let dc = scene.datacenter("dc1", &[("r1", 1)]).await;
    let proxy = scene.cluster.proxy().await.unwrap();
    proxy.intercept(|it| {
        if it.resource == "scheduledtasks" { Fault::refuse(404) } else { Fault::pass() }
    });
    let operator = scene.operator_behind(&proxy);
    scene.task(&dc, "cleanup", json!({})).submit().await.succeeded(1).await;
    let log = operator.log().unwrap();
    assert!(log.contains("until its CRD is installed") && !log.contains("cannot watch"), "{log}");
}
