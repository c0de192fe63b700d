//! Which pods `run` reaches, and what it sends them.

use std::fs::File;

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Service};
use kube::{Resource, ResourceExt};
use kube_tasks_testkit::{Cluster, eventually};
use serde_json::{Value, json};

use super::plugin::{Plugin, Said, exit_code, has_row, prints, running};
use crate::podtask::workloads::Web;

#[tokio::test]
async fn labels_services_and_pods_are_targets_and_pods_keep_their_order() {
    let (scene, plugin, _operator) = running(3).await;
    let web = Web::create(&scene, "Deployment", json!(2)).await.pods(2).await;
    for (name, selector) in [("db", json!({"app": "db"})), ("external", Value::Null)] {
        let service = json!({"metadata": {"name": name}, "spec": {"clusterIP": "None", "selector": selector}});
        let service: Service = serde_json::from_value(service).unwrap();
        scene.namespace.api().create(&Default::default(), &service).await.unwrap();
    }
    let index = "apps.kubernetes.io/pod-index";
    for (name, (pods, target, expected)) in [
        ("-l app", "selector/app", vec!["db-0", "db-1", "db-2", &web[0], &web[1]]),
        (&format!("svc/db -l {index}!=1"), "selector/app=db", vec!["db-0", "db-2"]),
        ("pod/db-1", "statefulset/db", vec!["db-1"]),
        (&format!("po/{}", web[1]), "deployment/web", vec![&web[1]]),
        ("sts/db --pods db-2,db-0,db-1", "statefulset/db", vec!["db-2", "db-0", "db-1"]),
        (&format!("sts/db --last {index}=0"), "statefulset/db", vec!["db-1", "db-2", "db-0"]),
    ]
    .into_iter()
    .enumerate()
    {
        plugin.ok(&format!("run {pods} --name t{name} --http admin/a")).await;
        let history: Value =
            serde_json::from_str(&plugin.ok(&format!("history t{name} -o json")).await).unwrap();
        let mut ran: Vec<_> = history["entries"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|it| it["pod"].as_str())
            .collect();
        // The order of random names is not the point.
        if let Some(generated) = ran.get_mut(3..) {
            generated.sort();
        }
        assert_eq!(ran, expected, "{pods}");
        has_row(&plugin.ok("list").await, &format!("podtask/t{name} {target} Succeeded"));
    }
    plugin.refuses("run svc/external --restart", "gives no labels").await;
    plugin.refuses("run pod/db-7 --restart --dry-run", "there is no Pod db-7").await;
    has_row(&plugin.ask("run -l app=typo --restart").await.err, "the target has no pods");
}

#[tokio::test]
async fn a_pod_stands_for_the_deployment_that_has_adopted_its_replica_set() {
    let namespace = Cluster::shared().await.unwrap().namespace("adopted").await.unwrap();
    let labels = json!({"app": "web"});
    let pod = json!({"containers": [{"name": "main", "image": "none"}]});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    let object = |name| json!({"metadata": {"name": name, "labels": labels}, "spec": spec});
    let (sets, pods) = (namespace.api::<ReplicaSet>(), namespace.api::<Pod>());
    sets.create(&Default::default(), &serde_json::from_value(object("old")).unwrap())
        .await
        .unwrap();
    let first = || async { pods.list(&Default::default()).await.ok()?.items.pop() };
    let pod = eventually("a pod", first).await.unwrap().name_any();
    let plugin = Plugin::shared(&namespace).await;
    let target = async || {
        let task = plugin.ok(&format!("run pod/{pod} --restart --dry-run -o json")).await;
        serde_json::from_str::<Value>(&task).unwrap()["spec"]["target"].take()
    };
    assert_eq!(target().await, json!({"selector": {"matchLabels": labels}}));

    let web: Deployment = serde_json::from_value(object("web")).unwrap();
    namespace.api().create(&Default::default(), &web).await.unwrap();
    let adopted = || async { sets.get("old").await.ok()?.metadata.owner_references };
    eventually("the adoption", adopted).await.unwrap();
    assert_eq!(target().await, json!({"kind": "Deployment", "name": "web"}));
}

#[tokio::test]
async fn run_prints_each_answer_as_its_pod_ends_and_cleans_up_after_a_failure() {
    let (scene, plugin, _operator) = running(2).await;
    let run = plugin.spawn("run sts/db --name t --http admin/a --canary 1 --approval -o name");
    prints(&run, "db-0:\n  this is a\n").await;
    prints(&run, "waiting: AwaitingApproval").await;
    plugin.ok("approve t").await;
    assert_eq!(exit_code(&run).await, Some(0));
    let log = run.log().unwrap();
    assert!(log.matches("this is a").count() == 2 && log.contains("db-1:\n  this is a\n"), "{log}");

    let said = plugin.ask("run sts/db --http admin/404 --finally-http admin/undo -o json").await;
    assert_eq!(serde_json::from_str::<Value>(&said.out).unwrap()["status"]["phase"], "Failed");
    assert!(said.code == 1 && said.err.contains("db-0:\n  this is 404"), "{said:#?}");
    assert_eq!(scene.web.lines()[2..], ["GET /404", "POST /undo"]);
}

#[tokio::test]
async fn files_and_standard_input_become_part_of_the_task() {
    let cluster = Cluster::shared().await.unwrap();
    let (plugin, dir) = (
        Plugin::shared(&cluster.namespace("input").await.unwrap()).await,
        tempfile::tempdir().unwrap(),
    );
    let ask = async |flags: &str, content: &[u8]| {
        std::fs::write(dir.path().join("fix"), content).unwrap();
        let (flags, redirected) = flags.strip_suffix(" <").map_or((flags, false), |it| (it, true));
        let mut command = plugin.command(&format!("run sts/db --dry-run -o json {flags}"));
        command.current_dir(dir.path());
        if redirected {
            command.stdin(File::open(dir.path().join("fix")).unwrap());
        }
        Said::by(command).await
    };
    let job = async |flags, content: &str| {
        let said = ask(flags, content.as_bytes()).await;
        assert_eq!(said.code, 0, "{flags}: {said:#?}");
        serde_json::from_str::<Value>(&said.out).unwrap()["spec"]["jobs"][0].take()
    };
    let evaluated = json!({"command": ["/bin/bash", "-e", "-c", "eval \"$(cat)\"", "fix", "x"], "stdin": "#!/bin/bash -e\nid\n"});
    for script in ["#!/bin/bash -e\nid\n", "\u{feff}#!/bin/bash -e\r\nid\r\n"] {
        assert_eq!(job("-f fix -- x", script).await["exec"], evaluated);
    }
    assert_eq!(
        job("-f fix", "#!/usr/bin/env python3\n").await["exec"]["command"],
        json!(["/usr/bin/env", "python3", "/dev/stdin"])
    );
    for flags in ["-- sh <", "-i -- psql <", "-f - <"] {
        assert_eq!(job(flags, "é\n").await["exec"]["stdin"], "é\n", "{flags}");
    }
    for (flags, body) in [
        ("--http 1/a -d @fix", "{}\n"),
        ("--http 1/a -d @- <", "{}\n"),
        ("--http 1/a --data-raw @fix", "@fix"),
    ] {
        assert_eq!(
            job(flags, "{}\n").await["http"],
            json!({"port": 1, "path": "/a", "method": "POST", "body": body})
        );
    }
    for (flags, content, cause) in [
        ("-- sh", &b""[..], "nothing to run"),
        ("-f fix", b" \n", "is empty"),
        ("-f fix", b"\xff\xfei\0d\0", "invalid utf-8"),
        ("-f /dev/zero", b"", "over 48 KiB"),
    ] {
        let said = ask(flags, content).await;
        assert!(said.code == 2 && said.err.contains(cause), "{flags}: {said:#?}");
    }

    // The file may be the input of the script around the plugin.
    let said = ask("-- psql <", b"hunter2").await;
    assert!(!said.out.contains("hunter2") && said.err.contains("only with -i"), "{said:#?}");

    // A loop that reads a list from a file keeps the rest of that list.
    let mut list = File::open(dir.path().join("fix")).unwrap();
    std::fs::write(dir.path().join("fix"), "a\nb\n").unwrap();
    std::io::Read::read_exact(&mut list, &mut [0; 2]).unwrap();
    let mut command = plugin.command("run sts/db --dry-run -- id");
    command.stdin(list);
    let said = Said::by(command).await;
    assert!(said.code == 0 && !said.out.contains("stdin"), "{said:#?}");
}

#[tokio::test]
async fn a_pod_of_another_operator_shares_its_budget_with_its_siblings() {
    let namespace = Cluster::shared().await.unwrap().namespace("siblings").await.unwrap();
    let owner: ConfigMap = serde_json::from_value(json!({"metadata": {"name": "pg"}})).unwrap();
    let owner = namespace.api().create(&Default::default(), &owner).await.unwrap();
    for name in ["pg-1", "pg-2"] {
        let (labels, owners) =
            (json!({"app": "pg", "instance": name}), [owner.controller_owner_ref(&())]);
        let metadata = json!({"name": name, "labels": labels, "ownerReferences": owners});
        let pod =
            json!({"metadata": metadata, "spec": {"containers": [{"name": "a", "image": "a"}]}});
        let pod: Pod = serde_json::from_value(pod).unwrap();
        namespace.api().create(&Default::default(), &pod).await.unwrap();
    }
    let plugin = Plugin::shared(&namespace).await;
    let task = plugin.ok("run pod/pg-1 --restart --dry-run -o json").await;
    let target = &serde_json::from_str::<Value>(&task).unwrap()["spec"]["target"];
    assert_eq!(target["selector"], json!({"matchLabels": {"app": "pg"}}));
}
