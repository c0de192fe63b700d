//! The namespaced kinds that a cluster serves.

use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{ApiResource, GroupVersionKind};
use kube_tasks_core::format;

use super::session::Session;
use crate::kubectl::failure::{Failure, Result, fail};
use crate::podtask::crd::PodTask;
use crate::podtask::schedule::PodTaskSchedule;

pub struct Kind {
    pub resource: ApiResource,
    aliases: Vec<String>,
    has_status: bool,
}

impl Kind {
    /// The engine drives only custom resources that have a status, and the Leases of runs. A
    /// schedule has a status too, and a new one would be awaited as a task that nobody has picked up.
    pub fn may_be_task(&self) -> bool {
        let group = &self.resource.group;
        let is_custom = group.contains('.') && !group.ends_with(".k8s.io");
        (self.has_status && is_custom && self.resource != schedule()) || self.resource == lease()
    }

    /// `word` is as in `pt`, `PodTask` or `podtasks.kube-tasks.io`.
    fn answers_to(&self, word: &str) -> bool {
        let (alias, group) = word.split_once('.').unwrap_or((word, &self.resource.group));
        group == self.resource.group && self.aliases.iter().any(|it| it.eq_ignore_ascii_case(alias))
    }
}

pub fn pod_task() -> ApiResource {
    ApiResource::erase::<PodTask>(&())
}

pub fn schedule() -> ApiResource {
    ApiResource::erase::<PodTaskSchedule>(&())
}

pub fn lease() -> ApiResource {
    ApiResource::erase::<Lease>(&())
}

pub fn not_installed() -> Failure {
    Failure::new(
        "the PodTask CRD is not installed; run `podtask-operator crds | kubectl apply -f -`",
    )
}

/// Each in the most preferred version that has it.
pub async fn discover(session: &Session) -> Result<Vec<Kind>> {
    let mut kinds: Vec<Kind> = Vec::new();
    for group in session.call(session.client.list_api_groups_aggregated()).await?.items {
        let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
        let first = kinds.len();
        for version in group.versions {
            for found in version.resources {
                let kind = found.response_kind.and_then(|response| response.kind);
                let (Some(kind), Some(plural), Some(version)) =
                    (kind, found.resource, &version.version)
                else {
                    continue;
                };
                let known = kinds[first..].iter().any(|known| known.resource.plural == plural);
                if known || found.scope.as_deref() != Some("Namespaced") {
                    continue;
                }
                let gvk = GroupVersionKind::gvk(&name, version, &kind);
                let mut parts = found.subresources.iter().map(|part| part.subresource.as_deref());
                kinds.push(Kind {
                    resource: ApiResource::from_gvk_with_plural(&gvk, &plural),
                    has_status: parts.any(|part| part == Some("status")),
                    aliases: [found.short_names, vec![kind, plural]].concat(),
                });
            }
        }
    }
    Ok(kinds)
}

pub async fn named(session: &Session, word: &str) -> Result<Kind> {
    let mut kinds = discover(session).await?;
    kinds.retain(|kind| kind.answers_to(word));
    // As in kubectl, a built-in kind goes before a custom one of the same name.
    if kinds.len() > 1 && kinds[0].resource.group.contains('.') {
        let names = kinds.iter().map(|it| format!("{}.{}", it.resource.plural, it.resource.group));
        return fail(format!("{word} is ambiguous; say one of {}", format::list(names)));
    }
    let aliases = ["pt", "podtask", "podtasks"].map(str::to_owned).into();
    kinds.into_iter().next().ok_or_else(|| {
        if (Kind { resource: pod_task(), aliases, has_status: true }).answers_to(word) {
            return not_installed();
        }
        Failure::new(format!("{word} is no kind of task or target here; is its CRD installed?"))
    })
}
