use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::*;

#[derive(Clone, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
struct Args {
    max_lag: u64,
}

fn controller<T: Task>() -> Controller<T> {
    let restart = Work::per_pod(step_down)
        .repeatable()
        .then(Restart::new().work().guard(still_a_replica))
        .finally(Work::per_pod(allow_election))
        .choose_with(primary_last)
        .max_in_flight(1);
    Controller::new().command("restart", restart.with_args().with_gate(caught_up))
}

async fn caught_up<T: Task>(cx: Context<T>, args: Args, _next: Option<Pod>) -> Result<Gate> {
    for pod in cx.pods() {
        if db::lag(&pod).await? > args.max_lag {
            return Ok(Gate::wait(format!("{} is catching up", pod.name_any())));
        }
    }
    Ok(Gate::open())
}

async fn primary_last(pods: Candidates) -> Result<Candidates> {
    let mut primary = None;
    for pod in pods.ranked() {
        if db::is_primary(&pod).await? {
            primary = pod.metadata.name;
        }
    }
    Ok(pods.put_last(|pod| pod.metadata.name == primary, "it is the primary"))
}

async fn step_down(pod: Pod, _: Attempt) -> Result<()> {
    db::forbid_election(&pod).await?;
    if db::is_primary(&pod).await? {
        db::switch_over(&pod).await?;
    }
    Ok(())
}

async fn still_a_replica(pod: Pod, _: Attempt) -> Result<Guard> {
    let is_primary = db::is_primary(&pod).await?;
    Ok(if is_primary { Guard::start_over("it is the primary") } else { Guard::go() })
}

async fn allow_election(pod: Pod, _: Attempt) -> Result<()> {
    db::allow_election(&pod).await
}
