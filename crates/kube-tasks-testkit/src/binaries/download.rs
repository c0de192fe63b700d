use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use ring::digest::{Context, SHA256};
use ureq::tls::{RootCerts, TlsConfig};

use super::package::Package;
use crate::endpoint::ensure_tls_provider;
use crate::{Error, Result};

/// Saves the package from `channel` as `target`, and checks its digest.
pub(super) fn download(channel: &str, package: &Package, target: &Path) -> Result<()> {
    let url = format!("{channel}/{}/{}", package.subdir, package.file);
    match save(&url, package.stem(), target) {
        Ok(actual) if actual == package.sha256 => Ok(()),
        Ok(actual) => Err(Error::Checksum { url, expected: package.sha256.to_owned(), actual }),
        Err(source) => Err(Error::Download { url, source: source.into() }),
    }
}

fn save(url: &str, label: &'static str, target: &Path) -> io::Result<String> {
    ensure_tls_provider();
    let config = ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        // Unit tests serve packages on loopback, where an ambient proxy must not apply.
        .proxy(if cfg!(test) { None } else { ureq::Proxy::try_from_env() })
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_per_read(Some(Duration::from_secs(120)));
    let body =
        config.build().new_agent().get(url).call().map_err(ureq::Error::into_io)?.into_body();
    let mut body = progress_bar(label, body.content_length()).wrap_read(body.into_reader());

    let mut file = File::create(target)?;
    let mut digest = Context::new(&SHA256);
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = body.read(&mut buffer)?;
        if length == 0 {
            return Ok(digest.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect());
        }
        digest.update(&buffer[..length]);
        file.write_all(&buffer[..length])?;
    }
}

fn progress_bar(label: &'static str, length: Option<u64>) -> ProgressBar {
    // Packages download side by side, and would draw over each other.
    static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
    if BARS.is_hidden() {
        // Unlike `eprintln!`, this is not captured by the test harness.
        let _ = writeln!(io::stderr(), "Downloading {label}");
    }
    let style = ProgressStyle::with_template("Downloading {msg:36} {bar:24} {bytes}/{total_bytes}");
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    BARS.add(bar.with_message(label).with_finish(ProgressFinish::AndLeave))
}
