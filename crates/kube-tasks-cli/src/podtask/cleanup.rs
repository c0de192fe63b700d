//! Refuses a `finally` that could not find its pod after a restart.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::executors::Handle;
use kube_tasks::{Attempt, Error, Outcome, PodExecutor, Result, Work, async_trait};

/// The pods that a step can work on.
#[derive(Clone, Copy)]
pub enum Pods {
    Any,
    KeepingTheirNames,
}

impl Pods {
    pub fn work(self, executor: impl PodExecutor) -> Work {
        match self {
            Self::Any => Work::per_pod(executor),
            Self::KeepingTheirNames => Work::per_pod(AfterRestart(executor)),
        }
    }
}

struct AfterRestart<E>(E);

#[async_trait]
impl<E: PodExecutor> PodExecutor for AfterRestart<E> {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        self.0.start(pod, attempt).await
    }

    async fn poll(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        self.0.poll(pod, attempt, handle).await
    }

    async fn cancel(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        self.0.cancel(pod, attempt, handle).await
    }

    async fn recover(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        self.0.recover(pod, attempt).await
    }

    async fn check(&self, pod: &Pod, client: &kube::Client) -> Result<()> {
        self.0.check(pod, client).await
    }

    fn validate(&self, pod: &Pod) -> Result<()> {
        let has_own_name = pod.owner_references().iter().any(|it| it.kind == "StatefulSet");
        if pod.metadata.generate_name.is_some() && !has_own_name {
            let pod = pod.name_any();
            return Err(Error::terminal(format!(
                "finally: pod {pod} comes back from its restart under another name"
            )));
        }
        self.0.validate(pod)
    }
}
