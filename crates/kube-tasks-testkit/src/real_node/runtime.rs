//! Finds the programs that the testkit does not download.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::image::is_static;
use crate::binaries::path_variable;
use crate::{Error, Result};

const VARIABLE: &str = "KUBE_TASKS_RUNTIME";
const PROGRAM_DIRS: [&str; 6] =
    ["usr/local/sbin", "usr/local/bin", "usr/sbin", "usr/bin", "sbin", "bin"];
const PLUGIN_DIRS: [&str; 3] = ["usr/lib/cni", "usr/libexec/cni", "opt/cni/bin"];
pub(super) const PLUGINS: [&str; 4] = ["bridge", "host-local", "loopback", "static"];

#[derive(Clone, Debug)]
pub(super) struct Runtime {
    pub(super) containerd: PathBuf,
    pub(super) ctr: PathBuf,
    pub(super) busybox: PathBuf,
    pub(super) ip: PathBuf,
    pub(super) unshare: PathBuf,
    pub(super) plugins: PathBuf,
    /// The `PATH` on which containerd finds its shim and runc.
    pub(super) path: OsString,
}

impl Runtime {
    /// Looks under the directory that the variable names, and then on the system.
    pub(super) fn find() -> Result<Self> {
        let unpacked = path_variable(VARIABLE).and_then(|dir| std::path::absolute(dir).ok());
        let roots: Vec<_> = unpacked.into_iter().chain(["/".into()]).collect();
        Self::find_in(&roots, &std::env::var_os("PATH").unwrap_or_default())
    }

    fn find_in(roots: &[PathBuf], path: &OsString) -> Result<Self> {
        let under = |dirs: &[&str]| -> Vec<_> {
            roots.iter().flat_map(|root| dirs.iter().map(|dir| root.join(dir))).collect()
        };
        let mut dirs = under(&PROGRAM_DIRS);
        dirs.extend(std::env::split_paths(path).filter(|dir| dir.is_absolute()));

        let mut missing = Vec::new();
        let mut need = |package: &'static str, found: Option<PathBuf>| {
            missing.extend(found.is_none().then_some(package));
            found.unwrap_or_default()
        };
        let candidates = |name: &'static str| dirs.iter().map(move |dir| dir.join(name));
        let program = |name| candidates(name).find(|path| path.is_file());
        let has_plugins = |dir: &Path| PLUGINS.iter().all(|name| dir.join(name).is_file());
        need("runc", program("runc"));
        need("containerd", program("containerd-shim-runc-v2"));
        let runtime = Self {
            containerd: need("containerd", program("containerd")),
            ctr: need("containerd", program("ctr")),
            plugins: need(
                "containernetworking-plugins",
                under(&PLUGIN_DIRS).into_iter().find(|dir| has_plugins(dir)),
            ),
            busybox: need(
                "busybox-static",
                candidates("busybox").find(|path| std::fs::read(path).is_ok_and(|b| is_static(&b))),
            ),
            ip: need("iproute2", program("ip")),
            unshare: need("util-linux", program("unshare")),
            path: std::env::join_paths(&dirs)
                .map_err(|_| Error::real_node(format!("{VARIABLE} must not contain a colon")))?,
        };
        missing.dedup();
        if missing.is_empty() {
            return Ok(runtime);
        }
        Err(Error::real_node(format!(
            "install {} (Debian's names), or unpack those packages into a directory and name it in \
             {VARIABLE}",
            missing.join(", ")
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_missing_package_is_named() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("bin")).unwrap();
        for present in ["runc", "ip", "unshare", "busybox"] {
            std::fs::write(root.path().join("bin").join(present), "not static").unwrap();
        }
        let error = Runtime::find_in(&[root.path().into()], &OsString::new()).unwrap_err();
        let expected = "install containerd, containernetworking-plugins, busybox-static (";
        assert!(error.to_string().contains(expected), "{error}");
        assert!(error.to_string().contains(VARIABLE), "{error}");
    }
}
