//! The pinned conda-forge packages, and their two archive formats.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use super::Binary;
use crate::{Error, Result};

pub(super) struct Package {
    pub(super) subdir: &'static str,
    pub(super) file: &'static str,
    pub(super) sha256: &'static str,
    pub(super) binaries: &'static [Binary],
}

const LINUX_64: [Package; 4] = [
    Package {
        subdir: "linux-64",
        file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
        sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
        binaries: &[Binary::Etcd],
    },
    Package {
        subdir: "linux-64",
        file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        binaries: &[Binary::ApiServer, Binary::ControllerManager, Binary::Scheduler],
    },
    Package {
        subdir: "linux-64",
        file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
        sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        binaries: &[Binary::Kubectl],
    },
    Package {
        subdir: "linux-64",
        file: "kubernetes-node-1.34.3-h6950dcc_0.conda",
        sha256: "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
        binaries: &[Binary::Kubelet],
    },
];

impl Package {
    pub(super) fn of(binary: Binary, os: &str, arch: &str) -> Result<&'static Self> {
        let pinned: &[Self] = if (os, arch) == ("linux", "x86_64") { &LINUX_64 } else { &[] };
        let package = pinned.iter().find(|package| package.binaries.contains(&binary));
        package.ok_or_else(|| {
            Error::no_download(format!(
                "no build of {} is pinned for {os} on {arch}",
                binary.name()
            ))
        })
    }

    pub(super) fn stem(&self) -> &'static str {
        self.file.trim_end_matches(".conda").trim_end_matches(".tar.bz2")
    }

    /// Puts the package's binaries, and nothing else, in `dir`.
    pub(super) fn unpack(&self, archive: &Path, dir: &Path) -> io::Result<()> {
        let archive = BufReader::new(File::open(archive)?);
        if self.file.ends_with(".conda") {
            let mut zip = zip::ZipArchive::new(archive)?;
            self.unpack_tar(
                zstd::Decoder::new(zip.by_name(&format!("pkg-{}.tar.zst", self.stem()))?)?,
                dir,
            )
        } else {
            self.unpack_tar(bzip2::bufread::BzDecoder::new(archive), dir)
        }
    }

    fn unpack_tar(&self, tar: impl Read, dir: &Path) -> io::Result<()> {
        let mut wanted: Vec<_> = self.binaries.iter().map(|binary| binary.name()).collect();
        for entry in tar::Archive::new(tar).entries()? {
            let mut entry = entry?;
            let path = entry.path()?;
            if let Some(index) = wanted.iter().position(|name| path == Path::new("bin").join(name))
            {
                let target = dir.join(wanted.swap_remove(index));
                entry.unpack(&target)?;
                // The cache is trusted from now on, so a power cut must not leave half a file.
                File::open(target)?.sync_all()?;
            }
            if wanted.is_empty() {
                return Ok(());
            }
        }
        Err(io::Error::other(format!("it lacks {}", wanted.join(" and "))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unpinned_platform_is_told_what_to_set() {
        let message = Package::of(Binary::Etcd, "macos", "aarch64").err().unwrap().to_string();
        assert!(message.contains("macos on aarch64; set KUBEBUILDER_ASSETS"), "{message}");
    }
}
