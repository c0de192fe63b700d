//! What must be up before a Job is created.

use kube_tasks::Gate;
use kube_tasks::jobs::JobContext;

use crate::Settings;
use crate::crd::{Coherence, Quorum};

pub async fn gate(cx: &JobContext<Settings>, quorum: &[Quorum]) -> Gate {
    let mut unmet = Vec::new();
    for entry in quorum.iter().filter(|entry| !entry.deployment.is_empty()) {
        let namespace = entry.namespace.as_deref().filter(|name| !name.is_empty());
        let (namespace, name) = (namespace.unwrap_or(cx.namespace()), &entry.deployment);
        let problem = match cx.get::<Coherence>(namespace, name).await {
            Ok(Some(deployment)) => shortfall(entry, deployment),
            Ok(None) => Some("does not exist".to_owned()),
            Err(error) => Some(format!("cannot be read: {error}")),
        };
        unmet.extend(problem.map(|problem| format!("deployment {namespace}/{name} {problem}")));
    }
    if unmet.is_empty() { Gate::open() } else { Gate::wait(unmet.join("; ")) }
}

fn shortfall(entry: &Quorum, deployment: Coherence) -> Option<String> {
    let status = deployment.status.unwrap_or_default();
    let ready = status.ready_replicas.unwrap_or(0);
    match entry.pod_count.filter(|&count| count > 0) {
        Some(count) => (ready < count).then(|| format!("has {ready} of {count} pods Ready")),
        None => (status.phase.as_deref() != Some("Ready")).then(|| "is not Ready".to_owned()),
    }
}
