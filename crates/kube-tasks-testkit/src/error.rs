use std::io;
use std::path::PathBuf;
use std::time::Duration;

/// The result of a testkit call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a testkit call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// `KUBEBUILDER_ASSETS` names a directory that lacks a binary.
    #[error("{} does not exist; put it there, or unset KUBEBUILDER_ASSETS", path.display())]
    #[non_exhaustive]
    MissingBinary {
        /// Where it should be.
        path: PathBuf,
    },

    /// The binaries cannot be downloaded here.
    #[error(
        "{problem}; set KUBEBUILDER_ASSETS to a directory that holds etcd, kube-apiserver, \
         kube-controller-manager and kubectl, and for a real node kube-scheduler and kubelet"
    )]
    #[non_exhaustive]
    NoDownload {
        /// Why not.
        problem: String,
    },

    /// A download failed.
    #[error("could not download {url}; to use binaries of your own, set KUBEBUILDER_ASSETS")]
    #[non_exhaustive]
    Download {
        /// The package's address.
        url: String,
        /// The failure.
        source: Cause,
    },

    /// A download is not the pinned package.
    #[error("{url} has SHA-256 {actual}, not the pinned {expected}")]
    #[non_exhaustive]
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
    #[non_exhaustive]
    Io {
        /// What was attempted.
        action: String,
        /// The failure.
        source: io::Error,
    },

    /// A component exited, or did not become ready in time.
    #[error("{component} {problem}; its log ends:\n{log}")]
    #[non_exhaustive]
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
    #[non_exhaustive]
    Credentials {
        /// The failure.
        source: Cause,
    },

    /// A request to the API server failed.
    #[error(transparent)]
    #[non_exhaustive]
    Kube {
        /// The failure.
        source: Box<kube::Error>,
    },

    /// A condition did not come true.
    #[error("waited {after:?} in vain for {what}")]
    #[non_exhaustive]
    Timeout {
        /// What was awaited.
        what: String,
        /// For how long.
        after: Duration,
    },

    /// A pod was steered in a cluster with no simulated node.
    #[error("this cluster has no simulated node; start it with `.node(true)`")]
    #[non_exhaustive]
    NoNode,

    /// A [`RealNode`](crate::RealNode) cannot run here, or the test on it failed.
    #[error("real node: {problem}")]
    #[non_exhaustive]
    RealNode {
        /// What is missing, or what went wrong.
        problem: String,
    },

    /// A run of a [`CrashSweep`](crate::CrashSweep) failed.
    #[error("the sweep failed{}", point.map(|at| format!(" with a kill {at}")).unwrap_or_default())]
    #[non_exhaustive]
    Trial {
        /// `None` for the clean run, or for the sweep as a whole.
        point: Option<crate::KillPoint>,
        /// What the scenario returned.
        source: Cause,
    },

    /// [`Promises`](crate::Promises) were broken.
    #[error("promises were broken:{}", violations.iter().map(|it| format!("\n  {it}")).collect::<String>())]
    #[non_exhaustive]
    Broken {
        /// In the order in which they were seen.
        violations: Vec<crate::Violation>,
    },

    /// [`Promises`](crate::Promises) had nothing to check.
    #[error("no ledger has passed the proxy; does the operator use it?")]
    #[non_exhaustive]
    NothingChecked,

    /// Work on the testkit's own runtime panicked.
    #[error("a background task of the testkit failed")]
    #[non_exhaustive]
    Background {
        /// The failure.
        source: Cause,
    },

    /// A text does not name a kill point.
    #[error("{text:?} is not a kill point, such as \"before write 3\" or \"after call 1\"")]
    #[non_exhaustive]
    NoKillPoint {
        /// The text.
        text: String,
    },
}

impl Error {
    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action: action.into(), source }
    }

    pub(crate) fn credentials(cause: impl Into<Cause>) -> Self {
        Self::Credentials { source: cause.into() }
    }

    pub(crate) fn no_download(problem: impl Into<String>) -> Self {
        Self::NoDownload { problem: problem.into() }
    }

    pub(crate) fn real_node(problem: impl Into<String>) -> Self {
        Self::RealNode { problem: problem.into() }
    }

    pub(crate) fn background(cause: tokio::task::JoinError) -> Self {
        Self::Background { source: cause.into() }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Kube { source: Box::new(error) }
    }
}
