//! Which nodes need a cleanup, and what a finished one changes.

use std::time::Duration;

use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use kube::api::{ObjectMeta, Patch};
use kube::core::Expression;
use kube_tasks::jobs::{DesiredJob, JobContext, JobOwner, JobPolicy, JobState, JobView};
use kube_tasks::{Gate, Result, RetryPolicy, async_trait};
use serde_json::json;

use crate::crd::{Rack, ScyllaCluster};
use crate::{Flags, job, status};

const CURRENT: &str = "internal.scylla-operator.scylladb.com/current-token-ring-hash";
const CLEANED: &str = "internal.scylla-operator.scylladb.com/last-cleaned-up-token-ring-hash";

type Context = JobContext<Flags>;

#[async_trait]
impl JobOwner<Flags> for ScyllaCluster {
    async fn jobs(&self, context: &Context) -> Result<Vec<DesiredJob>> {
        let (services, datacenter) = (self.services(context).await?, &self.spec.datacenter);
        let mut jobs = Vec::new();
        for rack in &datacenter.racks {
            for index in 0..rack.members {
                let name = format!("{}-{}-{}-{index}", self.name_any(), datacenter.name, rack.name);
                let service = services.iter().find(|service| service.name_any() == name);
                jobs.extend(self.cleanup(context, rack, &name, service).await?);
            }
        }
        Ok(jobs)
    }

    fn policy(&self, _: &Context) -> JobPolicy {
        // A ring can return to an earlier shape, and then needs its cleanup again.
        JobPolicy::new()
            .remember(0)
            .retry(RetryPolicy::exponential(u32::MAX, Duration::from_secs(5)))
            .start_timeout(Duration::from_mins(30))
    }

    async fn gate(&self, _: &Context) -> Result<Gate> {
        let causes = status::unrest(self);
        Ok(if causes.is_empty() { Gate::open() } else { Gate::wait(causes.join("\n")) })
    }

    async fn on_result(&self, context: &Context, result: &JobView) -> Result<()> {
        // A leftover Job of upstream's may have no key, and has the annotation.
        let annotated = result.job.as_ref().and_then(|job| job.annotations().get(job::RING_HASH));
        let ring = annotated.unwrap_or(&result.key);
        if result.state != JobState::Succeeded || ring.is_empty() {
            return Ok(());
        }
        let services = self.services(context).await?;
        match services.iter().find(|service| job::name(&service.name_any()) == result.name) {
            Some(service) => mark_cleaned(context, service, ring, None).await,
            None => Ok(()),
        }
    }
}

impl ScyllaCluster {
    async fn services(&self, context: &Context) -> Result<Vec<Service>> {
        let selector = Expression::Equal(job::CLUSTER_LABEL.into(), self.name_any());
        let mut services = context.list::<Service>(selector.into()).await?;
        services.retain(|service| {
            let mut controllers =
                service.owner_references().iter().filter(|o| o.controller == Some(true));
            controllers.all(|owner| Some(&owner.uid) == self.metadata.uid.as_ref())
        });
        Ok(services)
    }

    async fn cleanup(
        &self,
        context: &Context,
        rack: &Rack,
        name: &str,
        service: Option<&Service>,
    ) -> Result<Option<DesiredJob>> {
        let id = format!("Service \"{}/{name}\"", context.namespace());
        let wait =
            |reason, message| Ok(Some(DesiredJob::undecided(job::name(name), reason, message)));
        let Some(service) = service else {
            return wait("WaitingForService", format!("Waiting for {id}"));
        };
        let hash = |key| service.annotations().get(key).map(String::as_str);
        match (hash(CURRENT), hash(CLEANED)) {
            (None, _) => wait("WaitingForServiceState", format!("{id} has no token ring hash yet")),
            (Some(""), _) | (_, Some("")) => {
                wait("UnexpectedServiceState", format!("{id} has an empty token ring hash"))
            }
            // A new node holds nothing that it does not own.
            (Some(ring), None) => {
                match mark_cleaned(context, service, ring, service.resource_version()).await {
                    Ok(()) => Ok(None),
                    Err(error) => wait("WaitingForServiceState", format!("{id}: {error}")),
                }
            }
            (Some(ring), Some(cleaned)) if ring == cleaned => Ok(None),
            (Some(ring), Some(_)) => {
                let image = context.data().job_image.as_deref().unwrap_or(crate::NAME);
                let job = job::build(self, rack, name, ring, image)?;
                Ok(Some(DesiredJob::new(job, ring).repeatable()))
            }
        }
    }
}

/// Writes only to this very Service, and only at `version` if there is one.
async fn mark_cleaned(
    context: &Context,
    service: &Service,
    ring: &str,
    version: Option<String>,
) -> Result<()> {
    let metadata = ObjectMeta {
        uid: service.uid(),
        resource_version: version,
        annotations: Some([(CLEANED.to_owned(), ring.to_owned())].into()),
        ..ObjectMeta::default()
    };
    let patch = Patch::Merge(json!({ "metadata": metadata }));
    context.api::<Service>().patch(&service.name_any(), &Default::default(), &patch).await?;
    Ok(())
}
