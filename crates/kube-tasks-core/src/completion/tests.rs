mod clock;
mod endings;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use serde_json::{Value, json};

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + seconds).unwrap()
}

fn job(spec: Value, conditions: &[(&str, &str)]) -> Job {
    let conditions = conditions.iter().map(|(kind, reason)| {
        json!({"type": kind, "status": "True", "reason": reason, "lastTransitionTime": at(0)})
    });
    let mut job = json!({"metadata": {"uid": "uid"}, "spec": spec});
    if job["spec"]["template"].is_null() {
        job["spec"]["template"] = json!({});
    }
    job["status"] = json!({"conditions": conditions.collect::<Value>()});
    serde_json::from_value(job).unwrap()
}
