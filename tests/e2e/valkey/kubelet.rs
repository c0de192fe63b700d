//! Runs a pod's own command as a local process, and notes what each stop interrupts.

use std::io;
use std::process::Command;
use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::Pod;
use kube_tasks_testkit::{Process, ServerProgram, Signal};

use super::member::{Member, PASSWORD};

/// A shard's servers at the moment when one of them was told to stop.
#[derive(Clone, Debug)]
pub struct Stop {
    pub pod: String,
    /// The slots that it served, and those that the other did. `None` for one that did not answer.
    pub slots: [Option<usize>; 2],
}

pub type Stops = Arc<Mutex<Vec<Stop>>>;

/// What a kubelet and the image would make of the member's pod.
pub struct Container {
    pub member: Member,
    pub peer: Member,
    pub stops: Stops,
}

impl ServerProgram for Container {
    async fn is_ready(&self, _: &Pod) -> bool {
        self.member.ask::<()>("PING").await.is_ok()
    }

    async fn stop(&self, server: &Process) {
        let slots = tokio::join!(self.member.slots(), self.peer.slots()).into();
        self.stops.lock().unwrap().push(Stop { pod: self.member.name.clone(), slots });
        _ = server.signal(Signal::Term);
    }

    async fn command(&self, pod: &Pod) -> io::Result<Command> {
        _ = self.member.held_down.subscribe().wait_for(|held| !held).await;
        let container = &pod.spec.as_ref().unwrap().containers[0];
        let words = container.command.iter().chain(&container.args).flatten();
        let mut words = words.map(|word| word.replace("$$", "$"));
        let programs = std::env::var("VALKEY_BIN").expect("VALKEY_BIN is not set");
        let mut command = Command::new(words.next().unwrap());
        command.args(words).env_clear().env("PATH", format!("{programs}:/usr/bin:/bin"));
        command.env("POD_IP", self.member.ip.to_string()).env("PASSWORD", PASSWORD);
        Ok(command)
    }
}
