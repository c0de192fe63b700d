//! The programs that are measured.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::case::{Case, Kind};

pub const PLUGIN: &str = "kubectl-task";

pub struct Contender {
    pub name: String,
    pub program: PathBuf,
    pub is_floor: bool,
}

pub struct Contenders {
    cassandra: Contender,
    podtask: Contender,
    /// The floor, and then the other operators.
    rivals: Vec<Contender>,
}

impl Contenders {
    pub fn new(prebuilt: Option<&Path>, others: &[PathBuf]) -> Result<Self> {
        let this = std::env::current_exe()?;
        let mut rivals =
            vec![Contender { name: "floor".into(), program: this.clone(), is_floor: true }];
        for other in others {
            let name = other.file_name().unwrap_or_default().to_string_lossy();
            rivals.push(Contender::at(&name, other)?);
        }
        if prebuilt.is_none() {
            build()?;
        }
        let directory = prebuilt.or(this.parent()).context("the benchmark has no directory")?;
        let ours = |program| Contender::at("kube-tasks", &directory.join(program));
        let (cassandra, podtask) = (ours("cassandra-operator")?, ours("podtask-operator")?);
        Ok(Self { cassandra, podtask, rivals })
    }

    pub fn ours(&self, case: &Case) -> &Contender {
        if case.kind == Kind::PodTask { &self.podtask } else { &self.cassandra }
    }

    pub fn of(&self, case: &Case) -> impl Iterator<Item = &Contender> {
        [self.ours(case)].into_iter().chain(self.rivals.iter().filter(|_| case.raced))
    }
}

impl Contender {
    fn at(name: &str, path: &Path) -> Result<Self> {
        let program = path.canonicalize().with_context(|| format!("find {}", path.display()))?;
        Ok(Self { name: name.to_owned(), program, is_floor: false })
    }
}

/// Builds the very binaries that users run, since a binary's size shows in its resident memory.
fn build() -> Result<()> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR")).args(["build", "--workspace"]);
    cargo.args(["--bin", "cassandra-operator", "--bin", "podtask-operator", "--bin", PLUGIN]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    // `cargo run` sets these, and a build script that watches them would rebuild everything.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    ensure!(cargo.status()?.success(), "the operators did not build");
    Ok(())
}
