use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::{CustomResource, CustomResourceExt, ResourceExt};
use kube_tasks::http::PodHttp;
use kube_tasks::operator::Operator;
use kube_tasks::*;
use serde::{Deserialize, Serialize};

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Chore", namespaced, status = "TaskStatus")]
struct ChoreSpec {
    database: String,
    #[serde(flatten)]
    task: TaskSpec,
}

impl Task for Chore {
    type Target = StatefulSet;
    type Status = TaskStatus;

    fn target(&self) -> TargetRef {
        TargetRef::named(&self.spec.database)
    }
    fn jobs(&self) -> Vec<TaskJob> {
        self.spec.task.jobs.clone()
    }
    fn policy(&self) -> Policy {
        self.spec.task.policy.clone()
    }
}

async fn defragment(pod: Pod, _: Attempt) -> Result<()> {
    let etcd = PodHttp::new("client");
    let request = etcd.post(&pod, "/v3/maintenance/defragment").json(&serde_json::json!({}));
    request.send().await?.error_for_status()?;
    Ok(())
}

async fn all_healthy(cx: Context<Chore>, _args: (), _next: Option<Pod>) -> Result<Gate> {
    let etcd = PodHttp::new("client");
    for pod in cx.pods() {
        if !etcd.get(&pod, "/health").send().await?.status().is_success() {
            return Ok(Gate::wait(format!("{} is not healthy", pod.name_any())));
        }
    }
    Ok(Gate::open())
}

fn controller() -> Controller<Chore> {
    let defrag = Work::per_pod(defragment).repeatable().disruptive();
    Controller::new().command("defrag", defrag.with_gate(all_healthy))
}

fn main() -> std::process::ExitCode {
    Operator::new("chore-operator").crd(Chore::crd()).controller(controller()).main()
}

#[cfg(test)]
mod tests {
    use kube_tasks_testkit::{Binary, Cluster, LocalOperator, Process, eventually, free_ports};

    use super::*;

    #[tokio::test]
    async fn each_pod_is_defragmented_once() -> anyhow::Result<()> {
        let cluster = Cluster::shared().await?;
        cluster.install_crd(Chore::crd()).await?;
        let namespace = cluster.namespace("defrag").await?;

        // Simulated pods run no containers. All are at 127.0.0.1, where one etcd answers for them.
        let [port, peer_port] = free_ports()?;
        let mut etcd = std::process::Command::new(Binary::Etcd.path().await?);
        etcd.env_clear().arg("--logger=zap");
        etcd.arg("--data-dir").arg(cluster.dir().join(namespace.name()));
        etcd.arg(format!("--listen-client-urls=http://127.0.0.1:{port}"));
        etcd.arg(format!("--advertise-client-urls=http://127.0.0.1:{port}"));
        etcd.arg(format!("--listen-peer-urls=http://127.0.0.1:{peer_port}"));
        let etcd = Process::spawn(&mut etcd, cluster.dir().join("db.log"))?;
        namespace.stateful_set("db", 3).port("client", port).create().await?;

        let watched = [namespace.name().to_owned()];
        let _operator = LocalOperator::start(cluster.config(), |client| {
            controller().run(Environment::new(client).namespaces(watched))
        })?;

        let chores = namespace.api::<Chore>();
        let task = TaskSpec::new([TaskJob::new("defrag")]);
        let chore = Chore::new("tidy", ChoreSpec { database: "db".into(), task });
        chores.create(&Default::default(), &chore).await?;
        let status = eventually("the task to end", || async {
            chores.get("tidy").await.ok()?.status.filter(|it| it.completion_time.is_some())
        })
        .await?;

        assert_eq!(status.phase, Some(Phase::Succeeded), "{status:#?}");
        assert_eq!(etcd.log()?.matches("finished defragment").count(), 3);
        Ok(())
    }
}
