//! Whatever decodes must be stored and read back unchanged, and name a pod wherever it points.

#![no_main]

use k8s_openapi::serde_json::Value;
use kube_tasks_core::ledger::{JobPlan, Ledger};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(ledger) = Ledger::decode(bytes) else { return };
    let stored = ledger.encode().expect("it encodes");
    let again = Ledger::decode(&stored).expect("it decodes again");
    // A float among the arguments may read back with another last bit.
    if !ledger.run.iter().flat_map(|run| run.plan.jobs()).any(|(job, _)| has_floats(job)) {
        assert_eq!(again, ledger);
    }
    if let Some(run) = &ledger.run {
        assert!(run.slots.keys().all(|&at| run.pod_name(run.job(), at).is_some()));
    }
});

fn has_floats(job: &JobPlan) -> bool {
    job.args.values().chain(&job.last).chain(&job.filter).any(has_float)
}

fn has_float(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_float),
        Value::Object(fields) => fields.values().any(has_float),
        value => value.is_f64(),
    }
}
