//! Runs the commands of docs/tutorial.md, and those that the demo suggests.

use std::process::Command;
use std::time::Duration;

use kube_tasks_testkit::{Process, Signal, eventually_within};

use super::plugin::{Said, exit_code, has_row};

const PAGE: &str = include_str!("../../../docs/tutorial.md");

#[tokio::test]
async fn the_tutorial_works_as_written() {
    let mut blocks = PAGE.split("```").skip(1).step_by(2).filter_map(|it| it.split_once('\n'));
    let flags = blocks.next().unwrap().1.trim().strip_prefix("cargo run --bin demo -- ").unwrap();
    let dir = tempfile::tempdir().unwrap();
    let (program, log) = (dir.path().join("demo"), dir.path().join("demo.log"));
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_example"), &program).unwrap();
    let demo = Process::spawn(Command::new(program).arg(flags), &log).unwrap();
    let ready = || async {
        let log = demo.log().unwrap();
        assert!(demo.try_wait().unwrap().is_none(), "{log}");
        log.contains("Press Ctrl-C").then_some(log)
    };
    let printed = eventually_within(Duration::from_mins(5), "the demo", ready).await.unwrap();
    let offered = |start: &str| {
        let lines: Vec<_> =
            printed.lines().map(str::trim).filter(|it| it.starts_with(start)).collect();
        assert!(!lines.is_empty(), "{printed}");
        lines.join("\n")
    };
    let exports = offered("export ");
    let shell = async |script: &str| {
        let mut shell = Command::new("sh");
        shell.env_clear().envs([("PATH", "/usr/bin:/bin"), ("KUBERC", "off")]);
        shell.arg("-ec").arg(format!("{exports}\nexec 2>&1\n{script}"));
        let said = Said::by(shell).await;
        assert_eq!(said.code, 0, "{script}{said:#?}");
        said.out
    };

    let pods = "kubectl get pods -l app=web -o jsonpath='{.items[*].metadata.uid}'";
    let (before, mut transcript) = (shell(pods).await, String::new());
    for (language, text) in blocks {
        match language {
            "sh" => transcript += &shell(text).await,
            _ => assert!(transcript.contains(text), "no\n{text}in\n{transcript}"),
        }
    }
    for row in ["etcdtask/defrag statefulset/etcd Succeeded 3/3", "[etcd-2] {", "Paused: true"] {
        has_row(&transcript, row);
    }
    let spared: Vec<_> = shell(pods).await.split(' ').map(|uid| before.contains(uid)).collect();
    assert_eq!(spared, [false, false, false, false, false, true]);

    shell(&offered("kubectl task ")).await;
    let kubeconfig = shell("printf %s \"$KUBECONFIG\"").await;
    demo.signal(Signal::Int).unwrap();
    assert_eq!(exit_code(&demo).await, Some(0));
    let gone = || async { (!std::fs::exists(&kubeconfig).unwrap()).then_some(()) };
    kube_tasks_testkit::eventually("the demo's files to go", gone).await.unwrap();
}
