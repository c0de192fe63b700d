//! Runs a pod's own command as a local process, and does for it what a kubelet would.

use std::fs::Permissions;
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::Patch;
use kube::{Api, ResourceExt};
use kube_tasks_testkit::{Process, Signal, SimulatedPod};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_postgres::{Client, NoTls};

pub const PASSWORD: &str = "it's secret";
const NOBODY: u32 = 65534;
const TICK: Duration = Duration::from_millis(50);

/// One member, through all the pods of its name.
#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub ip: Ipv4Addr,
    pub volume: PathBuf,
    /// While this is set, a container that has ended is not started again.
    pub held_down: watch::Sender<bool>,
}

/// The name of each pod that was deleted, and whether its server was the primary then.
pub type Deletions = Arc<Mutex<Vec<(String, bool)>>>;

impl Member {
    pub async fn connect(&self) -> Result<Client> {
        let mut config = tokio_postgres::Config::new();
        config.hostaddr(self.ip.into()).user("postgres").password(PASSWORD);
        let (client, connection) = config.connect(NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    pub async fn ask(&self, query: &str) -> Result<String> {
        Ok(self.connect().await?.query_one(&format!("SELECT ({query})::text"), &[]).await?.get(0))
    }

    /// Runs a command in the data directory. A shutdown may cut its answer off, so an error is ignored.
    pub async fn shell(&self, command: &str) -> Result<()> {
        let statement = format!("COPY (SELECT WHERE false) TO PROGRAM '{command}'");
        _ = self.connect().await?.batch_execute(&statement).await;
        Ok(())
    }

    /// From now on, the shell command `then` runs after each success of `program`.
    pub fn follow_program(&self, program: &str, then: &str) -> Result<()> {
        let wrapper = self.volume.join(program);
        let script = format!("#!/bin/sh\nPATH=${{PATH#*:}} {program} \"$@\" && {then}\n");
        std::fs::write(&wrapper, script)?;
        Ok(std::fs::set_permissions(wrapper, Permissions::from_mode(0o755))?)
    }

    /// The last lines of each of its containers, oldest first.
    pub fn logs(&self) -> Result<String> {
        let mut paths = Vec::from_iter(self.volume.read_dir()?.flatten().map(|it| it.path()));
        paths.retain(|path| path.extension().is_some_and(|it| it == "log"));
        paths.sort();
        let mut text = String::new();
        for path in paths {
            let log = std::fs::read_to_string(&path)?;
            // The client that writes all the time tries replicas too.
            let lines = Vec::from_iter(log.lines().filter(|line| !line.contains("INSERT")));
            let end = &lines[lines.len().saturating_sub(40)..];
            text += &format!("== {}\n{}\n", self.name, end.join("\n"));
        }
        Ok(text)
    }

    /// `None` if it does not answer.
    pub async fn is_primary(&self) -> Option<bool> {
        Some(self.ask("pg_is_in_recovery()").await.ok()? == "false")
    }
}

pub struct Kubelet {
    pub member: Member,
    pub pods: Api<Pod>,
    pub config_maps: Api<ConfigMap>,
    pub node: SimulatedPod,
    pub peers: String,
    pub deletions: Deletions,
}

impl Kubelet {
    pub async fn run(self) -> Result<()> {
        loop {
            let Some(pod) = self.pods.get_opt(&self.member.name).await? else {
                tokio::time::sleep(TICK).await;
                continue;
            };
            // This keeps the pod until its server has stopped.
            self.set_finalizers(json!(["test.kube-tasks.io/server"])).await?;
            while self.run_container(&pod).await? {
                self.node.hold_unready().await?;
                self.member.held_down.subscribe().wait_for(|held| !held).await?;
                tokio::time::sleep(TICK * 4).await;
            }
            self.node.hold_future_unready().await?;
            self.set_finalizers(Value::Null).await?;
            while self
                .pods
                .get_opt(&self.member.name)
                .await?
                .is_some_and(|it| it.uid() == pod.uid())
            {
                tokio::time::sleep(TICK).await;
            }
        }
    }

    async fn set_finalizers(&self, finalizers: Value) -> Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"finalizers": finalizers}}));
        Ok(self.pods.patch(&self.member.name, &Default::default(), &patch).await.map(drop)?)
    }

    /// Returns whether the container ended by itself, and not because its pod was deleted.
    async fn run_container(&self, pod: &Pod) -> Result<bool> {
        let log = self.member.volume.join(format!("{}.log", jiff::Timestamp::now()));
        let (server, mut ready) = (Process::spawn(&mut self.command(pod).await?, log)?, false);
        loop {
            if self.pods.get(&self.member.name).await?.metadata.deletion_timestamp.is_some() {
                let was_primary = self.member.is_primary().await == Some(true);
                self.deletions.lock().unwrap().push((self.member.name.clone(), was_primary));
                // The image's stop signal. A container that is still starting misses it, so it is
                // repeated where a kubelet would wait out the grace period and kill.
                while server.try_wait()?.is_none() {
                    _ = server.signal(Signal::Int);
                    tokio::time::sleep(TICK).await;
                }
                return Ok(false);
            } else if server.try_wait()?.is_some() {
                return Ok(true);
            } else if !ready && self.member.is_primary().await.is_some() {
                self.node.release().await?;
                ready = true;
            }
            tokio::time::sleep(TICK).await;
        }
    }

    async fn command(&self, pod: &Pod) -> Result<Command> {
        let container = &pod.spec.as_ref().unwrap().containers[0];
        let words = container.command.iter().chain(&container.args).flatten();
        let words: Vec<String> = words.map(|word| word.replace("$$", "$")).collect();
        // The first process of a container ignores a signal until it has a handler for it.
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"trap '' INT; exec "$@""#, "container"]);
        let programs = std::env::var("POSTGRES_BIN").expect("POSTGRES_BIN is not set");
        // A test can put a program of its own on the volume.
        let path = format!("{}:{programs}:/usr/bin:/bin", self.member.volume.display());
        command.args(words).current_dir(&self.member.volume).env_clear().env("PATH", path);
        for variable in container.env.iter().flatten() {
            if let Some(from) = variable.value_from.clone().and_then(|it| it.config_map_key_ref) {
                let map = self.config_maps.get_opt(&from.name).await?;
                command
                    .envs(map.and_then(|it| Some((&variable.name, it.data?.remove(&from.key)?))));
                continue;
            }
            command.env(
                &variable.name,
                match &*variable.name {
                    "POD_NAME" => self.member.name.clone(),
                    "PGHOST" => self.member.ip.to_string(),
                    "PGPASSWORD" => PASSWORD.to_owned(),
                    // Here are neither mounts nor DNS.
                    "PGDATA" => self.member.volume.join("postgres").display().to_string(),
                    "PEERS" => self.peers.clone(),
                    _ => variable.value.clone().unwrap(),
                },
            );
        }
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        Ok(command)
    }
}
