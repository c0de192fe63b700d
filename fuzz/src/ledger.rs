//! Whatever decodes must be stored and read back unchanged, and name a pod wherever it points.

#![no_main]

use kube_tasks_core::ledger::Ledger;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(ledger) = Ledger::decode(bytes) else { return };
    let stored = ledger.encode().expect("it encodes");
    let again = Ledger::decode(&stored).expect("it decodes again");
    assert_eq!((again.sequence, &again.end), (ledger.sequence, &ledger.end));
    if let Some((run, again)) = ledger.run.as_ref().zip(again.run.as_ref()) {
        assert_eq!(
            (&run.states, &run.slots, run.total()),
            (&again.states, &again.slots, again.total())
        );
        let pods = |run: &kube_tasks_core::ledger::Run| {
            run.plan.jobs().map(|(_, pods)| pods.clone()).collect::<Vec<_>>()
        };
        assert_eq!(pods(run), pods(again));
        assert!(run.slots.keys().all(|&at| run.pod_name(run.job(), at).is_some()));
    }
});
