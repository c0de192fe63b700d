use std::{io, path::PathBuf, time::Duration};

/// The result of a testkit call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a testkit call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// `KUBEBUILDER_ASSETS` names a directory that lacks a binary.
    #[error("{} does not exist; put it there, or unset KUBEBUILDER_ASSETS", .0.display())]
    MissingBinary(PathBuf),

    /// The binaries cannot be downloaded here.
    #[error(
        "{0}; set KUBEBUILDER_ASSETS to a directory that holds etcd, kube-apiserver, \
         kube-controller-manager and kubectl, and for a real node kube-scheduler and kubelet"
    )]
    NoDownload(String),

    /// A download failed.
    #[error("could not download {url}; to use binaries of your own, set KUBEBUILDER_ASSETS")]
    Download {
        /// The package's address.
        url: String,
        /// The failure.
        source: Cause,
    },

    /// A download is not the pinned package.
    #[error("{url} has SHA-256 {actual}, not the pinned {expected}")]
    Checksum {
        /// The package's address.
        url: String,
        /// The pinned digest.
        expected: String,
        /// The digest of what arrived.
        actual: String,
    },

    /// A file, socket or process operation failed.
    #[error("could not {action}")]
    Io {
        /// What was attempted.
        action: String,
        /// The failure.
        source: io::Error,
    },

    /// A component exited, or did not become ready in time.
    #[error("{component} {problem}; its log ends:\n{log}")]
    Startup {
        /// The binary's name.
        component: &'static str,
        /// What happened to it.
        problem: String,
        /// The last lines of its output.
        log: String,
    },

    /// The cluster's keys, certificate or kubeconfig could not be made.
    #[error("could not make the cluster's credentials")]
    Credentials(#[source] Cause),

    /// A request to the API server failed.
    #[error(transparent)]
    Kube(Box<kube::Error>),

    /// A condition did not come true.
    #[error("waited {after:?} in vain for {what}")]
    Timeout {
        /// What was awaited.
        what: String,
        /// For how long.
        after: Duration,
    },

    /// A pod was steered in a cluster with no simulated node.
    #[error("this cluster has no simulated node; start it with `.node(true)`")]
    NoNode,

    /// A [`RealNode`](crate::RealNode) cannot run here, or the test on it failed.
    #[error("real node: {0}")]
    RealNode(String),

    /// A run of a [`CrashSweep`](crate::CrashSweep) failed.
    #[error("the sweep failed{}", point.map(|at| format!(" with a kill at {at:?}")).unwrap_or_default())]
    Trial {
        /// `None` for the clean run, or for the sweep as a whole.
        point: Option<crate::KillPoint>,
        /// What the scenario returned.
        source: Cause,
    },

    /// [`Promises`](crate::Promises) were broken.
    #[error("promises were broken:{}", .0.iter().map(|it| format!("\n  {it}")).collect::<String>())]
    Broken(Vec<crate::Violation>),

    /// [`Promises`](crate::Promises) had nothing to check.
    #[error("no ledger has passed the proxy; does the operator use it?")]
    NothingChecked,

    /// Work on the testkit's own runtime panicked.
    #[error("a background task of the testkit failed")]
    Background(#[from] tokio::task::JoinError),
}

impl Error {
    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action: action.into(), source }
    }

    pub(crate) fn credentials(cause: impl Into<Cause>) -> Self {
        Self::Credentials(cause.into())
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Kube(Box::new(error))
    }
}
