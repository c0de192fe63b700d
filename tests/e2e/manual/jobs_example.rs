use kube::{CustomResource, ResourceExt};
use kube_tasks::jobs::{DesiredJob, JobContext, JobOwner, JobPolicy};
use kube_tasks::{Result, RetryPolicy, async_trait, names};
use serde_json::json;

#[derive(CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Schema", namespaced)]
struct SchemaSpec {
    version: String,
}

#[async_trait]
impl JobOwner for Schema {
    async fn jobs(&self, _: &JobContext) -> Result<Vec<DesiredJob>> {
        let container = json!({"name": "migrate", "image": "migrate", "args": [self.spec.version]});
        let job = serde_json::from_value(json!({
            "metadata": {"name": names::object(&format!("migrate-{}", self.name_any()))},
            "spec": {"template": {"spec": {"containers": [container]}}},
        }))?;
        Ok(vec![DesiredJob::new(job, &self.spec.version)])
    }

    fn policy(&self, _: &JobContext) -> JobPolicy {
        JobPolicy::new().retry(RetryPolicy::default())
    }
}
