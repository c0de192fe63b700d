use std::time::Duration;

use jiff::Timestamp;

use super::*;
use crate::RetryPolicy;

fn wanting(names: &[&str]) -> Snapshot {
    let wanted =
        |name: &&str| Wanted { name: (*name).into(), key: "1".into(), ..Wanted::default() };
    Snapshot {
        wanted: names.iter().map(wanted).collect(),
        undecided: Some(Default::default()),
        ..Snapshot::default()
    }
}

fn job(end: Option<JobOutcome>) -> Seen {
    let end = end.map(|outcome| Ending::new(outcome, "", "", Timestamp::UNIX_EPOCH));
    Seen { key: "1".into(), attempt: 1, held: true, end, ..Seen::default() }
}

fn record(stage: Stage, end: Option<JobOutcome>) -> Record {
    let run = Execution { end: job(end).end, ..Execution::new("a", "1", 1, "", stage) };
    Record { runs: vec![run], ..Record::default() }
}

#[test]
fn a_finished_job_that_is_not_desired_is_reported_then_released_then_pruned() {
    let mut snapshot = wanting(&[]);
    snapshot.jobs.insert("a".into(), job(Some(JobOutcome::Succeeded)));
    let ended = plan(&record(Stage::Started, None), &snapshot);
    assert!(matches!(ended.steps["a"], JobAction::Report(_)));
    snapshot.reported.insert(("a".into(), "1".into(), 1));
    let reported = plan(&ended.record, &snapshot);
    assert_eq!(reported.steps["a"], JobAction::Release { ttl: None });
    snapshot.jobs.get_mut("a").unwrap().held = false;
    assert_eq!(plan(&reported.record, &snapshot).steps["a"], JobAction::Delete);
}

#[test]
fn a_job_that_completes_because_we_stop_it_has_not_succeeded() {
    let mut snapshot = wanting(&["a"]);
    snapshot
        .jobs
        .insert("a".into(), Seen { terminating: true, ..job(Some(JobOutcome::Succeeded)) });
    let stopping = record(Stage::Stopping, None);
    assert_eq!(plan(&stopping, &snapshot).record, stopping);
}

#[test]
fn a_job_that_may_exist_is_not_lost_and_keeps_its_place() {
    let mut snapshot =
        Snapshot { policy: JobPolicy::new().max_in_flight(1), ..wanting(&["a", "b"]) };
    snapshot.unsure.insert("a".into());
    for stage in [Stage::Intended, Stage::Started] {
        let plan = plan(&record(stage, None), &snapshot);
        assert_eq!((plan.record, plan.steps.len()), (record(stage, None), 0));
    }
}

#[test]
fn a_retry_waits_for_its_delay_and_for_the_gate() {
    let policy = JobPolicy::new().retry(RetryPolicy::exponential(1, Duration::from_secs(5)));
    let failed = record(Stage::Reported, Some(JobOutcome::Failed));
    let mut snapshot = Snapshot { policy, ..wanting(&["a"]) };
    let early = plan(&failed, &snapshot);
    assert!(early.steps.is_empty());
    snapshot.now = early.wake.unwrap();
    assert_eq!(snapshot.now.as_second(), 5);
    assert_eq!(plan(&failed, &snapshot).steps["a"], JobAction::Create { attempt: 2 });
    snapshot.gate = Some("no".into());
    assert!(plan(&failed, &snapshot).steps.is_empty());
}

#[test]
fn the_record_stays_within_its_limit_however_many_jobs_fail_or_retire() {
    let names: Vec<_> = (0..1000).map(|n| format!("job-{n}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let mut full = plan(&Record::default(), &wanting(&names));
    assert!(full.steps.len() > 500 && full.steps.len() + full.overflow.len() == 1000);
    let long = "\"".repeat(999);
    for run in &mut full.record.runs {
        let end = Ending::new(JobOutcome::Succeeded, &long, &long, Timestamp::MAX);
        (run.stage, run.attempt, run.end) = (Stage::Reported, u32::MAX, Some(end));
    }
    let kept = plan(&full.record, &wanting(&names)).record;
    assert_eq!(kept.runs.len(), full.record.runs.len());
    assert!(serde_json::to_string(&kept).unwrap().len() <= record::MAX_BYTES);

    let next = plan(&kept, &wanting(&["new"]));
    assert_eq!((next.record.runs.len(), next.steps.len()), (257, 1));
}

#[test]
fn a_new_key_shows_why_an_earlier_job_is_stuck_and_replaces_a_paused_one() {
    let mut snapshot = wanting(&["a"]);
    snapshot.wanted[0].key = "2".into();
    let (reason, message) = ("Unschedulable".to_owned(), "no node fits".to_owned());
    let obstacle = Some(super::Obstacle { reason, message, since: Timestamp::UNIX_EPOCH });
    snapshot.jobs.insert("a".into(), Seen { obstacle, ..job(None) });
    let waiting = plan(&record(Stage::Started, None), &snapshot);
    let status = &super::statuses(&waiting, &snapshot)[0];
    assert!(waiting.steps.is_empty() && status.message.ends_with("no node fits"), "{status:?}");
    snapshot.jobs.insert("a".into(), Seen { paused: true, ..job(None) });
    assert_eq!(plan(&record(Stage::Started, None), &snapshot).steps["a"], JobAction::Delete);
}

#[test]
fn the_newest_record_of_the_same_owner_or_place_counts() {
    let of = |owner: &str, place: &str, sequence| {
        Some(Record { owner: owner.into(), place: place.into(), sequence, runs: Vec::new() })
    };
    let counts = |on_owner, spare| Some(of("uid", "ns/a", 0)?.resume(on_owner, spare)?.sequence);
    assert_eq!(counts(None, of("uid", "ns/a", 5)), Some(5));
    assert_eq!(counts(of("uid", "ns/a", 3), of("uid", "ns/a", 5)), Some(5));
    assert_eq!(counts(of("uid", "ns/a", 6), of("uid", "ns/a", 5)), Some(6));
    assert_eq!(counts(of("old", "ns/a", 9), of("uid", "ns/a", 5)), Some(5));
    assert_eq!(counts(of("old", "ns/a", 9), None), Some(9));
    assert_eq!(counts(of("other", "ns/b", 9), None), None);
    assert_eq!(counts(of("uid", "", 0), of("other", "ns/b", 9)), Some(0));
}

#[test]
fn work_that_ends_beside_a_sidecar_is_reported_at_once_and_its_job_deleted_later() {
    let mut snapshot = wanting(&["a"]);
    let work_end = job(Some(JobOutcome::Succeeded)).end;
    snapshot.jobs.insert("a".into(), Seen { work_end, ..job(None) });
    let ended = plan(&record(Stage::Started, None), &snapshot);
    assert!(matches!(ended.steps["a"], JobAction::Report(_)));
    snapshot.now = ended.wake.unwrap();
    assert_eq!(snapshot.now.as_second(), 30);
    assert_eq!(plan(&ended.record, &snapshot).steps["a"], JobAction::Delete);
}
