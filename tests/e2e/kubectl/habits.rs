//! What a user of kubectl takes for granted.

use k8s_openapi::ByteString;
use kube::ResourceExt;
use kube::api::Patch;
use kube_tasks_testkit::Cluster;
use serde_json::{Value, json};

use super::plugin::{Said, exit_code, has_row, prints, running};
use crate::harness::example;

#[tokio::test]
async fn contexts_formats_and_completions() {
    let (scene, plugin, _operator) = running(1).await;
    let (cluster, namespace) = (Cluster::shared().await.unwrap(), scene.namespace.name());
    let task = plugin.ok("run sts/db --name tidy --http admin/a -o json").await;
    assert_eq!(serde_json::from_str::<Value>(&task).unwrap()["status"]["phase"], "Succeeded");
    let list: Value = serde_saphyr::from_str(&plugin.ok("list -o yaml").await).unwrap();
    assert_eq!(list["items"][0]["kind"], "PodTask");
    has_row(
        &plugin.ok("list -A").await,
        &format!("{namespace} podtask/tidy statefulset/db Succeeded 1/1"),
    );
    assert_eq!(plugin.ok("list -l a=b").await, "");
    plugin.refuses("watch tidi", "there is no task tidi").await;
    plugin.refuses("watch sts/db", "is not a task").await;
    plugin.refuses("list --context elsewhere", "elsewhere").await;

    let mut config: Value =
        serde_json::from_slice(&std::fs::read(cluster.kubeconfig()).unwrap()).unwrap();
    let mut context = config["contexts"][0].clone();
    (context["name"], context["context"]["namespace"]) = (json!("ours"), json!(namespace));
    config["contexts"].as_array_mut().unwrap().push(context);
    let file = cluster.dir().join(format!("{namespace}.kubeconfig"));
    std::fs::write(&file, config.to_string()).unwrap();
    let bare = async |line: &str| {
        let mut command = example(cluster, "kubectl-task");
        command.args(line.split(' '));
        Said::by(command).await.out
    };
    let ours = format!("--kubeconfig {} --context ours", file.display());
    assert_eq!(bare(&format!("list {ours} -o name")).await, "podtask/tidy\n");

    for (typed, offered) in [
        ("watch {} t", "tidy"),
        ("skip {} tidy ", "db-0"),
        ("resolve {} tidy db-0 s", "succeeded"),
        ("run {} s", "sts/db"),
        ("run {} sts/db --soa", "--soak"),
        ("list {} -o y", "yaml"),
        ("{} tha", "thaw\tLift a freeze"),
    ] {
        let line = format!("__complete -- {}", typed.replace("{}", &ours));
        assert_eq!(bare(&line).await, format!("{offered}\n:4\n"), "{typed}");
    }
    assert!(bare("completion bash").await.contains("--max-in-flight"));
}

#[tokio::test]
async fn output_and_messages_cannot_steer_the_terminal() {
    const HOSTILE: &str = "a\x1b]0;x\x07\x1b[2J\u{9b}1m\rz";
    let (scene, plugin, _operator) = running(1).await;
    plugin.ok("run sts/db --name t --http admin/a").await;
    let maps = scene.namespace.api::<kube_tasks::status::TaskOutput>();
    let list = maps.list(&kube::api::ListParams::default().labels("kube-tasks.io/output-of")).await;
    let patch = Patch::Merge(
        json!({"spec": {"tails": {"0.db-0.stderr": {"bytes": ByteString(HOSTILE.into())}}}}),
    );
    maps.patch(&list.unwrap().items[0].name_any(), &Default::default(), &patch).await.unwrap();
    plugin.ok(&format!("freeze sts/db --reason {HOSTILE}")).await;
    let run = plugin.spawn("run sts/db --name held --http admin/a");
    prints(&run, "waiting: Frozen").await;

    let mut printed = vec![run.log().unwrap()];
    for line in
        ["logs t", "logs t -o json", "logs t -o yaml", "describe held", "thaw sts/db -o yaml"]
    {
        printed.push(plugin.ok(line).await);
    }
    has_row(&printed[1], "[db-0] z");
    assert_eq!(serde_json::from_str::<Value>(&printed[2]).unwrap()[1]["text"], HOSTILE);
    for text in printed {
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }
}

#[tokio::test]
async fn a_terminal_gets_a_panel_whose_colour_can_be_turned_off() {
    let (_scene, plugin, _operator) = running(2).await;
    for no_color in ["", "1"] {
        let mut script = plugin.on_terminal("run sts/db --http admin/a");
        script.env("NO_COLOR", no_color);
        let run = plugin.spawn_command(script);
        assert_eq!(exit_code(&run).await, Some(0));
        let screen = run.log().unwrap();
        has_row(&console::strip_ansi_codes(&screen), "pods ✓✓ 2/2");
        assert_eq!(screen.contains("\x1b[0m"), no_color.is_empty(), "{screen:?}");
    }
}
