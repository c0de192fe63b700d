//! Output is whole, or says that it is not.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube_tasks::{Attempt, Controller, Error, Work};
use kube_tasks_testkit::{Fault, RealNode, eventually};
use serde_json::{Value, json};

use super::site::Site;
use crate::harness::{Scene, condition, outputs};
use crate::kubectl::plugin::{Plugin, running};

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn real_node_pipes_every_byte_of_three_pods_or_exits_with_four() -> Result<()> {
    RealNode::run(async |node| {
        let site = Site::with_pods(node, 3).await;
        let _operator = site.scene.operator();
        let dump = Vec::from_iter((0..600_000_u32).map(|n| (n % 251) as u8).chain([b'\n']));
        std::fs::write(site.data.join("dump"), &dump)?;
        for (name, flag) in [("plain", ""), ("durable", " --durable")] {
            let mut whole = tokio::process::Command::from(
                site.command(&format!("run sts/db{flag}"), "cat /data/dump"),
            );
            let whole = whole.output().await?;
            assert!(
                whole.status.success() && whole.stdout == dump.repeat(3),
                "{}",
                whole.stdout.len()
            );

            let said = site
                .run(
                    &format!("run sts/db --name {name} --max-in-flight 3 -o jsonl{flag}"),
                    "seq 750000",
                )
                .await;
            assert!(
                said.code == 4
                    && said
                        .err
                        .contains("db-2 was cut, and lacks the first 4439845 of 5138895 bytes"),
                "{}",
                said.err
            );
            let all = Vec::from_iter(
                said.out.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()),
            );
            let is_the_end = |it: &Value| {
                it["truncated"] == true && it["stdout"].as_str().unwrap().ends_with("\n750000\n")
            };
            assert!(all.len() == 3 && all.iter().all(is_the_end));
            let status = site.scene.until(name, |_| true).await;
            assert_eq!(condition(&status, "OutputTruncated").reason, "Cut");
        }
        Ok(())
    })
    .await
}

fn printing(work: Work) -> Controller<crate::harness::Chore> {
    Controller::new().keep_output().command("work", work)
}

#[tokio::test]
async fn output_that_cannot_be_stored_is_said_in_status_and_by_logs() {
    let scene = Scene::new(2).await;
    scene.proxy.intercept(|request| match &*request.resource {
        "taskoutputs" => Fault::refuse(403),
        _ => Fault::pass(),
    });
    let print = async |_: Pod, attempt: Attempt| {
        attempt.stdout("answer");
        Ok(())
    };
    let _operator = scene.start(printing(Work::per_pod(print)));
    scene.submit("t", json!({})).await;
    scene.succeeded("t").await;

    let status = scene.status("t").await;
    assert_eq!(
        condition(&status, "OutputTruncated").message,
        "the output of db-0, db-1 could not all be read or stored"
    );
    let said = Plugin::shared(&scene.namespace).await.ask("logs chore/t -o jsonl").await;
    assert!(said.code == 4 && said.out.matches(r#""truncated":true"#).count() == 2, "{said:#?}");
}

#[tokio::test]
async fn stdout_has_each_steps_answer_once_across_a_retry_and_a_crash() {
    let scene = Scene::new(1).await;
    let first = async |_: Pod, attempt: Attempt| {
        attempt.stdout(format!("try {}\n", attempt.number()));
        if attempt.number() == 1 { Err(Error::no_effect("not yet")) } else { Ok(()) }
    };
    let work = |hangs: bool| {
        let second = move |_: Pod, attempt: Attempt| async move {
            attempt.stdout(if hangs { "half" } else { "name\n\n" });
            if hangs {
                std::future::pending::<()>().await;
            }
            Ok(())
        };
        printing(
            Work::per_pod(first).then(Work::per_pod(second).last_line_as_result()).repeatable(),
        )
    };
    let operator = scene.start(work(true));
    scene.submit("t", json!({"retries": 1, "retryDelay": "1ms"})).await;
    let half = || async {
        outputs(&scene.namespace, "").await.into_values().find(|it| it.ends_with("half"))
    };
    eventually("half an answer", half).await.unwrap();
    operator.kill();
    let _operator = scene.start(work(false));
    scene.succeeded("t").await;

    let (kept, status) = (outputs(&scene.namespace, "").await, scene.status("t").await);
    assert_eq!(
        [&kept["0.db-0.stdout"], &kept["0.db-0.stderr"]],
        ["try 2\nname\n\n", "try 1\nhalf"]
    );
    assert_eq!(status.values["result"], "name");
    assert!(status.conditions.iter().all(|it| it.type_ != "OutputTruncated"));
}

#[tokio::test]
async fn what_a_cleanup_prints_is_no_part_of_the_answer() {
    let (_scene, plugin, _operator) = running(1).await;
    let line = plugin.ok("run sts/db --http admin/dump --finally-http admin/thaw -o jsonl").await;
    let line: Value = serde_json::from_str(&line).unwrap();
    assert_eq!([&line["stdout"], &line["stderr"]], ["this is dump", "this is thaw"]);
}

#[tokio::test]
async fn half_an_answer_is_not_passed_off_as_whole_once_a_person_has_settled_it() {
    let scene = Scene::new(1).await;
    let hang = async |_: Pod, attempt: Attempt| {
        attempt.stdout("half");
        std::future::pending::<Result<(), Error>>().await
    };
    let _operator = scene.start(printing(Work::per_pod(hang)));
    scene.submit("t", json!({"timeouts": {"attempt": "2s", "grace": "1s"}})).await;
    scene.until_waiting("t", "OutcomeUnknown").await;
    let plugin = Plugin::shared(&scene.namespace).await;
    plugin.ok("resolve chore/t db-0 succeeded").await;
    scene.succeeded("t").await;

    let said = plugin.ask("logs chore/t -o jsonl").await;
    assert!(said.code == 4 && said.out.contains(r#""truncated":true"#), "{said:#?}");
}

#[tokio::test]
async fn a_long_stderr_is_no_gap_in_a_pipe_that_has_only_stdout() {
    let scene = Scene::new(1).await;
    let print = async |_: Pod, attempt: Attempt| {
        attempt.stdout("answer");
        attempt.stderr("progress\n".repeat(200_000));
        Ok(())
    };
    let _operator = scene.start(printing(Work::per_pod(print)));
    scene.submit("t", json!({})).await;
    scene.succeeded("t").await;

    let plugin = Plugin::shared(&scene.namespace).await;
    let said = plugin.ask("logs chore/t --raw").await;
    assert!(said.code == 0 && said.out == "answer" && said.err.contains("was cut"), "{said:#?}");
    assert_eq!(plugin.ask("logs chore/t -o jsonl").await.code, 4);
}
