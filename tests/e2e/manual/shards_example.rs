use k8s_openapi::api::core::v1::Pod;
use kube::core::Expression;
use kube_tasks::*;

const SHARD: &str = "shard";
const FILE: ValueKey<String> = ValueKey::per_shard("file");

fn controller<T: Task>() -> Controller<T> {
    let primary = Expression::Equal("role".into(), "primary".into());
    let restart = Restart::new().work().choose_with(choosers::last(primary));
    let backup = Work::per_pod(back_up).repeatable().stores(FILE).on_one_pod();
    Controller::new()
        .command("restart", restart.shard_label(SHARD))
        .command("backup", backup.shard_label(SHARD))
}

async fn back_up(pod: Pod, attempt: Attempt) -> Result<()> {
    attempt.set_value(FILE, &db::save(&pod).await?)
}
