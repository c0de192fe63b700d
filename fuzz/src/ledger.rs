//! Whatever decodes must be stored and read back unchanged, and name a pod wherever it points.

#![no_main]

use kube_tasks_core::ledger::Ledger;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(ledger) = Ledger::decode(bytes) else { return };
    let stored = ledger.encode().expect("it encodes");
    let again = Ledger::decode(&stored).expect("it decodes again");
    assert_eq!(again, ledger);
    if let Some(run) = &ledger.run {
        assert!(run.slots.keys().all(|&at| run.pod_name(run.job(), at).is_some()));
    }
});
