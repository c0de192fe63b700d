use std::sync::Arc;

use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::Pod};
use kube::runtime::controller::Action;
use kube_tasks::drains::Hold;
use kube_tasks::runs::{Reconciler, Reports, Run, TaskSync};
use kube_tasks::{pods::is_ready, *};

async fn operate(environment: Environment) -> Result<()> {
    let commands = Controller::<Run>::new().on_drain(Work::per_pod(hand_over).repeatable());
    let (runs, engine) = TaskSync::new(commands);
    let reconciler = Reconciler::new(runs, reconcile);
    tokio::try_join!(engine.run(environment.clone()), reconciler.run(environment))?;
    Ok(())
}

/// The owner is usually your own resource.
async fn reconcile(owner: Arc<StatefulSet>, runs: TaskSync<StatefulSet>, _: kube::Client) -> Result<Action> {
    let report = runs.hold(&owner, Hold::asking(db::is_primary));
    Ok(Reports::from(&report).action())
}

async fn hand_over(pod: Pod, attempt: Attempt) -> Result<Outcome> {
    if !is_ready(&pod) || !db::is_primary(pod.clone()).await? {
        return Ok(Outcome::Succeeded);
    }
    let pods = attempt.shard_pods().await?;
    let Some(heir) = pods.iter().find(|it| is_ready(it) && !attempt.is_draining(it)) else {
        return Ok(Outcome::NotStarted("no replica is Ready on a node that stays".into()));
    };
    db::switch_over(&pod, heir).await?;
    Ok(Outcome::Succeeded)
}
