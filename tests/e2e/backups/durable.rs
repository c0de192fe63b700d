//! Commands that outlive the connection, in real containers.

use anyhow::Result;
use kube_tasks::Phase;
use kube_tasks_testkit::RealNode;
use serde_json::json;

use super::site::Site;
use crate::kubectl::plugin::Said;

const LEFT_BEHIND: &str = "ls /tmp /dev/shm | grep kube-tasks; ps -o stat,args | grep -v ^Z | grep -e 'slee[p] 77' -e 'kt_ver[b]'; true";

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn real_node_ends_a_durable_command_with_its_children_and_leaves_no_file() -> Result<()> {
    RealNode::run(async |node| {
        let site = Site::with_pods(node, 1).await;
        let _operator = site.scene.operator();
        let stop = async |name: &str, trap: &str| {
            let script = format!(
                "sleep 771 & (sleep 772 &); {trap}; echo up | tee /data/{name}; sleep 773 & wait"
            );
            assert_eq!(
                site.run(&format!("run sts/db --name {name} --durable --detach"), &script)
                    .await
                    .code,
                0
            );
            site.until_noted(name).await;
            assert!(site.inside(node, "db-0", LEFT_BEHIND).await.contains("sleep 772"));
            site.plugin.ok(&format!("cancel {name}")).await;
            let message = site.scene.ends(name, Phase::Cancelled).await;
            assert_eq!(site.inside(node, "db-0", LEFT_BEHIND).await, "");
            message
        };
        let message = stop("polite", "trap 'echo bye; exit 0' TERM").await;
        assert!(
            message.contains("1 failed") && message.contains("SIGTERM, and exited with code 0"),
            "{message}"
        );
        assert_eq!(site.plugin.ok("logs polite db-0").await, "up\nbye\n");
        let message = stop("deaf", "trap '' TERM").await;
        assert!(message.contains("ended with SIGKILL"), "{message}");

        let job = json!({"exec": {"command": ["sleep", "774"], "durable": true}});
        let spec = json!({"jobs": [job], "timeouts": {"attempt": "3s"}});
        let message = site.scene.run("slow", spec, Phase::Failed).await;
        assert!(message.contains("timed out: the command was ended with SIGTERM"), "{message}");

        let job = json!({"exec": {"command": ["sh", "-c", "sleep 776 &"], "durable": true}});
        let spec = json!({"jobs": [job], "timeouts": {"attempt": "3s"}});
        let message = site.scene.run("child", spec, Phase::Failed).await;
        assert!(message.contains("timed out: the command was ended with SIGTERM"), "{message}");

        site.scene.set_secret("hunter2").await;
        let said = site
            .run(
                "run sts/db --durable --stdin-secret db/token -o jsonl",
                "cat; echo oh >&2; exit 7",
            )
            .await;
        let answer: serde_json::Value = serde_json::from_str(&said.out)?;
        assert_eq!(
            json!([said.code, answer["exitCode"], answer["stdout"], answer["stderr"]]),
            json!([1, 7, "***", "oh\n"])
        );
        assert_eq!(site.inside(node, "db-0", LEFT_BEHIND).await, "");

        let said = site
            .run("run sts/db --durable", "echo >>/data/fatal; sleep 1; kill 1; sleep 775")
            .await;
        assert!(said.code == 1 && said.err.contains("during the command"), "{said:#?}");
        assert_eq!(site.noted("fatal"), "\n");
        Ok(())
    })
    .await
}

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn real_node_has_input_without_a_shell_and_refuses_durable_work_there() -> Result<()> {
    RealNode::run(async |node| {
        let site = Site::with_pods(node, 2).await;
        let _operator = site.scene.operator();
        let sealed = json!({"readOnlyRootFilesystem": true});
        site.scene
            .namespace
            .stateful_set("sealed", 1)
            .container("securityContext", sealed)
            .create()
            .await?;
        assert_eq!(
            site.run("run sts/sealed --durable", "ls /dev/shm | cut -c-10").await.out,
            "kube-tasks\n"
        );

        site.inside(node, "db-1", "rm /bin/sh").await;
        let said = site.plugin.ask("run sts/db --durable -- touch /data/ran").await;
        assert!(
            said.code == 1 && said.err.contains("on db-1: a durable command needs the program sh"),
            "{said:#?}"
        );
        assert!(!site.data.join("ran").exists());

        let input = site.data.join("input");
        std::fs::write(&input, "x".repeat(40_000))?;
        for (program, code, out) in [("wc -c", 0, "40000\n"), ("grep -c y", 1, "0\n")] {
            let mut command = site.plugin.command(&format!("run pod/db-1 -i -- {program}"));
            command.stdin(std::fs::File::open(&input)?);
            let said = Said::by(command).await;
            assert_eq!((said.code, &*said.out), (code, out), "{said:#?}");
        }
        Ok(())
    })
    .await
}
