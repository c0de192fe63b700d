//! A pod to run commands in, and an operator that runs them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kube::ResourceExt;
use kube_tasks::executors::Exec;
use kube_tasks::{Command, Context, Controller, Result, Work, async_trait};
use kube_tasks_testkit::{RealNode, eventually};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Scene;
use crate::harness::{Chore, Operator, outputs};

struct Run;

#[derive(Deserialize, JsonSchema)]
struct Args {
    argv: Vec<String>,
    container: Option<String>,
    #[serde(default)]
    discard: bool,
    #[serde(default)]
    durable: bool,
}

#[async_trait]
impl Command<Chore> for Run {
    type Args = Args;

    async fn work(&self, _: &Context<Chore>, args: Args) -> Result<Work> {
        let exec = args.container.into_iter().fold(Exec::new(args.argv), Exec::container);
        let exec = if args.durable { exec.durable() } else { exec };
        Ok(Work::per_pod(if args.discard { exec.discard_output() } else { exec }))
    }
}

pub struct Shell<'a> {
    pub scene: Scene<'a>,
    /// The pod's `/data`.
    data: PathBuf,
    _operator: Operator,
}

impl<'a> Shell<'a> {
    pub async fn new(node: &'a RealNode) -> Self {
        let (scene, data) = (Scene::on(node.cluster()).await, node.cluster().dir().join("shell"));
        let set = scene.namespace.stateful_set("db", 1).label("fleet", "db");
        set.host_path(&data, "/data").create().await.unwrap();
        Self {
            _operator: scene.start(Controller::new().keep_output().command("run", Run)),
            scene,
            data,
        }
    }

    /// The work is not repeatable, and has retries to spend wrongly.
    pub async fn submit(&self, task: &str, args: Value, timeouts: Value) {
        let spec = json!({
            "jobs": [{"command": "run", "args": args}],
            "concurrencyPolicy": "Allow",
            "retries": 3,
            "retryDelay": "1ms",
            "timeouts": timeouts,
        });
        self.scene.submit(task, spec).await;
    }

    /// Submits a command that notes its start, waits for [`release`](Self::release), and notes
    /// its end.
    pub async fn submit_held(&self, task: &str, code: u8, timeouts: Value) {
        let script = format!(
            "cd /data; echo start >>{task}; until [ -e {task}.go ]; do sleep 0.2; done; \
             echo end >>{task}; exit {code}"
        );
        self.submit(task, json!({"argv": ["sh", "-c", script]}), timeouts).await;
        self.until_noted(task, "start\n").await;
    }

    /// Returns once the command has ended, having run exactly once.
    pub async fn release(&self, task: &str) {
        std::fs::write(self.data.join(format!("{task}.go")), "").unwrap();
        self.until_noted(task, "start\nend\n").await;
    }

    pub fn noted(&self, task: &str) -> String {
        std::fs::read_to_string(self.data.join(task)).unwrap_or_default()
    }

    async fn until_noted(&self, task: &str, notes: &str) {
        let noted = || async { (self.noted(task) == notes).then_some(()) };
        eventually(&format!("{task} to note {notes:?}"), noted).await.unwrap();
    }

    /// What is kept of a task's output once it has ended.
    pub async fn kept(&self, task: &str) -> BTreeMap<String, String> {
        self.scene.settled(task).await;
        let uid = self.scene.task(task).await.uid().unwrap();
        outputs(&self.scene.namespace, &format!("kube-tasks.io/output-of={uid}")).await
    }
}
