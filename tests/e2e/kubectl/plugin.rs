use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use kube_tasks_testkit::{Cluster, Namespace, Process, eventually};

use crate::harness::example;
use crate::podtask::scene::Scene;

/// `kubectl task` in one namespace. Its arguments are split at spaces.
pub struct Plugin<'a> {
    cluster: &'a Cluster,
    namespaces: Option<String>,
    kubeconfig: PathBuf,
}

#[derive(Debug)]
pub struct Said {
    pub code: i32,
    pub out: String,
    pub err: String,
}

/// A StatefulSet `db`, a running operator, and the plugin.
pub async fn running(replicas: u16) -> (Scene, Plugin<'static>, Process) {
    let scene = Scene::new(replicas, &[]).await;
    let (plugin, operator) = (Plugin::shared(&scene.namespace).await, scene.operator());
    (scene, plugin, operator)
}

impl<'a> Plugin<'a> {
    pub fn new(cluster: &'a Cluster, namespace: &Namespace) -> Self {
        let namespaces = Some(namespace.name().to_owned());
        Self { cluster, namespaces, kubeconfig: cluster.kubeconfig().into() }
    }

    /// With this `-n`, or with none.
    pub fn in_namespaces(self, namespaces: Option<String>) -> Self {
        Self { namespaces, ..self }
    }

    pub async fn shared(namespace: &Namespace) -> Self {
        Self::new(Cluster::shared().await.unwrap(), namespace)
    }

    pub fn through(self, kubeconfig: &Path) -> Self {
        Self { kubeconfig: kubeconfig.into(), ..self }
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = example(self.cluster, "kubectl-task");
        // A line that has its own value for these overrides them.
        command
            .args(self.namespaces.iter().flat_map(|it| ["-n", it]))
            .arg("--operator-timeout=60s");
        command.stdin(Stdio::null()).env("KUBECONFIG", &self.kubeconfig).args(line.split(' '));
        command
    }

    pub async fn ask(&self, line: &str) -> Said {
        Said::by(self.command(line)).await
    }

    /// Its stdout, after an exit code of 0.
    pub async fn ok(&self, line: &str) -> String {
        let said = self.ask(line).await;
        assert_eq!(said.code, 0, "{line}: {said:#?}");
        said.out
    }

    /// Its stderr, after an exit code of 0. That is where a piped `run` tells how its task goes.
    pub async fn tells(&self, line: &str) -> String {
        let said = self.ask(line).await;
        assert_eq!(said.code, 0, "{line}: {said:#?}");
        said.err
    }

    /// Checks that it fails with one line that has `cause` in it.
    pub async fn refuses(&self, line: &str, cause: &str) {
        let said = self.ask(line).await;
        let lines = Vec::from_iter(said.err.lines().filter(|line| !line.ends_with(" created")));
        let one_line = matches!(lines[..], [line] if line.starts_with("error: "));
        assert!(said.code == 2 && one_line && said.err.contains(cause), "{line}: {said:#?}");
    }

    pub fn spawn(&self, line: &str) -> Process {
        self.spawn_command(self.command(line))
    }

    /// util-linux's `script` lends it a pseudo-terminal.
    pub fn on_terminal(&self, line: &str) -> Command {
        let inner = self.command(line);
        let words = [inner.get_program()].into_iter().chain(inner.get_args());
        let words: Vec<_> = words.map(|word| format!("'{}'", word.display())).collect();
        let mut script = Command::new("script");
        script.args(["-qec", &words.join(" "), "/dev/null"]);
        for (name, value) in inner.get_envs() {
            match value {
                Some(value) => script.env(name, value),
                None => script.env_remove(name),
            };
        }
        script.env("TERM", "xterm");
        script
    }

    pub fn spawn_command(&self, mut command: Command) -> Process {
        static RUNS: AtomicUsize = AtomicUsize::new(0);
        let log = format!("kubectl-task-{}.log", RUNS.fetch_add(1, Ordering::Relaxed));
        Process::spawn(&mut command, self.cluster.dir().join(log)).unwrap()
    }
}

impl Said {
    pub async fn by(command: Command) -> Self {
        let mut command = tokio::process::Command::from(command);
        let output = command.kill_on_drop(true).output();
        let output = tokio::time::timeout(std::time::Duration::from_mins(3), output).await;
        let output = output.unwrap_or_else(|_| panic!("{command:?} hangs")).unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap(),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }
}

pub async fn prints(process: &Process, text: &str) {
    let printed = || async { process.log().unwrap().contains(text).then_some(()) };
    assert!(eventually("", printed).await.is_ok(), "no {text:?} in:\n{}", process.log().unwrap());
}

pub async fn exit_code(process: &Process) -> Option<i32> {
    let exit = eventually("", || async { process.try_wait().unwrap() }).await;
    exit.unwrap_or_else(|_| panic!("it goes on after:\n{}", process.log().unwrap())).code()
}

/// Checks that some line has these words, whatever the space between them.
#[track_caller]
pub fn has_row(text: &str, row: &str) {
    let squeezed = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(text.lines().any(|line| squeezed(line).contains(row)), "no {row:?} in:\n{text}");
}
