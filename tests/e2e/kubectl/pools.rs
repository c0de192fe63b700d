//! `run` in many namespaces, `resume-pool`, and the verbs that take `pool/NAME`.

use std::fs::File;
use std::io::Write;
use std::process::Stdio;

use kube::ResourceExt;
use kube_tasks_testkit::{Cluster, Signal, Verb};
use serde_json::Value;

use super::fleet::Fleet;
use super::plugin::{Said, exit_code, has_row, prints};

#[tokio::test]
async fn a_pool_keeps_its_limit_and_goes_on_without_the_plugin() {
    let fleet = Fleet::new(3).await;
    let (plugin, _operator) = (fleet.plugin().await, fleet.operator());
    let (set, [a, b, c]) = (&fleet.set, [0, 1, 2].map(|at| fleet.name(at)));
    fleet.web.hold("/x");
    let line = format!("run sts/{set} -n {a},{b} -n {c} -n {a} --max-targets 2 --http admin/x");
    let run = plugin.spawn(&line);
    fleet.reaches(&["Running", "Running", "AwaitingPool"]).await;
    prints(&run, "AwaitingPool").await;
    run.signal(Signal::Int).unwrap();
    assert_eq!(exit_code(&run).await, Some(130));
    let (pool, log) = (fleet.pool().await, run.log().unwrap());
    has_row(&log, "3 targets, 2 at a time");
    has_row(&log, &format!("{c} statefulset/{set}"));
    has_row(&log, &format!("kubectl task watch pool/{pool} -n {a},{b},{c}"));
    plugin.refuses(&format!("watch pool/{pool} --timeout 1s"), "the tasks go on").await;
    assert!(!fleet.web.calls().contains(&"c /x".to_owned()));

    let proxy = Cluster::shared().await.unwrap().proxy().await.unwrap();
    let watch = plugin.through(proxy.kubeconfig()).spawn(&format!("watch pool/{pool}"));
    prints(&watch, "AwaitingPool").await;
    let watches = proxy.watches();
    watches.drop_events();
    fleet.web.release("/x");
    fleet.reaches(&["Succeeded"; 3]).await;
    watches.expire();
    watches.release();
    assert_eq!(exit_code(&watch).await, Some(0));
    prints(&watch, &format!("pool/{pool}: 3 succeeded")).await;
    let mut calls = fleet.web.calls();
    calls.sort();
    assert_eq!(calls, ["a /x", "b /x", "c /x"]);
}

#[tokio::test]
async fn a_failure_stops_the_pool_until_it_is_resumed() {
    let fleet = Fleet::new(3).await;
    let (plugin, operator) = (fleet.plugin().await, fleet.operator());
    fleet.web.fail("b /x");
    let line = format!("run sts/{} -n {} --name t --http admin/x", fleet.set, fleet.names());
    let (said, pool) = (plugin.ask(&line).await, fleet.pool().await);
    assert_eq!(said.code, 1, "{said:#?}");
    let resume = format!("resume-pool {pool} -n {}", fleet.home.name());
    for row in ["Failed (WorkFailed)", "1 succeeded, 1 failed, 1 waiting", &resume] {
        has_row(&said.err, row);
    }
    assert_eq!(fleet.web.calls(), ["a /x", "b /x"]);

    plugin.refuses(&format!("resume-pool {pool} --as jo"), "name the operator's with -n").await;
    plugin.refuses(&format!("resume-pool {pool}-not"), "there is no pool").await;
    operator.kill().unwrap();
    plugin.refuses(&format!("{resume} --operator-timeout 1s"), "the request stays").await;
    let resuming = plugin.spawn(&format!("resume-pool {pool} -n {}", fleet.name(0)));
    prints(&resuming, &format!("{}/t had failed", fleet.name(1))).await;
    let _operator = fleet.operator();
    assert_eq!(exit_code(&resuming).await, Some(0));

    let said = plugin.ask(&format!("watch pool/{pool}")).await;
    assert_eq!(said.code, 1, "{said:#?}");
    has_row(&said.out, "2 succeeded, 1 failed");
    assert_eq!(fleet.web.calls(), ["a /x", "b /x", "c /x"]);
    has_row(&plugin.ok(&resume).await, "has not stopped");
}

#[tokio::test]
async fn all_namespaces_are_searched_once_and_share_one_watch_and_one_input() {
    let fleet = Fleet::new(3).await;
    let proxy = Cluster::shared().await.unwrap().proxy().await.unwrap();
    let (plugin, _operator) = (fleet.plugin().await.through(proxy.kubeconfig()), fleet.operator());
    let printed = plugin.ok(&format!("run -A sts/{} --restart --dry-run -o json", fleet.set)).await;
    let list: Value = serde_json::from_str(&printed).unwrap();
    let places = list["items"].as_array().unwrap().iter().map(|it| &it["metadata"]["namespace"]);
    assert_eq!(Vec::from_iter(places), [0, 1, 2].map(|at| fleet.name(at)));
    assert!(proxy.writes().is_empty());

    proxy.clear();
    let mut body = tempfile::NamedTempFile::new().unwrap();
    body.write_all(b"once").unwrap();
    // Each is deleted in the moment that it ends.
    let line = format!("run -A -l fleet={} --http admin/x -d @- --ttl 0s -o name", fleet.set);
    let mut command = plugin.command(&line);
    command.stdin(File::open(body.path()).unwrap());
    let said = Said::by(command).await;
    assert_eq!((said.code, said.out.lines().count()), (0, 3), "{said:#?}");
    assert_eq!(fleet.web.calls(), ["a /x", "b /x", "c /x"]);
    assert!(fleet.web.requests().iter().all(|request| request.body() == "once"));
    let count = |verb, resource: &str| {
        proxy.requests().iter().filter(|it| it.verb == verb && it.resource == resource).count()
    };
    // One watch lasts until all are picked up, and the other to the end.
    let counts = [
        count(Verb::List, "pods"),
        count(Verb::Create, "podtasks"),
        count(Verb::Watch, "podtasks"),
    ];
    assert_eq!(counts, [1, 6, 2]);
}

#[tokio::test]
async fn a_later_wave_waits_and_a_pool_is_paused_and_cancelled_as_one() {
    let fleet = Fleet::new(3).await;
    let (plugin, _operator) = (fleet.plugin().await, fleet.operator());
    let (pool, [a, b, c]) = (&fleet.set, [0, 1, 2].map(|at| fleet.name(at)));
    let run = format!("run sts/{pool} --pool {pool} --max-targets 3 --http admin/x");
    plugin.ok(&format!("{run} -n {c} --detach --not-before 1h")).await;
    let later = plugin.spawn(&format!("{run} -n {a},{b} --wave 1"));
    prints(&later, "waiting for wave 0").await;
    fleet.reaches(&["AwaitingPool", "AwaitingPool", "Scheduled"]).await;
    let task = fleet.tasks().await[0].name_any();
    has_row(&plugin.ok(&format!("describe {task} -n {a}")).await, &format!("Pool: {pool}"));

    plugin.ok(&format!("pause pool/{pool} -n {a},{b}")).await;
    fleet.reaches(&["Paused", "Paused", "Scheduled"]).await;
    plugin.ok(&format!("resume pool/{pool}")).await;
    fleet.reaches(&["AwaitingPool", "AwaitingPool", "Scheduled"]).await;
    assert_eq!(plugin.ok(&format!("cancel pool/{pool}")).await.lines().count(), 3);
    assert_eq!(exit_code(&later).await, Some(3));
    fleet.reaches(&["Cancelled"; 3]).await;
    plugin.refuses(&format!("cancel pool/{pool}"), "have already ended").await;
    assert_eq!(fleet.web.calls(), [""; 0]);
}

#[tokio::test]
async fn a_terminal_is_asked_about_all_namespaces_and_gets_one_panel() {
    let fleet = Fleet::new(2).await;
    let (plugin, _operator) = (fleet.plugin().await, fleet.operator());
    for (answer, code, tasks) in [("\n", 2, 0), ("y\n", 0, 2)] {
        let mut script =
            plugin.on_terminal(&format!("run -A sts/{} --name t --http admin/x", fleet.set));
        let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut keyboard = child.stdin.take().unwrap();
        keyboard.write_all(answer.as_bytes()).unwrap();
        let output =
            tokio::task::spawn_blocking(|| child.wait_with_output()).await.unwrap().unwrap();
        let screen = console::strip_ansi_codes(str::from_utf8(&output.stdout).unwrap());
        assert_eq!(
            (output.status.code(), fleet.tasks().await.len()),
            (Some(code), tasks),
            "{screen}"
        );
        has_row(&screen, "Create a task for each?");
        if tasks > 0 {
            has_row(&screen, "2/2 targets");
            has_row(&screen, &format!("{} podtask/t Succeeded 1/1", fleet.name(1)));
        }
    }
    assert_eq!(fleet.web.calls(), ["a /x", "b /x"]);
}
