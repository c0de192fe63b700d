//! The Job of a CoherenceJob.

use std::collections::BTreeMap;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{HTTPGetAction, Probe};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use kube_tasks::jobs::{DesiredJob, JobContext, JobOwner, JobPolicy, OnChange};
use kube_tasks::{Error, Gate, Result, async_trait, names};
use serde_json::{Value, json};

use crate::crd::{CoherenceJob, NamedPort};
use crate::{Settings, quorum};

pub const CONTAINER: &str = "coherence";
pub const HASH_LABEL: &str = "coherence-hash";
const HEALTH_PORT: i32 = 6676;
const METRICS_PORT: i32 = 9612;
const MANAGEMENT_PORT: i32 = 30000;
/// What Kubernetes gives a Job that sets none.
const BACKOFF_LIMIT: i32 = 6;

#[async_trait]
impl JobOwner<Settings> for CoherenceJob {
    async fn jobs(&self, cx: &JobContext<Settings>) -> Result<Vec<DesiredJob>> {
        if self.spec.replicas == 0 {
            return Ok(Vec::new());
        }
        // A new default image is no change to a Job that exists.
        let live = cx.get::<Job>(cx.namespace(), &self.job_name()).await?;
        let live = live.and_then(|job| job.spec?.template.spec?.containers.first()?.image.clone());
        let image = self.spec.image.as_ref().or(live.as_ref());
        // The empty key is also that of a Job which upstream's operator made.
        Ok(vec![DesiredJob::new(self.job(image.unwrap_or(&cx.data().coherence_image))?, "")])
    }

    fn policy(&self, _: &JobContext<Settings>) -> JobPolicy {
        // With nothing remembered, scaling up from zero is a new run.
        JobPolicy::new().on_change(OnChange::Reject).remember(0)
    }

    async fn gate(&self, cx: &JobContext<Settings>) -> Result<Gate> {
        Ok(quorum::gate(cx, self.spec.start_quorum.as_deref().unwrap_or_default()).await)
    }
}

impl CoherenceJob {
    pub fn job_name(&self) -> String {
        names::label_value(&self.name_any())
    }

    pub fn cluster(&self) -> String {
        self.spec.cluster.clone().unwrap_or_else(|| self.name_any())
    }

    pub fn role(&self) -> String {
        self.spec.role.clone().unwrap_or_else(|| self.name_any())
    }

    pub fn hash(&self) -> String {
        names::digest(json!(self.spec).to_string())
    }

    pub fn selector(&self) -> String {
        let cluster = names::label_value(&self.cluster());
        format!("coherenceCluster={cluster},coherenceDeployment={}", self.job_name())
    }

    fn labels_of(&self, component: &str) -> BTreeMap<&'static str, String> {
        BTreeMap::from([
            ("coherenceDeployment", self.job_name()),
            ("coherenceCluster", names::label_value(&self.cluster())),
            ("coherenceRole", names::label_value(&self.role())),
            ("coherenceComponent", component.to_owned()),
        ])
    }

    fn container_port(&self, NamedPort { name, port }: &NamedPort) -> Result<Value> {
        let endpoints = self.spec.coherence.clone().unwrap_or_default();
        let number = match (port.filter(|&port| port != 0), name.as_str()) {
            (Some(port), _) => port,
            (_, "metrics") => endpoints.metrics.and_then(|it| it.port).unwrap_or(METRICS_PORT),
            (_, "management") => {
                endpoints.management.and_then(|it| it.port).unwrap_or(MANAGEMENT_PORT)
            }
            _ => return Err(Error::terminal(format!("spec.ports: {name} needs a port"))),
        };
        Ok(json!({"name": name, "containerPort": number}))
    }

    fn job(&self, image: &str) -> Result<Job> {
        let (spec, mut labels) = (&self.spec, self.labels_of("coherence"));
        labels.insert(HASH_LABEL, self.hash());
        let synced = spec.sync_completions_to_replicas == Some(true);
        let ports = spec.ports.iter().flatten().map(|port| self.container_port(port));
        let container = json!({
            "name": CONTAINER,
            "image": image,
            "env": spec.env,
            "envFrom": spec.env_from,
            "ports": ports.collect::<Result<Vec<_>>>()?,
            "readinessProbe": spec.readiness_probe.clone().map(with_handler),
        });
        Ok(serde_json::from_value(json!({
            "metadata": {"name": self.job_name(), "labels": labels},
            "spec": {
                "parallelism": spec.replicas,
                "completions": if synced { Some(spec.replicas) } else { spec.completions },
                "completionMode": spec.completion_mode,
                "backoffLimit": spec.backoff_limit.unwrap_or(BACKOFF_LIMIT),
                "suspend": spec.suspend,
                "ttlSecondsAfterFinished": spec.ttl_seconds_after_finished,
                "podFailurePolicy": spec.pod_failure_policy,
                "activeDeadlineSeconds": spec.active_deadline_seconds,
                "template": {
                    "metadata": {"labels": self.labels_of("coherencePod")},
                    "spec": {
                        "restartPolicy": spec.restart_policy,
                        "activeDeadlineSeconds": spec.active_deadline_seconds,
                        "containers": [container],
                    },
                },
            },
        }))?)
    }
}

fn with_handler(probe: Probe) -> Probe {
    if probe.exec.is_some() || probe.tcp_socket.is_some() || probe.grpc.is_some() {
        return probe;
    }
    let (port, path) = (IntOrString::Int(HEALTH_PORT), Some("/ready".to_owned()));
    let health = HTTPGetAction { port, path, ..HTTPGetAction::default() };
    Probe { http_get: probe.http_get.or(Some(health)), ..probe }
}
