//! Does for a real server what a kubelet does for a container.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tokio::time::{Instant, sleep, timeout};

use super::rules::Backing;
use super::{Kubelet, RETRY, ServerProgram, SimulatedPod, status};
use crate::proxy::lock;
use crate::{Error, Process, Result};

const TICK: Duration = Duration::from_millis(50);
const PROBE_PERIOD: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// The exit code of a process that a signal has ended.
const KILLED: i32 = 137;

/// It runs on the background runtime, and outlasts an API server that is away.
pub(super) struct Supervisor<P> {
    pub kubelet: Arc<Kubelet>,
    pub pod: SimulatedPod,
    pub program: P,
    pub dir: PathBuf,
    pub log: PathBuf,
    pub process: Arc<Mutex<Option<Arc<Process>>>>,
}

impl<P: ServerProgram> Supervisor<P> {
    pub async fn run(self) {
        loop {
            let pod = self.read().await.ok().flatten();
            let pod = pod.filter(|it| status::is_running(it) && !is_deleted(it));
            let Some(pod) = pod else {
                self.report(Backing::Down).await;
                sleep(TICK).await;
                continue;
            };
            // One that starts for a pod that has just been deleted is stopped like any other.
            while self.run_once(&pod).await {
                sleep(RETRY).await;
            }
        }
    }

    /// Returns whether the server is to start again in the same pod.
    async fn run_once(&self, pod: &Pod) -> bool {
        let uid = pod.uid().unwrap_or_default();
        self.report(Backing::Unready(uid.clone())).await;
        let process = match self.start(pod).await {
            Ok(process) => Arc::new(process),
            Err(error) => {
                let log = File::options().append(true).open(&self.log);
                let _ = log.and_then(|mut log| writeln!(log, "cannot start the server: {error:?}"));
                sleep(RETRY).await;
                return false;
            }
        };
        *lock(&self.process) = Some(process.clone());
        let exit_code = self.follow(pod, &process).await;
        let _ = process.kill();
        *lock(&self.process) = None;
        self.report(Backing::Unready(uid)).await;
        match exit_code {
            Some(code) => self.report_exit(pod, code).await,
            None => false,
        }
    }

    async fn start(&self, pod: &Pod) -> Result<Process> {
        let mut command = self.program.command(pod).await.map_err(Error::io("make the command"))?;
        if command.get_current_dir().is_none() {
            command.current_dir(&self.dir);
        }
        Process::spawn(&mut command, &self.log)
    }

    /// Returns the exit code of a server that has ended by itself, and `None` once its pod is deleted.
    async fn follow(&self, pod: &Pod, process: &Process) -> Option<i32> {
        let mut next_probe = Instant::now();
        loop {
            match self.read().await.map(|now| now.filter(|now| now.uid() == pod.uid())) {
                Ok(None) => return None,
                Ok(Some(pod)) if is_deleted(&pod) => {
                    self.stop(&pod, process).await;
                    return None;
                }
                _ => {}
            }
            if let Ok(Some(exit)) = process.try_wait() {
                return Some(exit.code().unwrap_or(KILLED));
            }
            if next_probe <= Instant::now() {
                let uid = pod.uid().unwrap_or_default();
                if timeout(PROBE_TIMEOUT, self.program.is_ready(pod)).await == Ok(true) {
                    next_probe = Instant::now() + PROBE_PERIOD;
                    self.report(Backing::Ready(uid)).await;
                } else {
                    self.report(Backing::Unready(uid)).await;
                }
            }
            sleep(TICK).await;
        }
    }

    async fn stop(&self, pod: &Pod, process: &Process) {
        let grace = pod.metadata.deletion_grace_period_seconds.unwrap_or(0).unsigned_abs();
        let stopping = async {
            self.program.stop(process).await;
            process.wait().await
        };
        let _ = timeout(Duration::from_secs(grace), stopping).await;
    }

    /// Returns whether the pod's containers restart.
    async fn report_exit(&self, pod: &Pod, code: i32) -> bool {
        loop {
            if let Ok(now) = self.read().await {
                let Some(now) = now.filter(|now| now.uid() == pod.uid() && !is_deleted(now)) else {
                    return false;
                };
                let status = status::exited(&now, code, &self.kubelet.clock(&now));
                let restarts = status["phase"] == "Running";
                if self.kubelet.write_status(&now, status).await.is_ok() {
                    return restarts;
                }
            }
            sleep(TICK).await;
        }
    }

    /// Tells the node, unless it knows already or the [`PodServer`](crate::PodServer) is gone.
    async fn report(&self, backing: Backing) {
        let SimulatedPod { namespace, name, .. } = &self.pod;
        let key = (namespace.clone(), name.clone());
        let differs = |known: &Backing| *known != backing;
        let known = self.kubelet.rules.read().await.get(&key).and_then(|it| it.backing.clone());
        if !known.as_ref().is_some_and(differs) {
            return;
        }
        let mut rules = self.kubelet.rules.write().await;
        if let Some(known) = rules.get_mut(&key).and_then(|rules| rules.backing.as_mut()) {
            *known = backing;
        }
        drop(rules);
        while self.kubelet.catch_up(namespace, name).await.is_err() {
            sleep(RETRY).await;
        }
    }

    async fn read(&self) -> kube::Result<Option<Pod>> {
        self.kubelet.pods(&self.pod.namespace).get_opt(&self.pod.name).await
    }
}

fn is_deleted(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_some()
}
