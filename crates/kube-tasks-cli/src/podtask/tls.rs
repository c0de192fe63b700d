//! How an `http` step verifies its pod, and which setting cures a failed handshake.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::http::Tls;
use kube_tasks::{Error, Result};

use super::crd::{HttpAction, Scheme, SecretKey, TlsSettings};
use super::secrets::Values;

const POD_NAME: &str = "$(POD_NAME)";

/// rustls tells the causes apart only in its words.
const CURES: [(&str, &str); 4] = [
    ("not valid for name", "set tls.serverName to a name in the pod's certificate"),
    ("NotValidForName", "set tls.serverName to a name in the pod's certificate"),
    (
        "invalid peer certificate",
        "check tls.ca and the pod's certificate, or set tls.insecureSkipVerify",
    ),
    ("received fatal alert", "set tls.clientCertificate to a certificate that the pod accepts"),
];

impl TlsSettings {
    pub fn is_verified(&self) -> bool {
        self.insecure_skip_verify != Some(true)
    }

    /// The chain and the key of the client's certificate.
    pub fn identity(&self) -> Option<[SecretKey; 2]> {
        let secret = &self.client_certificate.as_ref()?.secret;
        Some(
            ["tls.crt", "tls.key"].map(|key| SecretKey { secret: secret.clone(), key: key.into() }),
        )
    }
}

/// Refuses what no pod could make work.
pub fn check(action: &HttpAction, via_proxy: bool) -> Result<()> {
    let tls = action.tls.clone().unwrap_or_default();
    let needs_own_connection =
        tls.is_verified() || tls.server_name.is_some() || tls.client_certificate.is_some();
    let problem = match action.scheme {
        Some(Scheme::Https) if via_proxy && needs_own_connection => {
            "with --pod-proxy the API server connects, which verifies no pod and shows no \
             certificate; set only tls.insecureSkipVerify, or run the operator without that flag"
        }
        Some(Scheme::Https) if tls.is_verified() && tls.ca.is_none() => {
            "HTTPS verifies the pod's certificate; name its CA in tls.ca, or set tls.insecureSkipVerify"
        }
        None | Some(Scheme::Http) if action.tls.is_some() => "tls needs the scheme HTTPS",
        _ => return Ok(()),
    };
    Err(Error::terminal(problem).context("http"))
}

/// `None` for plain HTTP.
pub fn for_pod(action: &HttpAction, values: &Values, pod: &Pod) -> Result<Option<Tls>> {
    if action.scheme != Some(Scheme::Https) {
        return Ok(None);
    }
    let settings = action.tls.clone().unwrap_or_default();
    let mut tls = match (settings.is_verified(), &settings.ca) {
        (true, Some(ca)) => Tls::with_ca(values.get(ca)?),
        (true, None) => return check(action, false).map(|()| None),
        (false, _) => Tls::insecure(),
    };
    if let Some([chain, key]) = settings.identity() {
        tls = tls.identity(values.get(&chain)?, values.get(&key)?);
    }
    let name = settings.server_name.map(|name| name.replace(POD_NAME, &pod.name_any()));
    Ok(Some(name.into_iter().fold(tls, Tls::server_name)))
}

/// The cure goes first, since a long message is cut.
pub fn with_cure(error: Error) -> Error {
    let message = error.to_string();
    match CURES.iter().find(|(sign, _)| message.contains(sign)) {
        Some((_, cure)) => error.context(cure),
        None => error,
    }
}
