//! A real server behind a simulated pod, as a test sees it.

use std::io;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::Pod;

use super::SimulatedPod;
use super::rules::Backing;
use super::supervisor::Supervisor;
use crate::background::{self, Service};
use crate::proxy::lock;
use crate::{Error, Process, Result, Signal};

/// How to run the server of a pod, for [`SimulatedPod::serve`]. [`PodServer`] has an example.
///
/// Its methods run on the testkit's own runtime. Each pod that they get has its IP.
pub trait ServerProgram: Send + Sync + 'static {
    /// The command for one start of the server. After an error, which goes to the server's log, it
    /// is asked again.
    fn command(&self, pod: &Pod) -> impl Future<Output = io::Result<Command>> + Send;

    /// The pod's readiness probe. It is asked until it says yes, and then once a second. No answer
    /// within five seconds is a no.
    fn is_ready(&self, pod: &Pod) -> impl Future<Output = bool> + Send;

    /// Asks the server of a deleted pod to stop, by default with `SIGTERM`. It is killed if it
    /// outlasts the pod's grace period.
    fn stop(&self, process: &Process) -> impl Future<Output = ()> + Send {
        async { drop(process.signal(Signal::Term)) }
    }
}

/// Keeps a real process behind the simulated pods of one name, until it is dropped.
///
/// The process starts when a pod runs, and again if it exits and the pod's `restartPolicy` says so.
/// The pod is Ready only while the program's check passes. A deleted pod stays until its process has
/// ended, and its successor gets a new process in the same directory.
///
/// ```no_run
/// use std::{io, net::SocketAddr, path::PathBuf, process::Command};
/// use k8s_openapi::api::core::v1::Pod;
/// use kube_tasks_testkit::{Binary, Cluster, ServerProgram, free_addresses, free_ports};
///
/// struct Etcd {
///     program: PathBuf,
///     clients: SocketAddr,
///     peers: SocketAddr,
/// }
///
/// impl ServerProgram for Etcd {
///     async fn command(&self, _: &Pod) -> io::Result<Command> {
///         let mut etcd = Command::new(&self.program);
///         etcd.arg(format!("--listen-client-urls=http://{}", self.clients));
///         etcd.arg(format!("--advertise-client-urls=http://{}", self.clients));
///         etcd.arg(format!("--listen-peer-urls=http://{}", self.peers));
///         Ok(etcd)
///     }
///
///     async fn is_ready(&self, _: &Pod) -> bool {
///         tokio::net::TcpStream::connect(self.clients).await.is_ok()
///     }
/// }
///
/// # async fn example() -> kube_tasks_testkit::Result<()> {
/// let cluster = Cluster::shared().await?;
/// let namespace = cluster.namespace("etcd").await?;
/// let ([ip], [client, peer]) = (free_addresses(), free_ports()?);
/// let program = Binary::Etcd.path().await?;
/// let etcd = Etcd { program, clients: (ip, client).into(), peers: (ip, peer).into() };
///
/// let server = namespace.pod("db-0").serve(ip, cluster.dir().join(namespace.name()), etcd).await?;
/// namespace.stateful_set("db", 1).port("client", client).create().await?;
/// println!("{}", server.log()?);
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "dropping it kills the server"]
pub struct PodServer {
    pod: SimulatedPod,
    log: PathBuf,
    process: Arc<Mutex<Option<Arc<Process>>>>,
    _supervisor: Service,
}

impl SimulatedPod {
    /// Keeps a real server behind the pods of this name, which get the IP `address`. Call it before
    /// the first of them exists.
    ///
    /// `dir` is created, and is the server's working directory unless its command names another. The
    /// log is beside it, with `.log` added to its name. [`PodServer`] has an example.
    pub async fn serve(
        &self,
        address: Ipv4Addr,
        dir: impl AsRef<Path>,
        program: impl ServerProgram,
    ) -> Result<PodServer> {
        let dir = dir.as_ref().to_owned();
        let log = dir.with_added_extension("log");
        std::fs::create_dir_all(&dir)
            .and_then(|()| std::fs::write(&log, ""))
            .map_err(Error::io(format!("create {} and its log", dir.display())))?;
        self.reserve_address(address).await?;
        self.steer(|rules| rules.backing = Some(Backing::Down)).await?;
        let (kubelet, pod) = self.detach()?;
        let process = Arc::<Mutex<_>>::default();
        let supervisor =
            Supervisor { kubelet, pod, program, dir, log: log.clone(), process: process.clone() };
        let _supervisor = Service::spawn(supervisor.run())?;
        Ok(PodServer { pod: self.clone(), log, process, _supervisor })
    }
}

impl PodServer {
    /// The server's present process, to signal or kill. There is none between two starts.
    pub fn process(&self) -> Option<Arc<Process>> {
        lock(&self.process).clone()
    }

    /// All that its processes have printed, oldest first.
    pub fn log(&self) -> Result<String> {
        crate::process::read_log(&self.log)
    }
}

impl Drop for PodServer {
    fn drop(&mut self) {
        // The supervisor ends a moment later, and the caller may be about to remove the directory.
        if let Some(process) = self.process() {
            let _ = process.kill();
        }
        let pod = self.pod.clone();
        let _ = background::detach(async move {
            let _ = pod.steer(|rules| rules.backing = None).await;
        });
    }
}
