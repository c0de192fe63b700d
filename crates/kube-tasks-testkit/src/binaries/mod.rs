#[cfg(feature = "download")]
mod cache;
#[cfg(feature = "download")]
mod download;
#[cfg(feature = "download")]
mod package;

use std::path::PathBuf;

use crate::{Error, Result};

/// A program of the control plane or the real node.
///
/// If `KUBEBUILDER_ASSETS` is set, it must name a directory with `etcd`, `kube-apiserver`,
/// `kubectl` and, if you use it, `kube-controller-manager`. The real node needs all of these, and
/// also `kube-scheduler` and `kubelet`.
///
/// Otherwise the first run downloads conda-forge's Kubernetes 1.34.3 and etcd 3.4.16 (112 MB, 322
/// MB unpacked) and checks them against pinned SHA-256 digests. The kubelet (42 MB) is downloaded
/// only for a real node. They are kept in `kube-tasks-testkit` under `$XDG_CACHE_HOME` or
/// `~/.cache`. The download trusts the system's CA store and obeys `HTTPS_PROXY`. Turning off the
/// default `download` feature leaves out the downloader and its dependencies.
///
/// # Other platforms
///
/// The download is for Linux on x86-64, and that is the only platform on which the testkit has been
/// run. Elsewhere, set `KUBEBUILDER_ASSETS`. `setup-envtest use 1.34 -p path` prints a directory
/// with `etcd`, `kube-apiserver` and `kubectl`. That bundle lacks `kube-controller-manager`,
/// without which no StatefulSet or Job gets pods and `Cluster::shared()` does not start. So copy
/// the three into a directory of your own, and add it there.
///
/// | Platform | Get the controller manager | What differs |
/// |---|---|---|
/// | Linux on Arm | From the server binaries that Kubernetes publishes for `linux/arm64` | The real node also needs `kube-scheduler` and `kubelet` from there |
/// | macOS | Kubernetes publishes none. In its source, at the API server's version, run `go build ./cmd/kube-controller-manager`. | There is no real node. Loopback has only `127.0.0.1`, so each address for `reserve_address` or `serve` needs `sudo ifconfig lo0 alias ADDRESS`. |
/// | Windows | | The testkit does not compile; use WSL |
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Binary {
    /// `etcd`
    Etcd,
    /// `kube-apiserver`
    ApiServer,
    /// `kube-controller-manager`
    ControllerManager,
    /// `kubectl`
    Kubectl,
    /// `kube-scheduler`
    Scheduler,
    /// `kubelet`
    Kubelet,
}

impl Binary {
    pub(crate) const ALL: [Self; 6] = [
        Self::Etcd,
        Self::ApiServer,
        Self::ControllerManager,
        Self::Kubectl,
        Self::Scheduler,
        Self::Kubelet,
    ];

    /// Finds the program in `KUBEBUILDER_ASSETS` if that is set, and otherwise in the user's cache,
    /// where the first call downloads it.
    pub async fn path(self) -> Result<PathBuf> {
        let Some(dir) = path_variable("KUBEBUILDER_ASSETS") else {
            return self.cached().await;
        };
        let path = std::path::absolute(dir.join(self.name()))
            .map_err(Error::io("resolve KUBEBUILDER_ASSETS"))?;
        if path.is_file() { Ok(path) } else { Err(Error::MissingBinary { path }) }
    }

    #[cfg(feature = "download")]
    async fn cached(self) -> Result<PathBuf> {
        tokio::task::spawn_blocking(move || cache::path(self)).await.map_err(Error::background)?
    }

    #[cfg(not(feature = "download"))]
    async fn cached(self) -> Result<PathBuf> {
        Err(Error::no_download("the testkit was built without its `download` feature"))
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Kubectl => "kubectl",
            Self::Scheduler => "kube-scheduler",
            Self::Kubelet => "kubelet",
        }
    }
}

pub(crate) fn path_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
