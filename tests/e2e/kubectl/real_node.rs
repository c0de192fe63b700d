//! Commands in real containers.

use std::collections::BTreeSet;

use futures::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::runtime::watcher;
use kube_tasks::executors::Probe;
use kube_tasks_testkit::{Cluster, RealNode, eventually};
use serde_json::json;

use super::plugin::{Plugin, Said, exit_code, prints};
use crate::harness::waits_for;
use crate::podtask::scene::Scene;

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn run_execs_across_a_stateful_set_and_logs_shows_each_pod() -> anyhow::Result<()> {
    RealNode::run(async |node| {
        let scene = Scene::on(node.cluster(), &["--allow-exec"]).await;
        let data = node.cluster().dir().join("data");
        scene.namespace.stateful_set("db", 3).host_path(&data, "/data").create().await?;
        let _operator = scene.operator();
        let plugin = Plugin::new(node.cluster(), &scene.namespace);
        let run = async |flags: &str, script: &str| {
            let mut command = plugin.command(&format!("run sts/db {flags} -- sh -c"));
            command.arg(script);
            Said::by(command).await
        };

        let script = r#"hostname | tee -a /data/ran; printf '\033[31mred\033[0m\n' >&2"#;
        let said = run("--name t --gate-exec true", script).await;
        assert_eq!(said.code, 0, "{said:#?}");
        assert_eq!(std::fs::read_to_string(data.join("ran"))?, "db-0\ndb-1\ndb-2\n");
        let each = ["db-0", "db-1", "db-2"].map(|pod| format!("[{pod}] {pod}\n[{pod}] red\n"));
        assert_eq!(plugin.ok("logs t").await, each.concat());

        let said = run("--name bad", "echo disk is full >&2; exit 28").await;
        assert!(said.code == 1 && said.err.contains("28"), "{said:#?}");
        assert!(said.err.contains("db-0:\n  disk is full\n"), "{said:#?}");
        assert_eq!(plugin.ok("logs bad").await, "[db-0] disk is full\n");
        Ok(())
    })
    .await
}

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn a_defaulted_container_and_the_words_of_a_failing_check_are_shown() -> anyhow::Result<()> {
    RealNode::run(async |node| {
        let scene = Scene::on(node.cluster(), &["--allow-exec", "--allow-secrets"]).await;
        let container = |name| json!({"name": name, "image": RealNode::BUSYBOX});
        let containers = json!({"containers": [container("proxy"), container("db")]});
        let set = scene.workload("StatefulSet", "db", 2);
        let set = set.spec(json!({"template": {"spec": containers}})).create_as_it_is().await;
        let _operator = scene.operator();
        let plugin = Plugin::new(node.cluster(), &scene.namespace);

        let note = "Defaulted container \"proxy\" out of: proxy, db";
        let defaulted = plugin.ask("run sts/db -- true").await;
        let named = plugin.ask("run sts/db -c db -- true").await;

        let script = "echo noise; echo early >&2; echo no quorum $(cat) >&2; exit 3";
        let closed_by = async |name: &str, exec: serde_json::Value| {
            let work = json!({"exec": {"command": ["true"]}});
            let spec =
                json!({"gate": {"exec": exec}, "jobs": [work], "concurrencyPolicy": "Allow"});
            scene.submit(name, spec).await;
            scene.until(name, |it| waits_for(it, "GateClosed")).await.waiting.unwrap().message
        };
        let gate = closed_by("plain", json!({"command": ["sh", "-c", script]})).await;
        scene.set_secret("hunter2").await;
        let secret = json!({"secret": "db", "key": "token"});
        let exec = json!({"command": ["sh", "-c", script], "stdinFrom": secret});
        let secretive = closed_by("secretive", exec).await;
        let probe = Probe::exec(["sh", "-c", "echo no response; exit 2"]).container("db");
        let probe = probe.check(&scene.namespace.client(), &set.pods().await[0]).await.unwrap_err();

        let shown = [
            defaulted.code == 0 && defaulted.err.matches(note).count() == 1,
            named.code == 0 && !named.err.contains("Defaulted"),
            gate.contains("code 3") && gate.contains("no quorum") && gate.contains("\"proxy\""),
            secretive.contains("code 3") && !secretive.contains("hunter"),
            probe.to_string() == "the command exited with code 2: “no response”",
        ];
        assert_eq!(shown, [true; 5], "{defaulted:#?} {named:#?}\n{gate}\n{secretive}\n{probe}");
        Ok(())
    })
    .await
}

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn a_runbook_of_a_script_a_token_a_long_command_and_a_restart_by_zone() -> anyhow::Result<()>
{
    RealNode::run(async |node| {
        let scene = Scene::on(node.cluster(), &["--allow-exec", "--allow-secrets"]).await;
        let operator = scene.installed.spawn_with(|command| _ = command.env("RUST_LOG", "trace"));
        let runbook = Runbook {
            plugin: Plugin::new(node.cluster(), &scene.namespace),
            dir: node.cluster().dir().join("web"),
            scene: &scene,
        };
        runbook.deploy().await;
        runbook.runs_a_script_from_a_file().await;
        runbook.calls_with_a_token().await;
        runbook.follows_a_live_command().await;
        runbook.restarts_one_zone_at_a_time().await;
        // As text, and as the bytes of a frame.
        let traces = scene.traces(&operator).await;
        assert!(!traces.contains("hunter2") && !traces.contains("68756e74657232"));
        Ok(())
    })
    .await
}

struct Runbook<'a> {
    scene: &'a Scene<&'a Cluster>,
    plugin: Plugin<'a>,
    /// The Deployment's `/data`.
    dir: std::path::PathBuf,
}

impl Runbook<'_> {
    /// Two web servers that want the user `a` with the password `hunter2`.
    async fn deploy(&self) {
        std::fs::create_dir(&self.dir).unwrap();
        std::fs::write(self.dir.join("httpd.conf"), "/:a:hunter2\n").unwrap();
        std::fs::write(self.dir.join("page"), "welcome").unwrap();
        let container = json!({
            "name": "main", "image": RealNode::BUSYBOX,
            "command": ["httpd", "-f", "-p", "8080", "-h", "/data", "-c", "/data/httpd.conf"],
            "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1},
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        });
        let (labels, volume) =
            (json!({"app": "web"}), json!({"name": "data", "hostPath": {"path": self.dir}}));
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container], "volumes": [volume]}});
        let web = json!({"metadata": {"name": "web"}, "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}});
        let api = self.scene.namespace.api::<Deployment>();
        api.create(&Default::default(), &serde_json::from_value(web).unwrap()).await.unwrap();
        let up = || async {
            api.get("web").await.unwrap().status?.available_replicas.filter(|&n| n == 2)
        };
        eventually("the web servers", up).await.unwrap();
    }

    fn script(&self, text: &str) -> String {
        let path = self.dir.join("fix.sh");
        std::fs::write(&path, text).unwrap();
        path.display().to_string()
    }

    async fn runs_a_script_from_a_file(&self) {
        let script =
            self.script("cat >/dev/null\r\necho \"$1 $(hostname)\" | tee -a /data/ran\r\n");
        let out = self.plugin.ok(&format!("run deploy/web -f {script} -- on")).await;
        let ran = std::fs::read_to_string(self.dir.join("ran")).unwrap();
        let pods = self.scene.uids().await;
        assert_eq!(ran.lines().count(), 2);
        for pod in pods.keys() {
            assert!(ran.contains(pod) && out.contains(&format!("on {pod}\n")), "{out}");
        }

        let mut redirected = self.plugin.command("run deploy/web -- sh");
        redirected.stdin(std::fs::File::open(self.script("echo broken >&2; exit 9")).unwrap());
        let said = Said::by(redirected).await;
        assert!(
            said.code == 1 && said.err.contains("code 9") && said.err.contains("  broken"),
            "{said:#?}"
        );
    }

    async fn calls_with_a_token(&self) {
        assert!(self.plugin.ask("run deploy/web --http 8080/page").await.err.contains("401"));
        self.scene.set_secret("YTpodW50ZXIy").await;
        let mut call = self.plugin.command("run deploy/web --http 8080/page --gate-http 8080/page");
        call.args(["--secret-header", "Authorization: Basic db/token"]);
        let said = Said::by(call).await;
        assert!(said.code == 0 && said.out == "welcome\nwelcome", "{said:#?}");

        self.scene.set_secret("hunter2").await;
        let script = self.script("cat >/data/given");
        self.plugin.ok(&format!("run deploy/web -f {script} --stdin-secret db/token")).await;
        assert_eq!(std::fs::read_to_string(self.dir.join("given")).unwrap(), "hunter2");
    }

    async fn follows_a_live_command(&self) {
        let script = self.script("for n in 1 2; do echo line $n; until [ -e /data/go$n ]; do sleep 0.2; done; done; printf end");
        let pod = self.scene.uids().await.pop_first().unwrap().0;
        self.plugin.ok(&format!("run pod/{pod} --name live -f {script} --detach")).await;
        let logs = self.plugin.spawn(&format!("logs -f live {pod}"));
        for line in 1..=2 {
            prints(&logs, &format!("line {line}\n")).await;
            std::fs::write(self.dir.join(format!("go{line}")), "").unwrap();
        }
        assert_eq!(exit_code(&logs).await, Some(0));
        assert_eq!(logs.log().unwrap(), "line 1\nline 2\nend\n");
    }

    async fn restarts_one_zone_at_a_time(&self) {
        let sets = ["a", "b", "c"].map(|zone| {
            let set = self.scene.namespace.stateful_set(zone, 2).label("fleet", "db");
            set.label("topology.kubernetes.io/zone", zone).create()
        });
        futures::future::try_join_all(sets).await.unwrap();
        let before = self.scene.uids().await;
        let (mut down, mut most_pods) = (BTreeSet::new(), 0);
        let mut events = watcher(
            self.scene.namespace.api::<Pod>(),
            watcher::Config::default().labels("fleet=db"),
        )
        .boxed();
        while !matches!(events.next().await, Some(Ok(watcher::Event::InitDone))) {}
        let watching = async {
            while let Some(event) = events.next().await {
                match event.unwrap() {
                    watcher::Event::Apply(pod) if kube_tasks::pods::is_ready(&pod) => {
                        down.remove(&pod.name_any())
                    }
                    watcher::Event::Apply(pod) | watcher::Event::Delete(pod) => {
                        down.insert(pod.name_any())
                    }
                    _ => continue,
                };
                assert!(
                    down.iter().map(|pod| &pod[..1]).collect::<BTreeSet<_>>().len() <= 1,
                    "{down:?}"
                );
                most_pods = most_pods.max(down.len());
            }
        };
        tokio::select! {
            () = watching => panic!("the watch has ended"),
            _ = self.plugin.ok("run -l fleet=db --restart --max-in-flight 4 --max-unavailable 4") => {}
        }
        let after = self.scene.uids().await;
        assert_eq!(
            (before.iter().filter(|(pod, uid)| after[*pod] != **uid).count(), most_pods),
            (6, 2)
        );
    }
}
