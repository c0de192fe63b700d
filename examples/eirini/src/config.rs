//! Upstream's configuration file.

use std::num::NonZeroU64;
use std::path::Path;

use kube_tasks::{Error, Result};
use serde::Deserialize;

/// As upstream reads it, an empty string or a null is an absent key.
#[derive(Debug, Default, Deserialize)]
#[serde(expecting = "a mapping of keys to values")]
pub struct Config {
    pub completion_callback_retry_limit: Option<u32>,
    /// Not one of upstream's keys.
    pub completion_callback_timeout_seconds: Option<NonZeroU64>,
    pub ttl_seconds: Option<u64>,
    pub cc_tls_disabled: Option<bool>,
    #[serde(rename = "workloadsnamespace")]
    pub workloads_namespace: Option<String>,
    pub kube_config_path: Option<String>,
    #[serde(rename = "leaderelectionid")]
    pub leader_election_id: Option<String>,
    #[serde(rename = "leaderelectionnamespace")]
    pub leader_election_namespace: Option<String>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(path).map_err(|error| error.context(path.display()))
    }

    fn parse(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path)?;
        let mut key = serde_path_to_error::Track::new();
        let mut ignore = |unknown: serde_ignored::Path<'_>| {
            if let serde_ignored::Path::Map { key, .. } = unknown {
                eprintln!("{}: ignoring the unknown key {key}", path.display());
            }
        };
        let config = serde_saphyr::with_deserializer_from_str(&text, |yaml| {
            let yaml = serde_path_to_error::Deserializer::new(yaml, &mut key);
            serde_ignored::deserialize::<_, _, Option<Self>>(yaml, &mut ignore)
        });
        config.map(Option::unwrap_or_default).map_err(|error| match key.path().to_string() {
            key if matches!(key.as_str(), "." | "?") => Error::terminal(error),
            key => Error::terminal(error).context(key),
        })
    }
}
