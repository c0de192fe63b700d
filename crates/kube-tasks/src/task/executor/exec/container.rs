//! Picks the container, as kubectl does.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::{Error, Result};

const DEFAULT: &str = "kubectl.kubernetes.io/default-container";

pub(super) fn choose<'a>(pod: &'a Pod, wanted: Option<&str>) -> Result<&'a str> {
    let mut names = Vec::new();
    if let Some(spec) = &pod.spec {
        // Sidecars are init containers.
        let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
        names.extend(containers.map(|container| container.name.as_str()));
        names.extend(spec.ephemeral_containers.iter().flatten().map(|debug| debug.name.as_str()));
    }
    // kubectl passes over a wrong annotation with a warning, which nobody would read here.
    let Some(wanted) = wanted.or(pod.annotations().get(DEFAULT).map(String::as_str)) else {
        return names.first().copied().ok_or_else(|| Error::terminal("the pod has no container"));
    };
    names.iter().copied().find(|&name| name == wanted).ok_or_else(|| {
        Error::terminal(format!("the pod has no container {wanted:?}, only {}", names.join(", ")))
    })
}
