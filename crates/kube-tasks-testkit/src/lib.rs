//! Real Kubernetes control planes and fault injection for tests.
//!
//! A [`Cluster`] is a real etcd, API server and controller manager on loopback ports, with a
//! simulated node that runs no containers. A [`Proxy`] in front of it records requests and injects
//! faults. Nothing needs root, and nothing outlives the test process. Unix only.
//!
//! A [`CrashSweep`] kills your operator at every write, and [`Promises`] checks what it does.
//!
//! A [`PodServer`] keeps a real process behind a simulated pod, and restarts it with the pod.
//!
//! For tests that need containers there is a [`RealNode`], which does need Linux and root.
//!
//! The control plane's binaries come from the directory in `KUBEBUILDER_ASSETS`. Without that, the
//! default feature `download` fetches pinned ones into the user's cache. Your crate chooses the
//! version feature of `k8s-openapi`.
//!
//! ```no_run
//! # async fn example() -> kube_tasks_testkit::Result<()> {
//! use kube_tasks_testkit::Cluster;
//!
//! let namespace = Cluster::shared().await?.namespace("rolling").await?;
//! namespace.stateful_set("db", 3).create().await?;
//! namespace.pod("db-1").hold_unready().await?;
//! # Ok(())
//! # }
//! ```
//!
//! # Nothing is left
//!
//! Each process, the control plane's included, shares a process group with a small `sh` watchdog
//! that holds a pipe from the test. When the pipe closes, the watchdog kills the group. Another
//! watchdog removes the cluster's directory. So nothing is left after a panic, Ctrl-C or SIGKILL.
//!
//! # Limits
//!
//! - On the simulated node no container runs, so there is no exec or log. The API server also
//!   refuses to proxy to a pod with a loopback address; dial the pod's IP and port instead.
//! - The simulated node runs no probe, and takes only its lag from a readiness probe. It ignores
//!   other probes, init containers, readiness gates, node selectors and resources. The node
//!   lifecycle and pod garbage collector controllers are off, as is the ServiceAccount admission
//!   plugin.
//! - The garbage collector can take 30 seconds to notice a new CRD.
//! - The real node has no DNS, Services or persistent volumes, and its pods reach the API server
//!   only on request. It has been run only with cgroup v1 and containerd 1.6, on Debian 12. The kernel may
//!   load its bridge, veth and overlay modules for it.
//! - The proxy steers only JSON watches.
//! - etcd and the proxy ask for no credentials, so other users of the machine can reach the test
//!   cluster.

mod background;
mod binaries;
mod cluster;
mod endpoint;
mod error;
mod local_operator;
mod namespace;
mod node;
mod process;
mod promises;
mod proxy;
mod real_node;
mod sweep;
mod wait;
mod workload;

pub use binaries::Binary;
pub use cluster::{Cluster, ClusterBuilder, free_addresses, free_ports};
pub use error::{Error, Result};
pub use local_operator::LocalOperator;
pub use namespace::Namespace;
pub use node::{PodServer, ServerProgram, SimulatedNode, SimulatedPod};
pub use process::{Process, Signal};
pub use promises::{Effect, Promise, Promises, Violation};
pub use proxy::{Fault, Proxy, Request, Tunnels, Verb, Watches};
pub use real_node::RealNode;
pub use sweep::{CrashSweep, KillPoint, Trial};
pub use wait::{eventually, eventually_within};
pub use workload::{DaemonSetBuilder, DeploymentBuilder, StatefulSetBuilder, WorkloadBuilder};
