//! Settings that a roll cannot apply.

use k8s_openapi::api::core::v1::Pod;
use kube_tasks::pods::is_ready;

/// A replica does not start with less of these than its primary has. With their defaults.
const SIZES: [(&str, u32); 5] = [
    ("max_connections", 100),
    ("max_locks_per_transaction", 64),
    ("max_prepared_transactions", 0),
    ("max_wal_senders", 10),
    ("max_worker_processes", 8),
];

/// Why the replicas could not start with the server arguments `wanted`.
pub fn refusal(wanted: &[String], pods: &[Pod]) -> Option<String> {
    let serving = pods.iter().filter(|pod| is_ready(pod));
    let running = serving.filter_map(|pod| pod.spec.as_ref()?.containers.first());
    SIZES.into_iter().find_map(|size| {
        // No member that serves has less than the primary, so a raise that failed can be undone.
        let least = running
            .clone()
            .filter_map(|it| value(it.args.as_deref().unwrap_or_default(), size))
            .min()?;
        let (name, wanted) = (size.0, value(wanted, size).filter(|&wanted| wanted < least)?);
        Some(format!(
            "{name} cannot be lowered from {least} to {wanted}, since no replica starts with less \
             than its primary has"
        ))
    })
}

fn value(arguments: &[String], (name, default): (&str, u32)) -> Option<u32> {
    let mut settings = arguments.iter().filter_map(|it| it.strip_prefix("--")?.split_once('='));
    let given = settings.rfind(|(key, _)| key.replace('-', "_").eq_ignore_ascii_case(name));
    given.map_or(Some(default), |(_, value)| value.trim().parse().ok())
}
