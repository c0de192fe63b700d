//! One way into a cluster, as a client configuration and as a kubeconfig file.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use kube::config::Kubeconfig;
use serde_json::json;

use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct Endpoint {
    pub(crate) config: kube::Config,
    pub(crate) kubeconfig: PathBuf,
}

impl Endpoint {
    /// Writes a new kubeconfig in `dir`.
    pub(crate) fn new(
        dir: &Path,
        server: &str,
        ca: Option<&Path>,
        token: &str,
        namespace: &str,
    ) -> Result<Self> {
        let document = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testkit",
            "clusters": [{"name": "testkit", "cluster": {"server": server, "certificate-authority": ca.map(Path::to_string_lossy)}}],
            "users": [{"name": "testkit", "user": {"token": token}}],
            "contexts": [{"name": "testkit", "context": {"cluster": "testkit", "user": "testkit", "namespace": namespace}}],
        });
        let write = || {
            let (mut file, path) =
                tempfile::Builder::new().prefix("kubeconfig-").tempfile_in(dir)?.keep()?;
            file.write_all(document.to_string().as_bytes()).map(|()| path)
        };
        let kubeconfig =
            write().map_err(Error::io(format!("write a kubeconfig in {}", dir.display())))?;

        let mut parsed: Kubeconfig =
            serde_json::from_value(document).map_err(Error::credentials)?;
        // kube applies HTTPS_PROXY even to loopback. Naming a proxy keeps it from reading that
        // variable, whose value it may refuse; the name is then taken out again.
        for cluster in parsed.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
            cluster.proxy_url = Some(server.to_owned());
        }
        let mut config = kube::Config::try_from(parsed).map_err(Error::credentials)?;
        config.proxy_url = None;
        Ok(Self { config, kubeconfig })
    }

    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = direct_command(program);
        command.env("KUBECONFIG", &self.kubeconfig);
        command.env("KUBECACHEDIR", self.kubeconfig.with_file_name("kubectl-cache"));
        // kubectl would read the user's aliases and defaults from ~/.kube/kuberc.
        command.env("KUBERC", "off");
        command
    }
}

/// A command that inherits no HTTP proxy, and no pointer to another cluster.
pub(crate) fn direct_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"] {
        command.env_remove(name).env_remove(name.to_lowercase());
    }
    for name in [
        "KUBECONFIG",
        "KUBERNETES_SERVICE_HOST",
        "KUBERNETES_SERVICE_PORT",
        "KUBE_RS_DEBUG_OVERRIDE_URL",
    ] {
        command.env_remove(name);
    }
    command
}

/// rustls panics when a build has two providers and none is installed. The caller's choice stands.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds quickly; downloads are checksummed"
)]
pub(crate) fn ensure_tls_provider() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}
