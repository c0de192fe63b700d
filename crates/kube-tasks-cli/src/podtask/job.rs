//! The `job` step.

use k8s_openapi::api::batch::v1::JobSpec;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube_tasks::{Error, Result, RunJob};
use serde_json::Value;

use super::crd::JobAction;

pub fn executor(action: JobAction) -> Result<RunJob> {
    let template = template(action.template.into()).map_err(Error::terminal)?;
    let job = RunJob::new(move |_| JobSpec { template: template.clone(), ..JobSpec::default() });
    Ok(if action.any_node == Some(true) { job.on_any_node() } else { job })
}

/// The CRD takes any object here, so a misspelt field would otherwise be dropped in silence.
fn template(written: Value) -> Result<PodTemplateSpec, String> {
    let mut unknown = None;
    let mut note =
        |path: serde_ignored::Path<'_>| unknown = Some(path.to_string().replace(".?", ""));
    let template: PodTemplateSpec =
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(written, &mut note))
            .map_err(|error| format!("job.template.{}: {}", error.path(), error.inner()))?;
    if let Some(field) = unknown {
        return Err(format!("job.template.{field}: unknown field"));
    }
    if template.spec.as_ref().is_none_or(|pod| pod.containers.is_empty()) {
        return Err("job.template.spec.containers: the list is empty".to_owned());
    }
    Ok(template)
}
