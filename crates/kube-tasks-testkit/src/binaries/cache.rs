//! The user's cache: one directory for each package, which exists only once it is complete.

use std::env::consts::{ARCH, OS};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use rattler_conda_types::ChannelConfig;

use super::download::download;
use super::package::Package;
use super::{Binary, path_variable};
use crate::{Error, Result};

pub(super) fn path(binary: Binary) -> Result<PathBuf> {
    let package = Package::of(binary, OS, ARCH)?;
    let cache = path_variable("XDG_CACHE_HOME")
        .filter(|dir| dir.is_absolute())
        .or_else(|| Some(std::env::home_dir()?.join(".cache")))
        .ok_or_else(|| Error::no_download("there is no home directory for a cache"))?
        .join("kube-tasks-testkit");
    let host = ChannelConfig::default_with_root_dir(cache.clone()).channel_alias;
    let channel = format!("{}/conda-forge", host.as_str().trim_end_matches('/'));
    Ok(install(&channel, package, &cache.join(package.subdir))?.join(binary.name()))
}

fn install(channel: &str, package: &Package, cache: &Path) -> Result<PathBuf> {
    let dir = cache.join(package.stem());
    let complete = || package.binaries.iter().all(|binary| dir.join(binary.name()).is_file());
    if complete() {
        return Ok(dir);
    }
    let unwritable = || Error::io(format!("write to the cache in {}", cache.display()));
    fs::create_dir_all(cache).map_err(unwritable())?;
    // The kernel releases the lock of a process that dies.
    let lock = File::create(dir.with_added_extension("lock")).map_err(unwritable())?;
    lock.lock().map_err(unwritable())?;
    if complete() {
        return Ok(dir);
    }

    let staging = dir.with_added_extension("partial");
    for remains in [&staging, &dir] {
        let _ = fs::remove_dir_all(remains);
    }
    fs::create_dir(&staging).map_err(unwritable())?;
    let archive = staging.join(package.file);
    let installed = download(channel, package, &archive)
        .and_then(|()| {
            package
                .unpack(&archive, &staging)
                .map_err(Error::io(format!("unpack {}", package.file)))
        })
        .and_then(|()| {
            fs::remove_file(&archive)
                .and_then(|()| fs::rename(&staging, &dir))
                .map_err(unwritable())
        });
    let _ = fs::remove_dir_all(&staging);
    installed.map(|()| dir)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    fn package() -> (Package, Vec<u8>) {
        let mut tar =
            tar::Builder::new(bzip2::write::BzEncoder::new(Vec::new(), Default::default()));
        let mut header = tar::Header::new_gnu();
        header.set_size(4);
        header.set_mode(0o755);
        tar.append_data(&mut header, "bin/etcd", &b"etcd"[..]).unwrap();
        let bytes = tar.into_inner().unwrap().finish().unwrap();
        let digest = ring::digest::digest(&ring::digest::SHA256, &bytes);
        let sha256 =
            digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect::<String>().leak();
        (
            Package {
                subdir: "linux-64",
                file: "etcd-1.0-0.tar.bz2",
                sha256,
                binaries: &[Binary::Etcd],
            },
            bytes,
        )
    }

    /// Answers a single request, claiming `length` bytes.
    fn serve_once(body: &[u8], length: usize) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let channel = format!("http://{}", listener.local_addr().unwrap());
        let reply =
            [format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n").as_bytes(), body]
                .concat();
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            stream.write_all(&reply).unwrap();
        });
        channel
    }

    #[test]
    fn concurrent_installs_download_once() {
        let ((package, bytes), cache) = (package(), tempfile::tempdir().unwrap());
        let channel = serve_once(&bytes, bytes.len());
        let etcd =
            || fs::read(install(&channel, &package, cache.path()).unwrap().join("etcd")).unwrap();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| assert_eq!(etcd(), b"etcd"));
            }
        });
    }

    #[test]
    fn a_package_with_another_digest_is_refused() {
        let ((package, _), cache) = (package(), tempfile::tempdir().unwrap());
        let refused = install(&serve_once(b"other", 5), &package, cache.path());
        assert!(matches!(refused, Err(Error::Checksum { .. })), "{refused:?}");
        assert!(!cache.path().join(package.stem()).exists());
    }

    #[test]
    fn an_interrupted_download_does_not_spoil_the_next() {
        let ((package, bytes), cache) = (package(), tempfile::tempdir().unwrap());
        let cut = install(&serve_once(&bytes[..10], bytes.len()), &package, cache.path());
        assert!(matches!(cut, Err(Error::Download { .. })), "{cut:?}");

        // What a killed process leaves.
        fs::create_dir_all(cache.path().join("etcd-1.0-0.partial/etcd")).unwrap();
        let dir = install(&serve_once(&bytes, bytes.len()), &package, cache.path()).unwrap();
        assert_eq!(fs::read(dir.join("etcd")).unwrap(), b"etcd");
    }
}
