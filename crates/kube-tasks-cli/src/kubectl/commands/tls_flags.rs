//! The flags that say how a request to `https://` verifies its pod.

use clap::Args;
use serde_json::{Value, json};

use super::request;
use crate::kubectl::failure::{Result, fail};
use crate::podtask::crd::{SecretKey, SecretName, TlsSettings};

#[derive(Args)]
#[command(next_help_heading = "HTTPS")]
pub struct TlsFlags {
    /// The CA of the pods' certificates, as in db-tls/ca.crt
    #[arg(long, value_name = "SECRET/KEY", value_parser = request::secret_key)]
    pod_ca: Option<SecretKey>,
    /// The name in those certificates, which may have $(POD_NAME) in it [default: the pod's IP]
    #[arg(long, value_name = "NAME")]
    pod_server_name: Option<String>,
    /// Show the pods the tls.crt and tls.key of this Secret
    #[arg(long, value_name = "SECRET")]
    pod_cert: Option<String>,
    /// Accept any certificate, so that whoever is on the path can pose as the pod
    #[arg(long, conflicts_with = "pod_ca")]
    pod_insecure: bool,
}

impl TlsFlags {
    /// The field `tls` of a request.
    pub fn settings(&self, url: &Value) -> Value {
        let settings = TlsSettings {
            ca: self.pod_ca.clone(),
            server_name: self.pod_server_name.clone(),
            client_certificate: self.pod_cert.clone().map(|secret| SecretName { secret }),
            insecure_skip_verify: self.pod_insecure.then_some(true),
        };
        json!(is_secure(url).then_some(settings))
    }

    pub fn check<'a>(&self, mut urls: impl Iterator<Item = &'a Value>) -> Result<()> {
        let has_choice = self.pod_ca.is_some() || self.pod_insecure;
        match urls.any(is_secure) {
            true if !has_choice => {
                fail("https verifies each pod; name its CA with --pod-ca, or pass --pod-insecure")
            }
            false if has_choice || self.pod_server_name.is_some() || self.pod_cert.is_some() => {
                fail("the --pod flags are for requests that begin with https://")
            }
            _ => Ok(()),
        }
    }
}

fn is_secure(url: &Value) -> bool {
    url["scheme"] == "HTTPS"
}
