use std::net::Ipv4Addr;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

/// What a test has asked for the pods of one name. Pods are told apart by UID.
#[derive(Clone, Debug, Default)]
pub(super) struct Rules {
    pub(super) unready: Option<String>,
    pub(super) lingering: Option<String>,
    pub(super) future_unready: bool,
    /// The pod that existed when future ones were held.
    pub(super) exempt: Option<String>,
    pub(super) address: Option<Ipv4Addr>,
    pub(super) start_up: Option<Duration>,
}

/// How long the later pods with one label take to serve.
pub(crate) struct StartUp {
    pub namespace: String,
    pub label: (String, String),
    pub time: Duration,
}

impl StartUp {
    pub(super) fn applies_to(&self, pod: &Pod) -> bool {
        let (key, value) = &self.label;
        pod.metadata.namespace.as_ref() == Some(&self.namespace)
            && pod.labels().get(key) == Some(value)
    }
}

impl Rules {
    /// Without the holds.
    pub(super) fn released(&self) -> Self {
        Self { address: self.address, start_up: self.start_up, ..Self::default() }
    }

    pub(super) fn allow_ready(&self, pod: &Pod) -> bool {
        let uid = &pod.metadata.uid;
        *uid != self.unready && (!self.future_unready || *uid == self.exempt)
    }

    pub(super) fn allow_deletion(&self, pod: &Pod) -> bool {
        pod.metadata.uid != self.lingering
    }
}
