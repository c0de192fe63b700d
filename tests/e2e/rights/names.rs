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
    let forged = json!({"trigger": "1", "triggered-by": format!("1 by {}", first.name)});
    refused(second.patch(&schedules, "s", annotating(forged)).await, "triggered-by");

    let awaits = async |job: &str| {
        let is_due = |it: &kube_tasks::TaskStatus| it.job.as_deref() == Some(job);
        site.until(name, |status| waits_for(status, "AwaitingApproval") && is_due(status)).await
    };
    awaits("one").await;
    let forged =
        annotating(json!({"approve": "one", "approved-by": format!("one by {}", second.name)}));
    refused(first.patch(&tasks, name, forged).await, "approved-by");
    second.plugin(&site.namespace).await.ok(&format!("approve podtask/{name}")).await;
    awaits("two").await;
    // The signature that is there must not come to stand for somebody else's approval.
    let mut waiting =
        task("waiting", json!({"jobs": [job("one")], "notBefore": "2100-01-01T00:00:00Z"}));
    waiting.metadata =
        serde_json::from_value(
            annotating(json!({"approve": "one", "approved-by": format!("one by {}", second.name)}))
                ["metadata"]
                .take(),
        )
        .unwrap();
    waiting.metadata.name = Some("waiting".into());
    second.create(&waiting).await.unwrap();
    first.patch(&tasks, "waiting", annotating(json!({"approve": null}))).await.unwrap();
    refused(
        first.patch(&tasks, "waiting", annotating(json!({"approve": "one"}))).await,
        "approved-by",
    );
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
