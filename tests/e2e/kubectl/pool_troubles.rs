//! What `run` refuses in many namespaces, and what it leaves when it fails half-way.

use kube::api::Patch;
use kube_tasks_testkit::{Cluster, Fault, Verb, eventually};
use serde_json::json;

use super::fleet::Fleet;
use super::plugin::{exit_code, has_row, prints};

#[tokio::test]
async fn what_is_certain_to_fail_creates_no_task() {
    let fleet = Fleet::new(2).await;
    let (plugin, set, all) = (fleet.plugin().await, &fleet.set, fleet.names());
    let (home, b) = (fleet.home.name(), fleet.name(1));
    let run = format!("run sts/{set} --restart");
    let unwatched = format!("{run} -n {b} --name t --detach --operator-timeout 0s");
    assert_eq!(plugin.ask(&unwatched).await.code, 2);
    for (line, cause) in [
        (format!("{run} -n {all} --name t"), format!("cannot run in {b}: ")),
        (format!("{run} -n {all},{home}"), format!("no StatefulSet {set} in namespace {home}")),
        (format!("run -l fleet={set} --restart -n {all},{home}"), "no pod has the labels".into()),
        (format!("run -A sts/{set}-not --restart"), "no namespace has a StatefulSet".into()),
        (format!("{run} -A -l fleet=not"), "and pods with the labels".into()),
        (format!("{run} -A -n {b}"), "-A cannot be used with -n".into()),
        (format!("{run} -n {all},"), "--namespace is empty".into()),
        (format!("{run} -n {all} --pool="), "--pool is empty".into()),
        (format!("{run} -n {all} --pool Big"), "pool.name".into()),
        (format!("{run} -n {all} --as jo"), "no task was created".into()),
        (format!("plan sts/{set} --restart -n {all}"), "plan takes one namespace".into()),
        (format!("cancel t -n {all}"), "cancel takes one namespace".into()),
        (format!("list -n {b} -n {home}"), "list takes one namespace".into()),
        (format!("approve pool/{set}"), "name one of its tasks".into()),
        (format!("watch pool/{set}"), "has no task in any namespace".into()),
    ] {
        plugin.refuses(&line, &cause).await;
    }
    assert_eq!(fleet.tasks().await.len(), 1);
}

#[tokio::test]
async fn a_creation_that_fails_half_way_says_what_exists_and_how_to_add_the_rest() {
    let fleet = Fleet::new(3).await;
    let proxy = Cluster::shared().await.unwrap().proxy().await.unwrap();
    let (plugin, _operator) = (fleet.plugin().await.through(proxy.kubeconfig()), fleet.operator());
    let [a, b, c] = [0, 1, 2].map(|at| fleet.name(at));
    let full = Some(b.to_owned());
    proxy.intercept(move |it| {
        let is_real = it.verb == Verb::Create && !it.uri.contains("dryRun");
        if is_real && it.namespace == full { Fault::refuse(429) } else { Fault::pass() }
    });
    let run = format!("run sts/{} --http admin/x", fleet.set);
    let (said, pool) = (plugin.ask(&format!("{run} -n {a},{b},{c}")).await, fleet.pool().await);
    assert_eq!(said.code, 2, "{said:#?}");
    let rest = format!("-n {b},{c} --pool {pool}");
    has_row(&said.err, &format!("tasks were created in {a} and go on"));
    has_row(&said.err, &rest);
    fleet.reaches(&["Succeeded"]).await;

    proxy.pass_all();
    plugin.ok(&format!("{run} {rest}")).await;
    assert_eq!(fleet.web.calls(), ["a /x", "b /x", "c /x"]);
}

#[tokio::test]
async fn a_task_that_no_operator_serves_is_withdrawn_and_the_others_go_on() {
    let fleet = Fleet::new(1).await;
    let (plugin, _operator, set) = (fleet.plugin().await, fleet.operator(), &fleet.set);
    let unserved = Cluster::shared().await.unwrap().namespace("unserved").await.unwrap();
    unserved.stateful_set(set, 1).create().await.unwrap();
    // The operator is up before the short timeout starts.
    plugin.ok(&format!("plan sts/{set} --restart -n {}", fleet.name(0))).await;
    let said = plugin.ask(&format!("run -A sts/{set} --http admin/x --operator-timeout 8s")).await;
    assert_eq!(said.code, 2, "{said:#?}");
    has_row(&said.err, &format!("the tasks in {} were withdrawn", unserved.name()));
    has_row(&said.err, "the pool goes on with 1 task");
    assert!(Fleet::api(&unserved).list(&Default::default()).await.unwrap().items.is_empty());
    fleet.reaches(&["Succeeded"]).await;
    assert_eq!(fleet.web.calls(), ["a /x"]);
}

#[tokio::test]
async fn a_task_that_ran_and_expired_unseen_is_not_reported_as_cancelled() {
    let fleet = Fleet::new(1).await;
    let proxy = Cluster::shared().await.unwrap().proxy().await.unwrap();
    let (plugin, _operator, pool) = (fleet.plugin().await, fleet.operator(), &fleet.set);
    let run = format!("run sts/{pool} -n {} --pool {pool} --name t --http admin/x", fleet.name(0));
    plugin.ok(&format!("{run} --detach --ttl 0s --not-before 1h")).await;
    let watch = plugin.through(proxy.kubeconfig()).spawn(&format!("watch pool/{pool}"));
    prints(&watch, "Scheduled").await;
    let is_watching = || async { proxy.requests().into_iter().find(|it| it.verb == Verb::Watch) };
    eventually("a watch", is_watching).await.unwrap();

    let watches = proxy.watches();
    watches.drop_events();
    let now = Patch::Merge(json!({"spec": {"notBefore": null}}));
    Fleet::api(&fleet.namespaces[0]).patch("t", &Default::default(), &now).await.unwrap();
    fleet.reaches(&[]).await;
    watches.expire();
    watches.release();
    assert_eq!(fleet.web.calls(), ["a /x"]);
    assert_eq!(exit_code(&watch).await, Some(2));
}

#[tokio::test]
async fn a_dry_run_that_names_a_pool_does_not_count_in_its_result() {
    let fleet = Fleet::new(1).await;
    let (plugin, _operator, pool) = (fleet.plugin().await, fleet.operator(), &fleet.set);
    let run = format!("run sts/{pool} -n {} --pool {pool} --http admin/x", fleet.name(0));
    let printed = plugin.ok(&format!("{run} --shard-label none --dry-run -o json")).await;
    let mut dry = serde_json::from_str::<serde_json::Value>(&printed).unwrap()["items"][0].take();
    dry["spec"]["dryRun"] = json!(true);
    let dry = serde_json::from_value(dry).unwrap();
    Fleet::api(&fleet.namespaces[0]).create(&Default::default(), &dry).await.unwrap();
    fleet.reaches(&["Failed"]).await;
    plugin.ok(&run).await;
    has_row(&plugin.ok(&format!("watch pool/{pool}")).await, &format!("{pool}: 1 succeeded"));
}
