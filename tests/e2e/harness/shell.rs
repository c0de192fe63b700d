//! Runs the commands of the manual as they are written.

use std::path::PathBuf;

use kube_tasks_testkit::{Binary, Cluster};

/// The blocks of `page` that are in this language.
pub fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let all = page.split("```").skip(1).step_by(2).filter_map(|it| it.split_once('\n'));
    all.filter(|it| it.0.starts_with(language)).map(|it| it.1).collect()
}

/// A shell on a cluster of the test's own, whose directory is its home.
pub struct Shell<'a> {
    cluster: &'a Cluster,
    /// The first on its PATH. It has kubectl.
    pub bin: PathBuf,
}

impl<'a> Shell<'a> {
    pub async fn new(cluster: &'a Cluster, namespace: &str) -> Self {
        let shell = Self { cluster, bin: cluster.dir().join("bin") };
        std::fs::create_dir(&shell.bin).unwrap();
        shell.link("kubectl", Binary::Kubectl.path().await.unwrap());
        shell.run(&format!("kubectl config set-context --current --namespace {namespace}")).await;
        shell
    }

    pub fn link(&self, name: &str, program: impl Into<PathBuf>) {
        std::os::unix::fs::symlink(program.into(), self.bin.join(name)).unwrap();
    }

    /// Returns the standard output of a script that has to succeed.
    pub async fn run(&self, script: &str) -> String {
        let mut bash = tokio::process::Command::from(self.cluster.command("bash"));
        bash.current_dir(self.cluster.dir()).env("HOME", self.cluster.dir());
        bash.env("PATH", format!("{}:/usr/bin:/bin", self.bin.display()));
        let said = bash.args(["-euo", "pipefail", "-c", script]).output().await.unwrap();
        let [out, err] = [said.stdout, said.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(said.status.success(), "{script}\n{out}{err}");
        out
    }
}
