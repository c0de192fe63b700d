use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// Where pods look for the API server.
pub(crate) const SERVICE_IP: &str = "10.96.0.1";

/// The secrets of one cluster, as files for the API server.
#[derive(Debug)]
pub(super) struct Credentials {
    pub(super) admin_token: String,
    pub(super) tokens: PathBuf,
    /// Self-signed, so it is also the clients' CA.
    pub(super) certificate: PathBuf,
    /// Signs both TLS handshakes and service account tokens.
    pub(super) key: PathBuf,
}

impl Credentials {
    pub(super) fn generate(dir: &Path) -> Result<Self> {
        let random = ring::rand::generate::<[u8; 16]>(&ring::rand::SystemRandom::new());
        let random = random.map_err(|_| Error::credentials("the system gave no random bytes"))?;
        let admin_token = format!("{:032x}", u128::from_le_bytes(random.expose()));
        let serving =
            rcgen::generate_simple_self_signed(["127.0.0.1", SERVICE_IP].map(str::to_owned))
                .map_err(Error::credentials)?;
        let write = |name: &str, content: String| {
            let path = dir.join(name);
            std::fs::write(&path, content)
                .map_err(Error::io(format!("write {}", path.display())))
                .map(|()| path)
        };
        Ok(Self {
            tokens: write("tokens.csv", format!("{admin_token},admin,admin,system:masters\n"))?,
            certificate: write("apiserver.crt", serving.cert.pem())?,
            key: write("apiserver.key", serving.signing_key.serialize_pem())?,
            admin_token,
        })
    }
}
