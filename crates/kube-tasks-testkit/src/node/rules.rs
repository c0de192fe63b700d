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
    pub(super) backing: Option<Backing>,
    pub(super) nodes: Option<Vec<String>>,
}

/// The state of the real server behind these pods, with the UID of the one that it runs in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Backing {
    Down,
    Unready(String),
    Ready(String),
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
        let (backing, nodes) = (self.backing.clone(), self.nodes.clone());
        Self { address: self.address, start_up: self.start_up, backing, nodes, ..Self::default() }
    }

    pub(super) fn allow_ready(&self, pod: &Pod) -> bool {
        let uid = &pod.metadata.uid;
        let answers = |it: &Backing| matches!(it, Backing::Ready(own) if Some(own) == uid.as_ref());
        self.backing.as_ref().is_none_or(answers)
            && *uid != self.unready
            && (!self.future_unready || *uid == self.exempt)
    }

    pub(super) fn allow_deletion(&self, pod: &Pod) -> bool {
        let runs = matches!(&self.backing, Some(Backing::Unready(own) | Backing::Ready(own))
            if Some(own) == pod.metadata.uid.as_ref());
        !runs && pod.metadata.uid != self.lingering
    }
}
