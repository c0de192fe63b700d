//! Runs a pod's own command as a local process.

use std::fs::Permissions;
use std::io;
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::Api;
use kube_tasks_testkit::{Process, ServerProgram, Signal};
use tokio::sync::watch;
use tokio_postgres::{Client, NoTls};

pub const PASSWORD: &str = "it's secret";
const NOBODY: u32 = 65534;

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

    /// `None` if it does not answer.
    pub async fn is_primary(&self) -> Option<bool> {
        Some(self.ask("pg_is_in_recovery()").await.ok()? == "false")
    }
}

/// What a kubelet and the image would make of the member's pod.
pub struct Container {
    pub member: Member,
    pub config_maps: Api<ConfigMap>,
    pub peers: String,
    pub deletions: Deletions,
}

impl ServerProgram for Container {
    async fn is_ready(&self, _: &Pod) -> bool {
        self.member.is_primary().await.is_some()
    }

    async fn stop(&self, server: &Process) {
        let was_primary = self.member.is_primary().await == Some(true);
        self.deletions.lock().unwrap().push((self.member.name.clone(), was_primary));
        // The image's stop signal. A container that is still starting misses it, so it is
        // repeated where a kubelet would wait out the grace period and kill.
        while server.try_wait().unwrap().is_none() {
            _ = server.signal(Signal::Int);
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    async fn command(&self, pod: &Pod) -> io::Result<Command> {
        _ = self.member.held_down.subscribe().wait_for(|held| !held).await;
        let container = &pod.spec.as_ref().unwrap().containers[0];
        let words = container.command.iter().chain(&container.args).flatten();
        let words: Vec<String> = words.map(|word| word.replace("$$", "$")).collect();
        // The first process of a container ignores a signal until it has a handler for it.
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"trap '' INT; exec "$@""#, "container"]);
        let programs = std::env::var("POSTGRES_BIN").expect("POSTGRES_BIN is not set");
        // A test can put a program of its own on the volume.
        let path = format!("{}:{programs}:/usr/bin:/bin", self.member.volume.display());
        command.args(words).env_clear().env("PATH", path);
        for variable in container.env.iter().flatten() {
            if let Some(from) = variable.value_from.clone().and_then(|it| it.config_map_key_ref) {
                let map = self.config_maps.get_opt(&from.name).await.map_err(io::Error::other)?;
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
