//! The annotations in which another reporter keeps its state.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks_core::completion::{Delivery, Earlier, State};
use serde_json::{Value, json};

pub(crate) struct Mirror {
    pub attempts: String,
    pub delivered: String,
}

impl Mirror {
    pub fn read<'a>(&self, pods: impl IntoIterator<Item = &'a Pod>) -> Earlier {
        pods.into_iter().map(Pod::annotations).fold(Earlier::default(), |sum, annotations| {
            let attempts = annotations.get(&self.attempts).and_then(|count| count.parse().ok());
            let delivered = annotations.get(&self.delivered).is_some_and(|value| value == "true");
            Earlier {
                attempts: sum.attempts.max(attempts.unwrap_or(0)),
                delivered: sum.delivered || delivered,
            }
        })
    }

    /// The merge patch that `pod` needs, if it is behind `delivery`.
    pub fn patch(&self, pod: &Pod, delivery: &Delivery) -> Option<Value> {
        let (shown, is_delivered) = (self.read([pod]), delivery.state == State::Delivered);
        let mut annotations = json!({});
        if shown.attempts < delivery.attempts {
            annotations[&self.attempts] = json!(delivery.attempts.to_string());
        }
        if is_delivered && !shown.delivered {
            annotations[&self.delivered] = json!("true");
        }
        let is_needed = annotations != json!({}) && pod.metadata.deletion_timestamp.is_none();
        is_needed.then(|| json!({"metadata": {"uid": pod.uid(), "annotations": annotations}}))
    }
}
