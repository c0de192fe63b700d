use std::net::Ipv4Addr;

use k8s_openapi::api::core::v1::Pod;

/// What a test has asked for the pods of one name. Pods are told apart by UID.
#[derive(Clone, Debug, Default)]
pub(super) struct Rules {
    pub(super) unready: Option<String>,
    pub(super) lingering: Option<String>,
    pub(super) future_unready: bool,
    /// The pod that existed when future ones were held.
    pub(super) exempt: Option<String>,
    pub(super) address: Option<Ipv4Addr>,
}

impl Rules {
    pub(super) fn allow_ready(&self, pod: &Pod) -> bool {
        let uid = &pod.metadata.uid;
        *uid != self.unready && (!self.future_unready || *uid == self.exempt)
    }

    pub(super) fn allow_deletion(&self, pod: &Pod) -> bool {
        pod.metadata.uid != self.lingering
    }
}
