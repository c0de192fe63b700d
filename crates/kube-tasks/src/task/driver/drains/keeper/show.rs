//! Tells where an owner stands: by a metric, by events, and to its reconciler.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;
use kube_tasks_core::drain::{Remark, Standing};
use kube_tasks_core::event::Notice;

use super::Keeper;
use crate::Task;
use crate::runtime::lock::lock;
use crate::runtime::metrics::Metric;

impl<T: Task> Keeper<T> {
    pub(super) fn show(&self, standing: Standing) {
        self.record(standing.since);
        let last = lock(&self.owner.standing).replace(standing.clone());
        let reason = |it: &Standing| it.degraded.as_ref().map(|remark| remark.reason.clone());
        let is_new = last.as_ref().and_then(reason) != reason(&standing);
        if let Some(Remark { reason, message }) = standing.degraded.as_ref().filter(|_| is_new) {
            let (namespace, owner) = (&self.owner.key.0, &self.owner.reference);
            let regarding = ObjectReference {
                api_version: Some(owner.api_version.clone()),
                kind: Some(owner.kind.clone()),
                name: Some(owner.name.clone()),
                namespace: Some(namespace.clone()),
                uid: Some(owner.uid.clone()),
                ..ObjectReference::default()
            };
            // Whoever drains the node knows only the pod.
            let pods = lock(&self.pods);
            let pods =
                pods.iter().filter(|pod| standing.pods.iter().any(|name| name == pod.name()));
            let pods = pods.map(|pod| ObjectReference {
                uid: pod.uid(),
                ..ObjectRef::<Pod>::new(pod.name()).within(namespace).into()
            });
            for regarding in [regarding].into_iter().chain(pods) {
                self.engine.events.publish(regarding, Notice::warning(reason, message));
            }
        }
        if last != Some(standing) {
            let runs = lock(&self.owner.wish).runs.clone();
            runs.announce();
        }
    }

    pub(super) fn record(&self, since: Option<Timestamp>) {
        let origin = [&*self.owner.kind.kind, &self.owner.key.0, &self.owner.key.1];
        self.engine.environment.metrics.record(Metric::DrainHeld { origin, since });
    }
}
