#[cfg(feature = "download")]
mod cache;
#[cfg(feature = "download")]
mod download;
#[cfg(feature = "download")]
mod package;

use std::path::PathBuf;

use crate::{Error, Result};

/// A program of the control plane or the real node.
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
