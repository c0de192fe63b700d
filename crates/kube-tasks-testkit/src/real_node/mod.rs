//! A real kubelet, containerd and scheduler, and the namespaces that confine them with the test.

mod cgroups;
mod daemons;
mod image;
mod network;
mod relaunch;
mod runtime;

use std::net::Ipv4Addr;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::path::{Path, PathBuf};

use futures::FutureExt;

use self::daemons::Daemons;
use self::network::Network;
use self::relaunch::Inside;
use self::runtime::Runtime;
use crate::{Cluster, Error, Namespace, Result};

/// Exists only inside the namespaces, on a file system in memory that ends with them.
const STATE: &str = "/run/testkit";

/// A one-node cluster that runs real containers. It needs Linux, root and a container runtime.
///
/// ```no_run
/// use kube_tasks_testkit::RealNode;
///
/// // Mark it `#[tokio::test]` and `#[ignore = "needs Linux and root"]`.
/// async fn real_node_runs_pods() -> anyhow::Result<()> {
///     RealNode::run(async |node| {
///         let namespace = node.cluster().namespace("pods").await?;
///         namespace.stateful_set("db", 3).create().await?;
///         Ok(())
///     })
///     .await
/// }
/// ```
///
/// The testkit looks for containerd, runc, the CNI plugins, a static busybox, `ip` and `unshare`
/// under `KUBE_TASKS_RUNTIME`, then on the system. If root or a program is missing, the test fails
/// and names the package.
///
/// Pod addresses exist only in the node's network namespace. The test, and any process that it
/// starts, can connect to pods, but to nothing outside the node. Its output is marked with `|`, and
/// after a failure it lists the pods and events.
///
/// Each test gets a node of its own, which the kernel takes down however the test ends:
///
/// | What | How it is confined |
/// |---|---|
/// | Processes, mounts, interfaces | Private PID, mount and network namespaces |
/// | Files | `/run`, `/var/log`, `TMPDIR` and changes to `/var/lib` are in memory, and so are images and `cluster.dir()` |
/// | Cgroups | One group in each hierarchy, which is the root as seen from inside. A watchdog removes it. |
/// | Kernel settings | `/proc/sys` is read-only but for the namespace's own `net`. The kubelet sees copies of the six settings that it would change. |
#[derive(Debug)]
pub struct RealNode {
    _daemons: Daemons,
    network: Network,
    runtime: Runtime,
    cluster: Cluster,
}

impl RealNode {
    /// An image that is always there. It has busybox's commands, and by default idles until SIGTERM.
    pub const BUSYBOX: &str = "testkit.invalid/busybox:1";

    /// Runs `body` beside a new node, in private network, mount, PID and cgroup namespaces.
    ///
    /// The test binary is started again in those namespaces for the calling test alone, so this
    /// call should be the whole test: code around it runs twice. The test is known by the name of
    /// its thread, so do not call this from a spawned task.
    ///
    /// `Ok` means that `body` ran and returned `Ok`. Without root or the runtime, the error says
    /// what is missing.
    pub async fn run<E: From<Error>>(
        body: impl AsyncFnOnce(&Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(inside) = Inside::detect()? else { return Ok(relaunch::this_test().await?) };
        let node = Self::start().await?;
        let outcome = AssertUnwindSafe(body(&node)).catch_unwind().await;
        if matches!(outcome, Ok(Ok(()))) {
            inside.report_success();
        } else {
            node.print_state().await;
        }
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    async fn start() -> Result<Self> {
        let runtime = Runtime::find()?;
        let network = Network::configure(&runtime)?;
        let (cluster, containerd) = tokio::try_join!(
            Cluster::builder().controller_manager(true).start(),
            daemons::containerd(&runtime)
        )?;
        let daemons = Daemons::start(containerd, &cluster).await?;
        Ok(Self { _daemons: daemons, network, runtime, cluster })
    }

    /// The node's cluster. A `hostPath` volume under its [`dir`](Cluster::dir) outlives pods.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Adds an image that has busybox and these static `binaries` in `/bin`, and returns what to
    /// put in a container's `image`.
    pub async fn import_image(&self, name: &str, binaries: &[impl AsRef<Path>]) -> Result<String> {
        let binaries = binaries.iter().map(|path| path.as_ref().to_owned()).collect();
        self.import(name, image::Contents { binaries, ..Default::default() }).await
    }

    /// Like [`import_image`](Self::import_image), for a program of your own build. It comes with the
    /// shared libraries that `ldd` lists, and the image starts `entrypoint`.
    pub async fn import_program(
        &self,
        name: &str,
        program: impl AsRef<Path>,
        entrypoint: &[&str],
    ) -> Result<String> {
        let program = Some(program.as_ref().to_owned());
        let entrypoint = entrypoint.iter().map(|&word| word.to_owned()).collect();
        self.import(name, image::Contents { binaries: Vec::new(), program, entrypoint }).await
    }

    /// Adds the image in an OCI or a Docker archive, under the name that it has there.
    pub async fn import_archive(&self, archive: impl AsRef<Path>) -> Result<()> {
        daemons::import_archive(&self.runtime, archive.as_ref()).await
    }

    /// Lets the pods that are created from now on reach the API server with the tokens of their service
    /// accounts, so that an operator can run in a pod. Call it once. It restarts the API server.
    pub async fn connect_pods_to_api_server(&self) -> Result<()> {
        network::forward_service(&self.runtime, self.cluster.mount_tokens().await?).await
    }

    async fn import(&self, name: &str, contents: image::Contents) -> Result<String> {
        let reference = format!("testkit.invalid/{name}:1");
        daemons::import(&self.runtime, &reference, contents).await?;
        Ok(reference)
    }

    /// The address that every later pod of this name will have, so that peers can be told of each
    /// other without DNS. Other pods get a new address each time.
    pub fn reserve_address(&self, namespace: &Namespace, pod: &str) -> Result<Ipv4Addr> {
        self.network.reserve(namespace.name(), pod)
    }

    /// The cluster is gone by the time that anyone reads of the failure.
    async fn print_state(&self) {
        let mut kubectl = self.cluster.kubectl();
        kubectl.args(["get", "pods,events", "--all-namespaces", "--request-timeout=5s"]);
        if let Ok(output) = kubectl.output().await {
            eprintln!("{}", String::from_utf8_lossy(&output.stdout));
        }
    }
}

fn state(name: &str) -> PathBuf {
    Path::new(STATE).join(name)
}

fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    std::fs::write(path, content).map_err(Error::io(format!("write {}", path.display())))
}

fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).map_err(Error::io(format!("read {}", path.display())))
}
