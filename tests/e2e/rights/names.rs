//! Who created, triggered and approved a task.

use kube::ResourceExt;
use kube_tasks::Phase;
use serde_json::json;

use super::site::{Site, annotating, kind, refused, schedule, task};
use crate::harness::waits_for;
use crate::kubectl::plugin::{Plugin, has_row};
use crate::podtask::scene::get;

#[tokio::test]
async fn the_plugin_shows_each_person_and_nobody_can_sign_for_another() {
    let site = Site::new(1, &[], &[]).await;
    let (_operator, admin) = (site.operator(), Plugin::shared(&site.namespace).await);
    let rights =
        ["create,get,list,watch,patch podtasks", "create,patch podtaskschedules", "get pods/proxy"];
    let (first, second) = tokio::join!(site.user("first", &rights), site.user("second", &rights));
    let (tasks, schedules) = (kind("PodTask"), kind("PodTaskSchedule"));

    first.plugin(&site.namespace).await.ok("run sts/db --name own --http admin/a --detach").await;
    has_row(&admin.ok("describe own").await, &format!("Created by: {}", first.name));
    let mut forged = task("forged", json!({"jobs": [get("/a")]}));
    forged.annotations_mut().insert("kube-tasks.io/created-by".into(), first.name.clone());
    refused(second.create(&forged).await, "created-by");
    let takeover = annotating(json!({"created-by": second.name}));
    refused(second.patch(&tasks, "own", takeover).await, "created-by");

    let job = |name| json!({"name": name, "approval": true, "http": get("/b")["http"]});
    first.create(&schedule("s", json!({"jobs": [job("one"), job("two")]}))).await.unwrap();
    let said = first.plugin(&site.namespace).await.ok("trigger s --detach").await;
    let name = said.split(['/', ' ']).nth(1).unwrap();
    // The name that is there would stand for this trigger too.
    refused(
        second.patch(&schedules, "s", annotating(json!({"trigger": "1"}))).await,
        "triggered-by",
    );

    let awaits = async |job: &str| {
        let is_due = |it: &kube_tasks::TaskStatus| it.job.as_deref() == Some(job);
        site.until(name, |status| waits_for(status, "AwaitingApproval") && is_due(status)).await
    };
    awaits("one").await;
    let forged = annotating(json!({"approve": "one", "approved-by": second.name}));
    refused(first.patch(&tasks, name, forged).await, "approved-by");
    second.plugin(&site.namespace).await.ok(&format!("approve podtask/{name}")).await;
    awaits("two").await;
    let unsigned = annotating(json!({"approve": "one,two"}));
    refused(first.patch(&tasks, name, unsigned).await, "approved-by");
    first.plugin(&site.namespace).await.ok(&format!("approve podtask/{name}")).await;
    site.ends(name, Phase::Succeeded).await;

    let (first, second) = (&first.name, &second.name);
    let described = admin.ok(&format!("describe {name}")).await;
    has_row(&described, "Created by: PodTaskSchedule s");
    has_row(&described, &format!("Triggered by: {first}"));
    has_row(&described, &format!("Approved by: {second}, {first}"));
    let history = admin.ok(&format!("history {name}")).await;
    has_row(&history, &format!("Triggered by {first}"));
    has_row(&history, &format!("approve=one, by {second}"));
    has_row(&history, &format!("approve=one,two, by {first}"));
    has_row(
        &admin.ok("list -o wide").await,
        &format!("PodTaskSchedule s {first} {second}, {first}"),
    );
}
